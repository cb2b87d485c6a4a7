"""Checks the arguments of `attention`, for its forward and its backward pass."""

import dis
from functools import lru_cache, partial
from types import CodeType, FunctionType
from typing import Any, NamedTuple

import numpy as np

from tenorite.errors import CompileError, LaunchError
from tenorite.memo import Memo
from tenorite.ops import functions, host
from tenorite.ops.flash import intervals
from tenorite.ops.flash.planning import Settings, check_shapes
from tenorite.ops.flash.problem import MaskTraits
from tenorite.ops.host import Operand
from tenorite.types.core import BF16, BOOL, F16, SIZED

PARAMETERS = {"mask": (int,) * 4, "score": (np.dtype(np.float32), *(int,) * 4)}
"""The types of the arguments of each of the user's functions."""
_SIGNATURES = {
    "mask": "mask(batch, head, query, key)",
    "score": "score(score, batch, head, query, key)",
}
_INTEGERS = tuple(element for element in SIZED if element.dtype.kind in "iu")
_refuse_intervals: Memo[CodeType, bool] = Memo(256)


class Arguments(NamedTuple):
    inputs: list[Operand]
    """`q`, `k` and `v`, and then the arrays that `settings.names` lists."""
    settings: Settings
    passed: dict[str, Any]
    """The user's functions, by their parameters' names."""
    objects: list[Any]
    """What those functions read, as `functions.prepare` finds it."""


def check(
    q: Any,
    k: Any,
    v: Any,
    *,
    causal: Any = False,
    scale: Any = None,
    mask: Any = None,
    score: Any = None,
    lengths: Any = None,
    query_lengths: Any = None,
    pages: Any = None,
) -> Arguments:
    inputs = [host.check_array("attention", *pair, (F16, BF16)) for pair in zip("qkv", (q, k, v))]
    host.check_same_dtype("attention", *inputs)
    given = {"mask": mask if callable(mask) else None, "score": score}
    objects: list[Any] = []
    passed = {
        name: functions.prepare("attention", name, function, objects)
        for name, function in given.items()
        if function is not None
    }
    optional = {
        name: host.check_array("attention", name, array, allowed)
        for name, array, allowed in (
            ("mask", None if callable(mask) else mask, (BOOL,)),
            ("lengths", lengths, _INTEGERS),
            ("query_lengths", query_lengths, _INTEGERS),
            ("pages", pages, _INTEGERS),
        )
        if array is not None
    }
    shapes = [x.shape for x in inputs]
    check_shapes(shapes[0], shapes[1], shapes[2], {name: x.shape for name, x in optional.items()})
    for name, function in passed.items():
        _check_function(name, function)
    settings = Settings(
        _check_causal(causal),
        None if scale is None else host.check_finite("attention", "scale", scale),
        _find_traits(mask) if callable(mask) else None,
        score is not None,
        tuple(optional),
    )
    return Arguments([*inputs, *optional.values()], settings, passed, objects)


def _check_causal(causal: Any) -> int | None:
    if isinstance(causal, bool | np.bool_):
        return 0 if causal else None
    if isinstance(causal, str) and causal == "end":
        return 1
    raise LaunchError(f"attention: causal must be True or False, or 'end', not {causal!r}")


def _check_function(name: str, function: Any) -> None:
    dtype = functions.number_dtype("attention", _SIGNATURES[name], function, *PARAMETERS[name])
    if name == "mask" and dtype.kind != "b":
        raise LaunchError(f"attention: mask must give a bool, not {dtype}; for a bias, use score")
    if dtype.kind == "c":
        raise LaunchError(f"attention: score must give a real number, not {dtype}")


def _find_traits(mask: Any) -> MaskTraits:
    if type(mask) is not FunctionType:
        return MaskTraits()
    return MaskTraits(*_reads_first_two(mask.__code__), _takes_intervals(mask))


def _takes_intervals(mask: FunctionType) -> bool:
    """Return whether a mask compiles for intervals. One that may index an array is not tried."""
    objects: list[Any] = []
    functions.prepare("attention", "mask", mask, objects)
    if objects or mask.__code__ in _refuse_intervals:
        return False
    try:
        functions.guards_for(partial(intervals.evaluate, mask), int, int, (int, int), (int, int))
    except CompileError:
        _refuse_intervals.store(mask.__code__, True)
        return False
    return True


@lru_cache(maxsize=256)
def _reads_first_two(code: CodeType) -> tuple[bool, bool]:
    """Return whether a function's body may name its first parameter, and its second."""
    if code.co_argcount < 2:
        return True, True
    names = {*code.co_cellvars}
    for instruction in dis.get_instructions(code):
        if "FAST" in instruction.opname:  # one such instruction may name two variables
            value = instruction.argval
            names.update(value if isinstance(value, tuple) else [value])
    return code.co_varnames[0] in names, code.co_varnames[1] in names
