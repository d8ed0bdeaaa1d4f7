"""`map`, `filter` and `next`, for iterators that are consumed on the spot."""

from collections.abc import Callable, Iterator
from typing import Any, ClassVar

from bytelift.capture import calls
from bytelift.capture.context import Capture, Result
from bytelift.capture.makers import make_by_call
from bytelift.capture.rules import rule
from bytelift.capture.state import Unsupported
from bytelift.capture.values import NULL, Iterating, Known, Made, Tuple, Value
from bytelift.ir.builder import Builder
from bytelift.ir.exits import Recipe
from bytelift.ir.records import record
from bytelift.library.iterators import Zip, iterate


@record
class Mapped(Iterating):
    function: Value
    inner: Iterating
    #: The inner iterator zips several together.
    is_zipped: bool = False
    python_type: ClassVar[type] = map

    def recipe(self, b: Builder, made: Made) -> Recipe:
        inners = self.inner.inners if self.is_zipped and isinstance(self.inner, Zip) else (self.inner,)
        return Recipe(make_by_call.callee, (b.object(map), made(self.function), *map(made, inners)))

    def advance(self, c: Capture) -> Result:
        def applied(step: Any) -> Result:
            if not isinstance(step, Tuple):
                return NULL
            item, inner = step.items
            assert isinstance(inner, Iterating)
            rest = Mapped(self.function, inner, self.is_zipped)
            args = item.items if self.is_zipped and isinstance(item, Tuple) else (item,)
            result = calls.inline_library(c, _call, (self.function, Tuple(args)), {})
            assert result is not None
            return c.then(result, lambda value: Tuple((c.shareable(value), rest)))

        return c.then(self.inner.advance(c), applied)

    def likely_length(self, c: Capture) -> int | None:
        return self.inner.likely_length(c)


@record
class Filtered(Iterating):
    function: Value
    inner: Iterating
    python_type: ClassVar[type] = filter

    def recipe(self, b: Builder, made: Made) -> Recipe:
        return Recipe(make_by_call.callee, (b.object(filter), made(self.function), made(self.inner)))

    def advance(self, c: Capture) -> Result:
        result = calls.inline_library(c, _search, (self.function, _Trailed(self.inner)), {})
        assert result is not None
        return c.then(result, lambda found: _found(self.function, found))


@record
class _Trailed(Iterating):
    """Gives each item together with the iterator that follows it, so that a loop can be left and taken up."""

    inner: Iterating

    def advance(self, c: Capture) -> Result:
        return c.then(
            self.inner.advance(c),
            lambda step: step if step is NULL else Tuple((step, _Trailed(step.items[1]))),
        )


def _call(function: Callable[..., Any], args: tuple[Any, ...]) -> Any:
    """As an instruction, a call tells apart the classes of its operands."""
    return function(*args)


def _search(accepts: Callable[[Any], Any] | None, steps: Iterator[tuple[Any, Any]]) -> Any:
    for step in steps:
        if step[0] if accepts is None else accepts(step[0]):
            return step
    return None


def _found(function: Value, step: Any) -> Value:
    return NULL if isinstance(step, Known) else Tuple((step.items[0], Filtered(function, step.items[1])))


@rule(map, Value, Value)
def _map(c: Capture, function: Value, *iterables: Value) -> Value:
    inners = tuple([iterate(c, items) for items in iterables])
    return Mapped(c.shareable(function), Zip(inners, False) if inners[1:] else inners[0], len(inners) > 1)


@rule(filter, Value, Value)
def _filter(c: Capture, function: Value, items: Value, /) -> Value:
    return Filtered(c.shareable(function), iterate(c, items))


@rule(next, Iterating)
def _next(c: Capture, items: Iterating, default: Value | None = None, /) -> Result:
    def first(step: Any) -> Value:
        item: Value | None = default if step is NULL else step.items[0]
        if item is None:
            raise Unsupported("next on an iterator that has ended")
        return item

    return c.then(items.advance(c), first)
