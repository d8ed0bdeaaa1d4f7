"""Tells why each region was compiled, and why one is no longer in use."""

from __future__ import annotations

from collections import Counter
from typing import TYPE_CHECKING

from bytelift.report.model import Guard, Region
from bytelift.report.text import line_in_words

if TYPE_CHECKING:
    from bytelift.capture.source import Source
    from bytelift.ir.exits import Exit
    from bytelift.runtime import regions
    from bytelift.runtime.lifted import Lifted


def describe_regions(family: list[Lifted]) -> list[Region]:
    found: list[Region] = []
    for lifted in family:
        for region in lifted.regions:
            if region.table is not None:
                earlier = [each for each in found if each._compiled.site == region.site]
                found.append(
                    _describe(region, len(found) + 1, lifted.source, _cause(region, lifted, earlier))
                )
    procedures = (each for lifted in family if lifted.regions for each in lifted.profile.procedures)
    for region in dict.fromkeys(procedures):
        cause = "the function calls itself, or is too large to inline"
        found.append(_describe(region, len(found) + 1, region.trail[0].source, cause))
    return found


def _describe(region: regions.Region, number: int, source: Source, cause: str) -> Region:
    failures: Counter[tuple[str, int, str, bool]] = Counter()
    for index, exit_ in enumerate(region.exits):
        if exit_.kind == "check":
            failures[(*exit_.site[:2], exit_.reason, exit_.bet is not None)] += region.taken(index)
    guards = [Guard(*key, count) for key, count in sorted(failures.items(), key=lambda x: (-x[1], x[0]))]
    return Region(
        number=number,
        function=source.code.co_qualname,
        filename=region.site.filename,
        line=region.site.line,
        entries=sum(map(region.taken, range(len(region.exits)))),
        checks=region.checks,
        compile_seconds=region.compile_seconds + sum(each.compile_seconds for each in region.stretches),
        in_use=bool(region.native),
        types=region.types,
        guards=guards,
        cause=cause,
        fate=None if region.native else _fate(region),
        graphs=[each.module() for each in region.stretches],
        _compiled=region,
        _source=source,
    )


def _cause(region: regions.Region, lifted: Lifted, earlier: list[Region]) -> str:
    if not earlier:
        if region.site.instruction == lifted.source.listing.start:
            return "the function was called"
        is_header = region.site.instruction in lifted.source.headers
        return (
            "the loop became hot" if is_header else "the interpreter came here often, or with much work ahead"
        )
    same = [each for each in earlier if each.types == region.types]
    last = (same or earlier)[-1]
    if last.fate and (same or last._compiled.outdated_by):
        return f"region {last.number} was {last.fate}"
    if same:
        return (
            f"the types are those of region {last.number}, but something else that it checks on entry"
            " differs, such as the strides of an array or a class that has been changed"
        )
    changes = (
        f"{name} is {region.types.get(name, 'unbound')}, not {last.types.get(name, 'unbound')}"
        for name in last.types | region.types
        if last.types.get(name) != region.types.get(name)
    )
    return f"new types arrived: {'; '.join(changes)} as in region {last.number}"


def _fate(region: regions.Region) -> str:
    if region.outdated_by:
        lessons = (_lesson(exit_, region.site.filename) for exit_ in region.outdated_by)
        return f"replaced after {', and '.join(dict.fromkeys(lessons))}"
    if region.pays is False and region.has_loop and not region.is_metered:
        return "replaced by a copy that counts iterations, to see whether its loops run long enough to pay"
    if region.pays is False and any(region.taken(region.exits.index(each)) for each in region.wasteful):
        return "dropped, as NumPy had to do its work again to report a floating-point error"
    if region.pays is False:
        return "dropped, as entering and leaving it cost more than it saved"
    if region.pays and region.is_metered:
        return "replaced by a copy without counters, once its loops were seen to pay"
    return "dropped when compiling this function was given up"


def _lesson(exit_: Exit, filename: str) -> str:
    place = line_in_words(*exit_.site[:2], filename)
    if exit_.bet is None:
        return f"{place} met {exit_.reason} so often that it is now left to the interpreter"
    if exit_.kind == "break":
        return f"an inlined call kept leaving at {place} for {exit_.reason}"
    return f"an assumption failed at {place}: {exit_.reason}"


def notes_on(lifted: Lifted, regions: list[Region]) -> list[str]:
    ports = lifted.ports.values()
    notes = [
        f"Region {each.number} is so large that LLVM's optimisations were left out. Splitting it would help."
        for each in regions
        if each._compiled.native and not each._compiled.native.is_optimised
    ]
    if not lifted.regions and not lifted.notes and not any(port.account.count for port in ports):
        notes.append("It has not been called yet. Code is compiled, and breaks are found, as it runs.")
    elif not lifted.regions and not lifted.notes:
        notes.append("Nothing is compiled while a debugger or a coverage tool is tracing.")
    elif not any(port.awake for port in ports):
        notes.append(
            "Compiling does not pay here, so it now runs as plain Python and nothing more is counted."
        )
    return notes
