"""Has products of one large matrix with several vectors read that matrix only once.

That goes for one vector from each side, and for the vectors of a loop's iterations. The calls stay where they
are, and copy a result if they are told that it is ready.
"""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import partial, reduce
from typing import NamedTuple

import numpy as np

from bytelift.capture.state import Profile
from bytelift.graph import Loop, dominators, loop_tree
from bytelift.ir.builder import Builder, Operand
from bytelift.ir.nodes import ARRAY_DATA, EVERYTHING, Block, Function, Node, successors_of
from bytelift.ir.ops import writes
from bytelift.ir.types import I64, OBJECT, VOID
from bytelift.library.numpy import abi, objects
from bytelift.library.numpy.algebra import driver, kernels, lookahead, sweeps
from bytelift.library.numpy.algebra.kernels import (
    A_K,
    A_M,
    B_K,
    B_N,
    DOTS,
    OUT,
    ROWS,
    A,
    B,
    Form,
    K,
    M,
    N,
)
from bytelift.library.numpy.allocation import make_array
from bytelift.library.numpy.dtypes import facts
from bytelift.library.numpy.launches import in_place_of, is_allocation, is_launch, kept_by
from bytelift.library.numpy.values import owners_apart

#: The bytes from which a matrix is slow to read again, and from which BLAS is worth calling for a batch.
_LARGE, _WORTH_BATCHING = 1 << 20, 128 << 10
_STATE = "look-ahead"


class _Product(NamedTuple):
    """A matrix has `lines`, a `distance` apart, each of which is multiplied by the vector."""

    call: Node
    form: Form
    matrix_owner: Node
    vector_owner: Node
    matrix: Node
    lines: Node
    vector: Node
    distance: Node
    length: Node
    stride: Node
    vector_stride: Node

    @property
    def out(self) -> Node:
        return self.call.args[OUT // 8]

    @property
    def hinted_bytes(self) -> int:
        return (self.lines.hint or 0) * (self.length.hint or 0) * facts(self.form.kind).size


def _is_product(node: Node) -> bool:
    return node.op == "call_words" and node.attr is driver.multiply.callee


def _with_vector(call: Node) -> _Product | None:
    if not _is_product(call) or call.args[driver.AXES // 8].constant != 0:
        return None
    form, (left, right, _) = call.args[driver.KERNEL // 8].attr.form, kept_by(call)
    if form.lengths[0] != 1 or form.conjugate:
        return None
    if form.scheme == DOTS and form.lengths[3] == 1:
        return _Product(call, form, left, right, *(call.args[at // 8] for at in (A, M, B, A_M, K, A_K, B_K)))
    if form.scheme == ROWS:
        return _Product(call, form, right, left, *(call.args[at // 8] for at in (B, N, A, B_N, K, B_K, A_K)))
    return None


def _written_by(nodes: Iterable[Node]) -> list[Node] | None:
    """The owners of the arrays that they write, if that is known."""
    owners = []
    for node in nodes:
        if is_launch(node) or _is_product(node):
            owners.append(kept_by(node)[0 if is_launch(node) else 2])
        elif node.op == "store" and node.attr == ARRAY_DATA and node.args[-1].type is OBJECT:
            owners.append(node.args[-1])
        elif {ARRAY_DATA, EVERYTHING} & set(writes(node)):
            return None
    return list(dict.fromkeys(owners))


def _all_apart(b: Builder, written: list[Node], product: _Product) -> Node:
    tests = (owners_apart(b, x, y) for x in written for y in (product.matrix_owner, product.vector_owner))
    return b.op("ne", reduce(partial(b.op, "and"), tests, b.const(1)), 0)


@contextmanager
def _inserting(block: Block | None, place: Node, *, after: int = 0) -> Iterator[Builder]:
    """Build in front of a node, or of the one so many further on."""
    assert block
    b, index = Builder(), block.nodes.index(place) + after
    b.block, rest, block.nodes = block, block.nodes[index:], block.nodes[:index]
    yield b
    block.nodes += rest


def _tell_ready(call: Node, address: Node, owner: Node) -> None:
    """The owner is kept alive after the call, and after the node that does so for its operands."""
    call.args = (*call.args[: driver.READY // 8], address, *call.args[driver.READY // 8 + 1 :])
    with _inserting(call.block, call, after=2) as b:
        b.append("keep", VOID, (owner,))


def share_matrices(function: Function, _: Profile) -> None:
    waiting = [product for node in function.nodes() if (product := _with_vector(node))]
    single = []
    while waiting:
        first = waiting.pop(0)
        if second := next((each for each in waiting if _can_share_pass(first, each)), None):
            waiting.remove(second)
            _share_pass(first, second)
        elif first.hinted_bytes >= _WORTH_BATCHING and first.form.kind in lookahead.KINDS:
            single.append(first)
    for loop in loop_tree(function.entry, successors_of).loops if single else ():
        before = dominators(function.entry, successors_of).idom[loop.header]
        if before and before is not function.entry and not loop.irreducible:
            for product in (each for each in single if each.call.block in loop.own_blocks):
                _look_ahead(product, loop, before)


def _look_ahead(product: _Product, loop: Loop[Block], before: Block) -> None:
    callee, kind = lookahead.look_ahead.callee, product.form.kind
    written = _written_by(node for block in loop.blocks for node in block.nodes if node.attr is not callee)
    if written is None or product.vector.block not in loop.blocks:
        return
    older = [owner for owner in written if not (owner.block in loop.blocks and is_allocation(owner))]
    if any(owner.block in loop.blocks for owner in (*older, product.matrix_owner, product.vector_owner)):
        return
    with _inserting(before, before.nodes[-1]) as b:
        state = b.append("scratch", I64, (), lookahead.STATE_SIZE)
        b.store(state, lookahead.BATCH, b.select(_all_apart(b, older, product), 0, -1), _STATE)
        b.store(state, lookahead.LEFT, b.const(0), _STATE)
        space = b.call_words(make_array.callee, b.object(np.dtype(np.uint8)), 0, lookahead.SPACE)
    with _inserting(product.call.block, product.call) as b:
        matmul = b.symbol(abi.inner_loop(np.matmul, (kind,) * 3).info)
        ready = b.call_words(callee, state, space, matmul, facts(kind).size, *product[2:])
    _tell_ready(product.call, ready, space)


def _between(first: _Product, second: _Product) -> list[Node]:
    assert first.call.block
    nodes = first.call.block.nodes
    return nodes[nodes.index(first.call) + 1 : nodes.index(second.call)]


def _can_share_pass(first: _Product, second: _Product) -> bool:
    """Whether the second has the same matrix from the other side, and a vector that is there in time."""
    own = first.call.block, first.matrix, first.lines, first.distance, first.length, first.stride
    turned = second.call.block, second.matrix, second.length, second.stride, second.lines, second.distance
    if own != turned or first.form.scheme == second.form.scheme or first.form.kind is not second.form.kind:
        return False
    between = _between(first, second)
    if first.hinted_bytes < _LARGE or _written_by(between) is None:
        return False
    if second.vector_owner is kept_by(first.call)[2]:
        # Each block of rows gets its dot products first, so only those can feed the other product.
        is_whole = second.vector is first.out and second.vector_stride.constant == facts(first.form.kind).size
        return is_whole and first.form.scheme == DOTS
    return {second.vector_owner, second.vector, second.vector_stride}.isdisjoint(between)


def _share_pass(first: _Product, second: _Product) -> None:
    """Do both before the first. The second may never be reached, and its guards have not yet been passed."""
    kind, size = first.form.kind, facts(first.form.kind).size
    written = _written_by(_between(first, second)) or []
    with _inserting(first.call.block, first.call) as b:
        spare = b.call_words(make_array.callee, b.object(facts(kind).dtype), 0, second.lines)
        reach = b.mul(b.sub(first.lines, 1), second.vector_stride)
        is_inside = b.call(objects.lies_within.callee, second.vector_owner, second.vector, reach, 0, size)
        data = b.mul(b.call(sweeps.data_of.callee, spare), is_inside)
        words = _words_for_both(b, first, second, data)
        is_done = b.op("eq", in_place_of(first.call, b.call_words(sweeps.multiply_both.callee, *words)), 0)
        ready = b.select(is_done, first.out, 0)
    _tell_ready(first.call, ready, second.vector_owner)
    with _inserting(second.call.block, second.call) as b:
        ready = b.select(b.all(is_done, _all_apart(b, written, second)), data, 0)
    _tell_ready(second.call, ready, spare)


def _words_for_both(b: Builder, first: _Product, second: _Product, spare: Node) -> list[Operand]:
    kind, size, is_turned = first.form.kind, facts(first.form.kind).size, first.form.scheme == ROWS
    both = (first, first.out), (second, spare)
    words: list[Operand] = []
    for job, (each, out) in zip(
        (kernels.dots_job, kernels.rows_job), both[::-1] if is_turned else both, strict=True
    ):
        lines, vector = (each.matrix, each.distance, each.stride), (each.vector, each.vector_stride)
        words += job(size, lines, vector, each.lines, each.length, out)
    # Only the first's bets on strides have been checked.
    along = first.form.strides[is_turned]
    step = second.vector_stride.constant if is_turned else first.form.strides[1]
    forms = (
        Form(DOTS, kind, (along, step), lengths=(1, None, None, 1)),
        Form(ROWS, kind, (None, along), lengths=(1, 1, None, None), accumulates=True),
    )
    callees = (*map(kernels.kernel, forms), kernels.collector(kind))
    return [*words, *map(b.address_of, callees), size, sum(form.cost for form in forms), 0]
