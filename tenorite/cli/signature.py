"""Reads `--args`. It is parsed as Python, and never run."""

import ast

from tenorite.errors import CompileError
from tenorite.lang.types import SCALARS, Scalar, Static, TupleType, Type
from tenorite.runtime.operands import array_type
from tenorite.runtime.parameters import Declared

_HINT = (
    'write types and constants, such as "f32[:], f32[:, ::1], int, BLOCK=128"; '
    f"the number types are {', '.join(SCALARS)}"
)


def parse_arguments(text: str) -> tuple[list[Declared], dict[str, Declared]]:
    try:
        call = ast.parse(f"f({text}\n)", mode="eval").body
    except (SyntaxError, ValueError, RecursionError):
        call = None
    if not isinstance(call, ast.Call) or not isinstance(call.func, ast.Name):
        raise CompileError(f"cannot read --args {text!r}", _HINT)
    named: dict[str, Declared] = {}
    for each in call.keywords:
        if (name := each.arg or "**") in named:
            raise CompileError(f"--args gives '{name}' twice")
        named[name] = Declared(_type(each.value))
    return [Declared(_type(each)) for each in call.args], named


def _scalar(node: ast.expr) -> Scalar | None:
    return SCALARS.get(ast.unparse(node).removeprefix("tn."))


def _type(node: ast.expr) -> Type:
    if scalar := _scalar(node):
        return scalar
    if isinstance(node, ast.Tuple):
        return TupleType(tuple(map(_type, node.elts)))
    if isinstance(node, ast.Subscript) and (element := _scalar(node.value)):
        given = node.slice.elts if isinstance(node.slice, ast.Tuple) else [node.slice]
        axes = [ast.unparse(each) for each in given]
        if "::1" in axes[:-1]:
            raise CompileError(f"in '{ast.unparse(node)}', only the last axis can be ::1")
        if set(axes) <= {":", "::1"}:
            return array_type(
                element.sized, len(axes), "unit" if axes[-1:] == ["::1"] else "strided"
            )
    try:
        value = ast.literal_eval(node)
    except (ValueError, TypeError):
        value = ...
    if not isinstance(value, int | float | str | None):
        raise CompileError(f"cannot read '{ast.unparse(node)}' in --args", _HINT)
    return Static(value)
