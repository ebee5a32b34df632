"""Calls reward functions as verl, TRL and OpenRLHF do, and makes results of what they return."""

from __future__ import annotations

import copy
import inspect
import math
import re
import reprlib
from abc import ABC, abstractmethod
from binascii import a2b_base64
from collections.abc import Callable, Mapping
from types import SimpleNamespace
from typing import Any

from baton.bridge.loading import Refusal, find, first_defined
from baton.bridge.running import Place, Work, place_of
from baton.bridge.signatures import Signature
from baton.bridge.tools import Environment, Session, as_in_trl
from baton.bridge.wire import Message

Sessions = Mapping[int, Session]
LOST = "the episode's environment is lost"


def _plain(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else value


def _only(value: Any) -> Any:
    """Takes a single value out of its tensor or list."""
    value = _plain(value)
    while isinstance(value, (list, tuple)) and len(value) == 1:
        value = _plain(value[0])
    return value


def _number(value: Any) -> float | str:
    """Or else the cause of the failure, which is how a result carries one."""
    value = _only(value)
    if hasattr(value, "__float__") and math.isfinite(number := float(value)):
        return number
    return f"it returned {reprlib.repr(value)}, which is not a finite number"


def _number_or_none(value: Any) -> float | str | None:
    return None if value is None else _number(value)


def _one_for_each(values: Any, count: int) -> list[Any]:
    values = _plain(values)
    if isinstance(values, (str, dict)) or not hasattr(values, "__iter__"):
        raise Refusal(f"it returned {reprlib.repr(values)}, and not a list")
    values = list(values)
    if len(values) != count:
        raise Refusal(f"it returned {len(values)} values for {count} samples")
    return values


class Reward(ABC):
    place: Place
    takes_groups = False
    sees_environments = False

    def offer(self) -> Message:
        return {
            "groups": self.takes_groups,
            "environments": self.sees_environments,
            "concurrent": self.place is not Place.MAIN,
        }

    @abstractmethod
    def work(self, request: Message, sessions: Sessions) -> Work: ...


class FunctionReward(Reward):
    def __init__(self, function: Callable[..., Any], options: Message, threads: bool) -> None:
        self.function, self.options = function, options
        self.signature = Signature(function)
        self.place = place_of(function, threads)
        for name in options:
            if not self.signature.takes(name):
                raise Refusal(f"{self.signature.title} does not take the option {name}")
        self.examine()

    @abstractmethod
    def examine(self) -> None:
        """Refuses a function that no call could suit."""

    def call(self, offered: Message) -> Any:
        return self.function(**{**self.signature.select(offered), **self.options})


class VerlReward(FunctionReward):
    """Once a sample; or once a group, with plural names, as under verl's batch manager."""

    NAMES = ("data_source", "solution_str", "ground_truth", "extra_info")

    def examine(self) -> None:
        self.takes_groups = "solution_strs" in self.signature.names
        self._names = [name + "s" * self.takes_groups for name in self.NAMES]
        for name in self.signature.required:
            if name not in self._names and name not in self.options:
                raise Refusal(
                    f"{self.signature.title} needs {name}, which verl does not pass; add it to `options`"
                )

    @staticmethod
    def _arguments(request: Message, sample: Message) -> tuple[Any, ...]:
        row = request["row"] or {}
        model = row.get("reward_model")
        truth = (
            model["ground_truth"]
            if isinstance(model, dict) and "ground_truth" in model
            else request["answer"]
        )
        extra = row.get("extra_info") or {}
        if isinstance(extra, dict):
            turns = 1 + len(sample["messages"] or [None])  # verl counts the prompt as one
            extra = {"num_turns": turns, "rollout_reward_scores": {}, **extra}
        source = request["source"] if row.get("data_source") is None else row["data_source"]
        return source, sample["completion"], truth, extra

    @staticmethod
    def _result(returned: list[Any]) -> Message:
        dicts = [each if isinstance(each, dict) else {"score": each} for each in returned]
        names = dict.fromkeys(name for each in dicts for name in each if name != "score")
        return {
            "values": [
                _number(each["score"]) if "score" in each else "its dict has no score" for each in dicts
            ],
            "extras": {name: [each.get(name) for each in dicts] for name in names},
        }

    def work(self, request: Message, sessions: Sessions) -> Work:
        rows = [self._arguments(request, sample) for sample in request["samples"]]
        if not self.takes_groups:
            offered = dict(zip(self._names, rows[0], strict=True))
            return Work(self.place, lambda: self.call(offered), lambda value: self._result([value]))
        columns = dict(zip(self._names, map(list, zip(*rows, strict=True)), strict=True))
        return Work(
            self.place, lambda: self.call(columns), lambda each: self._result(_one_for_each(each, len(rows)))
        )


class OpenRlhfReward(FunctionReward):
    """Once a sample, with lists of one."""

    def examine(self) -> None:
        if not self.signature.binds(0, 1, 2, **self.options):
            raise Refusal(f"{self.signature.title} cannot be called with queries, prompts and labels")

    @staticmethod
    def _result(returned: Any) -> Message:
        if not isinstance(returned, dict):
            return {"values": [_number(returned)]}
        extras = {"score": returned["scores"]} if "scores" in returned else {}
        extras.update(returned.get("extra_logs") or {})
        value = _number(returned["rewards"]) if "rewards" in returned else "its dict has no rewards"
        return {"values": [value], "extras": {name: [_only(each)] for name, each in extras.items()}}

    def work(self, request: Message, sessions: Sessions) -> Work:
        prompt = request["prompt"]
        query, label = prompt + request["samples"][0]["raw_completion"], request["answer"] or ""
        return Work(
            self.place, lambda: self.function([query], [prompt], [label], **self.options), self._result
        )


class _Logs:
    """What a TRL function logs during one call."""

    def __init__(self) -> None:
        self.extras: dict[str, list[Any]] = {}
        self.metrics: dict[str, list[float]] = {}

    def log_extra(self, column: str, values: Any) -> None:
        self.extras.setdefault(column, []).extend(_plain(values))

    def log_metric(self, name: str, value: Any) -> None:
        self.metrics.setdefault(name, []).append(float(value))


def _fault_of(session: Session | None) -> str | None:
    return LOST if session is None else session.fault


class TrlReward(FunctionReward):
    """Once a group."""

    takes_groups = True

    def examine(self) -> None:
        self.sees_environments = self.signature.takes("environments")

    @staticmethod
    def _columns(request: Message, count: int) -> Message:
        """Each sample gets its own row, as from a data loader, in case the function changes one."""
        row = {"answer": request["answer"]} if request["row"] is None else request["row"]
        return {
            name: [copy.deepcopy(value) for _ in range(count)]
            if isinstance(value, (list, dict))
            else [value] * count
            for name, value in row.items()
            if name not in ("prompt", "completion", "completion_ids")
        }

    @staticmethod
    def _texts(request: Message, samples: list[Message]) -> Message:
        if request["messages"] is None:
            prompts = [request["prompt"]] * len(samples)
            completions = [sample["completion"] for sample in samples]
        else:
            prompts = [list(map(dict, each["prompt_messages"] or request["messages"])) for each in samples]
            turns = [
                each["messages"] or [{"role": "assistant", "content": each["completion"]}] for each in samples
            ]
            completions = [list(map(as_in_trl, each)) for each in turns]
        ids = [memoryview(a2b_base64(sample["completion_ids"])).cast("i").tolist() for sample in samples]
        return {"prompts": prompts, "completions": completions, "completion_ids": ids}

    def work(self, request: Message, sessions: Sessions) -> Work:
        """Samples whose environment has failed are left out of the call, and fail."""
        everyone, logs = request["samples"], _Logs()
        with_objects = self.sees_environments
        faults = [_fault_of(sessions.get(each["episode"])) if with_objects else None for each in everyone]
        samples = [sample for sample, fault in zip(everyone, faults, strict=True) if fault is None]
        offered = {
            **self._columns(request, len(samples)),
            **self._texts(request, samples),
            "trainer_state": SimpleNamespace(
                global_step=request["step"],
                max_steps=request["steps"],
                epoch=request["epoch"],
                is_world_process_zero=True,
                is_local_process_zero=True,
            ),
            "log_extra": logs.log_extra,
            "log_metric": logs.log_metric,
        }
        if with_objects:
            offered["environments"] = [sessions[sample["episode"]].instance for sample in samples]

        def spread(values: list[Any], gaps: list[Any]) -> list[Any]:
            given = iter(values)
            return [next(given) if fault is None else gap for fault, gap in zip(faults, gaps, strict=True)]

        def finish(returned: Any) -> Message:
            values = [_number_or_none(value) for value in _one_for_each(returned, len(samples))]
            whole = {name: each for name, each in logs.extras.items() if len(each) == len(samples)}
            return {
                "values": spread(values, faults),
                "extras": {name: spread(each, [None] * len(faults)) for name, each in whole.items()},
                "metrics": {name: sum(each) / len(each) for name, each in logs.metrics.items()},
            }

        return Work(self.place, lambda: self.call(offered) if samples else [], finish)


class EnvironmentReward(Reward):
    """An environment object's own get_reward(). It does not apply where there is none."""

    sees_environments = True

    def __init__(self, environments: list[Environment]) -> None:
        places = [environment.reward_place for environment in environments]
        self.place = Place.MAIN if Place.MAIN in places else Place.ANYWHERE
        self._never_applies = not any(places)

    def offer(self) -> Message:
        return {**super().offer(), "never_applies": self._never_applies}

    def work(self, request: Message, sessions: Sessions) -> Work:
        session = sessions.get(request["samples"][0]["episode"])
        if session is None or session.fault:
            raise Refusal(_fault_of(session))
        place = session.environment.reward_place
        run = session.instance.get_reward if place else lambda: None
        return Work(place or Place.ANYWHERE, run, lambda value: {"values": [_number_or_none(value)]})


def load_reward(spec: Message, environments: list[Environment]) -> Reward:
    if spec["type"] == "environment":
        return EnvironmentReward(environments)
    name = spec["function"] or first_defined(spec["path"], ("compute_score", "reward_func"))
    function = find(spec["path"], name)
    options = spec["options"] or {}
    if inspect.isclass(function) or Signature(function).is_factory(options):
        title, function, options = Signature(function).title, function(**options), {}
        if not callable(function):
            raise Refusal(f"{title} is no reward, and it makes none: it returned {reprlib.repr(function)}")
    last_name = re.split("[.:]", name)[-1]
    style = Signature(function).style(last_name, options) if spec["style"] == "auto" else spec["style"]
    kinds: dict[str, Any] = {"verl": VerlReward, "trl": TrlReward, "openrlhf": OpenRlhfReward}
    reward: Reward = kinds[style](function, options, spec["threads"])
    reward.sees_environments &= bool(environments)
    return reward
