"""Turns a loop of array statements inside out, if no element depends on those at other positions.

That holds for a recurrence along one axis, as in `y[:, j] = x[:, j] + a * y[:, j - 1]`, and for the time
steps of independent systems. Each tile of elements then goes through many iterations while it is in the
cache, on any thread. The statements become one kernel, so temporaries stay in registers.

A round first rehearses the scalar code and notes the words that vary. It saves what the statements will
overwrite, so that after a floating-point error the original loop can do it all again. A round leaves the
variables of its temporaries unbound. The original loop always gets the last iteration, which binds them.
"""

import math
from collections.abc import Callable
from functools import reduce
from typing import NamedTuple

from bytelift.capture.state import Profile
from bytelift.ir.exits import flatten
from bytelift.ir.nodes import ARRAY_DATA, EVERYTHING, FROZEN, Function, Node
from bytelift.ir.ops import reads
from bytelift.ir.types import I64, OBJECT, VOID
from bytelift.library.numpy import jobs, planes
from bytelift.library.numpy.dtypes import facts
from bytelift.library.numpy.launches import (
    Launch,
    Operand,
    copy_of,
    in_place_of,
    is_allocation,
    is_launch,
    launch_of,
    new_operand,
    reported_by,
    words_of,
)
from bytelift.library.numpy.values import owners_apart
from bytelift.passes.fusing import MOST_OPERANDS, MOST_STEPS, fused
from bytelift.passes.linear import Linear, Rehearsal, SimpleLoop, Unfit, rehearse, simple_loops

#: The iterations of a round: at least and at most, and what it may take in nanoseconds and in saved bytes.
_FEWEST, _MOST, _LONGEST_ROUND, _MOST_SAVED = 8, 128, 20_000_000, 32 << 20
#: The elements of a tile and the most lanes of a kernel, if each element lies in a cache line of its own,
#: and if they are adjacent.
_SPARSE, _DENSE = (64, 4), (1024, 64)
#: The elements times the iterations of the call being captured, from which the code is worth its compiling.
_WORTH_COMPILING = 20_000


class _View(NamedTuple):
    """An operand that the program can see."""

    kind: type
    owner: Node
    data: Linear
    strides: tuple[Node, ...]


def tile_planes(function: Function, _: Profile) -> None:
    if any(map(is_launch, function.nodes())):
        for simple in list(simple_loops(function)):
            if abs(simple.counter.step) == 1 and any(map(is_launch, simple.body)):
                rehearse(_Tiler(simple))


class _Tiler(Rehearsal):
    def __init__(self, simple: SimpleLoop) -> None:
        super().__init__(simple)
        self.launches = [launch_of(node) for node in self.body if is_launch(node)]
        #: By owner, the arrays that the loop allocates, as they are first written.
        self.temporaries: dict[Node, Operand] = {}
        self.written: dict[_View, None] = {}
        self.read: dict[_View, None] = {}
        self.visible: set[Operand] = set()
        self.spills: list[Node] = []

    def build(self) -> None:
        b, header = self.b, self.open_rounds()
        self.require(b.op("lt", _FEWEST, self.trips_left()))
        self.classify()
        self.shape = self.fixed(*self.launches[0].shape)
        self.total = reduce(b.mul, self.shape)
        for launch in self.launches:
            self.note_operands(launch)
        self.is_sparse = any(
            view.data.step.constant and view.strides[0].op != "const" for view in self.written
        )
        self.require_gain()
        self.require_fusible()
        cost = b.op("ashr", b.mul(self.total, sum(launch.cost for launch in self.launches)), 4)
        moving = sum(facts(view.kind).size for view in self.written if not view.data.is_uniform)
        most = b.op("sdiv", _LONGEST_ROUND, b.op("smax", cost, 1))
        most = b.op("smin", most, b.op("sdiv", _MOST_SAVED, b.op("smax", b.mul(self.total, moving), 1)))
        most = b.op("smin", b.op("smax", most, _FEWEST), _MOST)
        self.trips = b.op("smin", b.sub(self.trips_left(), 1), most)
        self.require(
            b.all(*(self.is_independent(w, v) for w in self.written for v in self.read | self.written))
        )
        words = self.words(b.mul(cost, self.trips))
        value_at_end = self.iteration(b.sub(self.trips, 1), is_trial=True)
        saved = [self.save(view) for view in self.written]
        flags = in_place_of(
            next(filter(is_launch, self.body)), b.call_words(planes.run_planes.callee, *words)
        )
        b.append("keep", VOID, tuple(view.owner for view in self.read | self.written))
        b.block, failed = b.branch(b.op("eq", b.op("and", flags, reported_by(b, self.launches)), 0))
        for spill in self.spills:
            b.copy(spill, tuple(map(value_at_end, spill.args)))
        b.jump(header, self.counters_after(self.trips))
        b.block = failed
        for shape, copy, original in saved:
            copy_of(b, shape, original, copy)
        self.fall_back()
        self.install()

    def classify(self) -> None:
        """What depends on the statements or on their temporaries is left out. It can only be bookkeeping."""
        left_out: set[Node] = set()
        for node in self.body:
            inputs = node.args[:1] if node.op == "guard" else node.args
            if is_launch(node) or is_allocation(node):
                left_out.add(node)
            elif not left_out.isdisjoint(inputs):
                is_status = node.op == "guard" and any(x.op == "call_words" for x in inputs[0].args[:1])
                if not (is_status or node.op in ("spill", "keep") or reads(node) == FROZEN):
                    raise Unfit
                left_out.add(node)
                if node.op == "spill":
                    plan, null = flatten(self.b.const(0, OBJECT))
                    self.spills.append(Node("spill", VOID, null, node.attr._replace(plan=plan)))
            elif node.op == "spill":
                self.spills.append(node)
            elif node.op != "keep" and not self.anticipate(node):
                may_read_results = node.op != "load" and reads(node) == EVERYTHING
                if may_read_results or (node.op != "guard" and reads(node) is None):
                    raise Unfit
                self.scalar_code.append(node)
        self.left_out = left_out

    def note_operands(self, launch: Launch) -> None:
        b = self.b
        if launch.traits & (jobs.NEEDS_GIL | jobs.MORE_RESULTS) or len(launch.shape) != len(self.shape):
            raise Unfit
        self.require(b.all(*map(b.op, ["eq"] * len(self.shape), self.fixed(*launch.shape), self.shape)))
        targets = launch.targets
        for each in reversed(launch.operands):
            is_target = any(each is target for target in targets)
            if each.owner not in self.left_out:
                (self.written if is_target else self.read)[self.view(each)] = None
                self.visible.add(each)
            elif is_target and is_allocation(each.owner):
                self.temporaries.setdefault(each.owner, each)
            if each.owner in self.left_out and self.temporaries.get(each.owner) != each:
                raise Unfit

    def view(self, operand: Operand) -> _View:
        (owner,) = self.fixed(operand.owner)
        return _View(operand.kind, owner, self.line(operand.data), self.fixed(*operand.strides))

    def require_fusible(self) -> None:
        """In one kernel, what a statement writes only reaches later ones as the very same operand."""
        steps = [step for launch in self.launches for step in launch.kernel.steps]
        if len(steps) > MOST_STEPS or not len(self.read | self.written) == len(self.visible) <= MOST_OPERANDS:
            raise Unfit
        for written in self.written:
            for other in (each for each in self.read | self.written if each.owner is written.owner):
                if other.data.step is not written.data.step:
                    raise Unfit
                if other != written:
                    self.require(self.b.op("ne", other.data.first, written.data.first))
            if any(step.op == "borrow" for step in steps):
                self.require(self.b.op("lt", 0, written.strides[0]))

    def require_gain(self) -> None:
        elements = math.prod(length.hint or 0 for length in self.shape)
        trips = abs((self.counter.stop.hint or 0) - (self.counter.start.hint or 0))
        stays = all(view.data.is_uniform for view in self.written)
        fewest = 2 * (planes.FEWEST if self.is_sparse else _DENSE[0])
        if not (self.written and (self.is_sparse or stays)) or elements < fewest:
            raise Unfit
        if trips <= _FEWEST or elements * trips < _WORTH_COMPILING:
            raise Unfit
        self.require(self.b.op("le", fewest, self.total))

    def is_independent(self, written: _View, other: _View) -> Node:
        """Whether they can only meet at the same position, in whichever iterations."""
        b, size = self.b, facts(written.kind).size
        if written.owner is not other.owner:
            return b.op("ne", owners_apart(b, written.owner, other.owner), 0)
        distance, step = b.sub(written.data.first, other.data.first), written.data.step
        stays = written.data.is_uniform and other.data.is_uniform
        if (written.kind, written.strides) != (other.kind, other.strides) or (stays and written != other):
            raise Unfit
        if stays:
            return b.truth(True)

        def magnitude(x: Node) -> Node:
            return b.op("smax", x, b.sub(0, x))

        # The least distance between two positions, and the greatest.
        gap, span = magnitude(written.strides[0]), b.const(0)
        for length, stride in zip(self.shape, map(magnitude, written.strides), strict=True):
            gap, span = b.op("smin", gap, b.sub(stride, span)), b.add(span, b.mul(stride, b.sub(length, 1)))
        own, its = (b.mul(view.data.step, b.sub(self.trips, 1)) for view in (written, other))
        above = b.add(distance, b.sub(b.op("smax", own, 0), b.op("smin", its, 0)))
        below = b.add(distance, b.sub(b.op("smin", own, 0), b.op("smax", its, 0)))
        within_gaps = b.op("le", b.add(b.op("smax", magnitude(above), magnitude(below)), size), gap)
        is_aligned = b.op("eq", b.op("and", b.op("or", distance, step), size - 1), 0)
        if step is not other.data.step or step.op == "const":
            return b.all(within_gaps, is_aligned)
        is_whole = b.op("eq", b.op("srem", distance, b.op("smax", magnitude(step), 1)), 0)
        beyond_span = b.all(b.op("le", b.add(span, size), magnitude(step)), is_whole)
        return b.all(b.any(within_gaps, beyond_span), is_aligned)

    def words(self, nanoseconds: Node) -> list[Node | int]:
        """Also rehearse, for one more iteration than will be run."""
        b, zero = self.b, self.b.const(0)
        launch, varying, job, columns = (
            fused(b, self.launches, set(self.temporaries)),
            [],
            [],
            dict[Node, int](),
        )
        kernel = launch.kernel._replace(narrow=1, is_crosswise=False)
        for place, word in enumerate(
            words_of(b, launch._replace(kernel=kernel, policy=zero, namespace=zero))
        ):
            if word in self.left_out:
                raise Unfit
            if not (fixed := self.uniform(word)):
                varying += [8 * place, columns.setdefault(word, 8 * len(columns))]
            job.append(fixed[0] if fixed else zero)
        if 8 * len(columns) > planes.ROW_SIZE:
            raise Unfit
        table, start = self.rehearse_into_table(columns), planes.HEADER + 8 * len(varying)
        header = self.trips, self.total, *(_SPARSE if self.is_sparse else _DENSE), nanoseconds, table, 0
        return [*header, start, start + 8 * len(job), *varying, *job]

    def rehearse_into_table(self, columns: dict[Node, int]) -> Node:
        b = self.b
        for load in (node for node in self.scalar_code if reads(node) == ARRAY_DATA):
            if load.op != "load" or len(load.args) < 3:
                raise Unfit
            for view in self.written:
                self.require(b.op("ne", owners_apart(b, view.owner, *self.fixed(load.args[2])), 0))
        table = b.append("scratch", I64, (), planes.ROW_SIZE * (_MOST + 1))

        def note(value: Callable[[Node], Node], index: Node) -> None:
            for word, column in columns.items():
                b.store(table, b.add(b.mul(index, planes.ROW_SIZE), column), value(word), EVERYTHING)

        self.each_iteration(b.add(self.trips, 1), note, is_trial=True)
        return table

    def save(self, view: _View) -> tuple[tuple[Node, ...], Operand, Operand]:
        """Copy all that a round will write of it. Gives the shape, the copy and the original."""
        b, (first, step) = self.b, view.data
        axes = list(zip(self.shape, view.strides, strict=True))
        if step.constant:
            first = b.add(first, b.mul(min(step.attr, 0), b.sub(self.trips, 1)))
            axes.insert(0, (self.trips, b.const(abs(step.attr))))
        elif not view.data.is_uniform:
            axes.append((self.trips, step))
        shape, strides = zip(*axes, strict=True)
        copy, original = (
            new_operand(b, view.kind, shape, self.require),
            Operand(view.kind, view.owner, first, strides),
        )
        copy_of(b, shape, copy, original)
        return shape, copy, original
