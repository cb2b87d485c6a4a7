import os
import re
import runpy
import subprocess
import sys
from collections import Counter
from functools import cache
from pathlib import Path

import pytest
from toolchain import nvrtc

import tenorite as tn
from tenorite import extend, registry
from tenorite.dialects.text import BUILTIN_DIALECTS
from tenorite.extend import analysis

ROOT = Path(__file__).parents[2]


def page(name):
    return (ROOT / name).read_text("utf-8")


def test_the_readme_example_runs(device, tmp_path, capsys):
    script = tmp_path / "saxpy.py"
    script.write_text(re.search(r"```python\n(.*?)```", page("README.md"), re.S)[1])
    assert (runpy.run_path(str(script), run_name="__main__")["y"] == 2).all()
    assert ".entry saxpy" in capsys.readouterr().out


def python(*arguments, cwd=ROOT):
    env = {**os.environ, "PYTHONPATH": os.pathsep.join([str(ROOT), *sys.path])}
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, cwd=cwd, env=env, capture_output=True, encoding="utf-8")


def test_the_reference_is_current():
    # This process may have other tests' extensions, which would be listed too.
    done = python("tools/reference.py", "--print")
    assert done.stderr == ""
    assert done.stdout == page("docs/reference.md"), "run `python tools/reference.py`"


def test_every_entry_of_the_reference_has_a_description():
    assert re.findall(r".*\n*.*No description.*", page("docs/reference.md")) == []


def test_every_op_has_an_example_in_the_reference():
    entries = dict(
        re.findall(r"^### (\S+)\n(.*?)(?=^#|\Z)", page("docs/reference.md"), re.S | re.M)
    )
    names = [op.name for dialect in BUILTIN_DIALECTS[1:] for op in dialect.operations]
    assert [*entries] == names
    assert [n for n in names if not re.search(rf"^(%.* = )?{n}\b", entries[n], re.M)] == []


def test_the_reference_names_no_private_class():
    assert re.findall(r"\b_[A-Z]\w+", page("docs/reference.md")) == []


EXTENSION = """
from dataclasses import dataclass

from xdsl.passes import ModulePass


@dataclass(frozen=True)
class Unroll(ModulePass):
    "Unroll each loop."

    name = "unroll"

    by_factor: int = 4
    "The number of copies."

    def apply(self, ctx, op):
        pass


extend.add_pass(Unroll(by_factor=2), after="inline")
"""


def test_the_reference_can_describe_an_extension(tmp_path):
    (tmp_path / "seq.py").write_text(first_program("dialects").split("@tn.kernel")[0] + EXTENSION)
    example = '%x = "seq.last"(%a) : (!mir.array<?xf64>) -> f64'
    function = f"mir.func @f(%a: !mir.array<?xf64>) {{\n{example}\nmir.return\n}}"
    (tmp_path / "seq.mlir").write_text(function)
    options = "--load", "seq.py", "--examples", "seq.mlir"
    lines = python(ROOT / "tools/reference.py", *options, cwd=tmp_path).stdout.splitlines()
    assert "| `unroll` | after `inline` | Unroll each loop. |" in lines
    assert "| `unroll` | `by-factor` | `int` | `2` | The number of copies. |" in lines
    assert [*filter(None, lines[lines.index("### seq.last") + 1 :])] == [
        "*No description.*",
        "```mlir",
        example,
        "```",
        "- Operands: `array`",
        "- Results: `result`",
        "- Effects: `MayFail`, `Reads(array)`",
    ]


def first_program(name):
    return re.search(r"```python\n(.*?)```", page(f"docs/{name}.md"), re.S)[1]


def test_the_first_program_on_dialects_runs(device, tmp_path):
    (script := tmp_path / "page.py").write_text(first_program("dialects"))
    before = registry.registrations()
    try:
        assert runpy.run_path(str(script))["x"][0] == 3
    finally:
        for registration in registry.registrations():
            if registration not in before:
                registration.remove()


def prose(path):
    return re.sub(r"(?ms)^ *```.*?^ *```", "", page(path))


@cache
def anchors(path):
    """Return the anchors that GitHub gives a page's headings. It numbers those that repeat."""
    headings = re.findall(r"(?m)^#+ (.*)", prose(path))
    titles = (re.sub(r"\]\(.*?\)", "", heading).lower() for heading in headings)
    counts = Counter(re.sub(r"[^\w -]", "", title).replace(" ", "-") for title in titles)
    return {f"{slug}-{n}" if n else slug for slug, count in counts.items() for n in range(count)}


def test_every_relative_link_resolves():
    broken = []
    for path in ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")):
        for link in re.findall(r"\]\(([^\s)]+)\)", re.sub(r"`[^`]*`", "", prose(path))):
            file, _, anchor = link.partition("#")
            target = path.parent / file if file else path
            if ":" not in file and not (
                target.exists() and (not anchor or anchor in anchors(target))
            ):
                broken.append(f"{path.name}: {link}")
    assert not broken, "\n".join(broken)


@pytest.mark.parametrize("module", [extend, analysis])
def test_every_name_for_extensions_is_documented(module):
    # The reference is generated, so it would list a trait that no page explains.
    text = "".join(page(path) for path in ROOT.glob("docs/*.md") if path.name != "reference.md")
    assert [n for n in module.__all__ if not re.search(rf"[`.]{n}\b|\b{n}\(", text)] == []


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
    for version, (command, output) in zip(versions, shown, strict=True):
        (tmp_path / "reverse.py").write_text(version)
        done = python("-m", "tenorite", *command.split(), cwd=tmp_path)
        assert done.stdout + done.stderr == output


@pytest.mark.parametrize(
    ("name", "value"), [("launching", 6), ("arrays", 9), ("streams", 64), ("tuning", 2)]
)
def test_a_pages_code_runs(device, tmp_path, name, value):
    script = tmp_path / "page.py"
    script.write_text("".join(re.findall(r"```python\n(.*?)```", page(f"docs/{name}.md"), re.S)))
    assert runpy.run_path(str(script))["a"][0].item() == value


@pytest.mark.parametrize("name", ["tensor_cores", "matmul", "ops"])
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
