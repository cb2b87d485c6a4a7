"""The typing rules: which type an operator, a comparison or a join of paths gives."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial, reduce
from typing import TypeAlias

from tenorite.errors import CompileError
from tenorite.frontend.core.constant_arrays import table_type
from tenorite.frontend.core.values import NONE, UNSET
from tenorite.types.aggregates import (
    COMPLEX,
    OPTIONAL,
    Cell,
    Closure,
    EnumKind,
    IntOrFlag,
    Partial,
    Struct,
    enum_kind_of,
)
from tenorite.types.core import (
    BOOL,
    F32,
    F64,
    FLOAT,
    I64,
    INT,
    LAYOUTS,
    SCALARS,
    U64,
    UINT,
    AggregateType,
    ArrayType,
    Scalar,
    Static,
    Type,
    VectorType,
    combined_vector,
    complex_type,
    kind_of,
    leaves,
    needs_unsigned,
    number_type,
)

Number: TypeAlias = Scalar | Static
"""A number's type, or the number itself if it is a constant."""

BITWISE = ("&", "|", "^")
SHIFTS = ("<<", ">>")


def scalar(number: Number) -> Scalar:
    found = number_type(number)
    assert found is not None
    return found


def _computable(number: Number) -> Scalar:
    if (of := scalar(number)).is_storage:
        raise CompileError(f"{of} is only for storage", "convert it first, with tn.f32(...)")
    return of


def _choice(of: Type) -> EnumKind | None:
    kind = enum_kind_of(of.value) if isinstance(of, Static) else kind_of(of)
    return kind if isinstance(kind, EnumKind) else None


def _is_float(of: Type) -> bool:
    return (number := number_type(of)) is not None and number.is_float


def _is_function(of: Type) -> bool:
    return isinstance(kind_of(of), Closure | Partial) or (
        isinstance(of, Static) and callable(of.value)
    )


def _join_order(of: Type) -> tuple[bool, ...]:
    is_sized_float = _is_float(of) and number_type(of) is not FLOAT
    kinds = is_sized_float, _is_float(of), not isinstance(of, Static), of in (INT, UINT)
    return tuple(not holds for holds in (*kinds, needs_unsigned(of)))


def _is_literal_int(number: Number) -> bool:
    return isinstance(number, Static) and scalar(number) is INT


class TypingRules:
    """NumPy's rules for scalars, with the differences that docs/language.md lists."""

    def promote(self, a: Number, b: Number) -> Scalar:
        left, right = scalar(a), scalar(b)
        if left is right or right is BOOL:
            return left
        if left is BOOL:
            return right
        if left.is_float and right.is_float and left.bits == right.bits < 32:
            return F32
        if left.is_float or right.is_float:
            low, high = sorted((left, right), key=lambda of: (of.is_float, not of.weak, of.bits))
            # A half holds every 8-bit integer, but 16 bits overflow it or lose their last digits.
            return (
                F32 if high.is_half and low.is_integer and not low.weak and low.bits > 8 else high
            )
        if UINT in (left, right):
            return U64 if U64 in (left, right) else UINT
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
        left, right = _computable(a), _computable(b)
        if operator in (*BITWISE, *SHIFTS) and (left.is_float or right.is_float):
            raise CompileError(
                f"{operator} needs integers, not {left} and {right}",
                "convert with int(...), or take the bits with tn.bitcast",
            )
        if operator in SHIFTS:
            return INT if left is BOOL else UINT if needs_unsigned(a) else left
        common = self.promote(a, b)
        if common is INT and operator in (*BITWISE, "//", "%", "**"):
            common = UINT if needs_unsigned(a) or needs_unsigned(b) else INT
        if common is BOOL and operator not in BITWISE:
            common = INT
        if operator == "/" and not common.is_float:
            return FLOAT if common.weak else F64
        if operator == "**" and not common.is_float and isinstance(b, Static) and b.value < 0:
            return FLOAT
        return common

    def fits_signed(self, operator: str, a: Number, b: Number) -> bool:
        """Whether a result that is computed unsigned is surely below 2^63, and so a plain `int`."""
        left, right = (each.value if _is_literal_int(each) else None for each in (a, b))  # type: ignore[union-attr]
        if operator == "&":
            return any(mask is not None and 0 <= mask < 2**63 for mask in (left, right))
        if operator == "%":
            return not (scalar(b) is UINT or needs_unsigned(b))
        return right is not None and right >= {">>": 1, "//": 2}.get(operator, right + 1)

    def unary(self, operator: str, a: Number) -> Scalar:
        of = _computable(a)
        if operator == "~" and of.is_float:
            raise CompileError(f"~ needs an integer, not {of}")
        if of is UINT and operator != "+":
            return INT
        return INT if of is BOOL and operator != "~" else of

    def floating(self, numbers: Sequence[Number]) -> Scalar:
        """The type that a `math` function computes in."""
        floats = [each for each in map(_computable, numbers) if each.is_float]
        return reduce(self.promote, floats, FLOAT)

    def complex_part(self, numbers: Sequence[Number]) -> Scalar:
        """The type of the parts of a complex result, given those of its operands."""
        part = self.floating(numbers)
        return F32 if part.bits < 32 else part

    def comparison(self, a: Number, b: Number) -> tuple[Scalar, Scalar]:
        """The types to compare in. They differ where no one type would be exact."""
        left, right = _computable(a), _computable(b)
        if right.is_float and left.is_integer:
            return self._integer_with_float(a, right)
        if left.is_float and right.is_integer:
            second, first = self._integer_with_float(b, left)
            return first, second
        kinds = {left.kind, right.kind}
        if kinds == {"i", "u"} and not (_is_literal_int(a) or _is_literal_int(b)):
            if U64 in (left.sized, right.sized):
                return (U64, I64) if left.kind == "u" else (I64, U64)
        return (common := self.promote(a, b)), common

    def _integer_with_float(self, integer: Number, real: Scalar) -> tuple[Scalar, Scalar]:
        whole = scalar(integer)
        if whole.weak and real.weak:
            if not isinstance(integer, Static):
                return whole, FLOAT
            rounds = 2**53 < abs(integer.value) and -(2**63) <= integer.value < 2**64
            return (UINT if needs_unsigned(integer) else INT if rounds else FLOAT), FLOAT
        common = real if whole.weak or whole.bits < real.bits else F64
        return common, common

    def join(self, types: Sequence[Type]) -> Type:
        """The type of a value that may come from several places."""
        if all(each == types[0] for each in types[1:]):
            return types[0]
        types = [each for each in types if each != UNSET]
        if NONE in types or any(kind_of(each) is OPTIONAL for each in types):
            present = [_payload(each) for each in types if each != NONE]
            return AggregateType((BOOL, self.join(present)), OPTIONAL) if present else NONE
        if all(each == types[0] for each in types[1:]):
            return types[0]
        if (choice := _choice(types[0])) and all(_choice(each) == choice for each in types):
            return AggregateType((INT,), choice)
        if (whole := self._join_tuples(types)) is not None:
            return whole
        has_flag = any((choice := _choice(each)) and choice.is_flag for each in types)
        types = [
            INT if kind_of(each) and number_type(each) else table_type(each) or each
            for each in types
        ]
        # Floats go first, and then an `int`, to bridge i32 and u64. Integer constants go last, to
        # adapt to all the rest.
        ordered = sorted(types, key=_join_order)
        joined = ordered[0]
        for each in ordered[1:]:
            joined = self._join(joined, each)
        return AggregateType((INT,), EnumKind(IntOrFlag)) if has_flag and joined is INT else joined

    def join_numbers(self, a: Number, b: Number) -> Scalar:
        common = self.promote(a, b)
        if common.is_half and any(isinstance(each, Scalar) and each.weak for each in (a, b)):
            return F32  # a variable that starts as a Python number would lose what it holds
        return UINT if common is INT and (needs_unsigned(a) or needs_unsigned(b)) else common

    def _join_tuples(self, types: Sequence[Type]) -> Type | None:
        tuples = [each for each in types if isinstance(each, AggregateType)]
        if any(each.kind is COMPLEX for each in tuples):
            parts = [_parts(each) for each in types]
            numbers = [of for each in parts for of in map(number_type, each) if of]
            return (
                complex_type(self.complex_part(numbers)) if len(numbers) == 2 * len(parts) else None
            )
        if len(tuples) < len(types):
            return None
        kinds = [ty.kind for ty in tuples]
        if len(cells := [kind for kind in kinds if isinstance(kind, Cell)]) == len(kinds):
            # If the contents differ, `Emitter.coerce` has the next walk widen the cells.
            content = self.join([cell.content for cell in cells])
            origins = frozenset(origin for cell in cells for origin in cell.origins)
            return AggregateType(tuples[0].items, Cell(content, origins, cells[0].starts_empty))
        if len(structs := [kind for kind in kinds if isinstance(kind, Struct)]) == len(kinds):
            origins = frozenset(origin for struct in structs for origin in struct.origins)
            kinds = [replace(struct, origins=origins) for struct in structs]
        if len(set(kinds)) > 1 or len({len(ty.items) for ty in tuples}) > 1:
            return None
        columns: Iterable[Sequence[Type]] = zip(*(ty.items for ty in tuples), strict=True)
        if structs:
            columns = map(partial(_field_types, structs), structs[0].fields, columns)
        return AggregateType(tuple(map(self.join, columns)), kinds[0])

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
                element = self.join_numbers(left, right)
                return combined_vector(element, min(widths), (a, b)) if widths else element
        if _is_function(a) and _is_function(b):
            raise CompileError(
                "the choice between two functions is made only at run time",
                "call each in its own branch, or choose with a tn.Const",
            )
        if isinstance(a, Static) and isinstance(b, Static):
            raise CompileError(
                f"the choice of {a.value!r} or {b.value!r} is made only at run time",
                "strings and objects exist only at compile time; use numbers, or an enum's members",
            )
        raise CompileError(f"no type holds both {a} and {b}", "give it one type on every path")


def _field_types(structs: Sequence[Struct], name: str, types: Sequence[Type]) -> Sequence[Type]:
    """Return the types to join for a field. If it is a cell in some instances, the rest follow."""
    if not (cells := [ty for ty in types if isinstance(kind_of(ty), Cell)]):
        return types
    if any(
        not struct.origins and ty not in cells for struct, ty in zip(structs, types, strict=True)
    ):
        raise CompileError(
            f"a {structs[0].cls.__name__} from the host meets one whose '{name}' is assigned",
            "copy the host's first, with dataclasses.replace(...)",
        )
    leaves_outside = (leaf for ty in types if ty not in cells for leaf in leaves(ty))
    return types if any(isinstance(leaf, ArrayType) for leaf in leaves_outside) else cells


def _payload(of: Type) -> Type:
    return of.items[1] if isinstance(of, AggregateType) and of.kind is OPTIONAL else of


def _parts(of: Type) -> Sequence[Type]:
    return of.items if isinstance(of, AggregateType) and of.kind is COMPLEX else (of, of)
