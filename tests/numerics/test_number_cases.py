"""Worked examples of the rules for numbers, with each expected value written out."""

import math
import re

import numpy as np
import pytest
from harness import (
    FLOATS,
    assert_refused,
    assert_same,
    check_table,
    check_values,
    literal_and_loaded,
    ptx_of,
)

import tenorite as tn
from tenorite import f32, f64, i8, i32, i64, u8, u16, u32, u64

NAN, INF = math.nan, math.inf

CASES = {
    "f32 stays f32": ({"(x + 1.0) - x": 0.0}, {"x": f32(2**24)}),
    "f64 keeps every digit": ({"x * 0.1": 0.1, "x * y": 0.1}, {"x": f64(1), "y": 0.1}),
    "a float yields to f32": (
        {"x * (y * 2)": f32(3) * (0.1 * 2), "x * (y + 1e-9 - y)": f32(3) * (0.1 + 1e-9 - 0.1)},
        {"x": f32(3), "y": 0.1},
    ),
    "int has 64 bits": ({"a * b": 2_800_000_000}, {"a": 70_000, "b": 40_000}),
    "division floors": (
        {"-a // b": -4, "-a % b": 1, "a // -b": -4, "a % -b": -1, "-a // -b": 3, "x % y": 0.5},
        {"a": 7, "b": 2, "x": -7.5, "y": 2.0},
    ),
    "divmod": (
        {
            "divmod(a, b)[0]": -4,
            "divmod(a, b)[1]": 1,
            "divmod(x, b)[0]": -4.0,
            "divmod(x, b)[1]": 0.5,
        },
        {"a": -7, "b": 2, "x": -7.5},
    ),
    "float division by zero": (
        {"x / y": INF, "-x / y": -INF, "x / -y": -INF, "y / y": NAN, "x // y": INF, "x % y": NAN},
        {"x": 1.0, "y": 0.0},
    ),
    "sized integers over zero": ({"a / b": INF, "b / b": NAN}, {"a": i32(1), "b": i32(0)}),
    "signedness": (
        {"a > b": True, "c < d": True, "e < f": True, "e == f + (f - 1)": False},
        {"a": u16(50000), "b": u16(7), "c": i32(-1), "d": u32(1), "e": i64(-1), "f": u64(2**63)},
    ),
    "int compares exactly with float": (
        {"a == x": False, "a > x": True, "a - 1 == x": True, "b < y": True, "y <= b": False},
        {"a": 2**53 + 1, "x": 2.0**53, "b": 2**63 - 1, "y": 2.0**63},
    ),
    "unsigned conversions": (
        {"tn.f32(a)": 250.0, "tn.u32(x)": 4_000_000_000},
        {"a": u8(250), "x": f64(4e9)},
    ),
    "an integer rounds to f32 once": (
        {"tn.f32(a)": float(2**60 + 2**37), "tn.f32(b)": float(2**63 + 2**40)},
        {"a": i64(2**60 + 2**36 + 1), "b": u64(2**63 + 2**39 + 1)},
    ),
    "floats saturate": (
        {"tn.u8(x)": 255, "tn.i8(x)": 127, "tn.u8(-x)": 0, "tn.i8(-x)": -128, "tn.i32(y)": 0},
        {"x": 300.7, "y": NAN},
    ),
    "staying narrow": ({"h * 1664525 + 1013904223": 4056939359}, {"h": u32(4_000_000_000)}),
    "shifts": (
        {"(a << 4) >> 4": 11, "b << 31": -(2**31), "c << n": 0, "d >> n": -1},
        {"a": u8(0xAB), "b": i32(1), "c": u32(1), "d": i32(-8), "n": 32},
    ),
    "a constant shifts as an int": ({"1 << n": 2**40}, {"n": u8(40)}),
    "booleans": (
        {"p + p": 2, "q - p": -1, "~p": False, "~q": True, "~(p & q)": True, "~(p ^ q)": False},
        {"p": True, "q": False},
    ),
    "and and or return an operand": (
        {"a or b": 5, "b or a": 5, "a and b": 0, "b and 7": 7, "a or a or b": 5, "not b": False},
        {"a": 0, "b": 5},
    ),
    "NaN": (
        {
            "max(x, y)": NAN,
            "max(y, x)": 2.0,
            "min(x, y)": NAN,
            "min(y, x)": 2.0,
            "np.fmax(x, y)": 2.0,
            "x != x": True,
            "not x < y": True,
            "bool(x)": True,
        },
        {"x": NAN, "y": 2.0},
    ),
    "powers": (
        {"a ** b": 8, "pow(a, b)": 8, "(-a) ** b": -8, "a ** -2": 0.25, "0 ** (a - 2)": 1},
        {"a": 2, "b": 3},
    ),
    "a sized integer to a negative constant power": ({"a ** -1": 0.25}, {"a": u8(4)}),
    "no fractional power of a negative number": ({"x ** y": NAN}, {"x": -8.0, "y": 0.5}),
    "sum, any and all": (
        {
            "sum((a, b, c))": 7,
            "sum((a, b), 10)": 12,
            "sum((a, 0.5))": 0.5,
            "any((a, a))": False,
            "any((a, b))": True,
            "all((b, c))": True,
            "all((b, a, c))": False,
            "any(())": False,
            "all(())": True,
        },
        {"a": 0, "b": 2, "c": 5},
    ),
    "min and max of many": (
        {"min(b, a, c)": -1, "max(a, c, b)": 5, "min((c, b))": 2, "max((a, b, 1.5))": 2.0},
        {"a": -1, "b": 2, "c": 5},
    ),
}


@literal_and_loaded
@pytest.mark.parametrize("name", CASES)
def test_case(device, name, literals):
    expectations, operands = CASES[name]
    check_values(expectations, literals=literals, **operands)


def test_integer_constants_are_exact(device):
    check_values(
        {"2**70 // 2**65 + a": 33, "(1 << 100) % 7 * a": 2, "a + (2**64 - 1 >> 60)": 16}, a=1
    )


def test_unchecked_int_wraps_at_64_bits(device):
    expectations = {"a + 1": -(2**63), "a + 1 > a": False, "a * 2 // 2": -1, "b ** 64": 0}
    table = {expression: [value] for expression, value in expectations.items()}
    check_table(table, {"a": [2**63 - 1], "b": [2]}, checks=False)


def test_a_run_time_int_widens_a_sized_integer(device):
    check_values(
        {"index * stride": 2_800_000_000, "h + stride": 39_999},
        index=i32(70_000),
        stride=40_000,
        h=u64(2**64 - 1),
    )


def test_sums_of_comparisons(device):
    @tn.kernel
    def count(x, out):
        n = 0
        n += x[0] > 0
        n += x[1] > 0
        out[0] = n
        m = 0
        m += 3 > 0
        m += 4 > 0
        out[1] = m

    out = np.zeros(2, i64)
    count[1, 1](np.array([3, 4], i32), out)
    assert_same(out, [2, 2])


def test_a_hash_from_zero_becomes_u64(device):
    @tn.kernel
    def mix(a, out):
        h = 0
        for k in range(len(a)):
            h ^= a[k]
        out[0], out[1] = h, h > 0
        g = 0
        for word in (u64(2**63), u64(1)):
            g ^= word
        out[2], out[3] = g, g > 0

    out = np.zeros(4, u64)
    mix[1, 1](np.array([2**63, 1], u64), out)
    assert out.tolist() == [2**63 + 1, 1] * 2


def test_an_annotation_converts_every_assignment(device):
    @tn.kernel
    def pin(a, out):
        h: u8 = 0
        x: f32 = 0.1
        for k in range(len(a)):
            h += a[k]
        out[0], out[1] = h, x
        x = f64(a[0]) / 3
        out[2] = x

    out = np.zeros(3)
    pin[1, 1](np.array([200, 100], i64), out)
    assert_same(out, [44, float(f32(0.1)), float(f32(200 / 3))])


@pytest.mark.parametrize("dtype", FLOATS)
def test_fma_false_rounds_the_product(device, dtype):
    x = dtype(1) + np.finfo(dtype).eps
    table = {"x * x + y": [0.0], "y + x * x": [0.0], "x * x - -y": [0.0]}
    check_table(table, {"x": [x], "y": [-(x * x)]}, fma=False)


def test_float_arithmetic_is_not_reassociated(device):
    check_values(
        {"(x + y) - x": 0.0, "x + (y - x)": 0.0, "(y + x) + -x": 0.0}, x=f32(1e30), y=f32(1)
    )


def test_f32_arithmetic_has_no_f64_in_its_ptx():
    ptx = ptx_of("x[0] = (x[1] + 1.0) - x[1] * 0.1 / 3 + max(x[2], 0.5)", x=np.zeros(3, f32))
    assert ".f32" in ptx
    assert ".f64" not in ptx


def test_u32_arithmetic_multiplies_in_32_bits():
    ptx = ptx_of("h[0] = h[0] * 1664525 + 1013904223", h=np.zeros(1, u32))
    assert re.search(r"(mul|mad)\.lo\.[su]32.*1664525", ptx)


@pytest.mark.parametrize(
    ("dtype", "expression"),
    [
        (u8, "a[0] + 256"),
        (u8, "a[0] * -1"),
        (i8, "128 - a[0]"),
        (u32, "a[0] & -1"),
        (i32, "a[0] ^ 0x80000000"),
        (u64, "a[0] + 2**64"),
        (u8, "tn.u8(1) + 256"),
        (u64, "a[0] + tn.i8(a[0])"),
        (u64, "tn.i64(a[0]) * a[0]"),
        (u64, "a[0] // tn.i32(a[0])"),
        (u64, "a[0] & tn.i16(a[0])"),
        (u64, "tn.u64(1) - tn.i64(1)"),
        (f32, "a[0] & 1"),
        (f32, "~a[0]"),
        (f64, "a[0] << 1"),
        (i32, "a[0] >> 1.0"),
        (i32, "a[0] + 'one'"),
        (i32, "a[0] + None"),
        (i32, "a[0] @ a[0]"),
    ],
)
def test_refused_expressions(dtype, expression):
    assert_refused(f"a[0] = {expression}", a=np.zeros(1, dtype))


def run(function, size=1, *arguments):
    """Launch `function` on one thread, with an output of `size` elements first, and return that."""
    out = np.zeros(size)
    tn.kernel(function)[1, 1](out, *arguments)
    return out.tolist()


def test_a_constant_past_int_starts_a_u64(device):
    def k(out, x):
        best = 2**64 - 1
        best = min(best, x)
        half = 10**19
        half = half / 2
        out[0], out[1] = best, half

    assert run(k, 2, 0.5) == [0.5, 5e18]


def test_float_ufuncs_convert_each_integer_on_its_own(device):
    def k(out, n):
        out[0] = np.divide(tn.u64(n), n - 5)
        out[1] = np.copysign(tn.u64(n), -n)
        out[2] = np.divide(tn.u8(n), 300)
        out[3] = np.sign(np.negative(n))

    assert run(k, 4, 3) == [-1.5, -3, 0.01, -1]


def test_the_greatest_of_three_is_chosen_before_it_is_converted(device):
    @tn.kernel
    def k(n, flag, x: tn.u16, y: tn.f64, out, real):
        out[0] = max(n, tn.u64(1), 0)
        out[1] = max(flag, 0, x) * 2
        real[0] = max(-4, tn.u64(x), y)

    k[1, 1](-7, True, 40000, -9.5, out := np.zeros(2, tn.u64), real := np.zeros(1))
    assert out.tolist() == [1, 80000 - 65536]
    assert real[0] == 40000


def test_large_integers_stay_whole(device):
    def k(u, n, out, real):
        out[:] = math.gcd(u, tn.u64(3)), np.lcm(u, tn.u64(1)), round(u), math.floor(u)
        real[:] = math.comb(2000, 10) / 2**70, round(n, -3), np.left_shift(tn.u8(n), n % 8)

    u, n = np.uint64(3 * (2**62 + 1)), 2500
    tn.kernel(k)[1, 1](u, n, out := np.zeros(4, tn.u64), real := np.zeros(3))
    assert out.tolist() == [3, u, u, u]
    assert real.tolist() == [math.comb(2000, 10) / 2**70, 2000, 64]


def test_an_integer_is_rounded_to_bf16_once(device):
    @tn.kernel
    def k(wide, narrow, out):
        out[:] = tn.bf16(wide), tn.bf16(-wide), tn.bf16(narrow)

    k[1, 1](2**60 + 2**52 + 1, tn.i32(2**24 + 2**16 + 1), out := np.zeros(3))
    assert out.tolist() == [2**60 + 2**53, -(2**60) - 2**53, 2**24 + 2**17]


@pytest.mark.parametrize(
    "expression",
    [
        "np.round(x), np.round(x * 10, 1), round(x * 100, -1), np.fix(x), np.clip(x, min=0, max=1)",
        "np.sinc(x), np.isclose(x, 2.5), np.nan_to_num(x / x * np.inf), *np.frexp(x)",
        "np.logaddexp(x, 1), np.heaviside(x, 2), *np.modf(x), np.reciprocal(x)",
        "np.bitwise_count(n), n.bit_length(), n.bit_count(), pow(n, 2**40 + 1, 2**61 - 1) % 1000",
        "math.factorial(n % 7), math.comb(40, n % 9), math.perm(9, n % 4)",
        "math.dist((x, 1), (0, n)), np.signbit(x), np.float_power(x, 2), int(x) % math.nan",
        "max(tn.u64(n % 5), tn.i8(n), x), (tn.u64(n % 5), tn.i16(n), x)[n % 3]",
        "np.logical_xor(x, n), np.less(x, n), np.where(n > 0, 0.1, 0.2) * x, x.item().is_integer()",
    ],
)
def test_more_of_numpy_and_math(device, expression):
    text = (
        f"import math, numpy as np, tenorite as tn\ndef k(x, n, out):\n    out[:] = {expression}\n"
    )
    k, count = (
        tn.from_source(text).k,
        len(eval(f"[{expression}]", {**globals(), "x": tn.f32(1), "n": 1})),
    )
    launch = tn.kernel(k)[1, 1]
    for x, n in ((2.5, 13), (-0.375, -100), (0, 0)):
        with np.errstate(all="ignore"):
            k(tn.f32(x), n, expected := np.zeros(count))
        launch(tn.f32(x), n, actual := np.zeros(count))
        np.testing.assert_allclose(actual, expected, rtol=1e-6, atol=1e-7)
