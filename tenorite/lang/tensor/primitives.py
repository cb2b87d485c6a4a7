"""The private intrinsics that this package is built on, and a few helpers over them.

`frontend/intrinsics/hardware.py` implements the intrinsics.
"""

from typing import Any

from tenorite.lang.control import Const
from tenorite.lang.intrinsic import intrinsic
from tenorite.lang.scalars import u32
from tenorite.lang.threads import block_dim, thread_idx


@intrinsic
def instruction(name: str, /, *operands: Any, **modifiers: Any) -> Any:
    """Emit the nvvm op of that name. A dtype among the modifiers stands for its name in PTX.

    A product's `type` may be a pair of dtypes, those of A and B.
    """


@intrinsic
def aligned_shared(count: int, dtype: Any, alignment: int) -> Any:
    """Allocate a 1-D shared array that starts on a multiple of `alignment` bytes."""


@intrinsic
def element(array: Any, index: Any, width: int | None = None) -> Any:
    """Return a rank-0 view of an element. The index is wrapped and checked only with a `width`."""


@intrinsic
def offset_view(array: Any, index: Any) -> Any:
    """Return a view that has the array's shape and strides, but starts at `index`."""


@intrinsic
def address(array: Any, index: Any) -> int: ...


@intrinsic
def tensor_map(array: Any, rows: int, columns: int, transposed: bool) -> Any:
    """Return the TMA descriptor of a kernel argument, for boxes of `rows` x `columns`."""


@intrinsic
def unpack_register(word: Any, dtype: Any) -> Any:
    """Reinterpret a 32-bit register as a vector of `dtype`."""


@intrinsic
def interleaved(*sequences: Any) -> Any:
    """Return a tuple of the first item of each sequence, then the second of each, and so on."""


@intrinsic
def result_dtype(dtype: Any, run: int, function: Any, *arguments: Any) -> Any:
    """Return the dtype that a fragment needs for a function's results, without running it."""


@intrinsic
def as_row_vector(vector: Any, warps: int) -> Any:
    """Mark a vector as having a number for each row that this thread holds of a fragment."""


@intrinsic
def row_warps(vector: Any) -> int:
    """Return the `warps` that a vector, or those it was computed from, is marked with; or 0."""


@intrinsic
def as_column_vector(vector: Any, run: int) -> Any:
    """Mark a vector as having a number for each column that this thread holds of a fragment."""


@intrinsic
def column_run(vector: Any) -> int:
    """Return the `run` that a vector, or those it was computed from, is marked with; or 0."""


@intrinsic
def as_stored(value: Any, dtype: Any) -> Any:
    """Convert a number or a vector as a store into an array of `dtype` does, with its checks."""


@intrinsic
def require(condition: object, message: str, *shown: Any) -> None:
    """Assert a constant at compile time. Each `{}` shows a constant, or a run-time value's type."""


@intrinsic
def check(condition: object, error: type[Exception], message: str, *values: Any) -> None:
    """Emit a run-time check, which the simulator keeps even in unchecked code."""


@intrinsic
def is_integer(value: Any) -> bool: ...


def thread_rank() -> Any:
    """Return the thread's linear index in its block, as a `u32`."""
    return u32((thread_idx.z * block_dim.y + thread_idx.y) * block_dim.x + thread_idx.x)


def as_tuple(index: Any) -> Any:
    return index if isinstance(index, tuple) else (index,)


def checked_index(index: Any, size: Const[int], message: str) -> Any:
    """Wrap a negative index and check its bounds, as for an array. The result is a `u32`."""
    require(is_integer(index), "an index must be an integer, not {}", index)
    check(-size <= index < size, IndexError, message, index, size)
    return u32(index + size if index < 0 else index)


def checked_shape(shape: Const[tuple[int, int]]) -> Any:
    """Return the rows and columns of a matrix as `int`s, which must be positive."""
    require(shape[0] > 0 and shape[1] > 0, "the sizes of a matrix are positive, not {}", shape)
    return int(shape[0]), int(shape[1])
