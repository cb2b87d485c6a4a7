"""Finds and runs the toolkit's programs."""

import re
import shutil
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from tenorite import forks
from tenorite.errors import CompileError, DriverError
from tenorite.toolkit.remedies import how_to_get

REMEDIES = {
    "ptxas": "pip install nvidia-cuda-nvcc",
    "nvdisasm": "pip install nvidia-cuda-nvdisasm",
    "compute-sanitizer": "pip install nvidia-cuda-sanitizer-api",
    "cuda-gdb": "conda install -c conda-forge cuda-gdb, or install the CUDA toolkit",
}


def find(name: str) -> str | None:
    with suppress(ImportError, RuntimeError, ValueError):
        from cuda.pathfinder import find_nvidia_binary_utility

        if path := find_nvidia_binary_utility(name):
            return str(path)
    return shutil.which(name) or shutil.which(name, path=Path(sys.executable).parent)


def require(name: str) -> str:
    if path := find(name):
        return path
    raise DriverError(f"{name} was not found; {how_to_get(REMEDIES[name])}")


def _run(*command: str | Path) -> subprocess.CompletedProcess[str]:
    try:
        return forks.run(command)
    except OSError as error:
        raise DriverError(f"cannot run {command[0]}: {error.strerror}") from None


def version(path: str) -> str:
    done = _run(path, "--version")
    if done.returncode:
        raise DriverError(f"{path} does not run: {(done.stderr or done.stdout).strip()}")
    found = re.search(r"(?:\bV|Version |cuda-gdb )(\d+(?:\.\d+)+)", done.stdout)
    return found[1] if found else "of an unknown version"


class Report(NamedTuple):
    """What the assembler says of a kernel."""

    registers: int | None = None
    local: int | None = None
    spills: int | None = None


def read_report(log: str) -> Report:
    def numbers(pattern: str) -> list[int]:
        return [int(each) for each in re.findall(pattern, log, re.I)]

    stack = numbers(r"(\d+) bytes (?:stack frame|cumulative stack size)")
    spills = numbers(r"(\d+) bytes spill stores")
    return Report(
        max(numbers(r"used (\d+) registers"), default=None),
        max(stack, default=None),
        sum(spills) if spills else None,
    )


class Assembled(NamedTuple):
    cubin: bytes
    reports: dict[str, Report]
    """By kernel."""


def assemble(ptx: str, arch: str, for_linking: bool = False) -> Assembled:
    ptxas = require("ptxas")
    flags = ["-c"] * for_linking + ["-lineinfo"] * ("\t.loc\t" in ptx)
    with tempfile.TemporaryDirectory() as folder:
        source, result = Path(folder, "kernel.ptx"), Path(folder, "kernel.cubin")
        source.write_text(ptx, encoding="utf-8")
        done = _run(ptxas, "-v", f"-arch={arch}", *flags, "-o", result, source)
        if done.returncode:
            raise CompileError(f"ptxas failed:\n{done.stderr.replace(str(source), 'PTX').strip()}")
        cubin = result.read_bytes()
    _, *parts = re.split(r"Compiling entry function '([^']*)'", done.stdout + done.stderr)
    return Assembled(cubin, dict(zip(parts[::2], map(read_report, parts[1::2]), strict=True)))


def disassemble(cubin: bytes) -> str:
    nvdisasm = require("nvdisasm")
    with tempfile.TemporaryDirectory() as folder:
        (file := Path(folder, "kernel.cubin")).write_bytes(cubin)
        done = _run(nvdisasm, "-c", "-gi", file)
    if done.returncode:
        raise DriverError(f"{nvdisasm} failed: {done.stderr.strip()}")
    return done.stdout
