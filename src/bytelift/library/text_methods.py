"""Whole strings: their methods, joining, formatting and parsing, mostly by CPython's own functions."""

import operator
from typing import Any

from bytelift.capture.context import Capture
from bytelift.capture.makers import MAKER
from bytelift.capture.operations import joined
from bytelift.capture.rules import rule
from bytelift.capture.values import Object, Scalar, Tuple, Value, literal_text
from bytelift.ir.exits import Recipe
from bytelift.ir.intrinsics import c_word, load, scratch, store8
from bytelift.ir.nodes import Callee
from bytelift.ir.routines import routine
from bytelift.library.evaluation import SOME_TEXT, evaluate
from bytelift.library.slices import as_sequence
from bytelift.library.strings import text_length

_SIMPLE = (str, int, float, bool, type(None))
#: CPython can extend a string in place, so copying one longer than this would lose to it.
_LONGEST_COPY = 2048
_CONCATENATE = Callee("PyUnicode_Concat", **MAKER)
_ZERO, _MINUS = b"0-"
_METHODS = {
    str: "capitalize casefold center format ljust lower lstrip removeprefix removesuffix replace rjust "
    "rstrip strip swapcase title upper zfill",
    int: "count find index rfind rindex",
    bool: "endswith startswith isidentifier istitle",
    list: "rsplit split splitlines",
    tuple: "partition rpartition",
}


def _is_simple(value: Value) -> bool:
    return all(map(_is_simple, value.items)) if isinstance(value, Tuple) else value.python_type in _SIMPLE


def _evaluated(function: Any, result: type, *patterns: Any) -> None:
    @rule(function, *patterns)
    def call(c: Capture, *args: Value) -> Value | None:
        if not all(map(_is_simple, args)):
            return None
        literals = [literal_text(c, arg) for arg in args]
        if result is bool and None not in literals and len(args) == 1 + function.__name__.endswith("with"):
            return c.boolean(function(*literals))
        value = evaluate(c, function, args, result)
        return (
            c.heap_object(value.node, result([SOME_TEXT] * 3))
            if isinstance(value, Object) and result in (list, tuple)
            else value
        )


for _result, _names in _METHODS.items():
    for _name in _names.split():
        _evaluated(getattr(str, _name), _result, str)


@routine(**MAKER)
def make_decimal(words: int, count: int) -> int:
    """The digits are found from the last, on a negative number, since the lowest int has no opposite."""
    end = scratch(24) + 24
    start, rest = end, min(load(words), -load(words))
    while rest or start == end:
        start -= 1
        store8(start, _ZERO - rest % 10)
        rest //= 10
    if load(words) < 0:
        start -= 1
        store8(start, _MINUS)
    return c_word.PyUnicode_FromStringAndSize(start, end - start)


@rule((str, repr, format), Scalar)
def _decimal(c: Capture, number: Scalar, /) -> Value | None:
    if number.kind is not int:
        return None
    return c.heap_object(c.make(Recipe(make_decimal.callee, number.parts)), str(number.example(c)))


rule(str)(lambda c: c.constant(""))
rule((str, format), str)(lambda c, text, /: text)
for _function in (str, repr, ascii, format):
    _evaluated(_function, str, _SIMPLE)
for _spelling in (bin, hex, oct):
    _evaluated(_spelling, str, int)
_evaluated(int, int, str)
_evaluated(operator.mod, str, str, Value)
_evaluated(operator.mul, str, str, int)
_evaluated(operator.mul, str, int, str)


@rule(operator.add, str, str)
def _concatenate(c: Capture, x: Value, y: Value) -> Value:
    c.guard(c.b.op("le", text_length(c, x), _LONGEST_COPY), "adding to a long string")
    return c.heap_object(c.checked(c.b.call(_CONCATENATE, c.build(x), c.build(y))), SOME_TEXT)


@rule(str.join, str, Value)
def _join(c: Capture, separator: Value, parts: Value, /) -> Value:
    return evaluate(c, str.join, (separator, as_sequence(c, parts)), str)


rule(joined)(lambda c, *parts: _join(c, c.constant(""), Tuple(parts)))
