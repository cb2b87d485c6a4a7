"""Lloyd's method: each point finds its centre, and adds itself to that centre's sum."""

import numpy as np
from numba import cuda

SMALL, LARGE = 200, 500_000
CENTRES, FEATURES, STEPS = 32, 8, 2


@cuda.jit
def assign(points, centres, labels, sums, counts):
    i = cuda.grid(1)
    if i < points.shape[0]:
        best, nearest = np.inf, -1
        for c in range(centres.shape[0]):
            distance = 0.0
            for d in range(points.shape[1]):
                distance += (points[i, d] - centres[c, d]) ** 2
            if distance < best:
                best, nearest = distance, c
        labels[i] = nearest
        cuda.atomic.add(counts, nearest, 1)
        for d in range(points.shape[1]):
            cuda.atomic.add(sums, (nearest, d), points[i, d])


def start(n):
    return np.random.default_rng(0).standard_normal((n, FEATURES))


def run(n):
    points, labels = cuda.to_device(start(n)), cuda.device_array(n, np.int32)
    centres = points[:CENTRES].copy_to_host()
    for _ in range(STEPS):
        sums, counts = np.zeros_like(centres), np.zeros(CENTRES, np.int32)
        assign[(n + 255) // 256, 256](points, centres, labels, sums, counts)
        centres = sums / counts[:, None]
    return [labels.copy_to_host(), centres]


def reference(n):
    points = start(n)
    centres = points[:CENTRES]
    for _ in range(STEPS):
        labels = ((points[:, None] - centres) ** 2).sum(-1).argmin(1)
        centres = np.array([points[labels == c].mean(0) for c in range(CENTRES)])
    return [labels.astype(np.int32), centres]
