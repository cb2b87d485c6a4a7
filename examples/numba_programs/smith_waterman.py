"""Local alignment of two sequences, with a launch for each antidiagonal."""

import numpy as np
from numba import cuda

SMALL, LARGE = 20, 600
MATCH, MISMATCH, GAP = 3, -3, -2


@cuda.jit
def antidiagonal(a, b, scores, d, best):
    i = cuda.grid(1) + max(1, d - len(b))
    j = d - i
    if i <= len(a) and j >= 1:
        diagonal = scores[i - 1, j - 1] + (MATCH if a[i - 1] == b[j - 1] else MISMATCH)
        scores[i, j] = max(0, diagonal, scores[i - 1, j] + GAP, scores[i, j - 1] + GAP)
        cuda.atomic.max(best, 0, scores[i, j])


def start(n):
    return np.random.default_rng(0).choice(np.frombuffer(b"ACGT", np.uint8), (2, n))


def run(n):
    a, b = map(cuda.to_device, start(n))
    scores = cuda.to_device(np.zeros((n + 1, n + 1), np.int32))
    best = cuda.to_device(np.zeros(1, np.int32))
    for d in range(2, 2 * n + 1):
        antidiagonal[(n + 63) // 64, 64](a, b, scores, d, best)
    return [scores.copy_to_host(), best.copy_to_host()]


def reference(n):
    (a, b), scores = start(n), np.zeros((n + 1, n + 1), np.int32)
    for i, j in np.ndindex(n, n):
        diagonal = scores[i, j] + (MATCH if a[i] == b[j] else MISMATCH)
        scores[i + 1, j + 1] = max(0, diagonal, scores[i, j + 1] + GAP, scores[i + 1, j] + GAP)
    return [scores, scores.max(keepdims=True)[0]]
