"""The weight of a minimum spanning tree, by Kruskal's algorithm on disjoint sets."""

import random


class DisjointSets:
    def __init__(self, size):
        self.parent, self.rank = list(range(size)), [0] * size

    def find(self, x):
        if self.parent[x] != x:
            self.parent[x] = self.find(self.parent[x])
        return self.parent[x]

    def join(self, a, b):
        a, b = self.find(a), self.find(b)
        if a == b:
            return False
        if self.rank[a] < self.rank[b]:
            a, b = b, a
        self.parent[b] = a
        self.rank[a] += self.rank[a] == self.rank[b]
        return True


def main(size, edges):
    sets = DisjointSets(size)
    return sum(weight for a, b, weight in sorted(edges, key=lambda edge: edge[2]) if sets.join(a, b))


def inputs():
    rng, size = random.Random(0), 8000
    return size, [(rng.randrange(size), rng.randrange(size), rng.random()) for _ in range(50_000)]
