"""Routines that finish a function which has keyword defaults or annotations."""

from bytelift.capture.makers import MAKER
from bytelift.cpython.layout import layout
from bytelift.ir.intrinsics import c_int, c_word, load, release, retain
from bytelift.ir.routines import routine


@routine(**MAKER)
def make_annotations(words: int, count: int) -> int:
    """From a tuple in which names and annotations alternate."""
    items = load(words) + layout().tuple_items
    table: int = c_word.PyDict_New()
    for pair in range(items, items + 8 * load(load(words) + layout().var_size), 16):
        if table and c_int.PyDict_SetItem(table, load(pair), load(pair + 8)):
            release(table)
            table = 0
    return table


@routine(**MAKER)
def with_attribute(words: int, count: int) -> int:
    """From a new function, a name and a value."""
    if c_int.PyObject_SetAttr(load(words), load(words + 8), load(words + 16)):
        return 0
    retain(load(words))
    return load(words)
