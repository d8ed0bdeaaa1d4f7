"""Gives the user's code ticks, which count its calls and the iterations of its loops.

This is all that cold code pays for, so it imports nothing of the compiler.
"""

from __future__ import annotations

import itertools
import sys
import time
from contextlib import suppress
from functools import partial
from types import CodeType
from typing import TYPE_CHECKING, Any

from bytelift import settings
from bytelift.cpython.stubs import StandIn
from bytelift.cpython.ticks import ENTRY, loop_headers, with_ticks
from bytelift.runtime.jit import jit

if TYPE_CHECKING:
    from bytelift.flow import Flow

#: The alarms of all sites together aim to be so many seconds apart. A site counts at most so many ticks.
_INTERVAL, _MOST_TICKS = 0.002, 1 << 16
_alarms = itertools.count()
#: A site is looked at once it has been ticking for so many seconds. The first must also be sure to last
#: long enough for the imports that looking takes to go unnoticed, or to tick so often that this costs more.
_COLD, _LASTING, _COSTLY_TICKS = 0.02, 0.3, 2_000_000
_SIZED: tuple[Any, ...] = range(0), [], (), "", {}
_SIZED_ITERATORS = {type(make(each)) for each in _SIZED for make in (iter, reversed)}
#: inspect.CO_OPTIMIZED, whose module would be slow to import.
_OPTIMIZED = 1


class Watch(StandIn):
    """What is known of one code object. `plain` is as written, and in `outer` what it defines has ticks."""

    __slots__ = ("calls", "credit", "flow", "outer", "promoted")

    def __init__(self, plain: CodeType, outer: CodeType) -> None:
        self.plain, self.outer = plain, outer
        self.calls = 1
        #: The seconds that having it compiled would have saved so far.
        self.credit = 0.0
        self.flow: Flow | None = None
        #: The code that is compiled in its place, once that has been decided.
        self.promoted: CodeType | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return object, ()


class Site:
    """The entry of a function, or one of its loops by number."""

    __slots__ = (
        "appraisal",
        "count",
        "left",
        "loop",
        "number",
        "period",
        "seconds",
        "then",
        "ticks",
        "watch",
    )
    #: One internal error ends all looking, as it would mostly happen again.
    has_failed = False

    def __init__(self, watch: Watch, loop: int | None) -> None:
        self.watch, self.loop = watch, loop
        self.ticks, self.period = itertools.repeat(None, 1), 1
        #: The ticks and the processor time since the first alarm, and the time of the last.
        self.count, self.seconds, self.then = 0, 0.0, 0.0
        #: The place of its last alarm among those of all sites.
        self.number = 0
        #: The iterations that its loop has still to make, if known.
        self.left = 0
        self.appraisal: Any = None

    def __reduce__(self) -> str | tuple[Any, ...]:
        """cloudpickle copies constants. The copy never runs out, and is loaded without bytelift."""
        hashable = partial(int)
        vars(hashable)["ticks"] = iter(int, 1)
        return hashable.__reduce__()

    def alarm(self, iterator: object = None) -> object:
        """The result is None, unless the caller has been moved into a host."""
        try:
            self._wind()
            self.left = self._iterations_left(iterator)
            if not self._is_worth_a_look() or Site.has_failed or sys.is_finalizing():
                return None
            from bytelift.auto.ledger import review

            return review(self)
        except RecursionError:
            pass  # The stack is too deep for the compiler, which may be different at the next alarm.
        except Exception as error:
            with suppress(ImportError):
                from bytelift.runtime.compiling import report

                report(error, self.watch.plain, stacklevel=3)
            Site.has_failed = True
        return None

    def _iterations_left(self, iterator: Any) -> int:
        """Zero if that is not known. The interpreter may keep a sequence in place of its iterator."""
        if type(iterator) in (list, tuple):
            return max(len(iterator) - self.count, 0)
        return iterator.__length_hint__() if type(iterator) in _SIZED_ITERATORS else 0

    def _is_worth_a_look(self) -> bool:
        if self.seconds < _COLD:
            return settings.current.debug
        is_lasting = self.seconds * (1 + self.left / self.count) >= _LASTING
        is_costly = max(self.count, self.left) >= _COSTLY_TICKS
        return is_lasting or is_costly or "bytelift.auto.ledger" in sys.modules or settings.current.debug

    def _wind(self) -> None:
        now, number, counted = time.process_time(), next(_alarms), self.period + 1
        if self.then:
            # Another thread may have been here since, and a forked process starts its clock anew.
            elapsed = max(now - self.then, 0)
            self.count, self.seconds = self.count + counted, self.seconds + elapsed
            interval = _INTERVAL * max(number - self.number, 1)
            self.period = min(int(counted * interval / (elapsed + 1e-6)), 16 * counted, _MOST_TICKS)
        self.ticks, self.then, self.number = itertools.repeat(None, self.period), now, number
        if self.loop is None:
            self.watch.calls += counted


def is_enabled() -> bool:
    """As `jit` decides, and with its warning on a Python that is not supported."""
    return jit(is_function) is not is_function


def is_function(code: CodeType) -> bool:
    return bool(code.co_flags & _OPTIMIZED)


def watched(code: CodeType) -> CodeType:
    """The code of a module or a function, and all that it defines, with ticks."""
    constants = [watched(each) if type(each) is CodeType else each for each in code.co_consts]
    outer = code.replace(co_consts=tuple(constants)) if CodeType in map(type, constants) else code
    has_entry = is_function(code) and code.co_name != "__annotate__"
    if not has_entry and code.co_name != "<module>":
        return outer
    watch = Watch(code, outer)
    sites = {unit: Site(watch, number) for number, unit in enumerate(loop_headers(code))}
    if has_entry:
        sites[ENTRY] = Site(watch, None)
    return with_ticks(outer, watch, sites) if sites else outer


def watch_of(code: CodeType) -> Watch | None:
    last = code.co_consts[-1] if code.co_consts else None
    return last if type(last) is Watch else None
