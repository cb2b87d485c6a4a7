"""Thread block clusters and distributed shared memory, for sm_90 and newer.

A cluster is the blocks that a launch with `cluster=` runs together.
"""

from typing import Any

from tenorite.lang.tensor.primitives import check, instruction, is_integer, require

__all__ = ["peer", "rank", "size", "sync"]


def rank() -> int:
    """Return the block's index in its cluster, with x running fastest."""
    return int(instruction("read.cluster", register="ctarank"))


def size() -> int:
    """Return the number of blocks in the cluster. It is 1 in a launch without clusters."""
    return int(instruction("read.cluster", register="nctarank"))


def sync() -> None:
    """Wait for the cluster's other threads. Those that have returned count as arrived."""
    instruction("barrier.cluster")


def peer(array: Any, rank: int) -> Any:
    """Return a view of the same shared array in another block of the cluster.

    That block must have started and must not exit meanwhile, so call `sync` before and after.
    """
    check_rank(rank)
    return instruction("mapa", array, rank)


def check_rank(rank: Any) -> None:
    require(is_integer(rank), "a block's rank is an integer, not {}", rank)
    check(0 <= rank < size(), IndexError, "there is no block {} in a cluster of {}", rank, size())
