"""Complex numbers, as pairs of floats."""

from collections.abc import Sequence

from tenorite.errors import CompileError
from tenorite.frontend.core.emitter import Emitter, number_of
from tenorite.frontend.core.values import Aggregate, Value, items_as
from tenorite.types.aggregates import COMPLEX
from tenorite.types.core import Scalar, Static


def is_complex(value: Value) -> bool:
    return isinstance(value, Aggregate) and value.kind is COMPLEX


def parts(value: Value) -> Sequence[Value]:
    """Of any number."""
    return items_as(value, COMPLEX) or (value, Static(0.0))


def make(e: Emitter, part: Scalar, pair: Sequence[Value]) -> Aggregate:
    for each in pair:
        number_of(each, "a complex number")
    return Aggregate(tuple(e.cast(each, part) for each in pair), COMPLEX)


def spread(e: Emitter, user: str, *numbers: Value) -> tuple[Scalar, list[Value]]:
    """The type that the numbers' parts have in common, and all of the parts in it."""
    flat = [each for number in numbers for each in parts(number)]
    part = e.rules.complex_part([number_of(each, user) for each in flat])
    return part, [e.cast(each, part) for each in flat]


def apply(e: Emitter, function: object, user: str, *numbers: Value) -> Aggregate:
    """Call a function that takes and gives parts."""
    part, flat = spread(e, user, *numbers)
    result = e.call(function, *flat)
    assert isinstance(result, Aggregate)
    return make(e, part, result.items)


def refuse(symbol: str) -> CompileError:
    return CompileError(
        f"{symbol} is not defined for complex numbers", "use abs(...), .real or .imag"
    )
