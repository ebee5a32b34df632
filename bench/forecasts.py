#!/usr/bin/env python3
"""Compares what `baton plan` predicts with what `baton run` takes, on 24 jobs of one rank.

Usage: bench/forecasts.py [--device cpu|cuda] [--fitted] [--steps N] [--cpu-time] [--save FILE]
                          [key=value ...]
       bench/forecasts.py --load FILE [--cpu-time] [--cluster FILE]

A time is the least of the steps after the first, since other work on a machine can only add to it. There are
ten on the CPU, and two on a GPU. Memory is the rank's block, as logs/launches.jsonl has it, and its peak:
resident memory on the CPU, and what nvidia-smi shows on a GPU. Where no core is free, --cpu-time takes a
step's CPU time in its place; that needs `threads=1`.

--save keeps the measurements, after each job. --load compares this build's predictions with them, and runs
no job, so it needs no GPU. It then plans for an H100, unless --cluster describes another device.
"""

import argparse
import itertools
import json
import subprocess
import sys
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from statistics import mean

from background_job import BATON, ROOT, Row, read_log, running, thread_seconds

JOB = ROOT / "configs" / "bench" / "cpu.yaml"
PHASES = ["step", "rollout", "reference", "train"]
STEPS = {"cpu": 10, "cuda": 2}

# Hidden size, layers, feed-forward width, vocabulary, and if not 64 and 2, head size and KV heads.
# The H100's rates were fitted to those of "fitted".
MODELS: dict[str, list[tuple[int, ...]]] = {
    "cpu": [(256, 4, 768, 4096), (384, 6, 1024, 8192), (512, 4, 2048, 2048), (768, 3, 2048, 16384)],
    "cuda": [
        (576, 30, 1536, 49152, 64, 3),
        (1152, 26, 6912, 65536, 64, 6),
        (2048, 24, 5632, 151936, 128, 8),
        (2816, 20, 8960, 100352, 128, 2),
    ],
    "fitted": [
        (960, 32, 2560, 49152, 64, 5),
        (1024, 24, 4096, 100352, 128, 4),
        (1792, 20, 7168, 151936, 64, 4),
        (3072, 24, 8192, 128256, 128, 8),
    ],
}
# Prompts, samples of each, prompt tokens and new tokens.
BATCHES = {
    "cpu": [(1, 4, 32, 32), (2, 8, 16, 16), (4, 8, 8, 8), (2, 4, 128, 16), (1, 4, 16, 96), (8, 2, 32, 16)],
    "cuda": [
        (4, 4, 512, 256),
        (14, 8, 448, 144),
        (44, 8, 96, 96),
        (7, 8, 1024, 160),
        (5, 8, 80, 576),
        (13, 16, 128, 192),
    ],
    "fitted": [
        (6, 4, 384, 224),
        (10, 8, 640, 160),
        (36, 8, 160, 80),
        (5, 8, 1280, 128),
        (3, 16, 64, 512),
        (28, 16, 48, 112),
    ],
}


def settings_of(model: tuple[int, ...], batch: tuple[int, ...]) -> list[str]:
    hidden, layers, width, vocabulary, head, kv_heads = (*model, 64, 2)[:6]
    shape = {
        "hidden_size": hidden,
        "num_hidden_layers": layers,
        "intermediate_size": width,
        "vocab_size": vocabulary,
        "num_attention_heads": hidden // head,
        "num_key_value_heads": kv_heads,
        "max_position_embeddings": 4096,
        "model_type": "llama",
        "tie_word_embeddings": True,
    }
    keys = ["rollout.prompts", "rollout.group", "task.length", "rollout.max_new_tokens"]
    return [f"model={json.dumps(shape)}", *(f"{key}={value}" for key, value in zip(keys, batch, strict=True))]


def peak_bytes(pid: int, device: str) -> int:
    if device == "cpu":
        lines = Path(f"/proc/{pid}/status").read_text().splitlines()
        return 1024 * sum(int(line.split()[1]) for line in lines if line.startswith("VmHWM"))
    query = ["nvidia-smi", "--id=0", "--query-gpu=memory.used", "--format=csv,noheader,nounits"]
    return int(subprocess.check_output(query)) << 20


def measure(settings: list[str], steps: int, device: str) -> Row:
    """The seconds of each step after the first, by phase, and the bytes of memory."""
    with tempfile.TemporaryDirectory() as scratch, running(JOB, Path(scratch, "run"), *settings) as job:
        pid, marks = job.pid_of(0), []
        first = 1 if device == "cuda" else len(read_log(job.folder, "metrics")) + 1  # whose end is to come
        for step in range(first, first + steps + 1):
            job.await_line(step)
            marks.append(thread_seconds(Path(f"/proc/{pid}")))  # its first thread is its worker
        rows = read_log(job.folder, "metrics")[first : first + steps]
        trainer = read_log(job.folder, "logs/launches")[0]["trainer"]
        return {
            "device": trainer["device"],
            "seconds": {phase: [row[f"time/{phase}"] for row in rows] for phase in PHASES},
            "cpu_seconds": [end - start for start, end in itertools.pairwise(marks)],
            "block_bytes": trainer["device_bytes"],
            "peak_bytes": peak_bytes(pid, device),
        }


def measure_all(options: argparse.Namespace) -> Iterator[Row]:
    device, jobs = options.device, []
    which = "fitted" if options.fitted else device
    for model, batch in itertools.product(MODELS[which], BATCHES[which]):
        settings = [f"device={device}", "max_workers=1", *settings_of(model, batch), *options.overrides]
        try:
            found = measure(settings, options.steps or STEPS[device], device)
        except RuntimeError as failure:  # the other jobs are still worth their time
            print(f"{model} {batch} is left out: {failure}", file=sys.stderr)
            continue
        jobs.append({"name": f"{model} {batch}", "settings": settings} | found)
        if options.save:
            options.save.write_text(json.dumps(jobs, indent=1) + "\n")
        yield jobs[-1]


def errors_of(job: Row, options: argparse.Namespace) -> dict[str, float]:
    """Each prediction over its measurement, less 1."""
    cluster = ["--cluster", options.cluster] if options.cluster else []
    plan = json.loads(subprocess.check_output([BATON, "plan", JOB, "--json", *cluster, *job["settings"]]))
    seconds = {"step": job["cpu_seconds"]} if options.cpu_time else job["seconds"]
    return {phase: plan[f"time/{phase}"] / min(taken) - 1 for phase, taken in seconds.items()} | {
        "block": plan["memory"]["device_bytes"] / job["block_bytes"] - 1,
        "peak": plan["memory"]["peak_bytes"] / job["peak_bytes"] - 1,
    }


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--device", choices=list(STEPS), default="cpu")
    parser.add_argument("--fitted", action="store_true", help="the jobs that the H100's rates were fitted to")
    parser.add_argument("--steps", type=int)
    parser.add_argument("--cpu-time", action="store_true")
    parser.add_argument("--cluster", type=Path)
    files = parser.add_mutually_exclusive_group()
    files.add_argument("--save", type=Path)
    files.add_argument("--load", type=Path)
    parser.add_argument("overrides", nargs="*")
    options = parser.parse_args()
    if options.load and (options.overrides or options.steps):
        parser.error("the file of --load has each job's settings and steps")
    return options


def main() -> None:
    options = parse_options()
    errors: dict[str, list[float]] = defaultdict(list)
    for job in json.loads(options.load.read_text()) if options.load else measure_all(options):
        for name, error in errors_of(job, options).items():
            errors[name].append(error)
        latest = (f"{name} {found[-1]:+6.1%}" for name, found in errors.items())
        print(f"{job['name']:44} {min(job['seconds']['step']):6.3f} s", *latest, flush=True)
    for name, found in errors.items():
        low, high = min(found), max(found)
        print(f"{name}: off by {mean(map(abs, found)):.1%} in {len(found)} jobs, {low:+.1%} to {high:+.1%}")


if __name__ == "__main__":
    main()
