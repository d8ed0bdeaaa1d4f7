"""Cluster sizes in site percolation, by breadth-first search."""

import random
from collections import deque

STEPS = [(1, 0), (-1, 0), (0, 1), (0, -1)]


def main(grid):
    rows, columns = len(grid), len(grid[0])
    seen = [[False] * columns for _ in range(rows)]
    sizes = []
    for row in range(rows):
        for column in range(columns):
            if not grid[row][column] or seen[row][column]:
                continue
            seen[row][column] = True
            frontier, size = deque([(row, column)]), 0
            while frontier:
                r, c = frontier.popleft()
                size += 1
                for dr, dc in STEPS:
                    nr, nc = r + dr, c + dc
                    if 0 <= nr < rows and 0 <= nc < columns and grid[nr][nc] and not seen[nr][nc]:
                        seen[nr][nc] = True
                        frontier.append((nr, nc))
            sizes.append(size)
    return sorted(sizes, reverse=True)


def inputs():
    rng = random.Random(0)
    return ([[rng.random() < 0.59 for _ in range(400)] for _ in range(400)],)
