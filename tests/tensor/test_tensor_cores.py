"""Tiles, fragments and products. On a GPU, these also validate the simulator's layouts."""

import math
import operator
from dataclasses import dataclass

import numpy as np
import pytest

import tenorite as tn

rng = np.random.default_rng(7)


def small_integers(shape, dtype):
    """Return small integers, whose products every type holds exactly."""
    return rng.integers(0 if dtype is tn.u8 else -4, 5, shape).astype(dtype)


def reference_matmul(a, b):
    return a.astype(float) @ b.astype(float)


def to_tile(array, shape, transposed=False):
    """In a kernel, copy an array to a new tile."""
    tile = tn.swizzled(shape, array.dtype, transposed=transposed)
    for n in range(tn.thread_idx.x, array.size, tn.block_dim.x):
        tile[divmod(n, shape[1])] = array[divmod(n, shape[1])]
    tn.barrier()
    return tile


def to_fenced_tile(array, shape, transposed=False):
    """Like `to_tile`, with the fence that wgmma needs."""
    tile = to_tile(array, shape, transposed)
    tn.tma.fence()
    tn.barrier()
    return tile


@tn.kernel
def by_mma(a, b, c, sizes: tn.Const[tuple], transposed: tn.Const[tuple]):
    m, n, k = sizes
    tn.mma.multiply(to_tile(a, (m, k), transposed[0]), to_tile(b, (k, n), transposed[1])).store(c)


@pytest.mark.parametrize(
    ("dtype", "sizes", "transposed"),
    [
        (tn.f16, (32, 24, 16), (False, True)),
        (tn.bf16, (16, 32, 128), (True, False)),
        (tn.f32, (16, 16, 16), (False, False)),
        (tn.i8, (16, 8, 64), (False, True)),
        (tn.u8, (32, 32, 32), (True, False)),
        (tn.f8e4m3fn, (16, 16, 32), (False, True)),
        (tn.f8e5m2, (16, 8, 32), (False, True)),
    ],
)
@pytest.mark.usually(dtype=[tn.bf16, tn.f32, tn.i8, tn.f8e5m2])
def test_a_warps_product(hopper, dtype, sizes, transposed):
    m, n, k = sizes
    a, b, c = small_integers((m, k), dtype), small_integers((k, n), dtype), np.zeros((m, n))
    by_mma[1, 32](a, b, c, sizes, transposed)
    assert (c == reference_matmul(a, b)).all()


def test_f32_operands_are_rounded_to_tf32(hopper):
    a, c = np.zeros((16, 16), tn.f32), np.zeros((16, 16))
    a[0, :4] = 1 + 2.0**-10, 1 + 2.0**-11, 1 + 2.0**-12, -1 - 3 * 2.0**-12
    by_mma[1, 32](a, np.eye(16, dtype=tn.f32), c, (16, 16, 16), (False, False))
    assert c[0, :4].tolist() == [1 + 2.0**-10, 1 + 2.0**-10, 1, -1 - 2.0**-10]


def test_operands_that_stay_in_registers(hopper):
    @tn.kernel
    def chain(a, b, c):
        x, y = tn.mma.left(to_tile(a, (16, 32))), tn.mma.right(to_tile(b, (32, 32)))
        first = tn.mma.multiply(x, y)
        tn.mma.multiply(first.astype(tn.f16), y, 2 * first).store(c)

    a, b, c = small_integers((16, 32), tn.f16), small_integers((32, 32), tn.f16), np.zeros((16, 32))
    chain[1, 32](a, b, c)
    assert (c == reference_matmul(reference_matmul(a, b), b) + 2 * reference_matmul(a, b)).all()


@tn.kernel(block=128)
def by_wgmma(a, b, c, sizes: tn.Const[tuple], transposed: tn.Const[tuple]):
    m, n, k = sizes
    x, y = to_fenced_tile(a, (m, k), transposed[0]), to_fenced_tile(b, (k, n), transposed[1])
    tn.wgmma.multiply(x, y, tn.wgmma.multiply(x, y)).result().store(c)


@pytest.mark.parametrize(
    ("dtype", "sizes", "transposed"),
    [
        (tn.f16, (64, 8, 16), (False, True)),
        (tn.f16, (128, 48, 32), (False, False)),
        (tn.bf16, (64, 96, 32), (True, False)),
        (tn.bf16, (128, 24, 128), (True, True)),
        (tn.f8e4m3fn, (64, 16, 64), (False, True)),
        (tn.f8e5m2, (64, 8, 256), (False, True)),
    ],
)
@pytest.mark.usually(transposed=[(False, True), (True, False)])
def test_a_warpgroups_product(hopper, dtype, sizes, transposed):
    m, n, k = sizes
    a, b, c = small_integers((m, k), dtype), small_integers((k, n), dtype), np.zeros((m, n))
    by_wgmma[1, 128](a, b, c, sizes, transposed)
    assert (c == 2 * reference_matmul(a, b)).all()


def test_parts_of_tiles_as_operands(hopper):
    @tn.kernel(block=128)
    def parts(a, b, c, i, j):
        x = to_fenced_tile(a, (128, 128)).part((64, 32), i, j)
        y = to_fenced_tile(b, (128, 128)).part((32, 16), j, 5 * i)
        tn.wgmma.multiply(x, y).result().store(c[0])
        warp = tn.thread_idx.x // 32
        tn.mma.multiply(x.part((16, 32), warp, 0), y).store(c[1], (16 * warp, 0))

    a, b, c = (
        small_integers((128, 128), tn.f16),
        small_integers((128, 128), tn.f16),
        np.zeros((2, 64, 16)),
    )
    for i, j in (0, 1), (1, 2), (1, 3):
        parts[1, 128](a, b, c, i, j)
        inner = np.s_[32 * j : 32 * j + 32]
        assert (c == reference_matmul(a[64 * i :][:64, inner], b[inner, 80 * i :][:, :16])).all()
    with (
        tn.use_device("sim"),
        pytest.raises(IndexError, match="row 2 is out of bounds for 2 parts"),
    ):
        parts[1, 128](a, b, c, 2, 0)


def test_an_operand_in_registers_lasts_until_its_product_is_done(hopper):
    @tn.kernel(block=128)
    def series(b, out, steps):
        y, acc = to_fenced_tile(b, (64, 128)), tn.wgmma.zeros((64, 128))
        ones = tn.wgmma.zeros((64, 64)).result() + 1
        x = ones.astype(tn.f16)
        for step in range(steps):
            acc = tn.wgmma.multiply(x, y, acc)
            x = (ones * (step + 2)).astype(tn.f16)
        acc.result().store(out[0])
        for step in range(steps):
            running = tn.wgmma.multiply(x, y, acc)
            x = (ones * step).astype(tn.f16)
            running.result().store(out[1 + step])

    b, out = small_integers((64, 128), tn.f16), np.zeros((6, 64, 128))
    series[1, 128](b, out, 5)
    assert (
        out
        == np.array([15, 21, 15, 16, 17, 18])[:, None, None]
        * reference_matmul(np.ones((64, 64)), b)
    ).all()


def numbered_fragment(shape):
    """In a kernel, make a fragment whose elements tell their row and column."""
    return tn.mma.zeros(shape).map_indexed(lambda _, row, column: 100 * row + column)


NUMBERED = 100.0 * np.arange(32)[:, None] + np.arange(32)


def test_arithmetic_on_fragments(hopper):
    @tn.kernel
    def compute(out):
        x = numbered_fragment((32, 32))
        (x - x.reduce(max)).store(out[0])
        (1 - x * x / 4 + -x).store(out[1])
        (x * 0 + x.fold(operator.add).reduce(operator.add)).store(out[2])
        x.map(lambda a, b, c: a % c + b, x, 7).store(out[3])
        low, high = x.split(16)
        (high - low).astype(tn.bf16).store(out[4])

    out, x = np.zeros((5, 32, 32), tn.f32), NUMBERED
    compute[1, 32](out)
    assert (out[0] == x - x.max(1, keepdims=True)).all()
    assert (out[1] == 1 - x * x / 4 - x).all()
    assert (out[2] == x.sum(1, keepdims=True)).all()
    assert (out[3] == x % 7 + x).all()
    assert (out[4] == np.where(np.arange(32) < 16, 16, 0)).all()


def test_a_fragment_takes_the_type_that_holds_its_results(hopper):
    @tn.kernel
    def compute(out, small, wide, large):
        ones, little = (tn.mma.zeros((16, 8)) + 1).astype(tn.bf16), tn.mma.zeros((16, 8)) + small
        (ones + little).store(out[0])
        (little + ones).store(out[1])
        (ones + small).store(out[2])
        (ones + little.reduce(max)).store(out[3])
        ones.map_indexed(lambda value, i, j: value + small, (0, 0), (16, 7)).store(out[4])
        (ones + wide).store(out[5])
        (tn.mma.zeros((16, 8), tn.i32) + large).store(out[6])
        ones.map_indexed(lambda _, row, column: 1000 + row).store(out[7])
        tn.static_assert((2.0 * ones + ones).map(lambda _: 0).dtype == tn.bf16, "it stays narrow")

    out, nearly_one = np.zeros((8, 16, 8)), tn.f32(1) + tn.f32(0.001)
    compute[1, 32](out, tn.f32(0.001), tn.f64(1e-12), 2**40)
    assert (out[:4] == nearly_one).all() and (out[4] == [nearly_one] * 7 + [1]).all()
    assert (out[5] == 1 + 1e-12).all() and (out[6] == 2**40).all()
    assert (out[7] == 1000 + np.arange(16)[:, None]).all()


def test_vectors_computed_from_a_reduction_still_go_along_the_rows(hopper):
    @tn.kernel
    def compute(out):
        x, row_max = numbered_fragment((16, 8)), tn.Vector(*[tn.f32(-math.inf)] * 2)
        for _ in range(len(out)):
            row_max = np.fmax(row_max, x.reduce(max))
        (x * 0 + np.where(row_max > 0, -math.sqrt(row_max * row_max), 0).astype(tn.f16) / 1).store(
            out
        )

    compute[1, 32](out := np.zeros((16, 8)))
    assert (out == -NUMBERED[:16, 7:8]).all()


def test_a_fragment_is_clipped_to_the_array(hopper):
    @tn.kernel
    def place(out, calls, row, column):
        def note(value, i, j):
            tn.atomic.add(calls, (i, j), 1)
            return value + 0.5

        numbered_fragment((16, 16)).map_indexed(note, (row, column), out.shape).store(
            out, (row, column)
        )

    for row, column in (0, 0), (3, 5), (-3, 14), (10, -15), (30, 0):
        out, calls, expected = (
            np.zeros((20, 21), tn.f32),
            np.zeros((20, 21), tn.i32),
            np.zeros((99, 99)),
        )
        place[1, 32](out, calls, row, column)
        expected[20 + row :, 20 + column :][:16, :16] = NUMBERED[:16, :16] + 0.5
        assert (out == expected[20:40, 20:41]).all()
        assert (calls == (out != 0)).all()


@pytest.mark.parametrize("transposed", [False, True])
def test_stmatrix(hopper, transposed):
    @tn.kernel
    def through(out):
        tile = tn.swizzled((2, 16, 32), tn.f16, transposed=transposed)
        tn.mma.store(tile[1], numbered_fragment((16, 32)).astype(tn.f16))
        tn.warp.sync()
        for row in range(len(tile[1])):
            out[row, tn.thread_idx.x] = tile.T[-1, tn.thread_idx.x, row]

    out = np.zeros((16, 32))
    through[1, 32](out)
    assert (out == NUMBERED[:16]).all()


@pytest.mark.parametrize("width", [16, 32, 64, 128])
def test_ldmatrix_meets_no_bank_conflict(sim, width):
    @tn.kernel
    def offsets(out):
        tile = tn.swizzled((8, width), tn.f16)
        for n in range(8 * width):
            out[divmod(n, width)] = tile.offset(*divmod(n, width))

    out = np.zeros((8, width), int)
    offsets[1, 1](out)
    assert sorted(out.flat) == [*range(8 * width)]
    assert all(len(set(column * 2 // 16 % 8)) == 8 for column in out.T)


def test_a_const_field_stays_a_constant(device):
    @dataclass(frozen=True)
    class Window:
        start: int
        width: tn.Const[int]

    @tn.kernel
    def slide(x, out, window):
        for n in range(len(out)):
            out[n] = sum(tn.load(x, window.start, window.width))
            window = Window(window.start + 1, window.width)

    x, out = tn.to_device(np.arange(8)), tn.zeros(3, int)
    for width in 2, 2, 4:
        slide[1, 1](x, out, Window(1, width))
        assert out.numpy().tolist() == [sum(range(n, n + width)) for n in (1, 2, 3)]


def test_extended_dtypes_compare_as_dtypes(sim):
    @tn.kernel
    def same(a, b, out):
        out[:] = a.dtype == a.dtype, a.dtype == b.dtype

    out = np.zeros(2, bool)
    same[1, 1](np.zeros(1, tn.bf16), np.zeros(1, tn.f8e5m2), out)
    assert out.tolist() == [True, False]
