"""Tables: NumPy arrays and long tuples on the host that a kernel reads as constants."""

import numpy as np
from expectations import kernel_error, refused
from harness import assert_runs_as_python, assert_same, marked_line, sample

import tenorite as tn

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


def copy_row(source, target):
    for k, x in enumerate(source):
        target[k] = x


@refused("read-only")
def test_a_table_cannot_be_written_through_a_view_in_a_helper(n):
    copy_row(CUBE[0, 0], CUBE[n, 1])  # here


@refused("read-only")
def test_a_table_takes_no_atomics(n):
    tn.atomic.add(LARGE, n, 1)  # here
