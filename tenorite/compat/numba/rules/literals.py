"""Folds expressions of literals as CPython's compiler does, before numba ever sees them."""

import ast
import operator
from collections.abc import Callable
from typing import Any

_MAX_BITS = 128
"""CPython leaves a product, a power or a shift of integers to run time if it may be larger."""

_OPERATORS: dict[type[ast.AST], Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: operator.pow,
    ast.LShift: operator.lshift,
    ast.RShift: operator.rshift,
    ast.BitAnd: operator.and_,
    ast.BitOr: operator.or_,
    ast.BitXor: operator.xor,
    ast.MatMult: operator.matmul,
    ast.UAdd: operator.pos,
    ast.USub: operator.neg,
    ast.Invert: lambda value: ~(+value),  # the `+` spares a bool Python's deprecation warning
    ast.Not: operator.not_,
}


def fold(node: ast.expr) -> complex | None:
    """Return the number that CPython's compiler makes of an expression, if it makes one."""
    match node:
        case ast.Constant(int() | float() | complex() as number):
            return number
        case ast.UnaryOp(op, operand) if (value := fold(operand)) is not None:
            return _apply(op, value)
        case ast.BinOp(left, op, right):
            if (b := fold(right)) is not None and (a := fold(left)) is not None:
                return None if _is_too_large(op, a, b) else _apply(op, a, b)
    return None


def _apply(op: ast.AST, *operands: complex) -> complex | None:
    try:
        result: complex = _OPERATORS[type(op)](*operands)
    except (ArithmeticError, TypeError, ValueError):
        return None
    return result


def _is_too_large(op: ast.operator, a: complex, b: complex) -> bool:
    if not (isinstance(a, int) and isinstance(b, int) and a and b):
        return False
    match op:
        case ast.Mult():
            return a.bit_length() + b.bit_length() > _MAX_BITS
        case ast.Pow():
            return a.bit_length() * b > _MAX_BITS
        case ast.LShift():
            return a.bit_length() + b > _MAX_BITS
    return False
