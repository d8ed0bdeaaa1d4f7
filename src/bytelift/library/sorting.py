"""`sorted` and `list.sort`. The keys are computed natively, and so is the order if they are all numbers.

A stable sort has only one result, whatever its method. Other keys are sorted by CPython, on a copy.
"""

import functools
from collections.abc import Callable
from typing import Any

from bytelift.capture import calls
from bytelift.capture.context import Capture
from bytelift.capture.detours import through
from bytelift.capture.rules import rule
from bytelift.capture.values import NONE, Known, Object, Table, Tuple, Value
from bytelift.cpython.layout import layout
from bytelift.ir.intrinsics import address, c_word, load, load_float, store, store_float
from bytelift.ir.nodes import LISTS
from bytelift.ir.routines import routine
from bytelift.library.equality import Hiding, items_of, plain_object
from bytelift.library.evaluation import evaluate
from bytelift.library.integers import read_int
from bytelift.library.lists import RESIZES, on_heap
from bytelift.library.numbers import as_index
from bytelift.library.partials import Partial, call_with_keywords

_EXACT = 1 << 53
#: A pair is a key, as a double, and its item.
_PAIR = 16
_SHORT_RUN = 4 * _PAIR


@routine()
def _read_pairs(pairs: int, items: int, keys: int, count: int, sign: float) -> int:
    """False unless all keys are numbers, or if they are so nearly in order that CPython is faster."""
    descents, previous = 0, 0.0
    for index in range(count):
        key, number = load(keys + 8 * index), 0.0
        if load(key + layout().object_type) == address(float):
            number = sign * load_float(key + layout().float_value)
        elif load(key + layout().object_type) == address(int) and read_int(key) > -_EXACT:
            number = sign * float(read_int(key))
            if abs(number) >= 2.0**53:
                return 0
        else:
            return 0
        if number != number:
            return 0
        descents, previous = descents + int(number < previous), number
        store_float(pairs + _PAIR * index, number)
        store(pairs + _PAIR * index + 8, load(items + 8 * index))
    return min(descents, count - descents) >= count >> 6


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
def _merge(target: int, left: int, middle: int, end: int) -> None:
    right = middle
    while left < middle and right < end:
        # Arithmetic in place of a branch, which random keys would make the processor guess wrong.
        overtakes = -int(load_float(right) < load_float(left))
        source = left + (right - left & overtakes)
        store(target, load(source))
        store(target + 8, load(source + 8))
        target, left, right = target + _PAIR, left + (_PAIR & ~overtakes), right + (_PAIR & overtakes)
    rest = left if left < middle else right
    c_word.memcpy(target, rest, middle - left + end - right)


@routine(reads=LISTS, writes=(LISTS,))
def sort_by_numbers(target: int, keys: int, descending: int) -> int:
    """False if it has left the list as it was."""
    count, items = load(target + layout().var_size), items_of(target)
    size = _PAIR * count
    memory = c_word.PyMem_Malloc(2 * size)
    if not memory:
        return 0
    pairs, spare, run = memory, memory + size, _SHORT_RUN
    is_suitable = _read_pairs(pairs, items, items_of(keys), count, float(-1 if descending else 1))
    if is_suitable:
        _insert_in_runs(pairs, size)
        while run < size:
            start = 0
            while start < size:
                middle, end = min(start + run, size), min(start + 2 * run, size)
                _merge(spare + start, pairs + start, pairs + middle, pairs + end)
                start = end
            pairs, spare, run = spare, pairs, 2 * run
        for index in range(count):
            store(items + 8 * index, load(pairs + _PAIR * index + 8))
    c_word.PyMem_Free(memory)
    return is_suitable


@routine(**RESIZES)
def take_order(target: int, source: int) -> None:
    """The two lists hold the same objects."""
    c_word.memcpy(items_of(target), items_of(source), 8 * load(target + layout().var_size))


def reorder(c: Capture, items: Object, ordered: Object) -> Value:
    with c.effect():
        c.b.call(take_order.callee, items.node, ordered.node)
    return NONE


def _keys(items: list[Any], key: Callable[[Any], Any]) -> list[Any]:
    return list(map(key, items))


def _in_order(c: Capture, items: Object, key: Value, reverse: Value | None) -> Value:
    """Sorts a list that nothing else has seen, or gives a sorted copy of it."""
    descending, keys = c.b.const(0) if reverse is None else as_index(c, reverse), items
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
    is_done = c.b.call(sort_by_numbers.callee, items.node, keys.node, descending)
    return c.single(c.choose(c.b.op("ne", is_done, 0), lambda: items, by_cpython))


@rule(sorted, Value)
def _sorted(c: Capture, iterable: Value, /, *, key: Value = NONE, reverse: Value | None = None) -> Value:
    return _in_order(c, on_heap(c, c.single(c.apply(list, iterable))), key, reverse)


@rule(list.sort, list)
def _sort(c: Capture, target: Value, /, *, key: Value = NONE, reverse: Value | None = None) -> Value:
    items = on_heap(c, target)
    copy = on_heap(c, c.single(c.apply(list, items)))
    ordered = c.single(through(c, Hiding(held=(items,)), functools.partial(_in_order, c, copy, key, reverse)))
    return reorder(c, items, on_heap(c, ordered))
