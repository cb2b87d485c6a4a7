"""A product for sm_90. One warpgroup fetches tiles by TMA, and two multiply them by wgmma.

Each block stays for many tiles, so the fetching for one goes on while the last is stored. The
blocks of a cluster take tiles one below the other, and each fetches a share of B for all.
"""

from typing import Any

import tenorite as tn
from tenorite.ops.epilogue import staging, store_by_tma
from tenorite.ops.gemm.tiling import broadcast, count_tiles, in_f32, locate, matrix

ROWS, DEPTH, THREADS = 128, 64, 384
_RING_BYTES = 192 * 1024


@tn.kernel(block=THREADS)
def gemm(
    a: Any,
    b: Any,
    c: Any,
    epilogue: Any,
    a_turned: tn.Const[bool],
    b_turned: tn.Const[bool],
    columns: tn.Const[int],
    blocks: tn.Const[int],
    by_tma: tn.Const[bool],
) -> None:
    stages = _RING_BYTES // (2 * DEPTH * (ROWS + columns))
    xs = tn.swizzled((stages, ROWS, DEPTH), a.dtype, transposed=a_turned)
    ys = tn.swizzled((stages, DEPTH, columns), b.dtype, transposed=b_turned)
    buffers = staging(2, c.dtype) if by_tma else None
    with tn.unchecked():
        ring = tn.mbarrier.pipeline(stages, warps=8, blocks=blocks)
    rank, group = tn.cluster.rank(), tn.wgmma.group()
    count = count_tiles(c.shape, blocks * ROWS, columns)
    first, stride = tn.block_idx.x // blocks, tn.grid_dim.x // blocks

    def place(number: int) -> Any:
        batch, top, left = locate(number, c.shape, blocks * ROWS, columns)
        return batch, top + rank * ROWS, left

    def fetch() -> None:
        step, share = tn.u32(0), columns // blocks
        for number in range(first, count, stride):
            batch, top, left = place(number)
            for k in range(0, a.shape[-1], DEPTH):
                stage, arrival = ring.fill(step, (xs.nbytes + ys.nbytes) // stages)
                tn.tma.load(xs[stage], a, (*broadcast(batch, a), top, k), arrival)
                own = ys[stage].part((DEPTH, share), 0, rank)
                origin = *broadcast(batch, b), k, left + rank * share
                tn.tma.load(own, b, origin, arrival, range(blocks) if blocks > 1 else None)
                step += 1

    def multiply(step: Any, half: int) -> Any:
        total = tn.wgmma.zeros((64, columns))
        for k in range(0, a.shape[-1], DEPTH):
            stage = ring.wait(step)
            total = tn.wgmma.multiply(xs[stage].part((64, DEPTH), half, 0), ys[stage], total)
            tn.wgmma.wait(1)
            if k:
                ring.release(step - 1, fence=False)
            step += 1
        result = total.result()
        ring.release(step - 1, fence=False)
        return step, result

    if group == 0:
        tn.wgmma.shrink_registers(40)
        if tn.thread_idx.x == 0:
            with tn.unchecked():
                fetch()
    else:
        tn.wgmma.grow_registers(232)
        step, half, number = tn.u32(0), (group - 1) & 1, first
        while number < count:
            with tn.unchecked():
                step, total = multiply(step, half)
                batch, top, left = place(number)
            origin = top + 64 * half, left
            if epilogue is not None:
                total = total.map_indexed(in_f32(epilogue), origin, c.shape[-2:])
            with tn.unchecked():
                if buffers is None:
                    total.store(matrix(c, batch), origin)
                else:
                    store_by_tma(c, (*batch, *origin), total, buffers[half])
            number += stride
        tn.tma.wait()
    tn.warp.sync()
    tn.cluster.sync()
