"""The parts of `numba.cuda` that kernels use."""

import ctypes
import math

import numpy as np
import pytest

import tenorite as tn
from tenorite.compat import numba as compat

FULL = 0xFFFFFFFF


def test_indices(numba):
    cuda = numba.cuda

    @cuda.jit
    def places(out):
        x, y, z = cuda.grid(3)
        out[z, y, x, 0] = cuda.blockIdx.x * cuda.blockDim.x + cuda.threadIdx.x
        out[z, y, x, 1] = cuda.blockIdx.y * cuda.blockDim.y + cuda.threadIdx.y
        out[z, y, x, 2] = cuda.gridsize(1) + 100 * cuda.gridsize(3)[2] + 1000 * cuda.gridDim.y
        out[z, y, x, 3] = cuda.laneid + cuda.warpsize

    places[(2, 3, 2), (4, 2, 1)](out := np.zeros((2, 6, 8, 4), int))
    _, y, x = np.indices(out.shape[:3])
    expected = np.stack([x, y, np.full_like(x, 3208), 32 + x % 4 + y % 2 * 4], -1)
    np.testing.assert_array_equal(out, expected)


def test_local_shared_and_constant_arrays(numba):
    cuda, weights = numba.cuda, np.array([[1, 10], [100, 1000]])

    @cuda.jit
    def mix(a):
        private, i = cuda.local.array(shape=(2, 2), dtype=numba.int32), cuda.threadIdx.x
        fixed, dynamic = cuda.shared.array(4, np.int64), cuda.shared.array(0, numba.float32)
        table = cuda.const.array_like(weights)
        fixed[i], dynamic[i] = a[i], a[i] + 0.5
        cuda.syncthreads()
        private[i // 2, i % 2] = fixed[3 - i] * table[i // 2, i % 2]
        a[i] = private[i // 2, i % 2] + dynamic[3 - i] + dynamic.size

    mix[1, 4, 0, 24](a := np.arange(1.0, 5))
    assert a.tolist() == [14.5, 39.5, 208.5, 1007.5]


def test_barriers_that_count(numba):
    cuda = numba.cuda

    @cuda.jit
    def vote(out):
        i = cuda.threadIdx.x
        out[i, 0] = cuda.syncthreads_count(i % 3)
        out[i, 1], out[i, 2] = cuda.syncthreads_and(i + 1), cuda.syncthreads_and(i)
        out[i, 3], out[i, 4] = cuda.syncthreads_or(i // 69), cuda.syncthreads_or(i // 70)

    vote[1, 70](out := np.zeros((70, 5), int))
    assert out.tolist() == [[46, 1, 0, 1, 0]] * 70


ATOMICS = [
    ("add", np.float32, 1, 821),
    ("add", np.int64, 1, 821),
    ("sub", np.float64, 1, -819),
    ("sub", np.uint32, 1000, 180),
    ("max", np.float64, 1, 40),
    ("min", np.int32, 9, 1),
    ("nanmax", np.float32, math.nan, 40),
    ("nanmin", np.float64, math.nan, 1),
    ("nanmax", np.int32, 3, 40),
    ("and_", np.int32, -1, 0),
    ("or_", np.uint64, 64, 127),
    ("xor", np.int64, 1, 41),
]


@pytest.mark.parametrize(("name", "dtype", "start", "end"), ATOMICS)
def test_atomics(numba, name, dtype, start, end):
    module = tn.from_source(f"""
        from {numba.__name__} import cuda

        @cuda.jit
        def apply(a):
            cuda.atomic.{name}(a, (1, 0), cuda.grid(1) + 1)
    """)
    module.apply[2, 20](a := np.full((2, 1), start, dtype))
    np.testing.assert_array_equal(a, [[start], [end]])


@pytest.mark.parametrize("dtype", [np.uint32, np.uint64])
def test_atomics_that_wrap_and_swap(numba, dtype):
    cuda = numba.cuda

    @cuda.jit
    def apply(a, old):
        i = cuda.grid(1)
        old[0, i] = cuda.atomic.compare_and_swap(a, 0, 7)
        old[1, i] = cuda.atomic.inc(a, 1, 3)
        old[2, i] = cuda.atomic.dec(a, 2, 3)
        old[3, i] = cuda.atomic.exch(a, 3, 9)
        old[4, i] = cuda.atomic.cas(a, 4, 1, 5)

    apply[1, 6](a := np.zeros(5, dtype), old := np.zeros((5, 6), int))
    assert a.tolist() == [7, 2, 2, 9, 0]
    olds = [[0] + [7] * 5, [0, 0, 1, 1, 2, 3], [0, 0, 1, 2, 3, 3], [0] + [9] * 5, [0] * 6]
    assert np.sort(old).tolist() == olds


def test_an_atomics_index_may_be_a_float(numba):
    cuda = numba.cuda

    @cuda.jit
    def count(x, bins):
        cuda.atomic.add(bins, (math.floor(x[cuda.grid(1)] / 2), 0), 1)

    count[1, 3](np.array([0.5, 2.5, 3]), bins := np.zeros((2, 1)))
    assert bins.tolist() == [[1], [2]]


def test_shuffles_and_votes(numba):
    cuda = numba.cuda

    @cuda.jit
    def exchange(out):
        i = cuda.laneid
        out[0, i] = cuda.shfl_sync(FULL, i + 0.5, 3)
        out[1, i] = cuda.shfl_up_sync(FULL, i, 2)
        out[2, i] = cuda.shfl_down_sync(-1, numba.float32(i), 2)
        out[3, i] = cuda.shfl_xor_sync(FULL, i * 2**40, 1)
        out[4, i] = numba.uint32(cuda.ballot_sync(FULL, i % 2))
        out[5, i] = cuda.all_sync(FULL, i < 31) + 2 * cuda.any_sync(FULL, i == 31)
        out[6, i] = cuda.eq_sync(FULL, i > 40) + 2 * cuda.eq_sync(FULL, i > 4)
        out[7, i] = numba.uint32(cuda.match_any_sync(FULL, i // 16))
        out[8, i] = cuda.match_all_sync(FULL, 5)[1] + 2 * cuda.match_all_sync(FULL, i)[1]
        out[9, i] = cuda.lanemask_lt()
        cuda.syncwarp()
        if i < 4:
            out[10, i] = cuda.shfl_sync(0xF, i + 1, 2)
            cuda.syncwarp(0xF)

    exchange[1, 32](out := np.zeros((11, 32)))
    i = np.arange(32)
    expected = [3.5, i - 2 * (i > 1), i + 2 * (i < 30), (i ^ 1) * 2**40, 0xAAAAAAAA, 2, 1]
    expected += [0xFFFF << i // 16 * 16, 1, 2**i - 1, 3 * (i < 4)]
    np.testing.assert_array_equal(out, np.broadcast_arrays(*expected))


def test_a_full_mask_in_a_short_warp(numba):
    cuda = numba.cuda

    @cuda.jit
    def vote(out):
        out[cuda.laneid] = cuda.ballot_sync(FULL, True)

    vote[1, 5](out := np.zeros(5, int))
    assert out.tolist() == [31] * 5


def test_bits(numba):
    cuda = numba.cuda

    @cuda.jit
    def bits(narrow, wide, real, out):
        out[0], out[1] = cuda.popc(narrow), cuda.popc(wide)
        out[2], out[3] = cuda.clz(narrow), cuda.clz(wide)
        out[4], out[5], out[6] = cuda.ffs(narrow), cuda.ffs(wide), cuda.ffs(wide & 0)
        out[7], out[8] = cuda.brev(narrow), cuda.brev(wide)
        out[9] = cuda.selp(narrow > 1, 4, 5) + cuda.cbrt(real)
        out[10] = cuda.fma(1 + real / 2**33, 1 - real / 2**33, -1.0) * 2**60

    bits[1, 1](np.uint32(0b10110), np.uint64(3 << 40), 8.0, out := np.zeros(11, np.int64))
    assert out.tolist() == [3, 2, 27, 22, 2, 41, 0, 0b1101 << 27, 3 << 22, 6, -1]


def test_the_last_block_sees_what_the_others_fenced(numba):
    cuda = numba.cuda

    @cuda.jit
    def total(parts, done, out):
        parts[cuda.blockIdx.x] = cuda.blockIdx.x + 1
        cuda.threadfence_block()
        cuda.threadfence()
        if cuda.atomic.add(done, 0, 1) == cuda.gridDim.x - 1:
            cuda.threadfence_system()
            cuda.nanosleep(10)
            for part in parts:
                out[0] += part

    total[5, 1](np.zeros(5), np.zeros(1, np.int32), out := np.zeros(1))
    assert out[0] == 15


def test_a_grid_group(numba):
    cuda = numba.cuda

    @cuda.jit("void(int32[:, ::1])")
    def reverse(rows):
        i, group = cuda.grid(1), cuda.cg.this_grid()
        for row in range(1, len(rows)):
            rows[row, i] = rows[row - 1, -1 - i] + 1
            group.sync()

    (rows := np.zeros((4, 64), np.int32))[0] = np.arange(64)
    reverse[4, 16](rows)
    assert rows[3].tolist() == [*range(66, 2, -1)]
    assert reverse.overloads[reverse.signatures[0]].max_cooperative_grid_blocks(16) >= 4


def test_records(numba):
    cuda = numba.cuda
    body = np.dtype([("mass", np.float32), ("at", np.float64, 3), ("hits", np.int8)], align=True)

    @cuda.jit
    def move(bodies):
        item = bodies[cuda.grid(1)]
        item.at[1] += item["mass"] * 0.1
        item.hits += 200

    (bodies := np.zeros(2, body))["mass"] = 1, 3
    move[1, 2](on_device := cuda.to_device(bodies))
    assert on_device.copy_to_host()["at"].tolist() == [[0, 0.1, 0], [0, 3 * 0.1, 0]]
    assert on_device.copy_to_host()["hits"].tolist() == [-56, -56]


def test_array_methods(numba):
    @numba.cuda.jit
    def measure(a, out):
        out[0], out[1], out[2] = a.size * a.ndim, a.itemsize, a.shape[1]
        out[3], out[4] = a[1].sum(), max(a[0])
        out[5], out[6], out[7] = a[1].mean(), np.sum(a), a.nbytes
        out[8] = numba.float32(1).view(numba.int32)
        out[9:].fill(7)

    measure[1, 1](np.int8([[1, 5, 2], [100, 100, 100]]), out := np.zeros(11))
    assert out.tolist() == [12, 1, 3, 300, 5, 100, 308, 6, 0x3F800000, 7, 7]


def test_recursion(numba):
    cuda = numba.cuda

    @cuda.jit("i8(i8)", device=True)
    def fibonacci(n):
        return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)

    @cuda.jit
    def fill(out):
        out[cuda.grid(1)] = fibonacci(cuda.grid(1))

    fill[1, 8](out := np.zeros(8, int))
    assert out.tolist() == [0, 1, 1, 2, 3, 5, 8, 13]


def test_print(numba, capfd):
    @numba.cuda.jit
    def speak(a):
        print("first", a[0], len(a), a[0] > 0)

    speak[1, 1](np.float32([0.5]))
    numba.cuda.synchronize()
    ctypes.CDLL(None).fflush(None)
    assert capfd.readouterr().out == "first 0.500000 1 True\n"


def test_random_numbers_come_in_numbas_streams(numba):
    cuda, random = numba.cuda, numba.cuda.random

    @cuda.jit
    def draw(states, out):
        i = cuda.grid(1)
        out[i, 0] = random.xoroshiro128p_uniform_float64(states, i)
        out[i, 1] = random.xoroshiro128p_uniform_float32(states, i)
        out[i, 2] = random.xoroshiro128p_normal_float64(states, i)
        out[i, 3] = random.xoroshiro128p_normal_float32(states, i)

    states = random.create_xoroshiro128p_states(3, seed=2024, subsequence_start=5)
    assert states.copy_to_host()[2].tolist() == (12057905083903683071, 7676550334433541833)
    draw[1, 3](states, out := np.zeros((3, 4)))
    assert out[2, :2].tolist() == [0.06980697186897766, 0.8423358798027039]
    np.testing.assert_allclose(out[2, 2:], [-0.31926957057554245, -0.27988311648368835], rtol=1e-6)


def swapper(numba):
    """Return a device function that swaps a number with the one in its shared array."""
    cuda = numba.cuda

    @cuda.jit(device=True)
    def swap(value, is_first):
        slot = cuda.shared.array(1, np.int64)
        old = -1 if is_first else slot[0]
        slot[0] = value
        return old

    return swap


def test_calls_with_the_same_argument_types_share_a_shared_array(numba):
    cuda, swap = numba.cuda, swapper(numba)

    @cuda.jit
    def k(a, out):
        yes, no = a[0] > 0, a[0] < 0
        swap(a[0], yes)
        swap(numba.int32(a[1]), yes)
        swap(5, yes)
        swap(6, yes)
        out[0] = swap(a[2] + 0, no)
        out[1] = swap(a[3], no)
        out[2] = swap(is_first=no, value=a[0])
        out[3] = swap(numba.int32(a[0]), no)
        out[4] = swap(5, no)

    k[1, 1](np.array([10, 20, 30, 40]), out := np.zeros(5, np.int64))
    assert out.tolist() == [10, 30, 40, 20, 5]


def test_two_helpers_that_call_a_third_share_its_shared_array(device):
    """numba-cuda fails to link this."""
    cuda, swap = compat.cuda, swapper(compat)

    @cuda.jit(device=True)
    def indirect(a):
        return swap(a[1], a[0] < 0)

    @cuda.jit
    def k(a):
        swap(a[0], a[0] > 0)
        a[2] = indirect(a)

    k[1, 1](a := np.array([10, 20, 0]))
    assert a[2] == 10


def test_each_call_of_an_inline_helper_has_its_own_shared_array(numba):
    cuda = numba.cuda

    @cuda.jit(device=True, inline="always")
    def scratch():
        return cuda.shared.array(1, np.int64)

    @cuda.jit(device=True)
    def pair(value, is_first):
        first, second = scratch(), scratch()
        if is_first:
            first[0], second[0] = value, 2 * value
        return first[0] + second[0]

    @cuda.jit
    def k(a):
        a[1] = pair(a[0], a[0] > 0)
        a[2] = pair(a[1], a[0] < 0)

    k[1, 1](a := np.array([1, 0, 0]))
    assert a.tolist() == [1, 3, 3]


def test_a_loop_over_a_tuple_has_one_shared_array(numba):
    cuda = numba.cuda

    @cuda.jit
    def k(a):
        for step in (a[0], a[1], a[2]):
            total = cuda.shared.array(1, np.int64)
            total[0] = step if step == 1 else total[0] + step
            a[3] = total[0]

    k[1, 1](a := np.array([1, 2, 4, 0]))
    assert a[3] == 7


def test_an_unassigned_variable_is_zero(numba):
    cuda = numba.cuda

    @cuda.jit
    def k(a, out):
        i = cuda.threadIdx.x
        if i:
            number, fraction, pair = a[i], 2.5, (a[0], a[1])
        for last in range(3 * i):  # noqa: B007
            pass
        for step in range(2):
            if step == 1:
                later = a[0]
            if step == i:
                out[i, 4] = later
        out[i, 0], out[i, 1], out[i, 2], out[i, 3] = number, fraction, pair[1], last

    k[1, 2](np.array([7, 8]), out := np.full((2, 5), -1.0))
    assert out.tolist() == [[0, 0, 0, 0, 0], [8, 2.5, 8, 2, 7]]


def test_an_unassigned_literal_is_zero_and_an_unassigned_array_is_an_error(device):
    cuda = compat.cuda

    @cuda.jit
    def k(a, n):
        if n > 0:
            literal = 5
        if n >= 0:
            view = a[1:]
        view[0] = literal

    k[1, 1](a := np.ones(2, np.int64), 0)
    assert a.tolist() == [1, 0]
    with pytest.raises(UnboundLocalError, match="'view'"):
        k[1, 1](a, -1)


def test_the_active_mask_holds_the_lanes_on_the_same_path(numba):
    cuda = numba.cuda

    @cuda.jit
    def k(out):
        i = cuda.threadIdx.x
        if i % 4 == 1:
            out[0, i] = cuda.activemask()
            cuda.atomic.add(out, (1, i), 1)
        else:
            cuda.atomic.sub(out, (1, i), 1)
            out[0, i] = cuda.activemask()

    k[1, 40](out := np.zeros((2, 40), np.int64))
    first, second = [0xDDDDDDDD, 0x22222222, 0xDDDDDDDD, 0xDDDDDDDD], [0xDD, 0x22, 0xDD, 0xDD]
    assert out[0].tolist() == first * 8 + second * 2


def test_the_simulators_lanes_run_together_again_where_their_paths_join(sim):
    cuda = compat.cuda

    @cuda.jit
    def k(out, flag):
        i = cuda.threadIdx.x
        for iteration in range(2):
            out[iteration, i] = cuda.activemask()
            if i == iteration:
                for _ in range(3):
                    cuda.atomic.add(flag, 1, 1)
                out[2, i] = cuda.activemask()
        for _ in range(i):
            out[3, i] = cuda.activemask()
        out[4, i] = cuda.activemask()
        if i == 3:
            out[5, i] = cuda.activemask()
            cuda.atomic.exch(flag, 0, 1)
        while not cuda.atomic.add(flag, 0, 0):
            pass

    k[1, 4](out := np.zeros((6, 4), np.int64), np.zeros(2, np.int32))
    whole = [15] * 4
    assert out.tolist() == [whole, whole, [1, 2, 0, 0], [0, 14, 12, 8], whole, [0, 0, 0, 8]]


def test_an_atomic_add_flushes_subnormal_numbers(numba):
    @numba.cuda.jit
    def add(a):
        numba.cuda.atomic.add(a, 0, a[1])

    add[1, 1](a := np.array([0, 1e-40], np.float32))
    assert a[0] == 0
