"""A kernel with `early_launch` may start before the one ahead of it ends, but sees its writes."""

import re

import numpy as np
import pytest

import tenorite as tn


@tn.kernel(early_launch=True)
def shift(x, out):
    i = tn.global_idx.x
    out[i] = x[(i + 4097) % len(x)] + x[0]


EXAMPLE = np.zeros(8, tn.i32), np.zeros(8, tn.i32)


def test_a_chain_of_kernels_keeps_its_order(device):
    blocks, rounds = (1024, 500) if device == "gpu" else (2, 2)
    expected = np.arange(256 * blocks, dtype=tn.i32) + 1
    x, y = tn.to_device(expected), tn.empty(len(expected), tn.i32)
    for _ in range(rounds):
        shift[blocks, 256](x, y)
        x, y, expected = y, x, np.roll(expected, -4097) + expected[0]
    assert (x.numpy() == expected).all()


def test_every_load_is_behind_the_wait_and_a_branch():
    ptx = tn.compile(shift, EXAMPLE, arch="sm_90").ptx
    assert re.findall(r"griddepcontrol.wait|\bbra\b|ld\.global", ptx)[:2] == [
        "griddepcontrol.wait",
        "bra",
    ]


def test_a_pipeline_is_set_up_before_the_wait():
    @tn.tile_kernel(early_launch=True, stages=2)
    def total(x, out):
        sums = np.zeros_like(out[:8])
        for columns in tn.spans(x.shape[1], 64):
            sums += x[:8, columns].sum(axis=1)
        out[:8] = sums

    ptx = tn.compile(total, (np.zeros((8, 256), tn.f32), np.zeros(8, tn.f32)), arch="sm_90a").ptx
    steps = r"prefetch.tensormap|mbarrier.init|griddepcontrol.wait|cp.async.bulk.tensor"
    assert "|".join(dict.fromkeys(re.findall(steps, ptx))) == steps


@pytest.mark.parametrize("arch", ["sm_75", "sm_89"])
def test_an_older_target_has_no_wait(arch):
    assert "griddepcontrol" not in tn.compile(shift, EXAMPLE, arch=arch).ptx
