"""Changes to an `OrderedDict`. CPython makes them, once it is sure that they run none of the user's code."""

import operator
from collections import OrderedDict

from bytelift.capture.context import Capture
from bytelift.capture.entries import is_found
from bytelift.capture.references import NOISY_DEATH, SEARCH_DEPTH, dies_quietly
from bytelift.capture.rules import rule
from bytelift.capture.values import Object, Value
from bytelift.ir.intrinsics import load
from bytelift.ir.nodes import EVERYTHING, Node
from bytelift.ir.routines import routine
from bytelift.library.dicts import note_entry
from bytelift.library.equality import hashable_object
from bytelift.library.evaluation import perform
from bytelift.library.keys import find_key


@routine(reads=EVERYTHING, writes=())
def value_dies_quietly(slot: int) -> int:
    return dies_quietly(load(slot), SEARCH_DEPTH) if slot else 1


def _slot(c: Capture, table: Object, key: Value) -> Node:
    hashable_object(c, key)
    return find_key(c, table.node, c.concrete(key))


@rule(operator.setitem, OrderedDict, Value, Value)
def _set_item(c: Capture, table: Object, key: Value, value: Value, /) -> Value:
    value = c.shareable(value)
    c.checked(c.b.call(value_dies_quietly.callee, _slot(c, table, key)), NOISY_DEATH)
    note_entry(c, table, c.concrete(key).example(c), c.concrete(value).example(c))
    return perform(c, operator.setitem, table, key, value)


@rule(OrderedDict.move_to_end, OrderedDict, Value)
def _move_to_end(c: Capture, table: Object, /, key: Value, last: Value | None = None) -> Value:
    c.guard(is_found(c, _slot(c, table, key)), "a key that is missing")
    return perform(c, OrderedDict.move_to_end, table, key, c.boolean(c.truth(last) if last else True))
