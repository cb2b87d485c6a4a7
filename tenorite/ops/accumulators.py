"""The type in which a reduction or a scan combines its values."""

from typing import Any, NamedTuple

import numpy as np

import tenorite as tn
from tenorite.errors import LaunchError
from tenorite.ops import functions
from tenorite.ops.axes import assigned
from tenorite.types.core import complex_named_by, element_with, scalar_of

_MOST_WIDENINGS = 4


def settled(op: str, function: object, element: Any, initial: Any) -> tuple[object, Any, Any]:
    """What to combine by; `initial`, in a type for it, the elements and the results; and the
    result's dtype.

    `element` is a dtype, or a tuple of them. A Python number adapts to it, as in NumPy.
    """
    initial = _checked(op, initial)
    dtype = _promoted(op, element, initial, "initial")
    for _ in range(_MOST_WIDENINGS):
        gives = functions.dtype_of_result(op, "op", function, dtype, dtype)
        if (wider := _promoted(op, dtype, gives, "the result of op")) == dtype:
            break
        dtype = wider
    start = _widened(_converted(op, initial, dtype), initial)
    # Python's own keep a NaN that comes first and skip any other, which is not associative.
    if function is max or function is min:
        function = _first if start != start else _greatest if function is max else _least
    return function, start, dtype


def _widened(start: Any, initial: Any) -> Any:
    """As in a kernel's loop, a total of 16-bit floats that starts as a Python number is `f32`."""
    if isinstance(start, tuple):
        return tuple(map(_widened, start, initial))
    is_half = start.dtype.kind in "fV" and start.itemsize == 2
    return np.float32(initial) if is_half and type(initial) in (bool, int, float) else start


class OnInts(NamedTuple):
    """Gives a function `int`s, which do not wrap, for the sized integers that hold them."""

    function: Any
    which: tn.Const[Any]
    """A `bool`, or one for each part of a tuple."""

    def __call__(self, a: Any, b: Any) -> Any:
        return self.function(_as_ints(a, self.which), _as_ints(b, self.which))


def _as_ints(value: Any, which: tn.Const[Any]) -> Any:
    if isinstance(which, tuple):
        return tuple(_as_ints(*pair) for pair in zip(value, which))
    return value.item() if which else value


def _first(a: Any, b: Any) -> Any:
    return a


def _greatest(a: Any, b: Any) -> Any:
    return b if a != a else max(a, b)


def _least(a: Any, b: Any) -> Any:
    return b if a != a else min(a, b)


def _checked(op: str, initial: Any) -> Any:
    if isinstance(initial, tuple):
        return tuple(_checked(op, each) for each in initial)
    if not (scalar_of(initial) or complex_named_by(type(initial))):
        raise LaunchError(f"{op}: initial must be a number, not {type(initial).__name__}")
    return initial


def _promoted(op: str, dtype: Any, other: Any, what: str) -> Any:
    if isinstance(dtype, tuple) or isinstance(other, tuple):
        if not (type(dtype) is type(other) and len(dtype) == len(other)):
            raise LaunchError(f"{op}: each value is {_shown(dtype)}, but {what} is {_shown(other)}")
        return tuple(_promoted(op, *pair, what) for pair in zip(dtype, other, strict=True))
    # NumPy does not let a Python number adapt to the floats that it does not know itself.
    if dtype.kind == "V" and type(other) in (bool, int, float):
        return dtype
    try:
        found = np.result_type(dtype, other)
    except TypeError:
        found = np.result_type(
            np.float32, *(x for x in (dtype, other) if np.result_type(x).kind != "V")
        )
    # NumPy would round `u64` and a signed integer to `f64`. A kernel's `int` adapts to `u64`.
    if found.kind == "f" and dtype.kind in "iu" and np.result_type(other).kind in "iu":
        if not isinstance(other, np.dtype):
            raise LaunchError(
                f"{op}: no integer type holds both {element_with(dtype)} and {what}, "
                f"which is {scalar_of(other)}"
            )
        return np.dtype(np.uint64)
    assert element_with(found)
    return found


def _shown(value: Any) -> str:
    return f"a tuple of {len(value)}" if isinstance(value, tuple) else "one number"


def _converted(op: str, initial: Any, dtype: Any) -> Any:
    if isinstance(dtype, tuple):
        return tuple(_converted(op, *pair) for pair in zip(initial, dtype, strict=True))
    try:
        with np.errstate(over="raise"):
            return dtype.type(initial)
    except (OverflowError, FloatingPointError):
        raise LaunchError(
            f"{op}: initial is {initial}, which does not fit {element_with(dtype)}; "
            "give it as a wider NumPy number"
        ) from None


def for_sums(dtype: np.dtype[Any]) -> tuple[Any, np.dtype[Any]]:
    """The zero to add to, and the result's dtype, which is NumPy's."""
    if dtype.kind in "biu":
        dtype = np.dtype(np.uint64 if dtype.kind == "u" else np.int64)
    return (np.float32 if dtype.itemsize < 4 else dtype.type)(0), dtype


def like(model: Any, value: Any) -> Any:
    """In a kernel: a number or a tuple, in the types of another."""
    if isinstance(model, tuple):
        return tuple(like(*pair) for pair in zip(model, value))
    return assigned(value, model.dtype) if isinstance(value, int) else model.dtype.type(value)
