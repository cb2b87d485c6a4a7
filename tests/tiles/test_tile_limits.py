"""What the compiler chooses fits the hardware, and what cannot fit is an error at its line."""

import re
import subprocess

import numpy as np
import pytest
import test_tile_pipelines as pipelines
from harness import marked_line
from toolchain import ROOT, cli, program

import tenorite as tn

ARRAYS = *np.zeros((2, 512, 1024), np.float16), np.zeros((512, 1024), np.float32)


def compiled(function, *constants, arch="sm_90a", **options):
    arrays = [array.copy() for array in ARRAYS]
    return tn.compile(tn.tile_kernel(**options)(function), (*arrays, *constants), arch=arch)


def product(a, b, c, m: tn.Const[int], n: tn.Const[int], k: tn.Const[int]):
    total = np.zeros_like(c[:m, :n])
    for inner in tn.spans(len(b), k):
        total += a[:m, inner] @ b[inner, :n]  # here
    c[:m, :n] = total


@pytest.mark.parametrize(
    ("sizes", "options", "message", "hint"),
    [
        ((256, 256, 64), {}, r"f32\[256, 256\] .* 256 elements.* hold 128", "axis 0$"),
        ((128, 256, 64), {"warps": 4}, r"f32\[128, 256\] .* 4 warps", "axis 1, or give warps=8"),
        ((128, 256, 64), {"max_registers": 153}, "hold 64", "^raise max_registers=.*warps=16$"),
        ((128, 128, 512), {}, r"262,144 bytes .* f16\[128, 512\] takes 131,072$", "^shrink .* 1$"),
        ((128, 64, 128), {"stages": 8}, "takes 262,144 in 8 stages", "^lower stages="),
    ],
)
def test_a_product_that_is_too_large(sizes, options, message, hint):
    with pytest.raises(tn.CompileError) as caught:
        compiled(product, *sizes, **options)
    error = caught.value
    assert re.search(message, error.message) and re.search(hint, error.hint), str(error)
    assert error.location.line == marked_line(product)


def beside_a_shared_array(a, b, c):
    kept = tn.shared((128, 128), tn.f32)
    kept[:] = c[:128, :128]
    product(a, b, c, 128, 256, 64)
    c[128:256, :128] = kept


def beside_a_later_operand(a, b, c):
    weights, total = b[:256, :128].copy(), np.zeros_like(c[:128, :256])
    for inner in tn.spans(len(b), 64):
        total += a[:128, inner] @ b[inner, :256]
    c[:128, :128] = total.astype(tn.f16) @ weights


def with_a_wide_second_product(a, b, c):
    c[:64, :512] = (a[:64, :64] @ b[:64, :64]).astype(tn.f16) @ b[:64, :512]


def beside_a_large_tile(a, b, c):
    c[:16, :16] = a[:16, :16] @ b[:16, :16]
    b[:128] = a[:128]


@pytest.mark.usually(function=[beside_a_shared_array])
@pytest.mark.parametrize(
    "function",
    [
        beside_a_shared_array,
        beside_a_later_operand,
        with_a_wide_second_product,
        beside_a_large_tile,
    ],
    ids=lambda function: function.__name__,
)
def test_the_stages_and_warps_that_the_compiler_chooses_fit(function):
    assert "mma" in compiled(function).ptx


@pytest.mark.thorough
@pytest.mark.parametrize("arch", ["sm_75", "sm_80", "sm_90a"])
@pytest.mark.parametrize("loop", pipelines.LOOPS, ids=lambda loop: loop.__name__)
def test_ptxas_neither_spills_nor_runs_one_wgmma_at_a_time(loop, arch, tmp_path):
    ptx = tn.compile(tn.tile_kernel(loop), (*pipelines.operands(), 1), arch=arch).ptx
    (source := tmp_path / "kernel.ptx").write_text(ptx, encoding="utf-8")
    command = [program("ptxas"), "-v", f"-arch={arch}", "-o", tmp_path / "kernel.cubin", source]
    report = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert " 0 bytes stack frame" in report and not re.search("C75[0-9][0-9]", report), report


@pytest.mark.usually(arch=["sm_86"])
@pytest.mark.parametrize(
    ("arch", "unit", "pipeline"),
    [
        ("sm_90a", "wgmma", ["TMA, in 4 stages"]),
        ("sm_86", "mma.sync", ["cp.async, in 2 stages"]),
        ("sm_75", "plain multiplies and adds", []),
    ],
)
def test_the_remarks_say_what_was_chosen_for_the_target(arch, unit, pipeline):
    path = ROOT / "examples/tiles/gemm.py"
    options = "--typical", "--remarks", "--emit", "tile-schedule", "--arch", arch
    status, _, remarks = cli("compile", path, *options)
    assert status == 0 and re.findall(r"this product uses (.*) \[", remarks) == [unit]
    assert re.findall(r"this loop is pipelined by (.*) \[", remarks) == pipeline
