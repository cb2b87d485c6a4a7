"""The four short kernels of docs/gemm.md. Each computes c = a @ b.

The last needs sm_90, or the simulator.
"""

import numpy as np

import tenorite as tn


@tn.kernel
def naive(a, b, c):
    i, j = tn.global_idx.y, tn.global_idx.x
    if i < c.shape[0] and j < c.shape[1]:
        c[i, j] = sum(tn.f32(a[i, k]) * b[k, j] for k in range(len(b)))


@tn.kernel(block=(32, 32))
def tiled(a, b, c):
    xs, ys = tn.shared((32, 32), tn.f32), tn.shared((32, 32), tn.f32)
    y, x = tn.thread_idx.y, tn.thread_idx.x
    i, j, acc = tn.global_idx.y, tn.global_idx.x, tn.f32(0)
    for k in range(0, len(b), 32):
        xs[y, x] = a[i, k + x] if i < len(a) and k + x < len(b) else 0
        ys[y, x] = b[k + y, j] if k + y < len(b) and j < b.shape[1] else 0
        tn.barrier()
        acc += sum(xs[y, n] * ys[n, x] for n in range(32))
        tn.barrier()
    if i < c.shape[0] and j < c.shape[1]:
        c[i, j] = acc


@tn.kernel(block=128)
def by_warps(a, b, c):
    a_tile, b_tile = tn.swizzled((128, 64), a.dtype), tn.swizzled((64, 128), b.dtype)
    top, left = 128 * tn.block_idx.y, 128 * tn.block_idx.x
    i, j = divmod(tn.thread_idx.x // 32, 2)
    acc = tn.mma.zeros((64, 64))
    for k in range(0, len(b), 64):
        tn.async_copy.load(a_tile, a, (top, k), threads=128)
        tn.async_copy.load(b_tile, b, (k, left), threads=128)
        tn.async_copy.commit()
        tn.async_copy.wait()
        tn.barrier()
        acc = tn.mma.multiply(a_tile.part((64, 64), i, 0), b_tile.part((64, 64), 0, j), acc)
        tn.barrier()
    acc.store(c, (top + 64 * i, left + 64 * j))


@tn.kernel(block=128)
def by_warpgroup(a, b, c):
    a_tile, b_tile = tn.swizzled((128, 64), a.dtype), tn.swizzled((64, 128), b.dtype)
    top, left = 128 * tn.block_idx.y, 128 * tn.block_idx.x
    barrier = tn.mbarrier.shared(arrivals=1)
    acc = tn.wgmma.zeros((128, 128))
    for step, k in enumerate(range(0, len(b), 64)):
        if tn.thread_idx.x == 0:
            barrier.expect(a_tile.nbytes + b_tile.nbytes)
            tn.tma.load(a_tile, a, (top, k), barrier)
            tn.tma.load(b_tile, b, (k, left), barrier)
        barrier.wait(step)
        acc = tn.wgmma.multiply(a_tile, b_tile, acc)
        tn.wgmma.wait()
        tn.barrier()
    acc.result().store(c, (top, left))


def launches(rows, columns):
    """Return a launch of each kernel, with a grid that covers a result of this size."""
    tiles = tn.cdiv(columns, 128), tn.cdiv(rows, 128)
    return {
        "naive": naive.over(columns, rows),
        "tiled": tiled.over(columns, rows),
        "by_warps": by_warps[tiles, 128],
        "by_warpgroup": by_warpgroup[tiles, 128],
    }


if __name__ == "__main__":
    rng = np.random.default_rng(0)
    a, b = (rng.standard_normal(shape).astype(tn.f16) for shape in ((70, 104), (104, 136)))
    for name, launch in launches(70, 136).items():
        c = np.zeros((70, 136), tn.f32)
        launch(a, b, c)
        assert np.allclose(c, a.astype(float) @ b.astype(float), atol=1e-3)
        print(f"{name} matches NumPy")
