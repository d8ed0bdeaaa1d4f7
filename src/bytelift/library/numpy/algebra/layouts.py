"""Views that present an array of any rank as the vectors and matrices of a product."""

from itertools import pairwise

from bytelift.capture.context import Capture
from bytelift.library.numpy.broadcasting import Shape, in_memory
from bytelift.library.numpy.dtypes import facts
from bytelift.library.numpy.expressions import ArrayLike, converted
from bytelift.library.numpy.pieces import product
from bytelift.library.numpy.reshaping import laid_out
from bytelift.library.numpy.values import Array, Extent, extent, usual_length


def is_one(c: Capture, length: Extent) -> bool:
    return usual_length(c, length) == 1 and c.bet("thin", c.b.op("eq", length, 1), "another shape")


def dense(c: Capture, array: Array, shape: Shape) -> Array:
    """The memory from the first item of a new array on, as an array in C order."""
    return laid_out(c, array, shape, facts(array.kind).size)


def joined(c: Capture, array: Array, groups: list[list[int]]) -> Array | None:
    """A view with one axis for each group of axes, if their strides allow it. An empty group adds an axis."""
    b, long = c.b, [[axis for axis in group if array.shape[axis] != 1] for group in groups]
    tests = [
        b.op("eq", array.strides[slow], b.mul(array.strides[fast], array.shape[fast]))
        for group in long
        for slow, fast in pairwise(group)
    ]
    if not c.bet("even strides", b.all(*tests), "axes that do not run on evenly"):
        return None
    places = {group[-1]: place for place, group in enumerate(long) if group}
    return array.view(
        shape=tuple(extent(product(c, tuple(array.shape[axis] for axis in group))) for group in long),
        strides=tuple(array.strides[group[-1]] if group else 0 for group in long),
        order=array.order and tuple(places[axis] for axis in array.order if axis in places),
    )


def regrouped(c: Capture, operand: ArrayLike, groups: list[list[int]]) -> ArrayLike:
    """Like `joined`, through a copy if need be."""
    if groups == [[axis] for axis in range(len(operand.shape))]:
        return operand
    array = in_memory(c, operand)
    view = joined(c, array, groups)
    if view:
        return view
    order = tuple(axis for group in groups for axis in group if array.shape[axis] != 1)
    shape = tuple(extent(product(c, tuple(array.shape[axis] for axis in group))) for group in groups)
    return dense(c, in_memory(c, converted(c, array, array.kind, order)), shape)


def diagonal(c: Capture, array: Array, first: int, second: int, length: Extent) -> Array:
    """The items whose indexes on two axes agree, along a new last axis."""
    others = [axis for axis in range(len(array.shape)) if axis not in (first, second)]
    order = array.order
    if order is not None:
        # Its stride is the sum of two, so it lies where the slower of them does.
        places = [others.index(axis) if axis in others else len(others) for axis in order]
        order = tuple(dict.fromkeys(places))
    return array.view(
        shape=(*(array.shape[axis] for axis in others), length),
        strides=(
            *(array.strides[axis] for axis in others),
            c.b.add(array.strides[first], array.strides[second]),
        ),
        order=order,
    )
