"""Decides when compiling has become worth its cost.

Each alarm credits its function with the time that native code would have saved since the last. The compiler
is loaded once the credits have reached what that costs, or a `for` loop shows that they are going to. So a
program that gains nothing never waits for it.
"""

from __future__ import annotations

import _thread
import sys
import time
from dataclasses import dataclass
from types import FrameType

from bytelift import settings
from bytelift.auto.estimates import saved_per_tick
from bytelift.auto.watching import Site, Watch, watch_of
from bytelift.cpython.observers import is_observed
from bytelift.cpython.ticks import header_index
from bytelift.cpython.transfer import move_to_port, switch_off
from bytelift.flow import Flow, analyze

#: The seconds that the first compile takes, with loading the compiler, and that another takes.
_FIRST_COMPILE, _NEXT_COMPILE = 0.25, 0.05
#: Estimates may be wrong, so this share of all time counts as lost to the interpreter.
_DOUBT = 0.02
#: Estimating may take so many seconds, and this share of the time.
_ALLOWANCE, _ALLOWED_SHARE = 0.004, 0.01
#: A tick is switched off if it comes more often than this, and compiling would save less than this.
_FREQUENT, _NEGLIGIBLE = 1e-6, 25e-9
#: A function that saves less per call is better compiled into its caller, so it keeps a share of its credit.
_LIGHT, _KEPT_SHARE = 20e-6, 1 / 3
_MOST_CALLERS = 8


@dataclass
class _Appraisal:
    #: The site's instruction, and the books' total when it was first looked at.
    index: int
    opening_total: float
    #: The seconds that compiling saves per tick, and the site's time when that was estimated.
    saving: float = 0.0
    estimated_at: float = 0.0
    #: The site's ticks and time that have been credited.
    count: int = 0
    seconds: float = 0.0


class _Books:
    def __init__(self) -> None:
        #: All the credit given, and what it is expected to reach before the running loops end.
        self.total = self.horizon = 0.0
        #: The processor time that has passed, the part spent on estimates, and the clock's last reading.
        self.elapsed = self.estimating = self.then = 0.0
        self.has_compiler = False


_books = _Books()
_reviewing = _thread.allocate_lock()


def review(site: Site) -> object:
    """Called by an alarm, to which it gives the result of `move_to_port`."""
    # Another thread, a finalizer or a signal handler may be here already.
    if is_observed() or not _reviewing.acquire(blocking=False):
        return None
    try:
        index = _settle(site, sys._getframe(2))
        if index is None:
            return None
        from bytelift.auto.promotion import promote

        destination = promote(site, index, sys._getframe(2))
    finally:
        _reviewing.release()
    return destination and move_to_port(2, *destination)


def _settle(site: Site, frame: FrameType) -> int | None:
    """Bring the books up to date. If the site is now to be compiled, the result is its instruction."""
    watch, now = site.watch, time.process_time()
    passed = max(now - _books.then, 0)
    _books.elapsed, _books.then = _books.elapsed + passed, now
    is_sure = watch.promoted or settings.current.debug
    may_estimate = _books.estimating < _ALLOWANCE + _ALLOWED_SHARE * _books.elapsed
    if site.appraisal is None and not (may_estimate or is_sure):
        return None
    flow = watch.flow = watch.flow or analyze(watch.plain)
    if site.appraisal is None:
        index = flow.listing.start if site.loop is None else header_index(flow.listing, site.loop)
        site.appraisal = _Appraisal(index or 0, _books.total)
    appraisal: _Appraisal = site.appraisal
    if is_sure:
        return appraisal.index

    if may_estimate and site.seconds > 2 * appraisal.estimated_at:
        header = None if site.loop is None else appraisal.index
        appraisal.saving = saved_per_tick(flow, header, frame, is_repeated=watch.calls > 1)
        appraisal.estimated_at = site.seconds
        _books.estimating += time.process_time() - now
        if appraisal.saving < _NEGLIGIBLE and site.seconds < _FREQUENT * site.count:
            switch_off(frame.f_code, site)

    gain = min((site.count - appraisal.count) * appraisal.saving, site.seconds - appraisal.seconds)
    gain = min(max(gain, _DOUBT * passed), _books.elapsed - _books.total)
    appraisal.count, appraisal.seconds = site.count, site.seconds
    _books.total += gain
    _credit(watch, frame, gain)
    if site.left and _runs_to_its_end(flow, appraisal.index):
        ahead = (_books.total - appraisal.opening_total) * site.left / site.count
        _books.horizon = max(_books.horizon, _books.total + ahead)
    return appraisal.index if _is_worth_compiling(watch) else None


def _credit(watch: Watch, frame: FrameType, gain: float) -> None:
    chain = [watch]
    for _ in range(_MOST_CALLERS):
        is_light = chain[-1].credit + gain < _LIGHT * chain[-1].calls
        if not (is_light and frame.f_back and (caller := watch_of(frame.f_back.f_code))):
            break
        frame = frame.f_back
        if caller not in chain:
            chain.append(caller)
    for each in chain:
        each.credit += gain if each is chain[-1] else gain * _KEPT_SHARE


def _runs_to_its_end(flow: Flow, index: int) -> bool:
    """Whether nothing but an exception leaves the loop early."""
    header = flow.block_of(index)
    loop = flow.loops.innermost.get(header)
    return bool(loop and all(inside is header or outside is inside.handler for inside, outside in loop.exits))


def _is_worth_compiling(watch: Watch) -> bool:
    """The past is taken for the future, unless more than that is known to come."""
    expected = max(_books.total, _books.horizon - _books.total)
    if expected < _FIRST_COMPILE and not _books.has_compiler:
        return False
    if watch.credit * expected <= _NEXT_COMPILE * _books.total:
        return False
    _books.has_compiler, _books.horizon = True, 0.0
    return True
