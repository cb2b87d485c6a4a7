"""NumPy's functions, on scalars."""

from collections.abc import Callable
from functools import partial

import numpy as np

from tenorite.errors import CompileError
from tenorite.frontend.emitter import Emitter, number_of
from tenorite.frontend.intrinsics.builtins import absolute
from tenorite.frontend.intrinsics.maths import HOST, apply
from tenorite.frontend.intrinsics.registry import Handlers
from tenorite.frontend.operators import binary, compare, extreme
from tenorite.frontend.rules import scalar
from tenorite.frontend.values import Value
from tenorite.lang.types import F32, F64

handles = Handlers()


def _ufunc(name: str, e: Emitter, /, *args: Value) -> Value:
    """NumPy's result is sized, even for Python's numbers."""

    def one(*operands: Value) -> Value:
        types = [number_of(each, f"{name}()") for each in operands]
        of = e.rules.promote(types[0], types[-1])
        return _UFUNCS[name](e, *(e.adapt(each, of.sized) for each in operands))

    if len(args) != (count := getattr(np, name).nin):
        raise CompileError(f"{name}() takes {count} argument{'s' * (count > 1)}, not {len(args)}")
    return e.by_element(one, *args)


def _is_float(value: Value) -> bool:
    return scalar(number_of(value, "this function")).is_float


def _float_ufunc(name: str, e: Emitter, /, *args: Value) -> Value:
    if _is_float(args[0]):
        return apply(name, e, *args)
    if name in ("floor", "ceil", "trunc"):
        return args[0]
    of = F32 if scalar(number_of(args[0], name)).bits <= 16 else F64
    return apply(name, e, *(e.convert(each, of) for each in args))


def _propagating(symbol: str, e: Emitter, a: Value, b: Value) -> Value:
    """NaN if either is."""
    best = extreme(e, symbol, a, b)
    return e.select(compare(e, "!=", b, b), b, best) if _is_float(b) else best


def _skipping(symbol: str, e: Emitter, a: Value, b: Value) -> Value:
    """NaN only if both are."""
    if _is_float(a):
        return apply("fmin" if symbol == "<" else "fmax", e, a, b)
    return extreme(e, symbol, a, b)


_UFUNCS: dict[str, Callable[..., Value]] = {
    **{
        name: partial(_float_ufunc, name)
        for name in HOST
        # np.fmod and np.remainder are other functions than math's.
        if hasattr(np, name) and name not in ("abs", "fmod", "remainder")
    },
    "fabs": partial(_float_ufunc, "abs"),
    "abs": absolute,
    "pow": lambda e, a, b: binary(e, "**", a, b),
    "minimum": partial(_propagating, "<"),
    "maximum": partial(_propagating, ">"),
    "fmin": partial(_skipping, "<"),
    "fmax": partial(_skipping, ">"),
}
for _name in _UFUNCS:
    handles(getattr(np, _name))(partial(_ufunc, _name))
