"""The loss and the gradient of every preset, and of every part, against PyTorch in fp64.

Each case is a whole run of two steps with two passes each, so that the last gradient is taken with ratios
away from 1 and a policy away from its reference.
"""

import algorithm_jobs
import pytest
import torch
from algorithm_jobs import GROUP, NEW_TOKENS, last_gradient
from algorithm_reference import PRESETS, Replay, group_advantages
from jobs import MODEL, write_small_job
from tiny_models import NO_CLIP_IN_BF16, ON_GPU, assert_agrees, assert_tensors_agree

PRECISIONS = [torch.float64, torch.bfloat16] if ON_GPU else [torch.float64]
# A few tokens with large ratios make up most of a gradient, and so of its error in bf16.
SLACK = 3
PARTS = {
    "k1_entropy": ("grpo", {"kl": 0.3, "kl_estimator": "k1", "entropy": 0.2, "aggregation": "sequence_sum"}),
    "k2_mask_cut": ("grpo", {"kl": 0.3, "kl_estimator": "k2", "mask_cut": True, "advantage_scale": "batch"}),
    "k3_times_ratio": ("gspo", {"kl": 0.3, "kl_times_ratio": True, "clip_low": 0.005, "clip_high": 0.005}),
    "k2_in_reward": ("grpo", {"kl": 0.3, "kl_in": "reward", "kl_estimator": "k2", "dual_clip": 1.3}),
    "k3_discounted": ("reinforce_pp", {"kl": 0.3, "kl_estimator": "k3", "gamma": 0.9, "mask_cut": True}),
    "ratio_product": ("rloo", {"kl": 0.3, "ratio": "sequence_product", "aggregation": "sequence_sum"}),
    "sft_near_reference": ("sft", {"kl": 0.3, "aggregation": "sequence_mean"}),
}


def run_job(baton, folder, job):
    if "surrogate" not in PRESETS[job["algorithm"]["name"]]:  # the others have no edge
        job["algorithm"] = job["algorithm"] | NO_CLIP_IN_BF16
    return algorithm_jobs.run_job(baton, folder, job)


def assert_replay_agrees(job, run, samples):
    replays = [Replay(job, dtype) for dtype in PRECISIONS]
    for replay in replays:
        for step in (1, 2):
            replay.step([sample for sample in samples if sample["step"] == step])
    assert len({len(sample["completion_ids"]) for sample in samples}) > 2
    gradients = [replay.policy.gradient for replay in replays]
    assert_tensors_agree("gradient", last_gradient(run), gradients, 1e-4, SLACK)
    if "critic" in job:
        gradients = [replay.critic.gradient for replay in replays]
        assert_tensors_agree("critic's gradient", last_gradient(run, "critic."), gradients, 1e-4, SLACK)
    advantages = [sample["advantage"] for sample in samples]
    assert advantages == pytest.approx(replays[0].advantages, rel=0.2 * ON_GPU, abs=0.2 if ON_GPU else 1e-4)
    for name, values in replays[0].metrics.items():
        tolerance = {"rel": 0.2, "abs": 0.1} if ON_GPU else {"rel": 1e-4, "abs": 1e-6}
        assert run.series(name) == pytest.approx(values, **tolerance), name
    assert run.series("logprob_gap/max") == [0, 0]
    assert ON_GPU or job["algorithm"]["name"] == "sft" or 0 < run.series("clip_fraction")[-1] < 1


@pytest.mark.parametrize("name", PRESETS)
def test_a_preset_has_the_loss_and_gradient_of_its_formulas(baton, workshop, tmp_path, name):
    job = workshop.job(name)
    run = run_job(baton, tmp_path, job)
    assert_replay_agrees(job, run, run.samples)
    has_reference = any("reference" in line for line in run.messages.splitlines() if "TP" in line)
    assert has_reference == (PRESETS[name].get("kl") != 0)


@pytest.mark.parametrize("name", ["gspo", "ppo", "distill", "sft"])
def test_slices_keep_the_loss_and_gradient(baton, workshop, tmp_path, name):
    job = workshop.job(name, trainer={"micro_tokens": 5})
    run = run_job(baton, tmp_path, job)
    assert_replay_agrees(job, run, run.samples)


@pytest.mark.parametrize("case", PARTS)
def test_parts_combine_freely(baton, workshop, tmp_path, case):
    name, parts = PARTS[case]
    job = workshop.job(name, algorithm=parts, trainer={"updates": 2})
    run = run_job(baton, tmp_path, job)
    assert_replay_agrees(job, run, run.samples)


def test_a_classifier_as_critic_with_discount_and_clipped_values(baton, workshop, tmp_path):
    algorithm = {"gamma": 0.9, "lambda": 0.8, "kl": 0.3}
    job = workshop.job("ppo", algorithm=algorithm, critic={"model": workshop.judge, "clip": 0.3})
    run = run_job(baton, tmp_path, job)
    assert_replay_agrees(job, run, run.samples)
    assert 0 < run.series("critic/clip_fraction")[-1] < 1


def test_a_prompt_learns_from_the_teacher_or_from_its_rewards_alone(baton, workshop, tmp_path):
    job = workshop.job("distill", teacher={"gate_samples": 2, "gate_threshold": 0.5})
    run = run_job(baton, tmp_path, job)
    samples, settings = run.samples, Replay(job, torch.float32).a
    for first in range(0, len(samples), GROUP):
        group = samples[first : first + GROUP]
        by_rewards = group_advantages(torch.tensor([s["reward"] for s in group]).double(), GROUP, settings)
        fails = [s["advantage"] for s in group] == pytest.approx(by_rewards.flatten().tolist(), abs=1e-5)
        for sample in group:
            sample["fails_gate"] = fails
    passed = sum(not sample["fails_gate"] for sample in samples) / len(samples)
    assert 0 < passed == sum(run.series("teacher/gate_fraction")) / 2 < 1
    assert_replay_agrees(job, run, samples)


def test_only_the_critic_learns_while_it_warms_up(baton, workshop, tmp_path):
    run = run_job(baton, tmp_path, workshop.job("ppo", steps=3, critic={"warmup_steps": 2}))
    first, second, third = run.series("weights_hash")
    assert first == second != third
    assert [loss is None for loss in run.series("loss")] == [True, True, False]
    assert run.series("critic/value")[0] == 0 != run.series("critic/value")[1]


def test_dapo_penalises_length_and_keeps_groups_whose_answers_differ_in_merit(baton, workshop, tmp_path):
    job = workshop.job("dapo", env={"rewards": [{"type": "regex", "pattern": "^[a-e]"}]})
    run = run_job(baton, tmp_path, job)
    buffer = NEW_TOKENS // 5
    excesses = [max(len(sample["completion_ids"]) - NEW_TOKENS + buffer, 0) for sample in run.samples]
    merits = [sample["reward"] + over / buffer for sample, over in zip(run.samples, excesses, strict=True)]
    assert max(excesses) == buffer and sum(run.series("rollout/dropped_prompts")) > 0
    assert all(set(merits[first : first + GROUP]) == {0, 1} for first in range(0, len(merits), GROUP))


def test_dynamic_sampling_gives_up_after_its_resamples(baton, workshop, tmp_path):
    never = [{"type": "regex", "pattern": "(*FAIL)"}]
    run = run_job(
        baton, tmp_path, workshop.job("dapo", env={"rewards": never}, algorithm={"max_resamples": 2})
    )
    assert run.series("rollout/dropped_prompts") == [2 * len(run.samples_of(1)) // GROUP] * 2


@pytest.mark.skipif(ON_GPU, reason="a chunk of the head holds thousands of rows there")
def test_a_sample_s_ratio_spans_chunks_of_the_head(baton, tmp_path):
    """With this vocabulary a chunk has 128 rows, and the smaller micro-batches fit in one."""
    job = write_small_job(
        tmp_path,
        model=MODEL | {"vocab_size": 150001, "hidden_size": 16, "num_hidden_layers": 1},
        steps=1,
        task={"name": "random"},
        data=None,
        env=None,
        rollout={"prompts": 1, "group": 3, "max_new_tokens": 50},
        algorithm={"name": "gspo", "clip_low": 0.9, "clip_high": 9},
        trainer={"lr": 0.01, "beta1": 0, "epsilon": 1e-3, "epochs": 2},
        eval={"prompts": 0},
        export={"dtype": "none"},
    )
    whole, apart = (baton.run(job, tmp_path / f"{n}", f"trainer.micro_tokens={n}") for n in (256, 64))
    assert abs(whole.series("loss")[0]) > 1e-3
    assert_agrees("loss", whole.series("loss"), [apart.series("loss")], 1e-4)
    assert_tensors_agree("gradient", last_gradient(whole), [last_gradient(apart)], 1e-4)
