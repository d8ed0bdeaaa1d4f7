"""Small products and systems. Larger ones go to PyTorch's BLAS, so that only its threads are at work."""

from __future__ import annotations

from typing import Any

import numpy as np

from bytelift.backends.fx.lowerings.table import (
    FEW,
    Family,
    inlined,
    kept,
    lowers,
    on_floats,
    other,
    require,
)
from bytelift.library.torch.recording import Step

_SMALL_PRODUCT, _SMALL_WITH_VECTOR, _SMALL_SYSTEM = 1 << 18, 1 << 20, 16 * 16
_FAR_FROM_SINGULAR = 1e-3


def _is_small_product(step: Step) -> bool:
    x, y = step.args[-2:]
    size = x.numel() * (y.shape[-1] if y.ndim > 1 else 1)
    return (
        on_floats(step) and size <= (_SMALL_PRODUCT if y.ndim > 1 else _SMALL_WITH_VECTOR) and not step.kwargs
    )


lowers("mm mv bmm", Family.OTHER, when=_is_small_product)(lambda x, y: x @ y)
lowers("addmm addmv", Family.OTHER, when=_is_small_product)(lambda bias, x, y: x @ y + bias)
lowers("dot", Family.OTHER, when=on_floats)(lambda x, y: np.sum(x * y))


other(
    "linalg_cross",
    lambda x, y, dim=-1: np.cross(x, y),
    limit=FEW,
    when=lambda step: on_floats(step) and step.kwargs.get("dim", -1) in (-1, step.result.ndim - 1),
)


def _is_small_system(step: Step) -> bool:
    is_plain = step.kwargs.get("left", True) and all(each.ndim <= 2 for each in step.args)
    return bool(is_plain and step.args[0].numel() <= _SMALL_SYSTEM)


@inlined
def _inverse(a: Any) -> Any:
    """Rounding decides whether a matrix near to a singular one is refused, so that is left to PyTorch."""
    inverse = np.linalg.inv(kept(a))
    require(np.max(np.abs(inverse)) * np.max(np.abs(a)) * np.finfo(a.dtype).eps < _FAR_FROM_SINGULAR)
    return inverse


other("linalg_inv_ex", lambda a, check_errors=False: (_inverse(a), 0), when=_is_small_system)


@lowers("_linalg_solve_ex", Family.OTHER, limit=_SMALL_SYSTEM, when=_is_small_system, has_backward=False)
def _solve(a: Any, b: Any, left: bool = True, check_errors: bool = False) -> Any:
    _inverse(a)
    return np.linalg.solve(a, b), None, None, 0
