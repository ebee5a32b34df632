"""`baton export` turns a checkpoint into the folder that the run itself would have written."""

import os
import shutil

import pytest
from jobs import ROOT, contents, write_small_job
from live_jobs import wait_until


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    return write_small_job(tmp_path_factory.mktemp("job"), checkpoint={"every": 2})


@pytest.fixture(scope="module")
def finished(baton, job):
    return baton.run(job, job.parent / "finished", ranks=2).folder


@pytest.fixture(scope="module")
def halfway(baton, job):
    return baton.run(job, job.parent / "halfway", "steps=2", "export.dtype=bf16").folder


@pytest.fixture
def run(finished, tmp_path):
    return shutil.copytree(finished, tmp_path / "moved")


@pytest.fixture
def to(tmp_path):
    return tmp_path / "models" / "new"


def files(folder):
    return {path.name: data for path, data in contents(folder).items()}


def damage(run, step):
    path = run / "checkpoints" / f"step-{step}" / "master.safetensors"
    data = bytearray(path.read_bytes())
    data[-9] ^= 1
    path.write_bytes(data)


def test_the_newest_equals_the_runs_own_export_with_no_mpi_gpu_or_data(baton, run, to, job, monkeypatch):
    monkeypatch.setenv("PATH", "")
    monkeypatch.setenv("OMPI_MCA_pml", "none_such")  # MPI_Init would fail
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    text = (run / "job.yaml").read_text()
    (run / "job.yaml").write_text(
        text.replace("train.jsonl", "gone.jsonl").replace("device: cpu", "device: cuda")
    )
    before = contents(run)
    assert "step 4" in baton.call("export", run, "--to", to)[1]
    assert files(to) == files(run / "model")
    assert contents(run) == before


def test_an_earlier_step_replaces_an_earlier_export(baton, run, to, halfway):
    baton.call("export", run, "--to", to)
    baton.call("export", "--step=2", f"--to={to}/", run, "--dtype", "bf16")
    assert files(to) == files(halfway / "model")
    assert os.listdir(to.parent) == ["new"]


def test_a_link_is_followed(baton, run, to, tmp_path):
    to.mkdir(parents=True)
    (tmp_path / "link").symlink_to(to)
    baton.call("export", run, "--to", tmp_path / "link")
    assert (tmp_path / "link").is_symlink() and files(to) == files(run / "model")


def test_format_1_is_exported(baton, to):
    baton.call("export", ROOT / "tests" / "reshard" / "format-1", "--to", to)
    master = ROOT / "tests" / "reshard" / "format-1" / "checkpoints" / "step-2" / "master.safetensors"
    assert (to / "model.safetensors").read_bytes() == master.read_bytes()


def test_a_damaged_checkpoint_gives_way_unless_it_was_asked_for(baton, run, to, halfway):
    damage(run, 4)
    assert (
        "step-4/master.safetensors: damaged"
        in baton.call("export", run, "--to", to, "--step", 4, status=2)[1]
    )
    assert not to.exists()
    messages = baton.call("export", run, "--to", to, "--dtype=bf16")[1]
    assert messages.count("step-4/master.safetensors") == 1 and "step 2" in messages
    assert files(to) == files(halfway / "model")
    damage(run, 2)
    baton.call("export", run, "--to", to, status=2)
    assert files(to) == files(halfway / "model")


def test_a_full_disk_keeps_the_earlier_export(baton, build, run, to, monkeypatch):
    baton.call("export", run, "--to", to)
    monkeypatch.setenv("LD_PRELOAD", str(build / "tests" / "libmock_disk.so"))
    monkeypatch.setenv("MOCK_DISK_FULL", "*.safetensors")
    assert "No space left" in baton.call("export", run, "--to", to, "--step", 2, status=1)[1]
    assert files(to) == files(run / "model") and os.listdir(to.parent) == ["new"]


@pytest.fixture
def gate(build, tmp_path, monkeypatch):
    """Exports wait in the middle of their weights until this file exists."""
    monkeypatch.setenv("LD_PRELOAD", str(build / "tests" / "libmock_disk.so"))
    monkeypatch.setenv("MOCK_DISK_SLOW", "*.partial/model.safetensors")
    monkeypatch.setenv("MOCK_DISK_GATE", str(tmp_path / "gate"))
    return tmp_path / "gate"


def test_a_second_export_to_one_folder_leaves_the_first_alone(baton, run, to, gate):
    with baton.start("export", run, "--to", to) as first:
        wait_until((to.with_suffix(".partial") / "model.safetensors").exists, "the first export")
        assert "another export is writing" in baton.call("export", run, "--to", to, "--step", 2, status=1)[1]
        gate.touch()
        assert first.wait(60) == 0
    assert files(to) == files(run / "model") and os.listdir(to.parent) == ["new"]


def test_a_job_whose_folder_changes_hands_during_its_export_stops(baton, job, run, halfway, gate):
    with baton.start(*baton.run_arguments(job, run, "max_workers=1")) as process:
        wait_until((run / "model.partial" / "model.safetensors").exists, "the job's export")
        shutil.copytree(halfway, run, dirs_exist_ok=True)
        gate.touch()
        _, messages = process.communicate(timeout=60)
    assert process.returncode == 1 and f"{run}: the run's folder has been deleted or replaced" in messages
    assert files(run / "model") == files(halfway / "model")


def test_another_model_than_the_runs_is_refused(baton, run, to):
    text = (run / "job.yaml").read_text()
    (run / "job.yaml").write_text(text.replace("  hidden_size:", "  rope_theta: 5.0\n  hidden_size:"))
    assert "`model` have changed" in baton.call("export", run, "--to", to, status=2)[1]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("RUN", "--to is needed"),
        ("--to TO", "folder is needed"),
        ("RUN --to", "--to needs a value"),
        ("RUN --to TO --step 3", "no checkpoint of step 3, only of 2, 4"),
        ("RUN --to TO --step -2", 'not "-2"'),
        ("RUN --to TO --step 2x", 'not "2x"'),
        ("RUN --to TO --dtype int8", 'not "int8"'),
        ("RUN --to TO --force", 'unexpected argument "--force"'),
        ("RUN extra --to TO", 'unexpected argument "extra"'),
        ("RUN/logs --to TO", "not a run's folder"),
        ("RUN --to RUN", "which no export writes"),
        ("RUN --to RUN/checkpoints/step-2", "which no export writes"),
        ("RUN --to RUN/job.yaml", "not a model's folder"),
    ],
)
def test_bad_arguments_are_refused(baton, run, to, tmp_path, arguments, cause):
    before = contents(tmp_path)
    words = [str(to) if word == "TO" else word.replace("RUN", str(run)) for word in arguments.split()]
    assert cause in baton.call("export", *words, status=2)[1]
    assert contents(tmp_path) == before


USERS_FILES = {"README.md": b"mine", "model-int8.safetensors": b"mine too", ".git/HEAD": b"main"}


# A kill may leave the older export under one of the other names.
@pytest.mark.parametrize("older", ["model", "model.partial", "model.replaced"])
@pytest.mark.parametrize("newer_arrived", [False, True])
def test_a_jobs_export_keeps_the_users_files(baton, job, run, older, newer_arrived):
    (run / "model").rename(run / older)
    if newer_arrived and older != "model":
        shutil.copytree(run / older, run / "model")
    (run / older / ".git").mkdir()
    for name, data in USERS_FILES.items():
        (run / older / name).write_bytes(data)
    baton.run(job, run, "steps=5")
    baton.call("export", run, "--to", run.parent / "plain")
    assert {name: (run / "model" / name).read_bytes() for name in USERS_FILES} == USERS_FILES
    assert files(run.parent / "plain").items() <= files(run / "model").items()
    assert [path.name for path in run.glob("model*")] == ["model"]


def test_a_separate_template_for_tools_is_exported(baton, finished, tmp_path, to):
    source = shutil.copytree(finished / "model", tmp_path / "source")
    (source / "chat_template.jinja").write_text("plain")
    (source / "additional_chat_templates").mkdir()
    (source / "additional_chat_templates" / "tool_use.jinja").write_text("with tools")
    run = baton.run(write_small_job(tmp_path, model=str(source), steps=0), tmp_path / "run").folder
    for _ in range(2):
        baton.call("export", run, "--to", to)
    for folder in (run / "model", to):
        assert (folder / "additional_chat_templates" / "tool_use.jinja").read_text() == "with tools"


def test_what_a_killed_export_has_left_goes(baton, run, to):
    partial = to.with_suffix(".partial")
    partial.mkdir(parents=True)
    for name in ("model.safetensors", "model.safetensors.piece-3", "config.json.c0ffee0123456789.partial"):
        (partial / name).write_text("half")
    baton.call("export", run, "--to", to)
    assert files(to) == files(run / "model") and os.listdir(to.parent) == ["new"]


def test_a_jobs_export_leaves_alone_what_a_link_led_to(baton, job, run, tmp_path):
    archive = (run / "model").rename(tmp_path / "archive")
    (run / "model").symlink_to(archive)
    before = files(archive)
    baton.run(job, run, "steps=5")
    assert files(archive) == before != files(run / "model")


def test_a_folder_with_the_users_own_files_is_not_replaced(baton, run):
    (run / "model" / "README.md").write_text("mine")
    assert "it holds README.md" in baton.call("export", run, "--to", run / "model", status=2)[1]
