"""Ops on values that have the same shape in `mir` and `llvm`."""

from functools import lru_cache
from typing import TypeAlias

from xdsl.dialects.builtin import I64, AnyFloat, FloatAttr, IntegerAttr, IntegerType, i1
from xdsl.ir import Attribute, SSAValue
from xdsl.irdl import (
    AnyAttr,
    IRDLOperation,
    VarConstraint,
    operand_def,
    prop_def,
    result_def,
    traits_def,
)
from xdsl.traits import Pure

T = VarConstraint("T", AnyAttr())

Position: TypeAlias = IntegerAttr[I64]


def number(value: float, of: Attribute) -> Attribute:
    # As a float, -0.0 would find 0.0 in the cache.
    return _number(value if isinstance(of, IntegerType) else float(value).hex(), of)


@lru_cache(maxsize=4096)
def _number(value: int | str, of: Attribute) -> Attribute:
    if isinstance(value, str):
        assert isinstance(of, AnyFloat)
        return FloatAttr(float.fromhex(value), of)
    assert isinstance(of, IntegerType)
    return IntegerAttr(int(value), of, truncate_bits=True)


class Constant(IRDLOperation):
    value = prop_def(IntegerAttr.constr(T) | FloatAttr.constr(T))  # type: ignore[type-var]
    result = result_def(T)

    traits = traits_def(Pure())

    @property
    def number(self) -> float:
        value: float = self.value.value.data
        return value


def constant_value(value: SSAValue) -> float | None:
    return value.owner.number if isinstance(value.owner, Constant) else None


class Select(IRDLOperation):
    condition = operand_def(i1)
    if_true = operand_def(T)
    if_false = operand_def(T)
    result = result_def(T)

    traits = traits_def(Pure())


class Cast(IRDLOperation):
    value = operand_def()
    result = result_def()

    traits = traits_def(Pure())
    assembly_format = "$value attr-dict `:` type($value) `to` type($result)"
