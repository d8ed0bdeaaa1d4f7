"""What the runtime does for code on tensors. Nothing here imports PyTorch before the program has."""

from __future__ import annotations

import sys
import weakref
from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import suppress
from types import CellType, FunctionType, MethodType
from typing import TYPE_CHECKING, Any

from bytelift import settings
from bytelift.capture.prospects import is_of_torch
from bytelift.capture.wrappers import own_code
from bytelift.runtime import compiling

if TYPE_CHECKING:
    from bytelift.ir.nodes import Function
    from bytelift.runtime.lifted import Lifted
    from bytelift.runtime.ports import Port

_MOST_GLANCED = 8


def _with_contents(values: Iterable[Any]) -> Iterator[Any]:
    for value in values:
        yield value
        if type(value) in (tuple, list):
            yield from value[:_MOST_GLANCED]
        elif type(value) is dict and len(value) <= 4 * _MOST_GLANCED:
            yield from list(value.values())
        elif type(value) is MethodType:
            yield value.__self__
        elif type(value) is CellType:
            with suppress(ValueError):
                yield value.cell_contents


def glance(values: list[object]) -> tuple[Hashable, ...]:
    """What tells one call's tensors and modules from another's. Empty if there are none."""
    found = (
        [each for each in _with_contents(values) if is_of_torch(type(each))] if "torch" in sys.modules else ()
    )
    if not found:
        return ()
    from bytelift.library.torch.internals import are_modes_usual, is_plain_tensor

    is_usual = are_modes_usual()
    return is_usual, *((each.dtype, each.ndim) for each in found if is_usual and is_plain_tensor(each))


class Fault(BaseException):
    """Carries an internal error past the exit that would have the interpreter try again."""


class Tensors:
    """The services that the regions of one function call on."""

    def __init__(self, lifted: Lifted) -> None:
        self._lifted, self.backend = weakref.ref(lifted), lifted.backend
        self._code = lifted.source.code
        #: By the text of their graphs, so that a region which is compiled again finds its old ones.
        self.runners: dict[Hashable, Any] = {}
        #: Whether the region that was captured last runs tensor operations, or leads to code that may.
        self.is_promising = False
        self._fruitless: set[Hashable] = set()

    @property
    def is_twin(self) -> bool:
        lifted = self._lifted()
        return lifted is not None and (lifted.is_twin or not lifted.users)

    def may_hurry(self, port: Port, types: Hashable) -> bool:
        """Whether a port that is not hot tries its tensor operations. Most of a model is outside any loop."""
        lifted, site = port.lifted, port.lifted.source.site(port.index)
        attempt = (
            port.index,
            types,
            sum(each.site == site and each.table is not None for each in lifted.regions),
        )
        # After a lost bet the interpreter only passes here until the region is compiled again.
        is_passing = any(region.native and region.wants_attention for region in lifted.regions)
        if is_passing or lifted.patience or types in port.refused or attempt in self._fruitless:
            return False
        self._fruitless.add(attempt)
        return True

    def runner(self, stretch: Any) -> Any:
        from bytelift.backends.fx.runners import Runner

        with compiling.exclusively():
            key = stretch.finish()
            if key not in self.runners:
                self.runners[key] = Runner(stretch, self.backend, self.carefully)
            return self.runners[key]

    @staticmethod
    def stretches_in(function: Function) -> list[Any]:
        stretches = sys.modules.get("bytelift.library.torch.stretches")
        return stretches.stretches_in(function) if stretches else []

    def carefully(self, compile_: Callable[[], Any]) -> Any:
        """None if the compiler fails."""
        try:
            with compiling.exclusively():
                return compile_()
        except Exception as error:
            if settings.current.debug:
                raise Fault from error
            compiling.report(error, self._code, stacklevel=1)
            return None

    @staticmethod
    def is_interruption(error: BaseException) -> bool:
        """Whether an exception must reach the program, since trying again would not raise it."""
        return not isinstance(error, Exception) or compiling.comes_from_signal_handler(error)

    def twin(self, function: FunctionType) -> FunctionType:
        """A jitted copy of a function, for one call."""
        from bytelift.capture.source import SOURCES
        from bytelift.runtime.jit import lifted_state
        from bytelift.runtime.lifted import lifted_of

        code, caller = own_code(function), self._lifted()
        source = SOURCES.get(id(code))
        callee = source and source.lifted.get((False, id(self.backend)))
        if not (callee and id(code) in callee.users):
            if lifted_state(function):
                return function
            callee = lifted_of(code, False, self.backend)
        if caller:
            caller.resumed.add(callee)
        twin = FunctionType(
            callee.code_for_twins(code),
            function.__globals__,
            None,
            function.__defaults__,
            function.__closure__,
        )
        twin.__kwdefaults__, twin.__qualname__ = function.__kwdefaults__, function.__qualname__
        return twin
