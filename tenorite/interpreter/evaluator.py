"""The functions that rewritten code calls in place of Python's own calls, operators and loops.

This module itself is the `evaluator` of `rewriting.py`.
"""

import operator
import os
import sys
from collections.abc import Callable, Iterable
from functools import partial
from types import BuiltinMethodType, FunctionType, MethodType
from typing import Any

import numpy as np

from tenorite.capture.guards import is_tenorite
from tenorite.interpreter import arguments, numbers
from tenorite.interpreter.block import current_block
from tenorite.interpreter.intrinsics import MATH
from tenorite.interpreter.numbers import plain, type_of
from tenorite.interpreter.random import RANDOM
from tenorite.interpreter.rewriting import rewritten
from tenorite.interpreter.tiles import Tile, as_tile, call_numpy, call_ufunc, run_time
from tenorite.interpreter.tiles import update as update_tile
from tenorite.lang import control, derivatives
from tenorite.lang import tiles as declared_tiles
from tenorite.lang.vector import Vector
from tenorite.lang.windows import im2col
from tenorite.types.core import scalar_named_by

_STDLIB = os.path.dirname(os.__file__), "<frozen "
_OPERATORS: dict[str, tuple[str, Any]] = {
    "Add": ("add", np.add),
    "Sub": ("sub", np.subtract),
    "Mult": ("mul", np.multiply),
    "Div": ("truediv", np.divide),
    "FloorDiv": ("floordiv", np.floor_divide),
    "Mod": ("mod", np.remainder),
    "Pow": ("pow", np.power),
    "MatMult": ("matmul", np.matmul),
    "LShift": ("lshift", np.left_shift),
    "RShift": ("rshift", np.right_shift),
    "BitAnd": ("and", np.bitwise_and),
    "BitOr": ("or", np.bitwise_or),
    "BitXor": ("xor", np.bitwise_xor),
}
"""The special method and the ufunc of each operator, by the name of its class in `ast`."""


def binary(name: str, a: Any, b: Any) -> Any:
    method, ufunc = _OPERATORS[name]
    left, right = type_of(a), type_of(b)
    if not (left and right) or (isinstance(a, int) and isinstance(b, int)):
        return getattr(operator, f"__{method}__")(a, b)
    if name in ("LShift", "RShift"):
        return as_tile(numbers.shift(ufunc, a, b))
    result = call_ufunc(ufunc, a, b)
    if isinstance(result, np.generic):
        if left.weak and right.weak:
            return result.item()
        if result.dtype == np.int64 and numbers.RunTimeInt in (type(a), type(b)):
            return run_time(int(result))
        if result.dtype == np.float64 and float in (type(a), type(b)):
            return result if np.float64 in (type(a), type(b)) else float(result)
    return result


def update(name: str, target: Any, value: Any) -> Any:
    """Compute `target += value`, or another augmented assignment."""
    if not (type_of(target) and type_of(value)):
        return getattr(operator, f"__i{_OPERATORS[name][0]}__")(target, value)
    if isinstance(target, np.ndarray):
        return update_tile(target, binary(name, target, value))
    if type(target) in (int, float):  # a running total of 16-bit floats is an f32
        value = numbers.widened(value)
    return run_time(binary(name, target, value))


def invert(value: Any) -> Any:
    return not value if type(value) is bool else ~value


def annotated(value: Any, annotation: object) -> Any:
    """Convert a number that is assigned to an annotated variable."""
    ty, actual = scalar_named_by(annotation), type_of(value)
    if not ty or not actual or np.ndim(value) or (ty.weak and ty.is_float and actual.is_float):
        return value
    return arguments.number_as(value, ty)


def extent(owner: Any, name: str) -> Any:
    value = getattr(owner, name)
    return run_time(value) if isinstance(owner, np.ndarray) else value


def host_array(name: str, value: Any) -> Any:
    """Return the tile for a global or a captured variable. A constant table is read-only."""
    if type(value) is not np.ndarray:
        return arguments.in_place(name, value)
    table = value.view(Tile)
    table.flags.writeable = False
    return table


def iterate(items: Iterable[Any]) -> Iterable[Any]:
    if isinstance(items, range):
        return map(run_time, items)
    return unrolled(items) if isinstance(items, tuple | list) else items


def unrolled(items: Iterable[Any]) -> Iterable[Any]:
    return current_block().unrolled(items)


def callee(function: Any) -> Any:
    """Return what to call in place of a function, which is often the function itself."""
    if function is breakpoint and _has_default_debugger():
        return _breakpoint
    if isinstance(function, np.vectorize):
        return partial(_vectorized, function)
    if isinstance(function, np.ufunc):
        return partial(call_ufunc, function)
    if type(function) is partial:
        return partial(callee(function.func), *function.args, **function.keywords)
    if isinstance(function, MethodType):
        return MethodType(callee(function.__func__), function.__self__)
    if isinstance(function, BuiltinMethodType) and function.__name__ == "astype":
        return lambda dtype: as_tile(numbers.cast(function.__self__, dtype))
    if isinstance(function, type | FunctionType | BuiltinMethodType) and function in _REPLACEMENTS:
        return _REPLACEMENTS[function]
    if isinstance(function, type):
        ty = scalar_named_by(function)
        is_sized = ty is not None and issubclass(function, np.generic)
        return partial(_convert, function) if is_sized else function
    package = (getattr(function, "__module__", None) or "").partition(".")[0]
    if package == "numpy" and callable(function):
        return partial(call_numpy, function)
    if not isinstance(function, FunctionType):
        return function
    # What `tn.custom_gradient` wraps is the user's code, so its wrapper must pass it on rewritten.
    if is_tenorite(function) and function.__globals__ is not vars(derivatives):
        return function
    if package in sys.stdlib_module_names and function.__code__.co_filename.startswith(_STDLIB):
        return function
    return rewritten(function, sys.modules[__name__])


def _convert(dtype: Any, value: Any = 0) -> Any:
    return as_tile(numbers.cast(value, dtype)) if type_of(value) else dtype(value)


def _vectorized(vectorized: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Call `np.vectorize(f)`. NumPy's own would give `f` Python's numbers, and lose their types."""
    function, operands = callee(vectorized.pyfunc), [*args, *kwargs.values()]
    shape = np.broadcast_shapes(*(v.shape for v in operands if isinstance(v, np.ndarray)))

    def call(item: Callable[[Any], Any]) -> Any:
        values = [item(v) if isinstance(v, np.ndarray) else v for v in operands]
        return function(*values[: len(args)], **dict(zip(kwargs, values[len(args) :], strict=True)))

    def collect(column: list[Any], dtype: Any) -> Any:
        # A kernel's helper has one result type, which is promoted from all that it may return.
        examples = {type(value): value for value in column}
        ordered = sorted(examples.values(), key=lambda value: not isinstance(value, np.generic))
        dtype = dtype or np.asarray(numbers.promoted(*ordered)[0]).dtype
        values = np.array([numbers.cast(value, dtype) for value in column], dtype)
        return as_tile(values[: np.prod(shape, dtype=int)].reshape(shape)[()])

    results = [
        call(lambda v: np.broadcast_to(plain(v), shape)[index])  # noqa: B023 (it is called at once)
        for index in np.ndindex(shape)
    ]
    results = results or [call(lambda v: v.dtype.type(1))]  # an empty tile still has a dtype
    dtypes = vectorized.otypes or [None] * np.size(results[0])
    if not isinstance(results[0], tuple):
        return collect(results, dtypes[0])
    return tuple(map(collect, map(list, zip(*results, strict=True)), dtypes))


def _int(value: Any = 0, *base: int) -> Any:
    is_constant = type(value) in (int, float, bool, str)
    return int(value, *base) if is_constant else run_time(int(value))


def _span(i: Any = None, size: Any = None, *, start: Any = None) -> slice:
    span = declared_tiles.span(i, size, start=start)
    return span if int in (type(i), type(start)) else _run_time_span(span)


def _run_time_span(span: slice) -> slice:
    return slice(*run_time((int(span.start), int(span.stop))))


def _unroll(iterable: Iterable[Any], /, by: int | None = None) -> Iterable[Any]:
    return unrolled(iterable) if by is None else iterable


def _comptime(value: Any) -> Any:
    return tuple(map(_comptime, value)) if type(value) is list else as_tile(value)


def _breakpoint(*args: Any, **kwargs: Any) -> None:
    """Start pdb so that `step` passes over this package, and goes into the user's helpers."""
    import pdb  # it is slow to import

    pdb.Pdb(skip=["tenorite.*", "numpy.*"]).set_trace(sys._getframe(1))


def _has_default_debugger() -> bool:
    """Return whether `breakpoint()` would start plain pdb. pytest, for one, replaces it."""
    set_trace = getattr(sys.modules.get("pdb"), "set_trace", None)
    is_replaced = set_trace is not None and set_trace.__module__ != "pdb"
    is_hooked = sys.breakpointhook is not sys.__breakpointhook__
    return not (is_replaced or is_hooked or os.environ.get("PYTHONBREAKPOINT"))


_REPLACEMENTS: dict[Any, Callable[..., Any]] = {
    **MATH,
    **RANDOM,
    len: lambda items: run_time(len(items)) if isinstance(items, np.ndarray) else len(items),
    int: _int,
    control.unroll: _unroll,
    control.comptime: _comptime,
    derivatives.stop_gradient: lambda value: value,
    im2col: lambda *a, **k: as_tile(im2col(*a, **k)),
    declared_tiles.span: _span,
    declared_tiles.spans: lambda *a, **k: map(_run_time_span, declared_tiles.spans(*a, **k)),
    Vector: lambda *items: as_tile(np.array(numbers.promoted(*items))),
}
