"""The simulator gives the same results as a real GPU, on the same random input."""

import math

import numpy as np
import pytest

import tenorite as tn

pytestmark = pytest.mark.usefixtures("gpu")

COUNT = 1 << 14
MATH_ULPS = 16


def run_on_both(kernel, result, *inputs):
    results = []
    for name in ("sim", "gpu"):
        results.append(result.copy())
        with tn.use_device(name):
            kernel[COUNT // 256, 256](results[-1], *inputs)
    return results


def random_bits(dtype, seed):
    return np.frombuffer(np.random.default_rng(seed).bytes(COUNT * np.dtype(dtype).itemsize), dtype)


def assert_same_bits(a, b):
    if a.dtype.kind == "f":
        a, b = (np.where(np.isnan(x), np.nan, x).view(f"u{a.itemsize}") for x in (a, b))
    np.testing.assert_array_equal(a, b)


@tn.kernel
def integers(out, xs, ys):
    i = tn.global_idx.x
    x, y = xs[i], ys[i]
    d, n = (y >> (i & 31)) | 1, i % 70
    results = (
        x + y,
        x - y,
        x * y,
        x // d,
        x % d,
        x << n,
        x >> n,
        -x,
        abs(x),
        x ** x.dtype.type(i & 7),
        min(x, y),
    )
    bits = (tn.popcount(x), tn.clz(d), x < y, tn.warp.shuffle_xor(x, i >> 5), tn.warp.match(x & 3))
    for k, value in enumerate(results + bits):
        out[i, k] = value


@pytest.mark.parametrize("dtype", ["i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8"])
def test_integers(dtype):
    inputs = random_bits(dtype, 0), random_bits(dtype, 1)
    assert_same_bits(*run_on_both(integers, np.zeros((COUNT, 16), np.int64), *inputs))


@tn.kernel(fma=False)
def floats(out, xs, ys):
    i = tn.global_idx.x
    x, y = xs[i], ys[i]
    results = (
        x + y,
        x * y + x,
        x / y,
        x // y,
        x % y,
        x**3,
        math.sqrt(x),
        tn.fma(x, y, x),
        np.fmin(x, y),
    )
    with tn.unchecked():  # so that they saturate
        rounded = (round(x), math.floor(y), tn.f32(x), tn.u8(y), tn.f32(int(x) | 1))
    for k, value in enumerate(results + rounded):
        out[i, k] = value


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_float_arithmetic_without_fma(dtype):
    ordinary = (100 * np.random.default_rng(2).standard_normal((2, COUNT))).astype(dtype)
    anything = (np.where(np.isnan(x := random_bits(dtype, n)), np.nan, x) for n in (0, 1))
    for inputs in (ordinary, anything):
        assert_same_bits(*run_on_both(floats, np.zeros((COUNT, 14), dtype), *inputs))


@tn.kernel
def atomic_sums(out, xs):
    i, sums = tn.global_idx.x, tn.shared(256, tn.f32)
    t = tn.thread_idx.x
    sums[t] = out[i, 0] = xs[i]
    tn.atomic.add(sums, t, xs[i - 1])
    tn.atomic.add(out, (i, 0), xs[i - 1])
    out[i, 1] = sums[t]


def test_atomic_sums_near_underflow():
    tiny = (np.random.default_rng(0).standard_normal(COUNT) * 2e-38).astype(np.float32)
    assert_same_bits(*run_on_both(atomic_sums, np.zeros((COUNT, 2), np.float32), tiny))


NAMES = """sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh exp exp2 expm1 log log2 log10
    log1p cbrt erf erfc gamma lgamma"""
FUNCTIONS = (*(getattr(math, name) for name in NAMES.split()), tn.rsqrt)


@tn.kernel
def functions(out, xs):
    i = tn.global_idx.x
    x, y = xs[i], xs[i - 1]
    for k, function in enumerate(FUNCTIONS):
        out[i, k] = function(abs(x) if function is math.lgamma else x)
    out[i, -1], out[i, -2], out[i, -3] = abs(x) ** y, math.atan2(x, y), math.hypot(x, y)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_math_functions(dtype):
    xs = (3 * np.random.default_rng(0).standard_normal(COUNT)).astype(dtype)
    sim, gpu = run_on_both(functions, np.zeros((COUNT, len(FUNCTIONS) + 3), dtype), xs)
    finite = np.isfinite(sim)
    assert_same_bits(sim[~finite], gpu[~finite])
    worst = (abs(sim[finite] - gpu[finite]) / np.spacing(abs(sim[finite]))).max()
    print(f"{dtype}: at most {worst} units in the last place")
    assert worst <= MATH_ULPS
