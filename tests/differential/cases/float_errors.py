"""Floating-point errors."""

import sys
import warnings

import numpy as np

from tests.differential.observe import data, outcome, warned


def case_warnings_name_each_operation(jit):
    """Each ufunc issues its own warning once, in evaluation order."""

    @jit
    def f(a, b):
        return np.sqrt(a) + 1 / b + a * 1e300

    ok = np.ones(3000)
    a, b = ok.copy(), ok.copy()
    a[2500], a[2600], a[10], b[100], b[101] = -1, -2, 1e10, 0, 0
    return [warned(f, ok, ok), warned(f, a, ok), warned(f, ok, b), warned(f, a, b), warned(f, ok, ok)]


def case_errstate_of_the_caller(jit):
    """The caller's error state decides between ignoring, warning and raising."""

    @jit
    def f(a, out):
        for i in range(len(a)):
            out[i] = 1.0 / a[i]

    obs = []
    for mode in ("ignore", "warn", "raise", "ignore"):
        out = np.zeros(3000)
        with np.errstate(divide=mode):
            obs.append((warned(f, np.arange(-1500.0, 1500.0), out), out))
    return obs


def case_errstate_inside_function(jit):
    """An errstate block covers only the operations evaluated inside it."""

    @jit
    def f(a, b):
        with np.errstate(all="ignore"):
            quiet = a / b
        loud = a // b
        with np.errstate(under="raise"):
            tiny = a * 1e-300
        return quiet + loud + tiny

    a = np.ones(2000)
    return [warned(f, a, a), warned(f, a, a * 0), warned(f, a * 1e-100, a), np.geterr()]


def case_inplace_ufunc_finishes_before_raising(jit):
    """A floating-point error is raised after the whole array has been written."""

    @jit
    def f(a, b, c):
        a /= b
        c[:] = a

    obs = []
    for hole, as_error in [(2.0, False), (0.0, False), (0.0, True)]:
        a, b, c = np.ones(3000), np.full(3000, 2.0), np.zeros(3000)
        b[1000] = hole
        with warnings.catch_warnings(), np.errstate(divide="warn" if as_error else "raise"):
            warnings.simplefilter("error")
            obs.append((outcome(f, a, b, c), a, c))
    return obs


def case_where_evaluates_both_branches(jit):
    """np.where warns about elements that it does not select."""

    @jit
    def f(a):
        return np.where(a > 0, np.sqrt(a), 0.0), np.where(a != 0, 1 / a, a)

    return [warned(f, np.arange(lo, 2000.0)) for lo in (1, 0, -5, 1)]


def case_integer_scalars_warn_and_arrays_wrap(jit):
    """NumPy integer overflow warns for scalars and is silent for arrays."""

    @jit
    def f(a, k):
        whole = a * k
        for i in range(len(a)):
            a[i] = a[i] * k
        return whole, a

    obs = []
    for t in (np.int32, np.int64, np.uint16):
        a = np.ones(2000, t)
        a[[700, 1400]] = np.iinfo(t).max
        obs += [warned(f, a.copy(), 1), warned(f, a.copy(), 3)]
    return obs


def case_warning_points_at_source_line(jit):
    """Warnings carry the file and line of the operation."""

    @jit
    def f(a):
        b = a - 1
        c = 1 / b
        return c * 0

    obs = []
    for v in (2.0, 1.0, 1.0):
        with warnings.catch_warnings(record=True) as seen:
            warnings.simplefilter("always")
            f(np.full(2000, v))
        here = sys._getframe().f_code
        obs.append(
            [(str(w.message), w.filename == here.co_filename, w.lineno - here.co_firstlineno) for w in seen]
        )
    return obs


def case_nan_in_extrema(jit):
    """max and argmax propagate the first nan; fmax and nanmax skip it."""

    @jit
    def f(a, b):
        return (
            a.max(),
            a.min(),
            a.argmax(),
            a.argmin(),
            np.nanmax(a),
            np.maximum(a, b),
            np.minimum(b, a),
            np.fmax(a, b),
            np.clip(a, -1, 1),
        )

    obs = []
    for holes in ([], [0], [1200, 1300], [2999]):
        a = data(3000)
        a[holes] = np.nan
        obs.append(warned(f, a, data(3000, seed=1)))
    return obs


def case_nan_in_sorting_and_branches(jit):
    """nan sorts last, is truthy and fails every ordered comparison."""

    @jit
    def f(a):
        low = other = 0
        for x in a:
            if x < 0:
                low += 1
            if not x >= 0:
                other += 1
        s = np.sort(a)
        return (
            low,
            other,
            s,
            np.argsort(a, kind="stable"),
            np.searchsorted(s, np.nan),
            np.where(a, 1, 0),
            a != a,
        )

    a = np.floor(data(2000))
    b = a.copy()
    b[::97] = np.nan
    return [warned(f, a), warned(f, b), warned(f, b.astype(np.float32))]


def case_float32_sum_accuracy(jit):
    """Long float32 sums keep pairwise accuracy (approx)."""

    @jit
    def f(a):
        return a.sum(), (a * a).sum(), a.mean()

    a = np.full(100_000, 0.1, np.float32)
    spike = np.ones(100_000, np.float32)
    spike[0] = 2.0**24
    return [f(a), f(spike), f(a[::2])]


def case_axis_reductions_and_products(jit):
    """Reductions accept negative and tuple axes; products check shapes (approx)."""

    @jit
    def f(a, w, axis):
        centred = a + a.mean(axis=axis, keepdims=True)
        return centred.std(axis=axis, ddof=1), a.max(axis=axis), centred @ w

    a, w = data((10, 12, 14)) + 5, data(14) + 5
    return [outcome(f, a, w, ax) for ax in (0, -1, (0, 2), None, 3, (1, 1))] + [outcome(f, a, w[:5], 0)]
