"""A report as text for a terminal, and the phrases that the page shares with it."""

from __future__ import annotations

import textwrap
from collections.abc import Iterator
from pathlib import PurePath
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from bytelift.report.model import Break, Excerpt, Region, Report

_WIDTH = 110
_MOST_GUARDS = 4


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def duration(seconds: float) -> str:
    if not seconds:
        return "0 s"
    scale, unit = next(
        (pair for pair in ((1, "s"), (1e3, "ms"), (1e6, "us")) if seconds * pair[0] >= 1), (1e9, "ns")
    )
    value = seconds * scale
    return f"{value:.{int(value < 10)}f} {unit}"


def line_in_words(filename: str, line: int, usual_file: str) -> str:
    return f"line {line}" if filename == usual_file else f"line {line} of {short_name(filename)}"


def short_name(filename: str) -> str:
    path = PurePath(filename)
    return "/".join(path.parts[-2:]) if path.stem in ("__init__", "__main__") else path.name


def printable(text: str) -> str:
    """Without characters that a terminal would act on, or that cannot be encoded."""
    if text.isprintable():
        return text
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text.expandtabs())


def summary(report: Report) -> str:
    regions = counted(len(report.regions), "region")
    compiled = f" compiled in {duration(report.compile_seconds)}" if report.regions else ""
    spent = (
        f", {duration(report.interpreted_seconds)} in the interpreter" if report.interpreted_seconds else ""
    )
    return f"{regions}{compiled}, {counted(len(report.breaks), 'break')}{spent}"


def frequency(cost: Break) -> str:
    if not cost.taken:
        return "not counted"
    if cost.is_undercounted:
        return f"taken more than {counted(cost.taken, 'time')}, after which counting stopped"
    each = f", {duration(cost.seconds / cost.taken)} each" if cost.taken > 1 else ""
    return f"taken {counted(cost.taken, 'time')}{each}"


def usage(region: Region) -> str:
    if not region.compile_seconds:
        return "called by other regions, and compiled with them"
    return f"entered {counted(region.entries, 'time')}, compiled in {duration(region.compile_seconds)}"


def to_text(report: Report) -> str:
    lines = [f"{report.name}: {summary(report)}", *report.notes]
    if report.costs:
        lines += ("", "Time in the interpreter, the costliest first")
        for rank, cost in enumerate(report.costs, 1):
            lines += _cost_lines(rank, cost, report)
    for excerpt in report.excerpts:
        if not excerpt.is_library:
            lines += ("", *_excerpt_lines(excerpt))
    if libraries := [excerpt.function for excerpt in report.excerpts if excerpt.is_library]:
        lines += ("", *_paragraph(f"From libraries: {', '.join(libraries)}", 0))
    if report.regions:
        lines += ("", "Compiled regions")
        for region in report.regions:
            lines += _region_lines(region)
    return "\n".join(map(printable, lines))


def _paragraph(text: str, indent: int) -> list[str]:
    margin = " " * indent
    return textwrap.wrap(text, _WIDTH, initial_indent=margin, subsequent_indent=margin + "  ")


def _cost_lines(rank: int, cost: Break, report: Report) -> Iterator[str]:
    kind = "cold code" if cost in report.cold else "break"
    share = cost.seconds / (report.interpreted_seconds or 1)
    figures = f"{duration(cost.seconds):>7} {share:4.0%}" if cost.seconds else " " * 12
    yield f"{rank:2}. {figures}  {kind} at {cost.filename}:{cost.line}: {cost.reason}"
    if cost.expression:
        yield f"{'':18}{cost.expression}"
    yield f"{'':18}{frequency(cost)}"
    if cost.advice:
        yield from _paragraph(f"Try: {cost.advice}", 18)


def _excerpt_lines(excerpt: Excerpt) -> Iterator[str]:
    remark = "" if excerpt.has_text else " (its source was not found)"
    yield f"{excerpt.function}, in {excerpt.filename}{remark}"
    for line in excerpt.lines:
        spent = duration(line.seconds) if line.seconds else ""
        yield f"  {line.mark or '':11} {spent:>7} {line.number:5} | {line.text.expandtabs()}".rstrip()


def _region_lines(region: Region) -> Iterator[str]:
    state = "" if region.in_use else ", retired"
    yield f"{region.number:2}. region at {region.filename}:{region.line}: {usage(region)}{state}"
    yield from _paragraph(f"compiled because {region.cause}", 4)
    if region.types:
        yield from _paragraph(f"for {', '.join(f'{name}: {kind}' for name, kind in region.types.items())}", 4)
    if region.fate:
        yield from _paragraph(region.fate, 4)
    if region.guards:
        watched = list(dict.fromkeys(guard.reason for guard in region.guards if not guard.is_bet))
        named = "; ".join(watched[:_MOST_GUARDS] + ["..."] * (len(watched) > _MOST_GUARDS))
        yield from _paragraph(counted(region.checks, "guard") + (named and f", against: {named}"), 4)
    for guard in region.guards:
        if guard.failures:
            place = line_in_words(guard.filename, guard.line, region.filename)
            yield f"    a guard failed {counted(guard.failures, 'time')} at {place}: {guard.reason}"
    if region.graphs:
        yield f"    {counted(len(region.graphs), 'graph')} of tensor operations"
