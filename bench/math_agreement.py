#!/usr/bin/env python3
"""How often the built-in `math` reward agrees with Math-Verify on the pairs of its own tests.

Usage: bench/math_agreement.py SOURCE

SOURCE is an unpacked source tree of Math-Verify. Its tests are read, not run. A pair is a row of a
parametrized test with a `gold`, a `pred` and a verdict, written as literals. Some verdicts rest on settings
that a test gives to Math-Verify, such as a lower precision; those pairs count like the others.
"""

import argparse
import ast
import json
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from background_job import BATON


class Pair(NamedTuple):
    test: str
    answer: str
    completion: str
    is_right: bool


def pairs_of(test: ast.FunctionDef) -> Iterator[Pair]:
    for decorator in test.decorator_list:
        if not isinstance(decorator, ast.Call) or not ast.unparse(decorator.func).endswith("parametrize"):
            continue
        try:
            names, rows = map(ast.literal_eval, decorator.args)
        except ValueError:
            continue
        for row in rows:
            values = dict(zip(names.replace(" ", "").split(","), row, strict=True))
            verdict = values.get("expected", values.get("result"))
            if "gold" in values and "pred" in values and verdict in (0, 1):
                yield Pair(test.name, values["gold"], values["pred"], bool(verdict))


def read_pairs(source: Path) -> list[Pair]:
    modules = [ast.parse(path.read_text("utf-8")) for path in sorted(source.glob("tests/test_*.py"))]
    tests = [node for module in modules for node in module.body if isinstance(node, ast.FunctionDef)]
    return [pair for test in tests for pair in pairs_of(test)]


def accepted(pairs: list[Pair]) -> list[bool]:
    rows = [{"prompt": pair.test, "answer": pair.answer, "completion": pair.completion} for pair in pairs]
    with tempfile.TemporaryDirectory() as folder:
        data, job = Path(folder, "rows.jsonl"), Path(folder, "job.yaml")
        data.write_text("".join(json.dumps(row) + "\n" for row in rows))
        job.write_text(
            json.dumps({"model": "no/model", "data": {"train": str(data)}, "env": {"rewards": ["math"]}})
        )
        output = subprocess.check_output([BATON, "reward", job, data], text=True)
    return [json.loads(line)["reward"] == 1 for line in output.splitlines()]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", type=Path)
    pairs = read_pairs(parser.parse_args().source)
    if not pairs:
        parser.error("there are no pairs in its tests/test_*.py")
    others = [pair for pair, verdict in zip(pairs, accepted(pairs), strict=True) if verdict != pair.is_right]
    for pair in sorted(others, key=lambda pair: pair.is_right):
        verdict = "refuses" if pair.is_right else "accepts"
        print(f"{verdict} {pair.completion[-80:]!r} for {pair.answer[-80:]!r} ({pair.test})")
    agreed, refused = len(pairs) - len(others), sum(pair.is_right for pair in others)
    print(f"agrees on {agreed} of {len(pairs)} pairs ({agreed / len(pairs):.1%})")
    print(f"refuses {refused} that Math-Verify accepts, and accepts {len(others) - refused} that it refuses")


if __name__ == "__main__":
    main()
