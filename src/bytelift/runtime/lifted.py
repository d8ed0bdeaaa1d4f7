"""The state that all the functions made from one code object share, and the code that they run.

A host's constants hold its ports, and the collector does not look into code objects. So nothing here refers
strongly to a function, and the host is let go of by hand when its last user dies.
"""

from __future__ import annotations

import weakref
from functools import cached_property, partial
from types import CodeType, FunctionType
from typing import TYPE_CHECKING, Any

from bytelift import settings
from bytelift.capture.source import SOURCES, Source, register, source_of
from bytelift.cpython.functions import set_code
from bytelift.cpython.host import build_host, build_resumer
from bytelift.cpython.originals import note_original
from bytelift.cpython.sites import end_sites
from bytelift.runtime import compiling
from bytelift.runtime.copies import Arrival, shared_state
from bytelift.runtime.ports import Port
from bytelift.runtime.stopwatch import Stopwatch
from bytelift.runtime.tensors import Tensors
from bytelift.runtime.twins import Twins

if TYPE_CHECKING:
    from bytelift.capture.state import Profile
    from bytelift.runtime.regions import Region

#: The host is rebuilt once this share of its ports is retired, which bounds the work for a large function.
_WORTH_REBUILDING = 0.2
#: Compiling is futile once this many regions, and this much time, have gone to waste.
_MOST_WASTED, _WASTED_SECONDS = 8, 1.0
#: So it is if regions are still being replaced after several seconds of work, measured in exits.
_MOST_EXITS, _MOST_REPLACED = 12_000, 2


class Lifted:
    def __init__(self, source: Source, *, strict: bool, backend: object = None) -> None:
        self.source, self.strict = source, strict
        #: What compiles graphs of tensor operations, if not bytelift itself.
        self.backend = backend
        #: Nobody has jitted it. It runs because a call could not be inlined, perhaps one that takes tensors.
        self.is_twin = self.takes_tensors = False
        #: For native code that makes twins: the current code, while it has ports.
        self.host_holder: list[CodeType | None] = [None]
        self.stopwatch = Stopwatch()
        # The way to a `raise` is not worth compiling, and under `strict` it must get there.
        self.ports = {
            index: Port(self, index)
            for index in source.ports
            if source.flow.block_of(index) not in source.doomed or index in source.polled
        }
        self.regions: list[Region] = []
        self.native_count = 0
        #: For code that nobody asked to have compiled: the ports that have been found hot, and the
        #: nanoseconds for which any other must be in use before it counts as hot.
        self.hot: set[int] = set()
        self.patience = 0
        #: Why nothing, or nothing more, is compiled at an instruction.
        self.notes: dict[int, str] = {}
        #: The states of the inlined callees that an exit has had to resume.
        self.resumed: weakref.WeakSet[Lifted] = weakref.WeakSet()
        #: The state of the function that last resumed this one.
        self._resumed_by: weakref.ref[Lifted] | None = None
        #: By id: the jitted functions, and the code objects from which more may be made.
        self.users: dict[int, weakref.ref[FunctionType | CodeType]] = {}
        self._has_given_up = False
        self._code: CodeType | None = None
        self._hosted: set[int] | None = None
        self._hosted_door: object = None
        self._resumer: weakref.ref[CodeType] | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return shared_state, (self.source.code, self.strict, self.backend)

    @property
    def caller(self) -> Lifted | None:
        return self._resumed_by() if self._resumed_by else None

    @cached_property
    def profile(self) -> Profile:
        from bytelift.capture.state import Profile

        caller = self.caller
        own = Profile(tensors=Tensors(self), twins=Twins(self))
        return (
            own.learning_with(vars(caller)["profile"])
            if caller and not caller.strict and "profile" in vars(caller)
            else own
        )

    def serve(self, function: FunctionType, origin: CodeType | None = None) -> None:
        """Give a function the current code, now and whenever that changes."""
        self.is_twin = self.takes_tensors = False
        for user in (function, origin or function):
            self.users[id(user)] = weakref.ref(user, partial(self._lose_user, id(user)))
        if self._code is None:
            self._rebuild(self._useful_ports())
        assert self._code
        set_code(function, self._code)

    @property
    def in_tensor_twin(self) -> bool:
        """Whether it is a twin that takes tensors, or a callee that one has had to resume."""
        return self.takes_tensors or bool((caller := self.caller) and caller.takes_tensors)

    def code_for_twins(self, origin: CodeType) -> CodeType:
        """The current code, for a function that is made for one call. It is kept while `origin` lives."""
        if id(origin) not in self.users or self._code is None:
            with compiling.exclusively():
                self.is_twin |= not self.users
                self.users[id(origin)] = weakref.ref(origin, partial(self._lose_user, id(origin)))
                self._rebuild(self._useful_ports())
        assert self._code
        return self._code

    def adopt(self, function: FunctionType, code: CodeType) -> None:
        """Take in a function that runs a copy of the host, as one that was unpickled does."""
        if id(code) not in SOURCES and function.__code__ is code and id(function) not in self.users:
            register(code, self.source)
            self.serve(function)

    def _lose_user(self, key: int, _: object) -> None:
        self.users.pop(key, None)
        if not self.users:
            self._code = self.host_holder[0] = None
            # The regions of a recursive function hold its host.
            for port in self.ports.values():
                port.drop_regions()
            self.regions.clear()
            vars(self).pop("profile", None)

    def add(self, region: Region) -> None:
        self.regions.append(region)
        if region.native:
            region.time_breaks(self.stopwatch)
            self.native_count += 1
            for port in self.ports.values():
                port.put_off()
            self.wake()

    def give_up_if_futile(self) -> bool:
        """Stop once region after region has been compiled only to be thrown away, here and in callees."""
        chain = [self]
        while (caller := chain[-1].caller) and caller not in chain:
            chain.append(caller)
        family = [chain[-1]]
        for member in family:
            family += (callee for callee in member.resumed if callee not in family and not callee.users)
        wasted = [each.compile_seconds for member in family for each in member.regions if each.was_in_vain]
        is_wasteful = len(wasted) >= _MOST_WASTED and sum(wasted) >= _WASTED_SECONDS
        regions = [each for member in family for each in member.regions if each.table]
        procedures = {each for member in family if member.regions for each in member.profile.procedures}
        size = sum(len(each.exits) for each in (*regions, *procedures))
        is_unsettled = size > _MOST_EXITS and sum(not each.native for each in regions) >= _MOST_REPLACED
        # Code on arrays has many exits, and its regions are replaced a few times as its sizes show.
        is_unsettled &= not any(each.stretches or each.launches for each in regions)
        if self.strict or settings.current.debug or not (is_wasteful or is_unsettled):
            return False
        chain[-1].notes[chain[-1].source.listing.start] = (
            "types that keep changing, so compiling does not pay"
        )
        for member in family:
            member.give_up()
        return True

    def wake(self) -> None:
        """Something has changed, so retired ports may now be reached with other values."""
        retired = [port for port in self.ports.values() if not port.awake]
        if retired and not self._has_given_up:
            for port in retired:
                port.reset()
                port.awake = True
            self.update()

    def retire_idle_ports(self) -> None:
        for port in self.ports.values():
            if port.may_retire:
                port.awake = None
        self.update()

    def give_up(self) -> None:
        self._has_given_up = True
        for port in self.ports.values():
            port.drop_regions()
            port.awake, port.missed = None, bool
        self.update()

    def _useful_ports(self) -> set[int] | None:
        """None if the function should run its own code. A loop header stays, as a poll comes back by it."""
        awake = {index for index, port in self.ports.items() if port.awake}
        roots = {self.source.listing.start, *self.source.polled}
        if awake.isdisjoint(roots) and not any(port.versions for port in self.ports.values()):
            return None
        return awake | self.source.polled

    def update(self) -> None:
        flow = self.source.flow
        watched = set()
        for index, port in self.ports.items():
            if port.is_busy:
                headers = (loop.header.start for loop in flow.loops.around(flow.block_of(index)))
                watched.add(next((header for header in headers if header in self.ports), None))
        for header in self.source.polled:
            self.ports[header].body_awake = header in watched or None
        useful, hosted = self._useful_ports(), self._hosted
        if useful is None or hosted is None:
            is_stale = useful != hosted
        else:
            is_stale = not useful <= hosted or len(hosted - useful) >= _WORTH_REBUILDING * len(hosted)
        if (is_stale or self._door is not self._hosted_door) and self._code:
            self._rebuild(useful)

    def _rebuild(self, indexes: set[int] | None) -> None:
        source, old = self.source, self._code
        if indexes is None:
            code = source.code.replace()
        else:
            ports = self._with_ends({index: self.ports[index] for index in sorted(indexes)})
            plan, exits = source.landings, self._loop_exits
            code = build_host(source.listing, ports, source.polled, plan, exits, self._door).code
        register(code, source)
        note_original(code, source.code)
        self._code, self._hosted, self._hosted_door = code, indexes, self._door
        self.host_holder[0] = None if indexes is None else code
        for reference in list(self.users.values()):
            # One whose code the program has replaced is left alone.
            if isinstance(user := reference(), FunctionType) and user.__code__ is old:
                set_code(user, code)

    @property
    def _door(self) -> object:
        entry = self.ports.get(self.source.listing.start)
        return entry.door if entry and entry.awake and entry.versions else None

    def _with_ends(self, ports: dict[int, Port]) -> dict[int, object]:
        """The stopwatch must also hear when the interpreter leaves the frame."""
        ends = end_sites(self.source.listing, self.source.landings.width)
        return {**dict.fromkeys(ends, self.stopwatch), **ports}

    @property
    def _loop_exits(self) -> set[int]:
        return {outside.start for loop in self.source.headers.values() for _, outside in loop.exits}

    def resumer_holder(self, source: Source) -> list[Any]:
        """A function that puts the code of a callee's resumer after itself, when an exit first needs it."""

        def fill() -> None:
            with compiling.exclusively():
                callee = _of_source(source, strict=False, backend=self.backend)
                self.resumed.add(callee)
                if not (callee.users or callee.regions or callee._resumer):
                    callee.stopwatch = self.stopwatch
                callee._resumed_by = None if callee.users else weakref.ref(self)
                holder[1] = callee._resumer_code()

        holder: list[Any] = [fill, None]
        return holder

    def _resumer_code(self) -> CodeType:
        from bytelift.runtime.entering import Filler

        source, code = self.source, self._resumer() if self._resumer else None
        if code is None:
            ports = self._with_ends(self.ports)
            code = build_resumer(
                source.listing, ports, source.polled, Filler(), source.landings, self._loop_exits
            )
            register(code, source)
            self._resumer = weakref.ref(code)
        return code


def _of_source(source: Source, *, strict: bool, backend: object) -> Lifted:
    options = strict, id(backend)
    if options not in source.lifted:
        source.lifted[options] = Lifted(source, strict=strict, backend=backend)
    lifted: Lifted = source.lifted[options]
    return lifted


def lifted_of(code: CodeType, strict: bool, backend: object = None) -> Lifted:
    with compiling.exclusively():
        return _of_source(source_of(code), strict=strict, backend=backend)


def lifted_behind(function: FunctionType) -> Lifted | None:
    """The state of a function that has been given a host, or that was unpickled from one."""
    code = function.__code__
    states = SOURCES[id(code)].lifted.values() if id(code) in SOURCES else ()
    serving = (lifted for lifted in states if id(function) in lifted.users)
    copied = (constant.lifted for constant in code.co_consts if isinstance(constant, Port | Arrival))
    return next(serving, None) or next(copied, None)
