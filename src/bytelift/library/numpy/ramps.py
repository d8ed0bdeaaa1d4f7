"""Evenly spaced numbers: `arange`, `linspace` and grids of indexes."""

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from bytelift.capture.context import Capture
from bytelift.capture.rules import recognizes, rule
from bytelift.capture.state import Unsupported
from bytelift.capture.values import NONE, Known, Scalar, Slice, Tuple, Value
from bytelift.ir.builder import Builder, Operand
from bytelift.ir.intrinsics import Intrinsic, load, load_float
from bytelift.ir.nodes import ARRAY_DATA, Node
from bytelift.ir.target import ARCHITECTURE, vector_bytes
from bytelift.ir.types import F64, I64, vector
from bytelift.library.identities import by_identity
from bytelift.library.integers import within
from bytelift.library.numbers import as_index
from bytelift.library.numpy import abi, errors, steps
from bytelift.library.numpy.broadcasting import in_memory
from bytelift.library.numpy.conversions import convert, requested_kind
from bytelift.library.numpy.creation import requested_shape
from bytelift.library.numpy.dtypes import cast, facts, store_element
from bytelift.library.numpy.pieces import C_GAIN, PYTHON_GAIN, blank, fill, layer
from bytelift.library.numpy.templates import call_in_pieces
from bytelift.library.numpy.tiling import along
from bytelift.library.numpy.values import Array, NumpyScalar

#: NumPy counts the items in floats, which is exact for ints up to here.
_EXACT = 1 << 50
#: Between these sizes, the arithmetic of a ramp raises no flag.
_TINY, _HUGE = 1e-140, 1e140
_INTEGERS, _REALS = (int, np.int64), (int, np.int64, float, np.float64)
_LANES = vector_bytes() // 8


@Intrinsic
def _store_ramp(b: Builder, out: Node, index: Node, first: Node, step: Node, kind: type, lanes: int) -> None:
    offsets = b.const(0, vector(first.type, lanes))
    for lane in range(1, lanes):
        offsets = b.pure("insert", offsets.type, (offsets, b.const(lane, first.type)), lane)

    def splat(x: Node) -> Node:
        return b.convert("splat", x, offsets.type)

    if first.type.is_float:
        indexes = b.op("fadd", splat(b.convert("sitofp", index, F64)), offsets)
        parts = (b.op("fadd", b.op("fmul", indexes, splat(step)), splat(first)),)
    else:
        parts = (b.add(splat(b.add(b.mul(index, step), first)), b.mul(offsets, splat(step))),)
    items = cast(b, np.float64 if first.type.is_float else np.int64, kind, parts)
    store_element(b, kind, out, b.mul(index, facts(kind).size), items, ARRAY_DATA)


def _ramp(start: int, stop: int, args: int, *, kind: type, read: Any) -> None:
    """`read` loads the first number and the step, which are ints or floats."""
    out, first, step = load(args), read(args + 8), read(args + 16)
    # Stores that straddle cache lines are slow.
    aligned = min(stop, start + (-out // facts(kind).size & _LANES - 1))
    whole = stop - (stop - aligned) % _LANES
    for index in range(start, aligned):
        _store_ramp(out, index, first, step, kind, 1)
    for index in range(aligned, whole, _LANES):
        _store_ramp(out, index, first, step, kind, _LANES)
    for index in range(whole, stop):
        _store_ramp(out, index, first, step, kind, 1)


def _new_ramp(c: Capture, kind: type, count: Node, first: Node, step: Node) -> Array:
    result, read = blank(c, kind, [count]), load_float if first.type.is_float else load
    call_in_pieces(c, _ramp, count, c.b.op("ashr", count, 2), result, first, step, kind=kind, read=read)
    return result


def _integer_range(c: Capture, start: Node, stop: Node, step: Node, kind: type) -> Array:
    b, form = c.b, facts(kind)
    if form.family not in ("i", "u", "f"):
        raise Unsupported(f"a range of {form.dtype}")
    # Where every number is exact in the type, it does not matter in which NumPy steps.
    limit = 1 << np.finfo(form.dtype).nmant - 2 if form.family == "f" else min(_EXACT, np.iinfo(kind).max)
    for bound in (start, stop, step, b.add(start, step)):
        c.guard(within(b, bound, 0 if form.family == "u" else -limit, limit), "a range of very large numbers")
    c.guard(b.op("ne", step, 0), "a step of zero")
    distance = b.select(b.op("lt", 0, step), b.sub(stop, start), b.sub(start, stop))
    stride, count = b.op("smax", step, b.sub(0, step)), b.op("smax", distance, 0)
    count = count if stride.constant == 1 else b.op("sdiv", b.add(count, b.sub(stride, 1)), stride)
    if form.family == "f":
        start, step = (b.convert("sitofp", number, F64) for number in (start, step))
    return _new_ramp(c, kind, count, start, step)


def moderate(c: Capture, number: Node, *, may_be_zero: bool = True) -> Node:
    b, size = c.b, c.b.op("fabs", number)
    is_zero = b.op("feq", size, 0.0) if may_be_zero else b.truth(False)
    fits = b.any(is_zero, b.all(b.op("flt", _TINY, size), b.op("flt", size, _HUGE)))
    c.guard(fits, "a bound or step that is very large or very small")
    return number


def real_bound(c: Capture, value: Value) -> Node:
    if not isinstance(value, Scalar) or value.kind not in _REALS:
        raise Unsupported(f"{value.describe()} as a bound")
    if value.kind in _INTEGERS:
        c.guard(within(c.b, value.node, -_EXACT, _EXACT), "a range of very large numbers")
    return moderate(c, convert(c, value, np.float64).node)


def _put(c: Capture, array: Array, index: Operand, number: Node) -> None:
    fill(c, layer(c, array, 0, index), NumpyScalar(np.float64, (number,)))


def _float_range(c: Capture, start: Node, stop: Node, step: Node) -> Array:
    b = c.b
    length = b.op("ceil", b.op("fdiv", b.op("fsub", stop, start), moderate(c, step, may_be_zero=False)))
    c.guard(
        b.all(b.op("fle", 2.0, length), b.op("flt", length, float(_EXACT))),
        "a range of fewer than two floats",
    )
    count, second = b.convert("fptosi", length, I64), b.op("fadd", start, step)
    result = _new_ramp(c, np.float64, count, start, b.op("fsub", second, start))
    _put(c, result, 0, start)
    _put(c, result, 1, second)
    return result


@rule(np.arange, Scalar)
def _arange(
    c: Capture, first: Scalar, /, stop: Value = NONE, step: Value = NONE, dtype: Value = NONE
) -> Value | None:
    c.gain(C_GAIN)
    ends = (c.integer(0), first) if stop is NONE else (first, stop)
    bounds = (*ends, c.integer(1) if step is NONE else step)
    if all(bound.python_type in _INTEGERS for bound in bounds) or (
        stop is step is NONE and first.kind is np.int32
    ):
        start, end, stride = (as_index(c, bound) for bound in bounds)
        return _integer_range(c, start, end, stride, requested_kind(c, dtype, np.int64))
    # Elsewhere, NumPy's compiler may have fused the product and the sum.
    if ARCHITECTURE != "x86_64" or requested_kind(c, dtype, np.float64) is not np.float64:
        return None
    return _float_range(c, *(real_bound(c, bound) for bound in bounds))


def evenly_spaced(c: Capture, start: Node, stop: Node, count: Node, *, endpoint: bool = True) -> Array:
    b = c.b
    c.guard(within(b, count, 1 + endpoint, _EXACT), "too few numbers to have a step")
    c.guard(errors.ignores(c, abi.UNDERFLOW), errors.FLOATING_POINT_ERROR)
    step = b.op("fdiv", b.op("fsub", stop, start), b.convert("sitofp", b.sub(count, int(endpoint)), F64))
    result = _new_ramp(c, np.float64, count, start, moderate(c, step, may_be_zero=False))
    if endpoint:
        _put(c, result, b.sub(count, 1), stop)
    return result.view()


def spaced_singles(c: Capture, start: Scalar, stop: Scalar, count: Node, *, endpoint: bool = True) -> Array:
    """Between bounds that NumPy takes for float32, it computes in that."""
    c.guard(within(c.b, count, 1 + endpoint, 1 << 20), "too few numbers to have a step, or a great many")
    start, stop = (convert(c, bound, np.float32) for bound in (start, stop))
    gap = steps.step(
        c, np.divide, steps.step(c, np.subtract, stop, start), c.integer(c.b.sub(count, int(endpoint)))
    )
    c.guard(c.truth(gap), "a step of zero")
    indexes = _integer_range(c, c.b.const(0), count, c.b.const(1), np.float32)
    result = in_memory(c, steps.step(c, np.add, steps.step(c, np.multiply, indexes, gap), start))
    if endpoint:
        fill(c, layer(c, result, 0, c.b.sub(count, 1)), stop)
    return result.view()


@rule(np.linspace, Scalar, Scalar)
def _linspace(
    c: Capture, start: Any, stop: Any, num: Any = None, endpoint: Any = None, **options: Value
) -> Any:
    dtype, gives_step = options.pop("dtype", NONE), c.known(options.pop("retstep", NONE))
    kinds = {start.kind, stop.kind}
    is_single = np.float32 in kinds and kinds <= {np.float32, int, float}
    if options or (is_single and gives_step):
        return None
    c.gain(3 * PYTHON_GAIN)
    count, is_closed = as_index(c, num or c.integer(50)), endpoint is None or bool(c.known(endpoint))
    result: Any
    if is_single:
        result = spaced_singles(c, start, stop, count, endpoint=is_closed)
    else:
        start, stop = (NumpyScalar(np.float64, (real_bound(c, bound),)) for bound in (start, stop))
        result = evenly_spaced(c, start.node, stop.node, count, endpoint=is_closed)
    kind = requested_kind(c, dtype, result.kind)
    if kind is not result.kind:
        result = steps.step(
            c, np.asarray, steps.step(c, np.floor, result) if facts(kind).is_integer else result, Known(kind)
        )
    if not gives_step:
        return result
    gaps = c.integer(c.b.sub(count, int(is_closed)))
    return Tuple((result, steps.step(c, np.divide, steps.step(c, np.subtract, stop, start), gaps)))


def _grid(c: Capture, bounds: Sequence[tuple[Node, Node]], *, is_sparse: bool) -> Value:
    c.gain(5 * PYTHON_GAIN)
    for start, stop in bounds:
        c.guard(c.b.op("le", start, stop), "a grid of negative length")
    vectors = [_integer_range(c, start, stop, c.b.const(1), np.int64) for start, stop in bounds]
    lines = tuple(along(each.view(), axis, len(vectors)) for axis, each in enumerate(vectors))
    if is_sparse:
        return Tuple(lines)
    result = blank(c, np.int64, [len(vectors), *(each.shape[0] for each in vectors)])
    for axis, line in enumerate(lines):
        fill(c, layer(c, result, 0, axis), line)
    return result


@rule(np.indices, (tuple, list))
def _indices(c: Capture, dimensions: Value, *, sparse: Value | None = None) -> Value | None:
    bounds = [(c.b.const(0), c.b.node(length)) for length in requested_shape(c, dimensions)]
    return _grid(c, bounds, is_sparse=bool(sparse and c.known(sparse))) if bounds else None


_GRIDS: tuple[Any, ...] = type(np.mgrid), type(np.ogrid)
recognizes(*_GRIDS)(by_identity)


@rule(operator.getitem, _GRIDS, Tuple)
def _mgrid(c: Capture, grid: Value, key: Tuple) -> Value | None:
    slices = [item for item in key.items if isinstance(item, Slice) and item.step is NONE]
    bounds = [(c.integer(0) if each.start is NONE else each.start, each.stop) for each in slices]
    if not (isinstance(grid, Known) and 0 < len(slices) == len(key.items)):
        return None
    if any(bound.python_type is not int for pair in bounds for bound in pair):
        return None
    ends = [(as_index(c, start), as_index(c, stop)) for start, stop in bounds]
    return _grid(c, ends, is_sparse=grid.python_type is type(np.ogrid))
