"""Complex functions of infinities, NaN, signed zeros, branch cuts, and huge and tiny numbers."""

import cmath
import contextlib
import itertools
import math

import numpy as np
import pytest
from harness import kernel_from

import tenorite as tn

complex_dtypes = pytest.mark.parametrize("dtype", [tn.c64, tn.c128])
NAMES = "exp log log10 sqrt sinh cosh tanh asinh acosh atanh cos acos sin tan asin atan".split()


def grid(sizes, dtype):
    parts = [math.nan, *(sign * float(size) for size in sizes for sign in (1, -1))]
    return np.array([complex(*pair) for pair in itertools.product(parts, parts)], dtype)


def whole_range(dtype):
    info = np.finfo(dtype)
    overflow = math.log(info.max)
    small = 0, info.smallest_subnormal, info.tiny, math.sqrt(info.tiny) / 8, 1e-9, 1e-4
    near_max = info.max * (1 - 64 * info.eps)  # libdevice's `hypot` may round the very largest up
    large = 30, overflow + 0.6, 1.9 * overflow, 3e8, math.sqrt(info.max) * 8, near_max, math.inf
    return grid([*small, 0.5, 1 - info.epsneg, 1, 1 + info.eps, 2, 3, 5, *large], dtype)


def evaluate(expressions, z, w):
    lines = ["i = tn.global_idx.x", "if i >= len(a): return", "z, w = a[i], b[i]"]
    lines += [f"out[{row}, i] = {text}" for row, text in enumerate(expressions)]
    out = np.zeros((len(expressions), len(z)), z.dtype)
    kernel_from(["a", "b", "out"], "\n".join(lines), "import cmath").over(len(z))(z, w, out)
    return zip(expressions, out, strict=True)


def mismatches(actual, expected, has_signs, ulps=32):
    """Return a mask of the wrong elements, comparing real and imaginary parts separately.

    The sign of a zero or an infinity counts only where `has_signs` is true.
    """
    info, wrong = np.finfo(actual.dtype), np.zeros(len(actual), bool)
    with np.errstate(all="ignore"):
        expected = expected.astype(actual.dtype)
        for actual_part, expected_part in (
            (actual.real, expected.real),
            (actual.imag, expected.imag),
        ):
            atol = 4 * info.smallest_subnormal
            wrong |= ~np.isclose(
                abs(actual_part), abs(expected_part), ulps * info.eps, atol, equal_nan=True
            )
            sign_matters = (
                has_signs | np.isfinite(expected_part) & (expected_part != 0)
            ) & ~np.isnan(expected_part)
            wrong |= sign_matters & (np.signbit(actual_part) != np.signbit(expected_part))
    return wrong


@complex_dtypes
def test_cmath_agrees_with_cpython_wherever_that_raises_no_error(device, dtype):
    z = whole_range(dtype)
    expressions = [f"cmath.{name}(z)" for name in (*NAMES, "phase")]
    expressions += ["cmath.rect(z.real, z.imag)", "complex(*cmath.polar(z))"]
    # Newer CPythons follow NumPy for an imaginary or real argument whose other part is NaN.
    is_settled = ~(np.isnan(z) & ((z.real == 0) | (z.imag == 0)))
    for text, actual in evaluate(expressions, z, z):
        function, expected = eval(f"lambda z: {text}", {"cmath": cmath}), actual.astype(complex)
        for index, number in enumerate(z.tolist()):
            if is_settled[index] or not any(name in text for name in ("tan", "acosh")):
                with contextlib.suppress(ValueError, OverflowError):
                    expected[index] = function(number)
        assert z[mismatches(actual, expected, True)].tolist() == [], text


@complex_dtypes
def test_the_ufuncs_agree_with_numpy(device, dtype):
    z = whole_range(dtype)
    expressions = [f"np.{name}(z)" for name in (*NAMES, "abs", "angle", "reciprocal")]
    for text, actual in evaluate(expressions, z, z):
        with np.errstate(all="ignore"):
            expected = eval(text, {"np": np, "z": z})
        if text == "np.reciprocal(z)":  # as in NumPy 2.4, where 2.6 has an infinite real part
            expected[z == 0] = complex(math.nan, math.nan)
        # C leaves some signs open if an argument is not finite, and libraries differ in them.
        assert z[mismatches(actual, expected, np.isfinite(z))].tolist() == [], text


def test_powers_of_special_values_are_numpys(device):
    numbers = grid([0, 2, math.inf], tn.c128)
    z, w = np.array([*itertools.product(numbers, [*numbers, -1, 1, 3, 5, 0.5])]).T.copy()
    ((_, actual),) = evaluate(["np.power(z, w)"], z, w)
    with np.errstate(all="ignore"):
        expected = np.power(z, w)
    is_ordinary = np.isfinite(z) & np.isfinite(w) & (z != 0)
    np.testing.assert_allclose(actual[is_ordinary], expected[is_ordinary], 1e-13)
    wrong = mismatches(actual, expected, False) & ~is_ordinary
    assert [*zip(z[wrong], w[wrong], strict=True)] == []
