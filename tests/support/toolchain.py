"""What the tests that need no GPU share: the command line in this process, and outside tools."""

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
    """Run `tenorite` here. Where a user would see a traceback, this raises."""
    out, err = io.StringIO(), io.StringIO()
    with redirect_stdout(out), redirect_stderr(err):
        try:
            status = main([str(each) for each in arguments])
        except SystemExit as stop:
            status = stop.code
    return Outcome(status, out.getvalue(), err.getvalue())


def compiled(*arguments):
    status, out, err = cli("compile", *arguments)
    assert status == 0, err
    return out


def python(*arguments, input="", **environment):
    """Run a new Python that imports this tree."""
    done = subprocess.run(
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
    return Outcome(done.returncode, done.stdout, done.stderr)


def _needed(path, remedy):
    """A missing tool skips a test, except in CI, where a skip would go unseen."""
    if path is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(remedy)
    return path


def program(name):
    """One of the toolkit's that the `dev` extra installs."""
    return _needed(programs.find(name), f"no {name}: {programs.REMEDIES[name]}")


def chromium():
    return _needed(shutil.which("chromium"), "no chromium: install Debian's")


def nvrtc():
    """And all else in the `cpp` extra."""
    try:
        found = (
            libraries.load("nvrtc") and libraries.load("nvJitLink") and libraries.headers("cccl")
        )
    except DriverError:
        found = None
    _needed(found, f"no NVRTC: {libraries.REMEDY}")


def llc():
    return _needed(shutil.which("llc-22"), "no llc-22: install Debian's llvm-22")


def assemble(ptx, arch, folder, allowed=None, level=0):
    """Fail unless ptxas takes the PTX without a warning, but for those that hold `allowed`."""
    ptxas = program("ptxas")
    (source := folder / "kernel.ptx").write_text(ptx, encoding="utf-8")
    command = [ptxas, f"-arch={arch}", f"-O{level}", "-o", folder / "kernel.cubin", source]
    done = subprocess.run(command, capture_output=True, text=True)
    said = [line for line in done.stderr.splitlines() if not (allowed and allowed in line)]
    assert (done.returncode, said) == (0, [])
