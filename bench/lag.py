#!/usr/bin/env python3
"""Tokens trained a second with and without a lag, on the same devices.

Usage: bench/lag.py [JOB.yaml [key=value ...]]

Each job trains on samples of the same lengths, and all of its steps count. The gain is that of the best
placement with a lag over the best without.
"""

import sys
from pathlib import Path

from background_job import ROOT
from finished_job import steps_of

CPU_PLACEMENTS = {
    "one rank": ["max_workers=1"],
    "two ranks, colocated": ["max_workers=2", "workers=2", "placement=colocated"],
    "two ranks, split": ["max_workers=2", "workers=2", "placement=split"],
}


def tokens_per_second(job: Path, lag: int, overrides: list[str]) -> float:
    steps = steps_of(job, f"rollout.max_lag={lag}", *overrides)
    oldest = max(step.get("rollout/lag", 0) for step in steps)
    if oldest > lag:
        sys.exit(f"a token was {oldest} steps old, with max_lag {lag}")
    return float(sum(step["tokens"] for step in steps) / sum(step["time/step"] for step in steps))


def main() -> None:
    job = Path(sys.argv[1]) if len(sys.argv) > 1 else ROOT / "configs/bench/cpu-tail.yaml"
    placements = {"the job's own": sys.argv[2:]} if len(sys.argv) > 1 else CPU_PLACEMENTS
    print(f"{'placement':22} {'max_lag 0':>10} {'max_lag 1':>10}")
    rates = []
    for name, overrides in placements.items():
        rates.append([tokens_per_second(job, lag, overrides) for lag in (0, 1)])
        print(f"{name:22} {rates[-1][0]:10.0f} {rates[-1][1]:10.0f}", flush=True)
    without, with_lag = map(max, zip(*rates, strict=True))
    print(f"gain: {with_lag / without:.2f}")


if __name__ == "__main__":
    main()
