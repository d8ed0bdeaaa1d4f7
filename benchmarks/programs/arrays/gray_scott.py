"""Gray-Scott reaction and diffusion of two chemicals."""

import numpy as np


def diffusion(z):
    return z[:-2, 1:-1] + z[1:-1, :-2] - 4 * z[1:-1, 1:-1] + z[1:-1, 2:] + z[2:, 1:-1]


def main(U, V, feed, kill, steps):
    u, v = U[1:-1, 1:-1], V[1:-1, 1:-1]
    for _ in range(steps):
        Lu, Lv = diffusion(U), diffusion(V)
        uvv = u * v * v
        u += 0.16 * Lu - uvv + feed * (1 - u)
        v += 0.08 * Lv + uvv - (feed + kill) * v


def inputs():
    noise = np.random.default_rng(0).random((2, 200, 200))
    return 1 - 0.5 * noise[0], 0.25 * noise[1], 0.035, 0.065, 100
