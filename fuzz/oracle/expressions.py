"""Rewrites a kernel's expressions."""

import ast
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from types import NoneType
from typing import NamedTuple

import numpy as np

from fuzz.oracle import Unspecified, require
from fuzz.oracle.arithmetic import INTEGERS, KINDS, NAMES
from fuzz.oracle.host import is_host_expression
from fuzz.oracle.operations import binary, builtin, reduction, stream, unary
from fuzz.oracle.promotion import is_python_number, one_of, widened
from fuzz.oracle.terms import (
    NONE,
    Array,
    Closure,
    Maybe,
    Term,
    Variables,
    bound,
    computed,
    converted,
    tuple_of,
    varying,
)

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


class Iteration(NamedTuple):
    text: str
    items: Sequence[Term]
    """The type of each trip's item if the loop is unrolled, or else the one type of all."""
    unrolled: bool = False


def function_of(node: ast.Lambda) -> ast.FunctionDef:
    (definition,) = ast.parse(f"def f({ast.unparse(node.args)}): return 0").body
    assert isinstance(definition, ast.FunctionDef)
    definition.body = [ast.Return(node.body)]
    return definition


def _array(text: str, kind: type) -> Term:
    return Term(text, Array, items=(Term("", kind),))


@dataclass(frozen=True)
class Expressions:
    variables: Variables
    call: Callable[[str | Term | ast.expr, Sequence[Term]], Term]
    """Calls a closure, or what the module defines under a name; or reads host state."""
    updates: bool = False
    """The value is for a variable that holds a Python number, and yields to no 16-bit float."""

    def operate(self, op: ast.operator, a: Term, b: Term) -> Term:
        if self.updates and (is_python_number(a) or is_python_number(b)):
            a, b = widened(a), widened(b)
        return binary(_BINARY[type(op)], a, b)

    def number(self, node: ast.expr) -> Term:
        term = self.term(node)
        require(term.kind in NAMES, "not a number")
        return term

    def integer(self, node: ast.expr) -> Term:
        term = self.term(node)
        require(term.kind in INTEGERS and term.fits(np.int64), "not an integer that fits")
        return term

    def test(self, node: ast.expr) -> Term:
        """Only the truth of a condition matters, so its operands are not promoted."""
        if not isinstance(node, ast.BoolOp):
            term = self.number(node)
            return computed(f"bool({term.text})", bool, term)
        is_and, read, texts = isinstance(node.op, ast.And), self, []
        for value in node.values:
            part, read = read.test(value), read.given(value, is_and)
            if not part.is_constant:
                texts.append(part.text)
            elif part.value != is_and:
                require(not texts, "a condition that may be decided")
                return part
        if not texts:
            return part
        return Term(f"({(' and ' if is_and else ' or ').join(texts)})", bool)

    def given(self, test: ast.expr, outcome: bool) -> "Expressions":
        """The variables once `test` has come out so: it may have shown that one is not None."""
        match test:
            case ast.Compare(ast.Name(name), [ast.Is() | ast.IsNot() as op]):
                term = self.variables.get(name, NONE)
                if term.kind is Maybe and isinstance(op, ast.IsNot) == outcome:
                    present = varying(name, term.items[0])
                    return replace(self, variables=self.variables | {name: present})
            case ast.UnaryOp(ast.Not(), operand):
                return self.given(operand, not outcome)
            case ast.BoolOp(op, values) if isinstance(op, ast.And) == outcome:
                for value in values:
                    self = self.given(value, outcome)
        return self

    def term(self, node: ast.expr) -> Term:
        if is_host_expression(node):
            return self.call(node, ())
        match node:
            case ast.Constant(None):
                return NONE
            case ast.Constant(bool() | int() | float() as value):
                return Term(f"({ast.unparse(node)})", type(value), value)
            case ast.Attribute(ast.Name("math"), "inf" | "nan" as name):
                return Term(f"math.{name}", float, getattr(math, name))
            case ast.Attribute(whole, name):
                record = self.term(whole)
                require(record.kind is tuple and name in record.fields, "no such field")
                return self._item(record, record.fields.index(name))
            case ast.Name(name) if name in self.variables:
                term = self.variables[name]
                return self._closure(term.definition) if term.text == "def" else term
            case ast.Lambda():
                return self._closure(function_of(node))
            case ast.Tuple(items):
                return tuple_of([self.number(item) for item in items])
            case ast.BinOp(left, op, right):
                return self.operate(op, self.number(left), self.number(right))
            case ast.UnaryOp(ast.Not(), operand):
                test = self.test(operand)
                return computed(f"(not {test.text})", bool, test)
            case ast.UnaryOp(op, operand):
                return unary(_UNARY[type(op)], self.number(operand))
            case ast.BoolOp(op, [left, right]):
                is_and = isinstance(op, ast.And)
                a, b = self.number(left), self.given(left, is_and).number(right)
                if a.is_constant:
                    return b if bool(a.value) == is_and else a
                return one_of(f"({a.text} {'and' if is_and else 'or'} {b.text})", [a, b])
            case ast.IfExp(condition, left, right):
                if (test := self.test(condition)).is_constant:
                    return self.term(left if test.value else right)
                a = self.given(condition, True).term(left)
                b = self.given(condition, False).term(right)
                # That is a constant whose test may raise, and a constant's text must not.
                require(not (a.is_constant and a.value == b.value), "one constant on both sides")
                return one_of(f"({a.text} if {test.text} else {b.text})", [a, b], test)
            case ast.Compare():
                return self._compare(node)
            case ast.Subscript():
                return self._subscript(node)
            case ast.Call(function, arguments, []):
                return self._call(ast.unparse(function), arguments)
        raise Unspecified(f"the expression {ast.unparse(node)}")

    def _compare(self, node: ast.Compare) -> Term:
        match node.ops, node.comparators:
            case [ast.Is() | ast.IsNot() as op], [ast.Constant(None)]:
                require(isinstance(node.left, ast.Name), "`is` on more than a name")
                a, is_none = self.term(node.left), isinstance(op, ast.Is)
                if a.kind is Maybe:
                    return Term(f"({a.text} {'is' if is_none else 'is not'} None)", bool)
                require(a.kind is NoneType and a.certain, "a test that may be decided")
                return computed(str(is_none), bool)
            case [ast.In() | ast.NotIn() as op], [right]:
                a, among = self.number(node.left), self.term(right)
                require(among.kind is tuple and among.items, "`in` without a tuple")
                require(not a.is_constant, "a comparison that may be decided")
                found = f"contains({a.text}, {among.text})"
                return Term(found if isinstance(op, ast.In) else f"(not {found})", bool)
        require(all(type(op) in _COMPARE for op in node.ops), "a chain with `in` or `is`")
        terms = [self.number(each) for each in (node.left, *node.comparators)]
        constants = sum(term.is_constant for term in terms)
        require(len(terms) == 2 or constants < 2, "a comparison that may be decided")
        links = zip(node.ops, terms[1:], strict=True)
        rest = "".join(f" {_COMPARE[type(op)]} {term.text}" for op, term in links)
        return computed(f"bool({terms[0].text}{rest})", bool, *terms)

    def place(self, node: ast.Subscript) -> tuple[Term, ast.expr]:
        """What is indexed, and by what. A thread is given only its own row of each argument."""
        match node:
            case ast.Subscript(ast.Name(name), ast.Tuple([ast.Name("row"), where])):
                require(name.startswith(("in_", "out_")), "not an argument")
                return _array(name, KINDS[name.partition("_")[2]]), where
        return self.term(node.value), node.slice

    def element(self, array: Term, where: ast.expr) -> str:
        """The text of an element, for reading or writing."""
        require(array.kind is Array, "not an array")
        return f"{array.text}[position({self.integer(where).text})]"

    def _subscript(self, node: ast.Subscript) -> Term:
        match node:
            case ast.Subscript(ast.Name(name), ast.Name("row")) if name.startswith("in_"):
                return _array(name, KINDS[name.partition("_")[2]])
        whole, where = self.place(node)
        if whole.kind is tuple:
            index = self.integer(where)
            if index.is_constant:
                return self._item(whole, int(index.value))
            return one_of(f"{whole.text}[position({index.text})]", whole.items, index)
        require(whole.kind is Array, "not an array")
        if not isinstance(where, ast.Slice):
            return Term(converted(self.element(whole, where), whole.items[0]), whole.items[0].kind)
        parts = [each and self.integer(each) for each in (where.lower, where.upper, where.step)]
        require(not parts[2] or parts[2].value != 0, "a constant step of zero")
        text = ":".join(part.text if part else "" for part in parts)
        return varying(f"{whole.text}[{text}]", whole)

    def _item(self, whole: Term, position: int) -> Term:
        require(-len(whole.items) <= position < len(whole.items), "no such item")
        require(not whole.items[position].is_constant, "an item that may be constant")
        return whole.item(position)

    def _call(self, name: str, given: Sequence[ast.expr]) -> Term:
        match name, given:
            case "tn.local", [ast.Constant(int(length)), ast.Attribute(_, spelled)]:
                return _array(f"np.full({length}, UNWRITTEN)", KINDS[spelled])
            case "len", [array] if (whole := self.term(array)).kind is Array:
                return Term(f"len({whole.text})", int)
            case _, [ast.GeneratorExp(item, [ast.comprehension(ast.Name(own), over, filters)])]:
                if name == "tuple" or self.iteration(over).unrolled:
                    require(not filters, "a filter that may decide which types meet")
                    return self._each_item(name, item, own, self._fixed(over))
                return self._any_length(name, item, own, self.iteration(over), filters)
        if name in self.variables:
            return self.call(self.term(ast.Name(name)), [self.term(each) for each in given])
        if name.startswith(("helper", "Record")):
            return self.call(name, [self.term(each) for each in given])
        return builtin(name, [self.number(each) for each in given])

    def _enclosed(self) -> Variables:
        """What an inner scope may read. Python raises another error for an unassigned variable."""
        return {name: term for name, term in self.variables.items() if term.certain}

    def _closure(self, definition: ast.FunctionDef | None) -> Term:
        """A function with the variables as they are now. None can change before it returns."""
        assert definition is not None
        own = {each.arg for each in definition.args.args}
        names = {node.id for node in ast.walk(definition) if isinstance(node, ast.Name)}
        own |= {
            node.id
            for node in ast.walk(definition)
            if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)
        }
        captured = sorted(self.variables.keys() & names - own)
        require(self._enclosed().keys() >= set(captured), "a capture that may be unassigned")
        whole = tuple_of([self.term(ast.Name(name)) for name in captured], captured)
        return replace(whole, kind=Closure, definition=definition)

    def _fixed(self, node: ast.expr) -> Term:
        """What a comprehension runs over."""
        match node:
            case ast.Call(ast.Name("range"), [ast.Constant(int(length))]):
                return tuple_of([Term(str(k), int, k) for k in range(length)])
        require((whole := self.term(node)).kind is tuple, "a comprehension of unknown length")
        return whole

    def _each_item(self, function: str, node: ast.expr, own: str, trips: Term) -> Term:
        """A generator whose items may differ in type. Only `tuple` makes its variable constant."""
        items = []
        for k, item in enumerate(trips.items):
            variable = bound(own, item, once=function == "tuple")
            term = replace(self, variables=self._enclosed() | {own: variable}).number(node)
            require(not term.is_constant, "an item that may be constant")
            items.append(Term(f"(lambda {own}: {term.text})(trips[{k}])", term.kind))
        result = reduction(function, items)
        return replace(result, text=f"(lambda trips: {result.text})({trips.text})")

    def _any_length(
        self, function: str, node: ast.expr, own: str, trips: Iteration, filters: list[ast.expr]
    ) -> Term:
        variable = varying(converted(own, trips.items[0]), trips.items[0])
        inside = replace(self, variables=self._enclosed() | {own: variable})
        item, tests = inside.number(node), [inside.test(each) for each in filters]
        require(not any(term.is_constant for term in (item, *tests)), "it may be decided")
        text = f"({item.text} for {own} in {trips.text}{''.join(' if ' + t.text for t in tests)})"
        return stream(function, replace(item, text=text))

    def iteration(self, node: ast.expr) -> Iteration:
        match node:
            case ast.Call(ast.Name("range"), bounds):
                texts = ", ".join(self.integer(each).text for each in bounds)
                return Iteration(f"range({texts})", [Term("", int)])
            case ast.Call(ast.Name("enumerate"), [inner]):
                text, items, unrolled = self.iteration(inner)
                pairs = [tuple_of([Term("", int), item]) for item in items]
                return Iteration(f"enumerate({text})", pairs, unrolled)
            case ast.Call(ast.Name("reversed"), [inner]):
                text, items, unrolled = self.iteration(inner)
                require(not text.startswith(("enumerate", "zip", "reversed")), "not a sequence")
                return Iteration(f"reversed({text})", items[::-1], unrolled)
            case ast.Call(ast.Name("zip"), [first, second]):
                a, b = self.iteration(first), self.iteration(second)
                require(a.unrolled == b.unrolled, "an unrolled loop that may end early")
                pairs = [tuple_of(pair) for pair in zip(a.items, b.items, strict=False)]
                return Iteration(f"zip({a.text}, {b.text})", pairs, a.unrolled)
        whole = self.term(node)
        require(whole.kind in (tuple, Array), "a loop over something else")
        return Iteration(whole.text, varying("", whole).items, whole.kind is tuple)
