"""Functions of complex numbers. Each takes and gives real and imaginary parts."""

import math
from typing import Any

Pair = tuple[Any, Any]


def multiply(a: Any, b: Any, c: Any, d: Any) -> Pair:
    return a * c - b * d, a * d + b * c


def divide(a: Any, b: Any, c: Any, d: Any) -> Pair:
    """Smith's method, which squares nothing. NumPy multiplies by a reciprocal; Python divides."""
    if c == 0 and d == 0:
        return a / abs(c), b / abs(c)
    if abs(c) >= abs(d):
        ratio = d / c
        x, y, size = a + b * ratio, b - a * ratio, c + d * ratio
    else:
        ratio = c / d
        x, y, size = a * ratio + b, b * ratio - a, d + c * ratio
    if type(size) is float:
        return x / size, y / size
    return x * (1 / size), y * (1 / size)


def integer_power(a: Any, b: Any, exponent: Any) -> Pair:
    x, y, rest, started = 1.0, 0.0, abs(exponent), False
    while rest:
        if rest & 1:
            x, y = multiply(x, y, a, b) if started else (a, b)
            started = True
        a, b = multiply(a, b, a, b)
        rest >>= 1
    return divide(1.0, 0.0, x, y) if exponent < 0 else (x, y)


def power(a: Any, b: Any, c: Any, d: Any) -> Pair:
    if d == 0 and abs(c) <= 100 and c == math.floor(c):
        return integer_power(a, b, int(c))
    if a == 0 and b == 0:
        return (0.0, 0.0) if c > 0 else (math.nan, math.nan)
    return exp(*multiply(c, d, *log(a, b)))


def exp(x: Any, y: Any) -> Pair:
    if y == 0:
        return math.exp(x), y
    if math.isinf(size := math.exp(x)):  # the products may still be finite
        half = math.exp(x / 2)
        return half * math.cos(y) * half, half * math.sin(y) * half
    return size * math.cos(y), size * math.sin(y)


def log(x: Any, y: Any) -> Pair:
    size, large, small = math.hypot(x, y), max(abs(x), abs(y)), min(abs(x), abs(y))
    if 0.75 < size < 1.5:
        real = math.log1p((large - 1) * (large + 1) + small * small) / 2
    elif math.isinf(size):
        real = math.log(math.hypot(x / 2, y / 2)) + math.log(2)
    else:
        real = math.log(size)
    return real, math.atan2(y, x)


def log10(x: Any, y: Any) -> Pair:
    real, imag = log(x, y)
    return real / math.log(10), imag / math.log(10)


def sqrt(x: Any, y: Any) -> Pair:
    if math.isinf(y) or (x == 0 and y == 0):
        return abs(y), y
    # Scaled, so that the sum neither overflows nor loses a subnormal's digits.
    root = 0.25 if max(abs(x), abs(y)) > 1 else 2.0**25
    u, v = abs(x) * root * root, y * root * root
    large = math.sqrt((u + math.hypot(u, v)) / 2) / root
    small = abs(y) / (2 * large)
    return (large, math.copysign(small, y)) if x >= 0 else (small, math.copysign(large, y))


def sinh(x: Any, y: Any) -> Pair:
    return math.sinh(x) * math.cos(y), y if y == 0 else math.cosh(x) * math.sin(y)


def cosh(x: Any, y: Any) -> Pair:
    return math.cosh(x) * math.cos(y), y * math.copysign(1, x) if y == 0 else math.sinh(
        x
    ) * math.sin(y)


def tanh(x: Any, y: Any) -> Pair:
    s, t, secant = math.tanh(x), math.tan(y), 1 / math.cosh(x)
    size = 1 + s * t * (s * t)
    return s * (1 + t * t) / size, t / size * secant * secant


def asinh(x: Any, y: Any) -> Pair:
    (a, b), (c, d) = sqrt(1 + y, -x), sqrt(1 - y, x)
    return math.asinh(a * d - c * b), math.atan2(y, a * c - b * d)


def acosh(x: Any, y: Any) -> Pair:
    (a, b), (c, d) = sqrt(x - 1, y), sqrt(x + 1, y)
    return math.asinh(a * c + b * d), 2 * math.atan2(b, c)


def atanh(x: Any, y: Any) -> Pair:
    near = 1 - abs(x)
    real = math.log1p(4 * abs(x) / (near * near + y * y)) / 4
    return math.copysign(real, x), math.atan2(2 * y, near * (1 + abs(x)) - y * y) / 2


def acos(x: Any, y: Any) -> Pair:
    real, imag = acosh(x, y)
    return abs(imag), -math.copysign(real, y)


def cos(x: Any, y: Any) -> Pair:
    return cosh(-y, x)


def rotated(function: Any, x: Any, y: Any) -> Pair:
    """`-i f(i z)`, which makes a circular function of a hyperbolic one."""
    real, imag = function(-y, x)
    return imag, -real


def rect(size: Any, angle: Any) -> Pair:
    return size * math.cos(angle), size * angle if angle == 0 else size * math.sin(angle)
