"""The ways to run a workload. Each takes a private module and its top function."""

import inspect

BASELINE = "numpy"


def undecorated(module, function):
    return function


def under_numba(module, function):
    import numba

    # Numba cannot call a plain function, so every helper is decorated too.
    for name, value in list(vars(module).items()):
        if inspect.isfunction(value) and value.__module__ == module.__name__ and name != "inputs":
            setattr(module, name, numba.njit(value))
    return numba.njit(function)


def under_bytelift(module, function):
    import bytelift

    return bytelift.jit(function)


ENGINES = {BASELINE: undecorated, "numba": under_numba, "bytelift": under_bytelift}
