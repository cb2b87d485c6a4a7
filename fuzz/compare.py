"""Runs a program in the oracle and on the current device, and reports how the two differ."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

import tenorite as tn
from fuzz import inputs
from fuzz.expectation import Arrays, Expectation, expect, host_states
from fuzz.oracle.host import CHANGE


@dataclass(frozen=True)
class Disagreement:
    symptom: str
    """The class of failure, such as "wrong value". A shrunk program must show the same one."""
    detail: str
    thread_inputs: dict[str, list[Any]] = field(default_factory=dict)
    """The input rows of the thread that went wrong."""


def compare(source: str, seed: int) -> Disagreement | None:
    """Return the first disagreement on the inputs that `seed` chooses, if there is one.

    Raises `Unspecified` if the oracle has no answer for the program.
    """
    expectations = [expect(source, seed, changed) for changed in host_states(source)]
    module = tn.from_source(source)
    sys.modules.pop(module.__name__, None)  # or a long run would keep them all
    for expectation in expectations:
        if expectation is not expectations[0]:
            getattr(module, CHANGE)()
        if disagreement := _compare_rows(module.program, expectation):
            return disagreement
    return None


def _compare_rows(kernel: Any, expectation: Expectation) -> Disagreement | None:
    arguments, expected, overflowing = (
        expectation.before,
        expectation.after,
        expectation.overflowing,
    )
    # A launch reports one failure, so rows that may raise are launched apart from the others.
    for error_type, rows in expectation.rows.items():
        exact_rows = [row for row in rows if row not in overflowing]
        groups = (
            [[row] for row in exact_rows[:2]] if error_type else [exact_rows] * bool(exact_rows)
        )
        for group in (*groups, *([row] for row in rows if row in overflowing)):
            disagreement = _launch(
                kernel, group, arguments, error_type or expected, group[0] in overflowing
            )
            if disagreement:
                return disagreement
    return None


def _launch(
    kernel: Any,
    rows: Sequence[int],
    arguments: Arrays,
    expected: Arrays | type[Exception],
    may_overflow: bool,
) -> Disagreement | None:
    """Launch one thread for each of `rows`. `expected` is the results, or the error to raise."""
    # The shapes stay the same, so that the kernel compiles once.
    order = np.resize(rows, inputs.ROWS)
    actual = {name: array[order] for name, array in arguments.items()}
    try:
        kernel[1, len(rows)](*actual.values())
        tn.synchronize()
    except tn.KernelError as error:
        if may_overflow and isinstance(error, OverflowError):
            return None
        if not isinstance(expected, dict) and isinstance(error, expected):
            return None
        description = "no error" if isinstance(expected, dict) else expected.__name__
        detail = f"expected {description}, but got:\n{error}"
        return Disagreement("wrong error", detail, _thread_inputs(arguments, rows[error.thread[0]]))
    except Exception as error:  # a refusal or a crash is a finding too
        return Disagreement(type(error).__name__, str(error))
    if not isinstance(expected, dict):
        return Disagreement(
            "missing error", f"expected {expected.__name__}", _thread_inputs(arguments, rows[0])
        )
    return first_difference(
        actual, {name: array[rows] for name, array in expected.items()}, arguments, rows
    )


def _thread_inputs(arguments: Arrays, row: int) -> dict[str, list[Any]]:
    return {
        name: array[row].tolist() for name, array in arguments.items() if name.startswith("in_")
    }


def first_difference(
    actual: Arrays, expected: Arrays, arguments: Arrays, rows: Sequence[int]
) -> Disagreement | None:
    """Compare the arrays bit for bit.

    Row `k` of `actual` and of `expected` holds the results for row `rows[k]` of `arguments`.
    """
    for name, array in actual.items():
        actual_rows, expected_rows = array[: len(rows)], expected[name]
        bits_dtype = f"u{array.itemsize}"
        # The sign and payload of a NaN differ between processors.
        wrong = (actual_rows.view(bits_dtype) != expected_rows.view(bits_dtype)) & (
            (actual_rows == actual_rows) | (expected_rows == expected_rows)
        )
        for k, column in np.argwhere(wrong):
            got, want = actual_rows[k, column], expected_rows[k, column]
            detail = f"{name}[row, {column}] is {got!s}, not {want!s}"
            return Disagreement("wrong value", detail, _thread_inputs(arguments, rows[k]))
    return None
