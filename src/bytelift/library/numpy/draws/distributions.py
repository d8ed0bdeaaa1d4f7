"""The distributions whose C functions NumPy exports. Some serve `RandomState` as well."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.random import Generator, RandomState

from bytelift.capture.context import Capture
from bytelift.capture.values import NONE, Object, Value
from bytelift.cpython.memory import WORD
from bytelift.ir.intrinsics import (
    call,
    call_float,
    load,
)
from bytelift.ir.nodes import Node
from bytelift.ir.routines import routine
from bytelift.library import integers
from bytelift.library.numbers import as_index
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

#: In a `bitgen_t`: where the function that gives a double is.
_NEXT_DOUBLE = 3 * WORD


@routine(**DRAWING)
def draw_fraction(bits: int) -> float:
    return call_float(load(bits + _NEXT_DOUBLE), load(bits))


@routine(**DRAWING)
def draw_float(function: int, bits: int, first: float, second: float) -> float:
    """A C function ignores the parameters that it does not have."""
    return call_float(function, bits, first, second)


@routine(**DRAWING)
def draw_count(function: int, bits: int, parameter: float) -> int:
    return call(function, bits, parameter)


@routine(**DRAWING)
def draw_bounded(function: int, bits: int, low: int, span: int, masked: int) -> int:
    return call(function, bits, low, span, _mask(span) if masked else 0, masked)


@routine(**DRAWING)
def draw_binomial(function: int, bits: int, probability: float, trials: int) -> int:
    """A `Generator` keeps the set-up of its last binomial distribution after its `bitgen_t`."""
    return call(function, bits, probability, trials, bits + BITS_SIZE)


@routine()
def _mask(span: int) -> int:
    shift = 1
    while shift < 64:
        span |= span >> shift
        shift *= 2
    return span


def distribution(
    name: str, *classes: type, how: Any = None, **parameters: tuple[Callable[..., Node], float | None]
) -> None:
    """A method that is the C function of its name, or a routine. A parameter is a check and a default."""

    def draw(c: Capture, generator: Object, *args: Value, **keywords: Value) -> Draw | None:
        given: dict[str, Any] = dict(zip(parameters, args, strict=False))
        if len(args) > len(given) or not keywords.keys() <= parameters.keys() - given.keys():
            return None
        given = {key: default for key, (_, default) in parameters.items()} | given | keywords
        if None in given.values():
            return None
        numbers = [check(c, given[key]) for key, (check, _) in parameters.items()]
        numbers += [c.b.node(0.0)] * (2 - len(numbers))
        return Draw(how, tuple(numbers)) if how else Draw(draw_float, tuple(numbers), name)

    for cls in classes or (Generator,):
        method(cls, name, before_size=len(parameters))(draw)


for _name in ("standard_normal", "standard_exponential", "standard_cauchy"):
    distribution(_name)
distribution("normal", loc=(parameter, 0.0), scale=(positive, 1.0))
for _name in ("laplace", "gumbel", "logistic"):
    distribution(_name, Generator, RandomState, loc=(parameter, 0.0), scale=(positive, 1.0))
for _name in ("exponential", "rayleigh"):
    distribution(_name, scale=(positive, 1.0))
for _name in ("chisquare", "standard_t"):
    distribution(_name, df=(positive, None))
for _name in ("pareto", "weibull", "power"):
    distribution(_name, a=(positive, None))
distribution("lognormal", mean=(parameter, 0.0), sigma=(positive, 1.0))
distribution("standard_gamma", shape=(positive, None))
distribution("gamma", shape=(positive, None), scale=(positive, 1.0))
distribution("beta", a=(positive, None), b=(positive, None))


@method(Generator, "random")
@method(RandomState, "random", "random_sample", "rand")
def _fraction(c: Capture, generator: Object) -> Draw:
    return Draw(draw_fraction)


@method(Generator, "uniform", before_size=2)
@method(RandomState, "uniform", before_size=2)
def _uniform(c: Capture, generator: Object, low: Value | float = 0.0, high: Value | float = 1.0) -> Draw:
    start = parameter(c, low)
    width = c.b.op("fsub", parameter(c, high), start)
    c.guard(c.b.all(c.b.op("finite", width), c.b.op("flt", 0.0, width)), BAD_PARAMETER)
    return Draw(draw_float, (start, width), "uniform")


@method(Generator, "geometric", before_size=1)
def _geometric(c: Capture, generator: Object, p: Value) -> Draw:
    return Draw(draw_count, (probability(c, p),), "geometric", int)


@method(Generator, "binomial", before_size=2)
def _binomial(c: Capture, generator: Object, n: Value, p: Value) -> Draw:
    trials = as_index(c, n)
    c.guard(c.b.op("le", 0, trials), BAD_PARAMETER)
    return Draw(draw_binomial, (probability(c, p, may_be_zero=True), trials), "binomial", int)


@method(Generator, "poisson", before_size=1)
@method(RandomState, "poisson", before_size=1)
def _poisson(c: Capture, generator: Object, lam: Value | float = 1.0) -> Draw:
    mean = parameter(c, lam, "fle")
    c.guard(c.b.op("flt", mean, 1e9), BAD_PARAMETER)
    return Draw(draw_count, (mean,), "poisson", int)


def bounded(c: Capture, generator: Object, low: Value, high: Value, *, closed: bool) -> Draw:
    b = c.b
    first, end = (b.const(0), as_index(c, low)) if high is NONE else (as_index(c, low), as_index(c, high))
    c.guard(b.op("le" if closed else "lt", first, end), "an empty range")
    span = b.sub(integers.checked(c, "sub", end, first), int(not closed))
    return Draw(
        draw_bounded, (first, span, int(generator.cls is RandomState)), "bounded_uint64", int, first.low
    )


@method(Generator, "integers", before_size=2)
def _integers(
    c: Capture, generator: Object, low: Value, high: Value = NONE, *, endpoint: Value = NONE
) -> Draw:
    return bounded(c, generator, low, high, closed=bool(c.known(endpoint)))._replace(kind=np.int64)
