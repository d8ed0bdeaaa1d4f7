"""From the blocks of a listing, in any order and with any edges, back to a code object."""

from __future__ import annotations

from collections.abc import Sequence
from types import CodeType
from typing import Protocol

from bytelift.cpython.decode import LOOP_CLEANUP_LENGTH
from bytelift.cpython.instructions import Listing
from bytelift.cpython.raw import Handler, Raw, assemble
from bytelift.cpython.versions import VERSION

_FORWARD_ONLY = frozenset({"FOR_ITER", "SEND", "JUMP_IF_TRUE_OR_POP", "JUMP_IF_FALSE_OR_POP"})


class Piece(Protocol):
    """The instructions of a listing from `start` up to `stop`, and where control goes from them."""

    @property
    def start(self) -> int: ...
    @property
    def stop(self) -> int: ...
    @property
    def fall_through(self) -> Piece | None: ...
    @property
    def jump(self) -> Piece | None: ...
    @property
    def handler(self) -> Piece | None: ...


def encode(listing: Listing, pieces: Sequence[Piece]) -> CodeType:
    """Lay `pieces` out in order, the first being the entry, with jumps added where an edge needs one."""
    pieces = _keep_together(listing, pieces)
    spans = _raw_spans(listing)
    copies: dict[Raw, Raw] = {}
    bodies: dict[Piece, list[Raw]] = {}
    for piece in pieces:
        originals = [raw for span in spans[piece.start : piece.stop] for raw in span]
        bodies[piece] = [raw.under(raw.handler) for raw in originals] or [Raw("NOP")]
        copies.update(zip(originals, bodies[piece], strict=False))

    rank = {piece: index for index, piece in enumerate(pieces)}
    index_of = {raw: index for index, raw in enumerate(listing.raws)}
    # What a jump has to pass through on its way to a piece: placed before that piece, or else at the end.
    approaches: dict[Piece, list[Raw]] = {}
    detours: list[Raw] = []
    for piece, body in bodies.items():
        handler = None
        if piece.handler is not None:
            handler = Handler(bodies[piece.handler][0], *listing.handlers[piece.handler.start])
        for raw in body:
            raw.handler = handler
        last = body[-1]
        if piece.jump is None or last.target is None:
            continue
        cleanup = []
        if last.opname == "FOR_ITER":
            first = index_of[last.target]
            originals = listing.raws[first : first + LOOP_CLEANUP_LENGTH]
            cleanup = [raw.under(handler) for raw in originals]
        last.target = bodies[piece.jump][0]
        forward = rank[piece.jump] > rank[piece]
        if cleanup and forward and piece.jump not in approaches:
            approaches[piece.jump] = cleanup
            last.target = cleanup[0]
        elif cleanup or (not forward and last.opname in _FORWARD_ONLY):
            detour = [*cleanup, _jump(last, last.target)]
            detours += detour
            last.target = detour[0]

    raws: list[Raw] = []
    for piece, following in zip(pieces, [*pieces[1:], None], strict=True):
        raws += approaches.get(piece, ())
        raws += bodies[piece]
        if piece.fall_through is not None and (
            piece.fall_through is not following or following in approaches
        ):
            raws.append(_jump(raws[-1], bodies[piece.fall_through][0]))
    _relink_async_loops(raws, copies)
    return assemble(raws + detours, listing.code)


def _jump(after: Raw, target: Raw) -> Raw:
    return Raw("JUMP", 0, target, after.handler, after.position)


def _raw_spans(listing: Listing) -> list[list[Raw]]:
    """For each instruction, the raws that begin with it, less the clean-up of a loop that follows."""
    spans: list[list[Raw]] = []
    stop = len(listing.raws)
    for instruction in reversed(listing.instructions):
        span = []
        if instruction.origin is not None:
            for raw in listing.raws[instruction.origin : stop]:
                if raw.opname == "END_FOR":
                    break
                span.append(raw)
            stop = instruction.origin
        spans.append(span)
    return spans[::-1]


def _keep_together(listing: Listing, pieces: Sequence[Piece]) -> list[Piece]:
    """The interpreter finds the prologue, and the neighbours of a `yield`, by their place."""
    attached: dict[Piece, Piece] = {}
    for piece in pieces:
        last = listing.instructions[piece.stop - 1].op if piece.start < piece.stop else None
        if piece.fall_through is not None and (piece.stop < listing.start or last in ("send", "yield")):
            attached[piece] = piece.fall_through
            if last == "send" and piece.jump is not None and VERSION < (3, 12):
                # `throw` reads one byte of the jump's distance, and raises just ahead of its target.
                attached[piece.fall_through] = piece.jump
    moved = set(attached.values())
    ordered = []
    for head in pieces:
        link = None if head in moved else head
        while link is not None:
            ordered.append(link)
            link = attached.get(link)
    return ordered


def _relink_async_loops(raws: list[Raw], copies: dict[Raw, Raw]) -> None:
    """END_ASYNC_FOR can only point backward; `sys.monitoring` alone reads where."""
    passed: set[Raw] = set()
    for raw in raws:
        passed.add(raw)
        if raw.opname == "END_ASYNC_FOR" and raw.target is not None:
            raw.target = copies[raw.target] if copies.get(raw.target) in passed else raw
