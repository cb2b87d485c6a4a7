"""ReLU, with one vector load and one vector store for each thread."""

import numpy as np

import tenorite as tn

WIDTH = 4


@tn.kernel
def relu(x: tn.Array[tn.f32], out: tn.Array[tn.f32]):
    i = WIDTH * tn.global_idx.x
    if i + WIDTH <= len(x):
        tn.store(out, i, np.maximum(tn.load(x, i, WIDTH), 0))
    else:
        for j in range(i, len(x)):
            out[j] = np.maximum(x[j], 0)


def main():
    x = np.random.default_rng(0).standard_normal(100_003, np.float32)
    x[7] = np.nan
    out = np.full_like(x, -1)
    relu.over(tn.cdiv(len(x), WIDTH))(x, out)
    np.testing.assert_array_equal(out, np.maximum(x, 0))
    print(f"relu: {len(x)} values match NumPy")


if __name__ == "__main__":
    main()
