"""Has products of one large matrix with several vectors read that matrix only once.

That goes for one vector from each side, and for the vectors of a loop's iterations. The calls stay where they
are, and copy a result if they are told that it is ready.
"""

from collections.abc import Iterable
from functools import partial, reduce
from typing import NamedTuple

import numpy as np

from bytelift.capture.state import Profile
from bytelift.graph import Loop, dominators, loop_tree
from bytelift.ir.builder import Builder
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


def _builder_before(node: Node) -> tuple[Builder, list[Node]]:
    """It appends to the node's block, to which the nodes that are returned must then be added."""
    b, block = Builder(), node.block
    assert block
    place, b.block = block.nodes.index(node), block
    rest, block.nodes = block.nodes[place:], block.nodes[:place]
    return b, rest


def _tell_ready(call: Node, address: Node) -> None:
    call.args = (*call.args[: driver.READY // 8], address, *call.args[driver.READY // 8 + 1 :])


def share_matrices(function: Function, _: Profile) -> None:
    products = [product for node in function.nodes() if (product := _with_vector(node))]
    for first in list(products):
        for second in products[products.index(first) + 1 :] if first in products else ():
            if _share_pass(first, second):
                products = [each for each in products if each not in (first, second)]
                break
    batched = [
        each
        for each in products
        if each.hinted_bytes >= _WORTH_BATCHING and each.form.kind in lookahead.KINDS
    ]
    for loop in loop_tree(function.entry, successors_of).loops if batched else ():
        before = dominators(function.entry, successors_of).idom[loop.header]
        for product in batched if before and before is not function.entry and not loop.irreducible else ():
            if before and product.call.block in loop.own_blocks:
                _look_ahead(product, loop, before)


def _look_ahead(product: _Product, loop: Loop[Block], before: Block) -> None:
    written = _written_by(
        node for block in loop.blocks for node in block.nodes if node.attr is not lookahead.look_ahead.callee
    )
    if written is None or product.vector.block not in loop.blocks:
        return
    older = [owner for owner in written if not (owner.block in loop.blocks and is_allocation(owner))]
    if any(owner.block in loop.blocks for owner in (*older, product.matrix_owner, product.vector_owner)):
        return
    b, rest = _builder_before(before.nodes[-1])
    state, is_unchanged = b.append("scratch", I64, (), lookahead.STATE_SIZE), _all_apart(b, older, product)
    b.store(state, 0, b.select(is_unchanged, 0, -1), "look-ahead")
    b.store(state, 8, b.const(0), "look-ahead")
    space = b.call_words(make_array.callee, b.object(np.dtype(np.uint8)), 0, lookahead.SPACE)
    before.nodes += rest
    b, rest = _builder_before(product.call)
    kind = product.form.kind
    matmul = b.symbol(abi.inner_loop(np.matmul, (kind,) * 3).info)
    _tell_ready(
        product.call,
        b.call_words(lookahead.look_ahead.callee, state, space, matmul, facts(kind).size, *product[2:]),
    )
    b.block.nodes += [*rest[:2], _keep(b.block, space), *rest[2:]]


def _keep(block: Block, *owners: Node) -> Node:
    node = Node("keep", VOID, owners)
    node.block = block
    return node


def _share_pass(first: _Product, second: _Product) -> bool:
    """Do both before the first. The second may never be reached, and its guards have not yet been passed."""
    block = first.call.block
    lines = first.matrix, first.lines, first.distance, first.length, first.stride
    if block is None or second.call.block is not block or first.hinted_bytes < _LARGE:
        return False
    if (second.matrix, second.length, second.stride, second.lines, second.distance) != lines:
        return False
    start, end = (block.nodes.index(each.call) for each in (first, second))
    written, later = _written_by(block.nodes[start + 1 : end]), set(block.nodes[start:])
    # Each block of rows gets its dot products first, so only those can feed the other product.
    is_fed = first.form.scheme == DOTS and second.vector is first.call.args[OUT // 8]
    if second.form[:2] != (DOTS + ROWS - first.form.scheme, first.form.kind) or written is None:
        return False
    if second.vector_owner is kept_by(first.call)[2] and not (
        is_fed and second.vector_stride.constant == facts(first.form.kind).size
    ):
        return False
    if not later.isdisjoint((second.vector_owner, second.vector, second.vector_stride)):
        return False
    b, rest = _builder_before(first.call)
    kind, size = first.form.kind, facts(first.form.kind).size
    spare = b.call_words(make_array.callee, b.object(facts(kind).dtype), 0, second.lines)
    reach = b.mul(b.sub(first.lines, 1), second.vector_stride)
    is_inside = b.call(objects.lies_within.callee, second.vector_owner, second.vector, reach, 0, size)
    data = b.mul(b.call(sweeps.data_of.callee, spare), is_inside)
    dots, rows = (first, second) if first.form.scheme == DOTS else (second, first)
    own = first.call.args[OUT // 8]
    # The second's bets on strides have not been checked either.
    known = first.form.strides[first.form.scheme == ROWS]
    vector_stride = dots.form.strides[1] if dots is first else second.vector_stride.constant
    forms = (
        Form(DOTS, kind, (known, vector_stride), lengths=(1, None, None, 1)),
        Form(ROWS, kind, (None, known), lengths=(1, 1, None, None), accumulates=True),
    )
    height, width, pitch, step = dots.lines, dots.length, dots.distance, dots.stride
    words = (
        *kernels.dots_job(
            size,
            (first.matrix, pitch, step),
            (dots.vector, dots.vector_stride),
            height,
            width,
            own if dots is first else data,
        ),
        *kernels.rows_job(
            size,
            (first.matrix, step, pitch),
            (rows.vector, rows.vector_stride),
            width,
            height,
            data if dots is first else own,
        ),
        *(b.address_of(callee) for callee in (*map(kernels.kernel, forms), kernels.collector(kind))),
        *(size, sum(form.cost for form in forms), 0),
    )
    status = in_place_of(first.call, b.call_words(sweeps.multiply_both.callee, *words))
    _tell_ready(first.call, b.select(b.op("eq", status, 0), own, 0))
    b.block.nodes += [*rest[:2], _keep(block, second.vector_owner), *rest[2:]]
    b, rest = _builder_before(second.call)
    _tell_ready(second.call, b.select(b.all(b.op("eq", status, 0), _all_apart(b, written, second)), data, 0))
    b.block.nodes += [*rest[:2], _keep(block, spare), *rest[2:]]
    return True
