"""Arrays that are private to a thread, made by `tn.local`."""

import numpy as np
import pytest
from harness import assert_same, sample

import tenorite as tn


def test_each_thread_has_its_own_local_array(device):
    @tn.kernel
    def sort_rows(rows):
        row = rows[tn.global_idx.x]
        private = tn.local(8, tn.i32)
        for n, value in enumerate(row):
            k = n
            while k > 0 and private[k - 1] > value:
                private[k] = private[k - 1]
                k -= 1
            private[k] = value
        for k, value in enumerate(private):
            row[k] = value

    rows = sample(tn.i32, (128, 8))
    expected = np.sort(rows)
    sort_rows[2, 64](rows)
    assert_same(rows, expected)


def test_local_arrays_of_several_dimensions(device):
    @tn.kernel
    def transpose(a, out, sizes):
        tile = tn.local((2, 3), tn.f64)
        flags = tn.local(3, bool)
        for i in range(2):
            for j in range(3):
                tile[i, j] = a[i, j]
                flags[j] = j == 1
        for i in range(2):
            for j in range(3):
                out[j, i] = tile[i - 2][j] * (1 + flags[j])
        sizes[0], sizes[1], sizes[2], sizes[3] = len(tile), tile.shape[1], tile.size, tile.ndim

    a, out, sizes = sample(tn.f64, (2, 3)), np.zeros((3, 2)), np.zeros(4, tn.i64)
    transpose[1, 1](a, out, sizes)
    assert_same(out, (a * [1, 2, 1]).T)
    assert_same(sizes, [2, 3, 6, 2])


def test_each_call_path_has_its_own_local_array(device):
    def holding(value):
        cell = tn.local(1, tn.i64)
        cell[0] = value
        return cell

    def indirectly(value):
        return holding(value)

    @tn.kernel
    def cells(out):
        first, second = indirectly(out[0]), indirectly(out[1])
        out[0], out[1] = second[0], first[0]

    out = np.array([1, 2])
    cells[1, 1](out)
    assert_same(out, [2, 1])


def fibonacci_step(old):
    new = tn.local(2, tn.f64)
    new[0], new[1] = old[1], old[0] + old[1]
    return new


def test_a_local_array_cannot_be_remade_while_the_last_is_in_use():
    def k(out, n):
        pair = tn.local(2, tn.f64)
        pair[0] = pair[1] = 1
        for _ in range(n):
            pair = fibonacci_step(pair)
        out[0] = pair[1]

    with pytest.raises(tn.CompileError, match="earlier trip"):
        tn.compile(k, (np.zeros(1), 5))


def test_the_last_trips_local_array_outlives_its_loop(device):
    def k(out, n):
        for i in range(n):
            scratch = tn.local(2, tn.f64)
            scratch[1] = i
        out[0] = scratch[1]

    tn.kernel(k)[1, 1](out := np.zeros(1), 5)
    assert out[0] == 4
