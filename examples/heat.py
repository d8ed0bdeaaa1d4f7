"""Heat spreads through a plate, then a probe finds the warmest way across: a stencil and a scalar loop."""

import time

import numpy as np

import bytelift


def diffuse(plate, steps):
    spare = plate.copy()
    for _ in range(steps):
        spare[1:-1, 1:-1] = 0.2 * (
            plate[1:-1, 1:-1] + plate[:-2, 1:-1] + plate[2:, 1:-1] + plate[1:-1, :-2] + plate[1:-1, 2:]
        )
        plate, spare = spare, plate
    return plate


def warmest_path(plate):
    """The most heat that a probe can collect from top to bottom, moving at most one column per row."""
    best = plate.copy()
    rows, columns = plate.shape
    for i in range(1, rows):
        for j in range(1, columns - 1):
            best[i, j] += max(best[i - 1, j - 1], best[i - 1, j], best[i - 1, j + 1])
    return best[-1]


def simulate(plate, steps):
    return warmest_path(diffuse(plate, steps))


def timed(function):
    plate = np.random.default_rng(0).random((400, 400))
    start = time.perf_counter()
    result = function(plate, 500)
    return result, time.perf_counter() - start


if __name__ == "__main__":
    compiled = bytelift.jit(simulate)  # or write @bytelift.jit above the def
    expected, plain_seconds = timed(simulate)
    _, first_seconds = timed(compiled)
    result, seconds = timed(compiled)
    assert result.tobytes() == expected.tobytes()

    print(f"plain Python and NumPy {plain_seconds * 1000:7.1f} ms")
    print(f"bytelift, first call   {first_seconds * 1000:7.1f} ms, compilation included")
    print(
        f"bytelift               {seconds * 1000:7.1f} ms, {plain_seconds / seconds:.1f}x as fast, same bits"
    )
    print(f"entries into native code: {sum(region.entries for region in bytelift.explain(compiled).regions)}")
