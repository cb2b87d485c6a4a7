"""The fuzzer's inputs: random numbers, biased towards the edge values of their types."""

import math
from functools import cache
from random import Random
from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

from fuzz.oracle.arithmetic import FLOATS, TYPES_BY_NAME, limits

ROWS = 24
COLUMNS = 4
RESULTS = 32
"""The number of columns in an array named `out_…`."""


def _round_to(value: float, ty: type) -> float:
    with np.errstate(over="ignore"):
        return float(ty(value))


@cache
def _edge_values(ty: type) -> list[Any]:
    if ty in FLOATS:
        info = ml_dtypes.finfo(ty)  # type: ignore[no-untyped-call]
        sizes = [0, 0.1, 0.5, 1, 1.5, 2.5, 255, 2**24, 2**31, 2**32, 2**53, 2**63, 2**64, math.inf]
        sizes += [float(info.smallest_subnormal), float(info.max)]
        return [math.nan, *(_round_to(sign * size, ty) for size in sizes for sign in (1.0, -1.0))]
    low, high = limits(ty)
    sizes = [*(2**bits for bits in (3, 4, 5, 6, 7, 8, 24, 31, 32, 53, 62)), math.isqrt(2**63)]
    near = {size + step for size in sizes for step in (-1, 0, 1)} | {-(2**62), -(2**62) - 1}
    edges = [low, low + 1, high - 1, high, high // 2 + 1, -1, 0] * 3 + sorted(near)
    return [edge for edge in edges if low <= edge <= high]


def random_number(random: Random, ty: type) -> Any:
    """Return a random Python number that `ty` can represent."""
    if ty is bool:
        return random.random() < 0.5
    if random.random() < 0.35:
        return random.choice(_edge_values(ty))
    small = random.random() < 0.6
    if ty in FLOATS:
        value = random.randint(-40, 40) / 4 if small else random.gauss() * 9 ** random.randint(0, 9)
        return _round_to(value, ty)
    low, high = limits(ty)
    return random.randint(max(low, -9), 9) if small else random.randint(low, high)


def random_array(seed: int, name: str) -> NDArray[Any]:
    """Return the argument for a parameter such as `in_u8`. Each thread has a row of it."""
    role, _, type_name = name.partition("_")
    ty, random = TYPES_BY_NAME[type_name], Random(f"{seed} {name}")
    if role == "out":
        return np.full((ROWS, RESULTS), 77, ty)
    return np.array([[random_number(random, ty) for _ in range(COLUMNS)] for _ in range(ROWS)], ty)
