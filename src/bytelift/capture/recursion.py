"""Calls of procedures: when to make one in place of inlining, and how its outcome is taken."""

from __future__ import annotations

import ctypes
from typing import TYPE_CHECKING

from bytelift.capture import calls, loops, procedures
from bytelift.capture.detours import detour_of
from bytelift.capture.makers import MAKER
from bytelift.capture.source import Source
from bytelift.capture.state import Checkpoint, Path, Unsupported
from bytelift.capture.values import Object, Plain, Value, walk
from bytelift.cpython.layout import layout
from bytelift.ir.exits import Bet
from bytelift.ir.intrinsics import address, c_int, c_word, load, release, scratch
from bytelift.ir.nodes import EVERYTHING, Node, Symbol
from bytelift.ir.routines import routine
from bytelift.ir.types import I32, I64, OBJECT

if TYPE_CHECKING:
    from bytelift.capture.context import Capture, Forks, Result

#: In a region of so many instructions, a function of so many is inlined only once.
_LARGE_REGION, _LARGE_CALLEE = 500, 50
#: The bytes of native stack that a recursion may take before the interpreter goes on with it.
_STACK_BUDGET = 384 << 10
_SAVED_PER_CALL = 1000
#: Every exit of a procedure ends in one of a region for this reason.
UNFINISHED = "a recursive call that needs the interpreter"


@routine(**MAKER)
def take_reference(word: int) -> int:
    """Makes a region the owner of a reference that it was handed as a plain word."""
    return word


@routine(**MAKER)
def take_resumer(status: int) -> int:
    """If it could not be built, this gives a callable that raises the error in its place."""
    if status:
        return status
    error = scratch(24)
    c_int.PyErr_Fetch(error, error + 8, error + 16)
    c_int.PyErr_NormalizeException(error, error + 8, error + 16)
    raiser: int = c_word.PyMethod_New(address(_raise), load(error + 8))
    for part in range(error, error + 24, 8):
        release(load(part))
    return raiser


def _raise(error: BaseException) -> None:
    raise error


def is_recursive(c: Capture, source: Source) -> bool:
    """Whether the function is running, or is known to call itself and is reached from another that does."""
    running = [id(frame.activation.source) for frame in c.path.frames]
    if id(source) in running or any(call.source is source for call in c.open_procedures.values()):
        return True
    return id(source) in c.profile.recursive and not c.profile.recursive.isdisjoint(running)


def call_shared(c: Capture, function: Value, source: Source, arguments: dict[int, Value]) -> Result | None:
    """None if the function is better inlined. Arrays are not passed, since they would no longer be fused."""
    size = c.profile.sizes.get(id(source), 0)
    is_large = size > _LARGE_CALLEE and c.steps + size > _LARGE_REGION
    parts = walk((function, *arguments.values()))
    if not is_large or c.path.pending or not all(isinstance(x, Plain) or x.holds_anything for x in parts):
        return None
    mark, before = c.b.mark(), c.here().copy()
    try:
        return call_procedure(c, function, source, arguments, is_optional=True)
    except Unsupported:
        c.profile.sizes[id(source)] = 0
        c.b.undo(mark)
        c.enter(before)
        return None


def call_procedure(
    c: Capture, function: Value, source: Source, arguments: dict[int, Value], *, is_optional: bool = False
) -> Result:
    """The result goes straight onto the stack."""
    b, landing = c.b, ("before" if detour_of(c.frame) else "call", c.frame.index)
    if landing not in c.frame.activation.source.landings.routes:
        raise Unsupported(f"a recursive call of {function.describe()}")
    slots = sorted(arguments)
    values = (function, *map(arguments.__getitem__, slots))
    passed = tuple([procedures.passable(c, value) for value in values])
    # A method that many classes share does different things for each.
    kept = 2 if is_optional else 0
    passed = (*passed[:kept], *(procedures.general(c, value) for value in passed[kept:]))
    procedure = procedures.procedure_for(c, procedures.Call(source, slots, passed))
    # A loop that this cuts short will come round once a result is known.
    c.depends_on_data |= not procedure.results
    for depth, frame in enumerate(c.path.frames):
        # What follows belongs to the call again, and not to the procedure that has just been captured.
        c.profile.trail.tread(Path(b.block, c.path.frames[:depth], frame))
    area = b.append("scratch", I64, (), 8 * procedures.MOST_RESULT_WORDS)
    controls = _guard_room(c, area)
    place = Symbol("procedure", ctypes.addressof(procedure.entry.address), procedure.entry)
    entry = b.load(I64, b.symbol(place), 0)
    c.gain(_SAVED_PER_CALL)
    with c.effect():
        words = entry, c.thread, *controls, area, *procedures.nodes_of(passed)
        status = b.copy(Node("call_address", I64), words)
        before = c.path.rollback

    def declined() -> Forks:
        with c.learning(Bet("procedure", c.site), b.const(0)):
            c.exit(before, "check", "a recursive function that must be compiled again")
        return []

    def unfinished() -> Forks:
        resumer = Object(b.call(take_resumer.callee, status), None)
        checkpoint = Checkpoint((*c.path.callers, c.frame.copy()), landing, c.path.saved, unfinished=resumer)
        c.exit(checkpoint, "quiet", UNFINISHED)
        return []

    def outcome(number: int) -> Result:
        if number == len(procedure.results):
            return c.choose(b.op("eq", status, procedures.DECLINED), declined, unfinished)
        is_it = b.op("eq", status, procedures.FIRST_RESULT + number)
        return c.choose(
            is_it, lambda: _receive(c, procedure.results[number], area), lambda: outcome(number + 1)
        )

    return outcome(0)


def _guard_room(c: Capture, area: Node) -> tuple[Node, Node]:
    """The callee's frames and stack limit. Every call polls, since a recursion need have no loop."""
    b = c.b
    if c.procedure:
        remaining, floor, _ = c.procedure.controls
    else:
        count = b.load(I32, c.thread, layout().recursion_remaining, EVERYTHING)
        remaining, floor = b.resize(count, I64, signed=True), b.sub(area, _STACK_BUDGET)
    remaining = b.sub(remaining, len(c.path.frames))
    c.guard(
        b.all(b.op("lt", 2 * calls.MOST_NESTED_CALLS, remaining), b.op("ult", floor, area)),
        "a deep recursion",
    )
    if c.path.rollback:
        loops.poll(c, c.path.latest or c.path.rollback)
    return remaining, floor


def _receive(c: Capture, model: Value, area: Node) -> Value:
    b, nodes = c.b, []
    for position, node in enumerate(procedures.nodes_of(model)):
        part = b.load(I64 if node.type is OBJECT else node.type, area, 8 * position, EVERYTHING)
        taken = b.call(take_reference.callee, part) if node.type is OBJECT else part
        nodes.append(procedures.like(c, taken, node))
    value: Value = procedures.refilled(model, iter(nodes))
    return value
