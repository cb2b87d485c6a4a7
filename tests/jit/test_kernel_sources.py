"""Where the source of a kernel comes from, and compiling one from its annotations."""

import os
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from launching import copy, saxpy

import tenorite as tn


def test_annotations_serve_when_there_are_no_arguments():
    ptx = tn.compile(saxpy, arch="sm_90").ptx
    assert ".target sm_90" in ptx
    assert ".entry saxpy" in ptx


def test_compiling_needs_a_type_for_every_parameter():
    with pytest.raises(tn.TenoriteError, match="source"):
        tn.compile(copy)


SOURCE = """\
import tenorite as tn

@tn.kernel
def answer(out: tn.Array[tn.i32]):
    out[0] = 123456
"""


def test_from_source_keeps_texts_apart(device):
    modules = [tn.from_source(SOURCE), tn.from_source(SOURCE.replace("123456", "7"))]
    for module, expected in zip(modules, (123456, 7), strict=True):
        out = np.zeros(1, tn.i32)
        module.answer[1, 1](out)
        assert out[0] == expected


def test_names_outside_ascii(device):
    text = SOURCE.replace("answer", "größe").replace("out", "結果").replace("    ", "\t")
    out = np.zeros(1, tn.i32)
    tn.from_source(text).größe[1, 1](out)
    assert out[0] == 123456


def test_a_kernel_from_exec():
    exec(SOURCE, scope := {})
    assert "123456" in tn.compile(scope["answer"]).ptx


def test_a_file_edited_after_import(tmp_path):
    (path := tmp_path / "edited.py").write_text(SOURCE)
    kernel = runpy.run_path(str(path))["answer"]
    path.write_text(SOURCE.replace("123456", "654321"))
    assert "123456" in tn.compile(kernel).ptx


def python(folder, *arguments):
    """Run a new interpreter, with a cache of its own in `folder`."""
    root = Path(tn.__file__).parent.parent
    path = os.pathsep.join([str(root), *filter(None, [os.environ.get("PYTHONPATH")])])
    settings = {"PYTHONPATH": path, "TENORITE_CACHE_DIR": str(folder / "cache")}
    command = [sys.executable, "-B", *arguments]
    return subprocess.run(
        command, cwd=folder, env=os.environ | settings, capture_output=True, text=True
    )


def test_a_kernel_from_the_command_line(tmp_path):
    result = python(tmp_path, "-c", SOURCE + "print(tn.compile(answer).ptx)")
    assert "123456" in result.stdout, result.stderr


def test_edits_between_runs_take_effect(tmp_path):
    script = SOURCE.replace("123456", "library.helper() + OFFSET") + "print(tn.compile(answer).ptx)"
    for base, offset in ((111000, 111), (222000, 111), (222000, 333)):
        (tmp_path / "library.py").write_text(f"def helper():\n    return {base}\n")
        (tmp_path / "main.py").write_text(f"import library\nOFFSET = {offset}\n{script}\n")
        result = python(tmp_path, "main.py")
        assert str(base + offset) in result.stdout, result.stderr
