"""What `baton plan` forecasts for many GPUs and long samples."""

import json

import pytest
from jobs import ROOT

CLUSTERS, BENCH = ROOT / "configs/clusters", ROOT / "configs/bench"
QWEN3_8B = {
    "model_type": "qwen3",
    "hidden_size": 4096,
    "num_hidden_layers": 36,
    "num_attention_heads": 32,
    "num_key_value_heads": 8,
    "head_dim": 128,
    "intermediate_size": 12288,
    "vocab_size": 151936,
    "tie_word_embeddings": False,
}


def plan(baton, workload, gpus, *overrides):
    cluster = f"--cluster={CLUSTERS}/h100-{gpus}.yaml"
    return json.loads(baton.call("plan", BENCH / f"{workload}.yaml", cluster, "--json", *overrides)[0])


@pytest.mark.parametrize("model", [[], [f"model={json.dumps(QWEN3_8B)}"]], ids=["7b", "Qwen3-8B"])
def test_training_keeps_four_fifths_of_its_efficiency_from_8_to_64_gpus(baton, model):
    few, many = (plan(baton, "7b", gpus, "rollout.prompts=256", *model) for gpus in (8, 64))
    assert few["batch"]["samples"] == 2048
    assert 0.8 <= few["time/train"] / (8 * many["time/train"]) < 1.1


def test_a_small_batch_still_gets_faster_on_more_gpus(baton):
    steps = [plan(baton, "7b", gpus)["time/step"] for gpus in (8, 32, 64)]
    assert steps[0] > 1.5 * steps[1] > 1.5 * steps[2]


def test_a_32b_model_with_64000_tokens_fits_32_gpus(baton):
    auto = ["trainer.tp=auto", "trainer.micro_tokens=auto"]
    found = plan(baton, "32b", 32, *auto, "task.length=2000", "rollout.max_new_tokens=62000")
    assert found["memory"]["peak_bytes"] < 80 << 30 and found["memory"]["kv_tokens"] >= 64000
