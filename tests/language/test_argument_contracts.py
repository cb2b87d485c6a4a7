"""What a kernel can demand of its arguments: `tn.Disjoint` and `requires=`."""

import numpy as np
import pytest
from harness import assert_same, kernel_from

import tenorite as tn


@tn.kernel
def accumulate(a: tn.Array[tn.f32], out: tn.Disjoint[tn.f32]):
    i = tn.global_idx.x
    if i < len(out):
        out[i] += a[len(a) - 1 - i]
        out[tn.global_idx.x] *= 2


def test_a_disjoint_array_under_the_threads_own_index(device):
    both = np.arange(600, dtype=tn.f32)
    a, out = both[:300], both[300:]
    expected = (out + a[::-1]) * 2
    accumulate.over(300)(a, out)
    assert_same(out, expected)


def test_launches_that_would_break_disjointness(device):
    a, out = np.zeros((2, 8), tn.f32)
    for launch, arguments in (
        (accumulate[1, (4, 2)], (a, out)),
        (accumulate[(1, 1, 2), 4], (a, out)),
        (accumulate[1, 8], (out, out)),
        (accumulate[1, 4], (out[3:7], out[:4])),
    ):
        with pytest.raises(tn.LaunchError, match="Disjoint"):
            launch(*arguments)


@pytest.mark.parametrize(
    "body",
    [
        "out[0] = 1",
        "out[tn.thread_idx.x] = 1",
        "out[tn.global_idx.y] = 1",
        "i = tn.global_idx.x\nout[i] = out[i + 1]",
        "i = tn.global_idx.x\ni //= 2\nout[i] = 1",
        "alias = out\nalias[0] = 1",
        "out[1:][tn.global_idx.x] = 1",
        "tn.store(out, tn.global_idx.x, tn.Vector(1.0, 2.0))",
        "for x in out: pass",
        "poke(out)",
    ],
)
def test_other_uses_of_a_disjoint_array_are_refused(body):
    kernel = kernel_from(["out: tn.Disjoint[tn.f32]"], body, "def poke(a): a[0] = 1")
    with pytest.raises(tn.CompileError) as caught:
        tn.compile(kernel)
    error = caught.value
    assert "Disjoint" in error.message + error.hint
    assert (error.location, *error.calls)[-1].excerpt()[0].strip() in body


def test_requires_is_checked_at_every_launch(device):
    @tn.kernel(requires=lambda step, b, a: len(a) == len(b) and step > 0)
    def add(a, unused, b, step=1):
        b[tn.thread_idx.x] += a[tn.thread_idx.x] * step

    a, b = np.ones(4), np.zeros(4)
    add[1, 4](a, 0, b)
    add[1, 4](tn.to_device(a), 0, step=2, b=b)
    for arguments in ((a[:3], 0, b), (a, 0, b, -1)):
        with pytest.raises(tn.LaunchError, match="requires"):
            add[1, 3](*arguments)
    assert_same(b, [3, 3, 3, 3])


def test_requires_cannot_name_what_is_no_parameter(device):
    def clear(a):
        a[0] = 0

    with pytest.raises(tn.TenoriteError, match="width"):
        tn.kernel(requires=lambda a, width: width > 0)(clear)[1, 1](np.ones(1))
