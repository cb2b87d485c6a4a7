"""Results stay wide where 16-bit floats or narrow integers would overflow or lose a total."""

import math
from dataclasses import dataclass

import numpy as np
import pytest
from harness import kernel_from

import tenorite as tn

HALVES = [tn.f16, tn.bf16]


@dataclass
class Total:
    value: float


def plus(a, b):
    return a + b


@pytest.mark.parametrize("half", HALVES)
@pytest.mark.parametrize(
    "body",
    [
        "s = 0.0\nfor v in x: s += v",
        "s: float = 0.0\nfor v in x: s += v",
        "s: float = 0.0\nfor v in x: s = plus(s, v)",
        "s = 0\nfor v in x: s = plus(s, v)",
        "s = 0.0\nfor v in x: s = tn.fma(v, v, s)",
        "s = sum(x)",
        "s = sum(v * v for v in x)",
        "s = sum(x, x[0]) - 1",
        "s = 4092.0\nfor v in tn.load(x, 0, 4): s += v",
        "s = 4092.0\nfor k in tn.unroll(range(4)): s = s * 1.0 + x[k]",
        "s = sum(tn.load(x, 0, 4), 4092)",
        "s = 0.0\nfor k in range(0, len(x), 2): s += tn.load(x, k, 2)\ns = s[0] + s[1]",
        "t = Total(0.0)\nfor v in x: t.value += v\ns = t.value",
        "s = 0.0\ndef add(v):\n  nonlocal s\n  s += v\nfor v in x: add(v)",
    ],
)
@pytest.mark.usually(half=[tn.bf16])
def test_a_total_of_halves_keeps_counting(device, body, half):
    helpers = "from test_narrow_types import Total, plus"
    kernel = kernel_from(["x", "out"], f"{body}\nout[0] = s", helpers)
    kernel[1, 1](np.ones(4096, half), out := np.zeros(1))
    assert out[0] == 4096


def test_wide_results_of_halves_are_finite(device):
    @tn.kernel
    def wide(x, n, out):
        big, one = x[0], x[1]
        out[0], out[1], out[2] = n[0] * one, one + tn.u16(65535), math.hypot(big, big)
        out[3], out[4], out[5] = math.prod((big, big)), math.pow(big, 2), math.ldexp(big, 4)
        out[6], out[7] = math.dist((big,), (-big,)), math.exp(one * 20)

    wide[1, 1](np.array([60000, 1], tn.f16), np.array([100000]), out := np.zeros(8))
    expected = [1e5, 65536, 60000 * 2**0.5, 36e8, 36e8, 96e4, 12e4, math.exp(20)]
    np.testing.assert_allclose(out, expected, rtol=1e-6)


@pytest.mark.parametrize("half", HALVES)
def test_halves_stay_halves_where_numpys_do(half):
    narrow = """h * 2.0; h * alpha; h * n; h * tn.i8(n); max(h, 0.0); np.sqrt(h); np.hypot(h, h);
        np.where(n, h, alpha); np.ldexp(h, n); np.modf(h)[0]; np.logaddexp(h, h); np.sinc(h);
        tn.fma(h, h, h); abs(h); h ** 2; tn.Vector(h, h) @ tn.Vector(h, h)"""
    widened = "h * tn.i16(n); math.sqrt(h); math.modf(h)[0]; h if n else alpha; sum((h, h))"
    lines = [
        f"tn.static_assert(type({text.strip()}) is {expected_type}, {text.strip()!r})"
        for texts, expected_type in ((narrow, "type(h)"), (widened, "tn.f32"))
        for text in texts.split(";")
    ]
    assert tn.compile(kernel_from(["h", "alpha", "n"], "\n".join(lines)), (half(1), 2.0, 3)).ptx


@pytest.mark.parametrize("dtype", [tn.i8, tn.u8, tn.i32])
def test_a_sum_of_narrow_integers_is_as_the_plain_loop(device, dtype):
    @tn.kernel
    def totals(x, out):
        out[0], out[1], out[2] = sum(x), sum((x[0], x[1])), sum(tn.load(x, 0, 2))
        out[3], out[4] = sum(v for v in x if v), sum((dtype(top), dtype(top)))
        out[5], out[6] = math.prod(x), math.dist((x[0],), (-int(x[1]),))

    top = int(np.iinfo(dtype).max)
    totals[1, 1](np.full(2, top, dtype), out := np.zeros(7, tn.i64))
    assert out.tolist() == [2 * top] * 5 + [top * top, 2 * top]
