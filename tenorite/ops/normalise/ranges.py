"""When `f32` is enough for the statistics of a norm."""

import math
from typing import Any

_LEAST = 2.0**-100
"""Below this, the squares that have underflowed may have mattered."""


def is_accurate(mean_square: Any) -> bool:
    """Whether a mean of squares, plus `eps`, has neither overflowed nor underflowed in `f32`."""
    return bool((_LEAST <= mean_square) & (mean_square < math.inf))
