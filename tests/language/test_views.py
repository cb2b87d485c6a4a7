"""Slices, transposes, reshapes and other views of an array."""

import itertools

import numpy as np
import pytest
from expectations import kernel_error, refused
from harness import assert_runs_as_python, assert_same, marked_line

import tenorite as tn

BOUNDS = (-(2**63), -99, -8, -7, -6, -2, -1, 0, 1, 3, 6, 7, 8, 2**32, 2**63 - 1)
STEPS = (1, 2, 3, 7, 2**62, -1, -2, -3, -99)


def record(view, out):
    out[0] = len(view)
    for k, x in enumerate(view):
        out[1 + k] = x


def every_form(a, i, j, step, out):
    views = a[i:j:step], a[i::step], a[:j:step], a[::step], a[i:j], a[i:], a[:j], a[i:j:-1]
    for k, view in enumerate((*views, a[i:j:2], a[::-1][i:j][::step], a[None:j:None])):
        record(view, out[k])


def test_slices_with_run_time_bounds(device):
    @tn.kernel
    def cut(a, cases, out):
        t = tn.global_idx.x
        if t < len(cases):
            every_form(a, cases[t, 0], cases[t, 1], cases[t, 2], out[t])

    cases = np.array(list(itertools.product(BOUNDS, BOUNDS, STEPS)))
    for a in (np.arange(10, 17), np.arange(21)[::-3], np.arange(0)):
        out, expected = np.full((2, len(cases), 11, 8), -1)
        for case, row in zip(cases, expected, strict=True):
            every_form(a, *case, row)
        cut.over(len(cases))(a, cases, out)
        assert_same(out, expected)


def test_constant_and_sized_bounds(device):
    def cut(a, small, large, out):
        views = a[:], a[2:], a[:-2], a[-3:-1], a[5:2], a[2:99], a[-99:2], a[::-1], a[5:0:-2]
        sized = a[small[0] :], a[: small[1]], a[: large[0]], a[large[0] :: -1], a[:: large[1]]
        for k, view in enumerate((*views, *sized, a[-1:-99:-3], a[0:-1:-1], a[: 2**40])):
            record(view, out[k])

    small, large = np.array([-2, 127], tn.i8), np.array([2**64 - 1, 3], tn.u64)
    assert_runs_as_python(cut, np.arange(10, 17), small, large, np.full((17, 8), -1))


def record_matrix(m, out):
    out[0], out[1], out[2] = m.shape[0], m.shape[1], m.size
    for i, row in enumerate(m):
        for j in range(len(row)):
            out[3 + i * m.shape[1] + j] = m[i, j] + 1000 * row[j]


@pytest.mark.parametrize("order", "CF")
def test_several_axes(device, order):
    def cut(t, n, out):
        m = t[1]
        views = m[1:n, ::-2], m[n:], m.T, m.T[1:].T, t[:, n], t[..., -n], t[0, ...], t[:, 1:, 0]
        for k, view in enumerate((*views, t.T[n], t[::-1, -1, n::-1], t[1, ..., :n], m[...])):
            record_matrix(view, out[k])
        for k, view in enumerate((m[:, n], m[-1, 1:], m[::-1, -n], t[1, ..., 2], m[:, :n][2])):
            record(view, out[-1 - k])

    t = np.arange(40).reshape(2, 4, 5).copy(order)
    assert_runs_as_python(cut, t, 3, np.full((17, 23), -1))


def test_reshape(device):
    def fold(a, m, n, out):
        views = a.reshape(n, 4), a.reshape((4, n)), a.reshape(-1, 2), a[::-2].reshape(n, -1)
        for k, view in enumerate(
            (*views, m.reshape(2, 6), m.reshape(2, n, 2)[1], a.reshape(m.shape))
        ):
            record_matrix(view, out[k])
        record(m.reshape(-1), out[-1])
        record(m[1].reshape(2, 2)[:, 1], out[-2])
        a.reshape(n, 4)[2, 1] = m.reshape(12)[7] = -5

    m = np.arange(100, 112).reshape(3, 4)
    assert_runs_as_python(fold, np.arange(12), m, 3, np.full((9, 15), -1))


def test_reshaping_to_a_wrong_size_is_a_value_error(device):
    @tn.kernel
    def fold(a, rows, columns):
        a.reshape(rows, columns)[0, 0] = 1  # here

    for shape in ((5, 2), (4, 4), (5, -1), (0, -1), (-3, -4), (2**62 + 3, 4)):
        error = kernel_error(ValueError, fold[1, 1], np.zeros(12), *shape)
        assert error.location.line == marked_line(fold)


def test_writes_through_views(device):
    def write(a, m, n):
        a[n:][::2][1] = -1
        m[:, n][-1] += 100
        m.T[0, 1] = a[::-1][n]
        rest = a
        while len(rest) > 2:
            rest[0] += len(rest)
            rest = rest[3:]
        (m[0] if n % 2 else m[:, 0])[2] = -2

    assert_runs_as_python(write, np.arange(10), np.arange(16).reshape(4, 4), 2)


def test_atomics_and_vectors_through_views(device):
    @tn.kernel
    def write(a, m):
        tn.atomic.add(m[::-1, 1], 0, 1)
        if tn.thread_idx.x == 0:
            tn.store(a[9:], 0, tn.load(a[1:], 0, 4) + tn.load(a[6::-2], 0, 4) * 10)

    a, m = np.arange(16, dtype=tn.f32), np.zeros((2, 2), tn.i32)
    write[1, 32](a, m)
    assert_same(a[8:14], [8, 61, 42, 23, 4, 13])
    assert_same(m, [[0, 0], [0, 32]])


def test_a_view_is_checked_against_its_own_bounds(device):
    @tn.kernel
    def read(a, step, i):
        view = a[2:5:step]  # sliced
        a[0] = view[i]  # here

    for step, i in ((1, 3), (1, -4), (2, 2), (-1, 0)):
        error = kernel_error(IndexError, read[1, 1], np.zeros(9), step, i)
        assert error.location.line == marked_line(read)
        assert f"({len(range(2, 5, step))},)" in error.message
    error = kernel_error(ValueError, read[1, 1], np.zeros(9), 0, 0)
    assert error.location.line == marked_line(read, "# sliced")
    assert "zero" in error.message


def test_assigning_numbers_and_tuples_to_slices(device):
    def fill(a, m, n):
        a[n:-n] = 7
        a[::-4] = a[1] + 0.5
        a[n : n + 3] = (1, n, 2.5)
        a[:2] = a[1], a[0]
        a[5:2] = 99
        m[1:, ::2] = -1
        m[:, n] = (10, 20, 30)

    assert_runs_as_python(fill, np.arange(10.0), np.zeros((3, 4), tn.i32), 3)


def test_copying_between_memory_spaces(device):
    @tn.kernel
    def relay(a, out):
        t = tn.thread_idx.x
        private, tile = tn.local(4, tn.f32), tn.shared((8, 4), tn.f64)
        private[:] = a[4 * t : 4 * t + 4]
        tile[t, ::-1] = private
        tn.barrier()
        out[:, t] = tile[7 - t, :]

    a, out = np.arange(32, dtype=tn.i32), np.zeros((4, 8))
    relay[1, 8](a, out)
    assert_same(out, a[::-1].reshape(8, 4).T)


def test_assigning_a_wrong_length_is_a_value_error(device):
    @tn.kernel
    def fill(a, i, n):
        tile = tn.local(4, tn.f64)
        tile[:] = a[i : i + 4]  # copied
        a[:n] = tile[0], tile[1]  # here

    for i, n, mark in ((6, 2, "# copied"), (0, 3, "# here")):
        error = kernel_error(ValueError, fill[1, 1], np.zeros(8), i, n)
        assert error.location.line == marked_line(fill, mark)


def test_an_overlapping_copy_gives_numpys_result(device):
    def slide(a):
        a[1:] = a[:-1]

    assert_runs_as_python(slide, np.arange(6))


@refused("integer")
def test_a_float_is_no_bound(a):
    a[0] = len(a[: a[1]])  # here


@refused("rank 2 cannot take 3 indices")
def test_too_many_slices(m):
    m[0, 0] = len(m[:, :, :])  # here
