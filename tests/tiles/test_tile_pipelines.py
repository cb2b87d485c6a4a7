"""Loops whose copies run ahead of their trips give what they would give one trip at a time."""

import numpy as np
import pytest
from tile_agreement import assert_agrees, assert_kernel_agrees
from tile_oracle import numbers

import tenorite as tn

DEPTH = 168
"""This gives five whole trips and a short one, which is more than the stages of a ring."""


def operands(depth=DEPTH):
    a, b = numbers((64, depth), np.float16), numbers((depth, 32), np.float16, seed=1)
    return a, b, numbers((64, 32), seed=2)


def plain(a, b, c, n):
    total = c.copy()
    for inner in tn.spans(min(n * 32, a.shape[1]), 32):
        total += a[:, inner] @ b[inner]
    c[:] = total


def left_by_break(a, b, c, n):
    total = c.copy()
    for inner in tn.spans(a.shape[1], 32):
        total += a[:, inner] @ b[inner]
        if inner.start == n * 32:
            break
    c[:] = total - total.max(axis=0)


def left_by_return(a, b, c, n):
    total = c.copy()
    for inner in tn.spans(a.shape[1], 32):
        if inner.start == n * 32:
            c[:] = -total
            return
        total += a[:, inner] @ b[inner]
    c[:] = total


def with_a_product_on_the_way_out(a, b, c, n):
    total = c.copy()
    for inner in tn.spans(a.shape[1], 32):
        x, y = a[:, inner].copy(), b[inner].copy()
        if inner.start == n * 32:
            total = total.max(axis=0) - x @ y
            break
        total += x @ y
    c[:] = total


def with_continue(a, b, c, n):
    total = c.copy()
    for inner in tn.spans(a.shape[1], 32):
        x, y = a[:, inner].copy(), b[inner].copy()
        if inner.start == n * 32:
            continue
        total += x @ y
    c[:] = total


def with_a_product_in_a_branch(a, b, c, n):
    total = c.copy()
    for inner in tn.spans(a.shape[1], 32):
        x = a[:, inner].copy()
        if inner.start < n * 32:
            total += x @ b[inner]
        else:
            total -= x @ (b[inner] + b[inner])
    c[:] = total


def deciding_after_the_product(a, b, c, n):
    total, trip = c.copy(), 0
    while True:
        total += a[:, tn.span(trip, 32)] @ b[tn.span(trip, 32)]
        if trip >= n:
            break
        trip += 1
    c[:] = total


def deciding_after_the_count(a, b, c, n):
    total, trip = c.copy(), 0
    while True:
        total += a[:, tn.span(trip, 32)] @ b[tn.span(trip, 32)]
        trip += 1
        if trip >= n:
            break
    c[:] = total


def counted_first(a, b, c, n):
    total, trip = c.copy(), 0
    while trip < n:
        x, y = a[:, tn.span(trip, 32)].copy(), b[tn.span(trip, 32)].copy()
        trip += 1
        if trip != 2:
            total += x @ y
    c[:] = total


def backwards(a, b, c, n):
    total = c.copy()
    for trip in range(n, -1, -1):
        total = total * 2 + a[:, tn.span(trip, 32)] @ b[tn.span(trip, 32)]
    c[:] = total


def nested(a, b, c, n):
    total = c.copy()
    for stop in range(4):
        for inner in tn.spans(a.shape[1], 32, start=stop * 64):
            total += a[:, inner] @ b[inner]
            if inner.start == n * 32:
                break
        total -= total.max(axis=0)
    c[:] = total


def consecutive(a, b, c, n):
    total = c.copy()
    for inner in tn.spans(min(n * 32, a.shape[1]), 32):
        total += a[:, inner] @ b[inner]
    total -= total.max(axis=0)
    for inner in tn.spans(a.shape[1], 16):
        total += a[:, inner] @ b[inner]
    c[:] = total


def with_a_shared_operand(a, b, c, n):
    first, second = c.copy(), c.copy()
    for inner in tn.spans(min(n * 32, a.shape[1]), 32):
        first += a[:, inner] @ b[inner]
        second += a[:, inner] @ b[inner, :]
    c[:] = first + 2 * second


def with_the_total_in_use(a, b, c, n):
    total, peak = c.copy(), c.copy()
    for inner in tn.spans(min(n * 32, a.shape[1]), 32):
        peak = np.maximum(peak, total)
        total += a[:, inner] @ b[inner]
    c[:] = total + peak


def with_an_operand_in_other_use(a, b, c, n):
    total = c.copy()
    for inner in tn.spans(min(n * 32, a.shape[1]), 32):
        total += a[:, inner] @ b[inner] + b[inner].sum(axis=0)
    c[:] = total


def with_an_operand_from_the_last_trip(a, b, c, n):
    total, old = c.copy(), b[:32].copy()
    for trip in range(min(n, 5)):
        total += a[:, tn.span(trip, 32)] @ old
        old = b[tn.span(trip, 32)].copy()
    c[:] = total


def writing_the_next_operand(a, b, c, n):
    total = c.copy()
    for trip in range(min(n, 4)):
        total += a[:, tn.span(trip, 32)] @ b[tn.span(trip, 32)]
        b[tn.span(trip + 1, 32)] = a[:32, tn.span(trip, 32)]
    c[:] = total


LOOPS = [
    plain,
    left_by_break,
    left_by_return,
    with_a_product_on_the_way_out,
    with_continue,
    with_a_product_in_a_branch,
    deciding_after_the_product,
    deciding_after_the_count,
    counted_first,
    backwards,
    nested,
    consecutive,
    with_a_shared_operand,
    with_the_total_in_use,
    with_an_operand_in_other_use,
    with_an_operand_from_the_last_trip,
    writing_the_next_operand,
]


PIPELINES = {"producer": {}, "tma": {"producer": False}, "cp.async": {"max_sm": 80}}


@pytest.mark.usually(loop=[nested, deciding_after_the_product], pipeline=["producer"])
@pytest.mark.parametrize("pipeline", PIPELINES)
@pytest.mark.parametrize("loop", LOOPS, ids=lambda loop: loop.__name__)
def test_a_loop_of_any_form_and_length(device, loop, pipeline):
    kernel = tn.tile_kernel(**PIPELINES[pipeline])(loop)
    for trips in 0, 1, 2, 5, 9:
        assert_kernel_agrees(kernel, *operands(), trips)


@pytest.mark.usually(stages=[2], max_sm=[80])
@pytest.mark.parametrize("max_sm", [90, 80])
@pytest.mark.parametrize("stages", [*range(1, 9), 16])
def test_every_number_of_stages(device, stages, max_sm):
    kernel = tn.tile_kernel(max_sm=max_sm, stages=stages)(plain)
    for trips in 0, 1, stages, 20:
        assert_kernel_agrees(kernel, *operands(600), trips)


@pytest.mark.thorough
@pytest.mark.parametrize("stages", [2, 3])
@pytest.mark.parametrize("loop", [plain, consecutive], ids=lambda loop: loop.__name__)
def test_one_operand_by_tma_and_one_by_cp_async(device, loop, stages):
    assert_agrees(loop, *operands(170), 9, stages=stages)


@pytest.mark.thorough
def test_a_debug_build(device):
    assert_agrees(plain, *operands(), 9, debug=True)


def row_sums(x, out, stop):
    total = np.zeros_like(out)
    for part in tn.spans(stop, 64):
        total += x[:, part].sum(axis=1)
    out[:] = total


@pytest.mark.usually(max_sm=[90])
@pytest.mark.parametrize("max_sm", [90, 80])
def test_a_loop_with_no_product_is_pipelined_on_request(device, max_sm):
    x = numbers((5, 400))
    x[:, 300:] = np.nan
    assert_agrees(row_sums, x, np.zeros(5, np.float32), 300, stages=3, max_sm=max_sm)


def inside_a_larger_array(a, b, c, stop):
    total = np.zeros_like(c[:50])
    for inner in tn.spans(stop, 32, start=8):
        total += a[8:58, inner] @ b[inner, 8:32]
    c[:50] = total


@pytest.mark.usually(max_sm=[90])
@pytest.mark.parametrize("max_sm", [90, 80, 75])
def test_what_surrounds_a_slice_reaches_no_result(device, max_sm):
    a, b = np.full((64, 200), np.nan, np.float16), np.full((200, 48), np.inf, np.float16)
    a[8:58, 8:149], b[8:149, 8:32] = numbers((50, 141)), numbers((141, 24), seed=1)
    assert_agrees(inside_a_larger_array, a, b, np.zeros((64, 24), np.float32), 149, max_sm=max_sm)


def writing_another_argument(a, b, c, alias):
    total = c.copy()
    for trip in range(4):
        total += a[:, tn.span(trip, 32)] @ b[tn.span(trip, 32)]
        alias[tn.span(trip, 32)] = 1
    c[:] = total


@pytest.mark.thorough
def test_no_copy_passes_a_write_to_an_overlapping_argument(device):
    a, b, c = operands()
    kernel = tn.tile_kernel(writing_another_argument)
    assert_kernel_agrees(kernel, a, b, c, b[32:].copy())
    assert_kernel_agrees(kernel, a, b, c, b[32:])


def by_heads(a, b, c, n):
    total = c.copy()
    for head in range(n):
        total += a[head] @ b[head]
        if total.max() > 1e9 or head == 2 == n - 7:
            break
    c[:] = total


@pytest.mark.thorough
@pytest.mark.parametrize("max_sm", [90, 80])
def test_a_copy_does_not_run_ahead_of_its_index_check(sim, max_sm):
    a, b = numbers((3, 64, 32), np.float16), numbers((3, 32, 32), np.float16)
    kernel, c = tn.tile_kernel(max_sm=max_sm)(by_heads), numbers((64, 32))
    assert_kernel_agrees(kernel, a, b, c, 9)
    with pytest.raises(IndexError, match="index 3 is out of bounds"):
        kernel.over(1)(a, b, c, 4)


def raising(a, b, c, n):
    total = c.copy()
    for inner in tn.spans(a.shape[1], 32):
        total += a[:, inner] @ b[inner]
        if inner.start == n * 32:
            c[:] = np.sort(total, axis=0)
            raise ValueError("too far")
    c[:] = total


@pytest.mark.thorough
@pytest.mark.parametrize("max_sm", [90, 80])
def test_the_way_to_a_failure_keeps_clear_of_the_copies_in_flight(sim, max_sm):
    with pytest.raises(ValueError, match="too far"):
        tn.tile_kernel(max_sm=max_sm)(raising).over(1)(*operands(), 1)


def checked_in_the_loop(a, b, c, n):
    total = c.copy()
    for inner in tn.spans(a.shape[1], 32):
        assert inner.start != n
        total += a[:, inner] @ b[inner]
    c[:] = total


def checked_after_the_loop(a, b, c, n):
    total = c.copy()
    for inner in tn.spans(a.shape[1], 32):
        total += a[:, inner] @ b[inner]
    assert total.max() != n
    c[:] = total


@pytest.mark.thorough
def test_only_a_failure_that_would_leave_tma_running_traps():
    def fails_together(function):
        kernel = tn.tile_kernel(producer=False)(function)
        result = tn.compile(kernel, (*operands(), 1), arch="sm_90a")
        return "fails_together" in result.stages["tile-lowered"]

    assert fails_together(checked_after_the_loop) and not fails_together(checked_in_the_loop)
