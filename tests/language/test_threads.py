"""Thread indices, shared memory, barriers and warps."""

import numpy as np
import pytest
from harness import ELEMENTS, assert_same, sample

import tenorite as tn

pytestmark = pytest.mark.usefixtures("device")

LANES = np.arange(32)


def bits(lanes):
    return sum(1 << int(lane) for lane in lanes)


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


@pytest.mark.parametrize("kind", [bool, tn.u8, tn.i16, tn.f32, tn.i64, tn.f64])
def test_each_block_has_its_own_shared_array(kind):
    @tn.kernel
    def reverse(a):
        s = tn.shared(64, a.dtype)
        t = tn.thread_idx.x
        s[t] = a[tn.block_idx.x, t]
        tn.barrier()
        a[tn.block_idx.x, t] = s[-1 - t]

    a = sample(kind, (5, 64))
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


def test_lanes_number_the_threads_of_a_block_with_x_fastest():
    @tn.kernel
    def lanes(out):
        out[tn.thread_idx.z, tn.thread_idx.y, tn.thread_idx.x] = tn.warp.lane()

    out = np.zeros((2, 7, 5), tn.i64)
    lanes[1, (5, 7, 2)](out)
    assert_same(out.ravel(), np.arange(70) % 32)


@pytest.mark.parametrize("kind", ELEMENTS)
def test_shuffles(kind):
    @tn.kernel
    def shuffles(a, d, out):
        w, lane = tn.thread_idx.x // 32, tn.warp.lane()
        value = a[w, lane]
        out[0, w, lane] = tn.warp.shuffle(value, 5)
        out[1, w, lane] = tn.warp.shuffle(value, lane * 7 - d)
        out[2, w, lane] = tn.warp.shuffle_up(value, d)
        out[3, w, lane] = tn.warp.shuffle_down(value, d)
        out[4, w, lane] = tn.warp.shuffle_xor(value, d)

    a = sample(kind, (2, 32))
    for d in (0, 1, 5, 31, 32, 33):
        out = np.zeros((5, 2, 32), kind)
        shuffles[1, 64](a, d, out)
        sources = [np.full(32, 5), (LANES * 7 - d) % 32, LANES - d, LANES + d, LANES ^ d]
        assert_same(out, [a[:, np.where((s >= 0) & (s < 32), s, LANES)] for s in sources])


def test_shuffles_of_tuples_and_vectors():
    @tn.kernel
    def swap(out):
        lane = tn.warp.lane()
        whole, (part, odd) = tn.warp.shuffle_xor((lane << 40, (lane / 3, lane % 2 == 1)), 1)
        out[lane, 0], out[lane, 1], out[lane, 2] = whole, part, odd
        tn.store(out, (lane, 3), tn.warp.shuffle_xor(tn.Vector(tn.i8(lane), tn.i8(-lane)), 1))

    out, other = np.zeros((32, 5)), LANES ^ 1
    swap[1, 32](out)
    assert_same(out, np.transpose([other << 40, other / 3, other % 2, other, -other]))


def test_a_butterfly_sum():
    @tn.kernel
    def total(a):
        value = a[tn.global_idx.x]
        for k in range(5):
            value += tn.warp.shuffle_xor(value, 1 << k)
        a[tn.global_idx.x] = value

    a = sample(tn.i64, 192)
    expected = a.reshape(6, 32).sum(axis=1).repeat(32)
    total[2, 96](a)
    assert_same(a, expected)


@tn.kernel
def vote(values, staying, out):
    t = tn.thread_idx.x
    if not staying[t]:
        return
    value = values[t]
    out[t, 0] = tn.warp.ballot(value)
    out[t, 1] = tn.warp.any(value > 1)
    out[t, 2] = tn.warp.all(value < 2)
    out[t, 3] = tn.warp.all(value >= 0)
    out[t, 4] = tn.warp.match(value)


@pytest.mark.parametrize("threads", [1, 20, 32, 45, 96])
@pytest.mark.parametrize("leaving", ["none", "every third", "the upper half"])
def test_votes_count_the_lanes_that_exist_and_have_not_returned(threads, leaving):
    t = np.arange(threads)
    staying = {"none": t >= 0, "every third": t % 3 != 1, "the upper half": t <= threads // 2}[
        leaving
    ]
    values = np.where(t < 32, (t * t + 1) % 7 % 3, t % 2)
    out, expected = np.full((threads, 5), -1), np.full((threads, 5), -1)
    vote[1, threads](values, staying, out)
    for i in t[staying]:
        peers = t[staying & (t // 32 == i // 32)]
        seen, lanes = values[peers], peers % 32
        expected[i] = (
            bits(lanes[seen != 0]),
            any(seen > 1),
            all(seen < 2),
            1,
            bits(lanes[seen == values[i]]),
        )
    assert_same(out, expected)


def test_shuffles_in_a_partial_warp():
    @tn.kernel
    def rotate(out):
        t, n = tn.thread_idx.x, len(out)
        if t >= n:
            return
        out[t] = tn.warp.shuffle(t * 10, (t + 1) % n)

    for threads in (20, 32):
        out = np.zeros(20, tn.i64)
        rotate[1, threads](out)
        assert_same(out, np.roll(np.arange(20) * 10, -1))


def test_lanes_meet_again_after_diverging():
    @tn.kernel
    def gather(work, out):
        lane = tn.warp.lane()
        total = 0
        for k in range(lane):
            total += work[k]
        if lane % 2:
            total = -total
        out[lane, 0] = tn.warp.shuffle(total, 31 - lane)
        out[lane, 1] = tn.warp.ballot(True)

    out = np.zeros((32, 2), tn.i64)
    gather[1, 32](np.ones(32, tn.i64), out)
    assert_same(out[:, 0], np.where(LANES % 2, -LANES, LANES)[::-1])
    assert_same(out[:, 1], [2**32 - 1] * 32)


def test_explicit_masks():
    @tn.kernel
    def halves(out):
        lane = tn.warp.lane()
        thirds = tn.warp.ballot(lane % 3 == 0)
        if lane < 16:
            out[0, lane] = tn.warp.shuffle_xor(lane, 3, mask=0xFFFF)
            out[1, lane] = tn.warp.all(lane < 16, mask=0xFFFF)
        else:
            out[0, lane] = tn.warp.shuffle(lane, 31, mask=0xFFFF0000)
            out[1, lane] = tn.warp.any(lane < 16, mask=0xFFFF0000)
        if lane % 3 == 0:
            tn.warp.sync(thirds)
            out[2, lane] = tn.warp.ballot(lane > 10, thirds)

    out = np.zeros((3, 32), tn.i64)
    halves[1, 32](out)
    assert_same(out[0], np.where(LANES < 16, LANES ^ 3, 31))
    assert_same(out[1], LANES < 16)
    assert_same(out[2], np.where(LANES % 3, 0, bits(range(12, 32, 3))))


@pytest.mark.parametrize(
    "values",
    [
        np.array([0.0, -0.0, np.nan, 1.0], tn.f32),
        np.array([0.0, -0.0, np.nan, 1.0], tn.f64),
        np.array([0, 1, 2**32, 2**32 + 1], tn.i64),
        np.array([0, 1, -1, -128], tn.i8),
    ],
    ids=lambda values: values.dtype.name,
)
def test_match_compares_bits(values):
    @tn.kernel
    def match(values, out):
        out[tn.thread_idx.x] = tn.warp.match(values[tn.thread_idx.x % 4])

    out = np.zeros(32, tn.i64)
    match[1, 32](values, out)
    assert_same(out, 0x11111111 << LANES % 4)


def test_warp_sync_orders_shared_memory():
    @tn.kernel
    def rotate(out):
        s = tn.shared((2, 32), tn.i64)[tn.thread_idx.x // 32]
        lane, value = tn.warp.lane(), tn.thread_idx.x
        for _ in range(3):
            s[lane] = value
            tn.warp.sync()
            value = s[lane - 1]
            tn.warp.sync()
        out[tn.thread_idx.x] = value

    out = np.zeros(64, tn.i64)
    rotate[1, 64](out)
    assert_same(out.reshape(2, 32), np.roll(np.arange(64).reshape(2, 32), 3, axis=1))
