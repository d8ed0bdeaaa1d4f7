"""Random streams."""

import numpy as np

from tests.differential.observe import outcome


def case_global_random_state(jit):
    """Draws come from, and advance, NumPy's global stream."""

    @jit
    def f(n):
        s = 0.0
        for i in range(n):
            s += np.random.random()
            if i % 3 == 0:
                s += np.random.normal()
        np.random.rand(10)
        return s, np.random.rand(1000) - np.random.rand(1000)

    saved = np.random.get_state()
    try:
        obs = []
        for seed in (1, 1, 2):
            np.random.seed(seed)
            obs += [f(1501), np.random.normal(), f(1500)]
        return obs
    finally:
        np.random.set_state(saved)


def case_generator_stream_after_exception(jit):
    """A Generator has advanced by exactly the draws made before an error."""

    @jit
    def f(rng, out, n):
        for i in range(n):
            out[i] = rng.random() + rng.integers(0, 10)

    obs = []
    for bits in (np.random.PCG64, np.random.MT19937):
        rng = np.random.Generator(bits(5))
        for n in (1000, 1500):
            out = np.zeros(1000)
            obs.append((outcome(f, rng, out, n), out, rng.random()))
    return obs
