"""`cumsum`, `cumprod` and `ufunc.accumulate`. A producer writes into the result, to be scanned in place."""

from functools import cache, partial
from typing import Any

import numpy as np

from bytelift.capture.context import Capture
from bytelift.capture.values import NONE, Value
from bytelift.ir.builder import Builder
from bytelift.ir.nodes import ARRAY_DATA, Callee, Node
from bytelift.ir.target import vector_bytes
from bytelift.ir.types import VOID, vector
from bytelift.library.numpy import errors, jobs
from bytelift.library.numpy.dtypes import facts, from_memory, load_element, store_element
from bytelift.library.numpy.expressions import ArrayLike, run
from bytelift.library.numpy.reductions.borrowed import by_numpy
from bytelift.library.numpy.reductions.control import loop, native, when
from bytelift.library.numpy.reductions.functions import requested_reducer
from bytelift.library.numpy.reductions.options import Options, define, define_on_ufuncs
from bytelift.library.numpy.reductions.planning import count_of, in_kind, is_dense, memory_order
from bytelift.library.numpy.reductions.reducers import Reducer
from bytelift.library.numpy.steps import composite, expect, taken_over
from bytelift.library.numpy.ufuncs import ARRAYS
from bytelift.library.numpy.values import Array, Extent, allocate

_SCAN_GAIN = 800
_MOVE = Callee("memmove")


@cache
def _scan_callee(reducer: Reducer) -> Callee:
    """Scans the middle axis of a dense array into another or itself. Returns the flags that it raised.

    The source may also be a vector of any stride.
    """
    kind, form = reducer.kind, facts(reducer.kind)
    # Complex numbers are only ever added, which is the same for both parts.
    lanes, part_size = vector_bytes() * form.count // form.size, form.size // form.count

    def body(
        b: Builder, source: Node, stride: Node, data: Node, blocks: Node, length: Node, width: Node
    ) -> Node:
        row_size = b.mul(width, form.size)
        block_size, shift = b.mul(length, row_size), b.sub(source, data)

        def along(block: Node) -> list[Node]:
            origin = b.add(block, shift)

            def step(offset: Node, place: Node, *total: Node) -> list[Node]:
                total = reducer.combine(b, total, load_element(b, kind, origin, place, ARRAY_DATA))
                store_element(b, kind, block, offset, total, ARRAY_DATA)
                return [b.add(place, stride), *total]

            first = load_element(b, kind, origin, b.const(0), ARRAY_DATA)
            loop(b, form.size, block_size, form.size, [stride, *first], step)
            return []

        def across(row: Node) -> list[Node]:
            offset, bases = b.const(0), (b.sub(row, row_size), b.add(row, shift))
            for count in (lanes, 1):

                def step(at: Node, count: int = count) -> list[Node]:
                    loads = (b.load(vector(form.stored, count), base, at, ARRAY_DATA) for base in bases)
                    x, y = ((from_memory(b, kind, node),) for node in loads)
                    store_element(b, kind, row, at, reducer.combine(b, x, y), ARRAY_DATA)
                    return []

                (offset,) = loop(
                    b, offset, b.sub(row_size, (count - 1) * part_size), count * part_size, [], step
                )
            return []

        def scan_block(block: Node) -> list[Node]:
            b.call(_MOVE, block, b.add(block, shift), row_size)
            when(b, b.op("eq", width, 1), lambda: along(block), [])
            end = b.select(b.op("eq", width, 1), block, b.add(block, block_size))
            loop(b, b.add(block, row_size), end, row_size, [], across)
            return []

        b.call(errors.take_own_flags.callee)
        loop(b, data, b.add(data, b.mul(blocks, block_size)), block_size, [], scan_block)
        return b.call(errors.take_own_flags.callee)

    return native("scan", 6, body)


def scan(ufunc: np.ufunc, c: Capture, a: ArrayLike, options: Options) -> Value | None:
    b, axis = c.b, options.axis
    reducer, axes = requested_reducer(c, ufunc, a, options.dtype), options.axes(c, a)
    if axis.python_type is tuple:
        return None
    if reducer is None:
        return by_numpy(np.ufunc.accumulate, ufunc, c, a, options._replace(out=NONE))
    source = taken_over(c, in_kind(c, a, reducer.kind))
    order = tuple(range(len(a.shape))) if axis is NONE else memory_order(c, source)
    if axis is NONE:
        result = allocate(c, reducer.kind, (count_of(c, a.shape, axes),), (0,))
        size = facts(reducer.kind).size
        strides = tuple(b.mul(count_of(c, a.shape, axes[n + 1 :]), size) for n in axes[:-1])
        target = result.view(shape=a.shape, strides=(*strides, size), order=order)
    else:
        if len(order) > 1:
            c.guard(b.op("ne", count_of(c, a.shape, order), 0), "a scan of an empty array")
        target = result = allocate(c, reducer.kind, a.shape, order)
    stride: Extent = facts(reducer.kind).size
    if isinstance(source, Array) and len(source.shape) == 1:
        (stride,) = source.strides
    elif not (isinstance(source, Array) and is_dense(c, source, order)):
        run(c, target, source, jobs.FRESH)
        source = target
    place = order.index(axes[0]) if axes[0] in order else 0
    parts = order[:place], axes, tuple(n for n in order[place:] if n not in axes)
    flags = b.call(
        _scan_callee(reducer),
        source.data,
        stride,
        result.data,
        *(count_of(c, a.shape, part) for part in parts),
    )
    if reducer.is_float and not reducer.is_extreme:
        c.guard(b.op("eq", b.op("and", flags, errors.policy(c)), 0), errors.FLOATING_POINT_ERROR)
    b.append("keep", VOID, (source.owner, result.owner))
    c.gain(_SCAN_GAIN)
    return result


SCAN = "axis dtype out"

define(np.cumsum, SCAN, partial(scan, np.add))
define(np.cumprod, SCAN, partial(scan, np.multiply))
define_on_ufuncs(
    np.ufunc.accumulate,
    SCAN,
    lambda ufunc, c, a, options: None if options.axis is NONE else scan(ufunc, c, a, options),
)


@composite(np.cumulative_sum, ARRAYS)
def _cumulative_sum(x: Any, /, *, axis: Any = None, dtype: Any = None, include_initial: bool = False) -> Any:
    expect(x.ndim == 1 or (x.ndim > 1 and axis is not None and not include_initial))
    sums = np.cumsum(x, axis, dtype)
    return np.concatenate((np.zeros(1, sums.dtype), sums)) if include_initial else sums
