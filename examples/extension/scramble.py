"""A kernel that uses the extension in bits.py."""

import numpy as np
from bits import rotate_left

import tenorite as tn


def mix(word):
    return rotate_left(word * 0xCC9E2D51, 15)


@tn.kernel
def scramble(words: tn.Array[tn.u32]):
    i = tn.global_idx.x
    if i < len(words):
        words[i] = rotate_left(mix(words[i]), 13)


def main():
    words = np.random.default_rng(0).integers(0, 2**32, 10_000, np.uint32)
    product = words * np.uint32(0xCC9E2D51)
    scramble.over(len(words))(words)
    np.testing.assert_array_equal(words, product << 28 | product >> 4)
    print(f"scramble: {len(words)} words match NumPy")


if __name__ == "__main__":
    main()
