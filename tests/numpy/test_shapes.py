"""Reshaping, joining and constructing arrays."""

import pytest

from tests.numpy.trials import check

VECTORS = ("*[7]", "*[0]", "*[1]", "*[3000]")
MATRICES = ("*[3,4]", "*[0,4]", "*[12,1]", "*[1,12]", "*[70,90]")
CUBES = ("*[2,3,4]", "*[2,1,4]", "*[3,0,2]", "*[3,2,1]")
NUMBERS = ("3", "2.5", "-1", "1e10", "np.nan", "np.float32(7)")


def each(arrays, *rest):
    return tuple(f"{array} {other}" for other in rest for array in arrays)


CASES = [
    (
        "np.triu_indices(a, b, c), np.tril_indices(a, b, c)",
        "5 1 7",
        "7 -2 3",
        "3 9 3",
        "3 -9 3",
        "0 0 2",
        "-1 0 2",
    ),
    ("np.asarray(a, np.longlong), np.ascontiguousarray(a, np.longlong)", "i4[3]", "i8[3]"),
    ("np.logaddexp.reduce(a, 1), np.subtract.accumulate(a), np.fmax.reduce(a, None)", *MATRICES),
    ("a.prod(), a.cumprod(), a.max(0, keepdims=True), np.nanprod(a, 1)", "c16[3,4]", "c8[70,90]", "f2[3,4]"),
    ("a.sum(0), a.cumsum(1), np.ptp(a), np.nanmax(a), a.mean(), a.std(), np.nansum(a)", "f8[3,4]", "f2[3,4]"),
    (
        "np.roll(a, 1, 0) + np.roll(a, -2, 1) * np.roll(np.roll(a, -1, 0), 1, 1), np.roll(a, 1, (0, 1))",
        *MATRICES,
    ),
    (
        "b = np.roll(a, 1); c = np.roll(a, -1); a += b * c; c *= a; c, (np.roll(a, 2) * np.roll(a, 0)).max()",
        *VECTORS,
    ),
    (
        "np.asarray(a, order='F'), np.asfortranarray(a, 'f4'), np.astype(a, 'f4'), np.float64(a), a.mT",
        *MATRICES,
    ),
    ("a.astype(int, copy=False), np.array(a, copy=None, order='C'), np.array(a.T, copy=False)", *MATRICES),
    (
        "np.tile([1, b], 2), np.repeat(b, 3), np.ones_like(b), np.diff((b, 2)), np.convolve(a, [b, 2.0])",
        "*[9] 1.5",
        "*[1] 2",
    ),
    (
        "np.full((3, 4), a), np.c_[a, a * 2], np.insert(a, b, 1), np.stack((a, a), dtype='c16')",
        "*[4] -1",
        "*[3] 4",
    ),
    ("np.diagonal(a, 1, 1, 2), a.diagonal(0, -1, 0), np.moveaxis(a, (0, 1), (2, 0)), np.size(a, 1)", *CUBES),
    ("np.fill_diagonal(a, b); np.putmask(a, a > 1, 0); a", "*[3,4] *[3]", "*[3,4] *[2]"),
    ("a.imag = b; a.real = 2; a", "c16[3,4] *[4]", "f8[3] 1"),
    (
        "np.linspace(a, b, 7, dtype=int), np.linspace(np.float32(a), b), np.linspace(a, b, retstep=True)",
        "-3.3 8",
        "1 1",
    ),
    (
        "np.pad(a, (1, 2), constant_values=(b, 3)), np.cumulative_sum(a, include_initial=True)",
        "*[4] 2",
        "*[0] 1.5",
    ),
    ("np.ravel(a), np.swapaxes(a, 0, 1), np.transpose(a), a.transpose(1, 0), np.diagonal(a)", *MATRICES),
    ("np.ndim(a), np.shape(a), np.size(a), a.itemsize, a.nbytes, np.asanyarray(a), a.nonzero()", *MATRICES),
    ("np.empty_like(a).shape, np.ndarray(a.shape, a.dtype).shape, np.around(a, 1), a.trace()", *MATRICES),
    ("np.imag(a), a.conjugate(), a[0].conjugate(), a[:1].item(), a[0].item()", "c16[3]", "*[3]", "*[0]"),
    ("np.bool(a), np.int16(a), np.int32(a), np.longlong(a), np.complex64(a), np.complex128(a)", *NUMBERS),
    ("np.clongdouble(a).itemsize, np.matmul(b, b.T)", "2.5 i8[3,4]", "-1 u1[0,2]"),
    (
        "np.uint16(a), np.uint32(a), np.uint64(a), np.ulonglong(a), np.longdouble(a) > 2",
        *NUMBERS,
    ),
    ("a.reshape(-1), a.reshape(2, -1), np.reshape(a, (a.size, 1))", *MATRICES),
    ("a.reshape(b)", *each(CUBES[:1], "(4,6)", "(-1,3)", "(5,5)", "(-1,-1)", "(0,-1)", "(-2,12)", "(-4,-6)")),
    ("a.T.reshape(-1)", *MATRICES),
    ("a.reshape(a.shape[0], 1, a.shape[1])", *MATRICES),
    ("b = a.ravel(); b[:1] = 1; b, a.flatten(), np.ascontiguousarray(a)", *CUBES),
    ("a.squeeze(), np.expand_dims(a, (0, -1)), np.moveaxis(a, 0, -1)", *CUBES),
    ("np.squeeze(a, 1), np.atleast_2d(a[0, 0]), np.atleast_1d(a)", "*[2,1,4]", *CUBES),
    ("np.flip(a), np.flip(a, 1), np.flipud(a), np.fliplr(a) * 2", *MATRICES),
    ("np.array([a, b, 2])", "1.5 2", "1 2", "True 1j", "np.float32(1) np.int8(3)", "2**63 1", "None 1"),
    ("np.array(((a, b), (b, a)), np.float32), np.asarray(a)", "1.5 2", "1e300 2**40", "1j 2"),
    ("np.array((a, b), dtype=np.uint8)", "1 2", "300 1", "-1 1", "2.7 np.int64(-1)", "float('nan') 1"),
    ("np.array([1.0, 2.0, 3.0])[[0, 2, 1]], np.array([[1, a, 0], [0, 1, a], [0, 0, 1]])", "1.5", "2"),
    ("np.array([a, b + b])", "*[4] *[4]", "*[4] *[3]", "*[2,3] *[2,3]"),
    ("np.arange(a), np.arange(b, a), np.arange(a, b, -3)", "40 3", "0 0", "-5 7", "2**62 2**62"),
    ("np.arange(a, b, c, dtype=np.int8), np.arange(b, dtype=np.float32)", "1 50 2", "1 500 1", "1 5 0"),
    ("np.arange(a, b, c)", "0.1 7.3 0.13", "-0.0 3 1", "5 -1 -0.1", "1 1.05 0.1", "0 1 0.0", "0 np.nan 1"),
    (
        "np.linspace(a, b, c)",
        "0.1 7.3 33",
        "-0.0 -1 2",
        "1 1 5",
        "0 1 1",
        "0 1 0",
        "0 1 -1",
        "-1e308 1e308 4",
    ),
    ("np.linspace(a, b, 21, endpoint=False, dtype=np.float32)", "3 -8.5", "0 1e100", "np.float32(1) 2"),
    ("np.zeros(shape=a), np.ones(shape=(a, 2), dtype=int), np.full(shape=2, fill_value=a)", "3", "-1"),
    (
        "a.dtype == np.float64, a.dtype != b.dtype, a.dtype == 'i4', float == a.dtype",
        "*[2] *[2]",
        "i4[2] i4[2]",
    ),
    ("a.strides, a[::2, None].strides, np.expand_dims(a.copy(), (0, 2, 4)).strides", "*[3,4]"),
    ("np.mgrid[0:a, 1:b]", "3 5", "0 1", "-1 3"),
    ("np.eye(a), np.eye(a, b, c, np.int8), np.identity(b)", "3 4 1", "3 4 -2", "0 1 0", "2 2 5", "-1 2 0"),
    ("np.diag(a), np.diag(a, b)", *each(VECTORS[:3], "2", "-1")),
    ("np.diag(a, b), a.diagonal()", *each(MATRICES, "1", "-2", "9")),
    ("np.fill_diagonal(a, b); a", *each(MATRICES, "2"), "i1[2,2] 300", "i4[2,2] 2.5"),
    ("np.triu(a, b), np.tril(a + a, b)", *each(MATRICES, "1", "-2", "100", "-100"), "*[2,3,4] 0", "*[3] 0"),
    ("np.diff(a), np.diff(a, 2, axis=0)", *MATRICES, *VECTORS),
    ("np.round(a), a.round(2), np.round(a * 100, -1)", *MATRICES, "np.float64(2.675)", "np.float64(1e308)"),
    ("round(a, 3), np.round(b, 1)", "np.float64(2.6755) 0.25", "np.float32(1.2345) np.inf"),
    ("np.concatenate((a, b + b, a))", "*[3] *[4]", "*[0] *[1]", "*[2,3] *[4,3]", "*[2,3] *[2,4]", "*[] *[]"),
    ("np.concatenate([a, b], axis=-1)", "*[2,3] *[2,1]", "*[2,3] *[3]", "*[90,70] *[90,3]", "*[2,0] *[2,0]"),
    ("np.stack((a, b)), np.stack([a, b], axis=-1)", "*[3] *[3]", "*[2,3] *[2,3]", "*[3] *[1]"),
    ("np.hstack((a, b)), np.vstack((a, b)), np.column_stack((a, b))", "*[3] *[3]", "*[3,1] *[3,1]"),
    ("np.append(a, b), np.hstack((b, a))", "*[3] 1.5", "*[0] 1", "1 2.5", "*[3] *[2]", "*[2,2] *[2,2]"),
    ("np.roll(a, b), np.roll(a, b, 0)", *each(MATRICES, "1", "-14", "0")),
    ("np.roll(a, (1, -2), axis=(0, 1))", *MATRICES),
    ("np.repeat(a, b), a.repeat(b, 0), np.repeat(a, b, axis=-1)", *each(MATRICES, "3", "0", "21", "-1")),
    ("np.repeat(a, 3), np.column_stack((a, a)), np.arange(len(a)), np.linspace(0, 1, len(a))", "*[20001]"),
    ("np.hstack((a, a + 1)), np.repeat(a, 2, 0), a.T.reshape(-1)", "*[40,1]", "*[40,2]", "*[5,1,1]"),
    ("np.tile(a, b), np.tile(a, (2, 1, b))", *each(MATRICES[:4] + VECTORS[:1], "3", "0", "-1")),
    ("np.pad(a, b), np.pad(a, ((1, 0), (b, 2)), constant_values=7)", *each(MATRICES, "2", "0", "-1")),
    *(
        (f"np.pad(a, (b, 1), mode={mode!r})", *each(MATRICES, "2", "0", "5"))
        for mode in ("edge", "wrap", "reflect", "symmetric")
    ),
    (
        "np.concatenate((a, b)), np.stack((a, a), 1), np.hstack((a, a)), np.dstack((a, b))",
        "*[3,4]F *[3,4]F",
        "*[3,4]F *[3,4]",
        "*[3,1]F *[3,1]F",
        "*[2,3,4]F *[2,3,4]F",
    ),
    (
        "np.pad(a, 1), np.pad(a[1:], 2, 'edge'), np.tile(a, b), np.triu(a), a.round(1)",
        "*[4,5]F 2",
        "*[4,5]F 1",
        "*[4,1]F 2",
    ),
    (
        "a.reshape(6, 2, order='F'), a.ravel('F'), a.flatten('F'), a[:, :2].reshape(2, 3)",
        "*[3,4]",
    ),
    (
        "np.concatenate((a, b), None), np.atleast_3d(a), np.r_[1, b, 0.5], np.delete(b, -1)",
        "*[2,3] *[4]",
        "*[] *[0]",
    ),
    (
        "np.array(a), np.mean(a), np.max([a[0], 2])",
        "[0.5]*99",
        "[3]*50+[2**63]",
        "[0.5]*99+[1]",
        "[np.int8(3)]*40",
        "[1j]*40",
        "[]",
    ),
    ("b = [x * 2 for x in a]; np.array(b), np.vstack(b), np.concatenate(b)", "*[40,3]", "*[0,3]", "*[2,0]"),
    ("np.maximum(a, [1, b]), a == (b, 1), np.sqrt((b, 4.0))", "*[3,2] 1", "*[3] 1"),
    ("np.repeat(a, b), np.repeat(a[:, None], b, 0)", "*[4] i8[4]<1", "*[4] i1[3]"),
    (
        "np.diff(a, prepend=0), np.diff(a, append=a[:1]), np.trapezoid(a, a[::-1]), np.gradient(a, b)",
        "*[9] 0.5",
        "*[1] 2",
        "*[0] 2",
    ),
    (
        "np.gradient(a), np.gradient(a, 2, axis=0), np.trapezoid(a, dx=b, axis=0)",
        "*[4,5] 0.1",
        "*[4,5]F 0",
        "*[2,1] 1",
    ),
    (
        "np.average(a), np.average(a, 1, b), np.average(a, weights=a * a)",
        "*[4,9] *[9]",
        "*[4,9] *[4]",
        "*[0,2] *[2]",
    ),
    (
        "np.polyval(a, b), np.polyval([1.0, 2], 0.5), np.angle(b), np.angle(b * 1j, True)",
        "*[3] *[7]",
        "*[0] *[7]",
        "*[2] *[0]",
    ),
    (
        "np.nan_to_num(a), np.nan_to_num(a, nan=2, posinf=7.5), np.isposinf(a), np.isneginf(a)",
        "*[3,4]",
        "np.array([np.nan,np.inf,-np.inf])",
    ),
    (
        "np.isclose(a, b), np.isclose(a, 1, 0.5, equal_nan=True), np.isclose(0.1, a[0])",
        "*[30] *[30]",
        "*[3] 1.5",
        "*[3] *[2]",
    ),
    (
        "np.logspace(a, b, 9), np.tri(b, 3, 1), np.triu_indices(b, 1), np.tril_indices(b, m=2)",
        "0.5 4",
        "np.float32(2) 3",
        "1 0",
        "400 2",
    ),
    (
        "np.indices((a, 3)), np.indices((2, a), sparse=1), np.ogrid[:a, 1:4], np.meshgrid(b, b, sparse=1)",
        "2 *[3]",
        "0 *[0]",
        "-1 *[1]",
    ),
    (
        "np.split(a, 2), np.array_split(a, 3, 1), np.rot90(a), np.rot90(a, b)",
        "*[4,5] 2",
        "*[3,5] 3",
        "*[2,2] 4",
    ),
    (
        "b = np.lib.stride_tricks.sliding_window_view(a, b); b, b.sum(-1), b.max(0), a.view(np.int64)",
        "*[40] 9",
        "*[40] 3",
        "*[4] 5",
    ),
    (
        "np.finfo(a.dtype).eps, np.iinfo('i1').min, np.result_type(a, np.dtype('i4')).char",
        "*[2]",
        "i4[2]",
        "c8[2]",
    ),
    (
        "np.issubdtype(a.dtype, np.integer), np.isscalar(b), np.iscomplexobj(a), np.isrealobj(b), np.real(b)",
        "*[2] 1.5",
        "i4[2] 1j",
        "c8[2] *[2]",
    ),
    ("np.meshgrid(a, b) + np.meshgrid(a, b, a, indexing='ij')", "*[3] *[4]", "*[0] *[1]", "*[2,2] *[3]"),
]


@pytest.mark.parametrize("case", CASES, ids=lambda case: case[0])
def test_agrees_with_numpy(case):
    check(*case)
