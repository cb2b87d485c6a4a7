"""Subscripts, `len` and the items of every kind of value, and assignment through a subscript."""

from collections.abc import Callable, Sequence
from enum import EnumType
from functools import partial, reduce
from itertools import islice
from typing import NamedTuple

import numpy as np

from tenorite.dialects import mir
from tenorite.errors import CompileError
from tenorite.frontend.core import conversions
from tenorite.frontend.core.constant_arrays import table_type
from tenorite.frontend.core.emitter import Emitter
from tenorite.frontend.core.operands import (
    ZERO,
    host_of,
    is_small_int,
    number_type_of,
    operand_error,
    require_integer,
    require_integers,
    require_number,
)
from tenorite.frontend.core.special_methods import (
    find_method,
    plain_class,
    reject_overrides,
    user_class,
)
from tenorite.frontend.core.values import (
    MAX_TUPLE,
    NONE,
    Aggregate,
    Dynamic,
    Value,
    array_type,
    as_tuple,
    is_constant,
    items_if_kind,
    require_constant,
    type_error,
    type_of,
    underlying_array,
    vector_type,
)
from tenorite.frontend.library import copies, sequences
from tenorite.frontend.semantics import array_lists, arrays, flat, records, structs
from tenorite.frontend.semantics.comparisons import compare
from tenorite.types.aggregates import COMPLEX, LIST, RANGE, SLICE, Field, Struct
from tenorite.types.core import BOOL, INT, AggregateType, Scalar, Static, kind_of

_MAX_SELECTS = 8
"""A run-time index into a longer tuple of constants reads a table, not a chain of selects."""


class Place(NamedTuple):
    """The target of an assignment, whose indices have been evaluated and checked once.

    It is an lvalue, or a place in Rust's MIR. `a[i] += 1` reads and writes the same one.
    """

    get: Callable[[], Value]
    set: Callable[[Value], object]
    is_variable_or_field: bool = False
    """Whether it is a variable or a field, where storing what it already holds does nothing."""


def length(e: Emitter, value: Value) -> Value:
    """Compile `len(value)`."""
    if result := e.call_special_method("__len__", value := e.unwrap_optional(value)):
        require_integer(result, "__len__()")
        size = conversions.cast(e, result, INT)
        e.check(compare(e, ">=", size, ZERO), ValueError, "__len__() should return >= 0")
        return size
    if e.tiles and (result := e.tiles.length(e, value)):
        return result
    if array_lists.is_list(value):
        return array_lists.length(e, value)
    if (fields := records.fields_of(e, value)) is not None:
        return Static(len(fields))
    if flattened := items_if_kind(value, flat.FLAT):
        return e.materialise(flat.size_of(e, flattened[0]))
    value = underlying_array(value)
    if array := array_type(value) or table_type(value):
        if not array.rank:
            raise CompileError("an array of rank 0 has no length", "read its element with a[()]")
        is_fixed = isinstance(value, Static) and array.shape[0] is not None
        return Static(array.shape[0]) if is_fixed else arrays.size(e, e.decay(value), 0)
    if vector := vector_type(value):
        return Static(vector.width)
    if bounds := items_if_kind(value, RANGE):
        return e.call(sequences.range_length, *bounds)
    if isinstance(host := host_of(value), range):
        return Static(max(0, -((host.start - host.stop) // host.step)))  # len() stops at 2^63
    if isinstance(host, str | bytes | EnumType):
        return Static(len(host))
    if sequence := as_tuple(value):
        return Static(len(sequence.items))
    raise type_error(value, "{} has no length")


def fixed_items(e: Emitter, value: Value) -> Sequence[Value] | None:
    """Return the items of a value whose length is known at compile time, or else None."""
    if iterator := e.call_special_method("__iter__", value := e.unwrap_optional(value)):
        return fixed_items(e, iterator)
    if sequence := as_tuple(value):
        return sequence.items
    if isinstance(host := host_of(value), range | str | bytes | EnumType):
        hosts = list(islice(host, MAX_TUPLE + 1))
        return [*map(Static, hosts)] if len(hosts) <= MAX_TUPLE else None
    return e.elements(value) if vector_type(value) else records.fields_of(e, value)


def element(e: Emitter, container: Value, position: Value) -> Value:
    """Return an array's item along its first axis, at a position that is known to be in bounds."""
    array, field = records.as_field(container) or (e.materialise(container), None)
    if field is None and arrays.rank_of(array) == 1:
        return arrays.read(e, array, [position])
    return _read_field(e, arrays.subarray(e, array, [position]), field)


def element_at(e: Emitter, array: Value, positions: Sequence[Value]) -> Value:
    """Return an element of an array or of its `.flat`, at positions that are in bounds."""
    if flattened := items_if_kind(array, flat.FLAT):
        array, positions = flattened[0], _flat_indices(e, flattened[0], positions[0]).items
    if not positions:
        return subscript(e, array, Aggregate(()))
    if not records.as_field(array):
        return arrays.read(e, array, positions)
    return reduce(partial(element, e), positions, array)


def _flat_indices(e: Emitter, array: Value, position: Value) -> Aggregate:
    return flat.unravel(e, position, flat.shape_of(e, array))


def _flat_place(e: Emitter, array: Value, index: Value) -> Place:
    """Return the place that `array.flat[index]` names."""
    if items_if_kind(index := e.decay(index), SLICE) or index == Static(Ellipsis):
        return Place(_refuse_flat_slice, partial(_assign_flat_slice, e, array, index))
    size = flat.size_of(e, array)
    position, in_bounds = arrays.wrap_index(e, index, size, None)
    e.check(in_bounds, IndexError, "index {} is out of bounds for size {}", index, size)
    ty = array_type(array)
    if isinstance(array, Dynamic) and ty and ty.layout == "contiguous":  # this needs no division
        array = arrays.reinterpret(e, array, [size], [Static(1)], "contiguous")
    with e.unchecked():
        return place(e, array, _flat_indices(e, array, position))


def _refuse_flat_slice() -> Value:
    raise CompileError("a slice of .flat would be a copy", "slice .reshape(-1), which is a view")


def _assign_flat_slice(e: Emitter, array: Value, index: Value, value: Value) -> None:
    bounds = items_if_kind(index, SLICE) or arrays.FULL_SLICE.items
    require_integers("a slice", *(bound for bound in bounds if bound != NONE))
    value = e.decay(value)
    has_items = array_type(value) or items_if_kind(value, flat.FLAT) or as_tuple(value)
    if array_type(value):
        value = Aggregate((value,), flat.FLAT)
    elif not (has_items or vector_type(value)):
        value = Aggregate((value,))
    e.call(copies.assign_cyclically, Aggregate((array,), flat.FLAT), *bounds, value)


def fill(e: Emitter, array: Value, value: Value) -> None:
    """Assign one number to every element of an array."""
    if not items_if_kind(value, COMPLEX):
        require_number(value, "fill()")
    _assign_all(e, array, value)


def _read_field(e: Emitter, array: Dynamic, field: Field | None) -> Value:
    """Return one field of a structured array, or the array itself if the field is all of it."""
    ty = arrays.type_of_array(array)
    if field is None or (ty.rank and field == Field(ty.element.dtype, 0)):
        return array
    return records.read_field(e, array, field)


def field_place(e: Emitter, array: Dynamic, field: Field) -> Place:
    return Place(partial(_read_field, e, array, field), partial(_assign_field, e, array, field))


def _array_place(e: Emitter, container: Value, index: Value) -> Place | None:
    """Return the place that a subscript names in an array or a record; None for other values."""
    if flattened := items_if_kind(container, flat.FLAT):
        return _flat_place(e, flattened[0], index)
    if field_view := records.as_field(container):
        array, field = field_view
        is_record = not arrays.rank_of(array) and isinstance(container, Aggregate)
        if is_record and type(host_of(index)) is int:
            index = subscript(e, e.lift(field.dtype.names), index)
        if isinstance(name := host_of(index), str):
            return field_place(e, array, records.subfield(field, name))
        # If the field is itself an array, its axes follow those of the array of records.
        if field.dtype.shape and (rank := arrays.rank_of(array)):
            indices = arrays.expand_ellipsis(index, rank + len(field.dtype.shape))
            if NONE in indices:
                raise CompileError(
                    "None cannot add an axis to a packed field", "make the dtype with align=True"
                )
            index, inner = Aggregate(tuple(indices[:rank])), Aggregate(tuple(indices[rank:]))
            if arrays.selects_element(array, index):
                return place(e, field_place(e, arrays.view(e, array, index), field).get(), inner)
            if any(inner_index != arrays.FULL_SLICE for inner_index in inner.items):
                raise CompileError(
                    "the axes of a packed field can be indexed only within one record",
                    "make the dtype with align=True",
                )
        return field_place(e, arrays.view(e, array, index), field)
    if not (isinstance(container, Dynamic) and array_type(container)):
        return None
    if not arrays.selects_element(container, index):
        view = arrays.view(e, container, index)
        return Place(lambda: view, partial(_assign_all, e, view))
    positions = arrays.check_indices(e, container, index)
    return Place(
        partial(arrays.read, e, container, positions),
        lambda value: arrays.write(e, container, positions, _stored_number(e, value)),
    )


def _stored_number(e: Emitter, value: Value) -> Value:
    """Return what is assigned to one element. In a tile kernel, that may be a view of rank 0."""
    if e.tiles and (ty := array_type(value)) and not ty.rank:
        value = subscript(e, value, Aggregate(()))
    return require_scalar(value)


def place(e: Emitter, container: Value, index: Value) -> Place:
    """Return `container[index]` as the target of an assignment."""
    container = e.decay(container)
    array_place: Place | None = e.tiles.place(e, container, index) if e.tiles else None
    if array_place := array_place or _array_place(e, container, index):
        return array_place
    if setter := find_method(
        user_class(container) or plain_class(container), "__setitem__", e.guards
    ):
        return Place(
            partial(subscript, e, container, index), partial(e.call, setter, container, index)
        )
    hint = "for values that change, make an array with tn.local"
    raise operand_error(container, "the items of {} cannot be assigned", hint)


def _assign_field(e: Emitter, array: Dynamic, field: Field, value: Value) -> None:
    """Assign a field of every record in an array. A nested record is assigned field by field."""
    value = e.decay(value)
    if arrays.rank_of(array) or field.dtype.shape:
        return _assign_all(e, _read_field(e, array, field), value)
    if not (names := field.dtype.names):
        return records.write_field(e, array, field, value)
    if isinstance(value, Aggregate) and isinstance(value.kind, Struct):
        value = Aggregate(tuple(structs.get_field(e, value, name) for name in value.kind.fields))
    parts = [value] * len(names) if number_type_of(value) else fixed_items(e, value)
    if parts is None or len(parts) != len(names):
        raise CompileError(
            f"a record of {len(names)} fields cannot take {type_of(value)}",
            "give it a record or a tuple, with a value for each field in order",
        )
    for name, part in zip(names, parts, strict=True):
        target = records.subfield(field, name)
        if target.dtype.shape and items_if_kind(value, Field):  # records never partly overlap
            e.call(copies.copy_disjoint, records.read_field(e, array, target), part)
        else:
            _assign_field(e, array, target, part)


def _assign_all(e: Emitter, view: Value, value: Value) -> None:
    """Assign to every element of a view, with NumPy's broadcasting."""
    if e.tiles and e.tiles.assign_all(e, view, value):
        return
    array, field = records.as_field(view) or (view, None)
    rank = arrays.rank_of(array) + len(field.dtype.shape if field else ())
    value = e.decay(value)
    has_axes = (source := array_type(underlying_array(value))) and source.rank
    if has_axes and rank:
        e.call(copies.copy, view, value)
    elif not rank:
        place(e, view, Aggregate(())).set(require_scalar(value) if has_axes else value)
    elif _nesting_rank(e, value, tuples_are_records=bool(field and field.dtype.names)) >= rank:
        parts = fixed_items(e, value) or ()
        if len(parts) == 1:
            return _assign_all(e, view, parts[0])
        size, message = length(e, view), f"{len(parts)} items cannot be assigned to {{}}"
        e.check(compare(e, "==", size, Static(len(parts))), ValueError, message, size)
        for index, part in enumerate(parts):
            place(e, view, Static(index)).set(part)
    else:
        if isinstance(element := arrays.type_of_array(array).element, Scalar):
            value = e.hooks.cast_for_store(e, value, element) or value
        e.call(copies.fill, view, value)


def _nesting_rank(e: Emitter, value: Value, tuples_are_records: bool) -> int:
    """Return the rank that a value would have as an array.

    For assignment to a structured array, a tuple counts as one record, and only a list as an axis.
    """
    if table := table_type(value):
        return table.rank
    if array_type(value):
        raise CompileError(
            "a tuple of arrays cannot be assigned to a view", "assign each array to its own row"
        )
    if (parts := fixed_items(e, value)) is None or (
        tuples_are_records and kind_of(value) is not LIST
    ):
        return 0
    if isinstance(value, Static) and not isinstance(value.value, range):
        return 0
    if len(depths := {_nesting_rank(e, part, tuples_are_records) for part in parts}) > 1:
        raise CompileError("these items differ in depth, so they form no array", "nest them alike")
    return 1 + max(depths, default=0)


def require_scalar(value: Value) -> Value:
    """Return the value, after checking that it is a single real number."""
    if vector_type(value):
        raise CompileError(
            "a vector does not fit one element", "use tn.store(array, index, vector)"
        )
    require_number(value, "an array element")
    return value


def subscript(e: Emitter, container: Value, index: Value) -> Value:
    """Compile `container[index]`."""
    if isinstance(container, Aggregate) and container.kind is None and is_small_int(index):
        if -len(container.items) <= index.value < len(container.items):
            return container.items[int(index.value)]
    container = e.unwrap_optional(container)
    if result := e.call_special_method("__getitem__", container, index):
        return result
    if e.tiles and (result := e.tiles.subscript(e, container, index)):
        return result
    if array_place := _array_place(e, container := e.decay(container), index):
        return array_place.get()
    if array_lists.is_list(container):
        return array_lists.subscript(e, container, index)
    if items_if_kind(index := e.decay(index), SLICE):
        return _slice_sequence(
            e, container, require_constant(index, f"a slice of a {type_of(container)}")
        )
    if (vector := vector_type(container)) and isinstance(index, Static):
        if require_integer(index, "an index") and -vector.width <= index.value < vector.width:
            lane = int(index.value) % vector.width
            return e.op(mir.ExtractOp, vector.element, container, position=lane)
    if (parts := _indexable_items(e, container)) is None:
        raise type_error(container, "{} cannot be indexed")
    index_type, count = require_integer(index, "an index"), len(parts)
    if isinstance(index, Static) and -count <= index.value < count:
        return parts[int(index.value)]
    if not (parts or isinstance(index, Static)) and kind_of(container) is LIST:
        raise e.fail(IndexError, "the list is empty, so every index is out of range")
    if isinstance(index, Static) or not parts:
        raise CompileError(f"this index is out of range for {count} items")
    index = e.cast(index, INT) if index_type is BOOL else index
    position, in_bounds = arrays.wrap_index(e, index, Static(count), None)
    e.check(in_bounds, IndexError, f"index {{}} is out of range for {count} items", index)
    return e.make_dynamic(_select_item(e, parts, position))


def _indexable_items(e: Emitter, container: Value) -> Sequence[Value] | None:
    """Return the items that a subscript selects among. A class's own `__iter__` is not asked."""
    if isinstance(host := host_of(container), str | bytes):
        reject_overrides(type(host), ("__getitem__", "__iter__"), e.guards)
    sequence = as_tuple(container)
    return (
        sequence.items if sequence else None if user_class(container) else fixed_items(e, container)
    )


def _slice_sequence(e: Emitter, container: Value, span: slice) -> Value:
    """Apply a constant slice to a tuple, a list, a vector, a range or a string."""
    if (parts := _indexable_items(e, container)) is None:
        raise type_error(container, "{} cannot be sliced")
    try:
        if isinstance(host := host_of(container), range | str | bytes):
            return Static(host[span])
        chosen = tuple(parts[span])
    except (TypeError, ValueError) as error:
        raise CompileError(str(error)) from None
    if vector_type(container):
        return e.vector(chosen)
    return Aggregate(chosen, LIST if kind_of(container) is LIST else None)


def _select_item(e: Emitter, parts: Sequence[Value], position: Value) -> Value:
    """Select one of the parts by a run-time position, with a table or a chain of selects."""
    # The parts are converted to their common type first, or constants would adapt to each other.
    common = e.join([*map(type_of, parts)])
    if isinstance(common, Static):
        return common
    if len(parts) > _MAX_SELECTS and all(map(is_constant, parts)):
        kind = kind_of(common)
        tuples = [part for part in parts if isinstance(part, Aggregate) and part.kind == kind]
        if isinstance(common, AggregateType) and len(tuples) == len(parts):
            columns = zip(*(row.items for row in tuples), strict=True)
            return Aggregate(tuple(_select_item(e, column, position) for column in columns), kind)
        if isinstance(common, Scalar):
            hosts = [require_constant(e.implicit_cast(part, common.sized), "") for part in parts]
            table = e.materialise(Static(np.array(hosts, common.dtype)))
            return e.cast(arrays.read(e, table, [position]), common)
    chosen, *others = (e.coerce(part, common) for part in parts)
    for index, part in enumerate(others, 1):
        chosen = e.select(compare(e, "==", position, Static(index)), part, chosen)
    return chosen
