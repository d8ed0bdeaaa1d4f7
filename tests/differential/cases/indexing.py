"""Indexing and shapes."""

import numpy as np

from tests.differential.observe import data, outcome, warned


def case_index_error_after_partial_writes(jit):
    """Writes made before an IndexError stay visible."""

    @jit
    def f(a, b, n):
        for i in range(n):
            a[i] = i + 1
            b[i] = -i

    obs = []
    for na, nb in [(3000, 3000), (3000, 1700), (1700, 3000), (0, 5)]:
        a, b = np.zeros(na), np.zeros(nb)
        obs.append((outcome(f, a, b, 3000), a, b))
    return obs


def case_negative_indexes_wrap_once(jit):
    """Negative indexes count from the end, down to -len only."""

    @jit
    def f(a, k):
        for i in range(len(a)):
            a[i] = a[i - k] + 1

    obs = []
    for k in (0, 1, 1500, 2000, 2001, -1, 2**64):
        a = np.arange(2000.0)
        obs.append((outcome(f, a, k), a))
    return obs


def case_each_axis_is_bounds_checked(jit):
    """A column past the row end raises although the flat offset is valid."""

    @jit
    def f(a, cols):
        s = 0
        for r in range(a.shape[0] - 1):
            for c in range(cols):
                s += a[r, c]
        return s

    a = np.arange(3000).reshape(60, 50)
    return [outcome(f, *args) for args in [(a, 50), (a, 51), (a[:, :20], 21), (a.ravel(), 5)]]


def case_index_of_unusual_type(jit):
    """Floats are not indexes and bools are masks."""

    @jit
    def f(a, k):
        for i in range(1500):
            r = a[k]
        return r

    a = np.arange(4.0)
    return [outcome(f, a, k) for k in (1, True, False, 1.0, np.uint8(2), np.array(1), None, (1,), [1])]


def case_slices_clamp(jit):
    """Slice bounds clamp, and a[:-0] is empty."""

    @jit
    def f(a, lo, hi, step):
        return a[lo:hi:step] * 2, a[:-lo] + 1

    a = np.arange(2000)
    spans = [
        (1, 1500, 1),
        (0, 10**6, 3),
        (1500, 10, 1),
        (-(10**6), 50, 1),
        (1999, -1, -1),
        (1999, None, -1),
        (5, 2**70, 2),
        (1, 5, 0),
    ]
    return [outcome(f, a, *s) for s in spans]


def case_empty_reductions(jit):
    """Empty sums are zero, empty means warn and empty maxima raise."""

    @jit
    def f(a, n, top):
        w = a[:n]
        return w.max() if top else (w.sum(), w.prod(), w.all(), w.mean())

    a = np.ones(2048)
    return [warned(f, a, n, top) for n in (2048, 0, 1) for top in (False, True)]


def case_broadcasting_varies_between_calls(jit):
    """Length-one axes broadcast and mismatches raise after earlier effects."""

    @jit
    def f(a, b, calls):
        calls[0] += 1
        return a * 2 + b

    a, calls = data((50, 40)), np.zeros(1, int)
    shapes = [(50, 40), (1, 40), (50, 1), (40,), (50,), (50, 39), (2, 1, 1), (0, 1, 1), (50, 40)]
    return [outcome(f, a, data(s, seed=1), calls) for s in shapes], calls


def case_output_is_not_broadcast(jit):
    """The target of a store or in-place operator cannot grow."""

    @jit
    def store(a, b):
        a[:] = b * 2

    @jit
    def update(a, b):
        a += b * 2

    a = np.zeros(2000)
    return [
        (outcome(g, a, np.ones(s)), a.copy())
        for s in [(2000,), (1,), (1, 2000), (2, 2000), (1999,)]
        for g in (store, update)
    ]


def case_array_truth_value(jit):
    """Only one-element arrays have a truth value."""

    @jit
    def f(a, width):
        hits = 0
        for i in range(len(a)):
            if a[i : i + width] > 0:
                hits += 1
        return hits

    return [warned(f, data(1500), w) for w in (1, 2, 0, 1)]


def case_repeated_fancy_indexes(jit):
    """a[idx] += v applies once per index while np.add.at accumulates."""

    @jit
    def f(idx, v):
        a, b, c = np.zeros(50), np.zeros(50), np.zeros(50)
        a[idx] += v
        np.add.at(b, idx, v)
        c[idx] = v
        return a, b, c

    idx = np.arange(3000) * 7 % 50
    return [f(idx, np.arange(3000.0)), f(idx - 50, np.ones(3000)), f(idx, 2.0)]


def case_fancy_store_checks_before_writing(jit):
    """A bad entry in an index array leaves the target untouched."""

    @jit
    def f(a, idx):
        a[idx] = a[0] + 1

    a, idx = np.zeros(2000), np.arange(2000)
    bad = idx.copy()
    bad[1500] = 2000
    return [(outcome(f, a, i), a.copy()) for i in (idx, bad, idx * 1.0, idx[::2])]


def case_boolean_mask_assignment(jit):
    """Masked stores consume values in order and check both lengths."""

    @jit
    def f(a, mask, v):
        a[mask] = v
        return a[mask] * 2

    mask = np.arange(2000) % 4 == 0
    obs = []
    for m, v in [
        (mask, 1.0),
        (mask, np.arange(500.0)),
        (mask, np.arange(2000.0)),
        (mask[:-1], 1.0),
        (mask.astype(int), 5.0),
        (mask & False, 1.0),
    ]:
        a = np.zeros(2000)
        obs.append((outcome(f, a, m, v), a))
    return obs


def case_separated_advanced_indexes(jit):
    """Advanced indexes split by a slice move their axis to the front."""

    @jit
    def f(a, i):
        return a[i, :, i] + 1, a[:, i, i] + 1, a[0, :, i] + 1, a[0][:, i] + 1, a[:, i] * 2

    a = np.arange(12.0**3).reshape(12, 12, 12)
    return [f(a, np.array([0, 3, 3, -1])), f(a, np.array([[1, 2], [2, 1]])), f(a, 2)]
