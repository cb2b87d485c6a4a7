"""`tn.grid_barrier`, and the cooperative launch that it needs."""

import numpy as np
import pytest
from expectations import kernel_error
from harness import assert_same, marked_line

import tenorite as tn


@tn.kernel
def rotate(a, rounds, reach):
    i = tn.global_idx.x
    for k in range(rounds):
        value = a[(i + 77) % len(a)]
        if k == 1 and i == 70:
            value = a[(i + 77) % len(a) + reach]  # here
        tn.grid_barrier()
        a[i] = value * 3 + k
        tn.grid_barrier()


def assert_rotates(grid, block, rounds):
    a = np.arange(grid * block)
    expected = a.copy()
    for k in range(rounds):
        expected = np.roll(expected, -77) * 3 + k
    rotate.configure(grid, block, cooperative=True)(a, rounds, 0)
    assert_same(a, expected)


def test_grid_barriers_over_several_rounds_and_launches(device):
    for grid, block, rounds in ((8, 64, 5), (1, 100, 2), (13, 33, 3), (8, 64, 1), (40, 1, 4)):
        assert_rotates(grid, block, rounds)


def test_a_grid_barrier_in_three_dimensions(device):
    @tn.kernel
    def count(arrived, seen):
        tn.atomic.add(arrived, 0, 1)
        tn.grid_barrier()
        seen[tn.global_idx.z, tn.global_idx.y, tn.global_idx.x] = arrived[0]

    seen = np.zeros((4, 6, 16), tn.i32)
    count.configure((2, 3, 2), (8, 2, 2), cooperative=True)(np.zeros(1, tn.i32), seen)
    assert_same(seen, np.full_like(seen, seen.size))


def test_a_grid_barrier_needs_a_cooperative_launch_that_fits(device):
    a = np.arange(128)
    with pytest.raises(tn.LaunchError, match="cooperative"):
        rotate[2, 64](a, 1, 0)
    with pytest.raises(tn.LaunchError, match="blocks"):
        rotate.configure(100_000, 256, cooperative=True)(a, 0, 0)


def test_a_failed_check_does_not_hang_a_grid_barrier(device):
    launch = rotate.configure(4, 64, cooperative=True)
    error = kernel_error(IndexError, launch, np.arange(256), 3, 1000)
    assert (error.location.line, error.block) == (marked_line(rotate), (1, 0, 0))
    assert_rotates(4, 64, 3)
