"""Functions that make functions: `functools.partial`, `itemgetter` and `attrgetter`; and `reduce`."""

import functools
import operator
from collections.abc import Callable, Iterable
from typing import Any, ClassVar

from bytelift.capture.context import Capture, Result
from bytelift.capture.keywords import keywords_in
from bytelift.capture.makers import MAKER
from bytelift.capture.operations import callable_of, unpack
from bytelift.capture.rules import implements, recognizes, rule
from bytelift.capture.values import NO_EXAMPLE, Applied, Known, Made, Object, Table, Tuple, Value
from bytelift.cpython.memory import WORD, read_words
from bytelift.ir.builder import Builder
from bytelift.ir.exits import Recipe
from bytelift.ir.intrinsics import c_word, load
from bytelift.ir.nodes import CLASSES, Node
from bytelift.ir.records import record
from bytelift.ir.routines import routine
from bytelift.ir.types import OBJECT
from bytelift.library.identities import by_identity

_PARTS = ("func", "args", "keywords")
_PLACEHOLDER = type(getattr(functools, "Placeholder", NO_EXAMPLE))


@functools.cache
def _offset(name: str) -> int:
    sample = functools.partial(print, None, end="")
    return WORD * list(read_words(id(sample), functools.partial.__basicsize__ // WORD)).index(
        id(getattr(sample, name))
    )


def _part(c: Capture, partial: Object, example: Any, name: str) -> Value:
    node = c.b.load(OBJECT, partial.node, _offset(name), CLASSES)
    return c.single(c.loaded(node, getattr(example, name), name))


@rule(callable_of, functools.partial)
def _applied(c: Capture, partial: Value) -> Value | None:
    example = partial.example(c)
    if not isinstance(partial, Object) or example is NO_EXAMPLE:
        return None
    function, positional, named = (_part(c, partial, example, name) for name in _PARTS)
    args, keywords = unpack(c, positional), keywords_in(c, named)
    if any(arg.python_type in (_PLACEHOLDER, None) for arg in args):
        return None
    return Applied(function, args, tuple(keywords), tuple(keywords.values()))


@rule(operator.call, functools.partial)
def _call(c: Capture, partial: Value, /, *args: Value, **keywords: Value) -> Result | None:
    applied = partial if isinstance(partial, Partial) else _applied(c, partial)
    return applied and c.call(applied, args, keywords)


@routine(**MAKER)
def call_with_keywords(words: int, count: int) -> int:
    """From a callable that runs no Python code, a tuple and a dict."""
    return c_word.PyObject_Call(load(words), load(words + 8), load(words + 16))


@record
class Partial(Applied):
    python_type: ClassVar[type] = functools.partial

    def recipe(self, b: Builder, made: Made) -> Recipe:
        parts = Tuple((self.function, *self.args)), Table(self.names, self.values)
        return Recipe(call_with_keywords.callee, (b.object(functools.partial), *map(made, parts)))

    def built_as(self, node: Node) -> Value:
        return Object(node, functools.partial)

    def example(self, c: Capture) -> Any:
        function, *args = Tuple((self.function, *self.args)).example(c)
        keywords = Table(self.names, self.values).example(c)
        return functools.partial(function, *args, **keywords) if callable(function) else NO_EXAMPLE


@rule(functools.partial, Value)
def _partial(c: Capture, function: Value, /, *args: Value, **keywords: Value) -> Value | None:
    values = tuple(map(c.shareable, (*args, *keywords.values())))
    if any(value.python_type in (_PLACEHOLDER, None) for value in values):
        return None
    # CPython merges a partial of a partial into one.
    if issubclass(function.python_type or object, functools.partial):
        return None
    if c.truth(c.single(c.apply(callable, function))).constant != 1:
        return None
    return Partial(function, values[: len(args)], tuple(keywords), values[len(args) :])


_GETTERS: dict[type, Any] = {operator.itemgetter: operator.getitem, operator.attrgetter: getattr}


def _keys_of(getter: Any) -> tuple[Any, ...]:
    """Empty unless they are plain, so that compiled code can hold on to the getter."""
    keys: tuple[Any, ...] = getter.__reduce__()[1]
    return keys if all(type(key) in (int, str) for key in keys) else ()


@recognizes(*_GETTERS)
def _recognize_getter(c: Capture, node: Node, cls: type, example: Any) -> Value | None:
    if example is NO_EXAMPLE or not _keys_of(example):
        return None
    return by_identity(c, node, cls, example)


rule(operator.itemgetter, (int, str))(lambda c, *keys: Known(operator.itemgetter(*map(c.known, keys))))
rule(operator.attrgetter, str)(lambda c, name, /: Known(operator.attrgetter(c.known(name))))


@rule(operator.call, tuple(_GETTERS), Value)
def _get(c: Capture, getter: Value, owner: Value, /) -> Result | None:
    def part(key: Any) -> Result:
        steps = key.split(".") if getter.python_type is operator.attrgetter else [key]
        result: Result = owner
        for step in steps:
            result = c.apply(_GETTERS[type(getter.example(c))], c.single(result), c.constant(step))
        return result

    keys = _keys_of(getter.value) if isinstance(getter, Known) else ()
    if len(keys) < 2:
        return part(keys[0]) if keys else None
    owner = c.shareable(owner)
    return Tuple(tuple([c.single(part(key)) for key in keys]))


_NOTHING = object()


@implements(functools.reduce, Value, Value)
def _reduce(function: Callable[[Any, Any], Any], items: Iterable[Any], total: Any = _NOTHING, /) -> Any:
    for item in items:
        total = item if total is _NOTHING else function(total, item)
    if total is _NOTHING:
        raise TypeError
    return total
