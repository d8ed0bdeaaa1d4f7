"""Makes a routine callable from Python."""

import ctypes
from collections.abc import Callable
from functools import cache
from typing import Any

from bytelift.backends.llvm import linker
from bytelift.cpython.memory import c_function
from bytelift.ir.nodes import Callee

_METH_FASTCALL = 0x80


class _MethodDefinition(ctypes.Structure):
    _fields_ = (
        ("name", ctypes.c_char_p),
        ("function", ctypes.c_void_p),
        ("flags", ctypes.c_int),
        ("doc", ctypes.c_char_p),
    )


_new_builtin = c_function(
    "PyCFunction_NewEx", ctypes.py_object, ctypes.c_void_p, ctypes.py_object, ctypes.c_void_p
)


@cache
def _definition(callee: Callee) -> int:
    """The address of a method definition that is never freed, since its functions may outlive this module."""
    definition = _MethodDefinition(callee.name.encode(), linker.address_of(callee), _METH_FASTCALL)
    c_function("Py_IncRef", None, ctypes.py_object)(definition)
    return ctypes.addressof(definition)


def builtin(callee: Callee, *state: object) -> Callable[..., Any]:
    """It calls the routine with the tuple of `state`, the address of its arguments, and their number."""
    function: Callable[..., Any] = _new_builtin(_definition(callee), state, None)
    return function
