"""Small jobs for every algorithm, over models that transformers loads too."""

from jobs import write_json, write_rows
from safetensors.torch import load_file
from tiny_models import write_model

PROMPTS, GROUP, NEW_TOKENS = 4, 4, 10
# With many end tokens lengths vary, and some samples are cut.
POLICY = {"vocab_size": 709, "eos_token_id": list(range(300, 390)), "num_hidden_layers": 1}
REWARDS = [{"type": "regex", "pattern": "^[^a-m]{2}"}, {"type": "regex", "pattern": "[n-z]$", "weight": 0.3}]


def merged(base, changes):
    both = {key: merged(base[key], changes[key]) for key in changes if isinstance(base.get(key), dict)}
    return base | changes | both


class Workshop:
    """Writes the models once. The teacher and the judge differ from the policy in family and size."""

    def __init__(self, folder):
        self.policy = str(write_model(folder / "policy", "qwen3", **POLICY))
        self.teacher = str(write_model(folder / "teacher", "llama", **POLICY | {"vocab_size": 712}))
        self.judge = str(write_model(folder / "judge", "llama_tied", classifier=True, num_hidden_layers=1))
        rows = [
            {"prompt": "def write(path): " * (1 + i % 3) + str(i), "completion": " return" + "_xyz"[: i % 4]}
            for i in range(12)
        ]
        self.rows = str(write_rows(folder / "train.jsonl", rows))

    def job(self, name, **changes):
        job = {
            "model": self.policy,
            "steps": 2,
            "data": {"train": self.rows},
            "env": {"rewards": REWARDS},
            "rollout": {"prompts": PROMPTS, "group": GROUP, "max_new_tokens": NEW_TOKENS, "temperature": 0.8},
            "algorithm": {"name": name},
            # Without momentum or clipping, a checkpoint's first moment is the last update's gradient. The
            # large epsilon keeps Adam from magnifying the rounding of gradients near 0.
            "trainer": {"lr": 4e-3, "beta1": 0, "clip_norm": 0, "epsilon": 1e-3, "weight_decay": 0}
            | {"updates": 1, "epochs": 2, "micro_tokens": 64},
            "log": {"samples": "all"},
            "export": {"dtype": "none"},
        }
        needs = {
            # In a second pass, its narrow limits would clip every sample.
            "gspo": {"trainer": {"updates": 2, "epochs": 1}},
            "ppo": {"critic": {"lr": 4e-3}},
            "distill": {"teacher": {"model": self.teacher}},
            "sft": {"rollout": {"group": 1, "temperature": 1}},
        }
        return merged(merged(job, needs.get(name, {})), changes)


def run_job(baton, folder, job, *overrides, **keys):
    return baton.run(write_json(folder / "job.json", job), folder / "run", *overrides, **keys)


def last_gradient(run, prefix=""):
    return load_file(
        run.folder / "checkpoints" / f"step-{len(run.metrics)}" / f"{prefix}first_moment.safetensors"
    )
