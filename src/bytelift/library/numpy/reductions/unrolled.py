"""Reductions of a few elements, such as the coordinates of a point, with no loop and no call.

That of a vector is code in the region itself. That of a short axis is an elementwise expression of the
layers along it, which is vectorised across the other axes and fuses with what follows. Both bet on
the length.
"""

import math
from collections.abc import Callable
from functools import cache, reduce
from typing import Any, TypeVar

import numpy as np

from bytelift.capture.context import Capture
from bytelift.ir.builder import Builder
from bytelift.ir.nodes import ARRAY_DATA, Node
from bytelift.ir.types import I1, I64, vector
from bytelift.library.numpy import abi, errors, jobs
from bytelift.library.numpy.dtypes import Parts, can_cast, cast, facts, from_memory, load_element
from bytelift.library.numpy.elements import inline_rule
from bytelift.library.numpy.expressions import ArrayLike, Expression, Operation, defer
from bytelift.library.numpy.pieces import c_order, layer, replaced, section
from bytelift.library.numpy.reductions.folds import ACCUMULATORS, PAIRWISE_BLOCK, collapse
from bytelift.library.numpy.reductions.reducers import Reducer
from bytelift.library.numpy.steps import members_of
from bytelift.library.numpy.values import Array, NumpyScalar, usual_length

T = TypeVar("T")
#: The most operations and loads that are written out for a vector, and operations for an axis.
_MOST_FOR_VECTOR, _MOST_FOR_AXIS = 160, 48
#: Layers of the fastest axis are gathered, which is slower than folding a run that is longer than this.
_MOST_LAYERS = 12
_BET = "unrolled"


def _is_inline(expression: Expression) -> bool:
    return expression.is_elementwise and not isinstance(expression.operation.how, tuple)


def _is_cast_quietly(source: type, target: type) -> bool:
    return source is target or (not facts(source).part.is_float and can_cast(source, target))


def _arrays_of(c: Capture, source: ArrayLike) -> list[Array]:
    inputs = (each for member in members_of(c, source) for each in member.inputs)
    return [
        x for x in dict.fromkeys(c.path.computed.get(x, x) for x in (source, *inputs)) if isinstance(x, Array)
    ]


def _has_length(c: Capture, length: Node) -> bool:
    return c.bet(_BET, c.b.op("eq", length, length.hint or 0), "an axis of another length")


def _load(b: Builder, array: Array, axis: int, index: int, lanes: int) -> Parts:
    form, stride = facts(array.kind), array.strides[axis]
    if lanes == 1 or stride == 0:
        parts = load_element(b, array.kind, array.data, b.mul(stride, index), ARRAY_DATA, array.owner)
        return tuple(b.convert("splat", part, vector(part.type, lanes)) for part in parts)
    if stride == form.size:
        items = b.load(vector(form.stored, lanes), array.data, index * form.size, ARRAY_DATA, array.owner)
        return (from_memory(b, array.kind, items),)
    items = b.const(0, vector(form.part, lanes))
    for lane in range(lanes):
        items = b.pure("insert", items.type, (items, *_load(b, array, axis, index + lane, 1)), lane)
    return (items,)


def reduce_vector(c: Capture, reducer: Reducer, source: ArrayLike, axis: int) -> NumpyScalar | None:
    """None unless it can bet on a short length, and on finite values."""
    b, length, members = c.b, c.b.node(source.shape[axis]), members_of(c, source)
    count, arrays = usual_length(c, length) or 0, _arrays_of(c, source)
    blocks, lanes = count // ACCUMULATORS, ACCUMULATORS
    loads = sum(1 if array.strides[axis] in (0, facts(array.kind).size) else lanes for array in arrays)
    work = blocks * (len(members) + loads) + count % lanes * (len(members) + len(arrays))
    kinds = {reducer.kind, *(each.kind for each in members), *(each.kind for each in arrays)}
    has_pairs = any(facts(kind).count > 1 for kind in kinds)
    if (
        reducer.finds_index
        or not 1
        < count
        <= (lanes // 2 - 1 if has_pairs else lanes - 1 if reducer.is_sequential else PAIRWISE_BLOCK)
        or work > _MOST_FOR_VECTOR
        or not all(member.is_elementwise and member.operation.is_plain for member in members)
        or not _is_cast_quietly(source.kind, reducer.kind)
        or not (c.may_bet(_BET) and _has_length(c, length))
    ):
        return None
    passed_on = {each for member in members if member.operation.propagates for each in member.inputs}
    passed_on |= {source} if reducer.is_rounded else set()
    watched: list[Node] = []

    @cache
    def element(value: Any, index: int, width: int) -> Parts:
        value = c.path.computed.get(value, value)
        if isinstance(value, NumpyScalar):
            return tuple(b.convert("splat", part, vector(part.type, width)) for part in value.parts)
        if isinstance(value, Array):
            return _load(b, value, axis, index, width)
        parts: Parts = value.operation.how(b, *(element(each, index, width) for each in value.inputs))
        watched.extend(parts if value.operation.traits & jobs.FLAGGING and value not in passed_on else ())
        return parts

    def combine(x: Parts, y: Parts) -> Parts:
        return reducer.combine(b, x, y)

    def terms(indexes: range, width: int) -> list[Parts]:
        return [cast(b, source.kind, reducer.kind, element(source, index, width)) for index in indexes]

    rest = terms(range(blocks * lanes, count), 1)
    if blocks:
        vectors = terms(range(0, blocks * lanes, lanes), lanes)
        totals = reduce(combine, [reducer.identity(b, lanes), *vectors] if reducer.skips_nan else vectors)
        rest.insert(0, collapse(b, totals, 1, combine))
    first = reducer.first(b)
    total = combine(first, reduce(combine, rest)) if reducer.is_pairwise else reduce(combine, rest, first)
    tests = _are_finite(b, [node for node in (*watched, *total) if node.type.is_float])
    if reducer.is_sequential or any(member.operation.traits & jobs.FLAGGING for member in members):
        tests.append(errors.ignores(c, abi.UNDERFLOW))
    if reducer.is_float and reducer.is_extreme:
        # The sign of a zero takes more care.
        tests.append(b.op("fne", total[0], 0.0))
    c.guard(b.all(*tests), "a value that is not finite", _BET)
    return NumpyScalar(reducer.kind, total)


def _are_finite(b: Builder, numbers: list[Node]) -> list[Node]:
    tests = [b.op("finite", x) for x in numbers if x.type.lanes == 1]
    by_lane = [b.op("flt", b.op("fabs", x), math.inf) for x in numbers if x.type.lanes > 1]
    return [*tests, b.pure("all_lanes", I1, (b.all(*by_lane),))] if by_lane else tests


def _in_numpys_order(items: list[T], add: Callable[[T, T], T]) -> T:
    """The sum of a run that is not halved."""
    whole = len(items) & -ACCUMULATORS
    totals = [reduce(add, items[lane:whole:ACCUMULATORS]) for lane in range(ACCUMULATORS if whole else 0)]
    while len(totals) > 1:
        totals = list(map(add, totals[::2], totals[1::2]))
    return reduce(add, totals + items[whole:])


@cache
def _over_layers(reducer: Reducer, kind: type, *, is_fastest: bool) -> Operation:
    def apply(b: Builder, *layers: Parts) -> Parts:
        def combine(x: Parts, y: Parts) -> Parts:
            return reducer.combine(b, x, y)

        items = [cast(b, kind, reducer.kind, each) for each in layers]
        first = reducer.first(b, items[0][0].type.lanes)
        if reducer.is_pairwise and is_fastest:
            return combine(first, _in_numpys_order(items, combine))
        return reduce(combine, items, first)

    return Operation(apply, reducer.ufunc, jobs.FLAGGING | jobs.FRAGILE if reducer.is_rounded else 0)


@cache
def _search_in_layers(reducer: Reducer) -> Operation:
    beats = inline_rule(np.greater if reducer.ufunc is np.maximum else np.less, (reducer.kind,) * 2)

    def apply(b: Builder, *layers: Parts) -> Parts:
        assert beats
        (best,), index = layers[0], b.const(0, vector(I64, layers[0][0].type.lanes))
        for number, (x,) in enumerate(layers[1:], 1):
            (wins,) = beats(b, (x,), (best,))
            if reducer.is_float:
                wins = b.any(wins, b.all(b.op("fne", x, x), b.op("feq", best, best)))
            best, index = b.select(wins, x, best), b.select(wins, number, index)
        return (index,)

    return Operation(apply, np.argmax)


def reduce_axis(
    c: Capture, reducer: Reducer, source: ArrayLike, axis: int, *, is_fastest: bool, keepdims: bool
) -> Expression | None:
    """`is_fastest` says that NumPy's loop would run along the axis. None unless it can bet on a short one."""
    length, members = c.b.node(source.shape[axis]), members_of(c, source)
    count = usual_length(c, length) or 0
    is_real = facts(reducer.kind).count == 1
    longest = _MOST_LAYERS if is_fastest and is_real else ACCUMULATORS // facts(reducer.kind).count - 1
    # Which of two zeros is the extreme of a run depends on the width of NumPy's vectors.
    chooses_zeros = reducer.is_float and reducer.is_extreme and not reducer.finds_index
    if (
        (chooses_zeros and (is_fastest or reducer.skips_nan))
        or not 1 < count <= longest
        or count * (len(members) + 1) > _MOST_FOR_AXIS
        or not all(map(_is_inline, members))
        or not _is_cast_quietly(source.kind, reducer.kind)
        or not _has_length(c, length)
    ):
        return None
    shape = replaced(source.shape, axis, *((1,) if keepdims else ()))
    kept = (
        each
        for each in (c_order(source.shape) if reducer.finds_index else source.order or ())
        if each != axis
    )
    order = tuple(each - (each > axis and not keepdims) for each in kept)

    @cache
    def at(value: Any, index: int) -> Any:
        value = c.path.computed.get(value, value)
        if isinstance(value, Array):
            return section(c, value, axis, index, 1) if keepdims else layer(c, value, axis, index)
        if isinstance(value, NumpyScalar):
            return value
        # A layer's warnings would come once for each.
        how, function, traits = value.operation
        operation = Operation(how, function, traits | (jobs.FRAGILE if traits & jobs.FLAGGING else 0))
        return defer(c, value.kind, shape, order, operation, [at(each, index) for each in value.inputs])

    layers = [at(source, index) for index in range(count)]
    if reducer.finds_index:
        return defer(c, np.intp, shape, order, _search_in_layers(reducer), layers)
    return defer(
        c, reducer.kind, shape, order, _over_layers(reducer, source.kind, is_fastest=is_fastest), layers
    )
