"""Draws from `Generator`, `RandomState` and `np.random.*`, by the C functions that NumPy itself calls.

A region holds the GIL, so a generator whose lock is free cannot be taken by another thread during a draw.
"""

import ctypes
import functools
import operator
import sys
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator, RandomState

from bytelift.capture.context import Capture, Result
from bytelift.capture.detours import Detour, finish_by, is_called, through
from bytelift.capture.rules import F, recognizes, refused_arguments, rule, rules_for
from bytelift.capture.state import Unsupported
from bytelift.capture.values import NONE, Known, Method, Object, Scalar, Tuple, Value
from bytelift.cpython.layout import layout
from bytelift.cpython.memory import WORD, read_word, read_words
from bytelift.ir.builder import Builder, Operand
from bytelift.ir.intrinsics import (
    address,
    c_double,
    call,
    call_float,
    load,
    load32,
    load_float,
    op,
    store,
    store32,
    store_float,
)
from bytelift.ir.nodes import ARRAY_DATA, EVERYTHING, LISTS, Callee, Function, Node, Symbol
from bytelift.ir.routines import routine
from bytelift.ir.target import ARCHITECTURE
from bytelift.ir.types import I64, VOID, Type
from bytelift.library import integers
from bytelift.library.equality import items_of
from bytelift.library.evaluation import made_by
from bytelift.library.identities import by_identity
from bytelift.library.numbers import as_float, as_index
from bytelift.library.numpy.broadcasting import Shape, in_memory
from bytelift.library.numpy.creation import requested_shape
from bytelift.library.numpy.dtypes import facts
from bytelift.library.numpy.pieces import blank, product
from bytelift.library.numpy.reductions.control import loop
from bytelift.library.numpy.values import Array, NumpyScalar
from bytelift.library.partials import Partial
from bytelift.library.slices import as_sequence
from bytelift.library.twister import RANDOM_STATE

#: In a `bitgen_t`: where the function that gives a double is, and its size.
_NEXT_DOUBLE, _BITS_SIZE = 3 * WORD, 5 * WORD
#: A `RandomState` keeps the second of two normal deviates after its `bitgen_t` and a pointer to that.
_HAS_SPARE, _SPARE = _BITS_SIZE + WORD, _BITS_SIZE + 2 * WORD
_BINOMIAL_SIZE = 17 * WORD
_DRAW_COST, _MOST_DRAWS = 300, 512
#: In place of the position of `size`, for a method that is compiled without it.
_NO_SIZE = -1
#: Well within what NumPy allows the sum of probabilities to be off by.
_SURELY_ONE = 1e-9
_DRAW: dict[str, Any] = {"reads": RANDOM_STATE, "writes": (RANDOM_STATE,)}
_BAD_PARAMETER = "a parameter of a distribution that is out of range"


@routine(**_DRAW)
def draw_fraction(bits: int) -> float:
    return call_float(load(bits + _NEXT_DOUBLE), load(bits))


@routine(**_DRAW)
def draw_float(function: int, bits: int, first: float, second: float) -> float:
    """A C function ignores the parameters that it does not have."""
    return call_float(function, bits, first, second)


@routine(**_DRAW)
def draw_count(function: int, bits: int, parameter: float) -> int:
    return call(function, bits, parameter)


@routine(**_DRAW)
def draw_bounded(function: int, bits: int, low: int, span: int, masked: int) -> int:
    return call(function, bits, low, span, _mask(span) if masked else 0, masked)


@routine(**_DRAW)
def draw_binomial(function: int, bits: int, probability: float, trials: int) -> int:
    """A `Generator` keeps the set-up of its last binomial distribution after its `bitgen_t`."""
    return call(function, bits, probability, trials, bits + _BITS_SIZE)


@routine()
def _mask(span: int) -> int:
    shift = 1
    while shift < 64:
        span |= span >> shift
        shift *= 2
    return span


@routine(**_DRAW)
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


@routine(**_DRAW)
def draw_legacy_scaled(bits: int, mean: float, spread: float) -> float:
    return mean + spread * draw_legacy_normal(bits)


@routine(**_DRAW)
def draw_legacy_exponential(bits: int, mean: float) -> float:
    return mean * -c_double.log(1.0 - draw_fraction(bits))


@routine(reads=EVERYTHING, writes=(RANDOM_STATE, ARRAY_DATA))
def shuffle_words(function: int, bits: int, first: int, stride: int, count: int) -> None:
    for index in range(count - 1, 0, -1):
        one, other = first + stride * index, first + stride * call(function, bits, index)
        item = load(one)
        store(one, load(other))
        store(other, item)


class Draw(NamedTuple):
    """A call of `how` on NumPy's function if it has one, the `bitgen_t`, and the operands."""

    how: Any
    operands: tuple[Operand, ...] = ()
    function: str | None = None
    #: What one draw gives.
    kind: type = float


class _Fields(NamedTuple):
    """The offsets of a generator's `bitgen_t` and lock, and of a word that is zero while the lock is free."""

    bits: int
    lock: int
    held: int


def _words_of(value: object) -> list[int]:
    return list(read_words(id(value), type(value).__basicsize__ // WORD))


@functools.cache
def _fields(cls: type) -> _Fields | None:
    source = np.random.MT19937(0)
    sample = cls(source)
    words, free = _words_of(sample), _words_of(source.lock)
    with source.lock:
        taken = _words_of(source.lock)
    changed = [index for index in range(2, len(free)) if taken[index] and not free[index]]
    state = source.ctypes.state_address
    if state not in words or id(source.lock) not in words or not changed:
        return None
    bits = WORD * words.index(state)
    if cls is Generator and words.index(id(source.lock)) * WORD - bits != _BITS_SIZE + _BINOMIAL_SIZE:
        return None
    if cls is RandomState and read_word(id(sample) + bits + _BITS_SIZE) != id(sample) + bits:
        return None
    return _Fields(bits, WORD * words.index(id(source.lock)), WORD * changed[0])


@functools.cache
def _exported(name: str) -> Symbol | None:
    function = getattr(ctypes.CDLL(sys.modules[Generator.__module__].__file__), f"random_{name}", None)
    return function and Symbol(name, ctypes.cast(function, ctypes.c_void_p).value or 0)


def _function(c: Capture, name: str) -> Node:
    symbol = _exported(name)
    if symbol is None:
        raise Unsupported(f"a NumPy that does not export random_{name}")
    return c.b.symbol(symbol)


@functools.cache
def _filler(callee: Callee, types: tuple[Type, ...]) -> Callee:
    """Takes the address of some words, their number, and the arguments with which to draw each."""

    def define() -> Function:
        b = Builder()
        first, count, *args = (b.entry.add_param(type_) for type_ in (I64, I64, *types))

        def draw_one(index: Node) -> list[Node]:
            b.store(first, b.mul(index, WORD), b.call(callee, *args), ARRAY_DATA)
            return []

        loop(b, 0, count, 1, [], draw_one)
        b.append("return", VOID, (count,))
        return Function("fill", b.entry)

    return Callee("fill", reads=RANDOM_STATE, writes=(RANDOM_STATE, ARRAY_DATA), define=define)


def _draw(c: Capture, generator: Object, draw: Draw, into: Array | None = None) -> Node:
    """Nothing may fail after this."""
    b, fields = c.b, _fields(generator.cls)
    if fields is None:
        raise Unsupported("a random generator whose layout is not known")
    head = (_function(c, draw.function),) if draw.function else ()
    lock = b.load(I64, generator.node, fields.lock, RANDOM_STATE)
    c.guard(b.op("eq", b.load(I64, lock, fields.held, EVERYTHING), 0), "a random generator that is in use")
    c.gain(_DRAW_COST)
    with c.effect():
        bits = b.add(b.convert("bitcast", generator.node, I64), fields.bits)
        callee, args = draw.how.callee, (*head, bits, *map(b.node, draw.operands))
        if into:
            callee = _filler(callee, tuple([arg.type for arg in args]))
            args = (into.data, product(c, into.shape), *args)
        drawn = b.call(callee, *args)
        b.append("keep", VOID, (generator.node, into.owner) if into else (generator.node,))
    return drawn


def _require_few(c: Capture, shape: Shape) -> None:
    """For many, NumPy is as fast, and lets other threads run."""
    are_few = [c.b.op("ule", length, _MOST_DRAWS) for length in map(c.b.node, (*shape, product(c, shape)))]
    if not c.bet("few draws", c.b.all(*are_few), "many random numbers at once"):
        raise Unsupported("many random numbers at once, for which NumPy is as fast")


def _drawn(c: Capture, generator: Object, draw: Draw, size: Value) -> Value:
    if size is NONE:
        return (Scalar if draw.kind in (int, float) else NumpyScalar)(draw.kind, (_draw(c, generator, draw),))
    shape = requested_shape(c, size)
    if not shape or ctypes.sizeof(ctypes.c_long) != WORD:
        raise Unsupported("random numbers in an array of no dimensions, or of C's short longs")
    _require_few(c, shape)
    result = blank(c, np.float64 if draw.kind is float else np.int64, shape)
    _draw(c, generator, draw, result)
    return result


def _parameter(c: Capture, value: Value | float, test: str | None = None) -> Node:
    """`test` compares zero with it. Zero itself is left to NumPy, which looks at its sign."""
    number = c.b.node(value) if isinstance(value, float) else as_float(c, value)
    if test:
        c.guard(c.b.op(test, 0.0, number), _BAD_PARAMETER)
    return number


def _positive(c: Capture, value: Value | float) -> Node:
    return _parameter(c, value, "flt")


def _probability(c: Capture, value: Value) -> Node:
    number = _positive(c, value)
    c.guard(c.b.op("fle", number, 1.0), _BAD_PARAMETER)
    return number


#: By the method's function: its rule, and the number of its parameters that come before `size`.
_METHODS: dict[Any, tuple[Callable[..., Draw | Result | None], int]] = {}


def _method(cls: type, *names: str, before_size: int = 0) -> Callable[[F], F]:
    def register(function: F) -> F:
        _METHODS.update({vars(cls)[name]: (function, before_size) for name in names})
        return function

    return register


def _distribution(name: str, **parameters: tuple[Callable[..., Node], float | None]) -> None:
    """A method of `Generator` that is the C function of its name. A parameter is a check and a default."""

    @_method(Generator, name, before_size=len(parameters))
    def draw(c: Capture, generator: Object, *args: Value, **keywords: Value) -> Draw | None:
        given: dict[str, Any] = dict(zip(parameters, args, strict=False))
        if len(args) > len(given) or not keywords.keys() <= parameters.keys() - given.keys():
            return None
        given = {key: default for key, (_, default) in parameters.items()} | given | keywords
        if None in given.values():
            return None
        numbers = [check(c, given[key]) for key, (check, _) in parameters.items()]
        numbers += [c.b.node(0.0)] * (2 - len(numbers))
        return Draw(draw_float, tuple(numbers), name)


for _name in ("standard_normal", "standard_exponential", "standard_cauchy"):
    _distribution(_name)
for _name in ("normal", "laplace", "gumbel", "logistic"):
    _distribution(_name, loc=(_parameter, 0.0), scale=(_positive, 1.0))
for _name in ("exponential", "rayleigh"):
    _distribution(_name, scale=(_positive, 1.0))
for _name in ("chisquare", "standard_t"):
    _distribution(_name, df=(_positive, None))
for _name in ("pareto", "weibull", "power"):
    _distribution(_name, a=(_positive, None))
_distribution("lognormal", mean=(_parameter, 0.0), sigma=(_positive, 1.0))
_distribution("standard_gamma", shape=(_positive, None))
_distribution("gamma", shape=(_positive, None), scale=(_positive, 1.0))
_distribution("beta", a=(_positive, None), b=(_positive, None))


@_method(Generator, "random")
@_method(RandomState, "random", "random_sample", "rand")
def _fraction(c: Capture, generator: Object) -> Draw:
    return Draw(draw_fraction)


@_method(Generator, "uniform", before_size=2)
@_method(RandomState, "uniform", before_size=2)
def _uniform(c: Capture, generator: Object, low: Value | float = 0.0, high: Value | float = 1.0) -> Draw:
    start = _parameter(c, low)
    width = c.b.op("fsub", _parameter(c, high), start)
    c.guard(c.b.all(c.b.op("finite", width), c.b.op("flt", 0.0, width)), _BAD_PARAMETER)
    return Draw(draw_float, (start, width), "uniform")


@_method(Generator, "geometric", before_size=1)
def _geometric(c: Capture, generator: Object, p: Value) -> Draw:
    return Draw(draw_count, (_probability(c, p),), "geometric", int)


@_method(Generator, "binomial", before_size=2)
def _binomial(c: Capture, generator: Object, n: Value, p: Value) -> Draw:
    trials = as_index(c, n)
    c.guard(c.b.op("le", 0, trials), _BAD_PARAMETER)
    return Draw(draw_binomial, (_probability(c, p), trials), "binomial", int)


@_method(Generator, "poisson", before_size=1)
@_method(RandomState, "poisson", before_size=1)
def _poisson(c: Capture, generator: Object, lam: Value | float = 1.0) -> Draw:
    mean = _positive(c, lam)
    c.guard(c.b.op("flt", mean, 1e9), _BAD_PARAMETER)
    return Draw(draw_count, (mean,), "poisson", int)


def _bounded(c: Capture, generator: Object, low: Value, high: Value, *, closed: bool) -> Draw:
    b = c.b
    first, end = (b.const(0), as_index(c, low)) if high is NONE else (as_index(c, low), as_index(c, high))
    c.guard(b.op("le" if closed else "lt", first, end), "an empty range")
    span = b.sub(integers.checked(c, "sub", end, first), int(not closed))
    return Draw(draw_bounded, (first, span, int(generator.cls is RandomState)), "bounded_uint64", int)


@_method(Generator, "integers", before_size=2)
def _integers(
    c: Capture, generator: Object, low: Value, high: Value = NONE, *, endpoint: Value = NONE
) -> Draw:
    return _bounded(c, generator, low, high, closed=bool(c.known(endpoint)))._replace(kind=np.int64)


@_method(RandomState, "randint", before_size=2)
def _legacy_integer(c: Capture, generator: Object, low: Value, high: Value = NONE) -> Draw | None:
    is_wide = ctypes.sizeof(ctypes.c_long) == WORD
    return _bounded(c, generator, low, high, closed=False) if is_wide else None


@_method(RandomState, "standard_normal", "randn")
def _legacy_standard_normal(c: Capture, generator: Object) -> Draw:
    if ARCHITECTURE != "x86_64":
        raise Unsupported("a legacy normal deviate, which NumPy may compute with fused multiplications here")
    return Draw(draw_legacy_normal)


@_method(RandomState, "normal", before_size=2)
def _legacy_normal(
    c: Capture, generator: Object, loc: Value | float = 0.0, scale: Value | float = 1.0
) -> Draw:
    operands = _parameter(c, loc), _positive(c, scale)
    return _legacy_standard_normal(c, generator)._replace(how=draw_legacy_scaled, operands=operands)


@_method(RandomState, "exponential", before_size=1)
def _legacy_exponential(c: Capture, generator: Object, scale: Value | float = 1.0) -> Draw:
    return Draw(draw_legacy_exponential, (_positive(c, scale),))


@_method(Generator, "shuffle", before_size=_NO_SIZE)
@_method(RandomState, "shuffle", before_size=_NO_SIZE)
def _shuffle(c: Capture, generator: Object, x: Value, /) -> Value | None:
    items = c.concrete(x)
    if not isinstance(items, Array) or len(items.shape) != 1 or facts(items.kind).size != WORD:
        return None
    _require_few(c, items.shape)
    c.guard(items.writeable, "writing to a read-only array")
    _draw(c, generator, Draw(shuffle_words, (items.data, *items.strides, *items.shape), "interval"))
    c.b.append("keep", VOID, (items.owner,))
    return NONE


@_method(Generator, "permutation", before_size=_NO_SIZE)
@_method(RandomState, "permutation", before_size=_NO_SIZE)
def _permutation(c: Capture, generator: Object, x: Value, /) -> Value | None:
    if x.python_type not in (int, np.ndarray):
        return None
    items = in_memory(c, c.single(c.apply(np.arange if x.python_type is int else np.copy, x)))
    return _shuffle(c, generator, items) and items


@routine(reads=LISTS, writes=())
def total_probability(weights: int, count: int) -> float:
    """Zero unless the list has so many floats, none negative."""
    items, total = items_of(weights), 0.0
    if load(weights + layout().var_size) != count:
        return 0.0
    for place in range(items, items + 8 * count, 8):
        if load(load(place) + layout().object_type) != address(float):
            return 0.0
        if load_float(load(place) + layout().float_value) < 0.0:
            return 0.0
        total += load_float(load(place) + layout().float_value)
    return total


@routine(reads=LISTS, writes=())
def place_of_fraction(weights: int, total: float, fraction: float) -> int:
    items, index, so_far = items_of(weights), -1, 0.0
    while so_far / total <= fraction:
        index += 1
        so_far += load_float(load(items + 8 * index) + layout().float_value)
    return index


def _weights(c: Capture, p: Value) -> Node:
    if p.python_type in (list, tuple):
        return as_sequence(c, p).node
    example = c.concrete(p).example(c)
    if type(example) is not np.ndarray or example.dtype != np.float64:
        raise Unsupported(f"probabilities that are {p.describe()}")
    return made_by(c, np.ndarray.tolist, (p,), []).node


@_method(Generator, "choice", before_size=_NO_SIZE)
@_method(RandomState, "choice", before_size=_NO_SIZE)
def _choice(c: Capture, generator: Object, a: Value, *, p: Value = NONE) -> Result | None:
    b, is_count = c.b, isinstance(a, Scalar)
    if not is_count and not is_called(c, vars(generator.cls)["choice"]):
        return None
    items = a if is_count or a.python_type is np.ndarray else c.single(c.apply(np.array, a))
    items = c.concrete(items)
    if not is_count and getattr(items.example(c), "ndim", None) != 1:
        return None
    count = as_index(c, a if is_count else c.single(c.apply(len, items)))
    if p is NONE:
        index = _draw(c, generator, _bounded(c, generator, c.integer(count), NONE, closed=False))
    else:
        weights = _weights(c, p)
        total = b.call(total_probability.callee, weights, count)
        c.guard(b.op("flt", b.op("fabs", b.op("fsub", total, 1.0)), _SURELY_ONE), _BAD_PARAMETER)
        index = b.call(place_of_fraction.callee, weights, total, _draw(c, generator, Draw(draw_fraction)))
    if is_count:
        return c.integer(index)

    def pick() -> Result:
        finish_by(c, Partial(Known(operator.getitem), (items, c.integer(index)), (), ()))
        return c.apply(operator.getitem, items, c.integer(index))

    return through(c, Detour(), pick)


@rule(getattr, (Generator, RandomState), str)
def _bind(c: Capture, generator: Value, name: Value) -> Value | None:
    function = vars(generator.python_type).get(c.known(name))
    return Method(Known(function), generator) if callable(function) and function in _METHODS else None


@recognizes(type(vars(Generator)["random"]))
def _recognize_function(c: Capture, node: Node, cls: type, example: Any) -> Value | None:
    return by_identity(c, node, cls, example) if example in _METHODS or rules_for(example) else None


@rule(operator.call, Known, (Generator, RandomState))
def _call(
    c: Capture, function: Known, generator: Object, /, *args: Value, **keywords: Value
) -> Result | None:
    """Rules of the functions themselves would be taken for those of attributes."""
    name = getattr(function.value, "__name__", None)
    if vars(generator.cls).get(name or "") is not function.value or function.value not in _METHODS:
        return None
    method, position = _METHODS[function.value]
    size: Value = NONE
    if name in ("rand", "randn"):
        size, args = Tuple(args) if args else NONE, ()
    elif position != _NO_SIZE and len(args) == position + 1:
        size, args = args[-1], args[:-1]
    elif position != _NO_SIZE:
        size = keywords.pop("size", NONE)
    try:
        result = method(c, generator, *args, **keywords)
    except TypeError as error:
        if refused_arguments(error):
            return None
        raise
    return _drawn(c, generator, result, size) if isinstance(result, Draw) else result
