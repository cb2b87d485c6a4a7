"""Bugs in LLVM's NVPTX back end and in ptxas, which must not reach a user's results."""

import re

import numpy as np
import pytest

import tenorite as tn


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


def test_no_16_bit_negation_reaches_ptxas():
    ptx = tn.compile(negations).ptx
    assert "neg.s32" in ptx and "abs.s32" in ptx
    assert not re.search(r"(neg|abs)\.s16", ptx)


def test_the_least_i16_is_its_own_negation(device):
    out = np.zeros(2, np.int64)
    negations[1, 1](-32768, out)
    assert out.tolist() == [-32768, -32768]
