"""A job follows its folder or stops, and leaves another run's alone."""

import json
import os
import shutil
import signal

import pytest
from jobs import Baton, contents, steps_logged, write_small_job
from live_jobs import LiveJob, send, wait_until
from user_code import python_item, write_job
from watched_jobs import fetch, url_of


@pytest.fixture(scope="module")
def baton(build):
    return Baton(build, "cpu")


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    return write_small_job(tmp_path_factory.mktemp("job"), checkpoint={"every": 2}, placement="colocated")


@pytest.fixture(scope="module")
def other(baton, job):
    """A finished run that the job could resume, but for its id."""
    return baton.run(job, job.parent / "other", "trainer.lr=0.01").folder


def put_in_place(other, folder):
    shutil.copytree(other, folder, dirs_exist_ok=True)
    return contents(folder)


def signal_all(live, number):
    for pid in live.processes():
        send(pid, number)


def test_a_job_follows_its_folder_on_every_rank_and_through_a_relaunch(baton, job, other, tmp_path):
    folder, moved = tmp_path / "run", tmp_path / "moved: #1"
    with LiveJob(baton, job, folder, "max_workers=2", "log.port=0") as live:
        pid, link = live.pid_of(1), url_of(live)
        live.folder = folder.rename(moved)
        theirs = put_in_place(other, folder)
        step = live.running(after=steps_logged(moved) + 4)["step"]
        assert max(json.loads(fetch(link, "/data/curves")[1])["columns"]["step"]) >= step
        os.kill(pid, signal.SIGKILL)
        live.running(after=step, without=pid)
        assert url_of(live).split("/")[3] == link.split("/")[3]
        run = live.stop()
    assert f"resuming {moved} after" in run.messages and "warning" not in run.messages
    assert contents(folder) == theirs
    live.assert_undisturbed()


def test_the_export_goes_where_the_folder_went(baton, other, tmp_path):
    folder, moved = tmp_path / "run", tmp_path / "moved"
    mover = f"""
        import os, shutil
        def compute_score(solution_str, **_):
            if not os.path.exists({str(moved)!r}):
                os.rename({str(folder)!r}, {str(moved)!r})
                shutil.copytree({str(other)!r}, {str(folder)!r})
            return len(set(solution_str))
    """
    job = write_job(tmp_path, [python_item(tmp_path, mover)], workers=1, max_workers=1)
    run = baton.run(job, folder, "checkpoint.every=1", "checkpoint.keep=1", ranks=2)
    assert f"the trained model is in {moved}/model" in run.messages
    assert (moved / "model/model.safetensors").exists()
    assert [path.name for path in (moved / "checkpoints").iterdir()] == ["step-4"]
    assert list(contents(folder).values()) == list(
        contents(shutil.copytree(other, tmp_path / "same")).values()
    )


@pytest.mark.parametrize("way", ["deleted", "emptied", "deleted after a crash"])
def test_a_job_whose_folder_has_gone_stops(baton, job, other, tmp_path, way):
    folder = tmp_path / "run"
    with LiveJob(baton, job, folder, "checkpoint.every=0") as live:
        pid = live.pid_of(0)
        if "crash" in way:
            os.kill(pid, signal.SIGKILL)
            wait_until(lambda: "restart 1" in live.messages, "the supervisor's pause")
        signal_all(live, signal.SIGSTOP)
        for path in list(folder.iterdir()) if way == "emptied" else [folder]:
            shutil.rmtree(path) if path.is_dir() else path.unlink()
        theirs = put_in_place(other, folder)
        signal_all(live, signal.SIGCONT)
        assert "has been deleted or replaced" in live.end(1).messages
    assert contents(folder) == theirs


def test_a_folder_that_another_run_takes_during_start_up_is_refused(baton, other, tmp_path):
    folder = tmp_path / "run"
    taker = f"""
        import shutil
        unsaved = shutil.ignore_patterns("checkpoints")
        shutil.copytree({str(other)!r}, {str(folder)!r}, ignore=unsaved, dirs_exist_ok=True)
        def compute_score(solution_str, **_):
            return 1
    """
    job = write_job(tmp_path, [python_item(tmp_path, taker)], workers=1)
    assert "another job has used this folder" in baton.run(job, folder, status=2).messages
    assert (folder / "metrics.jsonl").read_bytes() == (other / "metrics.jsonl").read_bytes()


@pytest.mark.parametrize("step", [2, 4])
def test_another_runs_checkpoint_is_refused(baton, job, other, tmp_path, step):
    folder = baton.run(job, tmp_path / "run").folder
    name = f"checkpoints/step-{step}"
    shutil.copytree(other / name, folder / name, dirs_exist_ok=True)
    before = contents(folder)
    cause = f"{folder / name}: this checkpoint is of another run"
    assert cause in baton.run(job, folder, "steps=6", status=2).messages
    assert cause in baton.call("export", folder, "--to", tmp_path / "out", "--step", step, status=2)[1]
    assert contents(folder) == before


def test_a_copy_goes_on_in_its_own_folder(baton, other, tmp_path):
    copy, before = shutil.copytree(other, tmp_path / "copy"), contents(other)
    baton.call("run", copy / "job.yaml", "steps=5")
    assert steps_logged(copy) == 5 and contents(other) == before

    stored = copy / "job.yaml"
    stored.write_text(stored.read_text().replace(f"output: {copy}", f"output: {tmp_path / 'fresh'}"))
    baton.call("run", stored, "steps=1")
    assert (steps_logged(copy), steps_logged(tmp_path / "fresh")) == (5, 1)


def test_a_copy_without_hidden_files_or_a_history_goes_on_in_its_own_folder(baton, other, tmp_path):
    copy = shutil.copytree(other, tmp_path / "copy", ignore=shutil.ignore_patterns(".*", "history.jsonl"))
    before = contents(other)
    assert json.loads(baton.call("status", copy, "--json")[0])["step"] == 4
    baton.call("run", copy / "job.yaml", "steps=5")
    assert steps_logged(copy) == 5 and contents(other) == before
