"""Threads that run LLVM while this one goes on writing text for it. None outlives the compile."""

from __future__ import annotations

import sys
import threading
from bisect import insort
from collections.abc import Callable
from contextlib import suppress
from operator import attrgetter
from typing import Any, Generic, TypeVar

from bytelift import settings

R = TypeVar("R")
#: One thread writes all the text, and cannot keep more than this many busy.
_MOST_THREADS = 4
#: The seconds for which a helper waits for the GIL between two tasks. Python's default is longer than a task.
_SWITCH_INTERVAL = 1e-4


def thread_count() -> int:
    """How many threads may work at once, this one included."""
    cores = settings.available_cores()
    return min(cores, settings.current.threads or cores, _MOST_THREADS)


class Task(Generic[R]):
    """`work` must release the GIL."""

    result: R

    def __init__(self, work: Callable[[], R], size: int) -> None:
        self.work, self.size = work, size
        self.error: Exception | None = None
        self.unfinished = threading.Lock()
        self.unfinished.acquire()

    def run(self, deferred: tuple[type[Exception], ...] = ()) -> None:
        """Errors of these classes are kept for the thread that waits."""
        try:
            self.result = self.work()
        except deferred as error:
            self.error = error
        finally:
            self.unfinished.release()


class Helpers:
    def __init__(self) -> None:
        self.count = thread_count()
        #: Helpers take the largest first, so that all finish at about the same time.
        self._waiting: list[Task[Any]] = []
        self._lock = threading.Lock()
        self._threads: dict[int, threading.Thread] = {}
        self._usual_interval: float | None = None

    def start(self, task: Task[Any]) -> None:
        with self._lock:
            insort(self._waiting, task, key=attrgetter("size"))
        # Another thread of the program would notice the change.
        if self.count > 1 and self._usual_interval is None and threading.active_count() == 1:
            self._usual_interval = sys.getswitchinterval()
            sys.setswitchinterval(_SWITCH_INTERVAL)
        for number in range(1, self.count):
            if number not in self._threads or not self._threads[number].is_alive():
                thread = threading.Thread(target=self._help, name="bytelift compiler")
                # If no thread can be had, as at shutdown, `wait` does the work.
                with suppress(RuntimeError):
                    thread.start()
                    self._threads[number] = thread
                return

    def wait(self, task: Task[R]) -> R:
        """Run the task if nobody has begun it, and others while somebody has."""
        while task.unfinished.locked() and (taken := self._take(task)):
            taken.run()
        with task.unfinished:
            if task.error:
                raise task.error
            return task.result

    def stop(self) -> None:
        """Drop the tasks that have not begun, and wait for the others."""
        with self._lock:
            self._waiting.clear()
        if self._usual_interval is not None:
            # Python rounds down to microseconds, which would lose one from some values.
            sys.setswitchinterval(self._usual_interval + 5e-7)
        for thread in self._threads.values():
            thread.join()

    def _take(self, preferred: Task[Any] | None = None) -> Task[Any] | None:
        with self._lock:
            if preferred in self._waiting:
                self._waiting.remove(preferred)
                return preferred
            return self._waiting.pop() if self._waiting else None

    def _help(self) -> None:
        while task := self._take():
            task.run(deferred=(Exception,))
