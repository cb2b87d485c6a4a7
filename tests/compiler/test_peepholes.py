"""Bugs in LLVM's NVPTX back end and in ptxas, which must not reach a user's results."""

import re

import numpy as np
import pytest

import tenorite as tn
from tenorite.codegen.nvptx.backends import LLVMLITE
from tenorite.codegen.nvptx.targets import TARGETS


@tn.kernel
def shifts(x: tn.u64, n: tn.u64, out: tn.Array[tn.u64]):
    out[0] = x << n
    out[1] = x >> n if n < 64 else 0
    out[2] = tn.u32(x) << n


@tn.kernel
def negations(x: tn.i16, out: tn.Array[tn.i64]):
    out[0] = -x
    out[1] = abs(x)


def test_the_test_of_a_wide_shift_count_stays_in_the_ptx():
    ptx = tn.compile(shifts).ptx
    assert len(re.findall(r"\bselp\.b(32|64)", ptx)) == 3


@pytest.mark.parametrize("count", [64, 2**32, 2**32 + 1, 2**63])
def test_a_huge_count_shifts_every_bit_out(count, device):
    out = np.ones(3, np.uint64)
    shifts[1, 1](12345, count, out)
    assert out.tolist() == [0, 0, 0]


@pytest.mark.parametrize("dtype", [tn.i32, tn.i64])
def test_abs_of_the_minimum_integer_stays_negative(device, dtype):
    @tn.kernel
    def divide(x, by, out):
        out[0], out[1], out[2], out[3] = abs(x) % by, abs(x) // by, abs(x) < by, abs(x) / 1

    minimum = int(np.iinfo(dtype).min)
    divide[1, 1](*(arguments := (dtype(minimum), dtype(15), np.zeros(4, np.int64))))
    assert arguments[2].tolist() == [minimum % 15, minimum // 15, 1, minimum]
    assert "abs.s32" not in tn.compile(divide, arguments).ptx


def test_no_16_bit_negation_reaches_ptxas():
    ptx = tn.compile(negations).ptx
    assert "neg.s32" in ptx and "abs.s32" in ptx
    assert not re.search(r"(neg|abs)\.s16", ptx)


def test_the_minimum_i16_is_its_own_negation(device):
    out = np.zeros(2, np.int64)
    negations[1, 1](-32768, out)
    assert out.tolist() == [-32768, -32768]


@tn.kernel
def low_bits(x: tn.f64, a: tn.Array[tn.u32], b: tn.Array[tn.u16], c: tn.Array[tn.u8]):
    a[0] = tn.bitcast(x + x, tn.u64)
    b[0] = tn.bitcast(tn.f32(x) * 3, tn.u32)
    c[0] = tn.bitcast(tn.f16(x), tn.u16)


def test_no_store_takes_part_of_a_register_as_it_is():
    ptx = tn.compile(tn.kernel(checks=False)(low_bits.__wrapped__)).ptx
    assert re.search(r"and\.b64 low0, %rd\d+, 4294967295;", ptx)
    assert not re.search(
        r"st\.global\.(b32 .*, %rd|b16 .*, %r\d|b8 .*, %r)", ptx.replace("\t", " ")
    )


def test_storing_part_of_a_float_keeps_its_bits(device):
    a, b, c = (np.zeros(1, ty) for ty in (tn.u32, tn.u16, tn.u8))
    low_bits[1, 1](7.3, a, b, c)
    assert a[0] == np.array([14.6]).view(tn.u32)[0]
    assert b[0] == np.array([tn.f32(7.3) * 3]).view(tn.u16)[0]
    assert c[0] == np.array([7.3], tn.f16).view(tn.u8)[0]


def test_f16_with_bf16_is_computed_in_f32(device):
    @tn.kernel
    def k(h, b):
        h[0] -= b[0]

    k[1, 1](h := np.array([60000], tn.f16), np.array([70000], tn.bf16))
    assert h[0] == -10144


@pytest.mark.parametrize("dtype", [tn.f16, tn.f32])
def test_a_clamp_keeps_the_sign_of_its_zero(device, dtype):
    @tn.kernel
    def k(x, out):
        v = max(-0.0, x[0])
        out[0] = 0.0 if v > 0 else tn.f64(v)

    k[1, 1](np.array([-1], dtype), out := np.ones(1))
    assert out[0] == 0 and np.signbit(out[0])


@tn.kernel(block=32)
def votes(x: tn.Array[tn.u32], out: tn.Array[tn.u32]):
    word, total = x[tn.thread_idx.x], tn.u32(0)
    for bit in tn.unroll((1, 7, 30)):
        is_set = word & 1 << bit != 0
        total += tn.warp.ballot(is_set) ^ (0 if is_set else ~tn.u32(0))
    out[tn.thread_idx.x] = total


def test_a_bit_is_tested_by_a_mask_alone(device):
    masks = re.findall(r"and\.b32 bit, %r\d+, (\d+);", tn.compile(votes).ptx)
    assert masks == [str(1 << bit) for bit in (1, 7, 30)]
    x = np.random.default_rng(0).integers(0, 2**32, 32, np.uint32)
    votes[1, 32](x, out := np.zeros_like(x))
    agree = sum(((x[:, None] ^ x) >> bit & 1 == 0) @ (1 << np.arange(32)) for bit in (1, 7, 30))
    assert np.array_equal(out, agree.astype(tn.u32))


USERS_PTX = """{
\t// end inline asm
.reg .b16 h; .reg .b32 %%r900, %%r901, %%r902; .reg .b16 %%rs900; .reg .pred %%p900;
abs.s32 %0, %2;
cvt.u16.u32 %%rs900, %2;
neg.s16 %%rs900, %%rs900;
st.global.b8 [%1], %2;
atom.relaxed.gpu.global.add.u32 %%r900, [%1], 0;
shr.u32 %%r901, %2, 3;
and.b32 %%r902, %%r901, 1;
setp.eq.b32 %%p900, %%r902, 0;
\t// begin inline asm
\t// inline_asm
}"""


@pytest.mark.parametrize("lineinfo", [False, True])
def test_inline_ptx_is_left_as_it_was_written(lineinfo):
    def helper(a, x):
        return tn.asm(USERS_PTX, tn.i32, a, x)

    @tn.kernel(checks=False, lineinfo=lineinfo)
    def k(a: tn.Array[tn.i32], x: tn.i32):
        a[1] = abs(helper(a, x))

    ptx = tn.compile(k).ptx
    written = re.sub(r"%[012]\b", r"%\\w+", re.escape(USERS_PTX).replace("%%", "%"))
    assert re.search(written, ptx)
    assert ptx.count("abs.s32") == 1 and ptx.count("max.s32") == 1


def test_a_narrow_store_to_a_generic_address_is_masked_too():
    @tn.kernel(checks=False)
    def k(x: tn.f64, a: tn.Array[tn.u32], first: bool):
        target = a if first else tn.shared(1, tn.u32)
        target[0] = tn.bitcast(x + x, tn.u64)

    assert re.search(r"\bst\.b32\s+\[%rd\d+\], low0;", tn.compile(k).ptx)


NESTED_LOOPS = """
define ptx_kernel void @nest() {
entry:
  br label %outer
outer:
  %i = phi i32 [0, %entry], [%next_i, %done]
  %goes_on = icmp ult i32 %i, 500
  br i1 %goes_on, label %body, label %end
body:
  %next_i = add i32 %i, 1
  br label %inner
inner:
  %j = phi i32 [0, %body], [%next_j, %inner]
  call void asm sideeffect "// step", ""()
  %next_j = add i32 %j, 1
  %more = icmp ult i32 %next_j, 4
  br i1 %more, label %inner, label %done, !llvm.loop !0
done:
  br label %outer
end:
  ret void
}
!0 = distinct !{!0, !{!"llvm.loop.unroll.full"}}
"""


def test_a_loop_does_not_take_its_last_inner_loops_request_to_be_unrolled():
    target = TARGETS["sm_80"]
    ptx = LLVMLITE.compile(NESTED_LOOPS, target, target.min_ptx)
    assert 4 <= ptx.count("// step") < 500
