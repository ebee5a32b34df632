"""Runs a row's tests, in a process that none of the program's code enters, and reports on them.

The request is a token and then fields, parted by NULs. Each field is a name, "=" and a text, and names recur:
see envs/builtin/code.c. The report is the token if the tests pass, or "cannot " and why they cannot be run.
"""

from __future__ import annotations

import _ast
import builtins
import os
import sys

from baton.sandbox.assembly import BUILTINS, Code, assemble, parse
from baton.sandbox.checks import members_used, read_tests
from baton.sandbox.link import Link
from baton.sandbox.proxy import type_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any, NoReturn


def _count_uses(tests: Code, name: str) -> int:
    return sum(type(node) is _ast.Name and node.id == name for node in tests.nodes)


def _modules_meant(tests: Code) -> dict[str, Any]:
    """As `math` in math.isclose(...), where the tests count on the program's import: the true one."""
    found = {}
    for name in tests.free & sys.stdlib_module_names - {"this", "antigravity"}:
        uses = _count_uses(tests, name)
        members = [
            node.attr
            for node in tests.nodes
            if type(node) is _ast.Attribute and getattr(node.value, "id", None) == name
        ]
        if len(members) == uses and all(hasattr(__import__(name), member) for member in members):
            found[name] = __import__(name)
    return found


class Judge(Link):
    def __init__(self, reading: int, writing: int, report: int, load: Callable[[str], Any]) -> None:
        super().__init__(reading, writing, is_judge=True)
        self._report, self._load = report, load
        self._fields: dict[str, list[str]] = {}
        self._names: dict[str, Any] = {}  # of the tests
        self._unbound: set[str] = set()  # in the program
        self._module: Any = None  # the program
        self._was_used = False
        self._surroundings = (os.getcwd(), tuple(os.environ.items()))
        self._watched: dict[tuple[Any, str], tuple[Any, Any]] = {}
        for name in ("stdin", "stdout", "stderr"):
            self.watch(sys, name)

    def _end(self, report: str) -> NoReturn:
        os.write(self._report, report.encode(errors="replace")[:500])
        os._exit(0)

    def give_up(self, cause: str) -> NoReturn:
        self._end("cannot " + cause)

    def watch(self, owner: Any, name: str) -> None:
        """The program gets what the tests patch into a module, or into a library's class."""
        if type(owner) is type(sys) or (isinstance(owner, type) and owner.__module__ != "__main__"):
            self._watched.setdefault((owner, name), (vars(owner).get(name),) * 2)

    def prepare(self) -> None:
        for (owner, name), (original, last) in list(self._watched.items()):
            if (current := vars(owner).get(name)) is not last:
                self._watched[owner, name] = original, current
                self.ask(
                    *(("restore", owner, name) if current is original else ("patch", owner, name, current))
                )
        if (surroundings := (os.getcwd(), tuple(os.environ.items()))) != self._surroundings:
            self._surroundings = surroundings
            self.ask("settle", *surroundings)
        # The program may count on a class of the tests', such as ListNode.
        for name in [name for name in self._unbound if isinstance(self._names.get(name), type)]:
            self._unbound.remove(name)
            self.ask("setattr", self._module, name, self._names[name])

    def _share_patches(self, tests: str) -> None:
        if "patch" in tests:
            patcher = __import__("unittest.mock").mock._patch
            get_original = patcher.get_original
            patcher.get_original = lambda it: self.watch(it.getter(), it.attribute) or get_original(it)  # type: ignore[func-returns-value]
        if "random.seed(" in tests:
            random = __import__("random")
            seed = random.seed
            vars(random)["seed"] = lambda *arguments: seed(*arguments) or self.ask("seed", *arguments)

    def _start_program(self, needed: set[str], takes_imports: bool = False) -> None:
        codes = assemble(self._fields.get("block", []), self._fields.get("prompt", []), needed)
        bound = {name for code in codes for name in code.defined | code.imported}
        self._unbound = {name for code in codes for name in code.free} - bound - BUILTINS
        self._module = self.ask("module")
        if takes_imports:
            self.ask("supply", sorted(self._unbound))
        for code in codes:
            self.ask("run", code.source)

    def _of_program(self, name: str) -> Any:
        self._was_used = True
        return getattr(self._module, name)

    def _open_names(self, own_builtins: set[str]) -> None:
        """A name that the tests lack is a built-in one, whatever the program says, or else the program's."""
        judge = self

        class Fallback(dict):  # type: ignore[type-arg]
            def __missing__(self, name: str) -> Any:
                if name in BUILTINS and not (name in own_builtins and hasattr(judge._module, name)):
                    return getattr(builtins, name)
                try:
                    return judge._of_program(name)
                except AttributeError:
                    raise KeyError(name) from None

        class Solution:
            __all__, __spec__ = (), None

            def __getattr__(self, name: str) -> Any:
                return judge._of_program(name)

            def __setattr__(self, name: str, value: Any) -> None:
                setattr(judge._module, name, value)

            def __delattr__(self, name: str) -> None:
                delattr(judge._module, name)

        main = sys.modules["__main__"] = type(sys)("__main__")
        self._names = vars(main)
        self._names["__builtins__"] = Fallback(__import__=__import__)
        sys.modules["solution"] = Solution()  # type: ignore[assignment]

    def _take_helpers(self, entry: Code) -> None:
        """Functions that the prompt gives, as HumanEval's do, serve the tests as the prompt has them."""
        prompt = next(filter(None, map(parse, self._fields.get("prompt", []))), None)
        if prompt is None or not prompt.defined:
            return
        try:
            exec(prompt.compiled, self._names)
        except Exception:  # it need not stand alone
            return
        finally:
            classes = {name for name in prompt.defined if isinstance(self._names.get(name), type)}
            for name in classes | entry.used | prompt.stubs():
                self._names.pop(name, None)

    def _run_statements(self, source: str) -> None:
        tests, entry = read_tests(source), parse(self._fields.get("entry", [""])[0]) or Code("")
        if isinstance(tests, str):
            self.give_up(tests)
        modules = _modules_meant(tests)
        needed = (tests.free - BUILTINS - {*modules, "pytest"}) | (members_used(tests, "solution") - {"*"})
        needed = needed | entry.used or tests.free & BUILTINS  # the task is then to write one such as `sum`
        self._open_names(needed & BUILTINS)
        has_cases = "unittest" in source or any(
            str(name).lower().startswith("test") for name in tests.defined
        )
        if has_cases or "pytest" in source:
            modules["pytest"] = sys.modules["pytest"] = self._load("pytest")
        self._start_program(needed)
        if entry.used:
            self._take_helpers(entry)
        self._names.update(modules)
        if "type" in tests.free and _count_uses(tests, "type") == tests.called.count("type"):
            self._names["type"] = type_of
        self.expects_stops = "StopIteration" in source
        self._was_used = False
        self._share_patches(source)
        if has_cases:
            self._load("cases").run_all(self, tests, self._names)
        else:
            exec(tests.compiled, self._names)
        if not self._was_used:
            self.give_up("they never use the program")

    def _run_calls(self, name: str, cases: str) -> None:
        self._start_program({name, "Solution"}, takes_imports=True)

        def function() -> Any:
            is_method = hasattr(getattr(self._module, "Solution", None), name)
            return getattr(self._module.Solution() if is_method else self._module, name)

        self._load("calls").run_all(function, cases)

    def run(self, request: str) -> NoReturn:
        token, *fields = request.split("\0")
        for name, _, text in (field.partition("=") for field in fields):
            self._fields.setdefault(name, []).append(text)
        try:
            if "function" in self._fields:
                self._run_calls(self._fields["function"][0], self._fields["calls"][0])
            else:
                self._run_statements(self._fields["tests"][0])
        except BaseException:
            sys.excepthook(*sys.exc_info())  # type: ignore[arg-type]
            os._exit(1)
        self._end(token)
