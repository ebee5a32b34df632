"""TRL's tools, which are functions, and its environments, whose public methods are tools."""

from __future__ import annotations

import contextlib
import functools
import inspect
from collections.abc import Callable
from typing import Any

from baton.bridge.loading import Refusal, describe, find, text_of
from baton.bridge.running import Place, Work, place_of
from baton.bridge.schemas import schema_of
from baton.bridge.wire import Message

MAX_REPLY_CHARACTERS = 1 << 20


def _content(value: Any) -> str:
    blocks = value if isinstance(value, list) else []
    if blocks and all(isinstance(block, dict) and block.get("type") == "text" for block in blocks):
        value = "".join(block["text"] for block in blocks)
    return str(value)[:MAX_REPLY_CHARACTERS]


def _reply(value: Any) -> Message:
    return {"content": _content(value)}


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
        self.name: str = spec["name"] or type(first).__name__
        names = [name for name, _ in inspect.getmembers(type(first), inspect.isfunction)]
        if "reset" not in names:
            raise Refusal(f"{type(first).__name__} has no method reset(**row)")
        self.reset_place = place_of(first.reset, spec["threads"])
        self.reward_place = place_of(first.get_reward, spec["threads"]) if "get_reward" in names else None
        public = [name for name in names if name not in ("reset", "get_reward") and not name.startswith("_")]
        tools = {name: Tool(getattr(first, name), spec["threads"]) for name in public}
        self.tools = {tool.name: (attribute, tool) for attribute, tool in tools.items()}

    def offer(self) -> Message:
        tools = [tool.offer() for _, tool in self.tools.values()]
        return {"name": self.name, "concurrent": self.reset_place is not Place.MAIN, "tools": tools}

    def take(self) -> Any:
        with contextlib.suppress(IndexError):
            return self._spare.pop()
        return self._make()

    def put_back(self, instance: Any) -> None:
        self._spare.append(instance)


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
            return self.instance.reset(**row)

        def finish(observation: Any) -> Message:
            self.fault = None
            return {} if observation is None else _reply(observation)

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

    def close(self) -> None:
        """An object that was left in the middle of something is not used again."""
        if not self.fault and not self._unfinished:
            self.environment.put_back(self.instance)
