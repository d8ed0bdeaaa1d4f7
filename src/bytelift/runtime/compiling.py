"""The conditions under which the compiler runs: one thread at a time, and never at the program's expense."""

from __future__ import annotations

import os
import sys
import threading
import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from types import CodeType

from bytelift import settings
from bytelift.runtime.errors import CompilerWarning

# Re-entrant, since a finalizer or a signal handler may call a jitted function while one is compiled.
_lock = threading.RLock()
_state = threading.local()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_lock.acquire, after_in_parent=_lock.release)
    os.register_at_fork(after_in_child=_lock._at_fork_reinit)  # type: ignore[attr-defined]


def is_possible() -> bool:
    """Not inside the compiler itself, and not once modules can no longer be imported."""
    return not (getattr(_state, "is_compiling", False) or sys.is_finalizing())


@contextmanager
def exclusively() -> Iterator[None]:
    with _lock:
        outer, _state.is_compiling = getattr(_state, "is_compiling", False), True
        paused_at = program_time()
        try:
            yield
        finally:
            _state.is_compiling = outer
            _state.time_spent = time.thread_time() - paused_at


def program_time() -> float:
    """The seconds that this thread has worked, outside the compiler."""
    return time.thread_time() - getattr(_state, "time_spent", 0.0)


def report(error: Exception, code: CodeType, *, stacklevel: int) -> None:
    """Turn an internal error into a warning. What a signal handler raised belongs to the program."""
    if settings.current.debug or _comes_from_signal_handler(error):
        raise error
    message = f"bytelift failed on {code.co_qualname}, which runs interpreted: {error!r}"
    warnings.warn(message, CompilerWarning, stacklevel)


def _comes_from_signal_handler(error: Exception) -> bool:
    import signal
    import traceback

    handlers = [getattr(signal.getsignal(number), "__code__", None) for number in signal.valid_signals()]
    return any(frame.f_code in handlers for frame, _ in traceback.walk_tb(error.__traceback__))
