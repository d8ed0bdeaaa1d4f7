"""Gives a region a version for each model and mode.

One function often runs several models, and a model is switched between training and evaluation. The region's
bets on layers and flags would soon be lost, so its entry tells such calls apart. Nothing else relies on that.
"""

from __future__ import annotations

import weakref
from contextlib import suppress
from types import CellType
from typing import Any

from torch import nn

from bytelift.capture.context import Capture
from bytelift.capture.loads import frame_object
from bytelift.capture.namespaces import find_name
from bytelift.cpython.containers import containers
from bytelift.cpython.layout import layout
from bytelift.ir.intrinsics import address, c_int, c_word, load, release, scratch, store
from bytelift.ir.nodes import EVERYTHING, Node
from bytelift.ir.routines import routine
from bytelift.ir.types import I64

#: How many modules a region's entry looks at, and how far into each.
_MOST_SELECTING, _DEPTH = 3, 2
_TRAINING, _SUBMODULES = "training", "_modules"


@routine()
def attributes_of(module: int) -> int:
    """Borrowed from the module. Null for an object that has none."""
    table: int = c_word.PyObject_GenericGetDict(module, 0)
    if not table:
        c_word.PyErr_Clear()
    release(table)
    return table


def structure_of(module: object, depth: int) -> tuple[Any, ...]:
    """The class, held weakly; and then, down to a depth, the name and the structure of each submodule."""
    children = getattr(module, "__dict__", {}).get(_SUBMODULES) if depth else None
    if type(children) is not dict:
        return (weakref.ref(type(module)),)
    parts = (part for name, child in children.items() for part in (name, structure_of(child, depth - 1)))
    return weakref.ref(type(module)), *parts


@routine(reads=EVERYTHING, writes=())
def has_structure(module: int, structure: int) -> int:
    parts, count = structure + layout().tuple_items, load(structure + layout().var_size) // 2
    if not module or load(module + layout().object_type) != load(load(parts) + containers().weak_referent):
        return 0
    attributes = attributes_of(module) if count else 0
    table = find_name(attributes, address(_SUBMODULES)) if attributes else 0
    if not table or load(table + layout().object_type) != address(dict):
        return count == 0
    state = scratch(24)
    store(state, 0)
    for part in range(parts + 8, parts + 16 * count, 16):
        if not c_int.PyDict_Next(table, state, state + 8, state + 16):
            return 0
        if load(state + 8) != load(part) and c_int.PyUnicode_Compare(load(state + 8), load(part)):
            c_word.PyErr_Clear()
            return 0
        if not has_structure(load(state + 16), load(part + 8)):
            return 0
    return load(table + layout().dict_used) == count


@routine(reads=EVERYTHING, writes=())
def _holds_structure(value: int, structure: int) -> int:
    is_cell = load(value + layout().object_type) == address(CellType) if value else 0
    return has_structure(load(value + layout().cell_value) if is_cell else value, structure)


@routine(reads=EVERYTHING, writes=())
def _is_in_mode(reference: int, flag: int) -> int:
    """From a weak reference to a module. True also if that has died."""
    module = load(reference + containers().weak_referent)
    attributes = attributes_of(module) if module != address(None) else 0
    return find_name(attributes, address(_TRAINING)) == flag if attributes else 1


def _content(value: object) -> object:
    with suppress(ValueError):
        return value.cell_contents if type(value) is CellType else value
    return None


def _place_of(c: Capture, module: nn.Module) -> Node | None:
    """What the variable or the global of the region's own function holds, if one has this module."""
    source = c.root.source
    for slot, value in enumerate(c.found[: source.slot_count]):
        if _content(value) is module:
            return frame_object(c, layout().frame_slots + 8 * slot)
    table = c.found_namespaces.get("globals", {})
    for name in source.code.co_names if type(table) is dict else ():
        if table.get(name) is module:
            return c.b.call(
                find_name.callee, c.b.load(I64, c.real_frame, layout().frame_globals), c.b.object(name)
            )
    return None


def select_by_model(c: Capture, module: nn.Module) -> None:
    chosen, flag = c.stored.setdefault((id(nn.Module), "selecting"), set()), vars(module).get(_TRAINING)
    if len(chosen) >= _MOST_SELECTING or id(module) in chosen or type(flag) is not bool:
        return
    chosen.add(id(module))
    b = c.b
    with c.at_entry():
        is_same = b.call(_is_in_mode.callee, b.object(weakref.ref(module)), b.object(flag))
        c.guard(b.op("ne", is_same, 0), "a module has been switched between training and evaluation")
        if place := _place_of(c, module):
            is_alike = b.call(_holds_structure.callee, place, b.object(structure_of(module, _DEPTH)))
            c.guard(b.op("ne", is_alike, 0), "another model")
