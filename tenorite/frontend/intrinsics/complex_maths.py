"""`complex`, and `cmath`."""

import cmath
import math
from functools import partial

import numpy as np

from tenorite.frontend.core.emitter import Emitter
from tenorite.frontend.core.values import Aggregate, Value
from tenorite.frontend.intrinsics.registry import Handlers
from tenorite.frontend.library import complex_math
from tenorite.frontend.semantics import complexes
from tenorite.frontend.semantics.operators import all_of, any_of, binary, unary
from tenorite.types.aggregates import COMPLEX, Partial
from tenorite.types.core import Scalar, Static

handles = Handlers()

_ZERO = Static(0.0)


def _rotated(hyperbolic: object) -> Value:
    return Aggregate((Static(complex_math.rotated), Static(hyperbolic)), Partial())


_CMATH: dict[str, object] = {
    **{
        name: getattr(complex_math, name)
        for name in "exp log log10 sqrt sinh cosh tanh asinh acosh atanh cos acos".split()
    },
    **{
        name: _rotated(getattr(complex_math, f"{name}h")) for name in ("sin", "tan", "asin", "atan")
    },
}
FUNCTIONS: dict[str, object] = {
    **_CMATH,
    "acosh": complex_math.numpy_acosh,
    "tanh": complex_math.numpy_tanh,
    "tan": _rotated(complex_math.numpy_tanh),
    "reciprocal": complex_math.reciprocal,
}
"""NumPy's ufuncs of one complex number, by name."""


def construct(part: Scalar, e: Emitter, /, real: Value = _ZERO, imag: Value | None = None) -> Value:
    first = e.call_special_method("__complex__", real := e.decay(real)) or real
    if imag is None:
        return complexes.make(e, part, complexes.parts(first))
    (a, b), (c, d) = (
        complexes.make(e, part, complexes.parts(each)).items for each in (first, e.decay(imag))
    )
    # Adding a real argument's zero would lose the sign of the other's.
    x = binary(e, "-", a, d) if complexes.is_complex(imag) else a
    return Aggregate((x, binary(e, "+", b, c) if complexes.is_complex(first) else c), COMPLEX)


def apply(name: str, e: Emitter, z: Value, /) -> Value:
    return complexes.apply(e, FUNCTIONS[name], f"{name}()", z)


def _apply_cmath(name: str, e: Emitter, z: Value, /) -> Value:
    return complexes.apply(e, _CMATH[name], f"{name}()", z)


for _name in _CMATH:
    handles(getattr(cmath, _name))(partial(_apply_cmath, _name))


@handles(cmath.log)
def _log(e: Emitter, z: Value, base: Value | None = None, /) -> Value:
    natural = apply("log", e, z)
    return natural if base is None else binary(e, "/", natural, apply("log", e, base))


@handles(cmath.phase, np.angle)
def _phase(e: Emitter, z: Value, /) -> Value:
    return e.call(math.atan2, *complexes.spread(e, "phase()", z)[1][::-1])


@handles(cmath.polar)
def _polar(e: Emitter, z: Value, /) -> Value:
    return Aggregate((e.call(math.hypot, *complexes.parts(z)), _phase(e, z)))


@handles(cmath.rect)
def _rect(e: Emitter, size: Value, angle: Value, /) -> Value:
    return complexes.apply(e, complex_math.rect, "rect()", Aggregate((size, angle), COMPLEX))


def classify(name: str, e: Emitter, z: Value, /) -> Value:
    combine = all_of if name == "isfinite" else any_of
    return combine(e, [e.call(getattr(math, name), each) for each in complexes.parts(z)])


for _name in ("isnan", "isinf", "isfinite"):
    handles(getattr(cmath, _name))(partial(classify, _name))


@handles(np.conjugate)
def _conjugate(e: Emitter, z: Value, /) -> Value:
    real, imag = complexes.parts(z)
    return (
        Aggregate((real, unary(e, "-", imag)), COMPLEX)
        if complexes.is_complex(z)
        else unary(e, "+", z)
    )


def _part(name: str, e: Emitter, z: Value, /) -> Value:
    return e.call(getattr, z, Static(name))


handles(np.real)(partial(_part, "real"))
handles(np.imag)(partial(_part, "imag"))
