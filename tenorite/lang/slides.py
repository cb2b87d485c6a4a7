"""How windows slide over a batch of images, in the terms of TMA's im2col mode."""

from typing import Any, NamedTuple

MAX_SIDE = 2**31 - 2**24
"""The most rows or columns of an image. Positions in it then fit 32 bits, with their padding."""
MAX_REACH = 2**23
"""The largest stride, padding, or side of a dilated window."""
_MAX_TMA_STRIDE, _TMA_MARGINS = 8, range(-128, 128)


class Slide(NamedTuple):
    """The places of a window's first element along one axis of an image.

    They are `range(lower, size + upper, stride)`.
    """

    stride: int
    lower: int
    upper: int

    def count(self, size: Any) -> Any:
        """Return the number of windows, which is not positive if none fits."""
        return (size + self.upper - self.lower - 1) // self.stride + 1

    @property
    def suits_tma(self) -> bool:
        margins_fit = self.lower in _TMA_MARGINS and self.upper in _TMA_MARGINS
        return margins_fit and 0 < self.stride <= _MAX_TMA_STRIDE


def slides_of(windows: tuple[int, ...]) -> tuple[Slide, Slide]:
    """Unpack the slides down and across an image, which ops and tensor maps keep as six numbers."""
    return Slide(*windows[:3]), Slide(*windows[3:])


def suit_tma(windows: Any) -> bool:
    """Return whether a value, which may come from a file, can be the `windows` of a tensor map."""
    are_numbers = isinstance(windows, tuple) and [*map(type, windows)] == [int] * 6
    return are_numbers and all(slide.suits_tma for slide in slides_of(windows))
