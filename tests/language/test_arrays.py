"""Indexing, array attributes, and arrays as values."""

import numpy as np
import pytest
from harness import (
    ELEMENTS,
    INTEGERS,
    SIGNED,
    assert_refused,
    assert_runs_as_python,
    assert_same,
    kernel_from,
    sample,
)

import tenorite as tn

LAYOUTS = {
    "contiguous": lambda a: a,
    "transposed": lambda a: a.T,
    "fortran": np.asfortranarray,
    "reversed": np.flip,
    "rows apart": lambda a: a[::2],
    "columns apart": lambda a: a[..., ::2],
    "window": lambda a: a[(slice(1, -1),) * a.ndim],
    "one column": lambda a: a[..., 1:2],
}


@tn.kernel
def copy(source, target):
    i = tn.global_idx.x
    if i < len(target):
        target[i] = source[i]


@pytest.mark.parametrize("dtype", ELEMENTS)
def test_every_element_type(device, dtype):
    source, target = sample(dtype, 100), sample(dtype, 103, seed=1)
    expected = np.concatenate([source, target[100:]])
    copy.over(100)(source, target[:100])
    assert_same(target, expected)


def numbering_kernel(rank):
    """Return a kernel that adds to each element a number whose digits are its indices."""
    names = [f"i{axis}" for axis in range(rank)]
    loops = [f"{'    ' * axis}for i{axis} in range(a.shape[{axis}]):" for axis in range(rank)]
    number = " + ".join(f"{name} * {10**axis}" for axis, name in enumerate(names))
    return kernel_from(["a"], "\n".join(loops) + f" a[{', '.join(names)}] += {number}")


@pytest.mark.parametrize("rank", [1, 2, 3, 4, 5])
def test_ranks_and_layouts(device, rank):
    kernel = numbering_kernel(rank)
    shape = (6, 5, 4, 3, 4)[:rank]
    for view in LAYOUTS.values():
        base = np.arange(np.prod(shape), dtype=tn.i32).reshape(shape) * 100_000
        expected = base.copy()
        actual_view, expected_view = view(base), view(expected)
        for axis, indices in enumerate(np.indices(expected_view.shape)):
            expected_view += indices * 10**axis
        kernel[1, 1](actual_view)
        assert_same(actual_view, expected_view)
        assert_same(base, expected)


def test_copying_a_transpose(device):
    @tn.kernel
    def copy2(source: tn.Array2[tn.i64], target: tn.Array2[tn.i64]):
        i, j = tn.thread_idx.y, tn.thread_idx.x
        target[i, j] = source[i, j]

    target = np.zeros((3, 2), tn.i64)
    copy2[1, (2, 3)](np.arange(6).reshape(2, 3).T, target)
    assert_same(target, [[0, 3], [1, 4], [2, 5]])


def test_zero_dimensions(device):
    def scalars(a, b, out):
        b[()] += a[()] * 2
        out[0], out[1], out[2] = a.ndim, a.size, len(a.shape)

    assert_runs_as_python(scalars, np.array(1.5), np.array(4.0), np.full(3, 9))


def test_negative_indices(device):
    def read(m, one, out):
        out[0], out[1], out[2] = m[1, -1], m[one, -one], m[-2, -3]
        out[3], out[4] = m[-one][-3 * one], m[-1][one]
        out[-1] = 77
        m[-2 * one, -one] = 88

    m, out = np.array([[1, 2, 3], [4, 5, 6]]), np.zeros(6, tn.i64)
    tn.kernel(read)[1, 1](m, 1, out)
    assert_same(out, [6, 6, 1, 4, 5, 77])
    assert_same(m, [[1, 2, 88], [4, 5, 6]])


def test_an_index_that_crosses_zero(device):
    @tn.kernel
    def rotate(a, out):
        i = tn.thread_idx.x
        out[i] = a[i - 3]

    a, out = np.arange(8)[::-1], np.zeros(8, tn.i64)
    rotate[1, 8](a, out)
    assert_same(out, np.roll(a, 3))


@pytest.mark.parametrize("dtype", INTEGERS)
def test_every_integer_type_indexes(device, dtype):
    @tn.kernel
    def gather(a, indices, out):
        i = tn.thread_idx.x
        out[i] = a[indices[i]]

    # The array is longer than the narrow types can count.
    a = np.arange(70_000, dtype=tn.i32)
    top = min(np.iinfo(dtype).max, len(a) - 1)
    indices = np.array([0, 1, top, *((-1, -top - 1) if dtype in SIGNED else ())], dtype)
    out = np.zeros(len(indices), tn.i32)
    gather[1, len(indices)](a, indices, out)
    assert_same(out, a[indices])


@pytest.mark.parametrize("layout", ["contiguous", "transposed", "reversed"])
def test_partial_indexing_gives_a_view(device, layout):
    def views(a, out):
        plane = a[1]
        row = plane[-1]
        row[0] = 500
        a[0][1][-1] += 1000
        a[0, 0][1] = a[1][0, 1]
        out[0], out[1], out[2], out[3] = plane.ndim, plane.size, len(row), plane.shape[0]

    a = LAYOUTS[layout](np.arange(24).reshape(2, 3, 4))
    assert_runs_as_python(views, a, np.zeros(4, tn.i64))


def test_a_tuple_as_the_index(device):
    def pick(m, where):
        place = where[1], where[0]
        m[place] = m[where] + 100

    assert_runs_as_python(pick, np.arange(9).reshape(3, 3), (0, -1))


@pytest.mark.parametrize("shape", [(2, 3, 4), (1, 1, 1), (3, 0, 2)])
def test_attributes(device, shape):
    def describe(a, axis, out):
        depth, height, width = a.shape
        out[0], out[1], out[2] = depth, height, width
        out[3], out[4], out[5] = len(a), a.size, a.ndim
        out[6], out[7], out[8] = a.shape[-1], a.shape[axis], len(a.shape)

    assert_runs_as_python(describe, np.zeros(shape, tn.f32), 1, np.full(9, -1))


@pytest.mark.parametrize(("dtype", "expected"), [(tn.u8, [44, 1]), (tn.f32, [300, 2])])
def test_dtype_is_a_compile_time_value(device, dtype, expected):
    @tn.kernel
    def typed(a, n, out):
        scratch = tn.local(1, a.dtype)
        scratch[0] = tn.i32(n)
        out[0] = scratch[0]
        if a.dtype == tn.u8:
            out[1] = a[0] | 1
        else:
            out[1] = 2

    out = np.zeros(2, tn.i64)
    typed[1, 1](np.zeros(1, dtype), 300, out)
    assert_same(out, expected)


@pytest.mark.parametrize("rounds", [0, 3, 4])
def test_swapping_arrays(device, rounds):
    def relax(front, back, rounds):
        for _ in range(rounds):
            for k in range(len(back)):
                back[k] = front[k % len(front)] + front[-1]
            front, back = back, front
        front[0] = -len(front)

    assert_runs_as_python(relax, np.arange(5), np.arange(14)[::-2], rounds)


def test_each_thread_selects_its_own_array(device):
    @tn.kernel
    def scatter(even, odd, lengths):
        i = tn.thread_idx.x
        target = odd if i % 2 else even
        target[i // 2] = i
        lengths[i] = len((even, odd)[i % 2])

    even, odd, lengths = np.zeros(4, tn.i32), np.zeros(10, tn.i32)[::2], np.zeros(8, tn.i32)
    scatter[1, 8](even, odd, lengths)
    assert_same(even, [0, 2, 4, 6])
    assert_same(odd, [1, 3, 5, 7, 0])
    assert_same(lengths, [4, 5] * 4)


def test_selecting_among_global_shared_and_local(device):
    @tn.kernel
    def anywhere(a, out):
        i = tn.thread_idx.x
        common, private = tn.shared(4, tn.i32), tn.local(5, tn.i32)
        common[i] = private[i] = 0
        if i == 0:
            chosen = a
        elif i == 1:
            chosen = common
        else:
            chosen = private
        chosen[i] = len(chosen)
        out[i, 0], out[i, 1], out[i, 2] = a[i], common[i], private[i]

    a, out = np.zeros(3, tn.i32), np.zeros((3, 3), tn.i32)
    anywhere[1, 3](a, out)
    assert_same(out, np.diag([3, 4, 5]))
    assert_same(a, [3, 0, 0])


def test_two_names_for_one_array(device):
    def alias(a, b, which):
        c = a if which else b
        before = a[0]
        c[0] = before + 5
        a[1] = a[0] - before
        for array in (a, b):
            array[2] += len(array)

    for which in (False, True):
        assert_runs_as_python(alias, np.arange(3), np.arange(4), which)


def test_an_element_is_a_copy(device):
    def keep(a):
        old = a[0]
        a[0] = 9
        old += 1
        a[1] = old

    assert_runs_as_python(keep, np.full(2, 4))


def test_indices_past_two_gigabytes(gpu):
    @tn.kernel
    def fill(a):
        for i in range(tn.global_idx.x, len(a), tn.global_dim.x):
            a[i] = 1

    a = tn.zeros(2**31 + 8, tn.u8)
    fill[1024, 256](a)
    assert np.count_nonzero(a.numpy()) == 2**31 + 8


def test_the_last_indices_past_two_gigabytes(device):
    @tn.kernel
    def fill_end(a, out):
        i = 2**31 - 8 + tn.thread_idx.x
        a[i] = tn.thread_idx.x
        tn.barrier()
        out[tn.thread_idx.x] = a[-1 - tn.thread_idx.x]

    fill_end[1, 16](tn.empty(2**31 + 8, tn.u8), out := np.zeros(16, tn.u8))
    assert out.tolist() == list(range(15, -1, -1))


def test_small_indices_with_offsets_past_four_gigabytes(gpu):
    @tn.kernel
    def mark(a, rows):
        i = rows[tn.thread_idx.x]
        a[i, -1] = i

    @tn.kernel
    def total(a, out):
        i = tn.global_idx.x
        if i < len(a):
            out[i] = a[i][a.shape[1] - 1]

    rows = np.array([1, 32_768, 69_999], tn.i32)
    a, out = tn.zeros((70_000, 16_384), tn.i32), np.ones(70_000, tn.i32)
    mark[1, 3](a, rows)
    total.over(len(out))(a, out)
    assert_same(out.nonzero()[0], rows)
    assert_same(out[rows], rows)


@pytest.mark.parametrize(
    "body",
    [
        "a[0, 0] = 1",
        "m[0, 0, 0] = 1",
        "a[1.0] = 1",
        "a[a[0] / 1] = 1",
        "a[True] = 1",
        "a[0] = a[a[0] > 0]",
        "a[0] = m",
        "a[0] = (1, 2)",
        "a[0] = a.no_such_attribute",
        "a[0] = a[0][0]",
        "a[0] = len(a[0])",
        "s = tn.local(len(a), tn.f32)",
        "s = tn.shared(a[0], tn.f32)",
        "s = tn.shared(-1, tn.f32)",
        "s = tn.local(4, str)",
        "a[0] = (a if a[0] else x)[0]",
        "a[0] = len(a if a[0] else m)",
    ],
)
def test_refused_uses(body):
    assert_refused(body, a=np.zeros(2, tn.i32), m=np.zeros((2, 2), tn.i32), x=np.zeros(2, tn.f32))
