"""Configs, rotary angles, model folders and exports, against transformers and safetensors."""

import json
import subprocess

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file
from transformers import AutoConfig, AutoModelForCausalLM
from transformers.models.llama.modeling_llama import LlamaRotaryEmbedding

SIZES = {
    "vocab_size": 257,
    "hidden_size": 32,
    "intermediate_size": 40,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 8,
}
EMBEDDING, HEAD = "model.embed_tokens.weight", "lm_head.weight"


class Tool:
    def __init__(self, path):
        self.path = path

    def run(self, *arguments, status=0):
        done = subprocess.run([self.path, *map(str, arguments)], capture_output=True, timeout=120)
        assert done.returncode == status, done.stderr.decode()
        return done

    def open(self, *arguments):
        return json.loads(self.run("open", *arguments).stdout)

    def refusal(self, model):
        return self.run("open", model, status=2).stderr.decode()


@pytest.fixture
def tool(build):
    return Tool(build / "tests" / "tool_files")


def save_model(folder, family="llama", dtype=torch.float32, tied=False, shard="5GB"):
    torch.manual_seed(0)
    model = AutoModelForCausalLM.from_config(AutoConfig.for_model(family, tie_word_embeddings=tied, **SIZES))
    for parameter in model.parameters():
        torch.nn.init.normal_(parameter, std=0.3)
    model.to(dtype).save_pretrained(folder, max_shard_size=shard)
    return folder


def tensors_of(folder):
    return {name: value for file in folder.glob("*.safetensors") for name, value in load_file(file).items()}


def assert_same_tensors(found, expected):
    assert found.keys() == expected.keys()
    for name, value in expected.items():
        assert found[name].dtype == value.dtype and torch.equal(found[name], value), name


def change_json(path, **keys):
    path.write_text(json.dumps(json.loads(path.read_text()) | keys))


LLAMA3 = {"rope_type": "llama3", "factor": 32.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0}
YARN = {"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 8192}


@pytest.mark.parametrize(
    "keys",
    [
        {},
        {"rope_theta": 100000, "head_dim": 96},
        {"rope_parameters": {"rope_type": "default", "rope_theta": 1e6}},
        {"rope_theta": 1e6, "rope_scaling": {"type": "linear", "factor": 3.0}},
        {"rope_theta": 5e5, "rope_scaling": LLAMA3 | {"original_max_position_embeddings": 8192}},
        {"rope_parameters": LLAMA3 | {"rope_theta": 5e5, "factor": 7.0}},
        {"rope_theta": 1e6, "rope_scaling": YARN},
        {"rope_scaling": YARN | {"factor": None}},
        {
            "rope_scaling": YARN
            | {"truncate": False, "beta_fast": 16, "beta_slow": 2, "attention_factor": 1.3}
        },
        {"rope_scaling": YARN | {"mscale": 1.0, "mscale_all_dim": 0.7}},
    ],
)
def test_angles_equal_those_of_transformers_at_long_positions(tool, tmp_path, keys):
    positions = 32768
    config = {"model_type": "llama", "head_dim": 64, "max_position_embeddings": positions} | keys
    (tmp_path / "config.json").write_text(json.dumps(config))
    ours = np.frombuffer(tool.run("angles", tmp_path, positions).stdout, np.float32).reshape(positions, 2, -1)
    rotary = LlamaRotaryEmbedding(AutoConfig.from_pretrained(tmp_path))
    cosines, sines = rotary(torch.zeros(1), torch.arange(positions)[None])
    theirs = torch.stack([cosines[0], sines[0]], 1)[..., : ours.shape[-1]].numpy()
    gaps = np.abs(ours - theirs).max(axis=(0, 1))
    # PyTorch's own fp32 power is now and then one unit off in the last place, which positions magnify.
    assert (gaps <= 1e-6 + positions * rotary.inv_freq.numpy() * 2.0**-21).all()
    assert (gaps < 1e-6).mean() >= 0.9


def test_published_configs_give_the_sizes_of_transformers(tool, public_data):
    kinds = {path.parent: json.loads(path.read_text()) for path in public_data.glob("configs/*/config.json")}
    folders = sorted(
        folder for folder, config in kinds.items() if config["model_type"] in ("llama", "qwen2", "qwen3")
    )
    assert folders
    for folder in folders:
        with torch.device("meta"):
            model = AutoModelForCausalLM.from_config(AutoConfig.from_pretrained(folder))
        source = tool.open(folder, "random")
        assert source["elements"] == model.num_parameters(), folder
        assert getattr(torch, source["dtype"]) == model.dtype, folder


@pytest.mark.parametrize(
    ("family", "dtype", "tied", "shard", "layout"),
    [
        ("llama", torch.bfloat16, True, "5GB", (1, 1)),
        ("qwen2", torch.float16, False, "8KB", (1, 3)),
        ("qwen3", torch.float32, True, "20KB", (2, 2)),
    ],
)
def test_an_untrained_export_equals_its_source(tool, tmp_path, family, dtype, tied, shard, layout):
    source, out = save_model(tmp_path / "source", family, dtype, tied, shard), tmp_path / "out"
    companions = ["tokenizer.json", "tokenizer_config.json", "special_tokens_map.json", "chat_template.jinja"]
    for name in companions:
        (source / name).write_text(json.dumps({"file": name}))
    change_json(source / "generation_config.json", eos_token_id=[5, 9])
    tool.run("export", source, out, "same", *layout)

    assert_same_tensors(tensors_of(out), tensors_of(source))
    for name in [*companions, "generation_config.json"]:
        assert (out / name).read_bytes() == (source / name).read_bytes()
    config = json.loads((source / "config.json").read_text())
    assert json.loads((out / "config.json").read_text()).items() >= config.items()
    before, after = (AutoModelForCausalLM.from_pretrained(folder) for folder in (source, out))
    ids = torch.arange(20)[None]
    assert after.dtype == dtype and torch.equal(before(ids).logits, after(ids).logits)
    assert after.generation_config.eos_token_id == tool.open(out)["eos_ids"] == [5, 9]


@pytest.mark.parametrize("dtype", ["bfloat16", "float16"])
def test_an_export_rounds_as_pytorch_does(tool, tmp_path, dtype):
    source, out, narrow = save_model(tmp_path / "source"), tmp_path / "out", getattr(torch, dtype)
    tool.run("export", source, out, dtype, 1, 2)
    assert_same_tensors(
        tensors_of(out), {name: value.to(narrow) for name, value in tensors_of(source).items()}
    )
    assert AutoModelForCausalLM.from_pretrained(out).dtype == narrow


def test_eos_ids_come_from_the_generation_config_or_else_the_config(tool, tmp_path):
    generation = save_model(tmp_path) / "generation_config.json"
    change_json(tmp_path / "config.json", eos_token_id=3)
    for given, expected in [([7, 8], [7, 8]), (7, [7]), (None, [3])]:
        change_json(generation, eos_token_id=given)
        assert tool.open(tmp_path)["eos_ids"] == expected
    change_json(generation, eos_token_id=257)
    assert "generation_config.json: eos_token_id" in tool.refusal(tmp_path)
    generation.unlink()
    assert tool.open(tmp_path)["eos_ids"] == [3]


def test_a_tied_head_is_one_tensor_however_it_is_stored(tool, tmp_path):
    source, out = save_model(tmp_path / "source", tied=True), tmp_path / "out"

    once = {name: value.clone() for name, value in tensors_of(source).items()}
    twice = once | {
        HEAD: once[EMBEDDING].clone(),
        "model.layers.0.self_attn.rotary_emb.inv_freq": torch.ones(4),
    }
    head_alone = {name: value for name, value in twice.items() if name != EMBEDDING}
    for stored in (twice, head_alone):
        save_file(stored, source / "model.safetensors")
        tool.run("export", source, out, "same", 1, 2)
        assert_same_tensors(tensors_of(out), once)
    twice[HEAD][-1, -1] += 1
    save_file(twice, source / "model.safetensors")
    assert f"{HEAD} differs from {EMBEDDING}" in tool.refusal(source)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({HEAD: None}, f"tensor {HEAD} is missing"),
        ({HEAD: torch.ones(32, 257)}, "shape [32, 257], but the model's config gives [257, 32]"),
        ({"model.norm.weight": torch.ones(32, 1)}, "shape [32, 1]"),
        ({"score.weight": torch.ones(1)}, "unexpected tensor score.weight"),
        ({HEAD: torch.ones(257, 32, dtype=torch.int8)}, "dtype I8"),
    ],
)
def test_wrong_tensors_are_named(tool, tmp_path, change, cause):
    tensors = tensors_of(save_model(tmp_path)) | change
    kept = {name: value.clone() for name, value in tensors.items() if value is not None}
    save_file(kept, tmp_path / "model.safetensors")
    message = tool.refusal(tmp_path)
    assert str(tmp_path / "model.safetensors") in message and cause in message


def test_broken_folders_are_explained(tool, tmp_path):
    first, second, *_ = sorted(save_model(tmp_path, shard="20KB").glob("*.safetensors"))
    second.write_bytes(first.read_bytes())
    assert f"is also in {tmp_path}" in tool.refusal(tmp_path)
    second.write_bytes(first.read_bytes()[:-1])
    assert f"{second}: the file is cut off" in tool.refusal(tmp_path)
    second.unlink()
    assert f"{second}: cannot open" in tool.refusal(tmp_path)
    (tmp_path / "model.safetensors.index.json").rename(tmp_path / "pytorch_model.bin.index.json")
    assert "convert its .bin weights" in tool.refusal(tmp_path)
    (tmp_path / "config.json").write_text('{\n"model_type": "llama",\n}')
    assert "config.json:3:" in tool.refusal(tmp_path)
    assert "a file, where" in tool.refusal(tmp_path / "config.json")
    assert "no such folder" in tool.refusal(tmp_path / "absent")
