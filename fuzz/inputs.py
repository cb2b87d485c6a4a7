"""Random numbers that lean towards the edges of their types, and the arrays made of them."""

import math
from functools import cache
from random import Random
from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

from fuzz.oracle.arithmetic import FLOATS, KINDS, limits

ROWS = 24
COLUMNS = 4
RESULTS = 32
"""The columns of an array named `out_…`."""


def _rounded(value: float, kind: type) -> float:
    with np.errstate(over="ignore"):
        return float(kind(value))


@cache
def _edges(kind: type) -> list[Any]:
    if kind in FLOATS:
        info = ml_dtypes.finfo(kind)  # type: ignore[no-untyped-call]
        sizes = [0, 0.1, 0.5, 1, 1.5, 2.5, 255, 2**24, 2**31, 2**32, 2**53, 2**63, 2**64, math.inf]
        sizes += [float(info.smallest_subnormal), float(info.max)]
        return [math.nan, *(_rounded(sign * size, kind) for size in sizes for sign in (1.0, -1.0))]
    least, most = limits(kind)
    sizes = [*(2**bits for bits in (3, 4, 5, 6, 7, 8, 24, 31, 32, 53, 62)), math.isqrt(2**63)]
    near = {size + step for size in sizes for step in (-1, 0, 1)} | {-(2**62), -(2**62) - 1}
    edges = [least, least + 1, most - 1, most, most // 2 + 1, -1, 0] * 3 + sorted(near)
    return [edge for edge in edges if least <= edge <= most]


def number(random: Random, kind: type) -> Any:
    """A Python number that is a value of `kind`."""
    if kind is bool:
        return random.random() < 0.5
    if random.random() < 0.35:
        return random.choice(_edges(kind))
    small = random.random() < 0.6
    if kind in FLOATS:
        value = random.randint(-40, 40) / 4 if small else random.gauss() * 9 ** random.randint(0, 9)
        return _rounded(value, kind)
    least, most = limits(kind)
    return random.randint(max(least, -9), 9) if small else random.randint(least, most)


def array(seed: int, name: str) -> NDArray[Any]:
    """The argument for a parameter such as `in_u8`. Each thread has a row."""
    role, _, spelled = name.partition("_")
    kind, random = KINDS[spelled], Random(f"{seed} {name}")
    if role == "out":
        return np.full((ROWS, RESULTS), 77, kind)
    return np.array([[number(random, kind) for _ in range(COLUMNS)] for _ in range(ROWS)], kind)
