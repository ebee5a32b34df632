"""Runs tests that only define things, as those for pytest and unittest do."""

from __future__ import annotations

import contextlib
import io
import itertools
import os
import sys
from types import CoroutineType, FunctionType, GeneratorType, MethodType, SimpleNamespace

from baton.sandbox.pytest import Mark, Skipped, param

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any


def _marks(thing: Any) -> list[Mark]:
    marks = getattr(thing, "pytestmark", [])
    return [marks] if isinstance(marks, Mark) else list(marks)


def _parameters(function: Any) -> list[str]:
    """Those without a default, which neither `self` nor mock.patch fills."""
    filled = int(hasattr(function, "__self__"))
    filled += sum(
        each.new is sys.modules["unittest.mock"].DEFAULT for each in getattr(function, "patchings", [])
    )
    while hasattr(function, "__wrapped__"):
        function = function.__wrapped__
    code = function.__code__
    return list(code.co_varnames[filled : code.co_argcount - len(function.__defaults__ or ())])


def _variants(mark: Mark) -> list[tuple[dict[str, Any], list[Mark]]]:
    given = dict(zip(("argnames", "argvalues"), mark.arguments, strict=False)) | mark.keywords
    names = given["argnames"]
    is_single = isinstance(names, str) and "," not in names
    names = names.replace(",", " ").split() if isinstance(names, str) else names
    rows = [
        each if type(each) is param else param(*([each] if is_single else each))
        for each in given["argvalues"]
    ]
    return [(dict(zip(names, row.values, strict=True)), row.marks) for row in rows]


def _is_waived(mark: Mark) -> bool:
    is_conditional = mark.name in ("skipif", "xfail")
    return mark.name == "skip" or (
        is_conditional and all(mark.arguments) and mark.keywords.get("condition", True)
    )


class _Capture:
    def __init__(self, undo: contextlib.ExitStack) -> None:
        self._files = [undo.enter_context(contextlib.redirect_stdout(io.StringIO()))]
        self._files.append(undo.enter_context(contextlib.redirect_stderr(io.StringIO())))

    def readouterr(self) -> Any:
        texts = [file.getvalue() for file in self._files]
        for file in self._files:
            file.truncate(file.seek(0))
        return __import__("collections").namedtuple("CaptureResult", "out err")(*texts)


def _monkeypatch(undo: contextlib.ExitStack) -> Any:
    from unittest.mock import patch

    def set_attribute(*arguments: Any, raising: bool = True) -> None:
        patcher: Any = patch if isinstance(arguments[0], str) else patch.object
        undo.enter_context(patcher(*arguments, create=not raising))

    def delete_variable(name: str, raising: bool = True) -> None:
        undo.enter_context(patch.dict(os.environ))
        os.environ.pop(name, None)

    def change_folder(folder: Any) -> None:
        undo.callback(os.chdir, os.getcwd())
        os.chdir(folder)

    return SimpleNamespace(
        setattr=set_attribute,
        setitem=lambda mapping, key, value: undo.enter_context(patch.dict(mapping, {key: value})),
        setenv=lambda name, value: undo.enter_context(patch.dict(os.environ, {name: str(value)})),
        delenv=delete_variable,
        chdir=change_folder,
    )


_BUILT_IN: dict[str, Any] = {
    "capsys": _Capture,
    "capfd": _Capture,
    "monkeypatch": _monkeypatch,
    "tmp_path": lambda _: __import__("pathlib").Path(__import__("tempfile").mkdtemp()).resolve(),
}


class _Runner:
    def __init__(self, judge: Any, names: dict[str, Any], undo: contextlib.ExitStack) -> None:
        self._judge, self._module, self._undo = judge, SimpleNamespace(**names), undo
        self._lasting: dict[str, Any] = {}  # fixtures of a wider scope than one test

    def _fixtures(self, owner: Any) -> dict[str, tuple[Any, dict[str, Any]]]:
        members = [(name, getattr(each, name)) for each in (self._module, owner) for name in dir(each)]
        return {
            mark.keywords.get("name", name): (member, mark.keywords)
            for name, member in members
            if type(member) in (FunctionType, MethodType)
            for mark in _marks(member)
            if mark.name == "fixture"
        }

    def _call(self, function: Any, fixtures: Any, values: dict[str, Any], undo: contextlib.ExitStack) -> Any:
        for name in _parameters(function):
            self._provide(name, fixtures, values, undo)
        result = function(**{name: values[name] for name in _parameters(function)})
        return __import__("asyncio").run(result) if type(result) is CoroutineType else result

    def _provide(self, name: str, fixtures: Any, values: dict[str, Any], undo: contextlib.ExitStack) -> None:
        if name in values:
            return
        if name not in fixtures:
            values[name] = _BUILT_IN[name](undo) if name in _BUILT_IN else self._lack(name)
            return
        function, keywords = fixtures[name]
        lasts = keywords.get("scope", "function") != "function" and "params" not in keywords
        if name not in self._lasting:
            values["request"] = SimpleNamespace(param=values.get(name + " param"), addfinalizer=undo.callback)
            values[name] = value = self._call(function, fixtures, values, undo)
            if type(value) is GeneratorType and value.gi_code is function.__code__:
                values[name] = next(value)
                (self._undo if lasts else undo).callback(next, value, None)
        values[name] = self._lasting.setdefault(name, values.get(name)) if lasts else values[name]

    def _lack(self, name: str) -> Any:
        return self._judge.give_up(f"they need the fixture {name}")

    def _surround(self, owner: Any, level: str, subject: Any, undo: contextlib.ExitStack) -> None:
        """As by setup_method and teardown_method."""
        members = (
            vars(owner) if owner is self._module else {name: getattr(owner, name) for name in dir(owner)}
        )
        for verb in ("setup", "teardown"):
            if function := members.get(f"{verb}_{level}"):
                arguments = [subject] * len(_parameters(function))
                function(*arguments) if verb == "setup" else undo.callback(function, *arguments)

    def _plans(self, marks: list[Mark], used: Any) -> Iterator[dict[str, Any]]:
        axes = [_variants(mark) for mark in marks if mark.name == "parametrize"]
        for name, (_, keywords) in used.items():
            axes += (
                [[({name + " param": each}, []) for each in keywords["params"]]]
                if "params" in keywords
                else []
            )
        for choice in itertools.product(*axes):
            if not any(map(_is_waived, marks + [mark for _, own in choice for mark in own])):
                yield {name: value for values, _ in choice for name, value in values.items()}

    def run(self, name: str, kind: Any = None) -> None:
        marks = _marks(getattr(kind or self._module, name)) + _marks(kind) + _marks(self._module)
        for values in self._plans(marks, self._fixtures(kind or self._module)):
            owner = kind() if kind else self._module
            test, fixtures = getattr(owner, name), self._fixtures(owner)
            unasked = [name for name, (_, keywords) in fixtures.items() if keywords.get("autouse")]
            unasked += [name for mark in marks if mark.name == "usefixtures" for name in mark.arguments]
            with contextlib.suppress(Skipped), contextlib.ExitStack() as undo:
                for each in unasked:
                    self._provide(each, fixtures, values, undo)
                self._surround(owner, "method" if kind else "function", test, undo)
                self._call(test, fixtures, values, undo)

    def run_all(self, called: list[str]) -> None:
        """A function that the tests call themselves, with arguments, is no test of its own."""
        self._surround(self._module, "module", self._module, self._undo)
        for name, value in vars(self._module).items():
            if (
                type(value) is FunctionType
                and name.startswith("test")
                and not (name in called and _parameters(value))
            ):
                if value.__module__ == "__main__" and all(mark.name != "fixture" for mark in _marks(value)):
                    self.run(name)
            elif type(value) is type and name.startswith("Test") and not hasattr(value, "assertEqual"):
                with contextlib.ExitStack() as undo:
                    self._surround(value, "class", value, undo)
                    for method in dict.fromkeys(each for base in value.__mro__ for each in vars(base)):
                        if method.startswith("test") and callable(getattr(value, method)):
                            self.run(method, value)


def run_all(judge: Any, tests: Any, names: dict[str, Any]) -> None:
    unittest = __import__("unittest") if "unittest" in tests.source else None
    if unittest:
        vars(unittest)["main"] = lambda *_, **__: None
    try:
        exec(tests.compiled, names)
    except SystemExit as exit:  # as in sys.exit(pytest.main()), unless it came from the program
        if exit.code or hasattr(exit, "_baton_text"):
            raise
    with contextlib.ExitStack() as undo:
        _Runner(judge, names, undo).run_all(tests.called)
    if unittest:
        result = unittest.defaultTestLoader.loadTestsFromModule(sys.modules["__main__"]).run(
            unittest.TestResult()
        )
        if not result.wasSuccessful():
            raise AssertionError(result.errors + result.failures)
