"""Conway's game on a torus."""

import numpy as np
from numba import cuda

SMALL, LARGE = 20, 4096
GENERATIONS = 4


@cuda.jit
def evolve(board, new):
    col, row = cuda.grid(2)
    rows, cols = board.shape
    if row < rows and col < cols:
        alive = 0
        for di in range(-1, 2):
            for dj in range(-1, 2):
                if di != 0 or dj != 0:
                    alive += board[(row + di) % rows, (col + dj) % cols]
        new[row, col] = 1 if alive == 3 or (alive == 2 and board[row, col] == 1) else 0


def start(n):
    return np.random.default_rng(0).integers(0, 2, (n, n), np.uint8)


def run(n):
    board = cuda.to_device(start(n))
    new = cuda.device_array_like(board)
    for _ in range(GENERATIONS):
        evolve[(n // 16 + 1, n // 16 + 1), (16, 16)](board, new)
        board, new = new, board
    return [board.copy_to_host()]


def reference(n):
    board = start(n)
    for _ in range(GENERATIONS):
        alive = sum(np.roll(board, (i, j), (0, 1)) for i in (-1, 0, 1) for j in (-1, 0, 1)) - board
        board = ((alive == 3) | ((alive == 2) & (board == 1))).astype(np.uint8)
    return [board]
