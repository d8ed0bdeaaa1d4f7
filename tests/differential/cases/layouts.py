"""Layouts."""

import numpy as np

from tests.differential.observe import data, outcome


def case_strided_inputs(jit):
    """One function sees contiguous, Fortran, stepped and reversed arrays."""

    @jit
    def f(a):
        s = 0.0
        for r in range(a.shape[0]):
            for c in range(a.shape[1]):
                s = s * 0.5 + a[r, c]
                a[r, c] = s
        return s

    base = data((80, 80))
    views = [base[:40], base.T, base[::2, ::3], base[::-1, ::-1], base[5:45, 5:45], base[:40]]
    return [(f(v), base.copy()) for v in views]


def case_result_memory_order(jit):
    """Results follow the memory order of their inputs."""

    @jit
    def f(a, b):
        return (
            a * 2,
            a + b,
            a.copy(),
            np.copy(a),
            np.zeros_like(a),
            a.astype(np.float32),
            np.where(a > 0, a, b),
        )

    c = data((40, 50))
    t = np.asfortranarray(c)
    p = data((10, 12, 14)).transpose(1, 2, 0)
    return [
        [(r, r.strides) for r in f(a, b)]
        for a, b in [(c, c), (t, t), (t, c), (t, c[0]), (t[::2], t[::-2]), (p, p)]
    ]


def case_large_temporary_decides_result_order(jit):
    """NumPy reuses a large unnamed temporary, which then sets the result's order."""

    @jit
    def f(t, c):
        named = t * 2
        return t * 2 + c, named + c

    return [f(np.asfortranarray(data((n, n))), data((n, n), seed=1)) for n in (100, 181, 182, 100)]


def case_unaligned_array(jit):
    """Arrays whose data is not aligned are read and written correctly."""

    @jit
    def f(a):
        for i in range(len(a)):
            a[i] += i
        a *= 0.5
        return a + a

    raw = np.zeros(8 * 3000 + 1, np.uint8)
    packed = np.zeros(3000, [("tag", "u1"), ("x", "f8")])
    return [f(np.zeros(3000)), f(raw[1:].view(np.float64)), f(packed["x"]), raw, packed["tag"].copy()]


def case_byte_swapped_array(jit):
    """Non-native byte order is kept in place and dropped from new results."""

    @jit
    def f(a):
        for i in range(len(a)):
            a[i] += 1
        return a * 2, a[5], a.max(), a.copy().dtype.str

    obs = []
    for t in ("<f8", ">f8", "<i4", ">i4"):
        a = np.arange(2000).astype(t)
        obs.append((f(a), a.view(np.uint8)))
    return obs


def case_read_only_array(jit):
    """A read-only array fails at the first write and only if there is one."""

    @jit
    def f(a, log, at):
        for i in range(len(a)):
            log[i] = a[i] + 1
            if i == at:
                a[i] = -1
        return a[:3].flags.writeable, (a + 1).flags.writeable

    a, obs = np.zeros(3000), []
    for writeable, at in [(True, 1500), (False, -1), (False, 1600), (True, 1700)]:
        a.flags.writeable = writeable
        log = np.zeros(3000)
        obs.append((outcome(f, a, log, at), log, a.copy()))
    return obs


def case_zero_stride_arrays(jit):
    """Broadcast views repeat one memory cell for reads and writes."""

    @jit
    def f(a, b):
        for i in range(len(a)):
            a[i] += b[i]
        return a * b

    cell = np.zeros(1)
    repeated = np.lib.stride_tricks.as_strided(cell, (2000,), (0,))
    twos = np.broadcast_to(2.0, 2000)
    return [f(np.zeros(2000), twos), f(repeated, np.ones(2000)), cell, outcome(f, twos, twos)]


def case_array_metadata_changes_in_place(jit):
    """The same array object may have a new shape on the next call."""

    @jit
    def f(a):
        return a[1] * 2, len(a), a.sum(axis=0)

    a = np.arange(2400)
    obs = [f(a), f(a)]
    for shape in [(40, 60), (60, 40), (3000,)]:
        a.resize(shape, refcheck=False)
        obs.append(f(a))
    return obs


def case_non_numeric_dtypes(jit):
    """Object, string and time arrays use their own arithmetic."""

    @jit
    def f(a, b):
        for i in range(len(a)):
            last = a[i] + b[i]
        return str(last), [str(x) for x in (a + b)[-3:]], str((a + b).dtype)

    n = np.arange(1000)
    span = n.astype("m8[h]")
    span[-2] = np.timedelta64("NaT", "h")
    big = n.astype(object) * 2**62
    return [
        outcome(f, *p)
        for p in [
            (n, n),
            (big, big),
            (n.astype("U4"), n.astype("U4")),
            (n.astype("M8[D]"), span),
            (n.astype("M8[D]"), n * 1.0),
        ]
    ]
