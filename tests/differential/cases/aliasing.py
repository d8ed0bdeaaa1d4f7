"""Aliasing."""

import numpy as np

from tests.differential.observe import data


def case_overlapping_inplace_slices(jit):
    """Overlapping operands behave as if the right side were copied first."""

    @jit
    def f(a, k):
        a[k:] += a[:-k]
        a[:-k] -= a[k:] * 2
        a[k:] = a[:-k]
        a[:] = a[::-1]

    a = np.arange(3000)
    return [(f(a, k), a.copy()) for k in (1, 3, 1500, 1)]


def case_inplace_with_own_transpose_and_row(jit):
    """A matrix updated from its transpose or its own row reads old values."""

    @jit
    def f(a):
        a += a.T
        a -= a[0]
        a *= a[:, 1:2]

    a = data((50, 50))
    return [(f(a), a.copy()) for _ in range(3)]


def case_same_array_passed_twice(jit):
    """Arguments that were distinct on one call may overlap on the next."""

    @jit
    def f(dst, src):
        for i in range(1, len(dst)):
            dst[i] = src[i - 1] + src[0]

    a, b = np.ones(3000), np.ones(3000)
    pairs = [(a, b), (a, b), (a, a), (b[1:], b[:-1]), (b[::-1], b), (a, b)]
    return [(f(d, s), a.copy(), b.copy()) for d, s in pairs]


def case_aliasing_across_dtypes(jit):
    """A store through an integer view changes the float that is read next."""

    @jit
    def f(x, bits):
        s = 0.0
        for i in range(len(x)):
            before = x[i]
            bits[i] += 1 << 52
            s += x[i] - before
        return s

    x = np.ones(3000)
    return [f(x, np.zeros(3000, np.int64)), f(x, x.view(np.int64)), f(x, x.view(np.int64)), x]


def case_temporary_computed_before_mutation(jit):
    """An expression uses the values its inputs had when it was evaluated."""

    @jit
    def f(a, b):
        t = a * 2
        view = a[:]
        b[::2] = -1
        return t + view + a * 2

    obs = []
    for shared in (False, False, True):
        a = np.arange(3000.0)
        obs.append(f(a, a if shared else a.copy()))
    return obs


def case_returned_views_share_memory(jit):
    """Views write through to the argument and copies do not."""

    @jit
    def f(a):
        a += 1
        return a[1:], a.T, a.reshape(-1), a.ravel(), a.flatten(), a[[0, 1]], a + 0, +a

    obs = []
    for a in (np.zeros((50, 40)), np.zeros((50, 40), order="F"), np.zeros((50, 80))[:, :40]):
        views = f(a)
        a[1, 1] = 9
        obs.append([(v, np.shares_memory(v, a), v.base is a, v.flags.owndata) for v in views])
    return obs


def case_identity_of_returned_objects(jit):
    """Arguments come back as themselves and equal temporaries stay distinct."""

    @jit
    def f(a):
        a *= 2
        t = a + 1
        return a, np.asarray(a), a.astype(np.float64, copy=False), a[...], t, t, a + 1

    obs = []
    for a in (np.ones(2000), np.ones(2000, np.float32), np.ones(2000)):
        r = f(a)
        obs.append(([x is a for x in r], r[4] is r[5], np.shares_memory(r[4], r[6])))
    return obs


def case_results_of_calls_are_independent(jit):
    """Arrays from earlier calls and iterations are never reused."""

    @jit
    def f(a, keep):
        for i in range(200):
            a = a + 1
            if i % 50 == 0:
                keep.append(a)
        return a * 2, np.zeros(1000)

    keep, a = [], np.zeros(1000)
    first = f(a, keep)
    first[1][:] = 7
    return first, f(a + 5, keep), f(a, keep), keep, a


def case_swapping_rows_and_buffers(jit):
    """Swapping row views duplicates a row; swapping names swaps buffers."""

    @jit
    def f(m, a, b, steps):
        for t in range(steps):
            b[1:-1] = (a[2:] + a[:-2]) * 0.5
            a, b = b, a
        m[0], m[1] = m[1], m[0]
        m[2, 0], m[3, 0] = m[3, 0], m[2, 0]
        return a

    obs = []
    for steps in (200, 201, 0):
        m, a, b = data((4, 300)), data(1000), np.zeros(1000)
        obs.append((f(m, a, b, steps) is a, m, a, b))
    return obs


def case_ufunc_out_and_where(jit):
    """out= is returned, where= leaves other slots alone, and the inputs pick the loop."""

    @jit
    def f(a, b, out):
        r = np.multiply(a, b, out=out, where=b != 0)
        return r is out

    n = np.arange(2000)
    obs = []
    for t in (np.float64, np.float32, np.int8):
        out = np.full(2000, -1.0)
        obs.append((f((n * 1.1).astype(int).astype(t), (n % 5 * 1.1).astype(t), out), out))
    return obs
