"""Times each compiled NumPy function alone, through `jit`, against NumPy.

    python benchmarks/sweep.py                      # every function
    python benchmarks/sweep.py sum roll --sizes 10 1000 --dtypes float64

A figure is NumPy's time over bytelift's, each the best of several. It is the lowest over the chosen dtypes
and layouts unless --all is given. Results are compared first, and the exit status is 1 if one differs.
A ! marks a figure below 0.9, and the last column lists the dtypes for which the call was left to NumPy.
"""

import argparse
import itertools
import math
import sys
import time
import warnings
from functools import cache

import numpy as np

import bytelift

SIZES = (10, 1_000, 100_000, 10_000_000)
DTYPES = ("float32", "float64", "int64")
LAYOUTS = ("contiguous", "strided")
SLOWEST_ALLOWED = 0.9
#: From this size on, each function is given one dtype and layout in turn, unless --all is given.
LARGE = 1_000_000

UNARY = (
    "negative absolute square sqrt reciprocal exp log sin cos tanh floor rint sign isnan isfinite "
    "sum mean var std min max argmin argmax any all count_nonzero cumsum nansum nanmax nanmean "
    "copy zeros_like ones_like flip diff round nonzero flatnonzero logical_not"
)
BINARY = (
    "add subtract multiply divide floor_divide remainder power maximum minimum less equal logical_and hypot "
    "arctan2 dot append"
)
#: a and b are vectors, m and k square matrices, i holds indexes into a, and mask selects half of it.
STATEMENTS = {
    **{name: f"np.{name}(a)" for name in UNARY.split()},
    **{name: f"np.{name}(a, b)" for name in BINARY.split()},
    **{name: f"np.{name}(m)" for name in ("ravel", "transpose", "squeeze", "triu", "tril", "diag")},
    **{
        name: f"np.{name}((a, b))"
        for name in ("concatenate", "stack", "hstack", "vstack", "column_stack", "array")
    },
    **{f"{name}_axis{axis}": f"m.{name}(axis={axis})" for name in ("sum", "max") for axis in (0, 1)},
    **{name: f"np.{name}(ones)" for name in ("prod", "cumprod")},
    "sort": "np.sort(a)",
    "convolve": "np.convolve(a, b[:5])",
    "where": "np.where(mask, a, b)",
    "clip": "np.clip(a, 2, 5)",
    "astype": "a.astype(np.float64)",
    "norm": "np.linalg.norm(a)",
    "matvec": "m @ k[0]",
    "outer": "np.outer(m[0], k[0])",
    "zeros": "np.zeros(len(a), a.dtype)",
    "full": "np.full(len(a), 3, a.dtype)",
    "arange": "np.arange(len(a), dtype=a.dtype)",
    "linspace": "np.linspace(0, 1, len(a))",
    "eye": "np.eye(len(m), dtype=m.dtype)",
    "meshgrid": "np.meshgrid(m[0], k[0])",
    "reshape": "a.reshape(2, -1)",
    "flatten": "m.flatten()",
    "roll": "np.roll(a, 3)",
    "repeat": "np.repeat(a, 2)",
    "tile": "np.tile(a, 2)",
    "pad": "np.pad(m, 1)",
    "take": "np.take(a, i)",
    "gather": "a[i]",
    "gather_rows": "m[i[: len(m)] % len(m)]",
    "scatter": "a[i] = b",
    "select": "a[mask]",
    "set_mask": "a[mask] = 1",
    "set_where": "a[b > 4] = 1",
    "copy_mask": "a[mask] = b[mask]",
    "set_slice": "a[1:] = b[:-1]",
    "add_in_place": "a += b",
    "add_at": "np.add.at(a, i, b)",
    "searchsorted": "np.searchsorted(b[:2], a)",
    "interp": "np.interp(a, b[:2], b[:2])",
    "bincount": "np.bincount(i)",
    "histogram": "np.histogram(a, 20)",
}
#: These may round differently from NumPy.
APPROXIMATE = ("dot", "norm", "matvec")


@cache
def numbers(size):
    rng = np.random.default_rng(0)
    return rng.uniform(1, 8, 2 * size + 2), rng.integers(size, size=size), rng.random(size) < 0.5


@cache
def operands(size, dtype, layout):
    values, indexes, mask = numbers(size)
    side, step = math.isqrt(size), 2 if layout == "strided" else 1
    a, b = (values[start : start + step * size].astype(dtype)[::step] for start in (0, 1))
    m, k = (vector[: side * side].reshape(side, side) for vector in (a, b))
    ones = np.ones(step * size, dtype)[::step]
    return {"ones": ones, "a": a, "b": b, "m": m, "k": k, "i": indexes, "mask": mask}


def function_of(statement):
    """The function, the names of its parameters, and whether it writes to `a`."""
    writes = "= " in statement or ".at(" in statement
    names = [
        name
        for name in operands(10, "int64", "contiguous")
        if name in compile(statement, "", "exec").co_names
    ]
    scope = {"np": np}
    exec(f"def case({', '.join(names)}):\n    {statement if writes else f'return {statement}'}", scope)
    return scope["case"], names, writes


def agree(expected, actual, approximate):
    if isinstance(expected, tuple):
        return all(agree(*pair, approximate) for pair in zip(expected, actual, strict=True))
    if type(expected) is not type(actual) or np.shape(expected) != np.shape(actual):
        return False
    if approximate:
        return np.allclose(expected, actual, rtol=1e-3)
    return np.array_equal(expected, actual) or np.array_equal(expected, actual, equal_nan=True)


def seconds(function, arguments, calls):
    start = time.perf_counter()
    for _ in range(calls):
        function(*arguments)
    return (time.perf_counter() - start) / calls


def speedup(name, plain, jitted, arguments, writes, size):
    """None if the results differ."""
    results = []
    saved = arguments[0].copy() if writes else None
    for function in (plain, jitted):
        result = function(*arguments)
        results.append(arguments[0].copy() if writes else result)
        if writes:
            arguments[0][...] = saved
    if not agree(*results, name in APPROXIMATE):
        return None
    del results, result
    calls, rounds = (max(1, min(200, 100_000 // size)), 5) if size < LARGE else (1, 2)
    times = [[seconds(function, arguments, calls) for function in (plain, jitted)] for _ in range(rounds)]
    if writes:
        arguments[0][...] = saved
    return min(pair[0] for pair in times) / min(pair[1] for pair in times)


def sweep(name, turn, options):
    """For each size, the speedup of each dtype and layout; and the dtypes that were not compiled."""
    figures, interpreted = {size: {} for size in options.sizes}, set()
    variants = list(itertools.product(options.dtypes, options.layouts))
    for number, variant in enumerate(variants):
        plain, names, writes = function_of(STATEMENTS[name])
        jitted = bytelift.jit(plain)
        for size in options.sizes:
            if size < LARGE or options.all or number == turn % len(variants):
                arguments = [operands(size, *variant)[each] for each in names]
                figures[size][variant] = speedup(name, plain, jitted, arguments, writes, size)
        report = bytelift.explain(jitted)
        if report.breaks or not any(region.entries for region in report.regions):
            interpreted.add(variant[0])
    return figures.values(), sorted(interpreted)


def cell(figure):
    return "   WRONG" if figure is None else f"{figure:7.2f}{'!' if figure < SLOWEST_ALLOWED else ' '}"


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("names", nargs="*", metavar="FUNCTION", help=f"any of: {' '.join(STATEMENTS)}")
    parser.add_argument("--sizes", nargs="+", type=int, default=SIZES)
    parser.add_argument("--dtypes", nargs="+", choices=DTYPES, default=DTYPES)
    parser.add_argument("--layouts", nargs="+", choices=LAYOUTS, default=LAYOUTS)
    parser.add_argument(
        "--all", action="store_true", help="time and show every dtype and layout at every size"
    )
    options = parser.parse_args()
    if unknown := [name for name in options.names if name not in STATEMENTS]:
        parser.error(f"unknown function: {', '.join(unknown)}")
    warnings.simplefilter("ignore")
    print(f"{'':34}{''.join(f'{size:>11,}' for size in options.sizes)}")
    every = []
    for turn, name in enumerate(options.names or STATEMENTS):
        figures, interpreted = sweep(name, turn, options)
        every += [figure for row in figures for figure in row.values()]
        if options.all:
            for variant in next(iter(figures)):
                cells = "   ".join(cell(row[variant]) for row in figures)
                print(f"{name:16}{' '.join(variant):19}", cells, *({variant[0]} & set(interpreted)))
        else:
            lowest = [min(row.values(), key=lambda figure: figure or 0) for row in figures]
            print(f"{name:35}", "   ".join(map(cell, lowest)), *interpreted, flush=True)
    right = [figure for figure in every if figure is not None]
    mean = math.exp(sum(map(math.log, right)) / max(len(right), 1))
    slow = sum(figure < SLOWEST_ALLOWED for figure in right)
    wrong = len(every) - len(right)
    print(f"{len(every)} timings: geometric mean {mean:.2f}, {slow} below {SLOWEST_ALLOWED}, {wrong} wrong")
    return int(wrong > 0)


if __name__ == "__main__":
    sys.exit(main())
