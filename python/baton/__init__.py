"""The Python side of Baton. It needs only the standard library."""

from __future__ import annotations

from contextvars import ContextVar
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from collections.abc import Callable

__all__ = ["progress"]

_reporter: ContextVar[Callable[[float], None] | None] = ContextVar("reporter", default=None)


def progress(seconds_left: float) -> None:
    """Say, from within a tool, how much longer it expects to take. Anywhere else it does nothing."""
    report = _reporter.get()
    if report is not None:
        report(float(seconds_left))
