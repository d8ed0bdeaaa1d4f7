"""How long one waits: for the import, for a first result, and for a very large function to compile.

Every figure is the best of several fresh processes.
"""

import argparse
import importlib.util
import os
import subprocess
import sys
import tempfile
from pathlib import Path

STENCIL = """
import time
import numpy as np

a, b = np.ones((50, 50)), np.ones((50, 50))
started = time.perf_counter()
import {package}

@{decorator}
def stencil(a, b, steps):
    for _ in range(steps):
        b[1:-1, 1:-1] = 0.2 * (a[1:-1, 1:-1] + a[1:-1, :-2] + a[1:-1, 2:] + a[2:, 1:-1] + a[:-2, 1:-1])
        a[1:-1, 1:-1] = 0.2 * (b[1:-1, 1:-1] + b[1:-1, :-2] + b[1:-1, 2:] + b[2:, 1:-1] + b[:-2, 1:-1])

stencil(a, b, 3)
print(time.perf_counter() - started)
"""
DECORATORS = {"bytelift": "bytelift.jit", "numba": "numba.njit(cache=True)"}

IMPORT_NUMPY = """
import time
started = time.perf_counter()
import numpy
print(time.perf_counter() - started)
"""

SMALL_FUNCTION = """
def function{number}(a, n):
    total = 0.0
    for i in range(n):
        if a[i] > {number}:
            total += a[i] * a[i - 1]
    return total
"""

DECORATE = """
import time
functions = [value for name, value in list(globals().items()) if name.startswith("function")]
started = time.perf_counter()
import bytelift
jitted = [bytelift.jit(function) for function in functions]
print(time.perf_counter() - started)
"""

COMPILE_LARGE = """
import resource, time
import numpy as np
import bytelift

a = np.linspace(0, 1, 16)
bytelift.jit(warm_up)(a, 0.5, 3)
memory, started = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss, time.perf_counter()
jitted = bytelift.jit(large)
result = jitted(a, 0.5, 3)
print(time.perf_counter() - started, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - memory)
report = bytelift.explain(jitted)
assert result == large(a, 0.5, 3) and report.regions[0].entries and not report.breaks
"""


def generated_function(name, statements):
    """Arithmetic, array reads and branches, on twenty variables in a loop."""
    forms = (
        "v{0} = v{1} * 0.5 + a[{3}] * x",
        "v{0} = (v{1} - v{2}) * 0.25 + {4}.0",
        "k = (k + {4}) % 16",
        "if v{1} > v{2}: v{0} = a[k] - v{2} * 0.125",
    )
    body = [
        forms[n % 4].format(n * 7 % 20, (n + 3) % 20, (n + 11) % 20, n % 16, n) for n in range(statements)
    ]
    variables = [f"v{n}" for n in range(20)]
    head = [
        f"def {name}(a, x, steps):",
        f" {' = '.join(variables)} = a[0]",
        " k = 0",
        " for _ in range(steps):",
    ]
    return "\n".join([*head, *(f"  {line}" for line in body), f" return {' + '.join(variables)}", ""])


def best_of(source, repeats, *, cold=False):
    """The least of each number that a program prints. Unless `cold`, a first run fills the caches."""
    with tempfile.TemporaryDirectory() as folder:
        program, rows = Path(folder, "program.py"), []
        program.write_text(source)
        for run in range(repeats + (not cold)):
            cache = str(Path(folder, f"cache{run * cold}"))
            environment = os.environ | {"BYTELIFT_CACHE_DIR": cache, "NUMBA_CACHE_DIR": cache}
            environment.pop("PYTHONDONTWRITEBYTECODE", None)
            output = subprocess.check_output([sys.executable, program], env=environment, text=True)
            rows.append([float(word) for word in output.split()])
    return [min(column) for column in zip(*rows, strict=True)]


def report_import(repeats):
    source = "".join(SMALL_FUNCTION.format(number=number) for number in range(100)) + DECORATE
    (ours,), (numpy,) = best_of(source, repeats), best_of(IMPORT_NUMPY, repeats)
    print(
        f"import bytelift and decorate 100 functions: {ours * 1e3:.0f} ms; import numpy: {numpy * 1e3:.0f} ms"
    )


def report_stencil(repeats):
    for package, decorator in DECORATORS.items():
        if importlib.util.find_spec(package):
            source = STENCIL.format(package=package, decorator=decorator)
            (cold,), (warm,) = best_of(source, 1 + repeats // 3, cold=True), best_of(source, repeats)
            print(
                f"import {package} to a stencil's result: {warm * 1e3:.0f} ms warm, {cold * 1e3:.0f} ms cold"
            )


def report_scaling(repeats):
    results = []
    for statements in (200, 2000):
        source = generated_function("warm_up", 8) + generated_function("large", statements) + COMPILE_LARGE
        results.append(best_of(source, 1 + repeats // 3, cold=True))
        seconds, memory = results[-1]
        mebibytes = memory / (2**20 if sys.platform == "darwin" else 2**10)
        print(f"compile {statements} statements: {seconds:.2f} s, {mebibytes:.0f} MiB more at the peak")
    seconds, memory = (large / max(small, 1e-9) for small, large in zip(*results, strict=True))
    print(f"ten times the statements take {seconds:.1f}x the time and {memory:.1f}x the memory")


REPORTS = {"import": report_import, "stencil": report_stencil, "scaling": report_scaling}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=REPORTS)
    parser.add_argument("--repeats", type=int, default=7)
    arguments = parser.parse_args()
    for name in [arguments.only] if arguments.only else REPORTS:
        REPORTS[name](arguments.repeats)
