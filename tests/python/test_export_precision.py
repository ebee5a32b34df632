"""By default an export is the policy that was evaluated."""

import json
import shutil

import pytest
import torch
from jobs import DEVICE, ROOT, Baton, read_rows, write_rows, write_small_job
from safetensors.torch import load_file, save_file
from tiny_models import joined, token_scores, write_model
from transformers import AutoModelForCausalLM

WEIGHTS = "model.safetensors"


def job_on(folder, dtype):
    source = write_model(folder / "source", "llama_tied", dtype)
    return write_small_job(folder, model=str(source), steps=2, trainer={"lr": 1e-4}, checkpoint={"every": 1})


def assert_same_tensors(ours, theirs):
    assert ours.keys() == theirs.keys()
    for name, tensor in ours.items():
        assert tensor.dtype == theirs[name].dtype and torch.equal(tensor, theirs[name]), name


@pytest.mark.parametrize("settings", [[], ["lora.rank=4", "export.format=merged"]])
def test_a_cpu_jobs_export_gives_the_samplers_logprobs(build, tmp_path, settings):
    baton, job = Baton(build, "cpu"), job_on(tmp_path, torch.bfloat16)
    model = baton.run(job, tmp_path / "run", *settings).folder / "model"
    baton.call("export", tmp_path / "run", "--to", tmp_path / "again")
    assert (tmp_path / "again" / WEIGHTS).read_bytes() == (model / WEIGHTS).read_bytes()
    baton.call("export", tmp_path / "run", "--to", tmp_path / "rounded", "--dtype=bf16")

    # The weights of step 2 sample step 3.
    samples = baton.run(job, tmp_path / "longer", *settings, "steps=3").samples_of(3)
    rows = write_rows(tmp_path / "rows.jsonl", [{"prompt": "1 + 1 =", "completion": " it is 2"}])
    scored = [json.loads(baton.call("score", model, rows, "--device", "cpu")[0])]

    def gap(folder, lines):
        loaded = AutoModelForCausalLM.from_pretrained(folder).to(DEVICE)  # at the precision of its config
        with torch.no_grad():
            return (token_scores(loaded.float(), lines)[0] - joined(lines, "logprobs")).abs().max()

    assert gap(model, samples) < 2e-5 and gap(model, scored) < 2e-5
    assert gap(tmp_path / "rounded", samples) > 1e-3


@pytest.mark.parametrize("dtype", [torch.float16, torch.float32])
def test_the_export_follows_the_sampler_of_the_launch_that_made_the_step(baton, tmp_path, dtype):
    """Where there is no GPU, the log is made to say that there was one."""
    job, run = job_on(tmp_path, dtype), tmp_path / "run"
    baton.run(job, run, "steps=1")
    (launch,) = read_rows(run / "logs" / "launches.jsonl")
    if DEVICE == "cpu":
        launch["rollout"]["device"] = "NVIDIA H100 80GB HBM3"
        write_rows(run / "logs" / "launches.jsonl", [launch])
        shutil.rmtree(run / "model")
        baton.run(job, run, "steps=1")
    master = load_file(run / "checkpoints" / "step-1" / "master.safetensors")
    rounded = {name: tensor.bfloat16() for name, tensor in master.items()}
    assert_same_tensors(load_file(run / "model" / WEIGHTS), rounded)
    assert AutoModelForCausalLM.from_pretrained(run / "model").dtype == torch.bfloat16

    Baton(baton.program.parent, "cpu").run(job, run)
    assert_same_tensors(
        load_file(run / "model" / WEIGHTS), load_file(run / "checkpoints/step-2/master.safetensors")
    )
    baton.call("export", run, "--to", tmp_path / "first", "--step", 1)
    assert_same_tensors(load_file(tmp_path / "first" / WEIGHTS), rounded)


@pytest.mark.parametrize("settings", [[], ["lora.rank=4", "export.format=merged"]])
@pytest.mark.parametrize("has_wide_norms", [False, True])
def test_an_export_after_no_steps_is_the_source(baton, tmp_path, settings, has_wide_norms):
    job, path = job_on(tmp_path, torch.float16), tmp_path / "source" / WEIGHTS
    source = {name: tensor.clone() for name, tensor in load_file(path).items()}
    if has_wide_norms:
        source |= {name: tensor.float() + 1e-5 for name, tensor in source.items() if "norm" in name}
        save_file(source, path, {"format": "pt"})
        source = {name: tensor.float() for name, tensor in source.items()}
    baton.run(job, tmp_path / "run", "steps=0", *settings)
    baton.call("export", tmp_path / "run", "--to", tmp_path / "again")
    for folder in (tmp_path / "run" / "model", tmp_path / "again"):
        assert_same_tensors(load_file(folder / WEIGHTS), source)


def test_a_stored_cpu_run_of_a_bf16_model_is_exported_in_full(baton, tmp_path):
    stored = shutil.copytree(ROOT / "tests" / "reshard" / "format-2", tmp_path / "stored") / "critic"
    baton.call("export", stored, "--to", tmp_path / "model")
    master = load_file(stored / "checkpoints" / "step-2" / "master.safetensors")
    assert_same_tensors(load_file(tmp_path / "model" / WEIGHTS), master)
    assert AutoModelForCausalLM.from_pretrained(tmp_path / "model").dtype == torch.float32
