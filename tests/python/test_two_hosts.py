"""Jobs across two hosts."""

import json
import os
import signal

import pytest
from layout_jobs import STEPS, assert_same_training, layout, write_awkward_job
from live_jobs import write_live_job
from two_hosts import ADDRESSES, two_hosts


@pytest.fixture(scope="module")
def hosts(tmp_path_factory):
    with two_hosts(tmp_path_factory.mktemp("hosts")) as pair:
        yield pair


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    return write_awkward_job(tmp_path_factory.mktemp("job"))


@pytest.fixture(scope="module")
def one_host(baton, job):
    return baton.run(job, job.parent / "one_host")


def weight_bytes(run):
    return (run.folder / "model" / "model.safetensors").stat().st_size


def test_tensor_parallel_groups_span_two_hosts(hosts, baton, job, one_host, tmp_path):
    run, sent = hosts.run(baton, job, tmp_path, *layout(2, 4))
    assert_same_training(run, one_host)
    assert sent > weight_bytes(run)


def test_weights_enter_a_host_once_for_all_its_samplers(hosts, baton, job, one_host, tmp_path):
    placement = [{"roles": ["trainer"], "ranks": [0, 1]}, {"roles": ["rollout"], "ranks": [2, 3]}]
    run, sent = hosts.run(baton, job, tmp_path, *layout(1, 2, json.dumps(placement)))
    assert_same_training(run, one_host)
    # The weights cross before the first step, and after each.
    assert sent / weight_bytes(run) == pytest.approx(STEPS + 1, abs=0.5)


def test_a_host_may_hold_only_environment_workers(hosts, baton, job, one_host, tmp_path):
    settings = [*layout(2, 1), "workers=2", "env.workers=4"]
    _, to_start = hosts.run(baton, job, tmp_path / "idle", *settings, "steps=0")
    run, sent = hosts.run(baton, job, tmp_path / "run", *settings)
    assert_same_training(run, one_host)
    assert run.series("workers") == [2] * STEPS and run.series("env/failures") == [0] * STEPS
    # Completions went there to be scored, and no weights did.
    assert to_start + 1000 < sent < weight_bytes(run) / 4


def ranks_on_second(status):
    return [rank["rank"] for rank in status["ranks"] if rank["host"] == "second"]


def test_a_job_grows_to_a_new_host_and_goes_on_without_a_lost_one(hosts, baton, tmp_path):
    first, second = ADDRESSES
    with hosts.supervise(baton, write_live_job(tmp_path), tmp_path / "run", f"hosts={first}:1") as live:
        live.running()
        assert "the hosts take only 1" in live.call("rescale", "--workers=2", status=2)[1]
        with hosts.second_down():
            assert "goes on as it was" in live.call("rescale", f"--hosts={second}:2", status=1)[1]
        assert ranks_on_second(live.running()) == []

        live.call("rescale", f"--hosts={first}:1,{second}:1", "--workers=2", "--trainer-tp=2")
        status = live.running(after=live.status()["step"] + 5)
        assert ranks_on_second(status) == [1]
        with hosts.second_down():
            status = live.running(without=status["ranks"][0]["pid"])
        assert (status["workers"], ranks_on_second(status)) == (1, [])
        assert f"the host {second} does not answer" in live.messages

        os.kill(pid := status["ranks"][0]["pid"], signal.SIGKILL)
        status = live.running(without=pid)
        assert (status["placement"]["trainer"]["tp"], ranks_on_second(status)) == (2, [1])

        live.call("rescale", f"--hosts={second}:2")
        assert ranks_on_second(live.running(after=live.status()["step"])) == [0, 1]
        live.process.terminate()
        live.end(75)
        live.assert_undisturbed()


def test_sharded_weights_are_gathered_across_two_hosts(hosts, baton, job, one_host, tmp_path):
    placement = [{"roles": ["trainer"], "ranks": [0, 1, 2, 3]}, {"roles": ["rollout"], "ranks": [3]}]
    settings = [*layout(1, 1, json.dumps(placement)), "reference.tp=1", "trainer.shard_weights=true"]
    assert_same_training(hosts.run(baton, job, tmp_path, *settings)[0], one_host)
