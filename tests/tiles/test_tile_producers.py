"""A producer warp, products that overlap, and stores by TMA do not change a kernel's results."""

import numpy as np
import pytest
from tile_agreement import assert_agrees, assert_kernel_agrees
from tile_oracle import numbers

import tenorite as tn


def halves(*shape, seed=0):
    return numbers(shape, np.float16, seed=seed)


def schedule_of(function, *arguments, **options):
    kernel = tn.tile_kernel(**options)(function)
    return tn.compile(kernel, arguments, arch="sm_90a").stages["tile-schedule"]


def persistent(a, b, c):
    across = tn.cdiv(c.shape[1], 64)
    for index in range(tn.block_idx.x, tn.cdiv(len(c), 64) * across, tn.grid_dim.x):
        rows, columns = tn.span(index // across, 64), tn.span(index % across, 64)
        total = np.zeros_like(c[rows, columns], np.float32)
        for inner in tn.spans(a.shape[1], 32):
            total += a[rows, inner] @ b[inner, columns]
        c[rows, columns] = total


RESULTS = {
    "f16": lambda: np.zeros((100, 136), np.float16),
    "f32": lambda: np.zeros((100, 136), np.float32),
    "misaligned": lambda: np.zeros((100, 134), np.float16),
}


@pytest.mark.usually(result=["f16"])
@pytest.mark.parametrize("result", RESULTS)
def test_a_block_that_takes_many_tiles(device, result):
    c = RESULTS[result]()
    b = halves(72, 136, seed=1)[:, : c.shape[1]]
    assert_agrees(persistent, halves(len(c), 72), b, c, blocks=(2,))


def transposed(a, b, c):
    persistent(a, b, c.T)


@pytest.mark.thorough
@pytest.mark.parametrize("dtype", [np.float16, np.float32])
def test_a_result_whose_columns_are_dense(device, dtype):
    c = np.zeros((136, 104), dtype)
    assert_agrees(transposed, halves(104, 72), halves(72, 136, seed=1), c, blocks=(2,))


def in_both_orders(a, b, c, d, stop):
    for trip in range(3):
        rows = slice(trip * 24, min(trip * 24 + 128, stop))
        product = a[rows] @ b[tn.span(trip, 32)]
        c.T[rows] = product
        d[rows] = product


@pytest.mark.thorough
@pytest.mark.parametrize("stop", [176, 136])
def test_warpgroups_and_warps_store_through_the_same_slots(device, stop):
    results = halves(128, 176), halves(176, 128)
    assert_agrees(in_both_orders, halves(176, 32), halves(96, 128), *results, stop, warps=8)


def listed(a, b, c, order, count):
    total = c.copy()
    for step in range(count):
        if order[step] >= 0:
            total += a[:, tn.span(order[step], 32)] @ b[tn.span(order[step], 32)]
    c[:] = total


def listed_arguments(count):
    order = np.array([3, -1, 0, 0, -1, -1, 4, 1, 2], np.int32)
    return halves(64, 160), halves(160, 32, seed=1), numbers((64, 32)), order, count


def test_copies_follow_a_list_and_skip_a_branch(hopper):
    kernel = tn.tile_kernel(stages=2)(listed)
    with pytest.raises(IndexError, match="index 9 is out of bounds"):
        kernel.over(1)(*listed_arguments(12))
    for count in 0, 2, 9:  # the failure has left the device usable
        assert_kernel_agrees(kernel, *listed_arguments(count))


def until_large(a, b, c):
    total = c.copy()
    for inner in tn.spans(a.shape[1], 32):
        total += a[:, inner] @ b[inner]
        if total.max() > 100:
            break
    c[:] = total


@pytest.mark.thorough
def test_a_producer_needs_branches_that_follow_from_numbers():
    arguments = listed_arguments(3)
    assert "tile.fork" in schedule_of(listed, *arguments)
    assert "tile.fork" not in schedule_of(listed, *arguments, producer=False)
    assert "tile.fork" not in schedule_of(until_large, *arguments[:3])


def chained(q, k, v, out, middle, stop):
    """Its loops have the form of attention's, with arithmetic that is exact."""
    for head in range(len(out)):
        total = np.zeros_like(out[head], np.float32)
        for keys in tn.spans(middle, 32):
            total = -total + (q[head] @ k[keys].T % 4).astype(v.dtype) @ v[keys]
        for keys in tn.spans(stop, 32, start=middle):
            scores = q[head] @ k[keys].T
            if keys.start != 64:
                scores = -scores
            total = total * 2 + np.sign(scores).astype(v.dtype) @ v[keys]
        out[head] = total


def chained_arguments(middle, stop):
    q, k, v = halves(2, 128, 32), halves(200, 32, seed=1), halves(200, 32, seed=2)
    return q, k, v, np.zeros((2, 128, 32), np.float32), middle, stop


@pytest.mark.usually(warps=[8])
@pytest.mark.parametrize("warps", [4, 8])
def test_a_product_that_is_put_off_for_a_trip(device, warps):
    kernel = tn.tile_kernel(warps=warps, stages=2)(chained)
    for ends in (0, 0), (32, 32), (0, 20), (96, 190):
        assert_kernel_agrees(kernel, *chained_arguments(*ends))


@pytest.mark.thorough
def test_products_are_put_off_and_loops_share_their_rings():
    text = schedule_of(chained, *chained_arguments(32, 64), warps=8)
    assert text.count("<{pending = 1}>") == 2 and text.count("= tile.ring ") == 3


def checked_before_the_loop(a, b, c, order, count):
    total = a[:, :32] @ b[:32]
    for step in range(count):
        total += a[:, :32] @ b[tn.span(step, 32)] * order[count]
    c[:] = total


@pytest.mark.thorough
def test_a_kept_operand_and_a_check_both_leave_a_loop(device):
    assert_agrees(checked_before_the_loop, *listed_arguments(5))


def both_ways(a, b, c, d):
    total = c.copy()
    for inner in tn.spans(a.shape[1], 64):
        total += a[:, inner] @ b[inner]
    c[:] = total
    turned = d.copy()
    for inner in tn.spans(a.shape[1], 64):
        turned += b[inner].T @ a[:, inner].T
    d[:] = turned


@pytest.mark.thorough
@pytest.mark.parametrize("producer", [True, False])
def test_loops_whose_buffers_differ_in_shape(device, producer):
    arrays = halves(64, 200), halves(200, 128, seed=1), numbers((64, 128)), numbers((128, 64))
    assert_agrees(both_ways, *arrays, stages=3, producer=producer)


def overwriting(a, b, c, step):
    for trip in range(4):
        rows = tn.span(start=trip * step, size=64)
        c[rows] = a[rows] @ b[tn.span(trip, 32)]


def read_back(a, b, c, step):
    for trip in range(4):
        c[:64] = a[:64] @ b[tn.span(trip, 32)]
        c[64:128] += c[step : step + 64].copy()


def adding(a, b, c, step):
    for trip in range(4):
        rows = tn.span(start=trip * step, size=64)
        tn.atomic.add(c, rows, a[rows] @ b[tn.span(trip, 32)])


@pytest.mark.usually(function=[overwriting, adding])
@pytest.mark.parametrize("function", [overwriting, read_back, adding], ids=lambda f: f.__name__)
def test_stores_take_effect_in_order(device, function):
    kernel = tn.tile_kernel(function)
    for step in 0, 24:
        arrays = halves(128, 32), halves(128, 32, seed=1), numbers((128, 32))
        assert_kernel_agrees(kernel, *arrays, step)


def in_pairs(a, b, c):
    pair, rank = divmod(tn.block_idx.x, 2)
    for index in range(pair, tn.cdiv(len(c), 128), tn.grid_dim.x // 2):
        rows = tn.span(2 * index + rank, 64)
        total = np.zeros_like(c[rows], np.float32)
        for inner in tn.spans(a.shape[1], 32):
            total += a[rows, inner] @ b[inner]
        c[rows] = total


def pair_arguments():
    return halves(300, 104), halves(104, 64, seed=1), numbers((300, 64))


def test_the_blocks_of_a_cluster_share_an_operand(device):
    assert_agrees(in_pairs, *pair_arguments(), blocks=(4,), cluster=2, stages=2)


@pytest.mark.thorough
def test_only_what_the_blocks_have_in_common_is_multicast():
    assert schedule_of(in_pairs, *pair_arguments(), cluster=2).count("multicasts = true") == 1
    assert "multicasts = true" not in schedule_of(persistent, *pair_arguments(), cluster=2)


def test_a_cluster_must_divide_the_grid():
    with pytest.raises(tn.LaunchError, match="cluster=2, which must divide"):
        tn.tile_kernel(cluster=2)(persistent).over(3)
