"""The typing rules: which type an operator, a comparison or a join of paths gives."""

from collections.abc import Sequence
from functools import reduce
from typing import TypeAlias

from tenorite.errors import CompileError
from tenorite.lang.annotations import number_type
from tenorite.lang.types import (
    BOOL,
    F64,
    FLOAT,
    I64,
    INT,
    LAYOUTS,
    SCALARS,
    U64,
    ArrayType,
    Scalar,
    Static,
    TupleType,
    Type,
    VectorType,
)

Number: TypeAlias = Scalar | Static
"""A number's type, or the number itself if it is a constant."""

BITWISE = ("&", "|", "^")
SHIFTS = ("<<", ">>")


def scalar(number: Number) -> Scalar:
    found = number_type(number)
    assert found is not None
    return found


def _is_literal_int(number: Number) -> bool:
    return isinstance(number, Static) and scalar(number) is INT


class Rules:
    """NumPy's rules for scalars, with the differences that docs/language.md lists."""

    def promote(self, a: Number, b: Number) -> Scalar:
        left, right = scalar(a), scalar(b)
        if left is right or right is BOOL:
            return left
        if left is BOOL:
            return right
        if left.is_float or right.is_float:
            return max(left, right, key=lambda each: (each.is_float, not each.weak, each.bits))
        if left.weak or right.weak:
            weak, sized = (a, right) if left.weak else (b, left)
            return sized if isinstance(weak, Static) or sized is U64 else INT
        if left.kind == right.kind:
            return max(left, right, key=lambda each: each.bits)
        signed, unsigned = (left, right) if left.kind == "i" else (right, left)
        if unsigned is U64:
            raise CompileError(
                f"no integer type holds both {left} and {right}",
                "convert one of them, with tn.u64(...) or tn.i64(...)",
            )
        return SCALARS[f"i{max(signed.bits, 2 * unsigned.bits)}"]

    def binary(self, operator: str, a: Number, b: Number) -> Scalar:
        """The type that an operator computes in, and gives."""
        left, right = scalar(a), scalar(b)
        if operator in (*BITWISE, *SHIFTS) and (left.is_float or right.is_float):
            raise CompileError(f"{operator} needs integers, not {left} and {right}")
        if operator in SHIFTS:
            return INT if left is BOOL else left
        common = self.promote(a, b)
        if common is BOOL and operator not in BITWISE:
            common = INT
        if operator == "/" and not common.is_float:
            return FLOAT if common.weak else F64
        if operator == "**" and not common.is_float and isinstance(b, Static) and b.value < 0:
            return FLOAT
        return common

    def unary(self, operator: str, a: Number) -> Scalar:
        of = scalar(a)
        if operator == "~" and of.is_float:
            raise CompileError(f"~ needs an integer, not {of}")
        return INT if of is BOOL and operator != "~" else of

    def floating(self, numbers: Sequence[Number]) -> Scalar:
        """The type that a `math` function computes in."""
        floats = [each for each in map(scalar, numbers) if each.is_float]
        return reduce(self.promote, floats, FLOAT)

    def comparison(self, a: Number, b: Number) -> tuple[Scalar, Scalar]:
        """The types to compare in. They differ where no one type would be exact."""
        left, right = scalar(a), scalar(b)
        if right.is_float and left.is_integer:
            return self._integer_with_float(a, right)
        if left.is_float and right.is_integer:
            second, first = self._integer_with_float(b, left)
            return first, second
        kinds = {left.kind, right.kind}
        if U64 in (left, right) and "i" in kinds and not (_is_literal_int(a) or _is_literal_int(b)):
            return (U64, I64) if left is U64 else (I64, U64)
        return (common := self.promote(a, b)), common

    def _integer_with_float(self, integer: Number, real: Scalar) -> tuple[Scalar, Scalar]:
        whole = scalar(integer)
        if whole.weak and real.weak:
            known = isinstance(integer, Static) and not 2**53 < abs(integer.value) < 2**63
            return (FLOAT if known else INT), FLOAT
        common = real if whole.weak or whole.bits < real.bits else F64
        return common, common

    def join(self, types: Sequence[Type]) -> Type:
        """The type of a value that may come from several places."""
        if all(each == types[0] for each in types[1:]):
            return types[0]
        tuples = [each.items for each in types if isinstance(each, TupleType)]
        if len(tuples) == len(types) and len(set(map(len, tuples))) == 1:
            return TupleType(tuple(map(self.join, zip(*tuples, strict=True))))
        # Constants go last, to adapt to all the rest; and an `int` first, to bridge i32 and u64.
        ordered = sorted(types, key=lambda each: (isinstance(each, Static), each is not INT))
        joined = ordered[0]
        for each in ordered[1:]:
            joined = self._join(joined, each)
        return joined

    def _join(self, a: Type, b: Type) -> Type:
        if isinstance(a, ArrayType) and isinstance(b, ArrayType):
            if (a.element, a.rank) == (b.element, b.rank):
                shape = tuple(m if m == n else None for m, n in zip(a.shape, b.shape, strict=True))
                layout = min(a.layout, b.layout, key=LAYOUTS.index)
                return ArrayType(
                    a.element, shape, layout, a.space if a.space == b.space else "generic"
                )
        widths = {each.width for each in (a, b) if isinstance(each, VectorType)}
        left, right = (each.element if isinstance(each, VectorType) else each for each in (a, b))
        if isinstance(left, Number) and isinstance(right, Number) and len(widths) < 2:
            if number_type(left) and number_type(right):
                element = self.promote(left, right)
                return VectorType(element, *widths) if widths else element
        if isinstance(a, Static) and isinstance(b, Static):
            raise CompileError(f"the choice of {a.value!r} or {b.value!r} is made only at run time")
        raise CompileError(f"no type holds both {a} and {b}")
