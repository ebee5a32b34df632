"""A folder includes only those below it, no includes form a circle, and MPI, NCCL and CUDA stay put."""

import re
from graphlib import CycleError, TopologicalSorter
from pathlib import Path, PurePosixPath

import pytest

ROOT = Path(__file__).resolve().parents[2]

MODEL_AND_BELOW = {"model", "comm", "kernels", "base"}
MAY_INCLUDE = {
    "base": set(),
    "kernels": {"base"},
    "comm": {"base", "kernels"},
    "text": {"base"},
    "model": {"base", "kernels", "comm"},
    "rollout": MODEL_AND_BELOW,
    "trainer": MODEL_AND_BELOW,
    "reshard": MODEL_AND_BELOW,
    "envs": {"base", "text"},
    "orchestrator": MODEL_AND_BELOW | {"text", "rollout", "trainer", "reshard", "envs"},
}
# The rooms of orchestrator/, each of which may include those before it.
ROOMS = (
    "spec assets data store rpc worker episodes planner controller control monitor supervisor rank cli main.c"
)
CONFINED = {
    r"(mpi|nccl)\.h": ("comm/",),
    r"(cuda|cublas|cub/|cooperative_groups|mma\.h|nvtx).*": ("comm/", "kernels/cuda/"),
}


def includes(text):
    return re.findall(r'^\s*#\s*include\s*([<"])([^>"]+)', text, re.MULTILINE)


def outside_headers(name, sources, seen):
    """The libraries' headers that a file reaches, also through the project's own."""
    if name in seen:
        return
    seen.add(name)
    for _, header in includes(sources[name]):
        if header in sources:
            yield from outside_headers(header, sources, seen)
        else:
            yield header


def floor_of(name):
    """A loose file is on no floor, so every other is above it."""
    folder, room = PurePosixPath(name).parts[:2]
    return ROOMS.split().index(room) if folder == "orchestrator" and room in ROOMS.split() else -1


def find_circle(sources):
    """A source and its header count as one."""
    needs = {}
    for name, text in sources.items():
        module = name.rpartition(".")[0]
        headers = {header.rpartition(".")[0] for _, header in includes(text) if header in sources}
        needs.setdefault(module, set()).update(headers - {module})
    try:
        TopologicalSorter(needs).prepare()
    except CycleError as error:
        return error.args[1]
    return None


def violations(sources):
    for name, text in sources.items():
        folder = PurePosixPath(name).parts[0]
        if folder == "orchestrator" and floor_of(name) < 0:
            yield f"{name} is in no room"
        for bracket, header in includes(text):
            target = PurePosixPath(header).parts[0]
            if bracket == "<" and target not in MAY_INCLUDE:
                continue
            if (
                target not in MAY_INCLUDE[folder] | {folder}
                or ".." in header
                or (target == folder and floor_of(header) > floor_of(name))
            ):
                yield f"{name} includes {header}"
        for header in outside_headers(name, sources, set()):
            for pattern, homes in CONFINED.items():
                if re.fullmatch(pattern, header) and not name.startswith(homes):
                    yield f"{name} reaches {header}"


def test_the_project_keeps_its_layers():
    sources = {
        path.relative_to(ROOT).as_posix(): path.read_text(encoding="utf-8")
        for folder in MAY_INCLUDE
        for path in (ROOT / folder).rglob("*")
        if path.suffix in {".c", ".h", ".cu", ".cuh"}
    }
    assert "base/fail.h" in sources
    assert list(violations(sources)) == []
    assert find_circle(sources) is None


def test_a_circle_is_found():
    sources = {"base/a.h": "", "base/a.c": '#include "base/b.h"', "base/b.h": '#include "base/a.h"'}
    assert set(find_circle(sources)) == {"base/a", "base/b"}


@pytest.mark.parametrize(
    ("name", "line"),
    [
        ("base/a.c", '#include "model/params.h"'),
        ("trainer/a.c", "#include <rollout/engine.h>"),
        ("text/a.c", '#include "base/../model/params.h"'),
        ("model/a.c", '#include "tests/support/suite.h"'),
        ("orchestrator/cli/a.c", "#  include <mpi.h>"),
        ("orchestrator/a.c", ""),
        ("orchestrator/worker/a.c", '#include "orchestrator/planner/plan.h"'),
        ("kernels/cuda/a.cu", "#include <nccl.h>"),
        ("kernels/cpu/a.c", "#include <cuda_runtime_api.h>"),
        ("model/a.c", '#include "comm/inner.h"'),
    ],
)
def test_a_breach_is_found(name, line):
    found = list(violations({name: line, "comm/inner.h": "#include <mpi.h>"}))
    assert len(found) == 1
    assert found[0].startswith(name)
