"""Result types."""

import math

import numpy as np

from tests.differential.observe import data


def case_scalar_result_types(jit):
    """Elements are NumPy scalars; len, item and math results are Python numbers."""

    @jit
    def f(a):
        for i in range(len(a)):
            x = a[i]
            r = (
                x,
                x.item(),
                float(x),
                abs(x),
                math.fabs(x),
                np.sqrt(4.0),
                x > 0,
                i > 0,
                len(a),
                a.size,
                a.shape[0] * x,
                np.add(i, 1),
            )
        return r

    return [f(data(2000)), f(data(2000, np.float32)), f(np.arange(2000))]


def case_zero_dimensional_arrays(jit):
    """0-d arrays mutate in place yet their arithmetic yields scalars."""

    @jit
    def f(z, n):
        for i in range(n):
            z += 1
        return z, z + 1, z[()], z[...], np.where(z > 0, z, 0)

    obs = []
    for z in (np.array(0.5), np.float64(0.5), np.array([0.5]), np.array(1)):
        r = f(z, 2000)
        obs.append((r, z, r[0] is z))
    return obs


def case_builtin_min_max_return_an_operand(jit):
    """Builtin min and max keep the winner's type and are order-sensitive for nan."""

    @jit
    def f(a, start):
        lo = hi = start
        for i in range(len(a)):
            lo = min(lo, a[i])
            hi = max(a[i], hi)
        return lo, hi

    a = data(3000)
    holed = a.copy()
    holed[1500] = np.nan
    return [f(a, 0), f(a, 100), f(a, -100.0), f(holed, 0.0), f(a, math.nan), f(np.zeros(3000), -0.0)]


def case_equal_arguments_of_different_type(jit):
    """1, 1.0 and True compare equal, as do 0.0 and -0.0, but act differently."""

    @jit
    def f(a, k):
        return a * k, k + k

    a = np.arange(2000, dtype=np.int16)
    return [f(a, k) for k in (1, 1, 1.0, True, 1 + 0j, 0.0, 0.0, -0.0, 0, False)]
