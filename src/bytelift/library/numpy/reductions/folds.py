"""Generates the code that reduces runs of elements, and that merges two partial results.

`fold(source, stride, length, runs, target, step, position)` reduces runs that follow each other, and writes
the results `step` bytes apart. `merge(left, right)` leaves its result in the left slot. Both return FAILED
where only NumPy knows the answer. An index counts from `position`. When a search is given a whole slot as its
step, it only notes there the position of the run and its extreme.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from bytelift.ir.builder import Builder
from bytelift.ir.nodes import ARRAY_DATA, Block, Callee, Node
from bytelift.ir.target import vector_bytes
from bytelift.ir.types import I64, INTEGERS, VOID, vector
from bytelift.library.numpy.dtypes import Parts, cast, facts, from_memory, load_element, store_element
from bytelift.library.numpy.reductions.control import loop, native, when
from bytelift.library.numpy.reductions.reducers import Reducer
from bytelift.library.numpy.scalars import FAILED

#: The bytes of a partial result, and where in them a search keeps the extreme.
SLOT, _EXTREME = 16, 8
#: NumPy adds up to this many floats in this many accumulators, and halves a longer run.
PAIRWISE_BLOCK, ACCUMULATORS = 128, 8
#: Independent vectors in a loop, enough to hide the latency of one operation.
UNROLL = 4


class _Run(NamedTuple):
    kind: type
    start: Node
    stride: Node
    length: Node

    def load(self, b: Builder, index: Node, lanes: int) -> Node:
        """The parts of a complex number lie in neighbouring lanes."""
        form, offset = facts(self.kind), b.mul(index, self.stride)
        type_ = vector(form.stored, lanes * form.count)
        if lanes == 1 or self.stride.constant == form.size:
            return from_memory(b, self.kind, b.load(type_, self.start, offset, ARRAY_DATA))
        gathered, base = b.const(0, type_), b.add(self.start, offset)
        for lane in range(lanes):
            item = b.load(form.stored, base, b.mul(self.stride, lane), ARRAY_DATA)
            gathered = b.pure("insert", type_, (gathered, item), lane)
        return from_memory(b, self.kind, gathered)


def _lanes_of(b: Builder, node: Node, lanes: list[int]) -> Node:
    if len(lanes) > 1:
        return b.pure("shuffle", vector(node.type.element, len(lanes)), (node, node), tuple(lanes))
    return b.pure("extract", node.type.element, (node, b.const(lanes[0])))


def collapse(b: Builder, nodes: Parts, parts: int, combine: Callable[[Parts, Parts], Parts]) -> Parts:
    """Combine neighbours until one element, of this many lanes, is left."""
    while (lanes := nodes[0].type.lanes) > parts:
        sides = ([lane for lane in range(lanes) if lane // parts % 2 == side] for side in (0, 1))
        nodes = combine(*(tuple(_lanes_of(b, node, side) for node in nodes) for side in sides))
    return nodes


@cache
def _pairwise(kind: type, *, is_dense: bool) -> Callee:
    """A complex number is a vector of two. Adding zero changes nothing, as NumPy starts from one too."""
    form = facts(kind)
    lanes, element = ACCUMULATORS // form.count, vector(form.part, form.count)

    def body(b: Builder, start: Node, stride: Node, length: Node) -> Node:
        run = _Run(kind, start, b.const(form.size) if is_dense else stride, length)
        b.block, short = b.branch(b.op("lt", PAIRWISE_BLOCK // form.count, length))
        half = b.op("and", b.op("ashr", length, 1), -lanes)
        left = b.call(callee, start, run.stride, half)
        right = b.call(callee, b.add(start, b.mul(half, run.stride)), run.stride, b.sub(length, half))
        b.append("return", VOID, (b.op("fadd", left, right),))
        b.block = short
        whole = b.op("and", length, -lanes)

        def adder(width: int) -> Callable[[Node, Node], list[Node]]:
            return lambda index, total: [b.op("fadd", total, run.load(b, index, width))]

        def blocks() -> list[Node]:
            _, totals = loop(b, lanes, whole, lanes, [run.load(b, b.const(0), lanes)], adder(lanes))
            return list(collapse(b, (totals,), form.count, lambda x, y: (b.op("fadd", *x, *y),)))

        total = when(b, b.op("ne", whole, 0), blocks, [b.const(0, element)])
        return b.op("fadd", loop(b, whole, length, 1, total, adder(1))[1], 0.0)

    callee = native("pairwise", 3, body, element)
    return callee


def _count(b: Builder, run: _Run) -> Node:
    """How many bools are true."""
    index = total = b.const(0)
    for lanes in (64, 8, 1):

        def step(at: Node, count: Node, lanes: int = lanes) -> list[Node]:
            bits = b.convert("bitcast", run.load(b, at, lanes), INTEGERS[lanes])
            return [b.add(count, b.op("popcount", b.resize(bits, I64, signed=False)))]

        index, total = loop(b, index, b.sub(run.length, lanes - 1), lanes, [total], step)
    return total


def _of_bools(b: Builder, reducer: Reducer, run: _Run) -> Node:
    if reducer.kind is not np.bool_ or reducer.ufunc is np.bitwise_xor:
        return b.resize(_count(b, run), facts(reducer.kind).part, signed=False)
    on_bytes = Reducer(np.minimum if reducer.ufunc is np.bitwise_and else np.maximum, np.uint8)
    return b.op("ne", _plainly(b, on_bytes, run._replace(kind=np.uint8)), 0)


def _in_lanes(
    b: Builder,
    run: _Run,
    kind: type,
    lanes: int,
    identity: Callable[[int], Parts],
    combine: Callable[[Parts, Parts], Parts],
) -> Parts:
    """Reduce in any order. There may be several totals, each of which is given every element."""
    count = len(identity(1))

    def split(state: list[Node] | Parts) -> list[Parts]:
        return [tuple(state[at : at + count]) for at in range(0, len(state), count)]

    def stepper(width: int) -> Callable[..., list[Node]]:
        def step(index: Node, *state: Node) -> list[Node]:
            totals: list[Node] = []
            for number, total in enumerate(split(state)):
                loaded = run.load(b, b.add(index, number * width), width)
                totals += combine(total, cast(b, run.kind, kind, (loaded,)) * count)
            return totals

        return step

    def vectors() -> list[Node]:
        span = UNROLL * lanes
        index, *state = loop(
            b, 0, b.sub(run.length, span - 1), span, [*identity(lanes)] * UNROLL, stepper(lanes)
        )
        totals = split(state)
        while len(totals) > 1:
            totals = list(map(combine, totals[::2], totals[1::2]))
        index, *state = loop(b, index, b.sub(run.length, lanes - 1), lanes, [*totals[0]], stepper(lanes))
        return [index, *collapse(b, tuple(state), 1, combine)]

    state = [b.const(0), *identity(1)]
    if lanes > 1:
        state = when(b, b.op("le", lanes, run.length), vectors, state)
    return tuple(loop(b, state[0], run.length, 1, state[1:], stepper(1))[1:])


def _lanes(kind: type) -> int:
    return vector_bytes() // facts(kind).size


def _plainly(b: Builder, reducer: Reducer, run: _Run) -> Node:
    lanes = 1 if reducer.is_sequential else _lanes(reducer.kind)
    return _in_lanes(b, run, reducer.kind, lanes, partial(reducer.first, b), partial(reducer.combine, b))[0]


def _extreme_by_instruction(b: Builder, reducer: Reducer, run: _Run) -> Node:
    """The processor's extremes drop a NaN, so a sum tells whether to look for one. Both may raise flags."""

    def combine(x: Parts, y: Parts) -> Parts:
        return *reducer._replace(skips_nan=True).combine(b, x[:1], y[:1]), b.op("fadd", x[1], y[1])

    def identity(lanes: int) -> Parts:
        return reducer.identity(b, lanes) + Reducer(np.add, run.kind).identity(b, lanes)

    extreme, total = _in_lanes(b, run, run.kind, _lanes(run.kind), identity, combine)

    def nan_if_any() -> list[Node]:
        return [b.select(b.op("lt", _first_nan(b, run), run.length), math.nan, extreme)]

    return when(b, b.op("fne", total, total), nan_if_any, [extreme])[0]


def _search(b: Builder, run: _Run, test: Callable[[Node], Node]) -> Node:
    """The position of the first element that passes a test, or else the length."""
    index = b.const(0)
    ends: list[tuple[Block, Node]] = []
    for lanes in (32 if facts(run.kind).size < 4 else 16, 1):
        header = b.loop_header(b.block)
        b.jump(header, [index])
        b.block, index = header, header.add_param(I64)
        b.block, short = b.branch(b.op("le", b.add(index, lanes), run.length))
        passes = b.resize(
            b.convert("bitcast", test(run.load(b, index, lanes)), INTEGERS[lanes]), I64, signed=False
        )
        found, b.block = b.branch(b.op("ne", passes, 0))
        b.jump(header, [b.add(index, lanes)])
        b.block = found
        below_lowest = b.op("and", b.sub(passes, 1), b.op("xor", passes, -1))
        ends.append((found, b.add(index, b.op("popcount", below_lowest))))
        b.block = short
    ends.append((b.block, run.length))
    return b.join([block for block, _ in ends], [[index] for _, index in ends])[0]


def _first_nan(b: Builder, run: _Run) -> Node:
    return _search(b, run, lambda x: b.op("fne", x, x))


def _index_of(b: Builder, run: _Run, extreme: Node) -> Node:
    equal = "feq" if extreme.type.is_float else "eq"
    index = _search(b, run, lambda x: b.op(equal, x, b.convert("splat", extreme, x.type)))
    if extreme.type.is_float:
        (index,) = when(b, b.op("fne", extreme, extreme), lambda: [_first_nan(b, run)], [index])
    return index


def _has_other_zero(b: Builder, run: _Run, zero: Node) -> Node:
    """Which of two zeros NumPy returns depends on the width of its vectors."""
    other = b.op("fneg", zero)
    index = _search(
        b, run, lambda x: b.op("eq", bits_of(b, x), bits_of(b, b.convert("splat", other, x.type)))
    )
    return b.op("lt", index, run.length)


def bits_of(b: Builder, x: Node) -> Node:
    return b.convert("bitcast", x, vector(INTEGERS[x.type.bits], x.type.lanes))


@cache
def fold_callee(reducer: Reducer, kind: type, *, is_dense: bool, flags_matter: bool) -> Callee:
    """`kind` is that of the elements, which may be a narrower integer than the result."""
    has_signed_zeros = reducer.is_float and reducer.is_extreme

    def result_of(b: Builder, run: _Run) -> Node:
        if kind is np.bool_:
            return _of_bools(b, reducer, run)
        if reducer.is_pairwise:
            return b.call(_pairwise(kind, is_dense=is_dense), run.start, run.stride, run.length)
        is_by_instruction = has_signed_zeros and not (flags_matter or reducer.skips_nan)
        return (_extreme_by_instruction if is_by_instruction else _plainly)(b, reducer, run)

    def body(b: Builder, *words: Node) -> Node:
        source, stride, length, runs, target, step, position = words
        stride = b.const(facts(kind).size) if is_dense else stride

        def fold(number: Node, failed: Node) -> list[Node]:
            run = _Run(kind, b.add(source, b.mul(b.mul(number, length), stride)), stride, length)
            result, place = result_of(b, run), b.mul(number, step)
            if reducer.finds_index:
                # Where there is room for the index alone, it overwrites the extreme.
                store_element(
                    b, kind, target, b.add(place, b.sub(step, SLOT - _EXTREME)), (result,), ARRAY_DATA
                )
                (index,) = when(b, b.op("ne", step, SLOT), lambda: [_index_of(b, run, result)], [b.const(0)])
                b.store(target, place, b.add(index, position), ARRAY_DATA)
                return [failed]
            store_element(b, reducer.kind, target, place, (result,), ARRAY_DATA)
            if not has_signed_zeros:
                return [failed]
            is_zero = b.op("feq", result, 0.0)
            return when(
                b, is_zero, lambda: [b.select(_has_other_zero(b, run, result), FAILED, failed)], [failed]
            )

        return loop(b, 0, runs, 1, [b.const(0)], fold)[1]

    return native("fold", 7, body, raises_flags=flags_matter)


@cache
def merge_callee(reducer: Reducer) -> Callee:
    def body(b: Builder, left: Node, right: Node) -> Node:
        kind, place = reducer.kind, b.const(_EXTREME if reducer.finds_index else 0)
        x, y = (load_element(b, kind, slot, place, ARRAY_DATA) for slot in (left, right))
        result = reducer.combine(b, x, y)
        store_element(b, kind, left, place, result, ARRAY_DATA)
        if reducer.finds_index:
            stays = b.op("feq" if reducer.is_float else "eq", *x, *result)
            stays = b.any(stays, b.op("fne", *x, *x)) if reducer.is_float else stays
            indexes = (b.load(I64, slot, 0, ARRAY_DATA) for slot in (left, right))
            b.store(left, 0, b.select(stays, *indexes), ARRAY_DATA)
        elif reducer.is_float and reducer.is_extreme:
            differ = b.op("ne", bits_of(b, *x), bits_of(b, *y))
            return b.select(b.all(b.op("feq", *x, *y), differ), FAILED, b.const(0))
        return b.const(0)

    return native("merge", 2, body)
