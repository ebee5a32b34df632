"""An environment worker in the user's interpreter. Its one argument is the descriptor of its stream."""

from __future__ import annotations

import contextlib
import io
import os
import queue
import sys
import threading
from collections.abc import Callable, Iterator
from typing import Any, NoReturn

from baton.bridge.ending import end, leave
from baton.bridge.loading import Refusal, describe, find
from baton.bridge.rewards import LOST, load_reward
from baton.bridge.running import NO_WORK, Place, Runner, Work
from baton.bridge.tools import Environment, Session, Tool
from baton.bridge.wire import PROTOCOL_VERSION, Message, Wire, frame


@contextlib.contextmanager
def _blaming(what: str) -> Iterator[None]:
    try:
        yield
    except BaseException as error:
        raise Refusal(f"cannot load {what}: {describe(error)}") from None


class Host:
    """The user's code, and the episodes that are using it."""

    def __init__(self, setup: Message) -> None:
        if setup["version"] != PROTOCOL_VERSION:
            raise Refusal(f"the Python package in {sys.path[0]} belongs to another version of Baton")
        self._environments, self._tools, self._rewards = [], [], []
        self._sessions: dict[int, Session] = {}
        for spec in setup["environments"]:
            with _blaming(f"the environment {spec['function']}"):
                self._environments.append(Environment(spec))
        for spec in setup["tools"]:
            with _blaming(f"the tool {spec['function']}"):
                self._tools.append(Tool(find(spec["path"], spec["function"]), spec["threads"]))
        for spec in setup["rewards"]:
            with _blaming(f"the reward {spec['name']}"):
                self._rewards.append(load_reward(spec, self._environments))

    def offer(self) -> Message:
        return {
            "rewards": [reward.offer() for reward in self._rewards],
            "tools": [tool.offer() for tool in self._tools],
            "environments": [environment.offer() for environment in self._environments],
        }

    def work(self, request: Message) -> Work:
        if request["type"] == "score":
            return self._rewards[request["reward"]].work(request, self._sessions)
        if request["type"] == "call":
            return self._call(request)
        if request["type"] == "open":
            return self._open(request)
        session = self._sessions.pop(request["episode"], None)
        return session.end() if session else NO_WORK

    def closers(self) -> list[Callable[[], Any]]:
        return [close for environment in self._environments for close in environment.closers()]

    def _open(self, request: Message) -> Work:
        row = request["row"] or {}
        if len(self._environments) > 1:
            del row["environment"]  # it chose this one
        session = self._sessions[request["episode"]] = Session(self._environments[request["environment"]])
        return session.open(row)

    def _call(self, request: Message) -> Work:
        for tool in self._tools:
            if tool.name == request["name"]:
                return tool.work(request["arguments"])
        if request["episode"] not in self._sessions:
            raise Refusal(LOST)
        return self._sessions[request["episode"]].call(request["name"], request["arguments"])


@contextlib.contextmanager
def _ending_on_error() -> Iterator[None]:
    try:
        yield
    except SystemExit as exit:  # of a child that a call forked, whose buffers are copies
        sys.stdout.flush()
        os._exit(exit.code if isinstance(exit.code, int) else int(exit.code is not None))
    except BaseException as error:
        print(f"the Python worker cannot go on: {describe(error)}", file=sys.stderr)
        leave(1)


@_ending_on_error()
def _serve(wire: Wire, host: Host, runner: Runner) -> None:
    """Another thread reads, so that concurrent calls and a hang-up need not wait for the main one."""
    for_main: queue.SimpleQueue[tuple[int, Work] | None] = queue.SimpleQueue()

    @_ending_on_error()
    def read() -> None:
        while (request := wire.receive()) is not None:
            try:
                work = host.work(request)
            except Exception as error:
                wire.send(frame({"type": "error", "id": request["id"], "message": describe(error)}))
                continue
            if work.place is Place.MAIN:
                for_main.put((request["id"], work))
            else:
                runner.run(request["id"], work)
        runner.stop()
        for_main.put(None)

    threading.Thread(target=read, name="baton-reader", daemon=True).start()
    for call, work in iter(for_main.get, None):
        runner.run(call, work)


def main() -> NoReturn:
    wire = Wire(int(sys.argv.pop()))
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(line_buffering=True, errors="backslashreplace")
    setup = wire.receive()
    if setup is None:
        leave(0)
    try:
        host = Host(setup)
    except Refusal as refusal:
        wire.send(frame({"type": "error", "message": str(refusal)}))
        leave(1)
    runner = Runner(wire, setup["timeout"])
    wire.send(frame({"type": "ready", "version": PROTOCOL_VERSION, **host.offer()}))
    _serve(wire, host, runner)
    end(runner, host.closers(), setup["timeout"])


if __name__ == "__main__":
    main()
