"""`tenorite sanitize`, `debug` and `doctor`."""

import json
import re
import sys

import pytest
from toolchain import cli, python

from tenorite.cli import debugging
from tenorite.toolkit import libraries, programs

SCRIPT = """import sys
import numpy as np
import tenorite as tn

def put(a, i):
    a[i] = 1.0

@tn.kernel(checks=False)
def fill(a, shift):
    i = tn.global_idx.x
    put(a, i + shift)

a = tn.zeros(64, np.float32)
fill[1, 64](a, int(sys.argv[1]))
print("total", np.asarray(a).sum())
"""


@pytest.fixture
def script(tmp_path):
    (path := tmp_path / "my script.py").write_text(SCRIPT)
    return path


def tenorite(*arguments, **environment):
    status, out, err = python("-m", "tenorite", *arguments, **environment)
    return status, out + err


def on_the_gpu(tool):
    if not programs.find(tool):
        pytest.skip(f"no {tool}")


def test_sanitize_names_the_line_of_a_bad_write(device, script):
    if device == "gpu":
        on_the_gpu("compute-sanitizer")
    status, said = tenorite("sanitize", script, "--device", device, "1")
    assert status == 1, said
    assert ("Invalid __global__ write of size 4" if device == "gpu" else "IndexError") in said
    assert re.findall(r"my script\.py:(\d+)", said)[:2] == ["6", "11"], said
    status, said = tenorite("sanitize", script, "--device", device, "0")
    assert status == 0 and "total 64.0" in said, said


def test_sanitize_with_no_gpu_makes_every_check(script):
    script.write_text(SCRIPT.replace("a[i] = 1.0", "a[0] = i"))
    status, said = tenorite(
        "sanitize", script, "0", CUDA_VISIBLE_DEVICES="", TENORITE_SIM_SKIP="races"
    )
    assert status == 1 and "using the simulator" in said and "RaceError" in said


def test_debug_stops_at_a_python_line(gpu, script):
    on_the_gpu("cuda-gdb")
    _, said = tenorite("debug", script, "-b", "6", "--batch", "--ex", "bt", "--ex", "continue", "0")
    assert re.search(r"^6\s+a\[i\] = 1\.0", said, re.M), said
    assert re.search(r"^#0 .*script\.py:6 in put inlined from my script\.py:11", said, re.M), said


@pytest.fixture
def recorded(tmp_path, monkeypatch):
    """Stands in for the tools, and gives the arguments that they got."""
    (tool := tmp_path / "tool").write_text(
        f"#!{sys.executable}\nimport json, os, sys\n"
        "given = [os.environ['TENORITE_LINEINFO'], *sys.argv[1:]]\n"
        "with open(sys.argv[0] + '.json', 'w') as file: json.dump(given, file)\n"
        "sys.exit(7)"
    )
    tool.chmod(0o755)
    monkeypatch.setattr(programs, "find", lambda name: str(tool))
    monkeypatch.setattr(debugging, "_why_no_gpu", lambda: "")
    monkeypatch.delenv("TENORITE_DEVICE", raising=False)
    return lambda: json.loads(tool.with_suffix(".json").read_text())


def test_the_tools_get_line_tables_and_the_scripts_arguments(recorded, script):
    assert cli("sanitize", script, "--tool", "racecheck", "--", "--", "a b").status == 7
    assert recorded()[:3] == ["1", "--tool", "racecheck"]
    assert recorded()[-5:] == ["--device=gpu", str(script), "--", "--", "a b"]


def test_a_files_name_stays_a_name_in_the_debugger(recorded, script):
    odd = script.rename(script.with_name("it's\nshell ls.py"))
    assert cli("debug", odd, "-b", "6").status == 7
    assert f"break -source '{odd.parent}/it%27s%0Ashell ls.py' -line 6" in recorded()


@pytest.mark.parametrize(
    ("line", "status", "words"),
    [("six", 2, "LINE or FILE:LINE"), ("99", 1, "has no line 99"), ("no.py:1", 1, "cannot read")],
)
def test_a_bad_breakpoint(script, line, status, words):
    outcome = cli("debug", script, "-b", line)
    assert outcome.status == status and words in outcome.err


@pytest.mark.parametrize(
    ("command", "tool"), [("sanitize", "compute-sanitizer"), ("debug", "cuda-gdb")]
)
def test_a_missing_tool_is_named(command, tool, script, monkeypatch):
    monkeypatch.setattr(programs, "find", lambda name: None)
    status, _, err = cli(command, script, "--device", "gpu")
    assert status == 1 and f"{tool} was not found" in err and programs.REMEDIES[tool] in err


def rows(report):
    found = re.findall(r"^(ok|missing|broken) +(.{18}) (.*(?:\n {28}.*)*)", report, re.M)
    return {name.strip(): (verdict, details) for verdict, name, details in found}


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
    for name in (*programs.REMEDIES, "libdevice", "NVRTC", "nvJitLink", "CUB's headers"):
        assert report[name][0] == "missing" and " install " in report[name][1]


def test_doctor_works_when_the_compiler_does_not():
    broken = "import sys; sys.modules['xdsl'] = sys.modules['llvmlite'] = None"
    status, out, _ = python(
        "-c", f"{broken}; from tenorite.cli import main; exit(main())", "doctor"
    )
    assert status == 1 and rows(out)["xDSL"][0] == rows(out)["LLVM"][0] == "broken"
