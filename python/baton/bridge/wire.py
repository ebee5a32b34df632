"""The worker's end of the stream of frames."""

from __future__ import annotations

import contextlib
import os
import select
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
        try:
            size = int.from_bytes(self._input.read(4), "big")
            body = self._input.read(size)
        except ConnectionError:
            return None
        return unpack(body) if body and len(body) == size else None

    def await_hang_up(self) -> None:
        """Returns once the pool will send no more, even if some of its frames are unread."""
        poller = select.poll()
        poller.register(self._descriptor, select.POLLRDHUP)
        poller.poll()

    def send(self, data: bytes) -> None:
        """If the rank has gone, it is `receive` that says so."""
        with self._lock, contextlib.suppress(ConnectionError):
            while data:
                data = data[os.write(self._descriptor, data) :]
