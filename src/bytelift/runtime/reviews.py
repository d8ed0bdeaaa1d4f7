"""What a region's exits teach the next compile, and whether it is worth having."""

from __future__ import annotations

import ctypes
from typing import TYPE_CHECKING, Literal

from bytelift import settings
from bytelift.backends.llvm import leaving, linker
from bytelift.capture.handover import make_resumer
from bytelift.capture.loops import POLL
from bytelift.capture.recursion import UNFINISHED
from bytelift.capture.state import Profile
from bytelift.capture.twins import make_twin
from bytelift.capture.walker import RESUME_COST
from bytelift.cpython.memory import c_function, object_at
from bytelift.graph import reverse_postorder
from bytelift.ir.exits import Exit
from bytelift.library.integers import OVERFLOW, WIDE_OVERFLOW
from bytelift.library.numpy.errors import FLOATING_POINT_ERROR
from bytelift.runtime.compiling import program_time
from bytelift.runtime.records import log

if TYPE_CHECKING:
    from bytelift.runtime.regions import Region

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
FAILURES_PER_BET, _REPEATABLE_BETS = 3, ("class", "hoist", "tensor sizes", "tensor form", "procedure")
#: After so many overflows, an operation is compiled for larger ints.
_OVERFLOWS_PER_SITE = 100
#: Other exits are looked at after this many, and thrash if they came more often than once in `_THRASH_NS`.
_REVIEW_INTERVAL, _THRASH_NS = 2000, 1500
#: The same where NumPy reports an error, which itself takes microseconds.
_WARNING_NS = 8000
#: An exit of a procedure is looked at after so many, and thrashes if it came more often than once in so long.
_UNWINDINGS_PER_REVIEW, _UNWINDING_NS = 16, 100_000
#: How often one site may teach a new class or shape before its objects count as unknown.
_MOST_LESSONS = 6

_release = c_function("Py_DecRef", None, ctypes.c_void_p)


def _makers(exit_: Exit) -> list[object]:
    return [step.maker for step in exit_.plan.steps] if exit_.plan else []


def _cost(exit_: Exit) -> int:
    makers = _makers(exit_)
    resumers = sum(maker is make_resumer.callee for maker in makers)
    trip = _ROUND_TRIP if exit_.kind == "quiet" else _ROUND_TRIP + _RE_ENTRY
    trip += _FAILED_CHECK * (exit_.kind == "check")
    return trip + _PER_OBJECT * len(makers) + RESUME_COST * resumers


def _is_overflow(exit_: Exit) -> bool:
    return exit_.kind == "check" and exit_.reason in (OVERFLOW, WIDE_OVERFLOW)


def patience(region: Region, exit_: Exit) -> int:
    """How often an exit is taken before its first review."""
    if _is_overflow(exit_):
        return _OVERFLOWS_PER_SITE
    if exit_.bet and exit_.bet.kind == "recursion":
        return _UNWINDINGS_PER_REVIEW
    if exit_.bet and exit_.kind == "check":
        return 1 if exit_.bet.kind in _REPEATABLE_BETS else FAILURES_PER_BET
    if exit_.reason == UNFINISHED:
        return 1
    return FAILURES_PER_BET if exit_ in region.wasteful else _REVIEW_INTERVAL


def surplus(exit_: Exit) -> int:
    return int(exit_.saved * _TRUSTED) - _cost(exit_)


def _procedures_behind(region: Region) -> list[Region]:
    """Those that it calls, directly or not."""
    return reverse_postorder(region, lambda each: [entry.region for ref in each.callees if (entry := ref())])[
        1:
    ]


def review_procedures(profile: Profile) -> None:
    """One that is outdated still works. Each region that calls it is replaced at its next exit."""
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
        if exit_.reason == UNFINISHED:
            table[alarm] = taken + min(taken, _UNWINDINGS_PER_REVIEW)
            review_procedures(profile)
            if all(each in profile.procedures for each in _procedures_behind(region)):
                continue
        elif make_twin.callee in _makers(exit_) and profile.twins.forget_useless():
            pass  # The next region makes no such twin.
        elif _is_overflow(exit_) and exit_.reason not in profile.overflows.get(exit_.site, ()):
            profile.overflows.setdefault(exit_.site, set()).add(exit_.reason)
        elif exit_.bet and exit_.bet.kind == "recursion":
            table[alarm] = taken + _UNWINDINGS_PER_REVIEW
            if now - then > _UNWINDING_NS * (taken - count):
                continue
            profile.lose(exit_.bet)
        elif exit_.bet and exit_.kind == "check":
            _learn(region, number, profile)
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
            if is_unreviewed and exit_.bet and exit_.bet.kind not in _REPEATABLE_BETS:
                profile.lose(exit_.bet)


def saved_per_round(exits: list[Exit]) -> int:
    to_back_edge = min((exit_.saved for exit_ in exits if exit_.reason == POLL), default=0)
    return max(_PER_ROUND, int(to_back_edge * _TRUSTED))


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
    balance = sum(count * surplus(exit_) for count, exit_ in zip(counts, region.exits, strict=True))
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
