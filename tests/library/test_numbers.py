"""Every operator and numeric built-in on Python's numbers, over values at the edges."""

import cmath
import itertools
import math

import pytest

import bytelift
from tests.library.compiled import check_native, check_same
from tests.oracle import differences, fresh_compiler, ran_native_code

INTS = [0, 1, -1, 2, -3, 7, 63, 64, 2**31, -(2**53) - 1, 2**62, -(2**63), 2**63 - 1]
FLOATS = [0.0, -0.0, 0.5, -2.5, 3.0, 0.1, 1e-320, 1e300, 2.0**63, math.inf, -math.inf, math.nan]
COMPLEX = [0j, complex(-0.0, 1), 1.5 - 2j, complex(math.inf, 1), complex(1e200, 1e200), complex(math.nan, 0)]
VALUES = {"int": INTS, "float": FLOATS, "bool": [False, True], "complex": COMPLEX}

ARITHMETIC = ["x ** 2", "x ** 5", "cmath.exp(x)", "x + y", "x - y", "x * y", "x / y", "x == y"]
ORDERED = [
    "math.isclose(x, y, rel_tol=0.3)",
    "math.frexp(x)[1] + 1",
    "x // y",
    "x % y",
    "x < y",
    "x >= y",
    "min(x, y)",
    "max(x, y)",
    "math.atan2(x, y)",
    "math.log(x, y)",
]
BITWISE = ["x & y", "x ^ y", "x >> y", "x << (y % 80)", "(x % 9 - 4) ** (y % 50 - 3)", "~(x + 0)"]
UNARY = "-x abs(x) int(x) float(x) round(x) x**2 x**0.5 math.floor(x) math.sqrt(x) math.exp(x) math.gamma(x)"
CASES = [
    *itertools.product([("int", "int"), ("int", "float"), ("float", "float")], [ARITHMETIC, ORDERED]),
    *itertools.product([("complex", "complex"), ("float", "complex"), ("complex", "int")], [ARITHMETIC]),
    *itertools.product([("int", "int"), ("bool", "bool")], [BITWISE]),
    *itertools.product([("int", "bool"), ("float", "bool")], [UNARY.split()]),
]


def outcome(function, *args):
    try:
        return function(*args)
    except (ArithmeticError, ValueError) as error:
        return repr(error)


@pytest.mark.parametrize(("kinds", "expressions"), CASES, ids=str)
def test_same_as_cpython(kinds, expressions):
    pairs = list(itertools.product(*(VALUES[kind] for kind in kinds)))
    for expression in expressions:
        plain = eval(f"lambda x, y: {expression}", {"math": math, "cmath": cmath})
        with fresh_compiler():
            compiled = bytelift.jit(plain)
            for pair in pairs:
                found = differences(
                    outcome(plain, *pair), outcome(compiled, *pair), path=f"{expression} of {pair}"
                )
                assert not list(found)
            assert ran_native_code(compiled)


def test_a_square_is_what_pow_gives_even_where_the_product_is_not():
    def squares(n):
        x, odd = 1.0, []
        for _ in range(n):
            x = x * 1.00037 + 0.1
            if x**2 != x * x:
                odd.append(x**2)
        return odd

    compiled = bytelift.jit(squares)
    assert compiled(100_000) == squares(100_000)
    assert ran_native_code(compiled)


def test_a_nan_keeps_its_identity_through_loops_and_breaks():
    def shifted(values):
        found, last = [], 0.0
        for x in values:
            found.append(last)
            last = x if x != 1 else last
            id(found)
        return len(set(found)), found.count(math.nan)

    compiled, values = bytelift.jit(shifted), [1.0, math.nan] * 100
    assert [compiled(values) for _ in range(3)] == [shifted(values)] * 3
    assert ran_native_code(compiled)


def test_a_power_is_not_computed_ahead_of_the_test_of_its_sign():
    def alternate(n, k):
        total = 0.0
        for _ in range(n):
            total += (-1) ** k
        return total

    compiled = bytelift.jit(alternate)
    assert compiled(100, -3) == alternate(100, -3)
    assert ran_native_code(compiled)


def test_keywords_are_those_of_python():
    check_native(lambda x: (pow(x, 3, mod=5), complex(x, imag=5)), (2,))
    for function in (lambda x: pow(x, 3, modulus=5), lambda x: complex(x, y=5), lambda x: slice(x, stop=5)):
        check_same(function, (2,))
