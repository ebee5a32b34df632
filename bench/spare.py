#!/usr/bin/env python3
"""The CPU time that a spare rank takes while its job trains: bench/spare.py [key=value ...]

It counts the rank's threads, its sentinel and its children. The job's one environment worker is on rank 0.
"""

import os
import sys
import tempfile
import time
from pathlib import Path

from background_job import ROOT, family, running, stat_field

SECONDS = 30
PARENT, USER_TICKS, SYSTEM_TICKS = 4, 14, 15


def cpu_seconds(rank: int) -> float:
    processes = family(stat_field(rank, PARENT))
    ticks = sum(stat_field(pid, field) for pid in processes for field in (USER_TICKS, SYSTEM_TICKS))
    return ticks / os.sysconf("SC_CLK_TCK")


def main() -> None:
    settings = ["max_workers=3", "workers=2", "env.workers=1", "threads=1", *sys.argv[1:]]
    with (
        tempfile.TemporaryDirectory() as scratch,
        running(ROOT / "configs/quickstart.yaml", Path(scratch, "run"), *settings) as job,
    ):
        job.await_step(1)
        job.call("rescale", "--workers=1")
        ranks = job.status()["ranks"]
        spares = {"released by a rescale": ranks[1]["pid"], "never used": ranks[2]["pid"]}
        before = {name: cpu_seconds(pid) for name, pid in spares.items()}
        time.sleep(SECONDS)
        for name, pid in spares.items():
            print(f"a spare that was {name}: {(cpu_seconds(pid) - before[name]) / SECONDS:.2%} of a core")


if __name__ == "__main__":
    main()
