"""`tn.im2col`, which gathers the operand of a convolution. See docs/tiles.md."""

from typing import Any, NamedTuple

import numpy as np

from tenorite.lang.portable import in_kernel, is_integer, require
from tenorite.lang.slides import MAX_REACH, Slide

TMA_REACH = 256
"""TMA's im2col mode takes the elements of a window that are less than this far from its first."""


class WindowAxis(NamedTuple):
    """A window along one axis of an image, with the padding before and after that axis."""

    size: int
    stride: int
    dilation: int
    before: int
    after: int

    @property
    def reach(self) -> int:
        """The distance from the window's first element to its last."""
        return (self.size - 1) * self.dilation

    @property
    def slide(self) -> Slide:
        return Slide(self.stride, -self.before, self.after - self.reach)


def _pair(name: str, value: Any, least: int) -> tuple[int, int]:
    items = tuple(value) if isinstance(value, tuple | list) else (value,)
    if len(items) not in (1, 2) or not all(is_integer(item) for item in items):
        raise ValueError(f"{name} must be an integer or a pair of them, not {value!r}")
    if not all(least <= item <= MAX_REACH for item in items):
        raise ValueError(f"{name} must be from {least} to {MAX_REACH}, not {value!r}")
    return int(items[0]), int(items[-1])


def window_axes(size: Any, stride: Any, padding: Any, dilation: Any) -> tuple[WindowAxis, ...]:
    """Check the arguments that describe windows, and return the axes down and across."""
    is_nested = isinstance(padding, tuple | list) and len(padding) == 2
    sides = padding if is_nested else [(n, n) for n in _pair("padding", padding, 0)]
    steps = _pair("size", size, 1), _pair("stride", stride, 1), _pair("dilation", dilation, 1)
    ends = zip(*(_pair("padding", side, 0) for side in sides), strict=True)
    axes = tuple(map(WindowAxis, *steps, *ends))
    if any(axis.reach > MAX_REACH for axis in axes):
        raise ValueError(f"dilation must leave a window at most {MAX_REACH} elements across")
    return axes


def im2col(
    images: Any,
    windows: slice,
    tap: tuple[Any, Any],
    size: Any,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
) -> Any:
    """Return a tile with a row for each of a span of windows: the channels of its element `tap`.

    `images` is an array with the axes (image, row, column, channel). Its windows are numbered by
    image, then row, then column. Padding, and any window past the last, gives zeros.

    The other arguments are constants, each an integer or a pair for rows and columns. An item of
    `padding` may itself be a pair, for the two ends of its axis.
    """
    require(not in_kernel(), TypeError, "tn.im2col() gives a tile, so it needs a @tn.tile_kernel")
    axes, images = window_axes(size, stride, padding, dilation), np.asarray(images)
    counts = [axis.slide.count(side) for axis, side in zip(axes, images.shape[1:3], strict=True)]
    if min(counts) < 1:
        raise ValueError("a window is larger than the padded image")
    if not 0 <= windows.start <= windows.stop:
        raise ValueError("a span of windows cannot be negative")
    if not all(0 <= index < axis.size for axis, index in zip(axes, tap, strict=True)):
        raise IndexError(f"the tap {tap} is outside the window")
    image, place = np.divmod(np.arange(windows.start, windows.stop), counts[0] * counts[1])
    row, column = (
        number * axis.stride - axis.before + index * axis.dilation
        for number, axis, index in zip(np.divmod(place, counts[1]), axes, tap, strict=True)
    )
    positions = np.stack([image, row, column], axis=1)
    inside = ((positions >= 0) & (positions < images.shape[:3])).all(axis=1)
    result = np.zeros((len(positions), images.shape[3]), images.dtype)
    result[inside] = images[tuple(positions[inside].T)]
    return result
