"""Ufuncs and operators on arrays and scalars of every numeric type, and making new arrays."""

import random

import numpy as np
import pytest

import bytelift
from tests.numpy.trials import DTYPES, check, sampled
from tests.oracle import ran_native_code

UFUNCS = sorted(
    {value for value in vars(np).values() if isinstance(value, np.ufunc) and not value.signature}
    - {np.isnat},
    key=lambda ufunc: ufunc.__name__,
)
BINARY = "+ - * / // % ** << >> & | ^ < <= == != > >=".split()  # noqa: SIM905
PYTHON_NUMBERS = ("True", "3", "-2", "300", "2**40", "0.5", "2", "-1e300", "1-2j")


def operand(rng, dtype, *, scalar):
    if scalar:
        return f"np.dtype('{dtype}').type({rng.choice((0, 1, 3, 100))})"
    return f"{dtype}[{rng.choice(('37', '37', '3,37', '1', '60,37'))}]"


def operand_lists(code, count):
    """For each dtype: arrays, scalars, and a mix with another type."""
    rng = random.Random(code)
    for dtype in DTYPES:
        for scalar in (False, True):
            operands = [operand(rng, dtype, scalar=scalar) for _ in range(count)]
            if count > 1 and not scalar:
                operands[1] = f"{dtype}[37]"
            yield " ".join(operands)
        if count > 1:
            other = rng.choice([operand(rng, rng.choice(DTYPES), scalar=rng.random() < 0.5), *PYTHON_NUMBERS])
            yield " ".join(rng.sample([operand(rng, dtype, scalar=rng.random() < 0.3), other], 2))


CODES = [
    *((f"np.{ufunc.__name__}({'a, b'[: 3 * ufunc.nin - 2]})", ufunc.nin) for ufunc in UFUNCS),
    *((f"a {symbol} b", 2) for symbol in BINARY),
    *((f"a {symbol}= b; a", 2) for symbol in BINARY[:12]),
    *((code, 1) for code in ("-a", "+a", "~a", "abs(a)", "a ** 2", "a ** 0.5", "a.real, a.imag, a.conj()")),
    *(
        (code, 2)
        for code in ("divmod(a, b)", "np.where(a > 1, a, b)", "np.clip(a, 1, b)", "np.clip(a, b, None)")
    ),
]
COMBINATIONS = [(code, call) for code, count in CODES for call in operand_lists(code, count)]


@pytest.mark.parametrize(("code", "call"), sampled(COMBINATIONS, 70))
def test_any_type_agrees_with_numpy(code, call):
    check(code, call, compiled=False)


@pytest.mark.parametrize(
    "case",
    [
        ("np.sqrt(a * a + 1) - np.exp(b) / 3, -a, a > b", "f8[3,37] f8[37]", "f4[3000] f4[3000]"),
        (
            "np.clip(a * 0, b, c), a.clip(b, c)",
            "f8[37] -0.0 0.0",
            "f4[37] 0.0 -0.0",
            "f8[1] 0 np.nan",
            "i4[9] 2.0 1",
        ),
        ("(a << 2) + b // 3 ^ ~a, a % 5 == b", "i8[37] i8[37]", "u1[37] i2[37]"),
        ("np.where(a > 0, a, b), np.clip(a, -1, b), a.clip(max=2)", "*[5,7] 1.5", "*[7] *[7]"),
        (
            "np.zeros(a), np.ones((a, 2), np.int8, 'F'), np.full((2, a), b), np.empty(a).shape",
            "3 2.5",
            "0 1",
            "-1 1",
        ),
        (
            "np.zeros_like(a), np.ones_like(a, np.float32), np.full_like(a, b)",
            "*[3,4] 2",
            "*[0] 2.5",
            "*[2] 300",
        ),
        (
            "a.copy(), np.copy(a), np.array(a), a.astype(np.float32), np.asarray(a)",
            "*[3,4]",
            "*[2,3,4]",
            "*[]",
        ),
        ("a // 3, a % 7, a % b, a // 1", "i8[37] 5", "u1[99] 200", "i1[99] -3", "u8[9] 0", "i4[5,9] 1"),
        ("a * b, a * 2j, a ** 2, abs(a)", "c16[37] c16[37]", "c8[3,37] c8[37]", "c16[1,1] c16[1]"),
        ("a *= b; a[0] *= a[1]; a", "c16[3,37] c16[37]", "c8[2,1] c8[1]"),
        ("a.astype(np.float16), (a * 7000).astype('f2')", "f8[3000]", "f4[3000]", "i4[37]", "?[9]"),
        ("divmod(a + 1, b), np.frexp(a), np.modf(b), np.isnan(a)", "f8[3,700] f8[700]", "i4[37] i4[37]"),
        ("a ** b", "f8[5,37] f8[37]", "f4[5,1] i1[9]", "f8[5,37] f8[5,1]", "f8[5,37] i8[5,1]"),
        ("np.divide(a, b // 2, out=a * 0, where=b > 2)", "f8[3000] f8[3000]", "f4[5,37] i1[37]"),
        (
            "np.log(a, out=b, where=a > 0), np.divide(1, a, b, where=a > 1)",
            "f8[3000] f8[3000]",
            "f4[9] f8[3,9]",
        ),
        ("a.fill(b); a.T, a.swapaxes(0, 1), a.shape, a.size, a.ndim, len(a)", "*[3,4] 2", "*[3,4] -1.5"),
    ],
    ids=lambda case: case[0],
)
def test_common_types_are_compiled(case):
    check(*case)


def test_a_complex_product_among_its_factors_rounds_as_in_numpy():
    check("a[:, 0] *= a[:, 1]; a", "c16[37,2]", "c8[37,2]", compiled=False)


def test_every_half_and_the_numbers_between_are_rounded_as_in_numpy():
    halves = np.arange(1 << 16, dtype=np.uint16).view(np.float16)
    exact = halves[np.isfinite(halves)].astype(np.float64)
    ties = (exact[1:] + exact[:-1]) / 2
    numbers = np.concatenate([exact, ties, np.nextafter(ties, 0), np.nextafter(ties, 1e9), [np.inf, 1e-300]])
    narrow = bytelift.jit(lambda a: a.astype(np.float16))
    assert narrow(numbers).tobytes() == numbers.astype(np.float16).tobytes()
    assert ran_native_code(narrow)
    with pytest.warns(RuntimeWarning, match="overflow"):
        narrow(np.full(40, 65520.0))


@pytest.mark.parametrize("call", ["i8[37] i8[37]", "i4[3000] -1", "np.int64(2) -1"])
def test_an_error_inside_a_loop_is_raised(call):
    check("np.power(a, b)", call, compiled=False)
