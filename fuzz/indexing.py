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

THREADS, TRIALS, MAX_STEPS = 4, 24, 3000
_RANKS = {"a": 1, "b": 1, "grid": 2, "picks": 1}
_HUGE = 2**31 - 1, 2**31, 2**32 + 1, 2**62, 2**63 - 1, -(2**31), -(2**63), 2**63 - 3


class _Writer:
    """Writes the program of one seed. A `scope` lists the integer variables that are defined."""

    def __init__(self, seed: int) -> None:
        self._random = random.Random(f"indexing {seed}")
        self._lines: list[str] = []
        self._name_count = 0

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
        """Choose a variable. The last two, usually loop counters, are the most likely."""
        return str(self._pick(*scope, *scope[-2:] * 2))

    def _size(self) -> str:
        return str(self._pick("len(a)", "len(b)", "grid.shape[0]", "grid.shape[1]", "n", "m", 3, 8))

    def _index(self, scope: list[str], depth: int = 0) -> str:
        name, small = self._name(scope), self._random.randint(1, 4)
        if depth > 1 or self._random.random() < 0.3 + 0.35 * depth:
            return name
        x, y, size = self._index(scope, depth + 1), self._index(scope, depth + 1), self._size()
        choices = [f"{x} + {small}", f"{x} - {small}", f"{x} + {y}", f"{x} * {size} + {y}"] * 3
        choices += f"{x} - {y}", f"{small} * {x}", f"{x} // {small}", f"{x} % {size}", f"{x} & 7"
        choices += f"{size} - 1 - {x}", f"min({x}, {size} - 1)", f"max({x} - {small}, 0)", f"-{x}"
        choices += f"{x} >> 1", f"{x} << {small}", f"picks[{x}]", f"{x} // {size}", f"{x} * {y}"
        choices += (
            f"{x} ^ 1",
            f"abs({x})",
            f"{x} if {self._condition(scope, 2)} else {y}",
            f"{-small}",
        )
        return f"({self._pick(*choices)})"

    def _condition(self, scope: list[str], depth: int = 0) -> str:
        x, size = self._index(scope, max(depth, 1)), self._size()
        choices = [f"{x} < {size}"] * 3 + [f"0 <= {x} < {size}", f"{x} + 1 < {size}", f"{x} > 0"]
        choices += f"{x} <= {size}", f"{x} != {self._pick(0, size)}", f"{x} >= {self._name(scope)}"
        choices += f"{x} == {size} - 1", f"not {x} >= {size}", f"{x} % 2 == 0"
        test = str(self._pick(*choices))
        if depth < 1 and self._random.random() < 0.3:
            return f"{test} {self._pick('and', 'or')} {self._condition(scope, depth + 1)}"
        return test

    def _read(self, scope: list[str]) -> str:
        x, y = self._index(scope), self._index(scope)
        choices = [f"a[{x}]", f"a[{x}]", f"b[{x}]", f"b[{x}]", f"grid[{x}, {y}]", f"grid[{x}][{y}]"]
        choices += (
            f"a[{x}] + a[{x} + 1] + a[{x} - 1]",
            f"(b[{x}] if {self._condition(scope)} else 1)",
        )
        choices += f"a[1:][{x}]", f"grid.T[{x}, {y}]", f"(a[{x}] if {x} < {self._size()} else 2)"
        return str(self._pick(*choices))

    def _loop(self, scope: list[str], name: str) -> list[str]:
        """Return `[for header]`, or `[initialisation, while header, update of the counter]`."""
        start, stop, step = self._index(scope, 1), self._size(), self._pick(2, 3, 4, "m")
        ranges = [f"range({stop})"] * 4 + [f"range({start}, {stop})", f"range({stop} - 1)"]
        ranges += f"range({start}, {stop}, {step})", f"range(0, {stop}, {step})", f"range({start})"
        ranges += (f"range({stop} - 1, {self._pick(-1, 0, start)}, -{self._pick(1, step)})",)
        ranges += f"range(t, {stop}, tn.global_dim.x)", f"reversed(range({stop}))"
        choices = [[f"for {name} in {iterable}:"] for iterable in ranges]
        choices.append([f"for {name}, _ in enumerate({self._pick('a', 'b')}):"])
        update = self._pick(f"+= {step}", "+= 1")
        choices.append(
            [f"{name} = {start}", f"while {name} {self._pick('<', '<=')} {stop}:", update]
        )
        choices.append([f"{name} = {stop}", f"while {name} > 0:", self._pick("//= 2", "-= 2")])
        return list(self._pick(*choices))

    def _block(self, scope: list[str], indent: int, loops: int) -> None:
        scope, pad = [*scope], "    " * indent
        for _ in range(self._random.randint(1, 3)):
            self._name_count += 1
            name, roll = f"v{self._name_count}", self._random.random() + 0.12 * (indent - 1)
            if roll < 0.4 and indent < 5:
                lines = self._loop(scope, name)
                self._lines += (pad + text for text in lines[:2])
                self._block([*scope, name], indent + 1, loops + 1)
                self._lines += (f"{pad}    {name} {text}" for text in lines[2:])
                scope += [name] * (len(lines) > 1)
            elif roll < 0.55 and indent < 5:
                self._lines.append(f"{pad}{name} = {self._condition(scope)}")
                self._lines.append(f"{pad}if {self._pick(name, self._condition(scope))}:")
                self._block(scope, indent + 1, loops)
            else:
                lines = [f"total = total * 3 + {self._read(scope)}"] * 5
                lines += [f"out[t, {self._index(scope)}] += {self._read(scope)}"] * 2
                lines += [f"if {self._condition(scope)}: break"] * bool(loops)
                lines.append(f"{name} = {self._index(scope)}")
                self._lines.append(pad + (line := self._pick(*lines)))
                scope += [name] * line.startswith(name)


def generate(seed: int) -> str:
    return _Writer(seed).program()


class _Instrumenter(ast.NodeTransformer):
    """Passes the result of each operator to `note`, and calls `step` in each loop iteration."""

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
    """An index, which is the exception's argument, is out of range."""


class _TooLong(Exception):
    """A thread has run more than `MAX_STEPS` loop iterations."""


class _Array:
    """An array that reports a bad index as a kernel does.

    It records in `min_shape` the smallest shape that holds every access so far. `axes` maps the
    axes of this view to those of the original array.
    """

    def __init__(self, array: Any, min_shape: list[int], axes: tuple[int, ...]) -> None:
        self._array, self._min_shape, self._axes, self.shape = array, min_shape, axes, array.shape

    def __len__(self) -> int:
        return len(self._array)

    def __iter__(self) -> Any:
        return iter(self._array.tolist())

    @property
    def T(self) -> "_Array":
        return _Array(self._array.T, self._min_shape, self._axes[::-1])

    def _check_index(self, index: Any) -> tuple[int, ...]:
        indices = index if isinstance(index, tuple) else (index,)
        for position, size, axis in zip(indices, self.shape, self._axes, strict=False):
            if not -size <= position < size:
                raise _OutOfRange(position)
            self._min_shape[axis] = max(self._min_shape[axis], position + 1, -position)
        return indices

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return _Array(self._array[index], self._min_shape, self._axes)
        item = self._array[indices := self._check_index(index)]
        return _Array(item, self._min_shape, self._axes[len(indices) :]) if item.ndim else int(item)

    def __setitem__(self, index: Any, value: int) -> None:
        self._array[self._check_index(index)] = value


class _Failure(NamedTuple):
    error_type: type[Exception]
    line: int
    bad_index: int | None


class _Outcomes(NamedTuple):
    failures: list[_Failure | None]
    """The error that each thread raises, or None if it finishes."""
    overflowing: set[int]
    """The threads in which an `int` leaves 64 bits."""


def _run_in_cpython(
    code: Any, arguments: dict[str, Any], min_shapes: dict[str, list[int]]
) -> _Outcomes:
    """Run every thread in CPython, which updates the `out` argument and `min_shapes`."""
    failures: list[_Failure | None] = []
    overflowing: set[int] = set()
    for thread in range(THREADS):
        steps = iter(range(MAX_STEPS))

        def step(steps: Any = steps) -> None:
            if next(steps, None) is None:
                raise _TooLong

        def note(number: int, thread: int = thread) -> int:
            if not -(2**63) <= number < 2**63:
                overflowing.add(thread)
            return number

        indices = {
            "global_idx": SimpleNamespace(x=thread),
            "global_dim": SimpleNamespace(x=THREADS),
        }
        fake_tn = SimpleNamespace(**indices, barrier=lambda: None, kernel=lambda function: function)
        scope: dict[str, Any] = {"tn": fake_tn, "note": note, "step": step}
        scope["abs"] = lambda number, note=note: note(abs(number))
        exec(code, scope)
        arrays = {
            name: _Array(arguments[name], shape, (0, 1)[: len(shape)])
            for name, shape in min_shapes.items()
        }
        try:
            scope["program"](**arguments | arrays)
            failures.append(None)
        except (_OutOfRange, ArithmeticError, ValueError) as error:
            line = error.__traceback__.tb_next.tb_lineno  # type: ignore[union-attr]
            bad_index = error.args[0] if isinstance(error, _OutOfRange) else None
            failures.append(
                _Failure(IndexError if bad_index is not None else type(error), line, bad_index)
            )
            if isinstance(error, OverflowError):  # in a store
                overflowing.add(thread)
    return _Outcomes(failures, overflowing)


def _random_arguments(rng: Any, sizes: dict[str, list[int]], n: int, m: int) -> dict[str, Any]:
    arrays = {name: rng.integers(-50, 50, shape) for name, shape in sizes.items()}
    return arrays | {"picks": rng.integers(-1, 6, sizes["picks"]).astype(np.int32), "n": n, "m": m}


def compare(source: str, seed: int, trials: int = TRIALS) -> Disagreement | None:
    tree = ast.parse(source)
    del tree.body[0]
    code = compile(ast.fix_missing_locations(_Instrumenter().visit(tree)), "<oracle>", "exec")
    module, rng = tn.from_source(source), np.random.default_rng(seed)
    kernel = sys.modules.pop(module.__name__, module).program
    for _ in range(trials):
        n, m = (
            int(rng.choice(_HUGE) if rng.random() < 0.08 else rng.integers(-1, 7)) for _ in "nm"
        )
        sizes = {name: rng.choice([5, 12, 40], rank).tolist() for name, rank in _RANKS.items()}
        sizes["out"] = [THREADS, 40]
        # The first run finds the smallest shapes that fit. The second uses those, but one of them
        # may be an element short.
        for is_fitted in (False, True):
            arguments, min_shapes = (
                _random_arguments(rng, sizes, n, m),
                {name: [0] * len(shape) for name, shape in sizes.items()},
            )
            expected = arguments | {"out": arguments["out"].copy()}
            try:
                outcomes = _run_in_cpython(code, expected, min_shapes)
            except _TooLong:
                break
            if disagreement := _launch(kernel, arguments, expected["out"], outcomes):
                return disagreement
            if not is_fitted:
                sizes = {
                    name: [max(size, 1) for size in shape] for name, shape in min_shapes.items()
                }
                short = sizes[rng.choice([*sizes])]
                short[-1] -= int(rng.random() < 0.6 and short[-1] > 1)
                sizes["out"][0] = THREADS
    return None


def _launch(
    kernel: Any, arguments: dict[str, Any], expected_out: Any, outcomes: _Outcomes
) -> Disagreement | None:
    summary = {name: [getattr(value, "shape", value)] for name, value in arguments.items()}
    try:
        kernel[1, THREADS](**arguments)
    except tn.KernelError as error:
        if isinstance(error, OverflowError) and error.thread[0] in outcomes.overflowing:
            return None
        expected = outcomes.failures[error.thread[0]]
        match = re.match(r"IndexError: index (\S+)", error.message)
        line, bad_index = error.location.line, int(match[1]) if match else None
        if (
            expected
            and isinstance(error, expected.error_type)
            and (line, bad_index) == (expected.line, expected.bad_index)
        ):
            return None
        return Disagreement("wrong error", f"expected {expected}, but got:\n{error}", summary)
    except Exception as error:  # a refusal or a crash is a finding too
        return Disagreement(type(error).__name__, str(error), summary)
    if any(outcomes.failures):
        return Disagreement("missing error", f"expected one of {outcomes.failures}", summary)
    if not np.array_equal(arguments["out"], expected_out):
        return Disagreement(
            "wrong value", f"out is\n{arguments['out']}\nand not\n{expected_out}", summary
        )
    return None
