"""Splices ticks into a code object: one at its entry, and one at each loop header.

A tick counts down in C, and calls Python only when the count has run out::

    for _ in site.ticks: break
    else: site.alarm(iterator)  # if the loop is a `for`

Every function of a program gets them as it is loaded, so this edits the bytes and never decodes them all.
A tick has the position and the handler of the instruction that it precedes.
"""

from __future__ import annotations

import dis
import opcode
from bisect import bisect_left
from collections.abc import Iterator, Mapping
from functools import cache
from itertools import accumulate
from types import CodeType
from typing import TYPE_CHECKING

from bytelift.cpython.raw import BACKWARD, CACHES, JUMPS, LOOPING, has_loop
from bytelift.cpython.stubs import StandIn
from bytelift.cpython.tables import exception_table
from bytelift.cpython.versions import CALL_OPCODES, ITERATOR_SLOTS, NULL_BELOW_CALLABLE, VERSION

if TYPE_CHECKING:
    from bytelift.cpython.instructions import Listing

#: In place of a loop header's offset.
ENTRY = -1

_END_OF_LOOP = {(3, 11): (), (3, 12): ("END_FOR",), (3, 13): ("END_FOR", "POP_TOP")}.get(
    VERSION, ("END_FOR", "POP_ITER")
)
_MARKS = bytes(op in JUMPS for op in range(256))
_ONE_LINE_FORMS, _FORMS_WITH_A_LINE_STEP = (10, 11, 12), (13, 14)


def loop_headers(code: CodeType) -> list[int]:
    """The offsets, in code units, to which loops jump back."""
    if not has_loop(code):
        return []
    body = code.co_code
    targets = {target for _, op, _, target in _jumps(body) if op in LOOPING}
    # The interpreter finds the end of an `await` by its distance from the start.
    return sorted(target for target in targets if opcode.opname[body[2 * target]] != "END_SEND")


def header_index(listing: Listing, number: int) -> int | None:
    """The instruction at the loop header that has this place in `loop_headers`."""
    ops = listing.code.co_code[: 2 * loop_headers(listing.code)[number] : 2]
    origin = len(ops) - ops.count(opcode.opmap["CACHE"]) - ops.count(opcode.EXTENDED_ARG)
    return next((index for index, step in enumerate(listing.instructions) if step.origin == origin), None)


def with_ticks(code: CodeType, stand_in: StandIn, sites: Mapping[int, object]) -> CodeType:
    """`sites` is by loop header, or `ENTRY`. With loops, the stack has room for that of any host."""
    body, names = code.co_code, len(code.co_names)
    numbered = enumerate(sites, len(code.co_consts))
    ticks = {
        unit: _tick(constant, names, unit != ENTRY and _iterates(body, unit)) for constant, unit in numbered
    }
    # By offset: the bytes to put there, and the offset at which the old ones go on. An edit lies before the
    # jumps and handlers that aim at its offset if its key is odd.
    edits = {2 * unit: (tick, unit) for unit, tick in ticks.items() if unit != ENTRY}
    has_loops = bool(edits)
    if ENTRY in ticks:
        resume = opcode.opmap["RESUME"]
        start = body[::2].index(resume) + 1 + CACHES[resume]
        edits[2 * start - 1] = ticks[ENTRY], start
    shifts = _aim_jumps(body, edits) if has_loops else _Shifts(edits)

    pieces, done = list[bytes](), 0
    for key in shifts.keys:
        text, resumed = edits[key]
        pieces += body[2 * done : 2 * _offset(key)], text
        done = resumed
    handlers = dis._parse_exception_table(code)  # type: ignore[attr-defined]
    ranges = [
        (shifts.moved(first // 2), shifts.moved(end // 2), shifts.moved(target // 2), depth, lasti)
        for first, end, target, depth, lasti in handlers
    ]
    return code.replace(
        co_code=b"".join(pieces) + body[2 * done :],
        co_consts=(*code.co_consts, *sites.values(), stand_in),
        co_names=(*code.co_names, "ticks", "alarm"),
        co_linetable=_stretched(code.co_linetable, shifts),
        co_exceptiontable=exception_table(ranges),
        co_stacksize=2 * (code.co_stacksize + len(body).bit_length() + 3)
        if has_loops
        else code.co_stacksize + 3,
    )


def bypass(code: CodeType, site: object) -> tuple[int, bytes]:
    """Where a site's tick starts, in bytes or -1, and a jump over it to put in place of its NOP."""
    constant = next(index for index, each in enumerate(code.co_consts) if each is site)
    ticks = (_tick(constant, len(code.co_names) - 2, iterates) for iterates in (False, True))
    return max((code.co_code.find(tick), _encode("JUMP_FORWARD", len(tick) // 2 - 1)) for tick in ticks)


def _iterates(body: bytes, unit: int) -> bool:
    while body[2 * unit] == opcode.EXTENDED_ARG:
        unit += 1
    return body[2 * unit] == opcode.opmap["FOR_ITER"]


@cache
def _encode(opname: str, arg: int = 0) -> bytes:
    op, prefix = opcode.opmap[opname], _encode("EXTENDED_ARG", arg >> 8) if arg > 255 else b""
    return prefix + bytes((op, arg & 255)) + bytes(2 * CACHES[op])


@cache
def _tick(constant: int, names: int, iterates: bool) -> bytes:
    def attribute(name: int) -> bytes:
        return _encode("LOAD_CONST", constant) + _encode("LOAD_ATTR", name << (VERSION >= (3, 12)))

    null, pop = _encode("PUSH_NULL"), _encode("POP_TOP")
    callee = null + attribute(names + 1) if NULL_BELOW_CALLABLE else attribute(names + 1) + null
    call = [
        _encode("COPY", 2 + ITERATOR_SLOTS) * iterates,
        *(_encode(name, iterates) for name in CALL_OPCODES),
    ]
    due = b"".join([*map(_encode, _END_OF_LOOP), callee, *call, pop])
    counted = pop * (1 + ITERATOR_SLOTS) + _encode("JUMP_FORWARD", len(due) // 2)
    iterator = attribute(names) + null * (ITERATOR_SLOTS - 1)
    # The NOP is there to be overwritten: no neighbour is ever fused with it.
    return _encode("NOP") + iterator + _encode("FOR_ITER", len(counted) // 2) + counted + due


def _jumps(body: bytes) -> Iterator[tuple[int, int, int, int]]:
    """For each jump: where it starts, its opcode, where it ends, and its target."""
    marks, unit = body[::2].translate(_MARKS), 0
    while (unit := marks.find(1, unit + 1)) > 0:
        start, op, distance = unit, body[2 * unit], body[2 * unit + 1]
        while body[2 * start - 2] == opcode.EXTENDED_ARG:
            start -= 1
            distance |= body[2 * start + 1] << 8 * (unit - start)
        end = unit + 1 + CACHES[op]
        yield start, op, end, end - distance if op in BACKWARD else end + distance


_Edits = dict[int, tuple[bytes, int]]


def _offset(key: int) -> int:
    return (key + 1) // 2


class _Shifts:
    """How far the edits move each offset."""

    def __init__(self, edits: _Edits) -> None:
        self.keys = sorted(edits)
        self.growth = [len(edits[key][0]) // 2 - (edits[key][1] - _offset(key)) for key in self.keys]
        self._totals = [0, *accumulate(self.growth)]

    def moved(self, unit: int) -> int:
        return unit + self._totals[bisect_left(self.keys, 2 * unit)]


def _aim_jumps(body: bytes, edits: _Edits) -> _Shifts:
    """Add an edit for each jump over a tick. One that grows moves others, so this repeats until none does."""
    jumps = list(_jumps(body))
    # A loop may begin with a jump, which then follows the tick in the same edit.
    ticks = {key: text for key, (text, _) in edits.items()}
    shifts = _Shifts(edits)
    while True:
        for start, op, end, target in jumps:
            distance = abs(shifts.moved(target) - shifts.moved(end))
            if distance != abs(target - end):
                jump = _encode(opcode.opname[op], distance)
                edits[2 * start] = ticks.get(2 * start, b"") + jump, end
        before, shifts = sum(shifts.growth), _Shifts(edits)
        if sum(shifts.growth) == before:
            return shifts


def _stretched(table: bytes, shifts: _Shifts) -> bytes:
    """The location table, in which the entry for each edited offset is repeated to cover what was added."""
    pieces, done, head, end, covered = [], 0, 0, 0, 0
    for key, growth in zip(shifts.keys, shifts.growth, strict=True):
        if not growth:
            continue
        while covered <= _offset(key):
            head, covered = end, covered + (table[end] & 7) + 1
            end += 1
            while end < len(table) and table[end] < 128:
                end += 1
        form, rest = table[head] >> 3 & 15, table[head + 1 : end]
        if form in _ONE_LINE_FORMS:
            form = _ONE_LINE_FORMS[0]
        elif form in _FORMS_WITH_A_LINE_STEP:
            last = next(index for index, byte in enumerate(rest) if byte < 64)
            rest = b"\0" + rest[last + 1 :]
        pieces.append(table[done:end])
        pieces += (bytes([128 | form << 3 | min(left, 8) - 1]) + rest for left in range(growth, 0, -8))
        done = end
    return b"".join(pieces) + table[done:]
