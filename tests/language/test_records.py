"""Arrays of NumPy structured dtype."""

import numpy as np
import pytest
from expectations import kernel_error, refused
from harness import assert_same, marked_line

import tenorite as tn

FIELDS = [("tag", tn.u8), ("x", tn.f64), ("n", tn.i32), ("w", tn.i16)]
ALIGNED, PACKED = np.dtype(FIELDS, align=True), np.dtype(FIELDS)
SCATTERED = np.dtype(
    {
        "names": ["tag", "x", "n", "w"],
        "formats": [tn.u8, tn.f64, tn.i32, tn.i16],
        "offsets": [31, 16, 0, 6],
        "itemsize": 40,
    }
)

record_layouts = pytest.mark.parametrize(
    "dtype", [ALIGNED, PACKED, SCATTERED], ids=["aligned", "packed", "scattered"]
)


def records(dtype, length):
    """Return an array of records whose numbers all differ, as far as their types allow."""
    a, serial = np.zeros(length, dtype), iter(range(1, 10**6))

    def fill(part):
        if part.dtype.names:
            for name in part.dtype.names:
                fill(part[name])
        else:
            part[...] = np.reshape([next(serial) % 100 for _ in range(part.size)], part.shape)

    fill(a)
    return a


def assert_runs_as_numpy(function, *arrays):
    """Compare a kernel with NumPy, which gets recarrays so that `a[i].x` works there too."""
    expected = [a.copy().view(np.recarray) if a.dtype.names else a.copy() for a in arrays]
    function(*expected)
    tn.kernel(function)[1, 1](*arrays)
    for actual, expected_array in zip(arrays, expected, strict=True):
        assert (actual == np.asarray(expected_array)).all(), f"{actual} is not {expected_array}"


@record_layouts
def test_each_way_to_reach_a_field(device, dtype):
    def reach(a, out):
        for i in range(len(a)):
            out[i] = a[i]["x"] + a[i].n * 100 + a["tag"][i] * 0.5
            a[i]["n"] -= 1000
            a[i].x = a[-1].w / 4
            a["tag"][i] += 1
        column = a["w"]
        column[-2] = len(column)

    assert_runs_as_numpy(reach, records(dtype, 5), np.zeros(5))


@record_layouts
def test_a_record_is_a_view_and_assignment_copies(device, dtype):
    def grow(record):
        record["n"] *= 2

    def move(a, b):
        p = a[0]
        before = p["x"]
        a[0]["x"] = -1.5
        p["w"] = p["x"] * -2 + before
        grow(p)
        a[1] = b[2]
        b[2]["n"] = 77
        a[2] = (1, 2.5, -3, b[0]["w"])
        a[3], a[4] = a[4], a[3]  # as in NumPy, this copies and does not swap
        for record in b:
            record["tag"] += 1

    assert_runs_as_numpy(move, records(dtype, 5), records(dtype, 3))


@pytest.mark.parametrize("align", [True, False])
def test_nested_and_subarray_fields(device, align):
    inner = np.dtype([("flag", tn.i8), ("mass", tn.f32)], align=align)
    fields = [("id", tn.u8), ("body", inner), ("at", tn.f64, 3), ("grid", tn.i16, (2, 3))]

    def reach(a):
        for i in range(len(a)):
            a[i]["body"]["mass"] += a[i].body.flag
            a[i]["at"][i] = a["at"][i, -1] + len(a[i]["at"])
            a[i].grid[1, i] = a["grid"][i, 0, 2] + a["body"]["flag"][i]
        a[0]["body"] = a[2]["body"]
        a[1] = a[0]

    assert_runs_as_numpy(reach, records(np.dtype(fields, align=align), 3))


def test_strided_matrices_of_records(device):
    @tn.kernel
    def mark(m):
        i, j = tn.thread_idx.y, tn.thread_idx.x
        m[i, j]["n"] = m["w"][i, j] + 1000 * i

    m = records(PACKED, 24).reshape(4, 6)
    expected = m.copy()
    part = expected[::-2, 1::2]
    part["n"] = part["w"] + 1000 * np.arange(2)[:, None]
    mark[1, (3, 2)](m[::-2, 1::2])
    assert m.tolist() == expected.tolist()


@record_layouts
def test_shared_and_device_arrays(device, dtype):
    @tn.kernel
    def reverse(a, out):
        tile, i = tn.shared(64, dtype), tn.thread_idx.x
        tile[i] = a[i]
        tile[i].n += 1
        tn.barrier()
        out[i] = tile[63 - i]

    a, out = records(dtype, 64), tn.zeros(64, dtype)
    reverse[1, 64](tn.to_device(a), out)
    a["n"] += 1
    assert out.dtype == dtype
    assert out.numpy().tolist() == a[::-1].tolist()


def test_atomics_on_an_aligned_field(device):
    @tn.kernel
    def count(a):
        i = tn.thread_idx.x
        tn.atomic.add(a["n"], i % 3, 1)
        tn.atomic.add(a["x"], -1, 0.5)

    a = np.zeros(3, ALIGNED)
    count[2, 48](a)
    assert_same(a["n"], [32, 32, 32])
    assert a.tolist()[2] == (0, 48.0, 32, 0)


def test_indices_of_records_and_subarrays_are_checked(device):
    @tn.kernel
    def read(a, i, j):
        a[0]["id"] = a[i]["at"][j]  # here

    a = np.zeros(4, [("at", tn.f32, 3), ("id", tn.f32)])
    for i, j in ((4, 0), (0, 3), (1, -4)):
        assert kernel_error(IndexError, read[1, 1], a, i, j).location.line == marked_line(read)


@refused("mass", a=np.zeros(2, ALIGNED))
def test_an_unknown_field(a):
    a[0]["mass"] = 1  # here


@refused(a=np.zeros(2, ALIGNED))
def test_a_tuple_of_the_wrong_length(a):
    a[0] = (1, 2.0)  # here


@refused("align", a=np.zeros(2, PACKED))
def test_no_atomics_on_a_misaligned_field(a):
    tn.atomic.add(a["n"], 0, 1)  # here
