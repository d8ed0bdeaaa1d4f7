"""Dicts that are not built while their keys are known strings. Any other use builds them."""

import operator
from dataclasses import replace

from bytelift.capture.context import Capture, Result
from bytelift.capture.rules import rule
from bytelift.capture.values import NONE, Table, Value, literal_text, walk

#: With more entries, each further one would make a version of whatever follows for little gain.
_MOST_ENTRIES = 24


def _change(c: Capture, table: Table, entries: dict[str, Value]) -> None:
    c.replace({table: replace(table, names=tuple(entries), values=tuple(entries.values()))})


def _added(c: Capture, table: Table, entries: dict[str, Value]) -> Value | None:
    if len(table.entries | entries) > _MOST_ENTRIES or table in walk(tuple(entries.values())):
        return None
    entries = {name: c.shareable(value) for name, value in entries.items()}
    _change(c, table, table.entries | entries)
    return NONE


@rule(dict)
def _dict(c: Capture, source: Value | None = None, /, **entries: Value) -> Value | None:
    if source is not None and not isinstance(source, Table):
        return None
    added = {name: c.shareable(value) for name, value in entries.items()}
    return Table.of((source.entries if source else {}) | added)


rule(dict.copy, Table)(lambda c, table, /: Table.of(table.entries))
rule(len, Table)(lambda c, table, /: c.integer(len(table.names)))
rule(bool, Table)(lambda c, table, /: c.boolean(bool(table.names)))
rule(dict.update, Table, Table)(lambda c, table, other, /: _added(c, table, other.entries))


@rule(operator.contains, Table, str)
def _contains(c: Capture, table: Table, key: Value) -> Value | None:
    name = literal_text(c, key)
    return None if name is None and table.names else c.boolean(name in table.names)


@rule(operator.getitem, Table, str)
def _get_item(c: Capture, table: Table, key: Value) -> Value | None:
    name = literal_text(c, key)
    return None if name is None else table.entries.get(name)


@rule(dict.get, Table, str)
def _get(c: Capture, table: Table, key: Value, default: Value = NONE, /) -> Value | None:
    name = literal_text(c, key)
    return None if name is None else table.entries.get(name, default)


@rule(operator.setitem, Table, str, Value)
def _set_item(c: Capture, table: Table, key: Value, value: Value) -> Value | None:
    name = literal_text(c, key)
    return None if name is None else _added(c, table, {name: value})


@rule(dict.setdefault, Table, str)
def _set_default(c: Capture, table: Table, key: Value, default: Value = NONE, /) -> Value | None:
    default = c.shareable(default)
    return _get_item(c, table, key) or (_set_item(c, table, key, default) and default)


@rule(dict.pop, Table, str)
def _pop(c: Capture, table: Table, key: Value, default: Value | None = None, /) -> Result | None:
    name, entries = literal_text(c, key), table.entries
    if name is None or name not in entries:
        return None if name is None else default
    value = entries.pop(name)
    _change(c, table, entries)
    return value


rule(operator.delitem, Table, str)(lambda c, table, key: _pop(c, table, key) and NONE)
