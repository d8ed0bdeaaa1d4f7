"""Ints beyond 64 bits."""

import itertools
import random

import pytest

import bytelift
from tests.capture.comparing import assert_same, assert_same_at_every_exit
from tests.library.compiled import check_native, check_same
from tests.oracle import differences, fresh_compiler

MASK, MODULUS, PRIME = (1 << 64) - 1, 1 << 64, (1 << 61) - 1
EDGES = [sign * ((1 << bits) + step) for sign in (1, -1) for bits in (32, 63, 64, 127) for step in (-1, 0, 1)]
EXPRESSIONS = [
    "(x + y, x - y, -x, ~x, x & y, x | y, x ^ y)",
    "(x * y, x * y + x, x * y >> 70, (x * y) & MASK, (x * y) % MODULUS, x * y // 2**65)",
    "(x < y, x == y, x >= 5, 7 != x, bool(x - y), min(x, y))",
    "(x << (y & 127), x >> (y & 511))",
    "(x % (y & MASK | 1), x % PRIME, x % 1000, x % (2**64 - 59))",
    "(x & MASK) * (y & MASK) % (y & MASK | 1 << 63)",
    "(float(x), x / 2**64, x * 0.5, 1.0 - x, x / y)",
    "[1, 2, 3, 4][x >> 126 & 3]",
]


def outcome(function, *args):
    try:
        return function(*args)
    except (ArithmeticError, ValueError) as error:
        return repr(error)


@pytest.mark.parametrize("expression", EXPRESSIONS)
def test_same_as_cpython(expression):
    rng = random.Random(0)
    sizes = [(rng.randrange(65, 127), rng.randrange(65, 127)) for _ in range(3000)]
    large = [tuple(rng.choice((1, -1)) * (rng.getrandbits(n) | 1 << n - 1) for n in pair) for pair in sizes]
    # Halfway between two floats, and just beside that.
    large += [((2**53 + odd) * 2**40 + step, 1 << 70) for odd in (1, 3) for step in (-1, 0, 1)]
    plain = eval(f"lambda x, y: {expression}")
    with fresh_compiler():
        compiled = bytelift.jit(plain)
        for pair in large:
            assert not list(differences(plain(*pair), compiled(*pair))), pair
        report = bytelift.explain(compiled)
        assert sum(region.entries for region in report.regions) >= len(large)
        assert not [each for each in report.breaks if each.taken], report
        for pair in itertools.product([*EDGES, 0, 1 << 300], repeat=2):
            assert not list(differences(outcome(plain, *pair), outcome(compiled, *pair))), pair


def splitmix(state, count):
    total = 0.0
    for _ in range(count):
        state = (state + 0x9E3779B97F4A7C15) & MASK
        z = (state ^ state >> 30) * 0xBF58476D1CE4E5B9 % MODULUS
        z ^= z << 13 & MASK
        total += (z >> 11) / (1 << 53)
    return state, total


def test_a_generator_of_random_numbers_needs_no_interpreter():
    check_native(splitmix, (1 << 62, 50))
    assert_same_at_every_exit(splitmix, lambda: (1 << 62, 3), stride=3)


def test_a_product_that_overflows_later_is_widened():
    def digest(count):
        total = 0
        for index in range(count):
            total = (total * 1_000_000_007 + index) % PRIME
        return total

    assert_same(digest, lambda: (200,), calls=110)


def test_an_attribute_may_be_small_or_large():
    class Source:
        state = 1

        def draw(self):
            self.state = (self.state * 6364136223846793005 + 1442695040888963407) & MASK
            return self.state >> 60

    def histogram(count):
        source, counts = Source(), [0] * 16
        for _ in range(count):
            counts[source.draw()] += 1
        return counts, source.state

    assert_same(histogram, lambda: (3000,), calls=8)


def test_ints_that_outgrow_the_words_stay_exact():
    def grow(count):
        product, a, b = 1, 0, 1
        for factor in range(1, count):
            product, a, b = product * -factor, b, a + b
        return product, a

    assert_same(grow, lambda: (300,), calls=120)


def test_an_object_that_may_be_a_large_int_or_of_another_class():
    class Other:
        pass

    def total(items):
        return sum(item % 1000 for item in items if not isinstance(item, Other))

    check_same(total, ([Other(), 2**70, Other(), 5],))
