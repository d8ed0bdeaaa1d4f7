"""For passes that move kernels which fill new arrays down to a later kernel, to run with it."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from bytelift.ir.builder import Builder
from bytelift.ir.nodes import ALLOCATOR, Block, Function, Node
from bytelift.ir.ops import writes
from bytelift.ir.types import VOID
from bytelift.library.numpy import abi, jobs
from bytelift.library.numpy.launches import Launch, is_allocation, is_launch, launch_of

Users = dict[Node, list[Node]]


def gatherings(function: Function) -> Iterator["Gathering"]:
    """One for each kernel that follows another in its block, the last first, unless it has been moved.

    The copies that passes have added cannot fail, so they have no guard by which others could leave.
    """
    blocks = [block for block in function.blocks() if sum(map(is_launch, block.nodes)) > 1]
    users: Users = defaultdict(list)
    for node in function.nodes() if blocks else ():
        for arg in node.args:
            users[arg].append(node)
    for block in blocks:
        for call in [node for node in block.nodes if is_launch(node)][:0:-1]:
            if users[call] and call in block.nodes:
                yield Gathering(block, call, users)


def fills_new_arrays(launch: Launch) -> bool:
    """Whether each of its targets is all of an array that has just been allocated."""
    return bool(launch.traits & jobs.FRESH) and all(
        is_allocation(each.owner)
        and each.data.op == "load"
        and each.data.args[1].constant == abi.DATA
        and Counter(length for length in each.owner.args[2:] if length.constant != 1) == Counter(launch.shape)
        for each in launch.targets
    )


class Gathering:
    """A kernel, and the earlier ones that are to join it."""

    def __init__(self, block: Block, last: Node, users: Users) -> None:
        self.block, self.last, self.users = block, last, users
        self.result = launch_of(last)
        #: The latest first.
        self.members = {last: self.result}
        #: The owners of the arrays that only the members use, and all that is computed from those.
        self.private: set[Node] = set()
        self.derived: set[Node] = set()

    def _check_of(self, call: Node) -> Node:
        """The guard on a call's result."""
        return next(user for test in self.users[call] if test.op in ("eq", "ne") for user in self.users[test])

    def _keep_of(self, call: Node) -> Node:
        return self.block.nodes[self.block.nodes.index(call) + 1]

    def candidates(self) -> Iterator[tuple[Node, Launch]]:
        """Back for as long as nothing visible is written, and an error would go back to the same place."""
        nodes, plan = self.block.nodes, self._check_of(self.last).attr.plan
        filled = {each.owner for each in self.result.targets if self.result.traits & jobs.FRESH}
        for node in reversed(nodes[: nodes.index(self.last)]):
            if is_launch(node) and (launch := launch_of(node)).traits & jobs.FRESH:
                if not self.users[node] or self._check_of(node).attr.plan is not plan:
                    return
                is_movable = fills_new_arrays(launch) and not launch.traits & jobs.MORE_RESULTS
                if is_movable and filled.isdisjoint(each.owner for each in launch.operands):
                    yield node, launch
                filled |= {
                    each.owner
                    for each in (launch.operands if launch.traits & jobs.MORE_RESULTS else launch.targets)
                }
            elif set(writes(node)) - {ALLOCATOR}:
                return

    def uses(self, owner: Node, writer: Node) -> tuple[set[Node], set[Node]]:
        """A new array with its check and its addresses; and their users other than the writer and members."""
        found, others, check = [owner], set(), self._check_of(owner)
        allowed = {node for call in (writer, *self.members) for node in (call, self._keep_of(call))}
        for node in found:
            for user in self.users[node]:
                is_data = user.op == "load" and node is owner and user.args[1].constant == abi.DATA
                if user.block is self.block and (
                    is_data or user in (check, check.args[0]) or user.op == "add"
                ):
                    found.append(user)
                elif user not in allowed:
                    others.add(user)
        return set(found), others

    def come_too_soon(self, users: set[Node], writer: Node) -> bool:
        nodes = self.block.nodes
        return not users.isdisjoint(nodes[nodes.index(writer) : nodes.index(self.last)])

    def make_private(self, owner: Node, derived: Iterable[Node]) -> None:
        self.private.add(owner)
        self.derived.update(derived)

    @contextmanager
    def replacing(self) -> Iterator[Builder]:
        """Build in place of the last member, and drop all of them and their private arrays."""
        nodes, b, dropped = self.block.nodes, Builder(), set(self.derived)
        for call in self.members:
            dropped |= {call, self._keep_of(call), self._check_of(call), self._check_of(call).args[0]}
        place, b.block = nodes.index(self.last), self.block
        self.block.nodes = [node for node in nodes[:place] if node not in dropped]
        yield b
        self.block.nodes += [node for node in nodes[place:] if node not in dropped]

    def guard(self, b: Builder, test: Node) -> None:
        """It leaves as the members would have."""
        check = self._check_of(self.last)
        b.append("guard", VOID, (test, *check.args[1:]), check.attr)
