"""Subscripts, lengths and items of every kind of value."""

from collections.abc import Callable, Sequence
from enum import EnumType
from functools import partial
from itertools import islice
from typing import NamedTuple

import numpy as np

from tenorite.dialects import mir
from tenorite.errors import CompileError
from tenorite.frontend.core import conversions
from tenorite.frontend.core.constant_arrays import table_type
from tenorite.frontend.core.emitter import Emitter, integer_of, number_of
from tenorite.frontend.core.special_methods import find_method, refuse_hooks, user_class
from tenorite.frontend.core.values import (
    MAX_TUPLE,
    Aggregate,
    Dynamic,
    Value,
    array_type,
    as_tuple,
    constant,
    is_constant,
    items_as,
    type_error,
    type_of,
    vector_type,
    viewed,
)
from tenorite.frontend.library import copies, sequences
from tenorite.frontend.semantics import arrays, records, structs
from tenorite.frontend.semantics.comparisons import compare
from tenorite.types.aggregates import LIST, RANGE, SLICE, Field, Struct
from tenorite.types.core import BOOL, INT, AggregateType, Scalar, Static, kind_of, number_type

MOST_SELECTED = 8
"""A longer tuple of constants, under a run-time index, becomes a table."""


class Place(NamedTuple):
    """What an assignment's target names. Its indices are evaluated and checked once."""

    get: Callable[[], Value]
    set: Callable[[Value], object]
    is_plain: bool = False
    """A variable or a field, where storing what it already holds does nothing."""


def length(e: Emitter, value: Value) -> Value:
    if own := e.call_special_method("__len__", value := e.unwrap_optional(value)):
        integer_of(own, "__len__()")
        size = conversions.cast(e, own, INT)
        e.check(compare(e, ">=", size, Static(0)), ValueError, "__len__() should return >= 0")
        return size
    if (fields := records.fields_of(e, value)) is not None:
        return Static(len(fields))
    value = viewed(value)
    if array := array_type(value) or table_type(value):
        if not array.rank:
            raise CompileError("an array of rank 0 has no length", "read its element with a[()]")
        return Static(array.shape[0]) if isinstance(value, Static) else arrays.size(e, value, 0)
    if vector := vector_type(value):
        return Static(vector.width)
    if bounds := items_as(value, RANGE):
        return e.call(sequences.range_length, *bounds)
    if isinstance(value, Static) and isinstance(span := value.value, range):
        return Static(max(0, -((span.start - span.stop) // span.step)))  # len() stops at 2^63
    if isinstance(value, Static) and isinstance(value.value, str | bytes | EnumType):
        return Static(len(value.value))
    if whole := as_tuple(value):
        return Static(len(whole.items))
    raise type_error(value, "{} has no length")


def items(e: Emitter, value: Value) -> Sequence[Value] | None:
    """The parts of a value whose length is known at compile time."""
    if own := e.call_special_method("__iter__", value := e.unwrap_optional(value)):
        return items(e, own)
    if whole := as_tuple(value):
        return whole.items
    if isinstance(value, Static) and isinstance(value.value, range | str | bytes | EnumType):
        found = list(islice(value.value, MAX_TUPLE + 1))
        return [*map(Static, found)] if len(found) <= MAX_TUPLE else None
    return e.elements(value) if vector_type(value) else records.fields_of(e, value)


def element(e: Emitter, container: Value, position: Value) -> Value:
    """An array's item along its first axis, at a position that is in range."""
    array, field = records.as_field(container) or (e.materialise(container), None)
    at = [e.materialise(position).ssa]
    if field is None and arrays.type_of_array(array).rank == 1:
        return arrays.read(e, array, at)
    return _part(e, arrays.subarray(e, array, at), field)


def _part(e: Emitter, array: Dynamic, field: Field | None) -> Value:
    of = arrays.type_of_array(array)
    if field is None or (of.rank and field == Field(of.element.dtype, 0)):
        return array
    return records.get(e, array, field)


def field_place(e: Emitter, array: Dynamic, field: Field) -> Place:
    return Place(partial(_part, e, array, field), partial(_assign_field, e, array, field))


def _array_place(e: Emitter, container: Value, index: Value) -> Place | None:
    if found := records.as_field(container):
        array, field = found
        is_record = not arrays.type_of_array(array).rank and isinstance(container, Aggregate)
        if is_record and isinstance(index, Static) and type(index.value) is int:
            index = subscript(e, e.lift(field.dtype.names), index)
        if isinstance(index, Static) and isinstance(index.value, str):
            return field_place(e, array, records.member(field, index.value))
        if field.dtype.shape and (rank := arrays.type_of_array(array).rank):
            indices = arrays.spelled_out(index, rank + len(field.dtype.shape))
            index, inner = Aggregate(tuple(indices[:rank])), Aggregate(tuple(indices[rank:]))
            if arrays.names_an_element(array, index):
                return place(e, field_place(e, arrays.view(e, array, index), field).get(), inner)
            if any(each != arrays.WHOLE for each in inner.items):
                raise CompileError(
                    "the axes of a packed field can be indexed only within one record",
                    "make the dtype with align=True",
                )
        return field_place(e, arrays.view(e, array, index), field)
    if not (isinstance(container, Dynamic) and array_type(container)):
        return None
    if not arrays.names_an_element(container, index):
        view = arrays.view(e, container, index)
        return Place(lambda: view, partial(_assign_all, e, view))
    positions = arrays.locate(e, container, index)
    return Place(
        partial(arrays.read, e, container, positions),
        lambda value: arrays.write(e, container, positions, one_element(value)),
    )


def place(e: Emitter, container: Value, index: Value) -> Place:
    if found := _array_place(e, container := e.decay(container), index):
        return found
    if setter := find_method(user_class(container), "__setitem__", e.guards):
        return Place(
            partial(subscript, e, container, index), partial(e.call, setter, container, index)
        )
    error = type_error(container, "the items of {} cannot be assigned")
    error.hint = error.hint or "for values that change, make an array with tn.local"
    raise error


def _assign_field(e: Emitter, array: Dynamic, field: Field, value: Value) -> None:
    value = e.decay(value)
    if arrays.type_of_array(array).rank or field.dtype.shape:
        return _assign_all(e, _part(e, array, field), value)
    if not (names := field.dtype.names):
        return records.put(e, array, field, value)
    if isinstance(value, Aggregate) and isinstance(value.kind, Struct):
        value = Aggregate(tuple(structs.field(e, value, name) for name in value.kind.fields))
    given = [value] * len(names) if number_type(type_of(value)) else items(e, value)
    if given is None or len(given) != len(names):
        raise CompileError(
            f"a record of {len(names)} fields cannot take {type_of(value)}",
            "give it a record or a tuple, with a value for each field in order",
        )
    for name, each in zip(names, given, strict=True):
        target = records.member(field, name)
        if target.dtype.shape and items_as(value, Field):  # two records are one, or lie apart
            e.call(copies.copy_apart, records.get(e, array, target), each)
        else:
            _assign_field(e, array, target, each)


def _assign_all(e: Emitter, view: Value, value: Value) -> None:
    """Give a value to every element of a view."""
    array, field = records.as_field(view) or (view, None)
    rank = arrays.type_of_array(array).rank + len(field.dtype.shape if field else ())
    value = e.decay(value)
    source = array_type(viewed(value))
    if source and source.rank and rank:
        e.call(copies.copy, view, value)
    elif not rank:
        place(e, view, Aggregate(())).set(one_element(value) if source and source.rank else value)
    elif _depth(e, value, tuples_are_items=bool(field and field.dtype.names)) >= rank:
        parts = items(e, value) or ()
        if len(parts) == 1:
            return _assign_all(e, view, parts[0])
        size, message = length(e, view), f"{len(parts)} items cannot be assigned to {{}}"
        e.check(compare(e, "==", size, Static(len(parts))), ValueError, message, size)
        for at, part in enumerate(parts):
            place(e, view, Static(at)).set(part)
    else:
        if isinstance(element := arrays.type_of_array(array).element, Scalar):
            value = e.hooks.stored(e, value, element) or value
        e.call(copies.fill, view, value)


def _depth(e: Emitter, value: Value, tuples_are_items: bool) -> int:
    """How many axes a value has, as an array. For a structured one, a tuple is a record."""
    if table := table_type(value):
        return table.rank
    if array_type(value):
        raise CompileError(
            "a tuple of arrays cannot be assigned to a view", "assign each array to its own row"
        )
    if (parts := items(e, value)) is None or (tuples_are_items and kind_of(value) is not LIST):
        return 0
    if isinstance(value, Static) and not isinstance(value.value, range):
        return 0
    if len(depths := {_depth(e, each, tuples_are_items) for each in parts}) > 1:
        raise CompileError("these items differ in depth, so they form no array", "nest them alike")
    return 1 + max(depths, default=0)


def one_element(value: Value) -> Value:
    if vector_type(value):
        raise CompileError(
            "a vector does not fit one element", "use tn.store(array, index, vector)"
        )
    number_of(value, "an array element")
    return value


def subscript(e: Emitter, container: Value, index: Value) -> Value:
    if own := e.call_special_method(
        "__getitem__", container := e.unwrap_optional(container), index
    ):
        return own
    if found := _array_place(e, container := e.decay(container), index):
        return found.get()
    if items_as(index := e.decay(index), SLICE):
        return _sliced(e, container, constant(index, f"a slice of a {type_of(container)}"))
    if (vector := vector_type(container)) and isinstance(index, Static):
        if integer_of(index, "an index") and -vector.width <= index.value < vector.width:
            lane = int(index.value) % vector.width
            return e.op(mir.ExtractOp, vector.element, container, position=lane)
    if (parts := _by_position(e, container)) is None:
        raise type_error(container, "{} cannot be indexed")
    integer_of(index, "an index")
    count = len(parts)
    if isinstance(index, Static) or not parts:
        if not isinstance(index, Static) or not -count <= index.value < count:
            raise CompileError(f"this index is out of range for {count} items")
        return parts[int(index.value)]
    index = e.cast(index, INT) if integer_of(index, "an index") is BOOL else index
    position, inside = arrays.position(e, index, Static(count), None)
    e.check(inside, IndexError, f"index {{}} is out of range for {count} items", index)
    return e.make_dynamic(_chosen(e, parts, position))


def _by_position(e: Emitter, container: Value) -> Sequence[Value] | None:
    """An own `__iter__` has no say in what an index means."""
    if isinstance(container, Static) and isinstance(container.value, str | bytes):
        refuse_hooks(type(container.value), ("__getitem__", "__iter__"), e.guards)
    whole = as_tuple(container)
    return whole.items if whole else None if user_class(container) else items(e, container)


def _sliced(e: Emitter, container: Value, span: slice) -> Value:
    if (parts := _by_position(e, container)) is None:
        raise type_error(container, "{} cannot be sliced")
    try:
        if isinstance(container, Static) and isinstance(container.value, range | str | bytes):
            return Static(container.value[span])
        chosen = tuple(parts[span])
    except (TypeError, ValueError) as error:
        raise CompileError(str(error)) from None
    if vector_type(container):
        return e.vector(chosen)
    return Aggregate(chosen, LIST if kind_of(container) is LIST else None)


def _chosen(e: Emitter, parts: Sequence[Value], position: Value) -> Value:
    # Each in the common type first, so that constants adapt to it and not to one another.
    common = e.join([type_of(part) for part in parts])
    if len(parts) > MOST_SELECTED and all(map(is_constant, parts)):
        tuples = [
            each for each in parts if isinstance(each, Aggregate) and each.kind == kind_of(common)
        ]
        if isinstance(common, AggregateType) and len(tuples) == len(parts):
            columns = zip(*(each.items for each in tuples), strict=True)
            return Aggregate(tuple(_chosen(e, each, position) for each in columns), common.kind)
        if isinstance(common, Scalar):
            hosts = [constant(e.implicit_cast(each, common.sized), "") for each in parts]
            table = e.materialise(Static(np.array(hosts, common.dtype)))
            return e.cast(arrays.read(e, table, [e.materialise(position).ssa]), common)
    chosen, *others = (e.coerce(part, common) for part in parts)
    for at, part in enumerate(others if not isinstance(common, Static) else (), 1):
        chosen = e.select(compare(e, "==", position, Static(at)), part, chosen)
    return chosen
