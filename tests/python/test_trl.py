"""TRL's own trainers, given the samples of a run, must reach the same losses and the same gradient."""

import dataclasses
import re
from pathlib import Path

import pytest
import trl
from algorithm_jobs import GROUP, NEW_TOKENS, PROMPTS, last_gradient, run_job
from datasets import Dataset
from jobs import ROOT, read_rows
from tiny_models import ON_GPU, assert_tensors_agree
from transformers import AutoTokenizer

pytestmark = pytest.mark.skipif(ON_GPU, reason="TRL is compared in fp32, on the CPU")

# These are the rows of docs/migrating.md: TRL's settings, then Baton's.
TRL_S_WAYS = {"advantage_epsilon": 1e-4, "clamp": False, "dual_clip": 0, "kl": 0}
VARIANTS = {
    "dapo": (
        {"epsilon_high": 0.28, "mask_truncated_completions": True, "entropy_coef": 0.2},
        {"name": "dapo", "dynamic_sampling": False, "mask_cut": True, "entropy": 0.2},
    ),
    "grpo": (
        {"loss_type": "grpo", "beta": 0.3, "delta": 1.4},
        {"name": "grpo", "aggregation": "sequence_mean", "kl": 0.3, "kl_times_ratio": True, "dual_clip": 1.4},
    ),
    "batch_scale": (
        {"scale_rewards": "batch", "beta": 0.3, "use_bias_correction_kl": False},
        {"name": "grpo", "advantage_scale": "batch", "kl": 0.3},
    ),
    "dr_grpo": ({"loss_type": "dr_grpo", "scale_rewards": "none"}, {"name": "dr_grpo"}),
    "gspo": (
        {"loss_type": "grpo", "importance_sampling_level": "sequence", "epsilon": 0.5, "epsilon_high": 0.9},
        {"name": "gspo", "clip_low": 0.5, "clip_high": 0.9},
    ),
    "cispo": (
        {"loss_type": "cispo", "epsilon_high": 1.5},
        {"name": "cispo", "clip_low": 1, "clip_high": 0.5},
    ),
}


def common_settings(job, run):
    return {
        "output_dir": run.folder / "trl",
        "learning_rate": job["trainer"]["lr"],
        "lr_scheduler_type": "constant",
        "adam_beta1": 0.0,
        "adam_epsilon": job["trainer"]["epsilon"],
        "max_grad_norm": 0,
        "use_cpu": True,
        "bf16": False,
        "gradient_checkpointing": False,
        "save_strategy": "no",
        "report_to": "none",
        "disable_tqdm": True,
    }


def results_of(trainer):
    """Each step's loss, and the last update's gradient."""
    trainer.train()
    state = trainer.optimizer.state
    gradient = {name: state[parameter]["exp_avg"] for name, parameter in trainer.model.named_parameters()}
    return [line["loss"] for line in trainer.state.log_history if "loss" in line], gradient


def train(kind, config_kind, job, run, **settings):
    """Only sampling is replaced."""
    steps, samples = (run.samples_of(step) for step in (1, 2)), []

    class Replaying(kind):
        def _tokenize_prompts(self, prompts):
            samples[:] = next(steps)
            return [sample["prompt_ids"] for sample in samples], None, {}

        def _generate_single_turn(self, *_):
            ids = [sample["completion_ids"] for sample in samples]
            return (ids, None, None) if kind is trl.GRPOTrainer else ids

    def logged_reward(**_):
        return [sample["reward"] for sample in samples]

    config = config_kind(
        max_steps=4,
        logging_steps=2,
        num_iterations=2,
        per_device_train_batch_size=PROMPTS * GROUP,
        num_generations=GROUP,
        max_completion_length=NEW_TOKENS,
        temperature=job["rollout"]["temperature"],
        **common_settings(job, run),
        **settings,
    )
    tokenizer = AutoTokenizer.from_pretrained(job["model"])
    rows = Dataset.from_dict({"prompt": ["unused"] * 2 * PROMPTS})
    return results_of(Replaying(job["model"], logged_reward, config, rows, processing_class=tokenizer))


@pytest.mark.parametrize("variant", VARIANTS)
def test_grpo_trainer_has_the_same_loss_and_gradient(baton, workshop, tmp_path, variant):
    theirs, ours = VARIANTS[variant]
    job = workshop.job(ours["name"], algorithm=TRL_S_WAYS | ours, trainer={"updates": 1, "epochs": 2})
    run = run_job(baton, tmp_path, job)
    losses, gradient = train(trl.GRPOTrainer, trl.GRPOConfig, job, run, **theirs)
    assert run.series("clip_fraction")[-1] > 0
    assert run.series("loss") == pytest.approx(losses, rel=1e-4, abs=1e-6)
    assert_tensors_agree("gradient", last_gradient(run), [gradient], 1e-4)


def test_rloo_trainer_has_the_same_gradient(baton, workshop, tmp_path):
    """Its loss counts a sample's term once, and Baton's once for each token, so only gradients compare."""
    parts = {"ratio": "sequence_product", "aggregation": "sequence_sum", "kl": 0.05}
    job = workshop.job("rloo", algorithm=TRL_S_WAYS | parts, trainer={"lr": 1e-4})
    run = run_job(baton, tmp_path, job)
    _, gradient = train(trl.RLOOTrainer, trl.RLOOConfig, job, run)
    assert 0 < run.series("clip_fraction")[-1] < 1
    assert_tensors_agree("gradient", last_gradient(run), [gradient], 1e-4)


def test_sft_trainer_has_the_same_loss_and_gradient(baton, workshop, tmp_path):
    """It reads the rows itself, so this also covers where a completion begins, and its end token."""
    rows = read_rows(Path(workshop.rows))
    job = workshop.job("sft", rollout={"prompts": len(rows)}, trainer={"epochs": 1})
    run = run_job(baton, tmp_path, job)
    config = trl.SFTConfig(
        max_steps=2, logging_steps=1, per_device_train_batch_size=len(rows), **common_settings(job, run)
    )
    tokenizer = AutoTokenizer.from_pretrained(job["model"])
    losses, gradient = results_of(
        trl.SFTTrainer(
            job["model"], config, train_dataset=Dataset.from_list(rows), processing_class=tokenizer
        )
    )
    assert run.series("loss") == pytest.approx(losses, rel=1e-4)
    assert_tensors_agree("gradient", last_gradient(run), [gradient], 1e-4)


GUIDE = (ROOT / "docs" / "migrating.md").read_text()


def quoted(text):
    return [words.partition(": ")[::2] for words in re.findall("`(.+?)`", text)]


def test_the_guide_names_only_settings_that_trl_has():
    table = GUIDE.split("| `GRPOConfig` | Baton |")[1].split("\n\n")[0]
    names = {key for row in table.splitlines()[2:] for key, _ in quoted(row.split("|")[1])}
    assert len(names) > 30 and names <= {field.name for field in dataclasses.fields(trl.GRPOConfig)}


def test_the_guide_names_only_settings_and_choices_that_baton_has(baton):
    rows = {row.split("`")[1]: row for row in baton.call("settings")[0].splitlines() if row.startswith("| `")}
    cells = [row.split("|")[2] for row in GUIDE.splitlines() if row.startswith("|")]
    named = [pair for cell in cells for pair in quoted(cell)]
    assert len(named) > 100
    for key, value in named:
        assert key in rows and (not value.isidentifier() or value in rows[key]), key
