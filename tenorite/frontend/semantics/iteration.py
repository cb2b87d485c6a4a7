"""What a `for` loop runs over: a few counters in step, and a way from them to the item."""

import contextlib
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from itertools import islice
from typing import NamedTuple

from tenorite.frontend.core.emitter import Emitter, integer_of
from tenorite.frontend.core.values import (
    Aggregate,
    Value,
    array_type,
    constant,
    items_as,
    type_error,
    viewed,
)
from tenorite.frontend.library import sequences
from tenorite.frontend.semantics import arrays, indexing
from tenorite.frontend.semantics.comparisons import compare, extreme
from tenorite.frontend.semantics.operators import all_of, binary
from tenorite.lang.control import unroll
from tenorite.types.aggregates import RANGE
from tenorite.types.core import INT, Static

ZERO, ONE = Static(0), Static(1)


class Counter(NamedTuple):
    start: Value
    stop: Value | None
    step: Value = ONE

    def known(self) -> range | None:
        bounds = [each.value for each in self if isinstance(each, Static)]
        return range(*bounds) if len(bounds) == 3 and bounds[2] else None

    def at(self, e: Emitter, trip: Value) -> Value:
        # A position before the end fits, even where the product on the way to it wraps.
        with e.unchecked() if self.stop is not None else contextlib.nullcontext():
            return binary(e, "+", self.start, binary(e, "*", trip, self.step))

    def short_of_end(self, e: Emitter, position: Value) -> Value:
        if self.stop is None:
            return Static(True)
        if isinstance(self.step, Static):
            return compare(e, "<" if self.step.value > 0 else ">", position, self.stop)
        below, above = (compare(e, symbol, position, self.stop) for symbol in "<>")
        return e.select(compare(e, ">", self.step, ZERO), below, above)


@dataclass(frozen=True)
class Iteration:
    counters: Sequence[Counter]
    item: Callable[[Sequence[Value]], Value]
    """From the counters' positions."""
    unrolled: bool = False

    def has_item(self, e: Emitter, positions: Sequence[Value]) -> Value:
        pairs = list(zip(self.counters, positions, strict=True))
        return all_of(e, (each.short_of_end(e, at) for each, at in pairs if each.stop is not None))

    def max_trips(self, limit: int) -> int | None:
        """A bound that is known at compile time, if there is one, counted up to `limit`."""
        known = (each.known() for each in self.counters)
        return min((len(each[:limit]) for each in known if each is not None), default=None)


def over(e: Emitter, value: Value) -> Iteration:
    if isinstance(value, Static) and isinstance(span := value.value, range):
        return over_range(e, Static(span.start), Static(span.stop), Static(span.step))
    if bounds := items_as(value := e.decay(value), RANGE):
        return over_range(e, *bounds)
    array = viewed(value)
    if (of := array_type(array)) and (of.rank or array is value):
        count = arrays.known_size(e, array, 0) if of.rank else indexing.length(e, array)
        return Iteration([Counter(ZERO, count)], lambda at: indexing.element(e, value, at[0]))
    if (parts := indexing.items(e, value)) is None:
        error = type_error(value, "a loop cannot run over {}")
        error.hint = (
            error.hint or "it runs over a range, an array, a tuple, or what an __iter__ returns"
        )
        raise error
    # The items may differ in type, so each gets its own copy of the body.
    whole, count = Aggregate(tuple(parts)), Static(len(parts))
    return Iteration([Counter(ZERO, count)], lambda at: indexing.subscript(e, whole, at[0]), True)


def over_range(
    e: Emitter, first: Value, stop: Value | None = None, step: Value = ONE, /
) -> Iteration:
    bounds = (ZERO, first, step) if stop is None else (first, stop, step)
    for each in bounds:
        integer_of(each, "range()")
    start, stop, step = (e.implicit_cast(each, INT) for each in bounds)
    if e.checks:
        e.check(e.truth(step), ValueError, "the step of a range must not be zero")
    return Iteration([Counter(start, stop, step)], lambda at: at[0])


def enumerated(e: Emitter, iterable: Iteration, /, start: Value = ZERO) -> Iteration:
    integer_of(start, "enumerate()")
    counters = [Counter(e.implicit_cast(start, INT), None), *iterable.counters]
    return Iteration(
        counters, lambda at: Aggregate((at[0], iterable.item(at[1:]))), iterable.unrolled
    )


def zipped(
    e: Emitter, first: Iteration, /, *rest: Iteration, strict: Value | None = None
) -> Iteration:
    parts = first, *rest
    if strict is not None and constant(strict, "strict"):
        own, *others = (_trips(e, each) for each in parts)
        for other in others:
            message = "zip() was given {} items and {} items"
            e.check(compare(e, "==", own, other), ValueError, message, own, other)

    def item(at: Sequence[Value]) -> Value:
        remaining = iter(at)
        return Aggregate(
            tuple(each.item(list(islice(remaining, len(each.counters)))) for each in parts)
        )

    counters = [counter for each in parts for counter in each.counters]
    return Iteration(counters, item, any(each.unrolled for each in parts))


def mapped(e: Emitter, function: Value, first: Iteration, /, *rest: Iteration) -> Iteration:
    together = zipped(e, first, *rest)

    def item(at: Sequence[Value]) -> Value:
        arguments = together.item(at)
        assert isinstance(arguments, Aggregate)
        return e.call(function, *arguments.items)

    return replace(together, item=item)


def backwards(e: Emitter, forwards: Iteration, /) -> Iteration:
    last = binary(e, "-", _trips(e, forwards), ONE)
    return Iteration(
        [Counter(last, Static(-1), Static(-1))],
        lambda at: forwards.item([each.at(e, at[0]) for each in forwards.counters]),
        forwards.unrolled,
    )


def unrolled(e: Emitter, iterable: Iteration, /) -> Iteration:
    return replace(iterable, unrolled=True)


def _trips(e: Emitter, iteration: Iteration) -> Value:
    lengths: list[Value] = []
    for each in iteration.counters:
        if (known := each.known()) is not None:
            lengths.append(indexing.length(e, Static(known)))
        elif each.stop is not None:
            lengths.append(e.call(sequences.range_length, each.start, each.stop, each.step))
    return reduce(partial(extreme, e, "<"), lengths)


class Source(NamedTuple):
    """A function that may stand in a loop's header."""

    build: Callable[..., Iteration]
    iterables: range
    """Which of its arguments are iterated in turn."""


SOURCES: dict[object, Source] = {
    range: Source(over_range, range(0)),
    enumerate: Source(enumerated, range(1)),
    zip: Source(zipped, range(sys.maxsize)),
    map: Source(mapped, range(1, sys.maxsize)),
    reversed: Source(backwards, range(1)),
    unroll: Source(unrolled, range(1)),
}


def source_for(callee: Value) -> Source | None:
    function = callee.value if isinstance(callee, Static) else None
    return next((each for key, each in SOURCES.items() if key is function), None)
