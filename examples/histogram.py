"""Count bytes. Each block counts in shared memory, then adds its counts to the result."""

import numpy as np

import tenorite as tn

BINS = 256


@tn.kernel
def histogram(data: tn.Array[tn.u8], counts: tn.Array[tn.u32]):
    own = tn.shared(BINS, tn.u32)  # the block's own histogram
    for b in range(tn.thread_idx.x, BINS, tn.block_dim.x):
        own[b] = 0
    tn.barrier()
    for i in range(tn.global_idx.x, len(data), tn.global_dim.x):
        tn.atomic.add(own, data[i], 1, scope="block")
    tn.barrier()
    for b in range(tn.thread_idx.x, BINS, tn.block_dim.x):
        tn.atomic.add(counts, b, own[b])


def main():
    data = np.random.default_rng(0).binomial(BINS - 1, 0.3, 200_003).astype(np.uint8)
    counts = np.zeros(BINS, np.uint32)
    histogram[64, 128](data, counts)
    np.testing.assert_array_equal(counts, np.bincount(data, minlength=BINS))
    print(f"histogram: the counts of {len(data)} bytes match NumPy")


if __name__ == "__main__":
    main()
