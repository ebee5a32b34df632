"""Whatever befalls a job, and whenever, it has an undisturbed run's weights at every step.

BATON_CHAOS_SEEDS and BATON_CHAOS_FAULTS (for each seed) ask for a longer run. `-s` shows what was done.
"""

import collections
import os
import random
import signal
import time

import pytest
from live_jobs import (
    LiveJob,
    is_alive,
    parent_of,
    pause_when,
    phase_reader,
    read_proc,
    send,
    short_timeout,
    wait_until,
    write_live_job,
)

SEEDS = int(os.environ.get("BATON_CHAOS_SEEDS", 4 if os.environ.get("BATON_TEST_LONG") else 1))
FAULTS = int(os.environ.get("BATON_CHAOS_FAULTS", 5))
# Every sample takes several slices. A rare, huge reward makes the gradient leap, so updates are repeated.
TRAINING = [
    "trainer.micro_tokens=4",
    "algorithm.advantage_scale=none",
    "env.rewards=[{type: regex, pattern: '[a-z]'}, {type: regex, pattern: '^[0-5]', name: big, weight: 1e6}]",
]
FIRST_LAYOUT = ["rollout.tp=2", "trainer.tp=1", "trainer.cp=2", "trainer.shard_weights=true"]


class Chaos:
    """Each fault finds the job running, and returns what it has done."""

    def __init__(self, live, seed):
        self.live, self.random = live, random.Random(seed)

    def layout(self):
        workers = self.random.choice([1, 2, 2, 3, 4, 4])
        rollout_tp, trainer_tp = (
            self.random.choice([tp for tp in (1, 2, 4) if workers % tp == 0]) for _ in range(2)
        )
        replicas = workers // trainer_tp
        choices = {
            "workers": workers,
            "rollout-tp": rollout_tp,
            "trainer-tp": trainer_tp,
            "trainer-cp": self.random.choice([cp for cp in range(1, 5) if replicas % cp == 0]),
            "shard-weights": self.random.choice(["true", "false"]),
            "env-workers": self.random.randint(1, 3),
        }
        return [f"--{option}={value}" for option, value in choices.items()]

    def victim(self, status, among):
        return status["ranks"][self.random.choice([0, self.random.randrange(among)])]

    def harm(self, rank, moment):
        """The rank is paused. It is killed, left so, or let go on."""
        harm = self.random.choice(["kill", "kill", "kill", "pause", "short pause"])
        if harm == "short pause":
            time.sleep(self.random.uniform(0, 0.5))
            send(rank["pid"], signal.SIGCONT)
        else:
            send(rank["pid"], signal.SIGKILL if harm == "kill" else signal.SIGSTOP)
            wait_until(lambda: not is_alive(rank["pid"]), "the rank's end")
        return f"{harm} of {'rank 0' if rank['rank'] == 0 else 'another rank'} {moment}"

    def rescale(self, status):
        output, _ = self.live.call("rescale", *self.layout())
        return "rescale by a new launch" if "new launch" in output else "live rescale"

    def at_any_moment(self, status):
        rank = self.victim(status, len(status["ranks"]))  # spares too
        send(rank["pid"], signal.SIGSTOP)
        return self.harm(rank, "at any moment")

    def in_sync(self, status):
        rank = self.victim(status, status["workers"])
        with phase_reader(rank["pid"]) as phase:
            return pause_when(rank["pid"], lambda: phase() == "sync") and self.harm(rank, "in a sync")

    def in_save(self, status):
        rank = self.victim(status, status["workers"])
        checkpoints = self.live.folder / "checkpoints"
        is_hit = pause_when(rank["pid"], lambda: any(checkpoints.glob("*.partial")))
        return is_hit and self.harm(rank, "in a save")

    def in_rescale(self, status):
        rank = self.victim(status, len(status["ranks"]))
        rescale = self.live.baton.start("rescale", self.live.folder, *self.layout())
        with phase_reader(rank["pid"]) as phase, rescale as command:
            is_hit = pause_when(rank["pid"], lambda: phase() == "rescale", lambda: command.poll() is not None)
            done = is_hit and self.harm(rank, "in a rescale")
            _, messages = command.communicate(timeout=180)
        assert command.returncode == 0 or (command.returncode == 1 and is_hit), messages
        return done

    def in_start_up(self, status):
        old = set(self.live.processes())
        send(status["ranks"][0]["pid"], signal.SIGKILL)

        def new_ranks():
            fresh = set(self.live.processes()) - old
            return sorted(pid for pid in fresh if b"OMPI_COMM_WORLD_RANK" in read_proc(pid, "environ"))

        first = wait_until(new_ranks, "the next launch")[0]
        time.sleep(self.random.uniform(0, 0.2))
        send(first, signal.SIGKILL)
        return "kill, and another in the start-up that follows"

    def kill_launcher(self, status):
        name = self.random.choice(["mpirun", "the launcher", "a sentinel"])
        mpirun, rank = self.live.mpirun(), status["ranks"][0]["pid"]
        send({"mpirun": mpirun, "the launcher": parent_of(mpirun)}.get(name, parent_of(rank)), signal.SIGKILL)
        wait_until(lambda: not is_alive(rank), "the rank's end")
        return f"kill of {name}"

    def end_and_resume(self, status):
        way = self.random.choice(["SIGKILL", "SIGKILL", "SIGTERM", "SIGUSR1 to mpirun", "baton stop"])
        if way == "baton stop":
            self.live.call("stop")
        elif way.endswith("mpirun"):
            send(self.live.mpirun(), signal.SIGUSR1)
        else:
            send(self.live.process.pid, signal.Signals[way])
        self.live.end(-signal.SIGKILL if way == "SIGKILL" else 75)
        self.live.start()
        return f"{way}, and the same command again"


AIMED = [Chaos.rescale, Chaos.in_sync, Chaos.in_save, Chaos.in_rescale]
OTHERS = [Chaos.at_any_moment, Chaos.in_start_up, Chaos.kill_launcher, Chaos.end_and_resume, Chaos.rescale]


def schedule(seed):
    """Even a short one has each of the aimed faults."""
    chance = random.Random(f"schedule {seed}")
    faults = [*AIMED, *(chance.choice(AIMED + OTHERS * 2) for _ in range(FAULTS - len(AIMED)))]
    return chance.sample(faults, len(faults))


@pytest.mark.parametrize("seed", range(SEEDS))
def test_a_job_survives_chaos_without_changing_a_bit(baton, tmp_path, seed):
    settings = ["max_workers=2", f"timeout={short_timeout()}", "max_restarts=20"]
    job = write_live_job(tmp_path, num_attention_heads=4, num_key_value_heads=2)
    with LiveJob(baton, job, tmp_path / "run", *settings, *FIRST_LAYOUT, *TRAINING) as live:
        chaos, done = Chaos(live, seed), collections.Counter()
        for fault in schedule(seed):
            what = None
            while not what:  # a rescale may be over before it can be hit
                live.running(after=live.running(after=-1)["step"] + chaos.random.randrange(12))
                what = fault(chaos, live.running())
            done[what] += 1
        live.running(after=live.running()["step"])
        run = live.stop()
        live.assert_undisturbed(*TRAINING)
    assert sum(run.series("repeated_updates")) > 0
    print(f"\nseed {seed}: {len(run.metrics)} steps", *(f"{n} {what}" for what, n in done.items()), sep="\n")
