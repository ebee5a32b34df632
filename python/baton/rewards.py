"""Rewards that need other people's packages: `{type: python, function: baton.rewards.math_verify}`."""

from __future__ import annotations

import json
import re
import sys
from typing import Any

try:
    from math_verify import parse, verify  # type: ignore[import-untyped]
except ImportError as error:
    raise ImportError(
        f"baton.rewards.math_verify needs Math-Verify: {sys.executable} -m pip install math-verify"
    ) from error


def _reply(prompt: str, completion: str) -> str:
    """Without its reasoning, which the prompt may have opened and which may be cut off."""
    if "<|channel|>" in completion:
        answers = re.findall(r"(?s)<\|channel\|>final<\|message\|>(.*?)(?:<\||\Z)", completion)
        return str(answers[-1]) if answers else ""
    if completion.lstrip().startswith("[THINK]"):
        return completion.partition("[/THINK]")[2]
    opened = "<think>" if prompt.rstrip().endswith("<think>") else ""
    outside = re.sub(r"(?s)<think>.*?(</think>|\Z)", "\n", opened + completion)
    return outside.rpartition("</think>")[2]


def _items(answer: str) -> list[str]:
    """A list column arrives as JSON. One of several numbers may as well be an interval."""
    try:
        items = json.loads(answer)
    except ValueError:
        return [answer]
    is_list = isinstance(items, list) and (len(items) == 1 or all(isinstance(each, str) for each in items))
    return [str(each) for each in items] if is_list else [answer]


def _parse_answer(answer: str) -> Any:
    """Math-Verify reads LaTeX only between delimiters, and knows nothing of GSM8K's mark."""
    items = [each.strip() for each in _items(answer)]
    if len(items) == 1 and "\\boxed" in items[0]:
        return parse(items[0])
    values = [re.sub(r"(?<!\\)\$", "", each.rpartition("####")[2]).strip() for each in items]
    if not any(values):
        raise ValueError("the row has no answer; `data.answer_key` names its column")
    return parse("\\boxed{" + ", ".join(values) + "}")


def math_verify(queries: list[str], prompts: list[str], labels: list[str]) -> float:
    """1 when Math-Verify finds the row's answer in the completion, else 0.

    It has OpenRLHF's signature, the one that is given both the prompt and the column `data.answer_key`.
    """
    reply = _reply(prompts[0], queries[0].removeprefix(prompts[0]))
    return float(verify(_parse_answer(labels[0]), parse(reply)))
