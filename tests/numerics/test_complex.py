"""Complex numbers: `complex`, c64 and c128."""

import cmath
import itertools
import math

import numpy as np
import pytest
from expectations import agrees_for, refused
from harness import assert_runs_as_python, assert_same, check_types, kernel_from

import tenorite as tn

complex_dtypes = pytest.mark.parametrize("dtype", [tn.c64, tn.c128])
ORDINARY = [1 + 2j, -0.3 + 0.7j, 2.5 - 4j, -3 - 0.125j, 1.5 + 0j, -2 + 0j, 0.75j, -1j]
INF, NAN = math.inf, math.nan


def evaluate(expressions, z, w):
    """Evaluate each expression in a kernel for each pair of elements, as c128."""
    lines = ["i = tn.thread_idx.x", "z, w = a[i], b[i]"]
    lines += [f"out[{k}, i] = {text}" for k, text in enumerate(expressions)]
    out = np.zeros((len(expressions), len(z)), tn.c128)
    kernel_from(["a", "b", "out"], "\n".join(lines), "import cmath")[1, len(z)](z, w, out)
    return dict(zip(expressions, out, strict=True))


def on_host(text, z, w):
    names = {"cmath": cmath, "np": np, "tn": tn}
    values = [eval(text, {**names, "z": p, "w": q}) for p, q in zip(z, w, strict=True)]
    return np.array(values, tn.c128)


def assert_close(expressions, z, w, ulps):
    """Compare with the host. The error is relative to the modulus, as either part may cancel."""
    for text, actual in evaluate(expressions, z, w).items():
        tolerance = ulps * float(np.finfo(z.dtype).eps)
        np.testing.assert_allclose(actual, on_host(text, z, w), tolerance, err_msg=text)


def pairs(values, dtype):
    return np.array(list(itertools.product(values, values)), dtype).T


def test_the_types_are_numpys_own():
    assert (tn.c64, tn.c128) == (np.complex64, np.complex128)


@agrees_for(-2, 0, 1, 3)
def test_literals_and_the_builtin_type(n):
    z = complex(n, 2) * (1 - 0.5j) + 3j
    total = 0
    for k in range(n):
        total += z * k
    chosen = z if n % 2 else 1.5
    parts = z.real, z.imag, total.real, total.imag, chosen.real, chosen.imag, complex(n).imag
    tests = z == 2 + 4.5j, complex(n) == 1, z != z.conjugate(), bool(n * 1j), not complex(n, 0)
    return *parts, *tests, round(abs(3 * n + 4j * n)), ((1 + 1j) ** 2).imag, n.real, (n / 2).imag


@complex_dtypes
def test_exact_operations(device, dtype):
    expressions = ["z + w", "z - w", "-z", "+z", "z.real", "z.imag", "z.conjugate()", "z == w"]
    expressions += ["z != w", "z == 1.5", "bool(z)", "np.conj(z)", "np.real(z)", "np.imag(z)"]
    expressions += ["complex(z.imag, w.real)", "tn.c64(z)", "tn.c128(z.real)", "z if w else w"]
    z, w = pairs([*ORDINARY, 0, complex(-0.0, -0.0), complex(NAN, 1), complex(1, INF)], dtype)
    for text, actual in evaluate(expressions, z, w).items():
        with np.errstate(invalid="ignore"):
            assert_same(actual.view(tn.f64), on_host(text, z, w).view(tn.f64))


@complex_dtypes
def test_products_quotients_and_powers(device, dtype):
    expressions = ["z * w", "z / w", "abs(z)", "z * 0.1", "2 / z"]
    expressions += ["1j * z.real + 1", "z / 3", "z**2", "z**-3", "z**0", "z**0.5", "z**w", "2**z"]
    assert_close(expressions, *pairs(ORDINARY, dtype), ulps=64)


def test_small_integer_powers_are_exact(device):
    def powers(z, out):
        for k in range(len(out)):
            out[k] = z[0] ** k + z[1] ** k

    assert_runs_as_python(powers, np.array([1 + 2j, 0]), np.zeros(9, tn.c128))


@complex_dtypes
def test_large_and_small_values_neither_overflow_nor_vanish(device, dtype):
    info = np.finfo(dtype)
    for size in (float(info.max) / 64, float(info.smallest_normal) * 64):
        z, w = pairs([size * value for value in (3 + 4j, -1 + 2j, 5, -2j)], dtype)
        assert_close(["z / w", "abs(z)", "np.abs(w)", "cmath.sqrt(z)", "cmath.log(z)"], z, w, 16)


@complex_dtypes
def test_cmath_and_numpy_functions(device, dtype):
    names = ["exp", "log", "sqrt", "sin", "cos", "tan", "sinh", "cosh", "tanh", "phase"]
    expressions = [f"cmath.{name}(z)" for name in names]
    expressions += [f"np.{name}(z)" for name in ("angle", "abs", "exp", "sqrt")]
    expressions += ["cmath.polar(z)[0]", "cmath.polar(z)[1]", "cmath.rect(z.real, w.imag)"]
    expressions += ["cmath.sqrt(z.real)", "cmath.exp(1j * cmath.pi * z.real)"]
    z = np.array([*ORDINARY, 1e-3 - 1e-3j], dtype)
    assert_close(expressions, z, z[::-1], ulps=32)


@complex_dtypes
def test_branch_cuts_and_far_arguments(device, dtype):
    z = np.array([complex(-4, 0.0), complex(-4, -0.0), 500 + 1j, -500 + 1j, 1e-3 + 0j], dtype)
    expressions = ["cmath.sqrt(z)", "cmath.log(z)", "cmath.phase(z)", "cmath.tanh(z)"]
    assert_close([*expressions, "cmath.tan(z * 1j)", "cmath.sqrt(z - z)"], z, z, ulps=32)


@complex_dtypes
def test_classification_and_division_by_zero(device, dtype):
    z = np.array([complex(*parts) for parts in itertools.product([1, INF, NAN], repeat=2)], dtype)
    tests = [f"cmath.{name}(z)" for name in ("isnan", "isinf", "isfinite")]
    results = evaluate([*tests, "abs(z)", "z / w"], z, np.zeros_like(z))
    assert not np.isfinite(results.pop("z / w")).any()
    for text, actual in results.items():
        np.testing.assert_allclose(actual.real, on_host(text, z, z).real, 1e-6, err_msg=text)


def test_promotion(device):
    setup = "z, w, c = tn.c64(x_f32), tn.c128(x_f64), complex(x_float, 0)"
    expectations = {
        "z.real": tn.f32,
        "abs(z)": tn.f32,
        "abs(w)": tn.f64,
        "abs(c)": float,
        "(c * x_int * 0.5).real": float,
        "(z * c).real": tn.f32,
        "(z * 2j).imag": tn.f32,
        "(z * x_float).real": tn.f32,
        "(z + x_i64).real": tn.f32,
        "(x_f32 * 1j).imag": tn.f32,
        "(x_f32 * c).real": tn.f32,
        "(x_f64 * c).real": tn.f64,
        "(z * x_f64).real": tn.f64,
        "(z * w).real": tn.f64,
        "(z if x_bool else 0.0).real": tn.f32,
        "np.exp(z).real": tn.f32,
    }
    check_types(expectations, setup)


def test_parameters(device):
    @tn.kernel
    def keep(tag: tn.i8, z: tn.c64, c: complex, w: tn.c128, free, out: tn.Array[tn.c128]):
        out[0], out[1], out[2], out[3], out[4] = tag, z, c, w, free

    out = np.zeros(5, tn.c128)
    keep[1, 1](-1, 0.1 + 0.2j, 0.3, 0.1 - 0.2j, 4j, out)
    assert out.tolist() == [-1, complex(tn.c64(0.1 + 0.2j)), 0.3, 0.1 - 0.2j, 4j]


@complex_dtypes
def test_the_parts_of_an_array_are_views(device, dtype):
    def rewrite(a, out):
        real, imag = a.real, a.imag
        for i in range(len(real)):
            out[i] = real[i] - imag[-1 - i]
        imag[0] = 9
        a.real[1] += a[0].imag
        a[::-2].imag[1] = -7

    assert_runs_as_python(rewrite, np.array(ORDINARY, dtype)[::-1], np.zeros(8))


@complex_dtypes
def test_shared_arrays_and_shuffles(device, dtype):
    @tn.kernel
    def mirror(a):
        i, tile = tn.thread_idx.x, tn.shared(32, dtype)
        tile[i] = tn.warp.shuffle_xor(a[i], 1)
        tn.barrier()
        a[i] += tile[31 - i]

    a = (np.arange(32) ** 2 + 1j / np.arange(1, 33)).astype(dtype)
    on_device = tn.to_device(a)
    mirror[1, 32](on_device)
    assert_same(on_device.numpy(), a + a[np.arange(32) ^ 1][::-1])


@refused("complex|c64", z=np.zeros(2, tn.c64))
def test_complex_numbers_have_no_order(z):
    if z[0] < z[1]:  # here
        z[0] = 0


@refused("complex|c64", z=np.zeros(2, tn.c64))
def test_complex_numbers_have_no_floor(z):
    z[0] = z[0] // z[1]  # here


@refused("real")
def test_a_real_array_does_not_drop_the_imaginary_part(a):
    a[0] = a[1] * 1j  # here
