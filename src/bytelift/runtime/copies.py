"""Functions that were pickled by value share their compiled code with equal ones that came before.

Dask and joblib send such a function again with each task, so each call is on a new function with new code.
"""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import lru_cache
from types import CodeType, FunctionType
from typing import TYPE_CHECKING, Any

from bytelift.cpython.frames import function_of
from bytelift.cpython.functions import set_code
from bytelift.flow import code_objects
from bytelift.runtime import compiling

if TYPE_CHECKING:
    from bytelift.runtime.lifted import Lifted
    from bytelift.runtime.ports import Port


@lru_cache(maxsize=256)
def _first_equal(code: CodeType, *_uncompared: str) -> CodeType:
    return code


def _shared(code: CodeType) -> CodeType:
    return _first_equal(code, code.co_filename, code.co_qualname)


def shared_state(code: CodeType, strict: bool, backend: object) -> Lifted:
    """It keeps its regions between tasks, when no function is using it."""
    from bytelift.runtime.lifted import lifted_of

    with compiling.exclusively():
        lifted = lifted_of(code := _shared(code), strict, backend)
        lifted.code_for_twins(code)
    return lifted


def receive(function: FunctionType, lifted: Lifted) -> None:
    """Regions know an inlined function by its code, so those that came along get the shared code too."""
    from bytelift.runtime.jit import lifted_state

    with compiling.exclusively():
        lifted.serve(function)
        family = [function]
        for member in family:
            for helper in _mentioned(member):
                if helper not in family and _is_copy(helper):
                    family.append(helper)
                    if state := lifted_state(helper):
                        state.serve(helper)
                    else:
                        set_code(helper, _shared(helper.__code__))


def _mentioned(function: FunctionType) -> Iterator[FunctionType]:
    names = (name for code in code_objects(function.__code__) for name in code.co_names)
    values = [*map(function.__globals__.get, names), *(function.__defaults__ or ())]
    for cell in function.__closure__ or ():
        with suppress(ValueError):
            values.append(cell.cell_contents)
    return (value for value in values if type(value) is FunctionType)


def _is_copy(function: FunctionType) -> bool:
    """One that was imported has the globals of its module."""
    module = sys.modules.get(function.__globals__.get("__name__", ""))
    return getattr(module, "__dict__", None) is not function.__globals__


class Arrival:
    """Stands in for the entry port in the copy of a host, so that its function is received before it runs."""

    awake = body_awake = True

    def __init__(self, port: Port) -> None:
        self.port, self.lifted = port, port.lifted
        self.has_received = False

    def __reduce__(self) -> tuple[Any, ...]:
        return self.port.__reduce__()

    @property
    def enter(self) -> object:
        return self.port.enter if self.has_received else bool

    @property
    def missed(self) -> Callable[[], bool]:
        return self.port.missed if self.has_received else self._receive

    def _receive(self) -> bool:
        self.has_received = True
        if compiling.is_possible():
            receive(function_of(sys._getframe(1)), self.lifted)
        return True
