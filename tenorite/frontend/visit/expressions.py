"""The visitor for expressions. To support a new one, add a method and a row in `_RULES`."""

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
    make_aggregate,
    require_constant,
    type_error,
)
from tenorite.frontend.semantics import attributes, formatting, indexing, operators
from tenorite.frontend.semantics.comparisons import compare, refuse_custom_hash
from tenorite.frontend.semantics.formatting import Text, is_text
from tenorite.frontend.syntax.definition import defaults_of
from tenorite.frontend.syntax.unsupported import unsupported
from tenorite.frontend.visit.calls import Calls
from tenorite.frontend.visit.cfg_builder import Branches, OpenBlock
from tenorite.frontend.visit.comprehensions import Comprehensions
from tenorite.frontend.visit.function_state import FunctionState
from tenorite.frontend.visit.scope import check_outlives_step
from tenorite.types.aggregates import LIST, SLICE, EnumKind, Keywords
from tenorite.types.annotations import Pattern, VarArgsPattern, pattern_of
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
    """Return whether a value is an `int` or a `float` that is known only at run time."""
    return isinstance(value, Dynamic) and isinstance(value.type, Scalar) and value.type.weak


def _is_generic(host: object) -> bool:
    """Return whether subscripting an object makes a type, as in `Pair[float]`."""
    is_typing = typing.get_origin(host) is not None or type(host).__module__ == "typing"
    return is_typing or isinstance(host, type)


class Expressions:
    def __init__(self, state: FunctionState) -> None:
        self.state = state
        self._definition, self._e, self._cfg = state.definition, state.e, state.cfg
        self.comprehensions, self.calls = Comprehensions(self), Calls(self)
        self._is_update = False

    @contextlib.contextmanager
    def updating(self, is_update: bool) -> Iterator[None]:
        """Mark the update of a variable that holds a Python number, in which 16-bit floats widen.

        So a total is `f32` in an unrolled loop too, where no paths join to make it so.
        """
        outer = self._is_update
        self._is_update = is_update and self._e.hooks.has_python_numbers
        try:
            yield
        finally:
            self._is_update = outer

    def evaluate(self, node: ast.expr) -> Value:
        # This is `FunctionState.located` written out, because it is the frontend's hottest path.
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

    def evaluate_eagerly(self, node: ast.expr) -> Value:
        """Evaluate an expression whose items are all needed at once. An iterator gives a tuple."""
        if self.comprehensions.is_iterator(node):
            return self.comprehensions.collect(node)
        return self.evaluate(node)

    def peek(self, node: ast.expr) -> Value | None:
        """Return the value of a global or of a module's attribute, or None. No op is emitted."""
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
            is_last = operand is node.values[-1]
            operand_names = names if is_last else ("and", names[1]) if is_and else (names[0], "or")
            onward, stopped = self.test(operand, operand_names)[:: 1 if is_and else -1]
            decided += stopped
            if is_last or not self._cfg.join(onward, "and" if is_and else "or"):
                break
        return (onward, decided) if is_and else (decided, onward)

    def text(self, node: ast.expr) -> Text:
        """Return the text that `print` or an error shows. Only here may an f-string hold run-time
        values."""
        with self.state.located(node):
            if isinstance(node, ast.JoinedStr):
                return formatting.join_texts([self.text(part) for part in node.values])
            if isinstance(node, ast.BinOp) and is_text(node):
                return formatting.join_texts([self.text(node.left), self.text(node.right)])
            if isinstance(node, ast.IfExp) and is_text(node):
                condition = self._e.truth(self.evaluate(node.test))
                return formatting.select_text(
                    self._e, condition, self.text(node.body), self.text(node.orelse)
                )
            if not isinstance(node, ast.FormattedValue):
                return self._format(node, "s", "")
            if is_text(node.value) and node.conversion < 0 and not node.format_spec:
                return self.text(node.value)
            spec = ""
            if node.format_spec:
                hint = "a format's width and precision are constants"
                spec = formatting.constant_text(self.text(node.format_spec), hint)
            conversion = chr(node.conversion) if node.conversion > 0 else ""
            return self._format(node.value, conversion, spec)

    def _format(self, node: ast.expr, conversion: str, spec: str) -> Text:
        e = self._e
        if not (isinstance(node, ast.Attribute) and node.attr == "name"):
            return formatting.format_value(e, self.evaluate(node), conversion, spec)
        # The name of an enum's run-time member can be printed, although it is not a value.
        base = self.evaluate(node.value)
        if isinstance(base, Aggregate) and isinstance(base.kind, EnumKind):
            return formatting.format_by_member(
                e, base, lambda member: Static(member.name), conversion, spec
            )
        return formatting.format_value(e, attributes.get(e, base, node.attr), conversion, spec)

    def pattern(self, annotation: ast.expr) -> Pattern:
        """Evaluate an annotation."""
        if not self._e.hooks.reads_annotations:
            return None
        if isinstance(annotation, ast.Constant) and isinstance(annotation.value, str):
            raise CompileError("an annotation in a kernel cannot be a string", "drop the quotes")
        with self.state.located(annotation):
            return pattern_of(require_constant(self.evaluate(annotation), "an annotation"))

    def closure(self, node: ast.Lambda | ast.FunctionDef) -> Value:
        args = node.args
        defaults = {name: self.evaluate(default) for name, default in defaults_of(args).items()}
        parameters = *args.posonlyargs, *args.args, *args.kwonlyargs, *filter(None, [args.vararg])
        patterns = {arg.arg: self.pattern(arg.annotation) for arg in parameters if arg.annotation}
        if args.vararg:
            patterns[args.vararg.arg] = VarArgsPattern(patterns.get(args.vararg.arg))
        if isinstance(node, ast.FunctionDef) and node.returns:
            patterns["return"] = self.pattern(node.returns)
        return self.state.scope.closure(node, defaults, patterns)

    def _constant(self, node: ast.Constant) -> Value:
        return self._e.lift(node.value)

    def _f_string(self, node: ast.JoinedStr) -> Value:
        hint = "write it directly in print(...), assert or raise"
        return Static(formatting.constant_text(self.text(node), hint))

    def _name(self, node: ast.Name) -> Value:
        return self.state.scope.read(node)

    def _walrus(self, node: ast.NamedExpr) -> Value:
        scope, value = self.state.scope, self.evaluate(node.value)
        scope.assign(node.target.id, check_outlives_step(value) if scope.overlay else value)
        return self._name(node.target)

    def _attribute(self, node: ast.Attribute) -> Value:
        base, name = self.evaluate(node.value), self._definition.mangle(node.attr)
        spelling = getattr(node.value, "id", "") or getattr(node.value, "attr", "")
        return attributes.get(self._e, base, name, spelling)

    def _subscript(self, node: ast.Subscript) -> Value:
        base, index = self.evaluate(node.value), self.evaluate(node.slice)
        if isinstance(base, Static) and _is_generic(base.value):
            try:
                return Static(base.value[require_constant(index, "a type's argument")])
            except (TypeError, KeyError) as error:
                raise CompileError(f"{type(error).__name__}: {error}") from None
        return indexing.subscript(self._e, base, index)

    def _slice(self, node: ast.Slice) -> Value:
        e, parts = self._e, (node.lower, node.upper, node.step)
        bounds = [self.evaluate(part) if part else NONE for part in parts]
        return Aggregate(
            tuple(e.hooks.cast_slice_bound(e, bound) or bound for bound in bounds), SLICE
        )

    def _tuple(self, node: ast.Tuple) -> Value:
        return make_aggregate(self.spread(node.elts))

    def _list(self, node: ast.List) -> Value:
        if not node.elts:
            raise unsupported(node)
        return make_aggregate(self.spread(node.elts), LIST)

    def _comprehension(self, node: ast.ListComp) -> Value:
        return self.comprehensions.collect(node, LIST)

    def spread(self, nodes: Sequence[ast.expr], is_eager: bool = False) -> list[Value]:
        """Evaluate the items of a tuple or the arguments of a call, and expand those with a `*`."""
        values: list[Value] = []
        for node in nodes:
            if not isinstance(node, ast.Starred):
                values.append(self.evaluate_eagerly(node) if is_eager else self.evaluate(node))
                continue
            starred = self.evaluate_eagerly(node.value)
            if (items := indexing.fixed_items(self._e, starred)) is None:
                raise type_error(starred, "* needs a tuple or a vector, not {}")
            values += items
        return values

    def keywords(self, node: ast.Call) -> dict[str, Value]:
        """Evaluate a call's keyword arguments, and expand those with a `**`."""
        pairs: list[tuple[str, Value]] = []
        for keyword in node.keywords:
            value = self.evaluate(keyword.value)
            if keyword.arg:
                pairs.append((keyword.arg, value))
            elif isinstance(value, Aggregate) and isinstance(value.kind, Keywords):
                pairs += zip(value.kind.names, value.items, strict=True)
            else:
                raise CompileError(
                    "** passes on only a function's own **kwargs", "name each argument"
                )
        if len(keywords := dict(pairs)) < len(pairs):
            raise CompileError("this call gives a keyword argument twice")
        return keywords

    def _call(self, node: ast.Call) -> Value:
        return self.calls.call(node)

    def _binary(self, node: ast.BinOp) -> Value:
        return self._e.hooks.fold(self._e, node) or self.operate(
            node.op, self.evaluate(node.left), self.evaluate(node.right)
        )

    def operate(self, operator: ast.operator, a: Value, b: Value) -> Value:
        e, symbol = self._e, symbol_of(operator)
        if self._is_update and (is_python_number(a) or is_python_number(b)):
            a, b = conversions.widen_half(e, a), conversions.widen_half(e, b)
        return e.hooks.binary(e, symbol, a, b) or operators.binary(e, symbol, a, b)

    def _unary(self, node: ast.UnaryOp) -> Value:
        e = self._e
        if folded := e.hooks.fold(e, node):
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
                refuse_custom_hash(self._e, left)
                operand = ast.copy_location(ast.Tuple(operand.elts), operand)
            before, left = left, self.evaluate(operand)
            operands = self._e, symbol_of(operator), before, left
            return self._e.hooks.compare(*operands) or compare(*operands)

        links = zip(node.ops, node.comparators, strict=True)
        return self._short_circuit([partial(link, *pair) for pair in links], stop_on=False)

    def _boolean(self, node: ast.BoolOp) -> Value:
        operands = [partial(self.evaluate, operand) for operand in node.values]
        return self._short_circuit(operands, stop_on=isinstance(node.op, ast.Or))

    def _short_circuit(self, operands: Sequence[Callable[[], Value]], stop_on: bool) -> Value:
        """Return the first operand whose truth is `stop_on`, or else the last."""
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
        return self._cfg.choose(outcomes)

    def _conditional(self, node: ast.IfExp) -> Value:
        outcomes: list[Outcome] = []
        for paths, arm in zip(self.test(node.test), (node.body, node.orelse), strict=True):
            if self._cfg.join(paths, "arm"):
                with contextlib.suppress(Unreachable):
                    value = self.evaluate(arm)
                    outcomes += ((path, value) for path in self._cfg.leave())
        return self._cfg.choose(outcomes)

    _RULES: ClassVar[dict[type[ast.expr], Callable[["Expressions", Any], Value]]] = {
        ast.Constant: _constant,
        ast.Name: _name,
        ast.NamedExpr: _walrus,
        ast.Attribute: _attribute,
        ast.Subscript: _subscript,
        ast.Tuple: _tuple,
        ast.List: _list,
        ast.ListComp: _comprehension,
        ast.Slice: _slice,
        ast.JoinedStr: _f_string,
        ast.Lambda: closure,
        ast.Call: _call,
        ast.BinOp: _binary,
        ast.UnaryOp: _unary,
        ast.Compare: _compare,
        ast.BoolOp: _boolean,
        ast.IfExp: _conditional,
    }
