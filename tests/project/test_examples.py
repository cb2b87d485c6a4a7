import runpy
from pathlib import Path

import pytest

EXAMPLES = sorted((Path(__file__).parents[2] / "examples").glob("*.py"))


@pytest.mark.parametrize("path", EXAMPLES, ids=lambda path: path.stem)
def test_example_matches_numpy(path, device, capsys):
    runpy.run_path(str(path), run_name="__main__")
    assert "NumPy" in capsys.readouterr().out.splitlines()[-1]


def test_the_steps_of_the_tutorial(hopper, capsys):
    runpy.run_path(str(EXAMPLES[0].parent / "gemm" / "steps.py"), run_name="__main__")
    assert capsys.readouterr().out.count("matches NumPy") == 4
