"""Tensors as abstract values. Capture knows that they are tensors, and has a sample of each; no more."""

from __future__ import annotations

import operator
from dataclasses import dataclass
from typing import Any, ClassVar

import torch

from bytelift.capture.context import Capture
from bytelift.capture.rules import recognizes, rule
from bytelift.capture.state import Unsupported
from bytelift.capture.values import NO_EXAMPLE, Known, Made, Plain, Value
from bytelift.ir.builder import Builder
from bytelift.ir.nodes import FROZEN, Callee, Node
from bytelift.ir.types import I32
from bytelift.library.identities import by_identity
from bytelift.library.torch import dispatch, internals
from bytelift.library.torch.recording import Layout, stand_in
from bytelift.library.torch.steadiness import is_setting

#: A larger sample is forgotten but for its layout, lest capture hold all of a model's activations.
_LARGEST_SAMPLE = 1 << 20
_EQUAL = 2
_COMPARE = Callee("PyObject_RichCompareBool", I32, FROZEN, ())


class Tensor(Value):
    """A `torch.Tensor` or a `Parameter`. Many operations give back their argument, so both are one kind."""

    python_type: ClassVar[type] = torch.Tensor

    def sample(self, c: Capture) -> Any:
        raise NotImplementedError

    def example(self, c: Capture) -> Any:
        sample = self.sample(c)
        return sample.zeros() if isinstance(sample, Layout) else sample


@dataclass(frozen=True, eq=False)
class Stored(Tensor, Plain):
    """A tensor that exists."""

    node: Node

    def recipe(self, b: Builder, made: Made) -> Node:
        return self.node

    def sample(self, c: Capture) -> Any:
        found = c.examples.get(self.node)
        return found if isinstance(found, Layout) or internals.is_plain_tensor(found) else NO_EXAMPLE


def as_sample(tensor: torch.Tensor) -> torch.Tensor | Layout:
    is_large = tensor.untyped_storage().nbytes() > _LARGEST_SAMPLE
    return Layout.of(tensor) if is_large else stand_in(tensor)


def modes(c: Capture) -> Node | None:
    """None under a mode that must see each operation. The region only runs where that is as it is now."""
    is_usual, c.is_setting = internals.are_modes_usual(), is_setting
    with c.at_entry():
        word = c.b.call(dispatch.thread_modes.callee)
        c.guard(c.b.op("ne" if is_usual else "eq", word, dispatch.UNUSUAL), "PyTorch is in another mode")
    return word if is_usual else None


def usual_modes(c: Capture) -> Node:
    word = modes(c)
    if word is None:
        raise Unsupported("a tensor operation under a transform, or a mode that watches each operation")
    return word


@recognizes(torch.Tensor, torch.nn.Parameter)
def _recognize_tensor(c: Capture, node: Node, cls: type, example: Any) -> Value | None:
    return Stored(node) if modes(c) else None


recognizes(torch.dtype, torch.layout, torch.memory_format)(by_identity)


@recognizes(torch.device)
def _recognize_device(c: Capture, node: Node, cls: type, example: Any) -> Value | None:
    if example is NO_EXAMPLE:
        return None
    is_equal = c.b.call(_COMPARE, node, c.b.object(example), _EQUAL)
    c.guard(c.b.op("eq", is_equal, 1), "another device")
    return Known(example)


_CONSTANTS = (torch.dtype, torch.layout, torch.memory_format, torch.device)


def _compare_constants(function: Any) -> None:
    @rule(function, _CONSTANTS, (*_CONSTANTS, type(None)), first=True)
    def compare(c: Capture, x: Value, y: Value) -> Value:
        return c.boolean(function(c.known(x), c.known(y)))


_compare_constants(operator.eq)
_compare_constants(operator.ne)


@rule(getattr, _CONSTANTS, str, first=True)
def _constant_attribute(c: Capture, owner: Value, name: Value, /) -> Value | None:
    found = getattr(c.known(owner), c.known(name), NO_EXAMPLE)
    return c.constant(found) if type(found) in (bool, int, str, type(None)) else None


@rule(type, Tensor, first=True)
def _exact_class(c: Capture, tensor: Value, /) -> None:
    raise Unsupported("the exact class of a tensor")


@rule(type.__instancecheck__, Value, Tensor, first=True)
def _is_parameter(c: Capture, cls: Value, tensor: Value, /) -> None:
    if cls.example(c) is torch.nn.Parameter:
        raise Unsupported("a test of whether a tensor is a parameter")
