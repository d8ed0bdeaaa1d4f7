"""Overwriting a reference on the heap. An object whose death would run the user's code is left to CPython."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from bytelift.capture.makers import box_int
from bytelift.capture.values import Object, Scalar, Value, walk
from bytelift.cpython.containers import COLLECTED, HIGHEST_SHARED_INT, TYPE_TRAVERSE, TYPE_WEAK_LIST
from bytelift.cpython.layout import DIGIT_BITS, layout
from bytelift.ir.builder import Operand
from bytelift.ir.intrinsics import (
    address,
    c_word,
    call_int,
    entry_point,
    load,
    load32,
    release,
    retain,
    store,
    store32,
    store_float,
)
from bytelift.ir.nodes import ALLOCATOR, EVERYTHING, FROZEN, Block, Node
from bytelift.ir.routines import routine
from bytelift.ir.types import I32, I64, OBJECT

if TYPE_CHECKING:
    from bytelift.capture.context import Capture

SEARCH_DEPTH = 6
NOISY_DEATH = "an object with a finalizer dies"


@routine(reads=EVERYTHING, writes=())
def dies_quietly(value: int, depth: int) -> int:
    """Whether dropping a reference to the object, which may be null, calls no finalizer or weak reference."""
    if not value or load32(value) != 1:
        return 1
    cls = load(value + layout().object_type)
    weak_list = load(cls + TYPE_WEAK_LIST)
    if load(cls + layout().type_finalize) or (weak_list and load(value + weak_list)):
        return 0
    if not load(cls + layout().type_flags) & COLLECTED:
        return 1
    if depth == 0:
        return 0
    return call_int(load(cls + TYPE_TRAVERSE), value, entry_point(may_die_noisily), depth - 1) == 0


@routine()
def may_die_noisily(value: int, depth: int) -> int:
    """For a part of something that dies, which may hold all the references to it however many they are."""
    if load(load(value + layout().object_type) + layout().type_finalize):
        return 1
    return dies_quietly(value, depth) == 0 if load32(value) == 1 else 0


# These give up a reference and return a new one, which the caller stores in its place at once. Null says
# that nothing has been done.
_EXCHANGE: dict[str, Any] = {"reads": FROZEN, "writes": (ALLOCATOR,)}


@routine(**_EXCHANGE)
def exchange(old: int, new: int) -> int:
    if old and load32(old) == 1 and not dies_quietly(old, SEARCH_DEPTH):
        return 0
    retain(new)
    release(old)
    return new


@routine(**_EXCHANGE)
def exchange_for_float(old: int, number: float) -> int:
    if old and load32(old) == 1:
        if load(old + layout().object_type) == address(float):
            store_float(old + layout().float_value, number)
            return old
        if not dies_quietly(old, SEARCH_DEPTH):
            return 0
    new: int = c_word.PyFloat_FromDouble(number)
    if new:
        release(old)
    return new


@routine(**_EXCHANGE)
def exchange_for_int(old: int, number: int) -> int:
    if old and load32(old) == 1:
        if load(old + layout().object_type) != address(int):
            if not dies_quietly(old, SEARCH_DEPTH):
                return 0
        elif number > HIGHEST_SHARED_INT and number < 1 << DIGIT_BITS:
            store(old + layout().var_size, layout().int_one_digit)
            store32(old + layout().int_digits, number)
            return old
    new = box_int(number)
    if new:
        release(old)
    return new


def guard_quiet_death(c: Capture, old: Node) -> None:
    c.checked(c.b.call(dies_quietly.callee, old, SEARCH_DEPTH), NOISY_DEATH)


def object_of(c: Capture, value: Value) -> Node:
    """As `c.build`, with no call for True and False."""
    if isinstance(value, Scalar) and value.kind is bool:
        return c.b.select(value.node, c.b.object(True), c.b.object(False))
    return c.build(value)


def lasting(c: Capture, value: Value) -> Value:
    """A form that stays true outside the frames, where changing or building a part of it would miss it."""
    if not any(part.is_virtual for part in walk(value)):
        return value
    node, built = c.build(value), c.concrete(c.concrete(value))
    return Object(node, value.python_type) if any(part.is_virtual for part in walk(built)) else built


def replace_reference(
    c: Capture,
    owner: Node,
    base: Node,
    offset: Operand,
    memory: str,
    value: Value,
    *,
    may_be_null: bool = True,
) -> None:
    """Store the value's object at `base + offset`, inside `owner`, and drop what was there.

    A number that nothing else refers to is overwritten in place. Whatever the region still needs of the old
    object is retained by then, since the store writes the memory that it was borrowed from.
    """
    b, holder = c.b, None if base is owner else owner
    if isinstance(value, Scalar) and value.kind in (int, float) and value.origin is None:
        new = value.node
    else:
        new = object_of(c, value)
    with c.effect():
        old = b.load(OBJECT, base, offset, memory, holder)
        if new.type is OBJECT:
            c.checked(b.call(exchange.callee, old, new), NOISY_DEATH)
            b.store(base, offset, new, memory, holder)
            return
        ends = _overwrite_float(c, old, new, memory, may_be_null=may_be_null) if new.type.is_float else []
        swap = exchange_for_float if new.type.is_float else exchange_for_int
        b.store(base, offset, c.checked(b.call(swap.callee, old, new), NOISY_DEATH), memory, holder)
        if ends:
            b.join([*ends, b.block])
    stored = b.load(OBJECT, base, offset, memory, holder)
    b.remember(("holds", b.op("ne", stored, 0)), stored)
    c.meanings[stored] = value


def _overwrite_float(c: Capture, old: Node, number: Node, memory: str, *, may_be_null: bool) -> list[Block]:
    """The block in which that has been done. The builder goes on where it could not be."""
    b = c.b
    if may_be_null and not b.holds(b.op("ne", old, 0)):
        return []
    is_float = b.op("eq", c.class_of(old), b.convert("bitcast", b.object(float), I64))
    is_unshared = b.op("eq", b.load(I32, old, 0, EVERYTHING), 1)
    done, otherwise = b.branch(is_unshared if b.holds(is_float) else b.all(is_float, is_unshared))
    b.block = done
    b.store(old, layout().float_value, number, memory)
    b.block = otherwise
    return [done]
