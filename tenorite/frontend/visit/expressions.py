"""Walks expressions."""

import ast
import contextlib
import typing
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from types import ModuleType
from typing import Any, ClassVar

from tenorite.errors import CompileError
from tenorite.frontend.core import conversions
from tenorite.frontend.core.emitter import Unreachable
from tenorite.frontend.core.values import (
    NONE,
    Aggregate,
    Dynamic,
    Value,
    constant,
    tuple_of,
    type_error,
)
from tenorite.frontend.semantics import attributes, formatting, indexing, operators
from tenorite.frontend.semantics.comparisons import compare, refuse_hashing
from tenorite.frontend.semantics.formatting import Text, is_text
from tenorite.frontend.syntax.definition import defaults_of
from tenorite.frontend.syntax.unsupported import unsupported
from tenorite.frontend.visit.calls import Calls
from tenorite.frontend.visit.cfg_builder import Branches, OpenBlock
from tenorite.frontend.visit.comprehensions import Comprehensions
from tenorite.frontend.visit.function_state import FunctionState
from tenorite.frontend.visit.scope import lasting
from tenorite.types.aggregates import LIST, SLICE, EnumKind, Keywords
from tenorite.types.annotations import EachPattern, Pattern, pattern_of
from tenorite.types.core import Scalar, Static

_SYMBOLS: dict[type[ast.AST], str] = {
    ast.Add: "+",
    ast.Sub: "-",
    ast.Mult: "*",
    ast.Div: "/",
    ast.FloorDiv: "//",
    ast.Mod: "%",
    ast.Pow: "**",
    ast.MatMult: "@",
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

Outcome = tuple[OpenBlock, Value]


def symbol_of(operator: ast.AST) -> str:
    return _SYMBOLS[type(operator)]


def is_python_number(value: Value) -> bool:
    """Whether it is an `int` or a `float` that is known only at run time."""
    return isinstance(value, Dynamic) and isinstance(value.type, Scalar) and value.type.weak


class Expressions:
    def __init__(self, state: FunctionState) -> None:
        self.state = state
        self._definition, self._e, self._cfg = state.definition, state.e, state.cfg
        self.comprehensions, self.calls = Comprehensions(self), Calls(self)
        self._is_update = False

    @contextlib.contextmanager
    def updating(self, is_update: bool) -> Iterator[None]:
        """While a variable that holds a Python number is updated, it yields to no 16-bit float.

        So a total is `f32` in an unrolled loop too, where no paths join to make it so.
        """
        outer = self._is_update
        self._is_update = is_update and self._e.hooks.has_python_numbers
        try:
            yield
        finally:
            self._is_update = outer

    def evaluate(self, node: ast.expr) -> Value:
        # `state.located`, written out: this is the frontend's inner loop.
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

    def whole(self, node: ast.expr) -> Value:
        """Where all the items are taken at once, so that an iterator may stand for its tuple."""
        if self.comprehensions.is_iterator(node):
            return self.comprehensions.collect(node)
        return self.evaluate(node)

    def peek(self, node: ast.expr) -> Value | None:
        """The value of a dotted name of the host's. Finding it emits nothing."""
        if isinstance(node, ast.Name):
            return None if self.state.scope.is_local(node.id) else self.evaluate(node)
        if isinstance(node, ast.Attribute) and isinstance(base := self.peek(node.value), Static):
            return self.evaluate(node) if isinstance(base.value, ModuleType) else None
        return None

    def test(self, node: ast.expr, names: tuple[str, str] = ("then", "else")) -> Branches:
        """Branch on a condition. The operands of `and` and `or` need no common type here."""
        if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.Not):
            if_false, if_true = self.test(node.operand, names[::-1])
            return if_true, if_false
        if not isinstance(node, ast.BoolOp):
            try:
                return self._cfg.fork(self._e.truth(self.evaluate(node)), names)
            except Unreachable:
                self._cfg.reachable = False
                return [], []
            except CompileError as error:
                raise self._definition.blame(error, node) from error.__cause__
        is_and = isinstance(node.op, ast.And)
        decided: list[OpenBlock] = []
        for operand in node.values:
            last = operand is node.values[-1]
            own = names if last else ("and", names[1]) if is_and else (names[0], "or")
            onward, settled = self.test(operand, own)[:: 1 if is_and else -1]
            decided += settled
            if last or not self._cfg.join(onward, "and" if is_and else "or"):
                break
        return (onward, decided) if is_and else (decided, onward)

    def text(self, node: ast.expr) -> Text:
        """What `print` or an error shows. Only here may an f-string hold run-time values."""
        with self.state.located(node):
            if isinstance(node, ast.JoinedStr):
                return formatting.joined([self.text(each) for each in node.values])
            if isinstance(node, ast.BinOp) and is_text(node):
                return formatting.joined([self.text(node.left), self.text(node.right)])
            if isinstance(node, ast.IfExp) and is_text(node):
                condition = self._e.truth(self.evaluate(node.test))
                return formatting.either(
                    self._e, condition, self.text(node.body), self.text(node.orelse)
                )
            if not isinstance(node, ast.FormattedValue):
                return self._shown(node, "s", "")
            if is_text(node.value) and node.conversion < 0 and not node.format_spec:
                return self.text(node.value)
            spec = ""
            if node.format_spec:
                spec = formatting.known(
                    self.text(node.format_spec), "a format's width and precision are constants"
                )
            return self._shown(
                node.value, chr(node.conversion) if node.conversion > 0 else "", spec
            )

    def _shown(self, node: ast.expr, conversion: str, spec: str) -> Text:
        e = self._e
        if not (isinstance(node, ast.Attribute) and node.attr == "name"):
            return formatting.shown(e, self.evaluate(node), conversion, spec)
        # The name of a member that is chosen at run time can be shown, though it is no value.
        if isinstance(base := self.evaluate(node.value), Aggregate) and isinstance(
            base.kind, EnumKind
        ):
            return formatting.by_member(e, base, lambda each: Static(each.name), conversion, spec)
        return formatting.shown(e, attributes.get(e, base, node.attr), conversion, spec)

    def pattern(self, annotation: ast.expr) -> Pattern:
        if not self._e.hooks.reads_annotations:
            return None
        if isinstance(annotation, ast.Constant) and isinstance(annotation.value, str):
            raise CompileError("an annotation in a kernel cannot be a string", "drop the quotes")
        with self.state.located(annotation):
            return pattern_of(constant(self.evaluate(annotation), "an annotation"))

    def closure(self, node: ast.Lambda | ast.FunctionDef) -> Value:
        args = node.args
        defaults = {name: self.evaluate(each) for name, each in defaults_of(args).items()}
        every = *args.posonlyargs, *args.args, *args.kwonlyargs, *filter(None, [args.vararg])
        patterns = {each.arg: self.pattern(each.annotation) for each in every if each.annotation}
        if args.vararg:
            patterns[args.vararg.arg] = EachPattern(patterns.get(args.vararg.arg))
        if isinstance(node, ast.FunctionDef) and node.returns:
            patterns["return"] = self.pattern(node.returns)
        return self.state.scope.closure(node, defaults, patterns)

    def _constant(self, node: ast.Constant) -> Value:
        return self._e.lift(node.value)

    def _string(self, node: ast.JoinedStr) -> Value:
        return Static(
            formatting.known(self.text(node), "write it directly in print(...), assert or raise")
        )

    def _name(self, node: ast.Name) -> Value:
        return self.state.scope.read(node)

    def _named(self, node: ast.NamedExpr) -> Value:
        scope, value = self.state.scope, self.evaluate(node.value)
        scope.assign(node.target.id, lasting(value) if scope.overlay else value)
        return self._name(node.target)

    def _attribute(self, node: ast.Attribute) -> Value:
        spelling = (
            node.value.id if isinstance(node.value, ast.Name) else getattr(node.value, "attr", "")
        )
        return attributes.get(
            self._e, self.evaluate(node.value), self._definition.mangled(node.attr), spelling
        )

    def _subscript(self, node: ast.Subscript) -> Value:
        base, index = self.evaluate(node.value), self.evaluate(node.slice)
        if isinstance(base, Static) and (
            isinstance(base.value, type)
            or typing.get_origin(base.value)
            or type(base.value).__module__ == "typing"
        ):
            try:
                return Static(base.value[constant(index, "a type's argument")])
            except (TypeError, KeyError) as error:
                raise CompileError(f"{type(error).__name__}: {error}") from None
        return indexing.subscript(self._e, base, index)

    def _slice(self, node: ast.Slice) -> Value:
        e, parts = self._e, (node.lower, node.upper, node.step)
        bounds = [self.evaluate(each) if each else NONE for each in parts]
        return Aggregate(tuple(e.hooks.bound(e, each) or each for each in bounds), SLICE)

    def _tuple(self, node: ast.Tuple) -> Value:
        return tuple_of(self.spread(node.elts))

    def _list(self, node: ast.List) -> Value:
        if not node.elts:
            raise unsupported(node)
        return tuple_of(self.spread(node.elts), LIST)

    def _comprehension(self, node: ast.ListComp) -> Value:
        return self.comprehensions.collect(node, LIST)

    def spread(self, nodes: Sequence[ast.expr], whole: bool = False) -> list[Value]:
        values: list[Value] = []
        for node in nodes:
            if not isinstance(node, ast.Starred):
                values.append(self.whole(node) if whole else self.evaluate(node))
            elif (parts := indexing.items(self._e, starred := self.whole(node.value))) is not None:
                values += parts
            else:
                raise type_error(starred, "* needs a tuple or a vector, not {}")
        return values

    def keywords(self, node: ast.Call) -> dict[str, Value]:
        pairs: list[tuple[str, Value]] = []
        for each in node.keywords:
            value = self.evaluate(each.value)
            if each.arg:
                pairs.append((each.arg, value))
            elif isinstance(value, Aggregate) and isinstance(value.kind, Keywords):
                pairs += zip(value.kind.names, value.items, strict=True)
            else:
                raise CompileError(
                    "** passes on only a function's own **kwargs", "name each argument"
                )
        if len(named := dict(pairs)) < len(pairs):
            raise CompileError("this call gives a keyword argument twice")
        return named

    def _call(self, node: ast.Call) -> Value:
        return self.calls.call(node)

    def _binary(self, node: ast.BinOp) -> Value:
        return self._e.hooks.folded(self._e, node) or self.operate(
            node.op, self.evaluate(node.left), self.evaluate(node.right)
        )

    def operate(self, operator: ast.operator, a: Value, b: Value) -> Value:
        e, symbol = self._e, symbol_of(operator)
        if self._is_update and (is_python_number(a) or is_python_number(b)):
            a, b = conversions.widen_half(e, a), conversions.widen_half(e, b)
        return e.hooks.binary(e, symbol, a, b) or operators.binary(e, symbol, a, b)

    def _unary(self, node: ast.UnaryOp) -> Value:
        e = self._e
        if folded := e.hooks.folded(e, node):
            return folded
        operand = self.evaluate(node.operand)
        if isinstance(node.op, ast.Not):
            return operators.negate(e, operand)
        symbol = symbol_of(node.op)
        return e.hooks.unary(e, symbol, operand) or operators.unary(e, symbol, operand)

    def _compare(self, node: ast.Compare) -> Value:
        left = self.evaluate(node.left)

        def link(operator: ast.cmpop, operand: ast.expr) -> Value:
            nonlocal left
            # A set that is only searched is as good as a tuple.
            if isinstance(operand, ast.Set) and isinstance(operator, ast.In | ast.NotIn):
                refuse_hashing(self._e, left)
                operand = ast.copy_location(ast.Tuple(operand.elts), operand)
            before, left = left, self.evaluate(operand)
            given = self._e, symbol_of(operator), before, left
            return self._e.hooks.compare(*given) or compare(*given)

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
        with contextlib.suppress(Unreachable):
            for operand in operands[:-1]:
                value = operand()
                names = ("short", "or") if stop_on else ("and", "short")
                stop, onward = self._cfg.fork(self._e.truth(value), names)[:: 1 if stop_on else -1]
                outcomes += ((path, value) for path in stop)
                if not self._cfg.join(onward, ""):
                    break
            else:
                value = operands[-1]()
                outcomes += ((path, value) for path in self._cfg.leave())
        return self._choose(outcomes)

    def _conditional(self, node: ast.IfExp) -> Value:
        outcomes: list[Outcome] = []
        for paths, arm in zip(self.test(node.test), (node.body, node.orelse), strict=True):
            if self._cfg.join(paths, "arm"):
                with contextlib.suppress(Unreachable):
                    value = self.evaluate(arm)
                    outcomes += ((path, value) for path in self._cfg.leave())
        return self._choose(outcomes)

    def _choose(self, outcomes: Sequence[Outcome]) -> Value:
        if not outcomes:
            raise Unreachable
        return self._cfg.choose(outcomes)

    _RULES: ClassVar[dict[type[ast.expr], Callable[["Expressions", Any], Value]]] = {
        ast.Constant: _constant,
        ast.Name: _name,
        ast.NamedExpr: _named,
        ast.Attribute: _attribute,
        ast.Subscript: _subscript,
        ast.Tuple: _tuple,
        ast.List: _list,
        ast.ListComp: _comprehension,
        ast.Slice: _slice,
        ast.JoinedStr: _string,
        ast.Lambda: closure,
        ast.Call: _call,
        ast.BinOp: _binary,
        ast.UnaryOp: _unary,
        ast.Compare: _compare,
        ast.BoolOp: _boolean,
        ast.IfExp: _conditional,
    }
