"""What attention needs of the tile compiler: loads through a table, heads of any size, and caps."""

import math

import numpy as np
import pytest

import tenorite as tn

rng = np.random.default_rng(0)


@tn.tile_kernel
def sum_of_products(a, b, table, out):
    total = np.zeros_like(out[:64], np.float32)
    for step in range(len(table)):
        total += a[:64] @ b[table[step]]
    out[:64] = total


def operands(depth, columns, table):
    a, b = (rng.integers(-3, 4, x).astype(tn.f16) for x in [(64, depth), (5, depth, columns)])
    return a, b, np.array(table, np.int32), np.zeros((64, columns), np.float32)


@pytest.mark.parametrize(("arch", "means"), [("sm_90a", "TMA"), ("sm_80", "cp.async")])
def test_a_load_through_a_table_is_pipelined(arch, means):
    remarks = tn.compile(sum_of_products, operands(72, 40, [0]), arch=arch).remarks
    assert any(f"pipelined by {means}" in remark for remark in remarks)


@pytest.mark.parametrize("table", [[], [3], [4, 0, -1, 2, 2, 1]])
def test_a_table_is_read_only_within_its_length(device, table):
    a, b, table, out = operands(72, 40, table)
    sum_of_products.over(1)(a, b, table, out)
    assert (out == a.astype(float) @ b[table].astype(float).sum(axis=0)).all()


def test_a_bad_entry_of_a_table_raises(sim):
    with pytest.raises(IndexError, match="index 5 is out of bounds"):
        sum_of_products.over(1)(*operands(72, 40, [0, 1, 5]))


def test_a_product_stops_near_the_end_of_a_whole_axis():
    ptx = tn.compile(sum_of_products, operands(72, 40, [0]), arch="sm_90a").ptx
    assert (
        ptx.count("m64n48k16") == ptx.count("wgmma.mma_async") and ptx.count("m64n48k16") % 5 == 0
    )


@tn.tile_kernel(warps=1)
def cap(x, limit):
    x[:] = np.vectorize(lambda value: math.floor((value + 1) / limit) if value > -9 else 0)(x[:])
    x[:] = np.vectorize(lambda value: 3 * value / limit + value)(x[:])


def test_a_division_inside_a_function_is_still_exact(device):
    x, limit = np.arange(-10, 990, dtype=np.float32), np.float32(49)
    expected = np.where(x > -9, np.floor((x + 1) / limit), 0)
    cap.over(1)(x, limit)
    assert (x == 3 * expected / limit + expected).all()
