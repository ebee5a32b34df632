#!/usr/bin/env python3
"""What a step of 65,536 episodes on 256 H100s costs rank 0, beside the planner's forecast for that step.

Usage: bench/controller.py [--tokens N ...] [key=value ...]      such as: data.train=gsm8k/train.jsonl

The real controller runs bench/controller/job.yaml over simulated ranks, and its thread's CPU time is
measured for the median of steps 2 to 4. Two real MPI ranks give the cost of a letter and of a byte, through
shared memory and over TCP on loopback. The step's traffic is charged at those rates to the thread that drives
MPI, and at TCP's to the controller's.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from background_job import BATON, BUILD, ROOT, Row

JOB = ROOT / "bench/controller/job.yaml"
CLUSTER = ROOT / "bench/controller/cluster.yaml"
RANKS = 256
MPI = {
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_pml": "ob1",
    "OMPI_MCA_btl_tcp_if_include": "lo",
    "OMPI_MCA_oob_tcp_if_include": "lo",
}

Rates = dict[str, tuple[float, float]]  # the seconds of a letter and of a byte


def rows_from(*command: object) -> list[Row]:
    words = [str(word) for word in command]
    done = subprocess.run(words, capture_output=True, text=True, check=False, env=os.environ | MPI)
    if done.returncode != 0:
        sys.exit(done.stderr)
    return [json.loads(line) for line in done.stdout.splitlines()]


def measure_post(transport: str) -> Rates:
    small, large, bunch = 300, 200_000, 16
    launch = ["mpirun", "-n", 2, "--oversubscribe", "--bind-to", "none", "--mca", "btl", f"self,{transport}"]
    short, long = (
        rows_from(*launch, BUILD / "bench_post", RANKS, size, bunch, 300)[0] for size in (small, large)
    )
    return {thread: (short[thread], (long[thread] - short[thread]) / (large - small)) for thread in short}


def seconds_of(step: Row) -> float:
    return float(sum(phase["seconds"] for phase in step.values()))


def report(tokens: int, overrides: list[str], rates: Rates) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        job = [JOB, f"output={Path(scratch, 'run')}", f"rollout.max_new_tokens={8192 * -(-tokens // 2048)}"]
        job += overrides
        (plan,) = rows_from(
            BATON, "plan", *job, "--cluster", CLUSTER, "--completion-tokens", tokens, "--json"
        )
        times = [plan[f"time/{phase}"] for phase in ("rollout", "reference", "train")]
        first, *later = rows_from(
            BUILD / "bench_controller", RANKS, tokens, *times, *job, "rollout.tp=1", "trainer.tp=1"
        )
    phases = sorted(later, key=seconds_of)[len(later) // 2]
    step = plan["time/step"]
    print(f"\n{tokens} tokens a completion: a step is forecast at {step:.1f} s")
    print(f"the first step, which waits for its prompts and its memory, takes {seconds_of(first):.2f} s")
    print(f"{'':10} {'letters':>8} {'MB':>7} {'simulated':>12}", *(f"{name:>12}" for name in rates))
    phases["step"] = {key: sum(phase[key] for phase in phases.values()) for key in phases["rollout"]}
    for name, cost in phases.items():
        seconds = [cost["letters"] * letter + cost["bytes"] * byte for letter, byte in rates.values()]
        seconds = [cost["seconds"], cost["seconds"] + seconds[0], *seconds[1:]]
        print(f"{name:10} {cost['letters']:8} {cost['bytes'] / 1e6:7.0f}", *(f"{s:12.2f}" for s in seconds))
    print(f"{'share':27}", *(f"{s / step:12.1%}" for s in seconds))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tokens", type=int, action="append", help="the mean length of a completion")
    parser.add_argument("overrides", nargs="*")
    arguments = parser.parse_args()
    memory, tcp = measure_post("vader"), measure_post("tcp")
    rates = {"controller": tcp["own"], "MPI, memory": memory["pump"], "MPI, TCP": tcp["pump"]}
    for name, (letter, byte) in rates.items():
        print(f"{name}: {1e6 * letter:.1f} us a letter, and {1e9 * byte:.2f} ns a byte")
    for tokens in arguments.tokens or [1000, 4000]:
        report(tokens, arguments.overrides, rates)


if __name__ == "__main__":
    main()
