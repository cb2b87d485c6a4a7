"""Names that steer the compiler."""

from collections.abc import Iterable
from contextlib import AbstractContextManager
from typing import Annotated, TypeAlias, TypeVar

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
