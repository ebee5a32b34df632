#!/usr/bin/env python3
"""What becomes of a job on two CPU ranks when one of them is slowed fourfold. It needs two free cores.

Usage: bench/slow_rank.py [key=value ...]

The rank is paused for three quarters of every 20 ms. The runs show whether sampling keeps the sum of the
ranks' speeds, whether the job moves by itself and gains by it, and whether it declines near its end.
"""

import itertools
import json
import os
import signal
import statistics
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from background_job import ROOT, Job, Row, read_log, running, steps_logged

JOB = ROOT / "configs/bench/cpu.yaml"
SLOWDOWN, PERIOD = 4, 0.02
CORES = sorted(os.sched_getaffinity(0))
FAST_CORE, SLOW_CORE = CORES[:2]
ROUNDS = 24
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
# Every sample is cut and masked, so nothing is trained. The one environment worker is rank 0's, as a slow
# device does not slow its host's rewards.
SAMPLING = ["rollout.prompts=40", "algorithm={kl: 0, mask_cut: true}", "replan=false", "env.workers=1"]
BOTH_SAMPLE = "placement=[{roles: [rollout], ranks: [0, 1]}, {roles: [trainer], ranks: [0]}]"


class Rank:
    """A rank's process, with its worker on one core."""

    def __init__(self, job: Job, rank: int, core: int) -> None:
        pid = job.pid_of(rank)
        os.sched_setaffinity(pid, {core})
        self.job, self.handle = job, os.pidfd_open(pid)

    def send(self, number: int) -> None:
        with suppress(ProcessLookupError):  # its job has ended
            signal.pidfd_send_signal(self.handle, number)

    def crawl(self, to_step: int) -> None:
        """Slows it until its job has done that step, or has ended."""
        os.sched_setaffinity(0, {SLOW_CORE})  # or the kernel would queue the woken rank behind the other
        while self.job.process.poll() is None and steps_logged(self.job.folder) < to_step:
            self.send(signal.SIGSTOP)
            time.sleep(PERIOD * (1 - 1 / SLOWDOWN))
            self.send(signal.SIGCONT)
            time.sleep(PERIOD / SLOWDOWN)
        os.sched_setaffinity(0, CORES)


class Pair(NamedTuple):
    """Two ranks, of one job or of two. They run at once, since two cores may share their units."""

    fast: Rank
    slow: Rank

    def send(self, number: int) -> None:
        for rank in self:
            rank.send(number)

    def take_turn(self, skipped: int, counted: int) -> list[range]:
        """For so many steps of the slow rank's job. Returns the lines of each job's metrics that count."""
        before = [steps_logged(rank.job.folder) for rank in self]
        self.send(signal.SIGCONT)
        self.slow.crawl(before[1] + skipped + counted)
        self.send(signal.SIGSTOP)
        return [
            range(first + skipped, steps_logged(rank.job.folder))
            for rank, first in zip(self, before, strict=True)
        ]


class Run(NamedTuple):
    metrics: list[Row]
    decisions: list[Row]

    def late(self, name: str) -> float:
        return float(statistics.median(row[name] for row in self.metrics[-LATE:]))


@contextmanager
def started(*settings: str) -> Iterator[Job]:
    with (
        tempfile.TemporaryDirectory() as scratch,
        running(JOB, Path(scratch, "run"), *COMMON, *settings, *sys.argv[1:]) as job,
    ):
        yield job


def finish(job: Job) -> None:
    if job.process.wait() != 0:
        raise RuntimeError(f"the job has ended with status {job.process.returncode}")


def learn(steps: int, slow_after: int, *settings: str) -> Run:
    with started(*LEARNING, f"steps={steps}", *settings) as job:
        pair = Pair(Rank(job, 0, FAST_CORE), Rank(job, 1, SLOW_CORE))
        job.await_line(slow_after)
        pair.slow.crawl(steps)
        finish(job)
        return Run(read_log(job.folder, "metrics"), read_log(job.folder, "decisions"))


def show(decisions: list[Row]) -> None:
    for line in decisions:
        cost = f", and took {line['cost']['seconds']:.3f} s" if "cost" in line else ""
        print(
            f"  after step {line['step']}: {line['decision']}, at {line['saving']:.3f} s saved a step for "
            f"{line['horizon']:.0f} steps; priced at {line['price']['seconds']:.3f} s{cost}"
        )


def mean_rollout(job: Job, lines: list[int]) -> float:
    metrics = read_log(job.folder, "metrics")
    return statistics.fmean(metrics[line]["time/rollout"] for line in lines)


def mean_sampling(job: Job, rank: int, lines: list[int]) -> float:
    """The seconds of a rollout for which that rank had work."""
    spans = read_log(job.folder, f"logs/trace/rank-{rank}.phases")
    micros = [length for _, length, track, name, _ in spans if (track, name) == ("device", "rollout")]
    return statistics.fmean(float(micros[line]) for line in lines) / 1e6


def take_turns(apart: Pair, together: Pair) -> list[list[int]]:
    """The lines that count, of the fast job, the slow job and the joint one.

    A virtual core's speed may change by a fifth within seconds, so only short turns can be compared. A pause
    falls into the first step of each turn, and misleads the joint job about its ranks for a few more.
    """
    for pair in (apart, together):
        pair.send(signal.SIGSTOP)
    try:
        rounds = [(*apart.take_turn(1, 1), together.take_turn(4, 6)[0]) for _ in range(ROUNDS)]
    finally:
        for pair in (apart, together):
            pair.send(signal.SIGCONT)
    return [list(itertools.chain(*series)) for series in zip(*rounds[1:], strict=True)]


def report_sampling() -> None:
    with (
        started(*SAMPLING, "max_workers=1") as fast_job,
        started(*SAMPLING, "max_workers=1") as slow_job,
        started(*SAMPLING, BOTH_SAMPLE) as job,
    ):
        apart = Pair(Rank(fast_job, 0, FAST_CORE), Rank(slow_job, 0, SLOW_CORE))
        lines = take_turns(apart, Pair(Rank(job, 0, FAST_CORE), Rank(job, 1, SLOW_CORE)))
        job.stop()  # which writes out its trace
        fast, slow, joint = (1 / seconds for seconds in map(mean_rollout, (fast_job, slow_job, job), lines))
        busy = [mean_sampling(job, rank, lines[-1]) * joint for rank in (0, 1)]
    print(f"rollouts a second: {fast:.2f} and {slow:.2f} apart, and {joint:.2f} in one job", end=", ")
    print(f"which is {joint / (fast + slow):.0%} of their sum")
    print(f"  the ranks have work for {busy[0]:.0%} and {busy[1]:.0%} of a rollout")


def report_moves() -> None:
    steps = 20
    fixed = learn(steps, 4, "replan=false")
    print(f"with replan=false, {len(fixed.decisions)} decisions")
    for slow_after in (4, steps - 4):
        free = learn(steps, slow_after)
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
