#!/usr/bin/env python3
"""One shard of a model alone on the device, in training and in decoding, beside its floors and its forecast.

A workload is a job in configs/bench/, such as `32b`; `trainer.tp` and `workers` give the layout. Nothing is
sent, so the times leave out the links. One floor is at the device's peak rates, and the other at the 798
TFLOP/s and 3.0 TB/s that an H100 reaches.
"""

import argparse
import json
import re
import subprocess
import tempfile
from collections import defaultdict
from contextlib import nullcontext
from pathlib import Path

from background_job import BUILD, ROOT, Row
from kernel_table import Kernel, read_kernels, recording


def time_shard(job: Path, overrides: list[str]) -> list[Row]:
    lines = subprocess.check_output([BUILD / "bench_shard", job, *overrides], text=True).splitlines()
    return [json.loads(line) for line in lines]


def show(row: Row) -> None:
    seconds = (row["ended"] - row["began"]) / row["repeats"]
    others = (row[key] for key in ("floor", "burst_floor", "forecast"))
    beside = (f"{1e3 * other:9.3f} {seconds / other:5.2f}" if other else " " * 15 for other in others)
    print(f"  {row['name']:46} {1e3 * seconds:9.3f}", *beside, flush=True)


def show_kernels(kernels: list[Kernel], row: Row) -> None:
    """In the order of their first launches. One kernel serves GEMMs of several shapes, which their
    neighbours tell apart."""
    timed = [kernel for kernel in kernels if row["began"] <= kernel.end / 1e9 <= row["ended"]]
    times: dict[tuple[str, ...], list[float]] = defaultdict(list)
    for before, kernel, after in zip(timed, timed[1:], timed[2:], strict=False):
        times[kernel.name, before.name, after.name].append((kernel.end - max(kernel.start, before.end)) / 1e3)
    total = sum(map(sum, times.values()))
    print(f"  {row['name']}: kernels run for {total / 1e3 / row['repeats']:.3f} ms")
    for (name, *_), each in times.items():
        if sum(each) > 0.002 * total:
            words = re.sub(r"^_Z.*?(?=\d[a-z_]+_kernel)\d", "", name)[:90]
            launches, mean = len(each) / row["repeats"], sum(each) / len(each)
            print(f"    {sum(each) / total:6.1%} {launches:6.0f} x {mean:8.1f} us  {words}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="+", metavar="WORKLOAD|key=value")
    parser.add_argument("--kernels", action="store_true", help="record each kernel, which slows the host")
    options = parser.parse_intermixed_args()
    overrides = [word for word in options.words if "=" in word]
    for workload in (word for word in options.words if "=" not in word):
        job = ROOT / "configs" / "bench" / f"{workload}.yaml"
        with tempfile.NamedTemporaryFile() as times:
            with recording(Path(times.name)) if options.kernels else nullcontext():
                rows = time_shard(job, overrides)
            kernels = read_kernels(Path(times.name))
        columns = (f"{name:>9} ratio" for name in ("floor", "in burst", "forecast"))
        print(f"{' '.join([workload, *overrides])[:48]:48} {'ms':>9}", *columns)
        for row in rows:
            show(row)
        for row in rows if kernels else []:
            show_kernels(kernels, row)


if __name__ == "__main__":
    main()
