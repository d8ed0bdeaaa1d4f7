"""From a code object to a `Listing` of version-independent instructions."""

from __future__ import annotations

from types import CodeType

from bytelift.cpython.instructions import NO_FALL_THROUGH, Instruction, Listing, depth_at_target, stack_effect
from bytelift.cpython.opcodes import RULES, Steps, function_parts
from bytelift.cpython.raw import Raw, disassemble
from bytelift.cpython.versions import VERSION

#: END_FOR and, from 3.13, the pop that follows it. `for_iter` does their work, so they decode to nothing.
LOOP_CLEANUP_LENGTH = 0 if VERSION < (3, 12) else 1 if VERSION < (3, 13) else 2

_JUMPING = frozenset({"jump", "branch", "for_iter", "send"})
_GROUP_HEADS = frozenset({"KW_NAMES", "PRECALL", "LOAD_CONST", "MAKE_FUNCTION", "END_FOR"})


def decode(code: CodeType) -> Listing:
    raws = disassemble(code)
    instructions: list[Instruction] = []
    sources: list[Raw] = []
    index_of: dict[Raw, int] = {}
    start = origin = 0
    while origin < len(raws):
        raw = raws[origin]
        index_of[raw] = len(instructions)
        if raw.opname in _GROUP_HEADS:
            steps, length = _decode_group(raws, origin, code)
            raw = raws[origin + length - 1]
        else:
            steps, length = RULES[raw.opname](raw.arg, code), 1
        resumable: int | None = origin
        for op, arg in steps:
            instructions.append(Instruction(op, arg, raw.position, resumable))
            sources.append(raw)
            resumable = None
        if not start and raw.opname == "RESUME" and raw.arg == 0:
            start = len(instructions)
        origin += length

    handlers: dict[int, tuple[int, bool]] = {}
    for instruction, raw in zip(instructions, sources, strict=True):
        if raw.target is not None and instruction.op in _JUMPING:
            instruction.target = index_of[raw.target]
        if raw.handler is not None:
            instruction.handler = index_of[raw.handler.target]
            handlers[instruction.handler] = raw.handler[1:]

    own_cells = tuple(name for name in code.co_cellvars if name not in code.co_varnames)
    slot_names = code.co_varnames + own_cells + code.co_freevars
    first_free = len(slot_names) - len(code.co_freevars)
    cell_slots = frozenset([*map(slot_names.index, code.co_cellvars), *range(first_free, len(slot_names))])
    if cell_slots and VERSION >= (3, 13):
        _mark_closure_loads(instructions, cell_slots)
    _set_depths(instructions, handlers)
    return Listing(code, raws, instructions, slot_names, cell_slots, start, handlers)


def _decode_group(raws: list[Raw], index: int, code: CodeType) -> tuple[Steps, int]:
    """Decode opcodes that only make sense together; also return how many they are."""
    raw = raws[index]
    if raw.opname == "END_FOR":
        return (), LOOP_CLEANUP_LENGTH
    following = raws[index + 1]
    if raw.opname == "PRECALL":
        return (("call", (raw.arg, ())),), 2
    if raw.opname == "KW_NAMES" or (raw.opname == "LOAD_CONST" and following.opname == "CALL_KW"):
        return (
            ("call", (following.arg, code.co_consts[raw.arg])),
        ), 3 if following.opname == "PRECALL" else 2
    if following.opname == "SET_FUNCTION_ATTRIBUTE":
        parts: tuple[str, ...] = ()
        while raws[index + 1 + len(parts)].opname == "SET_FUNCTION_ATTRIBUTE":
            parts = function_parts(raws[index + 1 + len(parts)].arg) + parts
        return (("make_function", parts),), 1 + len(parts)
    return RULES[raw.opname](raw.arg, code), 1


def _mark_closure_loads(instructions: list[Instruction], cell_slots: frozenset[int]) -> None:
    """From 3.13 a cell is loaded like a local, and a comprehension may keep a plain value in its slot."""
    borrowed = {instruction.arg for instruction in instructions if instruction.op == "take_local"}
    for index, instruction in enumerate(instructions):
        if instruction.op == "load_local" and instruction.arg in cell_slots:
            after = index
            while instructions[after].op == "load_local":
                after += 1
            ops = [following.op for following in instructions[after : after + 3]]
            if instruction.arg not in borrowed or ops == ["build_tuple", "const", "make_function"]:
                instruction.op = "load_closure"


def _set_depths(instructions: list[Instruction], handlers: dict[int, tuple[int, bool]]) -> None:
    pending = [(0, 0)]
    while pending:
        index, depth = pending.pop()
        while (instruction := instructions[index]).depth < 0:
            instruction.depth = depth
            handler = instruction.handler
            if handler is not None and instructions[handler].depth < 0:
                kept, lasti = handlers[handler]
                pending.append((handler, kept + lasti + 1))
            if instruction.target is not None:
                pending.append((instruction.target, depth_at_target(instruction)))
            if instruction.op in NO_FALL_THROUGH:
                break
            popped, pushed = stack_effect(instruction)
            depth += pushed - popped
            index += 1
