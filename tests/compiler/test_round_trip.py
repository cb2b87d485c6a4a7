"""Every xDSL stage prints as text that parses back, and compiles on to the same PTX."""

import re
from pathlib import Path

import pytest
from toolchain import EXAMPLES, IR_STAGES, ROOT, STORED, cli, compiled, python

from tenorite.dialects import llvm, mir, nvvm

SOURCES = [*EXAMPLES, STORED / "features.py"]

AWKWARD = r"""
import math
import tenorite as tn

def größe(x_1, _):
    return x_1 if _ else -x_1

@tn.kernel(lineinfo=True)
def é(x_1_2: tn.Array[tn.f64], x_1: tn.Array[tn.f32], bb0: tn.Array[tn.u64], 数: tn.i8, _0: bool):
    for k, x in enumerate((math.nan, math.inf, -math.inf, -0.0, 1e22, 5e-324, 0.1, 1 / 3, 1e16)):
        x_1_2[k] = x
        x_1[k] = x
    x_1[9] = x_1[9] * 16777217.0 + 1e22 - x_1[10] * 1e-45 + x_1[11] * -0.0 + x_1[12] * math.inf
    x_1_2[9] = x_1_2[9] * 123456789.0 + 1.7976931348623157e308
    bb0[0] = 2**63
    bb0[1] = bb0[2] * (2**64 - 1)
    bb0[3] = größe(数, _0) + -128
    bb0[4] = tn.global_idx.x ^ -(2**63)
    tile_1 = tn.shared(2, tn.f32)
    größe_2 = tn.shared(2, tn.f32)
    tile_1[数] = größe_2[数]
    assert 数 != 1, 'a "quoted" {brace}, a \\ and\n\té // -----'
"""


@pytest.fixture(scope="module", params=[*SOURCES, None], ids=lambda path: (path or Path("é")).stem)
def dumps(request, tmp_path_factory):
    """Return the file of each stage, by the stage's name."""
    folder, source = tmp_path_factory.mktemp("stages"), request.param
    if source is None:
        (source := folder / "awkward é.py").write_text(AWKWARD, encoding="utf-8")
    return stages_of(folder, source, "--arch", "sm_90")


def stages_of(folder, *arguments):
    status, out, err = cli("pipeline", *arguments, "--dump-dir", folder)
    assert status == 0, err
    return {path.stem.partition("-")[2]: path for path in map(Path, out.splitlines())}


def text(path):
    return path.read_text(encoding="utf-8")


@pytest.mark.parametrize("stage", IR_STAGES)
@pytest.mark.usually(stage=["mir", "llvm"])
def test_a_stage_goes_on_to_the_same_ptx(dumps, stage):
    assert compiled(dumps[stage]) == text(dumps["ptx"])


@pytest.mark.parametrize("stage", ["mir", "llvm"])
def test_a_stage_prints_as_it_was_read(dumps, stage):
    # The last line holds the module's own location, which is the file that it was read from.
    assert cli("opt", dumps[stage]).out.splitlines()[:-1] == text(dumps[stage]).splitlines()[:-1]


@pytest.mark.parametrize("stage", IR_STAGES)
def test_every_op_has_a_python_location(dumps, stage):
    ops = re.findall(r"^    \S.*|^  }.*", text(dumps[stage]), re.M)
    assert ops
    assert [op for op in ops if not re.search(r' loc\(.*\.py":\d+:\d+\)+$', op)] == []


def test_mem2reg_leaves_no_slot(dumps):
    slots = re.compile(r"mir\.(alloca|load|store|slot)\b")
    assert slots.search(text(dumps["mir"]))
    assert not slots.search(text(dumps["mem2reg"]))


def test_output_does_not_depend_on_the_hash_seed():
    script = (
        "import sys; from tenorite.cli import main; [main(['pipeline', f]) for f in sys.argv[1:]]"
    )
    first, second = (python("-c", script, *SOURCES, PYTHONHASHSEED=seed) for seed in "12")
    assert first.out.count("===== ptx =====") == len(SOURCES)
    assert first == second


@pytest.mark.parametrize(
    "dialect", [mir.MIR, llvm.LLVM, nvvm.NVVM], ids=lambda dialect: dialect.name
)
def test_the_lit_round_trip_has_every_op(dialect):
    written = text(ROOT / "lit_tests" / "dialects" / dialect.name / "round_trip.mlir")
    assert {op.name for op in dialect.operations} - set(re.findall(r"[\w.]+", written)) == set()


@pytest.fixture(scope="module")
def gemm_dumps(tmp_path_factory):
    source = f"{ROOT}/examples/gemm/steps.py:by_warpgroup"
    options = "--args", "f16[:, :], f16[:, :], f32[:, :]", "--arch", "sm_90a"
    return stages_of(tmp_path_factory.mktemp("gemm"), source, *options)


@pytest.mark.parametrize("stage", IR_STAGES)
@pytest.mark.usually(stage=["mir"])
def test_kernels_for_tensor_cores_continue_from_each_stage(gemm_dumps, stage):
    assert compiled(gemm_dumps[stage]) == text(gemm_dumps["ptx"])
