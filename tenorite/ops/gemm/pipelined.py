"""A product by `mma.sync`, for sm_80.

Whatever a warp multiplies was asked for long before: tiles come to shared memory some steps ahead,
and each slice of them comes to registers while the last is multiplied.
"""

from typing import Any

import tenorite as tn
from tenorite.ops.gemm.tiling import in_f32, locate, matrix

ROWS, COLUMNS, THREADS = 128, 256, 256
_PART, _SLICE = 64, 16
"""The rows and columns for each warp, and the depth of one instruction."""


@tn.kernel(block=THREADS)
def gemm(
    a: Any,
    b: Any,
    c: Any,
    epilogue: Any,
    a_turned: tn.Const[bool],
    b_turned: tn.Const[bool],
    aligned: tn.Const[bool],
    depth: tn.Const[int],
    stages: tn.Const[int],
) -> None:
    xs = tn.swizzled((stages, ROWS, depth), a.dtype, transposed=a_turned)
    ys = tn.swizzled((stages, depth, COLUMNS), b.dtype, transposed=b_turned)
    down, across = divmod(tn.thread_idx.x // 32, COLUMNS // _PART)
    slices = depth // _SLICE

    def fetch(stage: Any, k: int, piece: int) -> None:
        """The tile of A, or half of the tile of B. Past the end they are zeros."""
        if piece == 0:
            tn.async_copy.load(xs[stage], x, (top, k), THREADS, aligned=aligned)
        else:
            half = ys[stage].part((depth, COLUMNS // 2), 0, piece - 1)
            first = left + (piece - 1) * COLUMNS // 2
            tn.async_copy.load(half, y, (k, first), THREADS, aligned=aligned)

    def read(stage: Any, n: int) -> Any:
        rows = tn.mma.left(xs[stage].part((_PART, _SLICE), down, n))
        return rows, tn.mma.right(ys[stage].part((_SLICE, _PART), n, across))

    def await_step() -> None:
        tn.async_copy.wait(stages - 2)
        tn.barrier()

    with tn.unchecked():
        batch, top, left = locate(tn.block_idx.x, c.shape, ROWS, COLUMNS)
        x, y, z = matrix(a, batch), matrix(b, batch), matrix(c, batch)
        total = tn.mma.zeros((_PART, _PART))
        for early in range(stages - 1):
            for piece in range(3):
                fetch(early, early * depth, piece)
            tn.async_copy.commit()
        await_step()
        stage, free, factors = tn.u32(0), tn.u32(stages - 1), read(0, 0)
        for k in range(0, x.shape[1], depth):
            for n in tn.unroll(range(slices)):
                if n == slices - 1:
                    tn.async_copy.commit()
                    await_step()
                    # Not by a remainder, of which LLVM would make dozens of induction variables.
                    stage, free = (stage + 1 if stage < stages - 1 else tn.u32(0)), stage
                (rows, columns), factors = factors, read(stage, (n + 1) % slices)
                # A little at a time, so that the tensor cores never wait for long.
                for piece in tn.unroll(range(3)):
                    if min(piece, slices - 2) == n:
                        fetch(free, k + (stages - 1) * depth, piece)
                total = tn.mma.multiply(rows, columns, total)
        tn.async_copy.wait()

    origin = top + down * _PART, left + across * _PART
    if epilogue is not None:
        total = total.map_indexed(in_f32(epilogue), origin, z.shape)
    total.store(z, origin)
