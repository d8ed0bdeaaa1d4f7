"""`heapq`. Each operation finds by comparisons alone what CPython would move, and then moves it."""

import heapq
from types import FunctionType
from typing import Any

from bytelift.capture import calls
from bytelift.capture.context import Capture, Result
from bytelift.capture.references import NOISY_DEATH, SEARCH_DEPTH, dies_quietly, object_of
from bytelift.capture.rules import rule
from bytelift.capture.values import Scalar, Value, class_of
from bytelift.capture.variants import guesses_for
from bytelift.cpython.layout import layout
from bytelift.ir.intrinsics import load, store
from bytelift.ir.nodes import LISTS, Node
from bytelift.ir.routines import routine
from bytelift.library.equality import UNDECIDED, decided, is_less, plain_object
from bytelift.library.evaluation import perform
from bytelift.library.identities import class_attribute
from bytelift.library.lists import RESIZES, add_to, append_item, list_length, load_item, on_heap, remove_item
from bytelift.library.numbers import as_index
from bytelift.library.sorting import reorder


@routine(**RESIZES)
def insert_at(heap: int, item: int, place: int) -> int:
    """What lies between that place and a new leaf moves down."""
    end = load(heap + layout().var_size)
    if not append_item(heap, item):
        return 0
    items = load(heap + layout().list_items)
    while end != place:
        store(items + 8 * end, load(items + 8 * (end - 1 >> 1)))
        end = end - 1 >> 1
    store(items + 8 * place, item)
    return 1


@routine(**RESIZES)
def remove_top(heap: int, place: int) -> int:
    """The last item goes to that place, and what lies above it moves up."""
    items, end = load(heap + layout().list_items), load(heap + layout().var_size) - 1
    moving = load(items + 8 * end)
    if not dies_quietly(load(items), SEARCH_DEPTH):
        return 0
    while place >= 0:
        displaced = load(items + 8 * place)
        store(items + 8 * place, moving)
        moving, place = displaced, place - 1 >> 1
    store(items + 8 * end, moving)
    remove_item(heap, end)
    return 1


@routine(reads=LISTS, writes=())
def rise(heap: int, item: int, place: int) -> int:
    """How far up an item goes from a place, or UNDECIDED."""
    items = load(heap + layout().list_items)
    while place:
        answer = is_less(item, load(items + 8 * (place - 1 >> 1)))
        if answer != 1:
            return UNDECIDED if answer else place
        place = place - 1 >> 1
    return 0


@routine(reads=LISTS, writes=())
def sink(heap: int) -> int:
    """The smaller children move up as far as a leaf, and the last item rises from there."""
    items, end, place = load(heap + layout().list_items), load(heap + layout().var_size) - 1, 0
    while place < end >> 1:
        place = 2 * place + 1
        if place + 1 < end:
            answer = is_less(load(items + 8 * place), load(items + 8 * place + 8))
            if answer == UNDECIDED:
                return UNDECIDED
            place += 1 - answer
    while place:
        answer = is_less(load(items + 8 * end), load(items + 8 * place))
        if answer != 1:
            return UNDECIDED if answer else place
        place = place - 1 >> 1
    return 0


# The same two searches, for items with a `__lt__` of their own.


def _rise(heap: list[Any], item: Any, place: int) -> int:
    while place and item < heap[place - 1 >> 1]:
        place = place - 1 >> 1
    return place


def _sink(heap: list[Any]) -> int:
    end, place = len(heap) - 1, 0
    while place < end >> 1:
        place = 2 * place + 1
        if place + 1 < end and not heap[place] < heap[place + 1]:
            place += 1
    while place and heap[end] < heap[place]:
        place = place - 1 >> 1
    return place


def _place(c: Capture, item: Value, search: Any, by_methods: Any, *args: Value) -> Node:
    if not any(type(class_attribute(class_of(x), "__lt__")) is FunctionType for x in guesses_for(c, item)):
        operands = (
            arg.node if index == 2 and isinstance(arg, Scalar) else object_of(c, arg)
            for index, arg in enumerate(args)
        )
        return decided(c, c.b.call(search.callee, *operands))
    return as_index(c, c.single(calls.inline_library(c, by_methods, args, {}) or []))


@rule(heapq.heappush, list, Value)
def _push(c: Capture, target: Value, item: Value, /) -> Value:
    heap, item = on_heap(c, target), c.shareable(item)
    place = _place(c, item, rise, _rise, heap, item, c.integer(list_length(c, heap)))
    return add_to(c, insert_at, heap, item, place)


@rule(heapq.heappop, list)
def _pop(c: Capture, target: Value, /) -> Result:
    heap = on_heap(c, target)
    c.guard(c.b.op("ne", list_length(c, heap), 0), "an empty heap")

    def remove(smallest: Value) -> Value:
        place = _place(c, smallest, sink, _sink, heap)
        with c.effect():
            c.checked(c.b.call(remove_top.callee, heap.node, place), NOISY_DEATH)
        return smallest

    return c.then(load_item(c, heap, c.b.const(0)), remove)


@rule(heapq.heapify, list)
def _heapify(c: Capture, target: Value, /) -> Value:
    """On a copy, which a comparison that fails may leave in disorder."""
    heap = on_heap(c, target)
    copy = on_heap(c, c.single(c.apply(list, heap)))
    plain_object(c, copy)
    with c.unobserved():
        perform(c, heapq.heapify, copy)
    return reorder(c, heap, copy)
