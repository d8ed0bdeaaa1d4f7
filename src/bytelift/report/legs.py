"""The times of legs: what the interpreter runs from one instruction up to the next ports.

The stopwatch does not hear of a retired port, so a lap may run through several legs, or a whole loop.
Such a lap is shared out by what each of those legs cost while its port was awake.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cache
from typing import TYPE_CHECKING

from bytelift.cpython.landings import reachable
from bytelift.runtime.stopwatch import Account, Stopwatch

if TYPE_CHECKING:
    from bytelift.runtime.lifted import Lifted

#: Nanoseconds that a lap is taken to last at least, and if it was never timed to its end.
_SHORTEST, _UNTIMED = 30, 150


@cache
def _cost_of_timing() -> int:
    """The nanoseconds that the stopwatch adds to a lap."""
    stopwatch, account = Stopwatch(), Account()
    start = stopwatch.starter(account)
    for _ in range(50):
        start()
        stopwatch.stop()
    return account.shortest


@dataclass(eq=False)
class Leg:
    #: None if it starts in code that has no ports.
    start: int | None
    account: Account
    instructions: list[int] = field(default_factory=list)
    next_ports: list[int] = field(default_factory=list)
    nanoseconds: float = 0
    is_retired: bool = False

    def __post_init__(self) -> None:
        account = self.account
        self.count = account.count
        self.shortest = max(_SHORTEST, account.shortest - _cost_of_timing()) if account.counted else _UNTIMED
        self.measured = max(self.count * self.shortest, account.nanoseconds - self.count * _cost_of_timing())


def leg_from(lifted: Lifted, start: int | None, account: Account) -> Leg:
    leg = Leg(start, account)
    if start is not None:
        stops = lifted.ports.keys() - {start}
        listing = lifted.source.listing
        leg.instructions = [each for each in reachable(listing, [start], stops) if each not in stops]
        handlers = {listing.instructions[each].handler for each in leg.instructions}
        entries = [start, *(each for each in handlers if each is not None)]
        leg.next_ports = [each for each in reachable(listing, entries, stops) if each in stops]
    return leg


def port_legs(lifted: Lifted) -> dict[int, Leg]:
    """Those that the interpreter has run."""
    found = {}
    for index, port in lifted.ports.items():
        if port.account.count:
            found[index] = leg_from(lifted, index, port.account)
            found[index].is_retired = not port.awake
    return found


def share_out(lifted: Lifted, ports: dict[int, Leg], exits: Iterable[Leg]) -> None:
    """Give each leg its nanoseconds."""
    for leg in (*ports.values(), *exits):
        followers = _retired_after(leg, ports)
        passed_on = 0.0
        if any(each.start in lifted.source.headers for each in followers):
            passed_on = leg.measured - leg.count * leg.shortest
        elif followers:
            unheard = max(0, 1 - max(each.count for each in followers) / leg.count)
            theirs = sum(each.shortest for each in followers)
            passed_on = leg.measured * unheard * theirs / (leg.shortest + theirs)
        leg.nanoseconds += leg.measured - passed_on
        whole = sum(each.count * each.shortest for each in followers)
        for each in followers:
            each.nanoseconds += passed_on * each.count * each.shortest / whole


def _retired_after(leg: Leg, ports: dict[int, Leg]) -> list[Leg]:
    found: dict[Leg, None] = {}
    pending = list(leg.next_ports)
    while pending:
        following = ports.get(pending.pop())
        if following and following.is_retired and following not in found:
            found[following] = None
            pending += following.next_ports
    return list(found)
