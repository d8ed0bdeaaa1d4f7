"""Threads that run LLVM while this one goes on writing text for it. None outlives the compile."""

from __future__ import annotations

import sys
import threading
from bisect import insort
from collections.abc import Callable
from contextlib import suppress
from operator import itemgetter

from bytelift import settings

#: One thread writes all the text, and cannot keep more than this many busy.
_MOST_THREADS = 4
#: The seconds for which a helper waits for the GIL between two tasks. Python's default is longer than a task.
_SWITCH_INTERVAL = 1e-4


def thread_count() -> int:
    """How many threads may work at once, this one included."""
    cores = settings.available_cores()
    return min(cores, settings.current.threads or cores, _MOST_THREADS)


class Helpers:
    """A task is given a number below `count` that no other running task has, and must release the GIL."""

    def __init__(self) -> None:
        self.count = thread_count()
        self._tasks: list[tuple[int, Callable[[int], None]]] = []
        self._lock = threading.Lock()
        self._threads: dict[int, threading.Thread] = {}
        self._usual_interval: float | None = None

    def start(self, task: Callable[[int], None], size: int) -> None:
        """The largest goes first, so that the threads finish at about the same time."""
        with self._lock:
            insort(self._tasks, (size, task), key=itemgetter(0))
        # Another thread of the program would notice the change.
        if self.count > 1 and self._usual_interval is None and threading.active_count() == 1:
            self._usual_interval = sys.getswitchinterval()
            sys.setswitchinterval(_SWITCH_INTERVAL)
        for number in range(1, self.count):
            if number not in self._threads or not self._threads[number].is_alive():
                thread = threading.Thread(target=self._work, args=(number,), name="bytelift compiler")
                # If no thread can be had, as at shutdown, `finish` does the work.
                with suppress(RuntimeError):
                    thread.start()
                    self._threads[number] = thread
                return

    def finish(self) -> None:
        self._work(0)
        self.stop()

    def stop(self) -> None:
        """Drop the tasks that have not begun, and wait for the others."""
        with self._lock:
            self._tasks.clear()
        if self._usual_interval is not None:
            # Python rounds down to microseconds, which would lose one from some values.
            sys.setswitchinterval(self._usual_interval + 5e-7)
        for thread in self._threads.values():
            thread.join()

    def _work(self, number: int) -> None:
        while True:
            with self._lock:
                if not self._tasks:
                    return
                _, task = self._tasks.pop()
            task(number)
