"""Finds things in the user's program: the text of a line or an expression, and the names in a call."""

from __future__ import annotations

import linecache
import re
from typing import TYPE_CHECKING, NamedTuple

from bytelift.capture.source import SOURCES, Source
from bytelift.cpython.landings import TRIVIAL_OPS
from bytelift.flow import code_objects

if TYPE_CHECKING:
    from bytelift.ir.exits import Site

_LONGEST_EXPRESSION = 100


class Place(NamedTuple):
    source: Source
    instruction: int

    @property
    def site(self) -> Site:
        return self.source.site(self.instruction)


def place_of(site: Site) -> Place | None:
    """None if the code has died."""
    for source in list(SOURCES.values()):
        if id(source) == site.code_id and source.code.co_filename == site.filename:
            return Place(source, site.instruction)
    return None


def span_of(source: Source) -> range:
    """The numbers of the lines of a function, with those of the functions within it."""
    ends = (end or 0 for code in code_objects(source.code) for _, end, _, _ in code.co_positions())
    first = source.code.co_firstlineno
    return range(first, max(first, *ends) + 1)


def file_lines(source: Source) -> list[str]:
    """Empty if the function has no file, or is no longer where it was in it."""
    code = source.code
    linecache.checkcache(code.co_filename)
    lines, span = linecache.getlines(code.co_filename), span_of(source)
    word = "lambda" if code.co_name == "<lambda>" else "" if code.co_name.startswith("<") else "def"
    is_there = span.stop - 1 <= len(lines) and any(word in lines[number - 1] for number in span)
    return [line.rstrip("\n") for line in lines] if is_there else []


def expression_at(place: Place) -> str:
    """Empty for an instruction that only happens to be where something begins, such as a load."""
    step, lines = place.source.listing.instructions[place.instruction], file_lines(place.source)
    first, last, start, end = step.position
    if not (lines and first and last) or step.op in TRIVIAL_OPS | {"load_global", "load_cell"}:
        return ""
    if last > first and re.match(
        rb"(async|class|except|for|with)\b", lines[first - 1].encode(errors="replace")[start:]
    ):
        # The position of a statement may take in its whole body.
        last, end = first, None
    # Columns count bytes.
    pieces = [line.encode(errors="replace") for line in lines[first - 1 : last]]
    pieces[-1] = pieces[-1][:end]
    pieces[0] = pieces[0][start:]
    text = " ".join(piece.decode(errors="replace").strip() for piece in pieces)
    return text if len(text) <= _LONGEST_EXPRESSION else text[: _LONGEST_EXPRESSION - 3] + "..."


def called_names(place: Place) -> list[str]:
    """For a call of a global or of an attribute of one: the names that spell it, as in `np.linalg.svd`."""
    steps, call = place.source.listing.instructions, place.instruction
    if steps[call].op != "call":
        return []
    base = steps[call].depth - steps[call].arg[0] - 2
    start = next((index for index in range(call, -1, -1) if steps[index].depth == base), call)
    # Whatever makes the callable lies lower on the stack than its arguments do.
    stop = max(index for index in range(start, call + 1) if index == start or steps[index].depth < base + 2)
    while steps[stop + 1].op in ("load_attr", "load_method"):
        stop += 1
    spelling = [step for step in steps[start : stop + 1] if step.op != "null"]
    ops = [step.op for step in spelling]
    is_dotted = ops[:1] == ["load_global"] and {"load_attr", "load_method"}.issuperset(ops[1:])
    return [step.arg for step in spelling] if is_dotted else []
