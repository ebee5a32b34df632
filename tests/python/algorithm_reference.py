"""The algorithms in PyTorch, written from their published formulas. It reads nothing of Baton's presets.

Tensors are [samples, tokens], with a mask for the padding.
"""

from collections import defaultdict
from types import SimpleNamespace

import torch
from tiny_models import DEVICE
from torch.nn.utils.rnn import pad_sequence
from transformers import AutoModelForCausalLM, AutoModelForSequenceClassification, AutoTokenizer

GRPO = {
    "advantage": "group",
    "advantage_scale": "group",
    "advantage_epsilon": 1e-6,
    "gamma": 1,
    "lambda": 1,
    "surrogate": "clipped_ratio",
    "ratio": "token",
    "clip_low": 0.2,
    "clip_high": 0.2,
    "dual_clip": 3,
    "clamp": True,
    "aggregation": "token_mean",
    "mask_cut": False,
    "kl": 0.001,
    "kl_in": "loss",
    "kl_estimator": "k3",
    "kl_times_ratio": False,
    "entropy": 0,
}
IN_REWARD = {"kl_in": "reward", "kl_estimator": "k1"}
WHITENED = {"advantage_scale": "whiten", "advantage_epsilon": 1e-8}
PRESETS = {
    "grpo": {},
    "dr_grpo": {"advantage_scale": "none", "aggregation": "constant", "kl": 0},
    "dapo": {"clip_high": 0.28, "dual_clip": 10, "kl": 0},
    "gspo": {"ratio": "sequence", "clip_low": 3e-4, "clip_high": 4e-4, "aggregation": "sequence_mean"}
    | {"dual_clip": 0, "kl": 0},
    "cispo": {"surrogate": "clipped_weight"},
    "rloo": {"advantage": "leave_one_out", "advantage_scale": "none"} | IN_REWARD,
    "reinforce_pp": {"advantage": "return"} | WHITENED | IN_REWARD,
    "ppo": {"advantage": "gae"} | WHITENED | IN_REWARD | {"kl": 0},
    "distill": {"advantage": "teacher", "kl": 0},
    "sft": {"advantage": "one", "surrogate": "likelihood", "kl": 0},
}


def load(kind, folder, dtype, **keys):
    """The norms of transformers compute in fp32 whatever the model's type, so fp64 takes PyTorch's."""
    model = kind.from_pretrained(folder, dtype=dtype, **keys)
    for name, old in list(model.named_modules()):
        if dtype == torch.float64 and type(old).__name__.endswith("RMSNorm"):
            norm = torch.nn.RMSNorm(old.weight.shape, old.variance_epsilon)
            norm.weight = old.weight
            model.set_submodule(name, norm)
    return model.to(DEVICE)


def padded(rows):
    return pad_sequence([torch.as_tensor(row, device=DEVICE) for row in rows], batch_first=True)


def head_outputs(model, head, samples):
    """At the positions that predict completion tokens."""
    ids = padded([sample["prompt_ids"] + sample["completion_ids"] for sample in samples])
    hidden = model.model(ids, use_cache=False).last_hidden_state
    rows = [
        row[len(sample["prompt_ids"]) - 1 :][: len(sample["completion_ids"])]
        for row, sample in zip(hidden, samples, strict=True)
    ]
    return head(padded(rows)).double()


def scores(model, samples, temperature):
    """Log-probabilities and entropies."""
    logprobs = (head_outputs(model, model.lm_head, samples) / temperature).log_softmax(-1)
    chosen = padded([sample["completion_ids"] for sample in samples])
    return logprobs.gather(2, chosen[..., None])[..., 0], -(logprobs.exp() * logprobs).sum(-1)


def values_of(critic, samples):
    return head_outputs(critic, critic.score, samples)[..., 0]


def kl_estimate(distance, a):
    if a.kl_estimator != "k3":
        return distance if a.kl_estimator == "k1" else distance.square() / 2
    gap = (-distance).clamp(-20, 20) if a.clamp else -distance
    k3 = gap.exp() - gap - 1
    return k3.clamp(-10, 10) if a.clamp else k3


def group_advantages(rewards, group, a):
    rewards = rewards.view(-1, group)
    baseline = rewards.mean(1, keepdim=True)
    if a.advantage == "leave_one_out":
        baseline = (rewards.sum(1, keepdim=True) - rewards) / (group - 1)
    deviations = {"group": rewards.std(1, keepdim=True), "batch": rewards.std()}
    divisor = deviations[a.advantage_scale] + a.advantage_epsilon if a.advantage_scale in deviations else 1
    return ((rewards - baseline) / divisor).view(-1, 1)


def discounted_sums(terms, factor):
    times = torch.arange(terms.shape[1], device=DEVICE)
    return terms @ (factor ** (times[:, None] - times).clamp(min=0).double()).tril()


def surrogate(logprobs, batch, a):
    """Each token's loss, and whether it was clipped."""
    if a.surrogate == "likelihood":
        return -batch.advantages * logprobs, torch.zeros_like(batch.mask)
    log_ratio = (logprobs - batch.old) * batch.mask
    if a.ratio != "token":
        shared = log_ratio.sum(1, keepdim=True) / (batch.mask.sum(1, True) if a.ratio == "sequence" else 1)
        log_ratio = shared.detach() + logprobs - logprobs.detach()
    ratio = (log_ratio.clamp(-20, 20) if a.clamp else log_ratio).exp()
    held = ratio.clamp(1 - a.clip_low, 1 + a.clip_high)
    if a.surrogate == "clipped_weight":
        return -held.detach() * batch.advantages * logprobs, held != ratio
    plain = -batch.advantages * ratio
    losses = torch.maximum(plain, -batch.advantages * held)
    if a.dual_clip:
        losses = torch.where(batch.advantages < 0, losses.minimum(-batch.advantages * a.dual_clip), losses)
    return losses, losses != plain


def aggregate(losses, batch, a, limit):
    mask = batch.mask & ~batch.is_cut if a.mask_cut else batch.mask
    sums = (losses * mask).sum(1)
    return {
        "token_mean": sums.sum() / mask.sum(),
        "sequence_mean": (sums / batch.mask.sum(1)).mean(),
        "constant": sums.mean() / limit,
        "sequence_sum": sums.mean(),
    }[a.aggregation]


class Pupil:
    """A model, with AdamW over master weights of at least fp32."""

    def __init__(self, model, lr, trainer):
        self.model = model
        wide = torch.promote_types(model.dtype, torch.float32)
        self.master = {name: p.detach().to(wide, copy=True) for name, p in model.named_parameters()}
        betas = (float(trainer["beta1"]), 0.999)
        self.optimizer = torch.optim.AdamW(
            self.master.values(), lr, betas, trainer["epsilon"], trainer["weight_decay"]
        )

    def update(self, loss):
        """Returns the gradient's norm."""
        self.model.zero_grad()
        loss.backward()
        for name, parameter in self.model.named_parameters():
            self.master[name].grad = parameter.grad.to(self.master[name].dtype)
        self.optimizer.step()
        self.model.load_state_dict(self.master, strict=False)  # a tied head has no entry
        return torch.nn.utils.get_total_norm(self.gradient.values())

    @property
    def gradient(self):
        return {name: value.grad for name, value in self.master.items()}


class Replay:
    """Trains on a run's samples. `metrics` has a list of values for each name, with one for each step."""

    def __init__(self, job, dtype):
        self.job, self.metrics, self.advantages = job, defaultdict(list), []
        self.a = SimpleNamespace(**GRPO | PRESETS[job["algorithm"]["name"]] | job["algorithm"])
        self.temperature, self.limit = job["rollout"]["temperature"], job["rollout"]["max_new_tokens"]
        trainer = job["trainer"]
        self.policy = Pupil(load(AutoModelForCausalLM, job["model"], dtype), trainer["lr"], trainer)
        self.reference = load(AutoModelForCausalLM, job["model"], dtype)
        self.tokenizer = AutoTokenizer.from_pretrained(job["model"])
        self.teacher = "teacher" in job and load(AutoModelForCausalLM, job["teacher"]["model"], dtype)
        self.critic = "critic" in job and Pupil(self.load_critic(dtype), job["critic"]["lr"], trainer)

    def load_critic(self, dtype):
        folder = self.job["critic"].get("model")
        critic = load(AutoModelForSequenceClassification, folder or self.job["model"], dtype, num_labels=1)
        if not folder:
            torch.nn.init.zeros_(critic.score.weight)
        return critic

    def assign_advantages(self, batch, samples):
        a, mask = self.a, batch.mask
        rewards = torch.zeros_like(batch.old)
        for row, sample in zip(rewards, samples, strict=True):
            row[len(sample["completion_ids"]) - 1] = sample["reward"] or 0
        if a.kl_in == "reward":
            rewards -= a.kl * kl_estimate(batch.old - batch.reference, a) * mask
        if a.advantage == "one":
            advantages = torch.ones_like(rewards)
        elif a.advantage == "return":
            advantages = discounted_sums(rewards, a.gamma)
        elif a.advantage == "gae":
            batch.values = values_of(self.critic.model, samples) * mask
            following = torch.nn.functional.pad(batch.values[:, 1:], (0, 1))
            surprises = rewards + a.gamma * following - batch.values
            advantages = discounted_sums(surprises, a.gamma * getattr(a, "lambda"))
            batch.returns = advantages + batch.values
        else:
            advantages = group_advantages(rewards.sum(1), self.job["rollout"]["group"], a).expand_as(mask)
        if self.teacher:
            fails_gate = torch.tensor(
                [[sample.get("fails_gate", False)] for sample in samples], device=DEVICE
            )
            from_teacher = scores(self.teacher, samples, self.temperature)[0] - batch.old
            advantages = torch.where(fails_gate, advantages, from_teacher)
            self.metrics["teacher/kl"].append(-from_teacher[mask & ~fails_gate].mean().item())
        if a.advantage_scale == "whiten":
            counted = advantages[mask & ~batch.is_cut if a.mask_cut else mask]
            advantages = (advantages - counted.mean()) / (counted.var() + a.advantage_epsilon).sqrt()
        batch.advantages = advantages
        self.advantages += ((advantages * mask).sum(1) / mask.sum(1)).tolist()

    @torch.no_grad()
    def prepare(self, samples):
        ends = [*self.reference.config.eos_token_id, self.tokenizer.eos_token_id]
        old, first_entropy = scores(self.policy.model, samples, self.temperature)
        batch = SimpleNamespace(
            mask=padded([[True] * len(sample["completion_ids"]) for sample in samples]),
            is_cut=padded([[sample["completion_ids"][-1] not in ends] for sample in samples]),
            old=old,
            first_entropy=first_entropy,
            reference=scores(self.reference, samples, self.temperature)[0],
        )
        self.assign_advantages(batch, samples)
        return batch

    def is_inert(self, batch):
        """Such samples are trained on here all the same. They differ only in Baton's metrics."""
        a = self.a
        has_other_terms = bool(self.critic or a.entropy or (a.kl and a.kl_in == "loss"))
        has_advantage = (batch.advantages * batch.mask).abs().amax(1, keepdim=True) > 1e-12
        return ~(has_advantage & ~(batch.is_cut & a.mask_cut)) & (not has_other_terms)

    def update_policy(self, samples, batch):
        a = self.a
        logprobs, entropy = scores(self.policy.model, samples, self.temperature)
        losses, clipped = surrogate(logprobs, batch, a)
        kl = kl_estimate((logprobs if a.kl_in == "loss" else batch.old) - batch.reference, a)
        if a.kl_times_ratio:
            kl = kl * (logprobs - batch.old).exp()
        losses = losses + (a.kl * kl if a.kl_in == "loss" else 0) - a.entropy * entropy
        loss = aggregate(losses, batch, a, self.limit)
        is_inert = self.is_inert(batch)
        entropy = torch.where(is_inert, batch.first_entropy, entropy)
        results = {"loss": loss, "grad_norm": self.policy.update(loss), "entropy": entropy[batch.mask]}
        results |= {"inert_fraction": is_inert, "clip_fraction": (clipped & ~is_inert)[batch.mask]}
        return results | ({"kl": kl[batch.mask]} if a.kl else {})

    def update_critic(self, samples, batch):
        values, clip = values_of(self.critic.model, samples), self.job["critic"].get("clip", 0.5)
        plain = (values - batch.returns).square()
        held = (values.clamp(batch.values - clip, batch.values + clip) - batch.returns).square()
        loss = aggregate(plain.maximum(held) / 2, batch, self.a, self.limit)
        return {
            "critic/loss": loss,
            "critic/grad_norm": self.critic.update(loss),
            "critic/clip_fraction": (held > plain)[batch.mask],
        }

    def step(self, samples):
        whole, trainer, results = self.prepare(samples), self.job["trainer"], []
        size = len(samples) // trainer["updates"]
        for first in [*range(0, len(samples), size)] * trainer["epochs"]:
            part = samples[first : first + size]
            width = max(len(sample["completion_ids"]) for sample in part)
            batch = SimpleNamespace(**{k: v[first : first + size, :width] for k, v in vars(whole).items()})
            results.append(self.update_policy(part, batch))
            if self.critic:
                results[-1] |= self.update_critic(part, batch)
        for name in results[0]:
            values = torch.cat([result[name].detach().double().flatten() for result in results])
            self.metrics[name].append(values.mean().item())
