"""Routines that finish a function which has keyword defaults or annotations."""

from bytelift.capture.makers import MAKER, make_table
from bytelift.cpython.layout import layout
from bytelift.ir.intrinsics import c_int, load, retain
from bytelift.ir.routines import routine


@routine(**MAKER)
def make_annotations(words: int, count: int) -> int:
    """From a tuple in which names and annotations alternate."""
    return make_table(load(words) + layout().tuple_items, load(load(words) + layout().var_size))


@routine(**MAKER)
def with_attribute(words: int, count: int) -> int:
    """From a new function, a name and a value."""
    if c_int.PyObject_SetAttr(load(words), load(words + 8), load(words + 16)):
        return 0
    retain(load(words))
    return load(words)
