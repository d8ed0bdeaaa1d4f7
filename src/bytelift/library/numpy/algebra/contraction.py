"""The matrix product that all others are made of, and the choice of who computes it.

A few numbers are multiplied in registers. Short vectors and small matrices are one call of a generated
kernel. Large products with a vector, of integers, or of thin matrices are shared among the workers. The rest
goes to NumPy's BLAS.

Our kernels look at no flags. A finite result has raised none but underflow; any other is left to NumPy.
"""

from dataclasses import replace

import numpy as np

from bytelift.capture.context import Capture
from bytelift.capture.state import Unsupported
from bytelift.capture.values import Value
from bytelift.ir.nodes import Node
from bytelift.ir.types import I64
from bytelift.library.numpy import abi, errors, jobs
from bytelift.library.numpy.algebra import driver, kernels
from bytelift.library.numpy.algebra.gufuncs import call_gufunc, keep_alive, loop_arguments, stack_together
from bytelift.library.numpy.algebra.kernels import DOTS, HEIGHT, ROWS, TILES, Form
from bytelift.library.numpy.algebra.lanes import Lanes
from bytelift.library.numpy.algebra.layouts import dense, is_one
from bytelift.library.numpy.algebra.problems import (
    FEW_LINES,
    Problem,
    between_matrices,
    form_for,
    form_for_slabs,
    known_stride,
    simplified,
    with_vector,
)
from bytelift.library.numpy.algebra.registers import multiply_in_registers
from bytelift.library.numpy.attributes import permuted
from bytelift.library.numpy.broadcasting import in_memory
from bytelift.library.numpy.dtypes import facts
from bytelift.library.numpy.expressions import ArrayLike, Expression, Job, converted, run, tree
from bytelift.library.numpy.pieces import MISMATCH, blank, c_order, product
from bytelift.library.numpy.scalars import FAILED
from bytelift.library.numpy.ufuncs import as_scalar
from bytelift.library.numpy.values import Array, NumpyScalar, usual_length

_NOT_FINITE, _LARGE = "a product that is not finite", "a larger product"
_PRODUCT_GAIN = 600
#: Multiplications up to which the call of BLAS outweighs the work, and up to which a kernel needs no driver.
_TINY, _SMALL = 256, 32_768
_THREADED_IN_BLAS = 10_000
#: With no more than this along the summed axis, BLAS spends its time on copying.
_THIN = 8
#: The bytes of a vector that is computed on the stack.
_ON_STACK = 2048


def multiply(
    c: Capture,
    x: ArrayLike,
    y: ArrayLike,
    kind: type,
    into: Array | None = None,
    *,
    is_matmul: bool = False,
    conjugate: bool = False,
) -> Value:
    """`x @ y`, in C order. `into` is a new array whose memory takes the result, whatever its shape.

    Other functions than matmul differ from its loop where items are not finite. `conjugate` applies to `y`.
    """
    if not x.shape or not y.shape:
        raise Unsupported("a matrix product with a scalar")
    c.guard(c.b.op("eq", x.shape[-1], y.shape[-min(len(y.shape), 2)]), MISMATCH)
    c.gain(0 if _is_threaded_dot(c, x, y, kind) else _PRODUCT_GAIN)
    has_kernel = _has_kernel(c, kind)
    if not has_kernel and (conjugate or (not is_matmul and facts(kind).family != "b")):
        raise Unsupported(_NOT_FINITE if facts(kind).family != "raw" else f"a product of {kind.__name__}")
    x, y = (
        each if each.kind is kind else converted(c, each, kind, each.order or c_order(each.shape))
        for each in (x, y)
    )
    if has_kernel and into is None and not conjugate and (tiny := multiply_in_registers(c, x, y)):
        return tiny
    if has_kernel and into is None and len(x.shape) == len(y.shape) == 1:
        scalar = _short_dot(c, x, y, conjugate)
        if scalar:
            return scalar
    has_kernel = has_kernel and not _is_as_fast_in_blas(c, x, y)
    left, right, producer = _operands(c, x, y, may_fuse=has_kernel and not conjugate)
    if len(x.shape) == 1:
        left = left.view(shape=(1, *left.shape), strides=(0, *left.strides), order=(1,))
    if len(y.shape) == 1:
        right = right.view(shape=(*right.shape, 1), strides=(*right.strides, 0), order=(0,))
    stack, (left, right) = stack_together(c, (left, right), (2, 2))
    shape = stack + x.shape[-2:-1] + y.shape[1:][-1:]
    result = into or blank(c, kind, shape)
    problem = Problem(left, right, dense(c, result, (*stack, left.shape[-2], right.shape[-1])))
    if producer:
        _run_fused(c, problem, producer, is_left=left.data.op == "const")
    else:
        problem = simplified(c, problem)
        if not (has_kernel and _run_kernel(c, problem, conjugate)):
            _run_numpy(c, problem, is_matmul)
    return result if into else as_scalar(c, result)


def _is_threaded_dot(c: Capture, x: ArrayLike, y: ArrayLike, kind: type) -> bool:
    """BLAS is as fast at these, so one is worth compiling only among other work."""
    are_vectors = all(isinstance(each, Array) and len(each.shape) == 1 for each in (x, y))
    return are_vectors and kind is np.float64 and (c.b.node(x.shape[0]).hint or 0) > _THREADED_IN_BLAS


def _has_kernel(c: Capture, kind: type) -> bool:
    form = facts(kind)
    if form.family not in ("f", "c"):
        return form.is_integer
    return c.may_bet("finite product") and c.bet(
        "finite product", errors.ignores(c, abi.UNDERFLOW), _NOT_FINITE
    )


def _is_as_fast_in_blas(c: Capture, x: ArrayLike, y: ArrayLike) -> bool:
    """A modest matrix times a vector gains next to nothing from our kernels, so it keeps NumPy's bits."""
    item, (*rows, depth), columns = facts(x.kind), x.shape, y.shape[1:]
    long = [usual_length(c, length) or 0 for length in (*rows, *columns) if usual_length(c, length) != 1]
    if item.is_integer or len(rows) > 1 or len(columns) > 1 or len(long) != 1:
        return False
    for each in (x, y):
        if isinstance(each, Array) and all(c.b.node(stride).hint != item.size for stride in each.strides):
            return False
    summed = usual_length(c, depth) or 0
    is_modest = summed > 1 and _TINY < long[0] * summed <= _SMALL
    return is_modest and c.bet("small product", c.b.op("le", product(c, x.shape + columns), _SMALL), _LARGE)


def _is_fusible(c: Capture, operand: ArrayLike) -> bool:
    if not isinstance(operand, Expression) or operand in c.path.computed or 1 in operand.shape:
        return False
    return not any(each.operation.traits & jobs.NEEDS_GIL for each in tree(c, operand, set()))


def _consume(c: Capture, operand: ArrayLike) -> ArrayLike:
    """Take over the computing of an expression. It comes back as an array if the program needs one anyway."""
    assert isinstance(operand, Expression)
    c.settle(operand)
    return in_memory(c, operand) if operand in c.path.computed else operand


def _stand_in(c: Capture, expression: ArrayLike, data: Node, owner: Node) -> Array:
    """An array with the layout that the expression would be given."""
    order = list(expression.order or ())
    blank = Array(expression.kind, owner, False, data, (), (), c.b.truth(True), ())
    return permuted(
        dense(c, blank, tuple(expression.shape[axis] for axis in order)), np.argsort(order).tolist()
    )


def _short_dot(c: Capture, x: ArrayLike, y: ArrayLike, conjugate: bool) -> Value | None:
    b, length, kind = c.b, c.b.node(x.shape[0]), x.kind
    if not c.bet("short product", b.op("le", length, _SMALL), "a long vector"):
        return None
    arrays = {x: x, y: y}
    for one, other in ((y, x), (x, y)):
        fits = b.op("le", length, _ON_STACK // facts(kind).size)
        if x is not y and _is_fusible(c, one) and c.bet("on the stack", fits, "a long vector"):
            owner = in_memory(c, other).owner
            if isinstance(_consume(c, one), Expression):
                arrays[one] = buffer = _stand_in(c, one, b.append("scratch", I64, (), _ON_STACK), owner)
                run(c, buffer, one, jobs.FRESH)
            break
    first, second = (in_memory(c, arrays[each]) for each in (x, y))
    strides = known_stride(c, kind, first.strides[0]), known_stride(c, kind, second.strides[0])
    callee, lanes = kernels.dot(kind, strides, conjugate), Lanes(b, kind)
    result = b.call(callee, first.data, second.data, length, first.strides[0], second.strides[0])
    keep_alive(c, first, second)
    c.guard(lanes.is_finite(result), _NOT_FINITE, "finite product")
    return NumpyScalar(kind, lanes.parts(result))


def _operands(c: Capture, x: ArrayLike, y: ArrayLike, *, may_fuse: bool) -> tuple[Array, Array, Job | None]:
    """The operands in memory. An expression times a vector gets a stand-in at address 0, and a job."""
    for one, other, axis in ((x, y, 1), (y, x, 0)):
        if not may_fuse or x is y or not len(other.shape) <= len(one.shape) <= 2 or not _is_fusible(c, one):
            continue
        if len(other.shape) == 2 and not is_one(c, other.shape[axis]):
            continue
        vector = in_memory(c, other)
        if isinstance(_consume(c, one), Expression):
            matrix = _stand_in(c, one, c.b.const(0), vector.owner)
            job = Job(c, matrix, one)
            return (matrix, vector, job) if one is x else (vector, matrix, job)
    return in_memory(c, x), in_memory(c, y), None


def _run_kernel(c: Capture, problem: Problem, conjugate: bool) -> bool:
    """False if BLAS would be faster."""
    b, (m, k, n), kind = c.b, problem.lengths, problem.out.kind
    scheme, problem = with_vector(problem) if 1 in (m, n) else between_matrices(c, problem)
    arguments, outer = loop_arguments(problem, problem.stacked, problem.lengths)
    is_small = not outer and None not in (usual_length(c, length) for length in (*problem.out.shape, k))
    is_small = is_small and c.bet("small product", b.op("le", problem.work(c), _SMALL), _LARGE)
    is_shallow = b.op("le", k, _THIN)
    if scheme == ROWS and (is_small or (is_shallow.hint and c.bet("thin product", is_shallow, _LARGE))):
        scheme = TILES
    form = form_for(c, scheme, problem)._replace(conjugate=conjugate)
    if is_small:
        status = b.call_words(kernels.kernel(form), *arguments)
        keep_alive(c, *problem)
        c.guard(b.op("eq", status, 0), _NOT_FINITE, "finite product")
        return True
    if (
        scheme == DOTS
        and 1 not in (m, n)
        and not c.bet("thin product", b.op("le", problem.lengths[2], FEW_LINES), _LARGE)
    ):
        return False
    if scheme == TILES and 1 not in (m, n) and (slabs := form_for_slabs(c, form, problem)):
        form = slabs
    elif scheme == TILES and 1 not in (m, n) and not facts(kind).is_integer:
        is_thin = b.any(is_shallow, b.op("le", product(c, (m, k, n)), _SMALL))
        fits = b.all(b.op("le", form.height, m), b.op("le", form.width, n))
        if not c.bet("thin product", b.all(is_thin, fits), _LARGE):
            return False
    is_reread = scheme != ROWS and (b.node(problem.lengths[0]).hint or 0) > 2 * HEIGHT
    if is_reread and form.strides[1] is None and not problem.stacked:
        # Every group of rows would gather its items again.
        problem = problem._replace(b=in_memory(c, converted(c, problem.b, kind, c_order(problem.b.shape))))
        form = form_for(c, scheme, problem)
    _drive(c, form, problem, None)
    return True


def _run_fused(c: Capture, problem: Problem, producer: Job, *, is_left: bool) -> None:
    a, b, out = problem if is_left else problem.transposed()
    column = Problem(a, replace(b, shape=(b.shape[0], 1)), replace(out, shape=(out.shape[0], 1)))
    scheme, problem = with_vector(column)
    _drive(c, form_for(c, scheme, problem)._replace(accumulates=True), problem, producer)


def _drive(c: Capture, form: Form, problem: Problem, producer: Job | None) -> None:
    b, item = c.b, facts(form.kind)
    arguments, outer = loop_arguments(problem, problem.stacked, problem.lengths)
    cost = form.cost + (producer.cost if producer else 0)
    status = b.call_words(
        driver.multiply.callee,
        *arguments,
        b.address_of(kernels.kernel(form)),
        0 if form.scheme == TILES else b.address_of(kernels.collector(form.kind)),
        *(form.scheme, item.size, cost, form.width, 0),
        *([driver.FUSED, *producer.words(jobs.FRESH)] if producer else [len(outer) // 4, *outer]),
    )
    keep_alive(c, *problem)
    c.guard(b.op("eq", b.op("and", status, driver.NOT_FINITE | FAILED), 0), _NOT_FINITE, "finite product")
    if producer:
        producer.keep_alive()
        c.guard(b.op("eq", b.op("and", status, errors.policy(c)), 0), errors.FLOATING_POINT_ERROR)


def _run_numpy(c: Capture, problem: Problem, is_matmul: bool) -> None:
    b = c.b
    if not is_matmul:
        c.guard(b.op("ne", problem.lengths[1], 1), "a product that NumPy treats as a scaling")
    flags = call_gufunc(c, np.matmul, problem, problem.stacked, problem.lengths, problem.work(c))
    c.guard(
        b.op("eq", b.op("and", flags, b.op("or", errors.policy(c), FAILED)), 0), errors.FLOATING_POINT_ERROR
    )
