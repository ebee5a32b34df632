"""Runs each call where it belongs, within the time limit, and answers it exactly once."""

from __future__ import annotations

import contextlib
import enum
import inspect
import os
import signal
import threading
import time
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Any, NamedTuple

import baton
from baton.bridge.loading import Refusal, describe, is_async, traceback_of
from baton.bridge.wire import Message, Wire, frame

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop


class Place(enum.Enum):
    MAIN = enum.auto()  # one at a time; only here does signal.alarm work
    THREAD = enum.auto()
    LOOP = enum.auto()
    ANYWHERE = enum.auto()  # it takes no time, and runs none of the user's code


def place_of(function: Any, threads: bool) -> Place:
    return Place.LOOP if is_async(function) else Place.THREAD if threads else Place.MAIN


def _error(error: BaseException) -> Message:
    return {"type": "error", "message": describe(error)}


class Work(NamedTuple):
    place: Place
    run: Callable[[], Any]  # its value is awaited, if it can be
    finish: Callable[[Any], Message]  # makes the fields of the result
    fail: Callable[[BaseException], Message] = _error
    outlasts_stop: bool = False  # once begun, it is not interrupted when the pool hangs up


NO_WORK = Work(Place.ANYWHERE, lambda: None, lambda _: {})


class TimedOut(BaseException):
    """Raised inside a call that is late. It is no Exception, so that the user's handlers let it pass."""


class Watchdog:
    """Calls a function for each call that is late. They all have one time limit, so the oldest is first."""

    def __init__(self, timeout: float) -> None:
        self._timeout = timeout
        self._watched: dict[int, tuple[float, Callable[[], None]]] = {}
        self._lock = threading.Lock()
        self._has_work = threading.Event()
        threading.Thread(target=self._watch, name="baton-watchdog", daemon=True).start()

    def add(self, call: int, on_late: Callable[[], None]) -> None:
        with self._lock:
            self._watched[call] = (time.monotonic() + self._timeout, on_late)
            if not self._has_work.is_set():
                self._has_work.set()

    def remove(self, call: int) -> bool:
        """False if it was late."""
        with self._lock:
            return self._watched.pop(call, None) is not None

    def _watch(self) -> None:
        while self._has_work.wait():
            with self._lock:
                if not self._watched:
                    self._has_work.clear()
                    continue
                call, (deadline, on_late) = next(iter(self._watched.items()))
            time.sleep(max(deadline - time.monotonic(), 0))
            if self.remove(call):
                on_late()


def _interrupt(thread: threading.Thread) -> None:
    """Raises TimedOut in the thread, once that runs Python code again."""
    with contextlib.suppress(ImportError, AttributeError):
        import ctypes

        ctypes.pythonapi.PyThreadState_SetAsyncExc(
            ctypes.c_ulong(thread.ident or 0), ctypes.py_object(TimedOut)
        )


class Runner:
    def __init__(self, wire: Wire, timeout: float) -> None:
        self._wire = wire
        self._timeout = timeout
        self._watchdog = Watchdog(timeout)
        self._pid = os.getpid()
        self._loop: AbstractEventLoop | None = None
        self._loop_lock = threading.Lock()
        self._on_main: int | None = None
        self._late_on_main: int | None = None
        self._is_stopped = False
        self._spared: int | None = None
        # SIGALRM is the user's.
        signal.signal(signal.SIGRTMIN, self._raise_if_late)

    def run(self, call: int, work: Work) -> None:
        """Only the main thread may give it work for the main thread."""
        if self._is_stopped:
            return
        if work.place is Place.MAIN:
            self._run_on_main(call, work)
        elif work.place is Place.THREAD:
            self._start_thread(call, work)
        elif work.place is Place.LOOP:
            self._submit(self._run_on_loop(call, work))
        else:
            self._wire.send(self._outcome(call, work, work.run))

    def stop(self) -> None:
        """Interrupts the main thread's call, and takes no more. Any thread may call it."""
        self._is_stopped = True
        if (call := self._on_main) is not None and call != self._spared:
            self._interrupt_main(call)

    def finish(self, function: Callable[[], Any], seconds: float) -> None:
        """Calls it on the main thread, and raises TimedOut if it takes longer."""
        call = -time.monotonic_ns()  # no request has that id
        timer = threading.Timer(seconds, self._interrupt_main, [call])
        timer.daemon = True
        try:
            self._on_main = call
            timer.start()
            self._value(call, NO_WORK._replace(run=function))
        finally:
            self._on_main = None
            timer.cancel()

    def _interrupt_main(self, call: int) -> None:
        self._late_on_main = call
        signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGRTMIN)

    def _report_as(self, call: int) -> None:
        def report(seconds: float) -> None:
            self._wire.send(frame({"type": "progress", "id": call, "seconds": seconds}))

        baton._reporter.set(report)

    def _failure(self, call: int, work: Work, error: BaseException) -> bytes:
        trace = traceback_of(error) if error.__traceback__ else None
        if isinstance(error, TimedOut):
            error = Refusal(f"timed out after {self._timeout:g} s")
        return frame({**work.fail(error), "id": call, **({"traceback": trace} if trace else {})})

    def _outcome(self, call: int, work: Work, get: Callable[[], Any]) -> bytes:
        try:
            return frame({"type": "result", "id": call, **work.finish(get())})
        except BaseException as error:
            if os.getpid() != self._pid:  # a child that the call forked, on its way out
                raise
            return self._failure(call, work, error)

    def _value(self, call: int, work: Work) -> Any:
        self._report_as(call)
        value = work.run()
        return self._submit(_awaited(value)).result() if inspect.isawaitable(value) else value

    def _raise_if_late(self, *_: object) -> None:
        if self._on_main is not None and self._on_main == self._late_on_main:
            self._on_main = None
            raise TimedOut

    def _run_on_main(self, call: int, work: Work) -> None:
        def get() -> Any:
            try:
                self._spared = call if work.outlasts_stop else None
                self._on_main = call
                self._watchdog.add(call, lambda: self._interrupt_main(call))
                return self._value(call, work)
            finally:
                self._on_main = None
                signal.alarm(0)  # one that the call left would go off in the next

        outcome = self._outcome(call, work, get)
        self._wire.send(outcome if self._watchdog.remove(call) else self._failure(call, work, TimedOut()))

    def _start_thread(self, call: int, work: Work) -> None:
        def run() -> None:
            with contextlib.suppress(TimedOut):
                outcome = self._outcome(call, work, lambda: self._value(call, work))
                if self._watchdog.remove(call):
                    self._wire.send(outcome)

        def give_up() -> None:
            self._wire.send(self._failure(call, work, TimedOut()))
            if thread.is_alive():
                _interrupt(thread)

        thread = threading.Thread(target=run, daemon=True)
        self._watchdog.add(call, give_up)
        thread.start()

    def _submit(self, coroutine: Any) -> Any:
        import asyncio  # here, since it doubles the time that a worker takes to start

        with self._loop_lock:
            if self._loop is None:
                self._loop = asyncio.new_event_loop()
                threading.Thread(target=self._loop.run_forever, name="baton-loop", daemon=True).start()
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop)

    async def _run_on_loop(self, call: int, work: Work) -> None:
        """The loop keeps this time. If it is blocked, no answer comes and the pool replaces the worker."""
        import asyncio

        loop, task = asyncio.get_running_loop(), asyncio.current_task()
        assert task is not None
        timer = loop.call_later(self._timeout, task.cancel)
        self._report_as(call)
        try:
            value = await _awaited(work.run())
        except BaseException as error:
            is_late = isinstance(error, asyncio.CancelledError) and loop.time() >= timer.when() - 0.01
            outcome = self._failure(call, work, TimedOut() if is_late else error)
        else:
            outcome = self._outcome(call, work, lambda: value)
        timer.cancel()
        self._wire.send(outcome)


async def _awaited(value: Awaitable[Any] | Any) -> Any:
    return await value if inspect.isawaitable(value) else value
