"""Python numbers."""

import math

import numpy as np

from tests.differential.observe import data, outcome, warned


def case_int_overflow_in_loop(jit):
    """Python ints grow past 64 bits."""

    @jit
    def f(n):
        p = 1
        for i in range(1, n):
            p *= i
        return p

    return [f(5), f(30), f(5), f(1200), f(21), f(22)]


def case_int_overflow_only_in_intermediate(jit):
    """A product exceeds 64 bits although every stored value fits."""

    @jit
    def f(x, m, out):
        for i in range(len(out)):
            x = (x * x + 12345) % m
            out[i] = x
        return x

    obs = []
    for m in (10007, 2**31 - 1, 2**61 - 1, 10007):
        out = np.zeros(3000, np.int64)
        obs.append((f(3, m, out), out))
    return obs


def case_int_overflow_after_stores(jit):
    """A sum leaves 64 bits midway; earlier updates happen exactly once."""

    @jit
    def f(a, step):
        total = 0
        for i in range(len(a)):
            a[i] += 1
            total += step
            a[i] *= 2
        return total

    a = np.zeros(4000, np.int64)
    return [(f(a, s), a.copy()) for s in (1, 2**52, -(2**52), 1)]


def case_int64_minimum_edges(jit):
    """Negation, abs and division by -1 of -2**63 give 2**63."""

    @jit
    def f(start, n, d):
        for i in range(n):
            x = start - i
            r = (-x, abs(x), x // d, x % d)
        return r

    return [f(0, 3000, -1), f(-(2**63) + 2999, 3000, -1), f(-(2**63), 2, -1)]


def case_floor_division_and_modulo_signs(jit):
    """Integer quotients round down and remainders follow the divisor."""

    @jit
    def f(n, d):
        out = np.zeros((2 * n, 2), np.int64)
        for i in range(-n, n):
            out[i + n, 0] = i // d
            out[i + n, 1] = i % d
        return out

    return [outcome(f, 1000, d) for d in (7, -7, 8, -8, 0, 1)]


def case_float_floor_division_and_modulo(jit):
    """Float // and % keep their signed zeros and are not floor(x / y)."""

    @jit
    def f(n, d):
        out = np.zeros((2 * n, 2))
        for i in range(-n, n):
            x = i * 0.5
            out[i + n, 0] = x // d
            out[i + n, 1] = x % d
        return out

    return [outcome(f, 1000, d) for d in (0.1, -0.1, 2.0, -2.0, math.inf, 0.0)]


def case_power_changes_result_type(jit):
    """** yields an int, a float or a complex depending on the values."""

    @jit
    def f(base, e, n):
        for i in range(n):
            r = (base + n - 1 - i) ** e
        return r

    pairs = [(2, 3), (2, -3), (2, 70), (0, 0), (0, -1), (8.0, 0.5), (-8.0, 0.5), (1e200, 2)]
    return [outcome(f, b, e, 2000) for b, e in pairs]


def case_shift_counts(jit):
    """Shifts by 64 or more do not wrap and negative counts raise."""

    @jit
    def f(x, top, n):
        acc = 0
        for i in range(n):
            k = top - i // 100
            acc ^= (x << k) + (x >> k)
        return acc

    return [outcome(f, x, t, 2050) for x, t in [(5, 25), (-5, 25), (-5, 80), (5, 10), (0, 200)]]


def case_int_float_comparison_is_exact(jit):
    """Python compares ints with floats exactly; NumPy converts first."""

    @jit
    def f(base, x, n):
        eq = lt = 0
        for i in range(-n, n):
            if base + i == x:
                eq += 1
            if base + i < x:
                lt += 1
        return eq, lt

    return [
        f(100, 100.0, 1500),
        f(2**60, 2.0**60, 1500),
        f(np.int64(2**60), 2.0**60, 1500),
        f(2**60, np.float64(2.0**60), 1500),
    ]


def case_int_true_division_rounds_once(jit):
    """int / int is correctly rounded even above 2**53."""

    @jit
    def f(base, d, n):
        out = np.zeros(n)
        for i in range(n):
            out[i] = (base + 37 * i) / d
        return out

    return [f(10, 3, 2000), f(2**60 + 1, 3, 2000), f(2**62 + 1, 2**55 + 3, 2000)]


def case_division_by_zero_depends_on_scalar_type(jit):
    """Python numbers raise where NumPy scalars warn."""

    @jit
    def f(x, k, n):
        for i in range(n):
            q = x / (i - k)
            if i == k:
                at_k = q
                fl = x // (i - k)
        return at_k, fl, q

    return [warned(f, x, 1500, 3000) for x in (1.0, np.float64(1), 1, np.int64(1), np.float32(0))]


def case_math_domain_and_range_errors(jit):
    """math functions raise rather than return nan or inf."""

    @jit
    def f(a, start, big):
        for i in range(len(a)):
            a[i] = math.sqrt(start - i)
        return math.exp(big)

    obs = []
    for start, big in [(5000.0, 0.0), (1500.0, 0.0), (5000.0, 1000.0)]:
        a = np.zeros(3000)
        obs.append((outcome(f, a, start, big), a))
    return obs


def case_float_to_int_conversions(jit):
    """int, round and floor give unbounded ints and reject nan and inf."""

    @jit
    def f(a):
        t = r = fl = 0
        for i in range(len(a)):
            t += int(a[i])
            r += round(a[i])
            fl += math.floor(a[i])
        return t, r, fl

    obs = []
    for v in (0.5, 1e30, np.nan, -np.inf, -2.5):
        a = np.arange(-1000, 2000) * 0.5
        a[1700] = v
        obs.append(outcome(f, a))
    return obs


def case_bool_results_stay_bool(jit):
    """& and | of bools are bools; + gives an int; and/or return an operand."""

    @jit
    def f(n, x, y):
        for i in range(n):
            p, q = i % 2 == 1, i % 3 == 1
            r = (p & q, p | q, p + q, -p, p & 1, x and y, x or y, not x)
        return r

    return [f(2000, x, y) for x, y in [(1, 2), (0, 2.5), (-0.0, 3), (math.nan, 0)]]


def case_multiply_add_is_not_fused(jit):
    """Each float operation rounds separately and in source order."""

    @jit
    def f(a, b, c):
        s = 0.0
        for i in range(len(a)):
            s += a[i] * b[i] + c[i]
        return s, a * b + c, (a + 1e16) - 1e16, a / 10.0

    a, b = data(5000), data(5000, seed=1)
    return [f(a, b, -(a * b)), f(a, b, b), f(b, a, -(a * b))]


def case_signed_zero_survives(jit):
    """x + 0.0, 0.0 - x and x * 0 are not identities."""

    @jit
    def f(a):
        return a + 0.0, a - 0.0, 0.0 - a, -a, a * 0, np.abs(a), np.sign(a), np.ceil(a), np.sqrt(a * a)

    a = np.tile([0.0, -0.0, 1.5, -0.5], 500)
    return [f(a), f(a.astype(np.float32)), f(a[::-1])]
