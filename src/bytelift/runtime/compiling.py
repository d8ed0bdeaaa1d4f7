"""The conditions under which the compiler runs: one thread at a time, and never at the program's expense."""

from __future__ import annotations

import gc
import os
import sys
import threading
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import CodeType

from bytelift import settings
from bytelift.runtime.errors import CompilerWarning
from bytelift.runtime.stopwatch import note_pause

# Re-entrant, since a finalizer or a signal handler may call a jitted function while one is compiled.
_lock = threading.RLock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_lock.acquire, after_in_parent=_lock.release)
    os.register_at_fork(after_in_child=_lock._at_fork_reinit)  # type: ignore[attr-defined]


class _Clock:
    #: The thread that holds the lock.
    compiler: int | None = None
    stopped_at = lag = 0
    pauses_collector = False


_clock = _Clock()
_postponed: list[Callable[[], None]] = []


def is_possible() -> bool:
    """Not inside the compiler itself, and not once modules can no longer be imported."""
    return not (_clock.compiler == threading.get_ident() or sys.is_finalizing())


def outside_the_lock(action: Callable[[], None]) -> None:
    """For what takes another lock: a thread that forks may hold that one while it waits for ours."""
    if _clock.compiler == threading.get_ident():
        _postponed.append(action)
    else:
        action()


@contextmanager
def exclusively() -> Iterator[None]:
    due: list[Callable[[], None]] = []
    try:
        with _locked(due):
            yield
    finally:
        for action in due:
            action()


@contextmanager
def _locked(due: list[Callable[[], None]]) -> Iterator[None]:
    with _lock:
        if _clock.compiler == threading.get_ident():
            yield
            return
        _clock.stopped_at, _clock.compiler = program_time(), threading.get_ident()
        # The compiler makes many objects and little garbage. Another thread would notice the pause.
        _clock.pauses_collector = gc.isenabled() and threading.active_count() == 1
        began = time.perf_counter_ns()
        try:
            if _clock.pauses_collector:
                gc.disable()
            yield
        finally:
            if _clock.pauses_collector:
                gc.enable()
                collect_if_due()
            note_pause(began)
            due[:], _postponed[:] = _postponed, []
            _clock.compiler, _clock.lag = None, time.process_time_ns() - _clock.stopped_at


def collect_if_due() -> None:
    """A collection that was left pending would make the new region leave at its first poll."""
    if _clock.pauses_collector and gc.get_count()[0] > gc.get_threshold()[0] > 0:
        gc.collect(0)


def program_time() -> int:
    """The nanoseconds that the process has worked, not counting the compiler."""
    return time.process_time_ns() - _clock.lag if _clock.compiler is None else _clock.stopped_at


def report(error: Exception, code: CodeType, *, stacklevel: int) -> None:
    """Turn an internal error into a warning. What a signal handler raised belongs to the program."""
    if settings.current.debug or comes_from_signal_handler(error):
        raise error
    message = f"bytelift failed on {code.co_qualname}, which runs interpreted: {error!r}"
    warnings.warn(message, CompilerWarning, stacklevel)


def comes_from_signal_handler(error: Exception) -> bool:
    import signal
    import traceback

    handlers = [getattr(signal.getsignal(number), "__code__", None) for number in signal.valid_signals()]
    return any(frame.f_code in handlers for frame, _ in traceback.walk_tb(error.__traceback__))
