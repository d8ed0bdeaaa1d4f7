"""The arguments that reductions and scans share, and how a function that takes them is declared."""

from collections.abc import Callable
from types import MethodDescriptorType
from typing import Any, NamedTuple

import numpy as np

from bytelift.capture.context import Capture
from bytelift.capture.operations import unpack
from bytelift.capture.rules import rule
from bytelift.capture.state import Unsupported
from bytelift.capture.values import NONE, Known, Scalar, Value
from bytelift.library.numpy.attributes import axis_number
from bytelift.library.numpy.broadcasting import in_memory
from bytelift.library.numpy.displays import ARRAY_LIKES, as_array
from bytelift.library.numpy.expressions import ArrayLike
from bytelift.library.numpy.indexing import store_all
from bytelift.library.numpy.pieces import guard_same_shape
from bytelift.library.numpy.reshaping import at_least
from bytelift.library.numpy.ufuncs import ARRAYS

Axes = tuple[int, ...]
FALSE, TRUE, ZERO = Known(False), Known(True), Known(0)


class Options(NamedTuple):
    axis: Value = NONE
    dtype: Value = NONE
    out: Value = NONE
    keepdims: Value = FALSE
    ddof: Value = ZERO
    correction: Value = ZERO
    ord: Value = NONE
    initial: Value | None = None
    where: Value | None = None

    def axes(self, c: Capture, a: ArrayLike) -> Axes:
        if not a.shape:
            raise Unsupported("a reduction of an array of no dimensions")
        if self.axis is NONE:
            return tuple(range(len(a.shape)))
        listed = unpack(c, self.axis) if self.axis.python_type is tuple else (self.axis,)
        axes = tuple(axis_number(c, each, len(a.shape)) for each in listed)
        if not axes or len(set(axes)) < len(axes):
            raise Unsupported("a reduction over no axis, or over one twice")
        return axes

    def keeps_axes(self, c: Capture) -> bool:
        if self.keepdims.python_type not in (bool, int):
            raise Unsupported(f"{self.keepdims.describe()} in place of a bool")
        return bool(c.known(self.keepdims))

    @property
    def shaping(self) -> "Options":
        """Only those that decide the shape of the result."""
        return Options(self.axis, keepdims=self.keepdims)


def bound(parameters: str, args: tuple[Value, ...], keywords: dict[str, Value]) -> Options | None:
    """The parameters are named as in a signature, with a star before those that take no position."""
    given = dict(zip(parameters.partition("*")[0].split(), args, strict=False))
    if len(given) < len(args) or not keywords.keys() <= set(parameters.split()) - given.keys():
        return None
    return Options(**given, **keywords)


def delivered(c: Capture, result: Any, out: Value) -> Any:
    """The result, or `out` once it holds it. Another type or order there would change how NumPy computes."""
    if out is NONE or result is None:
        return result
    target, shape = in_memory(c, out), () if isinstance(result, Scalar) else result.shape
    if target.kind is not result.kind:
        raise Unsupported(f"storing {result.describe()} in {target.describe()}")
    guard_same_shape(c, target.shape, shape)
    if len(shape) > 1 and (
        target.order is None or tuple(a for a in target.order if shape[a] != 1) != result.order
    ):
        raise Unsupported("an output in another memory order")
    store_all(c, target, result)
    return target


#: Gives the result as if there were no `out`, or None to decline.
Reduction = Callable[[Capture, ArrayLike, Options], Any]


def define(function: Any, parameters: str, compute: Reduction) -> None:
    """Give a rule to one of NumPy's functions, and to the method of arrays that has its name."""

    def apply(c: Capture, a: Value, /, *args: Value, **keywords: Value) -> Any:
        options = bound(parameters, args, keywords)
        if options is None:
            return None
        array = as_array(c, a)
        if options.axis is options.ord is NONE and options.keepdims is FALSE:
            array = at_least(c, array, 1)
        if not array.shape:
            return None
        return delivered(c, compute(c, array, options), options.out)

    rule(function, ARRAY_LIKES)(apply)
    if isinstance(getattr(np.ndarray, function.__name__, None), MethodDescriptorType):
        rule(getattr(np.ndarray, function.__name__), ARRAYS)(apply)


def define_on_ufuncs(method: Any, parameters: str, compute: Callable[..., Any]) -> None:
    """`compute` takes the ufunc first."""

    @rule(method, np.ufunc, ARRAY_LIKES)
    def apply(c: Capture, ufunc: Known, array: Value, /, *args: Value, **keywords: Value) -> Any:
        options = bound(parameters, args, keywords if args else {"axis": ZERO, **keywords})
        return options and delivered(c, compute(ufunc.value, c, as_array(c, array), options), options.out)
