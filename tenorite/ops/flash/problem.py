"""Which keys each query sees, and with what score: the description that all the kernels take.

The helpers are kernel code. A position is an integer, or a tile of them that broadcasts.
"""

import math
from typing import Any, NamedTuple

import numpy as np

import tenorite as tn
from tenorite.ops.type_aliases import Array

LOG2_E = math.log2(math.e)
MAX_LENGTH = 2**31 - 1
_PAGES_AT_ONCE = 256


class MaskTraits(NamedTuple):
    """What is known of a mask that is a function."""

    reads_batch: bool = True
    reads_head: bool = True
    takes_intervals: bool = False


class Problem(NamedTuple):
    """The options of one call. Those that it lacks are None, which a kernel sees as a constant.

    A planner's has a `View` for each array, and a `Passed` for each function.
    """

    scale: tn.f32
    causal: int | None = None
    """It is 0 if the first query is aligned to the first key, and 1 if the last to the last."""
    mask_array: Any = None
    """Booleans of shape (batch, heads, queries, keys)."""
    mask: Any = None
    score: Any = None
    lengths: Any = None
    query_lengths: Any = None
    pages: Any = None
    mask_traits: tn.Const[MaskTraits] = MaskTraits()


def has_mask(problem: Problem) -> bool:
    return problem.mask_array is not None or problem.mask is not None


def count_key_slots(problem: Problem, k: Any) -> int:
    """Return the most keys that a sequence can have. A planner may call this too."""
    size: int = k.shape[2]
    return size if problem.pages is None else problem.pages.shape[1] * size


def count_keys(problem: Problem, k: Array, batch: int) -> int:
    with tn.unchecked():
        most = count_key_slots(problem, k)
    return _read_length(problem.lengths, "lengths", batch, most)


def count_queries(problem: Problem, q: Array, batch: int) -> int:
    return _read_length(problem.query_lengths, "query_lengths", batch, q.shape[2])


def _read_length(lengths: Array | None, name: tn.Const[str], batch: int, most: int) -> int:
    if lengths is None:
        return most
    length = lengths[batch]
    if not 0 <= length <= most:
        raise ValueError(f"attention: {name}[{batch}] is {length}, but must be from 0 to {most}")
    return min(max(int(length), 0), most)


def check_pages(problem: Problem, k: Array, batch: int, start: int, stop: int) -> None:
    """Raise unless the pages exist that hold a sequence's keys from `start` to `stop`."""
    if problem.pages is not None and start < stop:
        size = k.shape[2]
        for part in tn.spans(tn.cdiv(stop, size), _PAGES_AT_ONCE, start=start // size):
            numbers = problem.pages[batch, part]
            if ((numbers < 0) | (numbers >= len(k))).any():
                raise IndexError(
                    f"attention: pages[{batch}] names a page outside the {len(k)} of k"
                )


def check_page(problem: Problem, k: Array, batch: int, key: int) -> None:
    """Raise unless the page exists that holds one of a sequence's keys."""
    with tn.unchecked():
        page = problem.pages[batch, tn.u32(key) // max(tn.u32(k.shape[2]), tn.u32(1))]
    if not 0 <= page < len(k):
        raise IndexError(f"attention: pages[{batch}] names a page outside the {len(k)} of k")


def diagonal(problem: Problem, query_count: int, key_count: int) -> int:
    """Return how far past its own position a query sees, if the attention is causal."""
    return key_count - query_count if problem.causal is not None and problem.causal else 0


def _as_ints(*position: Any) -> Any:
    """Convert a position for a user's function. Its known range removes the checks for overflow."""
    return [int(tn.u32(index)) for index in position]


def score_one(problem: Problem, score: Any, batch: Any, head: Any, query: Any, key: Any) -> Any:
    """Return what the user's function makes of one scaled score."""
    return tn.f32(problem.score(score, *_as_ints(batch, head, query, key)))


def to_scores(problem: Problem, products: Any, batch: Any, head: Any, query: Any, key: Any) -> Any:
    """Return the scores for a tile of `q @ k.T`."""
    if problem.score is None:
        return products * problem.scale
    adjust = np.vectorize(lambda score, *position: score_one(problem, score, *position))
    return adjust(products * problem.scale, batch, head, query, key)


def sees_one(problem: Problem, shift: int, batch: Any, head: Any, query: Any, key: Any) -> bool:
    """Return whether one query sees one key, by `causal` and the mask. `shift` is `diagonal`'s."""
    with tn.unchecked():
        if problem.causal is not None and key > query + shift:
            return False
        if problem.mask_array is not None:
            return bool(problem.mask_array[batch, head, query, key])
    return problem.mask is None or bool(problem.mask(*_as_ints(batch, head, query, key)))


def is_seen(problem: Problem, shift: int, batch: Any, head: Any, query: Any, key: Any) -> Any:
    """Return `sees_one` for tiles of positions."""
    sees = np.vectorize(lambda *position: sees_one(problem, shift, *position))
    return sees(batch, head, query, key)


def positions(span: slice, count: int) -> Any:
    """Return the positions below `count` that a span covers."""
    return np.arange(count)[span]


def read_keys(
    problem: Problem,
    array: Array,
    batch: int,
    key_head: int,
    keys: slice,
    whole_pages: tn.Const[int] = 0,
) -> Any:
    """Return some rows of a sequence's `k` or `v`. `check_pages` must have passed their pages.

    `whole_pages` is the bound of the span if the span lies within one page, and otherwise 0.
    """
    with tn.unchecked():
        if problem.pages is None:
            return array[batch, key_head, keys]
        size = max(tn.u32(array.shape[2]), tn.u32(1))
        if whole_pages:
            slot, first = divmod(tn.u32(keys.start), size)
            count = min(max(keys.stop - keys.start, 0), whole_pages)
            return array[problem.pages[batch, slot], key_head, int(first) : int(first) + count]
        key = positions(keys, count_key_slots(problem, array)).astype(tn.u32)
        return array[problem.pages[batch, key // size], key_head, key % size]
