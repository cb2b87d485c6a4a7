"""PTX states a version that has all of its instructions, and no later one."""

import math
import re

import numpy as np
import pytest
from toolchain import assemble

import tenorite as tn
from tenorite.codegen.nvptx.targets import TARGETS
from tenorite.dialects.mir.arithmetic import MATH
from tenorite.toolkit import programs

REGISTERS = ".reg .pred p; .reg .b16 h; .reg .b32 r; .reg .f32 f; .reg .b64 a;"
FOUR = "{r, r, r, r}"
SUMS = "{f, f, f, f}"

INLINE_PTX = [
    (80, "sm_90", "mov.u32 r, 0; // st.async needs more"),
    (80, "sm_90", "fence.mbarrier_init.release.cluster; fence.acq_rel.gpu;"),
    (80, "sm_90", "cvt.rn.satfinite.e4m3x2.f32 h, f, f; min.f32 f, f, f;"),
    (80, "sm_90", "cp.async.bulk.global.shared::cta.bulk_group [a], [r], 16;"),
    (80, "sm_90", "cp.reduce.async.bulk.global.shared::cta.bulk_group.add.u32 [a], [r], 16;"),
    (81, "sm_89", "cvt.rn.satfinite.e4m3x2.f32 h, f, f;"),
    (81, "sm_80", "cvt.rn.satfinite.bf16.f32 h, f;"),
    (81, "sm_90", "st.async.shared::cluster.mbarrier::complete_tx::bytes.b32 [r], r, [r];"),
    (81, "sm_90", "multimem.st.global.b32 [a], r;"),
    (81, "sm_90", "fma.rn.oob.f16 h, h, h, h;"),
    (81, "sm_90", "red.global.add.v2.f32 [a], {f, f};"),
    (81, "sm_90", "mov.u32 r, %%aggr_smem_size;"),
    (82, "sm_75", "ld.mmio.relaxed.sys.global.u32 r, [a];"),
    (82, "sm_75", "lop3.or.b32 r|p, r, r, r, 0x3f, p;"),
    (82, "sm_90", "multimem.ld_reduce.global.add.acc::f32.f16x2 r, [a];"),
    (83, "sm_75", ".reg .b128 q; ld.global.b128 q, [a];"),
    (83, "sm_90", "fence.proxy.tensormap::generic.release.gpu;"),
    (83, "sm_90a", "tensormap.replace.tile.elemtype.global.b1024.b32 [a], 3;"),
    (84, "sm_75", ".reg .b128 q; ld.relaxed.sys.global.b128 q, [a];"),
    (
        84,
        "sm_89",
        f"mma.sync.aligned.m16n8k32.row.col.f32.e4m3.e4m3.f32 {SUMS}, {FOUR}, {{r, r}}, {SUMS};",
    ),
    (
        85,
        "sm_80",
        "mma.sp::ordered_metadata.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 "
        f"{SUMS}, {{r, r}}, {{r, r}}, {SUMS}, r, 0;",
    ),
    (86, "sm_90", "fence.acquire.gpu;"),
    (86, "sm_90", "mbarrier.arrive.relaxed.cta.shared.b64 a, [r];"),
    (
        86,
        "sm_90",
        "cp.async.bulk.shared::cta.global.mbarrier::complete_tx::bytes [r], [a], 16, [r];",
    ),
    (
        87,
        "sm_89",
        f"mma.sync.aligned.m16n8k16.row.col.f32.e4m3.e4m3.f32 {SUMS}, {{r, r}}, {{r}}, {SUMS};",
    ),
    (87, "sm_100a", "cvt.rs.f16x2.f32 r, f, f, r;"),
    (87, "sm_100", "st.async.release.gpu.global.b32 [a], r;"),
    (88, "sm_100", "max.f32 f, f, f, f;"),
    (88, "sm_120", "st.global.v4.b64 [a], {a, a, a, a};"),
]


def version_of(ptx):
    return int(re.search(r"^\.version (\d)\.(\d)$", ptx, re.M).expand(r"\1\2"))


@pytest.mark.parametrize(("version", "arch", "statements"), INLINE_PTX)
def test_inline_ptx_gets_the_oldest_version_that_has_it(version, arch, statements, tmp_path):
    template = f"{{ {REGISTERS} {statements}\n}}"
    kernel = tn.from_source(f"import tenorite as tn\ndef k(): tn.asm({template!r}, None)").k
    ptx = tn.compile(kernel, arch=arch).ptx
    assert version_of(ptx) == version
    assemble(ptx, arch, tmp_path, allowed="info")
    if version > 80:
        older = re.sub(r"\.version .*", f".version {(version - 1) / 10}", ptx)
        with pytest.raises(tn.TenoriteError, match="version"):
            programs.assemble(older, arch)


def arithmetic(kind):
    """Return the source of a kernel with each math function and conversion of one type of float."""
    calls = [
        f"math.{name}({', '.join(['x', 'y', 'x'][: function.arity])})"
        for name, function in MATH.items()
        if hasattr(math, name) and name != "fma"
    ]
    others = "x + y", "x - y", "x * y", "x / y", "x // y", "-x", "abs(x)", "min(x, y)", "max(x, y)"
    types = "f16", "bf16", "f32", "f64", "i8", "u16", "i32", "u64", "f8e4m3fn", "f8e5m2"
    casts = [f"tn.{name}(x)" for name in types]
    results = [*calls, *others, "tn.fma(x, y, x)", "x < y", *casts]
    lines = "".join(f"    a[{n}] = tn.{kind}({text})\n" for n, text in enumerate(results))
    return f"import math\nimport tenorite as tn\ndef k(a, b):\n    x, y = b[0], b[1]\n{lines}"


@pytest.mark.parametrize("arch", TARGETS)
@pytest.mark.parametrize("kind", ["f16", "bf16", "f32", "f64"])
@pytest.mark.parametrize("fastmath", [False, True])
@pytest.mark.usually(arch=["sm_75", "sm_80"], kind=["f16", "bf16"], fastmath=[False])
def test_llvm_picks_only_instructions_of_the_targets_first_version(arch, kind, fastmath, tmp_path):
    kernel = tn.kernel(fastmath=fastmath, checks=False)(tn.from_source(arithmetic(kind)).k)
    ptx = tn.compile(kernel, [np.zeros(99, getattr(tn, kind)) for _ in "ab"], arch=arch).ptx
    assert version_of(ptx) == TARGETS[arch].min_ptx
    assemble(ptx, arch, tmp_path)
