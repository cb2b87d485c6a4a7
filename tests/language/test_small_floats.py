"""f16, bf16 and the 8-bit floats, and the vector operations that go with them."""

import math
import re

import ml_dtypes
import numpy as np
import pytest
from expectations import refused
from harness import INTEGERS, assert_same, converted, kernel_from, sample

import tenorite as tn

HALVES = (tn.f16, tn.bf16)
each_half = pytest.mark.parametrize("kind", HALVES)
each_byte = pytest.mark.parametrize("kind", [tn.f8e4m3fn, tn.f8e5m2])


@pytest.fixture(autouse=True)
def quiet_numpy():
    with np.errstate(all="ignore"):
        yield


def every_value(kind):
    size = np.dtype(kind).itemsize
    return np.arange(256**size, dtype=f"u{size}").view(kind)


def pairs(kind):
    """All pairs of edge values, then random bits, then numbers of like size."""
    info = ml_dtypes.finfo(kind)
    sizes = [0, 0.1, 1, 1 + float(info.eps), 3, 7.5, math.inf, math.nan]
    sizes += map(float, (info.max, info.smallest_normal, info.smallest_subnormal, info.eps / 2))
    edges = np.array([sign * size for size in map(float, sizes) for sign in (1, -1)]).astype(kind)
    parts = (
        np.reshape(np.meshgrid(edges, edges), (2, -1)),
        sample(tn.u16, (2, 1000)).view(kind),
        sample(tn.f32, (2, 1000)).astype(kind),
    )
    return np.concatenate(parts, axis=1)


def around_each_tie(kind, wide):
    """Every finite value, the midpoints between them, and the neighbours of those."""
    values = every_value(kind).astype(tn.f64)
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
    """What each expression gives for each pair of elements, as f64."""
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


def stored(source, kind):
    target = np.zeros(len(source), kind)
    copy.over(len(source))(source, target)
    return target


def test_the_types_are_numpys_and_ml_dtypes_own():
    assert (tn.f16, tn.bf16) == (np.float16, ml_dtypes.bfloat16)
    assert (tn.f8e4m3fn, tn.f8e5m2) == (ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2)


@each_half
def test_arithmetic_and_comparisons_bit_for_bit(device, kind):
    expressions = [f"x {op} y" for op in ("+", "-", "*", "/", "<", "<=", "==", "!=", ">=", ">")]
    expressions += ["-x", "abs(x)", "x * y + x", "(x + y) - x", "np.sqrt(x)", "np.isnan(x)"]
    x, y = pairs(kind)
    for text, actual in evaluate(expressions, x, y).items():
        assert_same_values(actual, eval(text, {"np": np, "x": x, "y": y}))


@each_half
def test_floors_extremes_and_truth(device, kind):
    expressions = ["x // y", "x % y", "min(x, y)", "max(x, y)", "x or y", "not x"]
    values = np.array([-7.5, -2, 0, 0.3, 2, 100, math.nan]).astype(kind)
    x, y = np.reshape(np.meshgrid(values, values), (2, -1))
    for text, actual in evaluate(expressions, x, y).items():
        expected = [float(eval(text, {"x": p, "y": q})) for p, q in zip(x, y, strict=True)]
        assert_same_values(actual, expected)


@each_half
def test_conversion_to_every_type(device, kind):
    targets = (bool, *INTEGERS, float, tn.f32, tn.f64, *HALVES)
    names = ["bool", *(f"np.{each.__name__}" for each in INTEGERS), "float"]
    names += ["tn.f32", "tn.f64", "tn.f16", "tn.bf16"]
    x = np.concatenate([every_value(kind)[::37], pairs(kind)[0, :24]])
    results = evaluate([f"{name}(x)" for name in names], x, x)
    for target, actual in zip(targets, results.values(), strict=True):
        if target in HALVES:
            expected = x.astype(tn.f32).astype(target)
        else:
            expected = [float(converted(value, target)) for value in x.astype(tn.f64).tolist()]
        assert_same_values(actual, expected)


@pytest.mark.parametrize(("kind", "wide"), [(tn.f16, tn.f32), (tn.f16, tn.f64), (tn.bf16, tn.f32)])
def test_narrowing_rounds_once_to_even(device, kind, wide):
    source = around_each_tie(kind, wide)
    assert_same_values(stored(source, kind), source.astype(kind))


@each_half
def test_integers_and_doubles_convert(device, kind):
    sources = {f"np.{each.__name__}(x)": each for each in (*INTEGERS, tn.f64)} | {"x != 0": bool}
    name = "tn.f16" if kind is tn.f16 else "tn.bf16"
    values = np.array([0, 1, -1, 127, 255, 257, 259, 2049, 2051, 65519, 65520, -(2**23), 2**40])
    results = evaluate([f"{name}({text})" for text in sources], values, values)
    for source, actual in zip(sources.values(), results.values(), strict=True):
        assert_same_values(actual, values.astype(source).astype(tn.f32).astype(kind))


@each_half
def test_math_functions(device, kind):
    names = ["exp", "log", "sqrt", "sin", "cos", "tanh", "erf", "log1p", "floor"]
    references = {f"math.{name}(x)": getattr(math, name) for name in names}
    references |= {"np.exp2(x)": lambda v: 2**v, "tn.rsqrt(x)": lambda v: v**-0.5}
    references |= {"x ** y": lambda v: v**1.5, "math.atan2(x, y)": lambda v: math.atan2(v, 1.5)}
    references |= {"tn.fma(x, y, x)": lambda v: v * 2.5}
    x = np.linspace(0.1, 6, 50).astype(kind)
    for text, actual in evaluate(references, x, np.full_like(x, 1.5)).items():
        expected = [references[text](v) for v in x.astype(tn.f64)]
        np.testing.assert_allclose(actual, expected, 2 * float(ml_dtypes.finfo(kind).eps))
        # Those of `math` give f32, and the others keep the type.
        assert_same_values(actual.astype(tn.f32 if text.startswith("math.") else kind), actual)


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
    kinds = {float(kind(1 / 3)): kind for kind in (*HALVES, tn.f32, tn.f64)}
    found = [kinds.get(third[0]) for third in thirds.values()]
    assert dict(zip(expectations, found, strict=True)) == expectations


@each_half
def test_parameters_shuffles_and_shared_arrays(device, kind):
    @tn.kernel(fma=False)
    def mix(scale: kind, offset, a: tn.Array[kind]):
        i, tile = tn.thread_idx.x, tn.shared(32, kind)
        tile[i] = tn.warp.shuffle_xor(a[i], 1) * scale
        tn.barrier()
        total = 0.0
        for k in range(i + 1):
            total += tile[k]
        a[i] = total + offset

    a = sample(tn.f32, 32).astype(kind)
    tile, total, expected = a[np.arange(32) ^ 1] * kind(0.1), tn.f32(0), []
    for value in tile:
        total += tn.f32(value)
        expected.append(kind(total + tn.f32(-2.5)))
    mix[1, 32](0.1, kind(-2.5), a)
    assert_same_values(a, expected)


@each_half
@pytest.mark.parametrize("width", [3, 8])
def test_vectors_bit_for_bit(device, kind, width):
    @tn.kernel(fma=False)
    def combine(a, b, out):
        i = tn.global_idx.x * width
        if i < len(a):
            v, w = tn.load(a, i, width), tn.load(b, i, width)
            tn.store(out, i, (v * w + v) * 0.1 - abs(w) / v)

    x, y = pairs(kind)[:, :2400].copy()
    out = np.zeros_like(x)
    combine.over(len(x) // width)(x, y, out)
    assert_same_values(out, (x * y + x) * kind(0.1) - abs(y) / x)


@each_half
@pytest.mark.parametrize(
    ("expression", "op"), [("v + w", "add"), ("v * w", "mul"), ("tn.fma(v, w, v)", "fma")]
)
def test_vectors_use_packed_instructions(kind, expression, op):
    body = f"v, w = tn.load(a, 0, 8), tn.load(a, 8, 8)\ntn.store(a, 16, {expression})"
    ptx = tn.compile(kernel_from(["a"], body), [np.zeros(24, kind)], arch="sm_90").ptx
    assert re.search(rf"\b({op}|fma)\S*\.{'f16' if kind is tn.f16 else 'bf16'}x2", ptx)


@each_byte
def test_every_8_bit_value_decodes(device, kind):
    x = every_value(kind)
    for actual in evaluate(
        ["x", "tn.f16(x)", "tn.bf16(x)", "tn.f32(x)", "float(x)"], x, x
    ).values():
        assert_same_values(actual, x)
    assert stored(x, kind).tobytes() == x.tobytes()


@each_byte
def test_8_bit_encoding_is_ml_dtypes(device, kind):
    ties = around_each_tie(kind, tn.f32)
    for source in (ties, ties.astype(tn.f64), every_value(tn.f16), np.arange(-600, 600)):
        assert_same_values(stored(source, kind), source.astype(tn.f32).astype(kind))


@each_byte
def test_8_bit_vectors_and_parameters(device, kind):
    @tn.kernel
    def scale(a, factor):
        i = tn.thread_idx.x * 4
        tn.store(a, i, (tn.load(a, i, 4).astype(tn.f32) * tn.f32(factor)).astype(kind))

    a = every_value(kind)
    expected = (a.astype(tn.f32) * 1.5).astype(kind)
    scale[1, 64](a, kind(1.5))
    assert_same_values(a, expected)


@refused("convert", a=np.zeros(2, tn.f8e4m3fn))
def test_8_bit_floats_do_not_add(a):
    a[0] = a[0] + a[1]  # here


@refused("convert", a=np.zeros(2, tn.f8e5m2))
def test_8_bit_floats_do_not_scale(a):
    a[0] *= 2.0  # here


def test_slices_selection_and_products_of_vectors(device):
    expressions = ["v[1:3]", "v[:-5]", "v[::-1]", "v[5:99]", "v[-2::-3]", "v[::2] + w[1::2]"]
    expressions += ["np.where(v > w, v, w)", "np.where(v < 0, 0, v)", "np.where(w > 2, 0.5, -1.0)"]
    expressions += ["np.where((v > 0) & (w < 4), v, w[0])", "np.clip(v, -1, 2.5)"]
    expressions += ["np.clip(v, w - 5, w)", "v.astype(tn.f16)", "(w * 60).astype(tn.i32) // 7"]
    expressions += ["(v > 0).astype(tn.f32)"]
    lines = ["v, w = tn.load(a, 0, 8), tn.load(b, 0, 8)", "out[-1, 0] = v[4:] @ w[:4]"]
    lines += [f"tn.store(out, ({k}, 0), {text})" for k, text in enumerate(expressions)]
    v = np.array([0.1, -3, math.nan, 7, 2.5, -0.5, 4, 1], tn.f32)
    w, out = np.arange(8, dtype=tn.f32), np.full((len(expressions) + 1, 8), 99.0)
    kernel_from(["a", "b", "out"], "\n".join(lines))[1, 1](v, w, out)
    for text, actual in zip([*expressions, "[v[4:] @ w[:4]]"], out, strict=True):
        expected = eval(text, {"np": np, "tn": tn, "v": v, "w": w})
        assert_same_values(actual, [*expected, *[99] * (8 - len(expected))])


@refused("constant|compile")
def test_a_slice_of_a_vector_needs_constant_bounds(a, n):
    tn.store(a, 0, tn.load(a, 0, 4)[n:])  # here


@refused("2|4")
def test_a_product_needs_equal_widths(a):
    a[0] = tn.load(a, 0, 2) @ tn.load(a, 0, 4)  # here
