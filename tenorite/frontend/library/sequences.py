"""Ranges, slices and searches."""

import math
from typing import Any

from tenorite.lang.control import unchecked
from tenorite.lang.intrinsic import intrinsic
from tenorite.lang.scalars import i64, u64


@intrinsic
def present(optional: Any) -> Any:
    """An optional's value."""


def range_length(start: int, stop: int, step: int) -> int:
    # In u64, because the ends may be more than 2^63 apart.
    with unchecked():
        if step > 0:
            count = (u64(stop - start) - 1) // u64(step) + 1 if start < stop else u64(0)
        else:
            count = (u64(start - stop) - 1) // u64(-step) + 1 if start > stop else u64(0)
    return int(count)


def in_range(item: Any, start: int, stop: int, step: int) -> bool:
    with unchecked():
        if step > 0:
            return bool(start <= item < stop and (u64(item) - u64(start)) % u64(step) == 0)
        return bool(stop < item <= start and (u64(start) - u64(item)) % u64(-step) == 0)


def _clamped(bound: Any, absent: Any, size: Any, least: Any) -> Any:
    if bound is None:
        return absent
    if bound < 0:
        return least if bound < -size else int(i64(bound)) + size
    return size + least if bound >= size else int(i64(bound))


def slice_span(start: Any, stop: Any, step: Any, size: Any) -> tuple[Any, Any]:
    """The first index of a slice, and how many it has."""
    if step < 0:
        last = _clamped(start, size - 1, size, -1)
        return last, range_length(last, _clamped(stop, -1, size, -1), step)
    first, end = _clamped(start, 0, size, 0), _clamped(stop, size, size, 0)
    return first, max(end - first, 0) if step == 1 else range_length(first, end, step)


def is_true(optional: Any) -> bool:
    return optional is not None and bool(present(optional))


def optionals_equal(a: Any, b: Any, wanted: Any) -> Any:
    if a is None or b is None:
        return (a is None and b is None) == wanted
    return present(a) == present(b) if wanted else present(a) != present(b)


@intrinsic
def compare_items(symbol: str, a: Any, b: Any) -> Any: ...


def compare_in_turn(symbol: str, a: Any, b: Any, if_equal: Any) -> Any:
    if not (a and b):
        return if_equal
    if a[0] == b[0]:
        return compare_in_turn(symbol, a[1:], b[1:], if_equal)
    return symbol == "!=" if symbol in ("==", "!=") else compare_items(symbol, a[0], b[0])


def has(values: Any, item: Any) -> bool:
    return any(each == item for each in values)


def better(best: Any, item: Any, key: Any, least: Any) -> Any:
    """One step of `min` or `max`. The best so far is None, or a key and its item."""
    own = item if key is None else key(item)
    return (own, item) if best is None or (own < best[0] if least else own > best[0]) else best


def best_item(best: Any, *default: Any) -> Any:
    if best is not None:
        return best[1]
    if default:
        return default[0]
    raise ValueError("min() or max() of an empty sequence")


def first_item(found: Any, *default: Any) -> Any:
    if found is not None:
        return found[0]
    if default:
        return default[0]
    raise StopIteration


def unchanged(value: Any) -> Any:
    return value


def in_order(a: Any, b: Any, reverse: Any) -> tuple[Any, Any]:
    """Two pairs of a key and an item."""
    return (b, a) if (a[0] < b[0] if reverse else b[0] < a[0]) else (a, b)


def sum_of(values: Any, start: Any) -> Any:
    return sum((each for each in values), start)


def product_of(values: Any, start: Any) -> Any:
    return math.prod((each for each in values), start=start)


def folded(function: Any, values: Any, total: Any, from_first: Any) -> Any:
    for each in values:
        if from_first:
            total = each if total is None else function(present(total), each)
        else:
            total = function(total, each)
    return present(total) if from_first else total


def any_of(values: Any) -> bool:
    return any(each for each in values)


def all_of(values: Any) -> bool:
    return all(each for each in values)


def best_of(values: Any, key: Any, least: Any, *default: Any) -> Any:
    best = None
    for each in values:
        best = better(best, each, key, least)
    return best_item(best, *default)
