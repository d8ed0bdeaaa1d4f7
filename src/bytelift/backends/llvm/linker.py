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
from bytelift.ir.exits import Exit
from bytelift.ir.nodes import Callee, Function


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
    if callee.define is None:
        return _Loaded(_c_function(callee.name), None)
    if callee not in _loaded:
        module = Module()
        name = module.callee(callee)
        Emitter(module, callee.define()).emit(name)
        _loaded[callee] = _link(module, name, (*callers, callee))
    return _loaded[callee]


def _link(module: Module, entry: str, callers: tuple[Callee, ...] = ()) -> _Loaded:
    """Each function is an object file of its own, so what the cache holds does not depend on who asked."""
    outside: dict[str, _Loaded] = {}
    while pending := [
        (name, callee)
        for name, callee in module.callees.values()
        if name not in outside and name not in module.defined
    ]:
        for name, callee in pending:
            # A caller has no address yet, so a function that calls it back gets a copy.
            if callee.define and callee in callers:
                Emitter(module, callee.define()).emit(name)
            else:
                outside[name] = _load(callee, callers)
    imports = {name: loaded.address for name, loaded in outside.items()}
    imports |= {name: symbol.address for name, symbol in module.symbols.values()}
    library = machine.load(
        machine.object_code(module.text(), verify=settings.current.debug), imports, [entry]
    )
    return _Loaded(library[entry], (library, outside, module.symbols))


def compile_region(function: Function, *, metered: bool = False) -> NativeRegion:
    module = Module()
    emitter = RegionEmitter(module, function, metered=metered)
    emitter.emit("region")
    loaded = _link(module, "region")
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
