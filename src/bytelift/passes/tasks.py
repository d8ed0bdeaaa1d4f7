"""Copies a loop into a function of its own that runs a range of its iterations. `library.numpy.rows` calls
it.
"""

from typing import NamedTuple

from bytelift.capture.state import Profile
from bytelift.ir.builder import Builder
from bytelift.ir.exits import Exit
from bytelift.ir.nodes import ARRAY_DATA, EVERYTHING, Block, Function, Node
from bytelift.ir.types import I64, VOID
from bytelift.library.numpy import driver, rows
from bytelift.library.numpy.launches import Launch, is_launch, launch_of, span_of, words_of
from bytelift.library.positions import LONGEST
from bytelift.passes.dead import remove_dead_code
from bytelift.passes.hoist import hoist_invariants
from bytelift.passes.recurrences import carry_stores
from bytelift.passes.selects import convert_ifs
from bytelift.passes.vectors import vectorise_loops


class Window(NamedTuple):
    """When the counter is `n`, the row is `stride` bytes from `sum(origin) + (n + shift) * stride`."""

    origin: tuple[Node, ...]
    shift: int
    stride: Node


class Outline(NamedTuple):
    task: Function
    #: The values from outside the loop, which the task expects at the end of its words.
    inputs: list[Node]
    #: The loop's spills, numbered from 1, each with the offset of its variable in a record.
    spills: list[tuple[Node, int]]
    slots: int


def outline_task(
    blocks: list[Block],
    steps: list[int],
    starts: tuple[Node, ...],
    windows: dict[Node, Window],
    read: list[Node],
) -> Outline:
    """`blocks` is the loop in order, its header first."""
    copier = _Copier(blocks, rows.ARRAYS + rows.ENTRY_SIZE * len(windows) + 8 * len(read))
    task = copier.copy_loop(steps, starts, windows)
    profile = Profile()
    for improve in (hoist_invariants, remove_dead_code, convert_ifs, vectorise_loops, carry_stores):
        improve(task, profile)
    spills = [node for block in blocks for node in block.nodes if node.op == "spill"]
    slots = list(dict.fromkeys(node.attr[:2] for node in spills))
    placed = [(node, 8 * rows.SLOT_WORDS * slots.index(node.attr[:2])) for node in spills]
    _lower(task, placed, set(blocks))
    return Outline(task, copier.inputs, placed, len(slots))


class _Copier:
    def __init__(self, blocks: list[Block], inputs_offset: int) -> None:
        self.blocks, self.inputs_offset = blocks, inputs_offset
        self.b = Builder()
        self.words, _, self.first, self.last, self.failed = (self.b.entry.add_param(I64) for _ in range(5))
        self.inputs: list[Node] = []
        self.copies: dict[Node, Node] = {}

    def word(self, original: Node, offset: int) -> Node:
        """A word of the task's, loaded at its entry."""
        b = self.b
        block, b.block = b.block, b.entry
        node = b.load(original.type, self.words, offset).narrow(original.low, original.high)
        b.block = block
        return node

    def value(self, node: Node) -> Node:
        if node not in self.copies:
            if node.block is None:
                self.copies[node] = self.b.copy(node, ())
            else:
                self.copies[node] = self.word(node, self.inputs_offset + 8 * len(self.inputs))
                self.inputs.append(node)
        return self.copies[node]

    def copy_loop(self, steps: list[int], starts: tuple[Node, ...], windows: dict[Node, Window]) -> Function:
        b, header = self.b, self.blocks[0]
        # Nothing is reused between blocks: the loop has been through that already.
        twins = {block: b.loop_header(b.entry) for block in self.blocks}
        for block in self.blocks[1:]:
            self.copies.update(
                (p, twins[block].add_param(p.type).narrow(p.low, p.high)) for p in block.params
            )
        b.block = twins[header]
        iteration = b.block.add_param(I64).narrow(0, LONGEST)
        body, finished = b.branch(b.op("lt", iteration, self.last), protects=False)
        b.block = finished
        b.append("return", VOID, (b.const(0),))
        b.block = body
        for param, start, step in zip(header.params, starts, steps, strict=True):
            self.copies[param] = b.add(self.value(start), b.mul(iteration, step)).narrow(
                param.low, param.high
            )
        limits = {}
        for number, (array, window) in enumerate(windows.items()):
            entry = rows.ARRAYS + rows.ENTRY_SIZE * number
            origin, shift = (self.word(Node("param", I64), entry + at) for at in (rows.ORIGIN, rows.SHIFT))
            stride = self.value(window.stride)
            limits[array] = b.add(origin, b.mul(iteration, stride)), b.op("smax", stride, 0), shift
        for block in self.blocks:
            b.block = body if block is header else twins[block]
            self.copy_nodes(block, limits)
            end = block.nodes[-1]
            if block is header:
                b.jump(twins[block.successors[0]])
            elif block.successors == (header,):
                b.jump(twins[header], [b.add(iteration, 1)])
            elif end.op == "jump":
                b.jump(twins[block.successors[0]], map(self.value, end.args))
            else:
                source = b.block
                b.append("branch", VOID, (self.value(end.args[0]),), end.attr)
                source.successors = tuple(twins.get(each) or _failure(b) for each in block.successors)
        b.block = b.entry
        b.jump(twins[header], [self.first])
        return Function("task", b.entry)

    def copy_nodes(self, block: Block, limits: dict[Node, tuple[Node, Node, Node]]) -> None:
        b = self.b
        exit_ = next(node.attr for each in self.blocks for node in each.nodes if isinstance(node.attr, Exit))
        leaving = Exit("check", "", exit_.site)
        if block is not self.blocks[0]:
            # It only tells the hoisting pass that guards may move out, if this is a loop's header.
            b.append("anchor", VOID, (), leaving)
        for node in block.nodes[:-1]:
            if node.op == "guard":
                test = self.value(node.args[0])
                b.guard((test,), leaving)
                if node.attr.kind == "quiet":
                    b.guard((b.op("eq", b.load(I64, self.failed, 0, EVERYTHING), 0),), leaving)
                continue
            if is_launch(node):
                self.copies[node] = self.launch(launch_of(node), limits, leaving)
                continue
            args = tuple(map(self.value, node.args))
            if node.attr == ARRAY_DATA and node.args[-1] in limits:
                (start, size, shift), moved = limits[node.args[-1]], args[2] if node.op == "store" else node
                room = b.op("smax", b.sub(size, moved.type.lanes * moved.type.bits // 8 - 1), 0)
                b.guard((b.op("ult", b.add(b.sub(args[0], start), args[1]), room),), leaving)
                args = (b.add(args[0], shift), *args[1:])
            if node.op not in ("anchor", "keep"):
                self.copies[node] = b.copy(node, args).narrow(node.low, node.high)

    def launch(self, launch: Launch, limits: dict[Node, tuple[Node, Node, Node]], leaving: Exit) -> Node:
        b, shape, operands, spans = self.b, tuple(map(self.value, launch.shape)), [], []
        for each in launch.operands:
            copy = each._replace(data=self.value(each.data), strides=tuple(map(self.value, each.strides)))
            if each.owner in limits:
                (start, size, shift), (low, high) = limits[each.owner], span_of(b, shape, copy)
                b.guard((b.all(b.op("le", start, low), b.op("le", high, b.add(start, size))),), leaving)
                spans.append((low, high))
                if each.owner is launch.operands[0].owner and each != launch.operands[0]:
                    b.guard((b.any(b.op("le", high, spans[0][0]), b.op("le", spans[0][1], low)),), leaving)
                copy = copy._replace(data=b.add(copy.data, shift))
            operands.append(copy)
        launch = launch._replace(
            policy=self.value(launch.policy),
            namespace=b.const(0),
            shape=shape,
            operands=tuple(operands),
            scalars=tuple(map(self.value, launch.scalars)),
        )
        return b.call_words(driver.run_unprotected.callee, *words_of(b, launch))


def _failure(b: Builder) -> Block:
    outer, b.block = b.block, b.loop_header(b.entry)
    b.append("return", VOID, (b.const(1),))
    failure, b.block = b.block, outer
    return failure


def _lower(task: Function, spills: list[tuple[Node, int]], loop: set[Block]) -> None:
    """A guard that fails ends the task, and a spill is noted in the record."""
    b, record = Builder(), task.entry.params[1]
    failure = _failure(b)
    for block in task.blocks():
        b.block, nodes, successors, block.nodes = block, block.nodes, block.successors, []
        for node in nodes:
            if node.op == "guard":
                onward, failed = b.branch(node.args[0])
                b.block = failed
                b.jump(failure)
                b.block = onward
            elif node.op == "spill":
                number = next(n for n, (spill, _) in enumerate(spills) if spill.attr is node.attr)
                original, offset = spills[number]
                noted = [new for new, old in zip(node.args, original.args, strict=True) if old.block in loop]
                for position, word in enumerate((b.const(number + 1), *noted)):
                    b.store(record, offset + 8 * position, word, EVERYTHING)
            else:
                node.block = b.block
                b.block.nodes.append(node)
        b.block.successors = successors
