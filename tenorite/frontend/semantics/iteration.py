"""What a `for` loop or a comprehension runs over.

A kernel has no iterator objects. Every iterable becomes an `Iteration`: some integer counters that
advance together, and a function from their positions to the item. `zip`, `enumerate` and the like
combine iterations at compile time, and `visit/loops.py` emits the loop.
"""

import contextlib
import sys
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np

from tenorite.dialects import mir
from tenorite.errors import CompileError
from tenorite.frontend.core.emitter import Emitter
from tenorite.frontend.core.operands import (
    ONE,
    ZERO,
    host_of,
    is_small_int,
    number_type_of,
    operand_error,
    require_integer,
    require_integers,
)
from tenorite.frontend.core.values import (
    NONE,
    Aggregate,
    Value,
    array_type,
    as_tuple,
    items_if_kind,
    require_constant,
    underlying_array,
)
from tenorite.frontend.library import sequences
from tenorite.frontend.semantics import array_lists, arrays, flat, indexing
from tenorite.frontend.semantics.comparisons import compare, min_or_max
from tenorite.frontend.semantics.operators import all_of, binary
from tenorite.lang.control import unroll
from tenorite.lang.tiles import require_size, spans
from tenorite.types.aggregates import RANGE, SLICE
from tenorite.types.core import INT, Static


class Counter(NamedTuple):
    """An induction variable. One with no `stop`, such as `enumerate`'s, never ends the loop."""

    start: Value
    stop: Value | None
    step: Value = ONE

    def as_range(self) -> range | None:
        """Return the counter as a range, if its start, stop and step are all constants."""
        bounds = [bound.value for bound in self if isinstance(bound, Static)]
        return range(*bounds) if len(bounds) == 3 and bounds[2] else None

    def position_at(self, e: Emitter, trip: Value) -> Value:
        """Return the position on the trip with this number, counted from zero."""
        if is_small_int(self.start) and is_small_int(trip) and is_small_int(self.step):
            return Static(self.start.value + trip.value * self.step.value)
        # A position before the end fits, even where the product on the way to it wraps.
        with e.unchecked() if self.stop else contextlib.nullcontext():
            return binary(e, "+", self.start, binary(e, "*", trip, self.step))

    def advance(self, e: Emitter, position: Value) -> Value:
        """Return the next position. A counter with a stop saturates, and any other may overflow."""
        if self.stop is None:
            return e.arithmetic(mir.AddOp, INT, position, self.step)
        return e.op(mir.AdvanceOp, INT, position, self.step)

    def is_before_stop(self, e: Emitter, position: Value) -> Value:
        assert self.stop is not None
        if isinstance(self.step, Static):
            return compare(e, "<" if self.step.value > 0 else ">", position, self.stop)
        below, above = (compare(e, symbol, position, self.stop) for symbol in "<>")
        return e.select(compare(e, ">", self.step, ZERO), below, above)


def _is_before_constant_stop(counter: Counter, position: Value) -> bool:
    assert counter.stop is not None
    distance: int = host_of(counter.stop) - host_of(position)
    return distance > 0 if host_of(counter.step) > 0 else distance < 0


@dataclass(frozen=True)
class Iteration:
    """The counters of a loop, which ends when the first of them reaches its stop."""

    counters: Sequence[Counter]
    item: Callable[[Sequence[Value]], Value]
    """The function that emits the item, given a position for each counter."""
    unrolled: bool = False
    """Whether each trip needs its own copy of the loop's body."""
    factor: int = 1
    """How many copies of the body a loop has that is not fully unrolled."""

    def has_item(self, e: Emitter, positions: Sequence[Value]) -> Value:
        """Emit the loop's condition for these positions."""
        pairs = [*zip(self.counters, positions, strict=True)]
        if all(all(map(is_small_int, (*counter, position))) for counter, position in pairs):
            return Static(all(_is_before_constant_stop(*pair) for pair in pairs))
        return all_of(e, (counter.is_before_stop(e, pos) for counter, pos in pairs if counter.stop))

    def constant_positions(self, trips: int) -> Iterable[Sequence[Value]] | None:
        """Return the positions on each of `max_trips`, if all the bounds are small constants."""
        if not all(is_small_int(bound) for counter in self.counters for bound in counter):
            return None
        spans = [counter.as_range() or () for counter in self.counters]
        return zip(*(map(Static, span[:trips]) for span in spans), strict=True)

    def max_trips(self, limit: int) -> int | None:
        """Return a constant bound on the number of trips, capped at `limit`, if there is one."""
        spans = map(Counter.as_range, self.counters)
        return min((len(span[:limit]) for span in spans if span is not None), default=None)


def iterate(e: Emitter, value: Value) -> Iteration:
    """Return the iteration over a range, an array's first axis, or a fixed number of items."""
    if isinstance(span := host_of(value), range):
        return iterate_range(e, Static(span.start), Static(span.stop), Static(span.step))
    if bounds := items_if_kind(value := e.decay(value), RANGE):
        return iterate_range(e, *bounds)
    if flattened := items_if_kind(value, flat.FLAT):
        counter = Counter(ZERO, flat.size_of(e, flattened[0]))
        return Iteration([counter], partial(indexing.element_at, e, value))
    if array_lists.is_list(value):
        counter = Counter(ZERO, array_lists.length(e, value))
        return Iteration([counter], lambda pos: array_lists.item(e, value, pos[0]))
    if e.tiles and (count := e.tiles.length(e, value)):
        return Iteration([Counter(ZERO, count)], lambda pos: indexing.subscript(e, value, pos[0]))
    array = underlying_array(value)
    if (ty := array_type(array)) and (ty.rank or array is value):
        count = arrays.folded_size(e, array, 0) if ty.rank else indexing.length(e, array)
        return Iteration([Counter(ZERO, count)], lambda pos: indexing.element(e, value, pos[0]))
    if (parts := indexing.fixed_items(e, value)) is None:
        hint = "it runs over a range, an array, a tuple, or what an __iter__ returns"
        raise operand_error(value, "a loop cannot run over {}", hint)
    # The items may differ in type, so each gets its own copy of the body.
    items, counter = Aggregate(tuple(parts)), Counter(ZERO, Static(len(parts)))
    return Iteration([counter], lambda pos: indexing.subscript(e, items, pos[0]), unrolled=True)


def iterate_range(
    e: Emitter, first: Value, stop: Value | None = None, step: Value = ONE, /
) -> Iteration:
    """Return the iteration for a call of `range` with these arguments."""
    bounds = (ZERO, first, step) if stop is None else (first, stop, step)
    require_integers("range()", *bounds)
    start, stop, step = (e.implicit_cast(bound, INT) for bound in bounds)
    if e.checks:
        e.check(e.truth(step), ValueError, "the step of a range must not be zero")
    return Iteration([Counter(start, stop, step)], lambda pos: pos[0])


def _spans(e: Emitter, stop: Value, size: Value, *, start: Value = ZERO) -> Iteration:
    e.call(require_size, size)
    require_integers("spans()", start, stop)
    width = int(require_constant(size, "the size"))
    counter = Counter(e.implicit_cast(start, INT), end := e.implicit_cast(stop, INT), Static(width))

    def item(positions: Sequence[Value]) -> Value:
        (first,) = positions
        with e.unchecked():  # the slice ends no later than `stop`
            if e.tiles:
                length = e.tiles.piece(e, first, end, width)
            else:
                length = min_or_max(e, "<", counter.step, binary(e, "-", end, first))
            return Aggregate((first, binary(e, "+", first, length), NONE), SLICE)

    return Iteration([counter], item)


def _enumerate(e: Emitter, iterable: Iteration, /, start: Value = ZERO) -> Iteration:
    require_integer(start, "enumerate()")
    counter = Counter(e.implicit_cast(start, INT), stop=None)
    return _zip(e, Iteration([counter], lambda pos: pos[0]), iterable)


def _zip(
    e: Emitter, first: Iteration, /, *rest: Iteration, strict: Value | None = None
) -> Iteration:
    parts = first, *rest
    if strict and require_constant(strict, "strict"):
        count, *others = (_trip_count(e, part) for part in parts)
        for other_count in others:
            message = "zip() was given {} items and {} items"
            e.check(compare(e, "==", count, other_count), ValueError, message, count, other_count)

    bounds = [0, *accumulate(len(part.counters) for part in parts)]
    shares = [(part.item, slice(*pair)) for part, pair in zip(parts, pairwise(bounds), strict=True)]

    def item(positions: Sequence[Value]) -> Value:
        return Aggregate(tuple([emit(positions[share]) for emit, share in shares]))

    counters = [counter for part in parts for counter in part.counters]
    is_unrolled = any(part.unrolled for part in parts)
    return Iteration(counters, item, is_unrolled, max(part.factor for part in parts))


def _map(e: Emitter, function: Value, first: Iteration, /, *rest: Iteration) -> Iteration:
    zipped = _zip(e, first, *rest)

    def item(positions: Sequence[Value]) -> Value:
        arguments = zipped.item(positions)
        assert isinstance(arguments, Aggregate)
        return e.call(function, *arguments.items)

    return replace(zipped, item=item)


def _reversed(e: Emitter, forwards: Iteration, /) -> Iteration:
    """Count the trips downwards, and work out the original positions from the trip's number."""
    last = binary(e, "-", _trip_count(e, forwards), ONE)
    return Iteration(
        [Counter(last, Static(-1), Static(-1))],
        lambda pos: forwards.item(
            [counter.position_at(e, pos[0]) for counter in forwards.counters]
        ),
        forwards.unrolled,
        forwards.factor,
    )


def _unroll(e: Emitter, iterable: Iteration, /, by: Value = NONE) -> Iteration:
    if by == NONE:
        return replace(iterable, unrolled=True)
    factor, ty = require_constant(by, "`by` in unroll()"), number_type_of(by)
    if not (ty and ty.is_integer and factor >= 1):
        raise CompileError(
            f"`by` in unroll() must be an integer of at least 1, not {factor!r}",
            "leave it out to unroll a loop of constant length fully",
        )
    return replace(iterable, factor=int(factor))


def _ndindex(e: Emitter, /, *sizes: Value) -> Iteration:
    """Count through all the indices of a shape, in row-major order."""
    sizes = packed.items if len(sizes) == 1 and (packed := as_tuple(sizes[0])) else sizes
    require_integers("ndindex()", *sizes)
    shape = [e.implicit_cast(size, INT) for size in sizes]
    is_valid = all_of(e, (compare(e, ">=", size, ZERO) for size in shape))
    e.check(is_valid, ValueError, "ndindex() takes no negative size")
    count: Value = ONE
    for size in shape:
        count = binary(e, "*", count, min_or_max(e, ">", size, ZERO))
    return Iteration([Counter(ZERO, count)], lambda pos: flat.unravel(e, pos[0], shape))


def _ndenumerate(e: Emitter, arr: Value) -> Iteration:
    if not array_type(underlying_array(array := e.decay(arr))):
        raise operand_error(array, "ndenumerate() needs an array, not {}", "use enumerate(...)")
    shape = flat.shape_of(e, array)

    def item(positions: Sequence[Value]) -> Value:
        indices = flat.unravel(e, positions[0], shape)
        return Aggregate((indices, indexing.element_at(e, array, indices.items)))

    return Iteration([Counter(ZERO, arrays.product(e, shape))], item)


def _trip_count(e: Emitter, iteration: Iteration) -> Value:
    lengths: list[Value] = []
    for counter in iteration.counters:
        if (span := counter.as_range()) is not None:
            lengths.append(indexing.length(e, Static(span)))
        elif stop := counter.stop:
            lengths.append(e.call(sequences.range_length, counter.start, stop, counter.step))
    return reduce(partial(min_or_max, e, "<"), lengths)


class LoopFunction(NamedTuple):
    """How to compile a function such as `zip`, whose result can only be iterated over."""

    build: Callable[..., Iteration]
    iterable_args: range
    """The positions of the arguments that `build` takes as an `Iteration`."""


_LOOP_FUNCTIONS: dict[object, LoopFunction] = {
    range: LoopFunction(iterate_range, range(0)),
    enumerate: LoopFunction(_enumerate, range(1)),
    zip: LoopFunction(_zip, range(sys.maxsize)),
    map: LoopFunction(_map, range(1, sys.maxsize)),
    reversed: LoopFunction(_reversed, range(1)),
    np.ndindex: LoopFunction(_ndindex, range(0)),
    np.ndenumerate: LoopFunction(_ndenumerate, range(0)),
    spans: LoopFunction(_spans, range(0)),
    unroll: LoopFunction(_unroll, range(1)),
}
_LOOP_FUNCTIONS_BY_ID = {id(function): entry for function, entry in _LOOP_FUNCTIONS.items()}


def find_loop_function(callee: Value) -> LoopFunction | None:
    """Return the entry for `range`, `zip` or the like. The callee need not be hashable."""
    return _LOOP_FUNCTIONS_BY_ID.get(id(host_of(callee)))
