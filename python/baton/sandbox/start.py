"""Runs a program. It sets the limits, since only in the sandbox does the count of processes start from 0.

The arguments are the kind, the CPU seconds, the bytes of memory, the processes (0: any) and the user to
become (0: none). The descriptors are those of envs/sandbox/process.h.
"""

from __future__ import annotations

import builtins
import io
import marshal
import os
import resource
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

REQUEST, REPORT = 3, 4
_OUTPUTS = {"/dev/stdout": 1, "/dev/stderr": 2}
_OUTPUTS |= {f"{folder}/{number}": number for folder in ("/dev/fd", "/proc/self/fd") for number in (1, 2)}


def _limit(cpu: int, memory: int, processes: int, user: int) -> None:
    if user:
        os.setgroups([])
        os.setgid(user)
        os.setuid(user)
    limits = {"CPU": cpu + 1, "AS": memory, "FSIZE": memory, "NOFILE": 256, "CORE": 0}
    for name, most in (limits | ({"NPROC": processes} if processes else {})).items():
        key = getattr(resource, "RLIMIT_" + name)
        given = resource.getrlimit(key)[1]
        allowed = most if given < 0 else min(most, given)
        resource.setrlimit(key, (allowed - (name == "CPU"), allowed))


class _Opener:
    """Opens the standard outputs by name. They are links into /proc, which a container may not mount."""

    def __init__(self, plain: Any, gives_descriptor: bool) -> None:
        self._plain, self._gives_descriptor = plain, gives_descriptor

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        if arguments and isinstance(arguments[0], (str, os.PathLike)) and str(arguments[0]) in _OUTPUTS:
            copy = os.dup(_OUTPUTS[str(arguments[0])])
            return copy if self._gives_descriptor else self._plain(copy, *arguments[1:], **keywords)
        return self._plain(*arguments, **keywords)


def _run_cell(source: str, names: dict[str, Any]) -> None:
    import _ast

    try:
        tree: Any = compile(source, "program.py", "exec", _ast.PyCF_ONLY_AST, dont_inherit=True)
        last = [tree.body.pop()] if tree.body and isinstance(tree.body[-1], _ast.Expr) else []
        exec(compile(tree, "program.py", "exec", dont_inherit=True), names)
        exec(compile(_ast.Interactive(last), "program.py", "single", dont_inherit=True), names)
    except Exception as failure:
        import linecache
        import traceback

        linecache.cache["program.py"] = (0, None, source.splitlines(True), "program.py")
        story = traceback.TracebackException.from_exception(failure)
        story.stack[:] = [frame for frame in story.stack if frame.filename != "start.py"]
        sys.stderr.writelines(story.format())
        sys.exit(1)


def _read_request() -> str:
    with open(REQUEST, "rb") as request:
        return request.read().decode(errors="replace")


def _run_script(blocks: list[str], names: dict[str, Any], load: Callable[[str], Any]) -> None:
    if len(blocks) > 1:
        load("assembly")
        blocks = load("script").assemble_script(blocks)
    for block in blocks:
        exec(compile(block, "program.py", "exec", dont_inherit=True), names)


def _run_tested(load: Callable[[str], Any]) -> None:
    """The program's process is forked before the tests are read, so it holds nothing of them."""
    for name in ("proxy", "values", "link"):
        load(name)
    program = load("program")
    to_program, to_judge = os.pipe(), os.pipe()
    if os.fork() == 0:
        for descriptor in (REQUEST, REPORT, to_program[1], to_judge[0]):
            os.close(descriptor)
        program.serve(to_program[0], to_judge[1])
    os.close(to_program[0])
    os.close(to_judge[1])
    sys.path[:] = filter(None, sys.path)  # the program can write to the current folder
    load("assembly")
    load("checks")
    load("judge").Judge(to_judge[0], to_program[1], REPORT, load).run(_read_request())


def main(codes: dict[str, bytes]) -> None:
    def load(name: str) -> Any:
        module = sys.modules[f"baton.sandbox.{name}"] = type(sys)(f"baton.sandbox.{name}")
        exec(marshal.loads(codes[name]), vars(module))
        return module

    kind = sys.argv[1]
    _limit(*map(int, sys.argv[2:]))
    sys.argv[:] = ["program.py"]
    vars(builtins)["open"] = vars(io)["open"] = _Opener(open, False)
    vars(os)["open"] = _Opener(os.open, True)
    os.write(REPORT, b"started ")
    if kind == "tested":
        _run_tested(load)
    module = sys.modules["__main__"] = type(sys)("__main__")
    if kind == "script":
        _run_script(_read_request().split("\0"), vars(module), load)
    else:
        _run_cell(_read_request(), vars(module))
