"""A compiled region: whether it is worth having, and what its exits teach the next compile."""

from __future__ import annotations

import ctypes
import functools
import time
import weakref
from collections.abc import Callable
from dataclasses import dataclass, field
from types import FrameType
from typing import Any, Literal

import numpy as np

from bytelift import library, settings
from bytelift.backends.llvm import leaving, linker, machine
from bytelift.capture.handover import make_resumer
from bytelift.capture.loops import POLL
from bytelift.capture.region import capture_region
from bytelift.capture.source import Source
from bytelift.capture.state import Abandon, Linked, Profile, Unsupported
from bytelift.capture.trail import Trail
from bytelift.capture.walker import RESUME_COST
from bytelift.cpython.memory import c_function, object_at
from bytelift.graph import loop_tree
from bytelift.ir.exits import Exit, Site
from bytelift.ir.nodes import Function, Node, serial_numbers, successors_of
from bytelift.library.integers import OVERFLOW, WIDE_OVERFLOW
from bytelift.library.numpy.errors import FLOATING_POINT_ERROR
from bytelift.library.sharing import flag_calls
from bytelift.passes import optimize
from bytelift.runtime.compiling import program_time
from bytelift.runtime.errors import GraphBreak
from bytelift.runtime.records import Captured, Launch, launch_of, log, types_at
from bytelift.runtime.stopwatch import Account, Stopwatch

#: Nanoseconds that entering and leaving a region costs, and each object that its exit builds.
_ROUND_TRIP, _PER_OBJECT = 60, 11
#: What a break adds: its ports, and the checks and look-ups that the next region must repeat.
_RE_ENTRY = 45
#: What a failed check adds: the work since the checkpoint is done again.
_FAILED_CHECK = 400
#: The share of capture's estimate of the time saved that can be counted on: some instructions are cheap.
_TRUSTED = 0.6
#: Nanoseconds that one iteration of a loop saves, at least.
_PER_ROUND = 30
#: A region may lose this share of the time that passes between its reviews.
_TOLERANCE = 0.01
#: A bet is lost at this many failures, or at the first if it is of a kind that would surely fail again.
_FAILURES_PER_BET, _REPEATABLE_BETS = 3, ("class", "hoist", "tensor sizes", "tensor form")
#: After so many overflows, an operation is compiled for larger ints.
_OVERFLOWS_PER_SITE = 100
#: Other exits are looked at after this many, and thrash if they came more often than once in `_THRASH_NS`.
_REVIEW_INTERVAL, _THRASH_NS = 2000, 1500
#: The same where NumPy reports an error, which itself takes microseconds.
_WARNING_NS = 8000
#: How often one site may teach a new class or shape before its objects count as unknown.
_MOST_LESSONS = 6

_release = c_function("Py_DecRef", None, ctypes.c_void_p)


def _cost(exit_: Exit) -> int:
    steps = exit_.plan.steps if exit_.plan else ()
    resumers = sum(step.maker is make_resumer.callee for step in steps)
    trip = _ROUND_TRIP if exit_.kind == "quiet" else _ROUND_TRIP + _RE_ENTRY
    trip += _FAILED_CHECK * (exit_.kind == "check")
    return trip + _PER_OBJECT * len(steps) + RESUME_COST * resumers


def _follows_array_work(node: Node) -> bool:
    is_flag_test = node.op == "guard" and node.attr.reason == FLOATING_POINT_ERROR
    return is_flag_test and any(arg.op == "call_words" for arg in node.args[0].args)


def _is_overflow(exit_: Exit) -> bool:
    return exit_.kind == "check" and exit_.reason in (OVERFLOW, WIDE_OVERFLOW)


def _patience(region: Region, exit_: Exit) -> int:
    """How often an exit is taken before its first review."""
    if exit_.bet and exit_.kind == "check":
        return 1 if exit_.bet.kind in _REPEATABLE_BETS else _FAILURES_PER_BET
    if _is_overflow(exit_):
        return _OVERFLOWS_PER_SITE
    return _FAILURES_PER_BET if exit_ in region.wasteful else _REVIEW_INTERVAL


def _surplus(exit_: Exit) -> int:
    return int(exit_.saved * _TRUSTED) - _cost(exit_)


@dataclass(eq=False, repr=False)
class Region:
    """It outlives its machine code, for `explain`."""

    site: Site
    exits: list[Exit]
    native: linker.NativeRegion | None = None
    table: ctypes.Array[ctypes.c_int64] | None = None
    checks: int = 0
    compile_seconds: float = 0.0
    has_loop: bool = False
    saved_per_round: int = 0
    #: The exits that throw away a whole array operation, for NumPy to do it again.
    wasteful: set[Exit] = field(default_factory=set)
    #: It counts the iterations of its loops.
    is_metered: bool = False
    #: Its machine code raises GraphBreak in place of a break.
    is_strict: bool = False
    #: By exit: its count and the time when it was last looked at.
    reviews: dict[int, tuple[int, int]] = field(default_factory=dict)
    #: When its savings were last added up: its entries, the nanoseconds saved, and the time.
    audit: tuple[int, int, int] | None = None
    born: int = field(default_factory=program_time)

    # The rest is only for `explain`.
    #: The live variables at its port, with the types that it was compiled for.
    types: dict[str, str] = field(default_factory=dict)
    trail: Trail = field(default_factory=Trail)
    #: Nodes with a later serial number were made by a pass.
    captured_until: int = 0
    #: The machine code owns it, since both hold the same constants.
    captured: weakref.ref[Captured] | None = None
    #: The serial number of each exit's node.
    serials: dict[Exit, int] = field(default_factory=dict)
    launches: list[Launch] = field(default_factory=list)
    #: By exit: the time that the interpreter took from there.
    accounts: dict[int, Account] = field(default_factory=dict)
    #: The exits that made it outdated, and what its last audit found.
    outdated_by: list[Exit] = field(default_factory=list)
    pays: bool | None = None
    #: The runs of tensor operations that it calls.
    stretches: list[Any] = field(default_factory=list)

    @staticmethod
    def is_break(exit_: Exit) -> bool:
        """A failed check is one too, unless it is a bet: then the region is compiled again without it."""
        return exit_.kind == "break" or (exit_.kind == "check" and exit_.bet is None)

    def time_breaks(self, stopwatch: Stopwatch) -> None:
        assert self.native and self.table is not None
        for number, exit_ in enumerate(self.exits):
            if self.is_break(exit_):
                account = Account(
                    self.table, self.word(number, leaving.TAKEN), self.word(number, leaving.DUE)
                )
                self.accounts[number] = account
                self.native.kept.append(starter := stopwatch.starter(account))
                self.table[self.word(number, leaving.STARTER)] = id(starter)

    def word(self, number: int, name: int) -> int:
        return leaving.RECORDS + leaving.RECORD_SIZE * number + name

    def taken(self, number: int) -> int:
        return self.table[self.word(number, leaving.TAKEN)] if self.table else 0

    @property
    def was_in_vain(self) -> bool:
        """Whether it was compiled and then replaced, having hardly run."""
        is_replaced = self.table is not None and self.native is None
        return is_replaced and sum(map(self.taken, range(len(self.exits)))) <= _FAILURES_PER_BET

    @property
    def wants_attention(self) -> bool:
        return self.table is not None and bool(self.table[leaving.ATTENTION])


def compile_region(
    source: Source,
    index: int,
    frame: FrameType,
    profile: Profile,
    resumer: Callable[[Source], list[Any]],
    *,
    strict: bool,
    metered: bool,
    only_tensors: bool = False,
) -> Region:
    """A region that would not pay gets no machine code, nor one that lacks the tensors it was meant for."""
    started = time.perf_counter()
    library.load()
    _review_procedures(profile)
    link = functools.partial(_link_procedure, profile=profile, strict=strict)
    site, profile.trail = source.site(index), Trail()
    try:
        # What NumPy makes of a constant or an example is no reason to warn the program.
        with np.errstate(all="ignore"):
            function = capture_region(source, index, frame, profile, resumer, link)
    except (Abandon, Unsupported) as reason:
        log(site, f"break: {reason}")
        raise
    exits = [node.attr for node in function.nodes() if node.op == "exit"]
    is_empty = not any(exit_.saved for exit_ in exits) and len(function.blocks()) <= 2
    has_loop = bool(loop_tree(function.entry, successors_of).loops)
    may_pay = has_loop or sum(_surplus(exit_) for exit_ in exits if exit_.kind != "check") > 0
    is_empty |= only_tensors and not profile.tensors.is_promising
    if not strict and (is_empty or not (may_pay or settings.current.debug)):
        log(site, f"left {function.name} to the interpreter here, since compiling would not pay", exits)
        return Region(site, exits, trail=_trail_of(function, profile), serials=_serials_of(function))
    quick = profile.tensors.is_mostly_glue(function, has_loop=has_loop)
    region = _link(function, site, profile, strict=strict, metered=metered and has_loop, quick=quick)
    region.has_loop = has_loop
    to_back_edge = min((exit_.saved for exit_ in exits if exit_.reason == POLL), default=0)
    region.saved_per_round = max(_PER_ROUND, int(to_back_edge * _TRUSTED))
    region.types = types_at(source, index, frame)
    region.compile_seconds = time.perf_counter() - started
    log(site, f"compiled a region of {function.name} in {region.compile_seconds * 1e3:.0f} ms", exits)
    return region


def _serials_of(function: Function) -> dict[Exit, int]:
    return {node.attr: node.id for node in function.nodes() if node.op in ("exit", "guard")}


def _trail_of(function: Function, profile: Profile) -> Trail:
    """Without what a capture that was started again, or that of a procedure's caller, left before it."""
    return Trail(profile.trail[profile.trail.before(function.entry.params[0].id) :])


def _link(
    function: Function,
    site: Site,
    profile: Profile,
    *,
    strict: bool,
    metered: bool = False,
    is_port: bool = True,
    quick: bool = False,
) -> Region:
    """Each exit asks for a review when it has been taken often, or raises if it is a strict break."""
    captured, captured_until = Captured(function, profile), next(serial_numbers)
    with machine.loading_llvm():
        optimize(function, profile)
        flags = flag_calls(function)
        native = linker.compile_region(function, metered=metered, quick=quick)
    region = Region(
        site, native.exits, native, native.table, native.checks, is_metered=metered, is_strict=strict
    )
    native.kept.append(captured)
    region.captured, region.captured_until = weakref.ref(captured), captured_until
    region.trail, region.serials = _trail_of(function, profile), _serials_of(function)
    region.launches = [launch_of(call, flag, function, captured_until) for call, flag in flags.items()]
    region.stretches = profile.tensors.stretches_in(function) if profile.tensors else []
    region.wasteful = {node.attr for node in function.nodes() if _follows_array_work(node)}
    for number, exit_ in enumerate(native.exits):
        if is_port or exit_.kind != "quiet":
            native.table[region.word(number, leaving.ALARM)] = _patience(region, exit_)
        if strict and exit_.kind == "break":
            native.kept.append(error := (GraphBreak, (exit_.site.filename, exit_.site.line, exit_.reason)))
            native.table[region.word(number, leaving.ERROR)] = id(error)
    return region


def _link_procedure(function: Function, site: Site, *, profile: Profile, strict: bool) -> Linked:
    """Compile a recursive function that a region calls."""
    region = _link(function, site, profile, strict=strict, is_port=False)
    assert region.native
    profile.procedures.append(region)
    return Linked(region.native.entry, ctypes.addressof(region.native.table) + 8 * leaving.ATTENTION, region)


def _review_procedures(profile: Profile) -> None:
    """One that wants attention makes the regions that call it fail, and so be compiled again."""
    for region in [region for region in profile.procedures if region.wants_attention]:
        if review(region, profile) != "keep":
            profile.procedures.remove(region)


def review(region: Region, profile: Profile) -> Literal["keep", "recompile"]:
    """Learn from the exits that have reached their alarms."""
    table, is_outdated, now = region.table, False, program_time()
    assert table is not None
    for number, exit_ in enumerate(region.exits):
        alarm, taken = region.word(number, leaving.ALARM), region.taken(number)
        if not 0 < table[alarm] <= taken:
            continue
        count, then = region.reviews.get(number, (0, region.born))
        region.reviews[number] = taken, now
        table[alarm] = taken + 2 * max(taken - count, _REVIEW_INTERVAL // 2)
        window = _WARNING_NS if exit_.reason == FLOATING_POINT_ERROR else _THRASH_NS
        thrashes = now - then < window * (taken - count) and settings.current.forced_exit is None
        if exit_.bet and exit_.kind == "check":
            _learn(region, number, profile)
        elif _is_overflow(exit_) and exit_.reason not in profile.overflows.get(exit_.site, ()):
            profile.overflows.setdefault(exit_.site, set()).add(exit_.reason)
        elif not thrashes or region.is_strict or exit_.kind == "quiet":
            continue
        elif exit_.bet:
            profile.lose(exit_.bet)
        elif exit_.kind == "check" and exit_.site not in profile.breaks and exit_ not in region.wasteful:
            profile.breaks[exit_.site] = exit_.reason
        else:
            continue
        is_outdated = True
        region.outdated_by.append(exit_)
        log(exit_.site, f"a region will be compiled again, because of {exit_.reason}")
    # A region that is being replaced keeps asking, so that a stale entry function no longer runs it.
    table[leaving.ATTENTION] = is_outdated
    return "recompile" if is_outdated else "keep"


def drop_failed_bets(regions: list[Region], profile: Profile) -> None:
    """A bet that has failed is not worth replacing a region for, but the next one should not repeat it."""
    for region in regions:
        for number, exit_ in enumerate(region.exits if region.native else ()):
            is_unreviewed = exit_.kind == "check" and number not in region.reviews and region.taken(number)
            if is_unreviewed and exit_.bet and exit_.bet.kind not in (*_REPEATABLE_BETS, "procedure"):
                profile.lose(exit_.bet)


def shorten_hot_exits(region: Region) -> None:
    for number in range(len(region.exits)):
        if region.native and region.taken(number) >= _REVIEW_INTERVAL:
            linker.add_shortcut(region.native, number)


def pays_in_practice(region: Region, misses: int) -> bool | None:
    """Whether it has saved time since the last answer. None if it is too early to say, or has lost little.

    The iterations of its loops, and the misses of its port, count only if it is metered.
    """
    region.pays = _audit(region, misses)
    return region.pays


def _audit(region: Region, misses: int) -> bool | None:
    assert region.table is not None
    counts = [region.taken(number) for number in range(len(region.exits))]
    wasted = sum(count for count, exit_ in zip(counts, region.exits, strict=True) if exit_ in region.wasteful)
    if 2 * wasted > sum(counts) and not region.has_loop:
        return False
    balance = sum(count * _surplus(exit_) for count, exit_ in zip(counts, region.exits, strict=True))
    # An exit's savings include one iteration.
    balance += max(0, region.table[leaving.ROUNDS] - sum(counts)) * region.saved_per_round
    balance -= misses * _ROUND_TRIP * region.is_metered
    now, (entries, earlier_balance, then) = program_time(), region.audit or (0, 0, region.born)
    if sum(counts) - entries < _REVIEW_INTERVAL:
        return None
    region.audit = sum(counts), balance, now
    loss = earlier_balance - balance
    return None if 0 < loss < _TOLERANCE * (now - then) else bool(loss <= 0)


def _learn(region: Region, number: int, profile: Profile) -> None:
    bet, table, place = region.exits[number].bet, region.table, region.word(number, leaving.WITNESS_CLASS)
    assert bet and table is not None
    address, table[place] = table[place], 0
    if address:
        cls = object_at(address)
        _release(address)
        assert isinstance(cls, type)
        # A lesson that brings no new class is unlikely to help, and counts double.
        profile.lessons[bet.site] += 1 if profile.note_classes(bet.site, [cls]) else 2
        if profile.lessons[bet.site] <= _MOST_LESSONS:
            return
    profile.lose(bet)
