"""Built-in functions that take all the items of a value. For iterators, see `comprehensions`."""

import functools
import math
from collections.abc import Sequence
from functools import partial, reduce

from tenorite.errors import CompileError
from tenorite.frontend.core import conversions
from tenorite.frontend.core.emitter import Emitter, number_of
from tenorite.frontend.core.values import (
    MAX_TUPLE,
    NONE,
    Aggregate,
    Value,
    array_type,
    tuple_of,
    type_error,
)
from tenorite.frontend.intrinsics.registry import Handlers
from tenorite.frontend.library import sequences
from tenorite.frontend.semantics import indexing
from tenorite.frontend.semantics.comparisons import extreme
from tenorite.frontend.semantics.operators import all_of, any_of, binary
from tenorite.frontend.semantics.reductions import ONE, REDUCTIONS, ZERO, accumulate
from tenorite.types.aggregates import LIST
from tenorite.types.core import Static

handles = Handlers()

MOST_SORTED = 64
_FORWARDS = Static(False)


def _items(e: Emitter, value: Value, user: str) -> Sequence[Value]:
    if (found := indexing.items(e, value)) is not None:
        return found
    if (array := array_type(value)) and array.rank and (count := array.shape[0]) is not None:
        return [indexing.element(e, value, Static(at)) for at in range(min(count, MAX_TUPLE + 1))]
    error = type_error(
        value, f"{user} needs a number of items that is a constant, which {{}} lacks"
    )
    error.hint = error.hint or "write a for loop"
    raise error


@handles(tuple, iter)
def _tuple(e: Emitter, value: Value | None = None, /) -> Value:
    return tuple_of(_items(e, value, "tuple()") if value else ())


@handles(list)
def _list(e: Emitter, value: Value | None = None, /) -> Value:
    if value is None:
        raise CompileError("a list cannot grow in a kernel", "make an array with tn.local")
    return tuple_of(_items(e, value, "list()"), LIST)


def _extreme(
    function: object,
    e: Emitter,
    first: Value,
    /,
    *rest: Value,
    key: Value = NONE,
    default: Value | None = None,
) -> Value:
    first, rest = (
        e.unwrap_optional(first) if rest else e.decay(first),
        (*map(e.unwrap_optional, rest),),
    )
    values = (first, *rest) if rest else indexing.items(e, first)
    if values is None:
        return e.call(
            sequences.best_of, first, key, Static(function is min), *filter(None, [default])
        )
    if not values and default is None:
        raise CompileError("min() or max() of an empty sequence", "give a default=")
    if values and key == NONE:
        return extreme(e, "<" if function is min else ">", *values)
    best = REDUCTIONS[function](e, key=key, default=default)
    return best.finish(reduce(best.step, values, best.start))


handles(min, plain=False)(partial(_extreme, min))
handles(max, plain=False)(partial(_extreme, max))


@handles(sum)
def _sum(e: Emitter, values: Value, /, start: Value = ZERO) -> Value:
    if (found := indexing.items(e, values)) is None:
        return e.call(sequences.sum_of, values, start)
    return reduce(partial(accumulate, e, "+"), found, start)


@handles(math.prod)
def _product(e: Emitter, values: Value, /, *, start: Value = ONE) -> Value:
    if (found := indexing.items(e, values)) is None:
        return e.call(sequences.product_of, values, start)
    return reduce(partial(accumulate, e, "*"), found, start)


@handles(any)
def _any(e: Emitter, values: Value, /) -> Value:
    found = indexing.items(e, values)
    return e.call(sequences.any_of, values) if found is None else any_of(e, found)


@handles(all)
def _all(e: Emitter, values: Value, /) -> Value:
    found = indexing.items(e, values)
    return e.call(sequences.all_of, values) if found is None else all_of(e, found)


@handles(functools.reduce, plain=False)
def _reduce(e: Emitter, function: Value, values: Value, initial: Value | None = None, /) -> Value:
    if (found := indexing.items(e, values := e.decay(values))) is None:
        return e.call(sequences.folded, function, values, initial or NONE, Static(initial is None))
    if not (found := [*filter(None, [initial]), *found]):
        raise CompileError("reduce() of no items needs an initial value")
    return reduce(partial(e.call, function), found)


def _coordinate(e: Emitter, value: Value) -> Value:
    """As a float, so that a difference of integers cannot wrap."""
    value = conversions.widen_half(e, value)
    return e.cast(value, e.rules.floating([number_of(value, "dist()")]))


@handles(math.dist)
def _distance(e: Emitter, p: Value, q: Value, /) -> Value:
    first, second = ([_coordinate(e, x) for x in _items(e, point, "dist()")] for point in (p, q))
    if len(first) != len(second) or not first:
        raise CompileError(
            f"dist() cannot take points of {len(first)} and {len(second)} coordinates"
        )
    return e.call(math.hypot, *map(partial(binary, e, "-"), first, second))


@handles(sorted)
def _sorted(
    e: Emitter, values: Value, /, *, key: Value = NONE, reverse: Value = _FORWARDS
) -> Value:
    """An insertion sort with every comparison written out. It is stable, as Python's is."""
    if len(found := _items(e, values, "sorted()")) > MOST_SORTED:
        raise CompileError(
            f"sorted() takes at most {MOST_SORTED} items", "sort a tn.local array in a loop"
        )
    pairs: list[Value] = [
        Aggregate((each if key == NONE else e.call(key, each), each)) for each in found
    ]
    for end in range(1, len(pairs)):
        for at in range(end, 0, -1):
            ordered = e.call(sequences.in_order, pairs[at - 1], pairs[at], reverse)
            pairs[at - 1 : at + 1] = _items(e, ordered, "sorted()")
    return Aggregate(tuple(indexing.subscript(e, each, ONE) for each in pairs), LIST)
