"""Multi-turn episodes under every layout and KV choice, and through updates, rescales and resumes."""

import os

import pytest
from jobs import ROOT
from live_jobs import LiveJob
from tool_jobs import (
    assert_counters_are_apart,
    call,
    python,
    replies_of,
    runs_of,
    total,
    write_counter_job,
    write_tool_job,
)

LOOKUP = ROOT / "configs" / "lookup.yaml"
TIGHT = "rollout.kv_tokens=480"


def ways_back(run):
    """Where the keys of further turns came from."""
    return {way for way in ("kept", "restored", "recomputed") if total(run, f"rollout/kv_{way}")}


@pytest.fixture(scope="module")
def learned(baton, tmp_path_factory):
    return baton.run(LOOKUP, tmp_path_factory.mktemp("lookup"), "env.workers=1")


def test_a_tiny_model_learns_to_use_a_tool(learned):
    first, last = learned.log("eval")
    assert first["eval/rewards/exact"] <= 0.25 and last["eval/rewards/exact"] > 0.8
    assert last["eval/turns/mean"] == 2
    assert set(learned.series("logprob_gap/max")) == {0}


@pytest.mark.parametrize("ranks", [1, 3])
@pytest.mark.parametrize(("choice", "way"), [("keep", "kept"), ("host", "restored"), ("drop", "recomputed")])
def test_it_learns_the_same_weights_under_each_kv_choice(baton, learned, tmp_path, ranks, choice, way):
    steps = len(learned.metrics) if os.environ.get("BATON_TEST_LONG") else 3
    run = baton.run(
        LOOKUP,
        tmp_path,
        f"rollout.waiting_kv={choice}",
        f"steps={steps}",
        f"env.workers={ranks}",
        ranks=ranks,
    )
    assert run.series("weights_hash") == learned.series("weights_hash")[:steps]
    assert set(run.series("logprob_gap/max")) == {0}
    assert ways_back(run) == {way}


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    """Its episodes fill several pages."""
    return write_counter_job(tmp_path_factory.mktemp("counter"))[0]


@pytest.fixture(scope="module")
def plain(baton, job):
    return baton.run(job, job.parent / "plain")


@pytest.mark.parametrize(
    ("ranks", "overrides", "ways"),
    [
        (1, ["rollout.waiting_kv=host", "rollout.host_kv_gib=0"], {"recomputed"}),
        (1, ["rollout.waiting_kv=keep", TIGHT, "rollout.prefill_tokens=16"], None),
        (2, ["rollout.tp=2", "rollout.waiting_kv=host"], {"restored"}),
        (2, ["rollout.tp=2", "trainer.tp=2", TIGHT], None),
    ],
)
def test_neither_shards_nor_a_lack_of_memory_change_a_bit(
    baton, job, plain, tmp_path, ranks, overrides, ways
):
    run = baton.run(job, tmp_path, *overrides, ranks=ranks)
    assert run.samples == plain.samples
    assert run.series("weights_hash") == plain.series("weights_hash")
    assert run.series("logprob_gap/max") == [0, 0, 0]
    resumed = sum(total(run, f"rollout/kv_{way}") for way in ways_back(run))
    assert resumed == sum(len(runs_of(sample)) // 2 for sample in run.samples)
    assert ways is None or ways_back(run) == ways


def test_rescales_and_a_resume_change_no_bit(baton, job, tmp_path):
    with LiveJob(baton, job, tmp_path / "run", "max_workers=2", "workers=1", "placement=colocated") as live:
        live.running()
        live.call("rescale", "--workers", 2, "--rollout-tp", 2)
        live.running(after=live.status()["step"])
        stopped = len(live.stop().metrics)
    run = baton.run(job, live.folder, f"steps={stopped + 1}", "workers=1", "rollout.tp=1")
    assert set(run.series("rollout/tp")) == {1, 2}
    live.assert_undisturbed()


@pytest.mark.parametrize(("ranks", "layout"), [(1, "rollout.max_sequences=6"), (2, "placement=split")])
def test_episodes_that_run_ahead_outlive_updates_and_evaluations(baton, job, tmp_path, ranks, layout):
    """Their pages must not, or the tokens that they sample afterwards would show a gap."""
    evaluation = f"data.eval={job.parent / 'train.jsonl'}", "eval.every=1", "eval.temperature=1"
    run = baton.run(job, tmp_path, "rollout.max_lag=1", "steps=4", layout, *evaluation, ranks=ranks)
    assert run.series("logprob_gap/max") == [0] * 4
    assert_counters_are_apart(run.samples + run.log("eval_samples"))


WAITER = '''
import asyncio

calls = 0


async def wait() -> str:
    """The first call lasts until there have been twenty."""
    global calls
    calls += 1
    if calls > 1:
        return "soon"
    while calls < 20:
        await asyncio.sleep(0.01)
    return "at last"
'''


def test_other_episodes_take_the_place_of_one_that_waits(baton, tmp_path):
    job, _ = write_tool_job(tmp_path, {call("wait"): 70}, WAITER, python("wait"), workers=1, timeout=120)
    run = baton.run(job, tmp_path / "run", "steps=1", "rollout.group=8", "rollout.max_sequences=1", TIGHT)
    assert [reply["content"] for sample in run.samples for reply in replies_of(sample)].count("at last") == 1
