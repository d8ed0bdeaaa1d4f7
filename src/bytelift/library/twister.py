"""The `random` module: its Mersenne Twister runs natively, on the state in the `Random` object.

The methods that are written in Python over `random` and `_randbelow` are inlined like the user's code.
"""

import _random
import functools
import random

from bytelift.capture.context import Capture, Result
from bytelift.capture.rules import rule
from bytelift.capture.values import NONE, Known, Method, Object, Scalar, Value
from bytelift.cpython.memory import read_uint32
from bytelift.ir.intrinsics import load32, op, store32
from bytelift.ir.routines import routine
from bytelift.ir.types import I64
from bytelift.library import integers
from bytelift.library.numbers import as_index, real

#: The memory class of the state of every random number generator.
RANDOM_STATE = "random state"
_WORDS, _SHIFT = 624, 397
_POSITION = object.__basicsize__
_STATE = _POSITION + 4
_LOW_HALF = (1 << 32) - 1
#: Nanoseconds that the interpreter takes to draw below a limit.
_BELOW_COST = 200
_BELOW = vars(random.Random)["_randbelow_with_getrandbits"]


@routine()
def twist(state: int) -> None:
    for index in range(_WORDS):
        following = index + 1 if index < _WORDS - 1 else 0
        far = index + _SHIFT if index < _WORDS - _SHIFT else index + _SHIFT - _WORDS
        mixed = load32(state + 4 * index) & 0x80000000 | load32(state + 4 * following) & 0x7FFFFFFF
        store32(state + 4 * index, load32(state + 4 * far) ^ mixed >> 1 ^ -(mixed & 1) & 0x9908B0DF)


@routine()
def next_word(generator: int) -> int:
    position = load32(generator + _POSITION)
    if position >= _WORDS:
        twist(generator + _STATE)
        position = 0
    store32(generator + _POSITION, position + 1)
    word = load32(generator + _STATE + 4 * position) & _LOW_HALF
    word ^= word >> 11
    word ^= word << 7 & 0x9D2C5680
    word ^= word << 15 & 0xEFC60000
    return word ^ word >> 18


@routine(reads=RANDOM_STATE, writes=(RANDOM_STATE,))
def next_fraction(generator: int) -> float:
    high = next_word(generator) >> 5
    return float(high << 26 | next_word(generator) >> 6) * 2.0**-53


@routine(reads=RANDOM_STATE, writes=(RANDOM_STATE,))
def next_bits(generator: int, count: int) -> int:
    """For 1 to 63 bits."""
    low = next_word(generator)
    if count <= 32:
        return low >> 32 - count
    return low | next_word(generator) >> 64 - count << 32


@routine(reads=RANDOM_STATE, writes=(RANDOM_STATE,))
def next_below(generator: int, limit: int) -> int:
    ones = limit | limit >> 1
    ones |= ones >> 2
    ones |= ones >> 4
    ones |= ones >> 8
    ones |= ones >> 16
    count = op("popcount", ones | ones >> 32)
    while 1:
        number = next_bits(generator, count)
        if number < limit:
            return number
    return 0


@functools.cache
def _has_expected_layout() -> bool:
    sample = _random.Random(1)
    sample.random()
    *words, position = sample.getstate()
    return [read_uint32(id(sample) + _POSITION + 4 * n) for n in range(_WORDS + 1)] == [position, *words]


def _is_twister(generator: Object) -> bool:
    return issubclass(generator.cls or object, _random.Random) and _has_expected_layout()


@rule(_random.Random.random, Object)
def _fraction(c: Capture, generator: Object) -> Value | None:
    if not _is_twister(generator):
        return None
    with c.effect():
        return real(c.b.call(next_fraction.callee, generator.node))


@rule(_random.Random.getrandbits, Object, int)
def _bits(c: Capture, generator: Object, count: Scalar, /) -> Value | None:
    if not _is_twister(generator):
        return None
    c.guard(integers.within(c.b, count.node, 1, 63), "more random bits than fit a word, or none")
    with c.effect():
        return c.integer(c.b.call(next_bits.callee, generator.node, count.node).narrow(0, I64.high))


def _method(c: Capture, generator: Object, name: str) -> Value:
    return c.single(c.apply(getattr, generator, c.constant(name)))


@rule(_BELOW, Object, int)
def _below(c: Capture, generator: Object, n: Scalar) -> Value | None:
    match _method(c, generator, "getrandbits"):
        case Method(Known(_random.Random.getrandbits), Object() as source) if _is_twister(source):
            c.guard(c.b.op("lt", 0, n.node), "an empty range")
            c.gain(_BELOW_COST)
            with c.effect():
                return c.integer(
                    c.b.call(next_below.callee, source.node, n.node).narrow(0, max(n.node.high - 1, 0))
                )
    return None


@rule(random.Random.randrange, Object, Scalar)
def _from_range(
    c: Capture, generator: Object, start: Scalar, stop: Value = NONE, step: Value | None = None
) -> Result | None:
    """Not inlined, since its source asks whether one number `is` another."""
    b = c.b
    if step and stop is NONE:
        return None
    first, end = (b.const(0), as_index(c, start)) if stop is NONE else (as_index(c, start), as_index(c, stop))
    stride = as_index(c, step) if step else b.const(1)
    width = integers.checked(c, "sub", end, first)
    if stride.constant != 1:
        width = as_index(
            c, c.single(c.apply(len, c.single(c.apply(range, *map(c.integer, (first, end, stride))))))
        )
    match _method(c, generator, "_randbelow"):
        case Method(Known(function), Object() as owner) if function is _BELOW:
            drawn = _below(c, owner, c.integer(width))
            return c.integer(b.add(first, b.mul(drawn.node, stride))) if isinstance(drawn, Scalar) else None
    return None
