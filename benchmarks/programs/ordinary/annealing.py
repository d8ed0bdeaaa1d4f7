"""A travelling salesman's tour by simulated annealing."""

import math
import random
from collections import namedtuple

City = namedtuple("City", "x y")


def distance(a, b):
    return math.hypot(a.x - b.x, a.y - b.y)


def main(cities, steps, rng, temperature=1.0, cooling=0.9998):
    n = len(cities)
    tour = list(range(n))
    length = sum(distance(cities[tour[k - 1]], cities[tour[k]]) for k in range(n))
    best, best_length = tour[:], length
    for _ in range(steps):
        i = rng.randrange(1, n - 1)
        j = rng.randrange(i + 1, n)
        a, b, c, d = cities[tour[i - 1]], cities[tour[i]], cities[tour[j]], cities[tour[(j + 1) % n]]
        change = distance(a, c) + distance(b, d) - distance(a, b) - distance(c, d)
        if change < 0 or rng.random() < math.exp(-change / temperature):
            tour[i : j + 1] = reversed(tour[i : j + 1])
            length += change
            if length < best_length:
                best, best_length = tour[:], length
        temperature *= cooling
    return best, best_length


def inputs():
    rng = random.Random(0)
    return [City(rng.random(), rng.random()) for _ in range(60)], 40_000, rng
