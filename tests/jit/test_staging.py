"""NumPy arrays as arguments: they are copied to the device and back, and keep their overlaps."""

import numpy as np
import pytest
from harness import assert_same
from launching import copy, copy2, entangle, entangle_kernel, floats, refused, saxpy, store

import tenorite as tn


def test_writing_through_a_view_leaves_its_neighbours(device):
    h = np.full(10, 7, tn.f32)
    copy.over(5)(floats(5), h[::2])
    assert_same(h, [1, 7] * 5)


def test_strides_that_are_no_multiple_of_the_element(device):
    records = np.zeros(5, [("tag", "u1"), ("x", "f4"), ("y", "f4")])
    records["tag"], records["x"], records["y"] = 9, np.arange(5), 100
    saxpy.over(5)(2.0, records["x"], records["y"])
    assert records.tolist() == [(9, k, 100 + 2 * k) for k in range(5)]


def test_a_misaligned_array(device):
    y = np.zeros(17, tn.u8)[1:].view(tn.f32)
    saxpy.over(4)(2.0, floats(4), y)
    assert_same(y, [2] * 4)


def test_foreign_byte_order_is_refused(device):
    source, target = np.arange(4, dtype=np.dtype(tn.i32).newbyteorder()), np.zeros(4, tn.i32)
    with refused("parameter 'source'"):
        copy.over(4)(source, target)


def test_read_only_arrays_can_be_read_but_not_written(device):
    frozen, y = floats(4), floats(4)
    frozen.flags.writeable = False
    saxpy.over(4)(2.0, frozen, y)
    assert_same(y, [3] * 4)
    with refused("parameter 'y'"):
        saxpy.over(4)(2.0, y, frozen)
    assert_same(frozen, [1] * 4)


@pytest.mark.parametrize(
    "source",
    [
        np.broadcast_to(np.arange(4), (3, 4)),
        np.broadcast_to(np.arange(3)[:, None], (3, 4)),
        np.broadcast_to(np.array(7), (3, 4)),
        np.lib.stride_tricks.sliding_window_view(np.arange(6), 4),
    ],
    ids=["rows", "columns", "scalar", "windows"],
)
def test_arrays_that_repeat_elements(device, source):
    target = np.zeros((3, 4), tn.i64)
    copy2.over(4, 3)(source, target)
    assert_same(target, source)


def test_empty_arrays(device):
    @tn.kernel
    def measure(a, b, out):
        for k in range(len(a)):
            a[k] = 1
        out[0], out[1], out[2] = len(a), len(b), b.size

    out = np.full(3, -1)
    measure[1, 1](np.zeros(0), np.zeros((3, 0)), out)
    assert_same(out, [0, 3, 0])


def test_elements_that_the_kernel_skips_keep_their_values(device):
    out = np.arange(5.0)
    store[1, 1](9.0, out)
    assert_same(out, [9, 1, 2, 3, 4])


def test_each_launch_reads_the_array_afresh(device):
    x, y = floats(4), floats(4, 0)
    launch = saxpy[1, 4]
    launch(1.0, x, y)
    x[:], y[0] = 10, 100
    launch(2.0, x, y)
    assert_same(y, [120, 21, 21, 21])


OVERLAPS = {
    "apart": lambda h: (h[:6], h[6:]),
    "the same": lambda h: (h, h),
    "shifted up": lambda h: (h[1:], h[:-1]),
    "shifted down": lambda h: (h[:-3], h[3:]),
    "one element": lambda h: (h[:6], h[5:]),
    "inside": lambda h: (h[4:7], h),
    "reversed": lambda h: (h, h[::-1]),
    "interleaved": lambda h: (h[::2], h[1::2]),
    "other strides": lambda h: (h[::3], h[::2]),
    "row and column": lambda h: (h.reshape(3, 4)[1], h.reshape(3, 4)[:, 2]),
}


@pytest.mark.parametrize("case", OVERLAPS)
def test_overlapping_arguments_share_their_elements(device, case):
    entangle_kernel[1, 1](np.arange(12), np.arange(12))
    h, expected = np.arange(12), np.arange(12)
    entangle(*OVERLAPS[case](expected))
    entangle_kernel[1, 1](*OVERLAPS[case](h))
    assert_same(h, expected)


def test_an_argument_that_is_only_read_sees_writes_to_its_alias(device):
    @tn.kernel
    def reinterpret(bits, x, out):
        out[0] = x[1]
        bits[1] = 0x40000000
        out[1] = x[1]

    x, out = floats(2), floats(2, 0)
    reinterpret[1, 1](x.view(tn.u32), x, out)
    assert_same(out, [1, 2])
    assert_same(x, [1, 2])


def test_a_chain_of_overlaps(device):
    @tn.kernel
    def relay(first, last, middle):
        first[-1] = 50
        middle[-1] = middle[0] + 1
        last[-1] = last[0] + 1

    h = np.zeros(7, tn.i64)
    relay[1, 1](h[:3], h[4:], h[2:5])
    assert_same(h, [0, 0, 50, 0, 51, 0, 52])
