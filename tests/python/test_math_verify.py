"""Math-Verify as a reward, and the built-in `math` beside it."""

import importlib.util
import itertools
import sys

import pytest
from user_code import outcomes, score, write_job

needs_math_verify = pytest.mark.skipif(
    not importlib.util.find_spec("math_verify"), reason="needs math-verify"
)
MATH_VERIFY = {"type": "python", "name": "verified", "function": "baton.rewards.math_verify"}


@needs_math_verify
def test_math_verify_reads_answers_and_reasoning_as_math_does(baton, tmp_path):
    cases = [
        ("Q", r"2\sqrt{5}", r"So $\sqrt{20}$.", 1),
        ("Q", r"2\sqrt{5}", "So 2.", 0),
        ("Q", "3 + 9 = 12, times 100.\n#### 1,200", "It is 1200.", 1),
        ("Q", r"Halve 1 to get $\boxed{\frac12}$.", r"\boxed{0.5}", 1),
        ("Q", 11, r"\boxed{11}", 1),
        ("Q", [r"$\frac14$"], r"\boxed{0.25}", 1),
        ("Q", ["2", "6"], r"\boxed{6, 2}", 1),
        ("Q", ["2", "6"], r"\boxed{6}", 0),
        ("Q", "11", r"<think>\boxed{11}?</think>It is 12.", 0),
        ("Q", "11", r"<think>\boxed{11}", 0),
        ("Q<think>\n", "11", r"\boxed{11}", 0),
        ("Q<think>\n", "11", r"\boxed{12}?</think>It is 11.", 1),
        ("Q", "11", r"[THINK]\boxed{11}?[/THINK]It is 12.", 0),
        ("Q", "11", r"<|channel|>analysis<|message|>\boxed{11}", 0),
        ("Q", "11", r"<|channel|>analysis<|message|>\boxed{12}<|end|><|channel|>final<|message|>11", 1),
    ]
    rows = [{"prompt": prompt, "gold": gold, "completion": text} for prompt, gold, text, _ in cases]
    settings = {"data": {"train": "rows.jsonl", "answer_key": "gold", "chat": False}}
    lines = score(baton, tmp_path, [MATH_VERIFY, "math"], rows, settings=settings)
    assert [line["rewards"] for line in lines] == [{"verified": right, "math": right} for *_, right in cases]


@needs_math_verify
def test_math_verify_fails_for_a_row_with_no_answer(baton, tmp_path):
    assert "the row has no answer" in outcomes(score(baton, tmp_path, [MATH_VERIFY], ["11"]))[0]


def test_a_missing_math_verify_stops_the_job_at_its_start(baton, tmp_path):
    python = tmp_path / "python"
    python.write_text(f'#!/bin/sh\nexec {sys.executable} -S "$@"\n')  # without its packages
    python.chmod(0o755)
    (tmp_path / "rows.jsonl").write_text('{"prompt": "Q", "answer": "1", "completion": "1"}\n')
    job = write_job(tmp_path, [MATH_VERIFY])
    _, messages = baton.call("reward", job, tmp_path / "rows.jsonl", f"python={python}", status=2)
    assert "pip install math-verify" in messages


@needs_math_verify
def test_math_agrees_with_math_verify_on_near_misses(baton, tmp_path):
    families = [
        [r"3\sqrt{2}", r"\sqrt{18}", r"2\sqrt{3}", "3", "2", r"-3\sqrt2"],
        [r"\frac{7}{4}", "1.75", r"1\frac{3}{4}", r"\frac{4}{7}", "1.7"],
        [r"[1,\infty)", r"(1,\infty)", r"(-\infty,1]", r"x \ge 1", r"1 \le x", "x > 1"],
        ["2, 5", "5, 2", "5", r"\{2, 5\}", "2, 5, 7"],
        ["(t+1)^2", "t^2+2t+1", "t^2+1", "2(t+1)"],
    ]
    pairs = [pair for family in families for pair in itertools.permutations(family, 2)]
    rows = [{"prompt": "Q", "answer": a, "completion": f"The final answer is ${b}$."} for a, b in pairs]
    lines = score(baton, tmp_path, [MATH_VERIFY, "math"], rows)
    assert {line["reward"] for line in lines} >= {0, 2}
    assert [pair for pair, line in zip(pairs, lines, strict=True) if line["reward"] == 1] == []
