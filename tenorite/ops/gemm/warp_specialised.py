"""A persistent, warp-specialised GEMM by TMA and wgmma, for sm_90.

A producer warpgroup loads tiles, and two consumer warpgroups multiply 64 rows each. A block works
through many tiles, so the loads for one overlap the epilogue of the one before. The blocks of a
cluster take tiles one below the other, and each multicasts its share of their common tile of B.
"""

from typing import Any

import tenorite as tn
from tenorite.ops.epilogue import allocate_staging, store_by_tma
from tenorite.ops.gemm.tiling import (
    apply_epilogue,
    batch_index,
    batch_matrix,
    count_tiles,
    locate_tile,
)
from tenorite.ops.type_aliases import Array, Epilogue

TILE_M, TILE_K, THREADS = 128, 64, 384
_PIPELINE_BYTES = 192 * 1024


@tn.kernel(block=THREADS)
def gemm(
    a: Array,
    b: Array,
    c: Array,
    epilogue: Epilogue,
    a_transposed: tn.Const[bool],
    b_transposed: tn.Const[bool],
    tile_n: tn.Const[int],
    cluster: tn.Const[int],
    tma_epilogue: tn.Const[bool],
) -> None:
    stage_bytes = 2 * TILE_K * (TILE_M + tile_n)
    stages = _PIPELINE_BYTES // stage_bytes
    a_tiles = tn.swizzled((stages, TILE_M, TILE_K), a.dtype, transposed=a_transposed)
    b_tiles = tn.swizzled((stages, TILE_K, tile_n), b.dtype, transposed=b_transposed)
    staging = allocate_staging(c.dtype) if tma_epilogue else None
    with tn.unchecked():
        pipe = tn.mbarrier.pipeline(stages, warps=8, blocks=cluster)
    rank, warpgroup = tn.cluster.rank(), tn.wgmma.group()
    tile_count = count_tiles(c.shape, cluster * TILE_M, tile_n)
    first_tile, clusters = tn.block_idx.x // cluster, tn.grid_dim.x // cluster

    def locate(index: int) -> Any:
        batch, top, left = locate_tile(index, c.shape, cluster * TILE_M, tile_n)
        return batch, top + rank * TILE_M, left

    def produce() -> None:
        step, share = tn.u32(0), tile_n // cluster
        for index in range(first_tile, tile_count, clusters):
            batch, top, left = locate(index)
            for k in range(0, a.shape[-1], TILE_K):
                stage, barrier = pipe.fill(step, stage_bytes)
                tn.tma.load(a_tiles[stage], a, (*batch_index(a, batch), top, k), barrier)
                b_part = b_tiles[stage].part((TILE_K, share), 0, rank)
                origin = *batch_index(b, batch), k, left + rank * share
                tn.tma.load(b_part, b, origin, barrier, range(cluster) if cluster > 1 else None)
                step += 1

    def main_loop(step: tn.u32, consumer: int) -> Any:
        """Multiply one tile. Return the next step of the pipeline, and the accumulator."""
        acc = tn.wgmma.zeros((64, tile_n))
        for k in range(0, a.shape[-1], TILE_K):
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
            with tn.unchecked():
                produce()
    else:
        tn.wgmma.grow_registers(232)
        step, consumer, index = tn.u32(0), (warpgroup - 1) & 1, first_tile
        while index < tile_count:
            with tn.unchecked():
                step, acc = main_loop(step, consumer)
                batch, top, left = locate(index)
            origin = top + 64 * consumer, left
            acc = apply_epilogue(epilogue, acc, origin, c)
            with tn.unchecked():
                if staging is None:
                    acc.store(batch_matrix(c, batch), origin)
                else:
                    store_by_tma(c, (*batch, *origin), acc, staging[consumer])
            index += clusters
        tn.tma.wait()
    # A block must not exit while others in its cluster may still arrive at its barriers.
    tn.warp.sync()
    tn.cluster.sync()
