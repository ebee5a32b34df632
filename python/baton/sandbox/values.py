"""Carries values between the tests and the program: data as copies, and all other objects as proxies.

A value travels as itself if it is a scalar, and otherwise as a tuple that begins with its kind.
"""

from __future__ import annotations

import sys

from baton.sandbox.proxy import Proxy, base_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_SCALARS = {type(None), type(...), bool, int, float, complex, str, bytes}
_VIEWS = {
    "dict_keys": lambda items: dict.fromkeys(items).keys(),
    "dict_items": lambda items: dict(items).items(),
}
_FIXED: dict[str, Any] = {"tuple": tuple, "frozenset": frozenset, **_VIEWS}
_FIXED |= {"range": lambda parts: range(*parts), "slice": lambda parts: slice(*parts)}
_MUTABLE = dict.fromkeys(("list", "dict", "set", "bytearray"), "builtins")
_MUTABLE |= dict.fromkeys(("deque", "OrderedDict", "Counter", "defaultdict"), "collections")
# Objects of these packages are data too, and travel as pickles that may name little else.
_LIBRARIES = {"array", "datetime", "decimal", "fractions", "pathlib", "uuid", "numpy", "pandas", "pyarrow"}
_REBUILDERS = (
    "_reconstruct",
    "_array_reconstructor",
    "scalar",
    "_new_",
    "_unpickle_",
    "__pyx_unpickle_",
    "_timedelta_unpickle",
    "_nat_unpickle",
    "NA",
    "_restore_array",
    "type_for_alias",
    "py_buffer",
)
_OWN_MODULES = ("solution", "__main__")


def _package(thing: Any) -> str:
    return str(getattr(thing, "__module__", "")).partition(".")[0]


def _module(name: str) -> Any:
    __import__(name)
    return sys.modules[name]


def _is_error(thing: Any) -> bool:
    return isinstance(thing, type) and issubclass(thing, BaseException)


def _is_harmless(thing: Any) -> bool:
    """Whether the program may name it to the tests. It may not, say, raise what skips a test."""
    if _is_error(thing):
        return _package(thing) not in ("unittest", "baton")
    return isinstance(thing, type) and _package(thing) in {"builtins", "collections", *_LIBRARIES}


def _unpickle(data: bytes) -> Any:
    import io
    import pickle

    base: Any = vars(pickle)["_Unpickler"]

    def find_class(self: Any, module: str, name: str) -> Any:
        found = base.find_class(self, module, name)
        is_rebuilder = _package(found) in _LIBRARIES and name.startswith(_REBUILDERS) and "." not in name
        if found is type or not (is_rebuilder or _is_harmless(found)):
            raise pickle.UnpicklingError(name)
        return found

    def build(self: Any) -> None:
        if callable(self.stack[-2]):  # that would change a class
            raise pickle.UnpicklingError
        base.load_build(self)

    members = {"find_class": find_class, "dispatch": base.dispatch | {pickle.BUILD[0]: build}}
    return type("Unpickler", (base,), members)(io.BytesIO(data)).load()


def _pickled(value: Any) -> bytes | None:
    try:
        data: bytes = _module("pickle").dumps(value, 4)
        _unpickle(data)
    except Exception:
        return None
    return data


def _fill(container: Any, items: list[Any]) -> None:
    """With no needless change of a set's or a dict's keys, since a loop over it may be under way."""
    if isinstance(container, dict):
        if list(container) != items[::2]:
            container.clear()
        for key, item in zip(items[::2], items[1::2], strict=True):
            container[key] = item
    elif isinstance(container, set):
        container.difference_update(container.difference(items))
        container.update(items)
    else:
        container.clear()
        container.extend(items)


def _generator(proxy: Any) -> Any:
    send, sent = proxy.send, None
    while True:
        try:
            item = proxy._baton_link.ask("call", send, (sent,), ())
        except StopIteration as stop:
            return stop.value
        sent = yield item


class Values:
    """One side's record of what has crossed. A mutable copy has a number, by which changes come back."""

    def __init__(self, link: Any, is_judge: bool) -> None:
        self._link, self._is_judge = link, is_judge
        self._lent: dict[int, Any] = {}  # our objects, by their ids
        self._borrowed: dict[int, Any] = {}  # what stands for theirs, by their ids
        self._their_ids: dict[int, int] = {}
        self._proxy_classes: dict[tuple[str, Any], Any] = {}
        self._copies: dict[int, Any] = {}
        self._numbers: dict[int, int] = {}
        self._last_number = int(is_judge)  # the two sides take turns

    def is_lent(self, value: Any) -> bool:
        return id(value) in self._lent

    def keep_copies(self, kept: dict[int, Any]) -> None:
        self._copies = dict(kept)
        self._numbers = {id(value): number for number, value in kept.items()}

    def latest_copies(self, room: int) -> dict[int, Any]:
        kept = {}
        for number, value in reversed(self._copies.items()):
            size = 1 + (value.size if hasattr(value, "dtype") else len(value))
            if size <= room:
                kept[number], room = value, room - size
        return dict(reversed(kept.items()))

    def _number(self, value: Any) -> int:
        if id(value) not in self._numbers:
            self._last_number += 2
            self._note_copy(self._last_number, value)
        return self._numbers[id(value)]

    def _note_copy(self, number: int, value: Any) -> None:
        self._copies[number], self._numbers[id(value)] = value, number

    def encode_all(self, items: Any, met: dict[int, Any]) -> list[Any]:
        """`met` gains the mutable values, by number."""
        return [each if type(each) in _SCALARS else self._encode(each, met) for each in items]

    def _encode(self, value: Any, met: dict[int, Any]) -> Any:
        kind, name = type(value), type(value).__name__
        if id(value) in self._their_ids:
            return ("yours", self._their_ids[id(value)])
        if name in _FIXED and kind.__module__ == "builtins":
            parts = (value.start, value.stop, value.step) if kind in (range, slice) else value
            return ("fixed", name, self.encode_all(parts, met))
        if _MUTABLE.get(name) == kind.__module__:
            return self._encode_mutable(value, met)
        if isinstance(value, BaseException):
            return ("error", self.encode_all((kind, value.args, tuple(vars(value).items()), str(value)), met))
        if _package(kind) in _LIBRARIES and not callable(value) and (data := _pickled(value)):
            if name == "ndarray":
                met[self._number(value)] = value
            return ("pickle", data, self._number(value) if name == "ndarray" else None)
        return self._encode_named(value) or self._lend(value, met)

    def _encode_mutable(self, value: Any, met: dict[int, Any]) -> Any:
        number, name = self._number(value), type(value).__name__
        if number in met:
            return ("again", number)
        met[number] = value
        items = [part for pair in value.items() for part in pair] if isinstance(value, dict) else value
        made_of = [(), value.maxlen] if name == "deque" else []
        made_of = [value.default_factory] if name == "defaultdict" else made_of
        return ("mutable", number, name, self.encode_all(made_of, met), self.encode_all(items, met))

    def _encode_named(self, value: Any) -> Any:
        if type(value) is type(sys):
            return None if value.__name__ in _OWN_MODULES else ("module", value.__name__)
        if not callable(value) or not (self._is_judge or _is_harmless(value)):
            return None
        module, name = getattr(value, "__module__", None), getattr(value, "__name__", "")
        is_found = module not in _OWN_MODULES and vars(sys.modules.get(module or "", sys)).get(name) is value
        return ("named", module, name) if is_found and hasattr(value, "__qualname__") else None

    def _lend(self, value: Any, met: dict[int, Any]) -> Any:
        kind = type(value)
        if self._is_judge and kind.__name__ in ("frame", "code", "traceback"):
            raise TypeError("the program may not look into the tests")
        self._lent[id(value)] = value
        if _is_error(value):
            bases = self.encode_all(filter(_is_error, value.__bases__), met)
            return ("error_class", id(value), value.__name__, bases)
        return ("object", id(value), kind.__name__, *self.encode_all([base_of(kind)], met))

    def decode_all(self, nodes: list[Any], met: dict[int, Any]) -> list[Any]:
        return [
            each if type(each) in _SCALARS else getattr(self, "_decode_" + each[0])(met, *each[1:])
            for each in nodes
        ]

    def _decode_yours(self, _: Any, key: int) -> Any:
        return self._lent[key]

    def _decode_fixed(self, met: dict[int, Any], name: str, items: list[Any]) -> Any:
        return _FIXED[name](self.decode_all(items, met))

    def _decode_again(self, met: dict[int, Any], number: int) -> Any:
        return met[number]

    def _decode_mutable(self, met: dict[int, Any], number: int, name: str, made_of: Any, items: Any) -> Any:
        if number not in self._copies:
            self._note_copy(number, getattr(_module(_MUTABLE[name]), name)(*self.decode_all(made_of, met)))
        value = met[number] = self._copies[number]
        _fill(value, self.decode_all(items, met))
        return value

    def _decode_pickle(self, met: dict[int, Any], data: bytes, number: int | None) -> Any:
        value = _unpickle(data)
        if number is None:
            return value
        known = self._copies.get(number)
        if known is None or (known.shape, known.dtype) != (value.shape, value.dtype):
            self._note_copy(number, value)
        elif known.flags.writeable:
            known[...] = value
        met[number] = self._copies[number]
        return met[number]

    def _decode_module(self, _: Any, name: str) -> Any:
        return _module(name)

    def _decode_named(self, _: Any, module: str, name: str) -> Any:
        found = getattr(_module(module), name)
        if self._is_judge and not _is_harmless(found):
            raise ValueError(name)
        return found

    def _decode_error(self, met: dict[int, Any], parts: list[Any]) -> Any:
        kind, arguments, members, text = self.decode_all(parts, met)
        if not _is_error(kind):
            raise ValueError(kind)
        error = kind.__new__(kind, *arguments)
        try:
            kind.__init__(error, *arguments)
        except Exception:
            error.args = arguments
        vars(error).update(members, _baton_text=text)
        return error

    def _borrow(self, key: int, value: Any) -> None:
        self._borrowed[key], self._their_ids[id(value)] = value, key

    def _decode_error_class(self, met: dict[int, Any], key: int, name: str, bases: list[Any]) -> Any:
        """An `except` needs a true class."""
        if key not in self._borrowed:
            members = {"__str__": lambda it: vars(it).get("_baton_text") or Exception.__str__(it)}
            self._borrow(key, type(name, tuple(self.decode_all(bases, met)), members))
        return self._borrowed[key]

    def _decode_object(self, met: dict[int, Any], key: int, name: str, base: Any) -> Any:
        if key not in self._borrowed:
            base = self.decode_all([base], met)[0]
            if (name, base) not in self._proxy_classes:
                members = {"_baton_link": self._link, "_baton_base": base and base_of(base)}
                members["__doc__"] = property(lambda it: self._link.ask("getattr", it, "__doc__"))
                self._proxy_classes[name, base] = type(name, (Proxy,), members)
            proxy = self._proxy_classes[name, base]()
            self._borrow(key, proxy)
            if name in ("generator", "coroutine"):  # which tests and asyncio tell by their types
                self._borrow(key, _generator(proxy) if name == "generator" else self._coroutine(proxy))
        return self._borrowed[key]

    async def _coroutine(self, proxy: Proxy) -> Any:
        return self._link.ask("await", proxy)
