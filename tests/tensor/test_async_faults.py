"""The simulator finds a missing wait, fence or barrier around asynchronous work.

Each kernel is right for `skip=0`. Another value leaves out, or spoils, one of its lines.
"""

import numpy as np
import pytest

import tenorite as tn

FAULTY = """
import tenorite as tn

@tn.kernel(block=128)
def copies(x, out, skip):
    tile, i = tn.swizzled((64, 16), tn.f16), tn.thread_idx.x
    tn.async_copy.load(tile, x, (0, 0), 128)
    if skip != 1: tn.async_copy.commit()
    if skip == 2: tn.async_copy.commit()
    if skip != 3: tn.async_copy.wait(0) if skip != 4 else tn.async_copy.wait(1)
    if skip != 5: tn.barrier()
    out[i % 64, i // 64] = tile[63 - i % 64, 0]

@tn.kernel(block=128)
def engine(x, out, skip):
    tile, i = tn.swizzled((64, 16), tn.f16), tn.thread_idx.x
    arrivals = tn.mbarrier.shared(1, 2)
    if i == 0:
        arrivals[0].expect(tile.nbytes + (16 if skip == 1 else -16 if skip == 2 else 0))
        tn.tma.load(tile, x, (0, 0), arrivals[0])
        if skip != 3: arrivals[1].arrive()
    arrivals[1].wait(0)
    if skip != 4: arrivals[0].wait(0)
    total = tn.wgmma.multiply(tile, tile.part((16, 16), 0, 0))
    if skip != 5: tn.wgmma.wait()
    tn.barrier()
    tile[i % 64, i // 64] = 0
    if skip != 6: tn.tma.fence()
    tn.barrier()
    if i == 0:
        tn.tma.store(out, (0, 0), tile)
        if skip not in (7, 8): tn.tma.wait()
        if skip != 8: tile[0, 0] = 1
        if skip == 9: out[0, 0] = 1

@tn.kernel(block=256)
def blocks(x, out, skip):
    values, i = tn.shared(256, tn.f16), tn.thread_idx.x
    values[i] = 1
    if skip != 1: tn.cluster.sync()
    out[0, 0] = tn.cluster.peer(values, 1 - tn.cluster.rank() + 2 * (skip == 2))[i]
    if skip != 3: tn.cluster.sync()
    if i < 128 or skip != 4: tn.block.sync(1, 256 - 32 * (skip == 5 and i < 32))
    if i < 128: tn.wgmma.shrink_registers(40)
    if i < 16 or skip != 6: tn.mma.multiply(*[tn.mma.zeros((16, 16)).astype(tn.f16), filled()])

def filled():
    tile = tn.swizzled((8, 16, 16), tn.f16)[tn.thread_idx.x // 32]
    for n in range(tn.warp.lane() % 16, 256, 16):
        tile[divmod(n, 16)] = 0
    tn.warp.sync()
    return tile

@tn.kernel(block=384)
def registers(x, out, skip):
    if tn.wgmma.group() > 0: tn.wgmma.grow_registers(232)
    elif skip == 2: tn.wgmma.shrink_registers(240)
    elif skip != 1 and (skip != 3 or tn.thread_idx.x < 96): tn.wgmma.shrink_registers(40)

@tn.kernel(block=160)
def proxies(x, out, skip):
    tile, i = tn.swizzled((64, 16), tn.f16), tn.thread_idx.x
    ring = tn.mbarrier.pipeline(1, warps=5)
    tn.async_copy.load(tile, x, (0, 0), 160)
    tn.async_copy.commit()
    if skip == 1: tn.tma.fence()
    tn.async_copy.wait()
    if skip != 1: tn.tma.fence()
    tn.barrier()
    if i < 128 or skip == 2: tn.wgmma.multiply(tile, tile.part((16, 16), 0, 0)).result()
    tn.barrier()
    for step in range(2):
        if i == 0: tn.tma.load(tile, x, (0, 0), ring.fill(step, tile.nbytes)[1])
        ring.wait(step)
        if skip == 3 and i >= 32: ring.release(step)
        out[i % 64, i // 64] = tile[i % 64, 0]
        if skip == 4: ring.release(step, fence=False)
        elif skip != 3 or i < 32: ring.release(step)
"""
_faulty = tn.from_source(FAULTY)
UNWAITED = "comes before an asynchronous {} has been waited for"


def run_faulty(name, skip):
    kernel = getattr(_faulty, name)
    grid = 2 if name == "blocks" else 1
    launch = kernel.configure(grid, kernel.options.block, cluster=grid)
    launch(np.ones((64, 16), tn.f16), np.zeros((64, 16), tn.f16), skip)


@pytest.mark.parametrize(
    ("name", "skip"),
    [("copies", 0), ("copies", 2), ("engine", 0), ("blocks", 0), ("registers", 0), ("proxies", 0)],
)
def test_the_simulator_accepts_what_is_right(sim, name, skip):
    assert run_faulty(name, skip) is None


@pytest.mark.parametrize(
    ("name", "skip", "kind", "message", "line", "other"),
    [
        ("copies", 1, tn.RaceError, UNWAITED.format("copy"), "tile[63", "copy.load"),
        ("copies", 3, tn.RaceError, UNWAITED.format("copy"), "tile[63", "copy.load"),
        ("copies", 4, tn.RaceError, UNWAITED.format("copy"), "tile[63", "copy.load"),
        ("copies", 5, tn.RaceError, UNWAITED.format("copy"), "tile[63", "copy.load"),
        ("engine", 1, tn.BarrierError, "expects 16 more bytes", "[0].wait", None),
        ("engine", 2, tn.BarrierError, "expects 16 fewer bytes", "[0].wait", None),
        ("engine", 3, tn.BarrierError, "1 of its 1 arrivals never come", "[1].wait", None),
        ("engine", 4, tn.RaceError, UNWAITED.format("copy"), "multiply", "tma.load"),
        ("engine", 5, tn.RaceError, UNWAITED.format("product"), "] = 0", "multiply"),
        ("engine", 6, tn.RaceError, "store may overtake this write", "] = 0", "tma.store"),
        ("engine", 7, tn.RaceError, UNWAITED.format("store"), "] = 1", "tma.store"),
        ("engine", 8, tn.RaceError, "may end first", "tma.store", None),
        ("engine", 9, tn.RaceError, "written=True", "out[0, 0]", "tma.store"),
        ("blocks", 1, tn.RaceError, "by another block", "values[i] = 1", "peer"),
        ("blocks", 2, IndexError, "no block 2 in a cluster of 2", "peer", None),
        ("blocks", 3, tn.RaceError, "may end first", "peer", None),
        ("blocks", 4, tn.BarrierError, "128 of its 256 arrivals", "block.sync", None),
        ("blocks", 5, tn.BarrierError, "does not fit", "block.sync", None),
        ("blocks", 6, tn.BarrierError, "need all 32 lanes", "mma.multiply", None),
        ("registers", 1, tn.BarrierError, "more registers", "grow_registers", None),
        ("registers", 2, tn.BarrierError, "has 168 registers here", "(240)", None),
        ("registers", 3, tn.BarrierError, "thread 96 has no part", "(40)", None),
        ("proxies", 1, tn.RaceError, "after its wait", "copy.load", "multiply"),
        ("proxies", 2, tn.BarrierError, "thread 160 has no part", "multiply", None),
        ("proxies", 3, tn.RaceError, "only after its last use", "tma.load", "= tile["),
        ("proxies", 4, tn.RaceError, "copy may overtake this read", "= tile[", "tma.load"),
    ],
)
def test_the_simulator_finds_what_is_left_out(sim, name, skip, kind, message, line, other):
    with pytest.raises(kind) as caught:
        run_faulty(name, skip)
    error, lines = caught.value, ["", *FAULTY.splitlines()]
    assert message in str(error)
    assert line in lines[error.location.line]
    assert other in lines[error.other.location.line] if other else error.other is None
