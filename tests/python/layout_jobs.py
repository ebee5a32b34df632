"""A small job in which every kind of shard is awkward, and what must hold between two of its runs."""

import json

from jobs import write_small_job
from tiny_models import write_model

STEPS = 3


def write_awkward_job(folder, family="qwen3", **model_keys):
    """By default the model has 4 heads, 2 KV heads, q and k norms and a prime vocabulary."""
    keys = {"vocab_size": 709, "eos_token_id": list(range(300, 360))} | model_keys  # lengths vary
    return write_small_job(
        folder,
        model=str(write_model(folder / "source", family, **keys)),
        steps=STEPS,
        rollout={"prompts": 5, "group": 4, "max_new_tokens": 8, "top_p": 0.9, "temperature": 0.8},
        env={"rewards": [{"type": "regex", "pattern": "^[^a-m]{2}"}]},
        algorithm={"kl": 0.1},
        trainer={"lr": 1e-3, "micro_tokens": 40},
        export={"dtype": "fp32"},
    )


def layout(rollout_tp, trainer_tp, placement="colocated"):
    return f"rollout.tp={rollout_tp}", f"trainer.tp={trainer_tp}", f"placement={placement}"


def pools(**ranks):
    """A placement. Roles that share a pool are joined by underscores."""
    return json.dumps([{"roles": roles.split("_"), "ranks": each} for roles, each in ranks.items()])


def assert_on_policy(run):
    """The weights move at every step, so a sampler with any stale weight or prefix would show a gap."""
    assert len(set(run.series("weights_hash"))) == STEPS
    assert run.series("logprob_gap/max") == [0] * STEPS


def assert_same_training(run, other):
    assert_on_policy(run)
    assert run.samples_of(1) == other.samples_of(1)
    for name in ("grad_norm", "weights_hash", "loss", "kl", "entropy"):
        assert run.series(name) == other.series(name), name
    assert run.samples == other.samples
