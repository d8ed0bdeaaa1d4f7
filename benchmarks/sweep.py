"""Times each compiled NumPy function alone, through `jit`, against NumPy.

    python benchmarks/sweep.py                      # every function, size, dtype and layout
    python benchmarks/sweep.py sum roll --sizes 10 1000 --dtypes float64
    python benchmarks/sweep.py --part 2/8 --rotate  # an eighth of them, with less work at the largest size

A figure is NumPy's time over bytelift's, each the best of several, and the lowest over the chosen dtypes and
layouts unless --each is given. One below 0.9 is measured again for longer, and marked with ! if it stays
there. The last column lists the dtypes for which the call was left to NumPy. Results are compared first. The
exit status is 1 if one differs or is too slow.
"""

import argparse
import itertools
import math
import re
import sys
import time
import warnings
from functools import cache, lru_cache

import numpy as np

import bytelift
from statements import APPROXIMATE, STATEMENTS, UNSET

SIZES = (10, 1_000, 100_000, 10_000_000)
DTYPES = ("float32", "float64", "int64")
LAYOUTS = ("contiguous", "strided")
OPERANDS = ("a", "b", "m", "k", "p", "unit", "ones", "i", "mask")
SLOWEST_ALLOWED = 0.9
LARGE = 1_000_000
#: Factoring takes cubic time, so a matrix for it has no more rows than this.
LARGEST_FACTORED = 500
#: The batches of calls, and the seconds of each, in a first measurement and in those that check a low figure.
MEASUREMENTS = (3, 1e-4), (6, 1e-3), (6, 1e-2)
#: The seconds from which a call is repeated less, and the most that are spent on settling.
SLOW_CALL, SETTLING = 1e-2, 5e-3
#: Calls after which a piece whose bets were for another size has been compiled again, or dropped.
SETTLING_CALLS = 300


@cache
def numbers(size):
    rng = np.random.default_rng(0)
    return rng.uniform(1, 8, 2 * size + 2), rng.integers(size, size=size), rng.random(size) < 0.5


@lru_cache(maxsize=64)
def operand(name, size, dtype, layout):
    values, indexes, mask = numbers(size)
    side, step = math.isqrt(size), 2 if layout == "strided" else 1
    match name:
        case "a" | "b":
            return values[name == "b" :][: step * size].astype(dtype)[::step]
        case "m" | "k":
            vector = operand("a" if name == "m" else "b", size, dtype, layout)
            return vector[: side * side].reshape(side, side)
        case "p":
            side = min(side, LARGEST_FACTORED)
            return np.repeat(1 + np.eye(side), step, axis=1).astype(dtype)[:, ::step]
        case "unit":
            return (values[: step * size] / 9).astype(dtype)[::step]
        case "ones":
            return np.ones(step * size, dtype)[::step]
    return indexes if name == "i" else mask


def words_of(statement):
    return set(re.findall(r"\w+", statement))


def function_of(statement):
    """The function, and the names of its parameters."""
    names = [name for name in OPERANDS if name in words_of(statement)]
    scope = {"np": np}
    exec(f"def case({', '.join(names)}):\n    {'' if '= ' in statement else 'return '}{statement}", scope)
    return scope["case"], names


def agree(expected, actual, words):
    if isinstance(expected, tuple):
        return all(agree(*pair, words) for pair in zip(expected, actual, strict=True))
    if isinstance(expected, list) and isinstance(expected[0], np.ndarray):
        return agree(tuple(expected), tuple(actual), words)
    if type(expected) is not type(actual) or np.shape(expected) != np.shape(actual):
        return False
    if words.intersection(APPROXIMATE):
        return np.allclose(expected, actual, rtol=1e-2, atol=1e-2)
    is_equal = words.intersection(UNSET) or np.array_equal(expected, actual)
    return is_equal or np.array_equal(expected, actual, equal_nan=True)


def seconds(function, arguments, calls):
    start = time.perf_counter()
    for _ in range(calls):
        function(*arguments)
    return (time.perf_counter() - start) / calls


def speedup(functions, arguments, words):
    """None if the results differ. A statement that returns nothing writes to its first argument."""
    start = time.perf_counter()
    expected = functions[0](*arguments)
    best = [time.perf_counter() - start, math.inf]
    if expected is None:
        saved = arguments[0].copy()
        functions[0](*arguments)
        expected, arguments[0][...] = arguments[0].copy(), saved
    actual = functions[1](*arguments)
    if not agree(expected, arguments[0] if actual is None else actual, words):
        return None
    del expected, actual
    is_slow = best[0] > SLOW_CALL
    if not is_slow:
        best[0] = seconds(functions[0], arguments, 2)
        seconds(functions[1], arguments, min(SETTLING_CALLS, int(SETTLING / best[0])) or 1)
    for rounds, batch in MEASUREMENTS:
        calls = max(1, int(batch / best[0]))
        for _ in range(rounds // 3 if is_slow else rounds):
            best = [
                min(old, seconds(each, arguments, calls)) for old, each in zip(best, functions, strict=True)
            ]
        if best[0] / best[1] >= SLOWEST_ALLOWED:
            break
    return best[0] / best[1]


def sweep(statement, turn, options):
    """For each size, the speedup of each dtype and layout; and the dtypes that were not compiled."""
    figures, interpreted = {size: {} for size in options.sizes}, set()
    plain, names = function_of(statement)
    variants = []
    for variant in itertools.product(options.dtypes, options.layouts):
        try:
            writes = plain(*(operand(name, 10, *variant).copy() for name in names)) is None
        except TypeError:
            continue
        variants.append(variant)
    for number, variant in enumerate(variants):
        plain, _ = function_of(statement)
        jitted = bytelift.jit(plain)
        for size in options.sizes:
            if size < LARGE or not options.rotate or number == turn % len(variants):
                arguments = [operand(name, size, *variant) for name in names]
                saved = arguments[0].copy() if writes else None
                figures[size][variant] = speedup((plain, jitted), arguments, words_of(statement))
                if saved is not None:
                    arguments[0][...] = saved
        if bytelift.explain(jitted).breaks:
            interpreted.add(variant[0])
    return [row for row in figures.values() if row], sorted(interpreted)


def cell(figure):
    return "   WRONG" if figure is None else f"{figure:7.2f}{'!' if figure < SLOWEST_ALLOWED else ' '}"


def part(text):
    match = re.fullmatch(r"([1-9]\d*)/(\d+)", text)
    if not match or int(match[1]) > int(match[2]):
        raise argparse.ArgumentTypeError(f"expected something like 2/8, not {text}")
    return slice(int(match[1]) - 1, None, int(match[2]))


def parse_options():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("names", nargs="*", metavar="NAME", help="only the statements that have this word")
    parser.add_argument(
        "--part", type=part, default=slice(None), metavar="K/N", help="every Nth, from the Kth"
    )
    parser.add_argument("--sizes", nargs="+", type=int, default=SIZES)
    parser.add_argument("--dtypes", nargs="+", choices=DTYPES, default=DTYPES)
    parser.add_argument("--layouts", nargs="+", choices=LAYOUTS, default=LAYOUTS)
    parser.add_argument("--each", action="store_true", help="show every dtype and layout")
    parser.add_argument(
        "--rotate",
        action="store_true",
        help="from a million elements, one dtype and layout for each statement",
    )
    options = parser.parse_args()
    if min(options.sizes) < 10 or any(size % 2 for size in options.sizes):
        parser.error("a size must be even, and 10 or more")
    if unknown := set(options.names).difference(*map(words_of, STATEMENTS)):
        parser.error(f"no statement has the word {', '.join(sorted(unknown))}")
    return options


def main():
    options = parse_options()
    chosen = [each for each in STATEMENTS if not options.names or words_of(each).intersection(options.names)]
    warnings.simplefilter("ignore")
    print(f"{'':43}{''.join(f'{size:>11,}' for size in options.sizes)}")
    every = []
    for turn, statement in enumerate(chosen[options.part]):
        figures, interpreted = sweep(statement, turn, options)
        every += [figure for row in figures for figure in row.values()]
        lowest = [min(row.values(), key=lambda figure: figure or 0) for row in figures]
        print(f"{statement:44.44}", "   ".join(map(cell, lowest)), *interpreted, flush=True)
        for variant in figures[0] if figures else ():
            row = [each[variant] for each in figures if variant in each]
            if options.each or any((figure or 0) < SLOWEST_ALLOWED for figure in row):
                print(f"    {' '.join(variant):40}", "   ".join(map(cell, row)))
    right = [figure for figure in every if figure is not None]
    mean = math.exp(sum(map(math.log, right)) / max(len(right), 1))
    slow, wrong = sum(figure < SLOWEST_ALLOWED for figure in right), len(every) - len(right)
    print(f"{len(every)} timings: geometric mean {mean:.2f}, {slow} below {SLOWEST_ALLOWED}, {wrong} wrong")
    return int(wrong + slow > 0)


if __name__ == "__main__":
    sys.exit(main())
