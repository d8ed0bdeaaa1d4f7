"""Whether two arrays are equal, or close: the tests that end iterations."""

from typing import Any

import numpy as np

from bytelift.library.numpy.steps import composite, expect
from bytelift.library.numpy.ufuncs import ARRAYS, OPERANDS


@composite(np.array_equal, ARRAYS, ARRAYS)
def _array_equal(a1: Any, a2: Any) -> bool:
    if a1.ndim != a2.ndim:
        return False
    expect(a1.shape == a2.shape)
    return bool(np.all(a1 == a2))


@composite(None, OPERANDS, OPERANDS)
def _closeness(a: Any, b: Any, rtol: float, atol: float, equal_nan: bool) -> Any:
    expect(np.isscalar(rtol) and np.isscalar(atol) and np.isfinite(rtol) and np.isfinite(atol))
    # The modulus of a complex scalar is rounded in another way.
    expect(np.ndim(a) > 0 or np.isrealobj(a))
    expect(np.ndim(b) > 0 or np.isrealobj(b))
    if type(b) is int:
        b = float(b)
    elif type(b) is not float:
        b = np.asarray(b, np.result_type(b, 1.0)) if np.ndim(b) else b.astype(np.result_type(b, 1.0))
    result = np.less_equal(abs(a - b), atol + rtol * abs(b)) & np.isfinite(b) | (a == b)
    return result | np.isnan(a) & np.isnan(b) if equal_nan else result


@composite(np.isclose, OPERANDS, OPERANDS)
def _is_close(a: Any, b: Any, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False) -> Any:
    result = _closeness(a, b, rtol, atol, equal_nan)
    return result if np.isscalar(result) else result[()]


@composite(np.allclose, OPERANDS, OPERANDS)
def _all_close(a: Any, b: Any, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False) -> bool:
    return bool(np.all(_closeness(a, b, rtol, atol, equal_nan)))
