"""Compiles functions with all that they call, and links them into the process."""

from __future__ import annotations

import ctypes
import sys
from dataclasses import dataclass
from functools import cache
from typing import Any

from bytelift import settings
from bytelift.backends.llvm import machine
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
    kept: list[object]


#: Routines stay loaded for the life of the process.
_routines: dict[Callee, tuple[int, object]] = {}


@cache
def _c_function(name: str) -> int:
    # On POSIX the handle of the interpreter reaches every library in the process.
    libraries = [ctypes.pythonapi, ctypes.cdll.ucrtbase] if sys.platform == "win32" else [ctypes.pythonapi]
    library = next((library for library in libraries if hasattr(library, name)), ctypes.pythonapi)
    return ctypes.cast(library[name], ctypes.c_void_p).value or 0


def address_of(callee: Callee) -> int:
    if callee.define is None:
        return _c_function(callee.name)
    _load_routines([callee])
    return _routines[callee][0]


def _define_reachable(module: Module, *, routines: bool) -> None:
    """Define the callees that the module names and that are not loaded: routines, or else the others."""
    position = 0
    while position < len(module.callees):
        for name, callee in list(module.callees.values())[position:]:
            position += 1
            if callee.define and bool(callee.unit) == routines and callee not in _routines:
                Emitter(module, callee.define()).emit(name)


def _link(module: Module, exports: list[str]) -> tuple[Any, str]:
    outside = {name: callee for name, callee in module.callees.values() if name not in module.defined}
    imports = {name: address_of(callee) for name, callee in outside.items()}
    imports |= {name: symbol.address for name, symbol in module.symbols.values()}
    text = module.text()
    library = machine.load(machine.object_code(text, verify=settings.current.debug), imports, exports)
    return library, text


def _load_routines(callees: list[Callee]) -> None:
    module = Module()
    for callee in callees:
        if callee.unit and callee not in _routines:
            module.callee(callee)
    if module.callees:
        _define_reachable(module, routines=True)
        library, _ = _link(module, sorted(module.defined))
        for name, callee in module.callees.values():
            if name in module.defined:
                _routines[callee] = library[name], (library, module.symbols)


def compile_region(function: Function) -> NativeRegion:
    module = Module()
    emitter = RegionEmitter(module, function)
    emitter.emit("region")
    _define_reachable(module, routines=False)
    plans = [node.attr.plan for node in function.nodes() if getattr(node.attr, "plan", None)]
    makers = {step.maker: None for plan in plans for step in plan.steps}
    _load_routines([*(callee for _, callee in module.callees.values()), *makers])
    library, text = _link(module, ["region"])
    kept = [library, module.symbols, *emitter.fill_table(address_of)]
    return NativeRegion(library["region"], emitter.table, emitter.exits, len(emitter.checks), text, kept)
