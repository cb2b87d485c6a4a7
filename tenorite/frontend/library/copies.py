"""Assignment to a whole view."""

from typing import Any

from tenorite.lang.control import unchecked
from tenorite.lang.intrinsic import intrinsic


@intrinsic
def placement(array: Any, other: Any) -> tuple[int, tuple[int, ...], int] | None:
    """Of an array that has elements: the first's address, the bytes from it to the last along each
    axis, and an element's size. None if the other array is in another kind of memory."""


def fill(array: Any, value: Any) -> None:
    for index in range(len(array)):
        array[index] = value


def copy_apart(array: Any, source: Any) -> None:
    """With broadcasting, for two arrays that are the same or do not overlap."""
    if source.ndim >= array.ndim and len(source) != 1:
        if source.ndim > array.ndim or len(source) != len(array):
            raise ValueError(f"{len(source)} items cannot be assigned to {len(array)}")
    if source.ndim > array.ndim:
        return copy_apart(array, source[0])
    for index in range(len(array)):
        part = source if source.ndim < array.ndim else source[index if len(source) != 1 else 0]
        if array.ndim > 1:
            copy_apart(array[index], part)
        else:
            array[index] = part


def _bounds(first: int, spans: Any, size: int) -> tuple[int, int]:
    with unchecked():  # addresses cannot overflow
        low, high = sum([min(each, 0) for each in spans]), sum([max(each, 0) for each in spans])
        return first + low, first + high + size


def _ascends(shape: Any, spans: Any) -> Any:
    """Whether each element lies after the one that is visited before it."""
    with unchecked():
        inner = [sum(spans[axis + 1 :]) for axis in range(len(spans))]
        axes = shape, spans, inner
        return all(n == 1 or own > (n - 1) * rest for n, own, rest in zip(*axes, strict=False))


def copy(array: Any, source: Any) -> None:
    """NumPy copies an overlapping source first. With no memory for that, only a shift can work."""
    if array.size and source.size and (target := placement(array, source)) is not None:
        origin: Any = placement(source, array)
        (low, high), (start, end) = _bounds(*target), _bounds(*origin)
        if low < end and start < high:
            alike = array.shape == source.shape and target[1] == origin[1]
            ascends = _ascends(array.shape, target[1])
            if not (alike and (ascends or array.ndim == 1 or target[0] == origin[0])):
                raise ValueError("these views may overlap; copy their elements in a for loop")
            if array.ndim == source.ndim and (target[0] > origin[0]) == ascends:
                backwards = (slice(None, None, -1),) * len(target[1])
                copy_apart(array[backwards], source[backwards])
                return
    copy_apart(array, source)


def check_contiguous(array: Any) -> None:
    """For code that is given only a pointer."""
    if array.size:
        found: Any = placement(array, array)
        step = found[2]
        for n, span in zip(array.shape[::-1], found[1][::-1], strict=False):
            with unchecked():
                is_dense, step = span == (n - 1) * step, step * n
            if not is_dense:
                raise ValueError("C++ is given only a pointer, so this array must be contiguous")
