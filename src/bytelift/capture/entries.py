"""The entries of dicts: finding one by a string, reading it and setting it."""

from __future__ import annotations

from typing import TYPE_CHECKING

from bytelift.capture.references import NOISY_DEATH, SEARCH_DEPTH, dies_quietly, object_of, replace_reference
from bytelift.capture.values import Scalar, Value
from bytelift.cpython.attributes import SHARED_VALUES
from bytelift.cpython.layout import layout
from bytelift.ir.intrinsics import c_int, c_word, load, load8, load16, load32, op
from bytelift.ir.nodes import DICTS, FROZEN, Node
from bytelift.ir.routines import routine
from bytelift.ir.types import I64, OBJECT

if TYPE_CHECKING:
    from bytelift.capture.context import Capture

#: The memory class of which keys a dict has, and where. The values are in DICTS. Who writes this writes both.
DICT_KEYS = "dict keys"
#: The same memory as variables and attributes see it. Keys that are no strings cannot change it, so a loop
#: that fills a dict with them need not look its globals up again.
NAME_KEYS, NAME_VALUES = "name keys", "name values"
ALL_ENTRIES = (DICTS, DICT_KEYS, NAME_KEYS, NAME_VALUES)
#: What a search gives in place of an address. UNSURE: only the user's `__eq__` or `__hash__` can tell.
ABSENT, UNSURE = 0, 1
UNSURE_KEY = "a key that only Python code can hash or compare"
#: The kinds of table, and what an index holds in place of the number of an entry.
ANY_KEYS, STRING_KEYS, SHARED_KEYS = range(3)
UNUSED = -1


@routine(reads=FROZEN, writes=())
def same_text(one: int, other: int) -> int:
    """For exact strings. Equal ones have the same kind."""
    length, state = load(one + layout().str_length), load32(one + layout().str_state)
    if length != load(other + layout().str_length):
        return 0
    if not state & load32(other + layout().str_state) & layout().str_ascii_mask:
        return c_int.PyUnicode_Compare(one, other) == 0
    for place in range(layout().str_ascii_data, layout().str_ascii_data + length):
        if load8(one + place) != load8(other + place):
            return 0
    return 1


@routine()
def entry_number(indices: int, log_size: int, position: int) -> int:
    """What a dict's hash table holds at a position. A larger table has wider numbers."""
    if log_size < 8:
        return load8(indices + position)
    return load16(indices + 2 * position) if log_size < 16 else load32(indices + 4 * position)


@routine(reads=NAME_KEYS, writes=())
def find_string(table: int, text: int) -> int:
    """The address of the value for an exact string, in a dict that has only such keys."""
    keys, wanted = load(table + layout().dict_keys), load(text + layout().str_hash)
    kind, log_size = load8(keys + layout().keys_kind), load8(keys + layout().keys_log2_size)
    if kind == ANY_KEYS or log_size > 31:
        return UNSURE
    if wanted == -1:
        wanted = c_word.PyObject_Hash(text)
    indices, position, perturbation = keys + layout().keys_indices, wanted, wanted
    entries = indices + (1 << load8(keys + layout().keys_log2_index_bytes))
    while 1:
        position &= (1 << log_size) - 1
        index = entry_number(indices, log_size, position)
        if index == UNUSED:
            return ABSENT
        if index >= 0:
            key = load(entries + 16 * index)
            if key == text or (load(key + layout().str_hash) == wanted and same_text(key, text)):
                if kind == STRING_KEYS:
                    return entries + 16 * index + 8
                slot = load(table + layout().dict_values) + SHARED_VALUES + 8 * index
                return slot if load(slot) else ABSENT
        perturbation = op("lshr", perturbation, 5)
        position = 5 * position + perturbation + 1
    return ABSENT


@routine(reads=DICTS, writes=ALL_ENTRIES)
def put_entry(table: int, slot: int, key: int, value: int) -> int:
    if slot == UNSURE or (slot and not dies_quietly(load(slot), SEARCH_DEPTH)):
        return 0
    return c_int.PyDict_SetItem(table, key, value) == 0


@routine(reads=DICTS, writes=(DICTS, DICT_KEYS))
def put_nameless_entry(table: int, slot: int, key: int, value: int) -> int:
    """Refuses to move the entries of a dict that may be a namespace."""
    if load8(load(table + layout().dict_keys) + layout().keys_kind) != ANY_KEYS and load(
        table + layout().dict_used
    ):
        return 0
    return put_entry(table, slot, key, value)


def is_found(c: Capture, slot: Node) -> Node:
    return c.b.op("ult", UNSURE, slot)


def value_at(c: Capture, table: Node, slot: Node, memory: str = NAME_VALUES) -> Node:
    return c.b.load(OBJECT, slot, 0, memory, table)


def _may_be_name(key: Value) -> bool:
    return key.python_type in (str, None)


def overwrite_number(c: Capture, table: Node, slot: Node, key: Value, number: Scalar, memory: str) -> None:
    """This needs no help from CPython, which would only see to the collector."""
    replace_reference(c, table, slot, 0, memory, number, may_be_null=False)
    if _may_be_name(key):
        other = DICTS if memory == NAME_VALUES else NAME_VALUES
        c.b.store(slot, 0, c.b.load(I64, slot, 0, memory, table), other, table)


def set_entry(c: Capture, table: Node, slot: Node, key: Value, value: Value) -> None:
    """Let CPython set an entry, given what a search for its key found."""
    key_node, node = object_of(c, key), object_of(c, c.concrete(value))
    put = put_entry if _may_be_name(key) else put_nameless_entry
    with c.effect():
        c.checked(c.b.call(put.callee, table, slot, key_node, node), f"{UNSURE_KEY}, or {NOISY_DEATH}")
