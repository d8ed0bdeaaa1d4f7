"""A compiled region: whether it is worth having, and what its exits teach the next compile."""

from __future__ import annotations

import ctypes
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from types import FrameType

from bytelift import library, settings
from bytelift.backends.llvm import leaving, linker
from bytelift.capture.region import capture_region
from bytelift.capture.source import Source
from bytelift.capture.state import Profile
from bytelift.cpython.memory import c_function, object_at
from bytelift.graph import loop_tree
from bytelift.ir.exits import Exit, Site
from bytelift.ir.nodes import Function, successors_of
from bytelift.passes import optimize
from bytelift.runtime.errors import GraphBreak

#: Nanoseconds that entering and leaving a region costs, and each object that its exit builds.
_ROUND_TRIP, _PER_OBJECT = 110, 12
#: A bet is lost at this many failures.
_FAILURES_PER_BET = 3
#: Other exits are looked at after this many, and thrash if they came more often than once in `_THRASH_NS`.
_REVIEW_INTERVAL, _THRASH_NS = 2000, 1500
#: How often one site may teach a new class or shape before its objects count as unknown.
_MOST_LESSONS = 6

_release = c_function("Py_DecRef", None, ctypes.c_void_p)


def _cost(exit_: Exit) -> int:
    return _ROUND_TRIP + _PER_OBJECT * len(exit_.plan.steps) if exit_.plan else 0


def _pays(function: Function, exits: list[Exit]) -> bool:
    has_loop = bool(loop_tree(function.entry, successors_of).loops)
    ways_out = [exit_ for exit_ in exits if exit_.kind != "check"]
    surplus = [exit_.saved - _cost(exit_) for exit_ in ways_out]
    return has_loop or (bool(surplus) and sum(surplus) > 0)


@dataclass(eq=False)
class Region:
    """It outlives its machine code, for `explain`."""

    site: Site
    exits: list[Exit]
    native: linker.NativeRegion | None = None
    table: ctypes.Array[ctypes.c_int64] | None = None
    checks: int = 0
    compile_seconds: float = 0.0
    #: By exit: its count and the time when it was last looked at.
    reviews: dict[int, tuple[int, int]] = field(default_factory=dict)
    born: int = field(default_factory=time.perf_counter_ns)

    def word(self, number: int, name: int) -> int:
        return leaving.RECORDS + leaving.RECORD_SIZE * number + name

    def taken(self, number: int) -> int:
        return self.table[self.word(number, leaving.TAKEN)] if self.table else 0

    @property
    def wants_attention(self) -> bool:
        return self.table is not None and bool(self.table[leaving.ATTENTION])


def compile_region(
    source: Source,
    index: int,
    frame: FrameType,
    profile: Profile,
    resumer: Callable[[Source], object],
    *,
    strict: bool,
) -> Region:
    """A region that would not pay gets no machine code."""
    started = time.perf_counter()
    library.load()
    function = capture_region(source, index, frame, profile, resumer)
    exits = [node.attr for node in function.nodes() if node.op == "exit"]
    is_empty = not any(exit_.saved for exit_ in exits) and len(function.blocks()) <= 2
    if not strict and (is_empty or not (settings.current.debug or _pays(function, exits))):
        return Region(source.site(index), exits)
    optimize(function, profile)
    native = linker.compile_region(function)
    region = Region(source.site(index), native.exits, native, native.table, native.checks)
    for number, exit_ in enumerate(native.exits):
        if exit_.kind != "quiet":
            is_bet = exit_.bet and exit_.kind == "check"
            native.table[region.word(number, leaving.ALARM)] = (
                _FAILURES_PER_BET if is_bet else _REVIEW_INTERVAL
            )
        if strict and exit_.kind == "break":
            native.kept.append(error := (GraphBreak, (exit_.site.filename, exit_.site.line, exit_.reason)))
            native.table[region.word(number, leaving.ERROR)] = id(error)
    region.compile_seconds = time.perf_counter() - started
    return region


def review(region: Region, profile: Profile) -> str:
    """Learn from the exits that have reached their alarms. The verdict is "keep", "recompile" or "drop"."""
    table, verdict, now = region.table, "keep", time.perf_counter_ns()
    assert table is not None
    for number, exit_ in enumerate(region.exits):
        alarm, taken = region.word(number, leaving.ALARM), region.taken(number)
        if not 0 < table[alarm] <= taken:
            continue
        count, then = region.reviews.get(number, (0, region.born))
        region.reviews[number] = taken, now
        table[alarm] = taken + 2 * max(taken - count, _REVIEW_INTERVAL // 2)
        if exit_.bet and exit_.kind == "check":
            _learn(region, number, profile)
            verdict = "recompile"
        elif now - then < _THRASH_NS * (taken - count) and settings.current.forced_exit is None:
            if exit_.bet:
                profile.lose(exit_.bet)
                verdict = "recompile"
            elif exit_.kind == "check":
                profile.breaks[exit_.site] = exit_.reason
                verdict = "recompile"
            elif verdict == "keep" and exit_.saved < _cost(exit_) and not settings.current.debug:
                verdict = "drop"
    # A region that is being replaced keeps asking, so that a stale entry function no longer runs it.
    table[leaving.ATTENTION] = verdict != "keep"
    return verdict


def _learn(region: Region, number: int, profile: Profile) -> None:
    bet, table, place = region.exits[number].bet, region.table, region.word(number, leaving.WITNESS_CLASS)
    assert bet and table is not None
    address, table[place] = table[place], 0
    if address:
        cls = object_at(address)
        _release(address)
        assert isinstance(cls, type)
        profile.note_classes(bet.site, [cls])
        profile.lessons[bet.site] += 1
        if profile.lessons[bet.site] <= _MOST_LESSONS:
            return
    profile.lose(bet)
