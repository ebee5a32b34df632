"""A reward as verl calls one: once for each sample. What its dict holds beside `score` becomes metrics."""

import re
from typing import Any


def compute_score(
    data_source: str, solution_str: str, ground_truth: str, extra_info: dict[str, Any] | None = None
) -> dict[str, float]:
    answers = re.findall(r"#### (-?[\d.,]*\d)", solution_str)
    is_right = bool(answers) and answers[-1].replace(",", "") == ground_truth
    return {"score": float(is_right), "has_answer": bool(answers)}
