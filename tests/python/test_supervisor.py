"""`baton run` launches a job again where that helps, stops it with a checkpoint, and leaves nothing."""

import fcntl
import os
import re
import signal
import time

import pytest
from live_jobs import (
    GROUP,
    PROMPTS,
    ROWS,
    LiveJob,
    parent_of,
    pause_when,
    phase_reader,
    short_timeout,
    wait_until,
    write_live_job,
)


@pytest.fixture
def job(tmp_path):
    return write_live_job(tmp_path)


@pytest.fixture
def start(baton, job, tmp_path):
    return lambda *overrides, **options: LiveJob(baton, job, tmp_path / "run", *overrides, **options)


def pause_in(pid, name):
    with phase_reader(pid) as phase:
        assert pause_when(pid, lambda: phase() == name)


def assert_saved_last_step(live):
    status = live.status()
    assert status["state"] == "stopped" and status["checkpoint"] == status["step"]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGUSR1])
def test_a_signal_saves_and_exits_75(start, number):
    with start("checkpoint.every=0") as live:
        live.running()
        live.process.send_signal(number)
        live.end(75)
        assert_saved_last_step(live)


def test_sigusr1_to_the_users_mpirun_saves_and_exits_75(baton, job, tmp_path):
    with LiveJob.under_mpirun(baton, job, tmp_path / "run", "checkpoint.every=0", ranks=2) as live:
        live.running()
        live.process.send_signal(signal.SIGUSR1)
        live.end(75)
        assert_saved_last_step(live)


def test_a_time_limit_saves_and_exits_75_under_either_launcher(baton, job, start):
    settings = ["time_limit=0.01", "checkpoint.every=0"]
    with start(*settings) as live:
        live.end(75)
        assert_saved_last_step(live)
    with LiveJob.under_mpirun(baton, job, live.folder, *settings, ranks=1) as live:
        assert "time limit" in live.end(75).messages
        assert_saved_last_step(live)


def test_a_second_interrupt_does_not_wait_for_the_save(start):
    with start() as live:
        os.kill(live.pid_of(0), signal.SIGSTOP)
        live.process.send_signal(signal.SIGINT)
        wait_until(lambda: "Ctrl-C again" in live.messages, "the hint")
        time.sleep(1.1)  # a signal that came sooner would count as the first one's echo
        live.process.send_signal(signal.SIGINT)
        live.end(128 + signal.SIGINT)


@pytest.mark.parametrize(("rank", "number"), [(1, signal.SIGKILL), (0, signal.SIGSTOP), (1, signal.SIGSTOP)])
def test_a_rank_lost_in_a_weight_sync_ends_the_job_and_is_named(start, rank, number):
    timeout = short_timeout()
    with start("max_workers=2", "rollout.tp=2", f"timeout={timeout}", "max_restarts=0") as live:
        pid = live.pid_of(rank)
        pause_in(pid, "sync")
        os.kill(pid, number)
        messages = live.end(1).messages
    assert live.shared_memory
    assert re.search(rf"^baton: (?=.*rank {rank}\b)(?=.*\bsync\b)", messages, re.M), messages
    assert ("signal 9" if number == signal.SIGKILL else f" {timeout} s") in messages


def test_a_kill_with_samples_in_flight_trains_each_prompt_once_an_epoch(start):
    with start("max_workers=2") as live:
        pid = live.running(after=7)["ranks"][1]["pid"]
        pause_in(pid, "rollout")
        os.kill(pid, signal.SIGKILL)
        live.running(after=live.running(without=pid)["step"] + ROWS)
        run = live.stop()
        live.assert_undisturbed()
    prompts = [sample["prompt"] for sample in run.samples[::GROUP]]
    assert len(prompts) == PROMPTS * len(run.metrics)
    for first in range(0, len(prompts) - ROWS + 1, ROWS):
        assert len(set(prompts[first : first + ROWS])) == ROWS


def test_rescales_outlast_a_crash_and_an_edit_of_the_jobs_file(start, job):
    text = job.read_text()
    with start() as live:
        live.running()
        job.write_text("the next experiment: [")
        assert "would save" in live.call("rescale", "--workers=3", "--dry-run")[0]
        assert "by a new launch" in live.call("rescale", "--workers=3")[0]
        assert live.status()["workers"] == 3
        assert "live" in live.call("rescale", "--workers=2", "--trainer-tp=2")[0]
        os.kill(pid := live.pid_of(0), signal.SIGKILL)
        status = live.running(without=pid)
        assert (len(status["ranks"]), status["workers"], status["placement"]["trainer"]["tp"]) == (3, 2, 2)
        live.stop()
        job.write_text(text)
        live.assert_undisturbed()


def test_a_tp_that_a_rescale_has_set_above_max_tp_outlasts_a_crash(start):
    with start("max_workers=2", "max_tp=1") as live:
        live.running(after=10)
        live.call("rescale", "--trainer-tp=2")
        os.kill(pid := live.pid_of(0), signal.SIGKILL)
        assert live.running(without=pid)["placement"]["trainer"]["tp"] == 2
        live.stop()
        live.assert_undisturbed()


def test_a_paused_job_of_one_rank_is_launched_again(start):
    """First the rank alone is paused, and then its sentinel too, as when a host freezes."""
    with start(f"timeout={short_timeout()}") as live:
        os.kill(pid := live.pid_of(0), signal.SIGSTOP)
        wait_until(lambda: re.search("rank 0, in .*: paused for", live.messages), "the sentinel")
        pid = live.running(without=pid)["ranks"][0]["pid"]
        os.killpg(parent_of(pid), signal.SIGSTOP)
        wait_until(
            lambda: re.search("no sign of life .* rank 0, last seen in", live.messages), "the supervisor"
        )
        live.running(without=pid)
        live.stop()
        live.assert_undisturbed()


def test_a_failure_that_only_the_supervisor_sees_is_the_runs_cause(baton, job, start, tmp_path):
    baton.run(job, tmp_path / "run", "steps=2")
    for script, cause in [(None, "cannot start mpirun"), ("exit 9", "status 9"), ("exit 0", "ended before")]:
        if script:
            (tmp_path / "mpirun").write_text(f"#!/bin/sh\n{script}\n")
            (tmp_path / "mpirun").chmod(0o755)
        with start(env=os.environ | {"PATH": str(tmp_path)}) as live:
            assert cause in live.end(1).messages and cause in live.status()["cause"]


@pytest.fixture
def stalled_folder(baton, job, tmp_path):
    """A run of two steps, whose lock file nobody can open, as on a file server that has stalled."""
    folder = baton.run(job, tmp_path / "run", "steps=2").folder
    with (folder / ".lock").open() as lock:
        fcntl.fcntl(lock, fcntl.F_SETSIG, signal.SIGURG)  # which, unlike SIGIO, does nothing to us
        try:
            fcntl.fcntl(lock, fcntl.F_SETLEASE, fcntl.F_RDLCK)
        except OSError as error:
            pytest.skip(f"this file system has no leases: {error}")
        yield


def test_a_start_up_that_hangs_is_tried_again_with_back_off_and_given_up(start, stalled_folder):
    with start("startup_timeout=0.5", "max_restarts=2") as live:
        messages = live.end(1).messages
    assert messages.count("rank 0, in start-up: not done after 0.5 s") == 3
    assert re.findall(r"restart (\d) of 2 in (\d) s", messages) == [("1", "1"), ("2", "2")]
    assert "giving up" in messages


def test_a_job_that_is_starting_says_so_and_can_be_stopped(start, stalled_folder):
    with start() as live:
        wait_until(lambda: live.status()["state"] == "starting", "the supervisor")
        assert live.call("stop")[0] == "stopped, with a checkpoint of step 2\n"
        live.end(75)


@pytest.mark.parametrize(
    ("setting", "status", "cause"),
    [("data.train=missing.jsonl", 2, "missing"), ("trainer.lr=1e30", 1, "diverged")],
)
def test_what_would_fail_again_is_not_tried_again(start, setting, status, cause):
    with start(setting) as live:
        messages = live.end(status).messages
    assert messages.count(cause) == 1 and "restart" not in messages


def test_a_killed_supervisor_leaves_nothing_and_its_job_resumes(start):
    with start("max_workers=2") as live:
        os.kill(live.running(after=10)["ranks"][1]["pid"], signal.SIGSTOP)
        live.process.kill()
        live.end(-signal.SIGKILL)
        assert live.shared_memory and live.status()["state"] == "stopped"
        live.start().running()
        assert "resuming" in live.stop().messages
        live.assert_undisturbed()
