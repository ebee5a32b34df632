"""A run's folder says what made its results."""

import shutil

import pytest
import yaml
from jobs import Baton, contents, read_rows, write_small_job
from user_code import python_item, write_job

REWARD = "def compute_score(solution_str, **_):\n    return len(set(solution_str)) * {}\n"


@pytest.fixture(scope="module")
def baton(build):
    return Baton(build, "cpu")


@pytest.fixture(scope="module")
def finished(baton, tmp_path_factory):
    folder = tmp_path_factory.mktemp("finished")
    job = write_small_job(folder, checkpoint={"every": 2})
    return job, baton.run(job, folder / "run").folder


@pytest.fixture
def job(finished):
    return finished[0]


@pytest.fixture
def folder(finished, tmp_path):
    """A copy of a run that has done its four steps."""
    return shutil.copytree(finished[1], tmp_path / "run")


def stored(folder):
    return yaml.safe_load((folder / "job.yaml").read_text())


@pytest.mark.parametrize("change", ["trainer.lr=0.5", "env.rewards.0.weight=2", "eval.temperature=1"])
def test_a_finished_run_refuses_settings_that_no_step_would_use(baton, job, folder, change):
    before = contents(folder)
    messages = baton.run(job, folder, change, status=2).messages
    assert f"no step would use the change of {change.partition('=')[0]} from" in messages
    assert contents(folder) == before


def test_a_change_that_bears_on_no_result_leaves_what_made_them(baton, job, folder):
    before = stored(folder) | {"output": str(folder)}
    baton.run(job, folder, "timeout=99", "log.serve=false", "checkpoint.keep=7", ranks=2)
    assert stored(folder) == before
    baton.run(job, folder, "export.dtype=fp16")
    assert stored(folder)["export"]["dtype"] == "fp16"
    assert len(read_rows(folder / "history.jsonl")) == 1


def test_an_edit_of_the_stored_job_itself_is_seen(baton, folder):
    path = folder / "job.yaml"
    path.write_text(path.read_text().replace("seed: 0", "seed: 5"))
    assert "cannot change seed from 0 to 5" in baton.run(path, folder, status=2).messages


def test_the_history_keeps_which_settings_held_from_which_step(baton, job, folder):
    def history():
        return [(line["step"], line["settings"]["trainer"]["lr"]) for line in run.log("history")]

    run = baton.run(job, folder, "steps=6", "trainer.lr=0.1", "checkpoint.keep=9")
    assert history() == [(1, 1e-3), (5, 0.1)]
    assert {"key": "trainer.lr", "from": 1e-3, "to": 0.1} in run.log("history")[1]["changes"]

    for step in (4, 6):
        shutil.rmtree(folder / f"checkpoints/step-{step}")
    run = baton.run(job, folder, "steps=6", "trainer.lr=0.1", "checkpoint.keep=9")
    assert "trainer.lr from 0.001 to 0.1" in run.messages
    assert history() == [(1, 1e-3), (3, 0.1)]
    assert run.series("lr") == [1e-3] * 2 + [0.1] * 4


def test_an_edited_reward_is_said_and_recorded_with_its_step(baton, tmp_path):
    job = write_job(tmp_path, [python_item(tmp_path, REWARD.format(1))])
    code, folder = tmp_path / "user.py", tmp_path / "run"
    baton.run(job, folder, "steps=2")
    code.write_text(REWARD.format(100))
    run = baton.run(job, folder, "steps=2")
    assert f"{code} has changed since these results were made" in run.messages
    run = baton.run(job, folder, "steps=3")
    assert f"{code} has changed since step 2" in run.messages
    first, second = run.log("history")
    assert (second["step"], second["edited_files"]) == (3, [str(code)])
    assert first["files"][str(code)] != second["files"][str(code)]

    moved = code.rename(tmp_path / "moved.py")
    assert "warning" not in baton.run(job, folder, "steps=3", f"env.rewards.0.path={moved}").messages
    moved.write_text(REWARD.format(7))
    baton.run(job, folder, "steps=3", f"env.rewards.0.path={moved}", status=2)


def test_a_run_that_starts_again_with_other_settings_keeps_the_earlier_results(baton, job, tmp_path):
    folder, unsaved = tmp_path / "run", ["checkpoint.every=0", "export.dtype=none"]
    baton.run(job, folder, *unsaved)
    metrics = baton.run(job, folder, *unsaved).metrics
    assert not (folder / "earlier").exists()
    run = baton.run(job, folder, *unsaved, "seed=1", "steps=2")
    earlier = folder / "earlier/1"
    assert f"the earlier results are in {earlier}" in run.messages
    assert read_rows(earlier / "metrics.jsonl") == metrics and len(run.metrics) == 2
    assert (stored(earlier)["seed"], stored(folder)["seed"]) == (0, 1)
    assert [line["settings"]["seed"] for line in run.log("history")] == [1]


@pytest.mark.parametrize(
    ("damage", "steps", "warning"),
    [
        (
            lambda lines: [lines[0], lines[1][:50]],
            [1, 5],
            "lacks 3 of the 4 steps that are done, first step 2",
        ),
        (lambda lines: [lines[0], b"\0" * 9 + b"\n", *lines[2:]], [1, 3, 4, 5], "lacks 1 of the 4 steps"),
        (lambda lines: [*lines[:3], lines[3].rstrip()], [1, 2, 3, 4, 5], None),
    ],
    ids=["cut off", "spoilt within", "no last line end"],
)
def test_a_gap_in_the_metrics_is_named_and_loses_no_other_step(baton, job, folder, damage, steps, warning):
    log = folder / "metrics.jsonl"
    log.write_bytes(b"".join(damage(log.read_bytes().splitlines(keepends=True))))
    messages = baton.run(job, folder, "steps=5").messages
    assert (
        f"{log} has been cut off or damaged, and {warning}" in messages if warning else "warn" not in messages
    )
    assert [
        yaml.safe_load(line)["step"]
        for line in baton.call("metrics", folder, "--format", "jsonl")[0].splitlines()
    ] == steps
