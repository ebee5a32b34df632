"""`baton score` against transformers. tiny_models.py says what agreement means on each device."""

import json
import os
import random

import pytest
import torch
from huggingface_hub import try_to_load_from_cache
from tiny_models import DEVICE, ON_GPU, assert_scores_agree, execute, write_lines, write_model
from transformers import AutoTokenizer

LLAMA3 = {
    "rope_type": "llama3",
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 128,
}
YARN = {"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 256}
QWEN_HALF_BILLION = {
    "vocab_size": 151936,
    "hidden_size": 896,
    "intermediate_size": 4864,
    "num_attention_heads": 14,
    "num_key_value_heads": 2,
    "tie_word_embeddings": True,
}


@pytest.fixture
def rows(tmp_path):
    """No merge joins these characters, so each is a token."""
    draw = random.Random(0)

    def text(length):
        return "".join(draw.choices("BCGHJKMQVWXYZ", k=length))

    lengths = [(1, 1), (9, 600), (250, 20), (2, 63), (505, 30), (64, 700), (17, 257)]
    return write_lines(
        tmp_path / "rows.jsonl", [{"prompt": text(a), "completion": text(b)} for a, b in lengths]
    )


def set_rope(folder, keys):
    config = json.loads((folder / "config.json").read_text())
    del config["rope_parameters"]
    (folder / "config.json").write_text(json.dumps(config | keys))


@pytest.mark.parametrize(
    ("family", "dtype", "shard", "rope"),
    [
        ("llama", torch.float32, "5GB", {"rope_theta": 500.0}),
        ("llama_tied", torch.bfloat16, "5GB", {"rope_theta": 5e5, "rope_scaling": LLAMA3}),
        ("qwen2", torch.float16, "50KB", {"rope_parameters": {"rope_type": "default", "rope_theta": 1e6}}),
        ("qwen3", torch.bfloat16, "50KB", {"rope_parameters": YARN | {"rope_theta": 1e5}}),
        ("smollm3", torch.bfloat16, "5GB", {"rope_scaling": YARN, "no_rope_layers": None}),
        ("smollm3", torch.bfloat16, "5GB", {"no_rope_layers": [0, 1]}),
    ],
    ids=[
        "llama-fp32-theta",
        "tied-bf16-llama3",
        "qwen2-fp16-files-parameters",
        "qwen3-bf16-files-yarn",
        "nope-by-interval",
        "nope-by-list",
    ],
)
def test_log_probabilities_equal_those_of_transformers(build, tmp_path, rows, family, dtype, shard, rope):
    folder = write_model(tmp_path / "model", family, dtype, shard)
    assert (len(list(folder.glob("*.safetensors"))) > 1) == (shard == "50KB")
    set_rope(folder, rope)
    lines = assert_scores_agree(build, folder, rows)
    assert max(len(line["completion_ids"]) for line in lines) > 512


def test_an_unknown_rope_type_is_refused(build, tmp_path, rows):
    folder = write_model(tmp_path / "model", "llama")
    set_rope(folder, {"rope_scaling": {"rope_type": "spiral", "factor": 2.0}})
    done = execute(build / "baton", "score", folder, rows, "--device", DEVICE, status=2)
    assert "config.json" in done.stderr and "spiral" in done.stderr and not done.stdout


@pytest.mark.skipif(not ON_GPU, reason="too large for a CPU")
def test_a_model_of_a_published_width_agrees(build, tmp_path, rows):
    folder = write_model(tmp_path / "model", "qwen2", num_hidden_layers=4, **QWEN_HALF_BILLION)
    assert_scores_agree(build, folder, rows)


@pytest.mark.parametrize("name", ["HuggingFaceTB/SmolLM2-135M-Instruct", "HuggingFaceTB/SmolLM3-3B"])
def test_a_published_model_agrees_on_a_chat(build, tmp_path, name):
    if not any(
        isinstance(try_to_load_from_cache(name, f"model.safetensors{end}"), str)
        for end in ("", ".index.json")
    ):
        pytest.skip(f"{name} is not in the Hugging Face cache")
    if "3B" in name and not os.environ.get("BATON_TEST_LONG"):
        pytest.skip("takes 13 GiB: set BATON_TEST_LONG")
    chat = [{"role": "user", "content": "What is 12 × 12?"}]
    answer = "12 × 12 is 144, which is also called a gross.<|im_end|>"
    rows = write_lines(tmp_path / "rows.jsonl", [{"prompt": chat, "completion": answer}])
    (line,) = assert_scores_agree(build, name, rows)
    tokenizer = AutoTokenizer.from_pretrained(name)
    assert line["prompt_ids"] == tokenizer.apply_chat_template(chat, add_generation_prompt=True)["input_ids"]
    assert line["completion_ids"] == tokenizer.encode(answer, add_special_tokens=False)
