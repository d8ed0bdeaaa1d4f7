"""Routines that are compiled once for each item size or type, and may be run in pieces on several threads."""

from collections.abc import Callable, Hashable
from functools import cache
from types import FunctionType
from typing import Any

from bytelift.capture.context import Capture
from bytelift.ir.builder import Operand
from bytelift.ir.intrinsics import call, entry_point, load
from bytelift.ir.nodes import ARRAY_DATA, Callee, Node
from bytelift.ir.routines import Routine, routine
from bytelift.ir.types import VOID
from bytelift.library.numpy.values import Array
from bytelift.library.workers import share_work

#: The number of pieces, the fewest items that are divided, and what every start is a multiple of.
MOST_PIECES, _FEWEST_DIVIDED, _ALIGNMENT = 8, 8192, 64
_FUNCTION, _TOTAL, _COST, _ARGUMENTS = (8 * index for index in range(4))


@cache
def specialised(template: Callable[..., Any], **constants: Hashable) -> Callee:
    """The routine in which the template's keyword-only parameters have these values."""
    source = FunctionType(template.__code__, template.__globals__ | constants)
    source.__annotations__ = template.__annotations__
    return Routine(source, {"writes": (ARRAY_DATA,)}).callee


def _words(args: tuple[Array | Operand, ...]) -> list[Operand]:
    return [arg.data if isinstance(arg, Array) else arg for arg in args]


def keep_alive(c: Capture, *args: Array | Operand) -> None:
    c.b.append("keep", VOID, tuple(dict.fromkeys(arg.owner for arg in args if isinstance(arg, Array))))


def call_template(
    c: Capture, template: Callable[..., Any], *args: Array | Operand, **constants: Hashable
) -> Node:
    """An array is passed as the address of its first item."""
    result = c.b.call(specialised(template, **constants), *_words(args))
    keep_alive(c, *args)
    return result


@routine()
def _run_piece(job: int, piece: int) -> int:
    total, at = load(job + _TOTAL), job + _ARGUMENTS
    span = total // MOST_PIECES + _ALIGNMENT & -_ALIGNMENT
    start, stop = min(piece * span, total), min(piece * span + span, total)
    return call(load(job + _FUNCTION), piece, start, stop, at)


@routine()
def run_pieces(job: int, words: int) -> int:
    total = load(job + _TOTAL)
    if total < _FEWEST_DIVIDED:
        return call(load(job + _FUNCTION), 0, 0, total, job + _ARGUMENTS)
    return share_work(entry_point(_run_piece), job, MOST_PIECES, load(job + _COST))


def call_in_pieces(
    c: Capture,
    template: Callable[..., Any],
    total: Operand,
    nanoseconds: Operand,
    *args: Array | Operand,
    **constants: Hashable,
) -> Node:
    """Call `template(piece, start, stop, address of the arguments)` over a range, and OR the results.

    How the range is divided depends only on the total.
    """
    function = c.b.address_of(specialised(template, **constants))
    result = c.b.call_words(run_pieces.callee, function, total, nanoseconds, *_words(args))
    keep_alive(c, *args)
    return result
