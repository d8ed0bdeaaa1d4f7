"""A statement for each NumPy function that is compiled, for `sweep.py` to time.

a and b are vectors, m and k square matrices, and p one that is positive definite. ones is a vector of ones,
unit one of numbers below 1, i holds indexes into a, and mask selects half of it. Each has about as many
elements as the size being timed.
"""

import numpy as np

_UFUNCS = {
    each.__name__: each for each in vars(np).values() if isinstance(each, np.ufunc) and not each.signature
}
del _UFUNCS["isnat"]
_DOMAINS = dict.fromkeys(("arccos", "arcsin", "arctanh"), "unit")

#: By the arguments that they are given.
_FUNCTIONS = {
    "a": "all amax amin angle any argmax argmin argsort argwhere around asanyarray asarray "
    "ascontiguousarray atleast_1d atleast_2d atleast_3d average copy count_nonzero cumsum diff empty_like "
    "flatnonzero flip gradient imag iscomplexobj isneginf isposinf isrealobj isscalar linalg.norm max mean "
    "median min nan_to_num nanargmax nanargmin nancumsum nanmax nanmean nanmin nanstd nansum nanvar ndim "
    "nonzero ones_like ptp real round shape size sort std sum trapezoid unique var zeros_like",
    "a, b": "allclose append array_equal dot inner isclose result_type vdot",
    "(a, b)": "array column_stack concatenate dstack hstack stack vstack",
    "a, 2": "array_split delete full_like partition repeat roll split tile",
    "a, b[:5]": "convolve correlate",
    "b": "cumulative_sum",
    "ones": "cumprod nancumprod nanprod prod",
    "m": "asfortranarray diag diagonal fliplr flipud ravel rot90 squeeze trace transpose tril triu",
    "m, 0, 1": "moveaxis swapaxes",
    "m, 1": "expand_dims pad",
    "m[0], k[0]": "meshgrid outer",
    "m, k[0]": "matmul",
    "m, k": "tensordot",
    "p": "linalg.cholesky linalg.det linalg.inv",
    "len(a), a.dtype": "empty ndarray ones zeros",
    "len(m), dtype=m.dtype": "eye identity tri",
    "len(m)": "tril_indices triu_indices",
    "0, 1, len(a)": "linspace logspace",
    "a[0]": "bool clongdouble complex128 complex64 float16 float32 float64 int16 int32 int64 int8 longdouble "
    "longlong uint16 uint32 uint64 uint8 ulonglong",
    "a.dtype": "dtype",
}
_METHODS = {
    "a.{}()": "all any argmax argmin argsort conj conjugate copy cumsum max mean min nonzero round std sum "
    "tolist var",
    "ones.{}()": "cumprod prod",
    "m.{}()": "diagonal flatten ravel squeeze trace transpose",
    "m.{}": "T dtype imag itemsize mT nbytes ndim real shape size strides",
    "m.{}(axis=0)": "argmax cumsum max mean std sum",
    "m.{}(axis=1)": "argmax cumsum max mean std sum",
}
_OTHERS = """
np.arange(len(a), dtype=a.dtype)
np.astype(a, np.float64)
np.bincount(i)
np.clip(a, 2, 5)
np.copyto(a, b)
np.cov(a.reshape(2, -1))
np.corrcoef(a, b)
np.percentile(a, (5, 95))
np.quantile(a, 0.3)
np.unique(a, return_counts=True)
np.kron(m[0], k[0])
np.cross(a[: len(a) // 3 * 3].reshape(-1, 3), b[:3])
np.digitize(a, np.sort(b[:4]))
np.einsum("ij,ij->i", m, k)
np.fill_diagonal(m, 2)
np.finfo(np.float32).eps
np.full(len(a), 3, a.dtype)
np.histogram(a, 20)
np.iinfo(np.int32).max
np.indices(m.shape)
np.insert(a, 2, 1)
np.interp(a, b[:2], b[:2])
np.issubdtype(a.dtype, np.integer)
m[np.ix_(i[: len(m)] % len(m), i[: len(m)] % len(m))]
np.lib.stride_tricks.sliding_window_view(a, 5).sum(-1)
np.linalg.solve(p, p[0])
[x for _, x in np.ndenumerate(m[:300, :300])]
[m[index] for index in np.ndindex(m[:300, :300].shape)]
np.polyval(b[:4], a)
np.putmask(a, mask, 1)
np.reshape(a, (2, -1))
np.searchsorted(b[:2], a)
np.select([mask, a > 4], [a, b])
np.take(a, i)
np.take_along_axis(a, i, 0)
np.unravel_index(i[0], (len(a), 2))
np.where(mask, a, b)
np.add.accumulate(a)
np.add.at(a, i, b)
np.add.outer(m[0], k[0])
np.add.reduce(a)
a.astype(np.float64)
a.clip(2, 5)
a.dot(b)
a.fill(2)
a[:1].item()
a.repeat(2)
a.reshape(2, -1)
b[:2].searchsorted(a)
a.sort()
m.swapaxes(0, 1)
a.take(i)
a.view(a.dtype)
m.flat[::2]
a[0].astype(np.float64), a[0].conjugate(), a[0].item(), a[0].round()
a[i]
m[i[: len(m)] % len(m)]
a[i] = b
a[mask]
a[mask].mean()
a[mask] = 1
a[b > 4] = 1
a[mask] = b[mask]
a[mask] += 1
a[1:] = b[:-1]
a += b
"""

STATEMENTS = [
    *(
        f"np.{name}({'a, b' if ufunc.nin == 2 else _DOMAINS.get(name, 'a')})"
        for name, ufunc in _UFUNCS.items()
    ),
    *(f"np.{name}({arguments})" for arguments, names in _FUNCTIONS.items() for name in names.split()),
    *(form.format(name) for form, names in _METHODS.items() for name in names.split()),
    *_OTHERS.strip().splitlines(),
]
#: These may round differently from NumPy, and these leave their result unset.
APPROXIMATE = ("corrcoef", "cov", "dot", "einsum", "inner", "matmul", "norm", "tensordot", "vdot")
UNSET = ("empty", "empty_like", "ndarray")
