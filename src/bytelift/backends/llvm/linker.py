"""Compiles functions with all that they call, and links them into the process."""

from __future__ import annotations

import ctypes
import sys
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple
from weakref import WeakKeyDictionary

from bytelift import settings
from bytelift.backends.llvm import leaving, machine, shortcuts
from bytelift.backends.llvm.emit import Emitter, Module
from bytelift.backends.llvm.regions import RegionEmitter
from bytelift.backends.llvm.units import Unit, remembered
from bytelift.ir.exits import Exit
from bytelift.ir.nodes import Callee, Function, Symbol


@dataclass(eq=False)
class NativeRegion:
    """`entry(thread, frame)` runs the region, for as long as this object lives."""

    entry: int
    table: ctypes.Array[ctypes.c_int64]
    exits: list[Exit]
    checks: int
    text: str
    departures: dict[int, shortcuts.Departure]
    kept: list[object]


class _Loaded(NamedTuple):
    address: int
    #: The code stays in memory, with all that it calls, for as long as this lives.
    owner: object


_loaded: WeakKeyDictionary[Callee, _Loaded] = WeakKeyDictionary()


@cache
def _c_function(name: str) -> int:
    # On POSIX the handle of the interpreter reaches every library in the process.
    libraries = [ctypes.pythonapi, ctypes.cdll.ucrtbase] if sys.platform == "win32" else [ctypes.pythonapi]
    library = next((library for library in libraries if hasattr(library, name)), ctypes.pythonapi)
    return ctypes.cast(library[name], ctypes.c_void_p).value or 0


def address_of(callee: Callee) -> int:
    return _load(callee).address


def _load(callee: Callee, callers: tuple[Callee, ...] = ()) -> _Loaded:
    """Each function is an object file of its own, so what the cache holds does not depend on who asked."""
    if callee.define is None:
        return _Loaded(_c_function(callee.name), None)
    if callee not in _loaded:
        callers = (*callers, callee)

        def build() -> Unit:
            module = Module()
            return _unit(module, module.callee(callee), callers)

        unit = build() if settings.current.debug else remembered(callee, build)
        if any(target in callers for target in unit.imports.values()):
            unit = build()
        _loaded[callee] = _link(unit, callers)
    return _loaded[callee]


def _unit(module: Module, entry: str, included: tuple[Callee, ...] = ()) -> Unit:
    """Functions that are being loaded have no address yet, so the unit includes those that it calls."""
    while pending := [
        (name, callee.define)
        for name, callee in module.callees.values()
        if callee.define and callee in included and name not in module.defined
    ]:
        for name, define in pending:
            Emitter(module, define()).emit(name)
    imports: dict[str, Callee | Symbol] = dict(module.symbols.values())
    imports |= {name: callee for name, callee in module.callees.values() if name not in module.defined}
    return Unit(machine.object_code(module.text(), verify=settings.current.debug), entry, imports)


def _link(unit: Unit, callers: tuple[Callee, ...] = ()) -> _Loaded:
    targets = {
        name: target if isinstance(target, Symbol) else _load(target, callers)
        for name, target in unit.imports.items()
    }
    library = machine.load(
        unit.code, {name: target.address for name, target in targets.items()}, [unit.entry]
    )
    return _Loaded(library[unit.entry], (library, targets))


def compile_region(function: Function, *, metered: bool = False) -> NativeRegion:
    module = Module()
    emitter = RegionEmitter(module, function, metered=metered)
    emitter.emit("region")
    loaded = _link(_unit(module, "region"))
    kept = [loaded, *emitter.fill_table(address_of)]
    return NativeRegion(
        loaded.address,
        emitter.table,
        emitter.exits,
        len(emitter.checks),
        module.text(),
        emitter.departures,
        kept,
    )


def add_shortcut(region: NativeRegion, number: int) -> None:
    """Make an exit faster, unless it raises an error or does more than write the frame."""
    record = leaving.RECORDS + leaving.RECORD_SIZE * number
    departure = region.departures.pop(number, None)
    if departure and shortcuts.can_shorten(departure.plan) and not region.table[record + leaving.ERROR]:
        loaded = _load(Callee("shortcut", define=lambda: shortcuts.shortcut(departure)))
        region.kept.append(loaded)
        region.table[record + leaving.SHORTCUT] = loaded.address
