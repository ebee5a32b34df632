"""A running job moves within its launched ranks, with no disk, no restart and no change to its results."""

import itertools
import os
import re
from pathlib import Path

import pytest
from jobs import DEVICE, POISON
from live_jobs import GROUP, PROMPTS, LiveJob, layout_of, resident_bytes, write_live_job

# Workers, rollout TP and trainer TP. A job starts in the first.
COLOCATED = [(1, 1, 1), (3, 1, 1), (4, 2, 4), (4, 1, 2), (2, 1, 2), (1, 1, 1)]
SPLIT = [(2, 1, 1), (4, 2, 2), (3, 1, 2), (3, 2, 1), (2, 1, 1)]
THROUGH_HOST = {"BATON_MOVE_THROUGH_HOST": "1"}

on_cpu = pytest.mark.skipif(DEVICE != "cpu", reason="it looks at host memory")


@pytest.fixture
def job(tmp_path):
    """At TP 4 ranks hold copies of a KV head."""
    return write_live_job(tmp_path, num_attention_heads=4, num_key_value_heads=2, head_dim=16)


def tour(live, layouts):
    """Does a step or more in each layout, and stops the job."""
    first = live.running()
    for workers, rollout_tp, trainer_tp in layouts[1:]:
        options = [f"--workers={workers}", f"--rollout-tp={rollout_tp}", f"--trainer-tp={trainer_tp}"]
        step = int(re.match(r"rescaled after step (\d+), live", live.call("rescale", *options)[0])[1])
        status = live.running(after=step)
        assert layout_of(status) == (workers, rollout_tp, trainer_tp)
    assert [rank["pid"] for rank in status["ranks"]] == [rank["pid"] for rank in first["ranks"]]
    assert not any(live.folder.glob("checkpoints/*"))
    run = live.stop()
    logged = zip(*map(run.series, ["workers", "rollout/tp", "trainer/tp"]), strict=True)
    assert [layout for layout, _ in itertools.groupby(logged)] == layouts
    return run


def start(baton, job, layouts, *overrides, variables=None):
    settings = ["max_workers=4", f"workers={layouts[0][0]}", "checkpoint.every=0", *overrides]
    return LiveJob(baton, job, job.parent / "run", *settings, env=os.environ | (variables or {}))


@pytest.mark.parametrize(
    ("placement", "layouts", "variables", "algorithm"),
    [
        ("colocated", COLOCATED, {}, "grpo"),
        ("colocated", COLOCATED, THROUGH_HOST, "grpo"),
        ("split", SPLIT, {}, "ppo"),
    ],
    ids=["side by side", "through host memory", "split, with a critic"],
)
def test_a_job_grows_shrinks_and_changes_either_tp(baton, job, placement, layouts, variables, algorithm):
    """A reference that had become a copy of the policy would show in `kl`."""
    settings = [f"algorithm.name={algorithm}"]
    with start(baton, job, layouts, *settings, f"placement={placement}", variables=variables) as live:
        run = tour(live, layouts)
        live.assert_undisturbed(*settings)
    assert run.series("kl")[-1] != 0 and set(run.series("logprob_gap/max")) == {0}


def test_a_rescale_with_samples_in_flight_trains_each_episode_once(baton, job):
    with start(baton, job, SPLIT, "placement=split", "rollout.max_lag=2") as live:
        run = tour(live, SPLIT)
    episodes = [sample["episode"] for sample in run.samples]
    assert len(set(episodes)) == len(episodes) == len(run.metrics) * PROMPTS * GROUP
    assert max(episodes) < (len(run.metrics) + 2) * PROMPTS * GROUP


@on_cpu
def test_a_released_rank_frees_its_memory(baton, job):
    with start(baton, job, [(2, 1, 1)]) as live:
        worker, spare = (rank["pid"] for rank in live.running()["ranks"][1:3])
        block = resident_bytes(worker) - resident_bytes(spare)
        assert block > 50e6
        live.call("rescale", "--workers=1")
        assert resident_bytes(worker) - resident_bytes(spare) < block / 4
        assert [rank["phase"] for rank in live.status()["ranks"][1:]] == ["spare"] * 3
        live.stop()


def available_bytes():
    return 1024 * int(re.search(r"MemAvailable: *(\d+)", Path("/proc/meminfo").read_text())[1])


@on_cpu
def test_a_layout_that_does_not_fit_is_refused_and_the_job_goes_on(baton, tmp_path):
    """Each worker wants half of the host's memory for a KV cache, and touches next to none of it."""
    job = write_live_job(tmp_path, head_dim=128, num_key_value_heads=2)
    token_bytes = 2 * 2 * 128 * 4
    live = start(baton, job, [(1, 1, 1)], f"rollout.kv_tokens={available_bytes() // 2 // token_bytes}")
    live.env = {name: value for name, value in live.env.items() if name not in POISON}
    with live:
        live.running()
        for options in (["--dry-run"], []):
            assert "each worker needs" in live.call("rescale", "--workers=4", *options, status=2)[1]
        assert layout_of(live.running(after=live.status()["step"])) == (1, 1, 1)
        live.stop()
        live.assert_undisturbed()
