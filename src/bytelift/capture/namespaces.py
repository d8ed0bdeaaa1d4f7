"""Variables that live outside the frame: globals, builtins, module attributes and cells."""

from __future__ import annotations

import types
from collections import ChainMap
from contextlib import suppress
from types import CellType
from typing import TYPE_CHECKING, Any

from bytelift.capture import calls, loads, merge, variants
from bytelift.capture.entries import (
    NAME_VALUES,
    UNSURE,
    find_string,
    is_found,
    overwrite_number,
    set_entry,
    value_at,
)
from bytelift.capture.makers import make_cell
from bytelift.capture.memos import find_in_namespace
from bytelift.capture.references import lasting, replace_reference
from bytelift.capture.state import Unsupported
from bytelift.capture.values import NO_EXAMPLE, NULL, Cell, Known, Object, Scalar, Tuple, Value
from bytelift.cpython.layout import layout
from bytelift.cpython.versioning import give_version
from bytelift.ir.exits import Recipe
from bytelift.ir.intrinsics import load
from bytelift.ir.nodes import CELLS, Node
from bytelift.ir.routines import routine
from bytelift.ir.types import I64, OBJECT

if TYPE_CHECKING:
    from bytelift.capture.context import Capture, Result

_LAZY_IMPORT = getattr(types, "LazyImportType", None)


@routine(result=OBJECT, reads=NAME_VALUES, writes=(), borrows=True)
def find_name(table: int, name: int) -> int:
    """The value of a dict for a string, or null."""
    slot = find_string(table, name)
    return load(slot) if slot > UNSURE else 0


def find(c: Capture, table: Node, name: str) -> Node:
    """The address of the dict's value for a name, or `ABSENT`, or `UNSURE`."""
    hash(name)
    return c.b.call(find_string.callee, table, c.b.object(name))


def example_in(c: Capture, table: Object, name: str) -> Any:
    example = table.example(c)
    if example is NO_EXAMPLE:
        return NO_EXAMPLE
    return c.stored.get((id(example), name), dict.get(example, name, NO_EXAMPLE))


def load_name(c: Capture, table: Object, name: str) -> Result:
    slot, gone = find_in_namespace(c.b, table.node, name), f"the name {name} is gone"
    c.guard(is_found(c, slot), gone, "name")
    node, example = value_at(c, table.node, slot), example_in(c, table, name)
    if _LAZY_IMPORT and node not in c.meanings:
        # Only the interpreter's load carries out the import, and puts its result in the dict.
        c.guard(c.b.negate(loads.is_class(c, c.class_of(node), _LAZY_IMPORT)), f"the lazy import of {name}")
    return c.loaded(node, NO_EXAMPLE if type(example) is _LAZY_IMPORT else example, name)


def store_name(c: Capture, table: Object, name: str, value: Value) -> None:
    example, slot = table.example(c), find_in_namespace(c.b, table.node, name)
    is_expected = example is not NO_EXAMPLE and dict.__contains__(example, name)
    if is_expected and isinstance(value, Scalar) and c.bet("name", is_found(c, slot), f"{name} is gone"):
        overwrite_number(c, table.node, slot, c.constant(name), value, NAME_VALUES)
    else:
        set_entry(c, table.node, slot, c.constant(name), value)
    c.stored[id(example), name] = c.concrete(value).example(c)


def namespace(c: Capture, which: str) -> Object:
    """The globals or the builtins of the user's function that is running."""
    function = c.user_frame.activation.function
    if function is None:
        example = c.found_namespaces[which]
        with c.at_entry():
            word = c.b.load(I64, c.real_frame, getattr(layout(), f"frame_{which}"))
            table: Value = c.heap_object(c.b.convert("bitcast", word, OBJECT), example)
    else:
        table = calls.function_part(c, function, which)
    if not isinstance(table, Object) or table.cls is not dict:
        raise Unsupported(f"a function whose {which} are not a plain dict")
    c.guard(loads.is_class(c, c.class_of(table.node), dict), f"{which} that are not a plain dict")
    return table


def load_global(c: Capture, name: str) -> Result:
    function = c.frame.activation.function
    if isinstance(function, Known):
        return c.constant(ChainMap(function.value.__globals__, function.value.__builtins__)[name])
    table = namespace(c, "globals")
    if example_in(c, table, name) is NO_EXAMPLE:
        give_version(table.example(c))
        is_absent = c.b.op("eq", find_in_namespace(c.b, table.node, name), 0)
        c.guard(is_absent, f"a new global named {name}", "name")
        table = namespace(c, "builtins")
        if example_in(c, table, name) is NO_EXAMPLE:
            raise Unsupported(f"the name {name}, which is not defined")
    return load_name(c, table, name)


def new_cell(c: Capture, content: Value, *, is_settled: bool = False) -> Value:
    if is_settled:
        # A running function holds its cells outside its frame.
        return Cell(lasting(c, content))
    node = c.b.const(0, OBJECT) if content is NULL else c.build(content)
    cell = c.heap_object(c.make(Recipe(make_cell.callee, (node,))), CellType())
    if content is not NULL:
        _note_content(c, cell, content)
    return cell


def _note_content(c: Capture, cell: Object, content: Value) -> None:
    key, content = id(cell.example(c)), c.concrete(content)
    c.stored[key, "cell"] = content.example(c)
    c.stored[key, "cell variants"] = variants.guesses_for(c, content) if variants.is_mixed(content) else []


def cell(c: Capture, slot: int) -> Object | Cell:
    activation = c.frame.activation
    free = slot - activation.source.listing.first_free
    if activation.function is None or free < 0 or slot in c.frame.variables:
        found = merge.variable(c, c.frame, slot)
    else:
        cells = calls.function_part(c, activation.function, "closure")
        if isinstance(cells, Tuple):
            found = cells.items[free]
        else:
            assert isinstance(cells, Object)
            node = c.b.load(OBJECT, cells.node, layout().tuple_items + 8 * free)
            found = c.heap_object(node, cells.example(c)[free])
    if not isinstance(found, Object | Cell) or found.python_type is not CellType:
        raise Unsupported("a cell that has not been made")
    return found


def load_cell(c: Capture, holder: Object | Cell) -> Result:
    if isinstance(holder, Cell):
        if holder.content is NULL:
            raise Unsupported("a closure variable is unbound")
        return holder.content
    example = holder.example(c)
    content = c.stored.get((id(example), "cell"), NO_EXAMPLE)
    if content is NO_EXAMPLE and example is not NO_EXAMPLE:
        with suppress(ValueError):
            content = example.cell_contents
    node = c.b.load(OBJECT, holder.node, layout().cell_value, CELLS)
    guesses = variants.Guesses([content, *c.stored.get((id(example), "cell variants"), ())])
    return c.loaded(c.checked(node, "a closure variable is unbound"), guesses)


def store_cell(c: Capture, slot: int, value: Value) -> None:
    holder = cell(c, slot)
    if isinstance(holder, Cell):
        changed = Cell(lasting(c, value))
        c.frame.variables, c.frame.dirty = {**c.frame.variables, slot: changed}, c.frame.dirty | {slot}
        return
    replace_reference(c, holder.node, holder.node, layout().cell_value, CELLS, value)
    _note_content(c, holder, value)
