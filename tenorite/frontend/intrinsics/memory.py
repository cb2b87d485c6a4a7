"""Shared and local arrays, vector accesses and atomics."""

from dataclasses import replace
from functools import partial

import numpy as np

from tenorite import abi
from tenorite.dialects import mir
from tenorite.errors import CompileError
from tenorite.frontend.core import conversions
from tenorite.frontend.core.emitter import Emitter
from tenorite.frontend.core.values import (
    NONE,
    Aggregate,
    Dynamic,
    Value,
    array_type,
    constant,
    items_as,
    type_error,
    type_of,
    vector_type,
    viewed,
)
from tenorite.frontend.intrinsics.registry import Handlers
from tenorite.frontend.library import copies
from tenorite.frontend.semantics import arrays, indexing
from tenorite.frontend.semantics.operators import binary
from tenorite.ir.function_ops import segments
from tenorite.lang import arrays as declared
from tenorite.lang import atomic
from tenorite.lang.vector import MAX_WIDTH, Vector
from tenorite.types.aggregates import Field
from tenorite.types.core import (
    INT,
    SUPPORTED,
    ArrayType,
    Element,
    Scalar,
    Space,
    Static,
    element_named_by,
    scalar_named_by,
    scalar_of,
)

handles = Handlers()

_MAX_BYTES = {"local": abi.MAX_LOCAL, "shared": 2**30}
"""CUDA's limit for a thread; for a block, the device's own limit is checked at launch."""


def element_type(dtype: Value) -> Element:
    spelling = constant(dtype, "the dtype")
    if (found := element_named_by(spelling)) is None:
        name = getattr(spelling, "__name__", repr(spelling))
        raise CompileError(f"{name} is not a supported number type", f"use one of {SUPPORTED}")
    return found


def number_named_by(dtype: Value) -> Scalar:
    if (found := scalar_named_by(constant(dtype, "the type"))) is None:
        raise CompileError(f"this needs a real number type, not {element_type(dtype)}")
    return found


def _count(value: object, what: str, least: int) -> int:
    of = scalar_of(value)
    if not (of and of.is_integer and (count := int(value)) >= least):  # type: ignore[call-overload]
        raise CompileError(f"{what} must be an integer of at least {least}, not {value!r}")
    return int(count)


def _allocate(space: Space, e: Emitter, shape: Value, dtype: Value) -> Value:
    given = constant(shape, f"the shape of a {space} array")
    sizes = tuple(
        _count(each, "a size", 0)
        for each in (given if isinstance(given, tuple | list) else (given,))
    )
    of = ArrayType(element_type(dtype), sizes, "contiguous", space)
    if max((of.nbytes, *sizes)) > _MAX_BYTES[space]:
        raise CompileError(
            f"this {space} array takes {of.nbytes} bytes, but the limit is {_MAX_BYTES[space]}",
            "pass a scratch array as an argument",
        )
    return e.op(mir.AllocOp, of, label="")


handles(declared.shared)(partial(_allocate, "shared"))
handles(declared.local)(partial(_allocate, "local"))


@handles(declared.dynamic_shared)
def _dynamic_shared(e: Emitter, dtype: Value) -> Value:
    return e.op(
        mir.DynamicSharedOp,
        ArrayType(element_type(dtype), (None,), "contiguous", "shared"),
        label="",
    )


handles(np.reshape)(arrays.reshape)


def _array(value: Value, user: str, least_rank: int = 0) -> tuple[Dynamic, ArrayType]:
    of = array_type(value)
    if items_as(value, Field):
        raise CompileError(
            f"{user} needs an aligned array of real numbers, not {type_of(value)}",
            "make the dtype with align=True",
        )
    if of is None or of.rank < least_rank or not isinstance(value, Dynamic):
        raise type_error(value, f"{user} needs an array{' with an axis' * least_rank}, not {{}}")
    return value, of


@handles(declared.load)
def _load(e: Emitter, array: Value, index: Value, width: Value) -> Value:
    source, _ = _array(array, "load()", least_rank=1)
    if (count := _count(constant(width, "the width"), "the width", 1)) > MAX_WIDTH:
        raise CompileError(f"a vector has 1 to {MAX_WIDTH} elements, not {count}")
    return arrays.read(e, source, arrays.locate(e, source, index, count), count)


@handles(declared.store)
def _store(e: Emitter, array: Value, index: Value, vector: Value) -> Value:
    target, _ = _array(array, "store()", least_rank=1)
    if (of := vector_type(vector)) is None:
        error = type_error(vector, "store() needs a vector, not {}")
        error.hint = "make one with tn.Vector(a, b, ...), or assign to array[index]"
        raise error
    arrays.write(e, target, arrays.locate(e, target, index, of.width), vector)
    return NONE


@handles(Vector)
def _vector(e: Emitter, /, *elements: Value) -> Value:
    return e.vector(elements)


def _atomic_operand(e: Emitter, action: str, value: Value, to: Scalar) -> Value:
    """An `int` or a float must fit, except that an unsigned element can go down by it."""
    of = conversions.element_type(value := e.decay(indexing.one_element(value)))
    if of is INT and to.kind == "u" and action in ("add", "sub", "and", "or", "xor"):
        if e.checks_overflow and to.bits < 64:
            limit = to.limits[1]
            conversions.check_range(e, value, -limit - 1, limit, f"{{}} is out of bounds for {to}")
        return e.cast(value, to)
    wraps = not e.checks_overflow or (of and of.is_integer and not of.weak)
    return e.cast(value, to) if wraps else conversions.for_store(e, value, to)


def _atomic(action: str, e: Emitter, array: Value, index: Value, *rest: Value) -> Value:
    target, of = _array(array, f"atomic.{action}()")
    order, scope = constant(rest[-2], "the order"), constant(rest[-1], "the scope")
    if objection := mir.atomic_objection(action, of, order, scope):
        raise CompileError(objection)
    positions, element = arrays.locate(e, target, index), arrays.numbers_of(target)
    values = [e.materialise(_atomic_operand(e, action, each, element)).ssa for each in rest[:-2]]
    op = e.emit(
        mir.AtomicOp,
        (target.ssa, *positions, *values),
        [mir.encode(element)] * (action != "store"),
        action=action,
        order=order,
        scope=scope,
        operandSegmentSizes=segments(1, len(positions), len(values)),
    )
    return Dynamic(op.results[0], element) if op.results else NONE


for _action in mir.ATOMICS:
    _function = getattr(atomic, f"{_action}_" if _action in ("and", "or") else _action)
    handles(_function)(partial(_atomic, _action))


@handles(copies.placement)
def _placement(e: Emitter, view: Value, other: Value) -> Value:
    array, beside = (viewed(each) for each in (view, other))
    of, spaces = (
        arrays.type_of_array(array),
        {arrays.type_of_array(each).space for each in (array, beside)},
    )
    if len(spaces - {"generic"}) > 1:
        return NONE
    if "generic" in spaces:
        array = e.coerce(array, replace(of, space="generic"))
    origin: list[Value] = [Static(0)] * of.rank
    first, spans = e.op(mir.AddressOp, INT, array, *origin), []
    for axis in range(of.rank):
        last = binary(e, "-", arrays.size(e, array, axis), Static(1))
        corner = e.op(mir.AddressOp, INT, array, *origin[:axis], last, *origin[axis + 1 :])
        spans.append(e.op(mir.SubOp, INT, corner, first))
    return Aggregate((first, Aggregate(tuple(spans)), Static(of.element.size)))
