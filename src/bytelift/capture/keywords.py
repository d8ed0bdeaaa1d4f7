"""Dicts that are passed as keyword arguments. Their keys are taken to stay the same from call to call."""

from __future__ import annotations

from typing import TYPE_CHECKING

from bytelift.capture import namespaces
from bytelift.capture.entries import DICT_KEYS, STRING_KEYS
from bytelift.capture.state import Unsupported
from bytelift.capture.values import NO_EXAMPLE, NULL, Object, Value
from bytelift.cpython.layout import layout
from bytelift.ir.types import I8, I64, OBJECT

if TYPE_CHECKING:
    from bytelift.capture.context import Capture


def keywords_in(c: Capture, table: Value) -> dict[str, Value]:
    if table is NULL:
        return {}
    example = table.example(c)
    if not isinstance(table, Object) or table.cls is not dict or example is NO_EXAMPLE:
        raise Unsupported(f"** on {table.describe()}")
    stored = [
        key for owner, key in c.stored if owner == id(example) and type(key) is str and key.isidentifier()
    ]
    if any(type(key) is not str for key in example) or not c.may_bet("keywords"):
        raise Unsupported("** on a dict whose keys vary")
    names = list(dict.fromkeys([*example, *stored]))
    _guard_keys(c, table, names)
    return {name: c.single(namespaces.load_name(c, table, name)) for name in names}


def _guard_keys(c: Capture, table: Object, names: list[str]) -> None:
    """In this order, which a callee with `**` of its own can see."""
    b, fields, reason = c.b, layout(), "other keyword arguments"
    c.guard(b.op("eq", b.load(I64, table.node, fields.dict_used, DICT_KEYS), len(names)), reason, "keywords")
    if not names:
        return
    keys = b.load(I64, table.node, fields.dict_keys, DICT_KEYS)
    c.guard(b.op("eq", b.load(I8, keys, fields.keys_kind, DICT_KEYS), STRING_KEYS), reason, "keywords")
    index_bytes = b.resize(b.load(I8, keys, fields.keys_log2_index_bytes, DICT_KEYS), I64, signed=False)
    entries = b.add(keys, b.add(b.op("shl", 1, index_bytes), fields.keys_indices))
    for number, name in enumerate(names):
        key = b.load(OBJECT, entries, 16 * number, DICT_KEYS, table.node)
        c.guard(b.op("eq", key, b.object(name)), reason, "keywords")
