"""Values under numba's types."""

import typing
from collections.abc import Sequence

from tenorite.compat.numba.rules import promotion
from tenorite.dialects import mir
from tenorite.errors import CompileError
from tenorite.frontend.core import folding, values
from tenorite.frontend.core.emitter import Emitter
from tenorite.frontend.core.values import Aggregate, Dynamic, Value
from tenorite.frontend.semantics import complexes
from tenorite.types.core import F32, I16, INT, U16, Scalar, Static

if typing.TYPE_CHECKING:
    from tenorite.compat.numba.rules import NumbaRules


def type_of(value: Value) -> Scalar | None:
    return promotion.type_of(values.type_of(value))


def types_of(e: Emitter, given: Sequence[Value]) -> tuple[list[Value], list[Scalar]]:
    """The values as plain numbers, and their types; or no types, unless all are real numbers."""
    plain = [e.decay(each) for each in given]
    found = [*filter(None, map(type_of, plain))]
    return plain, found if len(found) == len(plain) else []


def cast(e: Emitter, value: Value, to: Scalar) -> Value:
    of = type_of(value := e.decay(value))
    if of and of.is_float and to.is_integer and to.bits == 8:
        value = e.cast(value, I16 if to.kind == "i" else U16)  # the GPU has no narrower form
    if (
        isinstance(value, Static)
        and type(value.value) is int
        and not -(2**63) <= value.value < 2**64
    ):
        raise CompileError(f"a constant of {value.value.bit_length()} bits fits no integer type")
    return wrapped(e.cast(value, to)) if to is INT else e.cast(value, to)


def casts(e: Emitter, given: Sequence[Value], to: Scalar) -> list[Value]:
    return [rules_of(e).cast(e, each, to) for each in given]


def rules_of(e: Emitter) -> "NumbaRules":
    return typing.cast("NumbaRules", e.hooks)


def wrapped(value: Value) -> Value:
    """Our constants stay exact, where numba's have 64 bits."""
    is_exact = isinstance(value, Static) and type(value.value) is int
    return (
        Static(folding.wrap(value.value, INT)) if is_exact and isinstance(value, Static) else value
    )


def computed(e: Emitter, result: Value | None) -> Value | None:
    """numba works out no constants, so both ways of a branch on one have a say in a type."""
    return e.make_dynamic(result) if isinstance(result, Static) else result


def known(value: Value) -> Value:
    """The constants that `computed` hid."""
    if isinstance(value, Dynamic) and isinstance(made := value.ssa.owner, mir.ConstantOp):
        return Static(made.number)
    return value.map(known) if isinstance(value, Aggregate) else value


def sized(e: Emitter, value: Value) -> Value:
    """With NumPy's types for Python's, so that none yields to another."""
    if isinstance(value, Aggregate) and (values.as_tuple(value) or complexes.is_complex(value)):
        return value.map(lambda each: sized(e, each))
    of = type_of(value)
    return e.cast(value, of.sized) if of else value


def as_complex(e: Emitter, given: Sequence[Value]) -> list[Value] | None:
    """All in one complex type. None unless all are numbers."""
    parts = [each.items[0] if complexes.is_complex(each) else each for each in given]  # type: ignore[union-attr]
    if not (found := types_of(e, parts)[1]):
        return None
    part = promotion.floating(*found, least=F32)
    return [complexes.make(e, part, complexes.parts(each)) for each in given]
