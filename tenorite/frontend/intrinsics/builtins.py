"""Python's built-in functions."""

from collections.abc import Callable, Sequence
from functools import partial, reduce

import numpy as np

from tenorite.dialects import mir
from tenorite.errors import CompileError
from tenorite.frontend import folding, indexing
from tenorite.frontend.emitter import Emitter, number_of
from tenorite.frontend.intrinsics.registry import Handlers
from tenorite.frontend.operators import all_of, any_of, binary, extreme
from tenorite.frontend.values import (
    Tuple,
    Value,
    constant,
    is_constant,
    lift,
    unsuited,
    vector_type,
)
from tenorite.lang.types import Scalar, Static, exact

handles = Handlers()

_ZERO = Static(0)


def conversion(e: Emitter, value: Value, to: Scalar) -> Value:
    if to.kind == "b" and not vector_type(value):
        return e.truth(value)
    if isinstance(value, Static) and isinstance(value.value, str):
        return e.convert(_on_host(float if to.is_float else int, e, value), to)
    return e.convert(value, to)


def _on_host(function: Callable[..., object], e: Emitter, /, *args: Value) -> Value:
    hosts = [constant(each, f"an argument of {function.__name__}()") for each in args]
    try:
        return lift(function(*hosts))
    except (TypeError, ValueError, SyntaxError) as error:
        raise CompileError(f"{function.__name__}() failed: {error}") from None


for _function in (np.dtype, np.finfo, np.iinfo):
    handles(_function)(partial(_on_host, _function))


@handles(range)
def _range(e: Emitter, /, *bounds: Value) -> Value:
    if not all(map(is_constant, bounds)):
        raise CompileError(
            "a range with run-time bounds can stand only in the header of a for loop"
        )
    return _on_host(range, e, *bounds)


def _items(e: Emitter, value: Value, user: str) -> Sequence[Value]:
    if (found := indexing.items(e, value)) is None:
        error = unsuited(value, f"{user} takes a tuple or a vector, not {{}}")
        error.hint = error.hint or "write a for loop"
        raise error
    return found


handles(len)(indexing.length)


@handles(tuple)
def _tuple(e: Emitter, value: Value, /) -> Value:
    return Tuple(tuple(_items(e, value, "tuple()")))


@handles(abs)
def absolute(e: Emitter, value: Value, /) -> Value:
    def one(number: Value) -> Value:
        of = e.rules.unary("+", number_of(number, "abs()"))
        number = e.convert(number, of)
        if isinstance(number, Static):
            return Static(folding.convert(abs(exact(number.value)), of))
        return number if of.kind == "u" else e.op(mir.MathOp, of, number, function="abs")

    return e.by_element(one, value)


def _extreme(symbol: str, e: Emitter, first: Value, /, *rest: Value) -> Value:
    name = "min()" if symbol == "<" else "max()"
    if not (values := (first, *rest) if rest else _items(e, first, name)):
        raise CompileError(f"{name} needs at least one value")
    return reduce(partial(extreme, e, symbol), values)


handles(min)(partial(_extreme, "<"))
handles(max)(partial(_extreme, ">"))


@handles(sum)
def _sum(e: Emitter, values: Value, /, start: Value = _ZERO) -> Value:
    return reduce(partial(binary, e, "+"), _items(e, values, "sum()"), start)


@handles(any)
def _any(e: Emitter, values: Value, /) -> Value:
    return any_of(e, _items(e, values, "any()"))


@handles(all)
def _all(e: Emitter, values: Value, /) -> Value:
    return all_of(e, _items(e, values, "all()"))


@handles(pow)
def _pow(e: Emitter, base: Value, exp: Value) -> Value:
    return binary(e, "**", base, exp)


@handles(divmod)
def _divmod(e: Emitter, a: Value, b: Value, /) -> Value:
    return Tuple((binary(e, "//", a, b), binary(e, "%", a, b)))
