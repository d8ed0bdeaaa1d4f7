"""`np.linalg` without its Python wrappers. A matrix that LAPACK rejects is left to them."""

from typing import Any

import numpy as np
from numpy.linalg import _umath_linalg

from bytelift.capture.context import Capture
from bytelift.capture.rules import rule
from bytelift.capture.state import Unsupported
from bytelift.capture.values import Value
from bytelift.library.numpy import abi, errors
from bytelift.library.numpy.algebra.gufuncs import call_gufunc, require_ordered_stack, stack_together
from bytelift.library.numpy.algebra.products import result_kind
from bytelift.library.numpy.broadcasting import in_memory
from bytelift.library.numpy.conversions import convert
from bytelift.library.numpy.dtypes import facts
from bytelift.library.numpy.expressions import ArrayLike, converted
from bytelift.library.numpy.pieces import MISMATCH, blank, c_order, product
from bytelift.library.numpy.scalars import FAILED
from bytelift.library.numpy.ufuncs import ARRAYS, as_scalar
from bytelift.library.numpy.values import Array, NumpyScalar

_WRAPPER_GAIN = 3000
_LOOPS: Any = _umath_linalg


def _kind_of_solution(*matrices: np.ndarray[Any, Any]) -> Any:
    return np.linalg.solve(matrices[0] + True, matrices[-1])


def _factorize(c: Capture, loop: np.ufunc, operands: list[ArrayLike], ranks: list[int], rank: int) -> Value:
    """Run a loop on square matrices. Each result has the last `rank` axes of the last operand."""
    b = c.b
    if any(
        facts(each.kind).family == "raw" or len(each.shape) < r
        for each, r in zip(operands, ranks, strict=True)
    ):
        raise Unsupported(f"{loop.__name__} of {' and '.join(each.describe() for each in operands)}")
    size = operands[0].shape[-1]
    for each, own in zip(operands, ranks, strict=True):
        require_ordered_stack(each, len(each.shape) - own)
        c.guard(b.op("eq", each.shape[-own], size), MISMATCH)
    # NumPy computes in double precision, and narrows the result.
    kind = result_kind(_kind_of_solution, *(each.kind for each in operands))
    wide = np.complex128 if facts(kind).family == "c" else np.float64
    arrays = [
        in_memory(
            c, each if each.kind is wide else converted(c, each, wide, each.order or c_order(each.shape))
        )
        for each in operands
    ]
    stack, arrays = stack_together(c, arrays, ranks)
    shape = stack + (arrays[-1].shape[-rank:] if rank else ())
    out = blank(c, wide, shape)
    lengths = (size, shape[-1]) if ranks == [2, 2] else (size,)
    work = product(c, (*arrays[-1].shape, size, size) if ranks[-1] == 1 else (*arrays[-1].shape, size))
    c.guard(b.op("ne", work, 0), "an empty matrix")
    flags = call_gufunc(
        c, loop, [*arrays, out], len(stack), lengths, b.op("smax", work, product(c, (size,) * 3))
    )
    # Only the determinant is computed under the caller's error state.
    reported = b.op("or", errors.policy(c) if loop is _LOOPS.det else abi.INVALID, FAILED)
    c.guard(b.op("eq", b.op("and", flags, reported), 0), "a matrix that LAPACK rejects")
    c.gain(_WRAPPER_GAIN)
    result = as_scalar(c, out)
    if isinstance(result, NumpyScalar):
        return convert(c, result, kind)
    assert isinstance(result, Array)
    return result if kind is wide else in_memory(c, converted(c, result, kind))


rule(np.linalg.inv, ARRAYS)(lambda c, a: _factorize(c, _LOOPS.inv, [a], [2], 2))
rule(np.linalg.det, ARRAYS)(lambda c, a: _factorize(c, _LOOPS.det, [a], [2], 0))


@rule(np.linalg.cholesky, ARRAYS)
def _cholesky(c: Capture, a: ArrayLike, /, *, upper: Value | None = None) -> Value:
    return _factorize(c, _LOOPS.cholesky_up if upper and c.known(upper) else _LOOPS.cholesky_lo, [a], [2], 2)


@rule(np.linalg.solve, ARRAYS, ARRAYS)
def _solve(c: Capture, a: ArrayLike, b: ArrayLike) -> Value:
    rank = 1 if len(b.shape) == 1 else 2
    return _factorize(c, _LOOPS.solve1 if rank == 1 else _LOOPS.solve, [a, b], [2, rank], rank)
