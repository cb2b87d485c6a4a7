"""`tn.compile`: cubins and manifests, and launching what they describe."""

import json
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from toolchain import ROOT, STORED, cli, compiled, program

import tenorite as tn
from tenorite.abi import manifest
from tenorite.toolkit import libraries, programs

EXAMPLE = ROOT / "examples" / "aot"


def mixed(flag: bool, a: tn.Array2[tn.f16], pair: tuple[tn.i16, float], out: tn.Array[tn.c64]):
    print("pair", pair[0])
    tn.grid_barrier()
    out[pair[0]] = a[0, 1] * pair[1] if flag else 0


def sizes_in(ptx):
    matches = re.findall(r"\.param (?:\.align \d+ )?\.[a-z](\d+)[^\[\n]*(?:\[(\d+)\])?", ptx)
    return [int(bits) // 8 * int(count or 1) for bits, count in matches]


def test_the_manifest_agrees_with_the_ptx():
    compiled = tn.compile(mixed)
    (kernel,) = compiled.manifest["kernels"]
    assert [param["size"] for param in kernel["parameters"]] == sizes_in(compiled.ptx)
    assert [(param["role"], param["offset"]) for param in kernel["parameters"]] == [
        *[("value", 0), ("pointer", 8), ("size", 16), ("size", 24), ("stride", 32), ("stride", 40)],
        *[("value", 48), ("value", 56), ("pointer", 64), ("size", 72), ("stride", 80)],
        *[("log", 88), ("counter", 96), ("record", 104)],
    ]
    assert [arg.get("written") for arg in kernel["arguments"]] == [None, False, None, None, True]
    assert kernel["cooperative"] and kernel["prints"][0]["message"] == "pair {!s}\n"


def test_the_manifest_of_a_kernel_with_tensor_maps():
    file = STORED / "hopper" / "format_1.mlir"
    described = cli("compile", file, "--arch", "sm_90a", "--manifest", "-", "-o", "/dev/null").out
    kernels = json.loads(described)["kernels"]
    sizes = [param["size"] for kernel in kernels for param in kernel["parameters"]]
    assert 128 in sizes and sizes == sizes_in(compiled(file, "--arch", "sm_90a"))
    maps = [param for kernel in kernels for param in kernel["parameters"] if param["size"] == 128]
    assert {param["offset"] % 64 for param in maps} == {0}


def copy(a, b):
    b[tn.thread_idx.x] = a[tn.thread_idx.x]


def test_the_manifest_states_what_example_values_made_it_assume():
    def assumed(*args):
        return tn.compile(copy, args).manifest["kernels"][0]["arguments"][0]["assumes"]

    nothing = {"layout": "strided", "alignment": 4, "small": False, "distinct": False}
    assert assumed(tn.Array[tn.f32], tn.Array[tn.f32]) == nothing | {"disjoint": False}
    much = {"layout": "contiguous", "alignment": 16, "small": True, "distinct": True}
    assert assumed(np.zeros(4, "f"), np.zeros(4, "f")) == much | {"disjoint": False}


def test_emit_cubin(tmp_path):
    program("nvdisasm")
    compiled(EXAMPLE / "gather.py", "--emit", "cubin", "--arch", "sm_90", "-o", tmp_path / "k")
    listing = programs.disassemble((tmp_path / "k").read_bytes())
    assert re.search(r"sm_90|SM90", listing) and ".text.gather" in listing


def test_a_cubin_needs_ptxas_and_a_failure_writes_nothing(tmp_path, monkeypatch):
    monkeypatch.setattr(programs, "find", lambda name: None)
    outputs = "-o", tmp_path / "k", "--manifest", tmp_path / "m"
    status, _, err = cli("compile", EXAMPLE / "gather.py", "--emit", "cubin", *outputs)
    assert status == 1 and "pip install nvidia-cuda-nvcc" in err and not [*tmp_path.iterdir()]


def test_version_1_still_opens():
    entries = manifest.read((STORED / "manifest_1.json").read_bytes(), "it", b"code")
    stored = json.loads((STORED / "manifest_1.json").read_text())
    assert manifest.describe(entries.values(), stored["target"], [])["kernels"] == stored["kernels"]
    assert any(entry.interface.tensor_maps for entry in entries.values())


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda text: text.replace('"version": 1', '"version": 2'), "a later version"),
        (lambda text: text.replace('"written"', '"other"'), "it lacks 'written'"),
        (lambda text: text.replace(manifest.digest(b"code"), "0"), "the manifest of other code"),
        (lambda text: text[:50], "is not a manifest"),
        (lambda text: "[]", "is not a manifest"),
    ],
)
def test_a_bad_manifest(change, words):
    with pytest.raises(tn.CompileError, match=words):
        manifest.read(change((STORED / "manifest_1.json").read_text()), "it", b"code")


def saved(compiled, folder, suffix):
    (folder / f"k{suffix}").write_bytes(
        compiled.cubin if suffix == ".cubin" else compiled.ptx.encode()
    )
    (folder / "k.json").write_text(json.dumps(compiled.manifest))
    return tn.CudaModule(folder / f"k{suffix}", manifest=folder / "k.json")


@pytest.mark.parametrize("suffix", [".ptx", ".cubin"])
def test_a_saved_kernel_runs_with_its_checks_and_prints(gpu, tmp_path, capsys, suffix):
    compiled = tn.compile(mixed, arch=tn.runtime.devices.current().target.name)
    launch = saved(compiled, tmp_path, suffix).kernel("mixed").configure(1, 1, cooperative=True)
    a, out = np.float16([[1, 2], [3, 4]]), np.zeros(3, np.complex64)
    launch(True, tn.to_device(a).T, (2, 1.5), out)
    assert out.tolist() == [0, 0, 4.5] and capsys.readouterr().out == "pair 2\n"
    with pytest.raises(IndexError, match=r"out\[pair\[0\]\] = "):
        launch(True, a, (3, 1.5), out)


def test_a_saved_kernels_assumptions_are_checked(gpu, tmp_path):
    a, b = tn.to_device(np.arange(16, dtype="f")), tn.zeros(16, "f")
    launch = saved(tn.compile(copy, (a, b)), tmp_path, ".ptx").kernel("copy")[1, 4]
    for _ in range(2):
        launch(a, b)
    assert np.asarray(b)[:5].tolist() == [0, 1, 2, 3, 0]
    for arguments, words in [
        ((a[::2], b), "be contiguous"),
        ((a[1:], b), "16-byte boundary"),
        ((a, a), "overlap no other"),
        ((a, np.zeros(4)), r"must be f32\[:\], not f64"),
        ((a,), "takes 2 arguments"),
    ]:
        with pytest.raises(tn.LaunchError, match=words):
            launch(*arguments)


@pytest.mark.parametrize("emit", ["ptx", "cubin"])
def test_a_manifest_knows_its_code(emit, tmp_path):
    program("ptxas")
    outputs = "--emit", emit, "-o", tmp_path / "k"
    compiled(EXAMPLE / "gather.py", *outputs, "--manifest", tmp_path / "m")
    assert tn.CudaModule(tmp_path / "k", manifest=tmp_path / "m").kernel("gather")
    compiled(EXAMPLE / "gather.py", *outputs, "--arch", "sm_90")
    with pytest.raises(tn.CompileError, match="the manifest of other code"):
        tn.CudaModule(tmp_path / "k", manifest=tmp_path / "m")


def test_with_no_digest_the_parameters_are_still_compared(gpu, tmp_path):
    described = tn.compile(copy, (np.zeros(4), np.zeros(4))).manifest
    (tmp_path / "k.json").write_text(json.dumps(described | {"sha256": []}))
    (tmp_path / "k.ptx").write_text(tn.compile(copy, (np.zeros((4, 4)), np.zeros((4, 4)))).ptx)
    kernel = tn.CudaModule(tmp_path / "k.ptx", manifest=tmp_path / "k.json").kernel("copy")
    with pytest.raises(tn.LaunchError, match="their parameters differ"):
        kernel[1, 1](np.zeros(4), np.zeros(4))


def build_host(*flags):
    if not (shutil.which("g++") and (headers := libraries.headers("cudart"))):
        pytest.skip("no g++, or no cuda.h")
    command = ["g++", "-std=c++17", "-Wall", "-Werror", EXAMPLE / "host.cpp", f"-I{headers}"]
    stubs = (f"-L{folder}" for folder in Path(headers).resolve().parent.glob("lib*/stubs"))
    subprocess.run([*command, *stubs, *flags], check=True)


def test_the_cpp_host_compiles():
    build_host("-fsyntax-only")


def test_the_cpp_host_runs(gpu, tmp_path):
    build_host("-lcuda", "-o", tmp_path / "host")
    compiled(EXAMPLE / "gather.py", "--arch", "sm_75", "-o", tmp_path / "k.ptx")
    said = subprocess.check_output([tmp_path / "host", tmp_path / "k.ptx"], text=True)
    assert said.splitlines() == [
        "gather: 256 values are right",
        "gather: check 1 failed in block 2, for index 100",
    ]
