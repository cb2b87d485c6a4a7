"""What a program must give: CPython runs it, rewritten so that joins convert their variables."""

import ast
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from fuzz.arithmetic import KINDS, NAMES
from fuzz.expressions import SCOPE, Expressions, Variables, bound, converted, one_of, tuple_of
from fuzz.promotion import Term, Unspecified, promoted, require


@dataclass
class _Suite:
    header: str
    body: list["str | _Suite"] = field(default_factory=list)

    def open(self, header: str) -> "_Suite":
        self.body.append(suite := _Suite(header))
        return suite

    def lines(self) -> Iterator[str]:
        yield f"{self.header}:"
        for item in self.body or ["pass"]:
            for line in [item] if isinstance(item, str) else item.lines():
                yield f"    {line}"


@dataclass
class _Path:
    """A way to reach a join, with a place on it for conversions."""

    place: _Suite
    variables: Variables


@dataclass
class _Loop:
    breaks: list[_Path] = field(default_factory=list)
    continues: list[_Path] = field(default_factory=list)


def _path(out: _Suite, variables: Variables | None) -> list[_Path]:
    return [] if variables is None else [_Path(out.open("if True"), dict(variables))]


def _join(paths: Sequence[_Path]) -> Variables | None:
    if not paths:
        return None
    joined = {}
    for name in paths[0].variables:
        terms = [path.variables[name] for path in paths if name in path.variables]
        if len(terms) < len(paths):
            continue
        joined[name] = terms[0]
        if len({term.kind for term in terms}) > 1:
            joined[name] = Term(name, kind := promoted(*terms))
            for path in paths:
                path.place.body.append(f"{name} = {converted(name, kind)}")
    return joined


class _Function:
    """One specialisation. Its methods take the variables before, and give those after or None."""

    def __init__(self, node: ast.FunctionDef, program: "Translation") -> None:
        self.program = program
        self.assignments = Counter(
            each.id
            for each in ast.walk(node)
            if isinstance(each, ast.Name) and isinstance(each.ctx, ast.Store)
        )
        self.pins: dict[str, type] = {}
        self.results: list[Term] = []
        self.loops: list[_Loop] = []

    def block(self, nodes: Sequence[ast.stmt], out: _Suite, before: Variables) -> Variables | None:
        variables: Variables | None = dict(before)
        for node in nodes:
            if variables is not None:
                variables = self._statement(node, out, variables)
        return variables

    def _statement(self, node: ast.stmt, out: _Suite, variables: Variables) -> Variables | None:
        read = Expressions(variables, self.program.call)
        match node:
            case ast.Pass():
                pass
            case ast.Assign([ast.Name("row")]):
                variables["row"] = Term("row", int)
            case ast.Assign([target], value):
                term = read.term(value)
                out.body.append(f"assigned = {term.text}")
                self._assign(target, "assigned", term, out, variables)
            case ast.AugAssign(target, op, value):
                assignment = ast.Assign([target], ast.BinOp(target, op, value))
                return self._statement(assignment, out, variables)
            case ast.AnnAssign(ast.Name(name) as target, annotation, ast.expr() as value):
                self.pins[name] = kind = KINDS[ast.unparse(annotation).removeprefix("tn.")]
                require(not read.number(value).is_constant, "a pinned constant")
                self._statement(ast.Assign([target], value), out, variables)
                assert variables[name].kind is kind
            case ast.If(condition, body, otherwise):
                test = read.test(condition)
                if test.is_constant:
                    return self.block(body if test.value else otherwise, out, variables)
                sides = (out.open(f"if {test.text}"), body), (out.open("else"), otherwise)
                ends = [_path(side, self.block(nodes, side, variables)) for side, nodes in sides]
                return _join(ends[0] + ends[1])
            case ast.While() | ast.For():
                return self._loop(node, out, variables)
            case ast.Break() | ast.Continue() if self.loops:
                loop = self.loops[-1]
                paths = loop.breaks if isinstance(node, ast.Break) else loop.continues
                paths += _path(out, variables)
                out.body.append(ast.unparse(node))
                return None
            case ast.Return(value):
                self.results += [read.term(value)] if value else []
                out.body.append(f"return {self.results[-1].text if value else ''}")
                return None
            case _:
                raise Unspecified(f"the statement {ast.unparse(node)}")
        return variables

    def _assign(
        self, target: ast.expr, text: str, term: Term, out: _Suite, variables: Variables
    ) -> None:
        if isinstance(target, ast.Tuple):
            require(len(target.elts) == len(term.items), "a tuple of another length")
            for k, (each, item) in enumerate(zip(target.elts, term.items, strict=True)):
                self._assign(each, f"{text}[{k}]", item, out, variables)
            return
        require(term.kind is not tuple, "a tuple is not a number")
        match target:
            case ast.Name(name):
                if kind := self.pins.get(name):
                    require(promoted(Term(name, kind), term) is kind, "a lossy annotation")
                    text, term = converted(text, kind), Term(name, kind)
                variables[name] = bound(name, term, self.assignments[name] == 1)
                out.body.append(f"{name} = {text}")
            case ast.Subscript(ast.Name(name), ast.Tuple([ast.Name("row"), where])):
                index = Expressions(variables, self.program.call).integer(where)
                kind = KINDS[name.partition("_")[2]]
                if term.adapts:
                    promoted(Term(name, kind), term)
                element = f"{name}[position({index.text}, len({name}))]"
                out.body.append(f"{element} = {converted(text, kind)}")
            case _:
                raise Unspecified(f"the target {ast.unparse(target)}")

    def _header(self, node: ast.While | ast.For, entry: Variables, top: Variables) -> str:
        if isinstance(node, ast.While):
            test = Expressions(top, self.program.call).test(node.test)
            require(not test.is_constant, "a loop that is decided")
            return f"while {test.text}"
        match node:
            case ast.For(ast.Name(name), ast.Call(ast.Name("range"), given)):
                bounds = map(Expressions(entry, self.program.call).integer, given)
                return f"for {name} in range({', '.join(each.text for each in bounds)})"
        raise Unspecified("a loop that is not over a range")

    def _loop(self, node: ast.While | ast.For, out: _Suite, entry: Variables) -> Variables | None:
        own = ast.unparse(node.target) if isinstance(node, ast.For) else None
        top: Variables | None = entry
        results = len(self.results)
        for _ in NAMES:  # types only widen
            assert top is not None
            del self.results[results:]
            attempt = _Suite("if True")
            if isinstance(node, ast.For):
                # The bounds see the variables as they were before the loop converts them.
                header, _, bounds = self._header(node, entry, top).partition(" in ")
                attempt.body.append(f"bounds = {bounds}")
                header += " in bounds"
            else:
                header = self._header(node, entry, top)
            paths, body = _path(attempt, entry), attempt.open(header)
            self.loops.append(loop := _Loop())
            inside = top | ({own: Term(own, int)} if own else {})
            paths += _path(body, self.block(node.body, body, inside)) + loop.continues
            self.loops.pop()
            previous, top = top, _join([*paths, _Path(_Suite(""), top)])
            if top == previous:
                out.body.append(attempt)
                otherwise = attempt.open("else")
                after = self.block(node.orelse, otherwise, previous)
                return _join(_path(otherwise, after) + loop.breaks)
        raise Unspecified("types that never settle")


class Translation:
    """A program as plain Python. It raises `Unspecified` for one that has no certain meaning."""

    def __init__(self, source: str) -> None:
        nodes = ast.parse(source).body
        self._nodes = {node.name: node for node in nodes if isinstance(node, ast.FunctionDef)}
        self._definitions: list[_Suite] = []

    def call(self, name: str, arguments: Sequence[Term]) -> Term:
        """Specialise a helper."""
        require(name in self._nodes, "an unknown helper")
        node = self._nodes[name]
        function, parameters = _Function(node, self), [each.arg for each in node.args.args]
        variables = {
            parameter: bound(parameter, argument, not function.assignments[parameter])
            for parameter, argument in zip(parameters, arguments, strict=True)
        }
        name = f"{name}_{len(self._definitions)}"
        self._definitions.append(out := _Suite(f"def {name}({', '.join(parameters)})"))
        require(function.block(node.body, out, variables) is None, "a helper that gives None")
        text = f"{name}({', '.join(argument.text for argument in arguments)})"
        results = function.results
        require(len({len(result.items) for result in results}) == 1, "results of different shapes")
        columns = list(zip(*(result.items or [result] for result in results), strict=True))
        for column in columns:
            require(not any(term.is_constant for term in column), "a result that may be constant")
        if not results[0].items:
            return one_of(text, results)
        return tuple_of([one_of(f"{text}[{k}]", column) for k, column in enumerate(columns)])

    def kernel(self) -> Callable[[int, dict[str, Any]], None]:
        """A function that runs one thread, given its number and its row of each array."""
        node, out = self._nodes["program"], _Suite("def program()")
        _Function(node, self).block(node.body, out, {})
        lines = [line for each in (*self._definitions, out) for line in each.lines()]
        code = compile("\n".join(lines), "<oracle>", "exec")

        def thread(row: int, arrays: dict[str, Any]) -> None:
            scope = {**SCOPE, **arrays, "row": row}
            exec(code, scope)
            scope["program"]()

        return thread
