"""Runs a generated program and records everything that `jit` must leave unchanged.

A program's source defines `program`, and functions `inputs0`, `inputs1`, ... that each return the variables
for one call: its arguments, and globals. The other names that it uses come from `environment` below.
"""

import array
import bisect
import cmath
import collections.abc
import contextlib
import copy
import fractions
import functools
import heapq
import itertools
import math
import operator
import random
import sys
import types
import warnings
from traceback import walk_tb

import numpy as np

from tests.fuzz import props

FILENAME = "<program>"
LAYOUTS = ("C", "F", "stepped", "reversed", "inner")
EDGE_FLOATS = [0.0, -0.0, np.nan, np.inf, -np.inf]
ATOMS = (int, float, complex, str, bytes, range, fractions.Fraction, np.generic, types.NoneType)


def make_array(shape, dtype, layout, edges, seed):
    """A view into a longer buffer, where a stray write shows."""
    rng, dtype = np.random.default_rng(seed), np.dtype(dtype)
    padded = [{"stepped": 2 * length, "inner": length + 2}.get(layout, length) for length in shape]
    count = math.prod(padded) + 2
    if dtype.kind in "fc":
        values = rng.uniform(-4, 4, count) + (1j * rng.uniform(-4, 4, count) if dtype.kind == "c" else 0)
        extremes = [*EDGE_FLOATS, np.finfo(dtype).max, np.finfo(dtype).tiny]
    else:
        values = rng.integers(-9 if dtype.kind == "i" else 0, 2 if dtype.kind == "b" else 20, count)
        extremes = [0] if dtype.kind == "b" else [0, np.iinfo(dtype).min, np.iinfo(dtype).max]
    buffer = values.astype(dtype)
    if edges:
        buffer[rng.integers(count, size=3)] = rng.choice(np.array(extremes, dtype), 3)
    index = {"stepped": np.s_[::2], "reversed": np.s_[::-1], "inner": np.s_[1:-1]}.get(layout, np.s_[:])
    return buffer[1:-1].reshape(padded, order="F" if layout == "F" else "C")[(index,) * len(shape)]


def shifted(array):
    """The same view, one element further along its buffer."""
    if not has_buffer(array) or array.base.base is not None:
        return array
    offset = array.ctypes.data - array.base.ctypes.data + array.itemsize
    return np.ndarray(array.shape, array.dtype, array.base, offset, array.strides)


def environment(log):
    @props.opaque
    def note(*values):
        log.append(copy.deepcopy(values))
        return values[0]

    @props.opaque
    def peek(name):
        log.append(copy.copy(sys._getframe(1).f_locals.get(name)))

    @props.opaque
    def rebind(name, value):
        names[name] = value

    modules = bisect, cmath, contextlib, functools, heapq, itertools, math, operator, random
    classes = array.array, collections.Counter, collections.OrderedDict, collections.deque, functools.partial
    names = {each.__name__: each for each in (*modules, *classes, make_array, shifted, note, peek, rebind)}
    names |= {name: value for name, value in vars(props).items() if not name.startswith("_")}
    names["Fraction"] = fractions.Fraction
    names["defaultdict_of_zero"] = functools.partial(collections.defaultdict, int)
    return names


def described(value, reached):
    """The value as plain data. Each mutable object in it is added to `reached`."""
    if isinstance(value, ATOMS):
        return value
    if type(value) is tuple:
        return tuple(described(item, reached) for item in value)
    if callable(value) and not isinstance(value, props.Vector):
        return type(value).__name__
    if not isinstance(value, tuple | frozenset):
        reached.append(value)
    if isinstance(value, np.ndarray):
        return value
    return {type(value).__name__: [described(part, reached) for part in parts_of(value)]}


def parts_of(value):
    match value:
        case dict():
            return value.items()
        case np.random.Generator() | np.random.RandomState() | random.Random():
            return [value.random()]
        case itertools.count():
            return [next(value)]
        case props.SlottedBox():
            return value.count, value.level
        case props.Vector():
            return vars(value).items()
    return value if isinstance(value, collections.abc.Iterable) else vars(value).items()


def aliases(reached):
    """Which objects are the same, and which arrays overlap."""
    numbers = {}
    identities = [numbers.setdefault(id(value), len(numbers)) for value in reached]
    arrays = [value for value in reached if isinstance(value, np.ndarray)][:20]
    overlaps = itertools.starmap(np.may_share_memory, itertools.combinations(arrays, 2))
    return str(identities), str(list(overlaps))


def holdings(reached):
    """Each object's reference count, and for an array the strides that matter and whether it is a view."""
    return [
        f"{type(value).__name__} with {sys.getrefcount(value)} references{memory_of(value)}"
        for value in reached
    ]


def memory_of(value):
    if not isinstance(value, np.ndarray) or not value.size:
        return ""
    strides = [stride for stride, length in zip(value.strides, value.shape, strict=True) if length > 1]
    return f", strides {strides}, owndata {value.flags.owndata}"


def observe_call(function, variables, reached=None):
    code = function.__code__
    arguments = [variables[name] for name in code.co_varnames[: code.co_argcount]]
    errors = variables.get("errors", "warn")
    result = exception = None
    with warnings.catch_warnings(record=True) as issued, np.errstate(all=errors, under="ignore"):
        warnings.simplefilter("always")
        try:
            result = function(*arguments)
            if isinstance(result, types.GeneratorType):
                result = list(result)
        except Exception as error:
            exception = {"text": f"{type(error).__name__}: {error}", "lines": lines_of(error)}
    reached = [] if reached is None else reached
    return {
        "exception": exception,
        "result": described(result, reached),
        "arguments": {name: described(value, reached) for name, value in variables.items()},
        "buffers": [value.base for value in variables.values() if has_buffer(value)],
        "aliases": aliases(reached),
        "warnings": [f"{w.filename}:{w.lineno}: {w.category.__name__}: {w.message}" for w in issued],
    }


def has_buffer(value):
    """Bytes would show the sign of a NaN."""
    return type(getattr(value, "base", None)) is np.ndarray and value.base.dtype == value.dtype


def lines_of(error):
    frames = walk_tb(error.__traceback__)
    return [line for frame, line in frames if frame.f_code.co_filename in (FILENAME, props.__file__)]


def load(source, log):
    names = environment(log) | {"np": np}
    with warnings.catch_warnings(action="ignore"):
        exec(compile(source, FILENAME, "exec"), names)
    return names


def observe(source, decorate=lambda names: contextlib.nullcontext(names["program"])):
    """The observations of each call of the program. ROUNDS repeats the calls, so that bets get lost."""
    log, calls = [], []
    names = load(source, log)
    makers = [make for name, make in names.items() if name.startswith("inputs")] * names.get("ROUNDS", 1)
    with warnings.catch_warnings(action="ignore"):
        inputs = [dict(make()) for make in makers]
    props.Tank.UNIT = 4
    random.seed(0)
    np.random.seed(0)
    with decorate(names) as function:
        while inputs:
            variables, reached = inputs.pop(0), []
            names.update(variables)
            call = observe_call(function, variables, reached)
            shared = [name for name in variables if f"global {name}\n" in source]
            call["globals"] = described({name: names[name] for name in shared}, reached)
            call |= {"log": log.copy(), "draws": (random.random(), np.random.random())}
            calls.append(call | {"holdings": holdings(reached)})
            log.clear()
    return calls
