"""The distributions of `RandomState` alone. NumPy has promised never to change their algorithms."""

import ctypes

from numpy.random import RandomState

from bytelift.capture.context import Capture
from bytelift.capture.state import Unsupported
from bytelift.capture.values import NONE, Object, Value
from bytelift.cpython.memory import WORD
from bytelift.ir.intrinsics import (
    c_double,
    load32,
    load_float,
    op,
    store32,
    store_float,
)
from bytelift.ir.nodes import Node
from bytelift.ir.routines import routine
from bytelift.ir.target import ARCHITECTURE
from bytelift.ir.types import F64
from bytelift.library.numbers import as_index
from bytelift.library.numpy.draws.distributions import bounded, distribution, draw_fraction
from bytelift.library.numpy.draws.generators import (
    BAD_PARAMETER,
    BITS_SIZE,
    DRAWING,
    Draw,
    method,
    parameter,
    positive,
    probability,
)

#: A `RandomState` keeps the second of two normal deviates after its `bitgen_t` and a pointer to that.
_HAS_SPARE, _SPARE = BITS_SIZE + WORD, BITS_SIZE + 2 * WORD


@routine(**DRAWING)
def draw_legacy_normal(bits: int) -> float:
    """Marsaglia's polar method. NumPy does not export its own."""
    if load32(bits + _HAS_SPARE):
        spare = load_float(bits + _SPARE)
        store32(bits + _HAS_SPARE, 0)
        store_float(bits + _SPARE, 0.0)
        return spare
    while 1:
        x = 2.0 * draw_fraction(bits) - 1.0
        y = 2.0 * draw_fraction(bits) - 1.0
        square = x * x + y * y
        if square < 1.0 and square != 0.0:
            factor: float = op("sqrt", -2.0 * c_double.log(square) / square)
            store32(bits + _HAS_SPARE, 1)
            store_float(bits + _SPARE, factor * x)
            return factor * y
    return 0.0


@routine(**DRAWING)
def draw_legacy_scaled(bits: int, mean: float, spread: float) -> float:
    return mean + spread * draw_legacy_normal(bits)


@routine(**DRAWING)
def draw_legacy_lognormal(bits: int, mean: float, spread: float) -> float:
    return c_double.exp(draw_legacy_scaled(bits, mean, spread))


@routine(**DRAWING)
def draw_legacy_exponential(bits: int, mean: float, _: float) -> float:
    return mean * -c_double.log(1.0 - draw_fraction(bits))


@routine(**DRAWING)
def _gamma_below_one(bits: int, shape: float) -> float:
    while 1:
        fraction, limit = draw_fraction(bits), draw_legacy_exponential(bits, 1.0, 0.0)
        if fraction > 1.0 - shape:
            tail = -c_double.log((1.0 - fraction) / shape)
            fraction, limit = 1.0 - shape + shape * tail, limit + tail
        candidate = c_double.pow(fraction, 1.0 / shape)
        if candidate <= limit:
            return candidate
    return 0.0


@routine(**DRAWING)
def draw_legacy_gamma(bits: int, shape: float, scale: float) -> float:
    """Above one, by the method of Marsaglia and Tsang."""
    if shape == 1.0:
        return draw_legacy_exponential(bits, scale, 0.0)
    if shape < 1.0:
        return scale * _gamma_below_one(bits, shape)
    mode = shape - 1.0 / 3.0
    width: float = 1.0 / op("sqrt", 9.0 * mode)
    while 1:
        x = draw_legacy_normal(bits)
        root = 1.0 + width * x
        if root > 0.0:
            cube, fraction = root * root * root, draw_fraction(bits)
            if fraction < 1.0 - 0.0331 * (x * x) * (x * x):
                return scale * (mode * cube)
            if c_double.log(fraction) < 0.5 * x * x + mode * (1.0 - cube + c_double.log(cube)):
                return scale * (mode * cube)
    return 0.0


@routine(**DRAWING)
def draw_legacy_beta(bits: int, a: float, b: float) -> float:
    """Up to one, by Jöhnk's method."""
    if a > 1.0 or b > 1.0:
        x = draw_legacy_gamma(bits, a, 1.0)
        return x / (x + draw_legacy_gamma(bits, b, 1.0))
    while 1:
        x = c_double.pow(draw_fraction(bits), 1.0 / a)
        total = x + c_double.pow(draw_fraction(bits), 1.0 / b)
        if total <= 1.0:
            return x / total
    return 0.0


@routine(**DRAWING)
def draw_legacy_chisquare(bits: int, freedom: float, _: float) -> float:
    return draw_legacy_gamma(bits, freedom / 2.0, 2.0)


@routine(**DRAWING)
def draw_legacy_binomial(bits: int, chance: float, trials: int) -> int:
    """By inversion, which counts the rarer outcome."""
    rare = chance if chance <= 0.5 else 1.0 - chance
    usual, mean = 1.0 - rare, float(trials) * rare
    of_none = c_double.exp(float(trials) * c_double.log(usual))
    bound = min(trials, int(mean + 10.0 * op("sqrt", mean * usual + 1.0)))
    count, mass, fraction = 0, of_none, draw_fraction(bits)
    while fraction > mass:
        count += 1
        if count > bound:
            count, mass, fraction = 0, of_none, draw_fraction(bits)
        else:
            fraction -= mass
            mass = float(trials - count + 1) * rare * mass / (float(count) * usual)
    return count if chance <= 0.5 else trials - count


def _require_plain_arithmetic() -> None:
    if ARCHITECTURE != "x86_64":
        raise Unsupported("a legacy distribution, which NumPy may compute with fused multiplications here")


def _scale(c: Capture, value: Value | float) -> Node:
    _require_plain_arithmetic()
    return positive(c, value)


def _shape(c: Capture, value: Value | float) -> Node:
    """Within these limits nothing underflows or overflows."""
    number = _scale(c, value)
    c.guard(c.b.all(c.b.op("flt", 0.06, number), c.b.op("flt", number, 1e100)), BAD_PARAMETER)
    return number


distribution("normal", RandomState, how=draw_legacy_scaled, loc=(parameter, 0.0), scale=(_scale, 1.0))
distribution("lognormal", RandomState, how=draw_legacy_lognormal, mean=(parameter, 0.0), sigma=(_scale, 1.0))
distribution("exponential", RandomState, how=draw_legacy_exponential, scale=(positive, 1.0))
distribution("gamma", RandomState, how=draw_legacy_gamma, shape=(_shape, None), scale=(positive, 1.0))
distribution("beta", RandomState, how=draw_legacy_beta, a=(_shape, None), b=(_shape, None))
distribution("chisquare", RandomState, how=draw_legacy_chisquare, df=(_shape, None))


@method(RandomState, "binomial", before_size=2)
def _binomial(c: Capture, generator: Object, n: Value, p: Value) -> Draw:
    _require_plain_arithmetic()
    b, trials, chance = c.b, as_index(c, n), probability(c, p, may_be_zero=True)
    rare = b.select(b.op("fle", chance, 0.5), chance, b.op("fsub", 1.0, chance))
    mean = b.op("fmul", rare, b.convert("sitofp", trials, F64))
    c.guard(b.op("ult", trials, 1 << 31), BAD_PARAMETER)
    c.guard(b.op("fle", mean, 30.0), "a legacy binomial distribution with a mean above 30")
    return Draw(draw_legacy_binomial, (chance, trials), kind=int)


@method(RandomState, "randint", before_size=2)
def _legacy_integer(c: Capture, generator: Object, low: Value, high: Value = NONE) -> Draw | None:
    is_wide = ctypes.sizeof(ctypes.c_long) == WORD
    return bounded(c, generator, low, high, closed=False) if is_wide else None


@method(RandomState, "standard_normal", "randn")
def _legacy_standard_normal(c: Capture, generator: Object) -> Draw:
    _require_plain_arithmetic()
    return Draw(draw_legacy_normal)
