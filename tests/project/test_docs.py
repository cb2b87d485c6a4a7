import os
import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest
from toolchain import nvrtc

import tenorite as tn
from tenorite.dialects import mir

ROOT = Path(__file__).parents[2]


def page(name):
    return (ROOT / name).read_text("utf-8")


def test_the_readme_example_runs(device, tmp_path, capsys):
    script = tmp_path / "saxpy.py"
    script.write_text(re.search(r"```python\n(.*?)```", page("README.md"), re.S)[1])
    assert (runpy.run_path(str(script), run_name="__main__")["y"] == 2).all()
    assert ".entry saxpy" in capsys.readouterr().out


def test_the_table_of_nvvm_ops_is_current():
    with_table = runpy.run_path(str(ROOT / "docs/op_specs.py"))["with_table"]
    assert with_table(page("docs/ir.md")) == page("docs/ir.md")


def test_every_mir_op_is_listed():
    names = [op.name.removeprefix("mir.") for op in mir.MIR.operations]
    assert [name for name in names if f"`{name}`" not in page("docs/ir.md")] == []


def test_every_public_name_is_documented():
    text = "".join(map(page, (ROOT / "docs").glob("*.md")))
    # The tables give the number types as ranges.
    names = [name for name in tn.__all__ if not re.fullmatch(r"[iu](16|32)", name)]
    assert [name for name in names if not re.search(rf"[`.]{name}\b", text)] == []


def test_the_simulators_page_shows_what_happens(tmp_path):
    text = page("docs/simulator.md")
    source = re.search(r"```python\n(.*?)```", text, re.S)[1]
    before, added = re.search(r"```diff\n (.*\n)\+(.*\n)", text).groups()
    shown = re.findall(r"```console\n\$ tenorite (.*?)\n(.*?)```", text, re.S)
    versions = source, source.replace(before, before + added)
    env = {**os.environ, "PYTHONPATH": os.pathsep.join([str(ROOT), *sys.path])}
    for version, (command, output) in zip(versions, shown, strict=True):
        (tmp_path / "reverse.py").write_text(version)
        arguments = [sys.executable, "-m", "tenorite", *command.split()]
        done = subprocess.run(arguments, cwd=tmp_path, env=env, capture_output=True, text=True)
        assert done.stdout + done.stderr == output


@pytest.mark.parametrize(
    ("name", "value"), [("launching", 6), ("arrays", 9), ("streams", 64), ("tuning", 2)]
)
def test_a_pages_code_runs(device, tmp_path, name, value):
    script = tmp_path / "page.py"
    script.write_text("".join(re.findall(r"```python\n(.*?)```", page(f"docs/{name}.md"), re.S)))
    assert runpy.run_path(str(script))["a"][0].item() == value


@pytest.mark.parametrize("name", ["tensor_cores", "ops"])
def test_a_page_for_hopper_runs(hopper, tmp_path, name):
    blocks = re.findall(r"```python\n(.*?)```", page(f"docs/{name}.md"), re.S)
    assert all("assert" in block for block in blocks)
    (script := tmp_path / "page.py").write_text("".join(blocks))
    runpy.run_path(str(script))


def test_the_tutorial_quotes_the_real_kernels():
    files = *ROOT.glob("examples/gemm/*.py"), *ROOT.glob("tenorite/ops/gemm/*.py")
    sources = [" ".join(page(file).split()) for file in files]
    blocks = re.findall(r"```python\n(.*?)```", page("docs/gemm.md"), re.S)
    assert len(blocks) >= 7
    assert [b for b in blocks if not any(" ".join(b.split()) in text for text in sources)] == []


def test_the_page_on_cuda_runs(gpu, tmp_path):
    nvrtc()
    script = tmp_path / "page.py"
    script.write_text("".join(re.findall(r"```python\n(.*?)```", page("docs/cuda.md"), re.S)))
    assert runpy.run_path(str(script))["words"][0] == 2**31


def test_the_page_on_numba_runs(device):
    module = tn.from_source(re.search(r"```python\n(.*?)```", page("docs/numba.md"), re.S)[1])
    assert module.a[999] == 3
