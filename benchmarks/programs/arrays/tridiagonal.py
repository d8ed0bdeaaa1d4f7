"""Implicit heat conduction in a rod, with the Thomas algorithm at every step."""

import numpy as np


def solve(lower, diagonal, upper, rhs):
    n = len(rhs)
    c, x = np.empty(n), np.empty(n)
    c[0], x[0] = upper[0] / diagonal[0], rhs[0] / diagonal[0]
    for i in range(1, n):
        pivot = diagonal[i] - lower[i] * c[i - 1]
        c[i] = upper[i] / pivot
        x[i] = (rhs[i] - lower[i] * x[i - 1]) / pivot
    for i in range(n - 2, -1, -1):
        x[i] -= c[i] * x[i + 1]
    return x


def main(temperature, conductivity, steps):
    for _ in range(steps):
        temperature = solve(-conductivity, 1 + 2 * conductivity, -conductivity, temperature)
    return temperature


def inputs():
    x = np.linspace(0, 1, 1000)
    return np.sin(np.pi * x), 0.5 + x, 60
