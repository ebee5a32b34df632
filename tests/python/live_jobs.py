"""A job that runs in the background while a test gives it commands and does it harm."""

import contextlib
import json
import mmap
import os
import signal
import subprocess
import time
import uuid
from pathlib import Path

import mpi
from jobs import DEVICE, MODEL, POISON, Run, steps_logged, write_small_job

ENDLESS = "steps=1000000"
PATIENCE = 180
ROWS, PROMPTS, GROUP = 7, 3, 4


def write_live_job(folder, **model_keys):
    """It has a reference model, and runs at TP 1 and 2."""
    return write_small_job(
        folder,
        model=MODEL | {"num_hidden_layers": 1} | model_keys,
        placement="colocated",
        algorithm={"kl": 0.1},
        checkpoint={"every": 5},
        sync={"bucket_mb": 1},
    )


def short_timeout():
    """Seconds for the setting `timeout`: few enough to wait for, and more than a healthy rank stalls here."""
    queued = os.getloadavg()[0] / len(os.sched_getaffinity(0))
    return round(max(3 if DEVICE == "cpu" else 15, 1.5 * queued))


def wait_until(condition, what, pause=0.02):
    deadline = time.monotonic() + PATIENCE
    while not (result := condition()):
        assert time.monotonic() < deadline, f"waited in vain for {what}"
        time.sleep(pause)
    return result


def wait_while_running(process, condition, what="a step"):
    def check():
        assert process.poll() is None, f"the job has ended with {process.returncode}"
        return condition()

    return wait_until(check, what)


def read_proc(pid, name):
    """Empty once the process has gone."""
    try:
        return Path(f"/proc/{pid}/{name}").read_bytes()
    except OSError:
        return b""


def state_of(pid):
    return read_proc(pid, "stat").rpartition(b")")[2][1:2].decode()


def is_alive(pid):
    return state_of(pid) not in ("", "Z")


def parent_of(pid):
    return int(read_proc(pid, "stat").rpartition(b")")[2].split()[1])


def resident_bytes(pid):
    return int(read_proc(pid, "statm").split()[1]) * mmap.PAGESIZE


def layout_of(status):
    return status["workers"], status["placement"]["rollout"]["tp"], status["placement"]["trainer"]["tp"]


def send(pid, number):
    with contextlib.suppress(ProcessLookupError):
        os.kill(pid, number)


@contextlib.contextmanager
def phase_reader(rank_pid):
    """Reads the phase that a rank shares with its sentinel. `baton status` would be a second late."""
    files = Path(f"/proc/{parent_of(rank_pid)}/fd").iterdir()
    (vitals,) = (path for path in files if "baton-vitals" in os.readlink(path))
    with vitals.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as memory:
        yield lambda: memory[:64].partition(b"\0")[0].decode()


def pause_when(pid, condition, gives_up=lambda: False):
    """Pauses the process at a moment when the condition holds. False if it found none."""
    deadline = time.monotonic() + PATIENCE
    while is_alive(pid) and not gives_up():
        assert time.monotonic() < deadline, "the moment never came"
        if condition():
            send(pid, signal.SIGSTOP)
            wait_until(lambda: state_of(pid) in ("T", "Z", ""), "a pause", pause=0.001)
            if condition():
                return True
            send(pid, signal.SIGCONT)
        time.sleep(0.0002)
    return False


class LiveJob:
    """`prefix` goes before the program, as mpirun does. All of the job's processes carry a mark."""

    def __init__(self, baton, job, folder, *overrides, prefix=(), env=None):
        self.baton, self.job, self.folder = baton, job, folder
        self.command = [*prefix, baton.program, *baton.run_arguments(job, folder, ENDLESS, *overrides)]
        self.mark = uuid.uuid4().hex
        self.env = (env or os.environ) | POISON | {"LIVE_JOB": self.mark}
        self.log = job.parent / f"{self.mark}.log"
        self.shared_memory = set()

    @classmethod
    def under_mpirun(cls, baton, job, folder, *overrides, ranks):
        return cls(baton, job, folder, *overrides, prefix=mpi.command(ranks), env=mpi.environment())

    def start(self):
        with self.log.open("ab") as log:
            self.process = subprocess.Popen(
                self.command, env=self.env, stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )
        return self

    __enter__ = start

    def __exit__(self, kind, *_):
        for pid in self.processes():
            send(pid, signal.SIGKILL if kind else signal.SIGTERM)
        self.process.wait()
        if kind:
            print(self.messages[-6000:])

    @property
    def messages(self):
        return self.log.read_text(errors="replace")

    def processes(self):
        pids = (int(name) for name in os.listdir("/proc") if name.isdigit())
        return [pid for pid in pids if self.mark.encode() in read_proc(pid, "environ")]

    def mpirun(self):
        (pid,) = (pid for pid in self.processes() if read_proc(pid, "cmdline").startswith(b"mpirun\0"))
        return pid

    def call(self, command, *arguments, status=0):
        return self.baton.call(command, self.folder, *arguments, status=status)

    def status(self):
        return json.loads(self.call("status", "--json")[0])

    def running(self, after=0, without=None):
        """The status, once the job has done a step past `after` and has no rank with the pid `without`."""

        def check():
            assert self.process.poll() is None, f"the job has ended with {self.process.returncode}"
            status = self.status() if (self.folder / "job.yaml").exists() else {"ranks": []}
            pids = [rank["pid"] for rank in status["ranks"]]
            return pids and without not in pids and status["step"] > after and status

        status = wait_until(check, "the job to run", pause=0.05)
        self.note_shared_memory()
        return status

    def await_step(self, step):
        """Sees it in the log, where `running` asks for the status."""
        wait_while_running(self.process, lambda: steps_logged(self.folder) >= step, f"step {step}")

    def pid_of(self, rank):
        return self.running()["ranks"][rank]["pid"]

    def note_shared_memory(self):
        for pid in self.processes():
            for line in read_proc(pid, "maps").decode().splitlines():
                name = line.partition(" /dev/shm/")[2].split("/")[0]
                self.shared_memory |= {Path("/dev/shm", name)} if name else set()

    def end(self, status):
        """Waits for the exit status, and checks that nothing is left."""
        assert self.process.wait(PATIENCE) == status
        wait_until(lambda: not self.processes(), "the job's processes to end")
        assert [path for path in self.shared_memory if path.exists()] == []
        return Run(self.folder, self.messages)

    def stop(self):
        self.call("stop")
        return self.end(75)

    def assert_undisturbed(self, *overrides):
        """Each step is logged once, with the samples and the weights of a run that met no trouble."""
        run = Run(self.folder, self.messages)
        steps = len(run.metrics)
        settings = [*overrides, f"steps={steps}", "checkpoint.every=0"]
        calm = self.baton.run(self.job, self.log.with_suffix(""), *settings)
        assert run.series("step") == list(range(1, steps + 1))
        assert len(set(calm.series("weights_hash"))) == steps
        for name in ("weights_hash", "kl"):
            assert run.series(name) == calm.series(name), name
        assert run.samples == calm.samples
