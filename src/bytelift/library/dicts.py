"""Dicts, `defaultdict` and `Counter`."""

import itertools
import operator
from collections import Counter, OrderedDict, defaultdict
from typing import Any

from bytelift.capture.census import contents, note_stored, stored_in
from bytelift.capture.context import Capture, Result
from bytelift.capture.entries import (
    ABSENT,
    ALL_ENTRIES,
    DICT_KEYS,
    is_found,
    overwrite_number,
    put_entry,
    set_entry,
    value_at,
)
from bytelift.capture.makers import make_table
from bytelift.capture.references import SEARCH_DEPTH, dies_quietly, object_of
from bytelift.capture.rules import rule
from bytelift.capture.state import Unsupported
from bytelift.capture.values import (
    NO_EXAMPLE,
    NONE,
    Object,
    Scalar,
    Table,
    Value,
    literal_text,
)
from bytelift.capture.variants import from_container, narrowed
from bytelift.cpython.containers import containers
from bytelift.cpython.layout import layout
from bytelift.ir.intrinsics import c_int, load
from bytelift.ir.nodes import DICTS, Node
from bytelift.ir.routines import routine
from bytelift.ir.types import I64, OBJECT
from bytelift.library import keyword_tables  # noqa: F401  Its rules come first.
from bytelift.library.evaluation import made_by
from bytelift.library.keys import change_entry, find_key, hashes_itself
from bytelift.library.positions import LONGEST

DICT = (dict, defaultdict, Counter)
#: An OrderedDict is looked into as any dict is, but keeps its order elsewhere.
READABLE = (*DICT, OrderedDict)
_MOST_SEARCHED = 256
_UNSET = object()
_INHERITED = {"__getitem__", "__setitem__", "__contains__", "__len__", "__bool__", "__iter__"}


def as_table(c: Capture, value: Value) -> Object:
    if isinstance(value, Table):
        return Object(c.build(value), dict)
    assert isinstance(value, Object)
    if value.cls is Counter and (
        _INHERITED & vars(Counter).keys() or Counter.__missing__.__module__ != Counter.__module__
    ):
        raise Unsupported("a Counter whose class has been changed")
    return value


def dict_size(c: Capture, table: Object) -> Node:
    return c.b.load(I64, table.node, layout().dict_used, DICT_KEYS).narrow(0, LONGEST)


rule(len, READABLE)(lambda c, table: c.integer(dict_size(c, as_table(c, table))))
rule(bool, READABLE)(lambda c, table: c.boolean(c.b.op("ne", dict_size(c, as_table(c, table)), 0)))


# Examples. Looking a key up in one could run the user's code, so they are searched.


def _named_example(c: Capture, example: Any, name: str) -> Any:
    if (id(example), name) in c.stored:
        return c.stored[id(example), name]
    entries = itertools.islice(dict.items(example), _MOST_SEARCHED)
    return next((value for key, value in entries if type(key) is str and key == name), _UNSET)


def entry_example(c: Capture, table: Value, part: str, name: str | None = None) -> Any:
    """A key or a value."""
    example = table.example(c)
    if example is NO_EXAMPLE:
        return NO_EXAMPLE
    if name is not None and (found := _named_example(c, example, name)) is not _UNSET:
        return found
    first = next(iter(dict.keys(example) if part == "any key" else dict.values(example)), NO_EXAMPLE)
    return c.stored.get((id(example), part), NO_EXAMPLE) if first is NO_EXAMPLE else first


def note_entry(c: Capture, table: Object, key: Any, value: Any) -> None:
    example = table.example(c)
    if example is not NO_EXAMPLE:
        c.stored[id(example), "any key"], c.stored[id(example), "any value"] = key, value
        note_stored(c, example, "any value", value)


def _note(c: Capture, table: Object, key: Value, value: Value) -> None:
    content = c.concrete(value).example(c)
    note_entry(c, table, c.concrete(key).example(c), content)
    c.stored[id(table.example(c)), literal_text(c, key)] = content


def _value(c: Capture, table: Object, key: Value, slot: Node, guess: Value | None = None) -> Result:
    name = key.example(c) if key.python_type is str else None
    example = entry_example(c, table, "any value", name if type(name) is str else None)
    if example is NO_EXAMPLE and guess and guess is not NONE:
        example = guess.example(c)
    # A fixed name picks a field of a record, whose other values say nothing.
    if literal_text(c, key) is None or example is NO_EXAMPLE:
        holder = table.example(c)
        example = from_container(c, example, contents(holder), stored_in(c, holder, "any value"))
    return c.loaded(value_at(c, table.node, slot, DICTS), example, literal_text(c, key))


# Entries


@rule(defaultdict, Value)
def _defaultdict(c: Capture, factory: Value, /) -> Value | None:
    example = factory.example(c)
    return made_by(c, defaultdict, (factory,), defaultdict(example)) if callable(example) else None


def _has(c: Capture, table: Object, key: Value, slot: Node) -> Node:
    """Whether a search found its key. A dict that is asked for a fixed name tends to give a fixed answer."""
    test, name, example = is_found(c, slot), literal_text(c, key), table.example(c)
    if name is None or example is NO_EXAMPLE or dict.__len__(example) > _MOST_SEARCHED:
        return test
    is_there = _named_example(c, example, name) is not _UNSET
    holds = c.bet("entry", test if is_there else c.b.negate(test), f"the key {name!r} has come or gone")
    return c.b.truth(is_there) if holds else test


@rule(operator.contains, READABLE, Value)
def _contains(c: Capture, value: Value, key: Value) -> Value:
    table = as_table(c, value)
    return c.boolean(_has(c, table, key, find_key(c, table.node, key)))


@rule(operator.getitem, READABLE, Value)
def _get_item(c: Capture, value: Value, key: Value) -> Result:
    table = as_table(c, value)
    if table.cls is Counter:
        return _get(c, table, key, c.constant(0))
    slot = find_key(c, table.node, key)
    if table.cls is not defaultdict:
        c.guard(is_found(c, slot), "a key that is missing")
        return _value(c, table, key, slot)

    def missing() -> Result:
        factory = c.b.load(OBJECT, table.node, containers().default_factory, DICTS)
        example = getattr(table.example(c), "default_factory", NO_EXAMPLE)
        maker = c.single(
            narrowed(c, c.single(c.loaded(c.checked(factory, "a key that is missing"), example, "default")))
        )
        made = c.call(maker, ())
        return c.then(made, lambda default: _inserted(c, table, find_key(c, table.node, key), key, default))

    # The missing key comes first, so that what it inserts is an example of the others.
    return c.choose(c.b.op("eq", slot, ABSENT), missing, lambda: _value(c, table, key, _found(c, slot)))


def _found(c: Capture, slot: Node) -> Node:
    c.guard(is_found(c, slot), "a key that is missing")
    return slot


def _inserted(c: Capture, table: Object, slot: Node, key: Value, value: Value) -> Value:
    value = c.shareable(value)
    if hashes_itself(c, key):
        change_entry(c, put_entry, table.node, slot, key, object_of(c, c.concrete(value)))
    else:
        set_entry(c, table.node, slot, key, value)
    _note(c, table, key, value)
    return c.concrete(value)


@rule(dict.get, READABLE, Value)
def _get(c: Capture, source: Value, key: Value, default: Value = NONE, /) -> Result:
    table = as_table(c, source)
    slot = find_key(c, table.node, key)
    return c.choose(_has(c, table, key, slot), lambda: _value(c, table, key, slot, default), lambda: default)


@rule(dict.setdefault, DICT, Value)
def _set_default(c: Capture, target: Value, key: Value, default: Value = NONE, /) -> Result:
    table = as_table(c, target)
    slot = find_key(c, table.node, key)
    return c.choose(
        is_found(c, slot),
        lambda: _value(c, table, key, slot, default),
        lambda: _inserted(c, table, slot, key, default),
    )


@rule(operator.setitem, DICT, Value, Value)
def _set_item(c: Capture, target: Value, key: Value, value: Value) -> Result:
    table = as_table(c, target)
    slot = find_key(c, table.node, key)
    if not isinstance(value, Scalar) or not _may_be_filled(c, table):
        return _inserted(c, table, slot, key, value) and NONE

    def overwrite() -> Value:
        overwrite_number(c, table.node, slot, key, value, DICTS)
        _note(c, table, key, value)
        return NONE

    return c.choose(is_found(c, slot), overwrite, lambda: _inserted(c, table, slot, key, value) and NONE)


def _may_be_filled(c: Capture, table: Object) -> bool:
    """False for a display, whose keys mostly differ."""
    return table.node.attr is not make_table.callee or table.node.block is not c.b.block


@routine(reads=DICTS, writes=ALL_ENTRIES)
def delete_entry(table: int, slot: int, key: int) -> int:
    if not dies_quietly(load(slot), SEARCH_DEPTH):
        return 0
    # Unless the keys are shared, each comes just before its value.
    if not load(table + layout().dict_values) and not dies_quietly(load(slot - 8), SEARCH_DEPTH):
        return 0
    return c_int.PyDict_DelItem(table, key) == 0


def _delete(c: Capture, table: Object, slot: Node, key: Value, result: Value) -> Value:
    change_entry(c, delete_entry, table.node, slot, key)
    return result


@rule(operator.delitem, (dict, defaultdict), Value)
def _delete_item(c: Capture, target: Value, key: Value) -> Value:
    table = as_table(c, target)
    return _delete(c, table, _found(c, find_key(c, table.node, key)), key, NONE)


@rule(dict.pop, DICT, Value)
def _pop(c: Capture, target: Value, key: Value, default: Value | None = None, /) -> Result:
    table = as_table(c, target)
    slot = find_key(c, table.node, key)

    def present() -> Result:
        value = _value(c, table, key, _found(c, slot), default)
        return c.then(value, lambda result: _delete(c, table, slot, key, result))

    return present() if default is None else c.choose(is_found(c, slot), present, lambda: default)
