"""Overwriting a reference on the heap. An object whose death would run the user's code is left to CPython."""

from __future__ import annotations

from typing import TYPE_CHECKING

from bytelift.capture.values import Value
from bytelift.cpython.layout import layout
from bytelift.ir.builder import Operand
from bytelift.ir.intrinsics import address, load, load32
from bytelift.ir.nodes import EVERYTHING, Node
from bytelift.ir.routines import routine
from bytelift.ir.types import I64, OBJECT, VOID

if TYPE_CHECKING:
    from bytelift.capture.context import Capture

#: The offset of tp_weaklistoffset, which is part of the stable layout of type objects.
_WEAK_LIST_OFFSET = 208
_SEARCH_DEPTH = 3


@routine(reads=EVERYTHING, writes=())
def dies_quietly(value: int, depth: int) -> int:
    """Whether dropping a reference to the object, which may be null, calls no finalizer or weak reference."""
    if not value or load32(value) != 1:
        return 1
    cls = load(value + layout().object_type)
    if cls == address(tuple) or cls == address(list):
        if depth == 0:
            return 0
        items = value + layout().tuple_items if cls == address(tuple) else load(value + layout().list_items)
        for index in range(load(value + layout().var_size)):
            if not dies_quietly(load(items + 8 * index), depth - 1):
                return 0
        return 1
    weak_list = load(cls + _WEAK_LIST_OFFSET)
    return 0 if load(cls + layout().type_finalize) or (weak_list and load(value + weak_list)) else 1


def guard_quiet_death(c: Capture, old: Node) -> None:
    c.checked(c.b.call(dies_quietly.callee, old, _SEARCH_DEPTH), "an object with a finalizer dies")


def replace_reference(
    c: Capture, owner: Node, base: Node, offset: Operand, memory: str, value: Value
) -> None:
    """Store the value's object at `base + offset`, inside `owner`, and drop what was there."""
    b, node = c.b, c.build(value)
    with c.effect():
        old = b.load(OBJECT, base, offset, memory, None if base is owner else owner)
        guard_quiet_death(c, old)
        word = b.convert("bitcast", old, I64)
        b.append("retain", VOID, (b.convert("bitcast", node, I64),))
        b.store(base, offset, node, memory, None if base is owner else owner)
        b.append("release", VOID, (word,))
