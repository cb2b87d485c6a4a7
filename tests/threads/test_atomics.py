"""Atomic operations, their orders and scopes, and fences."""

import itertools
import operator
import re

import numpy as np
import pytest
from harness import assert_refused, assert_same, edges, kernel_from, ptx_of, sample

import tenorite as tn

INTEGERS = [tn.i32, tn.u32, tn.i64, tn.u64]
ELEMENTS = [*INTEGERS, tn.f32, tn.f64]
ORDERS = ["relaxed", "acquire", "release", "acq_rel", "seq_cst"]
SCOPES = ["block", "device", "system"]

UPDATES = {
    "add": operator.add,
    "sub": operator.sub,
    "min": min,
    "max": max,
    "exchange": lambda old, value: value,
}
BITWISE = {"and_": operator.and_, "or_": operator.or_, "xor": operator.xor}


@pytest.mark.parametrize("space", ["global", "shared"])
@pytest.mark.parametrize("dtype", ELEMENTS)
def test_each_operation_on_edge_values(device, dtype, space):
    updates = UPDATES | BITWISE if dtype in INTEGERS else UPDATES
    target = "s, tn.thread_idx.x" if space == "shared" else "cells, ({k}, i)"
    lines = ["i = tn.global_idx.x", "s = tn.shared(BLOCK, cells.dtype)"]
    for k, name in enumerate(updates):
        call = f"olds[{k}, i] = tn.atomic.{name}({target.format(k=k)}, values[i])"
        staged = [
            f"s[tn.thread_idx.x] = cells[{k}, i]",
            call,
            f"cells[{k}, i] = s[tn.thread_idx.x]",
        ]
        lines += staged if space == "shared" else [call]
    domain = edges(dtype)
    starts, values = np.array(list(itertools.product(domain, domain))).T.copy()
    cells = np.tile(starts, (len(updates), 1))
    olds = np.zeros_like(cells)
    kernel = kernel_from(["cells", "values", "olds"], "\n".join(lines), f"BLOCK = {len(domain)}")
    kernel[len(domain), len(domain)](cells, values, olds)
    for function, new, old in zip(updates.values(), cells, olds, strict=True):
        assert_same(old, starts)
        with np.errstate(all="ignore"):
            assert_same(new, [*map(function, starts, values)])


@pytest.mark.parametrize("dtype", ELEMENTS)
def test_compare_exchange_load_and_store(device, dtype):
    @tn.kernel
    def swap(cells, guesses, seen, copies):
        i = tn.global_idx.x
        if i < len(cells):
            seen[i] = tn.atomic.compare_exchange(cells, i, guesses[i], 42)
            tn.atomic.store(copies, i, tn.atomic.load(cells, i))

    starts, guesses = np.array(list(itertools.product(edges(dtype), repeat=2))).T.copy()
    cells, seen, copies = starts.copy(), np.zeros_like(starts), np.zeros_like(starts)
    swap.over(len(cells))(cells, guesses, seen, copies)
    as_bits = f"u{starts.itemsize}"
    assert_same(seen, starts)
    assert_same(cells, np.where(starts.view(as_bits) == guesses.view(as_bits), dtype(42), starts))
    assert_same(copies, cells)


@pytest.mark.parametrize("dtype", ELEMENTS)
def test_contended_updates_lose_nothing(device, dtype):
    @tn.kernel
    def contend(values, cells, tickets, replaced):
        i = tn.global_idx.x
        tickets[i] = tn.atomic.add(cells, 0, 1)
        tn.atomic.sub(cells, 1, 2)
        tn.atomic.min(cells, 2, values[i])
        tn.atomic.max(cells, 3, values[i])
        replaced[i] = tn.atomic.exchange(cells, 4, i + 1)

    values, cells = sample(dtype, 512), np.array([0, 2000, 0, 0, 0], dtype)
    cells[2:4] = values[0]
    tickets, replaced = np.zeros(512, dtype), np.zeros(512, dtype)
    contend[4, 128](values, cells, tickets, replaced)
    assert cells[:4].tolist() == [512, 976, values.min(), values.max()]
    assert_same(np.sort(tickets), np.arange(512))
    assert_same(np.sort([*replaced, cells[4]]), np.arange(513))


def test_negative_indices(device):
    @tn.kernel
    def count(a, m, index):
        tn.atomic.add(a, -1, 1)
        tn.atomic.add(a, index, 2)
        tn.atomic.add(m, (-1, index), 1)
        tn.atomic.add(m[0], -1, 3)

    a, m = np.zeros(4, tn.i32), np.zeros((3, 2), tn.i32).T
    count[1, 32](a, m, -3)
    assert_same(a, [0, 64, 0, 32])
    assert_same(m, [[0, 0, 96], [32, 0, 0]])


def test_zero_dimensions_and_conversion_of_the_value(device):
    @tn.kernel
    def count(total, mean):
        tn.atomic.add(total, (), tn.thread_idx.x % 2 == 0)
        tn.atomic.add(mean, (), tn.thread_idx.x / 32)

    total, mean = np.zeros((), tn.u32), np.zeros((), tn.f32)
    count[1, 32](total, mean)
    assert (total, mean) == (16, 15.5)


def test_a_histogram_through_shared_memory(device):
    @tn.kernel
    def histogram(data, counts):
        bins = tn.shared(256, tn.u32)
        t = tn.thread_idx.x
        bins[t] = 0
        tn.barrier()
        for i in range(tn.global_idx.x, len(data), tn.global_dim.x):
            tn.atomic.add(bins, data[i], 1, scope="block")
        tn.barrier()
        tn.atomic.add(counts, t, bins[t])

    data, counts = sample(tn.u8, 5000), np.zeros(256, tn.u64)
    histogram[3, 256](data, counts)
    assert_same(counts, np.bincount(data, minlength=256))


def test_an_array_selected_at_run_time(device):
    @tn.kernel
    def count(out):
        s = tn.shared(1, tn.i32)
        t = tn.thread_idx.x
        if t == 0:
            s[0] = 0
        tn.barrier()
        tn.atomic.add(s if t % 4 else out, 0, 1)
        tn.barrier()
        if t == 0:
            out[1] = s[0]

    out = np.zeros(2, tn.i32)
    count[1, 64](out)
    assert_same(out, [16, 48])


@pytest.mark.parametrize("scope", SCOPES)
@pytest.mark.parametrize("dtype", [tn.i32, tn.f64])
def test_every_order(device, dtype, scope):
    lines = ["i = tn.thread_idx.x"]
    for order in ORDERS:
        options = f"order={order!r}, scope={scope!r}"
        old = f"tn.atomic.exchange(slots, i, 99, {options})"
        lines += [
            f"tn.atomic.add(totals, 0, 1, {options})",
            f"tn.atomic.max(totals, 1, i, {options})",
            f"tn.atomic.compare_exchange(slots, i, {old}, 0, {options})",
        ]
    for read, write in (("relaxed", "relaxed"), ("acquire", "release"), ("seq_cst", "seq_cst")):
        value = f"tn.atomic.load(steps, i, {read!r}, {scope!r}) + i"
        lines += [
            f"tn.atomic.store(steps, i, {value}, {write!r}, {scope!r})",
            f"tn.fence({scope!r})",
        ]
    totals, slots, steps = np.zeros(2, dtype), np.ones(64, dtype), np.zeros(64, dtype)
    kernel_from(["totals", "slots", "steps"], "\n".join(lines))[1, 64](totals, slots, steps)
    assert_same(totals, [5 * 64, 63])
    assert_same(slots, [99] * 64)  # 99, 0, 99, 0, 99: the comparison succeeds in every other round
    assert_same(steps, 3 * np.arange(64))


def test_a_compare_exchange_loop(device):
    @tn.kernel
    def multiply(cell):
        seen = tn.atomic.load(cell, 0)
        while (current := tn.atomic.compare_exchange(cell, 0, seen, seen * 3)) != seen:
            seen = current

    cell = np.ones(1, tn.u64)
    multiply[2, 48](cell)
    assert cell[0] == 3**96 % 2**64


def test_a_lock_guards_plain_accesses(device):
    @tn.kernel
    def count(lock, total):
        while tn.atomic.compare_exchange(lock, 0, 0, 1, order="acquire") != 0:
            pass
        total[0] += tn.global_idx.x
        tn.atomic.store(lock, 0, 0, order="release")

    total = np.zeros(1, tn.i64)
    count[2, 64](np.zeros(1, tn.i32), total)
    assert total[0] == sum(range(128))


def test_release_and_acquire_pass_a_message(device):
    @tn.kernel
    def relay(flag, message, out):
        t = tn.thread_idx.x
        if t == 63:
            message[0] = 42
            tn.atomic.store(flag, 0, 1, order="release", scope="block")
        while not tn.atomic.load(flag, 0, order="acquire", scope="block"):
            pass
        out[t] = message[0]

    out = np.zeros(64, tn.i32)
    relay[1, 64](np.zeros(1, tn.i32), np.zeros(1, tn.i32), out)
    assert_same(out, [42] * 64)


def test_fences_let_the_last_block_see_the_others(device):
    @tn.kernel
    def total(parts, finished, out):
        parts[tn.block_idx.x] = tn.block_idx.x + 1
        tn.fence()
        if tn.atomic.add(finished, 0, 1) == tn.grid_dim.x - 1:
            tn.fence()
            for part in parts:
                out[0] += part

    out = np.zeros(1, tn.i64)
    total[100, 1](np.zeros(100, tn.i64), np.zeros(1, tn.u32), out)
    assert out[0] == 5050


@pytest.mark.parametrize(
    ("scope", "suffix"), [("block", "cta"), ("device", "gpu"), ("system", "sys")]
)
def test_order_and_scope_reach_the_ptx(scope, suffix):
    body = (
        f"tn.atomic.store(a, 0, tn.atomic.load(a, 1, 'acquire', {scope!r}), 'release', {scope!r})"
    )
    ptx = ptx_of(body, a=np.zeros(2, tn.i32))
    assert re.search(rf"ld\.acquire\.{suffix}", ptx)
    assert re.search(rf"st\.release\.{suffix}", ptx)


@pytest.mark.parametrize(
    "body",
    [
        "tn.atomic.add(a, 0, 1, order='strict')",
        "tn.atomic.add(a, 0, 1, scope='warp')",
        "tn.atomic.load(a, 0, order='release')",
        "tn.atomic.store(a, 0, 1, order='acquire')",
        "tn.atomic.add(a[0], 0, 1)",
        "tn.atomic.add(a, (0, 0), 1)",
        "tn.atomic.xor(x, 0, 1)",
        "tn.fence('warp')",
    ],
)
def test_refused_uses(body):
    assert_refused(body, a=np.zeros(1, tn.i32), x=np.zeros(1, tn.f32))


def updates_in(kernel, *args):
    """Return the atomic instructions in a kernel's PTX, as pairs such as ("red", "add")."""
    return re.findall(r"\b(atom|red)\.\S*\.(add|exch|max|xor)", tn.compile(kernel, args).ptx)


def test_no_thread_waits_for_an_unused_atomic(device):
    @tn.kernel(checks=False)
    def count(a, out):
        tn.atomic.add(a, 0, 2)
        tn.atomic.exchange(a, 1, 3)
        out[0] = tn.atomic.max(a, 2, 4)
        tn.atomic.xor(a, 3, 7, order="release")

    count[1, 1](a := np.ones(4, np.int32), out := np.zeros(1))
    assert [*a, *out] == [3, 3, 4, 6, 1]
    expected = [("red", "add"), ("atom", "exch"), ("atom", "max"), ("red", "xor")]
    assert updates_in(count, a, out) == expected


def test_an_unused_atomic_before_a_barrier_alone_is_a_reduction():
    def add_if(a, wanted):
        return tn.f64(tn.atomic.add(a, 0, 2)) if wanted else 0.0

    @tn.kernel
    def count(a):
        add_if(a, len(a) > 1)
        tn.barrier()

    assert updates_in(count, np.ones(4, np.int32)) == [("red", "add")]


ACQUIRES = {
    "fence": lambda a: tn.fence(),
    "acquire": lambda a: tn.atomic.load(a, 0, order="acquire"),
    "seq_cst": lambda a: tn.atomic.store(a, 1, 0, order="seq_cst"),
    "inline PTX": lambda a: tn.asm("fence.acq_rel.gpu;", None),
    "grid barrier": lambda a: tn.grid_barrier(),
}


@pytest.mark.parametrize("acquire", ACQUIRES.values(), ids=ACQUIRES)
def test_an_atomic_that_may_begin_an_acquire_pattern_is_no_reduction(acquire):
    @tn.kernel(checks=False)
    def k(a):
        for _ in range(len(a)):
            if a[2]:
                acquire(a)
            tn.atomic.xor(a, 0, 1)  # the next trip may acquire
        tn.atomic.max(a, 0, 1)

    updates = set(updates_in(k, np.ones(4, np.int32))) - {("atom", "add")}
    assert updates == {("atom", "xor"), ("red", "max")}


def test_another_thread_may_complete_an_acquire_pattern_after_a_barrier():
    @tn.kernel(checks=False)
    def k(a):
        if tn.thread_idx.x < 32:
            tn.atomic.add(a, 0, 1)
            tn.block.arrive(1, 64)
        else:
            tn.block.sync(1, 64)
            tn.fence()

    assert updates_in(k, np.ones(4, np.int32)) == [("atom", "add")]


def test_an_atomic_add_keeps_subnormal_numbers(device):
    @tn.kernel
    def add(totals, values, olds):
        i = tn.thread_idx.x % len(totals)
        olds[tn.thread_idx.x] = tn.atomic.add(totals, i, values[i])
        tn.barrier()
        tn.atomic.sub(totals, i, -values[i])

    tiny = float(np.finfo(tn.f32).smallest_subnormal)
    start = np.array([0, 7 * tiny, -(2.0**-120) - 2.0**-140, 1], tn.f32)
    values = np.array([tiny, 0, 2.0**-125, 2], tn.f32)
    add[1, 64](totals := start.copy(), values, olds := np.zeros(64, tn.f32))
    assert totals.tolist() == [32 * tiny, 7 * tiny, -(2.0**-140), 65]
    assert sorted(olds[::4]) == [count * tiny for count in range(16)]
