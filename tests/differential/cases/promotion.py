"""Promotion and casting."""

import math

import numpy as np

from tests.differential.observe import data, outcome, warned


def case_weak_python_scalars(jit):
    """Python scalars adopt the array dtype; NumPy scalars and 0-d arrays do not."""

    @jit
    def f(a, s):
        return a * s + s

    a = data(2000, np.float32)
    scalars = [0.1, np.float64(0.1), np.float32(0.1), np.array(0.1), 3, np.int64(3), np.int8(3), 1j, True]
    return [f(a, s) for s in scalars]


def case_python_int_out_of_range_for_dtype(jit):
    """Arithmetic rejects an int that does not fit; comparison and / accept it."""

    @jit
    def add(a, k):
        return a + k

    @jit
    def other(a, k):
        return a < k, a == k, a / k

    a = np.arange(2000).astype(np.uint8)
    return [(outcome(add, a, k), outcome(other, a, k)) for k in (1, 255, 256, -1, 2**70, 1)]


def case_accumulator_takes_element_type(jit):
    """A sum that starts as the Python 0 becomes the element type and may wrap."""

    @jit
    def f(a):
        s = 0
        for i in range(len(a)):
            s += a[i]
        return s

    ones = np.ones(1000)
    return [warned(f, ones.astype(t)) for t in (np.int64, np.uint8, np.int8, np.float32, np.bool_)] + [
        f(ones[:0])
    ]


def case_float32_scalar_loop_stays_float32(jit):
    """Float literals do not widen float32 scalars."""

    @jit
    def f(a):
        s = 0.0
        for i in range(len(a)):
            s = s * 0.999 + a[i] * 0.1
        return s

    return [f(data(5000, np.float32)), f(data(5000)), f(data(5000, np.float32, 1))]


def case_float16_rounds_every_step(jit):
    """Half-precision intermediates round and overflow at each operation."""

    @jit
    def f(a, k):
        return (a * k) / k + a * a

    a = data(3000, np.float16)
    return [warned(f, a, k) for k in (3, 0.1, 30000, 3)]


def case_bool_array_arithmetic(jit):
    """Boolean + is or, * is and, and - is an error."""

    @jit
    def f(a, b, subtract):
        if subtract:
            return a - b
        return a + b, a * b, ~a, a + b + 1, a + (b + 1), a.sum(), a // True

    a, b = data(2000) > 0, data(2000, seed=1) > 0
    return [outcome(f, a, b, s) for s in (False, True, False)]


def case_uint64_with_int64(jit):
    """Mixed 64-bit signedness adds as float64 but compares exactly."""

    @jit
    def f(u, s):
        return u + s, u == s, u > s, u + 1

    u = np.arange(2000, dtype=np.uint64) + np.uint64(2**63 - 1000)
    return [f(u, np.full(2000, 2**63 - 1)), f(u, u.view(np.int64)), f(u, np.int64(-1))]


def case_small_int_intermediates_wrap(jit):
    """A narrow intermediate wraps before a later operation widens it."""

    @jit
    def f(a, b):
        return (a + b) / 2, (a * b) >> 4, np.abs(a - b) * 1.0, np.sqrt(a & 63)

    n = np.arange(3000)
    return [f(n.astype(t), (n * 7).astype(t)) for t in (np.uint8, np.int8, np.int16, np.int32)]


def case_complex_division_is_scaled(jit):
    """Complex division and abs do not overflow on large parts."""

    @jit
    def f(z, w):
        return z / w, np.abs(w), z.conj(), z.real + z.imag

    z = data(2000) + 1j * data(2000, seed=1)
    w = np.tile([1 + 1j, 2 - 2j, 4j, -8], 500)
    return [f(z, w), f(z * 1e200, w * 2.0**660), f(z.astype(np.complex64), w.astype(np.complex64))]


def case_inplace_casting_rules(jit):
    """In-place operators allow same-kind casts only."""

    @jit
    def f(a, b):
        a *= 2
        a += b
        return a

    obs = []
    for ta, tb in [("i8", "i8"), ("i8", "f8"), ("f4", "f8"), ("i1", "i8"), ("u1", "i1"), ("f8", "c16")]:
        a = (np.arange(2000) % 100).astype(ta)
        obs.append((outcome(f, a, (data(2000) * 30).astype(tb)), a))
    return obs


def case_element_store_conversions(jit):
    """Storing into an int array truncates floats and rejects what cannot fit."""

    @jit
    def f(a, v):
        for i in range(len(a)):
            a[i] = v if i == 1500 else i % 100

    obs = []
    for v in (7, -2.9, 300, math.nan, math.inf, 1j, np.int64(300), np.float64(3.9), "12", None):
        a = np.zeros(3000, np.int8)
        obs.append((warned(f, a, v), a))
    return obs


def case_integer_array_division_edges(jit):
    """Integer arrays warn on zero divisors and on the minimum over -1."""

    @jit
    def f(a, b):
        return a // b, a % b, np.fmod(a, b)

    a = np.arange(-1000, 1000)
    b = np.where(a % 2 == 0, 7, -3)
    zero, minus, low = b.copy(), b.copy(), a.copy()
    zero[900], minus[900], low[900] = 0, -1, -(2**63)
    return [warned(f, a, b), warned(f, a, zero), warned(f, low, minus), warned(f, a, b)]


def case_array_power_special_exponents(jit):
    """Integer arrays reject negative powers; ** 0.5 acts as a square root."""

    @jit
    def f(a, e):
        return a**e

    n = np.arange(1, 2001)
    x = np.tile([4.0, -0.0, -np.inf, 0.25], 500)
    return [warned(f, n, e) for e in (2, 7, -1, 0)] + [warned(f, x, e) for e in (2, 0.5, -1, 0)]


def case_reduction_result_dtypes(jit):
    """sum and cumsum widen small ints; max does not; mean is float."""

    @jit
    def f(a):
        return a.sum(), a.cumsum(), a.max(), a.mean(), a[:5].prod(), a.any(), a.argmax()

    n = np.arange(2048) % 120 + 1
    return [f(n.astype(t)) for t in (np.int8, np.uint8, np.int32, np.uint32, np.bool_)]


def case_elementwise_functions_match_bitwise(jit):
    """Transcendental ufuncs give the same bits as NumPy's own loops."""

    @jit
    def f(a):
        return np.exp(a), np.sin(a), np.tanh(a), np.log(a * a + 1), (a * a) ** 1.3

    return [f(data(4000)), f(data(4000, np.float32)), f(data(4000, seed=1))]
