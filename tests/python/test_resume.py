"""A run that stops and goes on equals an unbroken one, and what would break that is refused."""

import json
import os
import re
import shutil
import signal
from pathlib import Path

import pytest
import torch
from jobs import MODEL, Baton, contents, steps_logged, write_json, write_small_job
from live_jobs import ENDLESS, LiveJob
from safetensors.torch import load_file


@pytest.fixture(scope="module")
def baton(build):
    return Baton(build, "cpu")


@pytest.fixture
def job(tmp_path):
    return write_small_job(tmp_path, checkpoint={"every": 2})


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "run"


@pytest.fixture(scope="module")
def bf16_model(baton, tmp_path_factory):
    folder = tmp_path_factory.mktemp("source")
    model = (
        baton.run(write_small_job(folder), folder / "run", "steps=0", "export.dtype=bf16").folder / "model"
    )
    write_json(model / "generation_config.json", {"eos_token_id": [256, 10]})
    (model / "chat_template.jinja").write_text("{% for m in messages %}{{ m.content }}\n{% endfor %}")
    return model


def test_small_updates_add_up_across_a_resume_on_other_ranks(baton, job, bf16_model, tmp_path):
    settings = [f"model={bf16_model}", "trainer.lr=4e-6", "checkpoint.every=10"]
    unbroken = baton.run(job, tmp_path / "unbroken", *settings, "steps=20")
    baton.run(job, tmp_path / "broken", *settings, "steps=7", ranks=3)
    resumed = baton.run(job, tmp_path / "broken", *settings, "steps=20", ranks=2)
    assert resumed.series("step") == list(range(1, 21))
    assert resumed.series("workers") == [3] * 7 + [2] * 13
    resumed.assert_same_results(unbroken)

    # A norm's weights are 1, and a bf16 next to 1 is 2^-8 away: no single step could move them.
    name = "model.norm.weight"
    start = load_file(bf16_model / "model.safetensors")[name]
    master = load_file(resumed.folder / "checkpoints" / "step-20" / "master.safetensors")[name]
    assert start.dtype == torch.bfloat16 and torch.equal(master.bfloat16(), start)
    assert (master - start.float()).abs().max() > 1e-5


def test_an_export_after_no_steps_equals_its_source(baton, job, folder, bf16_model):
    run = baton.run(job, folder, f"model={bf16_model}", "steps=0", ranks=2)
    assert run.metrics == []
    source, export = (load_file(model / "model.safetensors") for model in (bf16_model, folder / "model"))
    assert export.keys() == source.keys()
    for name, tensor in source.items():
        assert export[name].dtype == tensor.dtype and torch.equal(export[name], tensor), name
    for name in ("tokenizer.json", "tokenizer_config.json", "chat_template.jinja"):
        assert (folder / "model" / name).read_bytes() == (bf16_model / name).read_bytes()
    for name in ("config.json", "generation_config.json"):
        assert json.loads((folder / "model" / name).read_text()) == json.loads(
            (bf16_model / name).read_text()
        )


def test_a_finished_run_is_not_trained_again(baton, job, folder):
    metrics = baton.run(job, folder).metrics
    assert baton.run(folder / "job.yaml", folder).metrics == metrics


def test_a_changed_setting_is_applied_and_announced(baton, job, folder):
    baton.run(job, folder, "steps=2")
    run = baton.run(job, folder, "trainer.lr=0.5e-3", "rollout.max_new_tokens=2")
    assert "trainer.lr from 0.001 to 0.0005" in run.messages
    assert run.series("lr") == [1e-3, 1e-3, 0.5e-3, 0.5e-3]
    assert run.series("length/max") == [4, 4, 2, 2]


def test_a_kl_term_that_begins_on_resume_measures_from_the_original_model(baton, job, folder, tmp_path):
    """A weight this small rounds away, so that run has the other's policy and a reference all along."""
    always = baton.run(job, tmp_path / "always", "algorithm.kl=1e-30", "steps=3")
    baton.run(job, folder, "algorithm.kl=0", "steps=2")
    late = baton.run(job, folder, "algorithm.kl=0.1", "steps=3")
    assert late.series("kl") == [0, 0, pytest.approx(always.series("kl")[2], rel=1e-2)]
    assert late.series("kl")[2] > 0


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ("seed=1", "cannot change seed from 0 to 1"),
        ("rollout.group=2", "cannot change rollout.group from 4 to 2"),
        ("model.num_hidden_layers=3", f"model.num_hidden_layers from {MODEL['num_hidden_layers']} to 3"),
        ("steps=3", "the run is at step 4"),
    ],
)
def test_a_change_that_cannot_apply_is_refused(baton, job, folder, change, cause):
    baton.run(job, folder)
    before = contents(folder)
    assert cause in baton.run(job, folder, change, status=2).messages
    assert contents(folder) == before


def test_a_misspelt_key_on_resume_gets_the_nearest(baton, job, folder):
    baton.run(job, folder, "steps=2")
    before = contents(folder)
    assert "checkpoint.every" in baton.run(job, folder, "checkpoint.evry=1", status=2).messages
    assert contents(folder) == before


def test_changed_data_is_refused(baton, job, folder):
    baton.run(job, folder, "steps=2")
    before, data = contents(folder), job.parent / "train.jsonl"
    data.write_text(data.read_text().replace("3 + 3", "3 + 4"))
    assert "`data.train` have changed" in baton.run(job, folder, status=2).messages
    assert contents(folder) == before


def cut_off(path):
    os.truncate(path, path.stat().st_size // 2)


def flip_a_bit(path):
    data = bytearray(path.read_bytes())
    data[-9] ^= 1
    path.write_bytes(data)


@pytest.mark.parametrize(
    ("name", "damage"),
    [
        ("master.safetensors", cut_off),
        ("first_moment.safetensors", flip_a_bit),
        ("second_moment.safetensors", Path.unlink),
        ("manifest.json", cut_off),
    ],
)
def test_a_damaged_checkpoint_gives_way_to_the_one_before(baton, job, folder, tmp_path, name, damage):
    whole = baton.run(job, tmp_path / "whole")
    shutil.copytree(whole.folder, folder)
    damage(folder / "checkpoints" / "step-4" / name)
    run = baton.run(job, folder, ranks=2)
    (warning,) = re.findall("warning: .*", run.messages)
    assert f"step-4/{name}" in warning
    kept = sorted(path.name for path in (folder / "checkpoints").iterdir())
    assert kept == ["step-2", "step-4", "step-4.damaged"]
    assert "after step 2" in run.messages
    run.assert_same_results(whole)


@pytest.mark.parametrize("name", ["master.safetensors", "manifest.json"])
def test_a_run_with_no_whole_checkpoint_is_not_begun_anew(baton, job, folder, name):
    baton.run(job, folder, "export.dtype=none")
    for checkpoint in (folder / "checkpoints").iterdir():
        cut_off(checkpoint / name)
    before = contents(folder)
    assert name in baton.run(job, folder, "export.dtype=none", status=2).messages
    assert contents(folder) == before


def test_a_second_job_in_the_folder_is_refused(baton, job, folder):
    with LiveJob(baton, job, folder) as first:
        first.await_step(1)
        assert "another job is running" in baton.run(job, folder, ENDLESS, status=2).messages
        first.await_step(steps_logged(folder) + 1)


def test_a_run_goes_on_after_a_rank_is_killed(baton, job, folder, tmp_path):
    with LiveJob(baton, job, folder, "max_workers=2", "max_restarts=0") as live:
        live.await_step(5)
        os.kill(live.pid_of(1), signal.SIGKILL)
        live.end(1)
    steps = steps_logged(folder) + 3
    resumed = baton.run(job, folder, f"steps={steps}")
    assert "resuming" in resumed.messages
    resumed.assert_same_results(baton.run(job, tmp_path / "unbroken", f"steps={steps}"))


@pytest.mark.parametrize("rank", [0, 1])
def test_a_paused_rank_ends_the_job_and_is_named(baton, job, folder, rank):
    # The pause will come while the ranks sample, when no transfer of tensors could notice it.
    slow = ["rollout.max_new_tokens=900", "rollout.ignore_eos=true", "trainer.micro_tokens=auto"]
    settings = ["max_workers=2", "max_restarts=0", "timeout=4", "checkpoint.every=0", *slow]
    with LiveJob(baton, job, folder, *settings) as live:
        os.kill(live.pid_of(rank), signal.SIGSTOP)
        messages = live.end(1).messages
    # The rank's sentinel and the controller both notice, and either may be first.
    assert re.search(rf"rank {rank}, in .*: paused for 4 s| 4 s .*(from|to) rank {rank}\b", messages), (
        messages
    )


def test_a_diverged_run_stops_and_exports_nothing(baton, job, folder):
    run = baton.run(job, folder, "steps=30", "trainer.lr=1e30", "checkpoint.every=0", status=1)
    assert "diverged" in run.messages
    assert run.series("skipped_updates")[-10:] == [1] * 10
    assert len(run.metrics) < 30
    assert not (folder / "model").exists()
