"""How a draw is made: once, for each element of an array, or for each of several parameters.

A region holds the GIL, so a generator whose lock is free cannot be taken by another thread during a draw.
"""

import ctypes
import functools
import sys
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator, RandomState

from bytelift.capture.context import Capture, Result
from bytelift.capture.rules import F
from bytelift.capture.state import Unsupported
from bytelift.capture.values import NONE, Object, Scalar, Value
from bytelift.cpython.memory import WORD, read_word, read_words
from bytelift.ir.builder import Builder, Operand
from bytelift.ir.nodes import ARRAY_DATA, EVERYTHING, Callee, Function, Node, Symbol
from bytelift.ir.types import I64, VOID, Type
from bytelift.library.numbers import as_float
from bytelift.library.numpy.broadcasting import Shape, broadcast, common_shape, in_memory
from bytelift.library.numpy.creation import requested_shape
from bytelift.library.numpy.dtypes import facts, load_element
from bytelift.library.numpy.pieces import blank, product
from bytelift.library.numpy.reductions.control import loop
from bytelift.library.numpy.values import Array, NumpyScalar
from bytelift.library.twister import RANDOM_STATE

#: Of a `bitgen_t`.
BITS_SIZE = 5 * WORD
_BINOMIAL_SIZE = 17 * WORD
_DRAW_COST, _MOST_DRAWS = 300, 512
#: Bounded ints have more, and NumPy draws them in another way if the bounds are arrays.
_MOST_OPERANDS = 2
_PARAMETERS = "parameters of draws"
#: In place of the position of `size`, for a method that is compiled without it.
NO_SIZE = -1
DRAWING: dict[str, Any] = {"reads": RANDOM_STATE, "writes": (RANDOM_STATE,)}
BAD_PARAMETER = "a parameter of a distribution that is out of range"


class Draw(NamedTuple):
    """A call of `how` on NumPy's function if it has one, the `bitgen_t`, and the operands."""

    how: Any
    operands: tuple[Operand, ...] = ()
    function: str | None = None
    #: What one draw gives.
    kind: type = float
    #: No integer that it gives is smaller.
    least: int = I64.low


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
    if cls is Generator and words.index(id(source.lock)) * WORD - bits != BITS_SIZE + _BINOMIAL_SIZE:
        return None
    if cls is RandomState and read_word(id(sample) + bits + BITS_SIZE) != id(sample) + bits:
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
def _filler(callee: Callee, types: tuple[Type, ...], varying: tuple[Type, ...]) -> Callee:
    """Takes the address of some words, their number, and the arguments with which to draw each.

    Before those comes a table, which has a row of further arguments for each word.
    """

    def define() -> Function:
        b = Builder()
        first, count, table, *args = (b.entry.add_param(type_) for type_ in (I64, I64, I64, *types))

        def draw_one(index: Node) -> list[Node]:
            row = b.add(table, b.mul(index, WORD * len(varying)))
            others = [b.load(type_, row, WORD * n, _PARAMETERS) for n, type_ in enumerate(varying)]
            b.store(first, b.mul(index, WORD), b.call(callee, *args, *others), ARRAY_DATA)
            return []

        loop(b, 0, count, 1, [], draw_one)
        b.append("return", VOID, (count,))
        return Function("fill", b.entry)

    return Callee("fill", reads=EVERYTHING, writes=(RANDOM_STATE, ARRAY_DATA), define=define)


def make_draw(
    c: Capture, generator: Object, draw: Draw, into: Array | None = None, table: Node | None = None
) -> Node:
    """Nothing may fail after this. A table holds the operands for each element."""
    b, fields = c.b, _fields(generator.cls)
    if fields is None:
        raise Unsupported("a random generator whose layout is not known")
    head = (_function(c, draw.function),) if draw.function else ()
    lock = b.load(I64, generator.node, fields.lock, RANDOM_STATE)
    c.guard(b.op("eq", b.load(I64, lock, fields.held, EVERYTHING), 0), "a random generator that is in use")
    c.gain(_DRAW_COST)
    with c.effect():
        bits = b.add(b.convert("bitcast", generator.node, I64), fields.bits)
        operands = tuple(map(b.node, draw.operands))
        callee, args = draw.how.callee, (*head, bits, *(() if table else operands))
        if into:
            varying = tuple([each.type for each in operands if table])
            callee = _filler(callee, tuple([arg.type for arg in args]), varying)
            args = (into.data, product(c, into.shape), table or b.const(0), *args)
        result = b.call(callee, *args)
        b.append("keep", VOID, (generator.node, into.owner) if into else (generator.node,))
    return result


def require_few(c: Capture, shape: Shape) -> None:
    """For many, NumPy is as fast, and lets other threads run."""
    are_few = [c.b.op("ule", length, _MOST_DRAWS) for length in map(c.b.node, (*shape, product(c, shape)))]
    if not c.bet("few draws", c.b.all(*are_few), "many random numbers at once"):
        raise Unsupported("many random numbers at once, for which NumPy is as fast")


def drawn(c: Capture, generator: Object, draw: Draw, size: Value) -> Value:
    if size is NONE:
        number = make_draw(c, generator, draw)
        if draw.kind is not float:
            number.narrow(draw.least, I64.high)
        return (Scalar if draw.kind in (int, float) else NumpyScalar)(draw.kind, (number,))
    shape = requested_shape(c, size)
    require_few(c, shape)
    return _filled(c, generator, draw, shape)


def _filled(c: Capture, generator: Object, draw: Draw, shape: Shape, table: Node | None = None) -> Array:
    if not shape or ctypes.sizeof(ctypes.c_long) != WORD:
        raise Unsupported("random numbers in an array of no dimensions, or of C's short longs")
    result = blank(c, np.float64 if draw.kind is float else np.int64, shape)
    make_draw(c, generator, draw, result, table)
    return result


def drawn_for_each(
    c: Capture, generator: Object, plan: Callable[..., Any], parameters: Sequence[Value], size: Value
) -> Value:
    """Some parameters are arrays. All elements are checked, by `plan`, before the first draw."""
    b = c.b
    values = [
        x if isinstance(x, Scalar) else in_memory(c, c.single(c.apply(np.asarray, x))) for x in parameters
    ]
    shapes = [each.shape for each in values if isinstance(each, Array)]
    shape = common_shape(c, shapes) if size is NONE else requested_shape(c, size)
    require_few(c, shape)
    c.guard(b.op("ne", product(c, shape), 0), "no random numbers")
    values = [in_memory(c, broadcast(c, x, shape)) if isinstance(x, Array) else x for x in values]
    c.settle()
    table, draws = b.append("scratch", I64, (), WORD * _MOST_OPERANDS * _MOST_DRAWS), []

    def visit(indexes: tuple[Node, ...], row: Node) -> list[Node]:
        if len(indexes) < len(shape):
            length = b.node(shape[len(indexes)])
            return loop(b, 0, length, 1, [row], lambda index, at: visit((*indexes, index), at))[1:]
        draw = plan(*(_parameter_at(c, x, indexes) if isinstance(x, Array) else x for x in values))
        if not isinstance(draw, Draw) or len(draw.operands) > _MOST_OPERANDS:
            raise Unsupported("a distribution that is not compiled for arrays of parameters")
        draws.append(draw)
        for number, operand in enumerate(draw.operands):
            b.store(row, WORD * number, b.node(operand), _PARAMETERS)
        return [b.add(row, WORD * len(draw.operands))]

    visit((), table)
    return _filled(c, generator, draws[0], shape, table)


def _parameter_at(c: Capture, array: Array, indexes: tuple[Node, ...]) -> NumpyScalar:
    if facts(array.kind).family not in "if" or facts(array.kind).size > WORD:
        raise Unsupported(f"{array.describe()} as a parameter of a distribution")
    return element_at(c, array, indexes)


def element_at(c: Capture, array: Array, indexes: tuple[Node, ...]) -> NumpyScalar:
    """Without a check."""
    steps = (c.b.mul(index, stride) for index, stride in zip(indexes, array.strides, strict=True))
    offset = functools.reduce(c.b.add, steps, c.b.const(0))
    return NumpyScalar(array.kind, load_element(c.b, array.kind, array.data, offset, ARRAY_DATA, array.owner))


def parameter(c: Capture, value: Value | float, test: str | None = None) -> Node:
    """`test` compares zero with it."""
    number = c.b.node(value) if isinstance(value, float) else as_float(c, value)
    if test:
        c.guard(c.b.op(test, 0.0, number), BAD_PARAMETER)
    return number


def positive(c: Capture, value: Value | float) -> Node:
    """Zero itself is left to NumPy, which looks at its sign."""
    return parameter(c, value, "flt")


def probability(c: Capture, value: Value, *, may_be_zero: bool = False) -> Node:
    number = parameter(c, value, "fle" if may_be_zero else "flt")
    c.guard(c.b.op("fle", number, 1.0), BAD_PARAMETER)
    return number


#: By the method's function: its rule, and the number of its parameters that come before `size`.
METHODS: dict[Any, tuple[Callable[..., Draw | Result | None], int]] = {}


def method(cls: type, *names: str, before_size: int = 0) -> Callable[[F], F]:
    def register(function: F) -> F:
        METHODS.update({vars(cls)[name]: (function, before_size) for name in names})
        return function

    return register
