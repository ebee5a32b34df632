#!/usr/bin/env python3
"""Prints every step's `weights_hash` for a set of small jobs, to show that a change keeps their bits.

Usage: bench/hashes.py [key=value ...]      such as: bench/hashes.py device=cuda

    diff <(BATON_BUILD=../released/build bench/hashes.py) <(bench/hashes.py)
"""

import sys
import tempfile
from pathlib import Path

from algorithms import NAMES
from background_job import ROOT, read_log, running
from finished_job import finish

CONFIGS = ROOT / "configs"
STEPS = 3
SHORT = ["rollout.prompts=8", "eval.prompts=0", "threads=1", "log.serve=false"]
TP_2 = ["workers=2", "trainer.tp=2", "rollout.tp=2"]
VARIANTS = {
    "lora": ["lora.rank=4"],
    "qwen2 at TP 2": ["model.model_type=qwen2", "model.num_key_value_heads=1", *TP_2],
    "qwen3 at TP 2": ["model.model_type=qwen3", "model.head_dim=16", "trainer.recompute=true", *TP_2],
    "lora at TP 2": ["lora.rank=4", "trainer.recompute=true", *TP_2],
    "split": ["workers=2", "placement=split", "trainer.moments=8bit"],
}


def report(name: str, folder: Path) -> None:
    print(f"{name:14}", *(step["weights_hash"] for step in read_log(folder, "metrics")[:STEPS]), flush=True)


def report_rescale(job: Path, folder: Path, overrides: list[str]) -> None:
    """Timing decides when the rescale happens, so this gives a step that is sure to come after it."""
    step = 150
    with running(job, folder, *overrides, "max_workers=2", "workers=1") as live:
        live.await_step(1)
        live.call("rescale", "--workers", "2", "--trainer-tp", "2")
        live.await_line(step)
    steps = read_log(folder, "metrics")
    if steps[step - 1]["trainer/tp"] != 2:
        sys.exit(f"the rescale came after step {step}")
    print(f"{'rescale':14} {steps[step - 1]['weights_hash']}")


def main() -> None:
    overrides = [*SHORT, *sys.argv[1:]]
    grpo = CONFIGS / "algorithms/grpo.yaml"
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        jobs: dict[str, tuple[Path, list[str]]] = {
            name: (CONFIGS / f"algorithms/{name}.yaml", []) for name in NAMES
        }
        jobs["distill"][1].append(f"teacher.model={folder / 'sft/model'}")
        jobs["tools"] = (CONFIGS / "lookup.yaml", [])
        jobs |= {name: (grpo, settings) for name, settings in VARIANTS.items()}
        for name, (job, settings) in jobs.items():
            report(name, finish(job, folder / name, f"steps={STEPS}", *overrides, *settings))
        report_rescale(
            grpo, folder / "rescale", [*overrides, "rollout.prompts=64", "trainer.schedule=constant"]
        )


if __name__ == "__main__":
    main()
