"""Every example runs, and reports that its result matches NumPy's."""

import runpy

from toolchain import ROOT, each_example


@each_example
def test_example_matches_numpy(example, device, capsys):
    runpy.run_path(str(example), run_name="__main__")
    assert "NumPy" in capsys.readouterr().out.splitlines()[-1]


def test_the_steps_of_the_tutorial(hopper, capsys):
    runpy.run_path(str(ROOT / "examples" / "gemm" / "steps.py"), run_name="__main__")
    assert capsys.readouterr().out.count("matches NumPy") == 4
