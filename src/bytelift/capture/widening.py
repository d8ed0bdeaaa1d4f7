"""Lets paths meet whose values differ only in the classes of objects, by forgetting those classes."""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from operator import is_
from typing import TYPE_CHECKING, Any

from bytelift.capture import variants
from bytelift.capture.references import object_of
from bytelift.capture.state import CannotLeave, Path
from bytelift.capture.values import (
    NONE,
    Function,
    Object,
    Scalar,
    Value,
    fields_of,
    form,
    walk,
    with_fields,
)
from bytelift.ir.nodes import Node

if TYPE_CHECKING:
    from bytelift.capture.context import Capture
    from bytelift.capture.merge import Place

#: Where a program mixes ints and floats, numbers are boxed once there are more versions than this.
_MOST_NUMERIC_VERSIONS = 2
#: Past so many instructions, a region has no room for a second such version.
_LARGE_REGION = 400


def _is_leaf(value: Value) -> bool:
    return value is NONE or isinstance(value, Scalar | Function) or type(value) is Object


def _is_reference(value: Value) -> bool:
    return value is NONE or type(value) is Object


def _node(value: Value) -> Node | None:
    return value.node if isinstance(value, Object | Function) else value.origin


def _has_leaves(value: Value) -> bool:
    return value.holds_anything and value.is_virtual


def _enclosed(values: dict[Place, Value]) -> set[int]:
    """The unbuilt objects that some other kind of value holds too. They must stay as they are."""
    closed = (part for part in walk(tuple(values.values())) if not _has_leaves(part))
    return {id(inner) for part in closed for inner in walk(tuple(fields_of(part))) if _has_leaves(inner)}


def _outline(item: Any, numbers: dict[int, int], leaves: list[Value], kept: set[int]) -> Hashable:
    """As `form`, with the leaves taken out."""
    if isinstance(item, tuple):
        return tuple([_outline(part, numbers, leaves, kept) for part in item])
    if isinstance(item, Value) and _is_leaf(item):
        leaves.append(item)
        return None
    if not isinstance(item, Value) or not _has_leaves(item) or id(item) in numbers or id(item) in kept:
        return form(item, numbers)
    numbers[id(item)] = len(numbers)
    return id(type(item)), _outline(tuple(fields_of(item)), numbers, leaves, kept)


def _refilled(item: Any, leaves: Iterator[Value], done: dict[int, Value], kept: set[int]) -> Any:
    if isinstance(item, tuple):
        parts = tuple([_refilled(part, leaves, done, kept) for part in item])
        return item if all(map(is_, item, parts)) else parts
    if isinstance(item, Value) and _is_leaf(item):
        return next(leaves)
    if not isinstance(item, Value) or not _has_leaves(item) or id(item) in kept:
        return item
    if id(item) not in done:
        fields = tuple(fields_of(item))
        changed = _refilled(fields, leaves, done, kept)
        done[id(item)] = item if changed is fields else with_fields(item, list(changed))
    return done[id(item)]


def _split(values: dict[Place, Value]) -> tuple[Hashable, list[Value]]:
    leaves: list[Value] = []
    return (tuple(values), _outline(tuple(values.values()), {}, leaves, _enclosed(values))), leaves


def _put_back(path: Path, values: dict[Place, Value], leaves: list[Value]) -> None:
    changed = _refilled(tuple(values.values()), iter(leaves), {}, _enclosed(values))
    path.callers = tuple(frame.copy() for frame in path.callers)
    for ((depth, slot), old), new in zip(values.items(), changed, strict=True):
        frame = path.frames[depth]
        if new is not old and slot < 0:
            frame.stack[~slot] = new
        elif new is not old:
            frame.variables = {**frame.variables, slot: new}


def _boxed(c: Capture, value: Value, guesses: list[Any]) -> Value:
    node = _node(value) or object_of(c, value)
    # A constant stands in many places, and must not gather the guesses of them all.
    return variants.mixed(c, node, guesses if node.block else variants.guesses_for(c, value))


def widen(c: Capture, paths: dict[Path, dict[Place, Value]], *, may_box: bool) -> None:
    """`may_box` says that the paths stand between two instructions, where a checkpoint can be taken."""
    groups: dict[Hashable, dict[Path, list[Value]]] = {}
    for path, values in paths.items():
        outline, leaves = _split(values)
        groups.setdefault(outline, {})[path] = leaves
    for group in groups.values():
        are_shared = [
            len({_node(leaf) or leaf for leaf in column}) == 1 for column in zip(*group.values(), strict=True)
        ]
        parts: dict[Hashable, dict[Path, list[Value]]] = {}
        for path, leaves in group.items():
            pairs = zip(leaves, are_shared, strict=True)
            key = tuple([None if shared or _is_reference(leaf) else form(leaf, {}) for leaf, shared in pairs])
            parts.setdefault(key, {})[path] = leaves
        most = _MOST_NUMERIC_VERSIONS if c.steps < _LARGE_REGION else 1
        boxes_numbers = (
            may_box and len(parts) > most and (c.profile.mixes_numbers or _are_boxed_anyway(group))
        )
        for part in [group] if boxes_numbers else parts.values():
            _widen_together(c, part, paths)


def _are_boxed_anyway(rows: dict[Path, list[Value]]) -> bool:
    """Whether each number that keeps these paths apart stands beside an object other than None."""
    columns = (column for column in zip(*rows.values(), strict=True) if not all(map(_is_reference, column)))
    return all(Object in map(type, each) or len({form(x, {}) for x in each}) == 1 for each in columns)


def _widen_together(c: Capture, rows: dict[Path, list[Value]], paths: dict[Path, dict[Place, Value]]) -> None:
    columns = zip(*rows.values(), strict=True)
    guesses = {
        number: [guess for leaf in column for guess in variants.guesses_for(c, leaf)]
        for number, column in enumerate(columns)
        if len({form(leaf, {}) for leaf in column}) > 1
    }
    for path, leaves in rows.items() if guesses else ():
        _box_on(c, path, paths[path], leaves, guesses)


def _box_on(
    c: Capture, path: Path, values: dict[Place, Value], leaves: list[Value], guesses: dict[int, list[Any]]
) -> None:
    """A path on which a number cannot be built stays as it is."""
    c.enter(path)
    mark = c.b.mark()
    if not all(_node(leaves[number]) or leaves[number] is NONE for number in guesses):
        path.rollback = path.rollback or c.checkpoint()
    try:
        boxed = [_boxed(c, leaf, guesses[n]) if n in guesses else leaf for n, leaf in enumerate(leaves)]
    except CannotLeave:
        c.b.undo(mark)
    else:
        _put_back(c.here(), values, boxed)


def widen_to(
    c: Capture, path: Path, values: dict[Place, Value], header: dict[Place, Value], *, grow: bool
) -> None:
    """Bring a path to the form of a loop header. If it may `grow`, to a form that covers both."""
    (outline, leaves), (wanted, models) = _split(values), _split(header)
    if outline != wanted:
        return
    guesses = {}
    for number, (leaf, model) in enumerate(zip(leaves, models, strict=True)):
        if form(leaf, {}) != form(model, {}):
            is_free = _is_reference(leaf) or _node(leaf) is _node(model) is not None
            is_open = variants.is_mixed(model) or (grow and _is_reference(model))
            if is_open and (is_free or c.profile.mixes_numbers):
                guesses[number] = variants.guesses_for(c, leaf) + variants.guesses_for(c, model)
            elif not grow:
                return
    if guesses:
        _box_on(c, path, values, leaves, guesses)
