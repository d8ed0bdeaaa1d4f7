"""Routines that build Python's basic objects from the words of a recipe."""

from typing import Any

from bytelift.cpython.containers import HIGHEST_SHARED_INT, LOWEST_SHARED_INT, containers
from bytelift.cpython.layout import layout
from bytelift.ir.intrinsics import address, c_int, c_word, call, load, load_float, release, retain, store
from bytelift.ir.nodes import ALLOCATOR, FROZEN
from bytelift.ir.routines import routine
from bytelift.ir.types import OBJECT

#: An allocation: two are never merged, and no memory that a region reads changes.
MAKER: dict[str, Any] = {"result": OBJECT, "reads": FROZEN, "writes": (ALLOCATOR,)}


@routine(**MAKER)
def box_int(number: int) -> int:
    if number < LOWEST_SHARED_INT or number > HIGHEST_SHARED_INT:
        return c_word.PyLong_FromLongLong(number)
    result: int = address(0) + number * containers().int_spacing
    if not layout().immortal_objects:
        retain(result)
    return result


@routine(**MAKER)
def make_int(words: int, count: int) -> int:
    return box_int(load(words))


@routine(**MAKER)
def make_float(words: int, count: int) -> int:
    return c_word.PyFloat_FromDouble(load_float(words))


@routine(**MAKER)
def make_complex(words: int, count: int) -> int:
    return c_word.PyComplex_FromDoubles(load_float(words), load_float(words + 8))


@routine(**MAKER)
def make_bool(words: int, count: int) -> int:
    result: int = address(True) if load(words) else address(False)
    retain(result)
    return result


@routine()
def copy_references(target: int, words: int, count: int) -> None:
    for index in range(count):
        item = load(words + 8 * index)
        retain(item)
        store(target + 8 * index, item)


@routine(**MAKER)
def make_tuple(words: int, count: int) -> int:
    result: int = c_word.PyTuple_New(count)
    if result:
        copy_references(result + layout().tuple_items, words, count)
    return result


@routine(**MAKER)
def make_list(words: int, count: int) -> int:
    result: int = c_word.PyList_New(count)
    if result:
        copy_references(load(result + layout().list_items), words, count)
    return result


@routine(**MAKER)
def make_table(words: int, count: int) -> int:
    """A dict, from pairs of a string and a value."""
    table: int = c_word.PyDict_New()
    for pair in range(words, words + 8 * count, 16):
        if table and c_int.PyDict_SetItem(table, load(pair), load(pair + 8)):
            release(table)
            table = 0
    return table


@routine(**MAKER)
def make_slice(words: int, count: int) -> int:
    return c_word.PySlice_New(load(words), load(words + 8), load(words + 16))


@routine(**MAKER)
def make_cell(words: int, count: int) -> int:
    return c_word.PyCell_New(load(words))


@routine(**MAKER)
def make_by_call(words: int, count: int) -> int:
    """The first word is a callable that runs no Python code, and the rest are its arguments."""
    return c_word.PyObject_Vectorcall(load(words), words + 8, count - 1, 0)


@routine(**MAKER)
def make_method(words: int, count: int) -> int:
    """Binds a function or a method of a built-in type, as an attribute lookup does."""
    function, owner = load(words), load(words + 8)
    if load(function + layout().object_type) == address(type(list.append)):
        bind = c_word.PyType_GetSlot(address(type(list.append)), _TP_DESCR_GET)
        return call(bind, function, owner, load(owner + layout().object_type))
    return c_word.PyMethod_New(function, owner)


@routine(**MAKER)
def make_function(words: int, count: int) -> int:
    """From its code, globals, and closure and defaults or None."""
    function: int = c_word.PyFunction_New(load(words), load(words + 8))
    if function and (
        c_int.PyFunction_SetClosure(function, load(words + 16))
        or c_int.PyFunction_SetDefaults(function, load(words + 24))
    ):
        release(function)
        return 0
    return function


_TP_DESCR_GET = 54
