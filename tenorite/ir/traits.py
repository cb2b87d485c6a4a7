"""What passes may know about an op without knowing its dialect."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import TypeVar

from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.traits import OpTrait

Trait = TypeVar("Trait", bound=OpTrait)


@cache
def _lookup(kind: type[Operation], trait: type[OpTrait]) -> OpTrait | None:
    return kind.get_trait(trait)


def trait_of(op: Operation, trait: type[Trait]) -> Trait | None:
    """`op.get_trait`, without its linear search."""
    return _lookup(type(op), trait)  # type: ignore[return-value, arg-type]


class Branch(OpTrait, ABC):
    """A terminator that passes operands to its successors' arguments."""

    @abstractmethod
    def arguments(self, op: Operation) -> list[Sequence[SSAValue]]:
        """The operands passed along each edge, in the order of `op.successors`."""

    @abstractmethod
    def set_arguments(self, op: Operation, arguments: Sequence[Sequence[SSAValue]]) -> None:
        """Replace the operands of every edge."""


class Slot(OpTrait, ABC):
    """An op whose one result is the address of fresh, uninitialised memory for one value."""

    @abstractmethod
    def content(self, op: Operation) -> Attribute:
        """The type of the value."""

    @abstractmethod
    def undefined(self, op: Operation) -> Operation:
        """A new op, in no block, whose result is what a read before any write gives."""


@dataclass(frozen=True)
class SlotRead(OpTrait):
    """An op whose only effect is that its one result is the value at operand `address`."""

    address: int


@dataclass(frozen=True)
class SlotWrite(OpTrait):
    """An op whose only effect is to put operand `value` at operand `address`."""

    address: int
    value: int


class Synchronises(OpTrait):
    """An op through which a thread can wait for another, or learn what another has done."""
