"""TRL's tools, which are functions, and its environments, whose public methods are tools."""

from __future__ import annotations

import ast
import contextlib
import functools
import inspect
import threading
from collections.abc import Callable
from typing import Any

from baton.bridge.loading import Refusal, describe, find, text_of, warn
from baton.bridge.running import NO_WORK, Place, Work, place_of
from baton.bridge.schemas import schema_of
from baton.bridge.signatures import Signature
from baton.bridge.wire import Message

MAX_REPLY_CHARACTERS = 1 << 20


def _content(value: Any) -> str:
    blocks = value if isinstance(value, list) else []
    if blocks and all(isinstance(block, dict) and block.get("type") == "text" for block in blocks):
        value = "".join(block["text"] for block in blocks)
    return str(value)[:MAX_REPLY_CHARACTERS]


def _reply(value: Any) -> Message:
    """TRL gives its rewards a list as it is. A literal keeps tuples and keys, as JSON would not."""
    reply = {"content": _content(value)}
    if not isinstance(value, list) or len(text := repr(value)) > MAX_REPLY_CHARACTERS:
        return reply
    try:
        ast.literal_eval(text)
    except (ValueError, TypeError, SyntaxError, MemoryError, RecursionError):
        return {**reply, "value": value}
    return {**reply, "value": text}


def as_in_trl(message: Message) -> Message:
    """Puts a list that a tool returned in the place of the text that the model read."""
    if message.get("role") != "tool" or "value" not in message:
        return message
    value = message.pop("value")
    return {**message, "content": ast.literal_eval(value) if isinstance(value, str) else value}


def _failed_reply(error: BaseException) -> Message:
    """The model reads what it would under TRL, which holds no path of this host."""
    return {"type": "result", "content": _content({"error": text_of(error)}), "failed": True}


class Tool:
    def __init__(self, function: Callable[..., Any], threads: bool) -> None:
        self.function = function
        self.place = place_of(function, threads)
        self.schema = schema_of(function)
        self.name: str = self.schema["function"]["name"]

    def offer(self) -> Message:
        return {"schema": self.schema, "concurrent": self.place is not Place.MAIN}

    def work(self, arguments: Message) -> Work:
        return Work(self.place, lambda: self.function(**arguments), _reply, _failed_reply)


class Environment:
    """A class, with its objects that no episode is using. As in TRL, they are made once and reset often."""

    def __init__(self, spec: Message) -> None:
        self._make = functools.partial(find(spec["path"], spec["function"]), **spec["options"] or {})
        first = self._make()
        self._spare = [first]
        self._open = {id(first): first}
        self._closing: set[threading.Event] = set()
        self.name: str = spec["name"] or type(first).__name__
        names = [name for name, _ in inspect.getmembers(type(first), inspect.isfunction)]
        if "reset" not in names:
            raise Refusal(f"{type(first).__name__} has no method reset(**row)")
        self.reset_place = place_of(first.reset, spec["threads"])
        self.reward_place = place_of(first.get_reward, spec["threads"]) if "get_reward" in names else None
        # One that needs arguments closes something else, such as a door.
        closes = "close" in names and Signature(first.close).binds()
        self.close_place = place_of(first.close, spec["threads"]) if closes else None
        self.reset_signature = Signature(first.reset)
        own = ("reset", "get_reward", "close") if closes else ("reset", "get_reward")
        public = [name for name in names if name not in own and not name.startswith("_")]
        tools = {name: Tool(getattr(first, name), spec["threads"]) for name in public}
        self.tools = {tool.name: (attribute, tool) for attribute, tool in tools.items()}

    def offer(self) -> Message:
        tools = [tool.offer() for _, tool in self.tools.values()]
        return {"name": self.name, "concurrent": self.reset_place is not Place.MAIN, "tools": tools}

    def take(self) -> Any:
        with contextlib.suppress(IndexError):
            return self._spare.pop()
        instance = self._make()
        self._open[id(instance)] = instance
        return instance

    def put_back(self, instance: Any) -> None:
        self._spare.append(instance)

    def discard(self, instance: Any) -> Callable[[], Any] | None:
        """Gives its close(), if it has one, to be called once."""
        was_open = self._open.pop(id(instance), None) is not None
        return instance.close if was_open and self.close_place else None

    def close(self, instance: Any) -> Work:
        """It stays open until the work begins, so that a worker which ends sooner still closes it."""
        if not self.close_place:
            self.discard(instance)
            return NO_WORK
        done = threading.Event()

        def run() -> Any:
            self._closing.add(done)
            close = self.discard(instance)
            return close() if close else None

        def finish(_: Any) -> Message:
            self._closing.discard(done)
            done.set()
            return {"type": "result"}

        def fail(error: BaseException) -> Message:
            warn("an environment's close() failed", error)
            return finish(None)

        return Work(self.close_place, run, finish, fail, outlasts_stop=True)

    def closers(self) -> list[Callable[[], Any]]:
        """What is left to do as the worker ends: closings to begin, and then those under way to wait for."""
        closers = list(filter(None, map(self.discard, list(self._open.values()))))
        return closers + [done.wait for done in list(self._closing)]


class Session:
    """One episode's use of an environment object."""

    def __init__(self, environment: Environment) -> None:
        self.environment = environment
        self.instance: Any = None
        self.fault: str | None = "its environment was not reset"
        self._unfinished: set[object] = set()  # calls that run, or were cut off

    def open(self, row: Message) -> Work:
        def reset() -> Any:
            self.instance = self.environment.take()
            takes = self.environment.reset_signature.takes  # not a column that only other rows fill
            return self.instance.reset(**{key: it for key, it in row.items() if it is not None or takes(key)})

        def finish(observation: Any) -> Message:
            self.fault = None
            return {} if observation is None else {"content": _content(observation)}

        def fail(error: BaseException) -> Message:
            self.fault = f"reset failed: {describe(error)}"
            return {"type": "error", "message": self.fault}

        return Work(self.environment.reset_place, reset, finish, fail)

    def call(self, name: str, arguments: Message) -> Work:
        if self.fault:
            raise Refusal("the environment could not be reset")
        attribute, tool = self.environment.tools[name]
        mark = object()
        self._unfinished.add(mark)

        def finished(value: Any) -> Message:
            self._unfinished.discard(mark)
            return _reply(value)

        def failed(error: BaseException) -> Message:
            if not isinstance(error, Refusal):  # which here is a timeout
                self._unfinished.discard(mark)
            return _failed_reply(error)

        return Work(tool.place, lambda: getattr(self.instance, attribute)(**arguments), finished, failed)

    def end(self) -> Work:
        """An object that was left in the middle of something is closed, and not used again."""
        if self.fault or self._unfinished:
            return self.environment.close(self.instance)
        self.environment.put_back(self.instance)
        return NO_WORK
