"""A stencil through Dask's `map_overlap` on two local worker processes, with and without `jit`."""

import time

import dask.array as da
import numpy as np
from distributed import Client, LocalCluster

import bytelift

SIZE, CHUNK, STEPS, ROUNDS = 2000, 500, 40, 3


def diffuse(block):
    u, spare = block.copy(), block.copy()
    for _ in range(STEPS):
        spare[1:-1, 1:-1] = 0.2 * (u[1:-1, 1:-1] + u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:])
        u, spare = spare, u
    return u


def main():
    options = {"host": "127.0.0.1", "dashboard_address": None, "scheduler_kwargs": {"dashboard": False}}
    with LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster, Client(cluster):
        blocks = da.random.default_rng(0).random((SIZE, SIZE), chunks=CHUNK).persist()
        plate = blocks.compute()
        expected = diffuse(np.pad(plate, STEPS, "wrap"))[STEPS:-STEPS, STEPS:-STEPS]
        samples = {diffuse: [], bytelift.jit(diffuse): []}
        for _ in range(1 + ROUNDS):
            for function, seconds in samples.items():
                started = time.perf_counter()
                result = blocks.map_overlap(function, depth=STEPS, boundary="periodic", meta=plate[:0, :0])
                result = result.compute()
                seconds.append(time.perf_counter() - started)
                assert result.tobytes() == expected.tobytes()
    (_, *plain), (first, *compiled) = samples.values()
    print(f"undecorated {min(plain):.2f} s")
    print(
        f"bytelift    {min(compiled):.2f} s ({min(plain) / min(compiled):.1f}x), the first time {first:.2f} s"
    )


if __name__ == "__main__":
    main()
