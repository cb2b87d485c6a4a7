"""Static and dynamic shared memory."""

import numpy as np
import pytest
from expectations import kernel_error
from harness import assert_same, marked_line, sample

import tenorite as tn

pytestmark = pytest.mark.usefixtures("device")


@pytest.mark.parametrize("dtype", [bool, tn.u8, tn.i16, tn.f32, tn.i64, tn.f64])
def test_each_block_has_its_own_shared_array(dtype):
    @tn.kernel
    def reverse(a):
        s = tn.shared(64, a.dtype)
        t = tn.thread_idx.x
        s[t] = a[tn.block_idx.x, t]
        tn.barrier()
        a[tn.block_idx.x, t] = s[-1 - t]

    a = sample(dtype, (5, 64))
    expected = a[:, ::-1].copy()
    reverse[5, 64](a)
    assert_same(a, expected)


def test_a_tiled_transpose():
    size = 8

    @tn.kernel
    def transpose(a, out):
        tile = tn.shared((size, size + 1), tn.f32)
        x, y = tn.thread_idx.x, tn.thread_idx.y
        if tn.global_idx.y < a.shape[0] and tn.global_idx.x < a.shape[1]:
            tile[y, x] = a[tn.global_idx.y, tn.global_idx.x]
        tn.barrier()
        row, column = tn.block_idx.x * size + y, tn.block_idx.y * size + x
        if row < out.shape[0] and column < out.shape[1]:
            out[row, column] = tile[x][y]

    a, out = sample(tn.f32, (13, 21)), np.zeros((21, 13), tn.f32)
    transpose[(3, 2), (size, size)](a, out)
    assert_same(out, a.T)


def test_a_scan_that_swaps_two_shared_arrays():
    @tn.kernel
    def scan(a):
        t = tn.thread_idx.x
        front, back = tn.shared(128, tn.i32), tn.shared(128, tn.i32)
        front[t] = a[t]
        step = 1
        while step < tn.block_dim.x:
            tn.barrier()
            back[t] = front[t] + front[t - step] if t >= step else front[t]
            front, back = back, front
            step *= 2
        a[t] = front[t]

    a = sample(tn.i32, 100)
    expected = np.cumsum(a, dtype=tn.i32)
    scan[1, 100](a)
    assert_same(a, expected)


def test_each_call_path_has_its_own_shared_array():
    def published(value):
        s = tn.shared(64, tn.i64)
        s[tn.thread_idx.x] = value
        tn.barrier()
        return s

    def indirectly(value):
        return published(value)

    @tn.kernel
    def exchange(out):
        t = tn.thread_idx.x
        first, second = indirectly(t), indirectly(t * 100)
        out[t] = first[63 - t] + second[t - 1]

    out, t = np.zeros(64, tn.i64), np.arange(64)
    exchange[1, 64](out)
    assert_same(out, 63 - t + (t - 1) % 64 * 100)


def test_a_line_in_a_loop_gives_one_shared_array():
    @tn.kernel
    def count(out):
        t = tn.thread_idx.x
        for k in range(len(out)):
            s = tn.shared(4, tn.i64)
            s[t] = s[t] + k if k else 10
        out[t] = s[t]

    out = np.zeros(4, tn.i64)
    count[1, 4](out)
    assert_same(out, [16] * 4)


@pytest.mark.parametrize("words", [100, 6140, 7500])
def test_shared_arrays_of_mixed_types_on_both_sides_of_48_kb(words):
    @tn.kernel
    def mirror(out):
        flags, large, tail = tn.shared(3, tn.u8), tn.shared(words, tn.i64), tn.shared(5, tn.i16)
        t = tn.thread_idx.x
        for k in range(t, words, tn.block_dim.x):
            large[k] = k
        if t < 3:
            flags[t] = t + 1
        if t < 5:
            tail[t] = -t
        tn.barrier()
        for k in range(t, words, tn.block_dim.x):
            out[tn.block_idx.x, k] = large[-1 - k] * flags[k % 3] + tail[k % 5]

    out, k = np.zeros((2, words), tn.i64), np.arange(words)
    mirror[2, 128](out)
    assert_same(out, [k[::-1] * (k % 3 + 1) - k % 5] * 2)


def test_dynamic_shared_memory_has_the_size_of_the_launch(device):
    @tn.kernel
    def measure(out):
        out[0], out[1] = len(tn.dynamic_shared(tn.u8)), len(tn.dynamic_shared(tn.f64))

    out = np.ones(2, tn.i64)
    for size in (0, 7, 100, 4096):
        measure.configure(1, 1, shared=size)(out)
        assert_same(out, [size, size // 8])
    assert len(measure._variants) == 1


def test_every_dynamic_shared_array_starts_at_the_same_byte(device):
    def as_bytes():
        return tn.dynamic_shared(tn.u8)

    @tn.kernel
    def split(a, out):
        t = tn.thread_idx.x
        tn.dynamic_shared(tn.u32)[t] = a[t]
        tn.barrier()
        for k in range(t, len(out), 8):
            out[k] = as_bytes()[k]

    a, out = sample(tn.u32, 8), np.zeros(32, tn.u8)
    split.configure(1, 8, shared=32)(a, out)
    assert_same(out, a.view(tn.u8))


def test_dynamic_shared_memory_beside_static_on_both_sides_of_48_kb(device):
    @tn.kernel
    def reverse(m):
        t, row = tn.thread_idx.x, m[tn.block_idx.x]
        marks, tile = tn.shared(3, tn.u8), tn.dynamic_shared(tn.f64)
        if t < 3:
            marks[t] = t + 1
        for k in range(t, len(row), 64):
            tile[k] = row[k]  # here
        tn.barrier()
        for k in range(t, len(row), 64):
            row[k] = tile[-1 - k] * marks[k % 3]

    for length in (100, 8000, 200):
        m = sample(tn.f64, (2, length))
        expected = m[:, ::-1] * (np.arange(length) % 3 + 1)
        reverse.configure(2, 64, shared=8 * length)(m)
        assert_same(m, expected)
    error = kernel_error(IndexError, reverse.configure(2, 64, shared=8 * 200 - 1), m)
    assert error.location.line == marked_line(reverse)
    with pytest.raises(tn.LaunchError, match="shared"):
        reverse.configure(2, 64, shared=2**20)(m)
