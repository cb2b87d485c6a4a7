"""Classifies and converts the frontend's values by numba's number types."""

import typing
from collections.abc import Sequence

from tenorite.compat.numba.rules import promotion
from tenorite.dialects import mir
from tenorite.errors import CompileError
from tenorite.frontend.core import folding, values
from tenorite.frontend.core.emitter import Emitter
from tenorite.frontend.core.values import Aggregate, Dynamic, Value
from tenorite.frontend.semantics import complexes
from tenorite.types.core import I16, INT, U16, Scalar, Static

if typing.TYPE_CHECKING:
    from tenorite.compat.numba.rules import NumbaRules


def real_type_of(value: Value) -> Scalar | None:
    """Return numba's type for a real number, or None for any other value."""
    return promotion.real_type(values.type_of(value))


def as_reals(e: Emitter, args: Sequence[Value]) -> tuple[list[Value], list[Scalar]]:
    """Return the decayed values, and their types if all are real numbers, or else no types."""
    decayed = [*map(e.decay, args)]
    types = [*filter(None, map(real_type_of, decayed))]
    return decayed, types if len(types) == len(decayed) else []


def emit_cast(e: Emitter, value: Value, to: Scalar) -> Value:
    """Convert a number as numba does. Call it through `cast`, which the fuzzer can intercept."""
    ty = real_type_of(value := e.decay(value))
    if ty and ty.is_float and to.is_integer and to.bits == 8:
        value = e.cast(value, I16 if to.kind == "i" else U16)  # The GPU has no narrower conversion.
    if isinstance(value, Static) and type(number := value.value) is int:
        if not -(2**63) <= number < 2**64:
            raise CompileError(f"a constant of {number.bit_length()} bits fits no integer type")
    return wrap_constant(e.cast(value, to)) if to is INT else e.cast(value, to)


def cast(e: Emitter, value: Value, to: Scalar) -> Value:
    return rules_of(e).cast(e, value, to)


def cast_all(e: Emitter, args: Sequence[Value], to: Scalar) -> list[Value]:
    return [cast(e, arg, to) for arg in args]


def rules_of(e: Emitter) -> "NumbaRules":
    return typing.cast("NumbaRules", e.hooks)


def wrap_constant(value: Value) -> Value:
    """Wrap an integer constant to numba's 64 bits. The frontend keeps its constants exact."""
    if isinstance(value, Static) and type(value.value) is int:
        return Static(folding.wrap(value.value, INT))
    return value


def hide_constant(e: Emitter, result: Value | None) -> Value | None:
    """Turn a constant result into a run-time value.

    numba folds no constants, so both arms of a branch on one take part in type inference.
    """
    return e.make_dynamic(result) if isinstance(result, Static) else result


def recover_constants(value: Value) -> Value:
    """Recover the constants that `hide_constant` has hidden."""
    if isinstance(value, Dynamic) and isinstance(op := value.ssa.owner, mir.ConstantOp):
        return Static(op.number)
    return value.map(recover_constants) if isinstance(value, Aggregate) else value


def to_sized(e: Emitter, value: Value) -> Value:
    """Give Python numbers NumPy's types, so that none adopts the type of the other operand."""
    if isinstance(value, Aggregate) and (values.as_tuple(value) or complexes.is_complex(value)):
        return value.map(lambda arg: to_sized(e, arg))
    ty = real_type_of(value)
    return e.cast(value, ty.sized) if ty else value


def as_complex(e: Emitter, args: Sequence[Value]) -> list[Value] | None:
    """Convert the values to one complex type, or return None unless all are numbers."""
    parts = [arg.items[0] if complexes.is_complex(arg) else arg for arg in args]  # type: ignore[union-attr]
    if not (types := as_reals(e, parts)[1]):
        return None
    part_type = promotion.float_type(*types)
    return [complexes.make(e, part_type, complexes.parts(arg)) for arg in args]
