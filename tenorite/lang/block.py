"""Collective operations and named barriers for the threads of a block."""

from collections.abc import Callable
from typing import TypeVar

from tenorite.lang.intrinsic import intrinsic

T = TypeVar("T")


@intrinsic
def reduce(value: T, op: Callable[[T, T], T]) -> T:
    """Combine `value` from all threads of the block, and return the result to every thread.

    `op` must be associative. It need not be commutative, as values are combined in thread order.
    Every thread of the block must make the call, because it contains barriers.
    """


@intrinsic
def scan(value: T, op: Callable[[T, T], T]) -> T:
    """Return the inclusive scan: `value` combined over this thread and all those before it.

    `op` must be associative. It need not be commutative, as values are combined in thread order.
    Every thread of the block must make the call, because it contains barriers.
    """


@intrinsic
def sync(number: int, threads: int) -> None:
    """Wait at the named barrier `number`, from 1 to 15, until `threads` threads have arrived.

    Whole warps take part, so `threads` is a multiple of 32. A warp arrives by calling `sync` or
    `arrive`. To wait for the whole block, use `tn.barrier()`.
    """


@intrinsic
def arrive(number: int, threads: int) -> None:
    """Mark this warp as arrived at the named barrier `number`, without waiting.

    The warps that call `sync` with the same arguments go on once `threads` threads have arrived.
    """
