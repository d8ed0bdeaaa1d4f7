"""Computes large temporaries that only kernels read, such as the stages of a stencil, a band at a time.

A chain is a kernel with all those that feed it through such temporaries. They move down to where it runs. A
result that the program can already see is first computed apart, since an error is only known at the end.
"""

import math
from collections import defaultdict
from functools import reduce
from itertools import accumulate

from bytelift.capture.state import Profile
from bytelift.ir.builder import Builder
from bytelift.ir.nodes import ALLOCATOR, Block, Function, Node
from bytelift.ir.ops import writes
from bytelift.library.numpy import abi, chains, jobs
from bytelift.library.numpy.launches import (
    Launch,
    copy_of,
    in_place_of,
    is_allocation,
    is_launch,
    launch_of,
    new_operand,
    reported_by,
    words_of,
)

#: The bytes of a band of all the temporaries, and how many times its rows outnumber those computed twice.
_BAND, _ROWS_PER_OVERLAP = 192 << 10, 4


def tile_chains(function: Function, _: Profile) -> None:
    blocks = [block for block in function.blocks() if sum(map(is_launch, block.nodes)) > 1]
    users: dict[Node, list[Node]] = defaultdict(list)
    for node in function.nodes() if blocks else ():
        for arg in node.args:
            users[arg].append(node)
    for block in blocks:
        for call in [node for node in reversed(block.nodes) if is_launch(node)]:
            if call in block.nodes:
                _Chain(block, call, users).tile()


def _is_large(launch: Launch) -> bool:
    return math.prod(length.hint or 0 for length in launch.shape) * launch.operands[0].size >= jobs.LARGE


class _Chain:
    def __init__(self, block: Block, last: Node, users: dict[Node, list[Node]]) -> None:
        self.block, self.last, self.users = block, last, users
        self.stages = {last: launch_of(last)}
        self.is_fresh = bool(self.stages[last].traits & jobs.FRESH)
        #: The owners of the temporaries, and all that is computed from them.
        self.temporaries: set[Node] = set()
        self.derived: set[Node] = set()

    def check_of(self, call: Node) -> Node:
        """The guard on a call's result."""
        return next(user for test in self.users[call] if test.op in ("eq", "ne") for user in self.users[test])

    def gather(self) -> None:
        """Go back for as long as nothing visible is written, and an error would go back to the same place."""
        nodes, plan = self.block.nodes, self.check_of(self.last).attr.plan
        filled = {self.stages[self.last].operands[0].owner} if self.is_fresh else set()
        for node in reversed(nodes[: nodes.index(self.last)]):
            if is_launch(node) and (launch := launch_of(node)).traits & jobs.FRESH:
                if self.check_of(node).attr.plan is not plan:
                    return
                if filled.isdisjoint(each.owner for each in launch.operands):
                    self.try_stage(node, launch)
                filled.add(launch.operands[0].owner)
            elif set(writes(node)) - {ALLOCATOR}:
                return

    def try_stage(self, call: Node, launch: Launch) -> None:
        target, rows = launch.operands[0], launch.shape[-1]
        owner, extra = target.owner, (rows.hint or 0) - (self.stages[self.last].shape[-1].hint or 0)
        is_whole = (
            is_allocation(owner) and target.data.op == "load" and target.data.args[1].constant == abi.DATA
        )
        if not (is_whole and _is_large(launch) and 0 <= 4 * _ROWS_PER_OVERLAP * extra <= (rows.hint or 0)):
            return
        lengths = [length for length in owner.args[2:] if length.constant != 1]
        reading = [each for stage in self.stages.values() for each in stage.operands if each.owner is owner]
        if (
            sorted(map(id, lengths)) == sorted(map(id, launch.shape))
            and reading
            and all(each.strides[-1] is target.strides[-1] for each in reading)
            and not launch.traits & (jobs.NEEDS_GIL | jobs.MORE_RESULTS)
            and (derived := self.private_uses(owner, call)) is not None
        ):
            self.stages[call] = launch
            self.temporaries.add(owner)
            self.derived |= derived

    def private_uses(self, owner: Node, writer: Node) -> set[Node] | None:
        """What is computed from a temporary, unless that reaches anything but the chain."""
        found, calls = [owner], {writer, *self.stages}
        keeps = {self.block.nodes[self.block.nodes.index(call) + 1] for call in calls}
        for node in found:
            for user in self.users[node]:
                is_data = user.op == "load" and node is owner and user.args[1].constant == abi.DATA
                is_check = user is self.check_of(owner) or user is self.check_of(owner).args[0]
                if user.block is self.block and (is_data or is_check or user.op == "add"):
                    found.append(user)
                elif user not in calls and user not in keeps:
                    return None
        return set(found)

    def tile(self) -> None:
        result = self.stages[self.last]
        is_visible = not self.is_fresh
        if result.traits & jobs.NEEDS_GIL or not _is_large(result):
            return
        self.gather()
        # A visible result needs one temporary after all.
        if (
            len(self.temporaries) <= is_visible
            or sum(len(call.args) for call in self.stages) > jobs.IMAGE_SIZE // 8
        ):
            return
        nodes, b, check = self.block.nodes, Builder(), self.check_of(self.last)
        dropped = set(self.derived)
        for call in self.stages:
            dropped |= {call, nodes[nodes.index(call) + 1], self.check_of(call), self.check_of(call).args[0]}
        place, b.block = nodes.index(self.last), self.block
        self.block.nodes = [node for node in nodes[:place] if node not in dropped]

        def guard(test: Node) -> None:
            b.append("guard", check.type, (test, *check.args[1:]), check.attr)

        stages = [*reversed(self.stages.values())]
        if is_visible:
            apart = new_operand(b, result.operands[0].kind, result.shape, guard)
            kernel = result.kernel._replace(watched=None)
            stages[-1] = result._replace(kernel=kernel, operands=(apart, *result.operands[1:]))
        flags = in_place_of(self.last, b.call_words(chains.run_chain.callee, *self.words(b, stages)))
        owners = (
            each.owner for stage in stages for each in stage.operands if each.owner not in self.temporaries
        )
        b.append("keep", check.type, tuple(dict.fromkeys(owners)))
        guard(b.op("eq", b.op("and", flags, reported_by(b, stages)), 0))
        if is_visible:
            in_place_of(self.last, copy_of(b, result.shape, result.operands[0], stages[-1].operands[0]))
        self.block.nodes += [node for node in nodes[place:] if node not in dropped]

    def offset(self, b: Builder, address: Node) -> Node:
        """From the start of its temporary."""
        if address.op == "load":
            return b.const(0)
        return b.add(*(self.offset(b, arg) if arg in self.derived else arg for arg in address.args))

    def words(self, b: Builder, stages: list[Launch]) -> list[Node | int]:
        rows, zero = stages[-1].shape[-1], b.const(0)
        extras = [b.op("smax", b.sub(stage.shape[-1], rows), 0) for stage in stages]
        pitches = [stage.operands[0].strides[-1] for stage in stages[:-1]]
        band = b.op("sdiv", _BAND, b.op("smax", reduce(b.add, pitches), 1))
        for extra in extras:
            band = b.op("smax", band, b.mul(extra, _ROWS_PER_OVERLAP))
        band = b.op("smax", b.op("smin", band, rows), 1)
        sizes = (b.mul(pitch, b.add(band, extra)) for pitch, extra in zip(pitches, extras, strict=False))
        *starts, area = accumulate((b.op("and", b.add(size, 63), -64) for size in sizes), b.add, initial=zero)
        places = {
            stage.operands[0].owner: place for stage, *place in zip(stages, starts, pitches, strict=False)
        }
        listed: list[Node | int] = []
        addresses: list[Node | int] = []
        image: list[Node] = []
        cost = zero
        for stage, extra in zip(stages, extras, strict=True):
            row = reduce(b.mul, stage.shape[:-1], b.const(1))
            listed += [8 * len(image), row, extra]
            cost = b.add(cost, b.mul(row, stage.cost))
            owners = {each.data: each.owner for each in stage.operands if each.owner in places}
            for word in words_of(b, stage._replace(policy=zero, namespace=zero)):
                if word in owners:
                    addresses += [8 * len(image), *places[owners[word]]]
                image.append(self.offset(b, word) if word in owners else word)
        ends = list(accumulate((8 * len(each) for each in (listed, addresses, image)), initial=chains.HEADER))
        return [
            rows,
            band,
            b.op("ashr", b.mul(cost, rows), 4),
            area,
            0,
            0,
            *ends[1:],
            *listed,
            *addresses,
            *image,
        ]
