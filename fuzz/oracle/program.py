"""Rewrites a whole program as plain Python, with a specialised copy of a helper for each call."""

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
from fuzz.oracle.promotion import select_among
from fuzz.oracle.statements import FunctionRewriter, annotation_type, apply_annotation
from fuzz.oracle.terms import SCOPE, Closure, Term, bind, tuple_of


def _count_assignments(node: ast.AST) -> Counter[str]:
    """Count the assignments to each name. A parameter counts as one."""
    return Counter(
        child.arg if isinstance(child, ast.arg) else child.id
        for child in ast.walk(node)
        if isinstance(child, ast.arg)
        or (isinstance(child, ast.Name) and isinstance(child.ctx, ast.Store))
    )


def _integer_constants(code: CodeType) -> Iterator[int]:
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _integer_constants(constant)
        items = constant if isinstance(constant, tuple) else [constant]
        yield from (item for item in items if type(item) is int)


class Translation:
    """Rewrites one program. Its methods raise `Unspecified` if the result is not defined."""

    def __init__(self, source: str, changed: bool = False) -> None:
        """If `changed`, the program is read as it is after its host state has changed."""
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
            require(callee.ty is Closure, "not a function")
            assert callee.definition is not None
            return self._specialise(callee.definition, callee, arguments)
        match self._nodes.get(callee):
            case ast.FunctionDef() as node:
                return self._specialise(node, tuple_of([]), arguments)
            case ast.ClassDef(body=body):
                fields = [field for field in body if isinstance(field, ast.AnnAssign)]
                require(len(fields) == len(arguments), "not as many arguments")
                pairs = zip(arguments, fields, strict=True)
                items = [
                    apply_annotation(term, annotation_type(field.annotation))
                    for term, field in pairs
                ]
                return tuple_of(items, [ast.unparse(field.target) for field in fields])
        raise Unspecified("an unknown function")

    def _specialise(self, node: ast.FunctionDef, captures: Term, arguments: Sequence[Term]) -> Term:
        require(len(node.args.args) == len(arguments), "not as many arguments")
        function, texts = (
            FunctionRewriter(self.call, _count_assignments(node)),
            [f"*{captures.text}"],
        )
        variables = {
            name: term if term.is_constant else replace(term, text=name)
            for name, term in zip(captures.fields, captures.items, strict=True)
        }
        for parameter, term in zip(node.args.args, arguments, strict=True):
            if parameter.annotation:
                function.annotations[parameter.arg] = annotation_type(parameter.annotation)
                term = apply_annotation(term, function.annotations[parameter.arg])
            once = function.assignments[parameter.arg] == 1 and not parameter.annotation
            variables[parameter.arg] = bind(parameter.arg, term, once)
            texts.append(term.text)
        name = f"function{len(self._definitions)}"
        self._definitions.append(out := Suite(f"def {name}({', '.join(variables)})"))
        require(function.block(node.body, out, variables) is None, "a path with no result")
        for result in function.results:
            require(result.ty is not Closure, "a closure that outlives its captures")
            has_constant = any(term.is_constant for term in (result, *result.items))
            require(not has_constant, "a result that may be constant")
        return select_among(f"{name}({', '.join(texts)})", function.results)

    def kernel(self) -> Callable[[dict[str, Any]], None]:
        """Return a function that runs one thread, given that thread's row of each array."""
        node, out = self._nodes["program"], Suite("def program()")
        FunctionRewriter(self.call, _count_assignments(node)).block(node.body, out, {})
        lines = [line for suite in (*self._definitions, out) for line in suite.lines()]
        code = compile("\n".join(lines), "<oracle>", "exec")

        # A constant from 2^63 up makes an `int` unsigned, and then a negative one overflows too.
        has_unsigned = any(value >= 2**63 for value in _integer_constants(code))

        def thread(arrays: dict[str, Any]) -> None:
            overflows[:] = [2**63] * has_unsigned
            scope = SCOPE | arrays
            exec(code, scope)
            scope["program"]()

        return thread
