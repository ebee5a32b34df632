"""The gradient's integer sums in whole jobs: the bytes that they take, and updates that are repeated."""

from itertools import pairwise

import pytest
from jobs import DEVICE, MODEL, write_small_job
from layout_jobs import STEPS, assert_same_training, layout, write_awkward_job
from transformers import AutoConfig, AutoModelForCausalLM
from two_hosts import two_hosts

RANKS = 4 if DEVICE == "cpu" else 2
SHAPE = MODEL | {"hidden_size": 64, "intermediate_size": 64, "tie_word_embeddings": False}
WHOLE_WEIGHTS = [*layout(1, 1), "trainer.shard_weights=false"]


def test_an_update_sends_twice_a_ring_of_bf16_however_many_micro_batches_it_has(baton, tmp_path):
    rollout = {"prompts": 24, "group": 4, "max_new_tokens": 4}
    job = write_small_job(tmp_path, model=SHAPE, steps=2, rollout=rollout, algorithm={"kl": 0.1})
    alone = baton.run(job, tmp_path / "alone", "trainer.updates=2")
    spread = baton.run(job, tmp_path / "spread", "trainer.updates=2", *WHOLE_WEIGHTS, ranks=RANKS)
    assert spread.series("weights_hash") == alone.series("weights_hash")
    assert min(spread.series("tokens")) > 2 * RANKS * 24

    weights = AutoModelForCausalLM.from_config(AutoConfig.for_model(**SHAPE)).num_parameters()
    ring = 2 * weights * (RANKS - 1) / RANKS
    assert spread.series("comm/gradient_bytes") == [2 * (2 * ring)] * 2
    assert alone.series("comm/gradient_bytes") == [0, 0]


@pytest.mark.skipif(DEVICE != "cpu", reason="it runs with the tests on a CPU")
def test_a_row_crosses_between_two_hosts_once_as_gradient_and_once_as_weights(baton, tmp_path):
    job = write_awkward_job(tmp_path, vocab_size=4001)
    alone = baton.run(job, tmp_path / "alone")
    (tmp_path / "hosts").mkdir()
    with two_hosts(tmp_path / "hosts") as hosts:
        run, sent = hosts.run(baton, job, tmp_path / "run", *WHOLE_WEIGHTS)
    assert_same_training(run, alone)
    # One host owns half of the rows. The weights also cross before the first step.
    half = (run.folder / "model" / "model.safetensors").stat().st_size / 2
    assert sent / half == pytest.approx(2 * STEPS + 1, abs=1)


def test_an_update_that_is_repeated_gives_one_result_in_any_layout_and_through_a_resume(baton, tmp_path):
    """A's gradient is 0 at first, and then as small as the learning rate has made B."""
    job = write_small_job(tmp_path, lora={"rank": 8}, checkpoint={"every": 1})
    settings = ["trainer.lr=1e-9", "rollout.prompts=7", *layout(1, 1)]
    alone = baton.run(job, tmp_path / "alone", *settings)
    assert alone.series("repeated_updates") == [0, 1, 0, 0]
    assert len(set(alone.series("weights_hash"))) == 4

    baton.run(job, tmp_path / "resumed", *settings, "steps=1")
    resumed = baton.run(job, tmp_path / "resumed", *settings, ranks=2)
    for name in ("repeated_updates", "weights_hash", "grad_norm", "loss", "tokens"):
        assert resumed.series(name) == alone.series(name), name


def test_steps_whose_rewards_are_all_equal_are_not_repeated_nor_those_between_them(baton, tmp_path):
    rollout = {"prompts": 1, "group": 2, "max_new_tokens": 4}
    job = write_small_job(tmp_path, steps=24, rollout=rollout, algorithm={"kl": 0.001}, trainer={"lr": 1e-6})
    run = baton.run(job, tmp_path / "run")
    norms = run.series("grad_norm")
    assert sum(0 < min(pair) < max(pair) / 1e5 for pair in pairwise(norms)) >= 6
    assert sum(run.series("repeated_updates")) <= 1
