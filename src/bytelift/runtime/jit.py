"""The decorator."""

from __future__ import annotations

import functools
import warnings
import weakref
from collections.abc import Callable
from types import FunctionType, MethodType
from typing import TYPE_CHECKING, Any, TypeVar, overload

from bytelift import settings
from bytelift.cpython.versions import SUPPORTED
from bytelift.runtime.errors import CompilerWarning

if TYPE_CHECKING:
    from bytelift.runtime.ports import Lifted

F = TypeVar("F", bound=Callable[..., Any])

_lifted: weakref.WeakKeyDictionary[FunctionType, Lifted] = weakref.WeakKeyDictionary()


@overload
def jit(function: F, /, *, strict: bool = False) -> F: ...
@overload
def jit(*, strict: bool = False) -> Callable[[F], F]: ...
def jit(function: Any = ..., /, *, strict: bool = False) -> Any:
    """Compile what can be compiled of a function, and leave the rest to CPython. Only its speed changes.

    With `strict`, reaching an operation that is not compiled raises `GraphBreak`.
    """
    if function is ...:
        return functools.partial(jit, strict=strict)
    if isinstance(function, staticmethod | classmethod):
        return type(function)(jit(function.__func__, strict=strict))
    if not callable(function):
        raise TypeError(f"bytelift.jit expects a function, not {type(function).__name__}")
    if settings.current.disabled or not _can_compile():
        return function
    if isinstance(function, MethodType):
        return MethodType(jit(function.__func__, strict=strict), function.__self__)
    # Other callables have no bytecode of their own.
    return _host(function, strict) if isinstance(function, FunctionType) else function


@functools.cache
def _can_compile() -> bool:
    if not SUPPORTED:
        message = (
            "bytelift supports CPython 3.11 to 3.15 with the GIL and without its own JIT; nothing is compiled"
        )
        warnings.warn(message, CompilerWarning, 3)
    return SUPPORTED


def _host(function: FunctionType, strict: bool) -> FunctionType:
    from bytelift.capture.source import source_of
    from bytelift.runtime.ports import lifted_of

    try:
        lifted = lifted_of(source_of(function.__code__), strict=strict)
        code = lifted.plain() if lifted.is_idle else lifted.host()
    except Exception as error:
        if settings.current.debug:
            raise
        warnings.warn(
            f"bytelift failed on {function.__qualname__}, which runs interpreted: {error!r}",
            CompilerWarning,
            3,
        )
        return function
    host = FunctionType(
        code, function.__globals__, function.__name__, function.__defaults__, function.__closure__
    )
    host.__kwdefaults__ = function.__kwdefaults__ and dict(function.__kwdefaults__)
    for name in functools.WRAPPER_ASSIGNMENTS:
        setattr(host, name, getattr(function, name))
    host.__dict__.update(function.__dict__)
    lifted.functions.add(host)
    _lifted[host] = lifted
    return host


def lifted_state(function: object) -> Lifted | None:
    """The state behind a function that `jit` returned, or that was unpickled from one."""
    from bytelift.runtime.ports import Port

    function = getattr(function, "__func__", function)
    if not isinstance(function, FunctionType):
        return None
    ports = (constant.lifted for constant in function.__code__.co_consts if isinstance(constant, Port))
    return _lifted.get(function) or next(ports, None)
