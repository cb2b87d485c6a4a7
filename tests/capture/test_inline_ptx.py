"""`tn.asm`: inline PTX, and its fallback for the simulator."""

import numpy as np
import pytest
from harness import assert_same, kernel_from, marked_line
from toolchain import assemble

import tenorite as tn


def multiply_high(x, y):
    return tn.u32(tn.u64(x) * tn.u64(y) >> 32)


def uses_asm(a, x):
    p, q = a[0], a[1]
    a[2] = tn.asm("mul.hi.u32 %0, %1, %2;", tn.u32, p, q, fallback=multiply_high)
    a[3], a[4] = tn.asm(
        "{ .reg .b32 t; sub.u32 t, %2, %3; xor.b32 %1, %2, %3; mov.b32 %0, t; }",
        (tn.u32, tn.u32),
        p,
        q,
        fallback=lambda p, q: (p - q, p ^ q),
    )
    a[5], a[6] = tn.asm(
        "mov.b64 {%0, %1}, %2;",
        (tn.u32, tn.u32),
        x[0],
        fallback=lambda v: (tn.u32(tn.bitcast(v, tn.u64)), tn.u32(tn.bitcast(v, tn.u64) >> 32)),
    )
    x[1] = tn.asm("cvt.f64.f32 %0, %1;", tn.f64, tn.f32(x[0]), fallback=lambda v: tn.f64(v))
    tn.asm("membar.gl;", None, fallback=lambda: None)


def test_asm_and_its_fallback_agree(device):
    a, x = np.array([7, 4_000_000_000, 0, 0, 0, 0, 0], tn.u32), np.array([0.1, 0])
    tn.kernel(uses_asm)[1, 1](a, x)
    assert_same(a[2:], [6, 2**32 + 7 - 4_000_000_000, 7 ^ 4_000_000_000, *x[:1].view(tn.u32)])
    assert x[1] == float(tn.f32(0.1))


def test_asm_reaches_the_ptx_and_assembles(tmp_path):
    ptx = tn.compile(uses_asm, (np.zeros(7, tn.u32), np.zeros(2))).ptx
    for text in ("mul.hi.u32 %r", "{ .reg .b32 t;", "membar.gl;"):
        assert text in ptx
    assemble(ptx, "sm_80", tmp_path)


def test_asm_with_more_than_ten_operands(device):
    operands = ", ".join(f"a[{k}]" for k in range(11))
    body = f"a[0] = tn.asm('sub.s32 %0, %11, %1;', tn.i32, {operands}, fallback=ends)"
    a = np.arange(5, 16, dtype=tn.i32) ** 2
    kernel_from(["a"], body, "def ends(*v): return v[-1] - v[0]")[1, 1](a)
    assert a[0] == 200


def test_the_simulator_needs_a_fallback(sim):
    @tn.kernel
    def reverse(a):
        a[0] = tn.asm("brev.b32 %0, %1;", tn.u32, a[0])  # here

    a = np.ones(1, tn.u32)
    assert "brev.b32" in tn.compile(reverse, [a]).ptx
    with pytest.raises(tn.CompileError) as caught:
        reverse[1, 1](a)
    assert "fallback" in caught.value.message + caught.value.hint
    assert caught.value.location.line == marked_line(reverse)
