"""Reductions and scans over a warp or a thread block."""

import itertools
import math
import operator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pytest
from expectations import refused
from harness import assert_same, sample

import tenorite as tn

BLOCKS = (1, 2, 5, 31, 32, 33, 64, 100, 1024, (8, 8), (5, 7), (3, 4, 9))


def linear_thread_index():
    t, size = tn.thread_idx, tn.block_dim
    return ((tn.block_idx.x * size.z + t.z) * size.y + t.y) * size.x + t.x


def collectives_kernel(op, load, save):
    """Return a kernel that gives each thread a reduction and a scan, over its warp and block."""

    @tn.kernel(max_registers=64)
    def collect(a, out):
        i = linear_thread_index()
        value = load(a[i])
        out[0, i] = save(tn.warp.reduce(value, op))
        out[1, i] = save(tn.warp.scan(value, op))
        out[2, i] = save(tn.block.reduce(value, op))
        out[3, i] = save(tn.block.scan(value, op))

    return collect


def reduce_and_scan(groups, op):
    scans = [list(itertools.accumulate(group, op)) for group in groups]
    return [scan[-1] for scan in scans for _ in scan], [x for scan in scans for x in scan]


def assert_collects(op, dtype, load=lambda x: x, save=lambda x: x):
    kernel = collectives_kernel(op, load, save)
    for block in BLOCKS:
        size = math.prod(np.atleast_1d(block))
        a = np.random.default_rng(size).integers(-100, 100, 2 * size).astype(dtype)
        out = np.zeros((4, len(a)), dtype)
        kernel[2, block](a, out)
        blocks = [list(map(load, part)) for part in a.reshape(2, size)]
        warps = [part[k : k + 32] for part in blocks for k in range(0, size, 32)]
        with np.errstate(over="ignore"):
            rows = [row for g in (warps, blocks) for row in reduce_and_scan(g, op)]
            assert_same(out, [list(map(save, row)) for row in rows])


@pytest.mark.parametrize(
    ("op", "dtype"),
    [
        (operator.add, tn.i32),
        (operator.add, tn.u8),
        (lambda p, q: p + q, tn.f64),
        (max, tn.f32),
        (min, tn.i64),
        (operator.xor, tn.u16),
        (lambda p, q: p or q, bool),
    ],
    ids=["add-i32", "add-u8", "lambda-f64", "max", "min", "xor", "or"],
)
def test_numbers_in_blocks_of_every_shape(device, op, dtype):
    assert_collects(op, dtype)


def test_missing_lanes_add_no_zero(device):
    assert_collects(max, tn.i32, load=lambda x: x - 1000)


def test_an_operation_that_does_not_commute(device):
    def then(f, g):
        return f[0] * g[0] % 10007, (f[1] * g[0] + g[1]) % 10007

    assert_collects(then, tn.i64, lambda x: (x + 200, x * x), lambda f: f[0] * 10007 + f[1])


class Best(NamedTuple):
    score: tn.f32
    tag: tn.i8


@dataclass(frozen=True)
class Span:
    first: int
    last: int
    count: int

    def __add__(self, other):
        return Span(self.first, other.last, self.count + other.count)


def test_the_first_of_equal_named_tuples_wins(device):
    assert_collects(
        lambda p, q: q if q.score > p.score else p,
        tn.i32,
        lambda x: Best(tn.f32(x // 50), tn.i8(x)),
        lambda best: best.tag,
    )


def test_a_dataclass_with_its_own_addition(device):
    assert_collects(
        operator.add,
        tn.i64,
        lambda x: Span(int(x), int(x), 1),
        lambda span: (span.count * 1000 + span.first) * 1000 + span.last,
    )


def test_booleans_add_up_to_a_count(device):
    @tn.kernel
    def count(out):
        t = tn.thread_idx.x
        out[0, t] = tn.block.reduce(t % 3 == 0, operator.add)
        out[1, t] = tn.warp.scan(1, operator.add)

    out = np.zeros((2, 70), tn.i64)
    count[1, 70](out)
    assert_same(out, [[24] * 70, np.arange(70) % 32 + 1])


def test_every_thread_gets_the_same_float(device):
    a, out = sample(tn.f32, 200), np.zeros((4, 200), tn.f32)
    collectives_kernel(operator.add, lambda x: x, lambda x: x)[1, 200](a, out)
    assert len(set(out[2])) == len(set(out[0, :32])) == len(set(out[0, 192:])) == 1
    np.testing.assert_allclose(out[3], np.cumsum(a, dtype=tn.f64), atol=1e-4)


def test_in_a_loop_with_a_closure(device):
    @tn.kernel
    def running(m, modulus):
        def add(p, q):
            return (p + q) % modulus

        t, carry = tn.thread_idx.x, 0
        for row in m:
            x = row[t]
            row[t] = add(carry, tn.block.scan(x, add))
            carry = add(carry, tn.block.reduce(x, add))

    m = sample(tn.u16, (7, 100)).astype(tn.i64)
    expected = np.cumsum(m).reshape(m.shape) % 1009
    running[1, 100](m, 1009)
    assert_same(m, expected)


def test_one_warp_reduces_while_the_others_do_not(device):
    @tn.kernel
    def second_warp(a):
        t = tn.thread_idx.x
        if t // 32 == 1:
            a[t] = tn.warp.reduce(a[t], operator.add)

    a = np.arange(96)
    second_warp[1, 96](a)
    assert_same(a, [*range(32), *[sum(range(32, 64))] * 32, *range(64, 96)])


@refused("too many positional")
def test_an_operation_must_take_two_values(a):
    a[0] = tn.block.reduce(a[1], lambda x: x)  # here


@refused("function of two values")
def test_an_operation_must_be_a_function(a):
    a[0] = tn.warp.scan(a[1], "sum")  # here


@pytest.mark.parametrize(("threads", "block"), [(5, 8), (32, 64)])
def test_a_thread_that_returns_before_a_reduction(sim, threads, block):
    @tn.kernel
    def k(a):
        if tn.thread_idx.x >= threads:
            return
        a[0] = tn.block.reduce(1, max)

    with pytest.raises(tn.BarrierError, match="neutral value"):
        k[1, block](np.zeros(1))
