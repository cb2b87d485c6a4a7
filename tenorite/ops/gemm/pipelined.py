"""A multistage GEMM by `cp.async` and `mma.sync`, for sm_80.

The main loop is software-pipelined twice. Tiles are copied to shared memory several stages ahead,
and each slice of them along k is loaded into registers while the previous one is multiplied.
The tile compiler does only the first, so large products with aligned rows come here on sm_80.
"""

from typing import Any

import tenorite as tn
from tenorite.ops.gemm.tiling import apply_epilogue, batch_matrix, locate_tile
from tenorite.ops.type_aliases import Array, Epilogue

TILE_M, TILE_N, THREADS = 128, 256, 256
_WARP_TILE = 64
"""The rows and the columns of each warp's accumulator."""
_MMA_K = 16


@tn.kernel(block=THREADS)
def gemm(
    a: Array,
    b: Array,
    c: Array,
    epilogue: Epilogue,
    a_transposed: tn.Const[bool],
    b_transposed: tn.Const[bool],
    tile_k: tn.Const[int],
    stages: tn.Const[int],
) -> None:
    a_tiles = tn.swizzled((stages, TILE_M, tile_k), a.dtype, transposed=a_transposed)
    b_tiles = tn.swizzled((stages, tile_k, TILE_N), b.dtype, transposed=b_transposed)
    warp_m, warp_n = divmod(tn.thread_idx.x // 32, TILE_N // _WARP_TILE)
    slices = tile_k // _MMA_K

    def start_copy(stage: Any, k: int, piece: int) -> None:
        """Piece 0 is the tile of A, and 1 and 2 are the halves of B's. Past the end they are 0."""
        if piece == 0:
            tn.async_copy.load(a_tiles[stage], a_matrix, (top, k), THREADS, aligned=True)
        else:
            half = b_tiles[stage].part((tile_k, TILE_N // 2), 0, piece - 1)
            column = left + (piece - 1) * TILE_N // 2
            tn.async_copy.load(half, b_matrix, (k, column), THREADS, aligned=True)

    def load_fragments(stage: Any, n: int) -> Any:
        a_frag = tn.mma.left(a_tiles[stage].part((_WARP_TILE, _MMA_K), warp_m, n))
        return a_frag, tn.mma.right(b_tiles[stage].part((_MMA_K, _WARP_TILE), n, warp_n))

    def wait_for_stage() -> None:
        tn.async_copy.wait(stages - 2)
        tn.barrier()

    with tn.unchecked():
        batch, top, left = locate_tile(tn.block_idx.x, c.shape, TILE_M, TILE_N)
        a_matrix, b_matrix, c_matrix = [batch_matrix(array, batch) for array in (a, b, c)]
        acc = tn.mma.zeros((_WARP_TILE, _WARP_TILE))
        for step in range(stages - 1):
            for piece in range(3):
                start_copy(step, step * tile_k, piece)
            tn.async_copy.commit()
        wait_for_stage()
        stage, free_stage, fragments = tn.u32(0), tn.u32(stages - 1), load_fragments(0, 0)
        for k in range(0, a_matrix.shape[1], tile_k):
            for n in tn.unroll(range(slices)):
                if n == slices - 1:
                    tn.async_copy.commit()
                    wait_for_stage()
                    # With a remainder here, LLVM would make dozens of induction variables.
                    stage, free_stage = (stage + 1 if stage < stages - 1 else tn.u32(0)), stage
                (a_frag, b_frag), fragments = fragments, load_fragments(stage, (n + 1) % slices)
                # The copies are spread over the slices, so that the tensor cores never wait long.
                for piece in tn.unroll(range(3)):
                    if min(piece, slices - 2) == n:
                        start_copy(free_stage, k + (stages - 1) * tile_k, piece)
                acc = tn.mma.multiply(a_frag, b_frag, acc)
        tn.async_copy.wait()

    origin = top + warp_m * _WARP_TILE, left + warp_n * _WARP_TILE
    apply_epilogue(epilogue, acc, origin, c_matrix).store(c_matrix, origin)
