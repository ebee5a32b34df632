"""Tells the kinds of reward function apart, and gives each the arguments that it takes."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any

from baton.bridge.loading import Refusal

_TELLING_NAMES = {
    "verl": {"solution_str", "solution_strs"},
    "trl": {"completions", "completion_ids", "environments"},
    "openrlhf": {"queries"},
}


class Signature:
    def __init__(self, function: Callable[..., Any]) -> None:
        self._signature = inspect.signature(function)
        self.title = f"{getattr(function, '__name__', type(function).__name__)}{self._bare()}"
        every = self._signature.parameters.values()
        named = [each for each in every if each.kind not in (each.VAR_KEYWORD, each.VAR_POSITIONAL)]
        self.names = {each.name for each in named}
        self.required = [each.name for each in named if each.default is each.empty]
        self.takes_any_keyword = any(each.kind is each.VAR_KEYWORD for each in every)
        self._is_open = len(named) < len(every)

    def _bare(self) -> inspect.Signature:
        bare = [each.replace(annotation=each.empty) for each in self._signature.parameters.values()]
        return inspect.Signature(bare)

    def takes(self, name: str) -> bool:
        return self.takes_any_keyword or name in self.names

    def select(self, offered: dict[str, Any]) -> dict[str, Any]:
        if self.takes_any_keyword:
            return offered
        return {name: value for name, value in offered.items() if name in self.names}

    def binds(self, *arguments: Any, **keywords: Any) -> bool:
        try:
            self._signature.bind(*arguments, **keywords)
        except TypeError:
            return False
        return True

    def plain_style(self) -> str | None:
        return next((style for style, names in _TELLING_NAMES.items() if names & self.names), None)

    def is_factory(self, options: dict[str, Any]) -> bool:
        """It asks for nothing that a reward is given, and the job's options are all that it needs."""
        if self.plain_style() or not self.binds(**options):
            return False
        return not self._is_open or bool(self.names & set(options))

    def style(self, name: str, options: dict[str, Any]) -> str:
        """`name` is the one that it was found under: a decorator may hide its own, and its parameters."""
        style = self.plain_style()
        if style:
            return style
        if name == "reward_func" and self.binds(0, 1, 2, **options):
            return "openrlhf"
        if self.takes_any_keyword:
            return "verl" if name == "compute_score" or "ground_truth" in self.names else "trl"
        raise Refusal(
            f"{self.title} takes neither solution_str (verl), completions (TRL) nor queries (OpenRLHF). "
            "If it is a reward, set `style`; if it makes one, give its arguments as `options`"
        )
