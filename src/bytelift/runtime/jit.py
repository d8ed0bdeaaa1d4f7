"""The decorator."""

from __future__ import annotations

import functools
import gc
import sys
import warnings
from collections.abc import Callable
from types import CellType, CodeType, FunctionType, MethodType
from typing import TYPE_CHECKING, Any, TypeVar, overload

from bytelift import settings
from bytelift.cpython.versions import SUPPORTED
from bytelift.runtime import compiling
from bytelift.runtime.errors import CompilerWarning

if TYPE_CHECKING:
    from bytelift.runtime.lifted import Lifted

F = TypeVar("F", bound=Callable[..., Any])
Backend = str | Callable[[Any, list[Any]], Callable[..., Any]] | None


@overload
def jit(function: F, /, *, strict: bool = False, backend: Backend = None) -> F: ...
@overload
def jit(*, strict: bool = False, backend: Backend = None) -> Callable[[F], F]: ...
def jit(function: Any = ..., /, *, strict: bool = False, backend: Backend = None) -> Any:
    """Compile what can be compiled of a function, and leave the rest to CPython. Only its speed changes.

    With `strict`, reaching an operation that is not compiled raises `GraphBreak`. A `backend` of
    `torch.compile`, by name or as a callable, compiles tensor operations in bytelift's place.
    """
    alike = functools.partial(jit, strict=strict, backend=backend)
    compiler = None if backend is None else _backend_of(backend)
    if function is ...:
        return alike
    if isinstance(function, staticmethod | classmethod):
        return type(function)(alike(function.__func__))
    if not callable(function):
        raise TypeError(f"bytelift.jit expects a function, not {type(function).__name__}")
    if settings.current.disabled or not _can_compile():
        return function
    if isinstance(function, MethodType):
        return MethodType(alike(function.__func__), function.__self__)
    if isinstance(function, FunctionType):
        return _copy(function, _Starter(strict, compiler))
    if isinstance(function, getattr(sys.modules.get("torch.nn"), "Module", ())):
        from bytelift.runtime.tensors import supports_torch

        if supports_torch():
            from bytelift.runtime.modules import jitted

            return jitted(function, alike)
    # Other callables have no bytecode of their own.
    return function


def _backend_of(backend: object) -> object:
    if isinstance(backend, str):
        from bytelift.library.torch.toolchain import backend_named

        return backend_named(backend)
    if not callable(backend):
        raise TypeError(f"bytelift.jit expects a backend's name or a callable, not {type(backend).__name__}")
    return backend


@functools.cache
def _can_compile() -> bool:
    if not SUPPORTED:
        message = (
            "bytelift supports CPython 3.11 to 3.15 with the GIL and without its own JIT; nothing is compiled"
        )
        warnings.warn(message, CompilerWarning, 3)
    return SUPPORTED


def _copy(function: FunctionType, starter: _Starter) -> FunctionType:
    from bytelift.cpython.functions import copy_of
    from bytelift.cpython.stubs import behind_stub, build_stub, can_have_stub

    code = behind_stub(function.__code__)
    copy = copy_of(function, code)
    if can_have_stub(code):
        copy.__code__ = build_stub(code, starter)
    else:
        try:
            starter.give_host(copy, code)
        except Exception as error:
            _report(error, code, stacklevel=3)
    return copy


def _report(error: Exception, code: CodeType, *, stacklevel: int) -> None:
    compiling.report(error, code, stacklevel=stacklevel + 2)


class _Starter:
    """What a stub calls: it gives the function its host, and returns the function to run."""

    def __init__(self, strict: bool, backend: object, was_pickled: bool = False) -> None:
        self.strict, self.backend, self.was_pickled = strict, backend, was_pickled

    def __reduce__(self) -> tuple[Any, ...]:
        return _Starter, (self.strict, self.backend, True)

    def state(self, code: CodeType) -> Lifted:
        from bytelift.runtime.copies import shared_state
        from bytelift.runtime.lifted import lifted_of

        return (shared_state if self.was_pickled else lifted_of)(code, self.strict, self.backend)

    def give_host(self, function: FunctionType, code: CodeType) -> None:
        with compiling.exclusively():
            from bytelift.runtime import copies

            if self.was_pickled:
                copies.receive(function, self.state(code))
            else:
                self.state(code).serve(function, code)

    def __call__(self, *closure: CellType) -> FunctionType:
        frame = sys._getframe(1)
        stub = frame.f_code
        code = stub.co_consts[-1]
        try:
            if not sys.is_finalizing():
                # A fork must not fall within an import, whose lock the child would wait for.
                with compiling.exclusively():
                    from bytelift.cpython.frames import function_of

                    function = function_of(frame)
                    self.give_host(function, code)
                return function
        except RecursionError:
            pass  # The stack is too deep for the compiler, which may be different at the next call.
        except Exception as error:
            _report(error, code, stacklevel=3)
            for owner in gc.get_referrers(stub):
                if isinstance(owner, FunctionType):
                    owner.__code__ = code
        return FunctionType(code, frame.f_globals, closure=closure)


def lifted_state(function: object) -> Lifted | None:
    """The state behind a function that `jit` returned, or that was unpickled from one."""
    from bytelift.runtime.lifted import lifted_behind

    function = getattr(function, "__func__", function)
    if not isinstance(function, FunctionType):
        return None
    for constant in function.__code__.co_consts:
        if isinstance(constant, _Starter):
            return constant.state(function.__code__.co_consts[-1])
    return lifted_behind(function)
