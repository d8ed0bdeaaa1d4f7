"""Calls of `functools.partial` objects."""

import functools
import operator
from typing import Any

from bytelift.capture.context import Capture, Result
from bytelift.capture.keywords import keywords_in
from bytelift.capture.operations import callable_of, unpack
from bytelift.capture.rules import rule
from bytelift.capture.values import NO_EXAMPLE, Applied, Object, Value
from bytelift.cpython.memory import WORD, read_words
from bytelift.ir.nodes import CLASSES
from bytelift.ir.types import OBJECT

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
    applied = _applied(c, partial)
    return applied and c.call(applied, args, keywords)
