"""What this package has beyond the public language."""

from typing import Any

from tenorite.lang.control import Const
from tenorite.lang.intrinsic import intrinsic
from tenorite.lang.scalars import u32
from tenorite.lang.threads import block_dim, thread_idx


@intrinsic
def instruction(name: str, /, *operands: Any, **modifiers: Any) -> Any:
    """The nvvm op of that name. A dtype among the modifiers stands for PTX's name for it."""


@intrinsic
def aligned_shared(count: int, dtype: Any, alignment: int) -> Any: ...


@intrinsic
def element(array: Any, index: Any, width: int | None = None) -> Any:
    """A view of rank 0. Only with a width is the index wrapped and checked."""


@intrinsic
def moved(array: Any, index: Any) -> Any:
    """A view of the same shape that starts at an index."""


@intrinsic
def address(array: Any, index: Any) -> int: ...


@intrinsic
def tensor_map(array: Any, rows: int, columns: int, transposed: bool) -> Any: ...


@intrinsic
def unpacked(word: Any, dtype: Any) -> Any:
    """The vector whose bits a register holds."""


@intrinsic
def result_dtype(dtype: Any, run: int, function: Any, *arguments: Any) -> Any:
    """The dtype that a fragment needs to hold a function's results. The function is not run."""


@intrinsic
def for_rows(vector: Any, warps: int) -> Any:
    """The vector, typed as one with a number for each of a thread's rows of a fragment."""


@intrinsic
def row_warps(vector: Any) -> int:
    """The `warps` that `for_rows` gave to the vector, or to those it was computed from; or 0."""


@intrinsic
def require(condition: object, message: str, *shown: Any) -> None:
    """Refuse to compile unless a constant holds. Each `{}` shows a constant, or a value's type."""


@intrinsic
def check(condition: object, error: type[Exception], message: str, *values: Any) -> None:
    """A check that the simulator keeps even in unchecked code."""


def thread_number() -> Any:
    return u32((thread_idx.z * block_dim.y + thread_idx.y) * block_dim.x + thread_idx.x)


def position(index: Any, size: Const[int], message: str) -> Any:
    """An index, wrapped and checked as an array's is."""
    require(is_integer(index), "an index must be an integer, not {}", index)
    check(-size <= index < size, IndexError, message, index, size)
    return u32(index + size if index < 0 else index)


@intrinsic
def is_integer(value: Any) -> bool: ...


def sizes(shape: Const[tuple[int, int]]) -> Any:
    """A matrix's rows and columns."""
    require(shape[0] > 0 and shape[1] > 0, "the sizes of a matrix are positive, not {}", shape)
    return int(shape[0]), int(shape[1])
