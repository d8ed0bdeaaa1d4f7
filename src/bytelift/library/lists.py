"""Lists: their items one at a time. Whole lists and slices are in `slices`."""

import operator
from typing import Any

from bytelift.capture.census import contents, note_stored, peers, stored_in
from bytelift.capture.context import Capture, Result
from bytelift.capture.operations import unpacked
from bytelift.capture.references import (
    NOISY_DEATH,
    SEARCH_DEPTH,
    dies_quietly,
    object_of,
    replace_reference,
)
from bytelift.capture.rules import rule
from bytelift.capture.values import NO_EXAMPLE, NONE, ListDisplay, Object, Scalar, Value
from bytelift.capture.variants import Guesses, from_container, guesses_for, is_reference
from bytelift.cpython.layout import layout
from bytelift.ir.intrinsics import c_int, c_word, load, release, retain, store
from bytelift.ir.nodes import LISTS, Node
from bytelift.ir.routines import routine
from bytelift.ir.types import I64, OBJECT
from bytelift.library.equality import MISSING, OPERATIONS, compare_objects, find_item, visible
from bytelift.library.iterators import iterates_by_index
from bytelift.library.numbers import as_index
from bytelift.library.positions import position
from bytelift.library.tuples import GROWN, heap_length, sample, unpack_sequence

#: The memory class of a list's length and of where its items are. The items are in LISTS.
LIST_SHAPES = "list shapes"
#: The traits of a routine that may change both. It returns 0 if it has changed nothing.
RESIZES: dict[str, Any] = {"reads": LISTS, "writes": (LISTS, LIST_SHAPES)}
#: A list with no more room than this keeps it when it shrinks.
_SPARE_ROOM = 64
_SHORT_MOVE = 16


def on_heap(c: Capture, items: Value) -> Object:
    result = c.shareable(c.concrete(items))
    assert isinstance(result, Object)
    visible(c, result.node)
    return result


def list_length(c: Capture, items: Object) -> Node:
    visible(c, items.node)
    return heap_length(c, items, LIST_SHAPES)


def item_example(c: Capture, holder: Value, index: Node | None = None) -> Any:
    """What the region has put into a sequence or, failing that, what is in it."""
    example = holder.example(c)
    found = sample(example, index or c.b.const(0))
    if found is NO_EXAMPLE or found is None:
        return c.stored.get((id(example), "item"), found)
    return found


def note_item(c: Capture, holder: Value, example: Any) -> None:
    if holder.example(c) is not NO_EXAMPLE and example is not NO_EXAMPLE:
        c.stored[id(holder.example(c)), "item"] = example
        note_stored(c, holder.example(c), "item", example)


def note_value(c: Capture, holder: Value, value: Value) -> None:
    note_item(c, holder, c.concrete(value).example(c))
    for guess in guesses_for(c, c.concrete(value)):
        note_stored(c, holder.example(c), "item", guess)


def item_guesses(c: Capture, holder: Value, index: Node | None = None) -> Guesses:
    """A fixed index may well pick a field of a record, whose other items then say nothing."""
    first, holders = item_example(c, holder, index), peers(c, holder.example(c))
    is_field = bool(index and index.op == "const" and first is not NO_EXAMPLE)
    # Lists of the user's objects are stacks and queues more often than records.
    if is_field and not (holder.python_type is list and first is not None and is_reference(type(first))):
        assert index
        return Guesses([first, *(sample(each, index) for each in holders)])
    found = [item for each in holders[:3] for item in contents(each)]
    return from_container(c, first, found, stored_in(c, holder.example(c), "item"))


def _items(c: Capture, items: Object) -> Node:
    return c.b.load(I64, items.node, layout().list_items, LIST_SHAPES)


def load_item(c: Capture, items: Object, index: Node) -> Result:
    """The index has been checked."""
    node = c.b.load(OBJECT, _items(c, items), c.b.mul(index, 8), LISTS, items.node)
    return c.loaded(node, item_guesses(c, items, index), index.constant)


rule(len, list)(lambda c, items: c.integer(list_length(c, items)) if isinstance(items, Object) else None)
rule(bool, list)(lambda c, items: c.apply(bool, c.single(c.apply(len, items))))
rule(unpacked, list)(
    lambda c, items, *count: unpack_sequence(c, items, *count) if isinstance(items, Object) else None
)
iterates_by_index(list)


@rule(operator.getitem, list, Scalar)
def _get_item(c: Capture, value: Value, key: Value) -> Result:
    items = on_heap(c, value)
    return load_item(c, items, position(c, as_index(c, key), list_length(c, items)))


@rule(operator.setitem, list, Scalar, Value)
def _set_item(c: Capture, target: Value, key: Value, value: Value) -> Value:
    items = on_heap(c, target)
    offset = c.b.mul(position(c, as_index(c, key), list_length(c, items)), 8)
    replace_reference(c, items.node, _items(c, items), offset, LISTS, value, may_be_null=False)
    note_value(c, items, value)
    return NONE


@routine(**RESIZES)
def append_item(target: int, item: int) -> int:
    length = load(target + layout().var_size)
    if length >= load(target + layout().list_allocated):
        return c_int.PyList_Append(target, item) == 0
    retain(item)
    store(load(target + layout().list_items) + 8 * length, item)
    store(target + layout().var_size, length + 1)
    return 1


@routine(**RESIZES)
def insert_item(target: int, item: int, index: int) -> int:
    length = load(target + layout().var_size)
    if not append_item(target, item):
        return 0
    items = load(target + layout().list_items)
    place = items + 8 * (max(index + length, 0) if index < 0 else min(index, length))
    c_word.memmove(place + 8, place, items + 8 * length - place)
    store(place, item)
    return 1


@routine(**RESIZES)
def remove_item(target: int, index: int) -> int:
    last, room = load(target + layout().var_size) - 1, load(target + layout().list_allocated)
    place = load(target + layout().list_items) + 8 * index
    item = load(place)
    if not dies_quietly(item, SEARCH_DEPTH):
        return 0
    if room > _SPARE_ROOM and last < room >> 1:
        return c_int.PyList_SetSlice(target, index, index + 1, 0) == 0
    if last - index > _SHORT_MOVE:
        c_word.memmove(place, place + 8, 8 * (last - index))
    else:
        for later in range(place, place + 8 * (last - index), 8):
            store(later, load(later + 8))
    store(target + layout().var_size, last)
    release(item)
    return 1


def add_to(c: Capture, adder: Any, holder: Object, value: Value, *operands: Node) -> Value:
    """Call a routine that puts an object into a container, unless it returns 0."""
    node = object_of(c, value)
    with c.effect():
        c.checked(c.b.call(adder.callee, holder.node, node, *operands))
    note_value(c, holder, value)
    c.stored[id(holder.example(c)), GROWN] = True
    return NONE


rule(list.append, list, Value)(lambda c, items, value, /: add_to(c, append_item, on_heap(c, items), value))
rule(list.insert, list, Scalar, Value)(
    lambda c, items, index, value, /: add_to(c, insert_item, on_heap(c, items), value, as_index(c, index))
)


def _remove(c: Capture, items: Object, index: Node, result: Value) -> Value:
    with c.effect():
        c.checked(c.b.call(remove_item.callee, items.node, index), NOISY_DEATH)
    return result


@rule(list.pop, list)
def _pop(c: Capture, target: Value, key: Value | None = None, /) -> Result:
    items = on_heap(c, target)
    index = position(c, as_index(c, key or c.integer(-1)), list_length(c, items))
    return c.then(load_item(c, items, index), lambda item: _remove(c, items, index, item))


@rule(operator.delitem, list, Scalar)
def _delete_item(c: Capture, target: Value, key: Value) -> Value:
    items = on_heap(c, target)
    return _remove(c, items, position(c, as_index(c, key), list_length(c, items)), NONE)


@rule(operator.contains, (list, tuple), Value)
def _contains(c: Capture, items: Value, item: Value) -> Value | None:
    return c.boolean(c.b.op("ne", find_item(c, items, item), MISSING)) if isinstance(items, Object) else None


@rule(list.index, list, Value)
@rule(tuple.index, tuple, Value)
def _index(c: Capture, items: Value, item: Value, /) -> Scalar:
    index = find_item(c, items, item)
    c.guard(c.b.op("ne", index, MISSING), "an item that is not there")
    return c.integer(index)


@rule(list.count, list, Value)
@rule(tuple.count, tuple, Value)
def _count(c: Capture, items: Value, item: Value, /) -> Value:
    return c.integer(find_item(c, items, item, counting=True))


@rule(list.remove, list, Value)
def _remove_value(c: Capture, target: Value, item: Value, /) -> Value:
    items = on_heap(c, target)
    return _remove(c, items, _index(c, items, item).node, NONE)


for _function in OPERATIONS:
    rule(_function, list, list)(lambda c, x, y, function=_function: compare_objects(c, function, x, y))


def new_list(c: Capture) -> Object:
    return on_heap(c, ListDisplay(()))


for _class in (list, dict):
    rule(vars(_class)["__getitem__"], _class, Value)(
        lambda c, items, key, /: c.apply(operator.getitem, items, key)
    )
