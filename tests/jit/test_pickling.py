"""Kernels in other processes."""

import pickle
import runpy

import cloudpickle
import numpy as np
import pytest
from launching import refused, saxpy
from toolchain import ROOT, python

import tenorite as tn

LIBRARIES = ROOT / "examples" / "libraries"


def test_a_kernel_in_a_module_goes_by_name():
    for dumps in (pickle.dumps, cloudpickle.dumps):
        assert pickle.loads(dumps(saxpy)) is saxpy
        launch = pickle.loads(dumps(saxpy.configure(3, 8, shared=16)))
        assert (launch.kernel, launch.config) == (saxpy, saxpy.configure(3, 8, shared=16).config)


def test_every_public_name_keeps_its_identity():
    homes = [tn, tn.atomic, tn.warp, tn.block, tn.fast]
    names = [(home, name) for home in homes for name in getattr(home, "__all__", dir(home))]
    values = [getattr(home, name) for home, name in names if not name.startswith("_")]
    assert [value for value in values if pickle.loads(cloudpickle.dumps(value)) != value] == []


def test_a_local_kernel_goes_whole_and_is_unpacked_once(sim):
    offset = 5

    @tn.kernel(requires=lambda out: len(out) == 1)
    def local(out):
        out[0] = offset

    first, again = (pickle.loads(pickle.dumps(local)) for _ in range(2))
    offset = 6
    other = pickle.loads(pickle.dumps(local))
    assert first is again is not local
    for kernel, expected in ((first, 5), (other, 6)):
        kernel[1, 1](out := np.zeros(1))
        assert out[0] == expected
    assert first.function.__code__.co_filename == __file__
    with refused("requires"):
        first[1, 1](np.zeros(2))


def test_what_cannot_be_pickled_is_named():
    generator = (item for item in ())

    @tn.kernel
    def local(out):
        out[0] = generator

    with pytest.raises(pickle.PicklingError, match="generator"):
        pickle.dumps(local)


SCRIPT = '''\
from __future__ import annotations
import multiprocessing, os, pickle, subprocess, sys
from dataclasses import dataclass
import cloudpickle
import numpy as np
import tenorite as tn
from tenorite import global_idx, f32

TABLE = np.array([10, 20], np.int32)

@dataclass
class Line:
    slope: f32
    def at(self, x):
        return self.slope * x

def helper(i):
    return TABLE[i]

@tn.kernel
def named(line: Line, out: tn.Array[f32], BIAS: tn.Const[int] = 1):
    out[global_idx.x] = line.at(helper(global_idx.x)) + BIAS

TEXT = """
import typing, tenorite as tn
class Half(typing.NamedTuple):
    of: float
@tn.kernel
def k(line, out):
    out[tn.global_idx.x] = Half(line.slope).of / 2
"""

def run(*kernels):
    results = []
    for kernel in kernels:
        kernel[1, 2](Line(3), out := np.zeros(2, f32))
        results.append(out.tolist())
    return results

if __name__ == "__main__":
    kernels = named, tn.from_source(TEXT).k
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        print(pool.apply(run, kernels), flush=True)
    # A worker on another machine has neither this file nor this module.
    task = cloudpickle.dumps((run, kernels))
    os.remove(__file__)
    work = "import pickle, sys; f, given = pickle.load(sys.stdin.buffer); print(f(*given))"
    subprocess.run([sys.executable, "-c", work], input=task, check=True)
'''


def test_a_scripts_kernels_run_in_a_spawned_process_and_a_distant_one(tmp_path, device):
    (script := tmp_path / "script.py").write_text(SCRIPT)
    results = "[[31.0, 61.0], [1.5, 1.5]]\n"
    assert python(script, TENORITE_DEVICE=device) == (0, results * 2, "")


def test_the_dask_example(device):
    pytest.importorskip("distributed")
    status, out, err = python(LIBRARIES / "dask_stencil.py", TENORITE_DEVICE=device)
    assert status == 0 and "matches NumPy" in out, err


def test_the_torch_example(device, capsys):
    torch = pytest.importorskip("torch")
    if device == "gpu" and not torch.cuda.is_available():
        pytest.skip("this torch has no CUDA")
    main = runpy.run_path(str(LIBRARIES / "torch_op.py"))["main"]
    # Inductor would take half a minute over C++ for the CPU.
    main("cuda", "inductor") if device == "gpu" else main("cpu", "aot_eager")
    assert "match torch" in capsys.readouterr().out
