"""Runs a program in `tenorite.compat.numba` and in numba-cuda, and reports how the two differ.

A first run, with extra checks, finds the threads whose result numba leaves undefined. Those are
left out of the comparison.
"""

import dis
import re
import sys
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import pairwise
from random import Random
from types import CodeType
from typing import Any
from unittest import mock

import numpy as np

import tenorite as tn
from fuzz import inputs
from fuzz.compare import Disagreement, first_difference
from fuzz.expectation import Arrays
from fuzz.generator.statements import random_module
from fuzz.oracle import Unspecified, require
from tenorite.compat.numba.kernels import Dispatcher, NumbaOptions
from tenorite.compat.numba.rules import NumbaRules, numbers
from tenorite.frontend.core.emitter import Emitter
from tenorite.frontend.core.values import Value
from tenorite.types.core import I16, INT, Scalar, Static

_TYPES = {"i": "int", "u": "uint", "f": "float"}
_CUDA_NAMES = {"global_idx.x": "grid(1)", "local": "local.array", "popcount": "popc", "clz": "clz"}


# These predicates are compiled into the kernel, as the conditions of the extra checks.


def fits(x: Any, low: float, high: float) -> bool:
    return bool(low < tn.f64(x) < high or tn.f64(x) == low + 1)


def is_shift_count(count: Any) -> bool:
    return bool(0 <= count < 64)


def has_not_wrapped(result: Any, a: Any, b: Any, symbol: tn.Const[str]) -> bool:
    x, y = tn.f64(a), tn.f64(b)
    estimate = (
        x + y if symbol == "+" else x - y if symbol == "-" else x * y if symbol == "*" else x**y
    )
    return bool(abs(estimate - tn.f64(result)) < 2.0**62)


def has_remainder(a: Any, b: Any) -> bool:
    """Whether NVVM's inexact remainder is non-negative, as its optimiser assumes it is."""
    return not abs(a) - np.floor(abs(a) / abs(b)) * abs(b) < 0


def is_not_min_i16(x: Any) -> bool:
    return bool(x != -(2**15))


class _StrictRules(NumbaRules):
    """numba's rules, with a check wherever numba leaves the result undefined, and nowhere else."""

    zeroes_unassigned = False
    """If a variable is only ever assigned one integer literal, numba reads that and not zero."""

    def cast(self, e: Emitter, value: Value, to: Scalar) -> Value:
        if to.is_integer and (source := numbers.real_type_of(value)) and source.is_float:
            low, high = (Static(float(limit)) for limit in (to.limits[0] - 1, to.limits[1] + 1))
            e.check(e.call(fits, value, low, high), OverflowError, "")
        return super().cast(e, value, to)

    def binary(self, e: Emitter, symbol: str, a: Value, b: Value) -> Value | None:
        result = super().binary(e, symbol, a, b)
        # numba tells LLVM that these never overflow.
        if result and symbol in ("+", "-", "*", "**") and numbers.real_type_of(result) is INT:
            operands = (e.cast(operand, INT) for operand in (a, b))
            e.check(e.call(has_not_wrapped, result, *operands, Static(symbol)), OverflowError, "")
        return result

    def unary(self, e: Emitter, symbol: str, value: Value) -> Value | None:
        if symbol == "-":
            self._check_negation(e, value)
        return super().unary(e, symbol, value)

    def call(
        self, e: Emitter, function: object, args: Sequence[Value], kwargs: Mapping[str, Value]
    ) -> Value | None:
        if function is abs:
            self._check_negation(e, *args)
        return super().call(e, function, args, kwargs)

    def _check_negation(self, e: Emitter, value: Value) -> None:
        """Check that `value` is not the minimum `i16`, whose negation may have either sign.

        That is a ptxas bug, which `peepholes.widen_negations` works around in our own PTX.
        """
        if numbers.real_type_of(value := e.decay(value)) is I16:
            e.check(e.call(is_not_min_i16, value), OverflowError, "")

    def check_remainder(self, e: Emitter, a: Value, b: Value) -> None:
        e.check(e.call(has_remainder, e.materialise(a), e.materialise(b)), OverflowError, "")

    def shift_count(self, e: Emitter, count: Value) -> Value:
        e.check(e.call(is_shift_count, count), OverflowError, "")
        return count

    def check_divisor(self, e: Emitter, divisor: Value) -> None:
        """Check nothing: without `debug=True`, dividing by zero has a defined result."""


@dataclass(frozen=True)
class _StrictOptions(NumbaOptions):
    def language_hooks(self) -> Any:
        return _StrictRules(self.fma)


def port_to(package: str, source: str) -> str:
    """Rewrite a generated program to use the `cuda` and `types` modules of `package`."""
    text = source.replace("import tenorite as tn", f"from {package} import cuda, types")
    text = re.sub(r"@tn\.kernel.*\n", "", text)
    text = re.sub(r"^def helper", "@cuda.jit(device=True)\ndef helper", text, flags=re.M)
    text = re.sub(r"tn\.([iuf])(\d+)", lambda match: f"types.{_TYPES[match[1]]}{match[2]}", text)
    return re.sub(r"tn\.(global_idx\.x|\w+)", lambda match: f"cuda.{_CUDA_NAMES[match[1]]}", text)


def _load_program(package: str, source: str) -> Any:
    module = tn.from_source(port_to(package, source))
    sys.modules.pop(module.__name__, None)
    return module.program


@cache
def _cuda() -> Any:
    """Import numba-cuda, with fused multiply-add turned off."""
    vars(np).setdefault("row_stack", np.vstack)  # numba-cuda still uses it
    from numba import cuda
    from numba.cuda.cudadrv import nvvm

    # numba-cuda has no option for this, and each compiler fuses different products.
    original_init = nvvm.CompilationUnit.__init__
    nvvm.CompilationUnit.__init__ = lambda self, options: original_init(
        self, {**options, "fma": False}
    )
    return cuda


def compile_in_numba(source: str, arguments: Arrays) -> Any:
    """Return a function that launches the program, given a number of threads and the arrays.

    Raises `Unspecified` if numba refuses the program.
    """
    cuda = _cuda()
    # Link-time optimisation would fuse again. As a decorator, `jit` drops `lto=False`.
    kernel = cuda.jit(_load_program("numba", source), lto=False)
    try:
        kernel = kernel.specialize(*arguments.values())
    except Exception as error:
        raise Unspecified(f"numba refuses it: {error}") from None
    return lambda count, arrays: kernel[1, count](*arrays)


def _select_rows(arguments: Arrays, rows: list[int]) -> Arrays:
    """Copy `rows` of each array, repeated to the full shape so that the kernel compiles once."""
    return {name: array[np.resize(rows, inputs.ROWS)] for name, array in arguments.items()}


def defined_rows(source: str, arguments: Arrays) -> list[int]:
    """Return the rows whose threads do nothing that numba leaves undefined."""
    strict = Dispatcher(_load_program("tenorite.compat.numba", source), _StrictOptions(fma=False))
    rows = [*range(inputs.ROWS)]
    while rows:
        try:
            strict[1, len(rows)](*_select_rows(arguments, rows).values())
            break
        except tn.KernelError as error:
            del rows[error.thread[0]]
    return rows


def random_arguments(source: str, seed: int) -> Arrays:
    names = re.findall(r"\w+", source.partition("def program")[2].partition(")")[0])
    return {name: inputs.random_array(seed, name) for name in names}


def run_in_tenorite(source: str, count: int, arrays: Arrays) -> None:
    options = NumbaOptions(checks=False, fma=False)
    Dispatcher(_load_program("tenorite.compat.numba", source), options)[1, count](*arrays.values())


def _has_duplicated_return(code: CodeType) -> bool:
    """Whether CPython has copied a short `return` into several branches.

    Some versions do, and numba then infers a separate type for each copy.
    """
    positions = [
        instruction.positions
        for instruction, following in pairwise(dis.get_instructions(code))
        if following.opname == "RETURN_VALUE" and not instruction.opname.startswith("LOAD")
    ]
    inner = (constant for constant in code.co_consts if isinstance(constant, CodeType))
    return len(set(positions)) < len(positions) or any(map(_has_duplicated_return, inner))


def compare(source: str, seed: int, min_rows: int = 1) -> Disagreement | None:
    arguments = random_arguments(source, seed)
    with warnings.catch_warnings(action="ignore"):
        require(
            not _has_duplicated_return(compile(source, "", "exec")), "it depends on the bytecode"
        )
        launch_in_numba = compile_in_numba(source, arguments)
        try:
            rows = defined_rows(source, arguments)
            require(len(rows) >= min_rows, "too much of it is undefined")
            run_in_tenorite(source, len(rows), actual := _select_rows(arguments, rows))
        except tn.TenoriteError as error:
            # Where it inlines a closure, numba drops unused statements before it types them.
            with mock.patch("numba.cuda.core.inline_closurecall.dead_code_elimination"):
                compile_in_numba(source, arguments)
            return Disagreement(type(error).__name__, str(error))
        launch_in_numba(len(rows), (expected := _select_rows(arguments, rows)).values())
    expected_rows = {name: array[: len(rows)] for name, array in expected.items()}
    return first_difference(actual, expected_rows, arguments, rows)


def try_seed(seed: int) -> tuple[str, Disagreement | None]:
    """Compare the seed's first program that numba accepts and defines for a third of the rows."""
    random = Random(seed)
    while True:
        try:
            source = random_module(random, for_numba=True)
            return source, compare(source, seed, inputs.ROWS // 3)
        except Unspecified:
            continue
