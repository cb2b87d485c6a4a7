"""The small floats: f16, bf16 and the 8-bit types, as scalars and in vectors."""

import math
import re

import ml_dtypes
import numpy as np
import pytest
from expectations import refused
from harness import INTEGERS, assert_same, convert_as_kernel, kernel_from, sample

import tenorite as tn

HALVES = (tn.f16, tn.bf16)
half_dtypes = pytest.mark.parametrize("dtype", HALVES)
fp8_dtypes = pytest.mark.parametrize("dtype", [tn.f8e4m3fn, tn.f8e5m2])


@pytest.fixture(autouse=True)
def quiet_numpy():
    with np.errstate(all="ignore"):
        yield


def every_value(dtype):
    size = np.dtype(dtype).itemsize
    return np.arange(256**size, dtype=f"u{size}").view(dtype)


def pairs(dtype):
    """Return operands: all pairs of edge values, then random bits, then numbers of similar size."""
    info = ml_dtypes.finfo(dtype)
    sizes = [0, 0.1, 1, 1 + float(info.eps), 3, 7.5, math.inf, math.nan]
    sizes += map(float, (info.max, info.smallest_normal, info.smallest_subnormal, info.eps / 2))
    edges = np.array([sign * size for size in map(float, sizes) for sign in (1, -1)]).astype(dtype)
    parts = (
        np.reshape(np.meshgrid(edges, edges), (2, -1)),
        sample(tn.u16, (2, 1000)).view(dtype),
        sample(tn.f32, (2, 1000)).astype(dtype),
    )
    return np.concatenate(parts, axis=1)


def around_each_tie(dtype, wide):
    """Return every finite value, the midpoints between them, and the midpoints' neighbours."""
    values = every_value(dtype).astype(tn.f64)
    values = np.unique(values[np.isfinite(values)])
    beyond = 2 * values[-1] - values[-2]
    values = np.concatenate([[-beyond], values, [beyond]])
    ties = ((values[1:] + values[:-1]) / 2).astype(wide)
    near = [np.nextafter(ties, wide(end)) for end in (-math.inf, math.inf)]
    rest = np.array([*values, -0.0, 1e30, -1e30, 1e-30, math.inf, -math.inf, math.nan]).astype(wide)
    return np.concatenate([ties, *near, rest])


def assert_same_values(actual, expected):
    assert_same(np.asarray(actual).astype(tn.f64), np.asarray(expected).astype(tn.f64))


def evaluate(expressions, x, y):
    """Evaluate each expression in a kernel for each pair of elements, as f64."""
    lines = ["i = tn.global_idx.x", "if i >= len(a): return", "x, y = a[i], b[i]"]
    lines += [f"out[{k}, i] = {text}" for k, text in enumerate(expressions)]
    out = np.zeros((len(expressions), len(x)))
    kernel_from(["a", "b", "out"], "\n".join(lines), fma=False).over(len(x))(x, y, out)
    return dict(zip(expressions, out, strict=True))


@tn.kernel
def copy(source, target):
    i = tn.global_idx.x
    if i < len(source):
        target[i] = source[i]


def store_as(source, dtype):
    target = np.zeros(len(source), dtype)
    copy.over(len(source))(source, target)
    return target


def test_the_types_are_numpys_and_ml_dtypes_own():
    assert (tn.f16, tn.bf16) == (np.float16, ml_dtypes.bfloat16)
    assert (tn.f8e4m3fn, tn.f8e5m2) == (ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2)


@half_dtypes
def test_arithmetic_and_comparisons_bit_for_bit(device, dtype):
    expressions = [f"x {op} y" for op in ("+", "-", "*", "/", "<", "<=", "==", "!=", ">=", ">")]
    expressions += ["-x", "abs(x)", "x * y + x", "(x + y) - x", "np.sqrt(x)", "np.isnan(x)"]
    x, y = pairs(dtype)
    for text, actual in evaluate(expressions, x, y).items():
        assert_same_values(actual, eval(text, {"np": np, "x": x, "y": y}))


@half_dtypes
def test_floors_extremes_and_truth(device, dtype):
    expressions = ["x // y", "x % y", "min(x, y)", "max(x, y)", "x or y", "not x"]
    values = np.array([-7.5, -2, 0, 0.3, 2, 100, math.nan]).astype(dtype)
    x, y = np.reshape(np.meshgrid(values, values), (2, -1))
    for text, actual in evaluate(expressions, x, y).items():
        expected = [float(eval(text, {"x": p, "y": q})) for p, q in zip(x, y, strict=True)]
        assert_same_values(actual, expected)


@half_dtypes
def test_conversion_to_every_type(device, dtype):
    targets = (bool, *INTEGERS, float, tn.f32, tn.f64, *HALVES)
    names = ["bool", *(f"np.{integer.__name__}" for integer in INTEGERS), "float"]
    names += ["tn.f32", "tn.f64", "tn.f16", "tn.bf16"]
    x = np.concatenate([every_value(dtype)[::37], pairs(dtype)[0, :24]])
    results = evaluate([f"{name}(x)" for name in names], x, x)
    for target, actual in zip(targets, results.values(), strict=True):
        if target in HALVES:
            expected = x.astype(tn.f32).astype(target)
        else:
            expected = [
                float(convert_as_kernel(value, target)) for value in x.astype(tn.f64).tolist()
            ]
        assert_same_values(actual, expected)


@pytest.mark.parametrize(("dtype", "wide"), [(tn.f16, tn.f32), (tn.f16, tn.f64), (tn.bf16, tn.f32)])
def test_narrowing_rounds_once_to_even(device, dtype, wide):
    source = around_each_tie(dtype, wide)
    assert_same_values(store_as(source, dtype), source.astype(dtype))


@half_dtypes
def test_integers_and_doubles_convert(device, dtype):
    sources = {f"np.{source.__name__}(x)": source for source in (*INTEGERS, tn.f64)} | {
        "x != 0": bool
    }
    name = "tn.f16" if dtype is tn.f16 else "tn.bf16"
    values = np.array([0, 1, -1, 127, 255, 257, 259, 2049, 2051, 65519, 65520, -(2**23), 2**40])
    results = evaluate([f"{name}({text})" for text in sources], values, values)
    for source, actual in zip(sources.values(), results.values(), strict=True):
        assert_same_values(actual, values.astype(source).astype(tn.f32).astype(dtype))


@half_dtypes
def test_math_functions(device, dtype):
    names = ["exp", "log", "sqrt", "sin", "cos", "tanh", "erf", "log1p", "floor"]
    references = {f"math.{name}(x)": getattr(math, name) for name in names}
    references |= {"np.exp2(x)": lambda v: 2**v, "tn.rsqrt(x)": lambda v: v**-0.5}
    references |= {"x ** y": lambda v: v**1.5, "math.atan2(x, y)": lambda v: math.atan2(v, 1.5)}
    references |= {"tn.fma(x, y, x)": lambda v: v * 2.5}
    x = np.linspace(0.1, 6, 50).astype(dtype)
    for text, actual in evaluate(references, x, np.full_like(x, 1.5)).items():
        expected = [references[text](v) for v in x.astype(tn.f64)]
        np.testing.assert_allclose(actual, expected, 2 * float(ml_dtypes.finfo(dtype).eps))
        # Those of `math` give f32, and the others keep the type.
        assert_same_values(actual.astype(tn.f32 if text.startswith("math.") else dtype), actual)


def test_promotion(device):
    expectations = {
        "x * 1.0": tn.f16,
        "y + 0": tn.bf16,
        "x * float(i + 1)": tn.f16,
        "y * float(i + 1)": tn.bf16,
        "x + i": tn.f16,
        "y * tn.i8(i + 1)": tn.bf16,
        "y * tn.i64(i + 1)": tn.f32,
        "x * y": tn.f32,
        "x if i else y": tn.f32,
        "max(x, 0.5)": tn.f16,
        "x * tn.f32(1)": tn.f32,
        "tn.f64(1) * y": tn.f64,
        "np.sqrt(y)": tn.bf16,
        "math.sqrt(y)": tn.f32,
        "sum((x, x - x))": tn.f32,
    }
    thirds = evaluate([f"({text}) / 3" for text in expectations], *(np.ones(1, t) for t in HALVES))
    dtypes = {float(dtype(1 / 3)): dtype for dtype in (*HALVES, tn.f32, tn.f64)}
    actual = [dtypes.get(third[0]) for third in thirds.values()]
    assert dict(zip(expectations, actual, strict=True)) == expectations


@half_dtypes
def test_parameters_shuffles_and_shared_arrays(device, dtype):
    @tn.kernel(fma=False)
    def mix(scale: dtype, offset, a: tn.Array[dtype]):
        i, tile = tn.thread_idx.x, tn.shared(32, dtype)
        tile[i] = tn.warp.shuffle_xor(a[i], 1) * scale
        tn.barrier()
        total = 0.0
        for k in range(i + 1):
            total += tile[k]
        a[i] = total + offset

    a = sample(tn.f32, 32).astype(dtype)
    tile, total, expected = a[np.arange(32) ^ 1] * dtype(0.1), tn.f32(0), []
    for value in tile:
        total += tn.f32(value)
        expected.append(dtype(total + tn.f32(-2.5)))
    mix[1, 32](0.1, dtype(-2.5), a)
    assert_same_values(a, expected)


@half_dtypes
@pytest.mark.parametrize("width", [3, 8])
def test_vectors_bit_for_bit(device, dtype, width):
    @tn.kernel(fma=False)
    def combine(a, b, out):
        i = tn.global_idx.x * width
        if i < len(a):
            v, w = tn.load(a, i, width), tn.load(b, i, width)
            tn.store(out, i, (v * w + v) * 0.1 - abs(w) / v)

    x, y = pairs(dtype)[:, :2400].copy()
    out = np.zeros_like(x)
    combine.over(len(x) // width)(x, y, out)
    assert_same_values(out, (x * y + x) * dtype(0.1) - abs(y) / x)


@half_dtypes
@pytest.mark.parametrize(
    ("expression", "op"), [("v + w", "add"), ("v * w", "mul"), ("tn.fma(v, w, v)", "fma")]
)
def test_vectors_use_packed_instructions(dtype, expression, op):
    body = f"v, w = tn.load(a, 0, 8), tn.load(a, 8, 8)\ntn.store(a, 16, {expression})"
    ptx = tn.compile(kernel_from(["a"], body), [np.zeros(24, dtype)], arch="sm_90").ptx
    assert re.search(rf"\b({op}|fma)\S*\.{'f16' if dtype is tn.f16 else 'bf16'}x2", ptx)


@fp8_dtypes
def test_every_8_bit_value_decodes(device, dtype):
    x = every_value(dtype)
    for actual in evaluate(
        ["x", "tn.f16(x)", "tn.bf16(x)", "tn.f32(x)", "float(x)"], x, x
    ).values():
        assert_same_values(actual, x)
    assert store_as(x, dtype).tobytes() == x.tobytes()


@fp8_dtypes
def test_8_bit_encoding_is_ml_dtypes(device, dtype):
    ties = around_each_tie(dtype, tn.f32)
    for source in (ties, ties.astype(tn.f64), every_value(tn.f16), np.arange(-600, 600)):
        assert_same_values(store_as(source, dtype), source.astype(tn.f32).astype(dtype))


@fp8_dtypes
def test_8_bit_vectors_and_parameters(device, dtype):
    @tn.kernel
    def scale(a, factor):
        i = tn.thread_idx.x * 4
        tn.store(a, i, (tn.load(a, i, 4).astype(tn.f32) * tn.f32(factor)).astype(dtype))

    a = every_value(dtype)
    expected = (a.astype(tn.f32) * 1.5).astype(dtype)
    scale[1, 64](a, dtype(1.5))
    assert_same_values(a, expected)


@refused("convert", a=np.zeros(2, tn.f8e4m3fn))
def test_8_bit_floats_do_not_add(a):
    a[0] = a[0] + a[1]  # here


@refused("convert", a=np.zeros(2, tn.f8e5m2))
def test_8_bit_floats_do_not_scale(a):
    a[0] *= 2.0  # here
