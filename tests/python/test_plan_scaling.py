"""What `baton plan` forecasts for many GPUs and long samples."""

import json
import re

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
    assert 0.8 <= few["time/train"] / (8 * many["time/train"]) < 1.25


def test_a_small_batch_still_gets_faster_on_more_gpus(baton):
    steps = [plan(baton, "7b", gpus)["time/step"] for gpus in (8, 32, 64)]
    assert steps[0] > 1.5 * steps[1] > 1.5 * steps[2]


LONG = ["trainer.tp=auto", "trainer.micro_tokens=auto", "task.length=2000", "rollout.max_new_tokens=62000"]


def test_a_32b_model_with_64000_tokens_fits_32_gpus(baton):
    found = plan(baton, "32b", 32, *LONG)
    assert found["memory"]["peak_bytes"] < 80 << 30 and found["memory"]["kv_tokens"] >= 64000


def test_a_few_long_samples_are_shared_out_unless_the_job_says_otherwise(baton):
    few = [*LONG, "rollout.prompts=1", "rollout.group=2"]
    chosen, alone, named = (plan(baton, "32b", 32, *few, f"trainer.cp={cp}") for cp in ("auto", 1, 4))
    assert chosen["placement"]["trainer"]["cp"] > 1 and chosen["time/train"] < 0.8 * alone["time/train"]
    assert [found["placement"]["trainer"]["cp"] for found in (alone, named)] == [1, 4]
    assert plan(baton, "32b", 32)["placement"]["trainer"]["cp"] == 1


def test_slices_cost_a_second_forward_pass(baton):
    """That is about a third of forward and backward, and the last of eight slices needs none."""
    sample = ["rollout.prompts=8", "rollout.group=2", "task.length=1", "rollout.max_new_tokens=16384"]
    whole, sliced = (
        plan(baton, "main", 1, *sample, "trainer.recompute=0", f"trainer.micro_tokens={tokens}")["time/train"]
        for tokens in (16384, 2048)
    )
    assert 1.15 < sliced / whole < 1.5


def test_weights_are_sharded_where_nothing_else_fits(baton):
    arguments = ["plan", BENCH / "32b.yaml", f"--cluster={CLUSTERS}/h100-32.yaml", "trainer.tp=1"]
    assert re.search(r"\n  trainer .* sharded weights", baton.call(*arguments)[0])
    assert "trainer.shard_weights=auto" in baton.call(*arguments, "trainer.shard_weights=false", status=2)[1]


@pytest.mark.parametrize("asked", [True, False])
def test_a_job_may_fix_whether_weights_are_sharded(baton, asked):
    found = plan(baton, "7b", 8, "max_tp=2", f"trainer.shard_weights={json.dumps(asked)}")
    for placement in [found["placement"], *(other["placement"] for other in found["others"])]:
        assert not placement.pop("rollout")["shard_weights"]
        assert all(pool["shard_weights"] == (asked and pool["dp"] > 1) for pool in placement.values())
