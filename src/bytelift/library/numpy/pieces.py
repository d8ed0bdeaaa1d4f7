"""Unchecked views of an array's parts, and filling the parts of an array that a rule has just made."""

from collections.abc import Sequence
from typing import TypeVar

from bytelift.capture.context import Capture
from bytelift.capture.state import Unsupported
from bytelift.capture.values import Scalar
from bytelift.ir.builder import Operand
from bytelift.ir.nodes import ARRAY_DATA, Node
from bytelift.ir.types import I64
from bytelift.library.numpy import jobs
from bytelift.library.numpy.broadcasting import Shape
from bytelift.library.numpy.conversions import convert
from bytelift.library.numpy.dtypes import facts, store_element
from bytelift.library.numpy.expressions import ArrayLike, Expression, converted, run
from bytelift.library.numpy.values import Array, Order, allocate, extent

T = TypeVar("T")
#: Nanoseconds saved on a function that NumPy writes in C, and on one that it writes in Python.
C_GAIN, PYTHON_GAIN = 250, 1500
#: The same for a view, which may have to be built after all.
VIEW_GAIN = 60
MISMATCH = "shapes that do not match"


def replaced(items: tuple[T, ...], index: int, *new: T) -> tuple[T, ...]:
    return (*items[:index], *new, *items[index + 1 :])


def c_order(shape: Shape) -> tuple[int, ...]:
    return tuple(axis for axis, length in enumerate(shape) if length != 1)


def is_c_ordered(array: ArrayLike) -> bool:
    return array.order is not None and list(array.order) == sorted(array.order)


def require_c_order(*arrays: ArrayLike) -> None:
    """For results whose memory order NumPy derives from the operands'."""
    if not all(map(is_c_ordered, arrays)):
        raise Unsupported("an operand whose axes are not in C order")


def product(c: Capture, lengths: Sequence[Operand]) -> Node:
    total = c.b.const(1)
    for length in lengths:
        total = c.b.mul(total, length)
    return total


def guard_same_shape(c: Capture, one: Shape, other: Shape) -> None:
    if len(one) != len(other):
        raise Unsupported(MISMATCH)
    for pair in zip(one, other, strict=True):
        c.guard(c.b.op("eq", *pair), MISMATCH)


def blank(
    c: Capture, kind: type, shape: Sequence[Operand], order: Order = None, *, zeroed: bool = False
) -> Array:
    """A new array, by default in C order."""
    lengths = tuple(extent(c.b.node(length)) for length in shape)
    return allocate(c, kind, lengths, order or c_order(lengths), zeroed=zeroed)


def on_stack(c: Capture, kind: type, shape: Shape, size: int) -> Array:
    """A vector or a single item in so many bytes of the native stack. It must never become an object."""
    b = c.b
    data, strides = b.append("scratch", I64, (), size), (facts(kind).size,) * len(shape)
    return Array(kind, b.object(None), False, data, shape, strides, b.truth(True), c_order(shape))


def section(c: Capture, array: Array, axis: int, start: Operand, length: Operand) -> Array:
    shape = replaced(array.shape, axis, extent(c.b.node(length)))
    order = array.order and tuple(each for each in array.order if shape[each] != 1)
    return array.view(data=c.b.add(array.data, c.b.mul(start, array.strides[axis])), shape=shape, order=order)


def slab(c: Capture, array: Array, axis: int, before: int, after: int) -> Array:
    """Without so many layers at each end, which it must have."""
    return section(c, array, axis, before, c.b.sub(array.shape[axis], before + after))


def without_axis(array: Array, axis: int) -> Array:
    """The first layer along the axis."""
    order = array.order and tuple(each - (each > axis) for each in array.order if each != axis)
    return array.view(shape=replaced(array.shape, axis), strides=replaced(array.strides, axis), order=order)


def layer(c: Capture, array: Array, axis: int, index: Operand) -> Array:
    return without_axis(section(c, array, axis, index, 1), axis)


def with_axis(array: Array, axis: int) -> Array:
    """With a new axis of length one, along which it is broadcast."""
    return array.view(
        shape=(*array.shape[:axis], 1, *array.shape[axis:]),
        strides=(*array.strides[:axis], 0, *array.strides[axis:]),
        order=array.order and tuple(each + (each >= axis) for each in array.order),
    )


def reversed_along(c: Capture, array: Array, axis: int) -> Array:
    b, length, stride = c.b, array.shape[axis], array.strides[axis]
    if length == 1:
        return array.view()
    data = b.add(array.data, b.mul(b.op("smax", b.sub(length, 1), 0), stride))
    return array.view(data=data, strides=replaced(array.strides, axis, stride and b.sub(0, stride)))


def without_short_rows(c: Capture, array: Array) -> Array:
    """Loops over rows of one item are slow, so bet that a column, as in this call, stays one."""
    axes = array.order or c_order(array.shape)
    last = c.b.node(array.shape[axes[-1]]) if len(axes) > 1 else None
    if (
        last
        and last.hint == 1
        and c.bet("column", c.b.op("eq", last, 1), "an array that is no longer a column")
    ):
        return without_short_rows(c, section(c, array, axes[-1], 0, 1))
    return array


def fill(c: Capture, target: Array, source: ArrayLike | Scalar) -> None:
    """Write part of a new array. The source has its shape, or a stride of zero where it does not."""
    whole, target = target, without_short_rows(c, target)
    if isinstance(source, Scalar):
        element = convert(c, source, target.kind)
        if all(length == 1 for length in target.shape):
            store_element(
                c.b, target.kind, target.data, c.b.const(0), element.parts, ARRAY_DATA, target.owner
            )
        else:
            run(c, target, element, jobs.FRESH)
    elif isinstance(source, Expression) or source.kind is not target.kind:
        # As the input of something that has been computed, the source is not computed again for its warnings.
        copy = converted(c, source, target.kind, c_order(source.shape))
        run(c, target, copy, jobs.FRESH)
        c.path.computed = c.path.computed | {copy: whole}
    else:
        run(c, target, source, jobs.FRESH)


def c_copy(c: Capture, source: ArrayLike, kind: type | None = None) -> Array:
    result = blank(c, kind or source.kind, source.shape)
    fill(c, result, source)
    return result
