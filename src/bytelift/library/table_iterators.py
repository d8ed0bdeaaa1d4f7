"""Iteration over dicts, their views, and sets."""

import operator
from collections import deque
from dataclasses import replace
from typing import Any

from bytelift.capture.context import Capture, Result
from bytelift.capture.entries import ANY_KEYS, DICT_KEYS, SHARED_KEYS
from bytelift.capture.makers import MAKER, make_by_call
from bytelift.capture.region import adopt
from bytelift.capture.rules import rule
from bytelift.capture.values import NULL, Iterating, Made, Object, Tuple, Value
from bytelift.cpython.containers import containers
from bytelift.cpython.layout import layout
from bytelift.ir.builder import Builder
from bytelift.ir.exits import Recipe
from bytelift.ir.intrinsics import c_word, load, load8, store
from bytelift.ir.nodes import DICTS, Node
from bytelift.ir.records import record
from bytelift.ir.routines import routine
from bytelift.ir.types import I8, I64, OBJECT
from bytelift.library.dicts import DICT, as_table, dict_size, entry_example
from bytelift.library.iterators import claim, field, held_by
from bytelift.library.keys import SETS
from bytelift.library.sets import SET, member_example, set_size
from bytelift.library.slices import as_sequence, like

_VIEWS = (dict.keys, dict.values, dict.items)
_VIEW_TYPES: dict[Any, type] = {view: type(view({})) for view in _VIEWS}
#: By the class of an iterator, the view that it is for. A set has none.
_ITERATORS: dict[type, Any] = {type(iter(view({}))): view for view in _VIEWS} | {type(iter(set())): None}
_CHANGED = "a dict or a set that changes during iteration"


@record
class View(Value):
    table: Object
    view: Any

    @property
    def python_type(self) -> type:
        return _VIEW_TYPES[self.view]

    def recipe(self, b: Builder, made: Made) -> Recipe:
        return Recipe(make_by_call.callee, (b.object(self.view), made(self.table)))

    def built_as(self, node: Node) -> Value:
        return Object(node, self.python_type)


@routine(**MAKER)
def make_table_iterator(words: int, count: int) -> int:
    """From a view or a set, the size, the position, the items left, and the offset of that last field."""
    iterator = c_word.PyObject_GetIter(load(words))
    if iterator:
        store(iterator + containers().dict_iterator + 8, load(words + 8))
        store(iterator + containers().dict_iterator + 16, load(words + 16))
        store(iterator + load(words + 32), load(words + 24))
    return iterator


@routine(reads=DICT_KEYS, writes=())
def next_entry(table: int, position: int) -> int:
    """The first position from this one on that is in use, or -1."""
    keys = load(table + layout().dict_keys)
    size = 24 if load8(keys + layout().keys_kind) == ANY_KEYS else 16
    values = keys + layout().keys_indices + (1 << load8(keys + layout().keys_log2_index_bytes)) + size - 8
    for index in range(position, load(keys + layout().keys_entry_count)):
        if load(values + size * index):
            return index
    return -1


@routine(reads=SETS, writes=())
def next_member(table: int, position: int) -> int:
    entries = load(table + containers().set_table)
    for index in range(position, load(table + containers().set_mask) + 1):
        if load(entries + 16 * index) and load(entries + 16 * index + 8) != -1:
            return index
    return -1


def _left_offset(view: Any) -> int:
    return containers().dict_iterator + (32 if view else 24)


@record
class TableIterator(Iterating):
    table: Object
    view: Any
    size: Node
    position: Node
    left: Node

    def recipe(self, b: Builder, made: Made) -> Recipe:
        source = View(self.table, self.view).recipe(b, made) if self.view else made(self.table)
        state = (self.size, self.position, self.left, b.const(_left_offset(self.view)))
        return Recipe(make_table_iterator.callee, (source, *state))

    def advance(self, c: Capture) -> Result:
        b, table = c.b, self.table
        c.guard(b.op("eq", (dict_size if self.view else set_size)(c, table), self.size), _CHANGED)
        if self.view:
            c.guard(b.op("ne", _kind(c, table), SHARED_KEYS), "iteration on the `__dict__` of an instance")
        index = b.call((next_entry if self.view else next_member).callee, table.node, self.position)

        def step() -> Result:
            c.guard(b.op("ne", self.left, 0), _CHANGED)
            rest = replace(self, position=b.add(index, 1), left=b.sub(self.left, 1))
            item = _entry(c, table, self.view, index) if self.view else _member(c, table, index)
            return c.then(item, lambda got: Tuple((got, rest)))

        return c.choose(b.op("le", 0, index), step, lambda: NULL)


def _keys(c: Capture, table: Object) -> Node:
    return c.b.load(I64, table.node, layout().dict_keys, DICT_KEYS)


def _kind(c: Capture, table: Object) -> Node:
    return c.b.load(I8, _keys(c, table), layout().keys_kind, DICT_KEYS, table.node)


def _entry(c: Capture, table: Object, view: Any, index: Node) -> Result:
    b, keys = c.b, _keys(c, table)
    log_bytes = b.convert(
        "zext", b.load(I8, keys, layout().keys_log2_index_bytes, DICT_KEYS, table.node), I64
    )
    size = b.select(b.op("eq", _kind(c, table), ANY_KEYS), 24, 16)
    end = b.add(
        b.add(b.op("shl", b.const(1), log_bytes), layout().keys_indices), b.mul(b.add(index, 1), size)
    )

    def part(name: str, back: int, memory: str) -> Result:
        node = b.load(OBJECT, keys, b.sub(end, back), memory, table.node)
        return c.loaded(node, entry_example(c, table, name), name)

    if view is dict.values:
        return part("any value", 8, DICTS)
    key = part("any key", 16, DICT_KEYS)
    if view is dict.keys:
        return key
    return c.then(key, lambda first: c.then(part("any value", 8, DICTS), lambda last: Tuple((first, last))))


def _member(c: Capture, table: Object, index: Node) -> Result:
    entries = c.b.load(I64, table.node, containers().set_table, SETS)
    return c.loaded(c.b.load(OBJECT, entries, c.b.mul(index, 16), SETS, table.node), member_example(c, table))


def _iterate(c: Capture, table: Object, view: Any) -> Value:
    size = (dict_size if view else set_size)(c, table)
    return TableIterator(table, view, size, c.b.const(0), size)


for _view in _VIEWS:
    rule(_view, DICT)(lambda c, table, *, view=_view: View(as_table(c, table), view))
rule(iter, DICT)(lambda c, table: _iterate(c, as_table(c, table), dict.keys))
rule(iter, SET)(lambda c, table: _iterate(c, table, None))
rule(iter, View)(lambda c, view: _iterate(c, view.table, view.view))


@rule(list, (View, *DICT, *SET))
def _list(c: Capture, source: Value, /) -> Value:
    if isinstance(source, Object) and source.cls in SET:
        item = member_example(c, source)
    else:
        view = source if isinstance(source, View) else View(as_table(c, source), dict.keys)
        pair = tuple(entry_example(c, view.table, part) for part in ("any key", "any value"))
        item = pair if view.view is dict.items else pair[view.view is dict.values]
    return like(c, c.b.call_words(make_by_call.callee, c.b.object(list), c.build(source)), list, item)


rule(list, (deque, str))(lambda c, source, /: c.apply(list, c.single(c.apply(iter, source))))
rule(tuple, (View, deque, str, *DICT, *SET))(lambda c, source, /: c.apply(tuple, as_sequence(c, source)))


@rule(len, View)
def _length(c: Capture, view: View) -> Result:
    return c.apply(len, view.table)


@rule(operator.contains, View, Value)
def _contains(c: Capture, view: View, key: Value) -> Result | None:
    return c.apply(operator.contains, view.table, key) if view.view is dict.keys else None


@rule(adopt, tuple(_ITERATORS))
def _adopt(c: Capture, iterator: Object) -> Value | None:
    start = containers().dict_iterator
    table = held_by(c, iterator, start) if claim(c, iterator) else None
    assert iterator.cls
    view = _ITERATORS[iterator.cls]
    if not isinstance(table, Object) or table.cls not in (DICT if view else SET):
        return None
    size, position, left = (field(c, iterator, at) for at in (start + 8, start + 16, _left_offset(view)))
    return TableIterator(table, view, size, position, left)
