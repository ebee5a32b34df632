"""The worker's end of the stream of frames."""

from __future__ import annotations

import os
import threading
from typing import Any

from baton.bridge.packing import pack, unpack

PROTOCOL_VERSION = 1

Message = dict[str, Any]


def frame(message: Message) -> bytes:
    body = pack(message)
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
        size = int.from_bytes(self._input.read(4), "big")
        body = self._input.read(size)
        return unpack(body) if body and len(body) == size else None

    def send(self, data: bytes) -> None:
        with self._lock:
            while data:
                data = data[os.write(self._descriptor, data) :]
