"""Helpers for checking an operation's operands and passing them to a mir op.

An `operation` parameter, here and throughout, names the user's operation in error messages.
"""

from collections.abc import Iterable, Sequence
from typing import Any

from xdsl.ir import Operation

from tenorite.dialects import mir
from tenorite.errors import CompileError
from tenorite.frontend.core.emitter import Emitter, require_integer, require_number
from tenorite.frontend.core.typing_rules import Number, scalar
from tenorite.frontend.core.values import Dynamic, Value, type_error, type_of, vector_type
from tenorite.types.core import Leaf, Scalar, Static, number_type

ZERO, ONE = Static(0), Static(1)


def host_of(value: Value) -> Any:
    """Return the Python object that a `Static` holds, or None for any other value."""
    return value.value if isinstance(value, Static) else None


def number_type_of(value: Value) -> Scalar | None:
    """Return the type of a real number, or None for any other value."""
    return number_type(type_of(value))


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


def emit_op(
    e: Emitter, op: type[Operation], args: Iterable[Value], types: Sequence[Leaf] = (), **props: Any
) -> list[Dynamic]:
    """Like `Emitter.op`, for an op with any number of results, whose types are `types`."""
    inputs = [e.materialise(arg).ssa for arg in args]
    results = e.emit(op, inputs, [*map(mir.encode, types)], **props).results
    return [*map(Dynamic, results, types)]
