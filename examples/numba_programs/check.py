"""Runs the programs here, and compares each with NumPy. They know nothing of Tenorite.

tenorite run --numba examples/numba_programs/check.py [NAME ...]

Each has `run(size)`, `reference(size)`, and two sizes: `SMALL` for this, and `LARGE` for timing.
"""

import importlib
import sys
from pathlib import Path

import numpy as np

FOLDER = Path(__file__).parent
PATHS = {path.stem: path for path in FOLDER.rglob("*.py")}
NAMES = sorted(PATHS.keys() - {"check", "xoroshiro"})
sys.path.append(str(FOLDER / "monte_carlo"))


def assert_agree(results, expected):
    """Compare integers exactly, and floats to within rounding at the scale of the largest."""
    for result, wanted in zip(results, expected, strict=True):
        assert (result.dtype, result.shape) == (wanted.dtype, wanted.shape)
        if result.dtype.kind in "iu":
            np.testing.assert_array_equal(result, wanted)
        else:
            tolerance = 1e-5 if result.dtype == np.float32 else 1e-12
            assert abs(result - wanted).max() <= tolerance * abs(wanted).max()


if __name__ == "__main__":
    for name in sys.argv[1:] or NAMES:
        program = importlib.import_module(name)
        assert_agree(program.run(program.SMALL), program.reference(program.SMALL))
        print(f"{name} matches NumPy")
