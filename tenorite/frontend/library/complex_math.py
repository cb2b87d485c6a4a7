"""Functions of complex numbers. Each takes and returns the real and imaginary parts separately.

`(x, y)` is `x + iy`; in a function of two numbers, they are `a + ib` and `c + id`. Infinities, NaN
and signed zeros give the values of C99's Annex G. Where that leaves a sign open, they give
CPython's.
"""

import math
from typing import Any

Pair = tuple[Any, Any]

_LARGE = 2.0**28
"""Above this, 1 is negligible beside a number's square, even in `f64`. Its square fits `f32`."""
_SMALL = 1 / _LARGE


def multiply(a: Any, b: Any, c: Any, d: Any) -> Pair:
    return a * c - b * d, a * d + b * c


def divide(a: Any, b: Any, c: Any, d: Any) -> Pair:
    """Divide by Smith's method, which avoids overflow by squaring nothing.

    The last step divides for Python's `complex`, and multiplies by a reciprocal for NumPy's types.
    """
    if c == 0 and d == 0:
        return a / abs(c), b / abs(c)
    if abs(c) >= abs(d):
        ratio = d / c
        x, y, divisor = a + b * ratio, b - a * ratio, c + d * ratio
    else:
        ratio = c / d
        x, y, divisor = a * ratio + b, b * ratio - a, d + c * ratio
    if type(divisor) is float:
        return x / divisor, y / divisor
    return x * (1 / divisor), y * (1 / divisor)


def reciprocal(x: Any, y: Any) -> Pair:
    """Return NumPy's reciprocal, whose zeros have different signs from those of `1 / z`."""
    if abs(y) <= abs(x):
        ratio = y / x
        divisor = x + y * ratio
        return 1 / divisor, -ratio / divisor
    ratio = x / y
    divisor = x * ratio + y
    return ratio / divisor, -1 / divisor


def integer_power(a: Any, b: Any, exponent: Any) -> Pair:
    """Raise to an integer power by repeated squaring."""
    # Multiplying by the initial 1 turns an infinity into NaN. NumPy skips it for the powers 1 to 3.
    x, y, rest, started = 1.0, 0.0, abs(exponent), not 0 < exponent <= 3
    while rest:
        if rest & 1:
            x, y = multiply(x, y, a, b) if started else (a, b)
            started = True
        a, b = multiply(a, b, a, b)
        rest >>= 1
    return divide(1.0, 0.0, x, y) if exponent < 0 else (x, y)


def _direction(x: Any, y: Any) -> Pair:
    """Return a finite number that points the same way, as far as that is known."""
    if math.isinf(x) or math.isinf(y):
        return math.copysign(math.isinf(x), x), math.copysign(math.isinf(y), y)
    return 0.0 if x != x else x, 0.0 if y != y else y


def _multiply_infinities(a: Any, b: Any, c: Any, d: Any) -> Pair:
    """Multiply as C does, where an infinity times any number but zero is infinite."""
    x, y = multiply(a, b, c, d)
    if x != x and y != y and (math.isinf(a) or math.isinf(b) or math.isinf(c) or math.isinf(d)):
        x, y = multiply(*_direction(a, b), *_direction(c, d))
        return x * math.inf, y * math.inf
    return x, y


def power(a: Any, b: Any, c: Any, d: Any) -> Pair:
    if a == 0 and b == 0 and (c != 0 or d != 0):
        return (0.0, 0.0) if c > 0 else (math.nan, math.nan)
    if d == 0 and abs(c) <= 100 and c == math.floor(c):
        return integer_power(a, b, int(c))
    return exp(*_multiply_infinities(c, d, *log(a, b)))


def _times_exp(factor: Any, x: Any, scale: float = 1.0) -> Any:
    """Return `factor * exp(x) * scale`, which may be finite although `exp(x)` overflows."""
    quarter = math.exp(x / 4)
    return factor * quarter * scale * quarter * quarter * quarter


def exp(x: Any, y: Any) -> Pair:
    modulus = math.exp(x)
    if y == 0:
        return modulus, y
    if math.isinf(x) and not math.isfinite(y):
        return modulus, math.nan if x > 0 else 0.0
    cosine, sine = math.cos(y), math.sin(y)
    if math.isinf(modulus):
        return _times_exp(cosine, x), _times_exp(sine, x)
    return modulus * cosine, modulus * sine


def _log_of_modulus(x: Any, y: Any) -> Any:
    """Return `log(abs(z))`, accurately even where the modulus is near 1, overflows or is tiny."""
    modulus, large, small = math.hypot(x, y), max(abs(x), abs(y)), min(abs(x), abs(y))
    if 0.75 < modulus < 1.5:
        return math.log1p((large - 1) * (large + 1) + small * small) / 2
    if math.isinf(modulus):
        return math.log(math.hypot(x / 2, y / 2)) + math.log(2)
    if modulus < 2.0**-100:  # a subnormal modulus has lost digits
        return math.log(math.hypot(x * 2.0**64, y * 2.0**64)) - 64 * math.log(2)
    return math.log(modulus)


def log(x: Any, y: Any) -> Pair:
    return _log_of_modulus(x, y), math.atan2(y, x)


def log10(x: Any, y: Any) -> Pair:
    real, imag = log(x, y)
    return real / math.log(10), imag / math.log(10)


def _sign_of(x: Any) -> Any:
    """Return a number with the sign of `x`. A NaN's sign means nothing, so it is positive."""
    return 1.0 if x != x else x


def sqrt(x: Any, y: Any) -> Pair:
    if math.isinf(y) or (x == 0 and y == 0):
        return abs(y), y
    # The parts are scaled, so that the sum neither overflows nor loses a subnormal's digits.
    root = 0.25 if max(abs(x), abs(y)) > 1 else 2.0**28
    u, v = abs(x) * root * root, y * root * root
    large = math.sqrt((u + math.hypot(u, v)) / 2) / root
    small = abs(y) / (2 * large)
    if x >= 0:
        return large, math.copysign(small, y)
    return small, math.copysign(large, _sign_of(y))


def _hyperbolic_products(x: Any, a: Any, b: Any) -> Pair:
    """Return `a * sinh(x)` and `b * cosh(x)`, which may be finite although those overflow."""
    if math.isinf(even := math.cosh(x)):
        size = abs(x)
        return _times_exp(a * math.copysign(1, x), size, 0.5), _times_exp(b, size, 0.5)
    return a * math.sinh(x), b * even


def sinh(x: Any, y: Any) -> Pair:
    if y == 0:
        return math.sinh(x), y
    if not math.isfinite(y) and (x == 0 or math.isinf(x)):
        return abs(x), math.nan
    return _hyperbolic_products(x, math.cos(y), math.sin(y))


def cosh(x: Any, y: Any) -> Pair:
    if y == 0:
        return math.cosh(x), 0.0 if x != x else y * math.copysign(1, x)
    if not math.isfinite(y) and (x == 0 or math.isinf(x)):
        return (math.nan, 0.0) if x == 0 else (math.inf, math.nan)
    imag, real = _hyperbolic_products(x, math.sin(y), math.cos(y))
    return real, imag


def tanh(x: Any, y: Any) -> Pair:
    s = math.tanh(x)
    if y == 0:
        return s, y
    if math.isinf(x) and not math.isfinite(y):
        return s, 0.0
    t, secant = math.tan(y), 1 / math.cosh(x)
    divisor = 1 + s * t * (s * t)
    return s * (1 + t * t) / divisor, t / divisor * secant * secant


def _is_large(x: Any, y: Any) -> bool:
    return bool(abs(x) > _LARGE or abs(y) > _LARGE)


def asinh(x: Any, y: Any) -> Pair:
    if _is_large(x, y):
        size = _log_of_modulus(x, y) + math.log(2)
        return math.copysign(size, _sign_of(x)), math.atan2(y, abs(x))
    if (abs(x) < _SMALL and abs(y) < _SMALL) or (x != x and y == 0):
        return x, y
    (a, b), (c, d) = sqrt(1 + y, -x), sqrt(1 - y, x)
    return math.asinh(a * d - c * b), math.atan2(y, a * c - b * d)


def acosh(x: Any, y: Any) -> Pair:
    if _is_large(x, y):
        return _log_of_modulus(x, y) + math.log(2), math.atan2(y, x)
    (a, b), (c, d) = sqrt(x - 1, y), sqrt(x + 1, y)
    return math.asinh(a * c + b * d), 2 * math.atan2(b, c)


def atanh(x: Any, y: Any) -> Pair:
    if math.isinf(x) or math.isinf(y):
        return math.copysign(0, _sign_of(x)), y if y != y else math.copysign(math.pi / 2, y)
    if _is_large(x, y):  # it is 1 / z, plus or minus a quarter turn
        half = math.hypot(x / 2, y / 2)
        return x / 4 / half / half, math.copysign(math.pi / 2, y) - y / 4 / half / half
    if x == 0:
        return x, math.atan(y)
    near = 1 - abs(x)
    if near == 0 and abs(y) < _SMALL:  # its square may underflow
        real = (math.log(2) - math.log(abs(y))) / 2
    else:
        real = math.log1p(4 * abs(x) / (near * near + y * y)) / 4
    return math.copysign(real, x), math.atan2(2 * y, near * (1 + abs(x)) - y * y) / 2


def acos(x: Any, y: Any) -> Pair:
    real, imag = acosh(x, y)
    return math.pi / 2 if x == 0 else abs(imag), real if y != y else -math.copysign(real, y)


def cos(x: Any, y: Any) -> Pair:
    return cosh(-y, x)


def numpy_tanh(x: Any, y: Any) -> Pair:
    """Return NumPy's tanh. As in later editions of C, it keeps an imaginary number imaginary."""
    real, imag = tanh(x, y)
    return x if x == 0 else real, imag


def numpy_acosh(x: Any, y: Any) -> Pair:
    """Return NumPy's acosh. As in later editions of C, a zero real part decides the angle."""
    real, imag = acosh(x, y)
    return real, math.pi / 2 if x == 0 and y != y else imag


def rotated(function: Any, x: Any, y: Any) -> Pair:
    """Return `-i f(iz)`, which turns a hyperbolic function into the circular one."""
    real, imag = function(-y, x)
    return imag, -real


def rect(modulus: Any, angle: Any) -> Pair:
    if angle == 0:
        return modulus, 0.0 if modulus != modulus else angle * math.copysign(1, modulus)
    if not math.isfinite(angle) and (modulus == 0 or math.isinf(modulus)):
        return abs(modulus), 0.0 if modulus == 0 else math.nan
    return modulus * math.cos(angle), modulus * math.sin(angle)
