"""Infers the types of a kernel's expressions, and rewrites them as plain Python."""

import ast
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from types import NoneType
from typing import NamedTuple

import numpy as np

from fuzz.oracle import Unspecified, require
from fuzz.oracle.arithmetic import INTEGERS, TYPE_NAMES, TYPES_BY_NAME
from fuzz.oracle.host import is_host_expression
from fuzz.oracle.operations import binary, builtin, reduce_in_loop, reduce_unrolled, unary
from fuzz.oracle.promotion import is_python_number, select_among, widen_half
from fuzz.oracle.terms import (
    NONE,
    Array,
    Closure,
    Maybe,
    Term,
    Variables,
    bind,
    convert_text,
    fold,
    make_dynamic,
    tuple_of,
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
    """The rewritten iterable of a loop, and the types of its items."""

    text: str
    items: Sequence[Term]
    """The type of each item if the loop is unrolled, or else the one type that all have."""
    unrolled: bool = False


def lambda_as_def(node: ast.Lambda) -> ast.FunctionDef:
    (definition,) = ast.parse(f"def f({ast.unparse(node.args)}): return 0").body
    assert isinstance(definition, ast.FunctionDef)
    definition.body = [ast.Return(node.body)]
    return definition


def _array(text: str, ty: type) -> Term:
    return Term(text, Array, items=(Term("", ty),))


@dataclass(frozen=True)
class ExpressionRewriter:
    """Rewrites expressions, given the variables at one point of a function."""

    variables: Variables
    call: Callable[[str | Term | ast.expr, Sequence[Term]], Term]
    """Rewrites a call of a closure or of a module-level name, or a read of host state."""
    updates: bool = False
    """Whether the value updates a variable that holds a Python number, as in `s += v`.

    16-bit floats then widen to `f32`, so that the variable does not become one.
    """

    def operate(self, op: ast.operator, a: Term, b: Term) -> Term:
        if self.updates and (is_python_number(a) or is_python_number(b)):
            a, b = widen_half(a), widen_half(b)
        return binary(_BINARY[type(op)], a, b)

    def number(self, node: ast.expr) -> Term:
        term = self.term(node)
        require(term.ty in TYPE_NAMES, "not a number")
        return term

    def integer(self, node: ast.expr) -> Term:
        term = self.term(node)
        require(term.ty in INTEGERS and term.fits(np.int64), "not an integer that fits")
        return term

    def test(self, node: ast.expr) -> Term:
        """Rewrite a condition. Only its truth matters, so its operands are not promoted."""
        if not isinstance(node, ast.BoolOp):
            term = self.number(node)
            return fold(f"bool({term.text})", bool, term)
        is_and, rewriter, texts = isinstance(node.op, ast.And), self, []
        for value in node.values:
            part, rewriter = rewriter.test(value), rewriter.assuming(value, is_and)
            if not part.is_constant:
                texts.append(part.text)
            elif part.value != is_and:
                require(not texts, "a condition that may be decided")
                return part
        if not texts:
            return part
        return Term(f"({(' and ' if is_and else ' or ').join(texts)})", bool)

    def assuming(self, test: ast.expr, outcome: bool) -> "ExpressionRewriter":
        """Narrow the optionals that are known not to be None once `test` has given `outcome`."""
        match test:
            case ast.Compare(ast.Name(name), [ast.Is() | ast.IsNot() as op]):
                term = self.variables.get(name, NONE)
                if term.ty is Maybe and isinstance(op, ast.IsNot) == outcome:
                    present = make_dynamic(name, term.items[0])
                    return replace(self, variables=self.variables | {name: present})
            case ast.UnaryOp(ast.Not(), operand):
                return self.assuming(operand, not outcome)
            case ast.BoolOp(op, values) if isinstance(op, ast.And) == outcome:
                for value in values:
                    self = self.assuming(value, outcome)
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
            case ast.Attribute(base, name):
                record = self.term(base)
                require(record.ty is tuple and name in record.fields, "no such field")
                return self._item(record, record.fields.index(name))
            case ast.Name(name) if name in self.variables:
                term = self.variables[name]
                return self._closure(term.definition) if term.text == "def" else term
            case ast.Lambda():
                return self._closure(lambda_as_def(node))
            case ast.Tuple(items):
                return tuple_of([self.number(item) for item in items])
            case ast.BinOp(left, op, right):
                return self.operate(op, self.number(left), self.number(right))
            case ast.UnaryOp(ast.Not(), operand):
                test = self.test(operand)
                return fold(f"(not {test.text})", bool, test)
            case ast.UnaryOp(op, operand):
                return unary(_UNARY[type(op)], self.number(operand))
            case ast.BoolOp(op, [left, right]):
                is_and = isinstance(op, ast.And)
                a, b = self.number(left), self.assuming(left, is_and).number(right)
                if a.is_constant:
                    return b if bool(a.value) == is_and else a
                return select_among(f"({a.text} {'and' if is_and else 'or'} {b.text})", [a, b])
            case ast.IfExp(condition, left, right):
                if (test := self.test(condition)).is_constant:
                    return self.term(left if test.value else right)
                a = self.assuming(condition, True).term(left)
                b = self.assuming(condition, False).term(right)
                # That would be a constant whose test may raise, but a constant must never raise.
                is_decided = a.is_constant and a.ty is b.ty and a.value == b.value
                require(not is_decided, "one constant on both sides")
                return select_among(f"({a.text} if {test.text} else {b.text})", [a, b], test)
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
                if a.ty is Maybe:
                    return Term(f"({a.text} {'is' if is_none else 'is not'} None)", bool)
                require(a.ty is NoneType and a.is_assigned, "a test that may be decided")
                return fold(str(is_none), bool)
            case [ast.In() | ast.NotIn() as op], [right]:
                a, container = self.number(node.left), self.term(right)
                require(container.ty is tuple and container.items, "`in` without a tuple")
                require(not a.is_constant, "a comparison that may be decided")
                text = f"contains({a.text}, {container.text})"
                return Term(text if isinstance(op, ast.In) else f"(not {text})", bool)
        require(all(type(op) in _COMPARE for op in node.ops), "a chain with `in` or `is`")
        terms = [self.number(operand) for operand in (node.left, *node.comparators)]
        constants = sum(term.is_constant for term in terms)
        require(len(terms) == 2 or constants < 2, "a comparison that may be decided")
        links = zip(node.ops, terms[1:], strict=True)
        rest = "".join(f" {_COMPARE[type(op)]} {term.text}" for op, term in links)
        return fold(f"bool({terms[0].text}{rest})", bool, *terms)

    def split_subscript(self, node: ast.Subscript) -> tuple[Term, ast.expr]:
        """Return the indexed value and the index. A thread gets only its row of an argument."""
        match node:
            case ast.Subscript(ast.Name(name), ast.Tuple([ast.Name("row"), subscript])):
                require(name.startswith(("in_", "out_")), "not an argument")
                return _array(name, TYPES_BY_NAME[name.partition("_")[2]]), subscript
        return self.term(node.value), node.slice

    def element(self, array: Term, subscript: ast.expr) -> str:
        """Return the text of an array element, for reading or writing."""
        require(array.ty is Array, "not an array")
        return f"{array.text}[clamp_index({self.integer(subscript).text})]"

    def _subscript(self, node: ast.Subscript) -> Term:
        match node:
            case ast.Subscript(ast.Name(name), ast.Name("row")) if name.startswith("in_"):
                return _array(name, TYPES_BY_NAME[name.partition("_")[2]])
        base, subscript = self.split_subscript(node)
        if base.ty is tuple:
            index = self.integer(subscript)
            if index.is_constant:
                return self._item(base, int(index.value))
            return select_among(f"{base.text}[clamp_index({index.text})]", base.items, index)
        require(base.ty is Array, "not an array")
        if not isinstance(subscript, ast.Slice):
            return Term(
                convert_text(self.element(base, subscript), base.items[0]), base.items[0].ty
            )
        parts = [
            limit and self.integer(limit)
            for limit in (subscript.lower, subscript.upper, subscript.step)
        ]
        require(not parts[2] or parts[2].value != 0, "a constant step of zero")
        text = ":".join(part.text if part else "" for part in parts)
        return make_dynamic(f"{base.text}[{text}]", base)

    def _item(self, aggregate: Term, position: int) -> Term:
        require(-len(aggregate.items) <= position < len(aggregate.items), "no such item")
        require(not aggregate.items[position].is_constant, "an item that may be constant")
        return aggregate.item(position)

    def _call(self, name: str, arguments: Sequence[ast.expr]) -> Term:
        match name, arguments:
            case "tn.local", [ast.Constant(int(length)), ast.Attribute(_, type_name)]:
                return _array(f"np.full({length}, UNWRITTEN)", TYPES_BY_NAME[type_name])
            case "len", [array] if (term := self.term(array)).ty is Array:
                return Term(f"len({term.text})", int)
            case _, [
                ast.GeneratorExp(item, [ast.comprehension(ast.Name(target), iterable, filters)])
            ]:
                if name == "tuple" or self.iteration(iterable).unrolled:
                    require(not filters, "a filter that may decide which types meet")
                    return self._unrolled_generator(
                        name, item, target, self._constant_length_items(iterable)
                    )
                return self._looping_generator(
                    name, item, target, self.iteration(iterable), filters
                )
        if name in self.variables:
            return self.call(
                self.term(ast.Name(name)), [self.term(argument) for argument in arguments]
            )
        if name.startswith(("helper", "Record")):
            return self.call(name, [self.term(argument) for argument in arguments])
        return builtin(name, [self.number(argument) for argument in arguments])

    def _capturable(self) -> Variables:
        """Return the variables that an inner scope may read: those that are surely assigned.

        Python raises a different error when an inner scope reads an unassigned one.
        """
        return {name: term for name, term in self.variables.items() if term.is_assigned}

    def _closure(self, definition: ast.FunctionDef | None) -> Term:
        """Capture variables by value. That is sound, as none changes before the call returns."""
        assert definition is not None
        local_names = {parameter.arg for parameter in definition.args.args}
        names = {node.id for node in ast.walk(definition) if isinstance(node, ast.Name)}
        local_names |= {
            node.id
            for node in ast.walk(definition)
            if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)
        }
        captured = sorted(self.variables.keys() & names - local_names)
        require(self._capturable().keys() >= set(captured), "a capture that may be unassigned")
        captures = tuple_of([self.term(ast.Name(name)) for name in captured], captured)
        return replace(captures, ty=Closure, definition=definition)

    def _constant_length_items(self, node: ast.expr) -> Term:
        """Return the items of an iterable of constant length, as a tuple."""
        match node:
            case ast.Call(ast.Name("range"), [ast.Constant(int(length))]):
                return tuple_of([Term(str(k), int, k) for k in range(length)])
        require((term := self.term(node)).ty is tuple, "a comprehension of unknown length")
        return term

    def _unrolled_generator(self, function: str, node: ast.expr, target: str, trips: Term) -> Term:
        """Rewrite `function` of an unrolled generator, whose items may differ in type.

        Only `tuple` makes the generator's variable a constant.
        """
        items = []
        for k, item in enumerate(trips.items):
            variable = bind(target, item, once=function == "tuple")
            term = replace(self, variables=self._capturable() | {target: variable}).number(node)
            require(not term.is_constant, "an item that may be constant")
            items.append(Term(f"(lambda {target}: {term.text})(trips[{k}])", term.ty))
        result = reduce_unrolled(function, items)
        return replace(result, text=f"(lambda trips: {result.text})({trips.text})")

    def _looping_generator(
        self, function: str, node: ast.expr, target: str, trips: Iteration, filters: list[ast.expr]
    ) -> Term:
        """Rewrite `function` of a generator whose length is known only at run time."""
        variable = make_dynamic(convert_text(target, trips.items[0]), trips.items[0])
        inside = replace(self, variables=self._capturable() | {target: variable})
        item, tests = inside.number(node), [inside.test(condition) for condition in filters]
        require(not any(term.is_constant for term in (item, *tests)), "it may be decided")
        conditions = "".join(f" if {test.text}" for test in tests)
        text = f"({item.text} for {target} in {trips.text}{conditions})"
        return reduce_in_loop(function, replace(item, text=text))

    def iteration(self, node: ast.expr) -> Iteration:
        match node:
            case ast.Call(ast.Name("range"), bounds):
                texts = ", ".join(self.integer(limit).text for limit in bounds)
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
        term = self.term(node)
        require(term.ty in (tuple, Array), "a loop over something else")
        return Iteration(term.text, make_dynamic("", term).items, term.ty is tuple)
