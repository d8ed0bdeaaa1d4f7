"""Arrays that are made from numbers, tuples and lists."""

import operator
from functools import reduce
from typing import Any

import numpy as np

from bytelift.capture.context import Capture, Result
from bytelift.capture.operations import unpack
from bytelift.capture.rules import rule
from bytelift.capture.state import Unsupported
from bytelift.capture.values import NONE, Known, Object, Scalar, Value
from bytelift.cpython.layout import layout
from bytelift.ir.intrinsics import load, load32, store
from bytelift.ir.nodes import LISTS, Node
from bytelift.ir.routines import routine
from bytelift.ir.types import I64
from bytelift.library.integers import read_int
from bytelift.library.numbers import as_index
from bytelift.library.numpy import abi
from bytelift.library.numpy.broadcasting import Shape, in_memory
from bytelift.library.numpy.conversions import NATURAL_KINDS, requested_kind
from bytelift.library.numpy.dtypes import KINDS, facts, kind_of
from bytelift.library.numpy.expressions import ArrayLike
from bytelift.library.numpy.indexing import is_basic, key_parts, locate, store_all
from bytelift.library.numpy.lookups import call_numpy, sample
from bytelift.library.numpy.moves import move
from bytelift.library.numpy.pieces import C_GAIN, blank, fill, guard_same_shape, layer
from bytelift.library.numpy.templates import call_template
from bytelift.library.numpy.ufuncs import ARRAYS, OPERANDS
from bytelift.library.numpy.values import Array
from bytelift.library.tuples import MOST_ITEMS

SEQUENCES = (tuple, list)
ARRAY_LIKES = (*OPERANDS, *SEQUENCES)
#: Each item of a display gets code of its own.
_MOST_ITEMS = 128
_MIXED = "a list whose items are of several types"

#: Where a number or an array lies in a nested display.
_Leaves = dict[tuple[int, ...], Any]


def _leaves(c: Capture, value: Value, path: tuple[int, ...], found: _Leaves) -> Shape:
    """The shape of a display, whose numbers and arrays are entered in `found`."""
    if isinstance(value, OPERANDS):
        found[path] = value
        return () if isinstance(value, Scalar) else value.shape
    items = unpack(c, value) if value.python_type in SEQUENCES else ()
    if not items or len(found) > _MOST_ITEMS or len(path) > 4:
        raise Unsupported(f"an array made from {value.describe()}")
    first, *others = (_leaves(c, item, (*path, index), found) for index, item in enumerate(items))
    for other in others:
        guard_same_shape(c, first, other)
    return (len(items) if len(items) == 1 else c.b.const(len(items)), *first)


def _unbox_items(items: int, cls: int, out: int, *, size: int, is_int: bool) -> int:
    """False unless all the items of the list are of this class, and fit."""
    first = load(items + layout().list_items)
    for place in range(first, first + 8 * load(items + layout().var_size), 8):
        item = load(place)
        if load(item + layout().object_type) != cls:
            return 0
        if is_int:
            number = read_int(item)
            if number == I64.low:
                return 0
            store(out, number)
        else:
            # Python's floats and complex numbers keep their value where NumPy's scalars do.
            move(out, item + abi.SCALAR_VALUE, size)
        out += size
    return 1


@routine(reads=LISTS, writes=())
def _are_like_first(items: int) -> int:
    """Whether all in a list are of the class of the first, an array, and have its dtype and rank."""
    places = load(items + layout().list_items)
    first = load(places)
    for place in range(places, places + 8 * load(items + layout().var_size), 8):
        item = load(place)
        if load(item + layout().object_type) != load(first + layout().object_type):
            return 0
        if load(item + abi.DESCR) != load(first + abi.DESCR) or load32(item + abi.NDIM) != load32(
            first + abi.NDIM
        ):
            return 0
    return 1


def first_of_many(c: Capture, items: Value) -> Value | None:
    """The first item of a list that is too long, or changes too much, to be taken item by item."""
    if not (isinstance(items, Object) and items.cls is list):
        return None
    if 0 < (_length(c, items).hint or 0) <= MOST_ITEMS and c.may_bet("length"):
        return None
    first = c.single(c.apply(operator.getitem, items, c.integer(0)))
    if isinstance(first, Array):
        c.checked(c.b.call(_are_like_first.callee, items.node), _MIXED)
    return first


def _length(c: Capture, items: Value) -> Node:
    return as_index(c, c.single(c.apply(len, items)))


def _from_list(c: Capture, items: Value, first: Value, dtype: Value) -> Array:
    kind = NATURAL_KINDS.get(first.kind, first.kind) if isinstance(first, OPERANDS) else None
    if kind is None or first.python_type is bool or requested_kind(c, dtype, kind) is not kind:
        raise Unsupported(f"an array made from a list of {first.describe()}")
    if isinstance(first, Array):
        return in_memory(c, call_numpy(c, np.array, (items,), sample(c, kind, (None, *first.shape))))
    c.gain(4 * C_GAIN)
    result, cls = blank(c, kind, [_length(c, items)]), c.b.object(first.python_type)
    constants = {"size": facts(kind).size, "is_int": first.python_type is int}
    c.checked(call_template(c, _unbox_items, c.build(items), cls, result, **constants), _MIXED)
    return result


@rule((np.array, np.asarray, np.asanyarray), (*SEQUENCES, Scalar))
def _from_display(c: Capture, display: Value, /, dtype: Value = NONE) -> Array:
    if first := first_of_many(c, display):
        return _from_list(c, display, first, dtype)
    found: _Leaves = {}
    shape = _leaves(c, display, (), found)
    natural = reduce(np.promote_types, (np.dtype(NATURAL_KINDS.get(x.kind, x.kind)) for x in found.values()))
    result = blank(c, requested_kind(c, dtype, kind_of(natural)), shape)
    c.gain(C_GAIN + 40 * len(found))
    for path, leaf in found.items():
        fill(c, reduce(lambda part, index: layer(c, part, 0, index), path, result), leaf)
    return result


def as_array(c: Capture, value: Value) -> ArrayLike:
    return value if isinstance(value, ARRAYS) else _from_display(c, value)


@rule(operator.setitem, ARRAYS, Value, SEQUENCES)
def _set_from_display(c: Capture, target: ArrayLike, key: Value, display: Value) -> Value | None:
    keys = key_parts(c, key)
    view = locate(c, in_memory(c, target), keys)[1] if is_basic(keys) else None
    if view is None:
        return None
    values = _from_display(c, display, Known(target.kind))
    if len(values.shape) > len(view.shape):
        return None
    store_all(c, view, values)
    return NONE


def _accept_displays(function: Any, in_place: Any) -> None:
    rule(function, ARRAYS, SEQUENCES)(lambda c, x, y: c.apply(function, x, as_array(c, y)))
    rule(function, SEQUENCES, ARRAYS)(lambda c, x, y: c.apply(function, as_array(c, x), y))
    rule(in_place, ARRAYS, SEQUENCES)(lambda c, x, y: c.apply(in_place, x, as_array(c, y)))


for _name in ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "eq", "ne", "lt", "le", "gt", "ge"):
    _accept_displays(getattr(operator, _name), getattr(operator, f"i{_name}", ()))


@rule(operator.call, np.ufunc)
def _call_on_displays(c: Capture, ufunc: Known, *args: Value, **options: Value) -> Result | None:
    inputs, outputs = args[: ufunc.value.nin], args[ufunc.value.nin :]
    if not any(arg.python_type in SEQUENCES for arg in inputs):
        return None
    arrays = (as_array(c, arg) if arg.python_type in SEQUENCES else arg for arg in inputs)
    return c.call(ufunc, (*arrays, *outputs), options)


def _accept_array_likes(function: Any, places: tuple[int, ...], kinds: tuple[Any, ...]) -> None:
    @rule(function)
    def convert_first(c: Capture, *args: Value, **options: Value) -> Result | None:
        given = {place for place in places if place < len(args) and args[place].python_type in kinds}
        if not given:
            return None
        arrays = [as_array(c, arg) if place in given else arg for place, arg in enumerate(args)]
        return c.try_rules(function, arrays, options)


#: Functions that begin by making arrays of the arguments in these places.
for _places, _names in {
    (0,): "argsort argwhere average bincount diag diff flatnonzero flip gradient median nonzero pad ravel "
    "reshape roll round sort take transpose tril triu unique",
    (0, 1): "allclose array_equal convolve correlate cross digitize dot inner meshgrid outer searchsorted",
    (0, 1, 2): "interp where",
}.items():
    for _name in _names.split():
        _accept_array_likes(getattr(np, _name), _places, SEQUENCES)
for _name in ["copy", "empty_like", "full_like", "ones_like", "repeat", "tile", "zeros_like"]:
    _accept_array_likes(getattr(np, _name), (0,), (*SEQUENCES, *NATURAL_KINDS, *KINDS))
