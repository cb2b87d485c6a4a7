"""Kernels whose products and copies must not overlap as far as they at first seem able to."""

import numpy as np
import pytest
from tile_agreement import assert_agrees
from tile_oracle import numbers

pytestmark = pytest.mark.thorough


def halves(*shape, seed=0):
    return numbers(shape, np.float16, seed=seed)


def adds_computed_products(a, b, c):
    total = np.zeros_like(c, np.float32)
    for index in range(len(a)):
        total += a[index] @ b[index]
    signs = np.sign(total).astype(np.float16)
    total += signs @ (b[0] * 2)
    total += signs @ (b[1] * 3)
    c[:] = total * 2


def test_a_buffer_outlasts_a_product_that_runs_on_into_another(device):
    operands = halves(2, 64, 64), halves(2, 64, 64, seed=1)
    assert_agrees(adds_computed_products, *operands, np.zeros((64, 64), np.float32), warps=4)


def reuses_its_operand(a, b, c, skipped):
    for index in range(len(a)):
        if index != skipped:
            kept, total = a[index].copy(), np.zeros((128, 128), np.float32)
            for other in range(len(b)):
                total += kept @ b[other]
            c[index] = total + kept @ b[index]


def test_two_operands_of_one_product_have_a_ring_each(device):
    operands = halves(3, 128, 128), halves(3, 128, 128, seed=1)
    assert_agrees(reuses_its_operand, *operands, np.zeros((3, 128, 128), np.float32), 1, warps=4)
