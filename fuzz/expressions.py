"""Rewrites a kernel's expression as Python in which every conversion is spelled out."""

import ast
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fuzz import arithmetic
from fuzz.arithmetic import FLOATS, INTEGERS, KINDS, NAMES
from fuzz.promotion import Term, Unspecified, counted, fits, promoted, require, result_of

SCOPE: dict[str, Any] = {**vars(arithmetic), **KINDS}
"""The globals of the rewritten text."""

Variables = dict[str, Term]

_BINARY = {
    ast.Add: "add",
    ast.Sub: "sub",
    ast.Mult: "mul",
    ast.Div: "truediv",
    ast.FloorDiv: "floordiv",
    ast.Mod: "mod",
    ast.Pow: "pow",
    ast.LShift: "lshift",
    ast.RShift: "rshift",
    ast.BitAnd: "and_",
    ast.BitOr: "or_",
    ast.BitXor: "xor",
}
_UNARY = {ast.USub: "neg", ast.UAdd: "pos", ast.Invert: "invert"}
_COMPARE = {ast.Eq: "==", ast.NotEq: "!=", ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">="}


def computed(text: str, kind: type, *operands: Term) -> Term:
    """An expression of constants is a constant."""
    if not all(operand.is_constant for operand in operands):
        return Term(text, kind)
    try:
        with np.errstate(all="ignore"):
            return Term(text, kind, eval(text, SCOPE))
    except (ArithmeticError, IndexError, ValueError) as error:
        raise Unspecified("a constant that raises") from error


def converted(text: str, kind: type) -> str:
    return f"convert({text}, {NAMES[kind]})"


def one_of(text: str, choices: Sequence[Term], *deciders: Term) -> Term:
    """`text` gives one of `choices`, so it has their promoted type."""
    kind = promoted(*choices)
    return computed(converted(text, kind), kind, *choices, *deciders)


def tuple_of(items: Sequence[Term]) -> Term:
    return Term(f"({''.join(item.text + ', ' for item in items)})", tuple, items=tuple(items))


def _exact(text: str, *operands: Term) -> Term:
    """Constant integers do not wrap."""
    term = computed(text, int, *operands)
    require(-(2**63) <= term.value < 2**64, "a constant wider than any type")
    return term


def binary(name: str, a: Term, b: Term) -> Term:
    kind = result_of(name, a, b)
    operands = f"{NAMES[kind]}, {a.text}, {b.text}"
    if name == "pow" and kind in FLOATS:
        require(b.adapts and b.value in (2, 3) and not a.is_constant, "an inexact power")
    elif name == "pow":
        require(not b.is_constant or b.value >= 0, "an inexact power")
    if name in ("floordiv", "mod") and kind in INTEGERS:
        require(not b.is_constant or b.value != 0, "a constant divisor of zero")
    if kind is int and a.is_constant and b.is_constant:
        require(name not in ("pow", "lshift") or b.value <= 64, "a huge constant")
        return _exact(f"operator.{name}(int({a.text}), int({b.text}))", a, b)
    if name == "pow":
        return computed(f"power({operands})", kind, a, b)
    function = "shift" if name in ("lshift", "rshift") else "binary"
    return computed(f"{function}({name!r}, {operands})", kind, a, b)


def _unary(name: str, a: Term) -> Term:
    if a.adapts:
        return _exact(f"operator.{name}({a.text})", a)
    require(name != "invert" or a.kind not in FLOATS, "the bits of a float")
    kind = a.kind if name == "invert" else counted(a.kind)
    return computed(f"unary({name!r}, {NAMES[kind]}, {a.text})", kind, a)


def _builtin(name: str, arguments: Sequence[Term]) -> Term:
    texts = ", ".join(argument.text for argument in arguments)
    match name, arguments:
        case _, [a] if kind := KINDS.get(name.removeprefix("tn.")):
            require(not a.adapts or kind not in INTEGERS or fits(a.value, kind), "it does not fit")
            if a.is_constant and a.kind is not int and kind is int:
                require(abs(float(a.value)) < 2**63, "a constant that may stay exact")
            return computed(converted(a.text, kind), kind, a)
        case "abs", [a]:
            return _unary("abs", a)
        case "min" | "max", [_, _, *_]:
            return one_of(f"{name}({texts})", arguments)
        case "divmod", [a, b]:
            return tuple_of([binary("floordiv", a, b), binary("mod", a, b)])
        case "round" | "math.floor" | "math.ceil" | "math.trunc", [a]:
            require(not a.is_constant or abs(float(a.value)) < 2**63, "it may stay exact")
            return computed(f"whole({name}, {texts})", int, a)
        case "math.isnan" | "math.isinf" | "math.isfinite", [a]:
            return computed(f"{name}({texts})", bool, a)
        case "math.sqrt" | "math.fabs", [a] if a.kind in FLOATS:
            return computed(converted(f"np{name.removeprefix('math')}({texts})", a.kind), a.kind, a)
    raise Unspecified(f"a call of {name}")


@dataclass
class Expressions:
    variables: Variables
    call_helper: Callable[[str, Sequence[Term]], Term]

    def number(self, node: ast.expr) -> Term:
        term = self.term(node)
        require(term.kind is not tuple, "a tuple is not a number")
        return term

    def integer(self, node: ast.expr) -> Term:
        term = self.term(node)
        require(term.kind in INTEGERS, "not an integer")
        require(not term.adapts or fits(term.value, int), "it does not fit")
        return term

    def test(self, node: ast.expr) -> Term:
        """Only the truth of a condition matters, so its operands are not promoted."""
        if not isinstance(node, ast.BoolOp):
            term = self.number(node)
            return computed(f"bool({term.text})", bool, term)
        parts = [self.test(value) for value in node.values]
        require(not any(part.is_constant for part in parts), "a condition that may be decided")
        word = " and " if isinstance(node.op, ast.And) else " or "
        return Term(f"({word.join(part.text for part in parts)})", bool)

    def term(self, node: ast.expr) -> Term:
        match node:
            case ast.Constant(bool() | int() | float() as value):
                return Term(f"({ast.unparse(node)})", type(value), value)
            case ast.Attribute(ast.Name("math"), "inf" | "nan" as name):
                return Term(f"math.{name}", float, getattr(math, name))
            case ast.Name(name) if name in self.variables:
                return self.variables[name]
            case ast.Tuple(items):
                return tuple_of([self.number(item) for item in items])
            case ast.BinOp(left, op, right):
                return binary(_BINARY[type(op)], self.number(left), self.number(right))
            case ast.UnaryOp(ast.Not(), operand):
                test = self.test(operand)
                return computed(f"(not {test.text})", bool, test)
            case ast.UnaryOp(op, operand):
                return _unary(_UNARY[type(op)], self.number(operand))
            case ast.BoolOp(op, [left, right]):
                a, b, is_and = self.number(left), self.number(right), isinstance(op, ast.And)
                if a.is_constant:
                    return b if bool(a.value) == is_and else a
                return one_of(f"({a.text} {'and' if is_and else 'or'} {b.text})", [a, b])
            case ast.IfExp(condition, left, right):
                test, a, b = self.test(condition), self.number(left), self.number(right)
                if test.is_constant:
                    return a if test.value else b
                return one_of(f"({a.text} if {test.text} else {b.text})", [a, b], test)
            case ast.Compare(left, [ast.In() | ast.NotIn() as op], [ast.Tuple() as right]):
                a, among = self.number(left), self.term(right)
                require(not a.is_constant, "a comparison that may be decided")
                # `in` itself would find a NaN by its identity.
                found = f"(lambda a, among: any(a == b for b in among))({a.text}, {among.text})"
                return Term(found if isinstance(op, ast.In) else f"(not {found})", bool)
            case ast.Compare(left, ops, rights) if all(type(op) in _COMPARE for op in ops):
                terms = [self.number(each) for each in (left, *rights)]
                constants = sum(term.is_constant for term in terms)
                require(len(terms) == 2 or constants < 2, "a comparison that may be decided")
                links = zip(ops, terms[1:], strict=True)
                rest = "".join(f" {_COMPARE[type(op)]} {term.text}" for op, term in links)
                return computed(f"bool({terms[0].text}{rest})", bool, *terms)
            case ast.Subscript(ast.Tuple() as items, where):
                among, index = self.term(items), self.integer(where)
                require(not index.is_constant, "an index that may skip the other items")
                text = f"{among.text}[position({index.text}, {len(among.items)})]"
                return one_of(text, among.items, index)
            case ast.Subscript(ast.Name(name), ast.Tuple([ast.Name("row"), where])):
                text = f"{name}[position({self.integer(where).text}, len({name}))]"
                kind = KINDS[name.partition("_")[2]]
                return Term(converted(text, kind), kind)
            case ast.Call(function, given):
                name, arguments = ast.unparse(function), [self.number(each) for each in given]
                if name.startswith("helper"):
                    return self.call_helper(name, arguments)
                return _builtin(name, arguments)
        raise Unspecified(f"the expression {ast.unparse(node)}")


def bound(name: str, term: Term, once: bool) -> Term:
    """The variable `name` after it is given `term`. Only one assigned `once` can be a constant."""
    if once and term.is_constant:
        return term
    require(not term.adapts or fits(term.value, int), "it does not fit")
    return replace(term, text=name, value=None)
