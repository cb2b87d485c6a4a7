"""The host state that a program reads, found by running the definitions named `host…`."""

import ast
import math
from types import SimpleNamespace
from typing import Any

import numpy as np

from fuzz.oracle import Unspecified
from fuzz.oracle.arithmetic import TYPE_NAMES, TYPES_BY_NAME
from fuzz.oracle.terms import Array, Term

CHANGE = "host_change"
"""The name of the function that changes the state between two launches."""


def is_host_statement(node: ast.stmt) -> bool:
    match node:
        case ast.Assign([ast.Name(name)]) | ast.FunctionDef(name):
            return name.startswith("host")
    return False


def is_host_expression(node: ast.expr) -> bool:
    """Whether `node` reads a number or a table from the host, directly or not."""
    match node:
        case ast.Name(name):
            return name.startswith("host")
        case ast.Attribute(base) | ast.Subscript(ast.Name("host_tuple") as base):
            return is_host_expression(base)
        case ast.Call(function):
            return ast.unparse(function) == "tn.comptime"
    return False


class Host:
    """A program's host state, before or after it is `changed`."""

    def __init__(self, module: ast.Module, changed: bool) -> None:
        tn = SimpleNamespace(**TYPES_BY_NAME, comptime=lambda value: value)
        self._scope: dict[str, Any] = {
            "tn": tn,
            "np": np,
            "math": math,
            "Namespace": SimpleNamespace,
        }
        statements = [node for node in module.body if is_host_statement(node)]
        exec(compile(ast.Module(statements, []), "<host>", "exec"), self._scope)
        if changed:
            self._scope[CHANGE]()

    def term(self, node: ast.expr) -> Term:
        try:
            value = eval(ast.unparse(node), self._scope)
        except (NameError, AttributeError, IndexError) as error:
            raise Unspecified("no such host state") from error
        if isinstance(value, np.ndarray):
            ty = value.dtype.type
            items = "".join(f"{_literal(item)}, " for item in value)
            return Term(f"np.array(({items}), {TYPE_NAMES[ty]})", Array, items=(Term("", ty),))
        if type(value) not in TYPE_NAMES:
            raise Unspecified("host state that is no number")
        return Term(_literal(value), type(value), value)


def _literal(value: Any) -> str:
    number = value.item() if isinstance(value, np.generic) else value
    text = f"float.fromhex({number.hex()!r})" if isinstance(number, float) else repr(number)
    return f"{TYPE_NAMES[type(value)]}({text})"
