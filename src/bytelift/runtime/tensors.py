"""What the runtime does for code on tensors. Nothing here imports PyTorch before the program has."""

from __future__ import annotations

import sys
import warnings
import weakref
from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import suppress
from functools import cache
from types import CellType, CodeType, FunctionType, MethodType
from typing import TYPE_CHECKING, Any

from bytelift import settings
from bytelift.capture.prospects import is_of_torch
from bytelift.capture.wrappers import own_code
from bytelift.cpython.functions import with_code
from bytelift.cpython.packages import is_users_file
from bytelift.runtime import compiling
from bytelift.runtime.errors import CompilerWarning

if TYPE_CHECKING:
    from bytelift.ir.nodes import Function
    from bytelift.runtime.lifted import Lifted
    from bytelift.runtime.ports import Port

_MOST_GLANCED, _SMALL_REGION = 8, 150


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


@cache
def supports_torch() -> bool:
    from bytelift import library

    if not library.knows_torch():
        version = sys.modules["torch"].__version__
        warnings.warn(f"bytelift does not support PyTorch {version}, which runs in eager", CompilerWarning, 1)
    return library.knows_torch()


def glance(values: list[object]) -> tuple[Hashable, ...]:
    """What tells one call's tensors and modules from another's. Empty if there are none."""
    found = (
        [each for each in _with_contents(values) if is_of_torch(type(each))] if "torch" in sys.modules else ()
    )
    if not (found and supports_torch()):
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
        self._twins: dict[int, weakref.ref[Lifted]] = {}

    @property
    def in_tensor_twin(self) -> bool:
        lifted = self._lifted()
        return lifted is not None and lifted.in_tensor_twin

    def wants_only_tensors(self, index: int) -> bool:
        """In a twin, nothing else is compiled but the loops of the user's own code."""
        lifted = self._lifted()
        is_own_loop = (
            lifted is not None and index in lifted.source.polled and is_users_file(self._code.co_filename)
        )
        return self.in_tensor_twin and not is_own_loop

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

    def is_mostly_glue(self, function: Function, *, has_loop: bool) -> bool:
        """Whether it spends its time in PyTorch, so that optimising its own code would be wasted."""
        is_large = self.is_promising and sum(1 for _ in function.nodes()) > _SMALL_REGION
        return is_large and (self.in_tensor_twin or not has_loop)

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
        if settings.current.debug and isinstance(error, AttributeError | NameError):
            return True  # A fault of our own, which would otherwise only cost time.
        return not isinstance(error, Exception) or compiling.comes_from_signal_handler(error)

    def twin(self, function: FunctionType) -> FunctionType:
        """A jitted copy of a function, for one call."""
        code = own_code(function)
        reference = self._twins.get(id(code))
        callee = (reference and reference()) or self._lift(function, code)
        if callee is None or id(code) not in callee.users:
            self._twins.pop(id(code), None)
            return function
        return with_code(function, callee.code_for_twins(code))

    def _lift(self, function: FunctionType, code: CodeType) -> Lifted | None:
        from bytelift.library.torch.stretches import SAME_SIZES

        caller = self._lifted()
        callee = caller and caller.profile.twins.lift(function, code)
        if callee is None:
            return None
        if callee.is_twin and not callee.native_count:
            callee.takes_tensors = True
            # Many layers and steps share it, so these would only be lost later, at a compile each.
            callee.profile.lost_bets.add(SAME_SIZES)
            callee.profile.lost_kinds.add("options")
        self._twins[id(code)] = weakref.ref(callee)
        return callee
