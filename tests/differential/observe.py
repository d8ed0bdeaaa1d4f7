"""Ways for a case to make inputs and to record what a call did."""

import warnings

import numpy as np


def outcome(f, *args, **kwargs):
    """The value of a call, or the type name and message of its exception."""
    try:
        return f(*args, **kwargs)
    except Exception as e:
        return (type(e).__name__, str(e))


def warned(f, *args, **kwargs):
    """The outcome of a call and every warning it issued, in order."""
    with warnings.catch_warnings(record=True) as seen:
        warnings.simplefilter("always")
        result = outcome(f, *args, **kwargs)
    return result, [(w.category.__name__, str(w.message)) for w in seen]


def data(shape, dtype=np.float64, seed=0):
    """Reproducible values in [-4, 4)."""
    return (np.random.default_rng(seed).random(shape) * 8 - 4).astype(dtype)
