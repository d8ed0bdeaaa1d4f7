"""`heapq`. Each operation finds by comparisons alone what CPython would move, and then moves it."""

import heapq

from bytelift.capture.context import Capture, Result
from bytelift.capture.references import SEARCH_DEPTH, dies_quietly
from bytelift.capture.rules import rule
from bytelift.capture.values import Value
from bytelift.cpython.layout import layout
from bytelift.ir.intrinsics import load, store
from bytelift.ir.routines import routine
from bytelift.library.equality import NOT_PLAIN, UNDECIDED, is_less
from bytelift.library.lists import RESIZES, add_to, append_item, list_length, load_item, on_heap, remove_item


@routine(**RESIZES)
def push(heap: int, item: int) -> int:
    items, end = load(heap + layout().list_items), load(heap + layout().var_size)
    place = end
    while place:
        answer = is_less(item, load(items + 8 * (place - 1 >> 1)))
        if answer == UNDECIDED:
            return 0
        if not answer:
            break
        place = place - 1 >> 1
    if not append_item(heap, item):
        return 0
    items = load(heap + layout().list_items)
    while end != place:
        store(items + 8 * end, load(items + 8 * (end - 1 >> 1)))
        end = end - 1 >> 1
    store(items + 8 * place, item)
    return 1


@routine(**RESIZES)
def pop(heap: int) -> int:
    """The smaller children move up as far as a leaf, and the last item rises from there."""
    items, end = load(heap + layout().list_items), load(heap + layout().var_size) - 1
    moving, place = load(items + 8 * end), 0
    if not dies_quietly(load(items), SEARCH_DEPTH):
        return 0
    while place < end >> 1:
        place = 2 * place + 1
        if place + 1 < end:
            answer = is_less(load(items + 8 * place), load(items + 8 * place + 8))
            if answer == UNDECIDED:
                return 0
            place += 1 - answer
    while place:
        answer = is_less(moving, load(items + 8 * place))
        if answer == UNDECIDED:
            return 0
        if not answer:
            break
        place = place - 1 >> 1
    while place >= 0:
        displaced = load(items + 8 * place)
        store(items + 8 * place, moving)
        moving, place = displaced, place - 1 >> 1
    store(items + 8 * end, moving)
    remove_item(heap, end)
    return 1


rule(heapq.heappush, list, Value)(
    lambda c, heap, item, /: add_to(c, push, on_heap(c, heap), item, failure=NOT_PLAIN)
)


@rule(heapq.heappop, list)
def _pop(c: Capture, target: Value, /) -> Result:
    heap = on_heap(c, target)
    c.guard(c.b.op("ne", list_length(c, heap), 0), "an empty heap")

    def remove(smallest: Value) -> Value:
        with c.effect():
            c.checked(c.b.call(pop.callee, heap.node), NOT_PLAIN)
        return smallest

    return c.then(load_item(c, heap, c.b.const(0)), remove)
