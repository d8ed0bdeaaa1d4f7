"""A product as stacks of matrices, and the kernel that suits their shapes and strides."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

from bytelift.capture.context import Capture
from bytelift.ir.nodes import Node
from bytelift.library.numpy.algebra.kernels import DOTS, HEIGHT, ROWS, SLABS, TILES, Form
from bytelift.library.numpy.algebra.lanes import UNROLLED, native_width
from bytelift.library.numpy.algebra.layouts import dense, is_one, joined
from bytelift.library.numpy.attributes import permuted
from bytelift.library.numpy.dtypes import facts
from bytelift.library.numpy.pieces import product
from bytelift.library.numpy.values import Array, Extent, usual_length

#: With no more lines than this on one side, our kernels are faster than BLAS.
FEW_LINES = 6
#: The vectors in a dot product that repays adding up its lanes.
_LONG_DOT, _REGISTERS_FOR_SUMS = 4, 12


class Problem(NamedTuple):
    """Stacks of m by k, k by n and m by n matrices."""

    a: Array
    b: Array
    out: Array

    @property
    def lengths(self) -> tuple[Extent, Extent, Extent]:
        """The summed length is the matrix's if `a` is a vector, so that products with one matrix agree."""
        m, n = self.out.shape[-2:]
        return m, self.b.shape[-2] if m == 1 else self.a.shape[-1], n

    @property
    def stacked(self) -> int:
        return len(self.out.shape) - 2

    def work(self, c: Capture) -> Node:
        return product(c, (*self.out.shape, self.a.shape[-1]))

    def transposed(self) -> Problem:
        axes = [*range(self.stacked), self.stacked + 1, self.stacked]
        return Problem(*(permuted(each, axes) for each in (self.b, self.a, self.out)))


def known_stride(c: Capture, kind: type, stride: Extent) -> int | None:
    """The stride, if it leads from one item to its neighbour."""
    node, size = c.b.node(stride), facts(kind).size
    if node.hint in (size, -size) and c.bet("adjacent", c.b.op("eq", node, node.hint), "another stride"):
        return node.hint
    return None


def simplified(c: Capture, problem: Problem) -> Problem:
    """A stack times one matrix is one product. A length that is 1 becomes part of the form."""
    stacked = problem.stacked
    if stacked and all(stride == 0 for stride in problem.b.strides[:stacked]):
        rows = joined(c, problem.a, [list(range(stacked + 1)), [stacked + 1]])
        matrix = rows and joined(c, problem.b, [[stacked], [stacked + 1]])
        if rows and matrix:
            problem = Problem(rows, matrix, dense(c, problem.out, (rows.shape[0], matrix.shape[1])))
    (m, k, n), stack = problem.lengths, problem.out.shape[:-2]
    m, n = (1 if is_one(c, length) else length for length in (m, n))
    shapes = (*stack, m, k), (*stack, problem.b.shape[-2], n), (*stack, m, n)
    return Problem(*(replace(each, shape=shape) for each, shape in zip(problem, shapes, strict=True)))


def _runs_along_rows(matrix: Array) -> bool:
    """Whether the last axis is the faster of the two."""
    last = len(matrix.shape) - 1
    return [last, *(axis for axis in matrix.order or () if axis >= last - 1)][-1] == last


def with_vector(problem: Problem) -> tuple[int, Problem]:
    """The scheme that reads the matrix as it lies in memory, and the problem as that scheme needs it."""
    m, _, n = problem.lengths
    upright = problem if n == 1 else problem.transposed()
    return (DOTS, upright) if m == n or _runs_along_rows(upright.a) else (ROWS, upright.transposed())


def between_matrices(c: Capture, problem: Problem) -> tuple[int, Problem]:
    """Rows times columns that both have adjacent items are dot products. The fewer are taken in turn."""
    (m, k, n), item = (usual_length(c, length) or 0 for length in problem.lengths), facts(problem.out.kind)
    strides = (c.b.node(stride).hint for stride in (problem.a.strides[-1], problem.b.strides[-2]))
    if item.is_integer or k < _LONG_DOT * native_width(problem.out.kind) or set(strides) != {item.size}:
        return TILES, problem
    return DOTS, problem.transposed() if m < n else problem


def form_for_slabs(c: Capture, form: Form, problem: Problem) -> Form | None:
    """For a few rows times a large matrix, which BLAS would spend its time copying."""
    (m, k, _), item = (usual_length(c, length) or 0 for length in problem.lengths), facts(form.kind)
    if problem.stacked or item.family != "f" or form.strides[1] != item.size or not 1 < m <= FEW_LINES + 2:
        return None
    height = HEIGHT if m % HEIGHT == 0 else m
    width = native_width(form.kind) * min(_REGISTERS_FOR_SUMS // height, 4)
    fits = c.b.all(c.b.op("eq", problem.lengths[0], m), c.b.op("le", 2 * width, problem.lengths[2]))
    if k < _LONG_DOT * HEIGHT or not c.bet("few rows", fits, "another shape"):
        return None
    return form._replace(scheme=SLABS, height=height, width=width, lengths=(1, m, None, None))


def _tiny_length(c: Capture, length: Extent) -> int | None:
    """A few coordinates or components are as many in every call. Longer axes vary."""
    usual = usual_length(c, length)
    is_tiny = usual and usual <= UNROLLED and c.bet("tiny", c.b.op("eq", length, usual), "another shape")
    return usual if is_tiny else None


def form_for(c: Capture, scheme: int, problem: Problem) -> Form:
    """The driver never cuts an axis that is as short as those whose lengths are part of the form."""
    count = None if problem.stacked else 1
    return _general_form(c, scheme, problem)._replace(
        lengths=(count, *(_tiny_length(c, length) for length in problem.lengths))
    )


def _general_form(c: Capture, scheme: int, problem: Problem) -> Form:
    (a, b, out), (m, _, n), kind = problem, problem.lengths, problem.out.kind
    if scheme == DOTS:
        strides = known_stride(c, kind, a.strides[-1]), known_stride(c, kind, b.strides[-2])
        return Form(DOTS, kind, strides, 1 if m == 1 else HEIGHT)
    form = Form(scheme, kind, (None, known_stride(c, kind, b.strides[-1])))
    if scheme == ROWS:
        return form
    # Eight vectors of sums leave registers for the operands.
    height = min(usual_length(c, m) or HEIGHT, HEIGHT)
    widest = native_width(out.kind) * (2 if height > 2 else 4) // facts(kind).count
    return form._replace(height=height, width=1 << min(usual_length(c, n) or widest, widest).bit_length() - 1)
