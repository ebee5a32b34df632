"""Stands in for the part of pytest that exercises use, so that a score depends on no installed version.

`checks` lists these names, to refuse tests that use others.
"""

from __future__ import annotations

import math

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, NoReturn


class Skipped(BaseException):
    pass


class Mark:
    """Decorates a function or a class, with or without arguments."""

    def __init__(self, name: str, arguments: tuple[Any, ...] = (), keywords: Any = None) -> None:
        self.name, self.arguments, self.keywords = name, arguments, keywords

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        if len(arguments) == 1 and callable(arguments[0]) and not keywords:
            arguments[0].pytestmark = [*getattr(arguments[0], "pytestmark", []), self]
            return arguments[0]
        return Mark(self.name, arguments, keywords)


class _Marks:
    def __getattr__(self, name: str) -> Mark:
        return Mark(name, keywords={})


mark = _Marks()
fixture = Mark("fixture", keywords={})


class param:
    def __init__(self, *values: Any, marks: Any = (), id: Any = None) -> None:
        self.values, self.marks = values, [marks] if isinstance(marks, Mark) else list(marks)


def fail(reason: str = "", **_: Any) -> NoReturn:
    raise AssertionError(reason)


def skip(reason: str = "", **_: Any) -> NoReturn:
    raise Skipped(reason)


def main(*_: Any) -> int:
    """The tests are run once they have all been defined."""
    return 0


class raises:
    def __init__(self, expected: Any, *call: Any, match: Any = None, **keywords: Any) -> None:
        self._expected, self._pattern = expected, match
        if call:
            with self:
                call[0](*call[1:], **keywords)

    def __enter__(self) -> raises:
        return self

    def __exit__(self, kind: Any, error: Any, _: Any) -> bool:
        if kind is None:
            fail(f"did not raise {self._expected}")
        self.type, self.value, self.typename = kind, error, kind.__name__
        return issubclass(kind, self._expected) and (self._pattern is None or self.match(self._pattern))

    def match(self, pattern: Any) -> bool:
        return bool(__import__("re").search(pattern, str(self.value)) or fail(f"no match for {pattern}"))


class approx:
    __array_ufunc__ = None  # an array leaves the comparison to this
    __hash__ = None  # type: ignore[assignment]

    def __init__(self, expected: Any, rel: Any = None, abs: Any = None, nan_ok: bool = False) -> None:
        self._expected, self._takes_nan = expected, nan_ok
        self._relative = rel if rel is not None else 1e-6 if abs is None else 0
        self._absolute = abs if abs is not None else 1e-12

    def _is_near(self, value: Any, expected: Any) -> bool:
        value, expected = (it.tolist() if type(it).__module__ == "numpy" else it for it in (value, expected))
        if isinstance(expected, dict):
            has_keys = isinstance(value, dict) and set(value) == set(expected)
            return has_keys and all(self._is_near(value[key], expected[key]) for key in expected)
        if isinstance(expected, (list, tuple)):
            items = list(value) if hasattr(value, "__len__") else None
            return (
                items is not None and len(items) == len(expected) and all(map(self._is_near, items, expected))
            )
        if value == expected:
            return True
        try:
            value, expected = complex(value + 0), complex(expected + 0)
        except TypeError:
            return False
        if math.isnan(abs(expected)):
            return self._takes_nan and math.isnan(abs(value))
        tolerance = max(float(self._relative) * abs(expected), float(self._absolute))
        return bool(abs(value - expected) <= tolerance < math.inf)

    def __eq__(self, value: object) -> bool:
        return self._is_near(value, self._expected)
