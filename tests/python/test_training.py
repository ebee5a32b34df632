"""Gradients against autograd, and whole runs against PyTorch's AdamW.

tiny_models.py says what agreement means on each device.
"""

import json
import math
import random
from collections import defaultdict

import numpy as np
import pytest
import torch
from safetensors.torch import load_file
from tiny_models import (
    DEVICE,
    FAMILIES,
    HEAD,
    NO_CLIP_IN_BF16,
    ON_GPU,
    PRECISIONS,
    assert_agrees,
    assert_scores_agree,
    assert_tensors_agree,
    execute,
    joined,
    load,
    parse_lines,
    store_head_too,
    token_scores,
    write_lines,
    write_model,
)

AGGREGATIONS = ["token_mean", "sequence_mean", "constant", "sequence_sum"]  # in the order of the C enum
LOSS = {"clip_low": 0.2, "clip_high": 0.28, "dual_clip": 3.0, "kl": 0.1}
TEMPERATURE = 0.7


def grpo(logprobs, old, reference, samples, aggregation, max_new_tokens, settings=LOSS):
    """The loss, and each token's KL estimate and whether it was clipped."""
    lengths = torch.tensor([len(sample["completion_ids"]) for sample in samples], device=DEVICE)
    advantage = torch.tensor([sample["advantage"] for sample in samples], device=DEVICE)
    advantage = advantage.repeat_interleave(lengths)
    ratio = (logprobs - old).clamp(-20, 20).exp()
    plain = -advantage * ratio
    policy = torch.maximum(
        plain, -advantage * ratio.clamp(1 - settings["clip_low"], 1 + settings["clip_high"])
    )
    policy = torch.where(advantage < 0, torch.minimum(policy, -advantage * settings["dual_clip"]), policy)
    gap = (reference - logprobs).clamp(-20, 20)
    kl = (gap.exp() - gap - 1).clamp(-10, 10)
    losses = policy + settings["kl"] * kl
    loss = {
        "token_mean": losses.mean(),
        "sequence_mean": (losses / lengths.repeat_interleave(lengths)).sum() / len(samples),
        "constant": losses.sum() / (len(samples) * max_new_tokens),
        "sequence_sum": losses.sum() / len(samples),
    }[aggregation]
    return loss, kl.detach(), policy != plain


# Each group is a prompt's length and its completions' lengths. A prompt of 1 shares nothing.
UNEVEN = [(40, [1, 270, 2, 90]), (1, [5, 130]), (67, [64, 1, 200, 3]), (17, [255]), (130, [1, 33, 150])]
SPLITS = {1: 2048, 2: 900, 7: 312}  # micro-batches: micro_tokens
MAX_NEW_TOKENS = 300


def make_episodes(folder, groups):
    """Ratios and KL gaps fall on all sides of their limits, and too far from any for rounding to matter."""
    draw, model = random.Random(0), load(folder)
    last = model.config.vocab_size - 1

    def tokens(count):
        return [draw.choice([0, last, *draw.choices(range(last), k=8)]) for _ in range(count)]

    episodes = []
    for group, (prompt_length, lengths) in enumerate(groups):
        prompt = tokens(prompt_length)
        for length in lengths:
            advantage = draw.uniform(0.5, 1.5) * (-1) ** len(episodes)
            episodes.append(
                {
                    "group": group,
                    "prompt_ids": prompt,
                    "completion_ids": tokens(length),
                    "advantage": advantage,
                }
            )
    with torch.no_grad():
        logprobs = iter(token_scores(model, episodes, TEMPERATURE)[0].tolist())
    for episode in episodes:
        own = [next(logprobs) for _ in episode["completion_ids"]]
        episode["old"] = [value - draw.choice([0, 0.03, -0.03, 0.6, -0.6, 1.6]) for value in own]
        episode["reference"] = [value + draw.choice([0, 0.4, -0.7, 1.5, 4, -14]) for value in own]
    return episodes


@pytest.fixture(scope="module")
def gradients(build, tmp_path_factory):
    """Every case, with what Baton makes of it."""
    root = tmp_path_factory.mktemp("gradients")
    cases = {}

    def add(name, base, **changes):
        cases[name] = base | changes | {"output": str(root / f"{len(cases)}.bin")}

    def case_for(folder, groups):
        settings = {"temperature": TEMPERATURE, "max_new_tokens": MAX_NEW_TOKENS, "aggregation": 0}
        episodes = make_episodes(folder, groups)
        return LOSS | settings | {"model": str(folder), "episodes": episodes, "micro_tokens": SPLITS[2]}

    for family in FAMILIES:
        add(family, case_for(write_model(root / family, family), UNEVEN))
        add((family, "recompute"), cases[family], recompute=True)
        add((family, "sliced"), cases[family], micro_tokens=48)
        add((family, "sliced", "recompute"), cases[family, "sliced"], recompute=True)
    store_head_too(write_model(root / "twice", "llama_tied"))
    add("twice", cases["llama_tied"], model=str(root / "twice"))
    for index, aggregation in enumerate(AGGREGATIONS):
        for count, micro_tokens in SPLITS.items():
            add((aggregation, count), cases["qwen2"], aggregation=index, micro_tokens=micro_tokens)
    wide = write_model(root / "wide", "llama_tied", vocab_size=150001, hidden_size=16, head_dim=16)
    groups = [(5, [290] * 13)] if ON_GPU else [(5, [100, 40])]
    add("wide", case_for(wide, groups), micro_tokens=4096 if ON_GPU else 256)

    (root / "cases.json").write_text(json.dumps(list(cases.values())))
    lines = parse_lines(execute(build / "tests" / "tool_gradient", root / "cases.json").stdout)
    for case, line in zip(cases.values(), lines, strict=True):
        parts = torch.from_numpy(np.fromfile(case["output"], np.float32)).split(list(line["sizes"].values()))
        case |= line | {"gradient": dict(zip(line["sizes"], parts, strict=True))}
    return cases


def autograd(case):
    """PyTorch's gradients in each precision. It checks the loss on its way."""
    episodes, results = case["episodes"], []
    for dtype in PRECISIONS:
        model = load(case["model"], dtype)
        logprobs, _ = token_scores(model, episodes, TEMPERATURE)
        goals = joined(episodes, "old"), joined(episodes, "reference")
        loss, _, clipped = grpo(logprobs, *goals, episodes, AGGREGATIONS[case["aggregation"]], MAX_NEW_TOKENS)
        loss.backward()
        results.append({name: parameter.grad for name, parameter in model.named_parameters()})
        if dtype == torch.float32:
            assert case["loss"] == pytest.approx(loss.item(), rel=1e-2 if ON_GPU else 1e-5)
            assert case["clipped"] == clipped.sum().item() > 0
    return results


def assert_same_bits(case, other):
    assert case["gradient"].keys() == other["gradient"].keys()
    for name, value in case["gradient"].items():
        assert torch.equal(value, other["gradient"][name]), name


@pytest.mark.parametrize("family", FAMILIES)
def test_every_gradient_equals_that_of_autograd(gradients, family):
    theirs = autograd(gradients[family])
    assert_tensors_agree("gradient", gradients[family]["gradient"], theirs, 2e-5)
    sliced = gradients[family, "sliced"]
    assert_tensors_agree("gradient in slices", sliced["gradient"], theirs, 2e-5)
    assert sliced["loss"] == pytest.approx(gradients[family]["loss"], rel=1e-9)
    assert sliced["clipped"] == gradients[family]["clipped"]


@pytest.mark.parametrize("family", FAMILIES)
def test_recomputation_changes_no_bit(gradients, family):
    assert_same_bits(gradients[family, "recompute"], gradients[family])
    assert_same_bits(gradients[family, "sliced", "recompute"], gradients[family, "sliced"])


@pytest.mark.parametrize("aggregation", AGGREGATIONS)
def test_uneven_lengths_give_one_gradient_in_1_2_and_7_micro_batches(gradients, aggregation):
    theirs = autograd(gradients[aggregation, 1])
    for count in SPLITS:
        case = gradients[aggregation, count]
        assert case["micro_batches"] == count
        slack = 1.25 if aggregation == "sequence_mean" else 1  # there the few tokens of short samples rule
        assert_tensors_agree(f"gradient in {count}", case["gradient"], theirs, 2e-5, slack)


def test_a_tied_head_that_is_stored_twice_is_one_tensor(gradients):
    assert HEAD not in gradients["twice"]["gradient"]
    assert_same_bits(gradients["twice"], gradients["llama_tied"])


def test_gradients_add_up_over_chunks_of_the_head(gradients):
    case = gradients["wide"]
    assert case["micro_batches"] == 1 and len(joined(case["episodes"], "old")) > case["chunk_rows"]
    assert_tensors_agree("gradient", case["gradient"], autograd(case), 2e-5)


STEPS, PROMPTS, GROUP, NEW_TOKENS = 10, 4, 4, 24
TRAINER = {
    "lr": 2e-3,
    "min_lr": 2e-4,
    "warmup_steps": 3,
    "beta1": 0.8,
    "beta2": 0.95,
    "epsilon": 1e-6,
    "weight_decay": 0.3,
    "updates": 1,
    "epochs": 1,
    "micro_tokens": 96,
}
# Each limit on the norm is near the run's usual one, so that it binds in some updates only.
RUNS = {
    "llama": ("token_mean", "group", {"schedule": "cosine", "clip_norm": 2.5}),
    "llama_tied": ("constant", "none", {"schedule": "constant", "clip_norm": 0.65}),
    "qwen2": ("token_mean", "batch", {"schedule": "linear", "clip_norm": 2.5, "updates": 2}),
    "qwen3": ("sequence_mean", "group", {"schedule": "cosine", "clip_norm": 2.5, "epochs": 2}),
}


def make_job(folder, family):
    aggregation, scale, trainer = RUNS[family]
    # With many end tokens, lengths vary.
    model = write_model(folder / "source", family, eos_token_id=list(range(300, 340)))
    prompts = [{"prompt": "def write(path): " * (1 + i % 4) + str(i), "answer": ""} for i in range(12)]
    rewards = [
        {"type": "regex", "pattern": "^[^a-m]{2}"},
        {"type": "regex", "pattern": "[n-z]$", "weight": 0.3},
    ]
    return {
        "model": str(model),
        "output": str(folder / "run"),
        "steps": STEPS,
        "device": DEVICE,
        "threads": 1,
        "max_workers": 1,
        "data": {"train": str(write_lines(folder / "train.jsonl", prompts))},
        "env": {"rewards": rewards, "workers": 1},
        "rollout": {
            "prompts": PROMPTS,
            "group": GROUP,
            "max_new_tokens": NEW_TOKENS,
            "temperature": TEMPERATURE,
        },
        "algorithm": LOSS | NO_CLIP_IN_BF16 | {"aggregation": aggregation, "advantage_scale": scale},
        "trainer": TRAINER | trainer,
        "checkpoint": {"every": STEPS // 2},
        "export": {"dtype": "fp32"},
        "log": {"samples": "all"},
    }


def learning_rate(trainer, step):
    warmup = trainer["warmup_steps"]
    if step <= warmup:
        return trainer["lr"] * step / warmup
    done = (step - 1 - warmup) / (STEPS - warmup)
    left = {"constant": 1, "linear": 1 - done, "cosine": (1 + math.cos(math.pi * done)) / 2}
    return trainer["min_lr"] + (trainer["lr"] - trainer["min_lr"]) * left[trainer["schedule"]]


def with_advantages(samples, scale):
    rewards = torch.tensor([sample["reward"] for sample in samples], dtype=torch.float64).view(PROMPTS, GROUP)
    divisor = {"group": rewards.std(1, keepdim=True) + 1e-6, "batch": rewards.std() + 1e-6, "none": 1}[scale]
    advantages = ((rewards - rewards.mean(1, keepdim=True)) / divisor).flatten().tolist()
    assert [sample["advantage"] for sample in samples] == pytest.approx(advantages, abs=1e-6)
    return [sample | {"advantage": value} for sample, value in zip(samples, advantages, strict=True)]


class Replay:
    """Trains on a run's samples, computing in `dtype` over fp32 master weights."""

    def __init__(self, job, dtype, model=None):
        self.trainer, self.algorithm = job["trainer"], job["algorithm"]
        self.model, self.reference = model or load(job["model"], dtype), load(job["model"], dtype)
        self.trained = {name: p for name, p in self.model.named_parameters() if p.requires_grad}
        self.master = {name: p.detach().float().clone() for name, p in self.trained.items()}
        b_ratio = job.get("lora", {}).get("b_lr_ratio", 1)
        self.optimizer = torch.optim.AdamW(
            [{"params": p, "ratio": b_ratio if "lora_B" in name else 1} for name, p in self.master.items()],
            betas=(self.trainer["beta1"], self.trainer["beta2"]),
            eps=self.trainer["epsilon"],
            weight_decay=self.trainer["weight_decay"],
        )
        self.metrics, self.sampled, self.norms = defaultdict(list), [], []

    def update(self, samples, old, reference):
        logprobs, entropy = token_scores(self.model, samples, TEMPERATURE)
        loss, kl, _ = grpo(
            logprobs, old, reference, samples, self.algorithm["aggregation"], NEW_TOKENS, self.algorithm
        )
        self.model.zero_grad()
        loss.backward()
        for name, parameter in self.trained.items():
            self.master[name].grad = parameter.grad.float()
        norm = torch.nn.utils.clip_grad_norm_(self.master.values(), self.trainer["clip_norm"])
        self.norms.append(norm.item())
        self.optimizer.step()
        self.model.load_state_dict(self.master, strict=False)  # a tied head has no entry
        return {"loss": loss.detach()[None], "kl": kl, "entropy": entropy, "grad_norm": norm[None]}

    def step(self, step, samples):
        samples = with_advantages(samples, self.algorithm["advantage_scale"])
        for group in self.optimizer.param_groups:
            group["lr"] = group["ratio"] * learning_rate(self.trainer, step)
        size, parts = len(samples) // self.trainer["updates"], []
        for first in range(0, len(samples), size):
            part = samples[first : first + size]
            with torch.no_grad():
                old, reference = (token_scores(m, part, TEMPERATURE)[0] for m in (self.model, self.reference))
            parts.append((part, old, reference))
            self.sampled.append(old)
        results = [self.update(*part) for part in parts * self.trainer["epochs"]]
        for key in results[0]:
            self.metrics[key].append(torch.cat([result[key] for result in results]).mean().item())


def assert_replay_agrees(job, run):
    samples, metrics = (parse_lines((run / name).read_text()) for name in ("samples.jsonl", "metrics.jsonl"))
    assert len({len(sample["completion_ids"]) for sample in samples}) > 10
    replays = [Replay(job, dtype) for dtype in PRECISIONS]
    start = {name: value.cpu().clone() for name, value in replays[0].master.items()}
    for replay in replays:
        for step in range(1, STEPS + 1):
            replay.step(step, [sample for sample in samples if sample["step"] == step])
    assert max(replays[0].norms) > job["trainer"]["clip_norm"]

    def changes(weights):
        return {name: value.cpu() - start[name] for name, value in weights.items()}

    ours = changes(load_file(run / "model" / "model.safetensors"))
    # Ratios away from 1 magnify each rounding, so runs with several updates a step scatter.
    slack = 1.5 if job["trainer"]["epochs"] * job["trainer"]["updates"] > 1 else 1
    assert_tensors_agree("weight changes", ours, [changes(replay.master) for replay in replays], 5e-4, slack)
    assert_agrees("sampler", joined(samples, "logprobs"), [torch.cat(r.sampled) for r in replays], 1e-5)
    for key in replays[0].metrics:
        # There are only ten values of each.
        assert_agrees(key, [line[key] for line in metrics], [r.metrics[key] for r in replays], 1e-4, slack=2)
    assert [line["logprob_gap/max"] for line in metrics] == [0] * STEPS


def run_job(build, folder, job, *overrides):
    (folder / "job.yaml").write_text(json.dumps(job))
    execute(build / "baton", "run", folder / "job.yaml", *overrides)
    return folder / "run"


def assert_export_scores_agree(build, run):
    rows = [{"prompt": "def write(", "completion": "path): return json.loads(path.read_text()) " * 20}]
    assert_scores_agree(build, run / "model", write_lines(run.parent / "rows.jsonl", rows))


@pytest.mark.parametrize("family", ["llama", "qwen2", "qwen3"])
def test_ten_steps_equal_those_of_pytorch(build, tmp_path, family):
    job = make_job(tmp_path, family)
    run = run_job(build, tmp_path, job)
    assert_replay_agrees(job, run)
    if not ON_GPU:  # where a process is slow to start, the next test's export stands for all
        assert_export_scores_agree(build, run)


def test_a_head_stored_twice_stays_tied_through_updates_resume_and_export(build, tmp_path):
    job = make_job(tmp_path, "llama_tied")
    store_head_too(tmp_path / "source")
    workers = 1 if ON_GPU else 2
    run_job(build, tmp_path, job, f"steps={STEPS // 2}")
    run = run_job(build, tmp_path, job, f"max_workers={workers}")
    used = [line["workers"] for line in parse_lines((run / "metrics.jsonl").read_text())]
    assert used == [1] * (STEPS // 2) + [workers] * (STEPS // 2)
    assert_replay_agrees(job, run)
    exported = load(run / "model")
    assert exported.lm_head.weight is exported.model.embed_tokens.weight
    assert_export_scores_agree(build, run)
