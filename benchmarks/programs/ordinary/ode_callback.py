"""Runge-Kutta integration of the Lorenz system, with the right-hand side and an observer passed in."""

import numpy as np


def lorenz(t, state, sigma=10.0, rho=28.0, beta=8 / 3):
    x, y, z = state
    return np.array([sigma * (y - x), x * (rho - z) - y, x * y - beta * z])


class WingChanges:
    def __init__(self):
        self.times = []
        self.last_x = 1.0

    def __call__(self, t, state):
        if state[0] * self.last_x < 0:
            self.times.append(t)
        self.last_x = state[0]


def main(f, y, dt, steps, callback=None):
    t = 0.0
    for _ in range(steps):
        k1 = f(t, y)
        k2 = f(t + dt / 2, y + dt / 2 * k1)
        k3 = f(t + dt / 2, y + dt / 2 * k2)
        k4 = f(t + dt, y + dt * k3)
        y = y + dt / 6 * (k1 + 2 * k2 + 2 * k3 + k4)
        t += dt
        if callback is not None:
            callback(t, y)
    return y


def inputs():
    return lorenz, np.array([1.0, 1.0, 1.0]), 0.01, 5000, WingChanges()
