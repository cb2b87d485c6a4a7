"""Slices and other views, tables, dynamic shared memory, and contracts on arguments."""

import itertools

import numpy as np
import pytest
from expectations import kernel_error, refused
from harness import assert_runs_as_python, assert_same, kernel_from, marked_line, sample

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
        own, tile = tn.local(4, tn.f32), tn.shared((8, 4), tn.f64)
        own[:] = a[4 * t : 4 * t + 4]
        tile[t, ::-1] = own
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


def test_an_overlapping_copy_is_right_or_refused(device):
    def slide(a):
        a[1:] = a[:-1]  # here

    try:
        assert_runs_as_python(slide, np.arange(6))
    except tn.CompileError as error:
        assert error.location.line == marked_line(slide)


@refused("integer")
def test_a_float_is_no_bound(a):
    a[0] = len(a[: a[1]])  # here


@refused()
def test_too_many_slices(m):
    m[0, 0] = len(m[:, :, :])  # here


SQUARES = np.arange(10, dtype=tn.u8) ** 2
CUBE = sample(tn.f64, (3, 4, 5)).transpose(2, 0, 1)[::-1]
FLAGS = np.array([True, False, True])
WAVES = np.array([1 + 2j, -0.5j], tn.c64)
HALVES = np.array([0.1, -np.inf, np.nan], tn.f16)
LARGE = sample(tn.i64, 20_000)
PRIMES = tuple(n for n in range(2, 2000) if all(n % k for k in range(2, n)))


def test_tables_of_any_rank_and_type(device):
    def look_up(n, out):
        out[0], out[1], out[2] = SQUARES[n] * 20, SQUARES[-n], SQUARES[3]
        out[3], out[4], out[5] = CUBE[n, 1, -n], CUBE[1][2][n], CUBE[:, 0, n][-1]
        out[6], out[7], out[8] = FLAGS[n - 3], WAVES[n - 3].imag, HALVES[n - 3]
        for x in SQUARES[n::2]:
            out[9] += x
        out[10] = (SQUARES[:2] if n % 2 else SQUARES[5:])[1]

    assert_runs_as_python(look_up, 3, np.zeros(11))


def gather(indices, out):
    t = tn.thread_idx.x
    out[0, t] = LARGE[indices[t]]  # here
    out[1, t] = PRIMES[indices[t] % len(PRIMES)]


def test_large_tables_and_long_tuples(device):
    indices, out = np.array([0, 1, 302, 8191, 8192, 19_999, -1, -20_000]), np.zeros((2, 8), tn.i64)
    kernel = tn.kernel(gather)
    kernel[1, 8](indices, out)
    assert_same(out, [LARGE[indices], np.array(PRIMES)[indices % len(PRIMES)]])
    error = kernel_error(IndexError, kernel[1, 8], indices + 1, out)
    assert (error.location.line, error.thread) == (marked_line(gather), (5, 0, 0))


def test_tables_are_not_copied_for_each_thread():
    ptx = tn.compile(gather, (np.zeros(8, tn.i64), np.zeros((2, 8), tn.i64))).ptx
    assert ".local" not in ptx
    assert ptx.count("selp") < 20


def test_the_shape_of_a_table_is_a_constant_and_rebinding_recompiles(device, monkeypatch):
    @tn.kernel
    def total(out):
        scratch = tn.local((len(SQUARES), CUBE.shape[1]), SQUARES.dtype)
        out[0], out[1] = scratch.size, 0
        for k in tn.unroll(range(len(SQUARES))):
            out[1] += SQUARES[k]

    out = np.zeros(2)
    for table in (SQUARES, SQUARES[::-1] + 1, np.array([0.5, 2])):
        monkeypatch.setitem(globals(), "SQUARES", table)
        total[1, 1](out)
        assert_same(out, [3 * len(table), table.sum()])


@refused("read-only")
def test_a_table_cannot_be_written(n):
    SQUARES[n] = 1  # here


@refused("read-only")
def test_a_table_cannot_be_written_through_a_view_in_a_helper(n):
    record(CUBE[0, 0], CUBE[n, 1])  # here


@refused("read-only")
def test_a_table_takes_no_atomics(n):
    tn.atomic.add(LARGE, n, 1)  # here


def test_dynamic_shared_memory_has_the_size_of_the_launch(device):
    @tn.kernel
    def measure(out):
        out[0], out[1] = len(tn.dynamic_shared(tn.u8)), len(tn.dynamic_shared(tn.f64))

    out = np.ones(2, tn.i64)
    for size in (0, 7, 100, 4096):
        measure.configure(1, 1, shared=size)(out)
        assert_same(out, [size, size // 8])
    assert len(measure._variants) == 1


def test_every_dynamic_shared_array_starts_at_the_same_byte(device):
    def as_bytes():
        return tn.dynamic_shared(tn.u8)

    @tn.kernel
    def split(a, out):
        t = tn.thread_idx.x
        tn.dynamic_shared(tn.u32)[t] = a[t]
        tn.barrier()
        for k in range(t, len(out), 8):
            out[k] = as_bytes()[k]

    a, out = sample(tn.u32, 8), np.zeros(32, tn.u8)
    split.configure(1, 8, shared=32)(a, out)
    assert_same(out, a.view(tn.u8))


def test_dynamic_shared_memory_beside_static_on_both_sides_of_48_kb(device):
    @tn.kernel
    def reverse(m):
        t, row = tn.thread_idx.x, m[tn.block_idx.x]
        marks, tile = tn.shared(3, tn.u8), tn.dynamic_shared(tn.f64)
        if t < 3:
            marks[t] = t + 1
        for k in range(t, len(row), 64):
            tile[k] = row[k]  # here
        tn.barrier()
        for k in range(t, len(row), 64):
            row[k] = tile[-1 - k] * marks[k % 3]

    for length in (100, 8000, 200):
        m = sample(tn.f64, (2, length))
        expected = m[:, ::-1] * (np.arange(length) % 3 + 1)
        reverse.configure(2, 64, shared=8 * length)(m)
        assert_same(m, expected)
    error = kernel_error(IndexError, reverse.configure(2, 64, shared=8 * 200 - 1), m)
    assert error.location.line == marked_line(reverse)
    with pytest.raises(tn.LaunchError, match="shared"):
        reverse.configure(2, 64, shared=2**20)(m)


@tn.kernel
def accumulate(a: tn.Array[tn.f32], out: tn.Disjoint[tn.f32]):
    i = tn.global_idx.x
    if i < len(out):
        out[i] += a[len(a) - 1 - i]
        out[tn.global_idx.x] *= 2


def test_a_disjoint_array_under_the_threads_own_index(device):
    both = np.arange(600, dtype=tn.f32)
    a, out = both[:300], both[300:]
    expected = (out + a[::-1]) * 2
    accumulate.over(300)(a, out)
    assert_same(out, expected)


def test_launches_that_would_break_disjointness(device):
    a, out = np.zeros((2, 8), tn.f32)
    for launch, arguments in (
        (accumulate[1, (4, 2)], (a, out)),
        (accumulate[(1, 1, 2), 4], (a, out)),
        (accumulate[1, 8], (out, out)),
        (accumulate[1, 4], (out[3:7], out[:4])),
    ):
        with pytest.raises(tn.LaunchError, match="Disjoint"):
            launch(*arguments)


@pytest.mark.parametrize(
    "body",
    [
        "out[0] = 1",
        "out[tn.thread_idx.x] = 1",
        "out[tn.global_idx.y] = 1",
        "i = tn.global_idx.x\nout[i] = out[i + 1]",
        "i = tn.global_idx.x\ni //= 2\nout[i] = 1",
        "alias = out\nalias[0] = 1",
        "out[1:][tn.global_idx.x] = 1",
        "tn.store(out, tn.global_idx.x, tn.Vector(1.0, 2.0))",
        "for x in out: pass",
        "poke(out)",
    ],
)
def test_other_uses_of_a_disjoint_array_are_refused(body):
    kernel = kernel_from(["out: tn.Disjoint[tn.f32]"], body, "def poke(a): a[0] = 1")
    with pytest.raises(tn.CompileError) as caught:
        tn.compile(kernel)
    error = caught.value
    assert "Disjoint" in error.message + error.hint
    assert (error.location, *error.calls)[-1].excerpt()[0].strip() in body


def test_requires_is_checked_at_every_launch(device):
    @tn.kernel(requires=lambda step, b, a: len(a) == len(b) and step > 0)
    def add(a, unused, b, step=1):
        b[tn.thread_idx.x] += a[tn.thread_idx.x] * step

    a, b = np.ones(4), np.zeros(4)
    add[1, 4](a, 0, b)
    add[1, 4](tn.to_device(a), 0, step=2, b=b)
    for arguments in ((a[:3], 0, b), (a, 0, b, -1)):
        with pytest.raises(tn.LaunchError, match="requires"):
            add[1, 3](*arguments)
    assert_same(b, [3, 3, 3, 3])


def test_requires_cannot_name_what_is_no_parameter(device):
    def clear(a):
        a[0] = 0

    with pytest.raises(tn.TenoriteError, match="width"):
        tn.kernel(requires=lambda a, width: width > 0)(clear)[1, 1](np.ones(1))
