"""Random array statements, in loops and chains, with the passes' thresholds lowered so that they all apply.

Setting NUMPY_TRIALS to a number runs that many programs of each kind.
"""

import random
from unittest import mock

import numpy as np
import pytest

from bytelift.library.numpy import jobs
from bytelift.passes import chains, planes, products
from tests.numpy.trials import TRIALS
from tests.passes.inspecting import regions_of

ROWS, COLUMNS = 70, 22


@pytest.fixture(autouse=True)
def low_thresholds():
    with (
        mock.patch.object(jobs, "LARGE", 64),
        mock.patch.object(chains, "_BAND", 1000),
        mock.patch.object(chains, "_ROWS_PER_OVERLAP", 1),
        mock.patch.multiple(planes, _WORTH_COMPILING=0, _MOST=9, _DENSE=(16, 64)),
        mock.patch.multiple(products, _LARGE=0, _WORTH_BATCHING=0),
    ):
        yield


def expression(rng, leaf, depth=2):
    if not depth or rng.random() < 0.2:
        return leaf()
    x, y = (expression(rng, leaf, depth - 1) for _ in range(2))
    forms = [f"({x} + {y})", f"({x} - {y})", f"({x} / {y})", f"({x} * 0.5)", f"np.maximum({x}, {y})"]
    return rng.choice([*forms, f"np.tanh({x})"])


def loop(rng):
    names, lines = [], [f"for j in {rng.choice(['range(1, n)', 'range(1, n)', 'range(n - 1, 0, -1)'])}:"]
    sloppy = rng.random() < 0.3

    def column():
        rows = rng.choice(["1:-1", "1:-1", "2:"]) if sloppy else "1:-1"
        return (
            f"{rng.choice('abc')}[{rows}, {rng.choice(['j', 'j', 'j', 'j - 1', 'j + 1', '0'][: 5 + sloppy])}]"
        )

    def leaf():
        return rng.choice(names) if names and rng.random() < 0.4 else column()

    for number in range(rng.choice([1, 1, 2, 3, 4])):
        value = expression(rng, leaf) + rng.choice([" + 1", " * j", " / w[j]", " - c[0, j]"])
        if number and rng.random() < 0.5:
            names.append(f"t{number}")
            lines.append(f"    t{number} = {value}")
        else:
            lines.append(f"    {rng.choice('ab')}[1:-1, j] {rng.choice(['=', '+=', '/='])} {value}")
    return [*lines, "return None"]


def chain(rng):
    sizes, lines = dict.fromkeys("abc", (ROWS, COLUMNS)), []
    shape = [ROWS, COLUMNS]

    def leaf():
        name = rng.choice(list(sizes)[rng.choice([0, -2]) :])
        starts = [rng.randint(0, whole - part) for whole, part in zip(sizes[name], shape, strict=True)]
        ends = [start + part - whole for start, part, whole in zip(starts, shape, sizes[name], strict=True)]
        slices = ", ".join(f"{start}:{end or ''}" for start, end in zip(starts, ends, strict=True))
        return name if sizes[name] == tuple(shape) else f"{name}[{slices}]"

    for number in range(rng.randint(2, 4)):
        shape = [length - rng.choice([0, 0, 1]) for length in shape]
        lines.append(f"t{number} = {expression(rng, leaf)} + {leaf()}")
        sizes[f"t{number}"] = tuple(shape)
    if rng.random() < 0.4:
        target = f"a[:{shape[0] - ROWS or ''}, :{shape[1] - COLUMNS or ''}]"
        lines.append(f"{target} {rng.choice(['=', '-='])} t{number} / {leaf()}")
    return [*lines, f"return {', '.join(rng.sample(list(sizes), 2))}, {rng.choice([f't{number}', 'n'])}"]


def arguments(seed):
    def make():
        rng = np.random.default_rng(seed)
        room, weights = 1 + rng.random((3, ROWS + 1, COLUMNS)), 1 + rng.random(COLUMNS)
        a, b, c = (each[1:] for each in room)
        if seed % 2:
            room.flat[rng.integers(room.size, size=3)] = rng.choice([0, np.inf, np.nan], 3)
        if seed % 4 > 1:
            b, weights = ((a, weights), (room[0, :-1], weights), (b, a[5]))[rng.integers(3)]
        return a, b, c, weights, COLUMNS - 1

    return make


@pytest.mark.parametrize("kind", [loop, chain])
@pytest.mark.parametrize("seed", range(TRIALS or 2))
def test_a_random_program_agrees_with_numpy(kind, seed):
    source = "\n    ".join(["def program(a, b, c, w, n):", *kind(random.Random(seed))])
    print(source)
    scope = {"np": np}
    exec(source, scope)
    regions_of(scope["program"], *(arguments(8 * seed + turn) for turn in range(4)))
