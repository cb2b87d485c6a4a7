"""Every example runs, and reports that its result matches NumPy's."""

import runpy

import pytest
from toolchain import ROOT, each_example


@each_example
def test_example_matches_numpy(example, device, capsys):
    runpy.run_path(str(example), run_name="__main__")
    assert "NumPy" in capsys.readouterr().out.splitlines()[-1]


def test_the_steps_of_the_tutorial(hopper, capsys):
    runpy.run_path(str(ROOT / "examples" / "gemm" / "steps.py"), run_name="__main__")
    assert capsys.readouterr().out.count("matches NumPy") == 4


@pytest.mark.parametrize("name", ["register_tiled", "warp_specialised"])
def test_the_long_steps_of_the_tutorial(hopper, capsys, name):
    runpy.run_path(str(ROOT / "examples" / "gemm" / f"{name}.py"), run_name="__main__")
    assert f"{name} matches NumPy" in capsys.readouterr().out
