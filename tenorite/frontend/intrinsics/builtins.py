"""Python's built-in functions, and those of `operator`, `functools` and `dataclasses`."""

import copy
import dataclasses
import functools
import math
import operator
import typing
from collections.abc import Callable
from functools import partial

import numpy as np

from tenorite.dialects import mir
from tenorite.errors import CompileError
from tenorite.frontend.core import conversions, folding
from tenorite.frontend.core.emitter import Emitter, integer_of, number_of
from tenorite.frontend.core.special_methods import user_class
from tenorite.frontend.core.values import (
    NONE,
    UNSET,
    Aggregate,
    Value,
    array_type,
    constant,
    is_constant,
    items_as,
    lift,
    tuple_of,
    type_of,
    vector_type,
)
from tenorite.frontend.intrinsics.registry import Handlers
from tenorite.frontend.library import numbers, sequences
from tenorite.frontend.semantics import attributes, classes, complexes, indexing, iteration, structs
from tenorite.frontend.semantics.comparisons import PREDICATES, compare, compare_items, extreme
from tenorite.frontend.semantics.operators import METHODS, binary, negate, unary
from tenorite.frontend.syntax.purity import run_guarded
from tenorite.lang import control
from tenorite.types.aggregates import (
    COMPLEX,
    LIST,
    OPTIONAL,
    RANGE,
    SLICE,
    Closure,
    Partial,
    Struct,
)
from tenorite.types.core import INT, Record, Scalar, Static, exact, kind_of, number_type

handles = Handlers(plain=False)


def conversion(e: Emitter, value: Value, to: Scalar) -> Value:
    if to.kind == "b" and not vector_type(value):
        return e.truth(value)
    is_subclass = isinstance(value, Static) and isinstance(value.value, int | float)
    if isinstance(value, Static) and (
        isinstance(value.value, str) or (is_subclass and not number_type(value))
    ):
        value = on_host(float if to.is_float else int, e, value)
    own = e.call_special_method(
        "__float__" if to.is_float else "__int__", value := e.unwrap_optional(value)
    )
    return conversions.cast(e, own or value, to)


def on_host(function: Callable[..., object], e: Emitter, /, *args: Value, **kwargs: Value) -> Value:
    what = f"an argument of {function.__name__}()"
    hosts = [constant(each, what) for each in args]
    named = {name: constant(each, what) for name, each in kwargs.items()}
    try:
        call = f"{function.__name__}({named or ''})"
        return lift(run_guarded(e.guards, call, lambda *args: function(*args, **named), *hosts))
    except (TypeError, ValueError, SyntaxError) as error:
        raise CompileError(f"{function.__name__}() failed: {error}") from None


for _function in (np.dtype, np.finfo, np.iinfo, np.issubdtype, issubclass, ord):
    handles(_function)(partial(on_host, _function))


@handles(range)
def _range(e: Emitter, first: Value, /, *rest: Value) -> Value:
    if len(rest) > 2 or all(map(is_constant, (first, *rest))):
        return on_host(range, e, first, *rest)
    (counter,) = iteration.over_range(e, first, *rest).counters
    return Aggregate(tuple(filter(None, counter)), RANGE)


@handles(slice)
def _slice(e: Emitter, first: Value, stop: Value | None = None, step: Value = NONE, /) -> Value:
    return Aggregate((NONE, first, step) if stop is None else (first, stop, step), SLICE)


handles(len)(indexing.length)
handles(structs.initialise)(structs.initialise)
handles(dataclasses.replace)(structs.replaced)
handles(sequences.compare_items)(compare_items)
handles(sequences.present)(Emitter.unwrap_optional)


@handles(abs, operator.abs)
def absolute(e: Emitter, value: Value, /) -> Value:
    def one(number: Value) -> Value:
        of = e.rules.unary("+", number_of(number, "abs()"))
        number = e.cast(number, of)
        if isinstance(number, Static):
            return Static(folding.convert(abs(exact(number.value)), of))
        if of.kind == "u":  # an `int` may have gone below zero, which a comparison finds out
            return extreme(e, ">", number, Static(0))
        return e.arithmetic(mir.MathOp, of, number, function="abs")

    if complexes.is_complex(value := e.unwrap_optional(value)):
        return e.call(math.hypot, *complexes.parts(value))
    return e.call_special_method("__abs__", value) or e.map_elements(one, value)


@handles(pow)
def _pow(e: Emitter, base: Value, exp: Value, mod: Value = NONE) -> Value:
    if mod == NONE:
        return binary(e, "**", base, exp)
    for each in (base, exp, mod):
        integer_of(each, "pow() with a modulus")
    if all(map(is_constant, (base, exp, mod))):
        return on_host(pow, e, *(e.cast(each, INT) for each in (base, exp, mod)))
    of = e.rules.binary("%", number_of(base, "pow()"), number_of(mod, "pow()"))
    return e.cast(e.call(numbers.modular_power, base, exp, mod), of)


@handles(divmod)
def _divmod(e: Emitter, a: Value, b: Value, /) -> Value:
    return Aggregate((binary(e, "//", a, b), binary(e, "%", a, b)))


@handles(isinstance)
def _isinstance(e: Emitter, value: Value, cls: Value, /) -> Value:
    return classes.is_instance(e, value, constant(cls, "the class"))


@handles(type)
def _type(e: Emitter, value: Value, /) -> Value:
    return Static(classes.python_class(value))


@handles(getattr)
def _getattr(e: Emitter, value: Value, name: Value, default: Value | None = None, /) -> Value:
    text = str(constant(name, "the attribute's name"))
    if default is not None and _class_has(value, text) is False:
        return default
    try:
        return attributes.get(e, value, text)
    except CompileError as error:
        # An error with a place is from within a property.
        if error.python_error is not AttributeError or default is None or error.location:
            raise
        if _class_has(value, text) or (isinstance(value, Aggregate) and not user_class(value)):
            raise CompileError(
                f"the attribute '{text}' of {type_of(value)} cannot be read in a kernel", error.hint
            ) from None
        return default


@handles(hasattr)
def _hasattr(e: Emitter, value: Value, name: Value, /) -> Value:
    if items_as(value, OPTIONAL):
        raise CompileError(
            "what an optional has is known only at run time", "test it with `is None`"
        )
    known = _class_has(value, str(constant(name, "the attribute's name")))
    return Static(_getattr(e, value, name, UNSET) is not UNSET if known is None else known)


def _class_has(value: Value, name: str) -> bool | None:
    """Whether Python's own value has an attribute. None if its class alone does not tell."""
    if isinstance(value, Static):
        return hasattr(value.value, name) if isinstance(value.value, np.ndarray) else None
    if own := user_class(value):
        return any(callable(vars(cls).get(name)) for cls in own.__mro__) or None
    if vector_type(value):
        return name in _VECTOR_METHODS or None
    if isinstance(value, Aggregate) and value.kind not in (None, LIST, COMPLEX, SLICE, RANGE):
        is_function = isinstance(value.kind, Closure | Partial)
        return (is_function and name == "__call__") or None
    has_fields = (array := array_type(value)) and isinstance(array.element, Record)
    found = any(name in vars(cls) for cls in classes.python_class(value).__mro__)
    return None if has_fields and not found else found


_VECTOR_METHODS = {
    *("__len__", "__iter__", "__getitem__", "__neg__", "__pos__", "__abs__", "__invert__"),
    *(f"__{side}{name}__" for name in METHODS.values() for side in ("", "r")),
    *dir(object),
}


@handles(object.__setattr__)
def _setattr(e: Emitter, instance: Value, name: Value, value: Value, /) -> Value:
    field = constant(name, "the attribute's name")
    kind = kind_of(instance)
    if not (
        isinstance(instance, Aggregate)
        and isinstance(kind, Struct)
        and not kind.is_tuple
        and field in kind.fields
    ):
        raise CompileError(
            f"{type_of(instance)} has no field '{field}' to assign",
            "declare it as a field of a dataclass",
        )
    structs.force_field(e, instance, field, value)
    return NONE


@handles(copy.copy)
def _copy(e: Emitter, value: Value, /) -> Value:
    return structs.copy_of(e, e.unwrap_optional(value), deep=False)


@handles(copy.deepcopy)
def _deep_copy(e: Emitter, value: Value, /) -> Value:
    return structs.copy_of(e, value, deep=True)


@handles(functools.wraps)
def _wraps(e: Emitter, wrapped: Value, /) -> Value:
    return Static(sequences.unchanged)


@handles(functools.partial)
def _partial(e: Emitter, function: Value, /, *args: Value, **kwargs: Value) -> Value:
    return tuple_of((function, *args, *kwargs.values()), Partial(tuple(kwargs)))


@handles(typing.cast)
def _cast(e: Emitter, of: Value, value: Value, /) -> Value:
    return value


@handles(control.static_assert)
def _static_assert(e: Emitter, condition: Value, message: Value) -> Value:
    if not constant(e.truth(condition), "the condition of static_assert()"):
        reason = constant(message, "the message")
        raise CompileError(f"static assertion failed{': ' * bool(reason)}{reason}")
    return NONE


def _operator(apply: Callable[..., Value], symbol: str, e: Emitter, a: Value, b: Value, /) -> Value:
    return apply(e, symbol, a, b)


def _prefix(symbol: str, e: Emitter, a: Value, /) -> Value:
    return unary(e, symbol, a)


for _symbol, _name in METHODS.items():
    handles(getattr(operator, f"__{_name}__"))(partial(_operator, binary, _symbol))
for _symbol, _name in {**PREDICATES, "is": "is_", "is not": "is_not"}.items():
    handles(getattr(operator, _name))(partial(_operator, compare, _symbol))
for _symbol, _name in {"+": "pos", "-": "neg", "~": "invert"}.items():
    handles(getattr(operator, _name))(partial(_prefix, _symbol))
handles(operator.not_)(negate)
handles(operator.truth)(Emitter.truth)
handles(operator.getitem)(indexing.subscript)
