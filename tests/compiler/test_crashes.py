"""A crash in the compiler is reported as Tenorite's bug, with a file that reproduces it."""

import importlib
import re
import shlex
import sys
import tempfile

import numpy as np
import pytest
from toolchain import ROOT, cli, compiled

import tenorite as tn
from tenorite.compiler import reproducer
from tenorite.frontend.module_builder import ModuleBuilder
from tenorite.passes.narrow import Narrow
from tenorite.simulator.launch import SimulatedKernel


@pytest.fixture(autouse=True)
def expected(reproducers, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.setenv("TENORITE_CACHE_MB", "0")
    yield
    reproducers.clear()


def fault(*arguments):
    raise KeyError("planted")


def scaled(factor):
    def kernel(a, n):
        a[0] = factor * n

    return kernel


def command_in(message):
    assert "this is a bug in Tenorite" in message and "Traceback" not in message
    return shlex.split(re.search(r"^    tenorite (.*)", message, re.M)[1])


def check_reproduces(message, monkeypatch, suffix):
    command = command_in(message)
    assert command[1].endswith(suffix)
    status, _, err = cli(*command)
    assert status == 1 and err.splitlines()[0] in f"CompilerCrash: {message}"
    with monkeypatch.context() as patch:
        for owner, name, original in ORIGINALS:
            patch.setattr(owner, name, original)
        assert cli(*command).status == 0


CRASH_SITES = [(Narrow, "apply"), (ModuleBuilder, "add_kernel"), (SimulatedKernel, "__init__")]
ORIGINALS = [(owner, name, getattr(owner, name)) for owner, name in CRASH_SITES]


@pytest.mark.parametrize(("site", "suffix"), [(CRASH_SITES[0], ".mlir"), (CRASH_SITES[1], ".py")])
def test_a_crash_in_compile(site, suffix, monkeypatch):
    monkeypatch.setattr(*site, fault)
    with pytest.raises(tn.CompileError, match="crashed with KeyError: 'planted'") as caught:
        tn.compile(scaled(3), (np.zeros(4), 2), arch="sm_90")
    assert isinstance(caught.value.__cause__, KeyError)
    assert command_in(str(caught.value))[2:] == ["--arch", "sm_90"]
    check_reproduces(str(caught.value), monkeypatch, suffix)


def test_a_crash_in_a_launch(device, monkeypatch):
    monkeypatch.setattr(*CRASH_SITES[2 if device == "sim" else 0], fault)
    with pytest.raises(tn.CompileError) as caught:
        tn.kernel(scaled(3))[1, 1](np.zeros(4), 2)
    check_reproduces(str(caught.value), monkeypatch, ".py" if device == "sim" else ".mlir")


@pytest.mark.parametrize("command", ["compile", "pipeline", "opt"])
def test_a_crash_in_a_command(command, monkeypatch, tmp_path):
    (file := tmp_path / "k.mlir").write_text(compiled(ROOT / "examples/relu.py", "--emit", "opt"))
    monkeypatch.setattr(Narrow, "apply", fault)
    arguments = [file, "-p", "narrow"] if command == "opt" else [ROOT / "examples/relu.py"]
    status, _, err = cli(command, *arguments)
    file.unlink()
    assert status == 1
    assert "raise KeyError" in next(tmp_path.glob("tenorite_crash_*")).read_text()
    check_reproduces(err, monkeypatch, ".mlir")


def test_invalid_ir_from_our_own_pass_is_a_crash(monkeypatch):
    def drop(self, ctx, module):
        next(op for op in module.walk() if op.name == "mir.return").detach()

    monkeypatch.setattr(Narrow, "apply", drop)
    _, _, err = cli("compile", ROOT / "examples/relu.py")
    assert "the opt stage made invalid IR" in err
    check_reproduces(err, monkeypatch, ".mlir")


def test_a_reproducer_needs_none_of_the_users_files(sim, monkeypatch, tmp_path):
    (file := tmp_path / "own_library.py").write_text("def one(): return 1\ndef k(a): a[0] = one()")
    monkeypatch.syspath_prepend(tmp_path)
    kernel = tn.kernel(importlib.import_module("own_library").k)
    monkeypatch.setattr(*CRASH_SITES[2], fault)
    with pytest.raises(tn.CompileError) as caught:
        kernel[1, 1](np.zeros(1))
    file.unlink()
    del sys.modules["own_library"]
    check_reproduces(str(caught.value), monkeypatch, ".py")


def test_a_crash_with_nowhere_to_write(monkeypatch, tmp_path):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "absent"))
    with pytest.raises(tn.CompileError, match=r"(?s)planted.*no file could be written"):
        with reproducer.reporting_crashes(lambda: reproducer.Reproducer("", ".mlir", ["opt"])):
            fault()
