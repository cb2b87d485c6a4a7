"""Device arrays: making them, their views, copies, and their memory."""

import gc
import pickle
from copy import copy as shallow_copy
from copy import deepcopy

import numpy as np
import pytest
from harness import ELEMENTS, assert_same, sample
from hypothesis import given, settings
from hypothesis.extra.numpy import basic_indices
from launching import copy, copy2, entangle, entangle_kernel, floats, refused, saxpy, store

import tenorite as tn
from tenorite.arrays import copies


@pytest.mark.parametrize("kind", ELEMENTS)
def test_device_arrays_round_trip(device, kind):
    a = sample(kind, (3, 4))
    for host in (a, a.T, a[::-1, ::2], a[:0], a[0, 0, ...]):
        on_device = tn.to_device(host)
        assert (on_device.shape, on_device.dtype) == (host.shape, host.dtype)
        back = on_device.numpy()
        assert back.dtype == host.dtype
        assert_same(back, host)


def test_empty_and_zeros(device):
    tn.to_device(floats(6, 9))
    zeros, empty = tn.zeros((2, 3), tn.f32), tn.empty((2, 3), tn.i16)
    assert isinstance(zeros, tn.DeviceArray)
    assert_same(zeros.numpy(), np.zeros((2, 3)))
    assert (empty.shape, empty.dtype, tn.empty(5, tn.u8).shape) == ((2, 3), tn.i16, (5,))
    copy2.over(3, 2)(np.arange(6).reshape(2, 3), empty)
    assert_same(empty.numpy(), [[0, 1, 2], [3, 4, 5]])


def test_device_arrays_are_used_in_place_and_in_order(device):
    host = floats(1000)
    x, y = tn.to_device(host), tn.zeros(1000, tn.f32)
    host[:] = 50
    for _ in range(20):
        saxpy.over(1000)(0.5, x, y)
    saxpy.over(1000)(1.0, y, y)
    copy.over(1000)(y, host)
    assert_same(host, floats(1000, 20))
    assert_same(x.numpy(), floats(1000))


def test_a_device_array_of_the_wrong_dtype(device):
    with refused("parameter 'x'"):
        saxpy[1, 4](2.0, tn.zeros(4, tn.f64), tn.zeros(4, tn.f32))


# Views

CUBE = np.arange(60, dtype=tn.i32).reshape(3, 4, 5)


def test_indexing_follows_numpy(device):
    cube = tn.to_device(CUBE)

    @settings(max_examples=60, deadline=None, derandomize=True, database=None)
    @given(basic_indices(CUBE.shape, allow_newaxis=True))
    def check(index):
        view, expected = cube[index], np.asarray(CUBE[index])
        assert view.shape == expected.shape
        assert_same(view.numpy(), expected)

    check()


VIEWS = {
    "transposed": lambda a: a.T,
    "axes": lambda a: a.transpose(1, -1, 0),
    "axes in a tuple": lambda a: a.transpose((2, 0, 1)),
    "flat": lambda a: a.reshape(-1),
    "reshaped": lambda a: a.reshape((6, 1, 10)),
    "gaps, reshaped": lambda a: a[:, :, ::-2].reshape(12, 3),
    "an axis split": lambda a: a.T.reshape(5, 2, 2, 3, 1),
    "twice": lambda a: a[::-1][1:, 2][..., ::2],
    "one element": lambda a: a[1, 2, 3, ...],
    "nothing": lambda a: a[:0].reshape(5, 0),
}


@pytest.mark.parametrize("case", VIEWS)
def test_a_view_shares_its_elements(device, case):
    cube, expected = tn.to_device(CUBE), CUBE.copy()
    view = VIEWS[case](cube)
    assert_same(view.numpy(), VIEWS[case](CUBE))
    assert_same(view.copy().numpy(), VIEWS[case](CUBE))
    view.copy_from(np.asarray(-VIEWS[case](CUBE)))
    VIEWS[case](expected)[...] *= -1
    assert_same(cube.numpy(), expected)


def test_kernels_take_views(device):
    h = tn.zeros((3, 4), tn.f32)
    copy2.over(2, 3)(tn.to_device(np.arange(6, dtype=tn.f32).reshape(2, 3)).T, h[:, 1::2])
    assert_same(h.numpy(), [[0, 0, 0, 3], [0, 1, 0, 4], [0, 2, 0, 5]])
    assert (h.strides, h[::-1, ::2].strides, h.device[:3]) == ((16, 4), (-16, 8), device)


def test_views_of_one_array_are_known_to_overlap(device):
    h, expected = tn.to_device(np.arange(12)), np.arange(12)
    for pick in (lambda a: (a[:6], a[6:]), lambda a: (a[2:8], a[4:10])) * 2:
        entangle(*pick(expected))
        entangle_kernel[1, 1](*pick(h))
    assert_same(h.numpy(), expected)


def test_a_view_outlives_its_array(device):
    view = tn.to_device(floats(100, 7))[50:]
    others = [tn.to_device(floats(100, 9)) for _ in range(3)]
    assert_same(view.numpy(), floats(50, 7))
    assert_same(others[0].numpy(), floats(100, 9))


@pytest.mark.parametrize(
    ("change", "kind"),
    [
        (lambda a: a[3], IndexError),
        (lambda a: a[0, 0, 0, 0], IndexError),
        (lambda a: a[[0, 1]], IndexError),
        (lambda a: a[True], IndexError),
        (lambda a: a[1.0], IndexError),
        (lambda a: a[::0], ValueError),
        (lambda a: a.reshape(7), ValueError),
        (lambda a: a.reshape(2.5), TypeError),
        (lambda a: a.T.reshape(60), ValueError),
        (lambda a: a.transpose(0, 0, 1), ValueError),
        (lambda a: a.item(), ValueError),
        (lambda a: len(a[0, 0, 0]), TypeError),
        (lambda a: a[0, 0, 0] == 0, TypeError),
    ],
)
def test_a_bad_view_is_our_error_and_numpys(sim, change, kind):
    with pytest.raises(kind) as caught:
        change(tn.to_device(CUBE))
    assert isinstance(pickle.loads(pickle.dumps(caught.value)), tn.LaunchError)


def test_rank_zero(device):
    @tn.kernel
    def bump(a):
        a[()] += 1

    host, on_device = np.array(4), tn.to_device(np.array(4))
    for array in (host, on_device, on_device, on_device):
        bump[1, 1](array)
    assert (host, on_device.item(), int(on_device), float(on_device)) == (5, 7, 7, 7.0)
    assert [bool(item) for item in tn.to_device([0, 2])] == [False, True]


# Copies

PAIR = np.dtype([("tag", "u1"), ("x", "f4")])


@pytest.mark.parametrize("kind", [tn.u8, tn.bf16, tn.c128, PAIR])
def test_the_kernel_that_copies_with_strides(device, kind):
    size = np.dtype(kind).itemsize
    host = np.random.default_rng(0).integers(0, 256, (4, 6, 2 * size), tn.u8).view(kind)
    source, target = tn.to_device(host), tn.zeros((2, 4, 7), kind)
    expected = np.zeros((2, 4, 7), kind)
    expected[:, :, 5::-2] = host.transpose(2, 0, 1)[:, :, 3:]
    ends = target[:, :, 5::-2].as_array_arg(), source.transpose(2, 0, 1)[:, :, 3:].as_array_arg()
    target._device.submit(
        copies.copy_by_kernel(*ends, target._device.default), target._device.default
    )
    assert target.numpy().tobytes() == expected.tobytes()


def test_assignment_broadcasts_and_converts(device):
    a, expected = tn.zeros((3, 4), tn.f32), np.zeros((3, 4), tn.f32)
    for index, value in [(..., 1), (1, [1, 2, 3, 4]), (np.s_[:, 2], np.arange(3)), ((0, 0), 2.5)]:
        a[index] = expected[index] = value
    a[2] = a[1]
    a[:, ::3] = a[0, 0]
    expected[2], expected[:, ::3] = expected[1], 2.5
    assert_same(a.numpy(), expected)
    for value in ([1, 2], "x", tn.zeros(4, tn.f64), tn.zeros(3, tn.f32)):
        with refused():
            a[0] = value
    assert_same(a.numpy(), expected)


def test_copies_that_overlap(device):
    a, expected = tn.to_device(np.arange(5000)), np.arange(5000)
    for target, source in ((np.s_[1:], np.s_[:-1]), (np.s_[::-1], np.s_[:])):
        a[target].copy_from(a[source])
        expected[target] = expected[source]
    assert_same(a.numpy(), expected)


def test_copy_to_leaves_a_views_neighbours(device):
    host = np.full(8, 7)
    tn.to_device(np.arange(4)).copy_to(host[::2])
    assert_same(host, [0, 7, 1, 7, 2, 7, 3, 7])


def test_copies_that_cannot_be_made(device):
    a, frozen = tn.zeros(4, tn.f32), floats(4)
    frozen.flags.writeable = False
    with refused("source", "(5)", "(4)"):
        a.copy_from(floats(5))
    with refused("target", "float64"):
        a.copy_to(np.zeros(4))
    with refused("source", "list"):
        a.copy_from([1, 2, 3, 4])
    with refused("read-only"):
        a.copy_to(frozen)
    with refused("byte order"):
        tn.to_device(np.zeros(4, np.dtype(tn.f32).newbyteorder()))


def test_pickles_and_copies_hold_the_contents(device):
    view = tn.to_device(CUBE)[1].T
    clones = [pickle.loads(pickle.dumps(view)), shallow_copy(view), deepcopy(view)]
    view[...] = 0
    for clone in clones:
        assert_same(clone.numpy(), CUBE[1].T)


def test_a_copy_carries_what_is_unwritten(sim):
    a, out = tn.empty(4, tn.f32), floats(2)
    a[:2] = 3
    b = a[::-1].copy()
    copy.over(2)(b[2:], out)
    assert_same(out, [3, 3])
    with pytest.raises(tn.UninitializedError):
        copy.over(2)(b[:2], out)


def test_arrays_move_between_the_simulator_and_a_gpu(gpu):
    on_gpu = tn.to_device(CUBE)
    with tn.use_device("sim"):
        simulated = tn.to_device(on_gpu.T)
    assert (simulated.device, tn.to_device(simulated).device) == ("sim", "gpu:0")
    assert_same(tn.to_device(simulated).numpy(), CUBE.T)
    with refused("'source' is on sim", "'target' is on gpu:0"):
        copy2.over(1)(simulated[0], on_gpu[0])


# Memory


def test_memory_is_counted_and_released(device):
    gc.collect()
    tn.release_memory()
    before = tn.memory_usage()
    a = tn.empty(2**27, tn.u8)
    assert tn.memory_usage().used == before.used + 2**27 <= tn.memory_usage().reserved
    del a
    assert tn.memory_usage().used == before.used
    tn.release_memory()
    assert tn.memory_usage().reserved < before.reserved + 2**27


def test_the_process_goes_on_after_running_out_of_memory(device):
    with pytest.raises(tn.OutOfMemoryError, match=str(2**50)) as caught:
        tn.zeros(2**50, tn.u8)
    assert isinstance(caught.value, MemoryError) and isinstance(caught.value, tn.DriverError)
    out = tn.zeros(1, tn.f32)
    store[1, 1](3, out)
    assert out.item() == 3


def test_views_past_two_gigabytes(gpu):
    @tn.kernel
    def fill(a):
        if tn.global_idx.x < len(a):
            a[tn.global_idx.x] = 1 + tn.global_idx.x % 7

    n = 2**31 + 8
    a = tn.zeros(n, tn.u8)
    for size in (16, 16, n):  # the small ones must not settle how the large one is indexed
        fill.over(size)(a[:size])
    assert_same(a[-16:].numpy(), 1 + np.arange(n - 16, n) % 7)
    assert_same(a[:: 2**30].numpy(), 1 + np.arange(0, n, 2**30) % 7)
    assert a.numpy().all()
