"""The elements of complex and structured arrays, which have NumPy's layout."""

from tenorite.dialects import mir
from tenorite.errors import CompileError
from tenorite.frontend.core import conversions
from tenorite.frontend.core.emitter import Emitter
from tenorite.frontend.core.values import Aggregate, Dynamic, Value
from tenorite.frontend.semantics import arrays, complexes
from tenorite.frontend.semantics.operators import binary
from tenorite.frontend.syntax.hints import suggestion
from tenorite.types.aggregates import Field
from tenorite.types.core import (
    SCALARS,
    ArrayType,
    Element,
    Record,
    Scalar,
    Static,
    complex_named_by,
    sized_with,
)


def as_field(value: Value) -> tuple[Dynamic, Field] | None:
    """A view of records, or an array of them, as that array and the part of each that is meant."""
    if isinstance(value, Aggregate) and isinstance(value.kind, Field):
        assert isinstance(value.items[0], Dynamic)
        return value.items[0], value.kind
    if isinstance(value, Dynamic) and isinstance(of := value.type, ArrayType):
        return (value, Field(of.element.dtype, 0)) if isinstance(of.element, Record) else None
    return None


def member(field: Field, name: str) -> Field:
    if (part := complex_named_by(field.dtype)) and name in ("real", "imag"):
        return Field(part.dtype, field.offset + part.size * (name == "imag"))
    if not field.dtype.fields or name not in field.dtype.fields:
        if field.dtype.shape:
            raise CompileError("this field is an array in each record", "index the record first")
        names = field.dtype.names or ()
        if name == "copy":
            raise CompileError("a record has no copy()", "tuple(record) holds its fields' values")
        hint = suggestion(name, names) or (f"it has {', '.join(names)}" if names else "")
        raise CompileError(f"the dtype has no field '{name}'", hint)
    dtype, offset, *_ = field.dtype.fields[name]
    return Field(dtype, field.offset + offset)


def _record(array: Dynamic) -> Record:
    record = arrays.type_of_array(array).element
    assert isinstance(record, Record)
    return record


def _piece(array: Dynamic, number: Scalar, offset: int) -> int:
    return _record(array).piece(number.size, offset)


def _view(
    e: Emitter, array: Dynamic, part: Element, offset: int, inner: tuple[int, ...] = ()
) -> Dynamic:
    of = arrays.type_of_array(array)
    view = e.op(
        mir.FieldOp, ArrayType(part, of.shape + inner, space=of.space), array, offset=offset
    )
    view.name = array.name
    return view


def get(e: Emitter, array: Dynamic, field: Field) -> Value:
    """A part of each record: a number or a record if the array has rank 0, or else a view."""
    dtype, offset, rank = field.dtype, field.offset, arrays.type_of_array(array).rank
    number = sized_with(dtype.base)
    if number and _piece(array, number, offset) == number.size:
        view = _view(e, array, number, offset, dtype.shape)
        return view if rank or dtype.shape else arrays.read(e, view, [])
    if rank or dtype.names:
        return Aggregate((array,), field)
    if dtype.shape:
        record, size = _record(array), dtype.base.itemsize
        inner = Record(size, record.piece(size, offset), record.grain, dtype.base)
        return _view(e, array, inner, offset, dtype.shape)
    if part := complex_named_by(dtype):
        return complexes.make(
            e, part, [get(e, array, member(field, each)) for each in ("real", "imag")]
        )
    assert number is not None
    piece, whole = SCALARS[f"u{8 * _piece(array, number, offset)}"], SCALARS[f"u{number.bits}"]
    bits: Value = Static(0)
    for at in range(0, number.size, piece.size):
        loaded = e.cast(arrays.read(e, _view(e, array, piece, offset + at), []), whole)
        bits = binary(e, "|", bits, binary(e, "<<", loaded, Static(8 * at)))
    return e.op(mir.BitcastOp, number, bits)


def put(e: Emitter, array: Dynamic, field: Field, value: Value) -> None:
    """Write a part of the record in an array of rank 0. It is no array itself."""
    if part := complex_named_by(field.dtype):
        for name, each in zip(("real", "imag"), complexes.parts(value), strict=True):
            put(e, array, member(field, name), e.cast(each, part))
        return
    number = sized_with(field.dtype)
    assert number is not None
    piece = SCALARS[f"u{8 * _piece(array, number, field.offset)}"]
    if piece.size == number.size:
        return arrays.write(e, _view(e, array, number, field.offset), [], value)
    bits = e.op(mir.BitcastOp, SCALARS[f"u{number.bits}"], conversions.for_store(e, value, number))
    for at in range(0, number.size, piece.size):
        part_of_it = binary(e, ">>", bits, Static(8 * at))
        arrays.write(e, _view(e, array, piece, field.offset + at), [], part_of_it)


def fields_of(e: Emitter, record: Value) -> list[Value] | None:
    """The values in one record."""
    found = as_field(record) if isinstance(record, Aggregate) else None
    if found is None or arrays.type_of_array(found[0]).rank:
        return None
    array, field = found
    return [get(e, array, member(field, name)) for name in field.dtype.names or ()]
