"""A bounded cache for callers that build their own keys, and so cannot use `lru_cache`."""

from typing import TypeVar

K = TypeVar("K")
V = TypeVar("V")


class Memo(dict[K, V]):
    """A dict of bounded size. Read it as any dict, at a dict's speed, and write it with `store`.

    It is emptied when it is full, which needs no lock and no bookkeeping on a hit.
    """

    __slots__ = ("_max_size",)

    def __init__(self, max_size: int) -> None:
        self._max_size = max_size

    def store(self, key: K, value: V) -> V:
        """Remember a value, and return it."""
        if len(self) >= self._max_size and key not in self:
            self.clear()
        self[key] = value
        return value
