"""Stands for an object that lives in the other process, and says what may be asked of such an object."""

from __future__ import annotations

import _operator
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

_COMPARISONS = {name: getattr(_operator, name) for name in ("eq", "ne", "lt", "le", "gt", "ge")}
_ARITHMETIC = "add sub mul matmul truediv floordiv mod pow lshift rshift and_ or_ xor"
_BASES = (int, float, complex, str, bytes, tuple, list, dict, set, frozenset)


def base_of(kind: type) -> type | None:
    return next((base for base in _BASES if issubclass(kind, base)), None)


def _plain(value: Any, kind: type) -> Any:
    """The plain value that an object holds, for a comparison with one of `kind`; or else None.

    That of a subclass, such as a named tuple, is its base's. Any other must say itself that it equals it.
    """
    base: Any = base_of(type(value))
    if base:
        return str.__str__(value) if base is str else base(value)
    if type(value).__eq__ is object.__eq__:
        return None
    names = [*getattr(value, "__dict__", ()), *getattr(value, "__slots__", ())]
    fields = {name: getattr(value, name) for name in names if hasattr(value, name)}
    kinds = (int, float, complex) if kind in (int, float, complex) else (kind,)
    for source in (
        *(each for each in fields.values() if isinstance(each, kinds)),
        value,
        fields.values(),
        fields,
    ):
        for each in kinds:
            try:
                if value == (candidate := each(source)):
                    return candidate
            except Exception:
                continue
    return None


def _await(awaitable: Any) -> Any:
    async def wait() -> Any:
        return await awaitable

    return __import__("asyncio").run(wait())


# By the name of the special method that asks for each. The object is the first argument.
FORWARDED: dict[str, Callable[..., Any]] = {
    **{each.__name__: each for each in (bool, int, float, complex, str, bytes, repr, format, hash, dir)},
    **{each.__name__: each for each in (len, iter, next, reversed, abs, round, getattr, setattr, delattr)},
    **{name: getattr(_operator, name) for name in ("neg", "pos", "invert", "index")},
    **{name: getattr(_operator, name) for name in ("getitem", "setitem", "delitem")},
    "enter": lambda it: type(it).__enter__(it),
    "copy": lambda it: __import__("copy").copy(it),
    "fspath": lambda it: sys.modules["os"].fspath(it),
    "subclasscheck": lambda it, other: issubclass(other, it),
}
for _name in _ARITHMETIC.split():
    _function, _name = getattr(_operator, _name), _name.rstrip("_")
    FORWARDED[_name], FORWARDED["i" + _name] = _function, getattr(_operator, "i" + _name)
    FORWARDED["r" + _name] = lambda it, other, function=_function: function(other, it)

OPERATIONS: dict[str, Callable[..., Any]] = {
    **FORWARDED,
    **_COMPARISONS,
    "call": lambda it, arguments, keywords: it(*arguments, **dict(keywords)),
    "contains": _operator.contains,
    "instancecheck": lambda it, other: isinstance(other, it),
    "exit": lambda it, kind, error: type(it).__exit__(it, kind, error, None),
    "deepcopy": lambda it: __import__("copy").deepcopy(it),
    "type": type,
    "plain": _plain,
    "await": _await,
}


class Proxy:
    """Each link makes a subclass for each of the other side's classes, with its name and these two.

    The program decides what its objects answer, so it is never asked how one compares with a test's value.
    """

    _baton_link: Any
    _baton_base: type | None

    def __new__(cls, *definition: Any) -> Any:
        if definition:  # Python takes the class of a base for a metaclass
            cls._baton_link.give_up("they derive a class from one of the program's")
        return super().__new__(cls)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return self._baton_base or type(self)

    def __call__(self, /, *arguments: Any, **keywords: Any) -> Any:
        try:
            return self._baton_link.ask("call", self, arguments, tuple(keywords.items()))
        except StopIteration as stop:
            if self._baton_link.expects_stops:
                raise
            raise RuntimeError("it would end a loop of the tests, as in all(map(f, cases))") from stop

    def __contains__(self, item: Any) -> bool:
        return bool(self._baton_link.ask("contains", self, item)) and not _accepts_anything(self, "contains")

    def __instancecheck__(self, other: Any) -> bool:
        return isinstance(other, Proxy) and bool(self._baton_link.ask("instancecheck", self, other))

    def __exit__(self, kind: Any, error: Any, _: Any) -> bool:
        """It cannot swallow a failed assertion."""
        return bool(self._baton_link.ask("exit", self, kind, error)) and not isinstance(error, AssertionError)

    def __deepcopy__(self, _: Any) -> Any:
        return self._baton_link.ask("deepcopy", self)


def type_of(value: Any, *definition: Any) -> Any:
    """For the tests' `type`, so that an object's class is the one that they know by its name."""
    return value._baton_link.ask("type", value) if isinstance(value, Proxy) else type(value, *definition)


def _accepts_anything(proxy: Proxy, operation: str) -> bool:
    try:
        return bool(proxy._baton_link.ask(operation, proxy, ...))
    except Exception:
        return False


def _apply_here(function: Callable[..., Any], proxy: Proxy, other: Any) -> Any:
    """The program gives one value, and learns only the type of the other."""
    kind = base_of(type(other))
    value = proxy._baton_link.ask("plain", proxy, kind) if kind or proxy._baton_base else None
    return function(value, other) if type(value) in _BASES else NotImplemented


def _comparison(name: str) -> Callable[..., Any]:
    def compare(self: Proxy, other: Any) -> Any:
        if not isinstance(other, Proxy):
            return _apply_here(_COMPARISONS[name], self, other)
        if name in ("eq", "ne") and _accepts_anything(self, "eq"):
            return name == "ne"
        return self._baton_link.ask(name, self, other)

    return compare


def _forwarder(name: str) -> Callable[..., Any]:
    def forward(self: Proxy, *arguments: Any) -> Any:
        # A difference is a comparison too, as in abs(f(x) - 0.5) < 1e-6.
        if name in ("sub", "rsub") and type(arguments[0]) in (int, float, complex, set, frozenset):
            return _apply_here(FORWARDED[name], self, arguments[0])
        return self._baton_link.ask(name, self, *arguments)

    return forward


for _name in FORWARDED:
    setattr(Proxy, f"__{_name}__", _forwarder(_name))
for _name in _COMPARISONS:
    setattr(Proxy, f"__{_name}__", _comparison(_name))
