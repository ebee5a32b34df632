"""Bad input ends a job before any work, with one message that says where and why."""

import json
import os
import shutil

import pytest
from jobs import Baton, contents, write_json, write_small_job


@pytest.fixture(scope="module")
def baton(build):
    return Baton(build, "cpu")


@pytest.fixture(scope="module")
def model(baton, tmp_path_factory):
    folder = tmp_path_factory.mktemp("source")
    return baton.run(write_small_job(folder), folder / "run", "steps=0").folder / "model"


@pytest.fixture
def job(model, tmp_path):
    shutil.copytree(model, tmp_path / "model")
    return write_small_job(tmp_path, model="./model", steps=1)


def replace(name, old, new):
    def spoil(folder):
        text = (folder / name).read_text()
        assert old in text
        (folder / name).write_text(text.replace(old, new))

    return spoil


def remove(name):
    return lambda folder: (folder / name).unlink()


ROW_3 = '{"prompt": "2 + 2 ="}'
FAULTS = {
    "no job file": (remove("job.yaml"), "job.yaml", "No such file"),
    "no data file": (remove("train.jsonl"), "train.jsonl", "No such file"),
    "no weights": (remove("model/model.safetensors"), "model", "safetensors"),
    "no tokenizer": (remove("model/tokenizer.json"), "tokenizer.json", "No such file"),
    "unknown key": (replace("job.yaml", '"steps"', '"stepz"'), "job.yaml:3", "steps"),
    "unknown architecture": (replace("model/config.json", '"llama"', '"mamba"'), "config.json", "mamba"),
    "cut-off weights": (
        lambda f: os.truncate(f / "model/model.safetensors", 9000),
        "model.safetensors",
        "cut",
    ),
    "broken row": (replace("train.jsonl", ROW_3, ROW_3[:-1]), "train.jsonl:3", "'}' expected"),
    "row with no prompt": (replace("train.jsonl", ROW_3, '{"question": "?"}'), "train.jsonl:3", "prompt"),
    "empty prompt": (replace("train.jsonl", "2 + 2 =", ""), "train.jsonl:3", "empty"),
    "long prompt": (replace("train.jsonl", "2 + 2 =", "x" * 1021), "train.jsonl:3", "1024 positions"),
}


def refusal(run):
    (message,) = [line for line in run.messages.splitlines() if line.startswith("baton:")]
    return message


@pytest.mark.parametrize(("spoil", "place", "cause"), FAULTS.values(), ids=FAULTS)
def test_a_bad_file_is_named_once_and_nothing_is_written(baton, job, spoil, place, cause):
    folder, kept = job.parent, job.parent / "kept"
    baton.run(job, kept)
    before = contents(kept)
    spoil(folder)
    for run in (baton.run(job, folder / "new", ranks=3, status=2), baton.run(job, kept, "steps=2", status=2)):
        assert cause in refusal(run).partition(place)[2], run.messages
    assert not (folder / "new").exists()
    assert contents(kept) == before


def test_the_users_own_mpirun_gets_one_message_too(baton, job):
    run = baton.run_under_mpirun(job, job.parent / "new", "trainer.lrr=1", ranks=3, status=2)
    assert "trainer.lrr" in refusal(run)
    assert not run.folder.exists()


@pytest.mark.parametrize(
    ("overrides", "cause"),
    [
        (
            ["model.hidden_size=2048", "model.intermediate_size=500000", "model.num_hidden_layers=400"],
            "too large",
        ),
        (["model.head_dim=7"], "model: head_dim is 7"),
        (["model.vocab_size=100"], "vocab_size is 100"),
        (["rollout.kv_tokens=32"], "rollout.kv_tokens is 32"),
        (["trainer.cp=2", "workers=1"], "trainer.cp is 2"),
        (["workers=3"], "workers"),
        (["env.rewards=[math]"], "train.jsonl:1"),
        (["data.chat=true"], "chat template"),
        (["rollout.temperature=1e-50"], "rollout.temperature"),
    ],
    ids=lambda value: value[0] if isinstance(value, list) else "",
)
def test_a_job_that_cannot_work_is_refused(baton, tmp_path, overrides, cause):
    run = baton.run(write_small_job(tmp_path), tmp_path / "new", *overrides, ranks=2, status=2)
    assert cause in refusal(run)
    assert not run.folder.exists()


@pytest.mark.parametrize(
    "name",
    ["job.yaml", "metrics.jsonl", "samples.jsonl", "eval.jsonl", "eval_samples.jsonl", "model/notes.txt"],
)
def test_files_that_no_run_wrote_are_not_overwritten(baton, tmp_path, name):
    folder = tmp_path / "mine"
    write_json(folder / name, {"prompt": "precious"})
    before = contents(folder)
    assert name.split("/")[0] in refusal(baton.run(write_small_job(tmp_path), folder, status=2))
    assert contents(folder) == before


def test_long_prompts_can_be_left_out(baton, job):
    FAULTS["long prompt"][0](job.parent)
    run = baton.run(job, job.parent / "run", "data.long_prompts=skip", "steps=2")
    assert "left out 1 of 7 prompts" in run.messages
    assert {sample["prompt"][0] for sample in run.samples} == set("013456")


def test_score_names_a_bad_row_and_prints_nothing(baton, model, tmp_path):
    rows = tmp_path / "rows.jsonl"
    rows.write_text(f"{ROW_3}\n{json.dumps({'prompt': 'a', 'completion': 4})}\n")
    output, messages = baton.call("score", model, rows, "--device", "cpu", status=2)
    assert output == "" and "rows.jsonl:2: `completion` must be text" in messages
