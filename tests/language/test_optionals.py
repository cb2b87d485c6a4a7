"""Values that may be None."""

from typing import NamedTuple

import numpy as np
from expectations import agrees_for, kernel_error
from harness import assert_runs_as_python, assert_same, marked_line

import tenorite as tn


class Point(NamedTuple):
    x: int
    y: int


def root_of(n) -> int | None:
    for k in range(n + 1):
        if k * k == n:
            return k
    return None


def halves(n):
    if n % 2 == 0:
        return Point(n // 2, n // 2)


@agrees_for(*range(-1, 10))
def test_optional_results(n):
    root = root_of(n)
    match root:
        case None:
            kind = 0
        case 0 | 1:
            kind = 1
        case other:
            kind = other * 10
    width = p.x + p.y if (p := halves(n)) is not None else -1
    tests = root is None, root == 2, root != 0, not root, root is not None and root > 1
    return -1 if root is None else root, root or 77, kind, width, *tests


def test_variables_that_start_as_none(device):
    def scan(a, out):
        best = previous = span = None
        for i, x in enumerate(a):
            if best is None or x > best:
                best = x
            if previous is not None:
                out[i] = x - previous
            previous = None if x < 0 else x
            if x == 0:
                span = (i, i) if span is None else (span[0], i)
        out[-1] = -99 if best is None else best / 3
        if span:
            out[-3], out[-2] = span

    for values in ([0.1, 0, -2, 7, 0, 3], [-4], []):
        assert_runs_as_python(scan, np.array(values, tn.f32), np.zeros(10))


def test_none_as_an_argument(device):
    def shift(a, bias: tn.Array[tn.f64] | None, scale: float | None = None):
        if bias is not None:
            a[0] += bias[0]
        if scale is not None:
            a[0] *= scale

    for rest in ((None,), (np.ones(1),), (None, 0.0), (np.ones(1), 2.5)):
        assert_runs_as_python(shift, np.array([3.0]), *rest)


def test_using_none_is_a_type_error(device):
    @tn.kernel
    def add(a):
        i = tn.thread_idx.x
        root = root_of(int(a[i]))
        a[i] = root + 1  # here

    @tn.kernel
    def store(a):
        i = tn.thread_idx.x
        a[i] = root_of(int(a[i]))  # here

    for kernel, extra in ((add, 1), (store, 0)):
        a = np.array([4, 9, 0])
        kernel[1, 3](a)
        assert_same(a - extra, [2, 3, 0])
        error = kernel_error(TypeError, kernel[1, 3], np.array([4, 5, 9]))
        assert (error.location.line, error.thread) == (marked_line(kernel), (1, 0, 0))
        assert "None" in error.message
