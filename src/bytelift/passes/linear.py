"""For passes that put a faster loop in front of a simple counted one, which then finishes the work."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import NamedTuple

from bytelift.graph import Loop, loop_tree
from bytelift.ir.builder import Builder
from bytelift.ir.nodes import ARRAY_DATA, EVERYTHING, Block, Function, Node, successors_of
from bytelift.ir.ops import OPS, reads
from bytelift.ir.types import I64
from bytelift.library.numpy.kernels import repeat
from bytelift.passes.counters import Counter, counter_steps, find_counter


class SimpleLoop(NamedTuple):
    """It has no branch but that of its header, and carries only counters."""

    loop: Loop[Block]
    counter: Counter
    entering: Node
    body: list[Node]


def simple_loops(function: Function) -> Iterator[SimpleLoop]:
    predecessors = function.predecessors()
    for loop in loop_tree(function.entry, successors_of).loops:
        outside = [block for block in predecessors[loop.header] if block not in loop.blocks]
        if len(loop.blocks) != 2 or len(outside) != 1 or loop.latches[0] is loop.header:
            continue
        entering = outside[0].nodes[-1]
        counter = find_counter(loop, entering, lambda node, loop=loop: node.block not in loop.blocks)  # type: ignore[misc]
        if counter and counter_steps(loop) is not None:
            yield SimpleLoop(loop, counter, entering, loop.header.nodes[:-1] + loop.latches[0].nodes[:-1])


class Linear(NamedTuple):
    """The value in the first iteration at hand, and how much it grows from one to the next."""

    first: Node
    step: Node

    @property
    def is_uniform(self) -> bool:
        return bool(self.step.constant == 0)


class Forerunner:
    """The code in front. Wherever something that it requires does not hold, the original loop takes over."""

    def __init__(self, simple: SimpleLoop) -> None:
        self.loop, self.counter, self.entering, self.body = simple
        self.b = Builder()
        self.steps = [self.b.const(step) for step in counter_steps(self.loop) or ()]
        #: The blocks that fall back to the original loop, with the counters there.
        self.fallbacks: dict[Block, list[Node]] = {}
        self.set_counters(list(self.entering.args))

    def set_counters(self, counters: list[Node]) -> None:
        self.counters = counters
        self.linear = dict(zip(self.loop.header.params, map(Linear, counters, self.steps), strict=True))

    def counters_after(self, trips: Node | int) -> list[Node]:
        b = self.b
        return [b.add(n, b.mul(step, trips)) for n, step in zip(self.counters, self.steps, strict=True)]

    def open_rounds(self) -> Block:
        """Start a loop whose every round does several iterations."""
        b, header = self.b, self.b.loop_header(self.b.block)
        b.jump(header, self.counters)
        b.block = header
        self.set_counters([header.add_param(I64) for _ in self.counters])
        return header

    def trips_left(self) -> Node:
        """For a counter that goes up or down by one."""
        b, ends = self.b, (self.linear[self.counter.param].first, self.counter.stop)[:: self.counter.step]
        return b.select(b.op("lt", *ends), b.sub(ends[1], ends[0]), 0)

    def as_linear(self, node: Node) -> Linear | None:
        if node.op == "const":
            # Equal constants of different builders would not be the same node.
            return Linear(self.b.copy(node, ()), self.b.const(0))
        return self.linear.get(node) if node.block in self.loop.blocks else Linear(node, self.b.const(0))

    def follow(self, node: Node) -> bool:
        """Work out the node as a linear function of the counters, if it is one."""
        b, args = self.b, [linear for arg in node.args if (linear := self.as_linear(arg))]
        if len(args) < len(node.args) or not OPS[node.op].pure:
            return False
        varying = [arg for arg in args if not arg.is_uniform]
        if not varying:
            step = b.const(0)
        elif node.type is I64 and node.op in ("add", "sub"):
            step = b.op(node.op, args[0].step, args[1].step)
        elif node.type is I64 and node.op == "mul" and len(varying) == 1:
            step = b.mul(varying[0].step, args[args[0] is varying[0]].first)
        else:
            return False
        self.linear[node] = Linear(b.copy(node, tuple(arg.first for arg in args)), step)
        return True

    def uniform(self, *nodes: Node) -> tuple[Node, ...] | None:
        """Their values, if no iteration changes them."""
        found = tuple(each.first for each in map(self.as_linear, nodes) if each and each.is_uniform)
        return found if len(found) == len(nodes) else None

    def anticipate(self, node: Node) -> bool:
        """Like `follow`, also for lookups and guards that only stay in the loop because it runs kernels."""
        if self.follow(node):
            return True
        if node.op == "guard" and (test := self.uniform(node.args[0])):
            self.require(*test)
        elif reads(node) not in (None, ARRAY_DATA, EVERYTHING) and (args := self.uniform(*node.args)):
            self.linear[node] = Linear(self.b.copy(node, args), self.b.const(0))
        else:
            return False
        return True

    def address(self, node: Node) -> Linear | None:
        """That of a load or a store."""
        base, offset = map(self.as_linear, node.args[:2])
        if base is None or offset is None or base.first.type is not I64:
            return None
        return Linear(self.b.add(base.first, offset.first), self.b.add(base.step, offset.step))

    def require(self, test: Node) -> None:
        if test.constant != 1:
            self.b.block, failed = self.b.branch(test)
            self.fallbacks[failed] = self.counters

    def fall_back(self) -> None:
        self.fallbacks[self.b.block] = self.counters

    def install(self) -> None:
        b, source = self.b, self.entering.block
        assert source
        b.jump(self.loop.header, b.join(list(self.fallbacks), list(self.fallbacks.values())))
        self.entering.args, source.successors = (), (b.entry,)


class Unfit(Exception):
    """The loop is not of the kind that the pass looks for."""


class Rehearsal(Forerunner):
    """It tries the scalar code of many iterations without storing, and then does their other work."""

    def __init__(self, simple: SimpleLoop) -> None:
        super().__init__(simple)
        #: What is done for each iteration by itself.
        self.scalar_code: list[Node] = []
        #: The nodes whose results have been computed beforehand, with the address of the first.
        self.ready: dict[Node, Node] = {}

    def build(self) -> None:
        raise NotImplementedError

    def line(self, node: Node) -> Linear:
        found = self.as_linear(node)
        if found is None:
            raise Unfit
        return found

    def fixed(self, *nodes: Node) -> tuple[Node, ...]:
        found = self.uniform(*nodes)
        if found is None:
            raise Unfit
        return found

    def iteration(self, index: Node, *, is_trial: bool) -> Callable[[Node], Node]:
        """A trial has the guards and no effects, and otherwise it is the other way round.

        Returns a function from the loop's nodes to their values in this iteration.
        """
        b, copies = self.b, dict[Node, Node]()

        def value(node: Node) -> Node:
            line = self.as_linear(node)
            if line is None:
                return copies[node]
            return line.first if line.is_uniform else b.add(line.first, b.mul(line.step, index))

        for node in self.scalar_code:
            if node in self.ready:
                offset = b.mul(index, node.type.lanes * node.type.bits // 8)
                copies[node] = b.load(node.type, self.ready[node], offset, ARRAY_DATA)
            elif node.op == "guard":
                if is_trial:
                    self.require(value(node.args[0]))
            elif not is_trial or reads(node) is not None:
                copies[node] = b.copy(node, tuple(map(value, node.args)))
        return value

    def each_iteration(
        self, trips: Node, finish: Callable[[Callable[[Node], Node], Node], None], *, is_trial: bool
    ) -> None:
        """`finish` is given what `iteration` returns, and the number of the iteration."""

        def body(index: Node) -> list[Node]:
            finish(self.iteration(index, is_trial=is_trial), index)
            return []

        repeat(self.b, trips, 1, [], body)


def rehearse(rehearsal: Rehearsal) -> None:
    """Nothing has been changed if the loop turns out to be unfit."""
    with suppress(Unfit):
        rehearsal.build()
