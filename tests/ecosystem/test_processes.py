"""Jitted functions in other processes: by name with pickle, and by value with cloudpickle."""

import pickle

import cloudpickle
import numpy as np
import pytest

import bytelift
from tests.auto.commands import python, write
from tests.oracle import ran_native_code

MODEL = """
import bytelift

def scaled(x):
    return 3 * x

@bytelift.jit
def shifted(x):
    return x + OFFSET

@bytelift.jit
def total(a):
    s = 0.0
    for x in a:
        s += shifted(scaled(x)) + sum([x * k for k in (1, 2)])
    return s
"""


@pytest.mark.parametrize("was_called", [False, True])
def test_copies_by_value_are_compiled_once(was_called):
    namespace, a = {"__name__": "__main__", "OFFSET": 0}, np.arange(100.0)
    # On lines of its own, so that it equals the model of no other test.
    exec("\n" * (1 + was_called) + MODEL, namespace)
    if was_called:
        namespace["total"](a)
    counts = []
    for offset in range(5):
        namespace["OFFSET"] = offset
        # Dask's scheduler loads and dumps a task on its way.
        copy = pickle.loads(cloudpickle.dumps(pickle.loads(cloudpickle.dumps(namespace["total"]))))
        assert copy(a) == 6 * 4950 + 100 * offset
        report = bytelift.explain(copy)
        assert not report.breaks
        counts.append((len(report.regions), sum(region.entries for region in report.regions)))
        del copy, report
    assert counts == [(1, calls) for calls in range(1, 6)]


def test_a_copy_calls_the_helper_that_came_with_it():
    results = []
    for factor in "343":
        namespace = {"__name__": "__main__", "OFFSET": 0}
        exec(MODEL.replace("3 * x", f"{factor} * x"), namespace)
        copy = pickle.loads(cloudpickle.dumps(namespace["total"]))
        results.append(copy(np.ones(100)))
    assert results == [600, 700, 600]
    assert ran_native_code(copy)


WORKERS = """
    import sys
    import numpy as np
    import bytelift

    @bytelift.jit
    def wave(n):
        x = np.arange(n) / n
        return (x * x + 1).sum()

    def task(n):
        return wave(n), any(region.entries for region in bytelift.explain(wave).regions)

    if __name__ == "__main__":
        sizes = [200_000, 300_000]
        expected = [((np.arange(n) / n) ** 2 + 1).sum() for n in sizes]
        assert wave(sizes[0]) == expected[0]
        if sys.argv[1] == "joblib":
            from joblib import Parallel, delayed
            results = Parallel(2)(map(delayed(task), sizes))
        else:
            import multiprocessing
            with multiprocessing.get_context(sys.argv[1]).Pool(1) as pool:
                assert pool.map(wave, sizes) == expected
                results = pool.map(task, sizes)
        print(results == [(each, True) for each in expected])
    """


@pytest.mark.parametrize("method", ["fork", "spawn", pytest.param("joblib", marks=pytest.mark.ecosystem)])
def test_workers_run_native_code(method, tmp_path):
    if method == "joblib":
        pytest.importorskip("joblib")
    write(tmp_path, {"workers.py": WORKERS})
    assert python(tmp_path, "workers.py", method)[:2] == (0, "True\n")


CLUSTER = """
    import os
    import dask.array as da
    import numpy as np
    from distributed import Client, LocalCluster
    import bytelift

    def laplacian(u):
        return u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:] - 4 * u[1:-1, 1:-1]

    def plain(u):
        out = u.copy()
        out[1:-1, 1:-1] += 0.1 * laplacian(u)
        return out

    step = bytelift.jit(plain)

    def account(block):
        step(block)
        regions = bytelift.explain(step).regions
        return np.array([[[os.getpid(), len(regions), sum(region.entries for region in regions)]]])

    if __name__ == "__main__":
        u = np.random.default_rng(0).random((256, 256))
        options = {"host": "127.0.0.1", "dashboard_address": None, "scheduler_kwargs": {"dashboard": False}}
        with LocalCluster(n_workers=2, threads_per_worker=2, **options) as cluster, Client(cluster):
            blocks = da.from_array(u, chunks=64)
            overlapped = blocks.map_overlap(step, depth=1, boundary="periodic").compute()
            print(overlapped.tobytes() == plain(np.pad(u, 1, "wrap"))[1:-1, 1:-1].tobytes())
            print((blocks.map_blocks(step).compute() == blocks.map_blocks(plain).compute()).all())
            facts = blocks.map_blocks(account, new_axis=2, chunks=(1, 1, 3), meta=np.empty((0, 0, 0), int))
            processes, compiles, entries = facts.compute().reshape(-1, 3).T
            print(len(set(processes) - {os.getpid()}), set(compiles.tolist()))
            print(sum(entries[processes == each].max() for each in set(processes)))
    """


@pytest.mark.ecosystem
def test_a_stencil_on_two_dask_workers_is_compiled_once_on_each(tmp_path):
    pytest.importorskip("distributed")
    write(tmp_path, {"cluster.py": CLUSTER})
    status, output, errors = python(tmp_path, "cluster.py")
    assert (status, output) == (0, "True\nTrue\n2 {1}\n48\n"), errors
