"""Checks that an operation's operands are of the right kind, with the usual errors if not.

An `operation` parameter, here and throughout, names the user's operation in error messages.
"""

from collections.abc import Sequence
from typing import Any, TypeGuard

from tenorite.errors import CompileError
from tenorite.frontend.core.typing_rules import Number, scalar
from tenorite.frontend.core.values import (
    ARRAY_ARITHMETIC_HINT,
    Dynamic,
    Value,
    items_if_kind,
    type_error,
    type_of,
    vector_type,
)
from tenorite.types.aggregates import COMPLEX, OPTIONAL
from tenorite.types.core import (
    INT,
    AggregateType,
    ArrayType,
    Scalar,
    Static,
    Type,
    kind_of,
    number_type,
)
from tenorite.types.subclasses import overridden_method

ZERO, ONE = Static(0), Static(1)
_PYTHON_NUMBERS = frozenset((int, float, bool))


def host_of(value: Value) -> Any:
    """Return the Python object that a `Static` holds, or None for any other value."""
    return value.value if isinstance(value, Static) else None


def is_small_int(value: object) -> TypeGuard[Static]:
    """Return whether a value is a constant Python `int` on which no arithmetic can overflow."""
    return type(value) is Static and type(host := value.value) is int and -(2**31) < host < 2**31


def plain_number(value: Value) -> Number | None:
    """Return the type of a run-time number, or of a constant of one of Python's own classes.

    These are most operands, and need none of the tests for optionals, enums, tables and classes.
    """
    if type(value) is Dynamic:
        return value.type if type(value.type) is Scalar else None
    return value if type(value) is Static and type(value.value) in _PYTHON_NUMBERS else None


def number_type_of(value: Value) -> Scalar | None:
    """Return the type of a real number, or None for any other value."""
    return number_type(type_of(value))


def decayed_type(value: Value) -> Type:
    """Return the type that `Emitter.decay` would give a number."""
    ty = type_of(parts[1] if (parts := items_if_kind(value, OPTIONAL)) else value)
    return INT if isinstance(ty, AggregateType) and number_type(ty) else ty


def require_number(value: Value, operation: str) -> Number:
    """Return the type of a real number, or raise an error that says that `operation` needs one."""
    if plain := plain_number(value):
        return plain
    ty = decayed_type(value)
    if not isinstance(ty, Scalar | Static) or number_type(ty) is None:
        real = "real " * (kind_of(ty) is COMPLEX)
        error = type_error(value, f"{operation} needs a {real}number, not {{}}")
        if real:
            error.hint = "take its .real or abs(...), or use a function of cmath"
        elif isinstance(ty, Static) and isinstance(ty.value, int | float | complex):
            method = overridden_method(type(ty.value))
            error.hint = f"its class has its own {method}; convert it to a plain number"
        elif isinstance(ty, ArrayType):
            error.hint = ARRAY_ARITHMETIC_HINT
        raise error
    return ty


def require_integer(value: Value, operation: str) -> Scalar:
    """Return the type of an integer, or raise an error that says that `operation` needs one."""
    ty = number_type(decayed_type(value))
    if ty is None or ty.is_float:
        error = type_error(value, f"{operation} needs an integer, not {{}}")
        error.hint = error.hint or ("convert it with int(...), or divide with //" if ty else "")
        if isinstance(type_of(value), ArrayType):
            error.hint = ARRAY_ARITHMETIC_HINT
        raise error
    return ty


def common_width(operands: Sequence[Value]) -> int | None:
    """Return the width that all the vectors among the operands have, or None if there are none."""
    if not any(map(vector_type, operands)):
        return None
    widths = sorted({ty.width for ty in map(vector_type, operands) if ty})
    if len(widths) > 1:
        raise CompileError(f"vectors of {widths[0]} and {widths[1]} elements do not combine")
    return widths[0]


def scalar_type(value: Value, operation: str = "this function") -> Scalar:
    """Return the type of an operand that must be a real number."""
    return scalar(require_number(value, operation))


def element_or_number(value: Value, operation: str) -> Number:
    """Like `require_number`, but a vector is accepted too, and gives its element type."""
    return vector.element if (vector := vector_type(value)) else require_number(value, operation)


def require_integers(operation: str, *values: Value) -> None:
    for value in values:
        require_integer(value, operation)


def operand_error(value: Value, complaint: str, hint: str) -> CompileError:
    """Like `type_error`, with a hint for the values that it has no hint for."""
    error = type_error(value, complaint)
    error.hint = error.hint or hint
    return error
