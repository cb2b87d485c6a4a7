"""NVIDIA's assembler takes what we emit."""

from itertools import product

import pytest
from toolchain import ROOT, STORED, assemble, compiled, each_example

from tenorite.codegen.targets import TARGETS
from tenorite.dialects import nvvm
from tenorite.dialects.nvvm.row import SPACE_SUFFIXES


@each_example
@pytest.mark.parametrize("arch", TARGETS)
def test_examples(example, arch, tmp_path):
    ptx = compiled(example, "--arch", arch)
    assert f".target {arch}\n" in ptx
    assemble(ptx, arch, tmp_path)


@pytest.mark.parametrize("arch", ["sm_75", "sm_80", "sm_90", "sm_120"])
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


def uses_of(row):
    """A kernel that holds the op with every choice of modifiers and address space."""
    lines = []
    spaces = SPACE_SUFFIXES if "ptr" in row.operands else [None]
    for case, (space, *words) in enumerate(product(spaces, *row.modifiers.values())):
        modifiers = dict(zip(row.modifiers, words, strict=True))
        types = [
            f"!llvm.ptr<{space}>" if name == "ptr" else str(row.type_named(name, modifiers))
            for name in row.operands
        ]
        names = [f"%in{case}.{index}" for index in range(len(types))]
        for name, of in zip(names, types, strict=True):
            lines.append(f"{name} = llvm.load %p {{alignment = 8}} : !llvm.ptr<1> -> {of}")
        result = row.type_named(row.result, modifiers) if row.result else "()"
        signature = f"({', '.join(types)}) -> {result}"
        properties = ", ".join(f'{name} = "{word}"' for name, word in modifiers.items())
        op = f'"nvvm.{row.name}"({", ".join(names)}) <{{{properties}}}> : {signature}'
        if row.result:
            # Each result has a home of its own, or LLVM would drop all but the last.
            lines += [
                f"%out{case} = {op}",
                f"%n{case} = llvm.mlir.constant({case} : i64) : i64",
                f"%at{case} = llvm.getelementptr %p[%n{case}]"
                " : (!llvm.ptr<1>, i64) -> !llvm.ptr<1>, i64",
                f"llvm.store %out{case}, %at{case} {{alignment = 8}} : {result}, !llvm.ptr<1>",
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
}
"""What each row must become. A new row fails until it is here."""


@pytest.mark.parametrize("row", [op.row for op in nvvm.OPS], ids=lambda row: row.name)
def test_every_form_of_every_row_on_its_oldest_target(row, tmp_path):
    text, cases = uses_of(row)
    (source := tmp_path / "uses.mlir").write_text(text)
    arch = next(name for name, target in TARGETS.items() if target.sm >= row.least_sm)
    ptx = compiled(source, "--arch", arch)
    assert sum(map(ptx.count, INSTRUCTIONS[row.name].split("|"))) >= cases
    assemble(ptx, arch, tmp_path)
