#!/usr/bin/env python3
"""Each phase of a workload's step, and each kind of kernel, beside its floor and beside other programs.

A workload is a job in configs/bench/, such as `main`. Times are medians over the steps after the first. A
phase's floor counts matrix products, attention and the reading of weights and keys at the device's peak
rates, and is left out where those are unknown.
"""

import argparse
import json
import shlex
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from background_job import ROOT, read_log
from finished_job import Step, finish, steps_of
from kernel_table import kernel_rows, recording

PHASES = ["rollout", "reference", "train", "sync"]


def median_of(steps: list[Step], name: str) -> float:
    return float(median(step.get(name) or 0 for step in steps))


def show(name: str, seconds: float, floor: float, others: list[float | None]) -> None:
    against = f"{floor:8.3f} {seconds / floor:6.2f}" if floor else " " * 15
    beside = (f"{other:8.3f} {other / seconds:6.2f}" if other else " " * 15 for other in others)
    print(f"  {name:42} {seconds:8.3f}", against, *beside)


def run_other(command: str, workload: str) -> Step:
    output = subprocess.check_output(shlex.split(command.replace("{}", workload)), text=True)
    return dict(json.loads(output.splitlines()[-1]))


def run_timed(job: Path, overrides: list[str]) -> tuple[list[Step], list[Step], float]:
    """The steps after the first, the evaluations, and the seconds from the launch to the first step."""
    with tempfile.TemporaryDirectory() as scratch:
        launched = time.time()
        folder = finish(job, Path(scratch, "run"), *overrides)
        trace = folder / "logs/trace/rank-0.phases.jsonl"
        spans = [json.loads(line) for line in trace.read_text().splitlines()] if trace.exists() else []
        starts = [start / 1e6 - launched for start, _, _, name, _ in spans if name == "rollout"]
        return read_log(folder, "metrics")[1:], read_log(folder, "eval"), min(starts, default=float("nan"))


def report_phases(workload: str, steps: list[Step], others: list[Step]) -> None:
    print(
        f"{workload:44} {'seconds':>8} {'floor':>8} {'ratio':>6}",
        *(f"{o.get('peer', ''):>8} {'gain':>6}" for o in others),
    )
    floors = {phase: median_of(steps, f"time/floor/{phase}") for phase in PHASES}
    for phase, floor in (floors | {"step": sum(floors.values())}).items():
        show(phase, median_of(steps, f"time/{phase}"), floor, [other.get(phase) for other in others])
    rate = median_of(steps, "tokens") / median_of(steps, "time/rollout")
    gap = max(step["logprob_gap/max"] for step in steps)
    print(f"  {rate:.0f} tokens a second in the rollout")
    print(f"  sampler gap {gap:g}, weights {steps[0]['weights_hash']} after step 2")


def report_kernels(job: Path, overrides: list[str], step_seconds: float) -> None:
    """Recording slows the host down, so the idle share is of a step of the run without it."""
    with tempfile.NamedTemporaryFile() as times:
        with recording(Path(times.name)):
            step = steps_of(job, *overrides, "steps=2")[-1]
        rows = kernel_rows(Path(times.name), job.read_text(), step)
    for name, seconds, floor in rows:
        show(name, seconds, 0 if overrides else floor, [])
    busy = sum(seconds for _, seconds, _ in rows)
    print(f"  kernels run for {busy:.3f} s; the GPU idles for {1 - busy / step_seconds:.1%} of a step")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="+", metavar="WORKLOAD|key=value")
    parser.add_argument("--kernels", action="store_true", help="run it again, and time each kernel (one GPU)")
    parser.add_argument(
        "--beside",
        action="append",
        default=[],
        metavar="COMMAND",
        help="another program, with {} for the workload. It ends with JSON of `peer` and each phase",
    )
    options = parser.parse_intermixed_args()
    overrides = [word for word in options.words if "=" in word]
    for workload in (word for word in options.words if "=" not in word):
        job = ROOT / "configs" / "bench" / f"{workload}.yaml"
        steps, evaluations, start = run_timed(job, overrides)
        if not steps:
            sys.exit("the first step does not count, so it takes two or more")
        report_phases(workload, steps, [run_other(command, workload) for command in options.beside])
        for evaluation in evaluations:
            print(f"  held-out reward {evaluation['eval/reward/mean']:.4f} after step {evaluation['step']}")
        print(f"  the first step began {start:.1f} s after the launch", flush=True)
        if options.kernels:
            report_kernels(job, overrides, median_of(steps, "time/step"))


if __name__ == "__main__":
    main()
