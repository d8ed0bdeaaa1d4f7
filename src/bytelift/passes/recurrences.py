"""Keeps in a register what one iteration stores and the next loads, as in `y[i] += a * y[i - 1]`.

The store stays. Only the wait for it goes, which is longer than most arithmetic takes.
"""

from contextlib import suppress
from functools import partial, reduce

from bytelift.capture.state import Profile
from bytelift.graph import Loop, loop_tree
from bytelift.ir.builder import Builder
from bytelift.ir.nodes import ARRAY_DATA, EVERYTHING, Block, Function, Node, successors_of
from bytelift.ir.ops import OPS, writes
from bytelift.ir.types import I64, OBJECT
from bytelift.library.numpy.values import owners_apart

_MOST_ACCESSES = 24


class _NotPredictable(Exception):
    """The node is more than arithmetic on the loop's variables."""


def carry_stores(function: Function, _: Profile) -> None:
    if not any(node.op == "store" and node.attr == ARRAY_DATA for node in function.nodes()):
        return
    predecessors = function.predecessors()
    for loop in loop_tree(function.entry, successors_of).loops:
        outside = [block for block in predecessors[loop.header] if block not in loop.blocks]
        is_simple = len(loop.blocks) == 2 and loop.header.successors[0] is loop.latches[0] is not loop.header
        if is_simple and len(outside) == 1 and outside[0] is not function.entry:
            _carry(loop, outside[0])


def _at(b: Builder, loop: Loop[Block], variables: dict[Node, Node], node: Node) -> Node:
    """The node, for these values of the loop's variables."""
    if node in variables or node.block not in loop.blocks:
        return variables.get(node) or (b.copy(node, ()) if node.op == "const" else node)
    if node.op == "param" or not OPS[node.op].pure or OPS[node.op].guarded:
        raise _NotPredictable
    return b.copy(node, tuple(_at(b, loop, variables, arg) for arg in node.args))


def _loads_next(loop: Loop[Block], load: Node, store: Node) -> bool:
    b, params = Builder(), loop.header.params
    now = partial(_at, b, loop, dict(zip(params, params, strict=True)))
    following = {}
    for param, arg in zip(params, loop.latches[0].nodes[-1].args, strict=True):
        with suppress(_NotPredictable):
            following[param] = now(arg)
    try:
        return b.add(*map(now, store.args[:2])) is b.add(*(_at(b, loop, following, x) for x in load.args[:2]))
    except _NotPredictable:
        return False


def _carry(loop: Loop[Block], before: Block) -> None:
    body = loop.latches[0].nodes
    stores = [node for node in (*loop.header.nodes, *body) if {ARRAY_DATA, EVERYTHING} & {*writes(node)}]
    loads = [node for node in body if node.op == "load" and node.attr == ARRAY_DATA and node.type.lanes == 1]
    owners = [node.args[-1] for node in stores]
    is_plain = all(node.op == "store" and node in body for node in stores)
    if not is_plain or any(owner.type is not OBJECT or owner.block in loop.blocks for owner in owners):
        return
    for load in loads if len(loads) + len(stores) <= _MOST_ACCESSES else ():
        own = [store for store in stores if store.args[-1] is load.args[-1]]
        if own and own[-1].args[2].type is load.type and body.index(load) < body.index(own[0]):
            between = [
                each for each in stores if not body.index(load) < body.index(each) <= body.index(own[-1])
            ]
            if _loads_next(loop, load, own[-1]):
                with suppress(_NotPredictable):
                    _replace(loop, before, load, own[-1], [each.args[-1] for each in between])


def _is_on_arithmetic(test: Node) -> bool:
    """Such a test of what the loop has loaded says nothing of an address."""
    return test.op == "finite" or (test.op == "xor" and _is_overflow_of_item(test.args[0]))


def _is_overflow_of_item(test: Node) -> bool:
    return test.op.endswith("_overflows") and any(arg.attr == ARRAY_DATA for arg in test.args)


def _replace(loop: Loop[Block], before: Block, load: Node, store: Node, others: list[Node]) -> None:
    """`others` own what is stored between the two. If they overlap after all, the load is still made."""
    header, body, entering, b = loop.header, loop.latches[0], before.nodes[-1], Builder()
    first = partial(_at, b, loop, dict(zip(header.params, entering.args, strict=True)))
    # The first load is made before the loop, if the tests that may protect it hold.
    guards = [node for node in (*header.nodes, *body.nodes[: body.nodes.index(load)]) if node.op == "guard"]
    tests = [
        first(node.args[0]) for node in (header.nodes[-1], *guards) if not _is_on_arithmetic(node.args[0])
    ]
    spare = b.append("scratch", I64, (), 8)
    address = b.select(b.all(*tests), b.add(*map(first, load.args[:2])), spare)
    initial = b.load(load.type, address, 0, ARRAY_DATA, *load.args[2:])
    apart = reduce(
        partial(b.op, "and"), (owners_apart(b, load.args[-1], each) for each in others), b.const(1)
    )
    is_apart = b.op("ne", apart, 0)
    for node in b.entry.nodes:
        node.block = before
    before.nodes[-1:-1] = b.entry.nodes
    carried = header.add_param(load.type)
    entering.args += (initial,)
    body.nodes[-1].args += (store.args[2],)
    # The load's node becomes the choice, so that its users need not change.
    place, b.block = body.nodes.index(load), body
    rest, body.nodes = body.nodes[place:], body.nodes[:place]
    again = carried
    if is_apart.constant != 1:
        address = b.select(is_apart, spare, b.add(*load.args[:2]))
        again = b.append("load", load.type, (address, b.const(0), *load.args[2:]), ARRAY_DATA)
    load.op, load.args, load.attr = "select", (is_apart, carried, again), None
    body.nodes += rest
