"""Checkpoints are written while training goes on, and whatever happens to one, the run can go on."""

import json
import re
import shutil

import pytest
from jobs import ROOT, Baton, contents, steps_logged, write_small_job
from live_jobs import wait_while_running

STEPS = 7  # three epochs of seven rows, at three prompts a step


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    return write_small_job(
        tmp_path_factory.mktemp("job"),
        steps=STEPS,
        algorithm={"kl": 0.5},
        trainer={"lr": 1e-2, "micro_tokens": 24, "warmup_steps": 2, "schedule": "cosine"},
        checkpoint={"every": 1, "keep": STEPS},
        export={"dtype": "none"},
    )


@pytest.fixture(scope="module")
def unbroken(baton, job):
    return baton.run(job, job.parent / "unbroken", ranks=4)


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "run"


@pytest.fixture
def disk(build, monkeypatch, tmp_path):
    """Makes the disk full or slow for the paths that match a pattern, until the file `gate` exists."""

    def set_up(**patterns):
        monkeypatch.setenv("LD_PRELOAD", str(build / "tests" / "libmock_disk.so"))
        monkeypatch.setenv("MOCK_DISK_GATE", str(tmp_path / "gate"))
        for name in ("full", "slow", "full_at_close"):
            monkeypatch.setenv(f"MOCK_DISK_{name.upper()}", patterns.get(name, ""))

    return set_up


def saved(folder):
    return sorted(path.name for path in (folder / "checkpoints").iterdir())


def files_of(folder, step):
    """The manifest is parsed, and lacks what differs from run to run."""
    files = {path.name: data for path, data in contents(folder / "checkpoints" / f"step-{step}").items()}
    manifest = json.loads(files["manifest.json"])
    del manifest["state"]["run"], manifest["checksum"]
    return files | {"manifest.json": manifest}


def go_back_to(folder, step):
    for later in range(step + 1, STEPS + 1):
        shutil.rmtree(folder / "checkpoints" / f"step-{later}")


def test_a_resume_at_every_step_of_three_epochs_equals_an_unbroken_run(baton, job, unbroken, folder):
    assert len(set(unbroken.series("lr"))) > 4
    # Were the reference loaded from a checkpoint, the KL would be 0 again after each resume.
    assert unbroken.series("kl")[0] == 0 and min(unbroken.series("kl")[2:]) > 0
    for step in range(1, STEPS):
        shutil.rmtree(folder, ignore_errors=True)
        shutil.copytree(unbroken.folder, folder)
        go_back_to(folder, step)
        resumed = baton.run(job, folder, ranks=step % 3 + 1)  # it was saved on 4
        assert f"after step {step}" in resumed.messages
        assert resumed.samples == unbroken.samples
        for name in ("step", "lr", "kl", "weights_hash"):
            assert resumed.series(name) == unbroken.series(name)
        assert files_of(folder, STEPS) == files_of(unbroken.folder, STEPS)


def test_a_run_of_format_1_goes_on(build, folder):
    shutil.copytree(ROOT / "tests" / "reshard" / "format-1", folder)
    run = Baton(build, "cpu").run(folder / "job.yaml", folder, "steps=4", ranks=2)
    assert "after step 2" in run.messages and "warning" not in run.messages
    # The version that wrote it gave these in an unbroken run. Step 4 shows any state that was lost.
    assert run.series("grad_norm")[2:] == pytest.approx([0.775458228, 0.575026909], rel=1e-5)
    assert run.series("entropy")[2:] == pytest.approx([2.47990541, 2.47789325], rel=1e-5)
    assert files_of(folder, 4)["manifest.json"]["parts"]["policy"]["updates"] == 4


def test_training_goes_on_while_a_snapshot_is_written(baton, job, unbroken, folder, disk, tmp_path):
    disk(slow="*/step-4.partial/*")
    with baton.start(*baton.run_arguments(job, folder, "max_workers=2", "checkpoint.every=4")) as process:
        wait_while_running(process, lambda: steps_logged(folder) == 6)
        assert saved(folder) == ["step-4.partial"]
        (tmp_path / "gate").touch()
        _, messages = process.communicate(timeout=120)
    assert process.returncode == 0, messages
    assert files_of(folder, 4) == files_of(unbroken.folder, 4)
    lines = (folder / "metrics.jsonl").read_text().splitlines()
    assert [step for step, line in enumerate(lines, 1) if "time/checkpoint" in json.loads(line)] == [4, 7]


def test_a_save_with_no_room_for_a_snapshot_gives_the_same_files(baton, job, unbroken, folder):
    baton.run(job, folder, "checkpoint.snapshot_mb=0", "checkpoint.keep=1", ranks=2)
    assert saved(folder) == [f"step-{STEPS}"]
    assert files_of(folder, STEPS) == files_of(unbroken.folder, STEPS)


def test_a_disk_that_hangs_ends_the_job_and_is_named(baton, job, folder, disk):
    disk(slow="*/step-2.partial/*")
    run = baton.run(job, folder, "timeout=3", "max_restarts=0", status=1)
    assert re.search(r"no progress .* rank 0, .* writing a checkpoint", run.messages), run.messages
    assert saved(folder) == ["step-1", "step-2.partial"]


@pytest.mark.parametrize(
    ("fault", "ending"),
    [("full", ""), ("full", ".piece-1"), ("full_at_close", ""), ("full_at_close", ".piece-0")],
)
def test_a_disk_that_is_full_once_costs_one_checkpoint(baton, job, unbroken, folder, disk, fault, ending):
    disk(**{fault: f"*/step-3.partial/second_moment.safetensors{ending}"})
    run = baton.run(job, folder, ranks=2)
    (warning,) = re.findall("warning: .*", run.messages)
    assert re.search("step 3 was not saved, and that of step 2 is still whole: .*No space left", warning)
    assert saved(folder) == [f"step-{step}" for step in (1, 2, 4, 5, 6, 7)]
    assert run.series("weights_hash") == unbroken.series("weights_hash")


def test_a_disk_that_stays_full_ends_the_job_and_loses_nothing(baton, job, unbroken, folder, disk):
    disk(full="*/step-[3-7].partial/*")
    assert (
        "2 checkpoints in a row have failed" in baton.run(job, folder, "checkpoint.keep=1", status=1).messages
    )
    assert saved(folder) == ["step-2"]
    disk()
    assert baton.run(job, folder).series("weights_hash") == unbroken.series("weights_hash")


def test_a_job_whose_last_checkpoint_fails_still_exports(baton, job, folder, disk):
    disk(full="*/step-7.partial/*")
    assert "without its last checkpoint" in baton.run(job, folder, "export.dtype=bf16", status=1).messages
    assert (folder / "model" / "model.safetensors").exists()


@pytest.mark.parametrize("ending", ["", ".piece-1"])
def test_an_export_that_fails_keeps_the_one_before(baton, job, folder, disk, ending):
    baton.run(job, folder, "steps=1", "export.dtype=auto")
    before = contents(folder / "model")
    disk(full_at_close=f"*/model.partial/model.safetensors{ending}")
    run = baton.run(job, folder, "steps=2", "export.dtype=auto", ranks=2, status=1)
    assert re.search("not exported: rank .*No space left", run.messages), run.messages
    assert contents(folder / "model") == before and not (folder / "model.partial").exists()


def test_commands_wait_for_the_save_and_say_whether_it_held(baton, job, folder, disk, tmp_path):
    disk(full="*.partial/*")
    arguments = baton.run_arguments(job, folder, "steps=1000000", "checkpoint.every=0")
    with baton.start(*arguments) as process:
        wait_while_running(process, lambda: steps_logged(folder) > 0)
        for command in ("checkpoint", "stop", "checkpoint"):
            assert "No space left on device" in baton.call(command, folder, status=1)[1]
        steps = steps_logged(folder)
        wait_while_running(process, lambda: steps_logged(folder) > steps + 1)
        (tmp_path / "gate").touch()
        baton.call("checkpoint", folder)
        (name,) = saved(folder)
        assert re.fullmatch(r"step-\d+", name)
        baton.call("stop", folder)
        process.communicate(timeout=120)
    assert process.returncode == 75


def test_a_rescale_does_not_wait_for_a_snapshot_or_harm_it(baton, job, folder, disk, tmp_path):
    settings = ["steps=1000000", "trainer.schedule=constant", "checkpoint.keep=1000"]
    disk(slow="*/step-200.partial/*")
    arguments = baton.run_arguments(job, folder, *settings, "max_workers=2", "checkpoint.every=200")
    with baton.start(*arguments) as process:
        wait_while_running(process, lambda: steps_logged(folder) >= 200)
        with baton.start("rescale", folder, "--workers", 1) as rescale:
            wait_while_running(process, lambda: rescale.poll() is not None or steps_logged(folder) == 399)
            if rescale.poll() is None:
                (tmp_path / "gate").touch()
                pytest.skip("the next save, which waits for this one, came before the command")
        assert rescale.returncode == 0
        assert saved(folder) == ["step-200.partial"]
        (tmp_path / "gate").touch()
        baton.call("stop", folder)
        process.communicate(timeout=120)
    baton.call("export", folder, "--to", tmp_path / "model", "--step", 200)
