"""Products give NumPy's result on each unit, for any element type, order of axes and size."""

import numpy as np
import pytest
from tile_agreement import UNITS, assert_agrees
from tile_oracle import numbers

import tenorite as tn

SMALL = [tn.f16, tn.bf16, tn.f8e4m3fn, tn.f8e5m2, tn.i8, tn.u8]
WIDE = [tn.f32, tn.f64, tn.i16, tn.i32, tn.i64]


def product(a, b, c, tile_m: tn.Const[int], tile_n: tn.Const[int], tile_k: tn.Const[int]):
    rows, columns = tn.span(tn.block_idx.y, tile_m), tn.span(tn.block_idx.x, tile_n)
    total = np.zeros_like(c[rows, columns])
    for inner in tn.spans(a.shape[1], tile_k):
        total += a[rows, inner] @ b[inner, columns]
    c[rows, columns] = total


def check(dtype, sizes=(80, 48, 144), tiles=(64, 32, 64), orders="CC", **options):
    (m, n, k), dtype = sizes, np.dtype(dtype)
    a = numbers((m, k), dtype).copy(orders[0])
    b = numbers((k, n), dtype, seed=1).copy(orders[1])
    is_small = dtype in map(np.dtype, SMALL)
    c = np.zeros((m, n), (np.int32 if dtype.kind in "iu" else np.float32) if is_small else dtype)
    blocks = tn.cdiv(n, tiles[1]), tn.cdiv(m, tiles[0])
    assert_agrees(product, a, b, c, *tiles, blocks=blocks, **options)


@pytest.mark.usually(dtype=[tn.i8], unit=["mma"])
@pytest.mark.parametrize("unit", UNITS)
@pytest.mark.parametrize("dtype", SMALL, ids=lambda dtype: dtype.__name__)
def test_each_narrow_type_on_each_unit(device, dtype, unit):
    check(dtype, max_sm=UNITS[unit])


@pytest.mark.usually(unit=["wgmma"], orders=["CF"], dtype=[tn.f16])
@pytest.mark.parametrize("unit", ["wgmma", "mma"])
@pytest.mark.parametrize("orders", ["CF", "FC"])
@pytest.mark.parametrize("dtype", [tn.f16, tn.i8, tn.f8e4m3fn], ids=lambda dtype: dtype.__name__)
def test_spans_that_are_no_powers_of_two(device, dtype, orders, unit):
    check(dtype, (80, 208, 240), (64, 144, 96), orders, max_sm=UNITS[unit], warps=4, stages=2)


def test_wgmma_and_tma_stop_at_the_bounds():
    a, b, c = np.zeros((64, 960), tn.f16), np.zeros((960, 960), tn.f16), np.zeros((64, 960), tn.f32)
    ptx = tn.compile(tn.tile_kernel(product), (a, b, c, 64, 192, 48), arch="sm_90a").ptx
    assert ptx.count("m64n192k16") == ptx.count("wgmma.mma_async") == 3
    assert str(2 * (64 * 64 + 48 * 192)) in ptx  # the bytes that a stage expects


@pytest.mark.usually(unit=["mma"])
@pytest.mark.parametrize("unit", ["wgmma", "mma"])
def test_aligned_rows_are_prefetched_wherever_they_end(device, unit):
    padded = np.full((2, 77, 80), np.nan, tn.f16)
    padded[..., :77] = numbers((2, 77, 77), np.dtype(tn.f16))
    (a, b), c = tn.to_device(padded)[..., :77], np.zeros((77, 77), tn.f32)
    kernel, args = tn.tile_kernel(product, max_sm=UNITS[unit]), (a, b, c, 128, 128, 32)
    kernel.over(1)(*args)
    np.testing.assert_allclose(c, a.numpy().astype(float) @ b.numpy(), 1e-5, 1e-4)
    assert "pipelined by" in str(tn.compile(kernel, args, arch="sm_90a").remarks)


@pytest.mark.thorough
@pytest.mark.parametrize("tiles", [(64, 256, 256), (64, 144, 160), (64, 16, 160)], ids=str)
def test_8_bit_floats_in_several_short_sums(device, tiles):
    check(tn.f8e4m3fn, (70, 208, 336), tiles, "CF", warps=4, stages=2)


@pytest.mark.parametrize(("fastmath", "pending"), [(False, 0), (True, 1)])
@pytest.mark.usually(fastmath=[False])
def test_only_fastmath_leaves_a_sum_of_8_bit_floats_to_the_tensor_cores(sim, fastmath, pending):
    a, c = tn.zeros((64, 256), tn.f8e4m3fn), tn.zeros((64, 64), tn.f32)
    kernel = tn.tile_kernel(fastmath=fastmath)(product)
    ptx = tn.compile(kernel, (a, a.T, c, 64, 64, 128), arch="sm_90a").ptx
    assert ("add.rn.f32" in ptx or "add.f32" in ptx) != fastmath
    assert ptx.count("wgmma.wait_group.sync.aligned 1") == pending


@pytest.mark.thorough
@pytest.mark.parametrize("unit", UNITS)
@pytest.mark.parametrize("dtypes", [(tn.u8, tn.i8), (tn.f8e4m3fn, tn.f8e5m2)], ids=str)
def test_two_kinds_of_8_bit_operands(device, dtypes, unit):
    a, b = numbers((80, 144), np.dtype(dtypes[0])), numbers((144, 48), np.dtype(dtypes[1]), seed=1)
    c = np.zeros((80, 48), np.int32 if a.dtype.kind == "u" else np.float32)
    tn.tile_kernel(max_sm=UNITS[unit])(product).over(2, 2)(a, b, c, 64, 32, 64)
    assert (c == a.astype(float) @ b.astype(float)).all()


@pytest.mark.thorough
@pytest.mark.parametrize("orders", ["CF", "FC", "FF"])
@pytest.mark.parametrize("dtype", [tn.f32, tn.f64], ids=lambda dtype: dtype.__name__)
def test_wide_floats_in_each_order(device, dtype, orders):
    check(dtype, tiles=(64, 32, 32), orders=orders)


@pytest.mark.usually(dtype=[tn.f64])
@pytest.mark.parametrize("dtype", WIDE, ids=lambda dtype: dtype.__name__)
def test_each_wide_type(device, dtype):
    check(dtype, tiles=(64, 32, 16))


@pytest.mark.usually(dtype=[tn.f8e4m3fn], orders=["FF"], unit=["wgmma"])
@pytest.mark.parametrize("unit", ["wgmma", "mma"])
@pytest.mark.parametrize("orders", ["CF", "FC", "FF"])
@pytest.mark.parametrize("dtype", [tn.f16, tn.f8e4m3fn], ids=lambda dtype: dtype.__name__)
def test_transposed_operands(device, dtype, orders, unit):
    check(dtype, orders=orders, max_sm=UNITS[unit])


@pytest.mark.thorough
def test_bytes_that_wgmma_needs_transposed_are_stored_by_words(device):
    check(tn.i8, (80, 144, 272), tiles := (64, 128, 128))
    a, c = np.zeros((256, 256), np.int8), np.zeros((256, 256), np.int32)
    ptx = tn.compile(tn.tile_kernel(product), (a, a.copy(), c, *tiles), arch="sm_90a").ptx
    assert "st.shared.b32" in ptx and "st.shared.b8" not in ptx


@pytest.mark.thorough
@pytest.mark.parametrize("sizes", [(70, 34, 66), (70, 33, 67)], ids=["4 bytes", "2 bytes"])
def test_rows_that_tma_cannot_take(device, sizes):
    check(tn.f16, sizes)


@pytest.mark.thorough
@pytest.mark.parametrize("unit", UNITS)
@pytest.mark.parametrize("warps", [1, 2, 8, 16, 32])
def test_every_number_of_warps(device, warps, unit):
    check(tn.f16, (128, 128, 72), (64, 128, 32), warps=warps, max_sm=UNITS[unit])


@pytest.mark.usually(tiles=[(4, 2, 8)])
@pytest.mark.parametrize(
    "tiles",
    [(1, 1, 1), (4, 2, 8), (64, 1, 8), (64, 16, 16), (48, 24, 24), (256, 8, 128), (64, 512, 16)],
    ids=str,
)
def test_tiles_of_odd_shapes(device, tiles):
    check(tn.f16, [8 * tn.cdiv(size + 1, 8) for size in tiles], tiles)


@pytest.mark.thorough
@pytest.mark.parametrize("orders", ["CC", "FF"])
def test_tf32_is_exact_on_small_integers(device, orders):
    check(tn.f32, tiles=(64, 32, 16), orders=orders, tf32=True)


def whole(a, b, c):
    c[...] = a @ b


@pytest.mark.thorough
@pytest.mark.parametrize(("tf32", "expected"), [(False, 1 + 2**-12), (True, 1)])
def test_only_tf32_rounds_the_operands(device, tf32, expected):
    a, c = np.full((16, 16), 1 + 2**-12, np.float32), np.zeros((16, 16), np.float32)
    tn.tile_kernel(tf32=tf32)(whole).over(1)(a, np.eye(16, dtype=np.float32), c)
    assert (c == expected).all()


@pytest.mark.thorough
@pytest.mark.parametrize("unit", ["mma", "fma"])
@pytest.mark.parametrize("shapes", [(3, 20, 24, 40), (8, 2, 4, 2)], ids=str)
def test_stacks_of_matrices(device, shapes, unit):
    batch, m, k, n = shapes
    a, b = numbers((batch, m, k), np.float16), numbers((batch, k, n), np.float16, seed=1)
    assert_agrees(whole, a, b, np.zeros((batch, m, n), np.float32), max_sm=UNITS[unit])


def chained(a, b, c):
    c[...] = (a @ b % 3).astype(a.dtype) @ b.T


@pytest.mark.thorough
@pytest.mark.parametrize("unit", UNITS)
@pytest.mark.parametrize("dtype", [tn.bf16, tn.i8], ids=lambda dtype: dtype.__name__)
def test_a_product_as_the_left_operand_of_another(device, dtype, unit):
    a, b = numbers((100, 48), dtype), numbers((48, 80), dtype, seed=1)
    assert_agrees(chained, a, b, np.zeros((100, 48), np.float32), max_sm=UNITS[unit])


def with_its_transpose(a, c):
    c[...] = a @ a.T


@pytest.mark.thorough
def test_one_tile_as_both_operands(device):
    assert_agrees(with_its_transpose, numbers((60, 40), np.float16), np.zeros((60, 60), np.float32))


def of_sliced_values(a, b, c):
    x, y = a.copy(), b.copy()
    c[...] = x[:, :24] @ y[:24]


@pytest.mark.usually(unit=["mma"])
@pytest.mark.parametrize("unit", UNITS)
def test_the_part_of_a_value_that_a_slice_drops_is_not_multiplied(device, unit):
    a, b = numbers((64, 32), np.float16), numbers((32, 32), np.float16, seed=1)
    assert_agrees(of_sliced_values, a, b, np.zeros((64, 32), np.float32), max_sm=UNITS[unit])


def overwriting_its_operand(a, b, c):
    x = a.copy()
    a[...] = 0
    c[...] = x @ b
    b[...] = x[:32]
    c[...] += x @ b


@pytest.mark.thorough
@pytest.mark.parametrize("unit", UNITS)
def test_operands_are_read_between_the_stores_around_them(device, unit):
    a, b = numbers((64, 32), np.float16), numbers((32, 32), np.float16, seed=1)
    c = np.zeros((64, 32), np.float32)
    assert_agrees(overwriting_its_operand, a, b, c, max_sm=UNITS[unit])
