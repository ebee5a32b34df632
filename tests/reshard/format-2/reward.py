def compute_score(data_source: str, solution_str: str, ground_truth: str, extra_info: object = None) -> float:
    return sum(map(ord, solution_str + ground_truth)) % 5 / 4
