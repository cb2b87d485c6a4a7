"""What runs while compiling: `tn.comptime` and `tn.static_assert`."""

import math
import zlib

import numpy as np
from expectations import assert_compile_error, refused

import tenorite as tn

SETTINGS = {"taps": [1, 4, 6]}
WIDTH = 3


def binomials(n):
    row = {0: 1}
    for _ in range(n):
        row = {k: row.get(k - 1, 0) + row.get(k, 0) for k in range(len(row) + 1)}
    return tuple(row.values())


def test_comptime_runs_any_python_over_constants(device):
    @tn.kernel
    def prepare(order: tn.Const[int], i, out):
        doubled = order * 2
        row = tn.comptime(binomials(doubled))
        window = tn.comptime(np.hanning(doubled + WIDTH).astype(tn.f32))
        scratch = tn.local(tn.comptime(len(str(10**order))), tn.comptime(np.dtype("u1").type))
        out[0], out[1], out[2], out[3] = row[i], len(row), window[i], len(scratch)
        out[4] = tn.comptime(zlib.crc32(b"abc") + sum(t * order for t in SETTINGS["taps"]))
        out[5] = tn.u8(200 + i) * tn.comptime(max({1, 2}))

    out = np.zeros(6)
    for order in (2, 3):
        prepare[1, 1](order, 2, out)
        window = np.hanning(2 * order + WIDTH).astype(tn.f32)
        first = [math.comb(2 * order, 2), 2 * order + 1, window[2], order + 1]
        assert out.tolist() == [*first, zlib.crc32(b"abc") + 11 * order, 404 % 256]


def test_comptime_runs_again_only_when_a_global_is_rebound(device, monkeypatch):
    calls = []

    def square(n):
        calls.append(n)
        return n * n

    @tn.kernel
    def store(out):
        out[tn.thread_idx.x] = tn.comptime(square(WIDTH))

    out = np.zeros(4)
    store[1, 4](out)
    calls.clear()
    store[1, 4](out)
    assert (calls, out[3]) == ([], 9)
    monkeypatch.setitem(globals(), "WIDTH", 5)
    store[1, 4](out)
    assert out[3] == 25


@refused("'n'")
def test_comptime_cannot_read_a_run_time_variable(a, n):
    a[0] = tn.comptime(binomials(n)[0])  # here


@refused("'WIDTH'")
def test_comptime_does_not_see_a_global_that_a_variable_hides(a, n):
    WIDTH = n
    a[0] = tn.comptime(sum(WIDTH for _ in "ab"))  # here


@refused("KeyError")
def test_an_exception_in_comptime(a):
    a[0] = tn.comptime(SETTINGS["gain"])  # here


def test_static_assert():
    def tiled(a, tile: tn.Const[int]):
        tn.static_assert(tile % 32 == 0, f"{tile} is no multiple of a warp")  # here
        tn.static_assert(a.ndim == 1 and a.dtype == tn.f32, "needs a vector of f32")
        if tile < 0:
            tn.static_assert(False, "the dead side")
        a[0] = tile

    a = np.zeros(1, tn.f32)
    assert ".entry" in tn.compile(tiled, (a, 64)).ptx
    assert_compile_error(tiled, (a, 48), "48 is no multiple of a warp")


@refused("constant|compile")
def test_static_assert_needs_a_constant(n):
    tn.static_assert(n > 0, "positive")  # here
