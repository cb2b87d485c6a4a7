"""`sum`, `min`, `any` and the like, as folds that can run over a loop or over a tuple's items."""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from tenorite.frontend.core import conversions
from tenorite.frontend.core.emitter import Emitter
from tenorite.frontend.core.operands import ONE, ZERO
from tenorite.frontend.core.values import NONE, Aggregate, Value
from tenorite.frontend.library import sequences
from tenorite.frontend.semantics.operators import binary
from tenorite.types.core import INT, U64, Static, number_type


class Reduction(NamedTuple):
    """A left fold. `step` takes the total and an item, and `finish` gives the result."""

    start: Value
    step: Callable[[Value, Value], Value]
    finish: Callable[[Value], Value] = lambda total: total
    stops_on: bool | None = None
    """The truth value of the total at which the fold stops early, if there is one."""


def accumulate(e: Emitter, symbol: str, total: Value, item: Value) -> Value:
    """Emit one step of `sum` or `math.prod`. As in a plain loop, narrow items get a wide total."""
    total, item = (conversions.widen_half(e, e.unwrap_optional(value)) for value in (total, item))
    ty = conversions.element_type(item)
    if isinstance(total, Static) and number_type(total) is INT and ty and ty.is_integer:
        item = item if ty.weak or ty is U64 else e.cast(item, INT)
    return binary(e, symbol, total, item)


def _sum(e: Emitter, /, start: Value = ZERO) -> Reduction:
    return Reduction(start, partial(accumulate, e, "+"))


def _product(e: Emitter, /, *, start: Value = ONE) -> Reduction:
    return Reduction(start, partial(accumulate, e, "*"))


def _any_or_all(wanted: bool, e: Emitter, /) -> Reduction:
    """Return the fold for `any`, which stops at a true item, or `all`, at a false one."""
    return Reduction(Static(not wanted), lambda _, item: e.truth(item), stops_on=wanted)


def _min_or_max(
    is_min: bool, e: Emitter, /, *, key: Value = NONE, default: Value | None = None
) -> Reduction:
    return Reduction(
        NONE,
        lambda best, item: e.call(sequences.keep_better, best, item, key, Static(is_min)),
        lambda best: e.call(sequences.best_item, best, *filter(None, [default])),
    )


def _next(e: Emitter, /, default: Value | None = None) -> Reduction:
    return Reduction(
        NONE,
        lambda _, item: Aggregate((item,)),
        lambda first: e.call(sequences.first_item, first, *filter(None, [default])),
        stops_on=True,
    )


REDUCTIONS: dict[object, Callable[..., Reduction]] = {
    sum: _sum,
    next: _next,
    math.prod: _product,
    any: partial(_any_or_all, True),
    all: partial(_any_or_all, False),
    min: partial(_min_or_max, True),
    max: partial(_min_or_max, False),
}
"""The builder of each function's fold. It takes `e`, then the arguments after the iterable."""
