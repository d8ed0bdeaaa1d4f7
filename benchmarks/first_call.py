"""How long the first call of each NPBench kernel waits for the compiler, under bytelift and under Numba.

Each engine gets a process of its own, with NumPy imported and an empty disk cache. The wait is what the first
call takes beyond the second. Numba loads most of its compiler at import and bytelift at the first call, so
the wait is also shown with the import and the decoration included. Only right results count.
"""

import argparse
import compileall
import importlib.util
import multiprocessing
import os
import statistics
import tempfile
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import agreement
import measure
import suite_npbench

ENGINES = [name for name in ("bytelift", "numba") if importlib.util.find_spec(name)]


def waits(checkout, preset, name, engine):
    """Seconds without the import and with it, or None if the engine fails."""
    warnings.simplefilter("ignore")
    workload = suite_npbench.workloads(checkout, preset)[name]
    check = measure.checker(workload)
    try:
        started = time.perf_counter()
        prepared = measure.prepare(workload, engine)
        importing = time.perf_counter() - started
        first, outcome = measure.call(workload, *prepared)
        second, _ = measure.call(workload, *prepared)
    except Exception:
        return None
    return None if check(outcome) == agreement.WRONG else (first - second, first - second + importing)


def in_new_process(*arguments):
    with tempfile.TemporaryDirectory() as cache:
        os.environ["BYTELIFT_CACHE_DIR"] = cache
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            return pool.submit(waits, *arguments).result()


def print_row(label, row):
    cells = (f"{cell[0] * 1e3:10.0f} {cell[1] * 1e3:12.0f}" if cell else f"{'fails':>23}" for cell in row)
    print(f"{label:26}", *cells, flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("npbench", type=Path, help="a checkout of github.com/spcl/npbench")
    parser.add_argument("names", nargs="*", help="kernels (default: all); 'core' is twelve loop kernels")
    parser.add_argument("--preset", default="S", choices=["S", "M", "L"], help="NPBench's sizes (default: S)")
    parser.add_argument("--engine", choices=ENGINES, help="measure only this one")
    options = parser.parse_intermixed_args()
    known = suite_npbench.workloads(options.npbench, options.preset)
    names = suite_npbench.CORE_KERNELS if options.names == ["core"] else options.names or known
    if unknown := set(names) - set(known) or not known:
        parser.error(f"no such kernels in {options.npbench}: {unknown}")
    engines = [options.engine] if options.engine else ENGINES
    # As installing the package does.
    compileall.compile_dir(Path(importlib.util.find_spec("bytelift").origin).parent, quiet=1)

    print(f"{'ms':26}", *(f"{engine:>10} {'with import':>12}" for engine in engines))
    complete = []
    for name in names:
        row = [in_new_process(options.npbench, options.preset, name, engine) for engine in engines]
        print_row(name, row)
        complete += [row] if all(row) else []
    medians = [
        list(map(statistics.median, zip(*column, strict=True))) for column in zip(*complete, strict=True)
    ]
    print_row(f"median of {len(complete)}", medians)
    if len(medians) == 2:
        ratios = (theirs / ours for ours, theirs in zip(*medians, strict=True))
        print("Numba's median is {:.1f}x bytelift's, and {:.1f}x with the imports".format(*ratios))


if __name__ == "__main__":
    main()
