"""PyTorch's subclasses of tuple: `torch.Size`, and named results such as those of `max` and `topk`."""

from __future__ import annotations

import operator
from dataclasses import dataclass
from functools import reduce
from typing import Any

import torch

from bytelift.capture.context import Capture, Result
from bytelift.capture.makers import make_by_call, make_tuple
from bytelift.capture.operations import unpack, unpacked
from bytelift.capture.rules import recognizes, rule
from bytelift.capture.values import (
    NO_EXAMPLE,
    ListDisplay,
    Made,
    Method,
    Object,
    Plain,
    Scalar,
    Slice,
    Tuple,
    Value,
)
from bytelift.cpython.layout import layout
from bytelift.ir.builder import Builder
from bytelift.ir.exits import Recipe
from bytelift.ir.nodes import Node
from bytelift.ir.types import I64


@dataclass(frozen=True, eq=False)
class Special(Value):
    cls: type
    items: tuple[Value, ...]
    origin: Node | None = None

    @property
    def python_type(self) -> type:
        return self.cls

    def recipe(self, b: Builder, made: Made) -> Recipe:
        items = Recipe(make_tuple.callee, tuple(map(made, self.items)))
        return Recipe(make_by_call.callee, (b.object(self.cls), items))

    def example(self, c: Capture) -> Any:
        parts = [item.example(c) for item in self.items]
        return NO_EXAMPLE if any(part is NO_EXAMPLE for part in parts) else self.cls(parts)


class Size(Special, Plain):
    """Like a number, it may come out of native code as an equal object."""


def size_of(items: tuple[Value, ...]) -> Size | None:
    return Size(torch.Size, items) if all(item.python_type is int for item in items) else None


@recognizes(torch.Size)
def _recognize_size(c: Capture, node: Node, cls: type, example: Any) -> Value | None:
    if example is NO_EXAMPLE:
        return None
    c.guard(c.b.op("eq", c.b.load(I64, node, layout().var_size), len(example)), "a size of another rank")
    return size_of(unpack(c, Object(node, tuple), len(example)))


def _plain(value: Value) -> Value:
    return Tuple(value.items) if isinstance(value, Special) else value


def _as_tuple(function: Any, *patterns: Any) -> None:
    rule(function, *patterns, first=True)(lambda c, *args: c.try_rules(function, list(map(_plain, args))))


for _function in (len, bool, iter, reversed, tuple, list, unpacked, operator.contains):
    _as_tuple(_function, Special)
_as_tuple(operator.getitem, Special, Scalar)
for _function in (operator.eq, operator.ne):
    _as_tuple(_function, Size, (Size, tuple))
    _as_tuple(_function, tuple, Size)


@rule(operator.getitem, Special, Slice, first=True)
def _slice(c: Capture, sequence: Special, key: Slice) -> Value | None:
    items = sequence.items[slice(*map(c.known, (key.start, key.stop, key.step)))]
    return size_of(items) if isinstance(sequence, Size) else Tuple(items)


@rule(operator.add, Size, (Size, tuple), first=True)
def _extend(c: Capture, x: Value, y: Value) -> Value | None:
    return size_of(unpack(c, x) + unpack(c, y))


@rule(operator.add, tuple, Size, first=True)
def _prepend(c: Capture, x: Value, y: Value) -> Value | None:
    items = unpack(c, x) + unpack(c, y)
    return size_of(items) if type(operator.add((), torch.Size())) is torch.Size else Tuple(items)


rule(torch.Size, (Tuple, ListDisplay, Size))(lambda c, items, /: size_of(unpack(c, items)))


@rule(torch.Size.numel, Size)
def _count(c: Capture, size: Size, /) -> Value:
    return reduce(lambda x, y: c.single(c.apply(operator.mul, x, y)), size.items, c.constant(1))


@rule(getattr, Special, str, first=True)
def _field(c: Capture, owner: Special, name: Value, /) -> Result | None:
    text, fields = c.known(name), getattr(owner.cls, "__match_args__", ())
    if text == "numel" and isinstance(owner, Size):
        return Method(c.constant(torch.Size.numel), owner)
    return owner.items[fields.index(text)] if text in fields else None
