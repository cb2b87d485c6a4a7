"""Atomic operations on 32- and 64-bit elements of global and shared arrays."""

from typing import Any, Literal, TypeAlias, TypeVar, get_args

from tenorite.lang.arrays import AnyArray, Index
from tenorite.lang.intrinsic import intrinsic
from tenorite.lang.threads import Scope

T = TypeVar("T")

Order: TypeAlias = Literal["relaxed", "acquire", "release", "acq_rel", "seq_cst"]
ORDERS: tuple[Order, ...] = get_args(Order)


@intrinsic
def add(
    array: AnyArray[T], index: Index, value: Any, order: Order = "relaxed", scope: Scope = "device"
) -> T:
    """Add to an element; return its old value."""


@intrinsic
def sub(
    array: AnyArray[T], index: Index, value: Any, order: Order = "relaxed", scope: Scope = "device"
) -> T:
    """Subtract from an element; return its old value."""


@intrinsic
def min(
    array: AnyArray[T], index: Index, value: Any, order: Order = "relaxed", scope: Scope = "device"
) -> T:
    """Replace an element by `min(element, value)`; return its old value."""


@intrinsic
def max(
    array: AnyArray[T], index: Index, value: Any, order: Order = "relaxed", scope: Scope = "device"
) -> T:
    """Replace an element by `max(element, value)`; return its old value."""


@intrinsic
def and_(
    array: AnyArray[T], index: Index, value: Any, order: Order = "relaxed", scope: Scope = "device"
) -> T:
    """Bitwise-and an integer element; return its old value."""


@intrinsic
def or_(
    array: AnyArray[T], index: Index, value: Any, order: Order = "relaxed", scope: Scope = "device"
) -> T:
    """Bitwise-or an integer element; return its old value."""


@intrinsic
def xor(
    array: AnyArray[T], index: Index, value: Any, order: Order = "relaxed", scope: Scope = "device"
) -> T:
    """Bitwise-xor an integer element; return its old value."""


@intrinsic
def exchange(
    array: AnyArray[T], index: Index, value: Any, order: Order = "relaxed", scope: Scope = "device"
) -> T:
    """Replace an element; return its old value."""


@intrinsic
def compare_exchange(
    array: AnyArray[T],
    index: Index,
    old: Any,
    new: Any,
    order: Order = "relaxed",
    scope: Scope = "device",
) -> T:
    """Store `new` if the element has the bits of `old`; return what it held."""


@intrinsic
def load(array: AnyArray[T], index: Index, order: Order = "relaxed", scope: Scope = "device") -> T:
    """Read an element. The order is "relaxed", "acquire" or "seq_cst"."""


@intrinsic
def store(
    array: AnyArray[Any],
    index: Index,
    value: Any,
    order: Order = "relaxed",
    scope: Scope = "device",
) -> None:
    """Write an element. The order is "relaxed", "release" or "seq_cst"."""
