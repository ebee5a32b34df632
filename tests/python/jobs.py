"""Writes small jobs, runs them as a user would, and reads their folders."""

import contextlib
import json
import os
import subprocess
from dataclasses import dataclass
from pathlib import Path

import mpi

ROOT = Path(__file__).resolve().parents[2]
DEVICE = os.environ.get("BATON_TEST_DEVICE", "cpu")
POISON = {"BATON_POISON": "1"}  # memory starts as NaN, so reading what nothing wrote shows

# Its vocabulary has rows to spare beyond the built-in tokenizer's 257.
MODEL = {
    "model_type": "llama",
    "hidden_size": 32,
    "intermediate_size": 48,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "num_key_value_heads": 1,
    "vocab_size": 264,
    "max_position_embeddings": 1024,
}


def write_json(path, value):
    """JSON is also YAML, so this writes job files too."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(value, indent=1))
    return path


def write_rows(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def read_rows(path):
    return [json.loads(line) for line in path.read_bytes().splitlines()]


def steps_logged(folder):
    log = folder / "metrics.jsonl"
    return log.read_bytes().count(b"\n") if log.exists() else 0


def write_small_job(folder, **settings):
    """A job of a few milliseconds a step, whose rewards differ within most groups."""
    write_rows(folder / "train.jsonl", [{"prompt": f"{i} + {i} ="} for i in range(7)])
    job = {
        "model": MODEL,
        "steps": 4,
        "data": {"train": "train.jsonl"},
        "rollout": {"prompts": 3, "group": 4, "max_new_tokens": 4},
        "env": {"rewards": [{"type": "regex", "pattern": "[a-z]"}]},
        "trainer": {"lr": 1e-3, "micro_tokens": 24},
        "log": {"samples": "all"},
    }
    return write_json(folder / "job.yaml", job | settings)


def results_only(metrics):
    """Leaves out what tells how the work was laid out, and how long it took."""
    return [
        {
            name: value
            for name, value in step.items()
            if "time" not in name
            and not name.startswith(("gpu/", "comm/"))
            and name
            not in (
                "tokens_per_second",
                "workers",
                "rollout/preemptions",
                "env/workers",
                "env/replaced",
            )
        }
        for step in metrics
    ]


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@dataclass
class Run:
    folder: Path
    messages: str

    def log(self, name):
        return read_rows(self.folder / f"{name}.jsonl")

    @property
    def metrics(self):
        return self.log("metrics")

    @property
    def samples(self):
        return self.log("samples")

    def series(self, name):
        return [step[name] for step in self.metrics]

    def samples_of(self, step):
        return [sample for sample in self.samples if sample["step"] == step]

    def assert_same_results(self, other):
        assert self.samples == other.samples
        assert results_only(self.metrics) == results_only(other.metrics)


class Baton:
    def __init__(self, build, device=DEVICE):
        self.program = build / "baton"
        self.device = device

    @contextlib.contextmanager
    def start(self, *arguments):
        with subprocess.Popen(
            [self.program, *map(str, arguments)],
            env=os.environ | POISON,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            errors="replace",
        ) as process:
            try:
                yield process
            finally:
                process.terminate()  # unlike a kill, this lets it end its ranks

    def call(self, *arguments, status=0):
        """Returns the standard output and the messages."""
        with self.start(*arguments) as process:
            output, messages = process.communicate(timeout=600)
        assert process.returncode == status, messages
        return output, messages

    def run_arguments(self, job, folder, *overrides):
        return ["run", job, f"output={folder}", f"device={self.device}", "threads=1", *overrides]

    def run(self, job, folder, *overrides, ranks=1, status=0):
        arguments = self.run_arguments(job, folder, f"max_workers={ranks}", *overrides)
        return Run(folder, self.call(*arguments, status=status)[1])

    def run_under_mpirun(self, job, folder, *overrides, ranks, status=0):
        done = mpi.run(ranks, self.program, *self.run_arguments(job, folder, *overrides), env=POISON)
        assert done.returncode == status, done.stderr
        return Run(folder, done.stderr)
