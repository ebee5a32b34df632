#!/usr/bin/env python3
"""Whether a long run with rescales holds on to anything: bench/endurance.py [key=value ...]

A tiny job does 5,000 steps or a few more, with checkpoints and evaluations. It goes round five layouts, and
its processes are counted together each time it is back in the first.
"""

import mmap
import os
import sys
import tempfile
from pathlib import Path

from background_job import ROOT, family, running, stat_field

STEPS, STEPS_IN_LAYOUT = 5000, 50
THREADS, RESIDENT_PAGES = 20, 24
SETTINGS = [
    "max_workers=4",
    "workers=1",
    "placement=colocated",
    "max_tp=2",
    "threads=1",
    "model={model_type: llama, hidden_size: 32, intermediate_size: 48, num_hidden_layers: 1,"
    " num_attention_heads: 2, vocab_size: 264}",
    "rollout.prompts=3",
    "rollout.group=4",
    "algorithm.kl=0.1",
    "checkpoint.every=20",
    "eval.every=100",
    "eval.prompts=4",
]
OPTIONS = ["--workers", "--rollout-tp", "--trainer-tp", "--env-workers"]
LAYOUTS = [(2, 1, 2, 1), (4, 2, 1, 3), (3, 1, 1, 2), (2, 2, 2, 4), (1, 1, 1, 2)]


def holdings(supervisor: int) -> str:
    processes = family(supervisor)
    megabytes = sum(stat_field(pid, RESIDENT_PAGES) for pid in processes) * mmap.PAGESIZE / 1e6
    files = sum(len(os.listdir(f"/proc/{pid}/fd")) for pid in processes)
    mappings = sum(Path(f"/proc/{pid}/maps").read_text().count("\n") for pid in processes)
    threads = sum(stat_field(pid, THREADS) for pid in processes)
    return f"{megabytes:11.1f} {files:10} {mappings:8} {threads:7} {len(processes):9}"


def main() -> None:
    with (
        tempfile.TemporaryDirectory() as scratch,
        running(ROOT / "configs/quickstart.yaml", Path(scratch, "run"), *SETTINGS, *sys.argv[1:]) as job,
    ):
        print(" step rescales resident MB open files mappings threads processes")
        step, rescales = job.await_step(1)["step"], 0
        while step < STEPS:
            for layout in LAYOUTS:
                job.call("rescale", *(f"{name}={count}" for name, count in zip(OPTIONS, layout, strict=True)))
                step = job.await_step(job.status()["step"] + STEPS_IN_LAYOUT)["step"]
                rescales += 1
            print(f"{step:5} {rescales:8} {holdings(job.process.pid)}", flush=True)


if __name__ == "__main__":
    main()
