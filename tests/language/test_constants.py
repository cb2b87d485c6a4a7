"""Globals, enclosing variables and `tn.Const` arguments. Rebinding one recompiles the kernel."""

import types

import numpy as np
from harness import assert_same

import tenorite as tn

SCALE = 3


def twice(x):
    return x + x


def thrice(x):
    return x * 3


def scaled(x):
    return x * SCALE


def result_of(kernel, *arguments, dtype=tn.i64):
    out = np.zeros(1, dtype)
    kernel[1, 1](out, *arguments)
    return out[0]


def test_rebinding_a_global_recompiles(device, monkeypatch):
    @tn.kernel
    def read(out):
        out[0] = SCALE * 100 + scaled(1)

    assert result_of(read) == 303
    monkeypatch.setitem(globals(), "SCALE", 7)
    assert result_of(read) == 707
    monkeypatch.setitem(globals(), "SCALE", 3)
    assert result_of(read) == 303


def test_rebinding_a_helper_or_what_it_reads_recompiles(device, monkeypatch):
    @tn.kernel
    def call(out):
        out[0] = scaled(10)

    assert result_of(call) == 30
    monkeypatch.setitem(globals(), "SCALE", 7)
    assert result_of(call) == 70
    monkeypatch.setitem(globals(), "scaled", twice)
    assert result_of(call) == 20


def test_a_new_global_hides_a_builtin(device, monkeypatch):
    @tn.kernel
    def call(out):
        out[0] = abs(-4)

    assert result_of(call) == 4
    monkeypatch.setitem(globals(), "abs", twice)
    assert result_of(call) == -8


def test_rebinding_an_enclosing_variable_recompiles(device):
    value = 0.0

    @tn.kernel
    def read(out):
        out[0] = value

    for value in (0.0, -0.0, 2.5, tn.f32(0.1)):
        assert_same(result_of(read, dtype=tn.f64), float(value))


def test_rebinding_an_attribute_of_a_module_recompiles(device):
    settings = types.ModuleType("settings")

    @tn.kernel
    def read(out):
        out[0] = settings.size

    for settings.size in (4, 8):
        assert result_of(read) == settings.size


def test_kernels_from_one_factory_are_distinct(device):
    def make(function, n):
        @tn.kernel
        def kernel(out):
            out[0] = function(n)

        return kernel

    kernels = [make(twice, 5), make(thrice, 5), make(twice, 6)]
    assert [result_of(kernel) for kernel in kernels * 2] == [10, 15, 12] * 2


def test_a_global_may_be_defined_after_the_kernel(device):
    @tn.kernel
    def early(out):
        out[0] = late(1)

    def late(x):
        return x + 41

    assert result_of(early) == 42


def test_const_numbers(device):
    @tn.kernel
    def last(out, n: tn.Const[int]):
        scratch = tn.local(n, tn.i64)
        for k in tn.unroll(range(n)):
            scratch[k] = k * k
        out[0] = scratch[-1] + (tn.u8(255) + n)

    assert [result_of(last, n) for n in (2, 4, 2)] == [1 + 1, 9 + 3, 1 + 1]


def test_equal_constants_of_different_types_get_their_own_kernels(device):
    @tn.kernel
    def add(out, n: tn.Const[object]):
        out[0] = tn.u8(255) + n

    assert [result_of(add, n) for n in (1, 1.0, tn.i32(1), 1)] == [0, 256, 256, 0]


def test_const_strings_dtypes_tuples_and_functions(device):
    @tn.kernel
    def general(
        out,
        mode: tn.Const[str],
        dtype: tn.Const[type],
        terms: tn.Const[tuple],
        function: tn.Const[object],
    ):
        total = out[0]
        for term in terms:
            total += function(term)
        if mode == "negate":
            total = -total
        out[0] = dtype(total)

    assert result_of(general, "keep", tn.i32, (100, 50), twice) == 300
    assert result_of(general, "negate", tn.i32, (100, 50), twice) == -300
    assert result_of(general, "keep", tn.u8, (100, 50, 1), thrice) == 453 % 256
