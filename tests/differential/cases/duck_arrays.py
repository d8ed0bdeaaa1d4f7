"""Subclasses and duck arrays."""

import warnings

import numpy as np

from tests.differential.observe import data, outcome


def case_masked_array(jit):
    """Masked entries are skipped and division by zero masks."""

    @jit
    def f(a, b):
        q = a / b
        return q, q.max(), (a * 2).sum()

    a, b = np.arange(2000.0), np.arange(2000.0) % 4 + 1
    m = np.ma.masked_greater(a, 1500)
    obs = []
    for x, y in [(a, b), (m, b), (m, b - 1), (a, b)]:
        q, top, total = f(x, y)
        obs.append((type(q).__name__, np.ma.filled(q, -1), np.ma.getmaskarray(q), top, total))
    return obs


def case_matrix_subclass(jit):
    """For np.matrix, * multiplies matrices and rows stay two-dimensional."""

    @jit
    def f(a):
        return a * a + 1, a[0] + 1, a.sum(axis=1)

    a = np.arange(1600).reshape(40, 40)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", PendingDeprecationWarning)
        return [[(type(r).__name__, np.asarray(r)) for r in f(x)] for x in (a, np.matrix(a), a)]


def case_array_ufunc_override(jit):
    """A duck array receives every ufunc call in order."""
    log = []

    class Duck(np.lib.mixins.NDArrayOperatorsMixin):
        def __init__(self, v):
            self.v = v

        def __array_ufunc__(self, ufunc, method, *inputs, **kw):
            log.append((ufunc.__name__, method))
            return Duck(getattr(ufunc, method)(*[getattr(x, "v", x) for x in inputs], **kw))

    @jit
    def f(a, b):
        return np.maximum(a * 2 + b, 0) - np.abs(b)

    a = data(2000)
    return [f(a, a), f(a, Duck(a)).v, f(Duck(a), a).v, f(a, a), log]


def case_subclass_overrides_indexing(jit):
    """An ndarray subclass may redefine element access."""

    class Ring(np.ndarray):
        def __getitem__(self, i):
            return super().__getitem__(i % len(self))

    @jit
    def f(a, n):
        s = 0
        for i in range(n):
            s += a[i]
        return s, type(a + 1).__name__

    a = np.arange(2000)
    return [outcome(f, x, n) for x, n in [(a, 2000), (a.view(Ring), 2000), (a.view(Ring), 3000), (a, 3000)]]


def case_lists_instead_of_arrays(jit):
    """Lists repeat and concatenate, and may mix element types."""

    @jit
    def f(a):
        s = 0
        for i in range(len(a)):
            s += a[i]
        return s, a * 2 + a

    mixed = list(range(1500))
    mixed[700], mixed[900] = 0.5, True
    return [outcome(f, x) for x in (np.arange(1500), list(range(1500)), mixed, tuple(mixed), mixed + [None])]
