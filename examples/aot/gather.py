"""The kernel that host.cpp launches."""

import tenorite as tn


@tn.kernel
def gather(scale: tn.f32, table: tn.Array2[tn.f32], rows: tn.Array[tn.i32], out: tn.Array2[tn.f32]):
    i, j = tn.block_idx.x, tn.thread_idx.x
    out[i, j] = scale * table[rows[i], j]
