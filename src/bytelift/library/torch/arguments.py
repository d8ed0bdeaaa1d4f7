"""From the values that a call is given to the arguments of a graph's node, and to samples of those."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch.fx.node import map_aggregate

from bytelift.capture.context import Capture
from bytelift.capture.operations import unpack
from bytelift.capture.state import Unsupported
from bytelift.capture.values import (
    NO_EXAMPLE,
    Known,
    ListDisplay,
    Object,
    Scalar,
    Slice,
    Table,
    Tuple,
    Value,
)
from bytelift.ir.nodes import Node
from bytelift.library.torch.steadiness import varies
from bytelift.library.torch.stretches import Input, Operation, Use
from bytelift.library.torch.values import Stored, Tensor

_LITERALS = (type(None), type(...), torch.dtype, torch.layout, torch.memory_format, torch.device)
#: A probability of dropping with which dropout shows what it does.
_TYPICAL_FLOAT = 0.5
_LONGEST_LIST = 64


class Undecided(Exception):
    """A flag is true in some calls and false in others."""

    def __init__(self, flag: Scalar) -> None:
        self.flag = flag


def _known_float(c: Capture, number: Scalar) -> float | None:
    example = c.examples.get(number.origin) if number.origin else None
    return example if type(example) is float else None


def _number(c: Capture, value: Scalar, decided: dict[Node, bool], *, is_operand: bool) -> Any:
    if value.kind not in (bool, int, float, complex, np.float64, np.int64):
        raise Unsupported(f"{value.describe()} in a tensor operation")
    b, number = c.b, value.as_python(c)
    node = number.node
    if all(part.op == "const" for part in number.parts):
        return number.kind(*(part.attr for part in number.parts))
    if number.kind is complex:
        raise Unsupported("a complex variable in a tensor operation")
    if number.kind is bool:
        # Flags decide whether an operation has effects, and how many results.
        if node in decided:
            return decided[node]
        if node.hint is not None and c.bet("flag", b.op("eq", node, node.hint), "a flag has changed"):
            return bool(node.hint)
        raise Undecided(number)
    if is_operand:
        return Input(number, Use.NOTHING)
    edge = _known_float(c, number)
    if edge in (0.0, 1.0) and c.bet("flag", b.op("feq", node, edge), "an option has changed"):
        # The sign of a zero may still differ.
        c.guard(b.op("flt", 0.0, b.op("copysign", 1.0, node)), "an option has changed", "flag")
        return abs(edge)
    return Input(number, Use.NOTHING if varies(c, node) else Use.VALUE)


def _is_tuple_of_ints(example: object) -> bool:
    return type(example) is tuple and all(type(item) is int for item in example)


def argument(c: Capture, value: Value, decided: dict[Node, bool], *, is_operand: bool = False) -> Any:
    """An operand of arithmetic may be any number of its type without changing what the operation does."""

    def part(item: Value) -> Any:
        return argument(c, item, decided)

    value = c.path.computed.get(value, value)
    example = NO_EXAMPLE if isinstance(value, Tensor) or not isinstance(value, Object) else value.example(c)
    if isinstance(value, Operation):
        return value
    if isinstance(value, Stored):
        return Input(value, Use.LAYOUT)
    if isinstance(value, Scalar):
        return _number(c, value, decided, is_operand=is_operand)
    if isinstance(value, Known) and type(value.value) in _LITERALS:
        return value.value
    if isinstance(value, Slice):
        return slice(part(value.start), part(value.stop), part(value.step))
    if isinstance(value, Table):
        return {name: part(item) for name, item in value.entries.items()}
    if isinstance(value, ListDisplay) or (type(example) is list and 0 < len(example) <= _LONGEST_LIST):
        return [part(item) for item in unpack(c, value)]
    if isinstance(value, Object) and (type(example) is str or _is_tuple_of_ints(example)):
        # A layer keeps its options, so one test does for all that is in them.
        if c.bet("options", c.b.op("eq", value.node, c.b.object(example)), "an option has changed"):
            return example
        if type(example) is str:
            is_equal = c.truth(c.single(c.apply(operator.eq, value, c.constant(example))))
            if c.bet("text", is_equal, "an option has changed"):
                return example
    if isinstance(value, Tuple) or value.python_type in (tuple, torch.Size):
        return tuple(map(part, unpack(c, value)))
    if type(example) is torch.Generator:
        return Input(value, Use.NOTHING)
    raise Unsupported(f"{value.describe()} in a tensor operation")


def sampled(c: Capture, item: Any, copy: Callable[[torch.Tensor], torch.Tensor]) -> Any:
    """Arguments with samples in place of their values. One tensor gives one sample."""
    made: dict[object, Any] = {}

    def sample(leaf: Any) -> Any:
        value = leaf.value if isinstance(leaf, Input) else leaf
        if isinstance(value, Scalar):
            if value.kind is int:
                return 1 if value.node.hint is None else value.node.hint
            known = _known_float(c, value)
            return _TYPICAL_FLOAT if known in (None, 0.0, 1.0) else known
        if not isinstance(value, Value):
            return value
        if value not in made:
            example = value.example(c)
            if example is NO_EXAMPLE:
                raise Unsupported("an operation on a tensor that has not been seen yet")
            made[value] = copy(example) if isinstance(value, Tensor) else example
        return made[value]

    return map_aggregate(item, sample)
