"""Thread and block indices, and the block barrier."""

import numpy as np
import pytest
from harness import assert_same

import tenorite as tn

pytestmark = pytest.mark.usefixtures("device")


@tn.kernel
def coordinates(out):
    here = out[tn.global_idx.z, tn.global_idx.y, tn.global_idx.x]
    here[0, 0], here[0, 1], here[0, 2] = tn.thread_idx.x, tn.thread_idx.y, tn.thread_idx.z
    here[1, 0], here[1, 1], here[1, 2] = tn.block_idx.x, tn.block_idx.y, tn.block_idx.z
    here[2, 0], here[2, 1], here[2, 2] = tn.block_dim.x, tn.block_dim.y, tn.block_dim.z
    here[3, 0], here[3, 1], here[3, 2] = tn.grid_dim.x, tn.grid_dim.y, tn.grid_dim.z
    here[4, 0], here[4, 1], here[4, 2] = tn.global_dim.x, tn.global_dim.y, tn.global_dim.z


@pytest.mark.parametrize(
    ("grid", "block"),
    [((1,), (1,)), ((3,), (33,)), ((2, 3), (5, 4)), ((2, 3, 4), (7, 5, 2)), ((1,), (1024,))],
)
def test_coordinates(grid, block):
    blocks, threads = (np.array([*sizes, 1, 1][:3]) for sizes in (grid, block))
    shape = tuple((blocks * threads)[::-1])
    out = np.full((*shape, 5, 3), -1)
    coordinates[grid, block](out)
    place = np.stack(np.indices(shape)[::-1], axis=-1)
    rows = place % threads, place // threads, threads, blocks, blocks * threads
    assert_same(out, np.stack(np.broadcast_arrays(*rows), axis=-2))


def test_indices_are_signed_and_wide():
    @tn.kernel
    def arithmetic(out):
        i = tn.thread_idx.x
        out[i, 0], out[i, 1], out[i, 2] = (
            i - 1 < 0,
            (i - 2) // 2,
            i * 2**31 + tn.block_dim.x * 2**32,
        )

    out = np.zeros((3, 3), tn.i64)
    arithmetic[1, 3](out)
    assert_same(out, [[i - 1 < 0, (i - 2) // 2, i * 2**31 + 3 * 2**32] for i in range(3)])


def test_a_global_index_past_32_bits(gpu):
    @tn.kernel
    def last(out):
        if tn.global_idx.x == tn.global_dim.x - 1:
            out[0] = tn.global_idx.x

    out = np.zeros(1, tn.i64)
    last[2**22 + 1, 1024](out)
    assert out[0] == 2**32 + 1023


def test_a_barrier_orders_global_memory():
    @tn.kernel
    def rotate(a, rounds):
        t = tn.thread_idx.x
        for _ in range(rounds):
            value = a[t - 33]
            tn.barrier()
            a[t] = value
            tn.barrier()

    a = np.arange(256)
    rotate[1, 256](a, 5)
    assert_same(a, np.roll(np.arange(256), 5 * 33))


@pytest.mark.parametrize("staying", [1, 20, 32, 70])
def test_returned_threads_count_as_arrived(staying):
    @tn.kernel
    def reverse(out):
        t, n = tn.thread_idx.x, len(out)
        s = tn.shared(128, tn.i64)
        if t >= n:
            return
        s[t] = t
        tn.barrier()
        out[t] = s[n - 1 - t]

    out = np.full(staying, -1)
    reverse[1, 128](out)
    assert_same(out, np.arange(staying)[::-1])


def test_threads_return_between_barriers():
    @tn.kernel
    def total(a):
        t = tn.thread_idx.x
        half = len(a) // 2
        while half:
            if t >= half:
                return
            a[t] += a[t + half]
            tn.barrier()
            half //= 2

    a = np.arange(256)
    total[1, 128](a)
    assert a[0] == 255 * 128


def test_continue_after_a_barrier():
    @tn.kernel
    def rounds(counts, n):
        t = tn.thread_idx.x
        for _ in range(3):
            tn.barrier()
            if t % 2:
                continue
            counts[0, t] += 1
        k = 0
        while k < n:
            tn.barrier()
            k += 1
            if t % 2:
                continue
            counts[1, t] += 1

    counts = np.zeros((2, 64), tn.i32)
    rounds[1, 64](counts, 3)
    assert_same(counts, [[3, 0] * 32] * 2)


def test_a_barrier_between_two_tests_of_one_condition():
    @tn.kernel
    def broadcast(out):
        s = tn.shared(1, tn.i64)
        leader = tn.thread_idx.x == 37
        if leader:
            s[0] = 42
        tn.barrier()
        if leader:
            out[37] = -1
        else:
            out[tn.thread_idx.x] = s[0]

    out = np.zeros(64, tn.i64)
    broadcast[1, 64](out)
    assert_same(out, np.where(np.arange(64) == 37, -1, 42))
