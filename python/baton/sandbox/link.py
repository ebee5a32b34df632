"""The pipes between the tests and the program. A side that waits for an answer serves the other meanwhile."""

from __future__ import annotations

import _thread
import os
from marshal import dumps, loads

from baton.sandbox.proxy import OPERATIONS
from baton.sandbox.values import Values

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, NoReturn

# Containers of earlier calls stay in step too, as for `stack.items.append(1)`. Each call pays for them.
_ITEMS_KEPT = 200
_OPEN_TO_THE_PROGRAM = ("__name__", "__qualname__", "__doc__")


class Link:
    def __init__(self, reading: int, writing: int, is_judge: bool) -> None:
        self._input, self._output = open(reading, "rb"), open(writing, "wb")  # noqa: SIM115
        self._is_judge = is_judge
        self._values = Values(self, is_judge)
        self._lock = _thread.RLock()  # type: ignore[attr-defined]
        self._depth = 0
        self.expects_stops = not is_judge
        self.operations = dict(OPERATIONS)

    def give_up(self, cause: str) -> NoReturn:
        raise TypeError(cause)

    def prepare(self) -> None:
        """Called before each request that is not within another."""

    def _send(self, verb: str, items: Any, copies: dict[int, Any], is_outermost: bool = False) -> None:
        met: dict[int, Any] = {}
        encode = self._values.encode_all
        data = dumps((verb, is_outermost, encode(items, met), encode(list(copies.values()), met)))
        try:
            self._output.write(len(data).to_bytes(8, "big") + data)
            self._output.flush()
        except OSError:
            os._exit(1)

    def _receive(self) -> tuple[str, list[Any], dict[int, Any]]:
        """If the other side has gone or talks nonsense, this one ends: no test may catch that."""
        met: dict[int, Any] = {}
        try:
            size = int.from_bytes(self._input.read(8), "big")
            verb, is_outermost, nodes, copies = loads(self._input.read(size))
            items = self._values.decode_all(nodes, met)
            self._values.decode_all(copies, met)
        except BaseException:
            os._exit(1)
        if is_outermost and not self._is_judge:
            self._values.keep_copies(met)
        return verb, items, met

    def _check(self, verb: str, items: list[Any]) -> None:
        """The program may use what the tests have passed to it, but reach nothing through that."""
        if not self._values.is_lent(items[0]):
            raise TypeError("the tests did not pass that object")
        if verb.endswith("attr") and items[1].startswith("__") and items[1] not in _OPEN_TO_THE_PROGRAM:
            raise AttributeError(items[1])

    def _answer(self, verb: str, items: list[Any], copies: dict[int, Any]) -> None:
        try:
            if self._is_judge:
                self._check(verb, items)
            self._send("return", [self.operations[verb](*items)], copies)
        except BaseException as error:
            self._send("raise", [error], copies)

    def serve(self) -> Any:
        """Until the answer to a request of this side comes."""
        while True:
            verb, items, copies = self._receive()
            if verb == "return":
                return items[0]
            if verb == "raise":
                raise items[0] if isinstance(items[0], BaseException) else TypeError("not an exception")
            self._answer(verb, items, copies)

    def ask(self, verb: str, *items: Any) -> Any:
        with self._lock:
            self._depth += 1
            try:
                is_outermost, copies = self._is_judge and self._depth == 1, {}
                if is_outermost:
                    self.prepare()
                    self._values.keep_copies(copies := self._values.latest_copies(_ITEMS_KEPT))
                self._send(verb, items, copies, is_outermost)
                return self.serve()
            finally:
                self._depth -= 1
