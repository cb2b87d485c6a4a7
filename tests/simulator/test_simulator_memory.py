"""The simulator's checks of memory: uninitialised reads, bounds and limits."""

import numpy as np
import pytest
from simulator_helpers import comment_at, error_from, ints

import tenorite as tn
from tenorite.simulator import launch
from tenorite.simulator.regions import NamedArray

pytestmark = pytest.mark.usefixtures("sim")


@tn.kernel
def half_written(out, space: tn.Const[object], row):
    tile = space((2, 3), tn.f32)
    if tn.block_idx.x == 0:
        tile[1, 2] = 1
    tile[0, 2] = 1
    out[tn.block_idx.x] = tile[row, 2]  # read


@pytest.mark.parametrize("space", [tn.shared, tn.local])
def test_a_read_of_what_only_an_earlier_block_wrote(space):
    half_written[2, 1](np.zeros(2), space, 0)
    error = error_from(tn.UninitializedError, half_written[2, 1], np.zeros(2), space, 1)
    assert (
        "tile[1, 2]" in error.message and comment_at(error) == "read" and error.block == (1, 0, 0)
    )
    with tn.use_device("sim", uninitialized=False):
        half_written[2, 1](np.zeros(2), space, 1)


def test_what_is_written_of_an_empty_array_is_remembered_between_launches():
    @tn.kernel
    def put(a, i):
        a[i] = 1

    @tn.kernel
    def get(a, i, out):
        out[0] = a[i]

    @tn.kernel
    def bump(a, i):
        tn.atomic.add(a, i, 1)

    a = tn.empty(4, np.int32)
    put[1, 1](a, 2)
    get[1, 1](a, 2, ints())
    bump[1, 1](a, 2)
    get[1, 1](tn.zeros(4, np.int32), 3, ints())
    assert "a[3]" in error_from(tn.UninitializedError, get[1, 1], a, 3, ints()).message
    assert "a[1]" in error_from(tn.UninitializedError, bump[1, 1], a, 1).message


def test_an_unwritten_value_is_blamed_for_what_follows_from_it():
    @tn.kernel
    def k(out, endless):
        s = tn.shared(1, tn.i32)
        while s[0] == 0 and endless:
            out[0] += 1
        out[0] = 1 // s[0]

    for endless in (False, True):
        assert "s[0]" in error_from(tn.UninitializedError, k[1, 1], ints(), endless).message


def test_no_switch_lets_a_kernel_out_of_its_arrays():
    @tn.kernel(checks=False)
    def k(a, i, n):
        with tn.unchecked():
            a[i] = 1 // n

    with tn.use_device("sim", races=False, barriers=False, deadlock=False, uninitialized=False):
        assert "index 1099511627776" in error_from(IndexError, k[1, 1], ints(4), 2**40, 1).message
        error_from(ZeroDivisionError, k[1, 1], ints(4), 0, 0)
    with pytest.raises(tn.DriverError, match="always checks bounds"):
        tn.use_device("sim", bounds=False)


def test_a_threads_stack_is_limited():
    def big(i):
        scratch = tn.local(100_000, tn.f32)
        scratch[i] = 1
        return scratch[i]

    @tn.kernel
    def fits(out):
        out[tn.thread_idx.x] = big(tn.thread_idx.x)

    @tn.kernel
    def too_deep(out):
        out[0] = big(0) + big(1)

    out = ints(64)
    fits[1, 64](out)
    assert out.all()
    with pytest.raises(tn.LaunchError, match=r"800000 bytes .* limit is 524288"):
        too_deep[1, 1](out)


def test_running_out_of_memory_for_the_checks_is_an_error(monkeypatch):
    @tn.kernel
    def fill(a):
        a[tn.global_idx.x] = 1

    monkeypatch.setattr(launch.host_memory, "physical_bytes", lambda: 8 << 20)
    with pytest.raises(tn.LaunchError, match="race check"):
        fill.over(2**20)(ints(2**20))
    with tn.use_device("sim", races=False):
        fill.over(2**20)(ints(2**20))


@pytest.mark.parametrize("view", [np.s_[:], np.s_[::-1, 1:, ::2], np.s_[1, ::-2], np.s_[..., 3]])
def test_an_address_is_named_by_its_index(view):
    base = np.arange(60).reshape(3, 4, 5)
    array = base[view].T
    strides = [stride // 8 for stride in array.strides]
    named = NamedArray("a", 8 * int(array.flat[0]), 8, 8, array.shape, strides)
    indices = {value: named.index_at(8 * value + 3) for value in range(60)}
    assert {value: index for value, index in indices.items() if index} == {
        int(value): index for index, value in np.ndenumerate(array)
    }


def test_a_local_array_made_again_is_unwritten_again():
    @tn.kernel
    def k(out):
        for iteration in range(2):
            scratch = tn.local(1, tn.i32)
            if iteration == 0:
                scratch[0] = 1
            out[iteration] = scratch[0]

    assert "scratch[0]" in error_from(tn.UninitializedError, k[1, 1], ints(2)).message
