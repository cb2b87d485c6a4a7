"""Each row's median, by a Python kernel that calls CUB's block sort."""

import math
from pathlib import Path

import numpy as np

import tenorite as tn

THREADS, ITEMS = 128, 4
MAX_WIDTH = THREADS * ITEMS

library = tn.CudaModule(Path(__file__).with_name("block_sort.cu"))


@library.device_function(f"block_sort<{THREADS}, {ITEMS}>")
def block_sort(keys: tn.Array[tn.f32]) -> None:
    """The simulator runs this body in place of the C++."""
    if tn.thread_idx.x == 0:
        for last in range(1, MAX_WIDTH):
            slot, key = last, keys[last]
            while slot > 0 and keys[slot - 1] > key:
                keys[slot] = keys[slot - 1]
                slot -= 1
            keys[slot] = key


@tn.kernel(block=THREADS, requires=lambda x: 0 < x.shape[1] <= MAX_WIDTH)
def row_medians(x: tn.Array2[tn.f32], out: tn.Array[tn.f32]):
    row, width = tn.block_idx.x, x.shape[1]
    keys = tn.shared(MAX_WIDTH, tn.f32)
    for j in range(tn.thread_idx.x, MAX_WIDTH, THREADS):
        keys[j] = x[row, j] if j < width else math.inf
    tn.barrier()
    block_sort(keys)
    tn.barrier()
    if tn.thread_idx.x == 0:
        out[row] = (keys[(width - 1) // 2] + keys[width // 2]) / 2


def main():
    x = np.random.default_rng(0).standard_normal((20, 500), np.float32)
    out = np.empty(len(x), np.float32)
    row_medians[len(x), THREADS](x, out)
    np.testing.assert_array_equal(out, np.median(x, axis=1))
    print(f"row_medians: {len(x)} rows match NumPy")


if __name__ == "__main__":
    main()
