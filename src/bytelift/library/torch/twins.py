"""Which of the callees that the interpreter runs get a jitted twin."""

from __future__ import annotations

from types import FunctionType, MethodType
from typing import Any

import torch
from torch import nn

from bytelift.capture import lifting
from bytelift.capture.context import Capture
from bytelift.capture.prospects import is_of_torch, is_users
from bytelift.capture.rules import rule
from bytelift.capture.values import Method, Object, Value
from bytelift.library.identities import class_attribute
from bytelift.library.torch import dispatch, internals
from bytelift.library.torch.modules import forward, has_no_hooks, is_called_usually
from bytelift.library.torch.values import Tensor


def _is_worth_a_twin(function: Any) -> bool:
    """PyTorch's own machinery gains nothing, but its layers do."""
    if type(function) is not FunctionType:
        return False
    module = str(function.__globals__.get("__name__"))
    return module.startswith("torch.nn.modules.") or (
        is_users(module) and module.partition(".")[0] != "torch"
    )


def with_twin(twin: Any, callee: Any) -> Any:
    """What does the same as the callee, with its Python code jitted."""
    function, owner = (callee.__func__, callee.__self__) if type(callee) is MethodType else (callee, None)
    if isinstance(callee, nn.Module):
        function, owner = class_attribute(type(callee), "__call__"), callee
    if function is internals.MODULE_CALL and isinstance(owner, nn.Module) and is_called_usually(type(owner)):
        return with_twin(twin, owner.forward) if has_no_hooks(owner) else MethodType(twin(function), owner)
    if function is nn.Sequential.forward and owner is not None:
        return MethodType(twin(forward), owner)
    wrapped = getattr(function, "__wrapped__", None) if type(function) is FunctionType else None
    if not (_is_worth_a_twin(function) or _is_worth_a_twin(wrapped)):
        return callee
    return twin(function) if owner is None else MethodType(twin(function), owner)


@rule(lifting.lifted, Value)
def _lift(c: Capture, callee: Value, *args: Value) -> Value | None:
    function = callee.function if isinstance(callee, Method) else callee
    example = function.example(c)
    is_module = is_of_torch(function.python_type) and not isinstance(function, Tensor)
    is_candidate = is_module or example is internals.MODULE_CALL
    is_candidate |= _is_worth_a_twin(example) or _is_worth_a_twin(getattr(example, "__wrapped__", None))
    is_candidate |= isinstance(function, Object) and function.cls is None
    services = c.profile.tensors
    given = (
        [cls for cls in lifting.classes_in(c, (callee, *args)) if cls and is_of_torch(cls)]
        if is_candidate
        else []
    )
    # A library passes its models to many functions that only look at their settings.
    is_enough = (
        is_module or not services.in_tensor_twin or any(issubclass(cls, torch.Tensor) for cls in given)
    )
    if not (given and is_enough):
        return None
    words = map(c.b.object, (services.is_interruption, with_twin, services.twin))
    twin = c.b.call_words(dispatch.call_python.callee, *words, c.build(callee))
    return Object(c.checked(twin), None)
