"""A run goes on, and exports, with the very models that it started with."""

import json
import shutil

import numpy as np
import pytest
from jobs import ROOT, contents, write_json, write_rows
from mock_hub import MockHub
from safetensors.numpy import save

BASE = ROOT / "tests" / "reshard" / "format-2" / "base"
WEIGHTS, FIRST, SECOND = "model.safetensors", "1" * 40, "2" * 40
LORA = {"rank": 2, "targets": ["q_proj"]}
# The settings under which a job has a model in each place.
PLACES = {
    "model": {"algorithm": {"kl": 0.1}},
    "critic.model": {"algorithm": {"name": "ppo"}},
    "teacher.model": {"algorithm": {"name": "distill"}},
    "reward_model.model": {},
}


def model_files(seed=0, classifier=False):
    """Its embedding is large enough for an edit to lie far from both ends and from the middle."""
    files = {path.name: path.read_bytes() for path in BASE.iterdir()}
    config = json.loads(files["config.json"]) | {"vocab_size": 2048, "dtype": "float32"}
    shapes = {"model.embed_tokens.weight": (2048, 8), "model.norm.weight": (8,)}
    layer = {f"self_attn.{x}_proj": (8, 8) for x in "qkvo"} | {"mlp.down_proj": (8, 16)}
    layer |= {"mlp.gate_proj": (16, 8), "mlp.up_proj": (16, 8)}
    layer |= {"input_layernorm": (8,), "post_attention_layernorm": (8,)}
    shapes |= {f"model.layers.0.{name}.weight": shape for name, shape in layer.items()}
    if classifier:
        config |= {"architectures": ["LlamaForSequenceClassification"], "id2label": {"0": "LABEL_0"}}
        shapes["score.weight"] = (1, 8)
    random = np.random.default_rng(seed)
    weights = save({name: random.standard_normal(shape, np.float32) for name, shape in shapes.items()})
    return files | {"config.json": json.dumps(config).encode(), WEIGHTS: weights}


def write_model(folder, **keys):
    folder.mkdir()
    for name, content in model_files(**keys).items():
        (folder / name).write_bytes(content)
    return folder


def edit(path):
    """In place. It changes one bit of one embedding, or adds a line end to a text."""
    data = bytearray(path.read_bytes())
    if path.name == WEIGHTS:
        data[len(data) // 4 // 4 * 4] ^= 1
    path.write_bytes(data if path.name == WEIGHTS else data + b"\n")


def write_job(folder, place="model", model="base", **settings):
    write_rows(folder / "train.jsonl", [{"prompt": str(i)} for i in range(4)])
    write_model(folder / "base")
    job = {
        "model": "base",
        "steps": 1,
        "data": {"train": "train.jsonl"},
        "rollout": {"prompts": 2, "group": 2, "max_new_tokens": 2},
        "env": {"rewards": [{"type": "regex", "pattern": "[0-4]"}]},
        "log": {"samples": "all"},
    }
    given = {"model": model} if place == "model" else {place.split(".")[0]: {"model": model}}
    return write_json(folder / "job.yaml", job | PLACES[place] | given | settings)


@pytest.fixture
def hub(tmp_path, monkeypatch):
    mock = MockHub({})
    for name in [
        "HF_HUB_CACHE",
        "HUGGINGFACE_HUB_CACHE",
        "HF_HUB_OFFLINE",
        "TRANSFORMERS_OFFLINE",
        "HF_TOKEN",
    ]:
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("HF_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("HF_ENDPOINT", mock.url)
    monkeypatch.setenv("no_proxy", "127.0.0.1,localhost")
    yield mock
    mock.close()


@pytest.mark.parametrize("place", PLACES)
def test_a_run_resumes_on_its_commit(baton, hub, tmp_path, place):
    classifier = place == "reward_model.model"
    hub.publish("a/b", FIRST, model_files(1, classifier))
    job = write_job(tmp_path, place, "a/b")
    unbroken = baton.run(job, tmp_path / "unbroken", "steps=2")
    assert f"`{place}` is a/b@{FIRST}" in baton.run(job, tmp_path / "run").messages
    hub.publish("a/b", SECOND, model_files(2, classifier))
    shutil.rmtree(tmp_path / "home")
    baton.run(job, tmp_path / "run", "steps=2").assert_same_results(unbroken)
    assert not list((tmp_path / "home").rglob(SECOND))


def test_a_run_with_no_history_may_name_the_commit_that_it_began_on(baton, hub, tmp_path):
    hub.publish("a/b", FIRST, model_files(1))
    job, run = write_job(tmp_path, model="a/b"), tmp_path / "run"
    baton.run(job, run)
    hub.publish("a/b", SECOND, model_files(2))
    (run / "history.jsonl").unlink()
    assert "`model` have changed" in baton.run(job, run, "steps=2", f"model=a/b@{SECOND}", status=2).messages
    assert len(baton.run(job, run, "steps=2", f"model=a/b@{FIRST}").metrics) == 2


def test_an_adapter_beside_the_weights_stops_only_a_new_run(baton, tmp_path):
    job, run = write_job(tmp_path), tmp_path / "run"
    unbroken = baton.run(job, tmp_path / "unbroken", "steps=2")
    baton.run(job, run)
    write_json(tmp_path / "base" / "adapter_config.json", {"peft_type": "LORA"})
    assert "both whole weights and an adapter" in baton.run(job, tmp_path / "new", status=2).messages
    baton.call("export", run, "--to", tmp_path / "export")
    resumed = baton.run(job, run, "steps=2", ranks=2)
    assert resumed.messages.count("goes on without it") == 1
    resumed.assert_same_results(unbroken)


def test_a_run_that_began_offline_goes_on_when_the_cache_has_more_of_its_commit(
    baton, hub, tmp_path, monkeypatch
):
    hub.publish("a/b", FIRST, model_files(1) | {"merges.txt": b"#version: 0.2\n"})
    job, run = write_job(tmp_path, model="a/b"), tmp_path / "run"
    unbroken = baton.run(job, tmp_path / "unbroken", "steps=2")
    next((tmp_path / "home").rglob("merges.txt")).unlink()
    with monkeypatch.context() as offline:
        offline.setenv("HF_HUB_OFFLINE", "1")
        baton.run(job, run)
    assert "the cache lacked merges.txt" in baton.call("export", run, "--to", tmp_path / "export")[1]
    baton.run(job, run, "steps=2").assert_same_results(unbroken)


def test_an_export_takes_the_runs_commit(baton, hub, tmp_path):
    hub.publish("a/b", FIRST, model_files(1))
    run = baton.run(write_job(tmp_path, model="a/b", lora=LORA), tmp_path / "run").folder
    config = json.loads((run / "model" / "adapter_config.json").read_text())
    assert (config["base_model_name_or_path"], config["revision"]) == ("a/b", FIRST)
    baton.call("export", run, "--format", "merged", "--to", tmp_path / "before")
    hub.publish("a/b", SECOND, model_files(2))
    baton.call("export", run, "--format", "merged", "--to", tmp_path / "after")
    assert (tmp_path / "after" / WEIGHTS).read_bytes() == (tmp_path / "before" / WEIGHTS).read_bytes()


def test_all_ranks_get_one_commit_of_a_moving_branch(baton, hub, tmp_path):
    hub.publish("a/b", FIRST, model_files(1))
    find = hub.find

    def find_and_move_on(name, revision):
        found = find(name, revision)
        if revision == FIRST:
            hub.publish("a/b", SECOND, model_files(2))
        return found

    hub.find = find_and_move_on
    baton.run(write_job(tmp_path, model="a/b", algorithm={"name": "ppo"}), tmp_path / "run", ranks=2)
    assert not list((tmp_path / "home").rglob(SECOND)) and len(hub.downloads("storage")) == 1


@pytest.mark.parametrize("place", PLACES)
def test_an_edit_of_any_model_is_refused_by_name(baton, tmp_path, place):
    other = write_model(tmp_path / "other", seed=1, classifier=place == "reward_model.model")
    job = write_job(tmp_path, place, "other")
    baton.run(job, tmp_path / "run")
    edit(other / WEIGHTS)
    message = baton.run(job, tmp_path / "run", "steps=2", status=2).messages
    assert f"`{place}` have changed" in message and f"its {WEIGHTS} is not the same" in message


def test_a_run_follows_its_model_to_another_folder_but_takes_no_other(baton, tmp_path):
    job, run = write_job(tmp_path), tmp_path / "run"
    baton.run(job, run)
    other, moved = write_model(tmp_path / "other", seed=1), (tmp_path / "base").rename(tmp_path / "moved")
    assert (
        f"its {WEIGHTS} is not the same"
        in baton.run(job, run, "steps=2", f"model={other}", status=2).messages
    )
    assert len(baton.run(job, run, "steps=2", f"model={moved}").metrics) == 2


@pytest.mark.parametrize("place", ["model", "reference.model"])
def test_a_finished_run_remembers_where_its_model_went(baton, tmp_path, place):
    old = write_model(tmp_path / "old", seed=1)
    job, run = write_job(tmp_path), tmp_path / "run"
    baton.run(job, run, f"{place}={old}")
    baton.run(job, run, f"{place}={old.rename(tmp_path / 'moved')}")
    baton.call("export", run, "--to", tmp_path / "export")
    assert len(baton.run(run / "job.yaml", run, "steps=2").metrics) == 2


def test_a_resumed_job_may_name_another_reward_model(baton, tmp_path):
    for seed, name in enumerate(["old", "new"]):
        write_model(tmp_path / name, seed=seed, classifier=True)
    job = write_job(tmp_path, "reward_model.model", "old")
    baton.run(job, tmp_path / "run")
    assert len(baton.run(job, tmp_path / "run", "steps=2", f"reward_model.model={tmp_path}/new").metrics) == 2


def test_an_export_checks_each_file_and_nothing_else(baton, tmp_path):
    run, base = baton.run(write_job(tmp_path, lora=LORA), tmp_path / "run").folder, tmp_path / "base"

    def export(status):
        return baton.call("export", run, "--format", "merged", "--to", tmp_path / "to", status=status)[1]

    for name, content in model_files().items():
        edit(base / name)
        assert f"its {name} is not the same" in export(2)
        (base / name).write_bytes(content)
    (base / "chat_template.jinja").rename(base / "README.md")
    assert "its chat_template.jinja is gone" in export(2)
    shutil.copy(base / "README.md", base / "chat_template.jinja")
    (base / "special_tokens_map.json").write_text("{}")
    assert "its special_tokens_map.json is new" in export(2) and not (tmp_path / "to").exists()
    (base / "special_tokens_map.json").unlink()
    base.rename(tmp_path / "moved")
    (run / "job.yaml").write_text((run / "job.yaml").read_text().replace(str(base), str(tmp_path / "moved")))
    export(0)


def job_that_meddles(folder, statement):
    """Its reward carries out the statement, between the job's start and its export."""
    (folder / "reward.py").write_text(
        "import os, pathlib\n"
        f"base = pathlib.Path({str(folder / 'base')!r})\n"
        "def compute_score(data_source, solution_str, ground_truth, extra_info=None):\n"
        f"    {statement}\n"
        "    return len(solution_str)\n"
    )
    env = {"rewards": [{"type": "python", "path": "reward.py"}]}
    return write_job(folder, lora=LORA, export={"format": "merged"}, env=env)


@pytest.mark.parametrize("name", [WEIGHTS, "tokenizer.json"])
def test_a_file_that_is_overwritten_during_a_job_is_not_exported(baton, tmp_path, name):
    job = job_that_meddles(
        tmp_path, f"(base / {name!r}).write_bytes((base.parent / 'edited' / {name!r}).read_bytes())"
    )
    edit(write_model(tmp_path / "edited") / name)
    run = baton.run(job, tmp_path / "run", status=1)
    assert f"base/{name}: the file has changed" in run.messages and not (run.folder / "model").exists()
    (tmp_path / "base" / name).write_bytes(model_files()[name])
    baton.run(job, run.folder)
    assert (run.folder / "model" / "tokenizer.json").read_bytes() == model_files()["tokenizer.json"]


def test_a_model_that_is_moved_and_touched_during_a_job_is_exported(baton, tmp_path):
    job = job_that_meddles(tmp_path, "os.system(f'cd {base.parent}; mv base moved; touch moved/*')")
    exported = baton.run(job, tmp_path / "run").folder / "model"
    assert not (tmp_path / "base").exists()
    assert (exported / "tokenizer.json").read_bytes() == model_files()["tokenizer.json"]


def test_an_export_leaves_nothing_of_another_format(baton, tmp_path):
    run, to = baton.run(write_job(tmp_path, lora=LORA), tmp_path / "run").folder, tmp_path / "to"
    for form in ["merged", "adapter", "merged"]:
        baton.call("export", run, "--format", form, "--to", to)
        names = {path.name for path in contents(to)}
        assert ("adapter_config.json" in names, WEIGHTS in names) == (form == "adapter", form == "merged")
    baton.call("score", to, tmp_path / "train.jsonl")


@pytest.mark.parametrize("name", ["tokenizer.json", "tokenizer_config.json"])
def test_a_tokenizers_json_has_a_limit(baton, tmp_path, name):
    write_job(tmp_path)
    (tmp_path / "base" / name).write_text('{"a": [' + "{}," * 5_000_000 + "{}]}")
    _, message = baton.call("score", tmp_path / "base", tmp_path / "train.jsonl", status=2)
    assert f"{name}: the file holds more than 4194304 JSON values" in message
