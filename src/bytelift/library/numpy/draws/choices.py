"""Shuffling, choosing among items, and sharing out among them."""

import functools
import operator
from typing import Any

import numpy as np
from numpy.random import Generator, RandomState

from bytelift.capture import calls
from bytelift.capture.context import Capture, Result
from bytelift.capture.state import Unsupported
from bytelift.capture.values import NONE, Known, Object, Scalar, Slice, Value
from bytelift.cpython.layout import layout
from bytelift.cpython.memory import WORD
from bytelift.ir.intrinsics import (
    address,
    c_word,
    call,
    load,
    load_float,
    store,
    store_float,
)
from bytelift.ir.nodes import ARRAY_DATA, EVERYTHING, LISTS, Node
from bytelift.ir.routines import routine
from bytelift.ir.types import VOID
from bytelift.library.equality import items_of
from bytelift.library.evaluation import made_by
from bytelift.library.numbers import as_float, as_index
from bytelift.library.numpy.broadcasting import in_memory
from bytelift.library.numpy.creation import requested_shape
from bytelift.library.numpy.draws.distributions import bounded, draw_bounded, draw_float, draw_fraction
from bytelift.library.numpy.draws.generators import (
    BAD_PARAMETER,
    BITS_SIZE,
    NO_SIZE,
    Draw,
    drawn,
    element_at,
    make_draw,
    method,
    require_few,
)
from bytelift.library.numpy.dtypes import facts
from bytelift.library.numpy.pieces import blank, product
from bytelift.library.numpy.values import Array
from bytelift.library.slices import as_sequence
from bytelift.library.twister import RANDOM_STATE

#: Well within what NumPy allows the sum of probabilities to be off by.
_SURELY_ONE = 1e-9
#: Up to here a search of the sample so far is quick, and NumPy always uses the same algorithm.
_MOST_SAMPLED = 64


@routine()
def _swap(one: int, other: int) -> None:
    item = load(one)
    store(one, load(other))
    store(other, item)


@routine(reads=EVERYTHING, writes=(RANDOM_STATE, ARRAY_DATA))
def shuffle_words(function: int, bits: int, first: int, stride: int, count: int) -> None:
    for index in range(count - 1, 0, -1):
        _swap(first + stride * index, first + stride * call(function, bits, index))


@method(Generator, "shuffle", before_size=NO_SIZE)
@method(RandomState, "shuffle", before_size=NO_SIZE)
def _shuffle(c: Capture, generator: Object, x: Value, /) -> Value | None:
    items = c.concrete(x)
    if not isinstance(items, Array) or len(items.shape) != 1 or facts(items.kind).size != WORD:
        return None
    require_few(c, items.shape)
    c.guard(items.writeable, "writing to a read-only array")
    make_draw(c, generator, Draw(shuffle_words, (items.data, *items.strides, *items.shape), "interval"))
    c.b.append("keep", VOID, (items.owner,))
    return NONE


@method(Generator, "permutation", before_size=NO_SIZE)
@method(RandomState, "permutation", before_size=NO_SIZE)
def _permutation(c: Capture, generator: Object, x: Value, /) -> Value | None:
    if x.python_type not in (int, np.ndarray):
        return None
    items = in_memory(c, c.single(c.apply(np.arange if x.python_type is int else np.copy, x)))
    return _shuffle(c, generator, items) and items


@routine(reads=LISTS, writes=())
def total_probability(weights: int, count: int) -> float:
    """Zero unless the list has so many floats, none negative."""
    items, total = items_of(weights), 0.0
    if load(weights + layout().var_size) != count:
        return 0.0
    for place in range(items, items + 8 * count, 8):
        if load(load(place) + layout().object_type) != address(float):
            return 0.0
        if load_float(load(place) + layout().float_value) < 0.0:
            return 0.0
        total += load_float(load(place) + layout().float_value)
    return total


@routine(reads=LISTS, writes=())
def place_of_fraction(weights: int, total: float, fraction: float) -> int:
    items, index, so_far = items_of(weights), -1, 0.0
    while so_far / total <= fraction:
        index += 1
        so_far += load_float(load(items + 8 * index) + layout().float_value)
    return index


def _weights(c: Capture, p: Value) -> Node:
    if p.python_type in (list, tuple):
        return as_sequence(c, p).node
    example = c.concrete(p).example(c)
    if type(example) is not np.ndarray or example.dtype != np.float64 or example.ndim != 1:
        raise Unsupported(f"probabilities that are {p.describe()}")
    return made_by(c, np.ndarray.tolist, (p,), []).node


@routine(reads=EVERYTHING, writes=(RANDOM_STATE, ARRAY_DATA))
def sample_indexes(function: int, bits: int, first: int, count: int, population: int) -> None:
    """Floyd's algorithm, and then a shuffle."""
    for place in range(count):
        highest = population - count + place
        index = draw_bounded(function, bits, 0, highest, 0)
        for earlier in range(place):
            index = highest if load(first + 8 * earlier) == index else index
        store(first + 8 * place, index)
    for place in range(count - 1, 0, -1):
        _swap(first + 8 * place, first + 8 * draw_bounded(function, bits, 0, place, 0))


@functools.cache
def _samples_as_known() -> bool:
    """NumPy may change the algorithms of `Generator`."""
    return list(Generator(np.random.PCG64(0)).choice(9, 7, replace=False)) == [8, 0, 1, 4, 6, 3, 2]


def _distinct_indexes(c: Capture, generator: Object, count: Node, size: Value) -> Value:
    b, wanted = c.b, as_index(c, size)
    c.guard(b.all(b.op("lt", 0, wanted), b.op("le", wanted, count)), "a sample that is empty or too large")
    if generator.cls is RandomState:
        order = in_memory(c, c.single(c.apply(np.arange, c.integer(count))))
        head = c.single(c.apply(operator.getitem, order, Slice(NONE, c.integer(wanted), NONE)))
        _shuffle(c, generator, order)
        return head
    if not _samples_as_known() or not c.bet("few draws", b.op("le", wanted, _MOST_SAMPLED), "a large sample"):
        raise Unsupported("a large sample, for which NumPy is as fast")
    indexes = blank(c, np.int64, (wanted,))
    make_draw(c, generator, Draw(sample_indexes, (indexes.data, wanted, count), "bounded_uint64"))
    b.append("keep", VOID, (indexes.owner,))
    return indexes


@routine(reads=EVERYTHING, writes=(RANDOM_STATE,))
def draw_weighted(bits: int, cumulative: int, count: int) -> int:
    fraction, low, high = draw_fraction(bits), 0, count - 1
    while low < high:
        middle = low + high >> 1
        if load_float(cumulative + 8 * middle) <= fraction:
            low = middle + 1
        else:
            high = middle
    return low


@routine(reads=ARRAY_DATA, writes=(ARRAY_DATA,))
def gather(target: int, size: int, items: int, stride: int, indexes: int, count: int) -> None:
    for place in range(count):
        c_word.memcpy(target + size * place, items + stride * load(indexes + 8 * place), size)


def _cumulative(p: Any) -> Any:
    sums = np.cumsum(p)
    return sums / sums[-1]


def _indexes(c: Capture, generator: Object, count: Node, size: Value, p: Value) -> Value:
    if p is NONE:
        return drawn(c, generator, bounded(c, generator, c.integer(count), NONE, closed=False), size)
    _total(c, _weights(c, p), count)
    cumulative = in_memory(c, c.single(calls.inline_library(c, _cumulative, (p,), {}) or []))
    indexes = drawn(c, generator, Draw(draw_weighted, (cumulative.data, count), kind=int), size)
    c.b.append("keep", VOID, (cumulative.owner,))
    return indexes


def _total(c: Capture, weights: Node, count: Node) -> Node:
    b, total = c.b, c.b.call(total_probability.callee, weights, count)
    c.guard(b.op("flt", b.op("fabs", b.op("fsub", total, 1.0)), _SURELY_ONE), BAD_PARAMETER)
    return total


@method(Generator, "choice", before_size=NO_SIZE)
@method(RandomState, "choice", before_size=NO_SIZE)
def _choice(
    c: Capture, generator: Object, a: Value, size: Value = NONE, replace: Value | None = None, p: Value = NONE
) -> Result | None:
    """All that could fail comes before the draws."""
    b, is_replaced = c.b, replace is None or bool(c.known(replace))
    items = None if isinstance(a, Scalar) else in_memory(c, c.single(c.apply(np.asarray, a)))
    if items and (len(items.shape) != 1 or facts(items.kind).family == "raw"):
        return None
    if not is_replaced and (size.python_type not in (int, np.int64) or p is not NONE):
        return None
    count = b.node(items.shape[0]) if items else as_index(c, a)
    if size is NONE:
        index = _one_index(c, generator, count, p)
        return element_at(c, items, (index,)) if items else c.integer(index)
    chosen = items and blank(c, items.kind, requested_shape(c, size))
    indexes = (
        _indexes(c, generator, count, size, p)
        if is_replaced
        else _distinct_indexes(c, generator, count, size)
    )
    if items and chosen:
        places = in_memory(c, indexes)
        source = items.data, items.strides[0], places.data, product(c, chosen.shape)
        b.call(gather.callee, chosen.data, facts(items.kind).size, *source)
        b.append("keep", VOID, (chosen.owner, items.owner, places.owner))
    return chosen or indexes


def _one_index(c: Capture, generator: Object, count: Node, p: Value) -> Node:
    if p is NONE:
        return make_draw(c, generator, bounded(c, generator, c.integer(count), NONE, closed=False))
    weights = _weights(c, p)
    total = _total(c, weights, count)
    return c.b.call(place_of_fraction.callee, weights, total, make_draw(c, generator, Draw(draw_fraction)))


@routine(reads=EVERYTHING, writes=(RANDOM_STATE, ARRAY_DATA))
def draw_multinomial(function: int, bits: int, trials: int, counts: int, chances: int, length: int) -> None:
    """As for a binomial draw, the last argument lies after the `bitgen_t`."""
    call(function, bits, trials, counts, chances, length, bits + BITS_SIZE)


@method(Generator, "multinomial", before_size=NO_SIZE)
def _multinomial(c: Capture, generator: Object, n: Value, pvals: Value) -> Value | None:
    b, trials, chances = c.b, as_index(c, n), in_memory(c, c.single(c.apply(np.array, pvals)))
    if len(chances.shape) != 1:
        return None
    weights = _weights(c, pvals)
    c.guard(b.op("fle", as_float(c, c.single(c.apply(np.max, chances))), 1.0), BAD_PARAMETER)
    total = b.call(total_probability.callee, weights, b.node(chances.shape[0]))
    is_usual = b.op("le", 0, trials), b.op("flt", 0.0, total), b.op("flt", total, 1 + 1e-13)
    c.guard(b.all(*is_usual), BAD_PARAMETER)
    counts = blank(c, np.int64, chances.shape, zeroed=True)
    operands = trials, counts.data, chances.data, *chances.shape
    make_draw(c, generator, Draw(draw_multinomial, operands, "multinomial"))
    b.append("keep", VOID, (counts.owner, chances.owner))
    return counts


@routine(reads=EVERYTHING, writes=(RANDOM_STATE, ARRAY_DATA))
def draw_shares(function: int, bits: int, first: int, count: int) -> None:
    """Each shape is replaced by a gamma deviate, divided by their sum."""
    total = 0.0
    for place in range(first, first + 8 * count, 8):
        store_float(place, draw_float(function, bits, load_float(place), 0.0))
        total += load_float(place)
    for place in range(first, first + 8 * count, 8):
        store_float(place, load_float(place) * (1.0 / total))


@method(Generator, "dirichlet", before_size=NO_SIZE)
def _dirichlet(c: Capture, generator: Object, alpha: Value) -> Value | None:
    shapes = in_memory(c, c.single(c.apply(np.asarray, alpha)))
    if len(shapes.shape) != 1 or facts(shapes.kind).family not in "if":
        return None
    shares = in_memory(c, c.single(c.apply(np.array, shapes, dtype=Known(np.float64))))
    require_few(c, shares.shape)
    # For small shapes NumPy has another algorithm.
    c.guard(c.b.op("fle", 0.1, as_float(c, c.single(c.apply(np.min, shares)))), BAD_PARAMETER)
    make_draw(c, generator, Draw(draw_shares, (shares.data, *shares.shape), "standard_gamma"))
    c.b.append("keep", VOID, (shares.owner,))
    return shares
