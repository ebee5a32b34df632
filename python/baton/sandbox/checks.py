"""Finds what keeps statement tests from being run, without running them.

As a program, it reads texts that each end in a NUL, and prints the index of the first bad one and the cause.
"""

from __future__ import annotations

import _ast
import sys

from baton.sandbox.assembly import Code

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

_PYTEST_NAMES = {"approx", "fail", "fixture", "main", "mark", "param", "raises", "skip", "*"}
_FIXTURES = {"self", "request", "capsys", "capfd", "monkeypatch", "tmp_path"}
_FUNCTIONS = (_ast.FunctionDef, _ast.AsyncFunctionDef)


def members_used(tests: Code, module: str) -> set[str]:
    names = set()
    for node in tests.nodes:
        if type(node) is _ast.ImportFrom and node.module == module:
            names |= {alias.name for alias in node.names}
        elif type(node) is _ast.Attribute and getattr(node.value, "id", None) == module:
            names.add(node.attr)
    return names


def _missing_modules(tests: Code) -> Iterator[str]:
    """Not those in a `try`."""
    for node in tests.tree.body:
        names = [alias.name for alias in node.names] if type(node) is _ast.Import else []
        for name in [node.module or "."] if type(node) is _ast.ImportFrom else names:
            package = name.partition(".")[0]
            if package not in ("solution", "pytest", *sys.stdlib_module_names):
                finders: Any = sys.meta_path
                if not package or not any(finder.find_spec(package, None) for finder in finders):
                    yield name


def _missing_fixtures(tests: Code) -> Iterator[str]:
    """A decorator may supply any argument, so those that have one are found out only as they run."""
    classes: list[Any] = [
        node for node in tests.tree.body if type(node) is _ast.ClassDef and node.name.startswith("Test")
    ]
    known = _FIXTURES | {node.name for node in tests.nodes if type(node) in _FUNCTIONS}
    may_be_supplied = "name=" in tests.source or "pytestmark" in tests.source
    for owner in (
        [] if may_be_supplied else [tests.tree, *(each for each in classes if not each.decorator_list)]
    ):
        for node in owner.body:
            is_test = (
                type(node) in _FUNCTIONS and node.name.startswith("test") and node.name not in tests.called
            )
            if is_test and not node.decorator_list:
                names = [each.arg for each in node.args.args[: len(node.args.args) - len(node.args.defaults)]]
                yield from (name for name in names[owner is not tests.tree :] if name not in known)


def _obstacles(tests: Code) -> Iterator[str]:
    for name in _missing_modules(tests):
        yield f"they import {name}, which {sys.executable} lacks"
    for name in sorted(members_used(tests, "pytest") - _PYTEST_NAMES):
        yield f"they use pytest.{name}, which the code reward lacks"
    for name in _missing_fixtures(tests):
        yield f"they need the fixture {name}"


def read_tests(source: str) -> Code | str:
    """Or else why they cannot be run."""
    try:
        tests = Code(source, "tests.py")
    except (SyntaxError, ValueError, RecursionError) as error:
        return f"they are not Python: {error}"
    return next(_obstacles(tests), tests)


def main() -> None:
    __import__("warnings").simplefilter("ignore")
    for index, source in enumerate(sys.stdin.buffer.read().decode(errors="replace").split("\0")):
        if isinstance(cause := read_tests(source), str):
            sys.stdout.buffer.write(f"{index} {cause}".encode(errors="replace"))
            return


if __name__ == "__main__":
    main()
