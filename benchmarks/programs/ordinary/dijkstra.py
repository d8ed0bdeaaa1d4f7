"""Closeness centrality in a weighted road network, by Dijkstra's algorithm."""

import heapq
import math
import random


def shortest_paths(graph, source):
    distance = {source: 0.0}
    settled = set()
    queue = [(0.0, source)]
    while queue:
        d, node = heapq.heappop(queue)
        if node in settled:
            continue
        settled.add(node)
        for neighbour, length in graph[node]:
            if d + length < distance.get(neighbour, math.inf):
                distance[neighbour] = d + length
                heapq.heappush(queue, (d + length, neighbour))
    return distance


def main(graph, sources):
    closeness = {}
    for source in sources:
        distance = shortest_paths(graph, source)
        closeness[source] = (len(distance) - 1) / sum(distance.values())
    return closeness


def inputs():
    rng, n = random.Random(0), 2000
    graph = {node: [(rng.randrange(n), rng.uniform(1, 10)) for _ in range(6)] for node in range(n)}
    return graph, list(range(20))
