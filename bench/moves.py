#!/usr/bin/env python3
"""The planner's price for each of some live rescales, beside the time that it took.

A workload is a job in configs/bench/, which runs with a tiny batch. Each move is the first of its run, so no
earlier one has corrected the price. The time is split at the transfer of the state, by rank 0's trace. Ranks
that share one GPU have no planner, and so no price.
"""

import argparse
import json
import os
import shlex
import tempfile
from pathlib import Path

from background_job import ROOT, read_log, running

SETTINGS = [
    *["placement=colocated", "max_workers=2", "max_tp=1", "threads=1", "replan=false", "task.length=8"],
    *["rollout.prompts=2", "rollout.group=2", "rollout.max_new_tokens=2"],
]
# The workers at the start, and the options of `baton rescale`.
MOVES = ["1 --workers=2", "2 --workers=1", "2 --shard-weights=true"]
PARTS = ["memory", "transfer", "host", "group", "refresh"]


def spans_of(folder: Path, track: str, name: str) -> list[tuple[float, float]]:
    lines = (folder / "logs/trace/rank-0.phases.jsonl").read_text().splitlines()
    return [(span[0] / 1e6, span[1] / 1e6) for span in map(json.loads, lines) if span[2:4] == [track, name]]


def report(folder: Path, move: str) -> None:
    ((began, seconds),) = spans_of(folder, "device", "rescale")
    ((sending, sent),) = spans_of(folder, "transfer", "state")
    before = sending - began
    print(f"{move}: {seconds:.2f} s: {before:.2f} before the state's transfer, and {sent:.2f} in it")
    for price in (decision["price"] for decision in read_log(folder, "decisions")):
        parts = ", ".join(f"{price[f'{part}_seconds']:.2f} {part}" for part in PARTS)
        print(f"  priced at {price['seconds']:.2f} s, or {price['seconds'] / seconds:.2f} of that: {parts}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workload")
    parser.add_argument("overrides", nargs="*", metavar="key=value")
    parser.add_argument(
        "--move", action="append", help=f"as in '{MOVES[0]}'; without it, {len(MOVES)} are made"
    )
    options = parser.parse_intermixed_args()
    job = ROOT / "configs" / "bench" / f"{options.workload}.yaml"
    for move in options.move or MOVES:
        workers, *rescale = shlex.split(move)
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(scratch, "run")
            with running(job, folder, *SETTINGS, f"workers={workers}", *options.overrides) as live:
                live.await_step(1)
                live.call("rescale", *rescale)
                while not spans_of(folder, "device", "rescale"):
                    live.await_step(live.status()["step"] + 1)
                report(folder, move)
    print(f"load average {os.getloadavg()[0]:.1f}")


if __name__ == "__main__":
    main()
