"""Reduces across the slower axes, in one kernel with the producer and with the totals in registers.

Operand 0 of the job is the result, with strides of zero on the reduced axes. Of the other axes the fastest
numbers the columns, the next the rows, and the rest the planes. A tile is a few vectors of columns, from one
row or more. The kernel takes `(job, plane, first_row, rows, first_column, columns, first_step, steps)`,
where steps are positions on the slowest reduced axis. After step 0 it goes on from what the result holds.
"""

from __future__ import annotations

from functools import lru_cache

from bytelift.ir.intrinsics import call, entry_point, load, store
from bytelift.ir.nodes import Callee, Function, Node
from bytelift.ir.routines import routine
from bytelift.ir.types import I64, VOID
from bytelift.library.numpy import jobs
from bytelift.library.numpy.driver import coalesce
from bytelift.library.numpy.dtypes import Parts, facts
from bytelift.library.numpy.errors import take_own_flags
from bytelift.library.numpy.kernels import Generator, Kernel, Stream, repeat
from bytelift.library.numpy.reductions.folds import UNROLL
from bytelift.library.numpy.reductions.reducers import Reducer
from bytelift.library.workers import pieces_for, share_work

#: The steps of an expression times the registers of a tile stay below about this.
_TILE_STEPS = 48


@lru_cache(maxsize=256)
def tile_callee(
    kernel: Kernel, reducer: Reducer, reduced: tuple[int, ...], lanes: int, native: int
) -> Callee:
    """`reduced` lists axes of the job. `native` lanes fit a register. It needs `lanes` columns or more."""
    registers = max(1, min(UNROLL, _TILE_STEPS // len(kernel.steps)))
    vectors = max(1, registers // max(1, lanes // native))
    return Callee("tiles", define=lambda: _Tiles(kernel, reducer, reduced, lanes).generate(vectors))


class _Tiles(Generator):
    def __init__(self, kernel: Kernel, reducer: Reducer, reduced: tuple[int, ...], lanes: int) -> None:
        super().__init__(kernel)
        self.reducer, self.reduced, self.width = reducer, reduced, lanes
        self.plane = self.buffer
        self.first_step, self.step_count = (self.b.entry.add_param(I64) for _ in range(2))
        self.kept = [axis for axis in range(kernel.ndim) if axis not in reduced]
        self.all_groups = range(len(kernel.strides))

    def length(self, axis: int) -> Node:
        return self.b.load(I64, self.job, jobs.SHAPE + 8 * axis)

    def moved(self, offsets: list[Node], axis: int, index: Node) -> list[Node]:
        """The offset of each group, after some steps along an axis."""
        b = self.b
        return [b.add(offsets[group], b.mul(index, self.stride(group, axis))) for group in self.all_groups]

    def loop_lengths(self) -> dict[int, Node]:
        """Where a reduced axis continues the one before it evenly, one loop takes both."""
        b, inner = self.b, self.reduced[0]
        lengths = {axis: self.length(axis) for axis in self.reduced} | {self.reduced[-1]: self.step_count}
        joins = b.truth(True)
        for axis in self.reduced[1:-1]:
            for group in self.all_groups:
                span = b.mul(self.stride(group, inner), lengths[inner])
                joins = b.all(joins, b.op("eq", self.stride(group, axis), span))
            lengths[inner] = b.select(joins, b.mul(lengths[inner], lengths[axis]), lengths[inner])
            lengths[axis] = b.select(joins, 1, lengths[axis])
        return lengths

    def generate(self, vectors: int) -> Function:
        b, lanes = self.b, self.width
        for group in self.all_groups:
            for axis in range(self.kernel.ndim):
                self.stride(group, axis)
        self.lengths = self.loop_lengths()
        corner = self.moved([b.const(0) for _ in self.all_groups], self.reduced[-1], self.first_step)
        corner, rest = self.moved(corner, 0, self.first_column), self.plane
        for axis in self.kept[2:]:
            corner = self.moved(corner, axis, b.op("urem", rest, self.length(axis)))
            rest = b.op("udiv", rest, self.length(axis))
        last_row, last_column = b.sub(self.rows, 1), b.sub(self.columns, lanes)

        def tile(_: Node, row: Node, column: Node) -> list[Node]:
            """A vector that would pass the end repeats some work instead, and stores the same results."""
            places = []
            for _vector in range(vectors):
                is_past = b.op("lt", last_row, row)
                place = self.moved(
                    corner, 0, b.select(is_past, last_column, b.op("smin", column, last_column))
                )
                for axis in self.kept[1:2]:
                    place = self.moved(place, axis, b.add(self.first_row, b.op("smin", row, last_row)))
                places.append(
                    [b.add(a, place[g]) for a, g in zip(self.addresses, self.kernel.groups, strict=True)]
                )
                wraps = b.op("le", last_column, column)
                row, column = b.select(wraps, b.add(row, 1), row), b.select(wraps, 0, b.add(column, lanes))
            self.tile(places)
            return [row, column]

        across = b.op("udiv", b.add(self.columns, lanes - 1), lanes)
        repeat(b, b.mul(across, self.rows), vectors, [b.const(0), b.const(0)], tile)
        b.append("return", VOID, (b.const(0),))
        return Function("tiles", b.entry, raises_flags=True)

    def tile(self, places: list[list[Node]]) -> None:
        """`places` has the address of each operand, for each vector."""
        b, kind, zero = self.b, self.reducer.kind, self.b.const(0)
        outputs = [Stream(place[0], zero, b.const(facts(kind).size)) for place in places]
        is_first, identity = b.op("eq", self.first_step, 0), self.reducer.first(b, self.width)
        totals = [
            b.select(is_first, *pair)
            for output in outputs
            for pair in zip(identity, self.load(kind, output, zero, self.width), strict=True)
        ]

        def split(totals: list[Node]) -> list[Parts]:
            return [tuple(totals[at : at + len(identity)]) for at in range(0, len(totals), len(identity))]

        def nest(axes: tuple[int, ...], offsets: list[Node], totals: list[Node]) -> list[Node]:
            if not axes:
                values = [self.value(place, offsets) for place in places]
                pairs = zip(split(totals), values, strict=True)
                return [part for pair in pairs for part in self.reducer.combine(b, *pair)]
            return repeat(
                b,
                self.lengths[axes[-1]],
                1,
                totals,
                lambda index, *state: nest(axes[:-1], self.moved(offsets, axes[-1], index), list(state)),
            )

        totals = nest(self.reduced, [zero for _ in self.all_groups], totals)
        for output, total in zip(outputs, split(totals), strict=True):
            self.store(kind, output, zero, total)

    def value(self, place: list[Node], offsets: list[Node]) -> Parts:
        values: dict[int, Parts] = {}
        for number, step in enumerate(self.steps):
            if step.op == "operand":
                group = self.kernel.groups[step.attr]
                self.streams[number] = Stream(place[step.attr], offsets[group], self.stride(group, 0))
            values[number] = self.element(number, self.b.const(0), self.width, values)
        return values[len(self.steps) - 1]


# The words of an order. The axes are offsets into the shape; `_ROW_AXIS` is zero if there is none.
_RESULTS, _ROW_AXIS, _STEP_AXIS, _LANES, _REPORTED, _COST, _PIECES, _JOB = (8 * index for index in range(8))
#: Threads divide columns at multiples of this, which any number of lanes divides; and like bands this wide.
COLUMN_GRAIN, _BAND = 64, 1024
#: Rows at least this wide are taken a few steps at a time, so that memory is read in a few long streams.
_WIDE, _STEPS_AT_ONCE = 128, 8


@routine()
def _run_rectangle(order: int, plane: int, row: int, rows: int, column: int, columns: int) -> None:
    job = order + _JOB
    kernel, steps = load(job + jobs.KERNEL), load(job + jobs.SHAPE + load(order + _STEP_AXIS))
    if columns < _WIDE or steps <= _STEPS_AT_ONCE:
        call(kernel, job, plane, row, rows, column, columns, 0, steps)
        return
    # Vectors that overlap would add to a total twice, so the ragged end is done apart and from step 0.
    even = columns & -COLUMN_GRAIN
    for each in range(row, row + rows):
        for step in range(0, steps, _STEPS_AT_ONCE):
            call(kernel, job, plane, each, 1, column, even, step, min(steps - step, _STEPS_AT_ONCE))
        if even < columns:
            ragged = max(columns - even, load(order + _LANES))
            call(kernel, job, plane, each, 1, column + columns - ragged, ragged, 0, steps)


@routine()
def _run_piece(order: int, piece: int) -> int:
    shape, pieces = order + _JOB + jobs.SHAPE, load(order + _PIECES)
    columns, rows = load(shape), load(shape + load(order + _ROW_AXIS)) if load(order + _ROW_AXIS) else 1
    lines, grains = load(order + _RESULTS) // columns, columns // COLUMN_GRAIN
    line, end, column = 0, lines, 0
    if pieces > lines:
        column = grains * piece // pieces * COLUMN_GRAIN
        columns = (columns if piece + 1 == pieces else grains * (piece + 1) // pieces * COLUMN_GRAIN) - column
    elif pieces > 1:
        line, end = lines * piece // pieces, lines * (piece + 1) // pieces
    take_own_flags()
    while line < end:
        height = min(rows - line % rows, end - line)
        _run_rectangle(order, line // rows, line % rows, height, column, columns)
        line += height
    return take_own_flags()


@routine()
def reduce_tiles(order: int, count: int) -> int:
    """Nonzero if the reduction must be left to NumPy. No axis may be empty."""
    job = order + _JOB
    rows = coalesce(job)
    columns = load(job + jobs.SHAPE)
    nanoseconds = rows * columns * load(order + _COST) >> 4
    pieces = pieces_for(nanoseconds)
    if pieces > 1:
        # Narrow bands of columns are slow to read, so there are only two of them until they can be wide.
        bands = max(columns // _BAND, min(columns // COLUMN_GRAIN, 2))
        pieces = max(1, min(pieces, max(load(order + _RESULTS) // columns // UNROLL, bands)) & -2)
    store(order + _PIECES, pieces)
    return share_work(entry_point(_run_piece), order, pieces, nanoseconds) & load(order + _REPORTED)
