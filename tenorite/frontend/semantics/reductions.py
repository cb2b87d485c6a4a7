"""`sum`, `min` and their like, as steps that a loop or a tuple's items can go through."""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from tenorite.frontend.core import conversions
from tenorite.frontend.core.emitter import Emitter
from tenorite.frontend.core.values import NONE, Aggregate, Value
from tenorite.frontend.library import sequences
from tenorite.frontend.semantics.operators import binary
from tenorite.types.core import INT, U64, Static, number_type

ZERO, ONE = Static(0), Static(1)


class Reduction(NamedTuple):
    start: Value
    step: Callable[[Value, Value], Value]
    finish: Callable[[Value], Value] = lambda total: total
    stops_on: bool | None = None
    """It needs no more items once the total has this truth."""


def accumulate(e: Emitter, symbol: str, total: Value, item: Value) -> Value:
    """One step of `sum` or `math.prod`. As in a plain loop, narrow items get a wide total."""
    total, item = (conversions.widen_half(e, e.unwrap_optional(each)) for each in (total, item))
    of = conversions.element_type(item)
    if isinstance(total, Static) and number_type(total) is INT and of and of.is_integer:
        item = item if of.weak or of is U64 else e.cast(item, INT)
    return binary(e, symbol, total, item)


def _sum(e: Emitter, /, start: Value = ZERO) -> Reduction:
    return Reduction(start, partial(accumulate, e, "+"))


def _product(e: Emitter, /, *, start: Value = ONE) -> Reduction:
    return Reduction(start, partial(accumulate, e, "*"))


def _search(wanted: bool, e: Emitter, /) -> Reduction:
    return Reduction(Static(not wanted), lambda _, item: e.truth(item), stops_on=wanted)


def _best(
    least: bool, e: Emitter, /, *, key: Value = NONE, default: Value | None = None
) -> Reduction:
    return Reduction(
        NONE,
        lambda best, item: e.call(sequences.better, best, item, key, Static(least)),
        lambda best: e.call(sequences.best_item, best, *filter(None, [default])),
    )


def _next(e: Emitter, /, default: Value | None = None) -> Reduction:
    return Reduction(
        NONE,
        lambda _, item: Aggregate((item,)),
        lambda found: e.call(sequences.first_item, found, *filter(None, [default])),
        stops_on=True,
    )


REDUCTIONS: dict[object, Callable[..., Reduction]] = {
    sum: _sum,
    next: _next,
    math.prod: _product,
    any: partial(_search, True),
    all: partial(_search, False),
    min: partial(_best, True),
    max: partial(_best, False),
}
"""Each takes the emitter, and the call's arguments after the iterable."""
