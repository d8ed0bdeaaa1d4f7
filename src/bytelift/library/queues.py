"""`collections.deque`. Only a change that stays inside a block is made here, and CPython makes the others."""

import operator
from collections import deque
from typing import Any

from bytelift.capture.context import Capture, Result
from bytelift.capture.makers import MAKER
from bytelift.capture.references import NOISY_DEATH, SEARCH_DEPTH, dies_quietly
from bytelift.capture.region import adopt
from bytelift.capture.rules import rule
from bytelift.capture.values import NONE, NULL, Iterating, ListDisplay, Made, Object, Scalar, Tuple, Value
from bytelift.cpython.containers import DEQUE_BLOCK, containers
from bytelift.cpython.layout import layout
from bytelift.ir.builder import Builder
from bytelift.ir.exits import Recipe
from bytelift.ir.intrinsics import address, c_word, load, release, retain, scratch, store
from bytelift.ir.nodes import Node
from bytelift.ir.records import record
from bytelift.ir.routines import routine
from bytelift.ir.types import I64, OBJECT
from bytelift.library.evaluation import clear, evaluate, perform
from bytelift.library.iterators import claim, field, held_by
from bytelift.library.lists import add_to, item_example, item_guesses, note_item
from bytelift.library.numbers import as_index
from bytelift.library.positions import position
from bytelift.library.slices import as_sequence
from bytelift.library.tuples import heap_length

DEQUES = "deques"
_CHANGES: dict[str, Any] = {"reads": DEQUES, "writes": (DEQUES,)}
LEFT, RIGHT = 0, 1
_LAST = DEQUE_BLOCK - 1
_NEXT_BLOCK = 8 + 8 * DEQUE_BLOCK


@routine(reads=DEQUES, writes=())
def place_in_deque(queue: int, index: int) -> int:
    """The address of an item, found from the nearer end."""
    blocks, indexes = queue + containers().deque_blocks, queue + containers().deque_indexes
    behind = load(queue + layout().var_size) - 1 - index
    if index <= behind:
        block, index = load(blocks), index + load(indexes)
        while index > _LAST:
            block, index = load(block + _NEXT_BLOCK), index - DEQUE_BLOCK
    else:
        block, index = load(blocks + 8), load(indexes + 8) - behind
        while index < 0:
            block, index = load(block), index + DEQUE_BLOCK
    return block + 8 + 8 * index


@routine()
def call_method(method: int, queue: int, item: int) -> int:
    words = scratch(16)
    store(words, queue)
    store(words + 8, item)
    result = c_word.PyObject_Vectorcall(method, words, 2 if item else 1, 0)
    release(result)
    return result


@routine(**_CHANGES)
def add_at_end(queue: int, item: int, end: int) -> int:
    length, cursor = load(queue + layout().var_size), queue + containers().deque_indexes + 8 * end
    index, is_full = load(cursor) + 2 * end - 1, length == load(queue + containers().deque_limit)
    if is_full and length:
        dropped = load(place_in_deque(queue, 0 if end else length - 1))
        if not dies_quietly(dropped, SEARCH_DEPTH):
            return 0
    if is_full or index < 0 or index > _LAST:
        return call_method(address(deque.append) if end else address(deque.appendleft), queue, item)
    retain(item)
    store(load(queue + containers().deque_blocks + 8 * end) + 8 + 8 * index, item)
    store(cursor, index)
    store(queue + layout().var_size, length + 1)
    store(queue + containers().deque_state, load(queue + containers().deque_state) + 1)
    return 1


@routine(**_CHANGES)
def remove_at_end(queue: int, end: int) -> int:
    cursor = queue + containers().deque_indexes + 8 * end
    item = load(load(queue + containers().deque_blocks + 8 * end) + 8 + 8 * load(cursor))
    index = load(cursor) + 1 - 2 * end
    if not dies_quietly(item, SEARCH_DEPTH):
        return 0
    if index < 0 or index > _LAST:
        return call_method(address(deque.pop) if end else address(deque.popleft), queue, 0)
    store(cursor, index)
    store(queue + layout().var_size, load(queue + layout().var_size) - 1)
    store(queue + containers().deque_state, load(queue + containers().deque_state) + 1)
    release(item)
    return 1


@rule(deque)
def _deque(c: Capture, iterable: Value | None = None, maxlen: Value = NONE) -> Value | None:
    if maxlen.python_type not in (int, type(None)):
        return None
    source = as_sequence(c, iterable or ListDisplay(()))
    made = evaluate(c, deque, (source, maxlen), deque)
    result = c.heap_object(c.build(made), deque())
    note_item(c, result, item_example(c, source))
    return result


def _length(c: Capture, queue: Object) -> Node:
    return heap_length(c, queue, DEQUES)


def _word(c: Capture, queue: Object, offset: int) -> Node:
    return c.b.load(I64, queue.node, offset, DEQUES)


def _end(c: Capture, queue: Object, end: int) -> tuple[Node, Node]:
    """The block and the index of the item at one end."""
    fields = containers()
    return _word(c, queue, fields.deque_blocks + 8 * end), _word(c, queue, fields.deque_indexes + 8 * end)


def _item(c: Capture, queue: Object, block: Node, index: Node) -> Result:
    node = c.b.load(OBJECT, block, c.b.add(c.b.mul(index, 8), 8), DEQUES, queue.node)
    return c.loaded(node, item_guesses(c, queue))


rule(len, deque)(lambda c, queue, /: c.integer(_length(c, queue)))
rule(bool, deque)(lambda c, queue, /: c.boolean(c.b.op("ne", _length(c, queue), 0)))


@rule(operator.getitem, deque, Scalar)
def _get_item(c: Capture, queue: Object, key: Value) -> Result:
    index = as_index(c, key)
    checked = position(c, index, _length(c, queue))
    if index.constant in (0, -1):
        return _item(c, queue, *_end(c, queue, -index.constant))
    return _item(c, queue, c.b.call(place_in_deque.callee, queue.node, checked), c.b.const(-1))


def _define_end(end: int, append: Any, pop: Any) -> None:
    rule(append, deque, Value)(lambda c, queue, item, /: add_to(c, add_at_end, queue, item, c.b.const(end)))

    @rule(pop, deque)
    def take(c: Capture, queue: Object, /) -> Result:
        def remove(item: Value) -> Value:
            with c.effect():
                c.checked(c.b.call(remove_at_end.callee, queue.node, end), NOISY_DEATH)
            return item

        c.guard(c.b.op("ne", _length(c, queue), 0), "an empty deque")
        return c.then(_item(c, queue, *_end(c, queue, end)), remove)


_define_end(LEFT, deque.appendleft, deque.popleft)
_define_end(RIGHT, deque.append, deque.pop)


@routine(**MAKER)
def make_deque_iterator(words: int, count: int) -> int:
    """From the iterator's fields, in their order."""
    iterator = c_word.PyObject_GetIter(load(words + 16))
    if iterator:
        for offset in range(0, 8 * count, 8):
            store(iterator + containers().deque_iterator + offset, load(words + offset))
    return iterator


@record
class DequeIterator(Iterating):
    block: Node
    index: Node
    queue: Object
    state: Node
    left: Node

    def recipe(self, b: Builder, made: Made) -> Recipe:
        fields = (self.block, self.index, made(self.queue), self.state, self.left)
        return Recipe(make_deque_iterator.callee, fields)

    def advance(self, c: Capture) -> Result:
        b, queue = c.b, self.queue
        c.guard(b.op("eq", _word(c, queue, containers().deque_state), self.state), "a deque has changed")

        def step() -> Result:
            left = b.sub(self.left, 1)
            moves_on = b.all(b.op("eq", self.index, _LAST), b.op("ne", left, 0))
            block = b.select(moves_on, b.load(I64, self.block, _NEXT_BLOCK, DEQUES, queue.node), self.block)
            rest = DequeIterator(block, b.select(moves_on, 0, b.add(self.index, 1)), queue, self.state, left)
            return c.then(_item(c, queue, self.block, self.index), lambda item: Tuple((item, rest)))

        return c.choose(b.op("ne", self.left, 0), step, lambda: NULL)


@rule(iter, deque)
def _iterate(c: Capture, queue: Object, /) -> Value:
    state = _word(c, queue, containers().deque_state)
    return DequeIterator(*_end(c, queue, LEFT), queue, state, _length(c, queue))


@rule(adopt, type(iter(deque[int]())))
def _adopt(c: Capture, iterator: Object) -> Value | None:
    start = containers().deque_iterator
    queue = held_by(c, iterator, start + 16) if claim(c, iterator) else None
    if not isinstance(queue, Object) or queue.cls is not deque:
        return None
    block, index, state, left = (field(c, iterator, start + offset) for offset in (0, 8, 24, 32))
    return DequeIterator(block, index, queue, state, left)


rule(deque.clear, deque)(lambda c, queue, /: clear(c, deque.clear, queue))
rule(deque.rotate, deque)(
    lambda c, queue, steps=None, /: perform(
        c, deque.rotate, queue, c.integer(as_index(c, steps) if steps else 1)
    )
)
