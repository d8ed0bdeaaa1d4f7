"""A region's machine code, and how its exits get faster once they are taken often.

What only exits call is at first compiled quickly rather than well, since most exits are never taken.
"""

from __future__ import annotations

import ctypes
from collections.abc import Callable
from dataclasses import dataclass

from bytelift.backends.llvm import leaving, machine, shortcuts
from bytelift.backends.llvm.emit import Module
from bytelift.backends.llvm.loading import Batch, link, loaded
from bytelift.backends.llvm.regions import Link, RegionEmitter
from bytelift.backends.llvm.units import unit_of
from bytelift.ir.exits import Exit
from bytelift.ir.nodes import Callee, Function

#: What will be needed as soon as there is a region.
wanted_with_regions: set[Callee] = set()


@dataclass(eq=False, repr=False)
class NativeRegion:
    """`entry(thread, frame)` runs the region, for as long as this object lives."""

    entry: int
    table: ctypes.Array[ctypes.c_int64]
    exits: list[Exit]
    checks: int
    text: str
    departures: dict[int, shortcuts.Departure]
    #: The words that may still point to quick code.
    links: list[Link]
    kept: list[object]

    @property
    def is_optimised(self) -> bool:
        return not machine.is_too_large(self.text)


def address_of(callee: Callee) -> int:
    with Batch() as batch:
        batch.need(callee)
    return loaded(callee).address


def compile_region(function: Function) -> NativeRegion:
    with Batch() as batch:
        return begin_region(batch, function)()


def begin_region(
    batch: Batch, function: Function, *, metered: bool = False, quick: bool = False
) -> Callable[[], NativeRegion]:
    """LLVM works on it until the result is called, which must be within the batch."""
    module = Module()
    emitter = RegionEmitter(module, function, metered=metered)
    emitter.emit("region")
    unit = unit_of(module, batch.helpers, quick=quick)
    batch.need_imports(unit)
    for callee in wanted_with_regions:
        batch.need(callee)
    links, kept = emitter.fill_table()
    for callee in dict.fromkeys(each.callee for each in links):
        batch.need(callee, quick=True)

    def finish() -> NativeRegion:
        batch.load()
        # The regions of one function are told apart by the first line at which they can leave.
        places = [f"{exit_.site.filename}:{exit_.site.line}" for exit_ in emitter.exits[:1]]
        code = link(unit, ":".join([function.name, *places]))
        parts = emitter.table, emitter.exits, len(emitter.checks), module.text(), emitter.departures
        return NativeRegion(code.address, *parts, links, [*kept, code, *_fill(links)])

    return finish


def _fill(links: list[Link]) -> list[object]:
    """Returns what must live for as long as they are used."""
    code = {callee: loaded(callee) for callee in {each.callee for each in links}}
    for each in links:
        each.words[each.position] = code[each.callee].address
    return [*code.values()]


def add_shortcut(region: NativeRegion, number: int, ending: shortcuts.Ending | None = None) -> None:
    """Make an exit faster. It gets code of its own, if it raises no error and only writes the frame."""
    record = leaving.RECORDS + leaving.RECORD_SIZE * number
    departure = region.departures.pop(number, None)
    if departure is None:
        return
    shortcut = Callee("shortcut", define=lambda: shortcuts.shortcut(departure, ending))
    is_shortened = shortcuts.can_shorten(departure.plan) and not region.table[record + leaving.ERROR]
    used = [each for each in region.links if not (is_shortened and each.is_bypassed)]
    if is_shortened:
        used.append(Link(region.table, record + leaving.SHORTCUT, shortcut, is_bypassed=False))
    with Batch() as batch:
        for each in used:
            batch.need(each.callee)
    region.kept += _fill(used)
    region.links = [each for each in region.links if is_shortened and each.is_bypassed]
