"""A cache for functions of an IR type."""

from collections.abc import Callable
from functools import wraps
from typing import TypeVar

from xdsl.ir import Attribute

from tenorite.memo import Memo

T = TypeVar("T")


def by_identity(function: Callable[[Attribute], T]) -> Callable[[Attribute], T]:
    """Cache a function by its argument's `id`. Hashing a type takes longer than most such calls."""
    memo = Memo[int, tuple[Attribute, T]](4096)
    find = memo.get

    @wraps(function)
    def cached(ty: Attribute) -> T:
        if entry := find(id(ty)):
            return entry[1]
        # The entry keeps the type alive, so that no other object can take its `id`.
        return memo.store(id(ty), (ty, function(ty)))[1]

    return cached
