"""A reward as OpenRLHF calls one. A query is the prompt and the completion, with their special tokens."""

from typing import Any


def reward_func(queries: list[str], prompts: list[str], labels: list[str]) -> dict[str, Any]:
    completions = [query[len(prompt) :] for query, prompt in zip(queries, prompts, strict=True)]
    rewards = [float(label in completion) for completion, label in zip(completions, labels, strict=True)]
    return {"rewards": rewards, "scores": rewards, "extra_logs": {"characters": list(map(len, completions))}}
