"""LoRA against peft on PyTorch: ten steps, a gradient, and both kinds of export.

tiny_models.py says what agreement means on each device.
"""

import json
import shutil
from dataclasses import dataclass
from pathlib import Path

import pytest
import torch
from jobs import Run, write_json
from peft import AutoPeftModelForCausalLM, LoraConfig, PeftModel, get_peft_model
from safetensors.torch import load_file
from test_export import files
from test_training import (
    NEW_TOKENS,
    STEPS,
    TEMPERATURE,
    Replay,
    assert_tensors_agree,
    grpo,
    make_job,
)
from tiny_models import DEVICE, ON_GPU, PRECISIONS, assert_agrees, joined, load, token_scores
from transformers import AutoModelForCausalLM, AutoTokenizer

# Ranks that need padding and one that does not; scales above and below 1, and no powers of 2.
LORAS = {
    "qwen3": {"rank": 3, "alpha": 10, "b_lr_ratio": 4},
    "qwen2": {"rank": 8, "alpha": 5.5, "targets": ["v_proj", "q_proj", "up_proj"]},
    "llama_tied": {"rank": 10, "alpha": 24, "targets": ["k_proj", "o_proj", "down_proj"]},
}
ADAPTER = "adapter_model.safetensors"


@dataclass
class Trained:
    job: dict
    file: Path
    start: Path  # the export before any step
    run: Run


@pytest.fixture(scope="module", params=LORAS)
def trained(request, baton, tmp_path_factory):
    folder = tmp_path_factory.mktemp(request.param)
    job = make_job(folder, request.param) | {"lora": LORAS[request.param], "export": {}}
    job["trainer"] = job["trainer"] | {"epochs": 1, "clip_norm": job["trainer"]["clip_norm"] / 12}
    file = write_json(folder / "job.yaml", job)
    start = baton.run(file, folder / "start", "steps=0").folder / "model"
    return Trained(job, file, start, baton.run(file, folder / "run", ranks=1 if ON_GPU else 2))


def with_adapter(job, folder, dtype):
    model = load(job["model"], dtype)
    return PeftModel.from_pretrained(model, folder, is_trainable=True, autocast_adapter_dtype=False)


def under_saved_names(tensors):
    return {
        "base_model.model." + name.replace(".default", ""): x.detach().cpu() for name, x in tensors.items()
    }


def test_adapters_start_as_those_of_peft(trained):
    lora = trained.job["lora"]
    config = LoraConfig(r=lora["rank"], target_modules=lora.get("targets", "all-linear"))
    model = get_peft_model(load(trained.job["model"]), config).get_base_model()
    theirs = under_saved_names({name: p for name, p in model.named_parameters() if p.requires_grad})
    ours = load_file(trained.start / ADAPTER)
    assert {name: x.shape for name, x in ours.items()} == {name: x.shape for name, x in theirs.items()}
    assert not any(x.any() for name, x in ours.items() if "lora_B" in name)
    a = [torch.cat([x.flatten() for name, x in each.items() if "lora_A" in name]) for each in (ours, theirs)]
    assert abs(a[0].std() / a[1].std() - 1) < 0.1 and len(a[0].unique()) > 0.9 * len(a[0])


def test_ten_steps_equal_those_of_peft(trained):
    job, run = trained.job, trained.run
    models = {dtype: with_adapter(job, trained.start, dtype).get_base_model() for dtype in PRECISIONS}
    replays = [Replay(job, dtype, model) for dtype, model in models.items()]
    for replay in replays:
        for step in range(1, STEPS + 1):
            replay.step(step, run.samples_of(step))
    assert max(replays[0].norms) > job["trainer"]["clip_norm"]
    start = load_file(trained.start / ADAPTER)
    ours, *theirs = (
        {name: value - start[name] for name, value in tensors.items()}
        for tensors in (
            load_file(run.folder / "model" / ADAPTER),
            *(under_saved_names(r.master) for r in replays),
        )
    )
    assert_tensors_agree("adapter changes", ours, theirs, 5e-4, slack=1.5)
    assert_agrees("sampler", joined(run.samples, "logprobs"), [torch.cat(r.sampled) for r in replays], 1e-5)
    for key in replays[0].metrics:
        assert_agrees(key, run.series(key), [r.metrics[key] for r in replays], 1e-4, slack=2)
    assert run.series("logprob_gap/max") == [0] * STEPS


def test_every_gradient_equals_that_of_peft(baton, trained, tmp_path):
    """In one more step, with no momentum and no clipping, the first moment becomes the gradient."""
    job, rank = trained.job, trained.job["lora"]["rank"]
    folder = shutil.copytree(trained.run.folder, tmp_path / "run")
    checkpoint = folder / "checkpoints" / f"step-{STEPS + 1}"
    settings = ["trainer.beta1=0", "trainer.clip_norm=0", "trainer.lr=0", "trainer.min_lr=0"]
    samples = baton.run(trained.file, folder, f"steps={STEPS + 1}", *settings).samples_of(STEPS + 1)
    samples = samples[-len(samples) // job["trainer"]["updates"] :]
    ours = {}
    for name, value in load_file(checkpoint / "first_moment.safetensors").items():
        used, padding = value.tensor_split([rank], dim=int(name.endswith("B")))
        assert not padding.any()
        ours[f"base_model.model.{name.replace('scaled_', '')}.weight"] = used
    theirs = []
    for dtype in PRECISIONS:
        peft = with_adapter(job, trained.run.folder / "model", dtype)
        model = peft.get_base_model()
        with torch.no_grad(), peft.disable_adapter():
            reference = token_scores(model, samples, TEMPERATURE)[0]
        logprobs = token_scores(model, samples, TEMPERATURE)[0]
        aggregation = job["algorithm"]["aggregation"]
        grpo(logprobs, logprobs.detach(), reference, samples, aggregation, NEW_TOKENS)[0].backward()
        theirs.append(under_saved_names({n: p.grad for n, p in model.named_parameters() if p.requires_grad}))
    assert_tensors_agree("gradient", ours, theirs, 2e-5, slack=1.5)


@torch.no_grad()
def test_peft_and_transformers_load_the_exports_and_give_the_samplers_results(baton, trained, tmp_path):
    """The step after a checkpoint sampled with the weights that it holds."""
    run, half = trained.run, STEPS // 2
    adapter, merged = tmp_path / "adapter", tmp_path / "merged"
    baton.call("export", run.folder, "--to", adapter, "--step", half)
    baton.call("export", run.folder, "--to", merged, "--step", half, "--format=merged", "--dtype=fp32")
    samples = run.samples_of(half + 1)
    ids = torch.tensor([samples[0]["prompt_ids"] + samples[0]["completion_ids"]], device=DEVICE)

    theirs = [
        token_scores(with_adapter(trained.job, adapter, d).get_base_model(), samples, TEMPERATURE)[0]
        for d in PRECISIONS
    ]
    assert_agrees("log-probabilities", joined(samples, "logprobs"), theirs, 1e-5, slack=1.5)
    logits = AutoPeftModelForCausalLM.from_pretrained(adapter, dtype=torch.float32).to(DEVICE)(ids).logits
    for folder in (merged, adapter):
        model = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32).to(DEVICE)
        torch.testing.assert_close(model(ids).logits, logits, rtol=0, atol=5e-5)
    assert (load(trained.job["model"])(ids).logits - logits).abs().max() > 1e-2
    text = "def write(path): 1"
    assert AutoTokenizer.from_pretrained(adapter)(text) == AutoTokenizer.from_pretrained(merged)(text)


@pytest.mark.parametrize("trained", ["qwen3"], indirect=True)
def test_baton_export_writes_what_the_job_does_and_one_format_replaces_the_other(baton, trained, tmp_path):
    folder, to = shutil.copytree(trained.run.folder, tmp_path / "run"), tmp_path / "export"
    baton.call("export", folder, "--to", to)
    assert files(to) == files(folder / "model") and "config.json" not in files(to)
    assert json.loads(files(to)["adapter_config.json"])["lora_alpha"] == trained.job["lora"]["alpha"]
    assert (
        "it holds an adapter" in baton.run(trained.file, tmp_path / "next", f"model={to}", status=2).messages
    )

    baton.run(trained.file, folder, "export.format=merged", ranks=1 if ON_GPU else 3)
    baton.call("export", folder, "--to", to)
    assert files(to) == files(folder / "model") and ADAPTER not in files(to)
    assert {x.dtype for x in load_file(to / "model.safetensors").values()} == {torch.float32}
