"""Inputs, references and comparisons that the tests of the operators share."""

import math

import numpy as np
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st

import tenorite as tn

rng = np.random.default_rng(8)
derandomised = settings(
    deadline=None,
    derandomize=True,
    database=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
EDGES = [0, 1, 2, 31, 33, 127, 1023, 1025, 4096, 8191, 10752, 10753, 16384, 16385, 32768, 32769]
lengths = st.sampled_from(EDGES) | st.integers(0, 40_000)
LAYOUTS = "dense", "skewed", "gapped", "reversed", "transposed"


def with_layout(host, layout):
    """Copy an array to the device, as a view with one of the `LAYOUTS`."""
    if layout == "transposed" and host.ndim:
        return tn.to_device(host.T.copy()).transpose()
    if layout == "dense" or not host.ndim:
        return tn.to_device(host)
    length = host.shape[-1]
    whole = np.ones((*host.shape[:-1], 2 * length + 4), host.dtype)
    cuts = {"skewed": slice(1, length + 1), "gapped": slice(0, 2 * length, 2)}
    cut = cuts.get(layout, slice(length, 0, -1))
    whole[..., cut] = host
    return tn.to_device(whole)[..., cut]


def integers(shape, dtype=tn.i32, bound=100):
    return rng.integers(-bound, bound, shape).astype(dtype)


KEY_TYPES = [
    *(bool, tn.i8, tn.u8, tn.i16, tn.u16, tn.i32, tn.u32, tn.i64, tn.u64),
    *(tn.f8e4m3fn, tn.f8e5m2, tn.f16, tn.bf16, tn.f32, tn.f64),
]


def awkward_keys(shape, dtype, spread):
    """Draw keys from `spread` random bit patterns, and from the dtype's extreme values."""
    if (dtype := np.dtype(dtype)).kind == "b":
        return rng.random(shape) < 0.5
    pool = np.frombuffer(rng.bytes(spread * dtype.itemsize), dtype)
    if dtype.kind in "iu":
        ends = np.array([0, np.iinfo(dtype).min, np.iinfo(dtype).max], dtype)
    else:
        subnormal = np.ones(1, f"u{dtype.itemsize}").view(dtype)
        ends = np.array([0.0, -0.0, math.inf, -math.inf, math.nan, -math.nan, 448, -448])
        ends = np.concatenate([ends.astype(dtype), subnormal])
    return rng.choice(np.concatenate([pool, ends]), shape)


def assert_equal(actual, expected):
    actual, expected = np.asarray(actual), np.asarray(expected)
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
    assert actual.tobytes() == expected.tobytes()


def compose(f, g):
    """Compose two maps `x -> a * x + b` on 16 bits, packed as `a << 16 | b`.

    This is associative but not commutative, so it shows any change in the order of elements.
    """
    return (f >> 16) * (g >> 16) << 16 | ((f & 0xFFFF) * (g >> 16) + g) & 0xFFFF


def affine_maps(shape):
    return rng.integers(0, 2**32, shape, np.uint32) | np.uint32(1 << 16)


def compose_prefixes(maps, initial):
    """Return the composition of each prefix along the last axis, from the empty one on."""
    scan, step = np.concatenate([np.full((*maps.shape[:-1], 1), initial, tn.u32), maps], -1), 1
    while step < scan.shape[-1]:
        scan[..., step:] = compose(scan[..., :-step], scan[..., step:])
        step *= 2
    return scan


ROW_EPSILON = {tn.f32: 3e-6, tn.f16: 1e-3, tn.bf16: 8e-3}


def softmax(x):
    with np.errstate(invalid="ignore"):
        weights = np.exp((x := x.astype(float)) - x.max(-1, keepdims=True, initial=-math.inf))
    return weights / weights.sum(-1, keepdims=True)


def assert_rows_close(actual, expected, dtype):
    assert actual.dtype == dtype
    scale = np.nan_to_num(np.abs(expected)).max(initial=0)
    np.testing.assert_allclose(
        np.asarray(actual).astype(float),
        expected,
        0,
        ROW_EPSILON[dtype] * scale + 6e-8 * (dtype is tn.f16),
    )


EPSILON = {tn.f32: 2e-6, tn.f16: 1e-3, tn.bf16: 8e-3}


def normal(shape, dtype):
    return rng.standard_normal(shape).astype(dtype)


def to_padded(host, transposed=False, skew=0):
    """Copy to the device, with rows that start `skew` elements past alignment and NaN between."""
    stored = host.swapaxes(-1, -2) if transposed else host
    width = stored.shape[-1]
    padded = np.full((*stored.shape[:-1], width + 16 & -8), np.nan, host.dtype)
    padded[..., skew : skew + width] = stored
    view = tn.to_device(padded)[..., skew : skew + width]
    return view.transpose(*range(host.ndim - 2), -1, -2) if transposed else view


def assert_close(actual, expected, dtype, slack=1):
    actual = np.asarray(actual).astype(float)
    assert actual.shape == expected.shape
    limit = slack * EPSILON[dtype] * np.abs(expected).max(initial=0)
    assert np.abs(actual - expected).max(initial=0) <= limit


def reference_matmul(a, b):
    return a.astype(float) @ b.astype(float)


def zeros(*shape, dtype=tn.f16):
    return np.zeros(shape, dtype)


def reference_attention(q, k, v, causal=False, scale=None):
    q, k, v = (np.repeat(x.astype(float), q.shape[1] // x.shape[1], 1) for x in (q, k, v))
    scores = q @ k.swapaxes(2, 3) * (q.shape[3] ** -0.5 if scale is None else scale)
    if causal:
        scores = np.where(np.tri(*scores.shape[2:], dtype=bool), scores, -np.inf)
    weights = np.exp(scores - scores.max(3, keepdims=True, initial=-np.inf))
    return weights / weights.sum(3, keepdims=True) @ v
