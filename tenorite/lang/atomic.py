"""Atomic operations on the elements of global and shared arrays. See docs/atomics.md.

Each function acts on `array[index]`, and takes two options:

- `order` is the memory order, as in C++: "relaxed" (the default), "acquire", "release", "acq_rel"
  or "seq_cst".
- `scope` names the threads for which the operation is atomic and ordered: "block", "device" (the
  default) or "system".

An operand is converted as a store converts it, except that a sized integer always wraps, and a
negative `int` may be added to an unsigned element.

With a vector as the operand, a function acts on consecutive elements along the last axis, as
`tn.store` does, and returns a vector. Each element is updated atomically, but not all at once. So
is each part of a complex number in `add` and `sub`; the other functions move it as a whole.
"""

from typing import Any, Literal, SupportsIndex, TypeAlias, TypeVar, get_args

from tenorite.lang.arrays import AnyArray
from tenorite.lang.intrinsic import intrinsic
from tenorite.lang.threads import Scope

T = TypeVar("T")
Index: TypeAlias = SupportsIndex | slice | tuple[SupportsIndex | slice, ...]
"""Only a tile kernel may give slices."""

Order: TypeAlias = Literal["relaxed", "acquire", "release", "acq_rel", "seq_cst"]
ORDERS: tuple[Order, ...] = get_args(Order)


@intrinsic
def add(
    array: AnyArray[T], index: Index, value: Any, order: Order = "relaxed", scope: Scope = "device"
) -> T:
    """Atomically add `value` to `array[index]`, and return the old value."""


@intrinsic
def sub(
    array: AnyArray[T], index: Index, value: Any, order: Order = "relaxed", scope: Scope = "device"
) -> T:
    """Atomically subtract `value` from `array[index]`, and return the old value."""


@intrinsic
def min(
    array: AnyArray[T], index: Index, value: Any, order: Order = "relaxed", scope: Scope = "device"
) -> T:
    """Atomically set `array[index]` to `min(array[index], value)`, and return the old value."""


@intrinsic
def max(
    array: AnyArray[T], index: Index, value: Any, order: Order = "relaxed", scope: Scope = "device"
) -> T:
    """Atomically set `array[index]` to `max(array[index], value)`, and return the old value."""


@intrinsic
def and_(
    array: AnyArray[T], index: Index, value: Any, order: Order = "relaxed", scope: Scope = "device"
) -> T:
    """Atomically do `array[index] &= value` on an integer element, and return the old value."""


@intrinsic
def or_(
    array: AnyArray[T], index: Index, value: Any, order: Order = "relaxed", scope: Scope = "device"
) -> T:
    """Atomically do `array[index] |= value` on an integer element, and return the old value."""


@intrinsic
def xor(
    array: AnyArray[T], index: Index, value: Any, order: Order = "relaxed", scope: Scope = "device"
) -> T:
    """Atomically do `array[index] ^= value` on an integer element, and return the old value."""


@intrinsic
def exchange(
    array: AnyArray[T], index: Index, value: Any, order: Order = "relaxed", scope: Scope = "device"
) -> T:
    """Atomically set `array[index]` to `value`, and return the old value."""


@intrinsic
def compare_exchange(
    array: AnyArray[T],
    index: Index,
    old: Any,
    new: Any,
    order: Order = "relaxed",
    scope: Scope = "device",
) -> T:
    """Atomically set `array[index]` to `new` if it holds `old`, and return what it held.

    The comparison is of bits, so a NaN can match, and 0.0 does not match -0.0.
    """


@intrinsic
def load(
    array: AnyArray[Any],
    index: Index,
    order: Order = "relaxed",
    scope: Scope = "device",
    width: int | None = None,
) -> Any:
    """Atomically read `array[index]`, or a vector of `width` elements that starts there.

    `order` must be "relaxed", "acquire" or "seq_cst".
    """


@intrinsic
def store(
    array: AnyArray[Any],
    index: Index,
    value: Any,
    order: Order = "relaxed",
    scope: Scope = "device",
) -> None:
    """Atomically write `array[index]`. `order` must be "relaxed", "release" or "seq_cst"."""
