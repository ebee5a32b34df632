"""`baton status`, `rescale`, `checkpoint` and `stop`, as a user meets them."""

import json
import os
import re
import socket
import stat

import pytest
from jobs import contents
from live_jobs import LiveJob, is_alive, layout_of, wait_until, write_live_job


@pytest.fixture
def job(tmp_path):
    return write_live_job(tmp_path)


def give_each_command(live):
    status = live.running()
    assert (status["state"], status["steps"], status["checkpoint"]) == ("running", 1000000, None)
    assert status["metrics"]["step"] == status["step"]
    assert [rank["host"] for rank in status["ranks"]] == [socket.gethostname()] * 2
    assert [rank["rank"] for rank in status["ranks"] if rank["pid"] in live.processes()] == [0, 1]
    table, _ = live.call("status")
    assert re.search(rf"^1 +\S+ +{status['ranks'][1]['pid']} .* rollout, reference, trainer$", table, re.M)

    step = int(re.fullmatch(r"saved step (\d+)\n", live.call("checkpoint")[0])[1])
    assert (live.folder / "checkpoints" / f"step-{step}" / "manifest.json").exists()

    assert "would rescale live" in live.call("rescale", "--workers", 1, "--dry-run")[0]
    assert "5" in live.call("rescale", "--trainer-tp", 5, status=2)[1]
    assert layout_of(live.status()) == (2, 1, 1)
    live.call("rescale", "--rollout-tp=2")
    after = live.status()
    assert layout_of(after) == (2, 2, 1)
    assert [rank["pid"] for rank in after["ranks"]] == [rank["pid"] for rank in status["ranks"]]


def test_commands_reach_a_job_in_a_folder_with_a_long_path(baton, job, tmp_path):
    folder = tmp_path / ("long " * 40) / ("name" * 40)
    with LiveJob(baton, job, folder, "max_workers=2", "checkpoint.every=0") as live:
        give_each_command(live)
        assert stat.S_ISSOCK((folder / "control" / "socket").stat().st_mode)
        assert "another job is running" in baton.run(job, folder, status=2).messages
        output, _ = live.call("stop")
        assert not any(map(is_alive, set(live.processes()) - {live.process.pid}))
        run = live.end(75)
    steps = len(run.metrics)
    assert output == f"stopped, with a checkpoint of step {steps}\n"
    assert not (folder / "control").exists()
    stopped = {"state": "stopped", "step": steps, "steps": 1000000, "checkpoint": steps, "ranks": []}
    assert live.status() == stopped | {"metrics": run.metrics[-1]}
    for command in (["stop"], ["checkpoint"], ["rescale", "--workers=1"]):
        assert "no job is running" in live.call(*command, status=1)[1]
    baton.run(job, folder, f"steps={steps + 1}")
    assert live.call("status")[0].startswith(f"{folder}: finished, after step {steps + 1} of {steps + 1}")
    live.assert_undisturbed()


def test_commands_reach_a_job_under_mpirun_by_files_alone(baton, job, tmp_path):
    with LiveJob.under_mpirun(baton, job, tmp_path / "run", "checkpoint.every=0", ranks=2) as live:
        live.running()
        (live.folder / "control" / "socket").unlink()  # from another host it leads nowhere
        give_each_command(live)
        assert "launch it again" in live.call("rescale", "--workers=4", status=2)[1]
        assert "other hosts" in live.call("rescale", "--hosts=localhost", status=2)[1]
        live.stop()
        live.assert_undisturbed()


def ask(folder, request):
    """Returns all that the job says before it hangs up."""
    with socket.socket(socket.AF_UNIX) as line:
        line.connect(f"/proc/self/fd/{folder}/socket")
        line.sendall(request)
        return line.makefile("rb").read()


def ask_as_nobody(folder, request):
    child = os.fork()
    if child == 0:
        is_answered = True
        try:
            os.setuid(65534)
            is_answered = bool(ask(folder, request))
        except (PermissionError, ConnectionError):
            is_answered = False
        finally:
            os._exit(is_answered)
    return os.waitpid(child, 0)[1] != 0


def test_a_job_takes_only_its_owners_valid_requests(baton, job, tmp_path):
    control, stop = tmp_path / "run" / "control", b'{"protocol": 1, "command": "stop"}\n'
    baton.run(job, control.parent, "steps=1")
    control.mkdir(mode=0o777)
    (control / "earlier.request").write_bytes(stop)
    with LiveJob(baton, job, control.parent) as live, socket.socket(socket.AF_UNIX) as mute:
        live.running(after=1)
        assert stat.S_IMODE(control.stat().st_mode) == 0o700
        folder = os.open(control, os.O_PATH)
        mute.connect(f"/proc/self/fd/{folder}/socket")
        assert "not JSON" in json.loads(ask(folder, b"\xff stop\n"))["error"]
        assert "protocol 1" in json.loads(ask(folder, stop.replace(b"1", b"2")))["error"]
        (control / "cut.request").write_bytes(stop[:9])
        wait_until((control / "cut.answer").exists, "an answer")
        assert "not JSON" in json.loads((control / "cut.answer").read_text())["error"]
        if os.geteuid() == 0:
            assert not ask_as_nobody(folder, stop)
            for path in (control, control / "socket"):
                path.chmod(0o777)
            assert not ask_as_nobody(folder, stop)
        os.close(folder)
        live.running(after=live.status()["step"])
        live.stop()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["status", "missing"], "no such folder"),
        (["stop", "."], "not a run's folder"),
        (["status", "--json"], "folder is needed"),
        (["stop", ".", "--json"], 'unexpected argument "--json"'),
        (["rescale", ".", "--dry-run"], "needs --workers"),
        (["rescale", ".", "--worker", "2"], 'unexpected argument "--worker"'),
        (["rescale", ".", "--workers"], "--workers needs a value"),
        (["rescale", ".", "--workers", "2x"], "--workers takes a whole number"),
        (["rescale", ".", "--trainer-tp=0"], "--trainer-tp takes a whole number"),
        (["rescale", ".", "--hosts", "a b"], "is not a host"),
        (["rescale", ".", "--hosts", "a:1,b:1", "--workers", "3"], "the hosts take only 2"),
    ],
)
def test_a_wrong_command_is_bad_input(baton, tmp_path, monkeypatch, arguments, cause):
    monkeypatch.chdir(tmp_path)
    assert cause in baton.call(*arguments, status=2)[1]
    assert contents(tmp_path) == {}
