"""Operations among the threads of a block.

Every thread must call `reduce` and `scan`, which hold barriers.
"""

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


@intrinsic
def sync(number: int, threads: int) -> None:
    """Wait at barrier 1 to 15 until so many threads, in whole warps, have come to it."""


@intrinsic
def arrive(number: int, threads: int) -> None:
    """Count this warp in at a barrier at which others `sync`, and go on."""
