"""Generates the vector code of a fused expression. `jobs` describes how it is called."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import lru_cache, partial, reduce
from typing import Any, NamedTuple

from bytelift.ir.builder import Builder
from bytelift.ir.nodes import ARRAY_DATA, EVERYTHING, FROZEN, Block, Callee, Function, Node
from bytelift.ir.target import vector_bytes
from bytelift.ir.types import I1, I32, I64, INTEGERS, VOID, vector
from bytelift.library.numpy import jobs
from bytelift.library.numpy.abi import InnerLoop
from bytelift.library.numpy.dtypes import Parts, facts, from_memory, load_element, store_element
from bytelift.library.numpy.errors import take_flags, take_own_flags
from bytelift.library.numpy.scalars import call_loop, call_loop_with_gil

#: The bytes of an operand that pass through a borrowed loop at a time.
_STRIP_BYTES = 4096
#: A body with fewer steps than this handles two vectors in each iteration, and one that only tests
#: a single operation four.
_SHORT_BODY, _SINGLE_OPERATION = 14, 3
_CACHE_LINE, _READ_AHEAD = 64, 1024
_EXPONENTS = {32: 0xFF << 23, 64: 0x7FF << 52}
#: The rows and columns of a block in which an operand that lies the other way stays in the cache.
_CROSSWISE_ROWS, _CROSSWISE_COLUMNS = 64, 32


class Step(NamedTuple):
    """`attr` is, by `op`: "operand" or "store", an operand's number; "scalar", the offset of its bytes among
    the scalars; "constant", its parts in hexadecimal; "inline", an element rule; "borrow", an InnerLoop in a
    tuple. A borrowed loop gives its first output, and writes any others to the operands after its inputs.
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
    #: The lanes of one more loop, for rows that are shorter than the usual vector.
    narrow: int = 1
    #: An operand has its adjacent items down the columns.
    is_crosswise: bool = False


@lru_cache(maxsize=512)
def kernel_callee(kernel: Kernel) -> Callee:
    return Callee("kernel", define=lambda: Generator(kernel).function())


#: Gives the value of each step at a position in a row, with lanes in any order, and the result to store.
_RESULT = -1
_Computation = Callable[[Node], dict[int, Parts]]


class Stream(NamedTuple):
    """Element `i` of a strip lies at `base + start + i * stride`."""

    base: Node
    start: Node
    stride: Node


class _Sheet(NamedTuple):
    """The rows of a block: the first of them, and the distance from one to the next."""

    first: Stream
    pitch: Node

    def row(self, b: Builder, number: Node) -> Stream:
        return self.first._replace(start=b.add(self.first.start, b.mul(number, self.pitch)))


def repeat(
    b: Builder, stop: Node, step: int | Callable[[], Node], state: list[Node], body: Callable[..., list[Node]]
) -> list[Node]:
    """Run `body(index, *state)` for index in `range(0, stop, step)`, which must not be empty.

    A step that varies is asked for after the body.
    """
    if stop.constant == 1:
        return body(b.const(0), *state)
    header, (index, *state) = _open_loop(b, [b.const(0), *state])
    state, following = body(index, *state), b.add(index, step if isinstance(step, int) else step())
    _close_loop(b, header, b.op("lt", following, stop), [following, *state])
    return state


def _open_loop(b: Builder, state: list[Node]) -> tuple[Block, list[Node]]:
    header = b.loop_header(b.block)
    b.jump(header, state)
    b.block = header
    return header, [header.add_param(node.type) for node in state]


def _close_loop(b: Builder, header: Block, goes_on: Node, state: list[Node]) -> None:
    b.block, done = b.branch(goes_on)
    b.jump(header, state)
    b.block = done


def _shuffled(b: Builder, x: Node, lanes: Sequence[int]) -> Node:
    return b.pure("shuffle", vector(x.type.element, len(lanes)), (x, x), tuple(lanes))


def _all_finite(b: Builder, results: list[Node]) -> Node:
    """By the largest exponent, which is found register by register in the upper halves of words."""
    tests = []
    for type_ in dict.fromkeys(each.type for each in results):
        exponent, lanes = _EXPONENTS[type_.bits], min(type_.lanes, 8 * vector_bytes() // type_.bits)
        words, halves = vector(INTEGERS[type_.bits], lanes), vector(I32, lanes * type_.bits // 32)
        pieces = [
            _shuffled(b, each, range(first, first + lanes)) if lanes < type_.lanes else each
            for each in results
            for first in range(0, type_.lanes * (each.type is type_), lanes)
        ]
        masked = (b.op("and", b.convert("bitcast", piece, words), exponent) for piece in pieces)
        largest = reduce(partial(b.op, "smax"), (b.convert("bitcast", each, halves) for each in masked))
        test = b.op("lt", largest, exponent >> type_.bits - 32)
        tests.append(b.pure("all_lanes", I1, (test,)) if halves.lanes > 1 else test)
    return b.all(*tests)


def _order_for_pairs(size: int, width: int) -> list[int]:
    """The order of lanes in which complex items of a size part without crossing 16-byte boundaries."""
    near, register = 16 // size, 2 * vector_bytes() // size
    return [
        start + half + first + item
        for start in range(0, width - register + 1, register)
        for first in range(0, register // 2, near)
        for half in (0, register // 2)
        for item in range(near)
    ]


class Generator:
    """The rectangle is cut into blocks, each within one plane. Every stage runs over a whole block."""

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
        #: Reductions give a target with strides of zero, and always a buffer.
        self.is_scattered = kernel.strides[0] not in (0, facts(self.steps[-1].kind).size)
        #: The block at hand: its first row within the rectangle, and its size.
        self.top, self.height, self.count = b.const(0), b.const(1), self.columns
        #: The steps whose values are in memory, for the block and for the row at hand.
        self.sheets: dict[int, _Sheet] = {}
        self.streams: dict[int, Stream] = {}
        #: Where the steps that store further results put them.
        self.targets: dict[int, _Sheet] = {}

    def stride(self, group: int, axis: int) -> Node:
        known = self.kernel.strides[group] if axis == 0 else None
        offset = jobs.SHAPE + 8 * (self.kernel.ndim * (1 + group) + axis)
        return self.b.load(I64, self.job, offset) if known is None else self.b.const(known)

    def pitch(self, group: int) -> Node:
        return self.stride(group, 1) if self.kernel.ndim > 1 else self.b.const(0)

    def block_size(self) -> tuple[Node | None, int | None]:
        """The most rows and columns of a block, where they are limited."""
        b, computed = self.b, [step for step in self.steps if step.inputs]
        if self.borrows and (len(computed) > 1 or self.is_scattered):
            rows = b.op("udiv", self.strip_length, self.columns) if self.kernel.ndim > 1 else 1
            return b.op("smax", rows, 1), self.strip_length
        if self.kernel.is_crosswise and self.kernel.watched is None and not self.borrows:
            return b.const(_CROSSWISE_ROWS), _CROSSWISE_COLUMNS
        return None, None

    def function(self) -> Function:
        b, ndim = self.b, self.kernel.ndim
        for group in range(len(self.kernel.strides)):
            for axis in range(ndim):
                self.stride(group, axis)
        if self.borrows:
            b.call(take_flags.callee)
        self.most_rows, self.most_columns = self.block_size()
        if ndim == 1 or (ndim == 2 and self.most_rows is None):
            (flags,) = self.band(b.const(0), b.const(0))
        else:
            (flags,) = repeat(b, self.rows, lambda: self.height, [b.const(0)], self.band)
        b.append("return", VOID, (flags,))
        return Function("kernel", b.entry, raises_flags=True)

    def band(self, top: Node, flags: Node) -> list[Node]:
        """Run the blocks that start at a row."""
        b, kernel = self.b, self.kernel
        indexes, rest = [self.first_column], b.add(self.first_row, top)
        self.top, self.height = top, b.sub(self.rows, top) if kernel.ndim > 1 else b.const(1)
        for axis in range(1, kernel.ndim - 1):
            length = b.load(I64, self.job, jobs.SHAPE + 8 * axis)
            indexes.append(b.op("urem", rest, length))
            rest = b.op("udiv", rest, length)
            if axis == 1:
                self.height = b.op("smin", self.height, b.sub(length, indexes[1]))
        if self.most_rows:
            self.height = b.op("smin", self.height, self.most_rows)
        starts = []
        for group in range(len(kernel.strides)):
            start = b.const(0)
            for axis, index in enumerate([*indexes, rest][: kernel.ndim]):
                start = b.add(start, b.mul(index, self.stride(group, axis)))
            starts.append(start)
        size, is_buffered = facts(self.steps[-1].kind).size, b.op("ne", self.buffer, 0)
        dense_pitch = b.mul(self.columns, size)
        in_buffer = b.add(self.buffer, b.mul(top, dense_pitch))
        base = b.select(is_buffered, in_buffer, b.add(self.addresses[0], starts[0]))
        step = b.select(is_buffered, size, self.stride(0, 0)) if self.is_scattered else b.const(size)
        pitch = b.select(is_buffered, dense_pitch, self.pitch(0))

        def block(column: Node, flags: Node) -> list[Node]:
            if self.most_columns:
                self.count = b.op("smin", b.sub(self.columns, column), self.most_columns)
            self.sheets = {}
            for number, each in enumerate(self.steps):
                if each.op in ("operand", "store"):
                    group = kernel.groups[each.attr]
                    stride = self.stride(group, 0)
                    first = Stream(
                        self.addresses[each.attr], b.add(starts[group], b.mul(column, stride)), stride
                    )
                    (self.targets if each.op == "store" else self.sheets)[number] = _Sheet(
                        first, self.pitch(group)
                    )
            return [self.stages(_Sheet(Stream(base, b.mul(column, step), step), pitch), flags)]

        if self.most_columns:
            return repeat(b, self.columns, self.most_columns, [flags], block)
        return block(b.const(0), flags)

    def new_buffer(self, kind: type) -> _Sheet:
        b, size = self.b, facts(kind).size
        area = b.append("scratch", I64, (), size * self.strip_length)
        return _Sheet(Stream(area, b.const(0), b.const(size)), b.mul(self.count, size))

    def stages(self, output: _Sheet, flags: Node) -> Node:
        """The last bit of a borrowed loop depends on its strides, so it only writes adjacent items."""
        last = len(self.steps) - 1
        for number in self.borrows:
            step = self.steps[number]
            sheets = list(map(self.in_memory, step.inputs))
            is_result = number == last and not self.is_scattered
            self.sheets[number] = output if is_result else self.new_buffer(step.kind)
            sheets.insert(step.attr[0].ufunc.nin, self.sheets[number])
            flags = self.borrow(step.attr[0], sheets, flags)
        if self.sheets.get(last) is not output:
            self.fill(last, output)
        return flags

    def borrow(self, loop: InnerLoop, sheets: list[_Sheet], flags: Node) -> Node:
        """One call takes all the rows if they run on evenly."""
        b, calls, count = self.b, self.height, self.count
        if calls.constant != 1:
            runs_on = b.all(*(b.op("eq", each.pitch, b.mul(count, each.first.stride)) for each in sheets))
            calls, count = b.select(runs_on, 1, calls), b.select(runs_on, b.mul(calls, count), count)

        def call(row: Node, flags: Node) -> list[Node]:
            streams = [sheet.row(b, row) for sheet in sheets]
            # A loop may advance the pointers that it is given, so they are written for each call.
            words = [count, *(b.add(s.base, s.start) for s in streams), *(s.stride for s in streams)]
            area = b.append("scratch", I64, (), 8 * len(words))
            for position, word in enumerate(words):
                b.store(area, 8 * position, word, EVERYTHING)
            pointers, strides = b.add(area, 8), b.add(area, 8 + 8 * len(streams))
            caller = call_loop_with_gil if loop.needs_gil else call_loop
            return [b.op("or", flags, b.call(caller.callee, b.symbol(loop.info), pointers, area, strides))]

        return repeat(b, calls, 1, [b.op("or", flags, b.call(take_own_flags.callee))], call)[0]

    def in_memory(self, number: int) -> _Sheet:
        step, b = self.steps[number], self.b
        if step.op in ("scalar", "constant"):
            cell, zero = b.append("scratch", I64, (), facts(step.kind).size), b.const(0)
            store_element(b, step.kind, cell, zero, self.element(number, zero, 1, {}), EVERYTHING)
            return _Sheet(Stream(cell, zero, zero), zero)
        if number not in self.sheets:
            buffer = self.new_buffer(step.kind)
            self.fill(number, buffer)
            self.sheets[number] = buffer
        return self.sheets[number]

    def cone(self, number: int) -> list[int]:
        """The steps that an inline loop for this one runs."""
        found = {number}
        for candidate in range(number, -1, -1):
            if candidate in found and candidate not in self.sheets:
                found.update(self.steps[candidate].inputs)
        return sorted(found)

    def lanes(self, cone: list[int], output: _Sheet) -> int:
        forms = [facts(self.steps[number].kind) for number in cone]
        if any(form.count > 2 for form in forms):
            return 1
        lanes = vector_bytes() * 8 // max(form.stored.bits for form in forms)
        moved = [(self.sheets[n], self.steps[n].kind) for n in cone if n in self.sheets]
        moved += [(self.targets[n], self.steps[n].kind) for n in cone if n in self.targets]
        moved.append((output, self.steps[cone[-1]].kind))
        strides = [(sheet.first.stride.constant, facts(kind).size) for sheet, kind in moved]
        if any(stride not in (0, size, -size) for stride, size in strides):
            return min(lanes, 4)
        if lanes > 8 or len(cone) >= _SHORT_BODY or any(form.count > 1 for form in forms):
            return lanes
        return lanes * (4 if self.kernel.watched and len(cone) <= _SINGLE_OPERATION and lanes <= 4 else 2)

    def fill(self, number: int, output: _Sheet) -> None:
        """Run the loop with the most lanes that fit a row."""
        b, cone, done = self.b, self.cone(number), []
        lanes = self.lanes(cone, output)
        for width in sorted({lanes, min(self.kernel.narrow, lanes)} - {1}, reverse=True):
            b.block, shorter = b.branch(b.op("le", width, self.count))
            self.fill_rows(cone, output, width)
            done.append(b.block)
            b.block = shorter
        self.fill_rows(cone, output, 1)
        b.join([*done, b.block])

    def fill_rows(self, cone: list[int], output: _Sheet, width: int) -> None:
        b, zero = self.b, self.b.const(0)
        scalars = [each for each in cone if self.steps[each].op in ("scalar", "constant")]
        moved = [facts(self.steps[each].kind) for each in cone if each in self.sheets or each == cone[-1]]
        pairs = [form.size for form in moved if form.family == "c"]
        order = _order_for_pairs(pairs[0], width) if 2 * len(pairs) > len(moved) and not self.targets else []
        self.streams = {}
        fixed = {each: self.element(each, zero, width, {}) for each in scalars}

        def row(index: Node) -> list[Node]:
            self.streams = {n: sheet.row(b, index) for n, sheet in self.sheets.items() if n in cone}
            uniform = [n for n, stream in self.streams.items() if stream.stride.constant == 0]
            hoisted = fixed | {each: self.element(each, zero, width, {}) for each in uniform}

            def compute(at: Node) -> dict[int, Parts]:
                values = dict(hoisted)
                for each in (each for each in cone if each not in hoisted):
                    if each in self.targets:
                        values[each] = values[self.steps[each].inputs[0]]
                        self.store(self.steps[each].kind, self.targets[each].row(b, index), at, values[each])
                        continue
                    values[each] = self.element(each, at, width, values)
                    if order and each in self.streams:
                        values[each] = tuple(_shuffled(b, part, order) for part in values[each])
                back = sorted(range(len(order)), key=order.__getitem__)
                results = values[cone[-1]]
                return values | {_RESULT: tuple(_shuffled(b, x, back) for x in results) if order else results}

            if self.kernel.watched is None or cone[-1] != len(self.steps) - 1:
                self.fill_row(compute, cone[-1], output.row(b, index), width)
            else:
                self.update_row(compute, output.row(b, index), width, b.add(self.top, index))
            return []

        repeat(b, self.height, 1, [], row)

    def along_row(self, width: int, state: list[Node], body: Callable[..., list[Node]]) -> list[Node]:
        """Run `body(position, *state)` on each vector. The last overlaps the one before."""
        b, zero, last = self.b, self.b.const(0), self.b.sub(self.count, width)
        if width == 1:
            return repeat(b, self.count, 1, state, body)
        if self.is_scattered + sum(stream.stride.op != "const" for stream in self.streams.values()) > 2:
            # If positions grew evenly, LLVM would keep a pointer for each lane of each operand.
            return repeat(b, self.count, width, state, lambda at, *rest: body(b.op("smin", at, last), *rest))
        rounds, (start, *state) = _open_loop(b, [zero, *state])
        vectors, (at, *state) = _open_loop(b, [start, *state])
        state, following = body(at, *state), b.add(at, width)
        _close_loop(b, vectors, b.op("le", following, last), [following, *state])
        _close_loop(b, rounds, b.op("lt", following, self.count), [last, *state])
        return state

    def fill_row(self, compute: _Computation, number: int, output: Stream, width: int) -> None:
        def body(at: Node) -> list[Node]:
            self.store(self.steps[number].kind, output, at, compute(at)[_RESULT])
            return []

        self.along_row(width, [], body)

    def update_row(self, compute: _Computation, output: Stream, width: int, row: Node) -> None:
        """The output may be an input, so each vector is stored only when the next has been computed.

        In place, nothing may be stored that a flag could call back.
        """
        b, kind, zero = self.b, self.steps[-1].kind, self.b.const(0)

        def body(at: Node, waiting_at: Node, *waiting: Node) -> list[Node]:
            values = compute(at)
            for line in range(
                0, width * (output.stride.constant or 0) // _CACHE_LINE * _CACHE_LINE, _CACHE_LINE
            ):
                # The tests leave the processor less room to read ahead by itself.
                ahead = b.add(b.add(output.start, b.mul(at, output.stride)), _READ_AHEAD + line)
                b.append("prefetch", VOID, (b.add(output.base, ahead),))
            result = self.as_stored(kind, output, values[_RESULT])
            self.store(kind, output, waiting_at, waiting)
            if watched := [part for each in self.kernel.watched or () for part in values[each]]:
                fine, b.block = b.branch(_all_finite(b, watched))
                buffered, b.block = b.branch(b.op("ne", self.buffer, 0))
                stored = b.add(b.mul(row, self.columns), b.op("and", b.add(at, width - 1), -width))
                b.append("return", VOID, (b.mul(b.add(stored, 1), jobs.STOPPED),))
                b.join([fine, buffered])
            return [at, *result]

        old = self.as_stored(kind, output, self.load(kind, output, zero, width))
        at, *last = self.along_row(width, [zero, *old], body)
        self.store(kind, output, at, tuple(last))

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
            return tuple(_shuffled(b, both, range(part, 2 * lanes, 2)) for part in (0, 1))
        if lanes > 1 and stream.stride.constant == -form.size:
            start = b.sub(offset, (lanes - 1) * form.size)
            forward = self.load(kind, Stream(stream.base, start, b.const(form.size)), b.const(0), lanes)
            return tuple(_shuffled(b, part, range(lanes)[::-1]) for part in forward)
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
        if lanes > 1 and stream.stride.constant != facts(kind).size:
            for lane in map(b.const, range(lanes)):
                item = tuple(b.pure("extract", part.type.element, (part, lane)) for part in parts)
                store_element(b, kind, stream.base, offset, item, ARRAY_DATA)
                offset = b.add(offset, stream.stride)
            return
        store_element(b, kind, stream.base, offset, self.as_stored(kind, stream, parts), ARRAY_DATA)

    def as_stored(self, kind: type, stream: Stream, parts: Parts) -> Parts:
        """Adjacent complex items are one vector."""
        lanes = parts[0].type.lanes
        if lanes == 1 or len(parts) != 2 or stream.stride.constant != facts(kind).size:
            return parts
        woven = tuple(lane + half for lane in range(lanes) for half in (0, lanes))
        return (self.b.pure("shuffle", vector(parts[0].type.element, 2 * lanes), parts, woven),)
