"""Chooses the accumulator of a reduction or a scan: the type in which it combines values.

An accumulator is a number or a tuple of numbers, so a "dtype" here may be a tuple of dtypes.
"""

from typing import Any, NamedTuple

import numpy as np

import tenorite as tn
from tenorite.errors import LaunchError
from tenorite.ops import functions
from tenorite.ops.axes import cast_by_assignment
from tenorite.ops.type_aliases import BinaryOp, DType
from tenorite.types.core import complex_named_by, element_for_dtype, scalar_of

_MAX_WIDENINGS = 4
_PYTHON_REALS = bool, int, float


def infer(op_name: str, op: BinaryOp, dtype: Any, initial: Any) -> tuple[Any, Any, Any]:
    """Return the function to combine with, the initial accumulator, and the result's dtype.

    The result's dtype is the elements' `dtype`, widened until it also holds `initial` and what
    `op` returns. A Python number adapts to the other dtype, as in NumPy.
    """
    initial = _check_initial(op_name, initial)
    dtype = _promote(op_name, dtype, initial, "initial")
    for _ in range(_MAX_WIDENINGS):
        returned = functions.result_dtype(op_name, "op", op, dtype, dtype)
        if (wider := _promote(op_name, dtype, returned, "the result of op")) == dtype:
            break
        dtype = wider
    initial = _convert_initial(op_name, initial, dtype)
    # Python's `max` and `min` keep a NaN that comes first and skip any other, which is not
    # associative. So a NaN `initial` always wins, and otherwise every NaN is skipped.
    if op is max or op is min:
        op = _first if initial != initial else _nanmax if op is max else _nanmin
    return op, initial, dtype


def infer_for_sum(dtype: DType) -> tuple[Any, DType]:
    """Return the zero that a sum starts from, and the result's dtype, which is NumPy's."""
    if dtype.kind in "biu":
        dtype = np.dtype(np.uint64 if dtype.kind == "u" else np.int64)
    return (np.float32 if dtype.itemsize < 4 else dtype.type)(0), dtype


def cast_like(model: Any, value: Any) -> Any:
    """In a kernel, convert a number or a tuple to the types that `model` has."""
    if isinstance(model, tuple):
        return tuple(cast_like(*pair) for pair in zip(model, value))
    if isinstance(value, int):
        return cast_by_assignment(value, model.dtype)
    return model.dtype.type(value)


class WithPythonInts(NamedTuple):
    """Passes sized integer accumulators to `op` as `int`s, so that an overflow is an error."""

    op: BinaryOp
    is_int: tn.Const[Any]
    """Whether to convert the accumulator; for a tuple, a flag for each of its parts."""

    def __call__(self, a: Any, b: Any) -> Any:
        return self.op(_as_ints(a, self.is_int), _as_ints(b, self.is_int))


def _as_ints(value: Any, is_int: tn.Const[Any]) -> Any:
    if isinstance(is_int, tuple):
        return tuple(_as_ints(*pair) for pair in zip(value, is_int))
    return value.item() if is_int else value


def _first(a: Any, b: Any) -> Any:
    return a


def _nanmax(a: Any, b: Any) -> Any:
    return b if a != a else max(a, b)


def _nanmin(a: Any, b: Any) -> Any:
    return b if a != a else min(a, b)


def _check_initial(op_name: str, initial: Any) -> Any:
    """Check that `initial` holds only numbers, and return it with plain tuples."""
    if isinstance(initial, tuple):
        return tuple(_check_initial(op_name, part) for part in initial)
    if not (scalar_of(initial) or complex_named_by(type(initial))):
        raise LaunchError(f"{op_name}: initial must be a number, not {type(initial).__name__}")
    return initial


def _promote(op_name: str, dtype: Any, other: Any, what: str) -> Any:
    """Return the common dtype of `dtype` and a number or dtype, which messages call `what`."""
    if isinstance(dtype, tuple) or isinstance(other, tuple):
        if not (type(dtype) is type(other) and len(dtype) == len(other)):
            message = f"each value is {_describe(dtype)}, but {what} is {_describe(other)}"
            raise LaunchError(f"{op_name}: {message}")
        return tuple(_promote(op_name, *pair, what) for pair in zip(dtype, other))
    # NumPy does not let a Python number adapt to the floats of ml_dtypes, whose kind is "V".
    if dtype.kind == "V" and type(other) in _PYTHON_REALS:
        return dtype
    try:
        common = np.result_type(dtype, other)
    except TypeError:
        native = [x for x in (dtype, other) if np.result_type(x).kind != "V"]
        common = np.result_type(np.float32, *native)
    # NumPy would round `u64` and a signed integer to `f64`. A kernel's `int` adapts to `u64`.
    if common.kind == "f" and dtype.kind in "iu" and np.result_type(other).kind in "iu":
        if not isinstance(other, np.dtype):
            raise LaunchError(
                f"{op_name}: no integer type holds both {element_for_dtype(dtype)} and {what}, "
                f"which is {scalar_of(other)}"
            )
        return np.dtype(np.uint64)
    assert element_for_dtype(common)
    return common


def _describe(value: object) -> str:
    return f"a tuple of {len(value)}" if isinstance(value, tuple) else "one number"


def _convert_initial(op_name: str, initial: Any, dtype: Any) -> Any:
    if isinstance(dtype, tuple):
        return tuple(_convert_initial(op_name, *pair) for pair in zip(initial, dtype))
    try:
        with np.errstate(over="raise"):
            converted = dtype.type(initial)
    except (OverflowError, FloatingPointError):
        raise LaunchError(
            f"{op_name}: initial is {initial}, which does not fit {element_for_dtype(dtype)}; "
            "give it as a wider NumPy number"
        ) from None
    # As in a kernel's loop, 16-bit floats accumulate in `f32` if they start from a Python number.
    is_half = dtype.kind in "fV" and dtype.itemsize == 2
    return np.float32(initial) if is_half and type(initial) in _PYTHON_REALS else converted
