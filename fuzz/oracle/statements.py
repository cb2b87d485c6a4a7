"""Rewrites the statements of a function."""

import ast
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

from fuzz.oracle import Unspecified, require
from fuzz.oracle.arithmetic import FLOATS, KINDS, NAMES
from fuzz.oracle.expressions import Expressions, Iteration, function_of
from fuzz.oracle.flow import Path, Suite, join, path
from fuzz.oracle.promotion import is_python_number
from fuzz.oracle.terms import (
    NONE,
    Closure,
    Term,
    Variables,
    bound,
    cast,
    computed,
    converted,
    varying,
)


@dataclass
class Loop:
    breaks: list[Path] = field(default_factory=list)
    continues: list[Path] = field(default_factory=list)


def annotated(annotation: ast.expr) -> type:
    return KINDS[ast.unparse(annotation).removeprefix("tn.")]


def pinned(term: Term, kind: type) -> Term:
    """`term` under an annotation."""
    require(term.kind in NAMES and term.fits(kind), "not a number that fits")
    require(kind in FLOATS or term.kind not in FLOATS, "a float annotated as an integer")
    return computed(cast(term.text, kind), kind, term)


def _updates(name: str, value: ast.expr, variables: Variables) -> bool:
    """Whether it is like `s = s + v`, where `s` holds a Python number."""
    is_read = any(isinstance(node, ast.Name) and node.id == name for node in ast.walk(value))
    return is_read and is_python_number(variables.get(name, NONE))


@dataclass
class Function:
    """One specialisation. Its methods take the variables before, and give those after or None."""

    call: Callable[[str | Term | ast.expr, Sequence[Term]], Term]
    assignments: Counter[str]
    pins: dict[str, type] = field(default_factory=dict)
    results: list[Term] = field(default_factory=list)
    loops: list[Loop] = field(default_factory=list)

    def block(self, nodes: Sequence[ast.stmt], out: Suite, before: Variables) -> Variables | None:
        variables: Variables | None = dict(before)
        for node in nodes:
            if variables is not None:
                variables = self._statement(node, out, variables)
        return variables

    def _statement(self, node: ast.stmt, out: Suite, variables: Variables) -> Variables | None:
        read = Expressions(variables, self.call)
        match node:
            case ast.Pass() | ast.Assign([ast.Name("row")]):
                pass  # a launch renumbers the rows, so `row` serves only to index them
            case ast.FunctionDef(name):
                variables[name] = Term("def", Closure, definition=node)
            case ast.Assign([ast.Name(name)], ast.Lambda() as function):
                variables[name] = Term("def", Closure, definition=function_of(function))
            case ast.Assign([ast.Name(name) as target], value) if _updates(name, value, variables):
                self._assign(target, replace(read, updates=True).term(value), out, variables)
            case ast.Assign([target], value):
                self._assign(target, read.term(value), out, variables)
            case ast.AugAssign(target, op, value):
                old, operand = read.number(target), read.number(value)
                updates = isinstance(target, ast.Name) and is_python_number(old)
                term = replace(read, updates=updates).operate(op, old, operand)
                self._assign(target, term, out, variables)
            case ast.AnnAssign(ast.Name(name) as target, annotation, ast.expr() as value):
                self.pins[name], term = annotated(annotation), read.term(value)
                require(not term.is_constant or self.assignments[name] != 1, "a pinned constant")
                self._assign(target, term, out, variables)
            case ast.Assert(condition):
                require(not (test := read.test(condition)).is_constant, "a decided assertion")
                out.body.append(f"assert {test.text}")
                return read.given(condition, True).variables
            case ast.If(condition, body, otherwise):
                if (test := read.test(condition)).is_constant:
                    return self.block(body if test.value else otherwise, out, variables)
                yes, no = (read.given(condition, outcome).variables for outcome in (True, False))
                taken = self._branch(body, out.open(f"if {test.text}"), yes)
                return join(taken + self._branch(otherwise, out.open("else"), no))
            case ast.Match():
                return self._match(node, out, read)
            case ast.For(iter=over) if (trips := read.iteration(over)).unrolled:
                return self._unrolled(node, trips, out, variables)
            case ast.While() | ast.For():
                return self._loop(node, out, variables)
            case ast.Break() | ast.Continue() if self.loops:
                loop = self.loops[-1]
                paths = loop.breaks if isinstance(node, ast.Break) else loop.continues
                paths += path(out, variables)
                out.body.append(ast.unparse(node))
                return None
            case ast.Return(value):
                self.results.append(read.term(value) if value else NONE)
                out.body.append(f"return {self.results[-1].text}")
                return None
            case _:
                raise Unspecified(f"the statement {ast.unparse(node)}")
        return variables

    def _assign(self, target: ast.expr, term: Term, out: Suite, variables: Variables) -> None:
        require(term.kind is not Closure, "a closure that may outlive its captures")
        match target:
            case ast.Tuple(targets):
                require(term.kind is tuple and len(term.items) == len(targets), "not as many items")
                out.body.append(f"{(whole := f'items{len(term.text)}')} = {term.text}")
                for k, (each, item) in enumerate(zip(targets, term.items, strict=True)):
                    item = item if item.is_constant else replace(item, text=f"{whole}[{k}]")
                    self._assign(each, item, out, variables)
            case ast.Name(name):
                term = pinned(term, self.pins[name]) if name in self.pins else term
                variables[name] = bound(name, term, self.assignments[name] == 1)
                out.body.append(f"{name} = {term.text}")
            case ast.Subscript():
                read = Expressions(variables, self.call)
                array, where = read.place(target)
                element, kind = read.element(array, where), array.items[0].kind
                require(term.kind in NAMES, "not a number")
                # The value comes first, then the index, and then the conversion.
                out.body.append(f"{element} = stored(({term.text}, {element})[0], {NAMES[kind]})")
            case _:
                raise Unspecified(f"the target {ast.unparse(target)}")

    def _branch(self, nodes: Sequence[ast.stmt], out: Suite, variables: Variables) -> list[Path]:
        return path(out, self.block(nodes, out, variables))

    def _match(self, node: ast.Match, out: Suite, read: Expressions) -> Variables | None:
        require(not (subject := read.integer(node.subject)).is_constant, "a decided match")
        out, ends = out.open(f"match {subject.text}"), []
        for case in node.cases:
            header = f"case {ast.unparse(case.pattern)}"
            if case.guard:
                require(not (guard := read.test(case.guard)).is_constant, "a decided guard")
                header += f" if {guard.text}"
            variables = read.given(case.guard, True).variables if case.guard else read.variables
            ends += self._branch(case.body, out.open(header), variables)
            if header == "case _":
                return join(ends)
        return join(ends + path(out.open("case _"), read.variables))

    def _trip(self, node: ast.For, item: Term, out: Suite, before: Variables) -> list[Path]:
        variables = dict(before)
        self._assign(node.target, varying(converted("item", item), item), out, variables)
        return self._branch(node.body, out, variables)

    def _unrolled(
        self, node: ast.For, trips: Iteration, out: Suite, entry: Variables
    ) -> Variables | None:
        """Each trip has its own types, and so its own copy of the body."""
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
        """Rewrite the body again for as long as that widens a type at its top."""
        top, results = entry, len(self.results)
        for _ in NAMES:
            del self.results[results:]
            self.loops.append(loop := Loop())
            attempt, read, finished = Suite(), Expressions(top, self.call), top
            if isinstance(node, ast.For):
                # The header sees the variables as they were before the loop converts them.
                trips = Expressions(entry, self.call).iteration(node.iter)
                attempt.body.append(f"items = {trips.text}")
                paths = path(attempt, entry)
                paths += self._trip(node, trips.items[0], attempt.open("for item in items"), top)
            else:
                require(not (test := read.test(node.test)).is_constant, "a decided loop")
                paths = path(attempt, entry)
                inside, finished = (read.given(node.test, each).variables for each in (True, False))
                paths += self._branch(node.body, attempt.open(f"while {test.text}"), inside)
            self.loops.pop()
            widened = join([*paths, *loop.continues, Path(Suite(), top)])
            assert widened is not None
            if widened == top:
                out.body.append(attempt)
                return join(self._branch(node.orelse, attempt.open("else"), finished) + loop.breaks)
            top = widened
        raise Unspecified("types that never settle")
