"""Infers the types of a function's variables, and rewrites its statements as plain Python."""

import ast
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

from fuzz.oracle import Unspecified, require
from fuzz.oracle.arithmetic import FLOATS, TYPE_NAMES, TYPES_BY_NAME
from fuzz.oracle.expressions import ExpressionRewriter, Iteration, lambda_as_def
from fuzz.oracle.flow import Edge, Suite, edge_from, join
from fuzz.oracle.promotion import is_python_number
from fuzz.oracle.terms import (
    NONE,
    Closure,
    Term,
    Variables,
    bind,
    cast_text,
    convert_text,
    fold,
    make_dynamic,
)


@dataclass
class Loop:
    """The edges that the `break` and `continue` statements of one loop create."""

    breaks: list[Edge] = field(default_factory=list)
    continues: list[Edge] = field(default_factory=list)


def annotation_type(annotation: ast.expr) -> type:
    return TYPES_BY_NAME[ast.unparse(annotation).removeprefix("tn.")]


def apply_annotation(term: Term, ty: type) -> Term:
    """Convert `term` for a variable, parameter or field that is annotated as `ty`."""
    require(term.ty in TYPE_NAMES and term.fits(ty), "not a number that fits")
    require(ty in FLOATS or term.ty not in FLOATS, "a float annotated as an integer")
    return fold(cast_text(term.text, ty), ty, term)


def _is_update(name: str, value: ast.expr, variables: Variables) -> bool:
    """Whether `name = value` is like `s = s + v`, where `s` holds a Python number."""
    is_read = any(isinstance(node, ast.Name) and node.id == name for node in ast.walk(value))
    return is_read and is_python_number(variables.get(name, NONE))


@dataclass
class FunctionRewriter:
    """Rewrites one specialisation of a function.

    Its methods append to `out`. They take the variables before a statement, and return those after
    it, or None if control does not get there.
    """

    call: Callable[[str | Term | ast.expr, Sequence[Term]], Term]
    assignments: Counter[str]
    annotations: dict[str, type] = field(default_factory=dict)
    results: list[Term] = field(default_factory=list)
    loops: list[Loop] = field(default_factory=list)

    def block(self, nodes: Sequence[ast.stmt], out: Suite, before: Variables) -> Variables | None:
        variables: Variables | None = dict(before)
        for node in nodes:
            if variables is not None:
                variables = self._statement(node, out, variables)
        return variables

    def _statement(self, node: ast.stmt, out: Suite, variables: Variables) -> Variables | None:
        rewriter = ExpressionRewriter(variables, self.call)
        match node:
            case ast.Pass() | ast.Assign([ast.Name("row")]):
                pass  # a launch renumbers the rows, so `row` serves only to index them
            case ast.FunctionDef(name):
                variables[name] = Term("def", Closure, definition=node)
            case ast.Assign([ast.Name(name)], ast.Lambda() as function):
                variables[name] = Term("def", Closure, definition=lambda_as_def(function))
            case ast.Assign([ast.Name(name) as target], value) if _is_update(
                name, value, variables
            ):
                self._assign(target, replace(rewriter, updates=True).term(value), out, variables)
            case ast.Assign([target], value):
                self._assign(target, rewriter.term(value), out, variables)
            case ast.AugAssign(target, op, value):
                old, operand = rewriter.number(target), rewriter.number(value)
                updates = isinstance(target, ast.Name) and is_python_number(old)
                term = replace(rewriter, updates=updates).operate(op, old, operand)
                self._assign(target, term, out, variables)
            case ast.AnnAssign(ast.Name(name) as target, annotation, ast.expr() as value):
                self.annotations[name], term = annotation_type(annotation), rewriter.term(value)
                require(not term.is_constant or self.assignments[name] != 1, "a pinned constant")
                self._assign(target, term, out, variables)
            case ast.Assert(condition):
                require(not (test := rewriter.test(condition)).is_constant, "a decided assertion")
                out.body.append(f"assert {test.text}")
                return rewriter.assuming(condition, True).variables
            case ast.If(condition, body, otherwise):
                if (test := rewriter.test(condition)).is_constant:
                    return self.block(body if test.value else otherwise, out, variables)
                yes, no = (
                    rewriter.assuming(condition, outcome).variables for outcome in (True, False)
                )
                taken = self._branch(body, out.open(f"if {test.text}"), yes)
                return join(taken + self._branch(otherwise, out.open("else"), no))
            case ast.Match():
                return self._match(node, out, rewriter)
            case ast.For(iter=iterable) if (trips := rewriter.iteration(iterable)).unrolled:
                return self._unrolled(node, trips, out, variables)
            case ast.While() | ast.For():
                return self._loop(node, out, variables)
            case ast.Break() | ast.Continue() if self.loops:
                loop = self.loops[-1]
                edges = loop.breaks if isinstance(node, ast.Break) else loop.continues
                edges += edge_from(out, variables)
                out.body.append(ast.unparse(node))
                return None
            case ast.Return(value):
                self.results.append(rewriter.term(value) if value else NONE)
                out.body.append(f"return {self.results[-1].text}")
                return None
            case _:
                raise Unspecified(f"the statement {ast.unparse(node)}")
        return variables

    def _assign(self, target: ast.expr, term: Term, out: Suite, variables: Variables) -> None:
        require(term.ty is not Closure, "a closure that may outlive its captures")
        match target:
            case ast.Tuple(targets):
                require(term.ty is tuple and len(term.items) == len(targets), "not as many items")
                out.body.append(f"{(temporary := f'items{len(term.text)}')} = {term.text}")
                for k, (subtarget, item) in enumerate(zip(targets, term.items, strict=True)):
                    item = item if item.is_constant else replace(item, text=f"{temporary}[{k}]")
                    self._assign(subtarget, item, out, variables)
            case ast.Name(name):
                term = (
                    apply_annotation(term, self.annotations[name])
                    if name in self.annotations
                    else term
                )
                variables[name] = bind(name, term, self.assignments[name] == 1)
                out.body.append(f"{name} = {term.text}")
            case ast.Subscript():
                rewriter = ExpressionRewriter(variables, self.call)
                array, subscript = rewriter.split_subscript(target)
                element, ty = rewriter.element(array, subscript), array.items[0].ty
                require(term.ty in TYPE_NAMES, "not a number")
                # The value comes first, then the index, and then the conversion.
                out.body.append(
                    f"{element} = convert_for_store(({term.text}, {element})[0], {TYPE_NAMES[ty]})"
                )
            case _:
                raise Unspecified(f"the target {ast.unparse(target)}")

    def _branch(self, nodes: Sequence[ast.stmt], out: Suite, variables: Variables) -> list[Edge]:
        return edge_from(out, self.block(nodes, out, variables))

    def _match(self, node: ast.Match, out: Suite, rewriter: ExpressionRewriter) -> Variables | None:
        require(not (subject := rewriter.integer(node.subject)).is_constant, "a decided match")
        out, ends = out.open(f"match {subject.text}"), []
        for case in node.cases:
            header = f"case {ast.unparse(case.pattern)}"
            if case.guard:
                require(not (guard := rewriter.test(case.guard)).is_constant, "a decided guard")
                header += f" if {guard.text}"
            variables = (
                rewriter.assuming(case.guard, True).variables if case.guard else rewriter.variables
            )
            ends += self._branch(case.body, out.open(header), variables)
            if header == "case _":
                return join(ends)
        return join(ends + edge_from(out.open("case _"), rewriter.variables))

    def _trip(self, node: ast.For, item: Term, out: Suite, before: Variables) -> list[Edge]:
        variables = dict(before)
        self._assign(node.target, make_dynamic(convert_text("item", item), item), out, variables)
        return self._branch(node.body, out, variables)

    def _unrolled(
        self, node: ast.For, trips: Iteration, out: Suite, entry: Variables
    ) -> Variables | None:
        """Give each iteration a copy of the body, since the types may differ between them."""
        counter, breaks = f"trip{len(self.loops)}", []
        body = out.open(f"for {counter}, item in enumerate({trips.text})")
        variables: Variables | None = entry
        for k, item in enumerate(trips.items):
            if variables is not None:
                self.loops.append(loop := Loop())
                ends = self._trip(node, item, body.open(f"if {counter} == {k}"), variables)
                self.loops.pop()
                variables = join(ends + loop.continues)
                breaks += loop.breaks
        ends = [] if variables is None else self._branch(node.orelse, out.open("else"), variables)
        return join(ends + breaks)

    def _loop(self, node: ast.While | ast.For, out: Suite, entry: Variables) -> Variables | None:
        """Iterate to a fixed point: rewrite the body until no type at the loop header widens."""
        at_header, result_count = entry, len(self.results)
        for _ in TYPE_NAMES:
            del self.results[result_count:]
            self.loops.append(loop := Loop())
            attempt, rewriter, finished = (
                Suite(),
                ExpressionRewriter(at_header, self.call),
                at_header,
            )
            if isinstance(node, ast.For):
                # The header sees the variables as they were before the loop converts them.
                trips = ExpressionRewriter(entry, self.call).iteration(node.iter)
                attempt.body.append(f"items = {trips.text}")
                edges = edge_from(attempt, entry)
                edges += self._trip(
                    node, trips.items[0], attempt.open("for item in items"), at_header
                )
            else:
                require(not (test := rewriter.test(node.test)).is_constant, "a decided loop")
                edges = edge_from(attempt, entry)
                inside, finished = (
                    rewriter.assuming(node.test, outcome).variables for outcome in (True, False)
                )
                edges += self._branch(node.body, attempt.open(f"while {test.text}"), inside)
            self.loops.pop()
            merged = join([*edges, *loop.continues, Edge(Suite(), at_header)])
            assert merged is not None
            if merged == at_header:
                out.body.append(attempt)
                return join(self._branch(node.orelse, attempt.open("else"), finished) + loop.breaks)
            at_header = merged
        raise Unspecified("types that never settle")
