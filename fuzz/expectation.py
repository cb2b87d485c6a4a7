"""Runs each thread of a program in the oracle."""

import ast
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fuzz import inputs
from fuzz.oracle.arithmetic import TooLarge, overflows
from fuzz.oracle.host import CHANGE
from fuzz.oracle.program import Translation

Arrays = dict[str, NDArray[Any]]

_CHECKS = ArithmeticError, IndexError, ValueError, AssertionError, UnboundLocalError


class Expectation(NamedTuple):
    before: Arrays
    after: Arrays
    rows: dict[type[Exception] | None, list[int]]
    """The rows that raise each error, and under None those that finish."""
    overflowing: set[int]
    """The rows in which an `int` leaves 64 bits, so that they may raise `OverflowError` instead."""


def launches(source: str) -> int:
    """A program with host state is launched again after that has changed."""
    return 1 + (CHANGE in source)


def expect(source: str, seed: int, changed: bool = False) -> Expectation:
    """With `changed`, it is for a launch after the program's host state has changed."""
    thread = Translation(source, changed).kernel()
    definition = ast.parse(source).body[-1]
    assert isinstance(definition, ast.FunctionDef)
    before = {each.arg: inputs.array(seed, each.arg) for each in definition.args.args}
    found = Expectation(before, {name: array.copy() for name, array in before.items()}, {}, set())
    for row in range(inputs.ROWS):
        try:
            with np.errstate(all="ignore"):
                thread({name: array[row] for name, array in found.after.items()})
        except TooLarge:
            continue
        except _CHECKS as error:
            found.rows.setdefault(type(error), []).append(row)
        else:
            found.rows.setdefault(None, []).append(row)
        if overflows:
            found.overflowing.add(row)
    return found
