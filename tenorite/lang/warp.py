"""Operations among the 32 lanes of a warp.

`mask` has a bit for each lane that takes part. It defaults to the lanes that exist and have not
returned, and all of those must make the same operation.
"""

from collections.abc import Callable
from typing import TypeVar

from tenorite.lang.intrinsic import intrinsic
from tenorite.lang.scalars import u32

T = TypeVar("T")


@intrinsic
def lane() -> int:
    """The thread's place in its warp, from 0 to 31."""


@intrinsic
def shuffle(value: T, lane: int, mask: int | None = None) -> T:
    """The value that `lane`, taken modulo 32, passed."""


@intrinsic
def shuffle_up(value: T, delta: int, mask: int | None = None) -> T:
    """The value from `delta` lanes below; the thread's own where there is no such lane."""


@intrinsic
def shuffle_down(value: T, delta: int, mask: int | None = None) -> T:
    """The value from `delta` lanes above; the thread's own where that is past lane 31."""


@intrinsic
def shuffle_xor(value: T, lane_mask: int, mask: int | None = None) -> T:
    """The value from lane `lane() ^ lane_mask`; the thread's own where that is past lane 31."""


@intrinsic
def ballot(predicate: object, mask: int | None = None) -> u32:
    """A bit for each lane whose predicate is true."""


@intrinsic
def any(predicate: object, mask: int | None = None) -> bool:
    """Whether the predicate is true in some lane."""


@intrinsic
def all(predicate: object, mask: int | None = None) -> bool:
    """Whether the predicate is true in every lane."""


@intrinsic
def match(value: object, mask: int | None = None) -> u32:
    """A bit for each lane whose value has the same bits as this lane's."""


@intrinsic
def sync(mask: int | None = None) -> None:
    """Wait for the other lanes, and order their memory accesses with this one's."""


@intrinsic
def reduce(value: T, op: Callable[[T, T], T]) -> T:
    """The warp's values, combined in lane order by an associative `op`. Every lane must call it."""


@intrinsic
def scan(value: T, op: Callable[[T, T], T]) -> T:
    """The values of this lane and those below it, combined. Every lane must call it."""
