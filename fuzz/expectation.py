"""Runs each thread of a program in the oracle."""

import ast
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fuzz import inputs
from fuzz.oracle.program import Translation

Arrays = dict[str, NDArray[Any]]

_CHECKS = (ZeroDivisionError, IndexError, ValueError, AssertionError, UnboundLocalError)


class Expectation(NamedTuple):
    before: Arrays
    after: Arrays
    rows: dict[type[Exception] | None, list[int]]
    """The rows that raise each error, and under None those that finish."""


def expect(source: str, seed: int) -> Expectation:
    thread = Translation(source).kernel()
    definition = ast.parse(source).body[-1]
    assert isinstance(definition, ast.FunctionDef)
    before = {each.arg: inputs.array(seed, each.arg) for each in definition.args.args}
    after = {name: array.copy() for name, array in before.items()}
    rows: dict[type[Exception] | None, list[int]] = {}
    for row in range(inputs.ROWS):
        try:
            with np.errstate(all="ignore"):
                thread({name: array[row] for name, array in after.items()})
        except _CHECKS as error:
            rows.setdefault(type(error), []).append(row)
        else:
            rows.setdefault(None, []).append(row)
    return Expectation(before, after, rows)
