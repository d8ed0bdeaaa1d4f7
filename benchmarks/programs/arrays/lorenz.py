"""The Lorenz system by Runge-Kutta steps, with its state in an array of three numbers."""

import numpy as np


def slope(state):
    x, y, z = state
    return np.array([10 * (y - x), x * (28 - z) - y, x * y - 8 / 3 * z])


def main(state, h, steps):
    path = np.empty((steps, 3))
    for step in range(steps):
        k1 = slope(state)
        k2 = slope(state + h / 2 * k1)
        k3 = slope(state + h / 2 * k2)
        k4 = slope(state + h * k3)
        state = state + h / 6 * (k1 + 2 * k2 + 2 * k3 + k4)
        path[step] = state
    return path


def inputs():
    return np.ones(3), 0.001, 5000
