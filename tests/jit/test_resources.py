"""What a launch takes of a multiprocessor, and the settings that only `configure` has."""

import numpy as np
import pytest
from harness import assert_same
from launching import floats, hungry, refused, saxpy

import tenorite as tn
from tenorite.runtime import resources


def test_a_small_kernel_fills_the_multiprocessor_and_does_not_run(device):
    y = floats(4)
    used = saxpy[1, 256].resources(2.0, floats(4), y=y)
    assert 4 < used.registers <= 32
    assert (used.shared, used.local, used.spills, used.occupancy) == (0, 0, 0, 1)
    assert_same(y, floats(4))


def test_registers_limit_occupancy_and_a_cap_makes_spills(device):
    a = np.ones((1024, 40))
    free, capped = (hungry(40, max_registers=cap)[1, 128].resources(a, 1) for cap in (None, 32))
    assert free.registers > 80 and free.spills == 0 and free.occupancy < 0.4
    assert capped.registers <= 32 and capped.local > 0 and capped.spills > 0
    assert capped.occupancy == 1
    assert hungry(40)[1, 1024].resources(a, 1).blocks == 0


def test_shared_memory_above_48_kb_is_counted_and_works(device):
    @tn.kernel
    def reverse(a):
        tile, rest = tn.shared(20_000, tn.f32), tn.dynamic_shared(tn.f32)
        i = tn.thread_idx.x
        tile[-1 - i], rest[-1 - i] = a[i], 1
        tn.barrier()
        a[i] = tile[i - len(a)] + rest[i - len(a)]

    a, launch = tn.to_device(np.arange(32, dtype=tn.f32)), reverse.configure(1, 32, shared=16_000)
    used = launch.resources(a)
    assert used.shared == 96_000 and used.blocks in (1, 2)
    assert reverse.configure(1, 32, shared=2**20).resources(a).blocks == 0
    for _ in range(3):
        launch(a)
    assert_same(a.numpy(), np.arange(32)[::-1] + 3)


def test_the_simulators_occupancy_is_a_hoppers(gpu):
    if tn.zeros(1, tn.u8)._device.capability != 90:
        pytest.skip("this GPU is no Hopper")
    a, kernels = np.ones((1024, 40)), [hungry(40, max_registers=cap) for cap in (None, 40, 72)]
    for kernel in kernels:
        for block, shared in ((32, 0), (96, 7000), (200, 50_000), (640, 0)):
            used = kernel.configure(1, block, shared=shared).resources(a, 1)
            assert used.blocks == resources.blocks_on_h100((block,), shared, used.registers)


def test_clusters(device):
    x, y = tn.to_device(floats(64)), tn.zeros(64, tn.f32)
    if getattr(x._device, "capability", 90) < 90:
        pytest.skip("this GPU has no clusters")
    for _ in range(2):
        saxpy.configure(8, 8, cluster=4)(1.0, x, y)
    assert_same(y.numpy(), floats(64, 2))
    with refused("divide"):
        saxpy.configure(6, 8, cluster=4)
    with refused(16, 8):
        saxpy.configure((4, 4), 8, cluster=(4, 4))
