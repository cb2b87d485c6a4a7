"""Warp operations: lanes, shuffles, votes, masks and `tn.warp.sync`."""

import numpy as np
import pytest
from harness import ELEMENTS, assert_same, sample

import tenorite as tn

pytestmark = pytest.mark.usefixtures("device")


LANES = np.arange(32)


def lane_mask(lanes):
    return sum(1 << int(lane) for lane in lanes)


def test_lanes_number_the_threads_of_a_block_with_x_fastest():
    @tn.kernel
    def lanes(out):
        out[tn.thread_idx.z, tn.thread_idx.y, tn.thread_idx.x] = tn.warp.lane()

    out = np.zeros((2, 7, 5), tn.i64)
    lanes[1, (5, 7, 2)](out)
    assert_same(out.ravel(), np.arange(70) % 32)


@pytest.mark.parametrize("dtype", ELEMENTS)
def test_shuffles(dtype):
    @tn.kernel
    def shuffles(a, d, out):
        w, lane = tn.thread_idx.x // 32, tn.warp.lane()
        value = a[w, lane]
        out[0, w, lane] = tn.warp.shuffle(value, 5)
        out[1, w, lane] = tn.warp.shuffle(value, lane * 7 - d)
        out[2, w, lane] = tn.warp.shuffle_up(value, d)
        out[3, w, lane] = tn.warp.shuffle_down(value, d)
        out[4, w, lane] = tn.warp.shuffle_xor(value, d)

    a = sample(dtype, (2, 32))
    for d in (0, 1, 5, 31, 32, 33):
        out = np.zeros((5, 2, 32), dtype)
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
            lane_mask(lanes[seen != 0]),
            any(seen > 1),
            all(seen < 2),
            1,
            lane_mask(lanes[seen == values[i]]),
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
    assert_same(out[2], np.where(LANES % 3, 0, lane_mask(range(12, 32, 3))))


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
