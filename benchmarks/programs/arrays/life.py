"""Conway's Game of Life on bytes."""

import numpy as np


def main(board, generations):
    for _ in range(generations):
        columns = board[:-2] + board[1:-1] + board[2:]
        cells = board[1:-1, 1:-1]
        neighbours = columns[:, :-2] + columns[:, 1:-1] + columns[:, 2:] - cells
        cells[:] = (neighbours == 3) | ((cells == 1) & (neighbours == 2))


def inputs():
    return np.random.default_rng(0).integers(0, 2, (600, 600), dtype=np.uint8), 150
