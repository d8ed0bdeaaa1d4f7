"""The wave equation on a square membrane, by leapfrog steps."""

import numpy as np


def laplacian(u):
    return u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2] - 4 * u[1:-1, 1:-1]


def main(u, courant, steps):
    previous = u.copy()
    for _ in range(steps):
        previous[1:-1, 1:-1] = 2 * u[1:-1, 1:-1] - previous[1:-1, 1:-1] + courant**2 * laplacian(u)
        u, previous = previous, u
    return u


def inputs():
    x = np.linspace(-1, 1, 300)
    return np.exp(-40 * (x[:, None] ** 2 + x**2)), 0.5, 100
