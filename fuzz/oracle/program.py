"""A whole program as plain Python, with a copy of each helper for each call."""

import ast
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from types import CodeType
from typing import Any

from fuzz.oracle import Unspecified, require
from fuzz.oracle.arithmetic import overflows
from fuzz.oracle.flow import Suite
from fuzz.oracle.host import Host
from fuzz.oracle.promotion import one_of
from fuzz.oracle.statements import Function, annotated, pinned
from fuzz.oracle.terms import SCOPE, Closure, Term, bound, tuple_of


def _assignments(node: ast.AST) -> Counter[str]:
    return Counter(
        each.arg if isinstance(each, ast.arg) else each.id
        for each in ast.walk(node)
        if isinstance(each, ast.arg)
        or (isinstance(each, ast.Name) and isinstance(each.ctx, ast.Store))
    )


def _integers(code: CodeType) -> Iterator[int]:
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _integers(constant)
        items = constant if isinstance(constant, tuple) else [constant]
        yield from (item for item in items if type(item) is int)


class Translation:
    """It raises `Unspecified` for a program that has no certain meaning."""

    def __init__(self, source: str, changed: bool = False) -> None:
        """With `changed`, it is the program as it is after its host state has changed."""
        self._host = Host(ast.parse(source), changed)
        self._nodes = {
            node.name: node
            for node in ast.parse(source).body
            if isinstance(node, ast.FunctionDef | ast.ClassDef)
        }
        self._definitions: list[Suite] = []

    def call(self, callee: str | Term | ast.expr, arguments: Sequence[Term]) -> Term:
        if isinstance(callee, ast.expr):
            return self._host.term(callee)
        if isinstance(callee, Term):
            require(callee.kind is Closure, "not a function")
            assert callee.definition is not None
            return self._specialise(callee.definition, callee, arguments)
        match self._nodes.get(callee):
            case ast.FunctionDef() as node:
                return self._specialise(node, tuple_of([]), arguments)
            case ast.ClassDef(body=body):
                fields = [each for each in body if isinstance(each, ast.AnnAssign)]
                require(len(fields) == len(arguments), "not as many arguments")
                pairs = zip(arguments, fields, strict=True)
                items = [pinned(term, annotated(each.annotation)) for term, each in pairs]
                return tuple_of(items, [ast.unparse(each.target) for each in fields])
        raise Unspecified("an unknown function")

    def _specialise(self, node: ast.FunctionDef, captures: Term, arguments: Sequence[Term]) -> Term:
        require(len(node.args.args) == len(arguments), "not as many arguments")
        function, texts = Function(self.call, _assignments(node)), [f"*{captures.text}"]
        variables = {
            name: term if term.is_constant else replace(term, text=name)
            for name, term in zip(captures.fields, captures.items, strict=True)
        }
        for parameter, term in zip(node.args.args, arguments, strict=True):
            if parameter.annotation:
                function.pins[parameter.arg] = annotated(parameter.annotation)
                term = pinned(term, function.pins[parameter.arg])
            once = function.assignments[parameter.arg] == 1 and not parameter.annotation
            variables[parameter.arg] = bound(parameter.arg, term, once)
            texts.append(term.text)
        name = f"function{len(self._definitions)}"
        self._definitions.append(out := Suite(f"def {name}({', '.join(variables)})"))
        require(function.block(node.body, out, variables) is None, "a path with no result")
        for result in function.results:
            require(result.kind is not Closure, "a closure that outlives its captures")
            has_constant = any(term.is_constant for term in (result, *result.items))
            require(not has_constant, "a result that may be constant")
        return one_of(f"{name}({', '.join(texts)})", function.results)

    def kernel(self) -> Callable[[dict[str, Any]], None]:
        """A function that runs one thread, given its row of each array."""
        node, out = self._nodes["program"], Suite("def program()")
        Function(self.call, _assignments(node)).block(node.body, out, {})
        lines = [line for each in (*self._definitions, out) for line in each.lines()]
        code = compile("\n".join(lines), "<oracle>", "exec")

        # A constant from 2^63 up makes an `int` unsigned, and then a negative one overflows too.
        has_unsigned = any(value >= 2**63 for value in _integers(code))

        def thread(arrays: dict[str, Any]) -> None:
            overflows[:] = [2**63] * has_unsigned
            scope = SCOPE | arrays
            exec(code, scope)
            scope["program"]()

        return thread
