"""Hints that several errors share."""

import difflib
from collections.abc import Iterable


def spelling_hint(name: str, candidates: Iterable[str]) -> str:
    """Return a hint with the closest spelling of a name, or an empty string if none is close."""
    close = difflib.get_close_matches(name, candidates, n=1)
    return f"did you mean '{close[0]}'?" if close else ""


def advice_on_arrays(name: str) -> str:
    """Return what to write instead of a NumPy function or method that works on whole arrays."""
    advice = {
        "sum min max amin amax any all": f"Python's own {name[-3:]}(...) takes a 1-D array",
        "prod": "math.prod(...) takes a 1-D array",
        "dot vdot inner matmul norm mean std var": "write it with sum(... for ... in ...)",
        "argmin argmax": f"write {name[3:]}(range(len(a)), key=lambda i: a[i])",
        "ravel flatten": "write .reshape(-1)",
        "transpose": "write .T",
        "fill": "write a[:] = value",
        "copy": "assign it to a[:] of an array from tn.local",
        "view": "to read a number's bits, use tn.bitcast",
        "imag": "only a complex array has one",
    }
    return next((text for names, text in advice.items() if name in names.split()), "")
