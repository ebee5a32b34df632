"""Samples that are longer than a micro-batch, on one replica and shared by several.

test_training.py and test_algorithms.py compare their gradients with PyTorch's.
"""

import os

import pytest
from jobs import DEVICE, MODEL, results_only, write_small_job
from layout_jobs import assert_on_policy, write_awkward_job
from tool_jobs import runs_of, write_counter_job

cpu_only = pytest.mark.skipif(DEVICE != "cpu", reason="too many ranks for one GPU")
long = pytest.mark.skipif(not os.environ.get("BATON_TEST_LONG"), reason="set BATON_TEST_LONG=1 to run it")
SHARDED = "trainer.shard_weights=true"


def shared(cp, tp=1):
    return f"trainer.cp={cp}", f"trainer.tp={tp}", "rollout.tp=1", "placement=colocated"


def rows_of(run):
    return {len(sample["prompt_ids"]) + len(sample["completion_ids"]) - 1 for sample in run.samples}


def assert_same_results(run, other):
    assert run.samples == other.samples
    for ours, theirs in zip(results_only(run.metrics), results_only(other.metrics), strict=True):
        assert ours["logprob_gap/max"] == ours["skipped_updates"] == 0
        assert {name for name in ours if ours[name] != theirs[name]} <= {
            "trainer/cp",
            "trainer/tp",
            "trainer/shard_weights",
        }


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    return write_awkward_job(tmp_path_factory.mktemp("job"))


@pytest.fixture(scope="module")
def one_rank(baton, job):
    """Slices of 3 rows cut every prompt. With 9, long and short micro-batches take turns."""
    return {size: baton.run(job, job.parent / f"{size}", f"trainer.micro_tokens={size}") for size in (3, 9)}


def test_slices_change_only_the_rounding(baton, job, one_rank, tmp_path):
    whole = baton.run(job, tmp_path, "steps=1")
    assert 3 < min(rows_of(whole)) <= 9 < max(rows_of(whole))
    for run in one_rank.values():
        assert_on_policy(run)
        assert run.samples_of(1) == whole.samples and run.series("kl")[0] == 0 < run.series("kl")[1]
        for name in ("grad_norm", "entropy", "tokens"):
            assert run.series(name)[0] == pytest.approx(
                whole.series(name)[0], rel=1e-5 if DEVICE == "cpu" else 2e-2
            )


@pytest.mark.parametrize(
    ("size", "ranks", "cp", "tp", "other"),
    [
        (3, 2, 2, 1, "trainer.recompute=true"),
        (9, 4, 2, 1, SHARDED),
        (9, 4, 2, 2, "trainer.recompute=false"),
        pytest.param(3, 4, 4, 1, SHARDED, marks=cpu_only),
        pytest.param(9, 4, 1, 4, "trainer.recompute=true", marks=cpu_only),  # shards share a KV head
        pytest.param(3, 3, 3, 1, "reference.offload=true", marks=[cpu_only, long]),
        pytest.param(3, 3, 1, 1, SHARDED, marks=[cpu_only, long]),
        pytest.param(9, 8, 4, 1, "trainer.shard_weights=false", marks=[cpu_only, long]),
        pytest.param(3, 8, 2, 4, SHARDED, marks=[cpu_only, long]),
    ],
)
def test_every_team_trains_the_same_weights(baton, job, one_rank, tmp_path, size, ranks, cp, tp, other):
    settings = f"trainer.micro_tokens={size}", "steps=2", other, *shared(cp, tp)
    run = baton.run(job, tmp_path, *settings, ranks=ranks)
    assert set(run.series("trainer/cp")) == {cp}
    for name in ("weights_hash", "grad_norm", "loss", "kl", "entropy", "logprob_gap/max"):
        assert run.series(name) == one_rank[size].series(name)[:2], name


JUDGE = MODEL | {"architectures": ["LlamaForSequenceClassification"], "num_labels": 1}
JOBS = {
    "gspo": {"algorithm": {"name": "gspo"}},
    "ppo": {"algorithm": {"name": "ppo", "kl": 0.1}, "critic": {"lr": 1e-3}},
    "lora": {"lora": {"rank": 4}, "algorithm": {"kl": 0.1}, "reward_model": {"model": JUDGE}},
    "sft": {
        "algorithm": {"name": "sft"},
        "rollout": {"prompts": 3, "max_new_tokens": 8},
        "data": {"train": "train.jsonl", "completion_key": "prompt", "template": "Say: {prompt}"},
    },
}


# Ranks that share a GPU take long over each exchange.
@pytest.mark.parametrize(
    "name", [name if DEVICE == "cpu" else pytest.param(name, marks=long) for name in JOBS]
)
def test_a_team_gives_every_loss_the_bits_of_one_replica(baton, tmp_path, name):
    job = write_small_job(
        tmp_path, steps=2, trainer={"lr": 1e-2, "micro_tokens": 3, "epochs": 2}, **JOBS[name]
    )
    plain = baton.run(job, tmp_path / "plain")
    assert len(set(plain.series("weights_hash"))) == 2
    assert_same_results(baton.run(job, tmp_path / "team", *shared(2), SHARDED, ranks=2), plain)
    if "reward_model" in JOBS[name]:
        assert baton.run(
            job, tmp_path / "whole", "steps=1", "trainer.micro_tokens=400"
        ).samples == plain.samples_of(1)


def test_slices_may_end_anywhere_among_tool_turns(baton, tmp_path):
    job = write_counter_job(tmp_path)[0]
    settings = "steps=1", "algorithm.name=gspo", "trainer.epochs=2", "rollout.prompts=2"
    whole = baton.run(job, tmp_path / "whole", *settings)
    plain = baton.run(job, tmp_path / "plain", *settings, "trainer.micro_tokens=13")
    team = baton.run(job, tmp_path / "team", *settings, "trainer.micro_tokens=13", *shared(2), ranks=2)
    assert any(len(runs_of(sample)) > 3 for sample in plain.samples)
    for name in ("grad_norm", "entropy", "kl", "weights_hash", "logprob_gap/max"):
        assert team.series(name) == plain.series(name)
    assert plain.series("logprob_gap/max") == [0]
    for name in ("grad_norm", "entropy"):
        assert plain.series(name) == pytest.approx(whole.series(name), rel=1e-3 if DEVICE == "cpu" else 5e-2)


def test_a_team_weighs_stale_samples_as_a_whole(baton, job, tmp_path):
    settings = "steps=3", "rollout.max_lag=1", "algorithm.stale_weight=sequence", "trainer.micro_tokens=3"
    run = baton.run(job, tmp_path, *settings, "trainer.lr=1e-6", *shared(2), ranks=2)
    weights = [step["stale/weight"] for step in run.metrics if step["stale/fraction"] > 0]
    assert weights and weights == pytest.approx([1] * len(weights), abs=0.1)
    assert set(run.series("logprob_gap/max")) == {0}


def test_a_step_with_no_gradient_goes_on_though_its_prompts_are_long(baton, tmp_path):
    """The planner learns from each step, and this one leaves it no micro-batch to count."""
    job = write_small_job(
        tmp_path, steps=3, env={"rewards": [{"type": "regex", "pattern": "z{9}"}]}, algorithm={"kl": 0}
    )
    run = baton.run(job, tmp_path / "run", "trainer.micro_tokens=3", "max_restarts=0", ranks=2)
    assert run.series("inert_fraction") == [1] * 3 and run.series("grad_norm") == [0] * 3
