"""What Slurm sends to a job that it pre-empts, sent by hand. test_slurm.py has the real thing."""

import signal

import pytest
from jobs import ROOT
from live_jobs import LiveJob, parent_of, send, write_live_job


def warn(pids):
    for number in (signal.SIGCONT, signal.SIGTERM):
        for pid in pids:
            send(pid, number)


def assert_saved(live):
    run = live.end(75)
    assert live.status()["checkpoint"] == len(run.metrics) > 0
    assert "restart" not in run.messages


@pytest.mark.parametrize("whom", ["every process", "one rank and its sentinel", "the batch script"])
def test_a_batch_job_saves_on_sigterm_and_does_not_requeue_itself(baton, tmp_path, monkeypatch, whom):
    scontrol = tmp_path / "scontrol"
    scontrol.write_text(f'#!/bin/sh\necho "$1" >> {tmp_path}/calls\necho localhost\n')
    scontrol.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=":")
    monkeypatch.setenv("BATON", str(baton.program))
    monkeypatch.setenv("SLURM_JOB_ID", "7")
    live = LiveJob(
        baton, write_live_job(tmp_path), tmp_path / "run", "checkpoint.every=0", "max_workers=2", "hosts=[]"
    )
    live.command[:2] = [ROOT / "launch/slurm.sbatch"]
    with live:
        rank = live.pid_of(1)
        warn(
            {"every process": live.processes(), "the batch script": [live.process.pid]}.get(
                whom, [parent_of(rank), rank]
            )
        )
        assert_saved(live)
    assert (tmp_path / "calls").read_text() == "show\n"


def test_ranks_under_the_users_launcher_save_on_sigterm(baton, tmp_path):
    job = write_live_job(tmp_path)
    with LiveJob.under_mpirun(baton, job, tmp_path / "run", "checkpoint.every=0", ranks=2) as live:
        warn([rank["pid"] for rank in live.running()["ranks"]])
        assert_saved(live)
