"""Finds a name in a namespace without a search, by what the last search for that name found.

A name's memo is two words. Each is checked against the dict before it is believed, so any dict and any thread
may use it.
"""

from __future__ import annotations

import ctypes
from weakref import WeakValueDictionary

from bytelift.capture.entries import ABSENT, NAME_KEYS, STRING_KEYS, UNSURE, find_string
from bytelift.cpython.layout import layout
from bytelift.cpython.versioning import KEYS_VERSION
from bytelift.ir.builder import Builder
from bytelift.ir.intrinsics import load, load8, load32, store
from bytelift.ir.nodes import Node, Symbol
from bytelift.ir.routines import routine

#: A version of keys that lack the name; and the offset of its entry, above the size and kind of those keys.
_LACKED_BY, _PLACE = 0, 8
_HALF = 32
_LOW_HALF = (1 << _HALF) - 1
#: No keys have this version, or this size and kind.
_BLANK = 1 << _HALF, _LOW_HALF
_memos: WeakValueDictionary[str, ctypes.Array[ctypes.c_int64]] = WeakValueDictionary()


@routine(reads=NAME_KEYS, writes=())
def recall_name(table: int, name: int, memo: int) -> int:
    """Like `find_string`. Keys of one size and kind all have an entry at the offset, if only an empty one."""
    keys, place = load(table + layout().dict_keys), load(memo + _PLACE)
    if load32(keys + layout().keys_log2_size + KEYS_VERSION) == load(memo + _LACKED_BY):
        return ABSENT
    entry = keys + (place >> _HALF)
    if load32(keys + layout().keys_log2_size) & _LOW_HALF == place & _LOW_HALF and load(entry) == name:
        return entry + 8
    return _search(table, name, memo)


@routine(glue=True)
def _search(table: int, name: int, memo: int) -> int:
    keys, slot = load(table + layout().dict_keys), find_string(table, name)
    if load8(keys + layout().keys_kind) == STRING_KEYS:
        version = load32(keys + layout().keys_log2_size + KEYS_VERSION)
        if slot > UNSURE and slot - keys < 1 << _HALF - 1:
            store(
                memo + _PLACE, slot - 8 - keys << _HALF | load32(keys + layout().keys_log2_size) & _LOW_HALF
            )
        elif slot == ABSENT and version:
            store(memo + _LACKED_BY, version)
    return slot


def find_in_namespace(b: Builder, table: Node, name: str) -> Node:
    """The address of the dict's value for a name, or `ABSENT`, or `UNSURE`."""
    memo = _memos.setdefault(name, (ctypes.c_int64 * 2)(*_BLANK))
    symbol = b.symbol(Symbol("memo", ctypes.addressof(memo), memo))
    return b.call(recall_name.callee, table, b.object(name), symbol)
