"""Items by their position in C order: `flat`, `ndindex`, `ndenumerate` and `unravel_index`."""

import itertools
import operator
from typing import Any, ClassVar

import numpy as np

from bytelift.capture.context import Capture, Result
from bytelift.capture.makers import make_by_call, make_int
from bytelift.capture.rules import rule
from bytelift.capture.state import Unsupported
from bytelift.capture.values import NONE, NULL, Iterating, Made, Object, Scalar, Slice, Tuple, Value, walk
from bytelift.ir.builder import Builder
from bytelift.ir.exits import Recipe
from bytelift.ir.nodes import Node
from bytelift.ir.records import record
from bytelift.library.iterators import Zip, iterate
from bytelift.library.numbers import as_index
from bytelift.library.numpy.attributes import size_of
from bytelift.library.numpy.broadcasting import Shape, in_memory
from bytelift.library.numpy.creation import requested_shape
from bytelift.library.numpy.dtypes import facts
from bytelift.library.numpy.expressions import ArrayLike
from bytelift.library.numpy.indexing import is_integer, store_all
from bytelift.library.numpy.pieces import C_GAIN, PYTHON_GAIN, c_copy, product
from bytelift.library.numpy.reshaping import flat, laid_out, spacing
from bytelift.library.numpy.steps import is_consumed_by
from bytelift.library.numpy.ufuncs import ARRAYS
from bytelift.library.numpy.values import Array, NumpyScalar, extent, spans_apart
from bytelift.library.positions import LONGEST, position

_ndarray: Any = np.ndarray
#: Nanoseconds saved on each index that a loop is given.
_INDEX_GAIN = 100


def _called(b: Builder, function: Any, *args: Node | Recipe) -> Recipe:
    return Recipe(make_by_call.callee, (b.object(function), *args))


def _unravelled(c: Capture, number: Node, shape: Shape) -> list[Node]:
    """The number is known to be in range."""
    indexes = []
    for length in reversed(shape[1:]):
        indexes.append(c.b.op("urem", number, length).narrow(0, LONGEST))
        number = c.b.op("udiv", number, length).narrow(0, LONGEST)
    return [number, *reversed(indexes)]


def _size(c: Capture, shape: Shape) -> Node:
    b, size = c.b, c.b.const(1)
    for length in shape:
        fits = b.all(b.op("le", 0, length), b.negate(b.op("smul_overflows", size, length)))
        size = b.mul(size, length)
        c.guard(
            b.all(fits, b.op("le", size, LONGEST), b.op("le", length, LONGEST)),
            "a length that is negative or huge",
        )
    return size


@rule(np.unravel_index, Scalar, tuple)
def _unravel_index(c: Capture, indices: Value, shape: Value) -> Value | None:
    lengths = requested_shape(c, shape)
    if not (lengths and is_integer(indices)):
        return None
    number = as_index(c, indices)
    c.guard(c.b.op("ult", number, _size(c, lengths)), "an index that is out of range")
    c.gain(C_GAIN)
    return Tuple(tuple(NumpyScalar(np.intp, (index,)) for index in _unravelled(c, number, lengths)))


@record
class Flat(Value):
    """`array.flat`, which has not been advanced."""

    array: Array
    python_type: ClassVar[type] = np.flatiter

    def recipe(self, b: Builder, made: Made) -> Recipe:
        return _called(b, getattr, made(self.array), b.object("flat"))

    def built_as(self, node: Node) -> Value:
        return Object(node, np.flatiter)


rule(_ndarray.flat, ARRAYS)(lambda c, a: Flat(in_memory(c, a)) if a.shape else None)
rule(len, Flat)(lambda c, items: c.integer(size_of(c, items.array)))


def _line(c: Capture, array: Array) -> Array:
    even, step = spacing(c, array)
    c.guard(even, "the items in order, of an array in which they are not evenly spaced")
    return laid_out(c, array, (extent(size_of(c, array)),), step)


def _key_for(c: Capture, array: Array, key: Value) -> Tuple:
    number = position(c, as_index(c, key), size_of(c, array))
    return Tuple(tuple(map(c.integer, _unravelled(c, number, array.shape))))


def _is_index_vector(key: Value) -> bool:
    return isinstance(key, ARRAYS) and len(key.shape) == 1 and facts(key.kind).family == "i"


@rule(operator.getitem, Flat, Value)
def _get(c: Capture, items: Flat, key: Value) -> Result | None:
    if is_integer(key):
        return c.apply(operator.getitem, items.array, _key_for(c, items.array, key))
    if not (isinstance(key, Slice) or _is_index_vector(key)):
        return None
    chosen = in_memory(c, c.single(c.apply(operator.getitem, flat(c, items.array), key)))
    return c_copy(c, chosen) if isinstance(key, Slice) else chosen


@rule(operator.setitem, Flat, Value, (Scalar, *ARRAYS))
def _set(c: Capture, items: Flat, key: Value, value: Any) -> Result | None:
    if is_integer(key) and isinstance(value, Scalar):
        return c.apply(operator.setitem, items.array, _key_for(c, items.array, key), value)
    if not isinstance(key, Slice) or (not isinstance(value, Scalar) and value.kind is not items.array.kind):
        return None
    target = in_memory(c, c.single(c.apply(operator.getitem, _line(c, items.array), key)))
    if not isinstance(value, Scalar):
        # NumPy repeats values that are too few, and does not mind where they overlap the target.
        if len(value.shape) != 1 or (isinstance(value, Array) and not value.whole):
            return None
        c.guard(c.b.op("eq", value.shape[0], target.shape[0]), "shapes that do not match")
        if isinstance(value, Array):
            c.guard(spans_apart(c.b, target, value), "an operand that overlaps the target")
    store_all(c, target, value)
    return NONE


@rule(iter, Flat)
def _iterate(c: Capture, items: Flat, /) -> Value:
    holders = (value for frame in c.path.frames for value in (*frame.variables.values(), *frame.stack))
    if any(each is items for each in walk(tuple(holders))) or not is_consumed_by(c, "get_iter"):
        raise Unsupported("an iterator that is kept for later")
    return _items(c, items.array)


@record
class Indexes(Iterating):
    """It is handed over as an iterator of built-in parts that gives the same tuples."""

    shape: tuple[Node, ...]
    #: How many tuples each index stays the same for, and how many there are in all.
    spans: tuple[Node, ...]
    total: Node
    number: Node
    indexes: tuple[Node, ...]

    def recipe(self, b: Builder, made: Made) -> Recipe:
        def boxed(node: Node) -> Recipe:
            return Recipe(make_int.callee, (node,))

        def mapped(function: Any, numbers: Recipe, operand: Node) -> Recipe:
            return _called(b, map, b.object(function), numbers, _called(b, itertools.repeat, boxed(operand)))

        numbers = _called(b, range, boxed(self.number), boxed(self.total))
        pairs = zip(self.spans, self.shape, strict=True)
        return _called(
            b, zip, *(mapped(operator.mod, mapped(operator.floordiv, numbers, s), n) for s, n in pairs)
        )

    def advance(self, c: Capture) -> Result:
        b = c.b

        def item() -> Value:
            following: list[Node] = []
            carry = b.const(1)
            for index, length in reversed(list(zip(self.indexes, self.shape, strict=True))):
                wraps = b.op("eq", b.add(index.narrow(0, LONGEST), carry), length)
                following.insert(0, b.select(wraps, 0, b.add(index, carry)))
                carry = b.select(wraps, 1, 0)
            c.gain(_INDEX_GAIN)
            rest = Indexes(self.shape, self.spans, self.total, b.add(self.number, 1), tuple(following))
            return Tuple((Tuple(tuple(map(c.integer, self.indexes))), rest))

        return c.choose(b.op("lt", self.number, self.total), item, lambda: NULL, protects=False)


@record
class Items(Iterating):
    """Those of an array in which they are not evenly spaced."""

    array: Array
    indexes: Iterating

    def recipe(self, b: Builder, made: Made) -> Recipe:
        arrays = _called(b, itertools.repeat, made(self.array))
        return _called(b, map, b.object(operator.getitem), arrays, made(self.indexes))

    def advance(self, c: Capture) -> Result:
        def looked_up(step: Any) -> Any:
            if step is NULL:
                return NULL
            key, rest = step.items
            return Tuple((c.single(c.apply(operator.getitem, self.array, key)), Items(self.array, rest)))

        return c.then(self.indexes.advance(c), looked_up)


def _items(c: Capture, array: Array) -> Iterating:
    if c.bet("evenly spaced", spacing(c, array)[0], "an array whose items lie differently"):
        return iterate(c, _line(c, array))
    return Items(array, _indexes(c, array.shape))


def _indexes(c: Capture, shape: Shape) -> Indexes:
    if not (shape and is_consumed_by(c, "get_iter")):
        raise Unsupported("an iterator that is kept for later")
    c.gain(PYTHON_GAIN)
    spans, zero = tuple(product(c, shape[axis + 1 :]) for axis in range(len(shape))), c.b.const(0)
    return Indexes(tuple(map(c.b.node, shape)), spans, _size(c, shape), zero, (zero,) * len(shape))


@rule(np.ndindex, (int, tuple))
def _nd_index(c: Capture, *shape: Value) -> Value:
    return _indexes(c, requested_shape(c, shape[0] if len(shape) == 1 else Tuple(shape)))


@rule(np.ndenumerate, ARRAYS)
def _nd_enumerate(c: Capture, arr: ArrayLike) -> Value:
    return Zip((_indexes(c, arr.shape), _items(c, in_memory(c, arr))), False)
