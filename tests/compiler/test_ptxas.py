"""NVIDIA's assembler takes what we emit."""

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
from tenorite.ops.flash.softmax import Scale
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
    assemble(compiled(path, "--arch", "sm_80"), "sm_80", tmp_path)


def choices_of(row):
    """Every choice of address space and modifiers; or, if that is many, each word at least once."""
    spaces = SPACE_SUFFIXES if "ptr" in row.operands else [None]
    axes = [[*spaces], *row.modifiers.values()]
    every = [*product(*axes)]
    if row.build_variant and len(every) > 50:
        return [
            [each[(n + n // 6 * at) % len(each)] for at, each in enumerate(axes)] for n in range(32)
        ]
    return every


def uses_of(row):
    """A kernel that holds the op once for each choice."""
    lines = []
    for case, (space, *words) in enumerate(choices_of(row)):
        modifiers = dict(zip(row.modifiers, words, strict=True))
        form = row.variant(modifiers)
        types = [
            f"!llvm.ptr<{space}>" if each == "ptr" else type_named(each) for each in form.operands
        ]
        names = [f"%in{case}.{index}" for index in range(len(types))]
        for name, of in zip(names, types, strict=True):
            lines.append(f"{name} = llvm.load %p {{alignment = 8}} : !llvm.ptr<1> -> {of}")
        results = [*map(type_named, form.results)]
        signature = " -> ".join(f"({', '.join(map(str, each))})" for each in (types, results))
        properties = ", ".join(f'{name} = "{word}"' for name, word in modifiers.items())
        op = f'"nvvm.{row.name}"({", ".join(names)}) <{{{properties}}}> : {signature}'
        if results:
            # Each result has a home of its own, or LLVM would drop all but the last.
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
    "barrier": "bar.sync",
    "bar.warp.sync": "bar.warp.sync",
    "shfl.sync": "shfl.sync.",
    "vote.sync": "vote.sync.a",
    "vote.ballot.sync": "vote.sync.ballot",
    "match.any.sync": "match.any.sync",
    "exit": "exit;",
    "trap": "trap;",
    "claim_record": "@p trap;",
    "atom": "atom.",
    "atom.cas": ".cas.",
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
    "cp.async.bulk.tensor.store": "bulk_group",
    "mma.sync.fp8": "m16n8k32",
    "wgmma.mma_async.fp8": "k32.f32.e",
    "wgmma.descriptor": "bfe.u32",
    "wgmma.pin": "// pinned",
    "wgmma.keep": "// kept",
}
"""What each row must become, if that does not begin with its name."""


@pytest.mark.parametrize("row", [op.spec for op in nvvm.OPS], ids=lambda row: row.name)
def test_every_form_of_every_row_on_its_oldest_target(row, tmp_path):
    text, cases = uses_of(row)
    (source := tmp_path / "uses.mlir").write_text(text)
    ptx = compiled(source, "--arch", row.min_arch)
    assert sum(map(ptx.count, INSTRUCTIONS.get(row.name, row.name).split("|"))) >= cases
    # On their own, or on a portable target, these draw remarks on how slow they would be.
    assemble(ptx, row.min_arch, tmp_path, allowed="(C75" if row.arch_specific else "multicast")
    if row.min_ptx > TARGETS[row.min_arch].min_ptx:
        older = re.sub(r"\.version .*", f".version {(row.min_ptx - 1) / 10}", ptx)
        with pytest.raises(tn.TenoriteError, match="version"):
            programs.assemble(older, row.min_arch)


@pytest.mark.parametrize("arch", TARGETS)
@pytest.mark.usually(arch=["sm_90"])
def test_every_row_has_its_version_on_later_targets(arch, tmp_path):
    """Each row has a module to itself, where no other can raise the version for it."""
    for row in (op.spec for op in nvvm.OPS):
        if not row.arch_specific and row.min_sm < TARGETS[arch].sm:
            (source := tmp_path / "uses.mlir").write_text(uses_of(row)[0])
            assemble(compiled(source, "--arch", arch), arch, tmp_path, allowed="multicast")


MATRICES = [np.zeros((8, 8), tn.bf16)] * 3
HEADS = [np.zeros((1, 1, 8, 128), tn.bf16)] * 4
SCALE = Scale(None, tn.f32(1))
LINE, WORDS = np.zeros(8, tn.f16), np.zeros((2, 2, 256), tn.u32)
KEYS, FOLD = (np.zeros(8),), reducing.Fold(max, None, tn.f16(0), False)


@pytest.mark.parametrize(
    ("kernel", "args", "arch"),
    [
        (gemm.register_tiled.gemm, (*MATRICES, None, False, False), "sm_75"),
        (gemm.pipelined.gemm, (*MATRICES, None, False, False, True, 64, 3), "sm_80"),
        (gemm.warp_specialised.gemm, (*MATRICES, None, False, False, 256, 2, True), "sm_90a"),
        (flash.pipelined.attend, (*HEADS, SCALE, True, 128, True), "sm_80"),
        (flash.warp_specialised.attend, (*HEADS, SCALE, False, 128, True), "sm_90a"),
        (reducing.kernels.by_blocks, (FOLD, (LINE,), (LINE,), True, 8), "sm_75"),
        (scanning.scan_tiles, (max, tn.f16(0), LINE, LINE, np.zeros(8, tn.u64), True, 4), "sm_75"),
        (sorting.distribute, (KEYS, KEYS, WORDS[0, 0], WORDS, 0, False, 2), "sm_75"),
        (normalise.held.softmax, (*MATRICES[:2], normalise.held.Share(64, 2, 8)), "sm_75"),
    ],
)
@pytest.mark.usually(arch=["sm_75", "sm_90a"])
def test_the_operators_assemble_with_no_remark(kernel, args, arch, tmp_path):
    """ptxas remarks on each wgmma that it has to make wait."""
    assemble(tn.compile(kernel, args, arch=arch).ptx, arch, tmp_path, level=3)
