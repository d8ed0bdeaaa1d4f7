"""Looks for a key in a dict or a set. Integers, and tuples of anything, are not built for it.

A search takes words: the table, the key's hash, its shape, and its parts. The shape has a bit for each part
that is an int in a register and not an object, above a lowest bit that says whether the key is a tuple.
A search without parts finds the first key that has the hash.
"""

import ctypes
import operator
import sys
from typing import Any

from bytelift.capture.context import Capture
from bytelift.capture.entries import (
    ABSENT,
    ANY_KEYS,
    DICT_KEYS,
    UNSURE,
    UNSURE_KEY,
    UNUSED,
    entry_number,
    find_string,
)
from bytelift.capture.loads import unbox
from bytelift.capture.references import NOISY_DEATH, object_of
from bytelift.capture.rules import rule
from bytelift.capture.state import Unsupported
from bytelift.capture.values import NONE, Scalar, Tuple, Value, walk
from bytelift.cpython.containers import SET_NEIGHBOURS, TYPE_HASH, containers
from bytelift.cpython.layout import layout
from bytelift.ir.builder import Builder
from bytelift.ir.intrinsics import (
    Intrinsic,
    address,
    c_word,
    call,
    entry_point,
    linked,
    load,
    load8,
    load32,
    op,
    scratch,
    store,
)
from bytelift.ir.nodes import FROZEN, Node, Symbol
from bytelift.ir.routines import Routine, routine
from bytelift.ir.types import I64, OBJECT
from bytelift.library.classes import special_method
from bytelift.library.equality import DEEPEST, UNDECIDED, are_equal, is_plain
from bytelift.library.identities import class_attribute
from bytelift.library.integers import read_int, within
from bytelift.library.numbers import as_index

SETS = "sets"
_LONGEST_KEY = 8
_lent_hash = ctypes.c_int64()
_LENT_HASH = Symbol("lent hash", ctypes.addressof(_lent_hash), _lent_hash)
# The constants of xxHash, with which CPython hashes tuples.
_PRIME_1, _PRIME_2, _PRIME_5 = 11400714785074694791, 14029467366897019727, 2870177450012600261


@routine(reads=FROZEN, writes=())
def plain_hash(value: int) -> int:
    if load(value + layout().object_type) == address(str) and load(value + layout().str_hash) != -1:
        return load(value + layout().str_hash)
    return c_word.PyObject_Hash(value) if is_plain(value, DEEPEST, 1) else UNDECIDED


@Intrinsic[int]
def _is_same_digit(b: Builder, key: Node, shape: Node) -> Node:
    """Given equal hashes, whether an int was looked for and the key is one of a single digit."""
    is_int = b.op("eq", b.load(I64, key, layout().object_type), b.convert("bitcast", b.object(int), I64))
    # The key may be an object of only two words, so its size is read only if it is an int.
    size = b.load(I64, key, b.select(is_int, layout().var_size, 0))
    return b.all(is_int, b.op("eq", shape, 2), b.op("eq", size, layout().int_one_digit))


@routine()
def matches(key: int, words: int, count: int) -> int:
    """Whether a key of the table equals the one that the words describe, or UNDECIDED."""
    if count == 3:
        return 1
    shape, cursor = load(words + 16), scratch(8)
    store(cursor, key)
    if shape & 1:
        if load(key + layout().object_type) != address(tuple) or load(key + layout().var_size) != count - 3:
            return UNDECIDED
        cursor = key + layout().tuple_items
    for part in range(words + 24, words + 8 * count, 8):
        item, wanted = load(cursor), load(part)
        shape, cursor = shape >> 1, cursor + 8
        if shape & 1:
            if load(item + layout().object_type) != address(int):
                return UNDECIDED
            if load(item + layout().var_size) == layout().int_one_digit:
                if load32(item + layout().int_digits) != wanted:
                    return 0
            elif read_int(item) != wanted:
                return 0
        elif item != wanted:
            answer = are_equal(item, wanted)
            if answer != 1:
                return answer
    return 1


@routine(reads=DICT_KEYS, writes=())
def search_dict(words: int, count: int) -> int:
    """The address of the value."""
    table, wanted = load(words), load(words + 8)
    keys = load(table + layout().dict_keys)
    if load8(keys + layout().keys_kind) != ANY_KEYS:
        if count == 3:
            return UNSURE if load(table + layout().dict_used) else ABSENT
        if load(words + 16) or load(load(words + 24) + layout().object_type) != address(str):
            return ABSENT
        return find_string(table, load(words + 24))
    log_size, indices = load8(keys + layout().keys_log2_size), keys + layout().keys_indices
    position, perturbation = wanted, wanted
    while log_size < 32:
        position &= (1 << log_size) - 1
        index = entry_number(indices, log_size, position)
        if index == UNUSED:
            return ABSENT
        entry = indices + (1 << load8(keys + layout().keys_log2_index_bytes)) + 24 * index
        if index >= 0 and load(entry) == wanted:
            key = load(entry + 8)
            answer = 1 if _is_same_digit(key, load(words + 16)) else matches(key, words, count)
            if answer:
                return entry + 16 if answer == 1 else UNSURE
        perturbation = op("lshr", perturbation, 5)
        position = 5 * position + perturbation + 1
    return UNSURE


@routine(reads=SETS, writes=())
def search_set(words: int, count: int) -> int:
    """The address of the entry."""
    table, wanted = load(words), load(words + 8)
    mask, entries = load(table + containers().set_mask), load(table + containers().set_table)
    position, perturbation = wanted & mask, wanted
    while 1:
        last = position + SET_NEIGHBOURS if position + SET_NEIGHBOURS <= mask else position
        for entry in range(entries + 16 * position, entries + 16 * last + 1, 16):
            if not load(entry):
                return ABSENT
            if load(entry + 8) == wanted:
                key = load(entry)
                answer = 1 if _is_same_digit(key, load(words + 16)) else matches(key, words, count)
                if answer:
                    return entry if answer == 1 else UNSURE
        perturbation = op("lshr", perturbation, 5)
        position = (5 * position + perturbation + 1) & mask
    return ABSENT


def _part(c: Capture, value: Value) -> tuple[Node, Node]:
    """A part of a key, and its hash."""
    b = c.b
    if isinstance(value, Scalar) and value.kind is int:
        largest = sys.hash_info.modulus - 1
        if c.bet("short key", within(b, value.node, -largest, largest), "a key that is a very large int"):
            return value.node, b.select(b.op("eq", value.node, -1), -2, value.node)
    node = object_of(c, c.concrete(value))
    # As a member of an enumeration does, it may hash itself and equal nothing else.
    if not _compares_itself(value) and (hashed := _own_hash(c, value)):
        return node, hashed
    hashed = b.call(plain_hash.callee, node)
    c.guard(b.op("ne", hashed, UNDECIDED), UNSURE_KEY)
    return node, hashed


def _compares_itself(value: Value) -> bool:
    return class_attribute(value.python_type or object, "__eq__") is not object.__eq__


def _own_hash(c: Capture, value: Value) -> Node | None:
    method = special_method(c, value, "__hash__")
    if method is None:
        return None
    result = c.single(c.call(method, ()))
    if result.python_type is not int:
        raise Unsupported(f"a `__hash__` that gives {result.describe()}")
    own = as_index(c, result)
    return c.b.select(c.b.op("eq", own, -1), -2, own)


@rule(hash, Value)
def _hash(c: Capture, value: Value, /) -> Value:
    if isinstance(value, Tuple):
        return c.integer(_tuple_hash(c, tuple([as_index(c, _hash(c, item)) for item in value.items])))
    return c.integer(_own_hash(c, value) or _part(c, value)[1])


def _tuple_hash(c: Capture, hashes: tuple[Node, ...]) -> Node:
    b, total = c.b, c.b.const(_PRIME_5)
    for each in hashes:
        total = b.add(total, b.mul(each, _PRIME_2))
        total = b.mul(b.op("or", b.op("shl", total, 31), b.op("lshr", total, 33)), _PRIME_1)
    total = b.add(total, len(hashes) ^ _PRIME_5 ^ 3527539)
    return b.select(b.op("eq", total, -1), 1546275796, total)


def _stored_key(c: Capture, table: Node, place: Node, *, in_set: bool) -> Node:
    return c.b.load(OBJECT, place, 0 if in_set else -8, SETS if in_set else DICT_KEYS, table)


def _find_instance(c: Capture, table: Node, key: Value, hashed: Node, *, in_set: bool) -> Node:
    """For a key with an `__eq__` of its own. If the first with its hash differs, CPython looks further."""
    b, cls = c.b, key.python_type
    assert cls
    place = b.call_words((search_set if in_set else search_dict).callee, table, hashed, 0)
    c.guard(b.op("ne", place, UNSURE), UNSURE_KEY)

    def compare() -> Value:
        other = unbox(c, _stored_key(c, table, place, in_set=in_set), cls, key.example(c))
        c.guard(c.truth(c.single(c.apply(operator.eq, other, key))), "keys that differ but hash alike")
        return NONE

    c.single(c.choose(b.op("ne", place, ABSENT), compare, lambda: NONE))
    return place


def find_key(c: Capture, table: Node, key: Value, *, in_set: bool = False) -> Node:
    """An address, or `ABSENT`. Repeating the search runs no Python code but the key's own methods."""
    if _compares_itself(key) and (hashed := _own_hash(c, key)):
        return _find_instance(c, table, c.concrete(key), hashed, in_set=in_set)
    is_tuple = isinstance(key, Tuple) and 0 < len(key.items) <= _LONGEST_KEY
    values = key.items if isinstance(key, Tuple) and is_tuple else (key,)
    parts, hashes = zip(*(_part(c, value) for value in values), strict=True)
    shape = is_tuple + sum(2 << index for index, part in enumerate(parts) if part.type is I64)
    hashed = _tuple_hash(c, hashes) if is_tuple else hashes[0]
    place = c.b.call_words((search_set if in_set else search_dict).callee, table, hashed, shape, *parts)
    c.guard(c.b.op("ne", place, UNSURE), UNSURE_KEY)
    return place


# Changes


@routine()
def _give_lent_hash(key: int) -> int:
    return load(linked(_LENT_HASH))


@routine()
def _call_with_hash(function: int, hashed: int, table: int, place: int, key: int, value: int) -> int:
    """CPython would hash the key again, so its class is lent a native method for the length of the call."""
    slot = load(key + layout().object_type) + TYPE_HASH
    own = load(slot)
    store(linked(_LENT_HASH), hashed)
    store(slot, entry_point(_give_lent_hash))
    result = call(function, table, place, key, value)
    store(slot, own)
    return result


def hashes_itself(c: Capture, key: Value) -> bool:
    return any(special_method(c, part, "__hash__") for part in walk(key))


def change_entry(
    c: Capture,
    change: Routine[Any, int],
    table: Node,
    place: Node,
    key: Value,
    *value: Node,
    in_set: bool = False,
) -> None:
    """Call `change(table, place, key, value)` with what `find_key` found. It gives 0 if it does nothing."""
    b, hashed = c.b, _own_hash(c, key)
    if not hashed and hashes_itself(c, key):
        raise Unsupported("adding or removing a key with a part that has a `__hash__` of its own")
    node = object_of(c, c.concrete(key))
    with c.effect():
        if hashed:
            # The table's own key is found by its identity, with no call of `__eq__`.
            node = b.usually(
                b.op("eq", place, ABSENT), node, lambda: _stored_key(c, table, place, in_set=in_set)
            )
            done = b.call(
                _call_with_hash.callee,
                b.address_of(change.callee),
                hashed,
                table,
                place,
                node,
                *value or (0,),
            )
        else:
            done = b.call(change.callee, table, place, node, *value)
        c.checked(done, NOISY_DEATH)
