"""The worker's end of the stream of frames. They hold JSON, so that its interpreter needs no package."""

from __future__ import annotations

import contextlib
import json
import math
import os
import threading
from typing import Any

PROTOCOL_VERSION = 1
_MAX_DEPTH = 64

Message = dict[str, Any]


def _portable(value: Any, depth: int = 0) -> Any:
    """Tensors and arrays go as lists, and whatever else Jansson cannot read, such as NaN, as its text."""
    if isinstance(value, float):
        return value if math.isfinite(value) else str(float(value))
    if value is None or isinstance(value, str) or (isinstance(value, int) and -(2**63) <= value < 2**63):
        return value
    if depth >= _MAX_DEPTH:
        return "..."
    if isinstance(value, dict):
        return {str(key).replace("\0", ""): _portable(item, depth + 1) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return [_portable(item, depth + 1) for item in value]
    return _portable(value.tolist(), depth + 1) if hasattr(value, "tolist") else str(value)


def frame(message: Message) -> bytes:
    body = json.dumps(_portable(message), ensure_ascii=False).encode(errors="replace")
    return len(body).to_bytes(4, "big") + body


class Wire:
    """One thread receives, and any may send."""

    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor
        self._input = open(descriptor, "rb", closefd=False)  # noqa: SIM115
        self._lock = threading.Lock()
        os.set_inheritable(descriptor, False)
        os.register_at_fork(after_in_child=self._disown)

    def _disown(self) -> None:
        """A forked child that kept the stream open would hide the worker's death."""
        nothing = os.open(os.devnull, os.O_RDWR)
        os.dup2(nothing, self._descriptor, inheritable=False)
        os.close(nothing)

    def receive(self) -> Message | None:
        """None at the end of the stream."""
        try:
            size = int.from_bytes(self._input.read(4), "big")
            body = self._input.read(size)
        except ConnectionError:
            return None
        return json.loads(body) if body and len(body) == size else None

    def send(self, data: bytes) -> None:
        """If the rank has gone, it is `receive` that says so."""
        with self._lock, contextlib.suppress(ConnectionError):
            while data:
                data = data[os.write(self._descriptor, data) :]
