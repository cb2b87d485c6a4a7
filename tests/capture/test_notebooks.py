"""Code that has no file: notebook cells, `exec`, `python -c` and `tn.from_source`."""

import sys
import textwrap

import numpy as np
import pytest
from harness import assert_same
from toolchain import python

import tenorite as tn

IMPORTS = """\
from dataclasses import dataclass
from enum import Enum
from typing import NamedTuple
import numpy as np
import tenorite as tn
"""

CLASSES = """\
class Sign(Enum):
    PLUS = 1
    MINUS = -1

class Term(NamedTuple):
    weight: tn.u8
    sign: Sign

@dataclass
class Total:
    value: float = 0.0

    def add(self, term: Term, x: float) -> None:
        self.value += term.sign.value * int(term.weight) * x
"""

KERNEL = """\
@tn.kernel
def run(f, a: tn.Array[tn.f64]):
    i, total = tn.thread_idx.x, Total()
    total.add(Term(3, Sign.MINUS), f(a[i]))
    a[i] = helper(total.value)
"""

HELPER = "def helper(x):\n    return x + 100\n"
LAUNCH = "a = np.arange(3.0)\nrun[1, 3](lambda x: x * 2, a)\n"
SCRIPT = "\n".join([IMPORTS, CLASSES, HELPER, KERNEL, LAUNCH])
EXPECTED = [100, 94, 88]


@pytest.fixture
def cell(tmp_path, monkeypatch):
    """Return a function that runs a cell in a new IPython shell, and returns its variables."""
    shells = pytest.importorskip("IPython.core.interactiveshell")
    from traitlets.config import Config

    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    monkeypatch.setitem(sys.modules, "__main__", sys.modules["__main__"])  # a shell replaces it
    shell = shells.InteractiveShell.instance(config=Config(HistoryManager={"enabled": False}))

    def run(text):
        shell.run_cell(text, store_history=True).raise_error()
        return shell.user_ns

    yield run
    shell.cleanup()
    shells.InteractiveShell.clear_instance()


def test_everything_in_one_cell(device, cell):
    assert_same(cell(SCRIPT)["a"], EXPECTED)


def test_a_cell_for_each_part_and_cells_run_again(device, cell):
    for text in (IMPORTS, KERNEL, HELPER, CLASSES):
        cell(text)
    assert_same(cell(LAUNCH)["a"], EXPECTED)
    cell(HELPER.replace("100", "200"))
    assert_same(cell(LAUNCH)["a"], [200, 194, 188])
    cell(CLASSES.replace("+=", "-="))
    assert_same(cell(LAUNCH)["a"], [200, 206, 212])
    assert_same(cell(LAUNCH.replace("* 2", "* 5"))["a"], [200, 215, 230])
    cell("old = run\n" + KERNEL.replace("Term(3", "Term(1"))
    assert_same(cell(LAUNCH)["a"], [200, 202, 204])
    assert_same(cell(LAUNCH.replace("run", "old"))["a"], [200, 206, 212])


def test_cells_with_magics_indentation_and_await(device, cell):
    cell(f"%colors nocolor\n{IMPORTS}\n{CLASSES}\nimport asyncio")
    cell("\n\n" + textwrap.indent(HELPER, "    "))
    cell(f"await asyncio.sleep(0)\n{KERNEL}")
    assert_same(cell(f"%who_ls\n{LAUNCH}")["a"], EXPECTED)


def test_errors_show_the_line_of_the_cell(device, cell):
    cell(SCRIPT)
    cell("def helper(x):\n    y = x\n    return y + missing\n")
    with pytest.raises(tn.CompileError, match=r"return y \+ missing") as caught:
        cell(LAUNCH)
    assert caught.value.location.line == 3
    cell(HELPER)
    with pytest.raises(IndexError, match=r"f\(a\[i\]\)") as caught:
        cell(LAUNCH.replace("[1, 3]", "[1, 4]"))
    assert "f(a[i])" in SCRIPT.splitlines()[caught.value.location.line - 1]


def test_a_script_from_exec_runs(device):
    exec(SCRIPT, names := {"__name__": __name__})
    assert_same(names["a"], EXPECTED)


def test_a_lambda_from_eval_runs(device):
    module, a = tn.from_source(SCRIPT), np.arange(3.0)
    module.run[1, 3](eval("lambda x: x * 5"), a)
    assert_same(a, [100, 85, 70])


@pytest.mark.parametrize(
    ("how", "has_source"), [("-c", True), ("-", False), ("-i", sys.version_info >= (3, 13))]
)
def test_a_script_with_no_file_runs_only_if_python_keeps_its_text(how, has_source):
    text = SCRIPT.replace("\n\n    def", "\n    def") + "print(a.sum())\n"
    arguments, typed = ((how, text), "") if how == "-c" else ((how,), text)
    _, out, err = python(*arguments, input=typed, TENORITE_DEVICE="sim")
    assert (str(float(sum(EXPECTED))) in out) == has_source
    assert ("CompileError" in err and "tn.from_source" in err) != has_source


@pytest.mark.parametrize(
    "header", ["", "from __future__ import annotations\n"], ids=["plain", "future"]
)
def test_from_source_with_classes(device, header):
    wide = SCRIPT.replace("Term(3,", "Term(i + 256,")
    assert_same(tn.from_source(header + SCRIPT).a, EXPECTED)
    assert_same(tn.from_source(header + wide).a, [100, 98, 92])
