"""Finds the handler of a call in the body of a tile kernel, or says why there is none."""

import copy
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from tenorite.errors import CompileError
from tenorite.frontend.core.arguments import bind, signature_of
from tenorite.frontend.core.emitter import Emitter
from tenorite.frontend.core.values import NONE, Value, as_tuple, items_if_kind
from tenorite.frontend.intrinsics.registry import HANDLERS
from tenorite.frontend.tiles import (  # noqa: F401 (importing a module registers its handlers)
    creation,
    elementwise,
    rank_0,
    reductions,
    shapes,
    subscripts,
    values,
    windows,
)
from tenorite.frontend.tiles.table import FUNCTIONS, Entry
from tenorite.frontend.tiles.values import is_rank_0_view, is_tile, is_tile_like
from tenorite.lang import atomic
from tenorite.lang.random import Generator, philox
from tenorite.lang.random.tiles import TileGenerator
from tenorite.types.aggregates import OPTIONAL
from tenorite.types.core import Static

_IN_GENERAL = (
    "write it with the functions that tiles have, such as np.where, sum, cumsum and sort; "
    "or use np.vectorize, or `for t in tn.threads():`"
)
_INSTEAD = {
    name: advice
    for names, advice in {
        "median percentile quantile partition": "index np.sort(t)",
        "nansum nanprod nanmin nanmax nanmean": "replace NaN first, with np.where and np.isnan",
        "einsum tensordot inner vdot": "use @, or multiply and sum",
        "at bincount histogram": "use tn.atomic.add(array, index, value)",
        "nonzero argwhere flatnonzero unique": "a tile's size cannot depend on its elements",
        "roll": "gather it, as in t[(np.arange(len(t)) - shift) % len(t)]",
        "diff": "subtract two slices, as in t[1:] - t[:-1]",
        "pad append": "use np.concatenate",
    }.items()
    for name in names.split()
}
"""What to write in place of some of the functions that tiles lack."""
_DRAWS = "random", "uniform", "standard_normal", "normal", "integers"
_TILE_DRAWS = {id(getattr(Generator, name)): getattr(TileGenerator, name) for name in _DRAWS}
_ON_SEQUENCES = np.hstack, np.vstack, philox, copy.copy, copy.deepcopy
"""The functions for which a tuple of tiles does not stand for their stack."""


def _has_tile(value: Value) -> bool:
    items = packed.items if (packed := as_tuple(value)) else items_if_kind(value, OPTIONAL)
    return is_tile_like(value) or any(map(_has_tile, items))


def call(
    e: Emitter, function: object, args: Sequence[Value], kwargs: Mapping[str, Value]
) -> Value | None:
    """Compile a call, unless it has its meaning in the thread language."""
    if type(function) is np.vectorize:
        return e.caller(e, elementwise.from_host(e, function), args, kwargs)
    name, module = getattr(function, "__name__", ""), getattr(function, "__module__", None) or ""
    has_tile = any(map(_has_tile, (*args, *kwargs.values())))
    if function is Generator and has_tile:
        return e.caller(e, Static(TileGenerator), args, kwargs)
    if draw := _TILE_DRAWS.get(id(function)):
        is_one = bind(name, signature_of(draw), args, kwargs)["size"] == NONE and not has_tile
        return None if is_one else e.caller(e, Static(draw), args, kwargs)
    is_elementwise = elementwise.is_elementwise(function)
    takes_numbers = is_elementwise or module in ("math", "cmath") or _is_number_type(function)
    if takes_numbers and any(map(is_rank_0_view, args)):
        return e.caller(e, Static(function), [values.number_in(e, arg) for arg in args], kwargs)
    if is_elementwise and has_tile and "out" in kwargs:
        return elementwise.call_into(e, function, args, **kwargs)
    entry = FUNCTIONS.get(id(function))
    if entry and not has_tile and args and (result := rank_0.call(e, entry, args, kwargs)):
        return result
    if entry and (has_tile or not entry.needs_tile):
        return _call_handler(e, name, entry, args, kwargs)
    if module == atomic.__name__ and id(function) in HANDLERS:
        given = bind(name, signature_of(function), args, kwargs).values()
        return subscripts.atomic(e, function, *map(e.decay, given))
    if has_tile and is_elementwise:
        return elementwise.call(e, function, args, kwargs)
    if has_tile:
        _refuse(function, name, module, args)
    return None


def _is_number_type(function: object) -> bool:
    return any(function is cls for cls in (int, float, bool, complex))


def _call_handler(
    e: Emitter, name: str, entry: Entry, args: Sequence[Value], kwargs: Mapping[str, Value]
) -> Value | None:
    signature = signature_of(entry.handler)
    bind(name, signature.replace(parameters=[*signature.parameters.values()][1:]), args, kwargs)
    given = [*map(e.decay, args)]
    if given and as_tuple(given[0]) and entry.needs_tile and entry.function not in _ON_SEQUENCES:
        given[0] = values.operand(e, given[0])
    return entry.handler(e, *given, **{keyword: e.decay(arg) for keyword, arg in kwargs.items()})


def _refuse(function: object, name: str, module: str, args: Sequence[Value]) -> None:
    """Refuse a call that would not do to a tile what its name suggests."""
    if any(map(is_tile_like, args)):
        if (function is min or function is max) and len(args) > 1:
            raise CompileError(f"{name}() cannot compare tiles", f"use np.{name}imum(a, b)")
        if module in ("math", "cmath") and function is not math.prod:
            is_in_numpy = id(getattr(np, name, None)) in HANDLERS
            hint = f"use np.{name}" if is_in_numpy else f"use np.vectorize({module}.{name})"
            raise CompileError(f"{module}.{name}() takes numbers, not tiles", hint)
    owner: Any = getattr(function, "__self__", None)
    if isinstance(owner, np.ufunc):
        module = f"numpy.{owner.__name__}"
    takes_views = id(function) in HANDLERS and not any(map(is_tile, args))
    if module.partition(".")[0] == "numpy" and not takes_views:
        message = f"{module.replace('numpy', 'np')}.{name}() is not available on tiles"
        raise CompileError(message, "; ".join(filter(None, (_INSTEAD.get(name), _IN_GENERAL))))
