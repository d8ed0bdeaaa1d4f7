"""How fused code scales: in memory with the size of its arrays, and in speed with a second thread.

Each figure comes from a process of its own, whose result is first compared with the plain function's.
"""

import math
import multiprocessing
import os
import resource
import statistics
import time
from concurrent.futures import ProcessPoolExecutor

import numpy as np

SIZES = (1_000_000, 10_000_000)
ROUNDS = 9


def ten_steps(a, b):
    c = a * b + 1.5
    d = np.sqrt(c) - a / 3
    return np.sum(np.exp(-d) * c + b)


def transcendental(a, b):
    return np.sin(a) * np.cos(b) + np.log1p(a)


def reduction(a, b):
    return np.sum(np.sqrt(a) / (1 + np.sqrt(b)) / (1 + a))


def python_loop(a, b):
    out = np.empty(2000)
    for i in range(len(out)):
        total = 0.0
        for j in range(1000):
            total += math.sin(a[i] * b[j])
        out[i] = total
    return out


def compiled(function, size):
    """The function under `jit`, called once on small arrays, and large arguments for it."""
    import bytelift

    rng, jitted = np.random.default_rng(0), bytelift.jit(function)
    jitted(*rng.random((2, 100_000)))
    return jitted, rng.random((2, size))


def peak_kibibytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def extra_memory(size):
    """By how many KiB the peak of the process rises, under `jit` and then without."""
    jitted, arguments = compiled(ten_steps, size)
    before = peak_kibibytes()
    result, fused = jitted(*arguments), peak_kibibytes()
    assert result == ten_steps(*arguments)
    return fused - before, peak_kibibytes() - before


def seconds(function):
    jitted, arguments = compiled(function, 2_000_000)
    assert np.array_equal(jitted(*arguments), function(*arguments))
    times = []
    for _ in range(ROUNDS):
        start = time.perf_counter()
        jitted(*arguments)
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def in_new_process(threads, *call):
    os.environ["BYTELIFT_NUM_THREADS"] = str(threads)
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(*call).result()


def main():
    print(f"{'extra memory of ten steps and a sum':38}{'bytelift':>12}{'NumPy':>14}")
    for size in SIZES:
        fused, plain = in_new_process(2, extra_memory, size)
        print(f"{f'{size:,} elements':38}{fused:8,} KiB{plain:10,} KiB")
    print(f"\n{'':20}{'one thread':>12}{'two':>12}{'speed-up':>10}")
    for function in (transcendental, reduction, ten_steps, python_loop):
        one, two = (in_new_process(threads, seconds, function) for threads in (1, 2))
        print(f"{function.__name__:20}{one * 1e3:9.1f} ms{two * 1e3:9.1f} ms{one / two:9.2f}x")


if __name__ == "__main__":
    main()
