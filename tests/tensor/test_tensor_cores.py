"""Tiles, fragments and products. On a GPU these also show that the simulator's layouts are true."""

import math
import operator
from dataclasses import dataclass

import numpy as np
import pytest

import tenorite as tn

rng = np.random.default_rng(7)


def whole(shape, dtype):
    """Small integers, whose products every type holds exactly."""
    return rng.integers(0 if dtype is tn.u8 else -4, 5, shape).astype(dtype)


def exact(a, b):
    return a.astype(float) @ b.astype(float)


def staged(array, shape, transposed=False):
    tile = tn.swizzled(shape, array.dtype, transposed=transposed)
    for n in range(tn.thread_idx.x, array.size, tn.block_dim.x):
        tile[divmod(n, shape[1])] = array[divmod(n, shape[1])]
    tn.barrier()
    return tile


def fenced(array, shape, transposed=False):
    tile = staged(array, shape, transposed)
    tn.tma.fence()
    tn.barrier()
    return tile


@tn.kernel
def by_mma(a, b, c, sizes: tn.Const[tuple], turned: tn.Const[tuple]):
    m, n, k = sizes
    tn.mma.multiply(staged(a, (m, k), turned[0]), staged(b, (k, n), turned[1])).store(c)


@pytest.mark.parametrize(
    ("dtype", "sizes", "turned"),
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
def test_a_warps_product(hopper, dtype, sizes, turned):
    m, n, k = sizes
    a, b, c = whole((m, k), dtype), whole((k, n), dtype), np.zeros((m, n))
    by_mma[1, 32](a, b, c, sizes, turned)
    assert (c == exact(a, b)).all()


def test_f32_factors_are_rounded_to_tf32(hopper):
    a, c = np.zeros((16, 16), tn.f32), np.zeros((16, 16))
    a[0, :4] = 1 + 2.0**-10, 1 + 2.0**-11, 1 + 2.0**-12, -1 - 3 * 2.0**-12
    by_mma[1, 32](a, np.eye(16, dtype=tn.f32), c, (16, 16, 16), (False, False))
    assert c[0, :4].tolist() == [1 + 2.0**-10, 1 + 2.0**-10, 1, -1 - 2.0**-10]


def test_operands_that_stay_in_registers(hopper):
    @tn.kernel
    def chain(a, b, c):
        x, y = tn.mma.left(staged(a, (16, 32))), tn.mma.right(staged(b, (32, 32)))
        first = tn.mma.multiply(x, y)
        tn.mma.multiply(first.astype(tn.f16), y, 2 * first).store(c)

    a, b, c = whole((16, 32), tn.f16), whole((32, 32), tn.f16), np.zeros((16, 32))
    chain[1, 32](a, b, c)
    assert (c == exact(exact(a, b), b) + 2 * exact(a, b)).all()


@tn.kernel(block=128)
def by_wgmma(a, b, c, sizes: tn.Const[tuple], turned: tn.Const[tuple]):
    m, n, k = sizes
    x, y = fenced(a, (m, k), turned[0]), fenced(b, (k, n), turned[1])
    tn.wgmma.multiply(x, y, tn.wgmma.multiply(x, y)).result().store(c)


@pytest.mark.parametrize(
    ("dtype", "sizes", "turned"),
    [
        (tn.f16, (64, 8, 16), (False, True)),
        (tn.f16, (128, 48, 32), (False, False)),
        (tn.bf16, (64, 96, 32), (True, False)),
        (tn.bf16, (128, 24, 128), (True, True)),
        (tn.f8e4m3fn, (64, 16, 64), (False, True)),
        (tn.f8e5m2, (64, 8, 256), (False, True)),
    ],
)
@pytest.mark.usually(turned=[(False, True), (True, False)])
def test_a_warpgroups_product(hopper, dtype, sizes, turned):
    m, n, k = sizes
    a, b, c = whole((m, k), dtype), whole((k, n), dtype), np.zeros((m, n))
    by_wgmma[1, 128](a, b, c, sizes, turned)
    assert (c == 2 * exact(a, b)).all()


def test_parts_of_tiles_as_factors(hopper):
    @tn.kernel(block=128)
    def parts(a, b, c, i, j):
        x = fenced(a, (128, 128)).part((64, 32), i, j)
        y = fenced(b, (128, 128)).part((32, 16), j, 5 * i)
        tn.wgmma.multiply(x, y).result().store(c[0])
        warp = tn.thread_idx.x // 32
        tn.mma.multiply(x.part((16, 32), warp, 0), y).store(c[1], (16 * warp, 0))

    a, b, c = whole((128, 128), tn.f16), whole((128, 128), tn.f16), np.zeros((2, 64, 16))
    for i, j in (0, 1), (1, 2), (1, 3):
        parts[1, 128](a, b, c, i, j)
        inner = np.s_[32 * j : 32 * j + 32]
        assert (c == exact(a[64 * i :][:64, inner], b[inner, 80 * i :][:, :16])).all()
    with (
        tn.use_device("sim"),
        pytest.raises(IndexError, match="row 2 is out of bounds for 2 parts"),
    ):
        parts[1, 128](a, b, c, 2, 0)


def test_a_factor_in_registers_lasts_until_its_product_is_done(hopper):
    @tn.kernel(block=128)
    def series(b, out, steps):
        y, total = fenced(b, (64, 128)), tn.wgmma.zeros((64, 128))
        ones = tn.wgmma.zeros((64, 64)).result() + 1
        x = ones.astype(tn.f16)
        for step in range(steps):
            total = tn.wgmma.multiply(x, y, total)
            x = (ones * (step + 2)).astype(tn.f16)
        total.result().store(out[0])
        for step in range(steps):
            running = tn.wgmma.multiply(x, y, total)
            x = (ones * step).astype(tn.f16)
            running.result().store(out[1 + step])

    b, out = whole((64, 128), tn.f16), np.zeros((6, 64, 128))
    series[1, 128](b, out, 5)
    assert (
        out == np.array([15, 21, 15, 16, 17, 18])[:, None, None] * exact(np.ones((64, 64)), b)
    ).all()


def counted(shape):
    return tn.mma.zeros(shape).map_indexed(lambda _, row, column: 100 * row + column)


COUNTED = 100.0 * np.arange(32)[:, None] + np.arange(32)


def test_arithmetic_on_fragments(hopper):
    @tn.kernel
    def compute(out):
        x = counted((32, 32))
        (x - x.reduce(max)).store(out[0])
        (1 - x * x / 4 + -x).store(out[1])
        (x * 0 + x.fold(operator.add).reduce(operator.add)).store(out[2])
        x.map(lambda a, b, c: a % c + b, x, 7).store(out[3])
        low, high = x.split(16)
        (high - low).astype(tn.bf16).store(out[4])

    out, x = np.zeros((5, 32, 32), tn.f32), COUNTED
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
        x, peak = counted((16, 8)), tn.Vector(*[tn.f32(-math.inf)] * 2)
        for _ in range(len(out)):
            peak = np.fmax(peak, x.reduce(max))
        (x * 0 + np.where(peak > 0, -math.sqrt(peak * peak), 0).astype(tn.f16) / 1).store(out)

    compute[1, 32](out := np.zeros((16, 8)))
    assert (out == -COUNTED[:16, 7:8]).all()


def test_a_fragment_is_clipped_to_the_array(hopper):
    @tn.kernel
    def place(out, calls, row, column):
        def note(value, i, j):
            tn.atomic.add(calls, (i, j), 1)
            return value + 0.5

        counted((16, 16)).map_indexed(note, (row, column), out.shape).store(out, (row, column))

    for row, column in (0, 0), (3, 5), (-3, 14), (10, -15), (30, 0):
        out, calls, expected = (
            np.zeros((20, 21), tn.f32),
            np.zeros((20, 21), tn.i32),
            np.zeros((99, 99)),
        )
        place[1, 32](out, calls, row, column)
        expected[20 + row :, 20 + column :][:16, :16] = COUNTED[:16, :16] + 0.5
        assert (out == expected[20:40, 20:41]).all()
        assert (calls == (out != 0)).all()


@pytest.mark.parametrize("transposed", [False, True])
def test_stmatrix(hopper, transposed):
    @tn.kernel
    def through(out):
        tile = tn.swizzled((2, 16, 32), tn.f16, transposed=transposed)
        tn.mma.store(tile[1], counted((16, 32)).astype(tn.f16))
        tn.warp.sync()
        for row in range(len(tile[1])):
            out[row, tn.thread_idx.x] = tile.T[-1, tn.thread_idx.x, row]

    out = np.zeros((16, 32))
    through[1, 32](out)
    assert (out == COUNTED[:16]).all()


@pytest.mark.parametrize("width", [16, 32, 64, 128])
def test_ldmatrix_meets_no_bank_conflict(sim, width):
    @tn.kernel
    def offsets(out):
        tile = tn.swizzled((8, width), tn.f16)
        for n in range(8 * width):
            out[divmod(n, width)] = tile._place(divmod(n, width))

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


def refusal(body, arch="sm_90a", **options):
    source = "import tenorite as tn\nT = tn.swizzled\ndef k(x: tn.Array2[tn.f16], n: int):\n    "
    kernel = tn.kernel(**options)(tn.from_source(source + body).k)
    with pytest.raises(tn.CompileError) as caught:
        tn.compile(kernel, arch=arch)
    assert caught.value.location.line == 4
    return f"{caught.value.message}; {caught.value.hint}"


SQUARE, TALL = "T((16, 16), tn.f16)", "T((64, 16), tn.f16)"


@pytest.mark.parametrize(
    ("body", "arch", "needs"),
    [
        (f"tn.mma.multiply({SQUARE}, {SQUARE})", "sm_75", "sm_80"),
        ("t = T((32, 32), tn.f8e5m2); tn.mma.multiply(t, t.T)", "sm_86", "sm_89"),
        (f"tn.async_copy.load({SQUARE}, x, (0, 0), 32)", "sm_75", "sm_80"),
        ("tn.mbarrier.shared(1)", "sm_75", "sm_80"),
        ("tn.mbarrier.shared(1).expect(16)", "sm_75", "sm_90"),
        (f"tn.mma.store({SQUARE}, tn.mma.zeros((16, 16)).astype(tn.f16))", "sm_89", "sm_90"),
        (f"tn.tma.store(x, (0, 0), {SQUARE})", "sm_80", "sm_90"),
        ("tn.cluster.sync()", "sm_89", "sm_90"),
        (f"tn.wgmma.multiply({TALL}, {SQUARE})", "sm_90", "sm_90a"),
        (f"tn.wgmma.multiply({TALL}, {SQUARE})", "sm_100a", "sm_90a"),
    ],
)
def test_an_op_that_the_target_lacks(body, arch, needs):
    assert f"needs {needs}, but the target is {arch}" in refusal(body, arch)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("T((n, 16), tn.f16)", "must be a compile-time constant"),
        ("T(16, tn.f16)", "two or more positive integers, not 16"),
        ("T((12, 16), tn.f16)", "multiple of 8 rows, and of 32 bytes in each; not 12 and 32"),
        (f"{SQUARE}.part((16, 12), 0, 0)", "do not divide a tile of shape (16, 16)"),
        (f"{SQUARE}.part((4, 16), 0, 0)", "cut through"),
        (f"{SQUARE}[0]", "takes 2 indices"),
        (f"{SQUARE}[0, 1.5]", "an index must be an integer"),
        (f"tn.mma.multiply(x, {SQUARE})", "is a tile or a fragment, not f16[:, :]"),
        (f"tn.mma.multiply({SQUARE}, {TALL})", "(16, 16) and (64, 16) do not match"),
        (f"tn.mma.multiply({SQUARE}, T((16, 16), tn.bf16))", "two dtypes, f16 and bf16"),
        (f"tn.mma.multiply(T((2, 16, 16), tn.f16), {SQUARE})", "index it for one matrix"),
        ("t = T((16, 16), tn.f64); tn.mma.multiply(t, t)", "8-bit floats, not f64"),
        (f"tn.mma.multiply({SQUARE}, {SQUARE}, tn.mma.zeros((16, 8)))", "a sum of (16, 16) f32"),
        (f"tn.mma.multiply({SQUARE}, tn.mma.left({SQUARE}))", "comes from tn.mma.right()"),
        ("tn.mma.multiply(tn.mma.zeros((16, 16)), T((16, 16), tn.f32))", "cannot be a factor"),
        ("tn.mma.zeros((16, 8)) + tn.mma.zeros((16, 16))", "not spread over the threads alike"),
        ("tn.mma.zeros((16, 8)).astype(tn.i8)", "cannot become i8"),
        ("tn.mma.zeros((16, 8), tn.i32) * 0.5", "call .astype(tn.f32) first"),
        ("tn.mma.zeros((16, 8), tn.i32).map_indexed(lambda v, i, j: v + 0.5)", "cannot hold float"),
        ("tn.mma.zeros((16, 16), tn.i32).fold(lambda a, b: a / b)", "cannot hold f64"),
        ("tn.mma.zeros((16, 8)) + tn.Vector(1.0, 2.0)", "must come from .reduce()"),
        ("(z := tn.mma.zeros((16, 8))) + z.reduce(max)[::-1]", "must come from .reduce()"),
        ("tn.mma.zeros((16, 8)) * tn.wgmma.zeros((64, 8)).result().reduce(max)", "the same rows"),
        ("tn.mma.zeros((16, 8)) ** 2", "use .map()"),
        ("tn.mma.zeros((8, 8))", "multiple of 16 rows"),
        (f"tn.wgmma.multiply({SQUARE}, {SQUARE})", "multiple of 64"),
        (f"tn.wgmma.multiply(tn.mma.left({TALL}), {SQUARE})", "spread over 1 warps"),
        ("t = T((64, 64), tn.f8e5m2); tn.wgmma.multiply(t, t)", "transposed=True"),
        ("tn.wgmma.zeros((64, 8)).store(x)", "no attribute 'store'"),
        ("tn.wgmma.wait(8)", "'pending' is one of 0, 1,"),
        ("tn.wgmma.grow_registers(100)", "'count' is one of 24, 32, ..., 256; not 100"),
        ("tn.wgmma.grow_registers(232)", "must have a fixed block"),
        (f"tn.tma.store(x[1:], (0, 0), {SQUARE})", "one of the kernel's arguments, not a view"),
        (f"tn.tma.store(x, (0,), {SQUARE})", "each of the array's 2 axes"),
        ("tn.tma.store(x, (0, 0), T((16, 16), tn.f32))", "tile is of f32 and the array of f16"),
        ("tn.tma.store(x, (0, 0), T((512, 16), tn.f16))", "at most 256 rows"),
        ("tn.mbarrier.shared(1, 2).arrive()", "index them for one"),
        ("tn.mbarrier.shared(1).arrive(block=1)", "cluster=True"),
        ("tn.async_copy.copy(tn.shared(8, tn.f16), 0, x, (0, 0), 3)", "4, 8 or 16 bytes, not 6"),
        ("tn.async_copy.copy(x, (0, 0), x, (1, 0), 2)", "shared memory, not one in global"),
        ("tn.async_copy.prefetch(x, (0, 0.5))", "needs an integer"),
        ("tn.async_copy.prefetch(x, (0, 0, 0))", "rank 2 cannot take 3 indices"),
        ("tn.async_copy.prefetch(tn.shared(8, tn.f16), 0)", "global memory, not one in shared"),
        ("tn.cluster.peer(x, 0)", "shared memory, not one in global"),
    ],
)
def test_misuse_is_refused_at_the_users_line(body, message):
    assert message in refusal(body)


def test_the_host_cannot_call_them():
    for call in (
        tn.cluster.rank,
        lambda: tn.swizzled((8, 16), tn.f16),
        lambda: tn.mma.zeros((16, 8)),
    ):
        with pytest.raises(tn.TenoriteError, match="only inside a kernel"):
            call()
