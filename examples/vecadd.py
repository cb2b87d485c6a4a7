"""Add two vectors: first with one element per thread, and then with four."""

import numpy as np

import tenorite as tn


@tn.kernel
def vecadd(a: tn.Array[tn.f32], b: tn.Array[tn.f32], out: tn.Array[tn.f32]):
    i = tn.global_idx.x
    if i < len(out):
        out[i] = a[i] + b[i]


@tn.kernel
def vecadd4(a: tn.Array[tn.f32], b: tn.Array[tn.f32], out: tn.Array[tn.f32]):
    """Sixteen bytes in each access keep the memory system full."""
    i = 4 * tn.global_idx.x
    if i + 4 <= len(out):
        tn.store(out, i, tn.load(a, i, 4) + tn.load(b, i, 4))
    else:
        for j in range(i, len(out)):
            out[j] = a[j] + b[j]


def main():
    n = 100_003
    a, b = np.random.default_rng(0).standard_normal((2, n), np.float32)
    for launch in (vecadd.over(n), vecadd4.over(tn.cdiv(n, 4))):
        out = np.full(n, np.nan, np.float32)
        launch(a, b, out)
        np.testing.assert_array_equal(out, a + b)
    print(f"vecadd: {n} sums match NumPy")


if __name__ == "__main__":
    main()
