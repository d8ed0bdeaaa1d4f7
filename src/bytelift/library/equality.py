"""Hashing and comparing objects on the heap, where that runs none of the user's code."""

import operator
from typing import Any

from bytelift.capture.context import Capture
from bytelift.capture.detours import Detour, detour_of
from bytelift.capture.entries import same_text
from bytelift.capture.references import object_of
from bytelift.capture.state import Unsupported
from bytelift.capture.values import Value
from bytelift.cpython.containers import LIST_OR_SUBCLASS, TYPE_COMPARE, TYPE_HASH
from bytelift.cpython.layout import layout
from bytelift.ir.intrinsics import address, c_int, c_word, load, load8, load32, load_float
from bytelift.ir.nodes import LISTS, Node
from bytelift.ir.records import record
from bytelift.ir.routines import routine

#: The answer where only CPython can give one.
UNDECIDED = -1
DEEPEST = 8
NOT_PLAIN = "objects that only Python code can compare, or a NaN"
#: As CPython numbers them.
OPERATIONS = (operator.lt, operator.le, operator.eq, operator.ne, operator.gt, operator.ge)
_LESS, _EQUAL, _UNEQUAL = map(OPERATIONS.index, (operator.lt, operator.eq, operator.ne))
_OUTCOMES = sum(each(n, 1) << 4 * number + n for number, each in enumerate(OPERATIONS) for n in range(3))
#: A longer sequence inside another is not searched ahead of a comparison, which would seldom look at it all.
_LONGEST_INNER = 16
#: What a search of a sequence gives where the item is not in it.
MISSING = -2


@routine()
def items_of(sequence: int) -> int:
    if load(load(sequence + layout().object_type) + layout().type_flags) & LIST_OR_SUBCLASS:
        return load(sequence + layout().list_items)
    return sequence + layout().tuple_items


@routine(reads=LISTS, writes=())
def is_plain(value: int, depth: int, hashed: int) -> int:
    """Whether C code compares the object, and hashes it if asked. A NaN's identity is not kept."""
    cls = load(value + layout().object_type)
    if cls == address(int) or cls == address(str) or cls == address(bool) or value == address(None):
        return 1
    if cls == address(float):
        return load_float(value + layout().float_value) == load_float(value + layout().float_value)
    compare, items = load(cls + TYPE_COMPARE), value + layout().tuple_items
    if compare == load(address(object) + TYPE_COMPARE):
        return load(cls + TYPE_HASH) == load(address(object) + TYPE_HASH)
    if cls == address(list) and not hashed:
        items = load(value + layout().list_items)
    elif compare != load(address(tuple) + TYPE_COMPARE) or load(cls + TYPE_HASH) != load(
        address(tuple) + TYPE_HASH
    ):
        return 0
    if depth == 0 or (depth < DEEPEST and not hashed and load(value + layout().var_size) > _LONGEST_INNER):
        return 0
    for place in range(items, items + 8 * load(value + layout().var_size), 8):
        if not is_plain(load(place), depth - 1, hashed):
            return 0
    return 1


@routine(reads=LISTS, writes=())
def is_key(value: int) -> int:
    """Whether C code hashes and compares it."""
    cls = load(value + layout().object_type)
    return 1 if cls == address(int) or cls == address(str) else is_plain(value, DEEPEST, 1)


@routine()
def _int_size(number: int) -> int:
    """Its sign and number of digits, without the flag that marks a shared int."""
    return load(number + layout().var_size) & (~4 if layout().int_has_tag else -1)


@routine()
def _ordered(one: int, other: int, operation: int) -> int:
    """The operation on two integers, from the set of its outcomes for less, equal and greater."""
    return _OUTCOMES >> 4 * operation + (one >= other) + (one > other) & 1


@routine()
def _compare(one: int, other: int, operation: int, depth: int) -> int:
    """Like CPython, it looks no further into two sequences than their first difference."""
    cls = load(one + layout().object_type)
    if cls == load(other + layout().object_type) and (cls == address(list) or cls == address(tuple)):
        length, other_length = load(one + layout().var_size), load(other + layout().var_size)
        is_equality = (operation == _EQUAL) | (operation == _UNEQUAL)
        if depth == 0:
            return UNDECIDED
        if length == other_length or cls == address(tuple) or not is_equality:
            for offset in range(0, 8 * min(length, other_length), 8):
                x, y = load(items_of(one) + offset), load(items_of(other) + offset)
                is_same = int(x == y)
                if not is_same or load(x + layout().object_type) == address(float):
                    is_same = _compare(x, y, _EQUAL, depth - 1)
                if is_same == UNDECIDED:
                    return UNDECIDED
                if not is_same:
                    return operation == _UNEQUAL if is_equality else _compare(x, y, operation, depth - 1)
        return _ordered(length, other_length, operation)
    if cls == address(float) and load(other + layout().object_type) == cls:
        first, second = load_float(one + layout().float_value), load_float(other + layout().float_value)
        if first == first and second == second:
            return _ordered(first > second, first < second, operation)
    if cls == address(int) and load(other + layout().object_type) == cls:
        one_digit = layout().int_one_digit
        if _int_size(one) == one_digit and _int_size(other) == one_digit:
            return _ordered(load32(one + layout().int_digits), load32(other + layout().int_digits), operation)
    if not is_plain(one, depth, 0) or not is_plain(other, depth, 0):
        return UNDECIDED
    answer = c_int.PyObject_RichCompareBool(one, other, operation)
    if answer < 0:
        c_word.PyErr_Clear()
    return answer


@routine(reads=LISTS, writes=())
def compare_plain(one: int, other: int, operation: int) -> int:
    return _compare(one, other, operation, DEEPEST)


@routine(reads=LISTS, writes=())
def are_equal(one: int, other: int) -> int:
    """As a container sees it."""
    cls = load(one + layout().object_type)
    if one == other and cls != address(float):
        return 1
    if cls == load(other + layout().object_type):
        if cls == address(str):
            return same_text(one, other)
        if cls == address(int) and (
            _int_size(one) != _int_size(other)
            or load32(one + layout().int_digits) != load32(other + layout().int_digits)
        ):
            return 0
    return compare_plain(one, other, _EQUAL)


@routine(reads=LISTS, writes=())
def is_less(one: int, other: int) -> int:
    """Quick for what heaps hold: numbers, strings, and tuples that start with different ones."""
    x, y = one, other
    if (
        load(x + layout().object_type) == address(tuple)
        and load(y + layout().object_type) == address(tuple)
        and load(x + layout().var_size)
        and load(y + layout().var_size)
    ):
        x, y = load(x + layout().tuple_items), load(y + layout().tuple_items)
    cls = load(x + layout().object_type)
    if cls == load(y + layout().object_type):
        if cls == address(float):
            first, second = load_float(x + layout().float_value), load_float(y + layout().float_value)
            if abs(first - second) > 0.0:
                return first < second
        elif cls == address(int):
            one_digit = layout().int_one_digit
            left, right = load32(x + layout().int_digits), load32(y + layout().int_digits)
            if _int_size(x) == one_digit and _int_size(y) == one_digit and left != right:
                return left < right
        elif cls == address(str):
            both = layout().str_ascii_mask | layout().str_compact_mask
            left, right = load8(x + layout().str_ascii_data), load8(y + layout().str_ascii_data)
            if (
                load32(x + layout().str_state) & load32(y + layout().str_state) & both == both
                and left != right
            ):
                return left < right
    return compare_plain(one, other, _LESS)


@routine()
def _lead(sequence: int) -> int:
    return load(items_of(sequence)) if load(sequence + layout().var_size) else sequence


@routine()
def _mark(number: int, cls: int) -> int:
    """Ints, or floats, that are equal have the same mark."""
    if cls == address(float):
        return load(number + layout().float_value) << 1 | 1
    return load32(number + layout().int_digits) << 1 | 1


@routine()
def _has_mark(value: int, cls: int) -> int:
    """Zero need not have a digit, and a NaN is for CPython to find."""
    if cls == address(float):
        return load_float(value + layout().float_value) == load_float(value + layout().float_value)
    return c_int.PyObject_IsTrue(value) if cls == address(int) else 0


@routine(reads=LISTS, writes=())
def search(sequence: int, item: int, counting: int) -> int:
    """The first index of an item in a list or a tuple, or else how often it occurs."""
    items, count, cls = items_of(sequence), 0, load(item + layout().object_type)
    # Most items are passed over by their class and a word or two of their first part.
    is_nested = (cls == address(tuple)) | (cls == address(list))
    lead = _lead(item) if is_nested else item
    kind = load(lead + layout().object_type)
    mark = _mark(lead, kind) if _has_mark(lead, kind) else 0
    for index in range(load(sequence + layout().var_size)):
        other = load(items + 8 * index)
        if mark and load(other + layout().object_type) == cls:
            other = _lead(other) if is_nested else other
            if load(other + layout().object_type) == kind and _mark(other, kind) != mark:
                continue
        answer = are_equal(load(items + 8 * index), item)
        if answer == UNDECIDED:
            return UNDECIDED
        if answer and not counting:
            return index
        count += answer
    return count if counting else MISSING


@record
class Hiding(Detour):
    """Holds a list that is in the middle of a change."""


def decided(c: Capture, answer: Node) -> Node:
    c.guard(c.b.op("ne", answer, UNDECIDED), NOT_PLAIN)
    return answer


def hidden_lists(c: Capture) -> list[Node]:
    """Those that CPython would have emptied or changed by now, so that native code must not read them."""
    detours = filter(None, map(detour_of, c.path.callers))
    return [c.build(each.held[0]) for each in detours if isinstance(each, Hiding)]


def visible(c: Capture, node: Node) -> Node:
    for hidden in hidden_lists(c):
        c.guard(c.b.op("ne", node, hidden), "a list that is read while it is sorted or extended")
    return node


def compare_objects(c: Capture, function: Any, x: Value, y: Value) -> Value:
    if hidden_lists(c) and x.python_type is not str:
        raise Unsupported("comparing containers while a list is sorted or extended")
    one = object_of(c, x)
    answer = c.b.call(compare_plain.callee, one, object_of(c, c.concrete(y)), OPERATIONS.index(function))
    return c.boolean(c.b.op("ne", decided(c, answer), 0))


def find_item(c: Capture, sequence: Value, item: Value, *, counting: bool = False) -> Node:
    node = visible(c, c.build(sequence))
    return decided(c, c.b.call(search.callee, node, object_of(c, c.concrete(item)), int(counting)))


def plain_object(c: Capture, value: Value) -> Node:
    node = c.build(value)
    c.checked(c.b.call(is_plain.callee, node, DEEPEST, 0), NOT_PLAIN)
    return node


def hashable_object(c: Capture, value: Value) -> Node:
    node = object_of(c, value)
    c.checked(c.b.call(is_key.callee, node), NOT_PLAIN)
    return node
