"""Fusion."""

import sys
import warnings

import numpy as np

from tests.differential.observe import data, outcome, warned


def case_warning_whose_infinity_vanishes(jit):
    """Overflow and division by zero warn even when the final value is finite."""

    @jit
    def f(x):
        total = 0.0
        for v in x:
            total += 1 / (1 + np.exp(v))
        return total, np.tanh(1 / x), np.minimum(1 / x, 5.0)

    x = data(3000)
    quiet = warned(f, x)
    x[1500], x[2500] = 1000.0, 0.0
    return [quiet, warned(f, x)]


def case_store_when_warnings_are_errors(jit):
    """A failed right-hand side stores nothing, while an in-place operator finishes first."""

    @jit
    def assign(a, c):
        a[:] = (a + 1) / c

    @jit
    def update(a, c):
        a /= c

    obs = []
    for f in (assign, update):
        for action in ("ignore", "error"):
            a, c = data(50_000), data(50_000, seed=1)
            f(a, c)
            c[40_000] = 0
            with warnings.catch_warnings():
                warnings.simplefilter(action)
                obs.append((outcome(f, a, c), a))
    return obs


def case_last_bit_follows_strides_and_operands(jit):
    """Reversed inputs, scalar exponents and reused temporaries keep NumPy's own rounding."""

    @jit
    def f(a, z, w):
        named = w + 1
        return np.exp(a[::-1]), np.cbrt(a[::-1] * 2), abs(a) ** 0.5, abs(a) ** 1.7, z * (w + 1), z * named

    return [
        f(data(n), data(n, seed=1) + 1j * data(n, seed=2), data(n, seed=3) - 1j * data(n))
        for n in (3000, 40_000)
    ]


def case_callee_reads_an_otherwise_dead_local(jit):
    """Libraries that evaluate strings in their caller's frame see current values."""

    def lookup(name):
        return sys._getframe(1).f_locals[name]

    @jit
    def f(a):
        seen = []
        for i in range(len(a)):
            limit = a[i] * 2
            a[i] = limit + 1
            if i % 1000 == 999:
                seen.append(lookup("limit"))
        return seen

    return [f(data(3000)), f(data(3000, seed=1))]
