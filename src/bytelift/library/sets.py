"""Sets and frozensets. Iteration is in `table_iterators`."""

import operator
from functools import partial
from typing import Any

from bytelift.capture.context import Capture, Result
from bytelift.capture.entries import ABSENT
from bytelift.capture.makers import MAKER
from bytelift.capture.references import NOISY_DEATH, SEARCH_DEPTH, dies_quietly
from bytelift.capture.rules import rule
from bytelift.capture.values import NO_EXAMPLE, NONE, Object, Value
from bytelift.cpython.containers import containers
from bytelift.cpython.layout import layout
from bytelift.ir.intrinsics import address, c_int, c_word, load
from bytelift.ir.nodes import LISTS, Node
from bytelift.ir.routines import routine
from bytelift.ir.types import I64
from bytelift.library.consumers import collected_keys
from bytelift.library.equality import NOT_PLAIN, OPERATIONS, is_key, items_of
from bytelift.library.evaluation import clear, empties_quietly, evaluate, made_by, perform, require_small
from bytelift.library.keys import SETS, change_entry, find_key
from bytelift.library.lists import item_example, note_item
from bytelift.library.positions import LONGEST
from bytelift.library.slices import as_sequence

SET = (set, frozenset)
_CHANGES: dict[str, Any] = {"reads": SETS, "writes": (SETS,)}


def set_size(c: Capture, table: Object) -> Node:
    return c.b.load(I64, table.node, containers().set_used, SETS).narrow(0, LONGEST)


def member_example(c: Capture, table: Object) -> Any:
    example = table.example(c)
    stored = c.stored.get((id(example), "item"), NO_EXAMPLE)
    return stored if example is NO_EXAMPLE else next(iter(example), stored)


rule(len, SET)(lambda c, table: c.integer(set_size(c, table)))
rule(bool, SET)(lambda c, table: c.boolean(c.b.op("ne", set_size(c, table), 0)))


def _find(c: Capture, table: Object, key: Value) -> Node:
    return find_key(c, table.node, key, in_set=True)


rule(operator.contains, SET, Value)(
    lambda c, table, key: c.boolean(c.b.op("ne", _find(c, table, key), ABSENT))
)


@routine(**MAKER)
def make_set(cls: int, source: int) -> int:
    return c_word.PySet_New(source) if cls == address(set) else c_word.PyFrozenSet_New(source)


@routine(reads=LISTS, writes=())
def are_keys(sequence: int) -> int:
    items = items_of(sequence)
    for index in range(load(sequence + layout().var_size)):
        if not is_key(load(items + 8 * index)):
            return 0
    return 1


def _new(c: Capture, cls: type, iterable: Value | None) -> Value | None:
    # CPython copies the table of a set or a dict, which can give another order than adding its keys would.
    if iterable and issubclass(iterable.python_type or list, set | frozenset | dict):
        return None
    source = as_sequence(c, collected_keys(c, iterable)) if iterable else None
    if source:
        c.checked(c.b.call(are_keys.callee, source.node), NOT_PLAIN)
    node = c.b.call(make_set.callee, c.b.object(cls), source.node if source else 0)
    result = c.heap_object(c.checked(node), cls())
    if source:
        note_item(c, result, item_example(c, source))
    return result


rule(set)(lambda c, iterable=None, /: _new(c, set, iterable))
rule(frozenset, Value)(lambda c, iterable, /: _new(c, frozenset, iterable))


@routine(**_CHANGES)
def add_member(table: int, entry: int, key: int) -> int:
    return c_int.PySet_Add(table, key) == 0


@routine(**_CHANGES)
def discard_member(table: int, entry: int, key: int) -> int:
    return c_int.PySet_Discard(table, key) == 1 if dies_quietly(load(entry), SEARCH_DEPTH) else 0


@rule(set.add, set, Value)
def _add(c: Capture, table: Object, key: Value, /) -> Result:
    def add() -> Value:
        change_entry(c, add_member, table.node, c.b.const(ABSENT), key, in_set=True)
        note_item(c, table, c.concrete(key).example(c))
        return NONE

    return c.choose(c.b.op("eq", _find(c, table, key), ABSENT), add, lambda: NONE)


def _discard_entry(c: Capture, table: Object, key: Value, entry: Node) -> Value:
    change_entry(c, discard_member, table.node, c.checked(entry, "a key that is missing"), key, in_set=True)
    return NONE


rule(set.remove, set, Value)(lambda c, table, key, /: _discard_entry(c, table, key, _find(c, table, key)))


@rule(set.discard, set, Value)
def _discard(c: Capture, table: Object, key: Value, /) -> Result:
    entry = _find(c, table, key)
    return c.choose(c.b.op("ne", entry, ABSENT), lambda: _discard_entry(c, table, key, entry), lambda: NONE)


@routine(reads=SETS, writes=())
def has_plain_members(table: int) -> int:
    entries, has_others = load(table + containers().set_table), 0
    end = entries + 16 * load(table + containers().set_mask) + 1
    # Ints and strings are passed with no branch, since the processor cannot guess which entries are in use.
    for entry in range(entries, end, 16):
        cls = load((load(entry) | address(0) & -int(load(entry) == 0)) + layout().object_type)
        has_others |= int(cls != address(int)) & int(cls != address(str))
    for entry in range(entries, end if has_others else entries, 16):
        if load(entry) and load(entry + 8) != -1 and not is_key(load(entry)):
            return 0
    return 1


def _require_plain(c: Capture, *tables: Object) -> None:
    """CPython compares members whose hashes are the same."""
    for table in tables:
        if table.node.op == "symbol" and all(type(each) in (int, str, bool) for each in table.example(c)):
            continue
        require_small(c, set_size(c, table), "set")
        c.checked(c.b.call(has_plain_members.callee, table.node), NOT_PLAIN)


def _combined(function: Any, c: Capture, *tables: Value) -> Value | None:
    operands = [table for table in tables if isinstance(table, Object) and table.cls in SET]
    if len(operands) < len(tables):
        return None
    _require_plain(c, *operands)
    cls = function if function in SET else operands[0].cls
    assert cls
    result = made_by(c, function, tables, cls())
    for table in operands:
        note_item(c, result, member_example(c, table))
    return result


def _compared(function: Any, c: Capture, one: Object, other: Object) -> Value:
    _require_plain(c, one, other)
    return evaluate(c, function, (one, other), bool)


def _changed(function: Any, c: Capture, table: Object, other: Object) -> Value:
    """Plain members may still have weak references, so a change that drops any is checked."""
    _require_plain(c, table, other)
    c.checked(c.b.call(empties_quietly.callee, table.node), NOISY_DEATH)
    perform(c, function, table, other)
    note_item(c, table, member_example(c, other))
    return NONE if type(function) is type(set.add) else table


_ALGEBRA = {"and": "intersection", "or": "union", "sub": "difference", "xor": "symmetric_difference"}
for _symbol, _name in _ALGEBRA.items():
    for _function in (getattr(operator, f"__{_symbol}__"), getattr(set, _name), getattr(frozenset, _name)):
        rule(_function, SET, SET)(partial(_combined, _function))
    for _function in (getattr(operator, f"i{_symbol}"), getattr(set, f"{_name}_update", set.update)):
        rule(_function, set, SET)(partial(_changed, _function))
for _function in (set, frozenset, set.copy):
    rule(_function, SET)(partial(_combined, _function))
for _function in (
    *OPERATIONS,
    *(getattr(cls, f"is{name}") for cls in SET for name in ("disjoint", "subset", "superset")),
):
    rule(_function, SET, SET)(partial(_compared, _function))
rule(set.clear, set)(lambda c, table, /: clear(c, set.clear, table))
