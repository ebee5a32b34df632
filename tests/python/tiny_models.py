"""Tiny Hugging Face folders, what transformers computes on them, and how close Baton must come.

BATON_TEST_DEVICE is cpu (the default) or cuda. On a CPU Baton computes in fp32, and must agree with
PyTorch to rounding. On a GPU it must be as close to PyTorch's fp32 as PyTorch's own bf16 is.
"""

import json
import os
import subprocess

import mpi
import torch
from safetensors.torch import load_file, save_file
from tokenizer_folders import write_llama3_style
from transformers import AutoConfig, AutoModelForCausalLM, AutoModelForSequenceClassification

DEVICE = os.environ.get("BATON_TEST_DEVICE", "cpu")
ON_GPU = DEVICE == "cuda"
PRECISIONS = [torch.float32, torch.bfloat16] if ON_GPU else [torch.float32]
EMBEDDING, HEAD = "model.embed_tokens.weight", "lm_head.weight"

SIZES = {
    "vocab_size": 712,
    "hidden_size": 64,
    "intermediate_size": 88,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": 1024,
    "tie_word_embeddings": False,
}
FAMILIES = {
    "llama": {"model_type": "llama", "num_key_value_heads": 4, "num_hidden_layers": 3},
    "llama_tied": {"model_type": "llama", "tie_word_embeddings": True, "rms_norm_eps": 1e-2},
    "qwen2": {"model_type": "qwen2", "vocab_size": 709, "num_key_value_heads": 1},  # a prime
    "qwen3": {"model_type": "qwen3", "head_dim": 32, "hidden_size": 48},
    "smollm3": {
        "model_type": "smollm3",
        "no_rope_layer_interval": 2,
        "pad_token_id": None,
        "eos_token_id": 2,
    },
}

torch.set_num_threads(1)


def write_model(folder, family, dtype=torch.bfloat16, shard="5GB", classifier=False, **keys):
    """Activations are of order 1, and no gain is 1 or bias 0, so that each parameter matters."""
    config = AutoConfig.for_model(
        **SIZES | FAMILIES[family] | ({"num_labels": 1} if classifier else {}) | keys
    )
    with torch.device(DEVICE):
        model = (AutoModelForSequenceClassification if classifier else AutoModelForCausalLM).from_config(
            config
        )
    torch.manual_seed(0)
    for name, parameter in model.named_parameters():
        deviation = parameter.shape[1] ** -0.5 if parameter.ndim == 2 else 0.3
        torch.nn.init.normal_(parameter, mean=float("norm" in name), std=deviation)
    if ON_GPU:
        # Both sides would round wider weights alike, and that one draw would swamp what is compared.
        model.to(torch.bfloat16)
    model.to("cpu", dtype).save_pretrained(folder, max_shard_size=shard)
    write_llama3_style(folder)
    return folder


def store_head_too(folder):
    """Some tied models are published with both names."""
    tensors = {name: value.clone() for name, value in load_file(folder / "model.safetensors").items()}
    save_file(tensors | {HEAD: tensors[EMBEDDING].clone()}, folder / "model.safetensors", {"format": "pt"})


def load(folder, dtype=torch.float32):
    return AutoModelForCausalLM.from_pretrained(folder, dtype=dtype).to(DEVICE)


def token_scores(model, samples, temperature=1.0):
    """The log-probability and the entropy at every completion token. No prompt is shared."""
    texts = [torch.tensor(sample["prompt_ids"] + sample["completion_ids"]) for sample in samples]
    ids = torch.nn.utils.rnn.pad_sequence(texts, batch_first=True).to(DEVICE)
    completes = torch.zeros(ids.shape, dtype=torch.bool)
    for row, sample in enumerate(samples):
        completes[row, len(sample["prompt_ids"]) : len(texts[row])] = True
    completes = completes.to(DEVICE)
    hidden = model.model(ids, use_cache=False).last_hidden_state[:, :-1][completes[:, 1:]]
    logprobs = (model.lm_head(hidden).float() / temperature).log_softmax(-1)
    entropies = -(logprobs.detach().exp() * logprobs.detach()).sum(-1)
    return logprobs.gather(1, ids[completes][:, None])[:, 0], entropies


def joined(samples, key):
    return torch.tensor([value for sample in samples for value in sample[key]], device=DEVICE)


def rms(values):
    return values.double().square().mean().sqrt().item()


# After a step's first update, a rounding of bf16 can decide whether a token is clipped, and one such token
# outweighs all other errors. So a GPU's runs clip none; the tests of one gradient cover its clipping.
NO_CLIP_IN_BF16 = {"clip_low": 1.0, "clip_high": 1000.0, "dual_clip": 1000.0} if ON_GPU else {}


def assert_agrees(what, ours, theirs, tolerance, slack=1.0):
    """`theirs` has PyTorch's result in each of PRECISIONS.

    `tolerance` bounds the relative RMS error on a CPU. On a GPU, `slack` allows for chance where the
    values are so few that their RMS error is itself noisy.
    """
    ours, exact, *narrow = (torch.as_tensor(x).detach().double().cpu().flatten() for x in (ours, *theirs))
    assert ours.shape == exact.shape, what
    error = rms(ours - exact) / rms(exact)
    if ON_GPU:
        their_error = rms(narrow[0] - exact) / rms(exact)
        print(f"{what}: Baton {error:.2e}, PyTorch bf16 {their_error:.2e}, ratio {error / their_error:.2f}")
        tolerance = slack * their_error
    assert error <= tolerance, f"{what}: relative error {error:.2e} exceeds {tolerance:.2e}"


def assert_tensors_agree(what, ours, theirs, tolerance, slack=1.0):
    """A tensor may have only 16 values, of which Adam can turn one round, so each alone gets more slack."""
    assert ours.keys() == theirs[0].keys()
    whole = [torch.cat([tensors[name].flatten().cpu() for name in ours]) for tensors in (ours, *theirs)]
    assert_agrees(what, whole[0], whole[1:], tolerance, slack)
    for name, value in ours.items():
        assert_agrees(f"  {name}", value, [tensors[name] for tensors in theirs], tolerance, 2.5 * slack)


def execute(*command, status=0):
    environment = mpi.environment(BATON_POISON="1")
    done = subprocess.run([*map(str, command)], env=environment, capture_output=True, text=True, timeout=300)
    assert done.returncode == status, done.stderr
    return done


def parse_lines(text):
    return [json.loads(line) for line in text.split("\n") if line]


def write_lines(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def assert_scores_agree(build, model, rows_file):
    """Compares `baton score` with transformers, and returns its lines."""
    lines = parse_lines(execute(build / "baton", "score", model, rows_file, "--device", DEVICE).stdout)
    assert len(lines) == len(parse_lines(rows_file.read_text()))
    with torch.no_grad():
        theirs = [token_scores(load(model, dtype), lines)[0] for dtype in PRECISIONS]
    ours = joined(lines, "logprobs")
    assert_agrees("log-probabilities", ours, theirs, 1e-4)
    assert ON_GPU or (ours - theirs[0]).abs().max() < 1e-3
    return lines
