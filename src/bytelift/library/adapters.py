"""The iterators of `itertools` that wrap other iterators, kept as their state."""

import itertools
import operator
from typing import Any

from bytelift.capture.context import Capture, Result
from bytelift.capture.makers import make_by_call
from bytelift.capture.references import lasting
from bytelift.capture.rules import rule
from bytelift.capture.values import NONE, NULL, Iterating, Known, Made, Mutable, Scalar, Tuple, Value, walk
from bytelift.capture.variants import narrowed
from bytelift.ir.builder import Builder
from bytelift.ir.exits import Recipe
from bytelift.ir.nodes import Node
from bytelift.ir.records import record
from bytelift.library.iterators import iterate
from bytelift.library.numbers import as_index

#: Taking an iterator over these early changes nothing.
_INDEXED = (list, tuple, str, range)


def _call(b: Builder, function: Any, *args: Node | Recipe) -> Recipe:
    return Recipe(make_by_call.callee, (b.object(function), *args))


def _step(c: Capture, inner: Value, onward: Any) -> Result:
    """`onward(item, inner)` gives the outcome, unless the inner iterator has ended."""
    assert isinstance(inner, Iterating)
    return c.then(inner.advance(c), lambda step: onward(*step.items) if isinstance(step, Tuple) else NULL)


def _kept(c: Capture, item: Value) -> Value:
    """An item that is held while the inner iterator runs, which may change it."""
    return lasting(c, item) if any(isinstance(part, Mutable) for part in walk(item)) else item


def _after(b: Builder, made: Made, first: Value, inner: Value) -> Recipe:
    return _call(b, itertools.chain, made(Tuple((first,))), made(inner))


@record
class _Count(Iterating):
    number: Value
    step: Value

    def recipe(self, b: Builder, made: Made) -> Recipe:
        return _call(b, itertools.count, made(self.number), made(self.step))

    def advance(self, c: Capture) -> Result:
        return Tuple(
            (self.number, _Count(c.single(c.apply(operator.add, self.number, self.step)), self.step))
        )


@rule(itertools.count)
def _count(c: Capture, start: Value | None = None, step: Value | None = None) -> Value | None:
    numbers = start or c.integer(0), step or c.integer(1)
    return _Count(*numbers) if all(each.python_type in (int, float) for each in numbers) else None


@record
class _Repeat(Iterating):
    item: Value
    left: Node

    def recipe(self, b: Builder, made: Made) -> Recipe:
        return _call(b, itertools.repeat, made(self.item), made(Scalar(int, (self.left,))))

    def advance(self, c: Capture) -> Result:
        rest = _Repeat(self.item, c.b.sub(self.left, 1))
        return c.choose(
            c.b.op("lt", 0, self.left), lambda: Tuple((self.item, rest)), lambda: NULL, protects=False
        )


rule(itertools.repeat, Value, Scalar)(
    lambda c, item, times, /: _Repeat(c.shareable(item), as_index(c, times))
)


@record
class _Head(Iterating):
    inner: Value
    left: Node

    def recipe(self, b: Builder, made: Made) -> Recipe:
        return _call(b, itertools.islice, made(self.inner), made(Scalar(int, (self.left,))))

    def advance(self, c: Capture) -> Result:
        def more() -> Result:
            return _step(
                c, self.inner, lambda item, inner: Tuple((item, _Head(inner, c.b.sub(self.left, 1))))
            )

        return c.choose(c.b.op("lt", 0, self.left), more, lambda: NULL, protects=False)


@rule(itertools.islice, Value, Scalar)
def _head(c: Capture, items: Value, stop: Value, /) -> Value:
    count = as_index(c, stop)
    c.guard(c.b.op("le", 0, count), "a negative count")
    return _Head(iterate(c, items), count)


@record
class _Chain(Iterating):
    inners: tuple[Value, ...]

    def recipe(self, b: Builder, made: Made) -> Recipe:
        return _call(b, itertools.chain, *map(made, self.inners))

    def advance(self, c: Capture) -> Result:
        if not self.inners:
            return NULL
        first, others = self.inners[0], self.inners[1:]

        def onward(step: Value) -> Result:
            if isinstance(step, Tuple):
                return Tuple((step.items[0], _Chain((step.items[1], *others))))
            return _Chain(others).advance(c)

        assert isinstance(first, Iterating)
        return c.then(first.advance(c), onward)


@rule(itertools.chain)
def _chain(c: Capture, *parts: Value) -> Value | None:
    if not all(isinstance(part, Iterating) or part.python_type in _INDEXED for part in parts):
        return None
    return _Chain(tuple([iterate(c, part) for part in parts]))


@record
class _Pairs(Iterating):
    inner: Value
    previous: Value = NULL

    def recipe(self, b: Builder, made: Made) -> Recipe:
        items = made(self.inner) if self.previous is NULL else _after(b, made, self.previous, self.inner)
        return _call(b, itertools.pairwise, items)

    def advance(self, c: Capture) -> Result:
        def onward(item: Value, inner: Value) -> Result:
            item = _kept(c, item)
            rest = _Pairs(inner, item)
            return rest.advance(c) if self.previous is NULL else Tuple((Tuple((self.previous, item)), rest))

        return _step(c, self.inner, onward)


rule(itertools.pairwise, Value)(lambda c, items, /: _Pairs(iterate(c, items)))


@record
class _Totals(Iterating):
    inner: Value
    function: Value
    total: Value = NULL

    def recipe(self, b: Builder, made: Made) -> Recipe:
        if self.total is NULL:
            return _call(b, itertools.accumulate, made(self.inner), made(self.function))
        totals = _call(b, itertools.accumulate, _after(b, made, self.total, self.inner), made(self.function))
        return _call(b, itertools.islice, totals, b.object(1), made(NONE))

    def advance(self, c: Capture) -> Result:
        def onward(item: Value, inner: Value) -> Result:
            def give(total: Value) -> Value:
                total = _kept(c, c.shareable(total))
                return Tuple((total, _Totals(inner, self.function, total)))

            def add(term: Value) -> Result:
                function = Known(operator.add) if self.function is NONE else self.function
                return c.then(c.call(function, (self.total, term)), give)

            return c.then(narrowed(c, item, "term"), give if self.total is NULL else add)

        return _step(c, self.inner, onward)


@rule(itertools.accumulate, Value)
def _accumulate(c: Capture, iterable: Value, func: Value = NONE) -> Value:
    return _Totals(iterate(c, iterable), c.shareable(func))
