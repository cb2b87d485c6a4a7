"""Helpers that run the command line, a new Python, and external tools such as ptxas."""

import io
import os
import shutil
import subprocess
import sys
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path
from typing import NamedTuple

import pytest

from tenorite.cli import main
from tenorite.errors import DriverError
from tenorite.toolkit import libraries, programs

ROOT = Path(__file__).parents[2]
EXAMPLES = sorted((ROOT / "examples").glob("*.py"))
STORED = ROOT / "tests" / "stored"
IR_STAGES = ("mir", "mem2reg", "opt", "llvm")

each_example = pytest.mark.parametrize("example", EXAMPLES, ids=lambda path: path.stem)


class Outcome(NamedTuple):
    status: int
    out: str
    err: str


def cli(*arguments):
    """Run the `tenorite` command in this process. Where a user would see a traceback, raise."""
    out, err = io.StringIO(), io.StringIO()
    with redirect_stdout(out), redirect_stderr(err):
        try:
            status = main([str(argument) for argument in arguments])
        except SystemExit as stop:
            status = stop.code
    return Outcome(status, out.getvalue(), err.getvalue())


def compiled(*arguments):
    """Run `tenorite compile`, which must succeed, and return what it prints."""
    status, out, err = cli("compile", *arguments)
    assert status == 0, err
    return out


def python(*arguments, input="", **environment):
    """Run a new Python process that imports this source tree."""
    process = subprocess.run(
        [sys.executable, *map(str, arguments)],
        input=input,
        env={
            **os.environ,
            "PYTHONPATH": os.pathsep.join([str(ROOT), *sys.path[1:]]),
            **environment,
        },
        capture_output=True,
        encoding="utf-8",
    )
    return Outcome(process.returncode, process.stdout, process.stderr)


def _require_tool(path, remedy):
    """Return `path`, or skip the test if it is None. In CI, where skips go unseen, fail instead."""
    if path is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(remedy)
    return path


def program(name):
    """Return the path of a CUDA toolkit program that the `dev` extra installs."""
    return _require_tool(programs.find(name), f"no {name}: {programs.INSTALL_COMMANDS[name]}")


def chromium():
    return _require_tool(shutil.which("chromium"), "no chromium: install Debian's")


def nvrtc():
    """Skip the test unless NVRTC and the rest of the `cpp` extra are installed."""
    try:
        headers = (
            libraries.load("nvrtc") and libraries.load("nvJitLink") and libraries.headers("cccl")
        )
    except DriverError:
        headers = None
    _require_tool(headers, f"no NVRTC: {libraries.INSTALL_COMMAND}")


def llc():
    return _require_tool(shutil.which("llc-22"), "no llc-22: install Debian's llvm-22")


def assemble(ptx, arch, folder, allowed=None, level=0):
    """Assert that ptxas accepts the PTX, with no warnings except those that contain `allowed`."""
    ptxas = program("ptxas")
    (source := folder / "kernel.ptx").write_text(ptx, encoding="utf-8")
    command = [ptxas, f"-arch={arch}", f"-O{level}", "-o", folder / "kernel.cubin", source]
    process = subprocess.run(command, capture_output=True, text=True)
    warnings = [line for line in process.stderr.splitlines() if not (allowed and allowed in line)]
    assert (process.returncode, warnings) == (0, [])
