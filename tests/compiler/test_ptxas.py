"""NVIDIA's assembler accepts the PTX that Tenorite emits."""

import re
from itertools import product

import numpy as np
import pytest
from toolchain import ROOT, STORED, assemble, compiled, each_example

import tenorite as tn
from tenorite.codegen.nvptx.targets import TARGETS
from tenorite.dialects import nvvm
from tenorite.dialects.nvvm.spec import SPACE_SUFFIXES, type_named
from tenorite.ops import flash, gemm, normalise, reducing, scanning, sorting
from tenorite.ops.flash.problem import Problem
from tenorite.ops.flash.warp_specialised import Shapes
from tenorite.ops.row_tiles import Tiling
from tenorite.ops.sorting.orders import Order
from tenorite.toolkit import programs


@each_example
@pytest.mark.parametrize("arch", TARGETS)
@pytest.mark.usually(arch=["sm_75", "sm_90", "sm_120"])
def test_examples(example, arch, tmp_path):
    ptx = compiled(example, "--arch", arch)
    assert f".target {arch}\n" in ptx
    assemble(ptx, arch, tmp_path)


@pytest.mark.parametrize("arch", ["sm_75", "sm_80", "sm_90", "sm_120"])
@pytest.mark.usually(arch=["sm_75", "sm_120"])
def test_features(arch, tmp_path):
    ptx = compiled(STORED / "features.py", "--arch", arch)
    assert f".target {arch}\n" in ptx
    assemble(ptx, arch, tmp_path)


@pytest.mark.parametrize(
    "path",
    [*sorted((ROOT / "lit_tests" / "ptx").glob("*.*")), *sorted(STORED.glob("*.mlir"))],
    ids=lambda path: path.name,
)
def test_what_filecheck_reads_also_assembles(path, tmp_path):
    # Unless it optimises, ptxas remarks that it serialises any wgmma.
    arch, level = ("sm_90a", 3) if "wgmma" in path.name else ("sm_80", 0)
    assemble(compiled(path, "--arch", arch), arch, tmp_path, level=level)


def choices_of(spec):
    """Return every choice of address space and modifiers, or a sample that has each value."""
    spaces = SPACE_SUFFIXES if "ptr" in spec.operands else [None]
    axes = [[*spaces], *spec.modifiers.values()]
    every = [*product(*axes)]
    if spec.build_variant and len(every) > 50:
        return [
            [axis[(n + n // 6 * position) % len(axis)] for position, axis in enumerate(axes)]
            for n in range(32)
        ]
    return every


def uses_of(spec):
    """Return a kernel that has the op once for each choice, and the number of choices."""
    lines = []
    for case, (space, *values) in enumerate(choices_of(spec)):
        modifiers = dict(zip(spec.modifiers, values, strict=True))
        variant = spec.variant(modifiers)
        types = [
            f"!llvm.ptr<{space}>" if name == "ptr" else type_named(name)
            for name in variant.operands
        ]
        names = [f"%in{case}.{index}" for index in range(len(types))]
        for name, ty in zip(names, types, strict=True):
            lines.append(f"{name} = llvm.load %p {{alignment = 8}} : !llvm.ptr<1> -> {ty}")
        results = [*map(type_named, variant.results)]
        signature = " -> ".join(f"({', '.join(map(str, side))})" for side in (types, results))
        properties = ", ".join(f'{name} = "{value}"' for name, value in modifiers.items())
        op = f'"nvvm.{spec.name}"({", ".join(names)}) <{{{properties}}}> : {signature}'
        if results:
            # Each result is stored at its own address, or LLVM would drop all but the last.
            lines += [
                f"%out{case}:{len(results)} = {op}",
                f"%n{case} = llvm.mlir.constant({case} : i64) : i64",
                f"%at{case} = llvm.getelementptr %p[%n{case}]"
                " : (!llvm.ptr<1>, i64) -> !llvm.ptr<1>, i64",
                f"llvm.store %out{case}#0, %at{case} {{alignment = 8}}"
                f" : {results[0]}, !llvm.ptr<1>",
            ]
        else:
            lines.append(op)
    head = "llvm.func @uses(%p: !llvm.ptr<1>) attributes {nvvm.kernel} {"
    return "\n".join([head, *lines, "llvm.return", "}"]), case + 1


INSTRUCTIONS = {
    "read.ptx.sreg": "mov.u32",
    "dynamic_smem_size": "%dynamic_smem_size",
    "opaque": "mov.b",
    "barrier": "bar.sync",
    "barrier.unaligned": "barrier.sync",
    "bar.warp.sync": "bar.warp.sync",
    "shfl.sync": "shfl.sync.",
    "vote.sync": "vote.sync.a",
    "vote.ballot.sync": "vote.sync.ballot",
    "match.any.sync": "match.any.sync",
    "clock": "%clock64|%globaltimer",
    "timed": "// timed",
    "exit": "exit;",
    "trap": "trap;",
    "claim_record": "@p trap;",
    "atom": "atom.",
    "atom.cas": ".cas.",
    **dict.fromkeys(("atom.narrow", "atom.half", "atom.vector", "atom.b128"), "atom."),
    **dict.fromkeys(("red.narrow", "red.half", "red.vector"), "red.|atom."),
    **dict.fromkeys(("ld.b128", "st.b128"), ".b128 old,"),
    "ld": "\tld.relaxed.|\tld.acquire.",
    "st": "\tst.relaxed.|\tst.release.",
    "fence": "fence.sc.",
    "bar": "\tbar.",
    "read.cluster": "%cluster_",
    "cp.async.if": "cp.async.cg",
    "cvt.tf32": "cvt.rna.tf32",
    "mbarrier.try_wait": "mbarrier.test_wait",
    "mbarrier.try_wait.cluster": "acquire.cluster",
    "mbarrier.arrive.cluster": "shared::cluster.b64",
    "cp.async.bulk.tensor.load": "complete_tx",
    "cp.async.bulk.tensor.im2col": ".im2col.",
    "cp.async.bulk.tensor.store": "bulk_group",
    "cp.async.bulk.tensor.add": ".add.bulk_group",
    "mbarrier.init.unfenced": "mbarrier.init.",
    "mma.sync.fp8": "m16n8k32",
    "mma.sync.f64": "m8n8k4",
    "wgmma.mma_async.fp8": "k32.f32.e",
    "wgmma.mma_async.int8": "k32.s32.",
    "wgmma.mma_async.int8.mixed": "s32.s8.u8|s32.u8.s8",
    "wgmma.descriptor": "bfe.u32",
    "wgmma.pin": "// pinned",
    "wgmma.keep": "// kept",
}
"""The PTX that each op must become, where that does not begin with the op's name."""


@pytest.mark.parametrize("spec", [op.spec for op in nvvm.OPS], ids=lambda spec: spec.name)
def test_every_variant_of_every_op_on_its_oldest_target(spec, tmp_path):
    text, cases = uses_of(spec)
    (source := tmp_path / "uses.mlir").write_text(text)
    ptx = compiled(source, "--arch", spec.min_arch)
    assert sum(map(ptx.count, INSTRUCTIONS.get(spec.name, spec.name).split("|"))) >= cases
    # ptxas remarks that these ops would be slow on their own, or on a portable target.
    assemble(ptx, spec.min_arch, tmp_path, allowed="(C75" if spec.arch_specific else "multicast")
    if spec.min_ptx > TARGETS[spec.min_arch].min_ptx:
        older = re.sub(r"\.version .*", f".version {(spec.min_ptx - 1) / 10}", ptx)
        with pytest.raises(tn.TenoriteError, match="version"):
            programs.assemble(older, spec.min_arch)


@pytest.mark.parametrize("arch", TARGETS)
@pytest.mark.usually(arch=["sm_90"])
def test_every_op_has_its_version_on_later_targets(arch, tmp_path):
    """Each op is alone in its module, so that no other op can raise the version for it."""
    for spec in (op.spec for op in nvvm.OPS):
        if not spec.arch_specific and spec.min_sm < TARGETS[arch].sm:
            (source := tmp_path / "uses.mlir").write_text(uses_of(spec)[0])
            assemble(compiled(source, "--arch", arch), arch, tmp_path, allowed="multicast")


MATRICES = [np.zeros((8, 8), tn.bf16)] * 3
HEADS = [np.zeros((1, 1, 8, 128), tn.bf16)] * 4
FLAGS, VARIANT = np.zeros((1, 1, 8), bool), flash.tiled.Variant(128, 64, True, 0, False)
CAUSAL = (*HEADS, None, Problem(tn.f32(1), causal=0))
LINE, WORDS = np.zeros(8, tn.f16), np.zeros((2, 2, 256), tn.u32)
STATUS = np.zeros(8, tn.u64)
KEYS, FOLD = (np.zeros(8),), reducing.Reduction(max, None, tn.f16(0), False)


@pytest.mark.parametrize(
    ("kernel", "args", "arch"),
    [
        (gemm.pipelined.gemm, (*MATRICES, None, False, False, 64, 3), "sm_80"),
        (gemm.tiled.gemm, (*MATRICES, None, None, None, 128, 192, 64, False), "sm_90a"),
        (flash.tiled.attend, (*CAUSAL, None, FLAGS, 1, VARIANT), "sm_80"),
        (
            flash.warp_specialised.attend,
            (*CAUSAL, 0, Shapes(2, 128, 128, 128, 2, 2, 128, True)),
            "sm_90a",
        ),
        (reducing.kernels.by_blocks, (FOLD, (LINE,), (LINE,), True, 8), "sm_75"),
        (scanning.long_lines.scan_tiles, (max, tn.f16(0), LINE, LINE, STATUS, True, 4, 8), "sm_75"),
        (scanning.long_lines.scan_in_one_block, (max, tn.f16(0), LINE, LINE, True, 4, 2), "sm_75"),
        (sorting.short_lines.sort_by_ranks, (KEYS, KEYS, Order.ASCENDING), "sm_75"),
        (
            sorting.onesweep.distribute,
            (KEYS, KEYS, WORDS[0, 0], WORDS, 0, Order.ASCENDING, 2),
            "sm_75",
        ),
        (
            normalise.exponentials.softmax,
            (*MATRICES[:2], None, np.float32, Tiling(4, None, 4)),
            "sm_75",
        ),
    ],
)
@pytest.mark.usually(arch=["sm_75", "sm_90a"])
def test_the_operators_assemble_with_no_remark(kernel, args, arch, tmp_path):
    """ptxas prints a remark for each wgmma that it has to serialise."""
    assemble(tn.compile(kernel, args, arch=arch).ptx, arch, tmp_path, level=3)
