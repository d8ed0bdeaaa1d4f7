"""The code for twins: copies of functions that nobody has jitted, with ports, each made for one call."""

from __future__ import annotations

import weakref
from types import CodeType, FunctionType
from typing import TYPE_CHECKING

from bytelift.capture.wrappers import own_code

if TYPE_CHECKING:
    from bytelift.runtime.lifted import Lifted


class Twins:
    """Those that the regions of one function make."""

    def __init__(self, lifted: Lifted) -> None:
        self._lifted = weakref.ref(lifted)
        self._offered: weakref.WeakSet[Lifted] = weakref.WeakSet()

    def lift(self, function: FunctionType, code: CodeType) -> Lifted | None:
        """None if the function is jitted already."""
        from bytelift.runtime.jit import lifted_state
        from bytelift.runtime.lifted import lifted_of

        caller = self._lifted()
        if caller is None or lifted_state(function):
            return None
        callee = lifted_of(code, False, caller.backend)
        callee.code_for_twins(code)
        caller.resumed.add(callee)
        return callee

    def holder(self, function: FunctionType) -> list[CodeType | None] | None:
        callee = self.lift(function, own_code(function))
        if not (callee and callee.host_holder[0]):
            return None
        self._offered.add(callee)
        return callee.host_holder

    def forget_useless(self) -> bool:
        """True if one has lost its ports. A region that makes it has counted on a gain that is not there."""
        useless = [callee for callee in self._offered if not callee.host_holder[0]]
        self._offered.difference_update(useless)
        return bool(useless)
