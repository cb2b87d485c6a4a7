"""Helper functions: their arguments, results, scopes and specialisation."""

import math
from math import sqrt
from typing import TypeVar

import numpy as np
import pytest
from harness import (
    agrees_on,
    assert_runs_as_python,
    assert_same,
    fingerprint,
    kernel_from,
    marked_line,
    type_with,
)

import tenorite as tn

T = TypeVar("T")
SMALL = range(-3, 4)

SCALE = 3
WEIGHTS = (1, 10, (100, 1000))


def digits(a, b=2, /, c=3, *, d=4):
    return a * 1000 + b * 100 + c * 10 + d


def weighted(first, *rest):
    total = first
    for k, value in enumerate(rest):
        total += value * 10 ** (k + 1)
    return total + len(rest)


def ordered(a, b):
    if a <= b:
        return a, b
    return b, a


def twice(x):
    return x + x


def thrice(x):
    return x * 3


def scaled(x):
    return x * SCALE


def apply(function, x):
    return function(x)


@agrees_on(SMALL, SMALL)
def test_keyword_and_default_arguments(a, b):
    return digits(a) + 3 * digits(a, b, d=a) + 7 * digits(b, d=1, c=a)


@agrees_on(SMALL, SMALL)
def test_variable_arguments(a, b):
    pair = a, b
    return weighted(a) + weighted(a, b, 3) + weighted(1, *pair, 2) + digits(*pair)


@agrees_on(SMALL, SMALL)
def test_a_helper_returns_a_tuple(a, b):
    low, high = ordered(a, b)
    return low * 10 + high + 100 * ordered(b, 0)[1]


@agrees_on(SMALL)
def test_a_helper_is_specialised_for_each_use(a):
    return twice(a) + twice(a / 8) + twice(a > 0) + twice(twice(2))


@agrees_on(SMALL)
def test_functions_as_arguments_of_helpers(a):
    chosen = thrice
    return apply(twice, a) + 10 * apply(chosen, a) + 100 * apply(abs, a)


def count_down(n):
    total = 0
    while n > 0:
        total += n
        n -= 1
    return total


@agrees_on(range(5))
def test_a_helper_has_its_own_variables(n):
    total = 100
    for _ in range(count_down(n)):
        total += count_down(n) + count_down(2)
    return total * 10 + n


def half_or_zero(a):
    if a < 0:
        return 0
    return a / 2


@agrees_on(SMALL)
def test_results_of_different_types_join(a):
    return half_or_zero(a)


@agrees_on(SMALL)
def test_globals_and_imported_names(a):
    return scaled(a) + WEIGHTS[1] * a + WEIGHTS[2][a % 2] + sqrt(a * a) + math.floor(math.pi)


@agrees_on(SMALL)
def test_a_local_hides_a_global_or_a_builtin(a):
    SCALE = a + 1
    max = a * 2
    return SCALE * max + scaled(a)


def test_a_helper_writes_arrays_and_returns_early(device):
    def fill(a, value, stop):
        for k in range(len(a)):
            if k == stop:
                return
            a[k] = value

    def longer(a, b):
        return a if len(a) > len(b) else b

    def both(a, b):
        fill(a, 7, 2)
        fill(b, 9, -1)
        longer(a, b)[-1] = 1

    assert_runs_as_python(both, np.zeros(4, tn.i32), np.zeros(3, tn.i32))


def test_a_default_is_the_value_at_definition(device):
    step = 5

    def advance(x, by=step):
        return x + by

    step = 100

    def move(a):
        a[0] = advance(a[0]) + step

    assert_runs_as_python(move, np.ones(1, tn.i64))


def test_a_helper_reads_the_globals_of_its_own_module(device):
    library = tn.from_source("SCALE = 100\ndef scaled(x):\n    return x * SCALE\n")

    def both(a):
        a[0] = library.scaled(a[0]) + scaled(a[0]) + library.SCALE

    assert_runs_as_python(both, np.full(1, 2))


def test_types_across_calls(device):
    def add(x, n):
        return x + n

    def add_int(x, n: int):
        return x + n

    def narrow(x: tn.f32):
        return x

    def as_u8(x) -> tn.u8:
        return x

    def axpy(alpha: T, x: tn.Array[T]):
        return alpha * x[0]

    def record(marks, value):
        marks[0], marks[1], marks[2], marks[3] = fingerprint(value)

    @tn.kernel
    def calls(a, x, marks):
        record(marks[0], add(a[0], 1))
        record(marks[1], add(a[0], len(a)))
        record(marks[2], add_int(a[0], 1))
        record(marks[3], narrow(len(a) / 2))
        record(marks[4], as_u8(len(a)))
        record(marks[5], axpy(2.0, x))
        record(marks[6], scaled(a[0]))

    marks = np.zeros((7, 4))
    calls[1, 1](np.ones(1, tn.u8), np.ones(1, tn.f32), marks)
    assert [*map(type_with, marks)] == [tn.u8, int, int, tn.f32, tn.u8, tn.f32, tn.u8]


def test_a_constant_argument_stays_a_constant(device):
    def total(n, dtype, wide):
        scratch = tn.local(n * 2, dtype)
        for k in tn.unroll(range(n * 2)):
            scratch[k] = tn.i32(100 * k)
        return scratch[-1] if not wide else scratch[0, 0]

    @tn.kernel
    def call(out):
        out[0], out[1] = total(2, tn.u8, False), total(3, tn.i32, wide=False)

    out = np.zeros(2, tn.i64)
    call[1, 1](out)
    assert_same(out, [300 % 256, 500])


def result_of(kernel, *arguments, dtype=tn.i64):
    out = np.zeros(1, dtype)
    kernel[1, 1](out, *arguments)
    return out[0]


def many_helpers(count):
    """Return the source of `count` helpers with a loop and a branch, and a kernel calling them."""
    helpers = "".join(
        f"def step{k}(x, n):\n"
        f"    for j in range(n):\n"
        f"        if (x + j) % 3 == {k % 3}:\n"
        f"            x = x * 5 % 1009 + {k}\n"
        f"    return x\n"
        for k in range(count)
    )
    body = "\n".join(["x = n", *(f"x = step{k}(x, n)" for k in range(count)), "out[0] = x"])
    return helpers, kernel_from(["out", "n"], body, helpers)


def test_many_helpers(device):
    helpers, kernel = many_helpers(32)
    module = tn.from_source(helpers)
    expected = 6
    for k in range(32):
        expected = getattr(module, f"step{k}")(expected, 6)
    assert result_of(kernel, 6) == expected


def test_code_grows_linearly_with_helpers():
    small, medium, large = (
        tn.compile(many_helpers(count)[1], (np.zeros(1, tn.i64), 6)).ptx.count("\n")
        for count in (8, 32, 128)
    )
    assert small < medium < 5 * small
    assert medium < large < 5 * medium


def test_a_compile_error_shows_the_chain_of_calls():
    def inner(x):
        return x << 1  # here

    def outer(x):
        return inner(x)  # here

    def top(a):
        a[0] = outer(a[0])  # here

    with pytest.raises(tn.CompileError) as caught:
        tn.compile(tn.kernel(top), (np.zeros(1, tn.f32),))
    error = caught.value
    assert (error.location.file, error.location.line) == (__file__, marked_line(inner))
    assert [call.line for call in error.calls] == [marked_line(outer), marked_line(top)]
    assert "return x << 1" in str(error)


@pytest.mark.parametrize(
    "call",
    [
        "plain()",
        "plain(1, 2, 3)",
        "plain(1, z=2)",
        "plain(1, x=2)",
        "of_floats(a)",
        "of_constant(a[0])",
        "nothing(a) + 1",
        "a(0)",
    ],
)
def test_refused_calls(call):
    helpers = """
        def plain(x, y=1): return x + y
        def of_floats(x: tn.Array[tn.f32]): return x[0]
        def of_constant(n: tn.Const[int]): return n
        def nothing(x): x[0] = 1
    """
    with pytest.raises(tn.CompileError) as caught:
        tn.compile(kernel_from(["a"], f"a[0] = {call}", helpers), (np.zeros(1, tn.i32),))
    assert call in str(caught.value)


def test_intrinsics_refuse_to_run_on_the_host():
    with pytest.raises(tn.TenoriteError):
        tn.barrier()
    with pytest.raises(tn.TenoriteError):
        _ = tn.thread_idx.x
