"""Step 7 of docs/gemm.md: a persistent, warp-specialised GEMM by TMA and wgmma, for sm_90.

A producer warpgroup loads tiles, and two consumer warpgroups multiply 64 rows each. A block works
through many tiles, so the loads for one overlap the epilogue of the one before. The blocks of a
cluster take tiles one below the other, and each multicasts its share of their common tile of B.
All three matrices have 16-bit elements, and rows that start and end on 16 bytes.
"""

import numpy as np

import tenorite as tn

TILE_M, TILE_N, TILE_K, STAGES, CLUSTER, THREADS = 128, 256, 64, 4, 2, 384
STAGE_BYTES = 2 * TILE_K * (TILE_M + TILE_N)
GROUP = 8
"""Clusters go down so many rows of tiles before they go across, and so share operands in L2."""


def store_by_tma(c, top, left, acc, buffers, barrier):
    """Write a warpgroup's 64 rows, filling one buffer while TMA drains the other."""
    is_leader = tn.thread_idx.x % 128 == 0
    for n, piece in enumerate(acc.astype(c.dtype).split(64)):
        if is_leader:
            tn.tma.wait(1)
        tn.block.sync(barrier, 128)
        tn.mma.store(buffers[n % 2], piece)
        tn.tma.fence()
        tn.block.sync(barrier, 128)
        if is_leader:
            tn.tma.store(c, (top, left + 64 * n), buffers[n % 2])


@tn.kernel(block=THREADS, checks=False)
def gemm(a, b, c):
    a_tiles = tn.swizzled((STAGES, TILE_M, TILE_K), a.dtype)
    b_tiles = tn.swizzled((STAGES, TILE_K, TILE_N), b.dtype)
    staging = tn.swizzled((2, 2, 64, 64), c.dtype)
    pipe = tn.mbarrier.pipeline(STAGES, warps=8, blocks=CLUSTER)
    rank, warpgroup = tn.cluster.rank(), tn.wgmma.group()
    down, across = tn.cdiv(c.shape[0], CLUSTER * TILE_M), tn.cdiv(c.shape[1], TILE_N)
    first_tile, clusters = tn.block_idx.x // CLUSTER, tn.grid_dim.x // CLUSTER

    def locate(index):
        group, within = divmod(tn.u32(index), tn.u32(GROUP * across))
        column, row = divmod(within, min(tn.u32(down) - group * GROUP, tn.u32(GROUP)))
        return (int(group * GROUP + row) * CLUSTER + rank) * TILE_M, int(column) * TILE_N

    def produce():
        step, share = tn.u32(0), TILE_N // CLUSTER
        for index in range(first_tile, down * across, clusters):
            top, left = locate(index)
            for k in range(0, len(b), TILE_K):
                stage, barrier = pipe.fill(step, STAGE_BYTES)
                tn.tma.load(a_tiles[stage], a, (top, k), barrier)
                b_part = b_tiles[stage].part((TILE_K, share), 0, rank)
                tn.tma.load(b_part, b, (k, left + rank * share), barrier, range(CLUSTER))
                step += 1

    def main_loop(step, consumer):
        """Multiply one tile. Return the next step of the pipeline, and the accumulator."""
        acc = tn.wgmma.zeros((64, TILE_N))
        for k in range(0, len(b), TILE_K):
            stage = pipe.wait(step)
            a_part = a_tiles[stage].part((64, TILE_K), consumer, 0)
            acc = tn.wgmma.multiply(a_part, b_tiles[stage], acc)
            tn.wgmma.wait(1)
            if k:
                pipe.release(step - 1, fence=False)
            step += 1
        result = acc.result()
        pipe.release(step - 1, fence=False)
        return step, result

    if warpgroup == 0:
        tn.wgmma.shrink_registers(40)
        if tn.thread_idx.x == 0:
            produce()
    else:
        tn.wgmma.grow_registers(232)
        step, consumer, index = tn.u32(0), (warpgroup - 1) & 1, first_tile
        while index < down * across:
            step, acc = main_loop(step, consumer)
            top, left = locate(index)
            store_by_tma(c, top + 64 * consumer, left, acc, staging[consumer], 8 + warpgroup)
            index += clusters
        tn.tma.wait()
    # A block must not exit while others in its cluster may still arrive at its barriers.
    tn.warp.sync()
    tn.cluster.sync()


def launch(multiprocessors):
    """Return a launch with a block for each multiprocessor, which suits a result of any size."""
    return gemm.configure(multiprocessors // CLUSTER * CLUSTER, THREADS, cluster=CLUSTER)


if __name__ == "__main__":
    rng = np.random.default_rng(0)
    a, b = (rng.standard_normal(shape).astype(tn.f16) for shape in ((140, 200), (200, 264)))
    launch(2)(a, b, c := np.zeros((140, 264), tn.f16))
    assert np.allclose(c, a.astype(float) @ b.astype(float), 2e-3, 1e-3)
    print("warp_specialised matches NumPy")
