"""Object code with what it must be linked to, and a way to get a routine's without translating it.

A routine depends only on bytelift's own files and on what is installed, so that is its key in the disk cache.
Whatever it links to is stored as the name by which its source mentions it.
"""

from __future__ import annotations

import builtins
import hashlib
import marshal
import os
import sys
from collections.abc import Callable, Iterator
from functools import cache
from types import ModuleType
from typing import Any, NamedTuple

import numpy

from bytelift.backends.cache import cached
from bytelift.backends.llvm import machine
from bytelift.cpython.layout import layout
from bytelift.ir.nodes import Callee, Symbol
from bytelift.ir.routines import Routine
from bytelift.ir.target import vector_bytes


class Unit(NamedTuple):
    code: bytes
    entry: str
    imports: dict[str, Callee | Symbol]


def remembered(callee: Callee, build: Callable[[], Unit]) -> Unit:
    """What `build` returns, which is the unit of the callee."""
    routine = getattr(sys.modules.get(callee.unit or ""), callee.name, None)
    is_ours = (callee.unit or "").startswith("bytelift.") and isinstance(routine, Routine)
    if not (is_ours and routine and routine.callee is callee and _installation()):
        return build()
    mentions, build = dict(_mentions(routine)), cache(build)

    def describe() -> bytes:
        unit, names = build(), {_identity(target): name for name, target in mentions.items()}
        imports = {
            name: names.get(_identity(target), _c_name(target)) for name, target in unit.imports.items()
        }
        return marshal.dumps((unit.code, unit.entry, imports))

    code, entry, imports = marshal.loads(cached(f"{_installation()} {callee.unit} {callee.name}", describe))
    if None in imports.values():
        return build()
    targets = {name: Callee(at) if isinstance(at, str) else mentions[at] for name, at in imports.items()}
    return Unit(code, entry, targets)


def _identity(target: Callee | Symbol) -> object:
    return target.address if isinstance(target, Symbol) else target


def _c_name(target: Callee | Symbol) -> str | None:
    return target.name if isinstance(target, Callee) and target.define is None else None


def _mentions(routine: Routine[Any, Any]) -> Iterator[tuple[tuple[str, ...], Callee | Symbol]]:
    """The constants and globals of a routine, and the attributes of those that are modules."""
    code, namespace = routine.source.__code__, vars(builtins) | routine.source.__globals__
    found: dict[tuple[str, ...], object] = {("", repr(value)): value for value in (None, False, True, 0)}
    for name in filter(namespace.__contains__, code.co_names):
        found[name,] = value = namespace[name]
        if isinstance(value, ModuleType):
            found |= {(name, part): vars(value)[part] for part in code.co_names if part in vars(value)}
    for path, value in found.items():
        if isinstance(value, Routine):
            yield path, value.callee
        else:
            yield path, value if isinstance(value, Symbol) else Symbol(path[-1], id(value), [value])


@cache
def _installation() -> str:
    """Empty if the package is not a folder of files."""
    try:
        files = sorted(_source_files(sys.modules["bytelift"].__path__[0]))
    except OSError:
        return ""
    facts = files, sys.version, layout(), numpy.__version__, vector_bytes(), machine.toolchain()
    return hashlib.sha256(repr(facts).encode()).hexdigest()


def _source_files(folder: str) -> Iterator[tuple[str, int, int]]:
    for entry in os.scandir(folder):
        if entry.name.endswith(".py"):
            status = entry.stat()
            yield entry.path, status.st_mtime_ns, status.st_size
        elif entry.is_dir() and entry.name != "__pycache__":
            yield from _source_files(entry.path)
