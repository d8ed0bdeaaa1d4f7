"""Straight-line code for an exit that is taken often. It does what `leave` would do by the exit's program.

Exits start as data, which costs nothing to compile. A shortcut also writes a number into the object that
its variable already holds, if nothing else refers to that.
"""

from __future__ import annotations

import struct
from collections import Counter
from typing import NamedTuple

from bytelift.backends.llvm.leaving import RETURNED
from bytelift.capture import handover, makers
from bytelift.cpython.atomic_call import ATOMIC_CALL
from bytelift.cpython.containers import HIGHEST_SHARED_INT, LOWEST_SHARED_INT
from bytelift.cpython.layout import DIGIT_BITS, INT_TAG, UNCOUNTED_TAG, layout
from bytelift.ir.builder import Builder
from bytelift.ir.exits import Plan, Step
from bytelift.ir.intrinsics import address, load, load32, retain, store, store32
from bytelift.ir.nodes import EVERYTHING, Block, Function, Node
from bytelift.ir.routines import routine
from bytelift.ir.types import I32, I64, VOID


class Departure(NamedTuple):
    """What an exit has to work with. An int is an offset in the region's buffer."""

    plan: Plan
    operands: list[int | Node]
    references: list[int]


class Ending(NamedTuple):
    """How an exit ends its function's call."""

    #: The first slot of the stack.
    slot: int
    #: The result, unless the exit writes to that slot.
    constant: object
    is_constant: bool


@routine(**makers.MAKER)
def renew_float(old: int, words: int) -> int:
    """Like `make_float`, given what the slot holds that the result is for."""
    if old and not old & INT_TAG and load32(old) == 1 and load(old + layout().object_type) == address(float):
        store(old + layout().float_value, load(words))
        retain(old)
        return old
    return makers.make_float(words, 1)


@routine(**makers.MAKER)
def renew_int(old: int, words: int) -> int:
    number = load(words)
    if old and not old & INT_TAG and load32(old) == 1 and load(old + layout().object_type) == address(int):
        negative = layout().int_one_digit | 2 if layout().int_has_tag else -1
        size = layout().int_one_digit if number > 0 else negative
        is_one_digit = (number < 1 << DIGIT_BITS) & (number > -1 << DIGIT_BITS)
        is_shared = (number >= LOWEST_SHARED_INT) & (number <= HIGHEST_SHARED_INT)
        if is_one_digit and not is_shared and load(old + layout().var_size) == size:
            store32(old + layout().int_digits, abs(number))
            retain(old)
            return old
    return makers.box_int(number)


_RENEWERS = {makers.make_float.callee: renew_float.callee, makers.make_int.callee: renew_int.callee}


def can_shorten(plan: Plan) -> bool:
    return plan.result == -len(plan.steps) < 0 and plan.steps[-1].maker is handover.write_frame.callee


def shortcut(departure: Departure, ending: Ending | None) -> Function:
    """A function of the buffer that returns True or `RETURNED`, or null if memory ran out."""
    return _Writer(departure).function(ending)


class _Writer:
    def __init__(self, departure: Departure) -> None:
        self.b, self.departure = Builder(), departure
        self.buffer = self.b.entry.add_param(I64)
        #: What the steps have made, by the operands that name it.
        self.made: dict[int, Node] = {}
        #: The references that this function holds.
        self.held: list[Node] = []
        #: The blocks in which something has failed, by how many references are held there.
        self.failures: dict[int, list[Block]] = {}

    def function(self, ending: Ending | None) -> Function:
        b, (*steps, last) = self.b, self.departure.plan.steps
        frame, shadows, *pairs = last.operands
        slots = b.add(self.word(frame), layout().frame_slots)
        writes = [
            (b.add(slots, b.mul(self.word(slot), 8)), value)
            for slot, value in zip(pairs[::2], pairs[1::2], strict=True)
        ]
        uses = Counter(operand for step in (*steps, last) for operand in step.operands)
        renewed = {
            value: place
            for place, value in writes
            if ending is None and value < 0 and uses[value] == 1 and self.is_stored_number(steps[~value])
        }
        for number, step in enumerate(steps):
            if ~number not in renewed:
                self.made[~number] = self.hold(b.call_words(step.maker, *map(self.word, step.operands)))
        # Only an exit that lands on the `return` itself leaves the variables unwritten.
        if ending and self.word(shadows).constant == 0:
            self.return_by_door(b.add(slots, 8 * ending.slot), ending, writes)
        # All are held first, since one may be borrowed from a slot that is about to be written.
        for _, value in writes:
            if value not in renewed and not self.is_immortal(value):
                b.append("retain", VOID, (self.word(value),))
                self.held.append(self.word(value))
        if self.word(shadows).constant != 0:
            self.check(b.call(handover.write_slots.callee, slots, self.word(shadows), 0, 0, 1))
        for value, place in renewed.items():
            step = steps[~value]
            words = b.add(self.buffer, self.departure.operands[step.operands[0]])
            old = b.load(I64, place, 0, EVERYTHING)
            self.made[value] = self.hold(b.call(_RENEWERS[step.maker], old, words))
        for place, value in writes:
            self.put(place, self.word(value))
        b.append("retain", VOID, (true := b.convert("bitcast", b.object(True), I64),))
        self.finish([node for value, node in self.made.items() if value not in renewed], true)
        self.unwind()
        return Function("shortcut", b.entry)

    def return_by_door(self, place: Node, ending: Ending, writes: list[tuple[Node, int]]) -> None:
        """If a door has left its mark in the place, the result is all that has to be written."""
        b, written = self.b, dict(writes)
        mark = b.op("and", b.load(I64, place, 0, EVERYTHING), ~UNCOUNTED_TAG)
        b.block, by_port = b.branch(b.op("eq", mark, self.as_word(b.object(ATOMIC_CALL))))
        is_written = place in written and not ending.is_constant
        result = self.word(written[place]) if is_written else self.as_word(b.object(ending.constant))
        if result not in self.made.values():
            b.append("retain", VOID, (result,))
        self.put(place, result)
        self.finish([node for node in self.made.values() if node is not result], b.const(RETURNED))
        b.block = by_port

    def put(self, place: Node, value: Node) -> None:
        """What `handover.put` does, with branches that belong to this one slot."""
        b = self.b
        old = b.load(I64, place, 0, EVERYTHING)
        if not layout().tagged_slots:
            b.store(place, 0, value, EVERYTHING)
            b.append("release", VOID, (old,))
            return
        # Null is tagged like an immortal object, and None is one.
        counted = b.select(b.op("ne", value, 0), value, self.as_word(b.object(None)))
        is_immortal = b.op("lt", b.load(I32, counted, 0, EVERYTHING), 0)
        b.store(place, 0, b.select(is_immortal, b.op("or", value, UNCOUNTED_TAG), value), EVERYTHING)
        b.block, skipped = b.branch(b.op("eq", b.op("and", old, INT_TAG), 0))
        b.append("release", VOID, (old,))
        b.join([b.block, skipped])

    def is_immortal(self, operand: int) -> bool:
        source = self.departure.operands[operand] if operand >= 0 else None
        is_bool = isinstance(source, Node) and source.op == "symbol" and type(source.attr.owner) is bool
        return is_bool and layout().immortal_objects

    def is_stored_number(self, step: Step) -> bool:
        return step.maker in _RENEWERS and isinstance(self.departure.operands[step.operands[0]], int)

    def word(self, operand: int) -> Node:
        if operand < 0:
            return self.made[operand]
        source = self.departure.operands[operand]
        return self.b.load(I64, self.buffer, source) if isinstance(source, int) else self.as_word(source)

    def as_word(self, node: Node) -> Node:
        if node.op == "const":
            return self.b.const(constant_word(node))
        return node if node.type is I64 else self.b.convert("bitcast", node, I64)

    def hold(self, result: Node) -> Node:
        self.check(word := self.as_word(result))
        self.held.append(word)
        return word

    def check(self, result: Node) -> None:
        self.b.block, failed = self.b.branch(self.b.op("ne", result, 0))
        self.failures.setdefault(len(self.held), []).append(failed)

    def unwind(self) -> None:
        """Failures join one chain that drops the references, newest first."""
        b, chain = self.b, list[Block]()
        for count in range(max(self.failures, default=-1), -1, -1):
            b.join(chain + self.failures.get(count, []))
            chain = [b.block]
            if count:
                b.append("release", VOID, (self.held[count - 1],))
            else:
                self.finish([], b.const(0))

    def finish(self, references: list[Node], result: Node) -> None:
        b = self.b
        for reference in (*references, *(b.load(I64, self.buffer, at) for at in self.departure.references)):
            b.append("release", VOID, (reference,))
        b.append("return", VOID, (result,))


def constant_word(node: Node) -> int:
    """The bits of a constant, as they would be stored: zero-extended to a word."""
    if node.type.is_float:
        data = struct.pack("<d" if node.type.bits == 64 else "<f", node.attr)
    else:
        data = (int(node.attr) & (1 << node.type.bits) - 1).to_bytes(8, "little")
    return int.from_bytes(data.ljust(8, b"\0"), "little", signed=True)
