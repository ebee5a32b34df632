"""A job that a benchmark watches from outside, and gives commands to."""

import json
import os
import select
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[1]
BUILD = Path(os.environ.get("BATON_BUILD", ROOT / "build")).resolve()
BATON = BUILD / "baton"
STOPPED = 75

Row = dict[str, Any]


def read_log(folder: Path, name: str) -> list[Row]:
    """The whole lines of one of a run's logs, which may still be written."""
    path = folder / f"{name}.jsonl"
    return [json.loads(line) for line in path.read_bytes().split(b"\n")[:-1]] if path.exists() else []


def steps_logged(folder: Path) -> int:
    """Cheap enough to ask for every few milliseconds."""
    path = folder / "metrics.jsonl"
    return path.read_bytes().count(b"\n") if path.exists() else 0


class Job:
    def __init__(self, folder: Path, process: subprocess.Popen[bytes]) -> None:
        self.folder, self.process = folder, process

    def call(self, command: str, *options: str) -> str:
        return subprocess.check_output([BATON, command, self.folder, *options], text=True)

    def status(self) -> dict[str, Any]:
        status: dict[str, Any] = json.loads(self.call("status", "--json"))
        return status

    def await_step(self, step: int) -> dict[str, Any]:
        """The status, once the job runs and has done that step."""
        while self.process.poll() is None:
            status = self.status() if (self.folder / "job.yaml").exists() else {}
            if status.get("state") == "running" and status["step"] >= step:
                return status
            time.sleep(0.25)
        raise RuntimeError(f"the job has ended with status {self.process.returncode}")

    def pid_of(self, rank: int) -> int:
        return int(self.await_step(0)["ranks"][rank]["pid"])

    def await_line(self, step: int) -> None:
        """Returns within milliseconds of that step's end, where the status may be a second late."""
        while steps_logged(self.folder) < step:
            if self.process.poll() is not None and steps_logged(self.folder) < step:
                raise RuntimeError(f"the job has ended with status {self.process.returncode}")
            time.sleep(0.005)

    def kill(self) -> None:
        """Nothing waits for a save. Returns once the job has given its cores and its memory back."""
        handles = []
        with suppress(OSError):  # of a job that is ending by itself
            for pid in family(self.process.pid) if self.process.poll() is None else []:
                handles.append(os.pidfd_open(pid))
        self.process.kill()  # its launcher then ends the ranks
        for handle in handles:
            select.select([handle], [], [], 30)
            os.close(handle)

    def stop(self) -> None:
        self.call("stop")
        if self.process.wait() != STOPPED:
            raise RuntimeError(f"the job has ended with status {self.process.returncode}")


@contextmanager
def running(job: Path, folder: Path, *overrides: str) -> Iterator[Job]:
    """Its messages are shown only after a failure."""
    command = [str(BATON), "run", str(job), f"output={folder}", "steps=1000000", *overrides]
    log = folder.with_suffix(".log")
    with log.open("wb") as messages, subprocess.Popen(command, stderr=messages) as process:
        live = Job(folder, process)
        try:
            yield live
        except Exception:
            print(log.read_text()[-4000:])
            raise
        finally:
            live.kill()


def family(pid: int) -> list[int]:
    """The process and all that descend from it."""
    lists = Path(f"/proc/{pid}/task").glob("*/children")
    return [
        pid,
        *(member for path in lists for child in path.read_text().split() for member in family(int(child))),
    ]


def thread_seconds(thread: Path) -> float:
    """The CPU time of /proc/PID/task/TID, or of the first thread of /proc/PID."""
    return int((thread / "schedstat").read_text().split()[0]) / 1e9
