"""IR files that earlier releases wrote still compile, and together they cover every `mir` op."""

import re
import runpy

import numpy as np
from toolchain import STORED, cli, compiled

import tenorite as tn
from tenorite.dialects import mir
from tenorite.jit.kernel import Kernel


def text(path):
    return path.read_text(encoding="utf-8")


def test_the_features_verify_at_every_stage_and_reach_their_ops():
    members = runpy.run_path(str(STORED / "features.py")).values()
    results = [tn.compile(member) for member in members if isinstance(member, Kernel)]
    assert [result.stages["ptx"] for result in results] == [result.ptx for result in results]
    used = mir_ops(result.stages["opt"] for result in results)
    older = mir_ops(map(text, STORED.rglob("format_1.mlir")))
    assert {op.name for op in mir.MIR.operations} - older - used == set()


def mir_ops(texts):
    return {name for ir in texts for name in re.findall(r"(?<!!)mir\.\w+", ir)}


def test_the_stored_files_have_every_mir_op():
    stored = mir_ops(map(text, STORED.rglob("*.mlir")))
    assert {op.name for op in mir.MIR.operations} - stored == set()


def test_a_stored_file_of_format_1_still_compiles():
    ptx = compiled(STORED / "format_1.mlir")
    for part in (".entry every_op(", ".reqntid 32, 1, 1", "shfl.sync.bfly", "st.release.sys"):
        assert part in ptx


def test_a_stored_file_of_views_and_services_still_compiles():
    ptx = compiled(STORED / "format_1_views_and_services.mlir")
    assert re.findall(r"\.entry (\w+)", ptx) == ["views", "services", "recursive"]
    for part in ("squares[8] = {0, 0, 1, 0, 4, 0, 9", "%dynamic_smem_size", "membar.gl;", ".local"):
        assert part in ptx


def test_a_stored_file_with_a_list_of_arrays_still_compiles():
    assert "st.global" in compiled(STORED / "array_lists" / "format_1.mlir")


def test_a_stored_file_with_windows_still_compiles():
    assert ".im2col." in compiled(STORED / "windows" / "format_1.mlir")


def test_a_stored_file_with_checked_arithmetic_still_compiles():
    status, out, err = cli("compile", STORED / "overflow" / "format_1.mlir", "--emit", "opt")
    assert status == 0, err
    messages = re.findall(r'"OverflowError", "(.*?) (?:does|is)', out)
    assert {*messages} == {"{} * {}", "{} + {}", "twice {}"}


def test_a_stored_file_with_an_external_call_still_compiles():
    ptx = compiled(STORED / "linked" / "format_1.mlir")
    assert re.search(r"\.extern \.func\s+\(\.param \.b64 \w+\) weigh", ptx) and "cvta.shared" in ptx


def test_a_stored_file_of_every_instruction_still_compiles():
    path = STORED / "hopper" / "format_1.mlir"
    stored = "".join(map(text, STORED.rglob("*.mlir")))
    assert set(re.findall(r'instruction "(.*?)"', stored)) == set(mir.INSTRUCTIONS)
    ptx = compiled(path)
    for part in (
        ".target sm_90a",
        ".minnctapersm 1",
        ".align 64 .b8",
        ".align 1024",
        "wgmma.mma_async",
    ):
        assert part in ptx


def test_a_stored_file_with_a_derivative_still_runs(sim):
    slope = tn.load_ir(STORED / "derivatives" / "format_1.mlir").slope
    slope[1, 1](x := np.array([3], tn.f32))
    assert x[0] == 21
