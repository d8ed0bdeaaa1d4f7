"""`jit` of a `torch.nn.Module`: a second face of the same module, whose `forward` is jitted.

The two share one `__dict__`, so parameters, buffers, hooks and the training flag are the same objects.
"""

from __future__ import annotations

import copy
from collections.abc import Callable
from types import FunctionType, MethodType
from typing import Any

from torch import nn

from bytelift.cpython.functions import copy_of
from bytelift.library.torch.modules import forward
from bytelift.runtime.jit import lifted_state

Jit = Callable[[Any], Any]


class _Forward:
    """Runs on the original, which may be a key in some table. An instance's own `forward` overrides it."""

    def __init__(self, function: FunctionType) -> None:
        self.function = function

    def __get__(self, module: Any, cls: type | None = None) -> Any:
        return self.function if module is None else MethodType(self.function, _original(module))


def _original(module: Any) -> Any:
    """A replica that PyTorch has made from the class alone has none."""
    try:
        return object.__getattribute__(module, "_bytelift_original")
    except AttributeError:
        return module


def jitted(module: Any, jit: Jit) -> Any:
    module = _original(module)
    cls: Any = type(module)
    function = forward if cls.forward is nn.Sequential.forward else getattr(cls, "forward", None)
    if not isinstance(function, FunctionType) or lifted_state(function):
        return module
    # What is learnt of one model, such as its layers, does not hold for the next of its class.
    function = copy_of(function, function.__code__.replace())
    members = {
        "__slots__": ("_bytelift_original",),
        "__module__": cls.__module__,
        "__qualname__": cls.__qualname__,
        "__doc__": cls.__doc__,
        "forward": _Forward(jit(function)),
        "__reduce_ex__": lambda self, protocol: (jit, (_original(self),)),
        "__copy__": lambda self: jit(copy.copy(_original(self))),
        "__deepcopy__": lambda self, memo: jit(copy.deepcopy(_original(self), memo)),
    }
    face = object.__new__(type(cls)(cls.__name__, (cls,), members))
    object.__setattr__(face, "__dict__", vars(module))
    object.__setattr__(face, "_bytelift_original", module)
    return face
