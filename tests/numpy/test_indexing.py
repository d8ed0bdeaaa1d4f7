"""Basic and advanced indexing, and the functions that look things up."""

import warnings

import numpy as np
import pytest

import bytelift
from tests.numpy.trials import check
from tests.oracle import differences, ran_native_code

MASKED = ("*[200] ?[200]", "*[0] ?[0]", "*[64] ?[64]", "*[9,15] ?[9,15]", "*[5] ?[4]", "*[5,3] ?[5]")
STREAMED = ("*[0] ?[0] *[0]", "*[150,200] ?[150,200] *[150,200]", "*[5] ?[4] *[5]")
INDEXED = (
    "*[9] i8[20]<9",
    "*[9] i8[0]<9",
    "*[9] i4[30]<10",
    "*[9] u1[2,3]<9",
    "*[9,40] i2[5]<9",
    "*[0] i8[1]<1",
)

CASES = [
    (
        "[(i, x, 1 << b * i[0]) for i, x in np.ndenumerate(a[:, 1:])], [x for x in a.T.flat]",
        "*[3,3] 1",
        "*[3,3] 40",
    ),
    (
        "a[:, b] += 1; a[:, b, 1:], a.take(b, 1, mode='wrap'), np.take(a, b * 99, mode='clip')",
        "*[3,4,5] i8[3]<4",
        "*[0,4,5] i8[3]<4",
    ),
    (
        "np.histogram(a, b, density=True), np.histogram(a, 7, (-1, 2.2))",
        "f4[3000] 50",
        "*[300] 9",
        "f4[9] 60000",
    ),
    ("np.histogram(a, np.sort(b))", "*[300] f8[6]", "f4[300] f4[2]", "f8[5] f8[1]", "i8[99] np.arange(5.0)"),
    (
        "a[b], a[b:], a[::-1, b], a[None, ..., 1:b:2], a[b, -1]",
        "*[4,5] 2",
        "*[4,5] -4",
        "*[4,5] 4",
        "*[0,5] 0",
    ),
    ("a[b:c] = a[:c - b]; a[-1] = 3; a", "*[9] 2 7", "*[9] 5 20", "*[3000] 1 3000", "*[4,3] 1 3"),
    ("a[b]", *MASKED),
    ("a[a > b]", "f8[300] 0", "f4[300] -9", "i1[300] 99", "f8[400000] 3.9", "f8[400000] -3.9"),
    ("a[b] = 1; a", *MASKED),
    ("a[a > b] = c; a", "f8[300] 0 1.5", "i1[300] 0 300", "i8[5,5] 0 np.nan", "f4[9] 9 1e300"),
    ("a[b] = a[b] * 2 + c[b]; a", "*[200] ?[200] *[200]", "*[9,15] ?[9,15] *[9,15]", "*[9] ?[9] *[8]"),
    ("m = a > b; a[m] = 1 / a[m]; a", "f8[30,30] 0", "f8[300] -9", "f8[400000] -3", "i8[300] -5"),
    (
        "v = a[b]; v.mean(), a[b].max(), (a[b] * c[b]).sum(), a[a > 1].std()",
        "*[200] ?[200] *[200]",
        *STREAMED,
    ),
    (
        "a[b].argmin(), np.exp(a[c > 0]).sum(), (a[b] > 3).any(), len(c[b])",
        "*[9,15]F ?[9,15] *[9,15]",
        *STREAMED,
    ),
    ("a[b] += np.sqrt(c[b]) + 1; a", "*[200] ?[200] u1[200]", *STREAMED, "f8[40000] ?[40000] f8[40000]"),
    ("a[a > b] = np.log(a[a > b]) * 2; a", "f8[300] 0", "f4[300,200] 0", "f4[40000] -3.99", "f8[9] -9"),
    ("a[1:-1, 1:-1][b] *= 2; a[1:, ::2][a[1:, ::2] < 0].sum()", "*[9,15] ?[7,13]", "*[300,70] ?[298,68]"),
    ("a[b] += c; a", "*[70] ?[70] 2", "*[70] ?[70] *[1]", "*[70] ?[70] *[3]"),
    ("a[b] = c; a", "*[70] ?[70] *[1]", "*[70] ?[70] *[]", "*[70] ?[70] *[70]", "*[4,3] ?[4] *[3]"),
    ("a[b] = a[1:][b[1:]]; a[b] = a[:1]; a", "*[70] ?[70]"),
    ("a[a] = False; a", "?[70]"),
    ("a[b]", *INDEXED),
    ("np.take(a, b), a.take(b, 0), a.T.take(b, axis=-1)", *INDEXED, "*[9] u8[3]<9"),
    ("a[b] = 1; a", *INDEXED),
    (
        "a[b] = c; a",
        "*[9] i8[20]<9 *[20]",
        "*[9] i8[20]<10 *[20]",
        "*[9,3] i8[4]<9 *[3]",
        "*[9] i8[2,3]<9 *[3]",
    ),
    ("a[b] += a[b[::-1]]; a", *INDEXED),
    ("a[b] = a[:3]; a[a] = 0; a", "i8[20]<20 i8[3]<20"),
    (
        "a[b, c]",
        "*[5,6] i8[7]<5 i4[7]<6",
        "*[5,6] i8[3,1]<5 i8[4]<6",
        "*[5,6] i8[2]<5 i8[3]<6",
        "*[5,6,2] i8[7]<5 1",
    ),
    (
        "a[b, c] = d; a",
        "*[2,3] i8[9]<2 i8[9]<3 *[9]",
        "*[2,3] i8[9]<2 i8[9]<4 1",
        "*[2,3] i8[4,1]<2 i8[4]<3 *[4,4]",
    ),
    (
        "a[:, b], a[1:, b, None], a[..., b]",
        "*[4,6] i8[3]<6",
        "*[4,6] ?[6]",
        "*[4,6] ?[5]",
        "*[4,6] i8[2,2]<6",
    ),
    ("a[b, :, 1], a[:, b, b], a[0, :, b], a[b, ..., b]", "*[3,4,5] i8[6]<3", "*[3,3,3] ?[3]"),
    (
        "a[:, b] = c; a",
        "*[4,6] i8[3]<6 *[4,3]",
        "*[4,6] i8[9]<6 *[4,1]",
        "*[4,6] ?[6] 2",
        "*[4,6,2] i8[3]<6 *[2]",
    ),
    ("a[b]", "*[3,4,5] ?[3,4]", "*[3,4,5] ?[4,3]", "*[3,4,5] i8[4]<3"),
    ("a[[b, c]] = a[[c, b]]; a", "*[4,5] 0 2", "*[4] -1 1", "*[4] 0 4", "*[2] True False"),
    ("np.nonzero(a) + np.where(a > 0), np.flatnonzero(a)", "*[200]", "*[0]", "*[9,15]", "*[3,4,5]", "*[3,0]"),
    ("np.nonzero(a > -9)", "f8[300]", "f8[9,15]"),
    ("a[b] = a[b[::-1]]; a", "*[9,3] i8[4]<9", "*[9,7] i8[4]<9", "*[9,17] i8[4]<9"),
    ("np.argwhere(a > 0)", "*[9,15]", "*[30]", "*[3,0]", "*[100,100]"),
    ("np.sort(a), np.argsort(a)", "*[30]", "*[0]", "*[3,4]"),
    ("np.convolve(a, b), np.correlate(a, b, 'same')", "*[30] *[4]", "*[3] *[5]", "*[3] *[0]"),
    (
        "a[1] = [b, 2]; a[:1] = (c, b); a",
        "*[3,2] 1.5 2",
        "i1[3,2] 300 1",
        "*[3,3] 1 1",
        "*[3] 1 1",
        "f4[2,2] 1e300 1",
    ),
    ("a += (b, 1); a * [b, 2.5], (b, b) - a", "*[3,2] 1.5", "f4[2] 3", "*[3] 1"),
    ("a.take(b), a.tolist()", "*[3,2] -5", "*[0] 0", "*[3] 3"),
    ("np.copyto(a, b); a", "*[3,4] *[4]", "i4[3] f8[3]", "*[3] *[2]"),
    ("m = np.arange(len(a)) % 700 < b; a[m] = 3; a[~m] = -a[m][:1]; a[m]", "f8[20001] 300", "i1[9000] 699"),
    ("a[b]", "f4[50] i8[20000]<50", "f4[50] i2[20000]<51"),
    ("a[np.where(a > 0)]", "*[9,15]", "*[30]"),
    (
        "np.add.at(a, b, c); a",
        "*[5] i8[30]<5 *[30]",
        "*[5] i8[30]<6 1",
        "i8[5] u1[3000]<5 1",
        "f8[2] i8[9]<2 1e308",
    ),
    (
        "np.add.at(a, (b, c), d); a",
        "*[3,4] i8[9]<3 i8[9]<4 *[9]",
        "f8[2,2] i8[9]<2 i8[9]<2 1e308",
        "f8[2,2] i8[9]<2 i8[9]<3 1",
    ),
    ("np.subtract.at(a, b, c); a", "*[4,3] i8[9]<4 *[9,3]", "c16[4,3] i8[2,5]<4 *[3]"),
    (
        "np.take_along_axis(a, b, 1), a[np.ix_(b[0], b[1])]",
        "*[3,3] i8[3,2]<3",
        "*[3,3] i8[3,2]<4",
        "*[3,3] i8[2,2]<3",
    ),
    (
        "a.flat[b], a.flat[1::2], a.flat[c], len(a.flat)",
        "*[3,4] -5 i8[4]<12",
        "*[3,4] 12 i8[4]<12",
        "*[0] 0 i8[0]<1",
    ),
    ("a.flat[b] = 2; a.flat[::5] += 1; a", "*[4,4] 7", "*[4,4] -17", "*[0,4] 0"),
    ("[x for x in a.flat], [(i, x) for i, x in np.ndenumerate(a)]", "*[2,3]", "*[0,3]"),
    (
        "[a[i] for i in np.ndindex(a.shape)], np.unravel_index(b, a.shape)",
        "*[2,3,2] 7",
        "*[2,0,2] 0",
        "*[2,1,2] 4",
    ),
    (
        "[b // (j - i - 2) for i, j in np.ndindex(a, 2)], [(1 << 31 * i) + j for i, j in np.ndindex(3, a)]",
        "2 1",
        "0 1",
        "-1 1",
    ),
    (
        "np.sort(a, 0), a.argsort(kind='stable'), np.sort(a, None), np.partition(a, 1)",
        "*[3,4]",
        "*[0,4]",
        "*[3,1]",
    ),
    ("a.sort(); a", "*[30]", "*[3,4]", "*[]"),
    ("np.unique(a, return_counts=True)", "i1[300]", "*[30]", "*[3,5]", "*[0]", "*[1]"),
    ("np.percentile(a, b), np.quantile(a, b / 100)", "*[30] 25", "f8[3,5] 100", "f8[2] 0", "f8[9] 62.5"),
    ("np.percentile(a, [2.5, b])", "f8[30] 50", "f8[1] 50", "f8[7] 101", "f8[7] np.nan", "f8[7] True"),
    ("np.percentile(a * b, c)", "f8[30] 1.0 40", "f8[30] 0.0 40", "f8[30] 0.0 70", "f8[4] -0.0 50"),
    ("np.kron(a, b)", "*[2,3] *[4,2]", "*[3] *[4]", "*[2,2] *[3]", "*[0,2] *[2,2]", "f8[3,2]F f8[2,2]F"),
    ("np.median(a), np.unique(a)", "*[30]", "*[3,5]", "*[0]", "i1[300]"),
    ("np.digitize(a, np.sort(b)), np.digitize(1.5, np.sort(b), True)", "*[30] *[4]", "*[2,2] *[0]"),
    (
        "np.copyto(a, b, where=c); np.copyto(a[0], 2); a",
        "*[3,4] *[3,4] ?[4]",
        "i4[3,1] f8[3,1] ?[1]",
        "u1[2,2] 1 ?[2]",
    ),
    ("np.select([a > 1, a < b], [a * 2, 3], b)", "*[3,4] 0.5", "*[3,4] *[4]", "u1[4] 1"),
    ("np.maximum.at(a, b, c); np.subtract.at(a, b, 1); a", "i8[5] i8[30]<5 i4[30]"),
    (
        "np.searchsorted(a, b), a.searchsorted(b, side='right')",
        "*[9] *[4]",
        "*[9] 0.5",
        "*[0] *[2,2]",
        "*[2,2] 1",
    ),
    (
        "np.interp(a, b, c), np.interp(0.5, b, c, right=2)",
        "*[5] *[7] *[7]",
        "*[2,2] *[1] *[1]",
        "*[5] *[7] *[6]",
    ),
    ("np.bincount(a), np.bincount(a, b, minlength=30)", "u1[40] *[40]", "i8[40] *[40]", "i8[0] *[0]"),
    ("np.histogram(a, b)", "f8[300] 7", "f8[1] 3", "f8[0] 3", "f8[5,6] 1", "f8[9] 0", "f8[150000] 1000"),
    (
        "np.histogram(a, 9, (b, 3), weights=c)",
        "f8[300] -1.5 f8[300]",
        "f8[150000] 0 f8[150000]",
        "f8[9] 4 f8[9]",
    ),
    ("np.histogram(a, b), np.histogram(a, 7, (0, 7))", "i8[300] 6", "u1[50] 19", "i1[50] 3", "*[50] 4"),
    ("np.histogram(np.linspace(a, b, 2001), 100)", "0.1 0.7", "-3 1e9", "1 1+1e-14"),
]
#: Their operands overlap, which is left to NumPy.
OVERLAPPING = ("a[b] = a[1:][b[1:]]; a[b] = a[:1]; a", "a[a] = False; a", "a[b] = a[:3]; a[a] = 0; a")


@pytest.mark.parametrize("case", CASES, ids=lambda case: case[0])
def test_agrees_with_numpy(case):
    check(*case, compiled=case[0] not in OVERLAPPING)


def test_fields_of_a_structured_array():
    def update(records):
        records["x"] = records["x"] * records["n"]
        records["n"][0] += 1
        return records["x"]

    jitted = bytelift.jit(update)
    for align in (True, False):
        dtype = np.dtype([("n", "i4"), ("x", "f8")], align=align)
        expected, actual = (np.array([(1, 2.5), (3, 4.5)], dtype) for _ in range(2))
        assert list(differences(update(expected), jitted(actual))) == []
        assert expected.tolist() == actual.tolist()
        assert not align or bytelift.explain(jitted).breaks == []


@pytest.mark.parametrize("mode", ["errstate", "filter"])
def test_a_masked_update_that_raises_stores_nothing(mode):
    def update(a):
        a[a > -2] = np.sqrt(a[a > -2])

    jitted = bytelift.jit(update)
    jitted(np.ones(50_000))
    assert ran_native_code(jitted)
    for _ in range(6):
        a = np.linspace(9, -1, 50_000)
        with np.errstate(invalid="raise" if mode == "errstate" else "warn"), warnings.catch_warnings():
            warnings.simplefilter("error")
            with pytest.raises((FloatingPointError, RuntimeWarning)):
                jitted(a)
        assert np.array_equal(a, np.linspace(9, -1, 50_000))
