"""Type inference takes a few walks however much it learns, and does not repeat users' code."""

import runpy
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
from expectations import agrees_for, refused
from harness import assert_runs_as_python

import tenorite as tn
from tenorite import extend
from tenorite.frontend.visit.statements import Statements

BENCHMARK = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks/inference.py"))


@dataclass
class Box:
    value: object


def count_calls(monkeypatch, method, source):
    """Compile a kernel, and return how often the walk calls a method of `Statements`."""
    calls, original = [], getattr(Statements, method)
    with monkeypatch.context() as patch:
        patch.setenv("TENORITE_CACHE_MB", "0")
        patch.setattr(Statements, method, lambda *args: calls.append(1) or original(*args))
        tn.compile(tn.from_source(source).k, [np.zeros(1), 3])
    return len(calls)


@pytest.mark.parametrize("kind", BENCHMARK["KINDS"])
def test_the_functions_walked_grow_linearly(monkeypatch, kind):
    sources = [BENCHMARK["repeated"](kind, count) for count in (2, 4, 8)]
    two, four, eight = (count_calls(monkeypatch, "visit_function", text) for text in sources)
    assert eight - four == 2 * (four - two)


@pytest.mark.parametrize("kind", BENCHMARK["KINDS"])
def test_the_result_is_pythons(device, kind):
    assert_runs_as_python(tn.from_source(BENCHMARK["repeated"](kind, 3)).k, np.full(1, 0.25), 3)


def test_nested_loops_are_not_compiled_exponentially_often(monkeypatch):
    assert count_calls(monkeypatch, "_trip", BENCHMARK["nested_loops"](12)) < 2 * 12**2


def test_a_deep_nest_gives_pythons_result(device):
    assert_runs_as_python(tn.from_source(BENCHMARK["nested_loops"](6)).k, np.zeros(1), 2)


def needs_several_walks(n):
    box = Box(0)
    box.value += n / 2
    return box.value


def test_a_pure_comptime_runs_once_for_the_same_inputs():
    calls = []

    def square(n):
        calls.append(n)
        return n * n

    def kernel(a, n):
        total = 0
        for _ in range(n):
            total += tn.comptime(square(5)) / 2
        a[0] = total + needs_several_walks(n)

    tn.compile(kernel, [np.zeros(4), 3])
    assert calls == [5]


def test_an_impure_comptime_runs_twice():
    calls = []

    def read():
        calls.extend([1])
        return 7

    def kernel(a, n):
        a[0] = tn.comptime(read()) + needs_several_walks(n)

    tn.compile(kernel, [np.zeros(1), 3])
    assert len(calls) == 2


def test_a_property_of_a_host_object_runs_no_more_with_more_walks():
    calls = []

    class Settings:
        @property
        def size(self):
            calls.append(1)
            return 7

    settings = Settings()

    def kernel(a, n):
        a[0] = settings.size + needs_several_walks(n)

    tn.compile(kernel, [np.zeros(1), 3])
    assert len(calls) == 2


def test_an_intrinsic_runs_once(device):
    calls = []

    @extend.intrinsic
    def low_byte(out, value):
        calls.append(1)
        return out.convert(value, tn.u8), 2

    @tn.kernel
    def kernel(a, n):
        byte, two = low_byte(n)
        a[0] = byte + two + needs_several_walks(n)

    out = np.zeros(1)
    kernel[1, 1](out, 300)
    assert (out[0], len(calls)) == (44 + 2 + 150, 1)


@agrees_for(0, 3)
def test_an_error_that_only_a_stale_walk_meets_is_not_reported(n):
    box = Box(None)
    before = box.value
    box.value = n
    return (0 if n >= 0 else before + 1,)


@refused("'missing'")
def test_an_error_that_the_last_walk_meets_is_reported(a, n):
    box = Box(0)
    box.value = n
    a[0] = box.missing  # here


def test_a_stale_integer_does_not_widen_another_cell(device):
    @tn.kernel
    def kernel(a, out):
        first, second = tn.i32(1), tn.f32(0)

        def step():
            nonlocal first, second
            old = first
            first = a[0]
            second += old / 3

        step()
        out[0] = second

    out = np.zeros(1)
    kernel[1, 1](np.ones(1, tn.f32), out)
    assert out[0] == float(tn.f32(1) / 3)


def test_a_cell_widens_from_an_integer_to_f32_and_then_to_f64(device):
    def kernel(out, counts, x):
        box, total = Box(counts[0]), counts[0]

        def assign(value):
            nonlocal total
            total = value

        box.value = x[0]
        assign(x[0])
        box.value = counts[1] / 3
        assign(counts[1] / 7)
        out[0], out[1] = box.value, total

    tn.kernel(kernel)[1, 1](out := np.zeros(2), np.ones(2, np.int32), np.ones(1, np.float32))
    assert out.tolist() == [1 / 3, 1 / 7]
