#!/usr/bin/env python3
"""What becomes of a job on two CPU ranks when one of them is slowed fourfold. It needs two free cores.

Usage: bench/slow_rank.py [key=value ...]

The rank is paused for three quarters of every 20 ms. The runs show whether sampling keeps the sum of the
ranks' speeds, whether the job moves by itself and gains by it, and whether it declines near its end.
"""

import json
import os
import signal
import statistics
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from background_job import ROOT, Job, Row, read_log, running

JOB = ROOT / "configs/bench/cpu.yaml"
SLOWDOWN, PERIOD = 4, 0.02
CORES = sorted(os.sched_getaffinity(0))
LATE = 5  # the last steps of a run, by when it has settled
MODEL = {
    "model_type": "llama",
    "hidden_size": 512,
    "num_hidden_layers": 4,
    "intermediate_size": 1536,
    "num_attention_heads": 8,
    "vocab_size": 1024,
}
COMMON = [
    f"model={json.dumps(MODEL)}",
    "threads=1",
    "task.length=8",
    "rollout.max_new_tokens=8",
    "rollout.group=4",
]
LEARNING = ["max_workers=2", "rollout.prompts=8", "rollout.group=2", "trainer.micro_tokens=96"]
# Every sample is cut and masked, so nothing is trained.
SAMPLING = ["rollout.prompts=40", "algorithm={kl: 0, mask_cut: true}", "replan=false"]


def throttle(job: Job, after: int) -> None:
    """Its last rank, from that step to the job's end."""
    pids = [rank["pid"] for rank in job.await_step(0)["ranks"]]
    # This process wakes the rank, which the kernel would then queue behind the other.
    for pid, core in [(pids[0], CORES[0]), (pids[-1], CORES[1]), (0, CORES[1])]:
        os.sched_setaffinity(pid, {core})
    rank = os.pidfd_open(pids[-1])
    job.await_line(after)
    try:
        while job.process.poll() is None:
            try:
                signal.pidfd_send_signal(rank, signal.SIGSTOP)
                time.sleep(PERIOD * (1 - 1 / SLOWDOWN))
            finally:
                signal.pidfd_send_signal(rank, signal.SIGCONT)
            time.sleep(PERIOD / SLOWDOWN)
    except ProcessLookupError:  # it has ended
        pass
    os.close(rank)
    os.sched_setaffinity(0, CORES)


class Run(NamedTuple):
    metrics: list[Row]
    decisions: list[Row]

    def late(self, name: str, steps: int = LATE) -> float:
        return float(statistics.median(row[name] for row in self.metrics[-steps:]))


@contextmanager
def started(*settings: str) -> Iterator[Job]:
    with (
        tempfile.TemporaryDirectory() as scratch,
        running(JOB, Path(scratch, "run"), *COMMON, *settings, *sys.argv[1:]) as job,
    ):
        yield job


def run(*settings: str, slow_after: int = 0) -> Run:
    with started(*settings) as job:
        if slow_after:
            throttle(job, slow_after)
        if job.process.wait() != 0:
            raise RuntimeError(f"the job has ended with status {job.process.returncode}")
        return Run(read_log(job.folder, "metrics"), read_log(job.folder, "decisions"))


def show(decisions: list[Row]) -> None:
    for line in decisions:
        cost = f", and took {line['cost']['seconds']:.3f} s" if "cost" in line else ""
        print(
            f"  after step {line['step']}: {line['decision']}, at {line['saving']:.3f} s saved a step for "
            f"{line['horizon']:.0f} steps; priced at {line['price']['seconds']:.3f} s{cost}"
        )


def speeds_apart() -> tuple[float, float]:
    """Rollouts a second, of two jobs of one rank. They run at once, since two cores may share their units."""
    with started(*SAMPLING, "max_workers=1") as job:
        os.sched_setaffinity(job.pid_of(0), {CORES[0]})
        slow = run(*SAMPLING, "max_workers=1", f"steps={1 + LATE}", slow_after=1)
        meanwhile = read_log(job.folder, "metrics")[2:]
    return 1 / statistics.median(row["time/rollout"] for row in meanwhile), 1 / slow.late("time/rollout")


def report_sampling() -> None:
    pools = "placement=[{roles: [rollout], ranks: [0, 1]}, {roles: [trainer], ranks: [0]}]"
    fast, slow = speeds_apart()
    joint = 1 / run(*SAMPLING, pools, "steps=40", slow_after=1).late("time/rollout", 30)
    print(f"rollouts a second: {fast:.2f} and {slow:.2f} apart, and {joint:.2f} in one job", end=", ")
    print(f"which is {joint / (fast + slow):.0%} of their sum")


def report_moves() -> None:
    steps = 20
    fixed = run(*LEARNING, f"steps={steps}", "replan=false", slow_after=4)
    print(f"with replan=false, {len(fixed.decisions)} decisions")
    for slow_after in (4, steps - 4):
        free = run(*LEARNING, f"steps={steps}", slow_after=slow_after)
        same = [row["weights_hash"] for row in free.metrics] == [row["weights_hash"] for row in fixed.metrics]
        print(f"slowed after step {slow_after} of {steps}, with {'the same' if same else 'OTHER'} weights:")
        show(free.decisions)
        if slow_after == 4:
            moved, unmoved = free.late("time/step"), fixed.late("time/step")
            print(f"  a step takes {moved:.3f} s, against {unmoved:.3f} s with no move")


def main() -> None:
    report_sampling()
    report_moves()


if __name__ == "__main__":
    main()
