"""Routines that are compiled once for each item size or type, and may be run in pieces on several threads."""

from collections.abc import Callable, Hashable
from functools import cache
from types import FunctionType
from typing import Any

from bytelift.capture.context import Capture
from bytelift.ir.builder import Operand
from bytelift.ir.intrinsics import call, entry_point, load, store
from bytelift.ir.nodes import ARRAY_DATA, Callee, Node
from bytelift.ir.routines import Routine, routine
from bytelift.ir.types import VOID
from bytelift.library.numpy.values import Array
from bytelift.library.workers import pieces_for, share_work

#: Pieces that are long enough start at a multiple of this.
_ALIGNMENT = 64
#: Nanoseconds of work that is done without asking about threads.
_BRIEF = 2000
_FUNCTION, _TOTAL, _COST, _SPAN, _ARGUMENTS = (8 * index for index in range(5))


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
    total, span = load(job + _TOTAL), load(job + _SPAN)
    return call(
        load(job + _FUNCTION), min(piece * span, total), min(piece * span + span, total), job + _ARGUMENTS
    )


@routine()
def run_pieces(job: int, words: int) -> int:
    total, nanoseconds = load(job + _TOTAL), load(job + _COST)
    if nanoseconds < _BRIEF:
        return call(load(job + _FUNCTION), 0, total, job + _ARGUMENTS)
    pieces = pieces_for(nanoseconds)
    span = (total + pieces - 1) // pieces
    store(job + _SPAN, span if span < 8 * _ALIGNMENT else span + _ALIGNMENT - 1 & -_ALIGNMENT)
    return share_work(entry_point(_run_piece), job, pieces, nanoseconds)


def call_in_pieces(
    c: Capture,
    template: Callable[..., Any],
    total: Operand,
    nanoseconds: Operand,
    *args: Array | Operand,
    **constants: Hashable,
) -> Node:
    """Call `template(start, stop, address of the arguments)` over a range, and OR the results."""
    function = c.b.address_of(specialised(template, **constants))
    result = c.b.call_words(run_pieces.callee, function, total, nanoseconds, 0, *_words(args))
    keep_alive(c, *args)
    return result
