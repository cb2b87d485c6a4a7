"""Corners where a plausible translation would silently differ from Python."""

import functools
import math
from dataclasses import dataclass

import numpy as np
import pytest

import tenorite as tn


def run(function, size=1, *arguments):
    out = np.zeros(size)
    tn.kernel(function)[1, 1](out, *arguments)
    return out.tolist()


def fibonacci_step(old):
    new = tn.local(2, tn.f64)
    new[0], new[1] = old[1], old[0] + old[1]
    return new


def test_a_local_array_cannot_be_remade_while_the_last_is_in_use():
    def k(out, n):
        pair = tn.local(2, tn.f64)
        pair[0] = pair[1] = 1
        for _ in range(n):
            pair = fibonacci_step(pair)
        out[0] = pair[1]

    with pytest.raises(tn.CompileError, match="earlier trip"):
        tn.compile(k, (np.zeros(1), 5))


def test_the_last_trips_local_array_outlives_its_loop(device):
    def k(out, n):
        for i in range(n):
            scratch = tn.local(2, tn.f64)
            scratch[1] = i
        out[0] = scratch[1]

    assert run(k, 1, 5) == [4]


def test_a_constant_past_int_starts_a_u64(device):
    def k(out, x):
        best = 2**64 - 1
        best = min(best, x)
        half = 10**19
        half = half / 2
        out[0], out[1] = best, half

    assert run(k, 2, 0.5) == [0.5, 5e18]


def test_a_wrapper_does_not_take_the_annotations_of_what_it_wraps(device):
    def pixel(x: tn.u8) -> tn.u8:
        return x

    @functools.wraps(pixel)
    def thousandfold(x):
        return int(pixel(x)) * 1000

    def k(out, n):
        out[0] = thousandfold(n)

    assert run(k, 1, 3) == [3000]


def test_an_annotation_in_a_string_sees_the_enclosing_variable():
    module = tn.from_source("""
        from __future__ import annotations
        import tenorite as tn
        dtype = tn.f64
        def make(dtype):
            @tn.kernel
            def k(out: tn.Array[tn.f32], x: dtype):
                out[0] = x
            return k
    """)
    assert "f64" not in tn.compile(module.make(tn.f32)).ptx


def test_float_ufuncs_convert_each_integer_on_its_own(device):
    def k(out, n):
        out[0] = np.divide(tn.u64(n), n - 5)
        out[1] = np.copysign(tn.u64(n), -n)
        out[2] = np.divide(tn.u8(n), 300)
        out[3] = np.sign(np.negative(n))

    assert run(k, 4, 3) == [-1.5, -3, 0.01, -1]


def test_the_callee_in_a_loop_header_runs_once(device):
    def pair(n):
        return n, n

    def pick(out):
        out[0] += 1
        return pair

    def k(out, n):
        for x in pick(out)(n):
            out[1] += x

    assert run(k, 2, 3) == [1, 6]


def test_an_unrolled_loop_may_read_what_an_earlier_trip_assigned(device):
    def k(out):
        previous: int
        for i, x in enumerate((4, 5, 6)):
            if i > 0:
                out[i] = previous  # noqa: F821
            previous = x

    assert run(k, 3) == [0, 4, 5]


def test_helpers_in_the_forms_that_python_allows(device):
    def total(*items: int, start: int = None):  # noqa: RUF013
        return sum(items) if start is None else start

    def apply(f, x):
        return f(x)

    def square(x):
        return x * x

    def twice_over(x):
        return apply(square, x) + 1

    def k(out, n, scale: tn.Const[tn.u8]):
        out[0] = total(n, 2, True)
        out[1] = apply(twice_over, n)
        out[2] = scale * 2
        for a, b in zip(*((1, 2), (n, n)), strict=False):
            out[3] += a * b
        out[4] = (n in range(1, 9, 2)) + 2 * (n in range(8, 0, -2))

    assert run(k, 5, 3, 200) == [6, 10, 144, 9, 1]


def test_a_message_that_raises_is_the_error(device):
    def boom():
        raise KeyError("boom")

    def k(out, n):
        assert n > 0, boom()
        out[0] = n

    assert run(k, 1, 1) == [1]
    with pytest.raises(KeyError):
        run(k, 1, 0)


def test_a_changed_default_recompiles(device):
    def value(x=1):
        return x

    @tn.kernel
    def k(out):
        out[0] = value()

    out = np.zeros(1)
    k[1, 1](out)
    value.__defaults__ = (2,)
    k[1, 1](out)
    assert out[0] == 2


@dataclass
class Setting:
    n: int


def test_a_comparison_of_global_instances_follows_their_fields(device):
    a, b = Setting(1), Setting(1)

    @tn.kernel
    def k(out):
        out[0] = a == b

    k[1, 1](out := np.zeros(1))
    assert out[0] == 1
    b.__init__(2)
    k[1, 1](out)
    assert out[0] == 0


def test_objects_that_can_change_are_not_compared_at_compile_time():
    a, b = {1}, {1}

    def k(out):
        out[0] = a == b

    with pytest.raises(tn.CompileError, match="cannot be compared"):
        tn.compile(k, [np.zeros(1)])


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("out[0] = 1\n    return\n    yield", "yield"),
        ("out[0] = math.gcd(len(out), 2**70)", "does not fit"),
        ("t = (1, 1)\n" + "    t = (t, t)\n" * 40, "at most 4096 items"),
        ("for x in enumerate(iterable=out): pass", "bad call"),
    ],
    ids=["generator", "gcd", "doubling", "keyword"],
)
def test_refused(body, message):
    module = tn.from_source(f"import math\ndef k(out):\n    {body}")
    with pytest.raises(tn.CompileError, match=message):
        tn.compile(module.k, [np.zeros(1)])


def test_nested_loops_that_each_widen_a_variable(device):
    depth, lines = 16, ["def k(out, x):"]
    for n in range(depth):
        lines += [f"{' ' * (n + 1)}s{n} = 0", f"{' ' * (n + 1)}for _{n} in range(len(out)):"]
    lines.append(f"{' ' * (depth + 1)}s{depth - 1} += x")
    lines += [f"{' ' * (n + 2)}s{n} += s{n + 1}" for n in reversed(range(depth - 1))]
    assert run(tn.from_source("\n".join([*lines, " out[0] = s0"])).k, 1, 0.5) == [0.5]


def test_too_many_parameters():
    def k(out, items):
        out[0] = items[0]

    with pytest.raises(tn.CompileError, match="the limit is 4096"):
        tn.compile(k, (np.zeros(1), (1,) * 600))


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


def test_a_table_may_be_named_like_a_ptx_parameter(device):
    k_param_0 = np.arange(7) + 1

    @tn.kernel
    def k(a, i):
        a[0] = k_param_0[i]

    k[1, 1](a := np.zeros(1), 4)
    assert a[0] == 5
    assert " k_param_0[" not in tn.compile(k, [a, 4]).ptx
