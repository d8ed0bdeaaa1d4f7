"""Units: object code with what it must be linked to.

A unit holds one function and, if that is a routine, the small or private routines that it calls. So what the
cache holds does not depend on who asked. A routine depends only on bytelift's own files and on what is
installed, so that is a key by which its unit is found without translating it. Whatever it links to is then
stored by name.
"""

from __future__ import annotations

import builtins
import hashlib
import marshal
import os
import sys
from collections.abc import Callable, Collection, Iterator
from functools import cache
from types import ModuleType
from typing import Any, NamedTuple

import numpy

from bytelift import settings
from bytelift.backends.cache import lookup, store
from bytelift.backends.llvm import machine
from bytelift.backends.llvm.emit import Emitter, Module
from bytelift.backends.llvm.helpers import Helpers
from bytelift.cpython.layout import layout
from bytelift.ir.nodes import Callee, Symbol
from bytelift.ir.routines import Routine, is_small
from bytelift.ir.target import HAS_FMA, vector_bytes

Target = Callee | Symbol
#: A C function's name; a constant alone in a tuple; or a module, its global, and perhaps an attribute.
Reference = str | tuple[Any, ...]
#: Routines there also depend on the build of PyTorch, so only their text can be their key.
_FOR_PYTORCH = ("bytelift.library.torch.", "bytelift.backends.fx.")


class Unit(NamedTuple):
    #: It waits for the helpers, or does their work.
    code: Callable[[], bytes]
    #: The functions that it defines, its entry first.
    exports: list[str]
    imports: dict[str, Target]


def _imports(module: Module) -> dict[str, Target]:
    imports: dict[str, Target] = dict(module.symbols.values())
    return imports | {name: callee for name, callee in module.callees.values() if name not in module.defined}


def unit_of(module: Module, helpers: Helpers, *, quick: bool = False) -> Unit:
    return Unit(machine.object_code(module.text(), helpers, quick=quick), module.defined, _imports(module))


def module_of(root: Callee, *, quick: bool, callers: Collection[Callee] = ()) -> Module:
    """Its callers have no address yet, so it gets a copy of those that it calls in turn."""

    def belongs(callee: Callee) -> bool:
        is_private = callee.name.startswith("_") and callee.unit == root.unit
        is_part = root.unit is not None and (quick or not callee.rare) and (is_private or is_small(callee))
        return is_part or callee is root or callee in callers

    module = Module()
    module.callee(root)
    while pending := [
        (name, callee.define, callee.glue)
        for name, callee in module.callees.values()
        if callee.define and name not in module.defined and belongs(callee)
    ]:
        for name, define, is_glue in pending:
            Emitter(module, define()).emit(name, is_glue=is_glue)
    return module


def unit_for(callee: Callee, helpers: Helpers, *, quick: bool) -> Unit:
    home = callee.unit or ""
    routine = getattr(sys.modules.get(home), callee.name, None)
    is_ours = (
        home.startswith("bytelift.") and not home.startswith(_FOR_PYTORCH) and isinstance(routine, Routine)
    )
    if settings.current.debug or not (is_ours and routine and routine.callee is callee and _installation()):
        return unit_of(module_of(callee, quick=quick), helpers, quick=quick)
    source = f"{_installation()} {callee.unit} {callee.name} {quick}"
    if (entry := lookup(source)) is not None:
        code, exports, stored = marshal.loads(entry)
        return Unit(lambda: code, exports, {name: _resolve(at) for name, at in stored.items()})
    module = module_of(callee, quick=quick)
    references = {name: _reference(target, routine) for name, target in _imports(module).items()}
    if None in references.values():
        return unit_of(module, helpers, quick=quick)
    generated = machine.object_code(module.text(), helpers, quick=quick, is_stored=False)

    def keep() -> bytes:
        store(source, marshal.dumps((generated(), module.defined, references)))
        return generated()

    return Unit(keep, module.defined, _imports(module))


def _identity(target: Target) -> object:
    return target.address if isinstance(target, Symbol) else target


def _target(value: object) -> Target:
    if isinstance(value, Routine):
        return value.callee
    return value if isinstance(value, Symbol) else Symbol(type(value).__name__, id(value), [value])


def _resolve(reference: Reference) -> Target:
    if isinstance(reference, str):
        return Callee(reference)
    if len(reference) == 1:
        return _target(sys.intern(reference[0]) if type(reference[0]) is str else reference[0])
    value = sys.modules[reference[0]]
    for name in reference[1:]:
        value = vars(value)[name]
    return _target(value)


def _reference(target: Target, root: Routine[Any, Any]) -> Reference | None:
    """By the first name that it has in the routine, or in those that it calls."""
    if isinstance(target, Callee) and target.define is None:
        return target.name
    constant = target.owner[0] if isinstance(target, Symbol) and type(target.owner) is list else ...
    if any(constant is each for each in (None, False, True, 0)):
        return (constant,)
    routines = [root]
    for routine in routines:
        mentions = _mentions(routine)
        if _identity(target) in mentions:
            return mentions[_identity(target)][0]
        routines += [
            each for _, each in mentions.values() if isinstance(each, Routine) and each not in routines
        ]
    return (constant,) if type(constant) is str else None


@cache
def _mentions(routine: Routine[Any, Any]) -> dict[object, tuple[Reference, object]]:
    """The globals that a routine names, and the attributes of those that are modules, by identity."""
    names, found = routine.source.__code__.co_names, dict[Reference, object]()
    for name in names:
        home = sys.modules[routine.source.__module__] if name in routine.source.__globals__ else builtins
        if name in vars(home):
            found[home.__name__, name] = value = vars(home)[name]
            if isinstance(value, ModuleType):
                found |= {
                    (home.__name__, name, part): vars(value)[part] for part in names if part in vars(value)
                }
    return {_identity(_target(value)): (path, value) for path, value in found.items()}


@cache
def _installation() -> str:
    """Empty if the package is not a folder of files."""
    try:
        files = sorted(_source_files(sys.modules["bytelift"].__path__[0]))
    except OSError:
        return ""
    facts = files, sys.version, layout(), numpy.__version__, vector_bytes(), HAS_FMA
    warnings = getattr(sys.flags, "context_aware_warnings", None)
    return hashlib.sha256(repr((*facts, warnings, machine.toolchain())).encode()).hexdigest()


def _source_files(folder: str) -> Iterator[tuple[str, int, int]]:
    for entry in os.scandir(folder):
        if entry.name.endswith(".py"):
            status = entry.stat()
            yield entry.path, status.st_mtime_ns, status.st_size
        elif entry.is_dir() and entry.name != "__pycache__":
            yield from _source_files(entry.path)
