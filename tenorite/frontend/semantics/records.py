"""Access to the elements of structured and complex arrays, which have NumPy's memory layout.

One record is an array of rank 0 with a `Field`, which gives a dtype and a byte offset. An aligned
field is an ordinary strided view. A packed one is read and written in smaller, aligned pieces.
"""

from dataclasses import replace

from tenorite.dialects import mir
from tenorite.errors import CompileError
from tenorite.frontend.core import conversions
from tenorite.frontend.core.emitter import Emitter
from tenorite.frontend.core.values import Aggregate, Dynamic, Value
from tenorite.frontend.semantics import arrays, complexes
from tenorite.frontend.semantics.operators import binary
from tenorite.frontend.syntax.hints import spelling_hint
from tenorite.types.aggregates import Field
from tenorite.types.core import (
    SCALARS,
    ArrayType,
    Element,
    Record,
    Scalar,
    Static,
    complex_named_by,
    scalar_for_dtype,
)


def as_field(value: Value) -> tuple[Dynamic, Field] | None:
    """Split a record or a structured array into the array, and the part of each element meant.

    It returns None for any other value.
    """
    match value:
        case Aggregate((Dynamic() as array,), Field() as field):
            return array, field
        case Dynamic(type=ArrayType(Record() as record)):
            return value, Field(record.dtype, 0)
    return None


def subfield(field: Field, name: str) -> Field:
    """Return a named field within a field. A complex number has "real" and "imag"."""
    if (part_type := complex_named_by(field.dtype)) and name in ("real", "imag"):
        return Field(part_type.dtype, field.offset + part_type.size * (name == "imag"))
    if not field.dtype.fields or name not in field.dtype.fields:
        if field.dtype.shape:
            raise CompileError("this field is an array in each record", "index the record first")
        names = field.dtype.names or ()
        if name == "copy":
            raise CompileError("a record has no copy()", "tuple(record) holds its fields' values")
        hint = spelling_hint(name, names) or (f"it has {', '.join(names)}" if names else "")
        raise CompileError(f"the dtype has no field '{name}'", hint)
    dtype, offset, *_ = field.dtype.fields[name]
    return Field(dtype, field.offset + offset)


def _record_type(array: Dynamic) -> Record:
    record = arrays.type_of_array(array).element
    assert isinstance(record, Record)
    return record


def _piece_type(array: Dynamic, number: Scalar, offset: int) -> Scalar:
    """Return the widest unsigned type in which the number at this offset has aligned accesses."""
    return SCALARS[f"u{8 * _record_type(array).access_size(number.size, offset)}"]


def _view(e: Emitter, array: Dynamic, element: Element, offset: int, *axes: int) -> Dynamic:
    """Return a view of the bytes at an offset in each record. `axes` are the field's own."""
    ty = arrays.type_of_array(array)
    view_type = ArrayType(element, ty.shape + axes, space=ty.space)
    return replace(e.op(mir.FieldOp, view_type, array, offset=offset), name=array.name)


def read_field(e: Emitter, array: Dynamic, field: Field) -> Value:
    """Read a field. That gives a number or a record if the array has rank 0, and a view if not."""
    dtype, offset, rank = field.dtype, field.offset, arrays.rank_of(array)
    number = scalar_for_dtype(dtype.base)
    if number and _piece_type(array, number, offset).size == number.size:
        view = _view(e, array, number, offset, *dtype.shape)
        return view if rank or dtype.shape else arrays.read(e, view, [])
    if rank or dtype.names:
        return Aggregate((array,), field)
    if dtype.shape:
        record, size = _record_type(array), dtype.base.itemsize
        inner = Record(size, record.access_size(size, offset), record.grain, dtype.base)
        return _view(e, array, inner, offset, *dtype.shape)
    if part_type := complex_named_by(dtype):
        parts = [read_field(e, array, subfield(field, name)) for name in ("real", "imag")]
        return complexes.make(e, part_type, parts)
    # What is left is a packed number, which is assembled from little-endian pieces.
    assert number is not None
    piece, bits_type = _piece_type(array, number, offset), SCALARS[f"u{number.bits}"]
    bits: Value = Static(0)
    for start in range(0, number.size, piece.size):
        loaded = e.cast(arrays.read(e, _view(e, array, piece, offset + start), []), bits_type)
        bits = binary(e, "|", bits, binary(e, "<<", loaded, Static(8 * start)))
    return e.op(mir.BitcastOp, number, bits)


def write_field(e: Emitter, array: Dynamic, field: Field, value: Value) -> None:
    """Write a real or complex field of the one record in an array of rank 0."""
    if part_type := complex_named_by(field.dtype):
        for name, part in zip(("real", "imag"), complexes.parts(value), strict=True):
            write_field(e, array, subfield(field, name), e.cast(part, part_type))
        return
    number = scalar_for_dtype(field.dtype)
    assert number is not None
    piece = _piece_type(array, number, field.offset)
    if piece.size == number.size:
        return arrays.write(e, _view(e, array, number, field.offset), [], value)
    bits = e.op(
        mir.BitcastOp, SCALARS[f"u{number.bits}"], conversions.cast_for_store(e, value, number)
    )
    for start in range(0, number.size, piece.size):
        shifted = binary(e, ">>", bits, Static(8 * start))
        arrays.write(e, _view(e, array, piece, field.offset + start), [], shifted)


def fields_of(e: Emitter, record: Value) -> list[Value] | None:
    """Return the values of one record's fields, or None if the value is not a record."""
    if not (isinstance(record, Aggregate) and (field_view := as_field(record))):
        return None
    array, field = field_view
    names = field.dtype.names or ()
    return (
        None
        if arrays.rank_of(array)
        else [read_field(e, array, subfield(field, name)) for name in names]
    )
