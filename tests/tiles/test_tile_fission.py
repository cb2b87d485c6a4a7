"""A read in `np.vectorize` that depends only on broadcast operands is made once for them."""

import numpy as np
import pytest

import tenorite as tn


@tn.tile_kernel(warps=4)
def scale_and_shift(x, scales, bias):
    def element(value, row, column):
        return value * scales[row] + bias[column]

    rows, columns = tn.span(tn.block_idx.x, 64), tn.span(0, 128)
    positions = np.arange(len(x))[rows][:, None], np.arange(x.shape[1])[columns]
    x[rows, columns] = np.vectorize(element)(x[rows, columns], *positions)


def arrays(rows, bias_length):
    return np.ones((rows, 100), tn.f32), *(np.arange(n, dtype=tn.f16) for n in (rows, bias_length))


def test_each_row_and_each_column_is_read_once(device):
    x, scales, bias = args = arrays(70, 100)
    scale_and_shift.over(2)(*args)
    assert (x == scales[:, None] + bias).all()
    assert tn.compile(scale_and_shift, args, arch="sm_80").ptx.count("ld.global.nc.b16") == 2


def test_its_index_is_still_checked(device):
    with pytest.raises(IndexError, match="index 99 is out of bounds for axis 0 of 'bias'"):
        scale_and_shift.over(2)(*arrays(70, 99))


def test_an_empty_tile_reads_nothing(device):
    scale_and_shift.over(1)(*arrays(0, 99))


@tn.tile_kernel(warps=4)
def add_residual(x, residual):
    rows, columns = tn.span(0, 32), tn.span(0, 32)
    positions = np.arange(len(x))[rows][:, None], np.arange(x.shape[1])[columns]
    x[rows, columns] = np.vectorize(lambda v, i, j: v + residual[~i, j])(
        x[rows, columns], *positions
    )


def test_a_read_of_each_element_is_checked_for_each_axis(device):
    x, residual = np.ones((20, 30), tn.f32), np.arange(600, dtype=tn.f32).reshape(20, 30)
    add_residual.over(1)(x, residual)
    assert (x == 1 + residual[::-1]).all()
    with pytest.raises(IndexError, match="index 29 is out of bounds for axis 1 of 'residual'"):
        add_residual.over(1)(x, residual[:, :29].copy())
