"""Asynchronous copies, mbarriers, named barriers and clusters."""

import numpy as np
import pytest
from toolchain import python

import tenorite as tn


def numbered(*shape, dtype=tn.f32):
    return (1 + np.arange(np.prod(shape)) % 251).reshape(shape).astype(dtype)


def window(array, top, left, shape):
    padded = np.pad(array, 300)
    return padded[300 + top :, 300 + left :][: shape[0], : shape[1]]


def dump(tile, out):
    for n in range(tn.thread_idx.x, out.size, tn.block_dim.x):
        out[divmod(n, out.shape[1])] = tile[divmod(n, out.shape[1])]


def test_a_prefetch_is_only_a_hint(device):
    @tn.kernel
    def hinted(x):
        i = tn.thread_idx.x
        tn.async_copy.prefetch(x, (i - 2, i << 40))
        tn.async_copy.prefetch(x[0], tn.u32(i + 1))
        tn.async_copy.prefetch(x, (0, -1))
        x[0, i] += 1

    hinted[1, 32](x := numbered(1, 32, dtype=np.complex64))
    assert (x == numbered(1, 32) + 1).all()
    assert tn.compile(hinted, (x,), arch="sm_75").ptx.count("prefetch.global.L2") == 2


@pytest.mark.parametrize("width", [1, 2, 4])
def test_groups_of_copies(hopper, width):
    @tn.kernel
    def reverse(x, out):
        staged, i = tn.shared((2, 32 * width), tn.f32), tn.thread_idx.x * width
        for row in range(2):
            tn.async_copy.copy(staged, (row, i), x, (row, i), width)
            tn.async_copy.commit()
        for row in tn.unroll(range(2)):
            tn.async_copy.wait(1) if row == 0 else tn.async_copy.wait(0)
            tn.barrier()
            for j in range(i, i + width):
                out[row, j] = staged[row, -1 - j]

    x = numbered(2, 32 * width)
    reverse[1, 32](x, out := np.zeros_like(x))
    assert (out == x[:, ::-1]).all()
    if width > 1:
        for view in np.s_[:, 1:], np.s_[:, ::2]:
            with pytest.raises(ValueError, match=f"dense, and aligned to {4 * width} bytes"):
                reverse[1, 32](tn.to_device(numbered(2, 512))[view], out)


@pytest.mark.parametrize(("dtype", "transposed"), [(tn.f16, False), (tn.f32, True), (tn.u8, False)])
def test_a_tile_from_any_array(hopper, dtype, transposed):
    @tn.kernel
    def fetch(x, out, top, left):
        tile = tn.swizzled((32, 64), x.dtype, transposed=transposed)
        tn.async_copy.load(tile, x, (top, left), 64)
        tn.async_copy.commit()
        tn.async_copy.wait()
        tn.barrier()
        dump(tile, out)

    host, out = numbered(128, 128, dtype=dtype), np.zeros((32, 64), dtype)
    x = tn.to_device(host.T).T if transposed else tn.to_device(host)
    for view in np.s_[:, :], np.s_[:45, :71], np.s_[1:, 3:], np.s_[::-2, ::3]:
        for top, left in (0, 0), (16, 32), (-16, -32), (5, 3), (112, 96), (200, 0):
            fetch[1, 64](x[view], out, top, left)
            assert (out == window(host[view], top, left, out.shape)).all()


@tn.kernel
def by_tma(x, y, source, target, shape: tn.Const[tuple], transposed: tn.Const[bool]):
    tile, arrival = tn.swizzled(shape, x.dtype, transposed=transposed), tn.mbarrier.shared(1)
    if tn.thread_idx.x == 0:
        arrival.expect(tile.nbytes)
        tn.tma.load(tile, x, source, arrival)
    arrival.wait(0)
    for n in range(tn.thread_idx.x, shape[0] * shape[1], 32):
        tile[divmod(n, shape[1])] += n % 3
    tn.tma.fence()
    tn.barrier()
    if tn.thread_idx.x == 0:
        tn.tma.store(y, target, tile)
        tn.tma.wait()


@pytest.mark.parametrize(
    ("dtype", "shape", "transposed"),
    [
        (tn.f16, (24, 128), False),
        (tn.u8, (8, 96), False),
        (tn.f32, (16, 40), True),
        (tn.f64, (8, 16), False),
    ],
)
def test_tma_pads_and_clips(hopper, dtype, shape, transposed):
    def to_device(host):
        return (
            tn.to_device(host.swapaxes(1, 2)).transpose(0, 2, 1)
            if transposed
            else tn.to_device(host)
        )

    host, added = numbered(3, 48, 144, dtype=dtype), np.arange(np.prod(shape)).reshape(shape) % 3
    x = to_device(host)
    for (top, left), (row, column) in (
        ((0, 0), (0, 0)),
        ((-4, -16), (4, 32)),
        ((40, 128), (36, 112)),
    ):
        y, expected = to_device(np.zeros_like(host)), np.zeros((3, 300, 300))
        by_tma[1, 32](
            x[:, :45, :141],
            y[:, :40, : 128 + 7 * transposed],
            (2, top, left),
            (1, row, column),
            shape,
            transposed,
        )
        tile = window(host[2, :45, :141], top, left, shape) + added
        expected[1, row:, column:][: shape[0], : shape[1]] = tile
        expected[:, 40:], expected[:, :, 128 + 7 * transposed :] = 0, 0
        assert (y.numpy() == expected[:, :48, :144]).all()


def test_each_launch_has_its_own_tensor_maps(hopper):
    launch, added = by_tma[1, 32], np.arange(128).reshape(8, 16) % 3
    pairs = [(tn.to_device(numbered(8, n) + n), tn.zeros((8, n), tn.f32)) for n in (16, 16, 20, 16)]
    with tn.Graph() as graph:
        launch(*pairs[3], (0, 0), (0, 0), (8, 16), False)
    for x, y in pairs[:3]:
        launch(x, y, (0, 0), (0, 0), (8, 16), False)
    graph.replay()
    for x, y in pairs:
        assert (y.numpy()[:, :16] == x.numpy()[:, :16] + added).all()
    for x, why in [
        (tn.zeros((8, 17), tn.f32), "has a stride of 68 bytes"),
        (tn.zeros((8, 20), tn.f32)[:, 1:], "starts 4 bytes past a multiple of 16"),
        (tn.zeros((8, 16), tn.f32).T, "is not dense along its last axis"),
        (tn.zeros((0, 16), tn.f32), "has an axis that is empty"),
    ]:
        with pytest.raises(tn.LaunchError, match=f"parameter 'x' {why}"):
            launch(x, pairs[0][1], (0, 0), (0, 0), (8, 16), False)


def test_a_store_that_would_spill_past_the_rows_is_refused(hopper):
    x, launch = tn.zeros((8, 16), tn.f32), by_tma[1, 32]
    launch(x[:, :15], tn.zeros((8, 16), tn.f32)[:, :12], (0, 0), (0, 0), (8, 16), False)
    with pytest.raises(tn.LaunchError, match="'y' has 60 bytes along its dense axis"):
        launch(x[:, :15], tn.zeros((8, 16), tn.f32)[:, :15], (0, 0), (0, 0), (8, 16), False)


def test_tma_refuses_an_origin_that_the_gpu_would_abort_on(sim):
    x, y = numbered(8, 16), numbered(8, 16)
    with pytest.raises(ValueError, match="multiple of 4 elements, not at 2"):
        by_tma[1, 32](x, y, (0, 2), (0, 0), (8, 16), False)
    with pytest.raises(IndexError, match="cannot start at -1"):
        by_tma[1, 32](x, y, (0, 0), (-1, 0), (8, 16), False)
    with pytest.raises(IndexError, match=f"cannot reach index {2**32}"):
        by_tma[1, 32](x, y, (2**32, 0), (0, 0), (8, 16), False)


@tn.kernel
def relay(x, out):
    slot, ready, free = tn.shared(32, tn.f32), tn.mbarrier.shared(32), tn.mbarrier.shared(32, 2)[1]
    warp, lane = divmod(tn.thread_idx.x, 32)
    for step in range(len(out)):
        if warp == 0:
            slot[lane] = x[step, lane]
            ready.arrive()
            free.wait(step)
        else:
            ready.wait(step)
            out[step, lane] = slot[31 - lane]
            free.arrive()


def test_mbarriers_between_warps(hopper):
    x = numbered(5, 32)
    relay[1, 64](x, out := np.zeros_like(x))
    assert (out == x[:, ::-1]).all()
    assert "test_wait" in tn.compile(relay, (x, out), arch="sm_80").ptx


def test_a_failed_check_does_not_leave_an_mbarrier_waiting(hopper):
    with pytest.raises(IndexError, match="index 2 is out of bounds"):
        relay[1, 64](numbered(2, 32), numbered(5, 32))


def test_named_barriers(hopper):
    @tn.kernel
    def pass_on(x, out):
        slots, (warp, lane) = tn.shared((2, 32), tn.f32), divmod(tn.thread_idx.x, 32)
        pair = warp // 2
        for step in range(x.shape[1]):
            if warp % 2 == 0:
                slots[pair, lane] = x[pair, step, lane]
                tn.block.arrive(1 + pair, 64)
                tn.block.sync(3 + pair, 64)
            else:
                tn.block.sync(1 + pair, 64)
                out[pair, step, lane] = slots[pair, 31 - lane]
                tn.block.arrive(3 + pair, 64)

    x = numbered(2, 4, 32)
    pass_on[3, 128](x, out := np.zeros_like(x))
    assert (out == x[..., ::-1]).all()


@pytest.mark.parametrize("cluster", [(4, 1, 1), (2, 2, 1), (1, 1, 2), None])
def test_a_ring_of_blocks(hopper, cluster):
    @tn.kernel
    def rotate(out):
        values, count = tn.shared(32, tn.i64), tn.shared(1, tn.i32)
        x, y, z, i = tn.block_idx.x, tn.block_idx.y, tn.block_idx.z, tn.thread_idx.x
        values[i], count[0] = 1000 * x + 100 * y + 10 * z, 0
        tn.cluster.sync()
        following = (tn.cluster.rank() + 1) % tn.cluster.size()
        tn.atomic.add(tn.cluster.peer(count, 0), 0, 1)
        received = tn.cluster.peer(values[::-1], following)[i]
        tn.cluster.sync()
        out[x, y, z] = received, count[0]

    rotate.configure((4, 4, 2), 32, cluster=cluster)(out := np.zeros((4, 4, 2, 2), int))
    shape = cluster or (1, 1, 1)
    for index in np.ndindex(4, 4, 2):
        rank = np.ravel_multi_index(np.mod(index, shape), shape, order="F")
        following = np.unravel_index((rank + 1) % np.prod(shape), shape, order="F")
        received = (index - np.mod(index, shape) + following) @ [1000, 100, 10]
        assert out[index].tolist() == [received, 32 * np.prod(shape) * (rank == 0)]


def test_a_barrier_that_spans_a_cluster(hopper):
    @tn.kernel
    def send(out):
        inbox, full = tn.shared(32, tn.i64), tn.mbarrier.shared(32, cluster=True)
        other, i = 1 - tn.cluster.rank(), tn.thread_idx.x
        tn.cluster.peer(inbox, other)[i] = tn.global_idx.x
        full.arrive(block=other)
        full.wait(0)
        out[tn.global_idx.x] = inbox[31 - i]

    send.configure(4, 32, cluster=2)(out := np.zeros(128, int))
    assert (out == np.arange(128) ^ 63).all()


def test_a_pipeline_with_multicast(hopper):
    @tn.kernel
    def sums(x, out):
        tiles, ring = tn.swizzled((3, 16, 32), tn.f32), tn.mbarrier.pipeline(3, 1, blocks=2)
        rank, total = tn.cluster.rank(), tn.f32(0)
        for step in range(len(x)):
            if tn.thread_idx.x == 32:
                stage, arrival = ring.fill(step, tiles[0].nbytes)
                half = tiles[stage].part((8, 32), rank, 0)
                tn.tma.load(half, x, (step, 8 * rank, 0), arrival, (0, 1))
            elif tn.thread_idx.x < 32:
                tile = tiles[ring.wait(step)]
                total += sum(tile[row, tn.thread_idx.x] for row in range(16))
                ring.release(step)
        if tn.thread_idx.x < 32:
            out[tn.block_idx.x, tn.thread_idx.x] = total
        tn.cluster.sync()

    x = numbered(11, 16, 32)
    sums.configure(4, 64, cluster=2)(x, out := np.zeros((4, 32)))
    assert (out == x.sum((0, 1))).all()


ABORTED = '''
import numpy as np, tenorite as tn
module = tn.from_source("""
import tenorite as tn
@tn.kernel
def k(x):
    x[tn.thread_idx.x] = 1
    tn.block.sync(1, 64)
""")
try:
    module.k[4, 64](np.zeros(32))
except IndexError as error:
    print(error)
'''


def test_a_failed_check_aborts_a_kernel_that_would_hang(gpu):
    status, out, err = python("-c", ABORTED, TENORITE_DEVICE="gpu")
    assert status == 0, err
    assert "is out of bounds for axis 0 of 'x'" in out
    assert "had to be aborted" in out
