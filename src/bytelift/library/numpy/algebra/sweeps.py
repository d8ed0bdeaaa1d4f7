"""Multiplies a large matrix by one vector from the right and by another from the left, reading it only once.

The first product is built as usual, with room for a second result. If the second product comes before its
operands have changed, and its vector was already there or is the first's result, the first call is rewritten
to do both. That only adds work to the call, so it is sound whether or not the second product is then reached.
"""

from collections.abc import Hashable
from typing import NamedTuple

from bytelift.capture.context import Capture
from bytelift.ir.intrinsics import c_word, call, entry_point, load, scratch, store
from bytelift.ir.nodes import ARRAY_DATA, EVERYTHING, Node
from bytelift.ir.ops import writes
from bytelift.ir.routines import routine
from bytelift.ir.types import VOID
from bytelift.library.numpy.algebra import kernels
from bytelift.library.numpy.algebra.driver import MOST_PARTIALS, NOT_FINITE
from bytelift.library.numpy.algebra.gufuncs import keep_alive, loop_arguments
from bytelift.library.numpy.algebra.kernels import (
    A_K,
    A_M,
    DOTS,
    HEIGHT,
    JOB_SIZE,
    OUT,
    OUT_M,
    ROWS,
    UNKNOWN_LENGTHS,
    A,
    B,
    Form,
    K,
    M,
)
from bytelift.library.numpy.algebra.problems import Problem
from bytelift.library.numpy.dtypes import facts
from bytelift.library.numpy.scalars import FAILED
from bytelift.library.numpy.values import Array, allocate, spans_apart
from bytelift.library.workers import share_work

#: The words: a job for DOTS, one for ROWS, and these. `_GIVEN` is the length of the second vector.
_ROWS_JOB = JOB_SIZE
_DOTS_KERNEL, _ROWS_KERNEL, _COLLECTOR, _ITEM_SIZE, _COST, _GIVEN, _NEEDED, _PIECES = range(
    2 * JOB_SIZE, 2 * JOB_SIZE + 8 * 8, 8
)
#: The bytes from which a matrix is slow to read again, and those of a block of rows that stays in the cache.
_LARGE, _BLOCK = 1 << 20, 1 << 16
#: The fewest rows that are worth a partial sum of their own.
_PIECE_HEIGHT = 32


@routine()
def _run_piece(words: int, piece: int) -> int:
    dots, height, row_size = (
        scratch(2 * JOB_SIZE),
        load(words + M),
        load(words + K) * load(words + _ITEM_SIZE),
    )
    rows, pieces, status = dots + _ROWS_JOB, load(words + _PIECES), 0
    c_word.memcpy(dots, words, 2 * JOB_SIZE)
    store(rows + OUT, load(rows + OUT) + piece * row_size)
    c_word.memset(load(rows + OUT), 0, row_size)
    row, end = piece * height // pieces, (piece + 1) * height // pieces
    while row < end:
        count = min(end - row, max(_BLOCK // (row_size + 1) & -HEIGHT, HEIGHT))
        store(dots + A, load(words + A) + row * load(words + A_M))
        store(dots + OUT, load(words + OUT) + row * load(words + OUT_M))
        store(dots + M, count)
        status |= call(load(words + _DOTS_KERNEL), dots)
        store(rows + A, load(words + _ROWS_JOB + A) + row * load(rows + A_K))
        store(rows + B, load(dots + A))
        store(rows + K, count)
        call(load(words + _ROWS_KERNEL), rows)
        row += count
    return status


@routine()
def _multiply_both(words: int, count: int) -> int:
    height, width, out = load(words + M), load(words + K), load(words + _ROWS_JOB + OUT)
    pieces = max(min(height // _PIECE_HEIGHT, MOST_PARTIALS), 1)
    fits = load(words + _GIVEN) == load(words + _NEEDED)
    partials = c_word.malloc(pieces * width * load(words + _ITEM_SIZE) + 1) if fits else 0
    if not partials:
        return FAILED
    store(words + _ROWS_JOB + OUT, partials)
    store(words + _PIECES, pieces)
    status = share_work(entry_point(_run_piece), words, pieces, height * width * load(words + _COST) >> 4)
    status |= call(load(words + _COLLECTOR), out, partials, pieces, width)
    c_word.free(partials)
    return status * NOT_FINITE


class Sweep(NamedTuple):
    """A product that has been built, with its call and the node that keeps its operands alive."""

    form: Form
    problem: Problem
    spare: Array
    call: Node
    keep: Node


def _matrix_and_vector(form: Form, problem: Problem) -> tuple[Array, Array]:
    return (problem.a, problem.b) if form.scheme == DOTS else (problem.b, problem.a)


def _key(form: Form, problem: Problem, scheme: int) -> Hashable:
    matrix = _matrix_and_vector(form, problem)[0]
    return Sweep, scheme, matrix.kind, matrix.data, matrix.shape, matrix.strides


def _unchanged_since(c: Capture, start: Node, operands: tuple[Array, Array]) -> bool:
    """Bet that whatever has been written since a node of this block lies apart from the operands."""
    b, nodes = c.b, c.b.block.nodes
    if start.block is not b.block:
        return False
    writers = [node for node in nodes[nodes.index(start) + 1 :] if {ARRAY_DATA, EVERYTHING} & {*writes(node)}]
    targets = [b.recall(("writes only", node)) for node in writers]
    if None in targets:
        return False
    apart = [spans_apart(b, target.attr, operand) for target in targets if target for operand in operands]
    return c.bet("apart", b.all(*apart), "arrays that overlap")


def spare_result(c: Capture, form: Form, problem: Problem) -> Array | None:
    """Room for the product from the other side, if sharing a pass with it would pay."""
    if form.scheme not in (DOTS, ROWS) or problem.stacked:
        return None
    height, width = (c.b.node(length).hint or 0 for length in _matrix_and_vector(form, problem)[0].shape)
    if height < 2 * _PIECE_HEIGHT or height * width * facts(form.kind).size < _LARGE:
        return None
    return allocate(c, form.kind, (problem.lengths[1],), (0,))


def offer(c: Capture, sweep: Sweep) -> None:
    wanted = ROWS if sweep.form.scheme == DOTS else DOTS
    sweep.keep.args += (sweep.spare.owner,)
    c.b.remember(_key(sweep.form, sweep.problem, wanted), sweep.call, Node("param", VOID, (), sweep))


def join(c: Capture, form: Form, problem: Problem) -> bool:
    """Have an earlier pass over the matrix compute this product, whose vector must be a whole array."""
    b, found = c.b, c.b.recall(_key(form, problem, form.scheme))
    if found is None or found.attr.call.attr is _multiply_both.callee:
        return False
    first: Sweep = found.attr
    matrix, vector = _matrix_and_vector(form, problem)
    size, is_dots = facts(form.kind).size, form.scheme == DOTS
    # Each block of rows gets its dot products first, so only those can feed the other product.
    if is_dots and vector.data is first.problem.out.data:
        return False
    # The guard on the vector's length comes after the first call, which must therefore check it too.
    given, needed = (vector.shape[0], matrix.shape[1]) if is_dots else (vector.shape[1], matrix.shape[0])
    stride = vector.strides[not is_dots]
    if not all(_precedes(c, b.node(each), first.call) for each in (vector.owner, vector.data, stride, given)):
        return False
    if not _unchanged_since(c, first.call, (matrix, vector)):
        return False
    # A bet on its stride has not been checked by then either.
    form = form._replace(
        strides=(first.form.strides[1], stride if isinstance(stride, int) else None)
        if is_dots
        else (None, first.form.strides[0])
    )
    out = first.spare.view(shape=problem.out.shape, strides=(size, size))
    both = (first.form, first.problem), (form, problem._replace(out=out))
    (dots, dots_problem), (rows, rows_problem) = both[::-1] if is_dots else both
    callees = (
        kernels.kernel(dots._replace(lengths=UNKNOWN_LENGTHS)),
        kernels.kernel(rows._replace(lengths=UNKNOWN_LENGTHS, accumulates=True)),
        kernels.collector(form.kind),
    )
    words = [
        *loop_arguments(dots_problem, 0, (*matrix.shape, 1))[0],
        *loop_arguments(rows_problem, 0, (1, *matrix.shape))[0],
        *map(b.address_of, callees),
        *(size, dots.cost + rows.cost, given, needed, 0),
    ]
    first.call.attr, first.call.args = _multiply_both.callee, tuple(map(b.node, words))
    first.keep.args += (vector.owner,)
    b.call(kernels.collector(form.kind), problem.out.data, out.data, 1, first.spare.shape[0])
    keep_alive(c, problem.out, out)
    return True


def _precedes(c: Capture, node: Node, other: Node) -> bool:
    """Of two nodes that have both run on the current path."""
    return node.block in (None, c.b.entry) or node.id < other.id
