"""Generates the code that reduces runs of adjacent elements, and that merges two partial results.

`fold(source, length, runs, target, step, position)` reduces runs that follow each other in memory, and writes the
results `step` bytes apart. `merge(left, right)` leaves its result in the left slot. Both return FAILED where
only NumPy knows the answer. A search for an index counts from `position`, and a slot holds the index in its
first word and the value in its last.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np

from bytelift.ir.builder import Builder, Operand
from bytelift.ir.nodes import ARRAY_DATA, Callee, Function, Node
from bytelift.ir.target import vector_bytes
from bytelift.ir.types import I32, I64, INTEGERS, VOID, Type, vector
from bytelift.library.numpy.dtypes import Parts, cast, facts, from_memory, load_element, store_element
from bytelift.library.numpy.elements import inline_rule
from bytelift.library.numpy.scalars import FAILED

#: The bytes of a partial result.
SLOT = 16
#: NumPy adds up to this many floats in this many accumulators, and halves a longer run.
_PAIRWISE_BLOCK, ACCUMULATORS = 128, 8
#: Independent vectors in a loop, enough to hide the latency of one operation.
UNROLL = 4
#: On bools, each ufunc is one of three.
ON_BOOLS: dict[np.ufunc, np.ufunc] = {
    **dict.fromkeys((np.add, np.maximum, np.logical_or, np.bitwise_or), np.bitwise_or),
    **dict.fromkeys((np.multiply, np.minimum, np.logical_and, np.bitwise_and), np.bitwise_and),
    **dict.fromkeys((np.logical_xor, np.bitwise_xor), np.bitwise_xor),
}


class Reducer(NamedTuple):
    ufunc: np.ufunc
    kind: type
    #: The result is the position of the first extreme.
    finds_index: bool = False

    @property
    def is_float(self) -> bool:
        return facts(self.kind).part.is_float

    @property
    def is_extreme(self) -> bool:
        return self.ufunc in (np.minimum, np.maximum)

    @property
    def is_sequential(self) -> bool:
        return self.is_float and self.ufunc is np.multiply

    def identity(self, b: Builder, lanes: int = 1) -> Parts:
        form, number = facts(self.kind), self.ufunc.identity
        if self.is_extreme:
            limits = np.iinfo(form.dtype) if form.is_integer else None
            low, high = (limits.min, limits.max) if limits else (-math.inf, math.inf)
            number = low if self.ufunc is np.maximum else high
        return (b.const(number, vector(form.part, lanes)),) * form.count

    def combine(self, b: Builder, x: Parts, y: Parts) -> Parts:
        rule = inline_rule(self.ufunc, (self.kind, self.kind))
        assert rule
        return rule(b, x, y)


def loop(
    b: Builder, start: Operand, stop: Node, step: Operand, state: list[Node], body: Callable[..., list[Node]]
) -> list[Node]:
    """Run `body(index, *state)` for index in `range(start, stop, step)`. Returns the last index and state."""
    header = b.loop_header(b.block)
    b.jump(header, [b.node(start), *state])
    b.block = header
    index, *current = (header.add_param(node.type) for node in (stop, *state))
    b.block, done = b.branch(b.op("lt", index, stop))
    following = body(index, *current)
    b.jump(header, [b.add(index, step), *following])
    b.block = done
    return [index, *current]


def when(b: Builder, test: Node, then: Callable[[], list[Node]], otherwise: list[Node]) -> list[Node]:
    yes, no = b.branch(test)
    b.block = yes
    results = then()
    ends = b.block, no
    done = b.block_after(ends)
    for b.block, values in zip(ends, (results, otherwise), strict=True):
        b.jump(done, values)
    b.block = done
    return [done.add_param(node.type) for node in otherwise]


def native(name: str, count: int, body: Callable[..., Node], result: Type = I64) -> Callee:
    """A function of `count` words, whose code `body(builder, *words)` builds when it is first needed."""

    def define() -> Function:
        b = Builder()
        value = body(b, *(b.entry.add_param(I64) for _ in range(count)))
        b.append("return", VOID, (value,))
        return Function(name, b.entry, result, raises_flags=True)

    return Callee(name, result, define=define)


def _load(b: Builder, kind: type, source: Node, index: Node, lanes: int) -> Node:
    form = facts(kind)
    stored = b.load(vector(form.stored, lanes * form.count), source, b.mul(index, form.size), ARRAY_DATA)
    return from_memory(b, kind, stored)


def _lanes_of(b: Builder, node: Node, lanes: list[int]) -> Node:
    if len(lanes) > 1:
        return b.pure("shuffle", vector(node.type.element, len(lanes)), (node, node), tuple(lanes))
    return b.pure("extract", node.type.element, (node, b.const(lanes[0])))


def _collapse(b: Builder, node: Node, parts: int, combine: Callable[[Node, Node], Node]) -> Node:
    """Combine neighbours until one element is left."""
    while node.type.lanes > parts:
        sides = ([n for n in range(node.type.lanes) if n // parts % 2 == side] for side in (0, 1))
        node = combine(*(_lanes_of(b, node, side) for side in sides))
    return node


@cache
def _pairwise(kind: type) -> Callee:
    """A complex number is a vector of two. Starting from zero changes nothing, as NumPy adds to one too."""
    form = facts(kind)
    lanes, element = ACCUMULATORS // form.count, vector(form.part, form.count)

    def body(b: Builder, source: Node, length: Node) -> Node:
        long, short = b.branch(b.op("lt", _PAIRWISE_BLOCK // form.count, length))
        b.block = long
        half = b.op("and", b.op("ashr", length, 1), -lanes)
        left = b.call(callee, source, half)
        right = b.call(callee, b.add(source, b.mul(half, form.size)), b.sub(length, half))
        b.append("return", VOID, (b.op("fadd", left, right),))
        b.block = short
        whole = b.op("and", length, -lanes)

        def adder(width: int) -> Callable[[Node, Node], list[Node]]:
            return lambda index, total: [b.op("fadd", total, _load(b, kind, source, index, width))]

        def blocks() -> list[Node]:
            _, totals = loop(
                b, lanes, whole, lanes, [_load(b, kind, source, b.const(0), lanes)], adder(lanes)
            )
            return [_collapse(b, totals, form.count, lambda x, y: b.op("fadd", x, y))]

        start = when(b, b.op("ne", whole, 0), blocks, [b.const(0, element)])
        total = loop(b, whole, length, 1, start, adder(1))[1]
        return b.op("fadd", total, 0.0)

    callee = native("pairwise", 2, body, element)
    return callee


def _count(b: Builder, source: Node, length: Node) -> Node:
    """How many bools are true."""
    index = total = b.const(0)
    for lanes in (64, 8, 1):

        def step(at: Node, count: Node, lanes: int = lanes) -> list[Node]:
            bits = b.convert("bitcast", _load(b, np.bool_, source, at, lanes), INTEGERS[lanes])
            return [b.add(count, b.op("popcount", b.resize(bits, I64, signed=False)))]

        index, total = loop(b, index, b.sub(length, lanes - 1), lanes, [total], step)
    return total


def _of_bools(b: Builder, reducer: Reducer, source: Node, length: Node) -> Node:
    count = _count(b, source, length)
    if reducer.kind is not np.bool_:
        return b.resize(count, facts(reducer.kind).part, signed=False)
    if reducer.ufunc is np.bitwise_and:
        return b.op("eq", count, length)
    return b.op("ne", b.op("and", count, 1) if reducer.ufunc is np.bitwise_xor else count, 0)


def _in_any_order(b: Builder, reducer: Reducer, kind: type, source: Node, length: Node) -> Node:
    lanes = vector_bytes() // facts(reducer.kind).size

    def combine(x: Node, y: Node) -> Node:
        return reducer.combine(b, (x,), (y,))[0]

    def stepper(width: int) -> Callable[..., list[Node]]:
        return lambda index, *totals: [
            combine(
                *cast(b, kind, reducer.kind, (_load(b, kind, source, b.add(index, n * width), width),)), x
            )
            for n, x in enumerate(totals)
        ]

    def vectors() -> list[Node]:
        span, start = UNROLL * lanes, list(reducer.identity(b, lanes)) * UNROLL
        index, *totals = loop(b, 0, b.sub(length, span - 1), span, start, stepper(lanes))
        while len(totals) > 1:
            totals = list(map(combine, totals[::2], totals[1::2]))
        index, total = loop(b, index, b.sub(length, lanes - 1), lanes, totals, stepper(lanes))
        return [index, _collapse(b, total, 1, combine)]

    state = [b.const(0), *reducer.identity(b)]
    if not reducer.is_sequential:
        state = when(b, b.op("le", lanes, length), vectors, state)
    return loop(b, state[0], length, 1, state[1:], stepper(1))[1]


def _search(b: Builder, kind: type, source: Node, length: Node, test: Callable[[Node], Node]) -> Node:
    """The position of the first element that passes a test, or else the length."""
    index = b.const(0)
    for lanes in (32 if facts(kind).size < 4 else 16, 1):
        header = b.loop_header(b.block)
        b.jump(header, [index])
        b.block, index = header, header.add_param(I64)
        b.block, short = b.branch(b.op("le", b.add(index, lanes), length))
        passes = b.convert("bitcast", test(_load(b, kind, source, index, lanes)), INTEGERS[lanes])
        found, b.block = b.branch(b.op("ne", b.resize(passes, I32, signed=False), 0))
        b.jump(header, [b.add(index, lanes)])
        done = b.block_after([found, short])
        for b.block in (found, short):
            b.jump(done)
        b.block = done
    return index


def _bits(b: Builder, x: Node) -> Node:
    return b.convert("bitcast", x, vector(INTEGERS[x.type.bits], x.type.lanes))


def _like(b: Builder, scalar: Node, other: Node) -> Node:
    return b.convert("splat", scalar, other.type)


def _matches(b: Builder, x: Node, extreme: Node) -> Node:
    """If there is a NaN, it is the extreme."""
    if not x.type.is_float:
        return b.op("eq", x, _like(b, extreme, x))
    return b.any(b.op("feq", x, _like(b, extreme, x)), b.op("fne", x, x))


@cache
def fold_callee(reducer: Reducer, kind: type) -> Callee:
    """`kind` is that of the elements, which may be a narrower integer than the result."""

    def body(
        b: Builder, first: Node, length: Node, runs: Node, target: Node, step: Node, position: Node
    ) -> Node:
        def run(number: Node, failed: Node) -> list[Node]:
            source = b.add(first, b.mul(b.mul(number, length), facts(kind).size))
            place = b.mul(number, step)
            if kind is np.bool_:
                result = _of_bools(b, reducer, source, length)
            elif reducer.is_float and reducer.ufunc is np.add:
                result = b.call(_pairwise(kind), source, length)
            else:
                result = _in_any_order(b, reducer, kind, source, length)
            if reducer.finds_index:
                # Where there is room for the index alone, it overwrites the value.
                store_element(b, kind, target, b.add(place, b.sub(step, 8)), (result,), ARRAY_DATA)
                index = _search(b, kind, source, length, lambda x: _matches(b, x, result))
                b.store(target, place, b.add(index, position), ARRAY_DATA)
                return [failed]
            store_element(b, reducer.kind, target, place, (result,), ARRAY_DATA)
            if not (reducer.is_float and reducer.is_extreme):
                return [failed]

            def mixed_zeros() -> list[Node]:
                """Which of two zeros NumPy returns depends on the width of its vectors."""
                other = _bits(b, b.op("fneg", result))
                at = _search(
                    b, kind, source, length, lambda x: b.op("eq", _bits(b, x), _like(b, other, _bits(b, x)))
                )
                return [b.select(b.op("lt", at, length), FAILED, failed)]

            return when(b, b.op("feq", result, 0.0), mixed_zeros, [failed])

        return loop(b, 0, runs, 1, [b.const(0)], run)[1]

    return native("fold", 6, body)


@cache
def merge_callee(reducer: Reducer) -> Callee:
    def body(b: Builder, left: Node, right: Node) -> Node:
        kind, place = reducer.kind, b.const(SLOT - 8 if reducer.finds_index else 0)
        x, y = (load_element(b, kind, slot, place, ARRAY_DATA) for slot in (left, right))
        result = reducer.combine(b, x, y)
        store_element(b, kind, left, place, result, ARRAY_DATA)
        if reducer.finds_index:
            indexes = (b.load(I64, slot, 0, ARRAY_DATA) for slot in (left, right))
            b.store(left, 0, b.select(_matches(b, x[0], result[0]), *indexes), ARRAY_DATA)
        elif reducer.is_float and reducer.is_extreme:
            differ = b.op("ne", _bits(b, x[0]), _bits(b, y[0]))
            return b.select(b.all(b.op("feq", x[0], y[0]), differ), FAILED, b.const(0))
        return b.const(0)

    return native("merge", 2, body)
