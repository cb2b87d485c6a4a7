"""Operations that are easier to read as Python than as IR. They compile like any helper."""

import math
from typing import Any

from tenorite.lang.control import unchecked
from tenorite.lang.numbers import bitcast, clz
from tenorite.lang.scalars import f64, i64, u64


def integer_power(base: Any, exponent: Any, result: Any) -> Any:
    while exponent:
        if exponent & 1:
            result *= base
        base *= base
        exponent >>= 1
    return result


def range_length(start: int, stop: int, step: int) -> int:
    # In u64, because the ends may be more than 2^63 apart.
    with unchecked():
        if step > 0:
            return int((u64(stop - start) - 1) // u64(step)) + 1 if start < stop else 0
        return int((u64(start - stop) - 1) // u64(-step)) + 1 if start > stop else 0


def gcd(a: Any, b: Any) -> int:
    x, y = u64(a) if a >= 0 else -u64(a), u64(b) if b >= 0 else -u64(b)
    while y:
        with unchecked():
            x, y = y, x % y
    return int(x)


def lcm(a: Any, b: Any) -> int:
    with unchecked():
        return abs(int(a) // gcd(a, b) * int(b)) if a and b else 0


def isqrt(n: Any) -> int:
    """The rounded root is at most one too high, and never too low."""
    root = min(int(math.sqrt(n)), 0xFFFFFFFF)
    return root - bool(u64(root * root) > u64(n))


def isclose(a: Any, b: Any, rel_tol: Any, abs_tol: Any) -> bool:
    if a == b:
        return True
    finite = math.isfinite(a) and math.isfinite(b)
    x, y = float(a), float(b)
    return bool(finite and abs(x - y) <= max(rel_tol * max(abs(x), abs(y)), abs_tol))


def modf(x: Any, whole: Any) -> tuple[Any, Any]:
    return math.copysign(0.0 if math.isinf(x) else x - whole, x), whole


def frexp(x: Any) -> tuple[Any, int]:
    if x == 0 or not math.isfinite(x):
        return x, 0
    bits = bitcast(abs(f64(x)), i64)
    exponent = int(bits >> 52) - 1022 if bits >> 52 else -1010 - clz(bits)
    return math.ldexp(x, -exponent), exponent
