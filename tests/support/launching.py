"""Small kernels that the tests of the runtime share."""

import contextlib
from types import SimpleNamespace

import numpy as np
import pytest
from harness import kernel_from

import tenorite as tn


@tn.kernel
def saxpy(alpha: float, x: tn.Array[tn.f32], y: tn.Array[tn.f32]):
    i = tn.global_idx.x
    if i < len(y):
        y[i] += alpha * x[i]


@tn.kernel
def copy(source, target):
    i = tn.global_idx.x
    if i < len(target):
        target[i] = source[i]


@tn.kernel
def copy2(source, target):
    i, j = tn.global_idx.y, tn.global_idx.x
    if i < target.shape[0] and j < target.shape[1]:
        target[i, j] = source[i, j]


@tn.kernel
def store(value, out):
    out[0] = value


def fresh_copy(kernel):
    """Return a kernel of the same function that has never been launched."""
    return tn.kernel(kernel.__wrapped__)


SMALL_FLOATS = [tn.f16, tn.bf16, tn.f8e4m3fn, tn.f8e5m2]


def only_dlpack(array):
    """Hide all of an array but its DLPack methods."""
    return SimpleNamespace(__dlpack__=array.__dlpack__, __dlpack_device__=array.__dlpack_device__)


def floats(n, value=1):
    return np.full(n, value, tn.f32)


@contextlib.contextmanager
def refused(*words):
    """The block must raise a `LaunchError` that holds each of `words`."""
    with pytest.raises(tn.LaunchError) as caught:
        yield
    for word in words:
        assert str(word) in str(caught.value).replace(",", "")


def entangle(a, b):
    for k in range(min(len(a), len(b))):
        a[k] += b[k] + 1
        b[k] += a[k] * 2


entangle_kernel = tn.kernel(entangle)


@tn.kernel
def slow_copy(source, target, rounds):
    i = tn.thread_idx.x
    h = tn.u32(i)
    for _ in range(rounds):
        h = (h ^ (h >> 7)) * 1664525 + 1
    # The index is always `i`, but only the finished loop shows it.
    target[i] = source[i + (h == 0 and rounds < 1000)]


SLOW = 5_000_000


def hungry(count, **options):
    """A kernel that keeps `count` values of a row alive at once."""
    names = [f"v{k}" for k in range(count)]
    lines = [f"{name} = a[tn.thread_idx.x, {k}]" for k, name in enumerate(names)]
    lines.append("for _ in range(rounds):")
    lines += [f"    {name} += {names[k - 1]}" for k, name in enumerate(names)]
    lines.append(f"a[tn.thread_idx.x, 0] = {' + '.join(names)}")
    return kernel_from(["a", "rounds"], "\n".join(lines), **options)


def launches(cuda):
    """The launches that a stand-in for the driver has seen."""
    return [operation for operation in cuda.operations if operation.kind == "launch"]
