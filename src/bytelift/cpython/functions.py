"""Copies a function, or gives it other code without making its calls slower.

From 3.13 the interpreter specialises a call only if the function has a version, which it takes from its code
when `def` runs, and loses when its code is replaced.
"""

import ctypes
from functools import WRAPPER_ASSIGNMENTS, cache
from types import CodeType, FunctionType

from bytelift.cpython.versions import VERSION


def with_code(function: FunctionType, code: CodeType) -> FunctionType:
    """Another function that is called in the same way, and sees the same variables."""
    copy = FunctionType(
        code, function.__globals__, function.__name__, function.__defaults__, function.__closure__
    )
    copy.__kwdefaults__ = function.__kwdefaults__ and dict(function.__kwdefaults__)
    copy.__qualname__ = function.__qualname__
    return copy


def copy_of(function: FunctionType, code: CodeType) -> FunctionType:
    """Like `with_code`, with all its attributes too."""
    copy = with_code(function, code)
    for name in WRAPPER_ASSIGNMENTS:
        setattr(copy, name, getattr(function, name))
    copy.__dict__.update(function.__dict__)
    return copy


def set_code(function: FunctionType, code: CodeType) -> None:
    function.__code__ = code
    if _versions_follow_code():
        defined = _define(code)
        _version(function).value = _version(defined).value


def _version(function: FunctionType) -> ctypes.c_uint32:
    """The last field of a function."""
    return ctypes.c_uint32.from_address(id(function) + FunctionType.__basicsize__ - 8)


def _define(code: CodeType) -> FunctionType:
    """What `def` makes of the code. It lacks a closure, and must not be called."""
    template = (lambda: lambda: None).__code__
    constants = tuple(code if isinstance(each, CodeType) else each for each in template.co_consts)
    function: FunctionType = FunctionType(template.replace(co_consts=constants), {})()
    return function


@cache
def _versions_follow_code() -> bool:
    if VERSION < (3, 13):
        return False
    code = set_code.__code__
    functions = _define(code), _define(code), _define(code.replace()), FunctionType(code, {})
    first, second, other, constructed = (_version(function).value for function in functions)
    return 0 == constructed < first == second < other
