"""Iterators that give tuples and run no Python code: products, permutations, combinations, and `zip(*rows)`.

CPython's own object does the stepping.
"""

import gc
import itertools
from functools import partial
from typing import Any

from bytelift.capture.context import Capture, Result
from bytelift.capture.operations import spread, stepping
from bytelift.capture.recursion import take_reference
from bytelift.capture.rules import rule
from bytelift.capture.values import (
    NO_EXAMPLE,
    NULL,
    Iterating,
    Known,
    Made,
    Object,
    Table,
    Tuple,
    Value,
    walk,
)
from bytelift.cpython.layout import layout
from bytelift.ir.builder import Builder
from bytelift.ir.intrinsics import address, c_word, load, retain
from bytelift.ir.nodes import ALLOCATOR, LISTS, Node
from bytelift.ir.records import record
from bytelift.ir.routines import routine
from bytelift.library.cursors import CURSORS
from bytelift.library.equality import hidden_lists, items_of
from bytelift.library.lists import item_example
from bytelift.library.numbers import as_index
from bytelift.library.partials import call_with_keywords
from bytelift.library.slices import as_sequence

_SELECTIONS = (itertools.permutations, itertools.combinations, itertools.combinations_with_replacement)
#: `zip` of no more rows than this is worth unrolling, and an example of a tuple has no more items.
_FEW_ROWS, _LONGEST_EXAMPLE = 4, 32


@routine(reads=CURSORS, writes=(CURSORS, ALLOCATOR))
def next_or_none(iterator: int) -> int:
    """A new reference, or 0 if it failed."""
    item: int = c_word.PyIter_Next(iterator)
    if item or c_word.PyErr_Occurred():
        return item
    retain(address(None))
    return address(None)


@record
class _Stream(Iterating):
    iterator: Object
    #: Nothing else refers to it.
    is_private: bool

    def recipe(self, b: Builder, made: Made) -> Node:
        return self.iterator.node

    def advance(self, c: Capture) -> Result:
        b, path = c.b, c.path
        example = c.stored.get((id(self.iterator.example(c)), "item"), NO_EXAMPLE)
        if self._is_discarded(c):
            path.latest = path.rollback
            with c.unobserved():
                item = self._take(c)
        else:
            item = self._take(c)
        got = Object(item, tuple) if example is NO_EXAMPLE else c.heap_object(item, example)
        return c.choose(b.op("ne", item, b.object(None)), lambda: Tuple((got, self)), lambda: NULL)

    def _take(self, c: Capture) -> Node:
        with c.effect():
            word = c.checked(c.b.call(next_or_none.callee, self.iterator.node))
        return c.b.call(take_reference.callee, word)

    def _is_discarded(self, c: Capture) -> bool:
        """Whether going back leads to before it was made."""
        rollback = c.path.rollback
        if not (self.is_private and rollback and c.frame.activation.atomic):
            return False
        held = walk(
            tuple(each for frame in rollback.frames for each in (*frame.stack, *frame.variables.values()))
        )
        return not any(isinstance(each, _Stream) and each.iterator.cls is self.iterator.cls for each in held)


def _made(c: Capture, cls: Any, args: Value, keywords: dict[str, Value], item: list[Any]) -> Value:
    node = c.b.call_words(
        call_with_keywords.callee, c.b.object(cls), c.build(args), c.build(Table.of(keywords))
    )
    example = cls((), 0) if cls in _SELECTIONS else cls()
    c.stored[id(example), "item"] = tuple(item)
    return _Stream(c.heap_object(c.checked(node, f"{cls.__name__} raised an error"), example), True)


def _count(c: Capture, value: Value) -> tuple[Value, int]:
    """A number of items, and a guess of it."""
    node = as_index(c, value)
    return c.integer(node), min(node.hint or 1, _LONGEST_EXAMPLE)


def _selection(cls: Any, c: Capture, iterable: Value, r: Value | None = None) -> Value:
    pool = as_sequence(c, iterable)
    count, guess = _count(c, r) if r and r.python_type is not type(None) else (None, _FEW_ROWS)
    return _made(c, cls, Tuple((pool, count) if count else (pool,)), {}, [item_example(c, pool)] * guess)


for _class in _SELECTIONS:
    rule(_class, Value)(partial(_selection, _class))


@rule(itertools.product)
def _product(c: Capture, *iterables: Value, repeat: Value | None = None) -> Value:
    pools = tuple([as_sequence(c, each) for each in iterables])
    count, guess = _count(c, repeat or c.integer(1))
    return _made(
        c,
        itertools.product,
        Tuple(pools),
        {"repeat": count},
        [item_example(c, pool) for pool in pools] * guess,
    )


@rule((iter, stepping), (itertools.product, *_SELECTIONS))
def _step_through(c: Capture, iterator: Value, /) -> Value | None:
    if not isinstance(iterator, Object):
        return None
    example = iterator.example(c)
    # It keeps its pools, and then the tuple that it gave last.
    held = [each for each in gc.get_referents(example) if type(each) is tuple]
    if len(held) > 1:
        c.stored.setdefault((id(example), "item"), (*held[-1][:_LONGEST_EXAMPLE],))
    return _Stream(iterator, False)


@routine(reads=LISTS, writes=())
def are_rows(sequence: int) -> int:
    items = items_of(sequence)
    for place in range(items, items + 8 * load(sequence + layout().var_size), 8):
        cls = load(load(place) + layout().object_type)
        if cls != address(list) and cls != address(tuple) and cls != address(str):
            return 0
    return 1


@rule(spread, Known, (list, tuple))
def _columns(c: Capture, function: Known, rows: Value) -> Value | None:
    example = rows.example(c)
    if function.value is not zip or not isinstance(rows, Object) or example is NO_EXAMPLE or hidden_lists(c):
        return None
    row = item_example(c, rows)
    is_few = as_index(c, c.single(c.apply(len, rows))).hint in range(2, _FEW_ROWS + 1) and c.may_bet("length")
    if is_few or type(row) not in (list, tuple, str):
        return None
    c.checked(c.b.call(are_rows.callee, rows.node), "zip of something other than lists, tuples and strings")
    first = row[0] if row else c.stored.get((id(row), "item"), NO_EXAMPLE)
    return _made(c, zip, c.single(c.apply(tuple, rows)), {}, [first] * _FEW_ROWS)
