"""Random programs of loops, guards and index arithmetic, whose arrays only just fit or just do not.

CPython runs the same text. Results must match; and where an index is out of range, the kernel must
name the same line and the same index. A thread in which an `int` leaves 64 bits may raise
`OverflowError` instead.
"""

import ast
import random
import re
import sys
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

import tenorite as tn
from fuzz.compare import Disagreement

THREADS, TRIALS, MOST_STEPS = 4, 24, 3000
_RANKS = {"a": 1, "b": 1, "grid": 2, "picks": 1}
_HUGE = 2**31 - 1, 2**31, 2**32 + 1, 2**62, 2**63 - 1, -(2**31), -(2**63), 2**63 - 3


class _Writer:
    def __init__(self, seed: int) -> None:
        self._random = random.Random(f"indexing {seed}")
        self._lines: list[str] = []
        self._names = 0

    def program(self) -> str:
        scope = ["t", "n", "m"]
        for _ in range(self._random.randint(1, 3)):
            self._block(scope, 1, 0)
            if self._random.random() < 0.2:
                self._lines.append("    tn.barrier()")
        head = ["import tenorite as tn", "@tn.kernel", "def program(a, b, grid, picks, out, n, m):"]
        start = "    t, total = tn.global_idx.x, 0"
        return "\n".join([*head, start, *self._lines, "    out[t, 0] = total", ""])

    def _pick(self, *choices: Any) -> Any:
        return self._random.choice(choices)

    def _name(self, scope: list[str]) -> str:
        """Mostly the latest, which are the loops' own."""
        return str(self._pick(*scope, *scope[-2:] * 2))

    def _size(self) -> str:
        return str(self._pick("len(a)", "len(b)", "grid.shape[0]", "grid.shape[1]", "n", "m", 3, 8))

    def _index(self, scope: list[str], depth: int = 0) -> str:
        name, small = self._name(scope), self._random.randint(1, 4)
        if depth > 1 or self._random.random() < 0.3 + 0.35 * depth:
            return name
        x, y, size = self._index(scope, depth + 1), self._index(scope, depth + 1), self._size()
        forms = [f"{x} + {small}", f"{x} - {small}", f"{x} + {y}", f"{x} * {size} + {y}"] * 3
        forms += f"{x} - {y}", f"{small} * {x}", f"{x} // {small}", f"{x} % {size}", f"{x} & 7"
        forms += f"{size} - 1 - {x}", f"min({x}, {size} - 1)", f"max({x} - {small}, 0)", f"-{x}"
        forms += f"{x} >> 1", f"{x} << {small}", f"picks[{x}]", f"{x} // {size}", f"{x} * {y}"
        forms += f"{x} ^ 1", f"abs({x})", f"{x} if {self._test(scope, 2)} else {y}", f"{-small}"
        return f"({self._pick(*forms)})"

    def _test(self, scope: list[str], depth: int = 0) -> str:
        x, size = self._index(scope, max(depth, 1)), self._size()
        forms = [f"{x} < {size}"] * 3 + [f"0 <= {x} < {size}", f"{x} + 1 < {size}", f"{x} > 0"]
        forms += f"{x} <= {size}", f"{x} != {self._pick(0, size)}", f"{x} >= {self._name(scope)}"
        forms += f"{x} == {size} - 1", f"not {x} >= {size}", f"{x} % 2 == 0"
        test = str(self._pick(*forms))
        if depth < 1 and self._random.random() < 0.3:
            return f"{test} {self._pick('and', 'or')} {self._test(scope, depth + 1)}"
        return test

    def _read(self, scope: list[str]) -> str:
        x, y = self._index(scope), self._index(scope)
        forms = [f"a[{x}]", f"a[{x}]", f"b[{x}]", f"b[{x}]", f"grid[{x}, {y}]", f"grid[{x}][{y}]"]
        forms += f"a[{x}] + a[{x} + 1] + a[{x} - 1]", f"(b[{x}] if {self._test(scope)} else 1)"
        forms += f"a[1:][{x}]", f"grid.T[{x}, {y}]", f"(a[{x}] if {x} < {self._size()} else 2)"
        return str(self._pick(*forms))

    def _loop(self, scope: list[str], name: str) -> list[str]:
        start, stop, step = self._index(scope, 1), self._size(), self._pick(2, 3, 4, "m")
        ranges = [f"range({stop})"] * 4 + [f"range({start}, {stop})", f"range({stop} - 1)"]
        ranges += f"range({start}, {stop}, {step})", f"range(0, {stop}, {step})", f"range({start})"
        ranges += (f"range({stop} - 1, {self._pick(-1, 0, start)}, -{self._pick(1, step)})",)
        ranges += f"range(t, {stop}, tn.global_dim.x)", f"reversed(range({stop}))"
        forms = [[f"for {name} in {each}:"] for each in ranges]
        forms.append([f"for {name}, _ in enumerate({self._pick('a', 'b')}):"])
        move = self._pick(f"+= {step}", "+= 1")
        forms.append([f"{name} = {start}", f"while {name} {self._pick('<', '<=')} {stop}:", move])
        forms.append([f"{name} = {stop}", f"while {name} > 0:", self._pick("//= 2", "-= 2")])
        return list(self._pick(*forms))

    def _block(self, scope: list[str], indent: int, loops: int) -> None:
        scope, pad = [*scope], "    " * indent
        for _ in range(self._random.randint(1, 3)):
            self._names += 1
            name, roll = f"v{self._names}", self._random.random() + 0.12 * (indent - 1)
            if roll < 0.4 and indent < 5:
                lines = self._loop(scope, name)
                self._lines += (pad + each for each in lines[:2])
                self._block([*scope, name], indent + 1, loops + 1)
                self._lines += (f"{pad}    {name} {each}" for each in lines[2:])
                scope += [name] * (len(lines) > 1)
            elif roll < 0.55 and indent < 5:
                self._lines.append(f"{pad}{name} = {self._test(scope)}")
                self._lines.append(f"{pad}if {self._pick(name, self._test(scope))}:")
                self._block(scope, indent + 1, loops)
            else:
                lines = [f"total = total * 3 + {self._read(scope)}"] * 5
                lines += [f"out[t, {self._index(scope)}] += {self._read(scope)}"] * 2
                lines += [f"if {self._test(scope)}: break"] * bool(loops)
                lines.append(f"{name} = {self._index(scope)}")
                self._lines.append(pad + (line := self._pick(*lines)))
                scope += [name] * line.startswith(name)


def generate(seed: int) -> str:
    return _Writer(seed).program()


class _Noted(ast.NodeTransformer):
    """Passes the result of each operator to `note`, and makes loops end."""

    def _call(self, function: str, node: ast.expr) -> ast.AST:
        return ast.copy_location(ast.Call(ast.Name(function, ast.Load()), [node], []), node)

    def visit_BinOp(self, node: ast.expr) -> ast.AST:
        self.generic_visit(node)
        return self._call("note", node)

    visit_UnaryOp = visit_BinOp

    def visit_AugAssign(self, node: ast.AugAssign) -> Any:
        self.generic_visit(node)
        if not isinstance(node.target, ast.Name):
            return node
        return node, ast.parse(f"note({node.target.id})").body[0]

    def visit_For(self, node: ast.For | ast.While) -> ast.AST:
        self.generic_visit(node)
        node.body.insert(0, ast.parse("step()").body[0])
        return node

    visit_While = visit_For


class _OutOfRange(IndexError):
    pass


class _TooLong(Exception):
    pass


class _Array:
    """Reports its bad indices as a kernel's does, and notes the sizes that it needs."""

    def __init__(self, array: Any, needs: list[int], axes: tuple[int, ...]) -> None:
        self._array, self._needs, self._axes, self.shape = array, needs, axes, array.shape

    def __len__(self) -> int:
        return len(self._array)

    def __iter__(self) -> Any:
        return iter(self._array.tolist())

    @property
    def T(self) -> "_Array":
        return _Array(self._array.T, self._needs, self._axes[::-1])

    def _checked(self, index: Any) -> tuple[int, ...]:
        indices = index if isinstance(index, tuple) else (index,)
        for each, size, axis in zip(indices, self.shape, self._axes, strict=False):
            if not -size <= each < size:
                raise _OutOfRange(each)
            self._needs[axis] = max(self._needs[axis], each + 1, -each)
        return indices

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return _Array(self._array[index], self._needs, self._axes)
        found = self._array[indices := self._checked(index)]
        return _Array(found, self._needs, self._axes[len(indices) :]) if found.ndim else int(found)

    def __setitem__(self, index: Any, value: int) -> None:
        self._array[self._checked(index)] = value


class _Failure(NamedTuple):
    kind: type[Exception]
    line: int
    at: int | None


class _Outcomes(NamedTuple):
    failures: list[_Failure | None]
    overflowing: set[int]
    """The threads in which an `int` leaves 64 bits."""


def _by_cpython(code: Any, given: dict[str, Any], needs: dict[str, list[int]]) -> _Outcomes:
    """It writes `out`."""
    outcomes, overflowing = found = _Outcomes([], set())
    for thread in range(THREADS):
        steps = iter(range(MOST_STEPS))

        def step(steps: Any = steps) -> None:
            if next(steps, None) is None:
                raise _TooLong

        def note(number: int, thread: int = thread) -> int:
            if not -(2**63) <= number < 2**63:
                overflowing.add(thread)
            return number

        place = {"global_idx": SimpleNamespace(x=thread), "global_dim": SimpleNamespace(x=THREADS)}
        fake = SimpleNamespace(**place, barrier=lambda: None, kernel=lambda function: function)
        scope: dict[str, Any] = {"tn": fake, "note": note, "step": step}
        scope["abs"] = lambda number, note=note: note(abs(number))
        exec(code, scope)
        arrays = {
            name: _Array(given[name], each, (0, 1)[: len(each)]) for name, each in needs.items()
        }
        try:
            scope["program"](**given | arrays)
            outcomes.append(None)
        except (_OutOfRange, ArithmeticError, ValueError) as error:
            line = error.__traceback__.tb_next.tb_lineno  # type: ignore[union-attr]
            at = error.args[0] if isinstance(error, _OutOfRange) else None
            outcomes.append(_Failure(IndexError if at is not None else type(error), line, at))
            if isinstance(error, OverflowError):  # in a store
                overflowing.add(thread)
    return found


def _inputs(rng: Any, sizes: dict[str, list[int]], n: int, m: int) -> dict[str, Any]:
    arrays = {name: rng.integers(-50, 50, shape) for name, shape in sizes.items()}
    return arrays | {"picks": rng.integers(-1, 6, sizes["picks"]).astype(np.int32), "n": n, "m": m}


def compare(source: str, seed: int, trials: int = TRIALS) -> Disagreement | None:
    tree = ast.parse(source)
    del tree.body[0]
    code = compile(ast.fix_missing_locations(_Noted().visit(tree)), "<oracle>", "exec")
    module, rng = tn.from_source(source), np.random.default_rng(seed)
    kernel = sys.modules.pop(module.__name__, module).program
    for _ in range(trials):
        n, m = (
            int(rng.choice(_HUGE) if rng.random() < 0.08 else rng.integers(-1, 7)) for _ in "nm"
        )
        sizes = {name: rng.choice([5, 12, 40], rank).tolist() for name, rank in _RANKS.items()}
        sizes["out"] = [THREADS, 40]
        # First to learn what the sizes must be; then with those, of which one may be too small.
        for is_fitted in (False, True):
            given, needs = _inputs(rng, sizes, n, m), {k: [0] * len(v) for k, v in sizes.items()}
            expected = given | {"out": given["out"].copy()}
            try:
                outcomes = _by_cpython(code, expected, needs)
            except _TooLong:
                break
            if found := _launch(kernel, given, expected["out"], outcomes):
                return found
            if not is_fitted:
                sizes = {k: [max(each, 1) for each in v] for k, v in needs.items()}
                short = sizes[rng.choice([*sizes])]
                short[-1] -= int(rng.random() < 0.6 and short[-1] > 1)
                sizes["out"][0] = THREADS
    return None


def _launch(
    kernel: Any, given: dict[str, Any], out: Any, outcomes: _Outcomes
) -> Disagreement | None:
    shown = {name: [getattr(each, "shape", each)] for name, each in given.items()}
    try:
        kernel[1, THREADS](**given)
    except tn.KernelError as error:
        if isinstance(error, OverflowError) and error.thread[0] in outcomes.overflowing:
            return None
        wanted = outcomes.failures[error.thread[0]]
        at = re.match(r"IndexError: index (\S+)", error.message)
        found = error.location.line, at and int(at[1])
        if wanted and isinstance(error, wanted.kind) and found == wanted[1:]:
            return None
        return Disagreement("wrong error", f"expected {wanted}, but got:\n{error}", shown)
    except Exception as error:  # a refusal or a crash is a finding too
        return Disagreement(type(error).__name__, str(error), shown)
    if any(outcomes.failures):
        return Disagreement("missing error", f"expected one of {outcomes.failures}", shown)
    if not np.array_equal(given["out"], out):
        return Disagreement("wrong value", f"out is\n{given['out']}\nand not\n{out}", shown)
    return None
