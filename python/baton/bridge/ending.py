"""Ends a worker as a Python program ends, though its threads or its environments may not want to."""

from __future__ import annotations

import atexit
import contextlib
import gc
import io
import os
import sys
import threading
import time
from collections.abc import Callable
from typing import Any, NoReturn

from baton.bridge.loading import warn
from baton.bridge.running import Runner, TimedOut

# The pool waits 3 s longer than the environments may take: see envs/pool/worker.c.
LONGEST_CLOSING = 7
_THREAD_SECONDS = 1


def _flush_files() -> None:
    kinds = (io.TextIOWrapper, io.BufferedWriter, io.BufferedRandom)
    for file in [each for each in gc.get_objects() if type(each) in kinds]:
        with contextlib.suppress(Exception):
            file.flush()


def leave(status: int) -> NoReturn:
    """At once, whatever threads the user's code has started."""
    _flush_files()
    os._exit(status)


def _close(runner: Runner, closers: list[Callable[[], Any]], deadline: float) -> None:
    for at, close in enumerate(closers):
        try:
            runner.finish(close, deadline - time.monotonic())
        except TimedOut:
            print(
                f"baton: warning: no time is left to close {len(closers) - at} environments", file=sys.stderr
            )
            return
        except BaseException as error:
            warn("an environment's close() failed", error)


def end(runner: Runner, closers: list[Callable[[], Any]], timeout: float) -> NoReturn:
    """Files are flushed before each of the last two stages, which might hang."""
    _close(runner, closers, time.monotonic() + min(timeout, LONGEST_CLOSING))
    with contextlib.suppress(TimedOut):
        runner.finish(vars(threading)["_shutdown"], _THREAD_SECONDS)
    _flush_files()
    atexit._run_exitfuncs()
    _flush_files()
    others = [each for each in threading.enumerate() if each is not threading.main_thread()]
    if any(not each.daemon for each in others):
        os._exit(0)
    sys.exit(0)  # which finishes what is more than flushed, such as a gzip file
