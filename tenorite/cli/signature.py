"""Parses `--args` into argument types. The text is parsed as Python, but never run."""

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
    for arg in call.keywords:
        if (name := arg.arg or "**") in named:
            raise CompileError(f"--args gives '{name}' twice")
        named[name] = Declared(_parse_type(arg.value))
    return [Declared(_parse_type(arg)) for arg in call.args], named


def _name(node: ast.expr) -> str:
    return ast.unparse(node).removeprefix("tn.")


def _parse_element(node: ast.expr) -> Element | None:
    cls = _COMPLEX.get(name := _name(node))
    return element_named_by(cls) if cls else SCALARS.get(name)


def _parse_type(node: ast.expr) -> Type:
    if scalar := SCALARS.get(_name(node)):
        return scalar
    if part := complex_named_by(_COMPLEX.get(_name(node))):
        return complex_type(part)
    if isinstance(node, ast.Tuple):
        return AggregateType(tuple(map(_parse_type, node.elts)))
    if isinstance(node, ast.Subscript) and (element := _parse_element(node.value)):
        slices = node.slice.elts if isinstance(node.slice, ast.Tuple) else [node.slice]
        axes = [ast.unparse(axis) for axis in slices]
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
