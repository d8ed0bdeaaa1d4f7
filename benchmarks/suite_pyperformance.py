"""Programs of an installed pyperformance.

Most of its `bench_*` drivers throw their results away. Here the decorated function is the outermost one
whose work can be checked.
"""

import copy
import importlib.util
import random
from array import array
from pathlib import Path
from types import SimpleNamespace

from workloads import Workload


def workloads():
    package = importlib.util.find_spec("pyperformance")
    if package is None:
        return {}

    def program(name, top, make_arguments, **options):
        folder = Path(package.origin).parent / "data-files" / "benchmarks" / f"bm_{name}"
        return Workload(folder / "run_benchmark.py", top, make_arguments, **options)

    return {
        "nbody": program("nbody", "advance", nbody),
        "spectral_norm": program("spectral_norm", "eval_AtA_times_u", lambda _: ([1.0] * 500,)),
        "fannkuch": program("fannkuch", "fannkuch", lambda module: (module.DEFAULT_ARG,)),
        "nqueens": program("nqueens", "n_queens", lambda _: (8,)),
        "float": program("float", "benchmark", lambda module: (module.POINTS,)),
        "raytrace": program("raytrace", "bench_raytrace", raytrace, returns_time=True),
        "chaos": program("chaos", "Chaosgame.create_image_chaos", chaos),
        "scimark_sor": program("scimark", "SOR_execute", relaxation),
        "scimark_sparse": program("scimark", "SparseCompRow_matmult", sparse_product, returns_time=True),
        "scimark_monte_carlo": program("scimark", "MonteCarlo", lambda _: (100_000,)),
        "scimark_lu": program("scimark", "LU", factorisation),
        "scimark_fft": program("scimark", "FFT_transform", lambda _: (2**16, doubles(2**16))),
    }


def doubles(count):
    rng = random.Random(1)
    return array("d", (rng.random() for _ in range(count)))


def keep_picture(picture, destination):
    """Stands in for writing a file, so that the picture is checked and the disk is not timed."""
    destination.picture = picture


def nbody(module):
    return (0.01, module.DEFAULT_ITERATIONS, *copy.deepcopy((module.SYSTEM, module.PAIRS)))


def raytrace(module):
    module.Canvas.write_ppm = keep_picture
    return 1, module.DEFAULT_WIDTH, module.DEFAULT_HEIGHT, SimpleNamespace()


def chaos(module):
    module.write_ppm = keep_picture
    options = SimpleNamespace(
        thickness=module.DEFAULT_THICKNESS,
        width=module.DEFAULT_WIDTH,
        height=module.DEFAULT_HEIGHT,
        iterations=module.DEFAULT_ITERATIONS,
        rng_seed=module.DEFAULT_RNG_SEED,
        filename=SimpleNamespace(),
    )
    # The scene is built inside `main`, which hands the call to be timed to its runner.
    call = []
    module.main(SimpleNamespace(metadata={}, bench_func=lambda name, *parts: call.extend(parts)), options)
    method, *arguments = call
    return method.__self__, *arguments


def relaxation(module):
    grid = module.Array2D(100, 100)
    grid.data = doubles(100 * 100)
    return 1.25, grid, 10, module.Array2D


def sparse_product(module, rows=1000, per_row=50, repeats=20):
    starts = array("i", range(0, (rows + 1) * per_row, per_row))
    columns = array("i", random.Random(1).choices(range(rows), k=rows * per_row))
    return rows, doubles(rows), doubles(len(columns)), starts, columns, doubles(rows), repeats


def factorisation(module, size=100):
    matrix = module.Random(7).RandomMatrix(module.ArrayList(size, size))
    return module.ArrayList(size, size), matrix, array("i", [0] * size)
