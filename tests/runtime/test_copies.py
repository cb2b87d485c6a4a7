"""Assigning one view to another gives NumPy's result, or an error if they overlap too much."""

import numpy as np
import pytest
from expectations import kernel_error
from harness import assert_same

import tenorite as tn

TABLE = np.arange(8.0).reshape(2, 4) * 100
NESTED = np.dtype([("id", "u1"), ("v", "f4", 2), ("z", "c8", 2)])


def kernel_of(statement):
    module = tn.from_source(f"import tenorite as tn\ndef k(a, b, n):\n    {statement}")
    module.TABLE = TABLE
    return module.k


def assert_as_numpy(statement, make):
    function, expected, actual = kernel_of(statement), make(), make()
    function(*expected, 2)
    tn.kernel(function)[1, 1](*actual, 2)
    for one, other in zip(actual, expected, strict=True):
        assert (one == other).all(), f"{one} is not {other}"


@pytest.mark.parametrize(
    "statement",
    [
        "a[:] = b; b[0, :] = a[n, ::-1]",
        "a[0] = a[1]; a[:, n] = a[:, 3]; a[:] = a",
        "a[0, n:] = a[0, :-n]; a[1, :-1] = a[1, 1:]; a[2, ::-1][1:] = a[2, ::-1][:-1]",
        "a[:, :2] = a[:, n:]; a[1:] = a[:-1]; b[:-1, :-1] = b[1:, 1:]; b[1:, :3] = b[:3, 1:]",
        "a[:] = b[1]; a[n] = b[:1]; a[:2] = b[:2, :1]",
        "a[:2] = TABLE; a[2] = TABLE[1, ::-1]; b[:2] = (TABLE[0].size, n, 0, 1)",
        "a[0] = range(4); a[1:1] = b[:0]; a[2, :: tn.u64(2**64 - 1 - n)] = -1",
    ],
)
def test_views_of_numbers(device, statement):
    assert_as_numpy(
        statement, lambda: (np.arange(16.0).reshape(4, 4), -np.arange(16.0).reshape(4, 4))
    )


@pytest.mark.parametrize(
    "statement",
    [
        "a[:] = (1, (2, 3), (4j, 5)); a['id'][:] = [7, 8, 9]",
        "b[0]['v'] = (1, n); a[1] = (1, b[0]['v'][::-1], 0); a[2]['v'] = a[1]['v']",
        "a['v'][1, ...] = 5; a['z'][n, -1] = a['z'].shape[1] + 1j; b[1:] = a[:-1]",
    ],
)
def test_views_of_records(device, statement):
    assert_as_numpy(statement, lambda: (np.zeros(3, NESTED), np.zeros(3, NESTED)))


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        ("a[0] = a[0, ::-1]", "overlap"),
        ("a.T[1:, 1:] = a.T[:-1, :-1]", "overlap"),
        ("a[0] = b[0, :n]", "2 items"),
    ],
)
def test_what_needs_a_temporary_or_does_not_fit(device, statement, message):
    launch = tn.kernel(kernel_of(statement))[1, 1]
    assert (
        message in kernel_error(ValueError, launch, np.zeros((4, 4)), np.zeros((4, 4)), 2).message
    )


def test_between_shared_and_local_arrays(device):
    @tn.kernel
    def k(a):
        s, t, u = tn.shared(4, tn.f64), tn.shared(4, tn.f64), tn.local(4, tn.f64)
        s[:] = a
        t[:] = s[::-1]
        t[1:] = t[:-1]
        u[:] = t
        u[:-1] = u[1:]
        a[:] = u if a[0] else t

    k[1, 1](a := np.arange(1.0, 5))
    assert_same(a, [4, 3, 2, 2])
