"""Names that steer the compiler."""

from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from typing import Annotated, Any, TypeAlias, TypeVar

from tenorite.lang.intrinsic import intrinsic

T = TypeVar("T")

COMPILE_TIME = "tenorite.Const"

Const: TypeAlias = Annotated[T, COMPILE_TIME]
"""Marks a parameter as known at compile time. Each value gets its own kernel."""


@intrinsic
def unchecked() -> AbstractContextManager[None]:
    """`with tn.unchecked():` drops the GPU's checks in its body and in the helpers it calls."""


@intrinsic
def unroll(iterable: Iterable[T]) -> Iterable[T]:
    """Unroll a `for` loop whose length is known at compile time."""


def comptime(value: T) -> T:
    """Run the expression in the brackets as host Python while compiling. It gives a constant."""
    return value


@intrinsic
def static_assert(condition: object, message: str = "") -> None:
    """Refuse to compile unless a constant condition holds."""


@intrinsic
def asm(
    template: str, result: Any, *operands: Any, fallback: Callable[..., Any] | None = None
) -> Any:
    """Inline PTX. `%0`, `%1` and so on are the results, then the operands.

    `result` is a number type, a tuple of them, or None. An array stands for the address of its
    first element. The simulator calls `fallback(*operands)` instead.
    """
