"""A reward as TRL calls one: for a batch, which in Baton is one prompt's samples."""

from typing import Any


def shows_work(completions: list[Any], **columns: Any) -> list[float]:
    """A completion is text for a plain prompt, and a list of messages for a conversation."""
    texts = [each if isinstance(each, str) else each[-1]["content"] for each in completions]
    return [float("=" in text) for text in texts]
