"""The instructions that put containers and strings together, and that take sequences apart."""

from __future__ import annotations

import operator
from typing import TYPE_CHECKING, Any

from bytelift.capture.handlers import HANDLERS, Handler, Several, discard, finish, handles, take
from bytelift.capture.keywords import keywords_in
from bytelift.capture.operations import joined, operate, unpack, unpacked
from bytelift.capture.state import Unsupported
from bytelift.capture.values import NONE, ListDisplay, Object, Slice, Table, Tuple, Value, literal_text
from bytelift.cpython.instructions import stack_effect

if TYPE_CHECKING:
    from bytelift.capture.context import Capture, Result


def _items(c: Capture, count: int) -> tuple[Value, ...]:
    return tuple(map(c.shareable, take(c, count)))


@handles
def _build_tuple(c: Capture, count: int) -> Value:
    return Tuple(_items(c, count))


@handles
def _build_list(c: Capture, count: int) -> Value:
    # A display in a display is still held in one place only.
    items = (item if isinstance(item, ListDisplay) else c.shareable(item) for item in take(c, count))
    display = ListDisplay(tuple(items))
    # An empty list is there to be filled, unless it is how a display of constants or of `*items` begins.
    return display if count or _is_extended_next(c) else c.shareable(display)


def _is_extended_next(c: Capture) -> bool:
    top = len(c.frame.stack) + 1
    for step in c.frame.activation.source.listing.instructions[c.frame.index + 1 : c.frame.index + 24]:
        if step.op == "list_extend" and step.depth == top + 1:
            return True
        if step.depth - stack_effect(step)[0] < top or step.target is not None:
            break
    return False


@handles
def _build_slice(c: Capture, count: int) -> Value:
    start, stop, step = (*_items(c, count), NONE)[:3]
    return Slice(start, stop, step)


def _filled(c: Capture, cls: type, add: Any, entries: list[tuple[Value, ...]]) -> Value:
    container = c.heap_object(c.build(c.single(c.apply(cls))), cls())
    with c.unobserved():
        for entry in entries:
            c.single(c.apply(add, container, *entry))
    return container


@handles
def _build_set(c: Capture, count: int) -> Value:
    return _filled(c, set, set.add, [(item,) for item in _items(c, count)])


def _table(c: Capture, keys: tuple[Value, ...], values: tuple[Value, ...]) -> Value:
    following = c.frame.activation.source.listing.instructions[c.frame.index + 1 : c.frame.index + 3]
    is_comprehension = not keys and any(step.op in ("swap", "for_iter", "get_iter") for step in following)
    names = [name for key in keys if (name := literal_text(c, key)) is not None]
    if len(names) == len(keys) and not is_comprehension:
        return Table.of(dict(zip(names, values, strict=True)))
    return _filled(c, dict, operator.setitem, list(zip(keys, values, strict=True)))


@handles
def _build_map(c: Capture, count: int) -> Value:
    items = _items(c, 2 * count)
    return _table(c, items[::2], items[1::2])


@handles
def _build_keyed_map(c: Capture, count: int) -> Value:
    keys = unpack(c, c.frame.stack.pop(), count)
    return _table(c, keys, _items(c, count))


def named_in(c: Capture, table: Value) -> dict[str, Value]:
    """What `**table` passes."""
    return table.entries if isinstance(table, Table) else keywords_in(c, table)


@handles
def _dict_merge(c: Capture, distance: int) -> None:
    added = named_in(c, c.frame.stack.pop())
    earlier = named_in(c, c.frame.stack[-distance])
    if earlier.keys() & added.keys():
        raise Unsupported("a keyword argument that is given twice")
    c.frame.stack[-distance] = Table.of(earlier | added)


def _is_short_tuple(c: Capture, value: Value) -> bool:
    """Of any subclass that is held as its items, or on the heap and likely to keep its length."""
    if not isinstance(value, Object):
        return issubclass(value.python_type or object, tuple)
    example = value.example(c)
    return type(example) is tuple and len(example) <= 8 and c.may_bet("length")


def _adds_to_container(function: Any, count: int) -> Handler:
    def handler(c: Capture, distance: int) -> Result:
        operands = take(c, count)
        display = c.frame.stack[-distance]
        if function is list.extend and isinstance(display, ListDisplay) and _is_short_tuple(c, operands[0]):
            items = display.items + unpack(c, operands[0])
            c.frame.stack[-distance] = ListDisplay(items)
            return Several()
        if function is list.append and isinstance(display, ListDisplay):
            c.frame.stack[-distance] = ListDisplay((*display.items, c.shareable(operands[0])))
            return Several()
        if function is dict.update and isinstance(display, Table) and isinstance(operands[0], Table):
            c.frame.stack[-distance] = Table.of(display.entries | operands[0].entries)
            return Several()
        container = c.shareable(display)
        if not c.frame.activation.atomic:
            return discard(c, c.apply(function, container, *operands))
        # Nothing else can see a display until it is finished, and an atomic frame's exits drop it.
        with c.unobserved():
            c.single(c.apply(function, container, *operands))
        return Several()

    return handler


HANDLERS.update(
    list_append=_adds_to_container(list.append, 1),
    list_extend=_adds_to_container(list.extend, 1),
    set_add=_adds_to_container(set.add, 1),
    set_update=_adds_to_container(set.update, 1),
    dict_update=_adds_to_container(dict.update, 1),
    map_add=_adds_to_container(operator.setitem, 2),
)


@handles
def _list_to_tuple(c: Capture, _: None) -> Result:
    return c.apply(tuple, c.frame.stack.pop())


@handles
def _unpack(c: Capture, count: int) -> Result:
    result = operate(c, unpacked, "unpacking", c.frame.stack.pop(), c.integer(count))
    return finish(c, result, lambda items: items.items[::-1])


@handles
def _unpack_star(c: Capture, counts: tuple[int, int]) -> Value:
    items = unpack(c, c.frame.stack.pop())
    before, end = counts[0], len(items) - counts[1]
    if end < before:
        raise Unsupported("too few values to unpack")
    return Several(*(*items[:before], ListDisplay(items[before:end]), *items[end:])[::-1])


# Strings

_CONVERSIONS = {"s": str, "r": repr, "a": ascii}


@handles
def _convert(c: Capture, conversion: str) -> Result:
    return operate(c, _CONVERSIONS[conversion], "formatting", c.frame.stack.pop())


@handles
def _format(c: Capture, how: tuple[str, bool]) -> Result:
    conversion, has_spec = how
    value, *spec = take(c, 1 + has_spec)
    if conversion:
        value = c.single(operate(c, _CONVERSIONS[conversion], "formatting", value))
    return operate(c, format, "formatting", value, *spec)


@handles
def _build_string(c: Capture, count: int) -> Result:
    return operate(c, joined, "formatting", *take(c, count))
