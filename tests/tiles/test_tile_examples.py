"""The tile examples and the pages about tiles run, and ptxas accepts every example."""

import re
import runpy

import pytest
from toolchain import ROOT, assemble, cli, compiled

from tenorite.codegen.nvptx.targets import TARGETS

FOLDER = ROOT / "examples" / "tiles"
each_tile_example = pytest.mark.parametrize(
    "name", sorted(p.stem for p in FOLDER.glob("[a-z]*.py"))
)


def page(name):
    return (ROOT / "docs" / f"{name}.md").read_text("utf-8")


def snippets(name):
    return re.findall(r"```python\n(.*?)```", page(name), re.S)


def run(blocks, folder):
    (script := folder / "page.py").write_text("".join(blocks), "utf-8")
    runpy.run_path(str(script))


@each_tile_example
@pytest.mark.usually(name=["softmax", "layer_norm", "rotary", "stencil", "int4_gemm"])
def test_example_matches_numpy(name, device, capsys):
    runpy.run_path(str(FOLDER / f"{name}.py"), run_name="__main__")
    assert "NumPy" in capsys.readouterr().out.splitlines()[-1]


@each_tile_example
def test_example_matches_numpy_in_cpython(name, monkeypatch):
    monkeypatch.setenv("TENORITE_DEVICE", "")  # so that the command's choice ends with the test
    status, out, err = cli("run", "--device", "python", FOLDER / f"{name}.py")
    assert (status, err) == (0, "")
    assert "NumPy" in out


@each_tile_example
@pytest.mark.parametrize("arch", TARGETS)
@pytest.mark.parametrize("arrays", ["typical", "any"])
@pytest.mark.usually(name=["gemm", "causal_attention"], arch=["sm_90a"], arrays=["typical"])
def test_ptxas_accepts_example(name, arch, arrays, tmp_path):
    ptx = compiled(FOLDER / f"{name}.py", "--arch", arch, *["--typical"] * (arrays == "typical"))
    assert f".target {arch}\n" in ptx
    # Unless it optimises, ptxas serialises every wgmma, and remarks on that.
    assemble(ptx, arch, tmp_path, level=3 if "wgmma" in ptx else 0)


def test_the_manual_runs(device, tmp_path):
    assert all("assert" in block for block in snippets("tiles"))
    run(snippets("tiles"), tmp_path)


def test_the_manual_shows_the_real_remarks(tmp_path, monkeypatch):
    command, shown = re.search(
        r"```console\n\$ tenorite (.*?)\n(.*?)```", page("tiles"), re.S
    ).groups()
    monkeypatch.chdir(ROOT)
    status, _, remarks = cli(*command.split()[:-1], tmp_path / "gemm.ptx")
    assert (status, remarks) == (0, shown)


def test_the_page_for_tritons_users_runs(device, tmp_path):
    run([block for block in snippets("coming_from_triton") if "triton" not in block], tmp_path)


def test_the_pages_show_the_kernels_that_are_benchmarked():
    source = (ROOT / "benchmarks" / "tiles" / "kernels.py").read_text("utf-8")
    _, *kernels = source.split("\n\n\n")
    assert len(kernels) == 3
    for name in "tiles", "coming_from_triton":
        assert [kernel for kernel in kernels if kernel not in page(name)] == []
