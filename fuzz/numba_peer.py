"""Runs a program under numba's rules, here and in numba-cuda, and says how the two differ."""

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
_NAMES = {"global_idx.x": "grid(1)", "local": "local.array", "popcount": "popc", "clz": "clz"}


def fits(x: Any, low: float, high: float) -> bool:
    return bool(low < tn.f64(x) < high or tn.f64(x) == low + 1)


def is_count(count: Any) -> bool:
    return bool(0 <= count < 64)


def has_not_wrapped(result: Any, a: Any, b: Any, symbol: tn.Const[str]) -> bool:
    x, y = tn.f64(a), tn.f64(b)
    near = x + y if symbol == "+" else x - y if symbol == "-" else x * y if symbol == "*" else x**y
    return bool(abs(near - tn.f64(result)) < 2.0**62)


def has_remainder(a: Any, b: Any) -> bool:
    """Where NVVM's is so inexact as to be negative, its optimiser still assumes that it is not."""
    return not abs(a) - np.floor(abs(a) / abs(b)) * abs(b) < 0


def is_not_least(x: Any) -> bool:
    return bool(x != -(2**15))


class _Strict(NumbaRules):
    """Raises wherever numba leaves the result undefined, and nowhere else."""

    zeroes_unassigned = False
    """Where the only value that a variable is given is an integer literal, numba reads that."""

    def cast(self, e: Emitter, value: Value, to: Scalar) -> Value:
        if to.is_integer and (of := numbers.type_of(value)) and of.is_float:
            low, high = (Static(float(each)) for each in (to.limits[0] - 1, to.limits[1] + 1))
            e.check(e.call(fits, value, low, high), OverflowError, "")
        return super().cast(e, value, to)

    def binary(self, e: Emitter, symbol: str, a: Value, b: Value) -> Value | None:
        result = super().binary(e, symbol, a, b)
        # numba tells LLVM that these never overflow.
        if result and symbol in ("+", "-", "*", "**") and numbers.type_of(result) is INT:
            operands = (e.cast(each, INT) for each in (a, b))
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
        """ptxas gives numba either sign for it. See `workarounds.widen_negations`."""
        if numbers.type_of(value := e.decay(value)) is I16:
            e.check(e.call(is_not_least, value), OverflowError, "")

    def check_remainder(self, e: Emitter, a: Value, b: Value) -> None:
        e.check(e.call(has_remainder, e.materialise(a), e.materialise(b)), OverflowError, "")

    def shift_count(self, e: Emitter, count: Value) -> Value:
        e.check(e.call(is_count, count), OverflowError, "")
        return count

    def check_divisor(self, e: Emitter, divisor: Value) -> None:
        """Without `debug=True`, dividing by zero has a result."""


@dataclass(frozen=True)
class _StrictOptions(NumbaOptions):
    def language_hooks(self) -> Any:
        return _Strict(self.fma)


def spelled_for(package: str, source: str) -> str:
    text = source.replace("import tenorite as tn", f"from {package} import cuda, types")
    text = re.sub(r"@tn\.kernel.*\n", "", text)
    text = re.sub(r"^def helper", "@cuda.jit(device=True)\ndef helper", text, flags=re.M)
    text = re.sub(r"tn\.([iuf])(\d+)", lambda at: f"types.{_TYPES[at[1]]}{at[2]}", text)
    return re.sub(r"tn\.(global_idx\.x|\w+)", lambda at: f"cuda.{_NAMES[at[1]]}", text)


def _program(package: str, source: str) -> Any:
    module = tn.from_source(spelled_for(package, source))
    sys.modules.pop(module.__name__, None)
    return module.program


@cache
def _cuda() -> Any:
    vars(np).setdefault("row_stack", np.vstack)  # numba-cuda still uses it
    from numba import cuda
    from numba.cuda.cudadrv import nvvm

    # numba-cuda has no option for this, and where products fuse is each compiler's choice.
    start = nvvm.CompilationUnit.__init__
    nvvm.CompilationUnit.__init__ = lambda self, given: start(self, {**given, "fma": False})
    return cuda


def compile_in_numba(source: str, given: Arrays) -> Any:
    """A function that runs it on so many rows. It raises `Unspecified` if numba refuses it."""
    cuda = _cuda()
    # Its linker would fuse again. As a decorator, `jit` loses this option.
    kernel = cuda.jit(_program("numba", source), lto=False)
    try:
        kernel = kernel.specialize(*given.values())
    except Exception as error:
        raise Unspecified(f"numba refuses it: {error}") from None
    return lambda count, arrays: kernel[1, count](*arrays)


def _chosen(given: Arrays, rows: list[int]) -> Arrays:
    """The shapes stay the same, so that a kernel compiles once."""
    return {name: array[np.resize(rows, inputs.ROWS)] for name, array in given.items()}


def defined_rows(source: str, given: Arrays) -> list[int]:
    strict = Dispatcher(_program("tenorite.compat.numba", source), _StrictOptions(fma=False))
    rows = [*range(inputs.ROWS)]
    while rows:
        try:
            strict[1, len(rows)](*_chosen(given, rows).values())
            break
        except tn.KernelError as error:
            del rows[error.thread[0]]
    return rows


def arguments_of(source: str, seed: int) -> Arrays:
    names = re.findall(r"\w+", source.partition("def program")[2].partition(")")[0])
    return {name: inputs.array(seed, name) for name in names}


def run_here(source: str, count: int, arrays: Arrays) -> None:
    options = NumbaOptions(checks=False, fma=False)
    Dispatcher(_program("tenorite.compat.numba", source), options)[1, count](*arrays.values())


def _has_copied_result(code: CodeType) -> bool:
    """Some Pythons copy a short `return` into each branch, and numba types each copy apart."""
    last = [
        each.positions
        for each, after in pairwise(dis.get_instructions(code))
        if after.opname == "RETURN_VALUE" and not each.opname.startswith("LOAD")
    ]
    inner = (each for each in code.co_consts if isinstance(each, CodeType))
    return len(set(last)) < len(last) or any(map(_has_copied_result, inner))


def compare(source: str, seed: int, least_rows: int = 1) -> Disagreement | None:
    given = arguments_of(source, seed)
    with warnings.catch_warnings(action="ignore"):
        require(not _has_copied_result(compile(source, "", "exec")), "it depends on the bytecode")
        peer = compile_in_numba(source, given)
        try:
            rows = defined_rows(source, given)
            require(len(rows) >= least_rows, "too much of it is undefined")
            run_here(source, len(rows), actual := _chosen(given, rows))
        except tn.TenoriteError as error:
            # Where it inlines a closure, numba drops unused statements before it types them.
            with mock.patch("numba.cuda.core.inline_closurecall.dead_code_elimination"):
                compile_in_numba(source, given)
            return Disagreement(type(error).__name__, str(error))
        peer(len(rows), (expected := _chosen(given, rows)).values())
    done = {name: each[: len(rows)] for name, each in expected.items()}
    return first_difference(actual, done, given, rows)


def try_seed(seed: int) -> tuple[str, Disagreement | None]:
    """The seed's first program that numba takes, and that is defined for a third of the rows."""
    random = Random(seed)
    while True:
        try:
            source = random_module(random, for_numba=True)
            return source, compare(source, seed, inputs.ROWS // 3)
        except Unspecified:
            continue
