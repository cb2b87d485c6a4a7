"""Walks expressions."""

import ast
import builtins
import contextlib
import difflib
import typing
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any, ClassVar

from tenorite.dialects import mir
from tenorite.errors import CompileError
from tenorite.frontend import indexing, iteration, operators
from tenorite.frontend.arguments import annotated, call_checked
from tenorite.frontend.definition import Definition
from tenorite.frontend.emitter import DeadEnd, Emitter, literal
from tenorite.frontend.flow import Flow, Path, unassigned
from tenorite.frontend.observations import MISSING, Observations
from tenorite.frontend.unsupported import unsupported
from tenorite.frontend.values import NONE, Tuple, Value, as_tuple, constant, lift, unsuited
from tenorite.lang.annotations import Pattern
from tenorite.lang.threads import Coordinates
from tenorite.lang.types import INT, Static

_SYMBOLS: dict[type[ast.AST], str] = {
    ast.Add: "+",
    ast.Sub: "-",
    ast.Mult: "*",
    ast.Div: "/",
    ast.FloorDiv: "//",
    ast.Mod: "%",
    ast.Pow: "**",
    ast.LShift: "<<",
    ast.RShift: ">>",
    ast.BitAnd: "&",
    ast.BitOr: "|",
    ast.BitXor: "^",
    ast.UAdd: "+",
    ast.USub: "-",
    ast.Invert: "~",
    ast.Eq: "==",
    ast.NotEq: "!=",
    ast.Lt: "<",
    ast.LtE: "<=",
    ast.Gt: ">",
    ast.GtE: ">=",
    ast.Is: "is",
    ast.IsNot: "is not",
    ast.In: "in",
    ast.NotIn: "not in",
}

Outcome = tuple[Path, Value]
Branches = tuple[list[Path], list[Path]]


def symbol_of(operator: ast.AST) -> str:
    if type(operator) not in _SYMBOLS:
        raise unsupported(operator)
    return _SYMBOLS[type(operator)]


def _suggestion(name: str, known: Iterable[str]) -> str:
    close = difflib.get_close_matches(name, list(known), n=1)
    return f"did you mean '{close[0]}'?" if close else ""


class Expressions:
    def __init__(
        self, definition: Definition, e: Emitter, flow: Flow, observed: Observations
    ) -> None:
        self._definition, self._e, self._flow, self._observed = definition, e, flow, observed
        self.pins: dict[str, Pattern] = {}
        """The annotations of variables."""
        self.unassigned: dict[ast.Name, CompileError | None] = {}
        """For each read, its error while no assignment has reached it on any trip of a loop."""

    def evaluate(self, node: ast.expr) -> Value:
        e = self._e
        outer, e.location = e.location, self._definition.location(node)
        try:
            if (rule := self._RULES.get(type(node))) is None:
                raise unsupported(node)
            return rule(self, node)
        except CompileError as error:
            raise self._definition.blame(error, node) from error.__cause__
        finally:
            e.location = outer

    def assign(self, name: str, value: Value) -> None:
        if pattern := self.pins.get(name):
            value = annotated(self._e, pattern, value, f"'{name}'")
        self._flow.assign(name, value)

    def test(self, node: ast.expr, names: tuple[str, str] = ("then", "else")) -> Branches:
        """Branch on a condition. The operands of `and` and `or` need no common type here."""
        if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.Not):
            if_false, if_true = self.test(node.operand, names[::-1])
            return if_true, if_false
        if not isinstance(node, ast.BoolOp):
            try:
                return self._flow.fork(self._e.truth(self.evaluate(node)), names)
            except DeadEnd:
                self._flow.reachable = False
                return [], []
            except CompileError as error:
                raise self._definition.blame(error, node) from error.__cause__
        is_and = isinstance(node.op, ast.And)
        decided: list[Path] = []
        for operand in node.values:
            last = operand is node.values[-1]
            own = names if last else ("and", names[1]) if is_and else (names[0], "or")
            onward, settled = self.test(operand, own)[:: 1 if is_and else -1]
            decided += settled
            if last or not self._flow.join(onward, "and" if is_and else "or"):
                break
        return (onward, decided) if is_and else (decided, onward)

    def iterate(self, node: ast.expr) -> iteration.Iteration:
        """What a loop's header runs over."""
        try:
            if not isinstance(node, ast.Call):
                return iteration.over(self._e, self.evaluate(node))
            callee = self.evaluate(node.func)
            function = callee.value if isinstance(callee, Static) else None
            source = next(
                (each for key, each in iteration.SOURCES.items() if key is function), None
            )
            if source is None:
                return iteration.over(self._e, self._call_of(callee, node))
            args: list[Value | iteration.Iteration] = []
            for each in node.args:
                if len(args) < source.iterables and not isinstance(each, ast.Starred):
                    args.append(self.iterate(each))
                    continue
                for value in self._spread([each]):
                    nested = len(args) < source.iterables
                    args.append(iteration.over(self._e, value) if nested else value)
            name = ast.unparse(node.func)
            return call_checked(name, source.build, self._e, args, self._keywords(node))
        except CompileError as error:
            raise self._definition.blame(error, node) from error.__cause__

    def _constant(self, node: ast.Constant) -> Value:
        if isinstance(node.value, complex):
            raise CompileError("complex numbers are not supported", "use a tuple of two floats")
        return Static(node.value)

    def _name(self, node: ast.Name) -> Value:
        function, name = self._definition.function, node.id
        if not self._definition.names.is_local(name):
            if (host := self._observed.variable(function, name)) is MISSING:
                known = *self._flow.variables, *function.__globals__, *dir(builtins)
                raise CompileError(f"name '{name}' is not defined", _suggestion(name, known))
            return lift(host)
        if (value := self._flow.read(name)) is None:
            self.unassigned.setdefault(
                node, self._definition.blame(CompileError(unassigned(name)), node)
            )
            raise self._e.fail(UnboundLocalError, unassigned(literal(name)))
        self.unassigned[node] = None
        return value

    def _named(self, node: ast.NamedExpr) -> Value:
        self.assign(node.target.id, self.evaluate(node.value))
        return self._name(node.target)

    def _attribute(self, node: ast.Attribute) -> Value:
        base = self.evaluate(node.value)
        if field := self._e.extension.field(self._e, base, node.attr):
            return field
        if not isinstance(base, Static):
            return indexing.attribute(self._e, base, node.attr)
        if isinstance(base.value, Coordinates) and node.attr in ("x", "y", "z"):
            return self._e.op(mir.CoordinateOp, INT, which=f"{base.value.name}.{node.attr}")
        if (host := self._observed.attribute(base.value, node.attr)) is MISSING:
            hint = _suggestion(node.attr, dir(base.value))
            raise CompileError(f"{ast.unparse(node.value)} has no attribute '{node.attr}'", hint)
        return lift(host)

    def _subscript(self, node: ast.Subscript) -> Value:
        base = self.evaluate(node.value)
        if isinstance(part := node.slice, ast.Slice) and (whole := as_tuple(base)):
            bounds = [
                self.evaluate(each) if each else NONE
                for each in (part.lower, part.upper, part.step)
            ]
            try:
                span = slice(*(constant(each, "a bound of a tuple's slice") for each in bounds))
                return Tuple(whole.items[span])
            except (TypeError, ValueError) as error:
                raise CompileError(str(error)) from None
        index = self.evaluate(node.slice)
        if isinstance(base, Static) and (
            isinstance(base.value, type) or typing.get_origin(base.value)
        ):
            try:
                return Static(base.value[constant(index, "a type's argument")])
            except (TypeError, KeyError) as error:
                raise CompileError(str(error)) from None
        return indexing.subscript(self._e, base, index)

    def _tuple(self, node: ast.Tuple) -> Value:
        return operators.tuple_of(self._spread(node.elts))

    def _spread(self, nodes: Sequence[ast.expr]) -> list[Value]:
        values: list[Value] = []
        for node in nodes:
            if not isinstance(node, ast.Starred):
                values.append(self.evaluate(node))
            elif (parts := indexing.items(self._e, whole := self.evaluate(node.value))) is not None:
                values += parts
            else:
                raise unsuited(whole, "* needs a tuple or a vector, not {}")
        return values

    def _keywords(self, node: ast.Call) -> dict[str, Value]:
        if any(each.arg is None for each in node.keywords):
            raise CompileError("** cannot be compiled in a call", "name each argument")
        return {each.arg: self.evaluate(each.value) for each in node.keywords if each.arg}

    def _call(self, node: ast.Call) -> Value:
        return self._call_of(self.evaluate(node.func), node)

    def _call_of(self, callee: Value, node: ast.Call) -> Value:
        args, kwargs = self._spread(node.args), self._keywords(node)
        try:
            return self._e.caller(self._e, callee, args, kwargs)
        except CompileError as error:
            # One from inside the callee has its place already, and gains this call.
            raise error.at(self._definition.source.location(node)) from error.__cause__

    def _binary(self, node: ast.BinOp) -> Value:
        symbol = symbol_of(node.op)
        return operators.binary(
            self._e, symbol, self.evaluate(node.left), self.evaluate(node.right)
        )

    def _unary(self, node: ast.UnaryOp) -> Value:
        operand = self.evaluate(node.operand)
        if isinstance(node.op, ast.Not):
            return operators.negate(self._e, operand)
        return operators.unary(self._e, symbol_of(node.op), operand)

    def _compare(self, node: ast.Compare) -> Value:
        left = self.evaluate(node.left)

        def link(operator: ast.cmpop, operand: ast.expr) -> Value:
            nonlocal left
            before, left = left, self.evaluate(operand)
            return operators.compare(self._e, symbol_of(operator), before, left)

        links = zip(node.ops, node.comparators, strict=True)
        return self._short_circuit([partial(link, *each) for each in links], stop_on=False)

    def _boolean(self, node: ast.BoolOp) -> Value:
        operands = [partial(self.evaluate, each) for each in node.values]
        return self._short_circuit(operands, stop_on=isinstance(node.op, ast.Or))

    def _short_circuit(self, operands: Sequence[Callable[[], Value]], stop_on: bool) -> Value:
        """The first operand whose truth is `stop_on`, or else the last."""
        if len(operands) == 1:
            return operands[0]()
        outcomes: list[Outcome] = []
        with contextlib.suppress(DeadEnd):
            for operand in operands[:-1]:
                value = operand()
                names = ("short", "or") if stop_on else ("and", "short")
                stop, onward = self._flow.fork(self._e.truth(value), names)[:: 1 if stop_on else -1]
                outcomes += ((path, value) for path in stop)
                if not self._flow.join(onward, ""):
                    break
            else:
                value = operands[-1]()
                outcomes += ((path, value) for path in self._flow.leave())
        return self._choose(outcomes)

    def _conditional(self, node: ast.IfExp) -> Value:
        outcomes: list[Outcome] = []
        for paths, arm in zip(self.test(node.test), (node.body, node.orelse), strict=True):
            if self._flow.join(paths, "arm"):
                with contextlib.suppress(DeadEnd):
                    value = self.evaluate(arm)
                    outcomes += ((path, value) for path in self._flow.leave())
        return self._choose(outcomes)

    def _choose(self, outcomes: Sequence[Outcome]) -> Value:
        if not outcomes:
            raise DeadEnd
        return self._flow.choose(outcomes)

    _RULES: ClassVar[dict[type[ast.expr], Callable[["Expressions", Any], Value]]] = {
        ast.Constant: _constant,
        ast.Name: _name,
        ast.NamedExpr: _named,
        ast.Attribute: _attribute,
        ast.Subscript: _subscript,
        ast.Tuple: _tuple,
        ast.Call: _call,
        ast.BinOp: _binary,
        ast.UnaryOp: _unary,
        ast.Compare: _compare,
        ast.BoolOp: _boolean,
        ast.IfExp: _conditional,
    }
