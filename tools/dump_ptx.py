"""Writes the PTX of every example, operator and numba program to a folder. It needs no GPU.

python tools/dump_ptx.py FOLDER [examples] [operators] [numba]

`make compare-ptx` runs it on two revisions, to show that a refactor has changed no code.
"""

import contextlib
import importlib
import io
import operator
import re
import runpy
import sys
from itertools import count
from pathlib import Path
from unittest import mock

ROOT = Path(__file__).resolve().parent.parent
EXAMPLES = ROOT / "examples"
sys.path.insert(0, str(ROOT))

import numpy as np

import tenorite as tn
from tenorite.codegen.nvptx.targets import target_for
from tenorite.compiler.driver import compile_kernel
from tenorite.runtime.devices import SIMULATOR
from tenorite.runtime.interface import Executable, Work


class NoOp(Executable):
    """A kernel whose launches do nothing, for operators that would be slow to simulate."""

    check = resources = None

    def work(self, *arguments):
        return Work(lambda stream: None, [])


@contextlib.contextmanager
def dumping(folder, prefix, capability=90, simulate=True):
    """Write the PTX of each kernel that the block launches on the simulator, in order."""
    build, numbers = SIMULATOR.build, count(1)

    def build_and_dump(request, policy):
        compiled = compile_kernel(request, target_for(capability), policy=policy)
        path = folder / f"{prefix}.sm_{capability}.{next(numbers)}.ptx"
        path.write_text(compiled.ptx, encoding="utf-8")
        if simulate:
            return build(request, policy)
        return NoOp(prefix, request.signature.types, compiled.interface, compiled.guards)

    with (
        mock.patch.object(SIMULATOR, "build", build_and_dump),
        mock.patch.object(SIMULATOR, "capability", capability),
        tn.use_device("sim"),
        contextlib.redirect_stdout(io.StringIO()),
    ):
        yield


def dump_examples(folder):
    sys.path.insert(0, str(EXAMPLES / "extension"))
    scripts = [*sorted(EXAMPLES.glob("*.py")), EXAMPLES / "gemm" / "steps.py"]
    for script in scripts:
        with dumping(folder, f"example_{script.stem}"):
            runpy.run_path(str(script), run_name="__main__")
    gather = runpy.run_path(str(EXAMPLES / "aot" / "gather.py"))["gather"]
    (folder / "gather.ptx").write_text(tn.compile(gather).ptx, encoding="utf-8")


def dump_extension(folder):
    """Dump the example of an extension. It changes how later kernels compile, so it comes last."""
    with dumping(folder, "scramble"):
        runpy.run_path(str(EXAMPLES / "extension" / "scramble.py"), run_name="__main__")


def operator_calls():
    """Return a call for each kernel of each operator, and the GPU generations to compile it for."""
    ops, empty, hopper, every = tn.ops, tn.empty, [90], [75, 80, 90]
    row, long = np.zeros(1000, tn.f32), (2, 1 << 17)

    def attention(dim, **options):
        return ops.attention(*[empty((1, 2, 256, dim), tn.bf16)] * 3, **options)

    def matmul(dtype, size, **options):
        return ops.matmul(empty((size, size), dtype), empty((size, size), dtype).T, **options)

    return {
        "map": (hopper, lambda: ops.map(operator.add, empty(4096, tn.f32), empty(4096, tn.f32))),
        "map_2d": (hopper, lambda: ops.map(max, empty((64, 9), tn.i32), empty(9, tn.i32))),
        "sum": (hopper, lambda: ops.sum(empty(1 << 22, tn.f32))),
        "sum_rows": (hopper, lambda: ops.sum(empty((4096, 100), tn.f16), axis=1)),
        "sum_columns": (hopper, lambda: ops.sum(empty((4096, 512), tn.f32), axis=0)),
        "reduce": (hopper, lambda: ops.reduce(max, empty((64, 4096), tn.i32), 0, axis=1)),
        "cumsum": (hopper, lambda: ops.cumsum(empty(1 << 20, tn.f32))),
        "scan": (hopper, lambda: ops.scan(max, empty(1 << 20, tn.i64), 0, exclusive=True)),
        "sort": (hopper, lambda: ops.sort(empty(1 << 20, tn.f32))),
        "sort_pairs": (hopper, lambda: ops.sort(empty(4096, tn.i64), empty(4096, tn.i32))),
        "softmax": (hopper, lambda: ops.softmax(empty((8, 4096), tn.bf16))),
        "softmax_long": (hopper, lambda: ops.softmax(empty(long, tn.f32))),
        "layer_norm": (hopper, lambda: ops.layer_norm(empty((8, 1000), tn.f32), row, row)),
        "layer_norm_long": (hopper, lambda: ops.layer_norm(empty(long, tn.f16), None, None)),
        "rms_norm": (hopper, lambda: ops.rms_norm(empty((8, 1000), tn.f16), row)),
        "rms_norm_long": (hopper, lambda: ops.rms_norm(empty(long, tn.f32), None)),
        "matmul_f32": (hopper, lambda: matmul(tn.f32, 512)),
        "matmul": (every, lambda: matmul(tn.f16, 4096)),
        "matmul_epilogue": (hopper, lambda: matmul(tn.bf16, 512, epilogue=lambda x, i, j: x + j)),
        "attention": (every[1:], lambda: attention(128)),
        "attention_causal": (every[1:], lambda: attention(64, causal=True)),
    }


def dump_operators(folder):
    for name, (capabilities, call) in operator_calls().items():
        for capability in capabilities:
            with dumping(folder, name, capability, simulate=False):
                call()


def dump_numba_programs(folder):
    sys.path.insert(0, str(EXAMPLES / "numba_programs"))
    check = importlib.import_module("check")
    for name in check.NAMES:
        source = check.PATHS[name].read_text(encoding="utf-8")
        program = tn.from_source(re.sub("(?m)^from numba", "from tenorite.compat.numba", source))
        with dumping(folder, name), np.errstate(all="ignore"):
            program.run(program.SMALL)


def main(folder, *groups):
    folder, groups = Path(folder), groups or ("operators", "numba", "examples")
    folder.mkdir(parents=True, exist_ok=True)
    if "operators" in groups:
        dump_operators(folder)
    if "numba" in groups:
        dump_numba_programs(folder)
    if "examples" in groups:
        dump_examples(folder)
        dump_extension(folder)


if __name__ == "__main__":
    main(*sys.argv[1:])
