"""Base classes for the ops on values that `mir` and `llvm` share."""

from functools import lru_cache
from typing import TypeAlias

from xdsl.dialects.builtin import I64, AnyFloat, FloatAttr, IntegerAttr, IntegerType, StringAttr, i1
from xdsl.ir import Attribute, SSAValue
from xdsl.irdl import (
    AnyAttr,
    VarConstraint,
    operand_def,
    prop_def,
    result_def,
    traits_def,
    var_operand_def,
    var_result_def,
)

from tenorite.ir.operation import BaseOp, PureOp
from tenorite.ir.traits import MovesValues
from tenorite.memo import Memo

T = VarConstraint("T", AnyAttr())
"""The type variable for operands and results that must have one type."""

I64Attr: TypeAlias = IntegerAttr[I64]


def number_attr(value: float, ty: Attribute) -> Attribute:
    """Return the interned attribute for a constant of this type. Integers wrap to fit."""
    # Floats are keyed by their hex text, because -0.0 == 0.0 would give them one cache entry.
    key = value if type(ty) is IntegerType else float(value).hex()
    # The entry keeps the type alive, so that no other object can take its `id`.
    entry = _numbers.get((key, id(ty))) or _numbers.store((key, id(ty)), (_number(key, ty), ty))
    return entry[0]


_numbers = Memo[tuple[object, int], tuple[Attribute, Attribute]](4096)
"""This stands in front of `_number`, because hashing a type takes three calls."""


@lru_cache(maxsize=4096)
def _number(value: int | str, ty: Attribute) -> Attribute:
    if isinstance(value, str):
        assert isinstance(ty, AnyFloat)
        return FloatAttr(float.fromhex(value), ty)
    assert isinstance(ty, IntegerType)
    return IntegerAttr(int(value), ty, truncate_bits=True)


class Constant(PureOp):
    """The base of both dialects' constants, whose `value` has the type of the result."""

    value = prop_def(IntegerAttr.constr(T) | FloatAttr.constr(T))  # type: ignore[type-var]
    result = result_def(T)

    @property
    def number(self) -> float:
        value: float = self.value.value.data
        return value


def constant_value(value: SSAValue) -> float | None:
    return op.number if isinstance(op := value.owner, Constant) else None


class Nullary(PureOp):
    """An op such as `undef`, whose result depends only on its type."""

    result = result_def()

    traits = traits_def(MovesValues())
    assembly_format = "attr-dict `:` type($result)"


class Unary(BaseOp):
    """An op whose one operand has the type of its result."""

    value = operand_def(T)
    result = result_def(T)

    assembly_format = "$value attr-dict `:` type($result)"


class Binary(BaseOp):
    """An op whose two operands have the type of its result."""

    lhs = operand_def(T)
    rhs = operand_def(T)
    result = result_def(T)

    assembly_format = "$lhs `,` $rhs attr-dict `:` type($result)"


class InlineAsm(BaseOp):
    """Inline PTX, whose template names its results and operands by number."""

    template = prop_def(StringAttr)
    arguments = var_operand_def()
    outputs = var_result_def()

    assembly_format = (
        "$template `(` $arguments `)` attr-dict `:` functional-type($arguments, $outputs)"
    )


class Select(PureOp):
    """An op that chooses between two values of one type."""

    condition = operand_def(i1)
    if_true = operand_def(T)
    if_false = operand_def(T)
    result = result_def(T)

    traits = traits_def(MovesValues())


class Cast(BaseOp):
    """An op that gives its one operand another type."""

    value = operand_def()
    result = result_def()

    assembly_format = "$value attr-dict `:` type($value) `to` type($result)"
