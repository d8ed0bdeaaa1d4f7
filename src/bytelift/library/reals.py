"""Arithmetic on objects that are ints at one time and floats at another, without a path for each."""

import operator
from functools import partial
from typing import Any

from bytelift.capture.context import Capture, Result
from bytelift.capture.makers import MAKER, box_int
from bytelift.capture.rules import rule
from bytelift.capture.values import Object, Value
from bytelift.capture.variants import are_reals, mixed
from bytelift.cpython.layout import layout
from bytelift.ir.intrinsics import address, c_word, load, load_float
from bytelift.ir.nodes import FROZEN
from bytelift.ir.routines import routine
from bytelift.library.integers import SMALL, read_int
from bytelift.library.numbers import COMPARISONS, real

_NO_NUMBER = "something other than a float or a small int"
_NAN = float("nan")
_ADD, _SUBTRACT, _MULTIPLY = range(3)


@routine(reads=FROZEN, writes=())
def as_double(number: int) -> float:
    """NaN for anything but a float or a small int."""
    if load(number + layout().object_type) == address(float):
        return load_float(number + layout().float_value)
    if load(number + layout().object_type) != address(int):
        return _NAN
    value = read_int(number)
    return float(value) if value >= -SMALL and value <= SMALL else _NAN


@routine(**MAKER)
def combine(one: int, other: int, operation: int) -> int:
    x, y = as_double(one), as_double(other)
    if x != x or y != y:
        return 0
    if load(one + layout().object_type) == address(int) and load(other + layout().object_type) == address(
        int
    ):
        i, j = int(x), int(y)
        return box_int(i + j if operation == _ADD else i - j if operation == _SUBTRACT else i * j)
    return c_word.PyFloat_FromDouble(
        x + y if operation == _ADD else x - y if operation == _SUBTRACT else x * y
    )


def _as_float(c: Capture, value: Value) -> Value:
    if not isinstance(value, Object):
        return value
    number = c.b.call(as_double.callee, value.node)
    c.guard(c.b.op("feq", number, number), _NO_NUMBER, "number")
    return real(number)


def _operate(function: Any, operation: int | None, c: Capture, x: Value, y: Value) -> Result | None:
    if not are_reals(c, (x, y)):
        return None
    if operation is None or float in (x.python_type, y.python_type):
        return c.apply(function, _as_float(c, x), _as_float(c, y))
    node = c.b.call(combine.callee, c.build(x), c.build(y), operation)
    c.guard(c.b.op("ne", node, 0), _NO_NUMBER, "number")
    return mixed(c, node, [1.0, 1])


def _define(callables: Any, function: Any, operation: int | None) -> None:
    for patterns in ((Object, (Object, int, float)), ((int, float), Object)):
        rule(callables, *patterns)(partial(_operate, function, operation))


for _name, _operation in (("add", _ADD), ("sub", _SUBTRACT), ("mul", _MULTIPLY), ("truediv", None)):
    _function = getattr(operator, _name)
    _define((_function, getattr(operator, f"i{_name}")), _function, _operation)
for _function in COMPARISONS:
    _define(_function, _function, None)
