"""Multiply matrices of any size, a shared-memory tile at a time."""

import numpy as np

import tenorite as tn

TILE = 16


def element_or_zero(matrix, row, col):
    rows, cols = matrix.shape
    return matrix[row, col] if row < rows and col < cols else 0.0


@tn.kernel(block=(TILE, TILE))
def matmul(a: tn.Array2[tn.f32], b: tn.Array2[tn.f32], out: tn.Array2[tn.f32]):
    a_tile = tn.shared((TILE, TILE), tn.f32)
    b_tile = tn.shared((TILE, TILE), tn.f32)
    y, x = tn.thread_idx.y, tn.thread_idx.x
    row, col = tn.global_idx.y, tn.global_idx.x
    acc = 0.0
    for start in range(0, a.shape[1], TILE):
        a_tile[y, x] = element_or_zero(a, row, start + x)
        b_tile[y, x] = element_or_zero(b, start + y, col)
        tn.barrier()
        for k in range(TILE):
            acc += a_tile[y, k] * b_tile[k, x]
        tn.barrier()
    if row < out.shape[0] and col < out.shape[1]:
        out[row, col] = acc


def main():
    m, k, n = 100, 75, 130
    rng = np.random.default_rng(0)
    a, b = rng.standard_normal((m, k), np.float32), rng.standard_normal((k, n), np.float32)
    out = np.full((m, n), np.nan, np.float32)
    matmul.over(n, m)(a, b, out)
    np.testing.assert_allclose(out, a.astype(np.float64) @ b, atol=1e-4)
    print(f"matmul: {m} x {k} x {n} matches NumPy")


if __name__ == "__main__":
    main()
