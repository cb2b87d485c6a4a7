"""`tn.im2col`, by each way that the compiler has of reading windows."""

import numpy as np
import pytest

import tenorite as tn

WINDOW = (2, 3), (2, 1), ((1, 0), 2), (1, 2)
"""A size, a stride, a padding and a dilation."""


def unfolded(x):
    """Return the windows with the axes (window, tap row, tap column, channel)."""
    padded = np.pad(x, [(0, 0), (1, 0), (2, 2), (0, 0)])
    windows = np.lib.stride_tricks.sliding_window_view(padded, (2, 5), axis=(1, 2))
    return windows[:, ::2, :, :, :, ::2].transpose(0, 1, 2, 4, 5, 3).reshape(-1, 2, 3, x.shape[3])


@tn.tile_kernel
def gather(x, out, i, j):
    windows = tn.span(tn.block_idx.x, 16)
    out[windows] = tn.im2col(x, windows, (i, j), *WINDOW)


def convolve(x, w, out):
    windows = tn.span(tn.block_idx.x, 64)
    total = np.zeros((64, 16), np.float32)
    for tap in range(6):
        total += tn.im2col(x, windows, divmod(tap, 3), *WINDOW) @ w[tap]
    out[windows] = total[: len(out[windows])]


def images(*shape, dtype=np.float32):
    return np.random.default_rng(0).integers(-4, 5, shape).astype(dtype)


def test_padding_and_windows_past_the_last_are_zero(device):
    x, out = images(3, 5, 4, 3), np.ones((48, 3), np.float32)
    gather.over(3)(x, out, 0, 2)
    assert (out[:36] == unfolded(x)[:, 0, 2]).all() and not out[36:].any()


def test_the_python_device_gives_the_same():
    x, out = images(3, 5, 4, 3), np.ones((48, 3), np.float32)
    with tn.use_device("python"):
        gather.over(3)(x, out, 1, 0)
    assert (out[:36] == unfolded(x)[:, 1, 0]).all() and not out[36:].any()


@pytest.mark.parametrize(("max_sm", "instruction"), [(None, ".im2col"), (80, "cp.async.cg")])
def test_a_product_of_windows_is_pipelined(hopper, max_sm, instruction):
    x, w = images(4, 7, 5, 16, dtype=tn.f16), images(6, 16, 16, dtype=tn.f16)
    kernel, out = tn.tile_kernel(max_sm=max_sm)(convolve), np.zeros((80, 16), np.float32)
    kernel.over(2)(x, w, out)
    assert (out == unfolded(x).reshape(80, -1).astype(float) @ w.reshape(-1, 16)).all()
    assert instruction in tn.compile(kernel, (x, w, out), arch="sm_90a").ptx


def test_a_tap_outside_the_window_is_an_error(device):
    with pytest.raises(IndexError, match="the tap 3 is outside the window"):
        gather.over(3)(images(3, 5, 4, 3), np.ones((48, 3), np.float32), 0, 3)


def test_the_window_is_a_constant(sim):
    @tn.tile_kernel
    def kernel(x, out, size):
        out[:8] = tn.im2col(x, tn.span(0, 8), (0, 0), size)

    with pytest.raises(tn.CompileError, match="are constants"):
        kernel.over(1)(images(1, 4, 4, 2), np.zeros((8, 2), np.float32), 2)


def test_a_derivative_is_refused(sim):
    x, out = images(3, 5, 4, 3), np.ones((48, 3), np.float32)
    with pytest.raises(tn.CompileError, match="im2col"):
        gather.backward.over(3)(tn.Dual(x, x.copy()), tn.Dual(out, out.copy()), 0, 0)


@pytest.mark.thorough
def test_a_view_of_an_array_has_windows_of_its_own(device):
    @tn.tile_kernel
    def kernel(planes, out):
        for windows in tn.spans(len(out), 16):
            x = planes.transpose(0, 2, 3, 1)[1:, :, 1:, ::-1]
            out[windows] = tn.im2col(x, windows, (1, 1), *WINDOW)

    planes, out = images(3, 3, 5, 5), np.ones((24, 3), np.float32)
    kernel.over(1)(planes, out)
    assert (out == unfolded(planes.transpose(0, 2, 3, 1)[1:, :, 1:, ::-1])[:, 1, 1]).all()


def test_a_thread_kernel_is_told_that_it_needs_tiles():
    @tn.kernel
    def kernel(x):
        tn.im2col(x, slice(0, 8), (0, 0), 1)

    with pytest.raises(tn.CompileError, match="gives a tile, so it needs"):
        kernel[1, 1](images(1, 4, 4, 2))
