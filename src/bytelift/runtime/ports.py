"""A port, and its policy: when to compile there, and when to stop looking.

A port that has no region for a frame counts a miss. After more and more misses it looks at the frame, and
compiles if it is hot and the types are new. Types that did not pay are remembered. A port that meets only
those for long enough is retired, and its function then stops visiting it.
"""

from __future__ import annotations

import sys
from collections.abc import Callable, Hashable
from time import monotonic
from types import FrameType
from typing import TYPE_CHECKING, Any, Literal

from bytelift import settings
from bytelift.capture.prospects import calls_loop
from bytelift.cpython.frames import FrameValues, classes_in, function_of, read_frame
from bytelift.cpython.observers import is_observed
from bytelift.cpython.versioning import give_version
from bytelift.runtime import compiling, tensors
from bytelift.runtime.copies import Arrival
from bytelift.runtime.errors import GraphBreak
from bytelift.runtime.stopwatch import Account

if TYPE_CHECKING:
    from bytelift.runtime.doors import Door
    from bytelift.runtime.entering import Gate
    from bytelift.runtime.lifted import Lifted
    from bytelift.runtime.regions import Region

#: A port is hot after this many misses. Every `_ELEMENTS_PER_MISS` of a live array count as one more.
_HOT, _ELEMENTS_PER_MISS = 60, 200
#: A port is also hot if the program works for so many nanoseconds from one miss to the next.
_SLOW = 20_000_000
#: With each so many regions of a function, the next has to be eight times as hot, up to a point.
_REGIONS_PER_EFFORT, _MOST_EFFORT = 16, 3
#: How many regions one port holds, and how often it compiles in all.
MOST_VERSIONS, _MOST_COMPILES = 12, 32
#: After so many types that did not pay, only large arrays get another try.
_MOST_REFUSALS = 4
#: The misses after which a port with nothing to do is retired, and the most between two looks.
_PROBATION, _LONGEST_WAIT = 256, 4096
#: An entry on probation looks at so many calls, and then rests for so many seconds after each look.
_ALWAYS_LOOKED, _REST = 8, 0.002
#: The same in a twin, which compiles at first sight or not at all.
_TWIN_PROBATION = 4
#: The misses after which a port is busy, and counts them in native code if it has regions.
_OFTEN = 32
#: The misses by which a new region puts off the busy ports, which it may well have taken the work from.
_RESPITE = 12
#: The share of calls that must return natively for a door to save more than it costs the others.
_MOSTLY = 0.45


class Port:
    """The host tries `enter` unless `awake` is None, and again each time that `missed` returns True."""

    __slots__ = (
        "account",
        "awake",
        "body_awake",
        "compiles",
        "countdown",
        "door",
        "enter",
        "first_looked_at",
        "gate",
        "index",
        "is_idle",
        "lifted",
        "looked_at",
        "missed",
        "misses",
        "payoff",
        "refused",
        "rest",
        "versions",
    )

    def __init__(self, lifted: Lifted, index: int) -> None:
        self.lifted, self.index = lifted, index
        self.awake: bool | None = True
        #: At a loop header: None if no port of the loop is busy, which lets it run without any.
        self.body_awake: bool | None = True
        #: The regions, each with the types that it was compiled for.
        self.versions: dict[Region, Hashable] = {}
        self.refused: set[Hashable] = set()
        self.compiles = 0
        self.door: Door | None = None
        #: The time that the interpreter has spent from here to the next port.
        self.account = Account()
        self.looked_at: int | None = None
        self.first_looked_at = 0
        #: Whether the loops here run for long enough, once short visits have put that in doubt.
        self.payoff: Literal["assumed", "measuring", "shown"] = "assumed"
        self.reset()

    def __reduce__(self) -> tuple[Any, ...]:
        return _port_of, (self.lifted, self.index)

    def reset(self) -> None:
        """Offer the present regions, and count misses from nothing."""
        self.gate: Gate | None = None
        if self.versions:
            from bytelift.runtime import entering

            natives = [region.native for region in self.versions if region.native]
            self.gate = entering.Gate(natives, self.lifted.stopwatch, self._end_lap)
        if self.door is not None:
            self.door.lead_to(self.gate)
        self.enter: object = self.gate.enter if self.gate else bool
        self.missed: Callable[[], bool] = self._count_miss
        #: The misses that there will have been at the next look, and how many of them are still to come.
        self.misses = self.countdown = 1
        #: Whether the last look found nothing that is ever going to be compiled.
        self.is_idle = False
        #: Until when no look is needed at calls whose variables have these classes.
        self.rest: tuple[float, list[int]] | None = None

    def drop_regions(self) -> None:
        for region in self.versions:
            region.native = None
        self.versions = {}
        self.reset()

    def put_off(self) -> None:
        """The ports of a loop grow hot together, and each would compile the whole loop again."""
        if self.misses > _OFTEN and not self.versions and self.countdown < _RESPITE:
            self.misses += _RESPITE - self.countdown
            self.countdown = _RESPITE

    @property
    def may_retire(self) -> bool:
        """Ports that are nearly there retire with the first, so that the host is rebuilt once for all."""
        return self.is_idle and not self.versions and self.misses > _PROBATION // 2

    @property
    def is_busy(self) -> bool:
        """Whether it is worth the dormant ports of its loop. One on a rare path is not."""
        return bool(self.awake and (self.versions or self.misses > _OFTEN))

    @property
    def _end_lap(self) -> Callable[[], bool]:
        is_new_call = self._is_entry and self.index not in self.lifted.source.polled
        return self.lifted.stopwatch.cancel if is_new_call else self.lifted.stopwatch.stop

    def _count_miss(self) -> bool:
        stopwatch = self.lifted.stopwatch
        if stopwatch.awake:
            self._end_lap()
        self.countdown -= 1
        is_due = self.countdown <= 0 or (self.gate and self.gate.wants_attention)
        if is_due and self.rest and self._is_resting(sys._getframe(1)):
            self.misses, is_due = self.misses + 1, False
        if is_due and self._look(sys._getframe(1)):
            return True
        # If the look has retired ports, this lap runs through all the rest of the loop.
        stopwatch.count(self.account, always_timed=bool(is_due))
        return False

    def _is_resting(self, frame: FrameType) -> bool:
        assert self.rest
        until, classes = self.rest
        return self.misses < _PROBATION and monotonic() < until and classes_in(frame, len(classes)) == classes

    def _on_alarm(self) -> bool:
        return self._look(sys._getframe(1))

    def _look(self, frame: FrameType) -> bool:
        """True if there is now something new to try."""
        if is_observed() or not compiling.is_possible():
            return False
        tried = self.enter
        try:
            with compiling.exclusively():
                if self.versions:
                    give_version(frame.f_globals)
                return self.enter is not tried or self._review() or self._consider(frame)
        except GraphBreak as error:
            raise error.with_traceback(None) from None
        except RecursionError:
            # The stack is too deep for the compiler, which may be different later.
            self.countdown = _HOT
        except Exception as error:
            compiling.report(error, self.lifted.source.code, stacklevel=4)
            self.lifted.notes[self.index] = f"an error in bytelift itself ({type(error).__name__})"
            self.lifted.give_up()
        return False

    def _review(self) -> bool:
        if self.gate:
            self.gate.attend()
        alarmed = [region for region in self.versions if region.wants_attention]
        if not alarmed:
            return False
        from bytelift.runtime.reviews import shorten_hot_exits

        for region in alarmed:
            if self._keeps(region):
                self._shorten_returns(region)
                shorten_hot_exits(region)
            else:
                del self.versions[region]
                region.native = None
        if not all(region.native for region in alarmed):
            self.reset()
            # It is as hot as when it got the region.
            self.misses = self._threshold()
        return True

    def _shorten_returns(self, region: Region) -> None:
        """Give the function a door once most of its calls go straight from here to a `return`."""
        from bytelift.runtime import doors

        source = self.lifted.source
        if not (self._is_entry and doors.fits(source) and self.gate):
            return
        returned = doors.shorten_returns(source, region)
        visits = self.misses + sum(each.taken(n) for each in self.versions for n in range(len(each.exits)))
        if self.door is None and returned > _MOSTLY * visits:
            self.door = doors.make_door(source, self.gate)
            self.lifted.update()

    def _keeps(self, region: Region) -> bool:
        """One that seems not to pay is dropped, but if it has loops, a copy first counts their iterations."""
        from bytelift.runtime.reviews import pays_in_practice, review

        if review(region, self.lifted.profile) != "keep":
            return False
        if self.lifted.strict or settings.current.debug:
            return True
        is_unmeasured = region.has_loop and not region.is_metered
        pays = True if is_unmeasured and self.payoff == "shown" else pays_in_practice(region, self.misses)
        if pays is None or (pays and not region.is_metered):
            return True
        if pays or is_unmeasured:
            self.payoff = "shown" if pays else "measuring"
        else:
            self.refused.add(self.versions[region])
        return False

    def _threshold(self) -> int:
        effort = min(self.lifted.native_count // _REGIONS_PER_EFFORT, _MOST_EFFORT)
        is_eager = (self._is_entry and not self.lifted.is_twin) or settings.current.debug
        return 0 if self.lifted.strict or (is_eager and not effort) else _HOT << 3 * effort

    @property
    def _is_entry(self) -> bool:
        return self.index == self.lifted.source.listing.start

    def _consider(self, frame: FrameType) -> bool:
        lifted = self.lifted
        lifted.adopt(function_of(frame), frame.f_code)
        types, size, has_tensors = self._survey(frame)
        is_full = self.compiles >= _MOST_COMPILES or len(self.versions) >= MOST_VERSIONS
        if is_full:
            self._decline("too many different types arrive here, so new ones are interpreted")
        is_discouraged = len(self.refused) >= _MOST_REFUSALS and size < _ELEMENTS_PER_MISS
        self.is_idle = is_full or is_discouraged or types in self.refused
        is_worth = not self.is_idle and self._is_worth_compiling(frame, size)
        if is_worth or (has_tensors and not is_full and lifted.profile.tensors.may_hurry(self, types)):
            if self._is_entry:
                lifted.wake()
            if self._compile(frame, types, is_early=not is_worth):
                return True
        self._wait(frame)
        return False

    def _is_worth_compiling(self, frame: FrameType, size: int) -> bool:
        lifted, is_first = self.lifted, self.looked_at is None
        is_hot = self._is_hot(size)
        if not lifted.patience:
            return is_hot or (is_first and calls_loop(lifted.source, self.index, frame.f_globals))
        if is_first:
            self.first_looked_at = compiling.program_time()
        has_waited = compiling.program_time() - self.first_looked_at >= lifted.patience
        is_known = self.index in lifted.hot and lifted.native_count < _REGIONS_PER_EFFORT
        return is_known or (has_waited and (is_hot or self.index in lifted.source.polled))

    def _is_hot(self, size: int) -> bool:
        then, self.looked_at = self.looked_at, compiling.program_time()
        is_slow = then is not None and self.looked_at - then > _SLOW * self.misses / 2
        return self.misses * (1 + size // _ELEMENTS_PER_MISS + _HOT * is_slow) >= self._threshold()

    def _survey(self, frame: FrameType) -> tuple[Hashable, int, bool]:
        """The types of the live values at a glance, the largest array's size, and whether any is a tensor."""
        found, live = self._read(frame), self.lifted.source.live(self.index)
        values = [value for slot, value in enumerate(found.slots) if live >> slot & 1] + found.stack
        forms = [(array.dtype.num, array.ndim) for array in _arrays(values)]
        seen = tensors.glance(values)
        return (*map(id, map(type, values)), *forms, *seen), _largest(values), bool(seen)

    def _read(self, frame: FrameType) -> FrameValues:
        source = self.lifted.source
        return read_frame(frame, source.slot_count, source.listing.instructions[self.index].depth)

    def _wait(self, frame: FrameType) -> None:
        """Choose when to look again. An entry on probation looks often, lest it miss a large array."""
        if self.lifted.in_tensor_twin and not self.versions and self.misses > _TWIN_PROBATION:
            self.is_idle |= self.index not in self.lifted.source.polled
            self.misses = max(self.misses, _PROBATION * self.is_idle)
        if self.may_retire and self.misses >= _PROBATION:
            self.lifted.retire_idle_ports()
        is_vigilant = self.lifted.strict or (self._is_entry and self.is_idle and not self.versions)
        self.countdown = 1 if is_vigilant else min(1 + self.misses // 2, _LONGEST_WAIT)
        self.misses += self.countdown
        may_rest = is_vigilant and not self.lifted.strict and self.misses > _ALWAYS_LOOKED
        self.rest = (
            (monotonic() + _REST, classes_in(frame, self.lifted.source.slot_count)) if may_rest else None
        )
        if self.gate and self.misses > _OFTEN:
            found = self._read(frame)
            values = found.slots + found.stack
            # Before the countdown ends, only an array that is larger than these is worth a look.
            size = max(2 * _largest(values), _ELEMENTS_PER_MISS)
            self.missed = self.gate.alarm(self._on_alarm, self.countdown, len(values), size)

    def _compile(self, frame: FrameType, types: Hashable, *, is_early: bool) -> bool:
        from bytelift.capture.state import Abandon, Unsupported
        from bytelift.runtime.entering import prepare
        from bytelift.runtime.regions import compile_region
        from bytelift.runtime.reviews import drop_failed_bets

        lifted = self.lifted
        if lifted.give_up_if_futile():
            return False
        prepare()
        family = (lifted, *lifted.resumed, *filter(None, [lifted.caller]))
        drop_failed_bets([region for member in family for region in member.regions], lifted.profile)
        is_final = lifted.profile.tensors.wants_only_tensors(self.index)
        try:
            region = compile_region(
                lifted.source,
                self.index,
                frame,
                lifted.profile,
                lifted.resumer_holder,
                strict=lifted.strict,
                metered=self.payoff == "measuring",
                only_tensors=is_early or is_final,
            )
        except Abandon as reason:
            self._decline(str(reason))
            lifted.give_up()
            return False
        except Unsupported as reason:
            self._decline(str(reason))
        else:
            lifted.add(region)
            if region.native:
                self.compiles += 1
                self.versions[region] = types
                self.reset()
                return True
        self.compiles += 1
        if is_final or not is_early:
            self.refused.add(types)
        return False

    def _decline(self, reason: str) -> None:
        self.lifted.notes[self.index] = reason
        if self.lifted.strict:
            site = self.lifted.source.site(self.index)
            raise GraphBreak(site.filename, site.line, reason)


def _arrays(values: list[object]) -> list[Any]:
    ndarray = getattr(sys.modules.get("numpy"), "ndarray", None)
    return [value for value in values if type(value) is ndarray]


def _largest(values: list[object]) -> int:
    return max((array.size for array in _arrays(values)), default=0)


def _port_of(lifted: Lifted, index: int) -> Port | Arrival:
    port = lifted.ports[index]
    return Arrival(port) if port._is_entry else port
