"""Which type numba computes in. `int` stands for its int64, which the passes know best."""

from collections.abc import Sequence
from functools import reduce

import numpy as np

from tenorite.frontend.core.typing_rules import Number, TypingRules
from tenorite.types.core import (
    BOOL,
    BY_DTYPE_NAME,
    F16,
    F32,
    F64,
    I8,
    I16,
    I32,
    I64,
    INT,
    U8,
    U64,
    Scalar,
    Static,
    Type,
    number_type,
)


def type_of(of: Type) -> Scalar | None:
    """Of a real number. A literal does not yield to what it meets."""
    if (number := number_type(of)) is INT and isinstance(of, Static) and of.value >= 2**63:
        return U64
    return number and (INT if number.sized is I64 else number.sized)


def unify(a: Scalar, b: Scalar) -> Scalar:
    """Where paths join, in comparisons of integers, and in `min` and `max`."""
    common = BY_DTYPE_NAME[np.promote_types(a.dtype, b.dtype).name]
    return INT if common is I64 else common


def floating(*numbers: Scalar, least: Scalar = F16) -> Scalar:
    """The narrowest float that numba takes to hold them all."""

    def own(of: Scalar) -> Scalar:
        return of if of.is_float else F16 if of in (BOOL, I8) else F32 if of in (U8, I16) else F64

    return max((least, *map(own, numbers)), key=lambda each: each.bits)


def arithmetic(a: Scalar, b: Scalar) -> Scalar:
    if a.is_float or b.is_float:
        return floating(a, b)
    return U64 if a.kind == b.kind == "u" else INT


def comparison(a: Scalar, b: Scalar) -> Scalar:
    return floating(a, b) if a.is_float or b.is_float else unify(a, b)


def counter(bounds: Sequence[Scalar]) -> Scalar:
    """What a `range` counts in: whichever takes its bounds with the fewest and safest changes."""

    def cost(of: Scalar, to: Scalar) -> int:
        if of.dtype == to.dtype:
            return 0
        if of.kind == to.kind and of.bits < to.bits:
            return 1
        return 10 if of is BOOL or (of.kind == "u" and of.bits < to.bits) else 100

    return min((I32, INT, U64), key=lambda to: sum(cost(each, to) for each in bounds))


class _Joins(TypingRules):
    def promote(self, a: Number, b: Number) -> Scalar:
        left, right = type_of(a), type_of(b)
        assert left and right
        return unify(left, right)

    def complex_part(self, numbers: Sequence[Number]) -> Scalar:
        return reduce(self.promote, numbers, F32)

    def join(self, types: Sequence[Type]) -> Type:
        found = [*filter(None, map(type_of, types))]
        if len(found) < len(types) or len(set(types)) == 1:
            return super().join(types)
        return reduce(unify, sorted(found, key=lambda each: each.bits))


JOINS = _Joins()
