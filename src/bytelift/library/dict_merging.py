"""Dicts in bulk: copying, merging and clearing them, and filling a dict or a `Counter` from an iterable."""

import operator
from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import Any

from bytelift.capture import calls
from bytelift.capture.context import Capture, Result
from bytelift.capture.entries import ANY_KEYS, DICT_KEYS
from bytelift.capture.references import NOISY_DEATH
from bytelift.capture.rules import rule
from bytelift.capture.values import NO_EXAMPLE, NONE, Iterating, Known, Object, Table, Value
from bytelift.cpython.layout import layout
from bytelift.ir.intrinsics import load, load8
from bytelift.ir.routines import routine
from bytelift.library.classes import pinned
from bytelift.library.consumers import collected_keys
from bytelift.library.dicts import as_table, dict_size, entry_example, note_entry
from bytelift.library.equality import NOT_PLAIN, is_key
from bytelift.library.evaluation import clear, empties_quietly, made_by, perform, require_small

_PLAIN = (dict, defaultdict)
_ITERABLE = (Iterating, list, tuple, str, range)
_MOST_EXAMPLES = 256


@routine(reads=DICT_KEYS, writes=())
def has_plain_keys(table: int) -> int:
    keys = load(table + layout().dict_keys)
    if load8(keys + layout().keys_kind) == ANY_KEYS:
        entries = keys + layout().keys_indices + (1 << load8(keys + layout().keys_log2_index_bytes))
        for entry in range(entries, entries + 24 * load(keys + layout().keys_entry_count), 24):
            if load(entry + 8) and not is_key(load(entry + 8)):
                return 0
    return 1


def _plain(c: Capture, value: Value) -> Object:
    """CPython compares keys whose hashes are the same."""
    table = as_table(c, value)
    require_small(c, dict_size(c, table), "dict")
    c.checked(c.b.call(has_plain_keys.callee, table.node), NOT_PLAIN)
    return table


def _note_entries(c: Capture, table: Object, source: Object) -> None:
    key, value = (entry_example(c, source, part) for part in ("any key", "any value"))
    note_entry(c, table, key, value)


def _copy(c: Capture, function: Any, value: Value) -> Object:
    source = _plain(c, value)
    example = source.example(c)
    names = () if example is NO_EXAMPLE else [item for item in dict.items(example) if type(item[0]) is str]
    result = made_by(c, function, (source,), dict(names[:_MOST_EXAMPLES]))
    _note_entries(c, result, source)
    return result


rule(dict, _PLAIN)(lambda c, table, /: None if isinstance(table, Table) else _copy(c, dict, table))
rule(dict.copy, dict)(lambda c, table, /: None if isinstance(table, Table) else _copy(c, dict.copy, table))
rule(dict.clear, (*_PLAIN, Counter))(lambda c, table, /: clear(c, dict.clear, as_table(c, table)))


@rule(dict.update, _PLAIN, _PLAIN)
def _update(c: Capture, target: Value, value: Value, /) -> Value:
    table, source = _plain(c, target), _plain(c, value)
    c.checked(c.b.call(empties_quietly.callee, table.node), NOISY_DEATH)
    perform(c, dict.update, table, source)
    _note_entries(c, table, source)
    return NONE


@rule(operator.or_, dict, dict)
def _merged(c: Capture, one: Value, other: Value) -> Value:
    result = _copy(c, dict.copy, one)
    with c.unobserved():
        _update(c, result, other)
    return result


def _put(table: Any, key: Any, value: Any) -> None:
    raise NotImplementedError


@rule(_put, Value, Value, Value)
def _put_in_new_dict(c: Capture, table: Value, key: Value, value: Value) -> Result:
    with c.unobserved():
        return c.apply(operator.setitem, table, key, value)


def _with_pairs(table: dict[Any, Any], pairs: Iterable[tuple[Any, Any]]) -> dict[Any, Any]:
    for key, value in pairs:
        _put(table, key, value)
    return table


def _with_keys(table: dict[Any, Any], keys: Iterable[Any], value: Any) -> dict[Any, Any]:
    for key in keys:
        _put(table, key, value)
    return table


def _with_counts(table: Counter[Any], keys: Iterable[Any]) -> Counter[Any]:
    for key in keys:
        _put(table, key, table[key] + 1)
    return table


@rule(dict, _ITERABLE)
def _from_pairs(c: Capture, pairs: Value, /) -> Result | None:
    return calls.inline_library(c, _with_pairs, (as_table(c, Table((), ())), pairs), {})


#: Each look-up of a class method makes a new object, so this one stands for all.
_FROM_KEYS = dict.fromkeys


@rule(getattr, Known, str)
def _class_method(c: Capture, owner: Known, name: Value, /) -> Value | None:
    return Known(_FROM_KEYS) if owner.value is dict and c.known(name) == "fromkeys" else None


@rule(_FROM_KEYS, Value)
def _from_keys(c: Capture, keys: Value, value: Value = NONE, /) -> Result | None:
    return calls.inline_library(c, _with_keys, (as_table(c, Table((), ())), keys, c.shareable(value)), {})


@rule(Counter)
def _counter(c: Capture, keys: Value | None = None, /) -> Result | None:
    if keys and not isinstance(keys, Iterating) and keys.python_type not in _ITERABLE:
        return None
    keys = keys and collected_keys(c, keys)
    pinned(c, Counter)
    table = made_by(c, dict.__new__, (Known(Counter),), Counter())
    return calls.inline_library(c, _with_counts, (table, keys), {}) if keys else table
