"""Products that use a tile and its transpose, as the gradients of a product do."""

import numpy as np
import pytest
from tile_agreement import UNITS, assert_agrees
from tile_oracle import numbers

import tenorite as tn


def both_ways(a, b, kept, added):
    own = a[tn.span(tn.block_idx.x, 64)].copy()
    total = np.zeros_like(own, np.float32)
    for rows in tn.spans(len(b), 64):
        signs = np.sign(own @ b[rows].T).astype(a.dtype)
        total += signs @ b[rows]
        tn.atomic.add(added, rows, signs.T @ own)
    kept[tn.span(tn.block_idx.x, 64)] = total


def arguments():
    a, b = numbers((100, 40), np.float16), numbers((150, 40), np.float16, seed=1)
    return a, b, np.zeros(a.shape, np.float32), np.ones(b.shape, np.float32)


@pytest.mark.parametrize("unit", UNITS)
@pytest.mark.usually(unit=["mma"])
def test_a_box_and_its_transpose_give_numpys_result(device, unit):
    assert_agrees(both_ways, *arguments(), blocks=(2,), max_sm=UNITS[unit])


def test_they_share_a_buffer_and_the_sums_are_added_as_tiles():
    text = tn.compile(tn.tile_kernel(both_ways), arguments(), arch="sm_90a").stages["tile-layout"]
    assert (text.count("tile.copy"), text.count("tile.put")) == (2, 1)
    assert "transposed = [1]" in text and "adds = true" in text and "mir.atomic" not in text


def test_an_addition_whose_old_values_are_used_gives_them(device):
    def exchange(totals, x):
        x[:] = tn.atomic.add(totals, slice(None), x)

    assert_agrees(exchange, numbers(50, np.float32), numbers(50, np.float32, seed=1))
