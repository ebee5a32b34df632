"""The process of a program that is tested."""

from __future__ import annotations

import os
import sys

from baton.sandbox.link import Link

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, NoReturn

# Sets with tests by function name take these for imported, and their starter code says List[int] unasked.
_STARRED = (
    "typing collections itertools functools math heapq bisect string copy operator random statistics re"
)
_IMPORTED = {*_STARRED.split(), "sys", "json", "io", "datetime"}


def _supply(names: dict[str, Any], missing: list[str]) -> None:
    sys.setrecursionlimit(50000)
    for name in missing:
        if name in _IMPORTED:
            names[name] = __import__(name)
            continue
        home = next((each for each in map(__import__, _STARRED.split()) if hasattr(each, name)), None)
        if home:
            names[name] = getattr(home, name)


def serve(reading: int, writing: int) -> NoReturn:
    module = sys.modules["solution"] = type(sys)("solution")
    originals: dict[tuple[Any, str], Any] = {}

    def run(source: str) -> None:
        exec(compile(source, "program.py", "exec", dont_inherit=True), vars(module))

    def patch(owner: Any, name: str, value: Any) -> None:
        originals.setdefault((owner, name), getattr(owner, name, None))
        setattr(owner, name, value)

    def settle(folder: str, variables: Any) -> None:
        os.chdir(folder)
        os.environ.clear()
        os.environ.update(variables)

    link = Link(reading, writing, is_judge=False)
    link.operations |= {
        "module": lambda: module,
        "supply": lambda missing: _supply(vars(module), missing),
        "run": run,
        "patch": patch,
        "restore": lambda owner, name: setattr(owner, name, originals.pop((owner, name))),
        "settle": settle,
        "seed": lambda *arguments: __import__("random").seed(*arguments),
    }
    try:
        link.serve()
    finally:
        os._exit(1)
