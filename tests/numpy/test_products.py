"""Products and linear algebra against NumPy, over types, layouts and sizes."""

import types
import warnings

import numpy as np
import pytest

import bytelift
from bytelift.library import workers
from bytelift.library.numpy.errors import FLOATING_POINT_ERROR
from tests.oracle import differences

KINDS = (np.float64, np.float32, np.complex128, np.complex64, np.int64, np.int32, np.uint8)
LAYOUTS = ("C", "F", "strided", "reversed")


def sample(rng, shape, kind=np.float64, layout="C"):
    """Small whole numbers, so that a product is exact in any order of summation."""
    if 0 in shape:
        # NumPy gives a new empty array strides of 0, which would need a region of their own.
        return sample(rng, [length or 2 for length in shape], kind, layout)[tuple(map(slice, shape))]
    room = tuple(2 * length for length in shape) if layout == "strided" else shape
    items = rng.integers(-4, 5, room) + (1j * rng.integers(-4, 5, room) if np.dtype(kind).kind == "c" else 0)
    array = np.array(items).astype(kind, order="F" if layout == "F" else "C")
    step = {"strided": 2, "reversed": -1}.get(layout, 1)
    return array[(..., *[slice(None, None, step)] * len(shape))]


def compiled(function):
    """With code of its own, so that it has learnt nothing from another test."""
    return bytelift.jit(
        types.FunctionType(function.__code__.replace(), globals(), closure=function.__closure__)
    )


def comparable(result):
    """The sign of a sum of zeros depends on the order of summation, so it is dropped."""
    if isinstance(result, tuple):
        return tuple(map(comparable, result))
    if not isinstance(result, np.ndarray):
        return result + 0 if isinstance(result, np.inexact) else result
    if result.base is None and result.dtype.kind in "fc":
        result += 0
    return result, result.base is None


def observe(function, args):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            result = function(*args)
        except (ValueError, TypeError, FloatingPointError) as error:
            result = repr(error)
    return comparable(result), [(str(each.message), each.filename, each.lineno) for each in caught]


def check(function, *calls, native=True, allowed=()):
    jitted = compiled(function)
    for args in calls:
        expected = observe(function, args)
        # A call that loses a bet ends in the interpreter, and only the next runs the new code.
        for _ in range(3):
            assert not list(differences(expected, observe(jitted, args))), [each.shape for each in args]
    report = bytelift.explain(jitted)
    if native:
        assert any(region.entries for region in report.regions), report
        assert all(each.reason in allowed for each in report.breaks), report


def matmul(a, b):
    return a @ b


SHAPES = {
    "dot": [((n,), (n,)) for n in (37, 0, 2, 3, 8, 64, 131)],
    "long dot": [((n,), (n,)) for n in (200_003, 5, 0)],
    "matrix by vector": [((m, k), (k,)) for m, k in ((9, 21), (4, 2), (3, 0), (0, 3), (13, 70))],
    "vector by matrix": [((k,), (k, n)) for k, n in ((9, 21), (4, 2), (0, 3), (3, 0), (13, 70))],
    "large by vector": [((m, k), (k,)) for m, k in ((301, 703), (3, 70_001), (50_001, 3), (5, 6), (4, 0))],
    "vector by large": [((k,), (k, n)) for k, n in ((301, 703), (3, 70_001), (50_001, 3), (5, 6), (0, 4))],
    "small": [((m, k), (k, n)) for m, k, n in ((5, 7, 19), (4, 4, 4), (2, 3, 2), (9, 0, 20), (13, 5, 33))],
    "column": [((7, 9), (9, 1)), ((400, 300), (300, 1))],
    "thin": [((2, 3), (3, 30_001)), ((130, 2), (2, 600))],
    "large": [((131, 40), (40, 530)), ((3, 4), (4, 5))],
    "stack": [((5, 3, 4), (5, 4, 6)), ((3001, 3, 4), (3001, 4, 6))],
    "stack by matrix": [((6, 5, 1, 30), (30, 20)), ((60, 5, 1, 30), (30, 20))],
    "stack by vector": [((4, 200, 90), (90,))],
    "vector by stack": [((90,), (4, 90, 200))],
    "broadcast stacks": [((3, 1, 2, 4, 5), (4, 2, 5, 6))],
    "large stacks": [((2, 3, 40, 50), (3, 50, 60))],
}


@pytest.mark.parametrize("name", SHAPES)
@pytest.mark.parametrize("seed", range(3))
def test_matmul(name, seed):
    rng = np.random.default_rng([seed, *name.encode()])
    kind = KINDS[rng.integers(len(KINDS))] if seed else np.float64
    choices = [LAYOUTS if len(shape) < 4 else ("C", "strided") for shape in SHAPES[name][0]]
    layouts = [rng.choice(each) if seed else "C" for each in choices]
    calls = [
        [sample(rng, s, kind, layout) for s, layout in zip(pair, layouts, strict=True)]
        for pair in SHAPES[name]
    ]
    check(matmul, *calls)


@pytest.mark.parametrize(
    "kinds",
    [(np.int32, np.float32), (np.float64, np.complex64), (np.bool_, np.bool_), (np.float16, np.float16)],
)
def test_other_types(kinds):
    rng = np.random.default_rng(1)
    for shapes in (((6, 7), (7,)), ((6, 7), (7, 5))):
        check(matmul, list(map(sample, [rng] * 2, shapes, kinds)))


@pytest.mark.parametrize("shapes", [((60, 45), (45,)), ((60, 45), (45, 1)), ((60,), (60, 45))])
def test_a_modest_matrix_by_a_vector_has_the_same_bits(shapes):
    rng = np.random.default_rng(11)
    check(lambda a, b: 3 * a @ b, [rng.normal(size=shape) for shape in shapes])


FUSED = [
    (lambda a, x: 2 * a @ x, [(301, 703), (703,)]),
    (lambda x, a: x @ (a + a), [(301,), (301, 1703)]),
    (lambda a, x: np.maximum(a, a[0]) @ x, [(2, 70_001), (70_001, 1)]),
    (lambda a, x: np.sign(a) @ x, [(5001, 3), (3,)]),
    (lambda x, y: (x * y) @ y, [(50,), (50,)]),
    (lambda x, y: (x * y) @ (x - y), [(100_001,), (100_001,)]),
    (lambda a, x: ((b := a + 1) @ x, b), [(300, 140), (140,)]),
]


@pytest.mark.parametrize(("function", "shapes"), FUSED)
@pytest.mark.parametrize(("kind", "layout"), [(np.float64, "C"), (np.float32, "F")])
def test_a_product_computes_its_operand(function, shapes, kind, layout):
    rng = np.random.default_rng(2)
    check(function, [sample(rng, shape, kind, layout) for shape in shapes])


def changed_in_between(a, x, y):
    y = y.copy()
    first = a @ x
    y[0] = 9
    return first, y @ a


SWEEPS = [
    lambda a, x, y: (a @ x) @ a,
    lambda a, x, y: a.T @ (a @ x),
    lambda a, x, y: (y @ a, a @ x),
    lambda a, x, y: (a @ x, y @ a, y @ a),
    lambda a, x, y: a @ (y @ a),
    lambda a, x, y: (a @ x)[::-1] @ a,
    changed_in_between,
]


@pytest.mark.parametrize("function", SWEEPS)
@pytest.mark.parametrize(("kind", "layout"), [(np.float64, "C"), (np.complex128, "reversed")])
def test_two_products_share_a_pass(function, kind, layout):
    rng, shapes = np.random.default_rng(7), [(401, 403), (403,), (401,)]
    args = [sample(rng, shape, kind, layout) for shape in shapes]
    check(function, args, [sample(rng, shape, kind, layout) for shape in [(70, 500), (500,), (70,)]])
    check(function, args, [*args[:2], args[2][:9]], [args[0], args[1][:9], args[2]], native=False)


def update_both(a, x, y, first, second):
    first += a @ x
    second += y @ a


@pytest.mark.parametrize("target", ["apart", "vector", "matrix"])
def test_a_store_between_two_products(target):
    results, jitted = [], compiled(update_both)
    for function in (update_both, jitted, jitted, jitted):
        rng = np.random.default_rng(8)
        a, x, y, first, second = (sample(rng, shape) for shape in [(400, 400), *[(400,)] * 4])
        function(a, x, y, {"apart": first, "vector": y, "matrix": a[7]}[target], second)
        results.append([a, y, first, second])
    assert not list(differences(results[:1] * 4, results))
    assert not bytelift.explain(jitted).breaks


@pytest.mark.parametrize(("kind", "layout"), [(np.float32, "C"), (np.float64, "F")])
def test_a_few_rows_times_a_large_matrix(kind, layout):
    rng, shapes = np.random.default_rng(9), [(4, 601, 2101), (4, 30, 1003), (4, 0, 90), (5, 70, 9)]
    check(
        lambda a, b: a @ b,
        *([sample(rng, (m, k), kind), sample(rng, (k, n), kind, layout)] for m, k, n in shapes),
    )


FUNCTIONS = [
    (lambda a, b: np.dot(a, b), [(5,), (2, 5, 6)]),
    (lambda a, b: a.dot(b), [(4, 3, 5), (5,)]),
    (lambda a, b: np.inner(a, b), [(4, 5), (3, 5)]),
    (lambda a, b: np.vdot(a, b), [(4, 9), (36,)]),
    (lambda a, b: np.vdot(a, b), [(70_001,), (70_001,)]),
    (lambda a, b: np.outer(a, b), [(4, 3), (5,)]),
    (lambda a, b: np.tensordot(a, b), [(4, 3, 5), (3, 5, 2)]),
    (lambda a, b: np.tensordot(a, b, 2), [(3, 5), (3, 5)]),
    (lambda a, b: np.tensordot(a, b, ([2, 0], [0, 1])), [(4, 3, 5), (5, 4, 2)]),
    (lambda a: np.trace(a), [(7, 5)]),
    (lambda a: a.trace(-2, 0, 2), [(7, 3, 6)]),
    (lambda a, b: np.einsum("ij,jk", a, b), [(4, 5), (5, 6)]),
    (lambda a, b: np.einsum("ij,jk->ki", a, b), [(4, 5), (5, 6)]),
    (lambda a, b: np.einsum("ij,ij->i", a, b), [(9, 15), (9, 15)]),
    (lambda a, b: np.einsum("ij,ij->j", a, b), [(9, 15), (9, 15)]),
    (lambda a, b: np.einsum("ij,ij", a, b), [(9, 15), (9, 15)]),
    (lambda a, b: np.einsum("i,j", a, b), [(4,), (5,)]),
    (lambda a, b: np.einsum("...ij,...kj->...ik", a, b), [(2, 3, 4, 5), (3, 6, 5)]),
    (lambda a, b: np.einsum("ibj,jbk->kib", a, b), [(4, 3, 5), (5, 3, 6)]),
    (lambda a, b: np.einsum("ijb,jkb->ikb", a, b), [(2, 3, 9), (3, 4, 9)]),
    (lambda a, b: np.einsum("ijl,jk->ik", a, b), [(4, 5, 3), (5, 1)]),
    (lambda x, a, y: np.einsum("i,ij,j", x, a, y), [(4,), (4, 5), (5,)]),
    (lambda a: np.einsum("ii", a), [(5, 5)]),
    (lambda a: np.einsum("iji->ij", a), [(5, 3, 5)]),
    (lambda a: np.einsum("ijk->ki", a), [(5, 3, 4)]),
]


@pytest.mark.parametrize("number", range(len(FUNCTIONS)))
@pytest.mark.parametrize("seed", range(2))
def test_other_products(number, seed):
    rng, (function, shapes) = np.random.default_rng([seed, number]), FUNCTIONS[number]
    kind = KINDS[rng.integers(len(KINDS))] if seed else np.complex128
    layout = rng.choice(LAYOUTS[:3]) if seed else "C"
    check(function, [sample(rng, shape, kind, layout) for shape in shapes])


@pytest.mark.parametrize("shapes", [((3,), (3,)), ((5, 3), (3,)), ((4, 1, 3), (5, 3))])
def test_cross_has_the_same_bits(shapes):
    rng = np.random.default_rng(3)
    check(lambda a, b: np.cross(a, b), [rng.normal(size=shapes[0]), rng.random(shapes[1], np.float32)])


def store_products(a, b, c):
    a, b, c = a.copy(), b.copy(), c.copy()
    for _ in range(2):
        np.dot(a, b, out=c)
        a @= b
        same = np.matmul(b, b, b)
    return a, b, c, same is b


def test_products_into_arrays():
    rng = np.random.default_rng(9)
    a, b, c = (sample(rng, shape) for shape in [(5, 6), (6, 6), (5, 6)])
    check(store_products, [a, b, c])
    check(
        store_products, [a, b, c], [a, b, c[1:]], [a, b[:, 1:], c[:, 1:]], [a, b, c.astype("f")], native=False
    )


@pytest.mark.parametrize(
    "function",
    [
        lambda m: np.cov(m),
        lambda m: np.cov(m[0], m[1]),
        lambda m: np.cov(m.T, rowvar=False),
        lambda m: np.corrcoef(m),
        lambda m: np.corrcoef(m[0], m[1]),
    ],
)
@pytest.mark.parametrize(("shape", "kind"), [((3, 20), np.int32), ((50, 70), np.float32)])
def test_covariance(function, shape, kind):
    samples, jitted = sample(np.random.default_rng(10), shape, kind), compiled(function)
    expected, actual = function(samples), jitted(samples)
    assert not list(differences(comparable(expected), comparable(actual), approximate=True))
    assert np.array_equal(actual, actual.T) or "corrcoef" in function.__code__.co_names
    assert not bytelift.explain(jitted).breaks


LINALG = [
    (lambda a: np.linalg.inv(a), []),
    (lambda a: np.linalg.det(a), []),
    (lambda a: np.linalg.cholesky(a), []),
    (lambda a: np.linalg.cholesky(a, upper=True), []),
    (lambda a, b: np.linalg.solve(a, b), [(5,)]),
    (lambda a, b: np.linalg.solve(a, b), [(3, 5, 2)]),
]


@pytest.mark.parametrize(("function", "others"), LINALG)
@pytest.mark.parametrize(
    ("stack", "kind", "layout"),
    [((), np.float32, "F"), ((2, 3), np.complex128, "C"), ((3,), np.int64, "strided")],
)
def test_linalg_has_the_same_bits(function, others, stack, kind, layout):
    rng = np.random.default_rng(4)
    matrix = sample(rng, (*stack, 5, 5), kind, layout)
    matrix += 30 * np.eye(5, dtype=kind)
    check(function, [matrix, *(sample(rng, shape, kind, layout) for shape in others)])


@pytest.mark.parametrize(("function", "others"), LINALG[::2])
def test_linalg_errors(function, others):
    rest = [np.ones(shape) for shape in others]
    matrices = np.eye(5), np.zeros((5, 5)), np.ones((5, 4)), np.full((5, 5), np.nan), np.ones((0, 0))
    check(function, *([matrix, *rest] for matrix in matrices), native=False)


@pytest.mark.parametrize(
    "shapes", [((9,), (9,)), ((9, 9), (9, 9)), ((300, 300), (300,)), ((40, 40), (40, 40))]
)
@pytest.mark.parametrize("function", [matmul, lambda a, b: np.dot(a * 1e10, b)])
def test_errors_and_warnings(function, shapes):
    def filled(*numbers):
        return list(map(np.full, shapes, numbers))

    mismatched = [np.ones(shapes[0]), np.ones(shapes[1])[1:]]
    calls = filled(1.0, 2.0), mismatched, filled(1e300, 1e200), filled(np.inf, 0.0), filled(np.nan, 1.0)
    check(function, *calls, *calls, native=False)
    with np.errstate(under="raise"):
        check(function, filled(1.0, 2.0), filled(1e-200, 1e-200), native=False)


def test_outer_warns_from_numpy():
    def update(a, u):
        a = a.copy()
        a[:] += np.outer(u, u)
        return a

    u = np.ones(100)
    overflowing = np.where(np.arange(100) > 90, 1e200, u)
    # A statement that keeps warning is left to NumPy.
    check(
        update, [np.ones((100, 100)), u], [np.ones((100, 100)), overflowing], allowed=[FLOATING_POINT_ERROR]
    )


def test_a_product_in_a_loop_sees_each_store():
    def substitute(lower, x):
        x = x.copy()
        for i in range(len(x)):
            x[i] = (x[i] - lower[i, :i] @ x[:i] + x @ x) % 7
        return x

    rng = np.random.default_rng(5)
    check(substitute, [sample(rng, (40, 40)), sample(rng, (40,))])


@pytest.mark.parametrize("shapes", [((900, 700), (700,)), ((900,), (900, 700)), ((600_000,), (600_000,))])
def test_rounding_is_small_and_the_same_on_any_number_of_threads(shapes):
    rng, jitted, usual = np.random.default_rng(6), compiled(matmul), workers.thread_count()
    a, b = (rng.normal(size=shape).astype(np.float32) for shape in shapes)
    results = []
    try:
        for count in (1, 2, 3):
            workers.set_thread_count(count)
            results.append(jitted(a, b))
    finally:
        workers.set_thread_count(usual)
    assert not bytelift.explain(jitted).breaks
    assert len({result.tobytes() for result in results}) == 1
    error = abs(results[0] - a.astype(float) @ b.astype(float))
    assert np.all(error <= 4 * np.finfo(np.float32).eps * (abs(a) @ abs(b)))
