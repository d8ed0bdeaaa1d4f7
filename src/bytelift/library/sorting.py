"""`sorted` and `list.sort`. The keys are computed natively, and so is the order if they are numbers, or few.

A stable sort has only one result, whatever its method. Other keys are sorted by CPython, on a copy.
"""

import functools
import math
from collections.abc import Callable
from typing import Any

from bytelift.capture import calls
from bytelift.capture.context import Capture
from bytelift.capture.detours import through
from bytelift.capture.rules import rule
from bytelift.capture.values import NONE, Known, Object, Table, Tuple, Value
from bytelift.cpython.layout import layout
from bytelift.ir.intrinsics import address, c_word, load, load_float, scratch, store, store_float
from bytelift.ir.nodes import LISTS, Node
from bytelift.ir.routines import routine
from bytelift.library.equality import UNDECIDED, Hiding, is_less, items_of, plain_object
from bytelift.library.evaluation import evaluate
from bytelift.library.integers import read_int
from bytelift.library.lists import RESIZES, on_heap
from bytelift.library.numbers import as_index
from bytelift.library.partials import Partial, call_with_keywords

_EXACT = 1 << 53
#: A pair is a key, as a double, and its item.
_PAIR = 16
_SHORT_RUN = 4 * _PAIR
_FEW = 16


@routine()
def _read_pairs(pairs: int, items: int, keys: int, count: int, sign: float) -> int:
    """How many keys are less than the one before, or -1 unless all are numbers."""
    descents, previous = 0, -math.inf
    for index in range(count):
        key, number = load(keys + 8 * index), 0.0
        if load(key + layout().object_type) == address(float):
            number = sign * load_float(key + layout().float_value)
        elif load(key + layout().object_type) == address(int) and read_int(key) > -_EXACT:
            number = sign * float(read_int(key))
            if abs(number) >= 2.0**53:
                return -1
        else:
            return -1
        if number != number:
            return -1
        descents, previous = descents + int(number < previous), number
        store_float(pairs + _PAIR * index, number)
        store(pairs + _PAIR * index + 8, load(items + 8 * index))
    return descents


@routine()
def _insert_in_runs(pairs: int, size: int) -> None:
    for place in range(pairs + _PAIR, pairs + size, _PAIR):
        first, key, item, hole = (
            place - (place - pairs) % _SHORT_RUN,
            load_float(place),
            load(place + 8),
            place,
        )
        while hole > first and key < load_float(hole - _PAIR):
            store(hole, load(hole - _PAIR))
            store(hole + 8, load(hole - 8))
            hole -= _PAIR
        store_float(hole, key)
        store(hole + 8, item)


@routine()
def _merge(start: int, middle: int, end: int, spare: int) -> None:
    """What is in place already stays, so a list that is nearly in order takes little time."""
    while load_float(start) <= load_float(middle):
        start += _PAIR
    c_word.memcpy(spare, start, middle - start)
    target, left, right, last = start, spare, middle, spare + middle - start
    while left < last and right < end:
        # Arithmetic in place of a branch, which random keys would make the processor guess wrong.
        overtakes = -int(load_float(right) < load_float(left))
        source = left + (right - left & overtakes)
        store(target, load(source))
        store(target + 8, load(source + 8))
        target, left, right = target + _PAIR, left + (_PAIR & ~overtakes), right + (_PAIR & overtakes)
    c_word.memcpy(target, left, last - left)


@routine()
def _sort_pairs(pairs: int, size: int, spare: int) -> None:
    _insert_in_runs(pairs, size)
    run = _SHORT_RUN
    while run < size:
        middle = pairs + run
        while middle < pairs + size:
            if load_float(middle) < load_float(middle - _PAIR):
                _merge(middle - run, middle, min(middle + run, pairs + size), spare)
            middle += 2 * run
        run *= 2


@routine(reads=LISTS, writes=(LISTS,))
def sort_by_numbers(target: int, keys: int, descending: int) -> int:
    """False if it has left the list as it was."""
    count, items = load(target + layout().var_size), items_of(target)
    pairs = c_word.PyMem_Malloc(2 * _PAIR * count) if count > _FEW else scratch(2 * _PAIR * _FEW)
    if not pairs:
        return 0
    descents = _read_pairs(pairs, items, items_of(keys), count, float(-1 if descending else 1))
    if descents == count - 1:
        for index in range(count):
            store(items + 8 * index, load(pairs + _PAIR * (descents - index) + 8))
    elif descents > 0:
        _sort_pairs(pairs, _PAIR * count, pairs + _PAIR * count)
        for index in range(count):
            store(items + 8 * index, load(pairs + _PAIR * index + 8))
    if count > _FEW:
        c_word.PyMem_Free(pairs)
    return descents >= 0


@routine(reads=LISTS, writes=(LISTS,))
def sort_natively(target: int, keys: int, descending: int) -> int:
    """As `sort_by_numbers`. A few keys of other kinds take less time to sort than to hand to CPython."""
    count, pairs = load(target + layout().var_size), scratch(_PAIR * _FEW)
    if sort_by_numbers(target, keys, descending):
        return 1
    if count > _FEW:
        return 0
    for index in range(count):
        key, hole = load(items_of(keys) + 8 * index), pairs + _PAIR * index
        while hole > pairs:
            earlier = load(hole - _PAIR)
            overtakes = is_less(earlier, key) if descending else is_less(key, earlier)
            if overtakes == UNDECIDED:
                return 0
            if not overtakes:
                break
            store(hole, earlier)
            store(hole + 8, load(hole - 8))
            hole -= _PAIR
        store(hole, key)
        store(hole + 8, load(items_of(target) + 8 * index))
    for index in range(count):
        store(items_of(target) + 8 * index, load(pairs + _PAIR * index + 8))
    return 1


@routine(**RESIZES)
def take_order(target: int, source: int) -> None:
    """The two lists hold the same objects."""
    c_word.memcpy(items_of(target), items_of(source), 8 * load(target + layout().var_size))


def reorder(c: Capture, items: Object, ordered: Object) -> Value:
    with c.effect():
        c.b.call(take_order.callee, items.node, ordered.node)
    return NONE


def _is_descending(c: Capture, reverse: Value | None) -> Node:
    flag = c.b.const(0) if reverse is None else as_index(c, reverse)
    c.guard(c.b.op("ule", flag, 1), "a `reverse` that is neither true nor false")
    return flag


def _keys(items: list[Any], key: Callable[[Any], Any]) -> list[Any]:
    return list(map(key, items))


def _in_order(c: Capture, items: Object, key: Value, reverse: Value | None) -> Value:
    """Sorts a list that nothing else has seen, or gives a sorted copy of it."""
    descending, keys = _is_descending(c, reverse), items
    if key is not NONE:
        keys = on_heap(c, c.single(calls.inline_library(c, _keys, (items, c.shareable(key)), {}) or []))

    def by_cpython() -> Value:
        options: dict[str, Value] = {"reverse": c.boolean(c.b.op("ne", descending, 0))}
        plain_object(c, keys)
        if key is not NONE:
            # CPython asks for the keys in order, and `next` takes the item for a default.
            options["key"] = Partial(Known(next), (evaluate(c, iter, (keys,), type(iter([]))),), (), ())
        node = c.b.call_words(
            call_with_keywords.callee,
            c.b.object(sorted),
            c.build(Tuple((items,))),
            c.build(Table.of(options)),
        )
        return c.heap_object(c.checked(node, "items that have no order"), items.example(c))

    # An exit may hand the list over as the items that are still to be sorted. In order, they give the same.
    is_done = c.b.call(sort_natively.callee, items.node, keys.node, descending)
    return c.single(c.choose(c.b.op("ne", is_done, 0), lambda: items, by_cpython))


@rule(sorted, Value)
def _sorted(c: Capture, iterable: Value, /, *, key: Value = NONE, reverse: Value | None = None) -> Value:
    return _in_order(c, on_heap(c, c.single(c.apply(list, iterable))), key, reverse)


@rule(list.sort, list)
def _sort(c: Capture, target: Value, /, *, key: Value = NONE, reverse: Value | None = None) -> Value:
    items = on_heap(c, target)

    def by_a_copy() -> Value:
        copy = on_heap(c, c.single(c.apply(list, items)))
        in_order = functools.partial(_in_order, c, copy, key, reverse)
        return reorder(c, items, on_heap(c, c.single(through(c, Hiding(held=(items,)), in_order))))

    def done() -> Value:
        with c.effect():
            return NONE

    if key is not NONE:
        return by_a_copy()
    descending = _is_descending(c, reverse)
    c.settle()
    is_done = c.b.call(sort_natively.callee, items.node, items.node, descending)
    return c.single(c.choose(c.b.op("ne", is_done, 0), done, by_a_copy))
