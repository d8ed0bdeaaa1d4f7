"""Functions to report on."""

import importlib.util
import math

import numpy as np

import bytelift


def damped(x):
    return x * 0.5 + 1.0


def mixed(a, small, n):
    total = 0.0
    for i in range(n):
        total += damped(math.sqrt(i))
    large = np.exp(a) * 2.0
    large = large + a
    little = small * 2.0 + 1.0
    if total < 0:
        raise ValueError("negative")
    return np.linalg.svd(large[:2, :2]), little


def mixed_arguments():
    return np.ones((400, 400)), np.ones(5), 100


def called(function, *args):
    """The jitted function, which must outlive its report's listings."""
    jitted = bytelift.jit(function)
    jitted(*args)
    return jitted


def module_from(path, content):
    path.write_bytes(content)
    specification = importlib.util.spec_from_file_location("saved", path)
    module = importlib.util.module_from_spec(specification)
    exec(compile(content, str(path), "exec"), vars(module))
    return module
