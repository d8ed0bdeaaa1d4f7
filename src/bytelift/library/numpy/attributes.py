"""What an array says about itself, and the views that only rearrange its axes."""

import operator
from typing import Any

import numpy as np

from bytelift.capture.context import Capture, Result
from bytelift.capture.operations import unpack
from bytelift.capture.rules import rule
from bytelift.capture.state import Unsupported
from bytelift.capture.values import NONE, Known, Scalar, Tuple, Value
from bytelift.ir.nodes import Node
from bytelift.library.numpy.broadcasting import in_memory
from bytelift.library.numpy.conversions import requested_kind
from bytelift.library.numpy.dtypes import facts
from bytelift.library.numpy.expressions import ArrayLike
from bytelift.library.numpy.pieces import VIEW_GAIN, product
from bytelift.library.numpy.ufuncs import ARRAYS
from bytelift.library.numpy.values import Array
from bytelift.library.positions import LONGEST

_ndarray: Any = np.ndarray


def size_of(c: Capture, array: ArrayLike) -> Node:
    return product(c, array.shape).narrow(0, LONGEST)


rule((_ndarray.shape, np.shape), ARRAYS)(lambda c, a: Tuple(tuple(map(c.integer, a.shape))))
rule((_ndarray.ndim, np.ndim), ARRAYS)(lambda c, a: c.integer(len(a.shape)))
rule((_ndarray.size, np.size), ARRAYS)(lambda c, a: c.integer(size_of(c, a)))
rule(np.size, ARRAYS, int)(lambda c, a, axis: c.integer(a.shape[axis_number(c, axis, len(a.shape))]))
rule(_ndarray.dtype, ARRAYS)(lambda c, a: Known(facts(a.kind).dtype))
rule(_ndarray.itemsize, ARRAYS)(lambda c, a: c.integer(facts(a.kind).size))
rule(_ndarray.nbytes, ARRAYS)(lambda c, a: c.integer(c.b.mul(size_of(c, a), facts(a.kind).size)))


@rule(_ndarray.strides, ARRAYS)
def _strides(c: Capture, a: ArrayLike) -> Value:
    array = in_memory(c, a)
    # An empty array that has just been made has strides of NumPy's choosing.
    c.guard(c.b.op("ne", size_of(c, array), 0), "the strides of an empty array")
    return Tuple(tuple(map(c.integer, array.strides)))


@rule(getattr, Known, str)
def _dtype_attribute(c: Capture, owner: Known, name: Value) -> Value | None:
    is_fixed = isinstance(owner.value, np.dtype) and c.known(name) in ("type", "itemsize", "kind", "char")
    return c.constant(getattr(owner.value, c.known(name))) if is_fixed else None


def axis_number(c: Capture, axis: Value, ndim: int) -> int:
    number = c.known(axis)
    if not isinstance(number, int | np.integer) or isinstance(number, bool) or not -ndim <= number < ndim:
        raise Unsupported("an axis that is out of range")
    return int(number) % ndim


def axis_numbers(c: Capture, axes: Value, ndim: int) -> list[int]:
    numbers = [
        axis_number(c, axis, ndim) for axis in ((axes,) if isinstance(axes, Scalar) else unpack(c, axes))
    ]
    if len(set(numbers)) < len(numbers):
        raise Unsupported("an axis that is named twice")
    return numbers


def _compare_dtypes(function: Any) -> None:
    @rule(function, (Known, str), (Known, str))
    def compare(c: Capture, x: Value, y: Value) -> Value | None:
        if not any(isinstance(each, Known) and isinstance(each.value, np.dtype) for each in (x, y)):
            return None
        # Both must name a numeric type, since comparing with anything else may warn or run code.
        first, second = (facts(requested_kind(c, each, np.float64)).dtype for each in (x, y))
        return None if NONE in (x, y) else c.boolean(function(first, second))


_compare_dtypes(operator.eq)
_compare_dtypes(operator.ne)


def permuted(array: Array, axes: list[int]) -> Array:
    if sorted(axes) != list(range(len(array.shape))):
        raise Unsupported("axes that do not match the array")
    return array.view(
        shape=tuple(array.shape[axis] for axis in axes),
        strides=tuple(array.strides[axis] for axis in axes),
        order=array.order and tuple(map(axes.index, array.order)),
    )


@rule((_ndarray.T, np.transpose), ARRAYS)
def _transpose(c: Capture, a: ArrayLike, axes: Value = NONE) -> Value:
    ndim = len(a.shape)
    listed = (
        list(range(ndim))[::-1] if axes is NONE else [axis_number(c, axis, ndim) for axis in unpack(c, axes)]
    )
    c.gain(VIEW_GAIN)
    return permuted(in_memory(c, a), listed)


@rule(np.ndarray.transpose, ARRAYS)
def _transpose_method(c: Capture, a: ArrayLike, *axes: Value) -> Value:
    return _transpose(
        c, a, Tuple(axes) if axes and isinstance(axes[0], Scalar) else axes[0] if axes else NONE
    )


@rule((np.ndarray.swapaxes, np.swapaxes), ARRAYS)
def _swap_axes(c: Capture, a: ArrayLike, axis1: Value, axis2: Value, /) -> Value:
    axes = list(range(len(a.shape)))
    first, second = (axis_number(c, axis, len(axes)) for axis in (axis1, axis2))
    axes[first], axes[second] = second, first
    c.gain(VIEW_GAIN)
    return permuted(in_memory(c, a), axes)


rule(_ndarray.mT, ARRAYS)(lambda c, a: _swap_axes(c, a, c.integer(-1), c.integer(-2)))


def _component(functions: tuple[Any, ...], index: int) -> None:
    @rule(functions, ARRAYS)
    def component(c: Capture, a: ArrayLike) -> Value | None:
        if facts(a.kind).dtype.kind != "c":
            return None if index else a
        array = in_memory(c, a)
        kind: type = type(a.kind(0).real)
        # A stride that is a plain number would claim that the items are adjacent.
        strides = tuple(stride and c.b.node(stride) for stride in array.strides)
        return array.view(kind=kind, data=c.b.add(array.data, index * facts(kind).size), strides=strides)


_component((_ndarray.real, np.real), 0)
_component((_ndarray.imag, np.imag), 1)


@rule((np.ndarray.conj, np.ndarray.conjugate), ARRAYS)
def _conjugate(c: Capture, a: ArrayLike) -> Result | None:
    if facts(a.kind).dtype.kind != "c":
        return a
    return c.apply(np.conjugate, a) if a.shape else None
