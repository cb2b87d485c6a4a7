"""Calls of numba's types, of decorated functions, and of those that differ from ours."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from types import FunctionType
from typing import Any

import numpy as np

import tenorite as tn
from tenorite.capture.guards import is_ours
from tenorite.compat.numba import cpu, signatures, types
from tenorite.compat.numba._cuda import atomic, bits, local, shared, warps
from tenorite.compat.numba.functions import Jitted
from tenorite.compat.numba.kernels import best_fit
from tenorite.compat.numba.missing import lacking
from tenorite.compat.numba.rules import builtins, library, numbers, promotion, storage
from tenorite.dialects import mir
from tenorite.errors import CompileError, LaunchError
from tenorite.frontend import intrinsics
from tenorite.frontend.core import arguments
from tenorite.frontend.core.emitter import Emitter
from tenorite.frontend.core.values import (
    NONE,
    Aggregate,
    Dynamic,
    Value,
    array_type,
    as_tuple,
    constant,
    is_constant,
    type_of,
)
from tenorite.frontend.semantics import arrays, iteration
from tenorite.ir.builder import UNIT
from tenorite.types.aggregates import Partial
from tenorite.types.core import (
    F32,
    F64,
    I8,
    INT,
    U32,
    Scalar,
    Static,
    complex_named_by,
    scalar_named_by,
)

Args = Sequence[Value]
Keywords = Mapping[str, Value]

_MASKED = (
    *(warps.shfl_sync, warps.shfl_up_sync, warps.shfl_down_sync, warps.shfl_xor_sync),
    *(warps.all_sync, warps.any_sync, warps.eq_sync, warps.ballot_sync, warps.match_any_sync),
    *(warps.match_all_sync, warps.syncwarp),
)  # fmt: skip
_ATOMIC = [getattr(atomic, name) for name in atomic.__all__ if name != "compare_and_swap"]


def call(e: Emitter, function: Any, args: Args, kwargs: Keywords) -> Value | None:
    if isinstance(function, Jitted):
        return _jitted(e, function, args, kwargs)
    if handler := builtins.HANDLERS.get(id(function)):
        return None if kwargs else numbers.computed(e, handler(e, *args))
    if function is shared.array or function is local.array:
        return _allocate(e, function, args, kwargs)
    if any(function is each for each in _MASKED):
        # Programs name all 32 lanes in a warp that has fewer, which the GPU allows.
        is_full = args and numbers.known(args[0]) in (Static(-1), Static(2**32 - 1))
        return e.caller(e, Static(function), [NONE, *args[1:]], kwargs) if is_full else None
    if function is bits.popc or function is bits.clz or function is bits.brev:
        plain, found = numbers.types_of(e, args)
        if len(found) == 1 and not found[0].is_integer:
            word = numbers.casts(e, plain, U32 if function is bits.brev else I8)
            return e.caller(e, Static(function), word, kwargs)
    if len(args) > 2 and any(function is each for each in _ATOMIC):
        if (index := _whole(e, args[1])) != args[1]:
            return e.caller(e, Static(function), [args[0], index, *args[2:]], kwargs)
    if function is atomic.add or function is atomic.sub:
        old = intrinsics.call(e, Static(function), args, kwargs)
        assert isinstance(old, Dynamic) and isinstance(old.ssa.owner, mir.AtomicOp)
        old.ssa.owner.attributes[mir.MAY_FLUSH] = UNIT  # numba's is the bare instruction
        return old
    if function is np.sum and len(args) == 1 and array_type(args[0]) and not kwargs:
        return e.caller(e, of_array(e, args[0], "sum") or NONE, [], {})
    if isinstance(function, np.ufunc):
        return _ufunc(e, function, args, kwargs)
    if (dtype := _dtype_named_by(e, function)) is not None:
        if kwargs or len(args) != 1:
            return intrinsics.call(e, Static(dtype.type), args, kwargs)
        return numbers.computed(e, converted(e, args[0], types.from_dtype(dtype)))
    if isinstance(function, FunctionType) and not is_ours(function):
        if cpu.is_overloaded(function):
            raise lacking("numba", "overload", (), TypeError)
    if type(function).__module__.startswith(("numba.", "tenorite.compat.")):
        if callable(source := e.guards.attribute(function, "py_func")):
            if getattr(function, "locals", None):
                raise lacking("njit, in a kernel,", "locals", (), TypeError)
            return _call_overload(e, function, Static(source), args, kwargs)
    if not str(getattr(function, "__module__", "")).startswith("numba."):
        return None
    match name := getattr(function, "__name__", type(function).__name__):
        case "prange":
            return e.caller(e, Static(range), args, kwargs)
        case "literal_unroll" if len(args) == 1:
            return args[0]
    is_ufunc = "ufunc" in function.__module__
    raise lacking("numba", "vectorize" if is_ufunc else name, (), TypeError)


def _whole(e: Emitter, index: Value) -> Value:
    """An atomic's index may be a float, as `math.floor` gives."""
    if parts := as_tuple(index):
        return parts.map(partial(_whole, e))
    of = numbers.type_of(index)
    return numbers.casts(e, [index], INT)[0] if of and of.is_float else index


def _dtype_named_by(e: Emitter, spelling: Any) -> np.dtype[Any] | None:
    if signatures.is_numbas(spelling):
        e.guards.attribute(spelling, "name")  # which is all that tells them apart on disk
        spelling = signatures.as_type(spelling)
    if isinstance(spelling, types.Number | types.Record):
        return spelling.dtype
    is_numpys = isinstance(spelling, type) and issubclass(spelling, np.generic)
    known = is_numpys and (scalar_named_by(spelling) or complex_named_by(spelling))
    return np.dtype(spelling) if known else None


def converted(e: Emitter, value: Value, to: types.Type | None) -> Value:
    """As a cast, or a signature, converts. An array stays as it is."""
    if isinstance(to, types.Tuple) and (whole := as_tuple(value)):
        if len(whole.items) == len(to.types):
            return Aggregate(tuple(map(partial(converted, e), whole.items, to.types)), whole.kind)
    if not isinstance(to, types.Number):
        return value
    if (number := scalar_named_by(to.dtype)) and numbers.type_of(e.decay(value)):
        return numbers.casts(e, [value], promotion.type_of(number) or number)[0]
    return intrinsics.call(e, Static(to.dtype.type), [value], {}) or value


def _jitted(e: Emitter, function: Jitted, args: Args, kwargs: Keywords) -> Value:
    body = Static(function._frozen())
    if function._is_inlined_untyped:
        return e.caller(e, body, args, kwargs)
    if not function._signatures:
        return _call_overload(e, function, body, args, kwargs)
    own = arguments.signature_of(body.value)
    given = [*arguments.bind(body.value.__name__, own, args, kwargs).values()]
    chosen = function._signatures[0]
    if len(function._signatures) > 1:
        try:
            chosen = best_fit(function, [type_of(e.make_dynamic(each)) for each in given])[0]
        except LaunchError as error:
            raise CompileError(str(error)) from None
    fitted = []
    for name, value, to in zip(own.parameters, given, chosen.args, strict=True):
        pattern = signatures.pattern_for(to) if isinstance(to, types.Array) else None
        subject = f"{body.value.__name__}'s parameter '{name}'"
        fitted.append(arguments.annotated(e, pattern, converted(e, value, to), subject))
    result = e.caller(e, body, fitted, {})
    numbers.rules_of(e).storage.mark_call(e, function, function._signatures.index(chosen))
    return converted(e, result, chosen.return_type)


def _call_overload(e: Emitter, function: Any, body: Static, args: Args, kwargs: Keywords) -> Value:
    """Call a function that numba compiles once for each tuple of argument types."""
    result = e.caller(e, body, args, kwargs)
    overload = storage.overload_for(arguments.signature_of(body.value), args, kwargs)
    numbers.rules_of(e).storage.mark_call(e, function, overload)
    return result


def _allocate(e: Emitter, function: Any, args: Args, kwargs: Keywords) -> Value:
    """Here, and not in a helper, so that the array takes its variable's name."""
    shape, dtype, _ = arguments.bind(
        "array", arguments.signature_of(function), args, kwargs
    ).values()
    shape = numbers.known(shape)
    named = _dtype_named_by(e, spelling := constant(dtype, "the dtype"))
    element = Static(
        np.dtype(spelling) if isinstance(spelling, str) else spelling if named is None else named
    )
    if function is local.array:
        return e.call(tn.local, shape, element)
    if is_constant(shape) and constant(shape, "the shape") in (0, (0,)):
        return e.call(tn.dynamic_shared, element)
    array = e.call(tn.shared, shape, element)
    numbers.rules_of(e).storage.mark_array(e, array)
    return array


def _ufunc(e: Emitter, function: np.ufunc, args: Args, kwargs: Keywords) -> Value | None:
    plain, found = numbers.types_of(e, args)
    given = [numbers.sized(e, each) for each in plain]
    if found and not any(each[0] in "bhilqBHILQ?" for each in function.types):
        given = numbers.casts(e, plain, promotion.floating(*found, least=F32))
    elif len(found) == 2 and function is not np.ldexp:
        given = numbers.casts(e, plain, promotion.unify(*found).sized)
    return intrinsics.call(e, Static(function), given, kwargs)


def over_range(e: Emitter, /, *bounds: Value) -> iteration.Iteration:
    """Even floats will do, since `math.ceil` gives one."""
    plain, found = numbers.types_of(e, bounds)
    if not 1 <= len(found) <= 3:
        raise CompileError("range() takes one, two or three numbers")
    of = promotion.counter(found)
    fitted = [e.cast(each, INT) for each in numbers.casts(e, plain, of)]
    # A step of 0 must not hang the GPU.
    checked, e.checked = e.checked, True
    counting = iteration.over_range(e, *map(numbers.wrapped, fitted))
    e.checked = checked
    return replace(counting, item=lambda at: e.cast(at[0], of))


def of_array(e: Emitter, array: Value, name: str) -> Value | None:
    of = arrays.type_of_array(array)
    if name == "itemsize":
        return Static(of.element.size)
    if name == "nbytes":
        return e.call(library.bytes_in, array, Static(of.element.size))
    if not isinstance(of.element, Scalar):
        return None
    if name == "sum":
        start = e.materialise(e.cast(Static(0), promotion.arithmetic(of.element, of.element)))
        return Aggregate((Static(library.total), array, start), Partial())
    if name == "fill":
        return Aggregate((Static(library.fill), array), Partial())
    if name == "mean":
        start = e.materialise(e.cast(Static(0), of.element if of.element.is_float else F64))
        return Aggregate((Static(library.mean), array, start), Partial())
    if name == "ravel":
        return Aggregate((Static(np.reshape), array, Static(-1)), Partial())
    if name in ("min", "max") and of.rank == 1:
        return Aggregate((Static(min if name == "min" else max), array), Partial())
    return None
