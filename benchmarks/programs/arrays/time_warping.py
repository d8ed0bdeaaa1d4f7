"""Dynamic time warping distance between two signals."""

import numpy as np


def main(a, b):
    cost = np.full((len(a) + 1, len(b) + 1), np.inf)
    cost[0, 0] = 0.0
    for i in range(1, len(a) + 1):
        for j in range(1, len(b) + 1):
            cost[i, j] = abs(a[i - 1] - b[j - 1]) + min(cost[i - 1, j], cost[i, j - 1], cost[i - 1, j - 1])
    return cost[-1, -1]


def inputs():
    return tuple(np.random.default_rng(0).normal(size=(2, 300)).cumsum(axis=1))
