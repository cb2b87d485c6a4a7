"""Random hashes, generators and recurrences on `int`, with values near 2^63 and past it.

CPython runs the same text, and a kernel must give its answer. In half of the programs every value
passes through a mask before it has an effect, and those must never raise. The others may raise
`OverflowError`, but only if an `int` does leave 64 bits.
"""

import ast
import random
import sys
from types import SimpleNamespace
from typing import Any

import numpy as np

import tenorite as tn
from fuzz import inputs
from fuzz.compare import Disagreement

TRIALS, RESULTS = 24, 6

_VARIABLES = "x", "y", "z"
_FACTORS = 2, 3, 31, -7, 65537, 2654435761, 0x5DEECE66D, 6364136223846793005, -(2**62)
_UNSIGNED = 0x9E3779B97F4A7C15, 0xCBF29CE484222325, 2**63
_MASKED = "# Only low bits are used."

_HEADER = """\
from dataclasses import dataclass
import tenorite as tn

@dataclass
class State:
    word: int

def mix(p: int, q: int) -> int:
    return p * 33 ^ q

@tn.kernel
def program(given, size: int, out):
    x, y, z = int(given[0]), int(given[1]), int(given[2])
    state, k = State(x), 0
"""


class _Writer:
    """Writes the program of one seed. Those of even seeds use only the low bits of values."""

    def __init__(self, seed: int) -> None:
        self._random = random.Random(f"integers {seed}")
        self._choose = self._random.choice
        self._is_masked, self._has_unsigned = seed % 2 == 0, self._random.random() < 0.4

    def program(self) -> str:
        body = [line for _ in range(self._random.randint(2, 5)) for line in self._statement(2)]
        body += (
            f"out[{index}] = {self._exact(self._choose([0, 0, 1]))}" for index in range(RESULTS)
        )
        lines = [_MASKED] * self._is_masked + body
        return _HEADER + "".join(f"    {line}\n" for line in lines)

    def _statement(self, depth: int) -> list[str]:
        kind = self._choose(["assign"] * 4 + ["field", "swap"] + ["for", "for", "if"] * bool(depth))
        if kind == "assign":
            value = self._choose([self._wide, self._wide, self._exact])(2)
            return [f"{self._choose(_VARIABLES)} {self._choose(['', '', '+', '^', '*'])}= {value}"]
        if kind == "field":
            return [f"state.word = {self._wide(2)}"]
        if kind == "swap":
            return ["x, y = y, x"]
        header = f"if {self._exact(1)} > {self._choose([0, 1, 100])}:"
        if kind == "for":
            header = f"for k in range({self._choose(['2', '3', 'size % 5', '1, size % 7, 2'])}):"
        body = [line for _ in range(self._choose([1, 2])) for line in self._statement(depth - 1)]
        otherwise = self._statement(0) if kind == "if" and self._choose([False, True]) else []
        lines = header, *(f"    {line}" for line in body), *["else:"] * bool(otherwise)
        return [*lines, *(f"    {line}" for line in otherwise)]

    def _wide(self, depth: int) -> str:
        """Write an expression whose low 64 bits are right even if it overflows."""
        if depth <= 0:
            return self._choose([*_VARIABLES, *_VARIABLES, "k", "size", "state.word"])
        a, b = self._wide(depth - 1), self._wide(depth - 1 - self._choose([0, 1]))
        constant = self._choose(_FACTORS + _UNSIGNED * self._has_unsigned)
        choices = [
            *(f"{a} {symbol} {b}" for symbol in "+-*^|&"),
            *(f"{a} {symbol} {constant}" for symbol in "+**^"),
            f"{constant} - {a}",
            f"-{a}",
            f"~{a}",
            f"{a} << {self._choose([1, 13, 40, 63, 70, 'k', 'size % 67'])}",
            f"{a} ** {self._choose([2, 3, 'k'])}",
            f"mix({a}, {b})",
            f"{a} if k else {b}",
            self._exact(depth - 1),
            *[f"{a} & 2**64 - 1", f"{a} % 2**64"] * self._has_unsigned,
        ]
        return f"({self._choose(choices)})"

    def _exact(self, depth: int) -> str:
        """Write an expression for a place that needs the whole value."""
        a, b, bits = self._wide(depth), self._wide(0), self._choose([1, 8, 31, 32, 48, 63])
        choices = [
            f"{a} & {2**bits - 1}",
            f"{a} % 2**{bits}",
            f"int(tn.{self._choose(['u8', 'i32', 'u32', 'i64'])}({a}))",
            f"{a} >> {self._random.randint(0, 64 - bits)} & {2**bits - 1}",
            f"{a} // 65536 % 32768",
            f"({a} & 2**64 - 1) >> {self._choose([1, 33])}" if self._has_unsigned else f"{a} & 7",
        ]
        if not self._is_masked:
            choices += [a, a, f"{a} % 97", f"{a} >> 3", f"{a} // 7", f"abs({a})", f"min({a}, {b})"]
            choices += [f"{a} % size", f"{a} & size - 1", f"{a} >> k & 255", f"{a} >> 9 & size"]
            choices += [f"{a} >> 40 & {2**32 - 1}", f"{a} // (size - 5 or 1)", f"int({a} < {b})"]
        return f"({self._choose(choices)})"


def generate(seed: int) -> str:
    return _Writer(seed).program()


class _Instrumenter(ast.NodeTransformer):
    """Passes the result of each operator to `note`."""

    def visit_BinOp(self, node: ast.expr) -> ast.AST:
        self.generic_visit(node)
        return ast.copy_location(ast.Call(ast.Name("note", ast.Load()), [node], []), node)

    visit_UnaryOp = visit_BinOp

    def visit_AugAssign(self, node: ast.AugAssign) -> Any:
        self.generic_visit(node)
        return node, ast.parse(f"note({ast.unparse(node.target)})").body[0]


class _TooLarge(Exception):
    """An `int` has grown so large that computing it exactly would take too long."""


def _make_wrapper(name: str) -> Any:
    """Return a function that wraps an `int` to the sized integer type called `name`."""
    low, bits = int(np.iinfo(getattr(tn, name)).min), int(name[1:])
    return lambda number: (number - low) % 2**bits + low


def _run_in_cpython(source: str, initial_values: list[int], size: int) -> tuple[list[int], bool]:
    """Return CPython's results, and whether any intermediate `int` left 64 bits."""
    overflows, out = list[int](), [0] * RESULTS

    def note(number: int) -> int:
        if number.bit_length() > 20_000:
            raise _TooLarge
        overflows.extend([number] * (not -(2**63) <= number < 2**63))
        return number

    types = {name: _make_wrapper(name) for name in ("u8", "i32", "u32", "i64")}
    fake_tn = SimpleNamespace(**types, kernel=lambda function: function)
    tree = _Instrumenter().visit(ast.parse(source.replace("import tenorite as tn", "")))
    scope: dict[str, Any] = {"tn": fake_tn, "note": note, "__name__": __name__}
    scope["abs"] = lambda number: note(abs(number))
    exec(compile(ast.fix_missing_locations(tree), "<oracle>", "exec"), scope)
    scope["program"](initial_values, size, out)
    for result in out:
        note(result)
    return out, bool(overflows)


def compare(source: str, seed: int) -> Disagreement | None:
    module, rng = tn.from_source(source), random.Random(seed)
    kernel = sys.modules.pop(module.__name__, module).program
    # Where it meets an unsigned `int`, a negative one overflows too.
    has_unsigned = "2**64" in source or any(str(constant) in source for constant in _UNSIGNED)
    for _ in range(TRIALS):
        initial_values = [inputs.random_number(rng, int) for _ in _VARIABLES]
        size = rng.choice([1, 2, 4, 6, 16, 1000, 2**20, 2**32, 2**56, 2**62, 2**63 - 1])
        try:
            expected, overflows = _run_in_cpython(source, initial_values, size)
        except _TooLarge:
            continue
        summary, out = {"given": initial_values, "size": [size]}, np.zeros(RESULTS, np.int64)
        try:
            kernel[1, 1](np.array(initial_values), size, out)
        except Exception as error:  # a refusal or a crash is a finding too
            may_raise = (overflows or has_unsigned) and _MASKED not in source
            if may_raise and isinstance(error, tn.KernelError) and isinstance(error, OverflowError):
                continue
            return Disagreement("wrong error", f"expected {expected}, but got:\n{error}", summary)
        if out.tolist() != expected:
            return Disagreement("wrong value", f"out is {out.tolist()}, not {expected}", summary)
    return None
