"""`tenorite doctor` reports what is installed, and how to get what is missing."""

import re
import sys

from toolchain import cli, python

from tenorite.toolkit import libraries, programs


def rows(report):
    matches = re.findall(r"^(ok|missing|broken) +(.{18}) (.*(?:\n {28}.*)*)", report, re.M)
    return {name.strip(): (verdict, details) for verdict, name, details in matches}


def test_doctor_reports_what_is_there(device):
    status, out, _ = cli("doctor")
    report = rows(out)
    assert status == 0 and {"llc", "libdevice", "ptxas", "driver"} <= report.keys()
    assert report["Python"][1].startswith("{}.{}".format(*sys.version_info))
    assert re.match(r"\d\d\.\d", report["LLVM"][1])
    assert device == "sim" or re.match(r"gpu:0 NVIDIA.*sm_\d+", report["GPUs"][1])


def test_doctor_has_a_remedy_for_each_thing_missing(monkeypatch):
    monkeypatch.setattr(programs, "find", lambda name: None)
    monkeypatch.setattr(libraries, "load", libraries.load.__wrapped__)
    monkeypatch.setattr(libraries, "headers", libraries.headers.__wrapped__)
    monkeypatch.setitem(sys.modules, "cuda.pathfinder", None)
    monkeypatch.setenv("PATH", "")
    status, out, _ = cli("doctor")
    report = rows(out)
    assert status == 0 and "llvm-22" in report["llc"][1]
    for name in (*programs.INSTALL_COMMANDS, "libdevice", "NVRTC", "nvJitLink", "CUB's headers"):
        assert report[name][0] == "missing" and " install " in report[name][1]


def test_doctor_works_when_the_compiler_does_not():
    broken = "import sys; sys.modules['xdsl'] = sys.modules['llvmlite'] = None"
    status, out, _ = python(
        "-c", f"{broken}; from tenorite.cli import main; exit(main())", "doctor"
    )
    assert status == 1 and rows(out)["xDSL"][0] == rows(out)["LLVM"][0] == "broken"
