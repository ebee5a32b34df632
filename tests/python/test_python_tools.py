"""Tools and environment classes that were written for TRL run as they are, and fail one call at a time."""

import importlib
import json
import runpy
import sys
from typing import Any, Literal

import pytest
from jobs import ROOT
from user_code import EXAMPLES, outcomes, python_item, refusal, score

ANYTHING = {"type": "regex", "pattern": "^"}


def turn(*calls):
    """Each call is a name and its arguments."""
    wrapped = [{"type": "function", "function": {"name": name, "arguments": each}} for name, each in calls]
    return {"role": "assistant", "content": "", "tool_calls": wrapped}


def contents(line):
    return [result["content"] for result in line["tool_results"]]


def test_the_example_tool_and_environment(baton):
    files = EXAMPLES / "tools.yaml", EXAMPLES / "episodes.jsonl"
    output, _ = baton.call("reward", *files, f"python={sys.executable}")
    lines = [json.loads(line) for line in output.splitlines()]
    assert outcomes(lines) == [0.5, 1]
    assert [contents(line)[1:] for line in lines] == [["too high", "right"], ["42", "right"]]


def search(
    query: str, pages: list[int] | None, unit: Literal["m", 1], *, size: int | float = 1, more: Any = 0
):
    """Looks for a text,
    on two lines.

    Args:
        query: What to look for,
            at length.
        unit: The unit.
        pages: Where.
        size: How much. (choices: [1, 2.5])
        more: Anything.

    Raises:
        KeyError: If there is none.
    """


async def place(where: tuple[int, str], weights: dict[str, list[float]], flag: bool) -> dict[str, int]:
    """Places a thing.

    Args:
        where: A pair.
        weights: By name.
        flag: Whether. (choices: [true])

    Returns:
        What happened.
    """


def nothing():
    """Takes nothing."""


def test_a_tool_is_described_as_transformers_does_it(monkeypatch):
    get_json_schema = importlib.import_module("transformers.utils").get_json_schema  # which is slow to import
    monkeypatch.syspath_prepend(ROOT / "python")
    schema_of = importlib.import_module("baton.bridge.schemas").schema_of
    example = runpy.run_path(str(EXAMPLES / "trl_tools.py"))
    for function in (search, place, nothing, example["multiply"], example["Guessing"]().guess):
        assert json.dumps(schema_of(function)) == json.dumps(get_json_schema(function))


TOOLS = '''
    import asyncio, os, threading, time
    import baton

    def run(code: str):
        """Runs it.

        Args:
            code: An expression.
        """
        baton.progress(1)
        return eval(code)

    both_here = threading.Barrier(2)
    met = []

    async def meet():
        """Waits for another call."""
        met.append(0)
        while len(met) < 2:
            await asyncio.sleep(0.01)
        return "met"

    async def dream():
        """Never wakes."""
        await asyncio.sleep(600)
'''


def test_a_bad_call_affects_only_itself(baton, tmp_path):
    cases = [
        (("absent", {}), "{'error': 'Tool absent not found.'}"),
        (("run", {"source": "1"}), "{'error': \"run() got an unexpected keyword argument 'source'\"}"),
        (("run", {"code": "1 / 0"}), "{'error': 'division by zero'}"),
        (("run", {"code": "os._exit(2)"}), "{'error': 'the Python worker exited with status 2'}"),
        (("run", {"code": "'x' * 10**8"}), "x" * 2**20),
        (("run", {"code": "'\\ud800\\0'"}), "?\0"),
    ]
    rows = [[turn(call, ("run", {"code": "[6 * 7]"}))] for call, _ in cases]
    lines = score(baton, tmp_path, [ANYTHING], rows, tools=[python_item(tmp_path, TOOLS, function="run")])
    assert [contents(line) for line in lines] == [[content, "[42]"] for _, content in cases]
    assert [line["tool_results"][0]["failed"] for line in lines] == [True] * 4 + [False] * 2
    assert outcomes(lines) == [1] * len(cases)


def test_async_and_threaded_calls_overlap_in_one_worker_and_time_out_alone(baton, tmp_path):
    tools = [python_item(tmp_path, TOOLS, function=name, threads=True) for name in ("run", "meet", "dream")]
    late = turn(("dream", {}), ("run", {"code": "time.sleep(600)"}))
    pairs = turn(*[("meet", {}), ("run", {"code": "both_here.wait() < 2"})] * 2)
    rows = [[late, turn(("run", {"code": "len(met)"}))], [pairs]]
    lines = score(baton, tmp_path, [ANYTHING], rows, tools=tools, workers=1, timeout=2)
    assert contents(lines[0]) == ["{'error': 'timed out after 2 s'}"] * 2 + ["2"]
    assert contents(lines[1]) == ["met", "True"] * 2


ENVIRONMENTS = '''
    import os

    class Counter:
        def __init__(self, by=1):
            self._by = by

        def reset(self, start, **row):
            self.count = 0 + start

        def add(self, times: int):
            """Counts on.

            Args:
                times: How often.
            """
            if times < 0:
                os._exit(1)
            self.count += times * self._by
            return self.count

    def counted(environments, **columns):
        return [each.count for each in environments]
'''


def counter(folder, **keys):
    return python_item(folder, ENVIRONMENTS, type="environment", **{"class": "Counter"}, **keys)


def counting(start, *times, **row):
    return {
        "prompt": "p",
        "start": start,
        "completion": [turn(*(("add", {"times": n}) for n in times))],
    } | row


def test_each_episode_keeps_its_own_object_of_the_class_that_its_row_names(baton, tmp_path):
    tools = [counter(tmp_path, name="ones"), counter(tmp_path, name="tens", options={"by": 10})]
    rows = [counting(i // 4, i, 1, environment="tens" if i // 4 % 2 else "ones") for i in range(40)]
    reward = python_item(tmp_path, ENVIRONMENTS, function="counted")
    lines = score(baton, tmp_path, [reward], rows, tools=tools, workers=3)
    for i, line in enumerate(lines):
        start, by = i // 4, 10 if i // 4 % 2 else 1
        assert contents(line) == [None, str(start + i * by), str(start + (i + 1) * by)]
        assert line["reward"] == start + (i + 1) * by


def test_an_environment_that_fails_or_is_lost_fails_its_rewards(baton, tmp_path):
    rewards = [python_item(tmp_path, ENVIRONMENTS, function="counted"), ANYTHING]
    broken, whole = score(
        baton, tmp_path, rewards, [counting("x", 1), counting(1, 1)], tools=[counter(tmp_path)]
    )
    assert "user.py:9: TypeError" in broken["failures"]["regex"] and whole["reward"] == 3
    (lost,) = score(baton, tmp_path, rewards, [counting(0, -1, 1)], tools=[counter(tmp_path)])
    assert "environment is lost" in contents(lost)[2] and "environment is lost" in lost["failures"]["python"]


def test_a_job_whose_only_reward_no_environment_gives_is_refused(baton, tmp_path):
    assert "no environment has get_reward()" in refusal(baton, tmp_path, [], tools=[counter(tmp_path)])


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("def f(a: int): pass", "user.py:1: f cannot be a tool: it has no docstring"),
        ("def f(a): 'Does.'", "its argument a has no type hint"),
        ("def f(a: int): 'Does.'", 'no line "a: ..." under "Args:"'),
        ("def f(): 'Does.'", 'two tools are named "f"'),
    ],
)
def test_what_cannot_be_a_tool_is_refused(baton, tmp_path, source, cause):
    assert cause in refusal(
        baton, tmp_path, [ANYTHING], tools=[python_item(tmp_path, source, function="f")] * 2
    )
