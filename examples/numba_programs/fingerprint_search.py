"""For each molecule, how many others share most of the bits of its hashed fingerprint."""

import numpy as np
from numba import cuda, uint32

SMALL, LARGE = 64, 16384
WORDS, THREADS = 8, 64


@cuda.jit
def make_fingerprints(prints):
    i = cuda.grid(1)
    for w in range(WORDS):
        h = uint32(i * WORDS + w)
        h = ((h ^ (h >> 16)) * 0x45D9F3B) & 0xFFFFFFFF
        h = ((h ^ (h >> 16)) * 0x45D9F3B) & 0xFFFFFFFF
        prints[w, i] = h ^ (h >> 16)


@cuda.jit
def count_similar(prints, counts):
    i, similar = cuda.blockIdx.x, 0
    for j in range(cuda.threadIdx.x, prints.shape[1], THREADS):
        both = either = 0
        for w in range(WORDS):
            both += cuda.popc(prints[w, i] & prints[w, j])
            either += cuda.popc(prints[w, i] | prints[w, j])
        similar += cuda.syncthreads_count(1 if 8 * both > 3 * either else 0)
    if cuda.threadIdx.x == 0:
        counts[i] = similar


def run(n):
    prints, counts = cuda.device_array((WORDS, n), np.uint32), cuda.device_array(n, np.int32)
    make_fingerprints[n // THREADS, THREADS](prints)
    count_similar[n, THREADS](prints, counts)
    return [counts.copy_to_host()]


def reference(n):
    h = np.arange(n * WORDS, dtype=np.uint32).reshape(n, 1, WORDS)
    for _ in range(2):
        h = (h ^ h >> 16) * 0x45D9F3B
    h ^= h >> 16
    both, either = (np.bitwise_count(x).sum(-1, dtype=int) for x in (h & h[:, 0], h | h[:, 0]))
    return [(8 * both > 3 * either).sum(1).astype(np.int32)]
