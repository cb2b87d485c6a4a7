"""Operations among the threads of a block. Every thread must call them, and they hold barriers."""

from collections.abc import Callable
from typing import TypeVar

from tenorite.lang.intrinsic import intrinsic

T = TypeVar("T")


@intrinsic
def reduce(value: T, op: Callable[[T, T], T]) -> T:
    """The block's values, combined in thread order by an associative `op`."""


@intrinsic
def scan(value: T, op: Callable[[T, T], T]) -> T:
    """The values of this thread and those before it, combined."""
