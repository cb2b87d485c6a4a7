"""A kernel's source is found however its file was saved, and whatever happens to it later."""

import importlib.util
import linecache
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest
from toolchain import cli, compiled, python

import tenorite as tn

CLEAN = '''\
import tenorite as tn

def helper(x):
    """Déjà vu."""
    return x * 2 + \\
        1

@tn.kernel
def scale(a: tn.Array[tn.f32]):
    for index in range(len(a)):  # naïve
        a[index] = helper(a[index])
'''

SAVED = {
    "crlf": CLEAN.replace("\n", "\r\n").encode(),
    "cr": CLEAN.replace("\n", "\r").encode(),
    "bom": CLEAN.encode("utf-8-sig"),
    "bom-crlf": CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
    "tabs": CLEAN.replace("    ", "\t").encode(),
    "latin-1": f"# -*- coding: latin-1 -*-\n{CLEAN}".encode("latin-1"),
    "shebang-cp1252": f"#!/usr/bin/env python\n# coding=cp1252\n# €\n{CLEAN}".encode("cp1252"),
    "no-last-newline": CLEAN.rstrip().encode(),
    "page-breaks": CLEAN.replace("\n\n", "\n\f\n# \u2028 \x85\n").encode(),
    "names": CLEAN.replace("helper", "größe").replace("index", "番号").encode(),
    "ligature": CLEAN.replace("def helper", "def \ufb01t").replace("helper", "fit").encode(),
    "future": f"from __future__ import annotations\n{CLEAN}".encode(),
}


def load(path):
    spec = importlib.util.spec_from_file_location("loaded", path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


@pytest.fixture(scope="module")
def clean():
    return tn.compile(tn.from_source(CLEAN).scale).ptx


@pytest.fixture
def file(tmp_path):
    (path := tmp_path / "kernels.py").write_text(CLEAN, encoding="utf-8")
    return path


@pytest.mark.parametrize("form", SAVED)
def test_a_file_compiles_as_a_clean_one_does(form, file, clean):
    file.write_bytes(SAVED[form])
    assert compiled(file) == clean
    assert tn.compile(load(file).scale).ptx == clean


@pytest.mark.parametrize("form", SAVED)
def test_a_caret_stands_under_the_fault(form, file):
    file.write_bytes(SAVED[form].replace(b"x * 2", b"x * two"))
    _, line, caret, *_ = cli("compile", file).err.split("\n")
    assert line[caret.index("^") : len(caret)] == "two"


@pytest.mark.parametrize("name", ["données é/核.py", "my-kernels.v2.py", "numpy.py", "a:b.py", "k"])
def test_any_path_will_do(name, tmp_path, clean):
    (path := tmp_path / name).parent.mkdir(exist_ok=True)
    path.write_text(CLEAN, encoding="utf-8")
    assert compiled(path) == compiled(f"{path}:scale") == clean


def test_a_kernel_may_have_any_name(file):
    file.write_text(CLEAN.replace("scale", "échelle"), encoding="utf-8")
    assert ".entry _u00e9chelle(" in compiled(f"{file}:e\u0301chelle")


def test_from_source_takes_text_as_it_is_pasted(clean):
    indented = "".join(f"    {line}\r\n" for line in CLEAN.splitlines())
    assert tn.compile(tn.from_source(f"\ufeff{indented}").scale).ptx == clean


@pytest.mark.parametrize("edit", [CLEAN.replace("* 2", "* 30"), f"\n\n{CLEAN}", "def (", None])
def test_a_kernel_is_what_was_imported_whatever_befalls_its_file(edit, file, clean):
    kernel = load(file).scale
    if edit is None:
        file.unlink()
    else:
        file.write_text(edit, encoding="utf-8")
    linecache.clearcache()
    assert tn.compile(kernel).ptx == clean


def test_a_file_imported_anew_gives_the_new_kernel(file, clean):
    old = load(file).scale
    file.write_text(CLEAN.replace("* 2", "* 30"), encoding="utf-8")
    assert "0f41F00000" in tn.compile(load(file).scale).ptx
    assert tn.compile(old).ptx == clean


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("def f(x): return x * 2", "def f(x): return x * 30"),
        ("def f(x): return x * 2", "def f(x): return x *  2.0"),
        ("def f(x, y=0): return x", "def f(x): y = 0; return x"),
        ("def f(x):\n y: int = x\n return y", "def f(x):\n y: float = x + 1\n return y"),
    ],
)
def test_an_edited_helper_is_refused_and_not_misread(before, after, tmp_path):
    (path := tmp_path / "helpers.py").write_text(before)
    module = tn.from_source("def k(a): a[0] = f(a[0])")
    module.f = load(path).f
    path.write_text(after)
    with pytest.raises(tn.CompileError, match=r"source of f\(\) has changed"):
        tn.compile(module.k, [tn.Array[tn.i32]])


def test_a_module_in_a_zip_compiles(tmp_path, monkeypatch, clean):
    with zipfile.ZipFile(tmp_path / "app.zip", "w") as archive:
        archive.writestr("zipped.py", CLEAN)
    monkeypatch.syspath_prepend(tmp_path / "app.zip")
    kernel = importlib.import_module("zipped").scale
    del sys.modules["zipped"]
    assert tn.compile(kernel).ptx == clean


def test_code_from_exec_compiles_as_a_file_does(clean):
    exec(CLEAN, names := {})
    assert tn.compile(names["scale"]).ptx == clean


def test_code_from_dash_c_compiles_as_a_file_does(clean):
    assert python("-c", f"{CLEAN}\nprint(tn.compile(scale).ptx, end='')") == (0, clean, "")


def test_constant_lambdas_on_one_line_are_told_apart(sim):
    first, second, third = lambda: 1, lambda: 2, (lambda: lambda: 3)()

    @tn.kernel
    def store(out):
        out[0], out[1], out[2] = first(), second(), third()

    store[1, 1](out := np.zeros(3))
    assert out.tolist() == [1, 2, 3]


# The annotations of local variables, which bytecode does not have

HELPER = """\
import tenorite as tn

def f(x):
    y: tn.f64 = x
    return y

def make():
    @tn.kernel
    def k(a):
        y: tn.f64 = a[0]
        a[0] = y
    return k
"""
EDITS = {
    "same length": HELPER.replace("f64", "f16"),
    "removed": HELPER.replace(": tn.f64", ""),
}


def round_trip(kernel):
    kernel[1, 1](a := np.array([0.1]))
    return a[0]


def calling(f):
    module = tn.from_source("import tenorite as tn\n@tn.kernel\ndef k(a): a[0] = f(a[0])")
    module.f = f
    return module.k


@pytest.fixture(params=["spec", "import"])
def helpers(request, tmp_path, monkeypatch):
    (path := tmp_path / "edited_helpers.py").write_text(HELPER)
    monkeypatch.syspath_prepend(tmp_path)
    yield load(path) if request.param == "spec" else importlib.import_module(path.stem)
    sys.modules.pop(path.stem, None)


def test_local_annotations_in_a_file_that_was_just_written(sim, helpers):
    assert round_trip(calling(helpers.f)) == round_trip(helpers.make()) == 0.1


@pytest.mark.parametrize("edit", EDITS)
def test_an_edited_local_annotation_is_refused(sim, helpers, edit):
    Path(helpers.__file__).write_text(EDITS[edit])
    for kernel in (calling(helpers.f), helpers.make()):
        with pytest.raises(tn.CompileError, match="has changed since it was imported"):
            round_trip(kernel)


def test_a_declaration_that_was_blanked_out_is_refused(sim, tmp_path):
    text = "def f(x):\n    y: int\n    y = x\n    return y\n"
    (path := tmp_path / "helpers.py").write_text(text)
    f = load(path).f
    path.write_text(text.replace("y: int", ""))
    with pytest.raises(tn.CompileError, match="has changed since it was imported"):
        round_trip(calling(f))


def test_an_edit_elsewhere_in_the_file_does_no_harm(sim, tmp_path):
    (path := tmp_path / "helpers.py").write_text(text := "def f(x):\n    return x * 2\n")
    f = load(path).f
    path.write_text(f"{text}\nLATER = 1\n")
    assert round_trip(calling(f)) == 0.2


def test_a_reload_gives_new_functions_the_new_text_and_old_ones_never(sim, tmp_path, monkeypatch):
    (path := tmp_path / "reloaded_helpers.py").write_text(HELPER)
    monkeypatch.syspath_prepend(tmp_path)
    module = importlib.import_module(path.stem)
    old = module.f
    path.write_text(EDITS["same length"])
    importlib.reload(module)
    del sys.modules[path.stem]
    assert round_trip(calling(module.f)) == float(tn.f16(0.1))
    with pytest.raises(tn.CompileError, match="has changed since it was imported"):
        round_trip(calling(old))


@pytest.mark.parametrize("runner", [(), ("-m", "tenorite", "run")], ids=["python", "tenorite run"])
def test_a_script_that_is_edited_before_it_defines_its_kernel(tmp_path, runner):
    (path := tmp_path / "script.py").write_text(f"""{HELPER}
import pathlib, numpy as np
own = pathlib.Path(__file__)
own.write_text(own.read_text().replace("f64", "f16"))
make()[1, 1](np.ones(1))
""")
    status, _, err = python(*runner, path, TENORITE_DEVICE="sim")
    assert status == 1 and "the source of k() has changed" in err
