"""Measures the time that a function spends in the interpreter, so that `explain` can rank its breaks.

A lap starts where native code leaves for a break, or where a port finds no region to run. It ends at the next
port, `return` or `yield`. Long laps are all timed, and of short ones so few that it costs below one percent.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Callable
from itertools import repeat
from threading import get_ident
from time import perf_counter_ns
from typing import Any

#: The nanoseconds of laps that may go untimed between two timed ones, and the most laps.
_UNTIMED, _MOST_SKIPPED = 800_000, 4000
#: Every lap is timed up to this count, and then ever fewer.
_FIRST_TIMED = 64
#: Nanoseconds from which a run of the compiler is taken out of the laps in which it falls.
_LONG_PAUSE = 50_000
_NEVER = 1 << 62

_pauses: deque[tuple[int, int]] = deque(maxlen=1000)


def note_pause(began: int) -> None:
    """The compiler has been running since then."""
    if (now := perf_counter_ns()) - began > _LONG_PAUSE:
        _pauses.append((began, now))


def paused_since(moment: int) -> int:
    """The nanoseconds that the compiler has run since then."""
    if not _pauses or _pauses[-1][0] < moment:
        return 0
    return sum(ended - began for began, ended in list(_pauses) if began >= moment)


class Account:
    """The laps that start at one place. Two of `words` hold their count, and that of the next to time."""

    __slots__ = ("count_at", "counted", "due_at", "measured", "shortest", "words")

    def __init__(self, words: Any = None, count_at: int = 0, due_at: int = 1) -> None:
        self.words, self.count_at, self.due_at = [0, 0] if words is None else words, count_at, due_at
        #: The nanoseconds of the first `counted` laps.
        self.measured = self.counted = 0
        self.shortest = _NEVER

    @property
    def count(self) -> int:
        return int(self.words[self.count_at])

    @property
    def nanoseconds(self) -> int:
        """Zero if no lap has been timed to its end."""
        return self.measured + (self.count - self.counted) * self.shortest if self.counted else 0

    def add(self, nanoseconds: int) -> None:
        count = self.words[self.count_at]
        self.shortest, skipped = min(nanoseconds, self.shortest), max(0, count - self.counted - 1)
        # The lap stands for those that were skipped. But it may be a fluke, so it can only double the total.
        self.measured += nanoseconds + min(skipped * nanoseconds, skipped * self.shortest + self.measured)
        self.counted = count
        self.skip(_UNTIMED * count // self.measured)

    def skip(self, laps: int) -> None:
        count = self.words[self.count_at]
        # The gaps vary, lest they keep step with a pattern in the program.
        spread = 2 * min(laps, count // _FIRST_TIMED, _MOST_SKIPPED) + 1
        self.words[self.due_at] = count + 1 + hash((count,)) // 1021 % spread


class Stopwatch:
    """One for a function and the callees that it resumes. It is also the port at `return` and `yield`."""

    __slots__ = ("awake",)
    enter = bool

    def __init__(self) -> None:
        #: The lap that is running: its account, its thread and its start.
        self.awake: tuple[Account, int, int] | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return Stopwatch, ()

    def count(self, account: Account, *, always_timed: bool = False) -> None:
        """Start a lap, timed if it is due."""
        words = account.words
        words[account.count_at] += 1
        if always_timed or words[account.count_at] >= words[account.due_at]:
            self.awake = account, get_ident(), perf_counter_ns()

    def starter(self, account: Account) -> Callable[[], None]:
        """What an exit calls to time a lap. It runs no bytecode, since that could raise a signal's error."""
        laps = zip(repeat(account), iter(get_ident, None), iter(perf_counter_ns, None))
        return map(setattr, repeat(self), repeat("awake"), laps).__next__

    def stop(self) -> bool:
        now = perf_counter_ns()
        lap = self.awake
        if lap and lap[1] == get_ident():
            self.awake = None
            lap[0].add(max(1, now - lap[2] - paused_since(lap[2])))
            return False
        return self.cancel()

    missed = stop

    def cancel(self) -> bool:
        """For a new call: a lap that still runs was left by an exception, or belongs to another frame."""
        lap, self.awake = self.awake, None
        if lap:
            lap[0].skip(_MOST_SKIPPED)
        return False


#: Where native code finds a stopwatch's lap.
LAP_OFFSET = object.__basicsize__
