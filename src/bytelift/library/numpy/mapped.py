"""`np.memmap`: an array like any other, whose views are memmaps too and whose computed results are not.

It is a value of its own, so that what is not listed here, and may give a memmap, is left to NumPy.
"""

from __future__ import annotations

import operator
from typing import Any, ClassVar

import numpy as np

from bytelift.capture.context import Capture, Result
from bytelift.capture.makers import MAKER
from bytelift.capture.operations import BINARY, COMPARISONS, IN_PLACE, UNARY, unpacked
from bytelift.capture.rules import recognizer_for, recognizes, rule
from bytelift.capture.state import Unsupported
from bytelift.capture.values import NONE, Known, Made, Method, Value
from bytelift.cpython.layout import layout
from bytelift.ir.builder import Builder
from bytelift.ir.exits import Recipe
from bytelift.ir.intrinsics import address, c_int, c_word, load, release
from bytelift.ir.nodes import CLASSES, Node
from bytelift.ir.records import record
from bytelift.ir.routines import routine
from bytelift.library.iterators import iterates_by_index
from bytelift.library.numpy.attributes import size_of
from bytelift.library.numpy.dtypes import facts
from bytelift.library.numpy.indexing import is_basic, key_parts
from bytelift.library.numpy.objects import new_view, with_base
from bytelift.library.numpy.ufuncs import ARRAYS, OPERANDS
from bytelift.library.numpy.values import Array
from bytelift.library.tuples import unpack_sequence

_ndarray: Any = np.ndarray
_INHERITED = ("_mmap", "filename", "offset", "mode")
_MAPPING = _INHERITED[0]
_FACTS = ("shape", "ndim", "size", "dtype", "itemsize", "nbytes", "strides")
_REDUCTIONS = ("all", "any", "max", "mean", "min", "prod", "std", "sum", "var")


class _Unfinished(np.memmap):
    """Making one runs no Python code, which in an exit would take a signal that the program must see."""

    __slots__ = ()
    __array_finalize__ = _ndarray.__array_finalize__


@routine(reads=CLASSES, writes=())
def _has_mapping(array: int) -> int:
    """A copy of a memmap has none, and its slices are plain arrays."""
    mapping = c_word.PyObject_GetAttr(array, address(_MAPPING))
    if not mapping:
        c_word.PyErr_Clear()
        return 0
    release(mapping)
    return mapping != address(None)


@routine(**MAKER)
def _make_mapped_view(words: int, count: int) -> int:
    """From the same words as a plain view."""
    view, owner = new_view(address(_Unfinished), words, count), load(words + 8)
    if not view:
        return 0
    failed = c_int.PyObject_SetAttr(view, address("__class__"), address(np.memmap))
    names = address(_INHERITED) + layout().tuple_items
    for name in range(names, names + 8 * len(_INHERITED), 8):
        value = 0 if failed else c_word.PyObject_GetAttr(owner, load(name))
        failed = c_int.PyObject_SetAttr(view, load(name), value) if value else 1
        release(value)
    if failed:
        release(view)
        return 0
    return with_base(view, owner)


@record
class Mapped(Value):
    array: Array
    python_type: ClassVar[type] = np.memmap

    @property
    def is_virtual(self) -> bool:
        return self.array.is_virtual

    def recipe(self, b: Builder, made: Made) -> Node | Recipe:
        plain = self.array.recipe(b, made)
        return plain if isinstance(plain, Node) else Recipe(_make_mapped_view.callee, plain.operands)

    def built_as(self, node: Node) -> Value:
        built = self.array.built_as(node)
        assert isinstance(built, Array)
        return Mapped(built)

    def example(self, c: Capture) -> Any:
        return self.array.example(c).view(np.memmap)

    def describe(self) -> str:
        return f"a memmap of {self.array.describe()}"


@recognizes(np.memmap)
def _recognize(c: Capture, node: Node, cls: type, example: Any) -> Value | None:
    recognize_array = recognizer_for(np.ndarray)
    array = recognize_array and recognize_array(c, node, cls, example)
    return Mapped(array) if isinstance(array, Array) else None


def _plain(value: Value) -> Value:
    return value.array.view() if isinstance(value, Mapped) else value


def _view(c: Capture, source: Mapped, view: Value) -> Value:
    """One that shares no memory with the file is a plain array, and is left to NumPy."""
    if not isinstance(view, Array):
        return view
    c.guard(c.b.op("ne", c.b.call(_has_mapping.callee, source.array.owner), 0), "a copy of a memmap")
    c.guard(c.b.op("ne", size_of(c, view), 0), "an empty slice of a memmap")
    return Mapped(view)


def _as_on_arrays(c: Capture, function: Any, *args: Value, **keywords: Value) -> Result:
    """For a function whose result is a plain array, or the memmap that it wrote to."""
    operands = {value: _plain(value) for value in (*args, *keywords.values())}
    given = {plain: value for value, plain in operands.items() if plain is not value}
    mapped = [value for value in operands if isinstance(value, Mapped)]

    def restore(result: Value) -> Value:
        if result in given or result in operands or not isinstance(result, ARRAYS):
            return given.get(result, result)
        if isinstance(result, Array) and any(result.owner is each.array.owner for each in mapped):
            raise Unsupported("a view that may be one of a memmap")
        if facts(result.kind).dtype.kind == "c":
            # NumPy never reuses this result for the next, and which operand it reuses decides the last bit.
            raise Unsupported("complex arithmetic on a memmap")
        return result

    plain = {name: operands[value] for name, value in keywords.items()}
    return c.then(c.apply(function, *(operands[value] for value in args), **plain), restore)


def _forward(functions: Any, *patterns: Any) -> None:
    for function in functions:
        rule(function, *patterns)(lambda c, *args, _f=function, **named: _as_on_arrays(c, _f, *args, **named))


_OF_TWO = (*BINARY.values(), *COMPARISONS.values(), *IN_PLACE.values())
_forward((*UNARY.values(), abs, len, np.ndim, np.shape, np.size), Mapped)
_forward((operator.setitem, _ndarray.fill), Mapped)
_forward(_OF_TWO, Mapped, (*OPERANDS, Mapped))
_forward(_OF_TWO, OPERANDS, Mapped)
_forward((operator.setitem,), ARRAYS, Value, Mapped)
_forward((np.where,), ARRAYS, Mapped)
_forward((np.where,), ARRAYS, OPERANDS, Mapped)
_forward([getattr(owner, name) for owner in (np, _ndarray) for name in _REDUCTIONS], Mapped)
rule(np.asarray, Mapped)(lambda c, m, *args, **named: c.apply(np.asarray, _plain(m), *args, **named))
rule(np.array, Mapped)(lambda c, m, dtype=NONE: c.apply(np.array, _plain(m), dtype))
iterates_by_index(Mapped)
rule(unpacked, Mapped)(lambda c, mapped, count=None: unpack_sequence(c, mapped, count))


@rule(operator.call, np.ufunc, Mapped, first=True)
@rule(operator.call, np.ufunc, OPERANDS, Mapped, first=True)
def _call_ufunc(c: Capture, ufunc: Known, *args: Value, **keywords: Value) -> Result:
    return _as_on_arrays(c, ufunc.value, *args, **keywords)


@rule(operator.getitem, Mapped, Value)
def _get(c: Capture, source: Mapped, key: Value) -> Result:
    if not is_basic(key_parts(c, key)):
        return _as_on_arrays(c, operator.getitem, source, key)
    return c.then(c.apply(operator.getitem, _plain(source), key), lambda view: _view(c, source, view))


@rule(getattr, Mapped, str)
def _attribute(c: Capture, source: Mapped, name: Value, /) -> Result | None:
    text = c.known(name)
    if text in _FACTS:
        return c.apply(getattr(_ndarray, text), _plain(source))
    if text == "T":
        return _view(c, source, c.single(c.apply(_ndarray.T, _plain(source))))
    return Method(Known(getattr(_ndarray, text)), source) if text in (*_REDUCTIONS, "fill") else None
