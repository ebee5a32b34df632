"""The trace holds what every rank did, in a form that Perfetto takes."""

import collections
import itertools
import json

import pytest
from watched_jobs import REWARD, write_watched_job

STEPS, SAMPLES, EVALUATED = 4, 12, 3 * 3


def read_trace(baton, folder):
    baton.call("trace", folder, "--to", folder / "trace.json")
    return json.loads((folder / "trace.json").read_text())["traceEvents"]


def spans_of(events, track, name=None):
    return [event for event in events if event.get("cat") == track and name in (None, event["name"])]


@pytest.fixture(scope="module")
def traced(baton, tmp_path_factory):
    folder = tmp_path_factory.mktemp("traced")
    run = baton.run(write_watched_job(folder, placement="split"), folder / "run", "env.workers=2", ranks=2)
    return run, read_trace(baton, run.folder)


def test_spans_agree_with_the_metrics(traced):
    run, events = traced
    steps = spans_of(events, "step")
    assert [span["args"]["step"] for span in steps] == run.series("step")
    assert [span["dur"] / 1e6 for span in steps] == pytest.approx(run.series("time/step"), abs=3e-6)
    assert [span["ts"] / 1e6 for span in steps] == pytest.approx(run.series("unix_time"), abs=60)
    training = spans_of(events, "controller", "training")
    assert [span["dur"] / 1e6 for span in training] == pytest.approx(run.series("time/train"), abs=3e-6)
    for span in spans_of(events, "device", "update"):  # which another rank's clock has timed
        assert any(
            phase["ts"] <= span["ts"] + 1000 <= phase["ts"] + phase["dur"] + 2000 for phase in training
        )
    assert {span["args"]["bytes"] for span in spans_of(events, "transfer")} == set(run.series("sync/bytes"))
    assert {span["args"]["step"] for span in spans_of(events, "storage")} == {3, 4}


def test_each_rank_has_its_own_work_and_every_call_is_there(traced):
    _, events = traced
    ranks = {event["pid"]: event["args"]["name"] for event in events if event["name"] == "process_name"}

    def count(track, name):
        return collections.Counter(ranks[span["pid"]] for span in spans_of(events, track, name))

    (sampler,), (trainer,) = count("device", "evaluation"), count("device", "update")
    assert {sampler, trainer} == {"rank 0", "rank 1"}
    assert count("device", "update")[trainer] == STEPS + 1  # a run's first probes the gradient
    assert count("transfer", "weights") == {"rank 0": STEPS, "rank 1": STEPS}
    calls = count("environment", REWARD)
    assert len(calls) == 2 and calls.total() == STEPS * SAMPLES + EVALUATED


AWAITING_REWARD = """
import pathlib, time

def compute_score(data_source, solution_str, ground_truth, extra_info):
    trace = pathlib.Path(__file__).parent / "run/logs/trace/rank-0.phases.jsonl"
    while not (trace.exists() and '"device","reference"' in trace.read_text()):
        time.sleep(0.01)
    return 1.0
"""


def test_the_reference_scores_before_the_rewards_are_in(baton, tmp_path):
    (tmp_path / "reward.py").write_text(AWAITING_REWARD)
    reward = {"type": "python", "path": "reward.py", "function": "compute_score"}
    env = {"rewards": [reward], "on_failure": "stop"}
    job = write_watched_job(tmp_path, steps=1, env=env, eval={"prompts": 0})
    assert baton.run(job, tmp_path / "run").series("reward/mean") == [1]


def test_no_two_spans_of_a_thread_overlap(traced):
    """Perfetto drops a span that overlaps another without lying within it."""
    _, events = traced
    named = [event["tid"] for event in events if event["name"] == "thread_name"]
    threads = collections.defaultdict(list)
    for event in events:
        if event["ph"] == "X":
            threads[event["tid"]].append(event)
    assert sorted(threads) == named
    for spans in threads.values():
        assert all(a["ts"] + a["dur"] <= b["ts"] for a, b in itertools.pairwise(spans))


def test_a_trace_goes_on_after_a_resume_but_not_into_a_new_run(baton, tmp_path):
    job, folder = write_watched_job(tmp_path), tmp_path / "run"

    def traced_steps():
        return [span["args"]["step"] for span in spans_of(read_trace(baton, folder), "step")]

    baton.run(job, folder, "steps=3", "checkpoint.every=0")
    baton.run(job, folder, "steps=1")
    with (folder / "logs/trace/rank-0.phases.jsonl").open("a") as file:
        file.write('[17, 1, "dev')
    baton.run(job, folder, "steps=2")
    assert traced_steps() == [1, 2]
    assert len(spans_of(read_trace(baton, folder), "device", "start-up")) == 2


def test_every_sink_can_be_turned_off(baton, tmp_path):
    off = ["log.trace_mb=0", "log.serve=false", "log.tensorboard=false"]
    run = baton.run(write_watched_job(tmp_path), tmp_path / "run", "steps=1", *off)
    assert "watch the run" not in run.messages and not (run.folder / "tensorboard").exists()
    assert "has no trace" in baton.call("trace", run.folder, "--to", tmp_path / "trace.json", status=2)[1]
    assert list(tmp_path.glob("trace.json*")) == []


@pytest.mark.parametrize("is_profiled", [True, False])
def test_nvtx_is_loaded_only_under_a_profiler(baton, build, tmp_path, monkeypatch, is_profiled):
    (tmp_path / "libnvtx3interop.so.1").symlink_to(build / "tests/libmock_nvtx.so")
    monkeypatch.setenv("LD_LIBRARY_PATH", str(tmp_path), prepend=":")
    if is_profiled:
        monkeypatch.setenv("NVTX_INJECTION64_PATH", str(tmp_path / "absent.so"))
    run = baton.run(write_watched_job(tmp_path), tmp_path / "run", "steps=1")
    calls = [line.removeprefix("nvtx: ") for line in run.messages.splitlines() if line.startswith("nvtx: ")]
    assert bool(calls) == is_profiled
    if is_profiled:
        assert {"push rollout", "push training", "push update", "push sync"} <= set(calls)
        assert 2 * calls.count("pop") == len(calls)
