"""The host state that a program reads. CPython runs the module's `host` statements to find it."""

import ast
import math
from types import SimpleNamespace
from typing import Any

import numpy as np

from fuzz.oracle import Unspecified
from fuzz.oracle.arithmetic import KINDS, NAMES
from fuzz.oracle.terms import Array, Term

CHANGE = "host_change"
"""The function that changes the state between two launches."""


def is_host_statement(node: ast.stmt) -> bool:
    match node:
        case ast.Assign([ast.Name(name)]) | ast.FunctionDef(name):
            return name.startswith("host")
    return False


def is_host_expression(node: ast.expr) -> bool:
    """Whether it reads a number or a table from the host, by whatever way."""
    match node:
        case ast.Name(name):
            return name.startswith("host")
        case ast.Attribute(whole) | ast.Subscript(ast.Name("host_tuple") as whole):
            return is_host_expression(whole)
        case ast.Call(function):
            return ast.unparse(function) == "tn.comptime"
    return False


class Host:
    def __init__(self, module: ast.Module, changed: bool) -> None:
        tn = SimpleNamespace(**KINDS, comptime=lambda value: value)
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
            kind = value.dtype.type
            items = "".join(f"{_literal(item)}, " for item in value)
            return Term(f"np.array(({items}), {NAMES[kind]})", Array, items=(Term("", kind),))
        if type(value) not in NAMES:
            raise Unspecified("host state that is no number")
        return Term(_literal(value), type(value), value)


def _literal(value: Any) -> str:
    plain = value.item() if isinstance(value, np.generic) else value
    text = f"float.fromhex({plain.hex()!r})" if isinstance(plain, float) else repr(plain)
    return f"{NAMES[type(value)]}({text})"
