#!/usr/bin/env python3
"""Compares what `baton plan` predicts with what `baton run` takes, on 24 jobs of one rank.

Usage: bench/forecasts.py [--device cpu|cuda] [--cpu-time] [key=value ...]

A step's time is the median after the first. Memory is the rank's block, as logs/launches.jsonl has it,
and its peak: resident memory on the CPU, and what nvidia-smi shows on a GPU. On a busy machine,
--cpu-time takes the mean CPU time of a step in its place; that needs `threads=1`.
"""

import argparse
import itertools
import json
import os
import statistics
import subprocess
import tempfile
import time
from collections import defaultdict
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
BATON = Path(os.environ.get("BATON_BUILD", ROOT / "build")) / "baton"
JOB = ROOT / "configs" / "bench" / "cpu.yaml"

# Hidden size, layers, feed-forward width and vocabulary. No job is one that the H100's rates were fitted to.
MODELS = {
    "cpu": [(256, 4, 768, 4096), (384, 6, 1024, 8192), (512, 4, 2048, 2048), (768, 3, 2048, 16384)],
    "cuda": [
        (768, 12, 3072, 49152),
        (1024, 28, 3072, 151936),
        (2048, 16, 8192, 128256),
        (2048, 28, 6144, 151936),
    ],
}
# Prompts, samples of each, prompt tokens and new tokens.
BATCHES = {
    "cpu": [(1, 4, 32, 32), (2, 8, 16, 16), (4, 8, 8, 8), (2, 4, 128, 16), (1, 4, 16, 96), (8, 2, 32, 16)],
    "cuda": [
        (8, 8, 128, 256),
        (16, 8, 512, 512),
        (64, 8, 128, 128),
        (16, 4, 2048, 256),
        (8, 8, 128, 2048),
        (32, 16, 64, 256),
    ],
}


def settings_of(model: tuple[int, ...], batch: tuple[int, ...]) -> list[str]:
    hidden, layers, width, vocabulary = model
    shape = {
        "hidden_size": hidden,
        "num_hidden_layers": layers,
        "intermediate_size": width,
        "vocab_size": vocabulary,
        "num_attention_heads": hidden // 64,
        "num_key_value_heads": 2,
        "max_position_embeddings": 4096,
        "model_type": "llama",
        "tie_word_embeddings": True,
    }
    keys = ["rollout.prompts", "rollout.group", "task.length", "rollout.max_new_tokens"]
    return [f"model={json.dumps(shape)}", *(f"{key}={value}" for key, value in zip(keys, batch, strict=True))]


def read_rows(path: Path) -> list[dict]:
    return [json.loads(line) for line in path.read_text().split("\n")[:-1]] if path.exists() else []


def find_rank(folder: Path) -> int:
    status = subprocess.run([BATON, "status", folder, "--json"], capture_output=True, check=True)
    ranks = json.loads(status.stdout)["ranks"]
    return ranks[0]["pid"] if ranks else 0


def peak_bytes(pid: int, device: str) -> int:
    if device == "cpu":
        lines = Path(f"/proc/{pid}/status").read_text().splitlines()
        return 1024 * sum(int(line.split()[1]) for line in lines if line.startswith("VmHWM"))
    query = ["nvidia-smi", "--id=0", "--query-gpu=memory.used", "--format=csv,noheader,nounits"]
    return int(subprocess.check_output(query)) << 20


def cpu_seconds(pid: int) -> float:
    """Of the rank's first thread, which is its worker."""
    return int(Path(f"/proc/{pid}/schedstat").read_text().split()[0]) / 1e9


def measure(settings: list[str], folder: Path, options: argparse.Namespace) -> tuple[dict[str, float], int]:
    """Returns the seconds of a step and of its phases, and the peak of memory."""
    steps, metrics = 3, folder / "metrics.jsonl"
    command: list[str | Path] = [BATON, "run", JOB, f"output={folder}", "steps=1000", *settings]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as job:
        try:
            pid, marks = 0, dict[int, float]()
            while len(marks) < 2 or max(marks) < min(marks) + steps:
                if job.poll() is not None:
                    raise SystemExit(f"this failed: {' '.join(map(str, command))}")
                done = len(read_rows(metrics))
                if done and not pid:
                    pid, first = find_rank(folder), len(read_rows(metrics))
                elif pid and done > first and done not in marks:
                    marks[done] = cpu_seconds(pid)
                time.sleep(0.005)
            peak = peak_bytes(pid, options.device)
        finally:
            job.terminate()
    if options.cpu_time:
        return {"step": (marks[max(marks)] - marks[min(marks)]) / (max(marks) - min(marks))}, peak
    rows = read_rows(metrics)[1 : max(marks)]
    phases = ["step", "rollout", "reference", "train"]
    return {phase: statistics.median(row[f"time/{phase}"] for row in rows) for phase in phases}, peak


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--device", choices=list(MODELS), default="cpu")
    parser.add_argument("--cpu-time", action="store_true")
    parser.add_argument("overrides", nargs="*")
    options = parser.parse_args()
    errors: dict[str, list[float]] = defaultdict(list)
    for model, batch in itertools.product(MODELS[options.device], BATCHES[options.device]):
        settings = [
            f"device={options.device}",
            "max_workers=1",
            *settings_of(model, batch),
            *options.overrides,
        ]
        plan = json.loads(subprocess.check_output([BATON, "plan", JOB, "--json", *settings]))
        with tempfile.TemporaryDirectory() as scratch:
            seconds, peak = measure(settings, Path(scratch, "run"), options)
            block = read_rows(Path(scratch, "run/logs/launches.jsonl"))[0]["trainer"]["device_bytes"]
        for phase, taken in seconds.items():
            errors[phase].append(plan[f"time/{phase}"] / taken - 1)
        errors["block"].append(plan["memory"]["device_bytes"] / block - 1)
        errors["peak"].append(plan["memory"]["peak_bytes"] / peak - 1)
        print(
            model,
            batch,
            f"{seconds['step']:.3f} s",
            *(f"{name} {found[-1]:+.1%}" for name, found in errors.items()),
            flush=True,
        )
    for name, found in errors.items():
        mean = statistics.mean(map(abs, found))
        print(f"{name}: off by {mean:.1%} on average, from {min(found):+.1%} to {max(found):+.1%}")


if __name__ == "__main__":
    main()
