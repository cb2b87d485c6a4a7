"""Runs each thread of a program in the oracle, to find what the kernel must do."""

import ast
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fuzz import inputs
from fuzz.oracle.arithmetic import TooLarge, overflows
from fuzz.oracle.host import CHANGE
from fuzz.oracle.program import Translation

Arrays = dict[str, NDArray[Any]]

_KERNEL_ERRORS = ArithmeticError, IndexError, ValueError, AssertionError, UnboundLocalError


class Expectation(NamedTuple):
    """The arguments before and after a launch, and the outcome of each row's thread."""

    before: Arrays
    after: Arrays
    rows: dict[type[Exception] | None, list[int]]
    """The rows that raise each type of error. Those that finish are under None."""
    overflowing: set[int]
    """The rows in which an `int` leaves 64 bits, so that they may raise `OverflowError` instead."""


def host_states(source: str) -> tuple[bool, ...]:
    """Return `changed` for each launch. A program with host state runs again once that changes."""
    return (False, True) if CHANGE in source else (False,)


def expect(source: str, seed: int, changed: bool = False) -> Expectation:
    """Run the oracle. If `changed`, the launch comes after the host state has changed."""
    run_thread = Translation(source, changed).kernel()
    definition = ast.parse(source).body[-1]
    assert isinstance(definition, ast.FunctionDef)
    before = {
        parameter.arg: inputs.random_array(seed, parameter.arg)
        for parameter in definition.args.args
    }
    expectation = Expectation(
        before, {name: array.copy() for name, array in before.items()}, {}, set()
    )
    for row in range(inputs.ROWS):
        try:
            with np.errstate(all="ignore"):
                run_thread({name: array[row] for name, array in expectation.after.items()})
        except TooLarge:
            continue
        except _KERNEL_ERRORS as error:
            expectation.rows.setdefault(type(error), []).append(row)
        else:
            expectation.rows.setdefault(None, []).append(row)
        if overflows:
            expectation.overflowing.add(row)
    return expectation
