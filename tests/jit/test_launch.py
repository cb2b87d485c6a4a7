"""Launch configurations: grids, blocks, `over`, and the limits on them."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from harness import assert_same
from launching import floats, hungry, refused, saxpy, store

import tenorite as tn


@pytest.mark.parametrize("n", [1, 31, 256, 1000, 4097])
def test_over_covers_every_element_once(device, n):
    x, y = np.arange(n, dtype=tn.f32), floats(n)
    saxpy.over(n)(2.0, x, y)
    assert_same(y, 2 * x + 1)


@pytest.mark.parametrize("sizes", [(5, 3, 2), (1, 300, 1), (1, 1, 70), (40, 9, 1)])
def test_over_three_axes(device, sizes):
    @tn.kernel
    def visit(counts):
        x, y, z = tn.global_idx.x, tn.global_idx.y, tn.global_idx.z
        if x < counts.shape[0] and y < counts.shape[1] and z < counts.shape[2]:
            tn.atomic.add(counts, (x, y, z), 1)

    counts = np.zeros(sizes, tn.i32)
    visit.over(*sizes)(counts)
    assert_same(counts, np.ones(sizes))


@pytest.mark.parametrize("sizes", [(0,), (4, 0), (4, 4, 0)])
def test_an_empty_launch_does_nothing(device, sizes):
    out = np.zeros(1)
    store.over(*sizes)(1.0, out)
    assert out[0] == 0


def test_ways_to_spell_a_launch(device):
    launches = [
        saxpy[2, 4],
        saxpy[(2,), (4, 1, 1)],
        saxpy[np.int64(2), np.int32(4)],
        saxpy.configure(2, 4),
        saxpy.configure((2, 1), 4, shared=1024, stream=None),
    ]
    y = floats(9, 0)
    for launch in launches:
        launch(1.0, floats(9), y)
    assert_same(y, [5] * 8 + [0])


def test_a_kernel_without_parameters(device):
    @tn.kernel
    def complain():
        if tn.global_idx.x == 3:
            raise ValueError("reached")

    complain[1, 3]()
    tn.synchronize()
    with pytest.raises(ValueError, match="reached"):
        complain[1, 4]()
        tn.synchronize()


@pytest.mark.parametrize(
    ("grid", "block", "words"),
    [
        (1, 2048, [2048, 1024]),
        (1, (64, 32), [2048, 1024]),
        (1, (1, 1, 128), [128, 64]),
        ((1, 70_000), 1, [70_000, 65_535]),
        (2**31, 1, [2**31, 2**31 - 1]),
        (1, 0, []),
        (-1, 1, [-1]),
        (1.5, 1, [1.5]),
        ((1, 1, 1, 1), 1, []),
    ],
)
def test_impossible_shapes(device, grid, block, words):
    with refused(*words):
        store[grid, block](1.0, np.zeros(1))


def test_over_a_negative_size(device):
    with refused(-1):
        store.over(-1)(1.0, np.zeros(1))


def test_a_call_needs_a_launch_shape():
    with refused():
        store(1.0, np.zeros(1))


def test_too_much_shared_memory(device):
    @tn.kernel
    def greedy(out):
        s = tn.shared(2**18, tn.f32)
        s[tn.thread_idx.x] = 1
        tn.barrier()
        out[tn.thread_idx.x] = s[1 - tn.thread_idx.x]

    with refused(2**20):
        greedy[1, 2](floats(2))
    with refused(2**20):
        store.configure(1, 1, shared=2**20)(1.0, np.zeros(1))


def test_too_many_registers(gpu):
    a = np.ones((1024, 64))
    with refused(1024, "register"):
        hungry(64)[1, 1024](a, 1)
    hungry(64, max_registers=64)[1, 1024](a, 1)
    assert_same(a[:, 0], [sum(range(2, 66))] * 1024)


def test_the_block_option_is_a_contract(device):
    @tn.kernel(block=(8, 4))
    def count(out):
        tn.atomic.add(out, 0, 1)
        tn.atomic.max(out, 1, tn.block_dim.x * 10 + tn.block_dim.y)

    out = np.zeros(2, tn.i32)
    count[2, (8, 4)](out)
    assert_same(out, [64, 84])
    count.over(9, 3)(out)
    assert_same(out, [128, 84])
    for block in (32, (4, 8)):
        with refused():
            count[1, block](out)


def test_launches_from_several_host_threads(device):
    def work(k):
        y = floats(100, 0)
        for _ in range(10):
            saxpy.over(100)(float(k), floats(100), y)
        return y

    with ThreadPoolExecutor(4) as pool:
        assert_same([*pool.map(work, range(8))], [floats(100, 10 * k) for k in range(8)])
