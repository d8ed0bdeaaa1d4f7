"""Charges the time spent in the interpreter to the breaks that caused it."""

from __future__ import annotations

import builtins
from collections import Counter
from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass, field
from types import BuiltinFunctionType, ModuleType
from typing import TYPE_CHECKING, Any

from bytelift.capture.rules import rules_for
from bytelift.capture.wording import name_of
from bytelift.cpython.landings import TRIVIAL_OPS
from bytelift.cpython.packages import package_of
from bytelift.report.advice import advice_for
from bytelift.report.legs import Leg, leg_from, port_legs, share_out
from bytelift.report.model import Break
from bytelift.report.places import Place, called_names, expression_at, place_of

if TYPE_CHECKING:
    from bytelift.capture.source import Source
    from bytelift.ir.exits import Exit, Site
    from bytelift.runtime.lifted import Lifted
    from bytelift.runtime.regions import Region

#: A leg that takes fewer nanoseconds than this is mostly the interpreter's own overhead.
_OVERHEAD = 2000
#: Cold code is listed from so many nanoseconds on, and from this share of all the time.
_LEAST_COLD, _LEAST_SHARE = 200_000, 0.01
#: Reasons that the compiler keeps short.
_IN_FULL = {"yield": "a generator that was handed back to the interpreter"}
_SELDOM = "code that ran too few times to be compiled"
_EARLY = "code that ran here before it was compiled"
_UNPAID = "code that would gain too little from being compiled"


@dataclass(eq=False)
class _Cost:
    site: Site
    place: Place | None
    reason: str
    is_cold: bool = False
    nanoseconds: float = 0
    #: For the way to it that took most time: that time, and what a single run takes there.
    heaviest: tuple[float, int] = (0, 0)
    is_undercounted: bool = False
    #: By the operation that was counted: one call into a library may meet several breaks.
    counts: Counter[tuple[Site, str]] = field(default_factory=Counter)


@dataclass(frozen=True, eq=False)
class _Cause:
    """A break as one function sees it."""

    cost: _Cost
    operation: tuple[Site, str]
    #: The instruction of that function which leads to it.
    instruction: int | None


class _Ledger:
    def __init__(self, root: Source) -> None:
        self._own_package = package_of(root.code.co_filename)
        self.costs: dict[Hashable, _Cost] = {}
        #: For the code of a library, by its id: the user's call that led there.
        self._callers: dict[int, Place] = {}

    def _is_foreign(self, filename: str) -> bool:
        return package_of(filename) not in (None, self._own_package)

    def entry(self, site: Site, reason: str, chain: list[Place], *, is_cold: bool = False) -> _Cost:
        """`chain` leads from the operation outwards. One within a library is put down to the user's call."""
        place = next((each for each in chain if each.site == site), None) or place_of(site)
        if self._is_foreign(site.filename):
            own = (each for each in chain if not self._is_foreign(each.site.filename))
            caller = next(own, None) or self._callers.get(chain[-1].site.code_id if chain else site.code_id)
            if caller:
                self._callers |= dict.fromkeys([site.code_id, *(each.site.code_id for each in chain)], caller)
                reason = f"{_subject(caller)} whose code in {package_of(site.filename)} needs the interpreter"
                site, place = caller.site, caller
        # Breaks of one line are told apart by their reasons, and cold code has no reason of its own.
        key = site if is_cold else site[:2], reason
        return self.costs.setdefault(key, _Cost(site, place, reason, is_cold))

    def cause(self, lifted: Lifted, region: Region, exit_: Exit) -> _Cause:
        serial = region.serials[exit_]
        made_by_pass = 0 < region.captured_until < serial
        chain = [] if made_by_pass else [Place(*each[1:3]) for each in region.trail.calls_at(serial)]
        instruction = chain[-1].instruction if chain else None
        if exit_.site.code_id == id(lifted.source):
            instruction = exit_.site.instruction
        cost = self.entry(exit_.site, _IN_FULL.get(exit_.reason, exit_.reason), chain)
        return _Cause(cost, (exit_.site, exit_.reason), instruction)

    def at(self, place: Place, reason: str, *, is_cold: bool = False) -> _Cause:
        cost = self.entry(place.site, reason, [place], is_cold=is_cold)
        return _Cause(cost, (place.site, reason), place.instruction)


def _subject(place: Place) -> str:
    if expression_at(place).startswith("with "):
        return "a with block"
    names = called_names(place)
    return f"a call of {'.'.join(names)}," if names else "an operation"


def rank_costs(family: list[Lifted], namespace: Mapping[str, Any]) -> tuple[list[Break], list[Break]]:
    """The breaks and the cold code of a function and its callees, each with the costliest first."""
    ledger = _Ledger(family[0].source)
    for lifted in family:
        is_same_module = lifted.source.code.co_filename == family[0].source.code.co_filename
        _charge(ledger, lifted, namespace if is_same_module else {})
    costs = sorted(ledger.costs.values(), key=lambda cost: (-cost.nanoseconds, cost.site[:2], cost.reason))
    least = max(_LEAST_COLD, _LEAST_SHARE * sum(cost.nanoseconds for cost in costs))
    breaks = [_summary(cost) for cost in costs if not cost.is_cold]
    return breaks, [_summary(cost) for cost in costs if cost.is_cold and cost.nanoseconds >= least]


def _summary(cost: _Cost) -> Break:
    return Break(
        filename=cost.site.filename,
        line=cost.site.line,
        reason=cost.reason,
        taken=max(cost.counts.values(), default=0),
        seconds=cost.nanoseconds / 1e9,
        is_undercounted=cost.is_undercounted,
        expression=expression_at(cost.place) if cost.place else "",
        advice=advice_for(cost.reason, cost.heaviest[1] / 1e9),
    )


def _break_exits(region: Region) -> Iterator[tuple[int, Exit]]:
    """A region that got no machine code has all of its own listed, since nothing counts them."""
    for number, exit_ in enumerate(region.exits):
        if exit_.kind == "break" if region.table is None else region.is_break(exit_) and region.taken(number):
            yield number, exit_


def _charge(ledger: _Ledger, lifted: Lifted, namespace: Mapping[str, Any]) -> None:
    exits: dict[Leg, _Cause] = {}
    known: list[_Cause] = []
    # By port: the breaks that its last region met, if that is why it has none now.
    obstacles: dict[int, list[_Cause]] = {}
    for region in lifted.regions:
        causes = {number: ledger.cause(lifted, region, exit_) for number, exit_ in _break_exits(region)}
        known += causes.values()
        obstacles[region.site.instruction] = [] if region.native else list(causes.values())
        for number in causes.keys() & region.accounts.keys():
            exits[leg_from(lifted, causes[number].instruction, region.accounts[number])] = causes[number]
    for index, reason in lifted.notes.items():
        obstacles[index] = [ledger.at(Place(lifted.source, index), reason)]

    ports = port_legs(lifted)
    share_out(lifted, ports, exits)
    for leg, cause in exits.items():
        _add(cause, leg, leg.count)
    for index, leg in ports.items():
        inside = [cause for cause in known if cause.instruction in leg.instructions]
        if own := _likeliest(inside) or _uncompiled_call(ledger, lifted.source, leg, namespace):
            _add(own, leg, leg.count)
        elif (obstacle := _likeliest(obstacles.get(index, []))) and (
            leg.shortest < _OVERHEAD or index in lifted.notes
        ):
            _add(obstacle, leg, 0)
        else:
            place = _main_operation(lifted.source, leg)
            reason = _EARLY if lifted.ports[index].versions else _UNPAID if index in obstacles else _SELDOM
            if reason is not _EARLY and (names := called_names(place)):
                reason = f"a call of {'.'.join(names)}, in {reason}"
            _add(ledger.at(place, reason, is_cold=True), leg, leg.count)


def _add(cause: _Cause, leg: Leg, count: int) -> None:
    cause.cost.nanoseconds += leg.nanoseconds
    cause.cost.counts[cause.operation] += count
    if count:
        cause.cost.is_undercounted |= leg.is_retired
        cause.cost.heaviest = max(cause.cost.heaviest, (leg.nanoseconds, leg.shortest))


def _likeliest(causes: list[_Cause]) -> _Cause | None:
    """The one that was taken most often, and of equals the one found last."""
    return max(reversed(causes), key=lambda cause: cause.cost.counts[cause.operation], default=None)


def _main_operation(source: Source, leg: Leg) -> Place:
    steps = source.listing.instructions

    def weight(index: int) -> tuple[bool, bool, int]:
        return (
            steps[index].op in ("call", "call_star"),
            steps[index].op not in TRIVIAL_OPS | {"return"},
            index,
        )

    return Place(source, max(leg.instructions, key=weight))


def _uncompiled_call(
    ledger: _Ledger, source: Source, leg: Leg, namespace: Mapping[str, Any]
) -> _Cause | None:
    """In code that was never captured, a call of a C function without rules, which is surely a break."""
    place = _main_operation(source, leg)
    names = called_names(place)
    table: Mapping[str, Any] = namespace if names[:1] and names[0] in namespace else vars(builtins)
    for name in names[:-1]:
        table = vars(table[name]) if isinstance(table.get(name), ModuleType) else {}
    function = table.get(names[-1]) if names and namespace else None
    is_builtin = type(function) is BuiltinFunctionType and isinstance(function.__self__, ModuleType)
    if (is_builtin or type(function).__name__ == "_ArrayFunctionDispatcher") and not rules_for(function):
        return ledger.at(place, f"a call of {name_of(function)}")
    return None
