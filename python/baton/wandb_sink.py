"""Logs a run to Weights & Biases: `wandb_sink.py FOLDER NAME PROJECT new|resume`.

The input is JSON lines: the job's settings, each step's metrics from the run's beginning, and then `null`.
"""

from __future__ import annotations

import importlib
import io
import json
import os
import re
import secrets
import shutil
import signal
import sys
from pathlib import Path
from typing import Any

from baton.advice import install_command


class Messages(io.TextIOWrapper):
    """Standard error. The folder is given as a path in /proc, and wandb's messages get its name instead."""

    def __init__(self, folder: str) -> None:
        super().__init__(
            sys.stderr.buffer, errors="backslashreplace", write_through=True, line_buffering=True
        )
        self.folder = folder

    def write(self, text: str) -> int:
        super().write(text.replace(self.folder, os.path.realpath(self.folder)))
        return len(text)


def vanish() -> None:
    """Ends wandb's own processes too. Whatever they have not stored, the next launch logs again."""
    os.killpg(0, signal.SIGKILL)


def without_secrets(value: Any) -> Any:
    """Leaves out where a key may hide: what users hand to their own code, and a URL's user and query."""
    if isinstance(value, dict):
        return {key: without_secrets(item) for key, item in value.items() if key not in ("options", "args")}
    if isinstance(value, list):
        return [without_secrets(item) for item in value]
    if isinstance(value, str) and "://" in value:
        return re.sub(r"(?<=://)[^/]*@|\?.*", "", value)
    return value


def claim_id(folder: Path, resumes: bool) -> str:
    """wandb cannot resume a run offline, so the earlier launch's copy makes way for a whole new one."""
    note = folder / "run-id"
    earlier = note.read_text().strip() if note.exists() else ""
    for copy in folder.glob("offline-run-*"):
        if earlier and copy.name.endswith(f"-{earlier}"):
            shutil.rmtree(copy)
    run_id = os.environ.get("WANDB_RUN_ID") or (earlier if resumes else "") or secrets.token_hex(6)
    folder.mkdir(exist_ok=True)
    note.write_text(f"{run_id}\n")
    return run_id


def log_run(folder: Path, name: str, project: str, resumes: bool) -> None:
    rows = map(json.loads, sys.stdin.buffer)
    config = without_secrets(next(rows))
    wandb = importlib.import_module("wandb")
    is_offline = wandb.setup().settings.mode in ("offline", "dryrun")
    run = wandb.init(
        project=project,
        name=os.environ.get("WANDB_NAME", name),
        id=claim_id(folder / "wandb", resumes),
        resume=None if is_offline else "allow",
        dir=folder,
        config=config,
        settings=wandb.Settings(console="off", quiet=True, x_disable_meta=True),
    )
    first = run.step  # the service takes no step back, and says which one it lacks
    for row in rows:
        if row is None:
            run.finish()
            return
        step = row.pop("step")
        if step >= first:
            run.log({key: value for key, value in row.items() if value is not None}, step=step, commit=True)
    vanish()  # the job has crashed, so the run must not be marked as finished


def main() -> int:
    folder, name, project, start = sys.argv[1:]
    sys.stderr = Messages(folder)
    os.environ.setdefault("WANDB_ERROR_REPORTING", "false")
    try:
        log_run(Path(folder), name, project, start == "resume")
    except Exception as error:
        missing = isinstance(error, ModuleNotFoundError) and error.name == "wandb"
        advice = f"; install it with `{install_command('wandb')}`" if missing else ""
        print(" ".join(f"{type(error).__name__}: {error}{advice}".split()))
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
