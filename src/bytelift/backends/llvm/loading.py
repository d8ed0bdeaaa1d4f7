"""Compiles functions with all that they call, and links them into the process."""

from __future__ import annotations

import ctypes
import mmap
import sys
from collections.abc import Callable
from functools import cache
from itertools import pairwise
from typing import NamedTuple, Self
from weakref import WeakKeyDictionary

from bytelift.backends import perf
from bytelift.backends.llvm import machine, units
from bytelift.backends.llvm.helpers import Helpers
from bytelift.backends.llvm.units import Unit
from bytelift.ir.nodes import Callee, Symbol


class Loaded(NamedTuple):
    address: int
    #: The code stays in memory, with all that it calls, for as long as this lives.
    owner: object
    is_quick: bool = False


_loaded: WeakKeyDictionary[Callee, Loaded] = WeakKeyDictionary()
#: Work that must be done after a compile anyway, and had better be done while the helpers are busy.
chores: set[Callable[[], None]] = set()


@cache
def _c_function(name: str) -> int:
    # On POSIX the handle of the interpreter reaches every library in the process.
    libraries = [ctypes.pythonapi, ctypes.cdll.ucrtbase] if sys.platform == "win32" else [ctypes.pythonapi]
    library = next((library for library in libraries if hasattr(library, name)), ctypes.pythonapi)
    return ctypes.cast(library[name], ctypes.c_void_p).value or 0


def loaded(callee: Callee) -> Loaded:
    """The best code that has been loaded for it."""
    return _loaded[callee] if callee.define else Loaded(_c_function(callee.name), None)


class Batch:
    """All that is asked for is compiled at the same time, and has been loaded when the `with` block ends."""

    def __init__(self) -> None:
        self.helpers = Helpers()
        #: By function and whether it is quick, each after those that it calls.
        self._units: dict[tuple[Callee, bool], Unit] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error: object, *_: object) -> None:
        try:
            if error is None:
                self.load()
        finally:
            self.helpers.stop()

    def load(self) -> None:
        """Load what has been asked for so far."""
        asked, self._units = self._units, {}
        for chore in chores if asked else ():
            chore()
        for (callee, quick), unit in asked.items():
            code = link(unit)
            # Code that is replaced may still be running.
            _loaded[callee] = Loaded(code.address, (code.owner, _loaded.get(callee)), quick)

    def _has(self, callee: Callee, quick: bool) -> bool:
        if callee in _loaded and (quick or not _loaded[callee].is_quick):
            return True
        return (callee, False) in self._units or (callee, quick) in self._units

    def need(self, callee: Callee, *, quick: bool = False, callers: tuple[Callee, ...] = ()) -> None:
        """With `quick`, slow code will do. If it is later wanted fast, earlier callers keep their copy."""
        quick |= callee.rare
        if callee.define and not self._has(callee, quick):
            unit = units.unit_for(callee, self.helpers, quick=quick)
            if any(target in callers for target in unit.imports.values()):
                unit = units.unit_of(
                    units.module_of(callee, quick=quick, callers=callers), self.helpers, quick=quick
                )
            self.need_imports(unit, quick=quick, callers=(*callers, callee))
            self._units[callee, quick] = unit

    def need_imports(self, unit: Unit, *, quick: bool = False, callers: tuple[Callee, ...] = ()) -> None:
        callees = [target for target in unit.imports.values() if isinstance(target, Callee)]
        # Rare ones come last, so that they share what the others have asked for.
        for callee in sorted(callees, key=lambda callee: callee.rare):
            self.need(callee, quick=quick, callers=callers)


def link(unit: Unit, title: str | None = None) -> Loaded:
    """What it calls must have been loaded. The title is what profilers call its entry."""
    targets = {
        name: target if isinstance(target, Symbol) else loaded(target)
        for name, target in unit.imports.items()
    }
    code, is_profiled = unit.code(), perf.is_wanted()
    addresses = {name: target.address for name, target in targets.items()}
    library = machine.load(code, addresses, unit.exports if is_profiled else unit.exports[:1])
    if is_profiled:
        starts = sorted((library[name], title or name.rpartition(".")[0]) for name in unit.exports)
        end = starts[0][0] // mmap.PAGESIZE * mmap.PAGESIZE + machine.text_size(code), ""
        perf.announce((start, after - start, name) for (start, name), (after, _) in pairwise([*starts, end]))
    return Loaded(library[unit.exports[0]], (library, targets))
