"""Runs a generated program and records everything that `jit` must leave unchanged.

A program's source defines `program`, and functions `inputs0`, `inputs1`, ... that each return the variables
for one call. The other names that it uses come from `environment` below.
"""

import copy
import dataclasses
import functools
import inspect
import math
import traceback
import warnings

import numpy as np

FILENAME = "<program>"
LAYOUTS = ("C", "F", "stepped", "reversed", "inner")
EDGE_FLOATS = [0.0, -0.0, np.nan, np.inf, -np.inf]


class Gauge:
    __slots__ = ()

    @property
    def double(self):
        return self.level * 2

    def shifted(self, by):
        return self.level + by


@dataclasses.dataclass
class Box(Gauge):
    count: int
    level: float


@dataclasses.dataclass(slots=True)
class SlottedBox(Gauge):
    count: int
    level: float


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
    offset = array.ctypes.data - array.base.ctypes.data + array.itemsize
    return np.ndarray(array.shape, array.dtype, array.base, offset, array.strides)


def environment(log):
    # With no cache, `lru_cache` is just a C wrapper: one that the compiler cannot look into.
    opaque = functools.lru_cache(maxsize=0)

    @opaque
    def note(*values):
        log.append(copy.deepcopy(values))
        return values[0]

    @opaque
    def disturb(box):
        note(vars_of(box))
        box.count, box.level, names["GAIN"] = len(log), names["GAIN"], np.float32(len(log))

    names = {"np": np, "math": math, "GAIN": 1.5}
    names |= {value.__name__: value for value in (Box, SlottedBox, make_array, shifted, note, disturb)}
    return names


def vars_of(box):
    return {"count": box.count, "level": box.level}


def state_of(value):
    if isinstance(value, np.ndarray):
        return {"view": value, "buffer": value.base}
    return vars_of(value) if isinstance(value, Gauge) else value


def aliases(result, variables):
    """Which returned arrays and lists are, or overlap, an argument or each other."""
    returned = list(result) if isinstance(result, tuple) else [result]
    objects = [value for value in [*returned, *variables.values()] if isinstance(value, np.ndarray | list)]
    arrays = [value for value in objects if isinstance(value, np.ndarray)]
    identical = [[first is second for second in objects] for first in objects]
    return identical, [[np.may_share_memory(first, second) for second in arrays] for first in arrays]


def observe_call(function, variables):
    arguments = [variables[name] for name in inspect.signature(function).parameters]
    errors = variables.get("errors", "warn")
    result = exception = None
    with warnings.catch_warnings(record=True) as issued, np.errstate(all=errors, under="ignore"):
        warnings.simplefilter("always")
        try:
            result = function(*arguments)
        except Exception as error:
            frames = traceback.extract_tb(error.__traceback__)
            lines = [frame.lineno for frame in frames if frame.filename == FILENAME]
            exception = {"text": f"{type(error).__name__}: {error}", "lines": lines}
    return {
        "exception": exception,
        "result": result,
        "arguments": {name: state_of(value) for name, value in variables.items()},
        "aliases": aliases(result, variables),
        "warnings": [f"{w.filename}:{w.lineno}: {w.category.__name__}: {w.message}" for w in issued],
    }


def observe(source, decorator=lambda function: function):
    """The observations of each call of the program."""
    log, calls = [], []
    names = environment(log)
    with warnings.catch_warnings(action="ignore"):
        exec(compile(source, FILENAME, "exec"), names)
        inputs = [dict(make()) for name, make in names.copy().items() if name.startswith("inputs")]
    function = decorator(names["program"])
    for variables in inputs:
        calls.append(observe_call(function, variables) | {"log": log.copy(), "global": names["GAIN"]})
        log.clear()
    return calls
