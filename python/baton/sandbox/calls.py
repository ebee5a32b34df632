"""Tests by function name: the arguments of each call, and the value that it must return."""

from __future__ import annotations

import json
import math
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any


def _is_right(value: Any, expected: Any) -> bool:
    """JSON has no tuples, and only texts as keys."""
    if type(value).__module__ == "numpy":
        value = value.tolist()
    if isinstance(expected, list):
        is_list = isinstance(value, (list, tuple)) and len(value) == len(expected)
        return is_list and all(map(_is_right, list(value), expected)) and len(list(value)) == len(expected)
    if isinstance(expected, dict):
        if not isinstance(value, dict):
            return False
        named = {key if isinstance(key, str) else json.dumps(key): item for key, item in value.items()}
        return named.keys() == expected.keys() and all(_is_right(named[key], expected[key]) for key in named)
    if isinstance(expected, float) and isinstance(value, float):  # LeetCode rounds to five places
        return math.isclose(value, expected, abs_tol=1e-9) or round(value, 5) == expected != 0
    if type(value) is int and value.bit_length() > 63 and str(value) == expected:  # as a row's JSON keeps it
        return True
    return bool(value == expected)


def _arguments(given: Any) -> list[Any]:
    values = [json.loads(line) for line in given.split("\n") if line.strip()] if type(given) is str else given
    if values and type(values[0]) is dict and all(key.removeprefix("-").isdecimal() for key in values[0]):
        values[0] = {int(key): item for key, item in values[0].items()}  # as APPS's own runner does
    return list(values)


def _with_integers(value: Any) -> Any:
    if isinstance(value, (list, dict)):
        items = value.items() if isinstance(value, dict) else enumerate(value)
        restored = {key: _with_integers(item) for key, item in items}
        return restored if isinstance(value, dict) else list(restored.values())
    is_number = type(value) is str and value.removeprefix("-").isdecimal() and str(int(value)) == value
    return int(value) if is_number and not -(2**63) <= int(value) < 2**63 else value


def _run(function: Callable[[], Any], inputs: list[Any], readings: list[list[Any]]) -> None:
    for at, given in enumerate(inputs):
        value = function()(*_arguments(given))
        readings = [outputs for outputs in readings if _is_right(value, outputs[at])]
        if not readings:
            raise AssertionError(f"case {at + 1} fails")


def run_all(function: Callable[[], Any], text: str) -> None:
    """Where a case's input is a text, it holds an argument a line, and its output is JSON too."""
    getattr(sys, "set_int_max_str_digits", int)(0)
    tests = json.loads(text, object_hook=lambda it: json.loads(it["\1"]) if "\1" in it else it)
    inputs = tests["inputs"]
    pairs = zip(inputs, tests["outputs"], strict=True)
    outputs = [
        json.loads(output) if type(given) is type(output) is str else output for given, output in pairs
    ]
    readings = [outputs]
    # Much of APPS and TACO has each output alone in a list.
    if not tests["is_bare"] and all(type(each) is list and len(each) == 1 for each in outputs):
        readings.append([each[0] for each in outputs])
    # A row holds an integer beyond 64 bits as its digits, so such a text may have been either.
    if not tests["is_exact"]:
        numbers = [given if type(given) is str else _with_integers(given) for given in inputs]
        if numbers != inputs:
            with __import__("contextlib").suppress(Exception):
                return _run(function, numbers, readings)
    return _run(function, inputs, readings)
