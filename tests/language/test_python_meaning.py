"""Corners where a plausible translation would silently differ from Python."""

import functools
from dataclasses import dataclass

import numpy as np
import pytest

import tenorite as tn


def run(function, size=1, *arguments):
    """Launch `function` on one thread, with an output of `size` elements first, and return that."""
    out = np.zeros(size)
    tn.kernel(function)[1, 1](out, *arguments)
    return out.tolist()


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


def test_a_table_may_be_named_like_a_ptx_parameter(device):
    k_param_0 = np.arange(7) + 1

    @tn.kernel
    def k(a, i):
        a[0] = k_param_0[i]

    k[1, 1](a := np.zeros(1), 4)
    assert a[0] == 5
    assert " k_param_0[" not in tn.compile(k, [a, 4]).ptx
