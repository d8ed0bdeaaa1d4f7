"""Generates the vector code of a fused expression. `jobs` describes how it is called."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple

from bytelift.ir.builder import Builder
from bytelift.ir.nodes import ARRAY_DATA, EVERYTHING, FROZEN, Callee, Function, Node
from bytelift.ir.target import vector_bytes
from bytelift.ir.types import I1, I64, VOID, vector
from bytelift.library.numpy import jobs
from bytelift.library.numpy.dtypes import Parts, facts, from_memory, load_element, store_element
from bytelift.library.numpy.errors import take_flags, take_own_flags
from bytelift.library.numpy.scalars import call_loop, call_loop_with_gil

#: The bytes of an operand that pass through a borrowed loop at a time.
_STRIP_BYTES = 4096
#: A body with fewer steps than this handles two vectors in each iteration.
_SHORT_BODY = 14


class Step(NamedTuple):
    """`attr` is, by `op`: "operand", its number; "scalar", the offset of its bytes among the scalars;
    "constant", its parts in hexadecimal; "inline", an element rule; "borrow", an InnerLoop and which output.
    """

    op: str
    kind: type
    attr: Any
    inputs: tuple[int, ...] = ()


class Kernel(NamedTuple):
    ndim: int
    #: The stride of each group along the fastest axis, if it is known.
    strides: tuple[int | None, ...]
    #: The group of each operand.
    groups: tuple[int, ...]
    #: The last is the result.
    steps: tuple[Step, ...]
    #: For a kernel that may be run in place: the steps that are all finite if no step raises a flag.
    watched: tuple[int, ...] | None = None


@lru_cache(maxsize=512)
def kernel_callee(kernel: Kernel) -> Callee:
    return Callee("kernel", define=lambda: Generator(kernel).function())


class Stream(NamedTuple):
    """Element `i` of a strip lies at `base + start + i * stride`."""

    base: Node
    start: Node
    stride: Node


def repeat(
    b: Builder, stop: Node, step: int, state: list[Node], body: Callable[..., list[Node]]
) -> list[Node]:
    """Run `body(index, *state)` for index in `range(0, stop, step)`, which must not be empty."""
    header = b.loop_header(b.block)
    b.jump(header, [b.const(0), *state])
    b.block = header
    index, *current = (header.add_param(node.type) for node in (stop, *state))
    state, following = body(index, *current), b.add(index, step)
    b.block, done = b.branch(b.op("lt", following, stop))
    b.jump(header, [following, *state])
    b.block = done
    return state


class Generator:
    def __init__(self, kernel: Kernel) -> None:
        self.kernel, self.steps = kernel, kernel.steps
        self.b = b = Builder()
        self.job, self.buffer, self.first_row, self.rows, self.first_column, self.columns = (
            b.entry.add_param(I64) for _ in range(6)
        )
        self.data_offset = jobs.SHAPE + 8 * kernel.ndim * (1 + len(kernel.strides))
        self.scalars_offset = self.data_offset + 8 * len(kernel.groups)
        self.addresses = [b.load(I64, self.job, self.data_offset + 8 * n) for n in range(len(kernel.groups))]
        self.borrows = [number for number, step in enumerate(self.steps) if step.op == "borrow"]
        self.strip_length = _STRIP_BYTES // max(facts(step.kind).size for step in self.steps)
        self.row_start = b.const(0)
        #: The steps whose values are in memory, for the strip at hand.
        self.streams: dict[int, Stream] = {}

    def stride(self, group: int, axis: int) -> Node:
        known = self.kernel.strides[group] if axis == 0 else None
        offset = jobs.SHAPE + 8 * (self.kernel.ndim * (1 + group) + axis)
        return self.b.load(I64, self.job, offset) if known is None else self.b.const(known)

    def function(self) -> Function:
        b = self.b
        for group in range(len(self.kernel.strides)):
            for axis in range(self.kernel.ndim):
                self.stride(group, axis)
        if self.borrows:
            b.call(take_flags.callee)
        flags = [b.const(0)]
        flags = (
            self.row(b.const(0), *flags)
            if self.kernel.ndim == 1
            else repeat(b, self.rows, 1, flags, self.row)
        )
        b.append("return", VOID, (flags[0],))
        return Function("kernel", b.entry, raises_flags=True)

    def row(self, row: Node, flags: Node) -> list[Node]:
        b, kernel = self.b, self.kernel
        indexes, rest = [self.first_column], b.add(self.first_row, row)
        for axis in range(1, kernel.ndim - 1):
            length = b.load(I64, self.job, jobs.SHAPE + 8 * axis)
            indexes.append(b.op("urem", rest, length))
            rest = b.op("udiv", rest, length)
        starts = []
        for group in range(len(kernel.strides)):
            start = b.const(0)
            for axis, index in enumerate([*indexes, rest][: kernel.ndim]):
                start = b.add(start, b.mul(index, self.stride(group, axis)))
            starts.append(start)
        size = b.const(facts(self.steps[-1].kind).size)
        in_buffer = b.add(self.buffer, b.mul(b.mul(row, self.columns), size))
        output = b.select(b.op("ne", self.buffer, 0), in_buffer, b.add(self.addresses[0], starts[0]))
        self.row_start = b.mul(row, self.columns)

        def strip(column: Node, flags: Node) -> list[Node]:
            count = (
                b.op("smin", b.sub(self.columns, column), self.strip_length) if self.borrows else self.columns
            )
            self.streams = {}
            for number, step in enumerate(self.steps):
                if step.op == "operand":
                    group = kernel.groups[step.attr]
                    stride = self.stride(group, 0)
                    start = b.add(starts[group], b.mul(column, stride))
                    self.streams[number] = Stream(self.addresses[step.attr], start, stride)
            return [self.strip(Stream(output, b.mul(column, size), size), count, flags)]

        return (
            repeat(b, self.columns, self.strip_length, [flags], strip)
            if self.borrows
            else strip(b.const(0), flags)
        )

    def new_buffer(self, kind: type, count: int | None = None) -> Stream:
        size = facts(kind).size
        return Stream(
            self.b.append("scratch", I64, (), size * (count or self.strip_length)),
            self.b.const(0),
            self.b.const(size),
        )

    def strip(self, output: Stream, count: Node, flags: Node) -> Node:
        b, last = self.b, len(self.steps) - 1
        for number in self.borrows:
            step = self.steps[number]
            loop, chosen = step.attr
            streams = [self.in_memory(source, count) for source in step.inputs]
            for index, kind in enumerate(loop.kinds[len(streams) :]):
                streams.append(output if (number, index) == (last, chosen) else self.new_buffer(kind))
            self.streams[number] = streams[len(step.inputs) + chosen]
            # A loop may advance the pointers that it is given, so they are written for each call.
            words = [count, *(b.add(s.base, s.start) for s in streams), *(s.stride for s in streams)]
            area = b.append("scratch", I64, (), 8 * len(words))
            for position, word in enumerate(words):
                b.store(area, 8 * position, word, EVERYTHING)
            flags = b.op("or", flags, b.call(take_own_flags.callee))
            pointers, strides = b.add(area, 8), b.add(area, 8 + 8 * len(streams))
            caller = call_loop_with_gil if loop.needs_gil else call_loop
            flags = b.op("or", flags, b.call(caller.callee, b.symbol(loop.info), pointers, area, strides))
        if last not in self.borrows:
            self.fill(last, output, count)
        return flags

    def in_memory(self, number: int, count: Node) -> Stream:
        step, b = self.steps[number], self.b
        if step.op in ("scalar", "constant"):
            cell = self.new_buffer(step.kind, 1).base
            store_element(b, step.kind, cell, b.const(0), self.element(number, b.const(0), 1, {}), EVERYTHING)
            return Stream(cell, b.const(0), b.const(0))
        if number not in self.streams:
            buffer = self.new_buffer(step.kind)
            self.fill(number, buffer, count)
            self.streams[number] = buffer
        return self.streams[number]

    def cone(self, number: int) -> list[int]:
        """The steps that an inline loop for this one runs."""
        found = {number}
        for candidate in range(number, -1, -1):
            if candidate in found and candidate not in self.streams:
                found.update(self.steps[candidate].inputs)
        return sorted(found)

    def lanes(self, cone: list[int]) -> int:
        forms = [facts(self.steps[number].kind) for number in cone]
        if any(form.count > 2 for form in forms):
            return 1
        lanes = vector_bytes() * 8 // max(form.stored.bits for form in forms)
        strides = [
            (self.streams[n].stride.constant, facts(self.steps[n].kind).size)
            for n in cone
            if n in self.streams
        ]
        gathers = any(stride not in (0, size, -size) for stride, size in strides)
        return min(lanes, 4) if gathers else lanes * (2 if len(cone) < _SHORT_BODY and lanes <= 8 else 1)

    def fill(self, number: int, output: Stream, count: Node) -> None:
        """The last vector overlaps the one before, unless the output may be an input."""
        b, cone, watched = self.b, self.cone(number), self.kernel.watched
        lanes = self.lanes(cone)

        def run(width: int, start: Node, stop: Node) -> None:
            length, last = b.sub(stop, start), b.sub(count, width)
            uniform = [each for each in cone if self.is_uniform(each)]
            hoisted = {each: self.element(each, b.const(0), width, {}) for each in uniform}

            def body(index: Node) -> list[Node]:
                at = b.op("smin", index, last) if width > 1 and watched is None else b.add(start, index)
                values = dict(hoisted)
                for each in cone:
                    values[each] = values.get(each) or self.element(each, at, width, values)
                if watched:
                    self.stop_unless_finite([part for each in watched for part in values[each]], at)
                self.store(self.steps[number].kind, output, at, values[number])
                return []

            repeat(b, length, width, [], body)

        def run_if(test: Node, *how: Any) -> None:
            b.block, skipped = b.branch(test)
            run(*how)
            b.join([b.block, skipped])

        zero = b.const(0)
        if lanes == 1:
            run(1, zero, count)
        elif watched is None:
            run_if(b.op("le", lanes, count), lanes, zero, count)
            run_if(b.op("lt", count, lanes), 1, zero, count)
        else:
            whole = b.op("and", count, -lanes)
            run_if(b.op("ne", whole, 0), lanes, zero, whole)
            run_if(b.op("ne", whole, count), 1, whole, count)

    def stop_unless_finite(self, results: list[Node], index: Node) -> None:
        """In place, nothing may be stored that a flag could call back."""
        b = self.b
        test = b.all(*(b.op("flt", b.op("fabs", result), math.inf) for result in results))
        fine, doubtful = b.branch(b.pure("all_lanes", I1, (test,)) if test.type.lanes > 1 else test)
        b.block = doubtful
        buffered, b.block = b.branch(b.op("ne", self.buffer, 0))
        b.append("return", VOID, (b.mul(b.add(b.add(self.row_start, index), 1), jobs.STOPPED),))
        b.join([fine, buffered])

    def is_uniform(self, number: int) -> bool:
        stream = self.streams.get(number)
        return stream.stride.constant == 0 if stream else self.steps[number].op != "inline"

    def element(self, number: int, index: Node, lanes: int, values: dict[int, Parts]) -> Parts:
        b, step = self.b, self.steps[number]
        type_ = vector(facts(step.kind).part, lanes)
        if number in self.streams:
            return self.load(step.kind, self.streams[number], index, lanes)
        if step.op == "constant":
            return tuple(
                b.const(float.fromhex(p) if type_.is_float else int(p, 16), type_) for p in step.attr
            )
        if step.op == "scalar":
            place = b.const(self.scalars_offset + step.attr)
            return self.splat(load_element(b, step.kind, self.job, place, FROZEN), lanes)
        parts: Parts = step.attr(b, *(values[source] for source in step.inputs))
        return parts

    def splat(self, parts: Parts, lanes: int) -> Parts:
        return tuple(self.b.convert("splat", part, vector(part.type, lanes)) for part in parts)

    def load(self, kind: type, stream: Stream, index: Node, lanes: int) -> Parts:
        b, form = self.b, facts(kind)
        offset = b.add(stream.start, b.mul(index, stream.stride))
        if lanes > 1 and stream.stride.constant == form.size:
            both = b.load(vector(form.stored, lanes * form.count), stream.base, offset, ARRAY_DATA)
            if form.count == 1:
                return (from_memory(b, kind, both),)
            type_ = vector(form.stored, lanes)
            return tuple(
                b.pure("shuffle", type_, (both, both), tuple(range(p, 2 * lanes, 2))) for p in (0, 1)
            )
        if lanes > 1 and stream.stride.constant == -form.size:
            start = b.sub(offset, (lanes - 1) * form.size)
            forward = self.load(kind, Stream(stream.base, start, b.const(form.size)), b.const(0), lanes)
            return tuple(b.pure("shuffle", x.type, (x, x), tuple(reversed(range(lanes)))) for x in forward)
        parts = self.splat(load_element(b, kind, stream.base, offset, ARRAY_DATA), lanes)
        for lane in range(1, lanes if stream.stride.constant != 0 else 1):
            offset = b.add(offset, stream.stride)
            item = load_element(b, kind, stream.base, offset, ARRAY_DATA)
            parts = tuple(
                b.pure("insert", old.type, (old, new), lane) for old, new in zip(parts, item, strict=True)
            )
        return parts

    def store(self, kind: type, stream: Stream, index: Node, parts: Parts) -> None:
        b, lanes = self.b, parts[0].type.lanes
        offset = b.add(stream.start, b.mul(index, stream.stride))
        if lanes > 1 and len(parts) == 2:
            woven = tuple(lane + half for lane in range(lanes) for half in (0, lanes))
            parts = (b.pure("shuffle", vector(parts[0].type.element, 2 * lanes), parts, woven),)
        store_element(b, kind, stream.base, offset, parts, ARRAY_DATA)
