"""This interpreter's own instructions as plain data, and the way back to a code object.

Jumps and handlers refer to instructions, not to offsets, so a list of `Raw` can be spliced freely.
Indices into the locals, `co_consts` and `co_names` are left as they are.
"""

from __future__ import annotations

import dis
import opcode
from collections.abc import Sequence
from itertools import accumulate, groupby
from types import CodeType
from typing import Any, NamedTuple

from bytelift.cpython.tables import exception_table, location_table

NO_POSITION = dis.Positions(None, None, None, None)


class Handler(NamedTuple):
    """The stack is cut to `depth`, and then gets the offset (if `lasti`) and the exception."""

    target: Raw
    depth: int
    lasti: bool


class Raw:
    """One instruction, without its caches and EXTENDED_ARGs. A jump's `arg` is ignored."""

    # Not a dataclass, since importing those would take most of the time of `bytelift run`'s start.
    __slots__ = ("arg", "handler", "opname", "position", "target")

    def __init__(
        self,
        opname: str,
        arg: int = 0,
        target: Raw | None = None,
        handler: Handler | None = None,
        position: dis.Positions = NO_POSITION,
    ) -> None:
        self.opname, self.arg, self.target = opname, arg, target
        self.handler, self.position = handler, position

    def under(self, handler: Handler | None) -> Raw:
        """A copy with this handler."""
        return Raw(self.opname, self.arg, self.target, handler, self.position)

    def __repr__(self) -> str:
        operand = self.arg if self.target is None else f"-> {self.target.opname}"
        return f"<{self.opname} {operand}>"


def _cache_sizes() -> list[int]:
    sizes = getattr(opcode, "_inline_cache_entries", {})
    return sizes if isinstance(sizes, list) else [sizes.get(name, 0) for name in opcode.opname]


CACHES = _cache_sizes()
_PADDING = [bytes(2 * size) for size in CACHES]
JUMPS = frozenset(opcode.hasjrel)
# END_ASYNC_FOR never jumps: from 3.14 it points back at its loop for the sake of `sys.monitoring`.
BACKWARD = frozenset(op for name, op in opcode.opmap.items() if "BACKWARD" in name or name == "END_ASYNC_FOR")
# From 3.13, an exception out of a frame that one of these pushed finds the handler of the instruction before.
_PUSH_FRAMES = frozenset(
    {"CALL", "CALL_KW", "CALL_FUNCTION_EX", "SEND", "FOR_ITER", "LOAD_ATTR", "BINARY_OP", "BINARY_SUBSCR"}
)
_OPPOSITE = {"TRUE": "FALSE", "FALSE": "TRUE", "NONE": "NOT_NONE", "NOT_NONE": "NONE"}


def disassemble(code: CodeType) -> list[Raw]:
    """The instructions of `code`, in order."""
    data = code.co_code
    positions = list(code.co_positions())
    positions += [NO_POSITION] * (len(data) // 2 - len(positions))
    raws: list[Raw] = []
    index_at: dict[int, int] = {}
    jumps: list[tuple[Raw, int]] = []
    unit = arg = 0
    while 2 * unit < len(data):
        index_at[unit] = len(raws)
        op = data[2 * unit]
        arg = arg << 8 | data[2 * unit + 1]
        following = unit + 1 + CACHES[op]
        if op != opcode.EXTENDED_ARG:
            raw = Raw(opcode.opname[op], arg, None, None, dis.Positions._make(positions[unit]))
            raws.append(raw)
            if op in JUMPS:
                jumps.append((raw, following - arg if op in BACKWARD else following + arg))
            arg = 0
        unit = following
    index_at[unit] = len(raws)
    for raw, destination in jumps:
        raw.target = raws[index_at[destination]]
    if code.co_exceptiontable:
        for entry in dis.Bytecode(code).exception_entries:  # type: ignore[attr-defined]
            handler = Handler(raws[index_at[entry.target // 2]], entry.depth, entry.lasti)
            for raw in raws[index_at[entry.start // 2] : index_at[entry.end // 2]]:
                raw.handler = handler
    return raws


def assemble(raws: Sequence[Raw], template: CodeType, **replacements: Any) -> CodeType:
    """A code object like `template` that runs `raws`; `replacements` go to `CodeType.replace`.

    A jump may be spelled in either direction, or without one (`JUMP`, `POP_JUMP_IF_TRUE`).
    The stack size is not recomputed, and `raws` is not changed.
    """
    raws, ops = _orient_jumps(raws)
    index_of = {raw: index for index, raw in enumerate(raws)}
    args, sizes, starts = _lay_out(raws, ops, index_of)

    body = bytearray()
    for op, arg, size in zip(ops, args, sizes, strict=True):
        for prefix in range(size - 1 - CACHES[op], 0, -1):
            body += bytes((opcode.EXTENDED_ARG, arg >> 8 * prefix & 255))
        body.append(op)
        body.append(arg & 255)
        body += _PADDING[op]

    ranges = []
    first = 0
    for handler, run in groupby([raw.handler for raw in raws]):
        stop = first + len(list(run))
        if handler is not None:
            target, depth, lasti = handler
            ranges.append((starts[first], starts[stop], starts[index_of[target]], depth, lasti))
        first = stop

    first_line = replacements.get("co_firstlineno", template.co_firstlineno)
    return template.replace(
        co_code=bytes(body),
        co_exceptiontable=exception_table(ranges),
        co_linetable=location_table([raw.position for raw in raws], sizes, first_line),
        **replacements,
    )


def _orient_jumps(raws: Sequence[Raw]) -> tuple[list[Raw], list[int]]:
    """Choose each instruction's opcode; a backward branch that has none becomes two instructions."""
    oriented: list[Raw] = []
    ops: list[int] = []
    passed: set[Raw] = set()
    for index, raw in enumerate(raws):
        passed.add(raw)
        name = raw.opname
        if name in _PUSH_FRAMES and oriented and oriented[-1].handler != raw.handler:
            oriented.append(Raw("NOP", 0, None, raw.handler, raw.position))
            ops.append(opcode.opmap["NOP"])
        if raw.target is not None:
            backward = raw.target in passed
            name = _jump_name(name, backward)
            if backward and name.startswith("POP_JUMP_IF_"):
                skip = "POP_JUMP_IF_" + _OPPOSITE[name.removeprefix("POP_JUMP_IF_")]
                # `raw` keeps its place, since others may jump to it; `_lay_out` aims it past the pair.
                oriented += (raw, Raw("JUMP_BACKWARD", 0, raw.target, raw.handler, raw.position))
                ops += (opcode.opmap[skip], opcode.opmap["JUMP_BACKWARD"])
                continue
            if backward and opcode.opmap[name] not in BACKWARD:
                raise ValueError(f"{name} at index {index} cannot jump backward")
        oriented.append(raw)
        ops.append(opcode.opmap[name])
    return oriented, ops


def _jump_name(name: str, backward: bool) -> str:
    direction = "BACKWARD" if backward else "FORWARD"
    if name.startswith("POP_JUMP_"):
        condition = name.partition("_IF_")[2]
        directed = f"POP_JUMP_{direction}_IF_{condition}"
        return directed if directed in opcode.opmap else f"POP_JUMP_IF_{condition}"
    if name.endswith("_NO_INTERRUPT"):
        return "JUMP_BACKWARD_NO_INTERRUPT" if backward else "JUMP_FORWARD"
    if name in ("JUMP", "JUMP_FORWARD", "JUMP_BACKWARD"):
        return f"JUMP_{direction}"
    return name


def _lay_out(
    raws: list[Raw], ops: list[int], index_of: dict[Raw, int]
) -> tuple[list[int], list[int], list[int]]:
    """Each instruction's argument, size and start, in code units."""
    args = [raw.arg if raw.target is None else 0 for raw in raws]
    sizes = [CACHES[op] + (1 if arg < 256 else _units(arg)) for op, arg in zip(ops, args, strict=True)]
    jumps = []
    for index, raw in enumerate(raws):
        if raw.target is not None:
            target = index_of[raw.target]
            inverted = target <= index and ops[index] not in BACKWARD
            jumps.append((index, index + 2 if inverted else target))
    # A longer jump moves others; sizes only grow, so this settles, in practice within three rounds.
    while True:
        starts = [0, *accumulate(sizes)]
        settled = True
        for index, target in jumps:
            args[index] = distance = abs(starts[target] - starts[index + 1])
            size = CACHES[ops[index]] + _units(distance)
            if size > sizes[index]:
                sizes[index] = size
                settled = False
        if settled:
            return args, sizes, starts


def _units(arg: int) -> int:
    return (arg.bit_length() + 7) // 8 or 1


LOOPING = frozenset(
    number for name, number in opcode.opmap.items() if "BACKWARD" in name and "NO_" not in name
)


def has_loop(code: CodeType) -> bool:
    """A quick guess, without decoding."""
    return not LOOPING.isdisjoint(code.co_code[::2])
