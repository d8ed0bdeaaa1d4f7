"""Gives every function, method and operator of PyTorch its rule. PyTorch itself says which there are."""

from __future__ import annotations

import operator
import types
from collections.abc import Iterator
from typing import Any

import torch

from bytelift.capture.context import Capture, Result
from bytelift.capture.operations import BINARY, COMPARISONS, IN_PLACE, UNARY, unpacked
from bytelift.capture.references import object_of
from bytelift.capture.rules import rule
from bytelift.capture.state import Unsupported
from bytelift.capture.values import NO_EXAMPLE, NONE, Known, Method, Scalar, Value
from bytelift.library.identities import by_identity, class_attribute
from bytelift.library.torch import (
    dispatch,
    internals,
    metadata,
    modules,
    operations,
    stretches,
    transforms,
    twins,
)
from bytelift.library.torch.arguments import argument
from bytelift.library.torch.values import Stored, Tensor, usual_modes

__all__ = ["modules", "transforms", "twins"]
_METHODS = (types.MethodDescriptorType, types.FunctionType)
#: They run the program's own code, or change a storage without any operator.
_NEVER_TRIED = ("backward", "apply_", "map_", "map2_", "share_memory_", "numpy")


def _define(function: Any, target: operations.Target, *patterns: Any) -> None:
    name = target if isinstance(target, str) else target.__name__

    @rule(function, *patterns, first=True)
    def call(c: Capture, /, *args: Value, **keywords: Value) -> Result | None:
        if name in metadata.BETS and args and isinstance(args[0], Tensor):
            return metadata.ask(c, name, target, args, keywords)
        if name == "allclose":
            return _all_close(c, *args, **keywords)
        return operations.apply(c, target, args, keywords)


def _all_close(c: Capture, /, *args: Value, **keywords: Value) -> Result:
    """As PyTorch defines it. Its one operator would hide the ten that it runs from the backend."""
    every = c.then(
        operations.apply(c, torch.isclose, args, keywords),
        lambda close: operations.apply(c, "all", (close,), {}),
    )
    return c.then(every, lambda verdict: c.apply(bool, verdict))


def _functions() -> Iterator[Any]:
    """Those written in Python count if they can be overridden, which is how PyTorch marks an operation."""
    yield from internals.native_functions()
    for namespace in (torch.functional, torch.nn.functional):
        for name, function in vars(namespace).items():
            is_own = type(function) is types.FunctionType and function.__module__.startswith("torch")
            if is_own and not name.startswith("_") and not function.__module__.startswith("torch.overrides"):
                yield function


_function: Any
for _function in {id(each): each for each in _functions()}.values():
    if "dispatch" not in _function.__name__ and "has_torch_function" not in _function.__name__:
        _define(_function, _function)
for _name in dir(torch.Tensor):
    _method = class_attribute(torch.Tensor, _name)
    if type(_method) in _METHODS and not _name.startswith("_") and _name not in _NEVER_TRIED:
        _define(_method, _name, Tensor)
for _function in (len, abs, bool, int, float, complex, operator.index, operator.getitem, operator.setitem):
    _define(_function, _function, Tensor)
for _function in UNARY.values():
    _define(_function, _function, Tensor)


def _define_operator(function: Any, *patterns: Any) -> None:
    # Powers and shifts treat some numbers in ways of their own.
    is_arithmetic = function.__name__.removeprefix("i") in ("add", "sub", "mul", "truediv")
    is_arithmetic |= function in COMPARISONS.values()
    rule(function, *patterns, first=True)(
        lambda c, *args: operations.apply(c, function, args, {}, is_arithmetic=is_arithmetic)
    )


for _function in (*BINARY.values(), *COMPARISONS.values()):
    _define_operator(_function, Tensor, (Tensor, Scalar))
    _define_operator(_function, Scalar, Tensor)
for _function in IN_PLACE.values():
    if hasattr(torch.Tensor, f"__{_function.__name__}__"):
        _define_operator(_function, Tensor, (Tensor, Scalar))


@rule(getattr, Tensor, str, first=True)
def _attribute(c: Capture, tensor: Value, name: Value, /) -> Result | None:
    text = c.known(name)
    found = class_attribute(torch.Tensor, text)
    if type(found) in _METHODS:
        return Method(Known(found), tensor)
    if text in metadata.BETS:
        return metadata.ask(c, text, getattr, (tensor, name), {})
    if text == "grad":
        example = tensor.example(c) if isinstance(tensor, Stored) else NO_EXAMPLE
        if example is NO_EXAMPLE or not example.is_leaf:
            raise Unsupported("the gradient of a tensor that may be no leaf")
        return metadata.read(c, metadata.gradient_of, (argument(c, tensor, {}),), {}, example.grad)
    if text in ("T", "mT", "H", "mH", "real", "imag", "data"):
        return operations.apply(c, getattr, (tensor, name), {})
    raise Unsupported(f"the attribute {text} of a tensor")


@rule(setattr, Tensor, str, (Tensor, type(None)), first=True)
def _set_gradient(c: Capture, tensor: Value, name: Value, gradient: Value, /) -> Value | None:
    if c.known(name) != "grad":
        return None
    args = argument(c, tensor, {}), "grad", argument(c, gradient, {})
    stretches.defer(c, operation := stretches.Operation(setattr, args, {}, stretches.Role.EFFECT, c.site))
    with c.effect(operation):
        return NONE


@rule(unpacked, Tensor)
def _unpack(c: Capture, tensor: Value, count: Scalar | None = None) -> Result:
    rows = operations.apply(c, "unbind", (tensor,), {})
    return c.then(rows, lambda items: c.apply(unpacked, items, *([count] if count else [])))


def _constant_under_usual_modes(function: Any, answer: object) -> None:
    @rule(function, first=True)
    def call(c: Capture, /, *args: Value) -> Value | None:
        usual_modes(c)
        return None if args else c.constant(answer)


for _question, _answer in internals.USUAL_MODES:
    if isinstance(_question, types.BuiltinFunctionType):
        _constant_under_usual_modes(_question, _answer)
_constant_under_usual_modes(internals.tracing_state, None)


@rule(torch.is_grad_enabled, first=True)
def _is_grad_enabled(c: Capture, /) -> Value:
    test = c.b.op("ne", c.b.call(dispatch.is_grad_enabled.callee), 0)
    test.hint = int(operations.grad_mode(c))
    return c.boolean(test)


@rule(internals.set_grad_enabled, bool, first=True)
def _set_grad_enabled(c: Capture, flag: Scalar, /) -> Value:
    usual_modes(c)
    operands = c.b.object(internals.set_grad_enabled), object_of(c, flag)
    with c.effect():
        c.b.call_words(dispatch.call_for_effect.callee, *operands)
    operations.note_grad_mode(c, flag.node.hint != 0)
    return NONE


@rule(getattr, type(internals.FUNCTIONS_BY_NAME), str, first=True)
def _function_named(c: Capture, holder: Value, name: Value, /) -> Value | None:
    found = getattr(internals.FUNCTIONS_BY_NAME, c.known(name), None)
    return Known(found) if type(found) is types.BuiltinFunctionType else None


@rule(operator.call, (internals.Overload, internals.Packet), first=True)
def _call_operator(c: Capture, callee: Value, /, *args: Value, **keywords: Value) -> Result | None:
    node = c.build(callee)
    known = by_identity(c, node, object, callee.example(c))
    return operations.apply(c, known.value, args, keywords) if isinstance(known, Known) else None
