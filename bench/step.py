#!/usr/bin/env python3
"""Each phase of a workload's step, beside its floor.

Usage: bench/step.py WORKLOAD... [key=value ...]      A workload is a job in configs/bench/, such as `main`.

Times are medians over the steps after the first. A floor counts matrix products, attention and the reading
of weights and keys at the device's peak rates, and is left out where those are unknown.
"""

import sys
from statistics import median

from background_job import ROOT
from finished_job import Step, steps_of

PHASES = ["rollout", "reference", "train", "sync"]


def median_of(steps: list[Step], name: str) -> float:
    return float(median(step.get(name) or 0 for step in steps))


def show(name: str, seconds: float, floor: float) -> None:
    print(f"  {name:10} {seconds:8.3f} s" + (f" {floor:8.3f} s {seconds / floor:8.2f}" if floor else ""))


def report(workload: str, steps: list[Step]) -> None:
    print(f"{workload:12} {'time':>10} {'floor':>10} {'ratio':>8}")
    floors = [median_of(steps, f"time/floor/{phase}") for phase in PHASES]
    for phase, floor in zip(PHASES, floors, strict=True):
        show(phase, median_of(steps, f"time/{phase}"), floor)
    show("step", median_of(steps, "time/step"), sum(floors))
    gap = max(step["logprob_gap/max"] for step in steps)
    print(f"  {median_of(steps, 'tokens_per_second'):.0f} tokens a second, sampler gap {gap:g}", flush=True)


def main() -> None:
    overrides = [word for word in sys.argv[1:] if "=" in word]
    workloads = [word for word in sys.argv[1:] if "=" not in word]
    if not workloads:
        sys.exit(__doc__)
    for workload in workloads:
        steps = steps_of(ROOT / "configs" / "bench" / f"{workload}.yaml", *overrides)
        if len(steps) < 2:
            sys.exit("the first step does not count, so it takes two or more")
        report(workload, steps[1:])


if __name__ == "__main__":
    main()
