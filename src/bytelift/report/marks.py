"""The source of a function and its callees, with each line marked by how it runs."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from typing import TYPE_CHECKING

from bytelift.cpython.packages import package_of
from bytelift.report.model import Break, Excerpt, Line, Mark, Region
from bytelift.report.places import file_lines, place_of, span_of

if TYPE_CHECKING:
    from bytelift.capture.source import Source
    from bytelift.capture.trail import Spot
    from bytelift.runtime import regions
    from bytelift.runtime.lifted import Lifted
    from bytelift.runtime.records import Launch

#: Where a line has several marks, the last of these holds.
_PRECEDENCE: tuple[Mark, ...] = ("native", "fused", "threaded", "interpreted")
#: A kernel that any other instruction starts only finishes the work of earlier lines.
_COMPUTING_OPS = frozenset({"binary", "unary", "compare", "get_item", "set_item", "call", "call_star"})


def mark_source(family: list[Lifted], regions: list[Region], costs: list[Break]) -> list[Excerpt]:
    attempts = [region for lifted in family for region in lifted.regions]
    sources = [lifted.source for lifted in family]
    sources += (each.source for region in attempts for each in region.trail if each.is_compiled)
    broken_at = {exit_.site for region in attempts for exit_ in region.exits if exit_.kind == "break"}
    sources += (place.source for site in sorted(broken_at) if (place := place_of(site)))
    sources = list(dict.fromkeys(sources))

    marks = _marks([region._compiled for region in regions if region.in_use])
    for source in sources:
        for step in source.listing.instructions[source.listing.start :]:
            if step.depth >= 0 and step.position.lineno:
                marks.setdefault((source.code.co_filename, step.position.lineno), "interpreted")
    seconds: dict[Spot, float] = defaultdict(float)
    for each in costs:
        seconds[each.filename, each.line] += each.seconds

    own_package = package_of(sources[0].code.co_filename)
    excerpts = []
    for outer, held in _nested(sources).items():
        filename, text = outer.code.co_filename, file_lines(outer)
        lines = [
            Line(n, text[n - 1] if text else "", marks.get((filename, n)), seconds[filename, n])
            for n in span_of(outer)
            if text or (filename, n) in marks
        ]
        is_library = package_of(filename) not in (None, own_package)
        excerpts.append(Excerpt(outer.code.co_qualname, filename, lines, bool(text), is_library, held))
    return sorted(excerpts, key=lambda excerpt: excerpt.is_library)


def _nested(sources: list[Source]) -> dict[Source, list[Source]]:
    """Each under the outermost of them that it is defined in."""
    spans = {source: span_of(source) for source in sources}

    def holds(outer: Source, inner: Source) -> bool:
        name = outer.code.co_qualname
        return (
            outer.code.co_filename == inner.code.co_filename
            and (name == "<module>" or f"{inner.code.co_qualname}.".startswith(f"{name}."))
            and spans[inner].start in spans[outer]
        )

    def nesting(source: Source) -> int:
        return -1 if source.code.co_name == "<module>" else source.code.co_qualname.count(".")

    groups: dict[Source, list[Source]] = {}
    for source in sources:
        outer = min((each for each in sources if holds(each, source)), key=nesting)
        groups.setdefault(outer, []).append(source)
    return groups


def _marks(regions: list[regions.Region]) -> dict[Spot, Mark]:
    compiled = {each[1:3] for region in regions for each in region.trail if each.is_compiled}
    found: list[tuple[Spot, Mark]] = []
    for region in regions:
        # One version of the code may have a break that another does not have.
        found += (
            (spot, "native" if each[1:3] in compiled else "interpreted")
            for each in region.trail
            if (spot := each.spot)
        )
        for number, exit_ in enumerate(region.exits):
            if exit_.kind == "break" and region.taken(number):
                found.append((exit_.site[:2], "interpreted"))
        found += _array_marks(region)
    return dict(sorted(found, key=lambda pair: _PRECEDENCE.index(pair[1])))


def _array_marks(region: regions.Region) -> Iterator[tuple[Spot, Mark]]:
    for footprint in region.trail:
        yield from ((spot, "fused") for _, spots in footprint.kernels for spot in spots)
    for launch in region.launches:
        if launch.has_shared or launch.runs_kernel:
            yield from (
                (spot, "threaded" if launch.has_shared else "fused") for spot in lines_of(launch, region)
            )


def lines_of(launch: Launch, region: regions.Region) -> set[Spot]:
    """The lines whose work a call does."""
    makers = [region.trail.maker(each) for each in launch.serials if each < region.captured_until]
    if launch.runs_loop or not makers:
        return {each.spot for each in makers if each.spot}
    (maker,), (serial,) = makers, launch.serials
    since = max((other.serials[0] for other in region.launches if other.serials < launch.serials), default=0)
    lines = {spot for begun, spots in maker.kernels if since < begun < serial for spot in spots}
    is_its_own = (
        maker.is_compiled and maker.source.listing.instructions[maker.instruction].op in _COMPUTING_OPS
    )
    return lines | {maker.spot} if is_its_own and maker.spot else lines
