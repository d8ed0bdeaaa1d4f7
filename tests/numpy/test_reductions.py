"""Reductions and scans give NumPy's bits, layouts, warnings and errors, and are compiled."""

import copy
import os
import tracemalloc
import warnings

import numpy as np
import pytest

import bytelift
from bytelift.library import workers
from tests.oracle import differences, fresh_compiler

#: Set it to a larger number for a longer search.
SEEDS = range(int(os.environ.get("REDUCTION_SEEDS", "60")))
REAL = ("f8", "f8", "f4", "f4", "i8", "i4", "i1", "u2", "u8", "?")
ANY = (*REAL, "c16", "c8")
CALLS = {
    "np.sum": ANY,
    "{}.sum": ANY,
    "np.add.reduce": ANY,
    "np.prod": REAL,
    "np.mean": ANY,
    "{}.var": ANY,
    "np.std": ANY,
    "np.var": ANY,
    "np.amin": REAL,
    "np.amax": REAL,
    "np.min": REAL,
    "{}.max": REAL,
    "np.ptp": ("f8", "i4"),
    "np.any": ANY,
    "{}.all": ANY,
    "np.count_nonzero": ANY,
    "np.bitwise_xor.reduce": ("i8", "u1", "?"),
    "np.bitwise_and.reduce": ("i2", "u8"),
    "np.nansum": ANY,
    "np.nanprod": REAL,
    "np.nanmean": ANY,
    "np.nanstd": REAL,
    "np.nanmin": REAL,
    "np.nanmax": REAL,
}
CALLS_ON_ONE_AXIS = {
    "np.argmin": REAL[:-1],
    "{}.argmax": REAL[:-1],
    "np.nanargmax": REAL[:-1],
    "np.argmax": REAL[:-1],
    "np.nanargmin": REAL[:-1],
    "np.cumprod": REAL,
    "np.nancumprod": REAL,
    "np.cumsum": ANY,
    "{}.cumprod": REAL,
    "np.nancumsum": REAL,
}
SOURCES = ("a", "a", "(a * b)", "(a + b[..., :1])", "np.where(a == b, a, b)", "np.tanh(a)")
LENGTHS = (2, 3, 5, 7, 8, 9, 16, 17, 33, 64, 130, 300)


def define(text):
    namespace = {"np": np}
    exec(text if text.startswith("def") else f"def f(a, b=None):\n    return {text}", namespace)
    return namespace["f"]


def observe(function, args):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            result = function(*args)
        except Exception as error:
            result = type(error), str(error)
    return result, [(str(each.message), each.filename, each.lineno) for each in caught]


def check(text, *calls, compiled=True, approximate=False):
    """The first call must run natively from end to end. The others may be left to NumPy."""
    plain = define(text)
    with fresh_compiler():
        fast = bytelift.jit(define(text))
        for number, args in enumerate(calls):
            found = differences(observe(plain, args), observe(fast, args), approximate)
            assert not list(found), (text, [(a.dtype, a.shape, a.strides) for a in args])
            if number == 0 and compiled:
                report = bytelift.explain(fast)
                assert report.regions, text
                assert not report.breaks, text


def values(random, shape, dtype):
    """Floats lie near 1, so that products stay in range, and have all their bits set at random."""
    kind = np.dtype(dtype).kind
    if kind in "fc":
        parts = np.exp(random.normal(0, 0.05, (2, *shape))) * random.choice([-1, 1], (2, *shape))
        return (parts[0] + 1j * parts[1] if kind == "c" else parts[0]).astype(dtype)
    return random.integers(0 if kind in "bu" else -100, 2 if kind == "b" else 100, shape).astype(dtype)


def laid_out(random, shape, dtype, order, step):
    whole = values(random, [shape[axis] * (abs(step) if axis == order[-1] else 1) for axis in order], dtype)
    return whole[..., ::step].transpose(np.argsort(order))


def random_shape(random, ndim, lengths):
    """At most as many elements as NumPy buffers at once."""
    while np.prod(shape := random.choice(lengths, ndim)) > 8192:
        pass
    return tuple(map(int, shape))


@pytest.mark.parametrize("seed", SEEDS)
def test_random_reduction(seed):
    random = np.random.default_rng(seed)
    name, dtypes = [*CALLS.items(), *CALLS_ON_ONE_AXIS.items()][seed % (len(CALLS) + len(CALLS_ON_ONE_AXIS))]
    dtype, ndim = random.choice(dtypes), int(random.choice([1, 2, 2, 3, 3, 4]))
    source = random.choice(SOURCES if dtype[0] == "f" else SOURCES[:2] + SOURCES[3:5])
    axes = [int(axis) - ndim * int(random.integers(2)) for axis in random.permutation(ndim)]
    choices = [None, axes[0], axes[0]]
    if name in CALLS and "prod" not in name:
        choices.append(tuple(axes[:2]))
    options = f"axis={choices[random.integers(len(choices))]}"
    options += ", keepdims=True" if "cum" not in name and random.random() < 0.3 else ""
    text = f"{name.format(source)}({options})" if "{}" in name else f"{name}({source}, {options})"
    order = random.permutation(ndim) if source == "a" else range(ndim)[:: random.choice([1, 1, -1])]
    step = 1 if "tanh" in source else int(random.choice([1, 1, 1, 2, -1]))

    def operands(lengths):
        shape = random_shape(random, ndim, lengths)
        return [laid_out(random, shape, dtype, list(order), step) for _ in "ab"]

    calls = [operands(LENGTHS) for _ in range(4)]
    if dtype[0] in "fc":
        for specials in ([np.nan], [np.inf, -np.inf], [0.0, -0.0], [np.finfo(dtype).max]):
            calls.append(operands(LENGTHS))
            spoiled = random.random(calls[-1][0].shape) < random.choice([0.02, 0.5, 1])
            calls[-1][0][spoiled] = random.choice(specials, spoiled.sum())
    check(text, *calls, operands((1, 1, 20, 140)), operands((1, 1, 20, 140)), operands((0, 1, 3)))


@pytest.fixture(params=[1, 2, 3])
def threads(request):
    before = workers.thread_count()
    workers.set_thread_count(request.param)
    yield
    workers.set_thread_count(before)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_large_results_do_not_depend_on_threads(dtype, threads):
    random = np.random.default_rng(0)
    shapes = ((701, 613), (3, 100_003), (50_001, 9), (40, 5000))
    text = "a.sum(), a.sum(0), a.sum(1), (a[1:, 1:] * b[:-1, :-1]).sum(), a.max(), a.argmin(), a.argmax(1)"
    check(text, *([values(random, shape, dtype) for _ in "ab"] for shape in shapes))


def test_every_short_length():
    random = np.random.default_rng(0)
    for dtype in ("f8", "c8"):
        check("a.sum(), (a + a).sum()", *([values(random, (n,), dtype)] for n in (*range(300), 1025, 70_001)))
    text = "a.min(), a.argmax(), (a > 90).any(), np.count_nonzero(a), a.sum()"
    check(text, *([values(random, (n,), "i2")] for n in (*range(1, 200), 70_001)))


def test_the_first_extreme_and_the_first_nan_are_found():
    calls = [[np.zeros(5000)] for _ in range(4)]
    calls[1][0][[1500, 4000]] = 1
    calls[2][0][[1500, 3000, 4000]] = 1, np.nan, np.nan
    calls[3][0][4999] = -1
    check("a.argmax(), a.argmin(), a.any(), (a == 0).all(), a.max()", *calls)
    check("(a > 0).argmax(), (a >= 0).argmin()", *calls, [np.resize(calls[1][0], 30_000)], [np.zeros(0)])


def test_extremes_among_zeros_have_numpys_sign():
    random = np.random.default_rng(0)
    calls = [[random.choice([0.0, -0.0, -1.0], (n, n))] for n in (3, 9, 20, 70, 70)]
    check("a.max(0), (-a).min(0), np.maximum.accumulate(a, 0), np.maximum.accumulate(a, 1)", *calls)
    for text in ("a.max()", "a.max(1)", "np.nanmax(a)", "np.nanmax(a, 0)"):
        check(text, *calls, compiled=False)


def test_a_broadcast_product_summed_over_several_axes():
    random = np.random.default_rng(0)
    calls = [
        [values(random, (5, 6, 7, depth), "f4"), values(random, (3, 3, depth, width), "f4")]
        for depth, width in ((3, 8), (3, 6), (2, 37), (1, 3), (4, 1), (2, 200))
    ]
    check("np.sum(a[:, 1:4, 2:5, :, None] * b[None], axis=(1, 2, 3))", *calls)


@pytest.mark.parametrize(
    "text",
    [
        "a.sum(dtype=np.float32), b.sum(0, dtype=np.int8), b.mean(dtype='f4'), b.cumsum(1, np.float64)",
        "a.var(ddof=1), np.std(a, 0, ddof=0.5), np.nanvar(a, 1, ddof=2)",
        "a.sum((0, 2)), a.max((0, 2), keepdims=True), a.mean((-1, 0))",
        "np.maximum.accumulate(a, 1), np.add.accumulate(b), np.minimum.reduce(a)",
        "np.add.outer(a[0, :, 0], b[1]), np.less.outer(a[0], b[0, 0]), np.hypot.outer(a[0, 0], a[0, 1])",
        "np.linalg.norm(a, axis=1), np.linalg.norm(b, 1, 0), np.linalg.norm(a[0, 0], np.inf)",
        "a.sum(initial=3), a.sum(0, initial=0.1), a.prod(1, initial=2), b.sum(2, initial=b[0, 0, 0])",
        "a.max(initial=-np.inf), a.min(2, initial=-1.0), b[:0].max(initial=7), a[0, 0].sum(initial=0.1)",
        "b.sum(where=a > 0), a.max(1, where=b[0] > 0, initial=0.5), np.all(a > 1, where=b > 90)",
        "np.sum(a[0, 0, 0]), np.any(b[0, 0, 0] > 0), np.min((1, 2.5)), np.add.reduce([b[0], b[1]])",
        "a.std(dtype='f4'), np.var(a.astype('f4'), 1, np.float64), np.var(b, correction=1)",
        "np.linalg.norm(a[0], 1), np.linalg.norm(a, np.inf, (2, 0)), np.linalg.norm(b, -np.inf, (0, 1), 1)",
        "a.sum(0, out=np.empty(a.shape[1:])), a.argmax(2, np.empty(a.shape[:2], np.intp))",
    ],
)
def test_options(text):
    random = np.random.default_rng(0)
    check(text, [values(random, (4, 11, 19), "f8"), values(random, (4, 11, 19), "i4")])


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_equal_and_close(dtype):
    a = values(np.random.default_rng(0), (6, 50), dtype)
    spoiled = [np.where(a > 1.05, special, a) for special in (np.nan, np.inf)]
    calls = [(a, a * scale) for scale in (1, 1 + 9e-6, 1 + 2e-5)] + [(x, x) for x in spoiled]
    text = "np.allclose(a, b), np.allclose(abs(a), 1.0, atol=0.5), np.array_equal(a, b)"
    check(text, *calls, (a, spoiled[1]), (a, a[:1]), (a, a[:2]))


@pytest.mark.parametrize("dtype", ["f4", "f8", "i2"])
def test_a_few_elements_in_a_loop(dtype):
    text = """def f(a):
    found = []
    for row in a:
        found.append((((row - a[0]) ** 2).sum(), row.max(), (1 / (row * row + 1)).prod(), row.std()))
    return found"""
    a = values(np.random.default_rng(0), (30, 3), dtype)
    check(text, [a], [a[:, :2].copy()])
    if dtype[0] == "f":
        for special in (np.finfo(dtype).max, np.nan, -0.0):
            check(text, [a], [np.where(a > 0, special, a * 0)])


def test_norms_of_whole_arrays_are_close():
    a = values(np.random.default_rng(0), (40, 50), "f8")
    check("np.linalg.norm(a), np.linalg.norm(a[0]), np.linalg.norm(a - 1, 'fro')", [a], approximate=True)


@pytest.mark.parametrize(
    "text",
    [
        "a.sum(2)",
        "a.sum((0, 0))",
        "a.argmax((0,))",
        "a.sum(0, out=b)",
        "a.var(ddof=12)",
        "a.sum(1.0)",
        "np.linalg.norm(b[0], 1)",
    ],
)
def test_errors_are_numpys(text):
    check(text, [np.ones((3, 4)), np.ones(5)], compiled=False)


def test_an_error_state_that_raises_is_obeyed():
    tiny, huge = np.full((40, 40), 1e-200), np.full((40, 40), 1e308)
    with np.errstate(all="raise"):
        for text in ("(a * a).sum()", "a.prod(0)", "a.cumsum(1)", "a[0, :3].prod()"):
            check(text, [np.ones((40, 40))], [tiny], [huge])


def test_a_named_producer_survives_and_an_update_may_overlap():
    text = """def f(a):
    d = a * 2
    total = d.sum()
    for k in range(len(a)):
        a[:] = np.minimum(a, np.add.outer(a[:, k], a[k, :]))
    return d, total, a"""
    a = np.random.default_rng(0).random((50, 50))
    with fresh_compiler():
        fast = bytelift.jit(define(text))
        assert not list(differences(define(text)(copy.copy(a)), fast(a)))
        assert not bytelift.explain(fast).breaks


@pytest.mark.parametrize("length", [2, 3, 7, 8, 11, 16, 43, 128])
def test_a_short_axis_is_written_out(length):
    random = np.random.default_rng(0)
    text = "np.sqrt(((a - b[0]) ** 2).sum(1)), a.T.mean(0, keepdims=True), (a[0] / b[1]).sum(), a[1].min()"
    text += ", (a - b).argmin(1), a.round().T.argmax(0, keepdims=True)"
    a, b = (values(random, (21, length), "f4") for _ in "ab")
    check(text, [a, b], [a, b * 0], [a * 1e30, b], [np.where(a > 1.03, np.nan, a), b], [a[:, 1:], b[:, 1:]])


@pytest.mark.parametrize(
    "text",
    [
        "np.sum(np.exp(a * a - 1) + a)",
        "(a - a * a).std(0)",
        "(a * a).argmax()",
        "a[a > 0.1].mean(), (a[a < 0.9] ** 2).std()",
        "def f(a):\n    a[a > 0] = np.sqrt(a[a > 0])\n    a[a > 0.1] += 1",
    ],
)
def test_a_producer_needs_no_temporary(text):
    a = np.random.default_rng(0).random((1000, 500))
    with fresh_compiler():
        fast = bytelift.jit(define(text))
        fast(a)
        tracemalloc.start()
        fast(a)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert peak < a.nbytes / 20
