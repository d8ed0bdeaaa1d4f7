"""Gives a decorator's wrapper a code object of its own for each function that it wraps.

What is learnt at an instruction belongs to its code. All that one decorator has wrapped would otherwise
contradict each other at the wrapper's call, and one calling another would pass for recursion.
"""

from __future__ import annotations

import weakref
from types import CodeType, FunctionType

_COPIES: dict[tuple[int, int], CodeType] = {}
_MOST_LAYERS = 8


def own_code(function: FunctionType, layers: int = _MOST_LAYERS) -> CodeType:
    code, wrapped = function.__code__, function.__closure__ and vars(function).get("__wrapped__")
    if type(wrapped) is not FunctionType or not layers:
        return code
    inner = own_code(wrapped, layers - 1)
    key = id(code), id(inner)
    if key not in _COPIES:
        _COPIES[key] = code.replace()
        for each in (code, inner):
            weakref.finalize(each, _COPIES.pop, key, None).atexit = False
    return _COPIES[key]
