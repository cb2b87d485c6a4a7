"""Runs a program in the oracle and on the current device, and says how the two differ."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

import tenorite as tn
from fuzz import inputs
from fuzz.expectation import Arrays, Expectation, expect, launches
from fuzz.oracle.host import CHANGE


@dataclass(frozen=True)
class Disagreement:
    symptom: str
    """What a shrunk program must still show."""
    detail: str
    given: dict[str, list[Any]] = field(default_factory=dict)
    """The input rows of the thread that went wrong."""


def compare(source: str, seed: int) -> Disagreement | None:
    """`seed` chooses the inputs. It raises `Unspecified` if the oracle has no answer."""
    expectations = [expect(source, seed, changed) for changed in (False, True)[: launches(source)]]
    module = tn.from_source(source)
    sys.modules.pop(module.__name__, None)  # or a long run would keep them all
    for expectation in expectations:
        if expectation is not expectations[0]:
            getattr(module, CHANGE)()
        if found := _compare_rows(module.program, expectation):
            return found
    return None


def _compare_rows(kernel: Any, expectation: Expectation) -> Disagreement | None:
    given, expected, outcomes, overflowing = expectation
    # A launch reports one failure, so rows that may raise are launched apart from the others.
    for error_kind, rows in outcomes.items():
        certain = [row for row in rows if row not in overflowing]
        groups = [[row] for row in certain[:2]] if error_kind else [certain] * bool(certain)
        for group in (*groups, *([row] for row in rows if row in overflowing)):
            found = _launch(kernel, group, given, error_kind or expected, group[0] in overflowing)
            if found:
                return found
    return None


def _launch(
    kernel: Any,
    rows: Sequence[int],
    given: Arrays,
    expected: Arrays | type[Exception],
    may_overflow: bool,
) -> Disagreement | None:
    # The shapes stay the same, so that the kernel compiles once.
    order = np.resize(rows, inputs.ROWS)
    actual = {name: array[order] for name, array in given.items()}
    try:
        kernel[1, len(rows)](*actual.values())
        tn.synchronize()
    except tn.KernelError as error:
        if may_overflow and isinstance(error, OverflowError):
            return None
        if not isinstance(expected, dict) and isinstance(error, expected):
            return None
        wanted = "no error" if isinstance(expected, dict) else expected.__name__
        detail = f"expected {wanted}, but got:\n{error}"
        return Disagreement("wrong error", detail, _inputs_of(given, rows[error.thread[0]]))
    except Exception as error:  # a refusal or a crash is a finding too
        return Disagreement(type(error).__name__, str(error))
    if not isinstance(expected, dict):
        return Disagreement(
            "missing error", f"expected {expected.__name__}", _inputs_of(given, rows[0])
        )
    return first_difference(
        actual, {name: each[rows] for name, each in expected.items()}, given, rows
    )


def _inputs_of(given: Arrays, row: int) -> dict[str, list[Any]]:
    return {name: each[row].tolist() for name, each in given.items() if name.startswith("in_")}


def first_difference(
    actual: Arrays, expected: Arrays, given: Arrays, rows: Sequence[int]
) -> Disagreement | None:
    """The first two start with the results of those rows of `given`."""
    for name, array in actual.items():
        got, want = array[: len(rows)], expected[name]
        bits = f"u{array.itemsize}"
        # The sign and payload of a NaN differ between processors.
        wrong = (got.view(bits) != want.view(bits)) & ((got == got) | (want == want))
        for k, column in np.argwhere(wrong):
            detail = f"{name}[row, {column}] is {got[k, column]!s}, not {want[k, column]!s}"
            return Disagreement("wrong value", detail, _inputs_of(given, rows[k]))
    return None
