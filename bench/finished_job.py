"""A job that a benchmark runs to its end, for the sake of its metrics."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from background_job import BATON

Step = dict[str, Any]


def steps_of(job: Path, *overrides: str) -> list[Step]:
    """The lines of metrics.jsonl. The job's messages are shown only after a failure."""
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch) / "run"
        command = [str(BATON), "run", str(job), f"output={folder}", *overrides]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        if done.returncode != 0:
            sys.exit(done.stderr)
        return [json.loads(line) for line in (folder / "metrics.jsonl").read_bytes().splitlines()]
