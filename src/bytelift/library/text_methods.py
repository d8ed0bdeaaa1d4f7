"""Whole strings: their methods, joining, formatting and parsing, all done by CPython's own functions."""

import operator
from typing import Any

from bytelift.capture.context import Capture
from bytelift.capture.operations import joined
from bytelift.capture.rules import rule
from bytelift.capture.values import Object, Tuple, Value, literal_text
from bytelift.library.evaluation import SOME_TEXT, evaluate
from bytelift.library.slices import as_sequence
from bytelift.library.strings import text_length

_SIMPLE = (str, int, float, bool, type(None))
#: CPython can extend a string in place, so copying one longer than this would lose to it.
_LONGEST_COPY = 2048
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
        if function is str and isinstance(value, Object) and args[0].python_type is int:
            return c.heap_object(value.node, str(args[0].example(c)))
        return (
            c.heap_object(value.node, result([SOME_TEXT] * 3))
            if isinstance(value, Object) and result in (list, tuple)
            else value
        )


for _result, _names in _METHODS.items():
    for _name in _names.split():
        _evaluated(getattr(str, _name), _result, str)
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
    return evaluate(c, operator.add, (x, y), str)


@rule(str.join, str, Value)
def _join(c: Capture, separator: Value, parts: Value, /) -> Value:
    return evaluate(c, str.join, (separator, as_sequence(c, parts)), str)


rule(joined)(lambda c, *parts: _join(c, c.constant(""), Tuple(parts)))
