"""A job that a benchmark watches from outside, and gives commands to."""

import json
import os
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[1]
BATON = Path(os.environ.get("BATON_BUILD", ROOT / "build")) / "baton"
STOPPED = 75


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
        try:
            yield Job(folder, process)
        except Exception:
            print(log.read_text()[-4000:])
            raise
        finally:
            process.kill()  # its launcher then ends the ranks, and nothing waits for a save


def family(pid: int) -> list[int]:
    """The process and all that descend from it."""
    lists = Path(f"/proc/{pid}/task").glob("*/children")
    return [
        pid,
        *(member for path in lists for child in path.read_text().split() for member in family(int(child))),
    ]


def stat_field(pid: int, number: int) -> int:
    """The fields of /proc/PID/stat are numbered as in proc(5)."""
    return int(Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[number - 3])
