"""The classes and functions that random programs use."""

import contextlib
import dataclasses
import enum
import functools
import typing

import numpy as np

# With no cache, `lru_cache` is just a C wrapper: one that the compiler cannot look into.
opaque = functools.lru_cache(maxsize=0)


class Gauge:
    __slots__ = ()
    UNIT = 0.25

    def __init__(self, count, level):
        self.count, self.level = count, level

    @property
    def double(self):
        return self.level * 2

    @double.setter
    def double(self, value):
        self.level = value / 2

    def shifted(self, by):
        return self.level + by

    def filled(self, amount):
        self.count += 1
        self.level += 1 / amount
        return self.level

    @classmethod
    def of(cls, level):
        return cls(0, level)

    @staticmethod
    def mean(first, second):
        return (first + second) / 2


@dataclasses.dataclass
class Box(Gauge):
    count: int
    level: float


@dataclasses.dataclass(slots=True)
class SlottedBox(Gauge):
    count: int
    level: float


class Tank(Gauge):
    UNIT = 4

    def __init__(self, count, level):
        super().__init__(count, level)
        if count > 2:
            self.extra = level

    def shifted(self, by):
        return super().shifted(by) * self.UNIT


class Clamped(Gauge):
    def __setattr__(self, name, value):
        super().__setattr__(name, min(value, 50))


class Lazy:
    def __init__(self, inner):
        self.inner = inner

    def __getattr__(self, name):
        return getattr(self.inner, name)


class Vector:
    def __init__(self, dx, dy):
        self.dx = dx
        self.dy = dy

    def __add__(self, other):
        return Vector(self.dx + other.dx, self.dy + other.dy)

    def __sub__(self, other):
        return self + -other

    def __iadd__(self, other):
        self.dx += other.dx
        self.dy += other.dy
        return self

    def __neg__(self):
        return Vector(-self.dx, -self.dy)

    def __mul__(self, factor):
        return NotImplemented if isinstance(factor, Vector) else Vector(self.dx * factor, self.dy * factor)

    __rmul__ = __mul__
    __array_ufunc__ = None

    def __matmul__(self, other):
        return self.dx * float(other.dx) + self.dy * float(other.dy)

    def __abs__(self):
        return (self @ self) ** 0.5

    def __bool__(self):
        return bool(self.dx)

    def __eq__(self, other):
        return self.dx == other.dx and self.dy == other.dy

    def __lt__(self, other):
        return self.dx < other.dx

    def __call__(self, at):
        return self.dx * float(at) + self.dy

    def __getitem__(self, index):
        return (self.dx, self.dy)[index]

    def __setitem__(self, index, value):
        setattr(self, "dy" if index else "dx", value)

    def __iter__(self):
        yield self.dx
        yield self.dy


class Point(typing.NamedTuple):
    east: float
    north: float = 0.0

    def norm(self):
        return abs(self.east) + abs(self.north)


class Link:
    def __init__(self, value, rest):
        self.value, self.rest = value, rest

    def total(self):
        return self.value + (self.rest.total() if self.rest else 0)


class Countdown:
    def __init__(self, left):
        self.left = left

    def __iter__(self):
        return self

    def __next__(self):
        if self.left <= 0:
            raise StopIteration
        self.left -= 1
        return self.left


class Scope:
    def __init__(self, log, swallows):
        self.log, self.swallows = log, swallows

    def __enter__(self):
        self.log.append((0, 0.5))
        return len(self.log)

    def __exit__(self, kind, error, trace):
        self.log.append((1, kind is None))
        return self.swallows


@contextlib.contextmanager
def scope(log):
    try:
        yield
    except ArithmeticError:
        log.append((2, 0.5))


class Level(enum.IntEnum):
    HIGH = 2


class OddInt(int):
    def __radd__(self, other):
        return 41

    def __lt__(self, other):
        return True


class OddFloat(float):
    def __rmul__(self, other):
        return 4.5

    def __float__(self):
        return 2.5


class OddList(list):
    def __getitem__(self, index):
        return super().__getitem__(index) * 2

    def append(self, item):
        self.insert(0, item)


class OddArray(np.ndarray):
    def __radd__(self, other):
        return self * other


def odd_array(array):
    return array.view(OddArray)


def read_only(array):
    array.flags.writeable = False
    return array


def byte_swapped(array):
    return array.astype(array.dtype.newbyteorder())


def unaligned(array):
    result = np.ndarray(array.shape, array.dtype, np.zeros(array.nbytes + 1, np.uint8), offset=1)
    result[...] = array
    return result


def repeated_rows(array):
    """Writeable, with all its rows in one place."""
    return np.lib.stride_tricks.as_strided(array, strides=(0, *array.strides[1:]))


def halved(value):
    return value / 2


def checked(value):
    if value < 1:
        raise ValueError(value)
    return value


def mixed(first, second=1.5, *, scale=2):
    return first * scale - second


def spread(first, *rest, **named):
    return first + sum(rest) + named.get("extra", len(rest))


def twice(function, value):
    return function(function(value))


def scaler(factor):
    return lambda value: value * factor


def ticker(total):
    def tick(step):
        nonlocal total
        total += step
        return total

    return tick


def fibonacci(n):
    return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)


def power(base, exponent):
    if exponent == 0:
        return 1
    half = power(base, exponent // 2)
    return half * half * base if exponent % 2 else half * half


def is_even(n):
    return n == 0 or is_odd(n - 1)


def is_odd(n):
    return n != 0 and is_even(n - 1)


def descend(depth, value):
    return 1 / value if depth == 0 else descend(depth - 1, value - 1) + depth


def depth_of(tree):
    return 1 + max((depth_of(child) for child in tree), default=0) if isinstance(tree, list) else 0


def countdown(left):
    while left > 0:
        yield left
        left -= 1


def logged(log, count):
    for i in range(count):
        log.append((3, i))
        yield 1 / (2 - i) if count > 2 else i


def guarded(log, count):
    try:
        yield from range(count)
    finally:
        log.append((4, count))


def relayed(source):
    yield 1
    yield from source


def running(source):
    total = 0
    for value in source:
        total += value
        yield total


@opaque
def same(value):
    return value


@opaque
def disturb(value):
    if isinstance(value, Gauge):
        value.count, value.level = value.count + 1, np.float32(2)
    else:
        value[0] = 7
