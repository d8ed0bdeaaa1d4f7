"""The two-dimensional Ising model, drawing from NumPy's global random stream."""

import numpy as np


def sweep(spins, beta):
    n = len(spins)
    for _ in range(n * n):
        i, j = np.random.randint(n), np.random.randint(n)
        field = spins[(i + 1) % n, j] + spins[i - 1, j] + spins[i, (j + 1) % n] + spins[i, j - 1]
        cost = 2 * spins[i, j] * field
        if cost <= 0 or np.random.rand() < np.exp(-beta * cost):
            spins[i, j] *= -1


def main(spins, temperatures, sweeps):
    magnetisation = []
    for temperature in temperatures:
        samples = []
        for _ in range(sweeps):
            sweep(spins, 1 / temperature)
            samples.append(abs(spins.mean()))
        magnetisation.append(np.mean(samples))
    return magnetisation


def inputs():
    return np.ones((24, 24), dtype=int), [1.5, 2.27, 3.0], 10
