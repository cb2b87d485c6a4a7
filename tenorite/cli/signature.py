"""Reads `--args`. It is parsed as Python, and never run."""

import ast

from tenorite.abi.strides import array_type
from tenorite.errors import CompileError
from tenorite.jit.binding import Declared
from tenorite.lang.scalars import c64, c128
from tenorite.types.core import (
    SCALARS,
    AggregateType,
    Element,
    Static,
    Type,
    complex_named_by,
    complex_type,
    element_named_by,
)

_COMPLEX = {"c64": c64, "c128": c128, "complex": complex}
_HINT = (
    'write types and constants, such as "f32[:], f32[:, ::1], int, BLOCK=128"; '
    f"the number types are {', '.join([*SCALARS, *_COMPLEX])}"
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


def _name(node: ast.expr) -> str:
    return ast.unparse(node).removeprefix("tn.")


def _element(node: ast.expr) -> Element | None:
    cls = _COMPLEX.get(name := _name(node))
    return element_named_by(cls) if cls else SCALARS.get(name)


def _type(node: ast.expr) -> Type:
    if scalar := SCALARS.get(_name(node)):
        return scalar
    if part := complex_named_by(_COMPLEX.get(_name(node))):
        return complex_type(part)
    if isinstance(node, ast.Tuple):
        return AggregateType(tuple(map(_type, node.elts)))
    if isinstance(node, ast.Subscript) and (element := _element(node.value)):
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
