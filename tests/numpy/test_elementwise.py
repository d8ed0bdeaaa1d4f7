"""Ufuncs and operators on arrays and scalars of every numeric type, and making new arrays."""

import random

import numpy as np
import pytest

from tests.numpy.trials import DTYPES, check, sampled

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
        ("a.fill(b); a.T, a.swapaxes(0, 1), a.shape, a.size, a.ndim, len(a)", "*[3,4] 2", "*[3,4] -1.5"),
    ],
    ids=lambda case: case[0],
)
def test_common_types_are_compiled(case):
    check(*case)


@pytest.mark.parametrize("call", ["i8[37] i8[37]", "i4[3000] -1", "np.int64(2) -1"])
def test_an_error_inside_a_loop_is_raised(call):
    check("np.power(a, b)", call, compiled=False)
