"""Random draws in compiled loops give the same stream, and leave the same state."""

import random
import threading

import numpy as np
import pytest

import bytelift
from tests.capture.comparing import assert_same


def continuous(rng, n):
    total = 0.0
    for i in range(1, n):
        total += rng.random() + rng.uniform(-1, i) + rng.normal(2, scale=0.5) + rng.standard_normal()
        total += rng.exponential(3.0) + rng.standard_exponential() + rng.standard_cauchy() + rng.laplace()
        total += rng.gumbel(1, 2) + rng.logistic() + rng.rayleigh(2) + rng.chisquare(3) + rng.standard_t(4)
        total += rng.pareto(3) + rng.weibull(2) + rng.power(2) + rng.lognormal(sigma=0.5) + rng.beta(0.5, i)
        total += rng.standard_gamma(0.3) + rng.gamma(i, 2.0) + rng.poisson(i)
        total += rng.binomial(i * 3, 0.3) + rng.binomial(500, 0.9) + rng.geometric(1 / i)
    return total, rng.poisson(3)


def discrete(rng, n):
    mixed = np.int64(0)
    for i in range(n):
        mixed ^= (
            rng.integers(i + 1) ^ rng.integers(-5, 1 << i % 62) ^ rng.integers(0, 2**32 - 1, endpoint=True)
        )
    return mixed, rng.integers(3, 4)


def legacy(rng, n):
    total, mixed = 0.0, 0
    for i in range(n):
        total += rng.rand() + rng.random() + rng.uniform(2, 3) + rng.randn() + rng.exponential(2)
        total += rng.normal(1.5, 0.1) + rng.standard_normal()
        total += rng.gamma(0.1 + i / 40, 3) + rng.beta(0.2 + i / 99, 1) + rng.chisquare(1 + i % 4)
        mixed ^= rng.binomial(i, 0.1) ^ rng.binomial(i % 60, i / n) << 8
        mixed ^= rng.poisson(i + 0.5) ^ rng.randint(i + 1) ^ rng.randint(-5, 1 << i % 62)
    return total, mixed, rng.randint(7)


def twister(rng, n):
    total, mixed = 0.0, 0
    for i in range(n):
        total += rng.random() + rng.uniform(2, 3) + rng.gauss(1.0, 2.0) + rng.expovariate(2.0)
        mixed ^= rng.randrange(i + 1) ^ rng.randint(-5, 1 << i % 62) ^ rng.getrandbits(i % 63 + 1)
        mixed += rng.choice((3, 5, 7))
    return total, mixed


@pytest.mark.parametrize("function", [continuous, discrete])
@pytest.mark.parametrize("bits", [np.random.PCG64, np.random.MT19937])
def test_generator(function, bits):
    assert_same(
        function, lambda: (np.random.Generator(bits(1)), 201), state=lambda rng, n: rng.bit_generator.state
    )


@pytest.mark.parametrize("source", [np.random, np.random.RandomState()], ids=["global", "own"])
def test_legacy(source):
    assert_same(legacy, lambda: (source.seed(1) or source, 201), state=lambda rng, n: rng.get_state())


@pytest.mark.parametrize("source", [random, random.Random()], ids=["global", "own"])
def test_twister(source):
    assert_same(twister, lambda: (source.seed(1) or source, 301), state=lambda rng, n: rng.getstate())


def test_a_subclass_keeps_its_own_source():
    class Counting(random.Random):
        def random(self):
            return super().random() / 2

    assert_same(twister, lambda: (Counting(1), 20), state=lambda rng, n: rng.getstate(), breaks=True, calls=1)


def test_bad_parameters_raise_before_a_draw():
    def shrinking(rng, scale):
        while True:
            rng.normal(0, scale)
            scale -= 1.0

    assert_same(
        shrinking, lambda: (np.random.default_rng(1), 9.0), state=lambda rng, _: rng.random(), breaks=True
    )


def test_a_draw_waits_for_the_lock():
    @bytelift.jit
    def draw(rng, n):
        for _ in range(n):
            rng.random()

    rng = np.random.default_rng(1)
    draw(rng, 5)
    thread = threading.Thread(target=draw, args=(rng, 5))
    with rng.bit_generator.lock:
        thread.start()
        thread.join(0.1)
        assert thread.is_alive()
    thread.join()
    assert rng.random() == np.random.default_rng(1).random(11)[-1]


def several(rng, n):
    found = []
    for i in range(n):
        found += rng.random(i), rng.uniform(-1, 2, (i, 2)), rng.normal(1, 2, size=[i]), rng.standard_normal(i)
        found += rng.exponential(3.0, i), rng.poisson(2.5, size=i), rng.permutation(i)
        if isinstance(rng, np.random.Generator):
            found += rng.integers(1 << 7 * i % 62, size=i), rng.integers(-3, 3, i, endpoint=True)
            found += rng.binomial(70, 0.4, i), rng.gamma(0.5, 2.0, i), rng.geometric(0.2, i)
            found += rng.standard_exponential(size=i), rng.random(size=None)
        else:
            found += rng.randint(1 << 7 * i % 62, size=i), rng.randint(-3, 3, i), rng.rand(i, 3), rng.randn(i)
        items = np.arange(i) / 2
        rng.shuffle(items[::-2])
        found += items, rng.permutation(items)
    return found, rng.random()


@pytest.mark.parametrize("make", [np.random.default_rng, np.random.RandomState])
def test_small_arrays_of_draws(make):
    assert_same(several, lambda: (make(1), 12))


def by_arrays(rng, n):
    found = []
    for i in range(1, n):
        ramp = np.arange(i) / 4
        grid = (ramp + 1) * np.array([[0.5], [1.5]])
        found += rng.normal(ramp, 2), rng.normal(loc=ramp[::-1], scale=grid), rng.normal([1, 2], 1, (i, 2))
        found += rng.uniform(-grid.T, grid.T), rng.exponential(grid.astype(np.float32)), rng.poisson(ramp)
        found += rng.binomial(np.arange(i), ramp / (i / 4)), rng.beta(grid, 1), rng.gamma(grid, ramp + 1)
        found += rng.lognormal(ramp), rng.chisquare(grid), rng.laplace(ramp), rng.binomial(9, 1.0)
    return found, rng.random()


def samples(rng, n):
    found = []
    for i in range(1, n):
        items = np.arange(1, i + 3) / 2
        p = items / items.sum()
        found += rng.choice(i, 3), rng.choice(items, size=(i, 2)), rng.choice(i + 2, i, p=p)
        found += rng.choice(items, 4, True, p), rng.choice([5, 7, 9], 2, p=[0.25, 0.5, 0.25])
        found += rng.choice(i + 1, i, replace=False), rng.choice(items, 2, replace=False)
        if isinstance(rng, np.random.Generator):
            found += rng.multinomial(40 * i, p), rng.multinomial(i, [0.25, 0.0, 0.5])
            found += rng.choice(10**6, i, replace=False), rng.dirichlet(items), rng.dirichlet([1, 2, i])
    return found, rng.random()


@pytest.mark.parametrize("function", [by_arrays, samples])
@pytest.mark.parametrize("make", [np.random.default_rng, np.random.RandomState])
def test_arrays_of_parameters_and_samples(function, make):
    assert_same(function, lambda: (make(1), 30))


@pytest.mark.parametrize("make", [np.random.default_rng, np.random.RandomState])
@pytest.mark.parametrize(
    "draw",
    [
        lambda rng, a: rng.normal(0, a - 2.5),
        lambda rng, a: rng.normal(a, 1, 4),
        lambda rng, a: rng.poisson(-a, (0, 3)),
        lambda rng, a: rng.binomial(a, 0.5),
        lambda rng, a: rng.choice(a, 4, replace=False),
        lambda rng, a: rng.choice(a, 2, p=a),
        lambda rng, a: rng.choice(a[:0], 2),
        lambda rng, a: rng.multinomial(3, a),
        lambda rng, a: rng.multinomial(3, [1 + 2**-52, 0.0]),
        lambda rng, a: rng.multinomial(3, np.array(0.5)),
        lambda rng, a: rng.multinomial(3, a / 9, size=2),
        lambda rng, a: rng.choice(5, True, replace=False),
        lambda rng, a: rng.choice(a, 2, axis=0),
        lambda rng, a: rng.uniform(a, 9, dtype=int),
    ],
)
def test_unusual_arguments_are_left_to_numpy_before_any_draw(make, draw):
    def run(rng, a):
        return [rng.random() for _ in range(3)], draw(rng, a)

    assert_same(
        run, lambda: (make(1), np.array([4.0, 3.0, 2.0])), state=lambda rng, _: rng.random(), breaks=True
    )


@pytest.mark.parametrize("size", [-1, (2, -1), (), 2.5, True, 5000])
def test_unusual_sizes_are_left_to_numpy(size):
    def draw(rng, size):
        return [rng.normal(0, 1, size) for _ in range(3)]

    assert_same(
        draw, lambda: (np.random.default_rng(1), size), state=lambda rng, _: rng.random(), breaks=True
    )
