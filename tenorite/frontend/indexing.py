"""Subscripts and attributes of arrays, vectors and tuples."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial, reduce

from xdsl.ir import SSAValue

from tenorite import abi
from tenorite.dialects import mir
from tenorite.errors import CompileError
from tenorite.frontend import operators
from tenorite.frontend.emitter import Emitter, integer_of, literal, number_of
from tenorite.frontend.values import (
    Runtime,
    Tuple,
    Value,
    array_type,
    as_tuple,
    type_of,
    unsuited,
    vector_type,
)
from tenorite.lang.types import BOOL, INT, ArrayType, Static, VectorType


def size(e: Emitter, array: Value, axis: int) -> Runtime:
    return e.op(mir.DimOp, INT, array, axis=axis)


def length(e: Emitter, value: Value) -> Value:
    if array := array_type(value):
        if not array.rank:
            raise CompileError("an array of rank 0 has no length", "read its element with a[()]")
        return size(e, value, 0)
    if vector := vector_type(value):
        return Static(vector.width)
    if isinstance(value, Static) and isinstance(span := value.value, range):
        return Static(max(0, -((span.start - span.stop) // span.step)))  # len() stops at 2^63
    if isinstance(value, Static) and isinstance(value.value, str | tuple):
        return Static(len(value.value))
    if isinstance(value, Tuple):
        return Static(len(value.items))
    raise unsuited(value, "{} has no length")


def attribute(e: Emitter, value: Runtime | Tuple, name: str) -> Value:
    if array := array_type(value):
        if name in ("shape", "size"):
            sizes = tuple[Value, ...](size(e, value, axis) for axis in range(array.rank))
            if name == "shape":
                return Tuple(sizes)
            return e.leaf(reduce(partial(operators.binary, e, "*"), sizes or (Static(1),)))
        if name == "ndim":
            return Static(array.rank)
    if name == "dtype" and isinstance(value, Runtime):
        of = value.type
        return Static((of.element if isinstance(of, ArrayType | VectorType) else of).dtype)
    error = unsuited(value, f"{{}} has no attribute '{name}'")
    error.hint = "an array has shape, size, ndim and dtype" if array else ""
    raise error


def items(e: Emitter, value: Value) -> Sequence[Value] | None:
    """The parts of a value whose length is known at compile time."""
    if whole := as_tuple(value):
        return whole.items
    if isinstance(value, Static) and isinstance(value.value, range):
        if len(value.value[: operators.MAX_TUPLE + 1]) <= operators.MAX_TUPLE:
            return [Static(each) for each in value.value]
    return e.elements(value) if vector_type(value) else None


def _position(e: Emitter, index: Value, extent: Value, width: int | None) -> tuple[Value, Value]:
    """An index with its sign wrapped, and whether that is in range."""
    of = integer_of(index, "an index")
    if of is BOOL:
        raise CompileError("a bool is not an index", "convert it with int(...)")
    wrapped = e.adapt(index, INT)
    if of.kind == "i" and not (isinstance(index, Static) and index.value >= 0):
        wrapped = e.op(mir.WrapIndexOp, INT, wrapped, extent)
    wrapped = e.leaf(wrapped)
    if not e.checks:
        return wrapped, Static(True)
    return wrapped, e.op(mir.InBoundsOp, BOOL, wrapped, extent, width=width)


def locate(
    e: Emitter, array: Value, index: Value, width: int | None = None, whole: bool = True
) -> list[SSAValue]:
    """Wrap and check the indices of an access, which covers `width` elements of the last axis."""
    if (of := array_type(array)) is None or not isinstance(array, Runtime):
        raise unsuited(array, "expected an array, not {}")
    indices = given.items if (given := as_tuple(index)) else (index,)
    if len(indices) > of.rank or (whole and len(indices) < of.rank):
        count = f"{len(indices)} {'index' if len(indices) == 1 else 'indices'}"
        raise CompileError(f"an array of rank {of.rank} cannot take {count} here")
    sizes = [size(e, array, axis) for axis in range(of.rank)]
    name = f"'{literal(array.name)}'" if array.name else "the array"
    positions = []
    for axis, each in enumerate(indices):
        span = width if axis == of.rank - 1 else None
        position, inside = _position(e, each, sizes[axis], span)
        positions.append(e.leaf(position).ssa)
        subject = f"{span} elements from index {{}} are" if span else "index {} is"
        message = f"{subject} out of bounds for axis {axis} of {name}, whose "
        if of.rank < abi.MAX_VALUES:
            shape = "({},)" if of.rank == 1 else f"({', '.join(['{}'] * of.rank)})"
            e.check(inside, IndexError, f"{message}shape is {shape}", each, *sizes)
        else:
            e.check(inside, IndexError, f"{message}size there is {{}}", each, sizes[axis])
    return positions


def read(
    e: Emitter, array: Runtime, positions: Sequence[SSAValue], width: int | None = None
) -> Runtime:
    """An element or a vector; or, with too few indices, a view."""
    of = array.type
    assert isinstance(of, ArrayType)
    if len(positions) < of.rank:
        view = replace(of, shape=of.shape[len(positions) :])
        ssa = e.value(mir.SubarrayOp, mir.encode(view), array.ssa, *positions)
        return Runtime(ssa, view, array.name and f"{array.name}[...]")
    result = VectorType(of.element, width) if width else of.element
    return Runtime(e.value(mir.ReadOp, mir.encode(result), array.ssa, *positions), result)


def write(e: Emitter, array: Runtime, positions: Sequence[SSAValue], value: Value) -> None:
    of = array.type
    assert isinstance(of, ArrayType)
    e.emit(mir.WriteOp, (e.leaf(e.convert(value, of.element)).ssa, array.ssa, *positions))


def assignable(container: Value) -> Runtime:
    if not (isinstance(container, Runtime) and array_type(container)):
        error = unsuited(container, "the items of {} cannot be assigned")
        error.hint = error.hint or "for values that change, make an array with tn.local"
        raise error
    return container


def one_element(value: Value) -> Value:
    if vector_type(value):
        raise CompileError(
            "a vector does not fit one element", "use tn.store(array, index, vector)"
        )
    number_of(value, "an array element")
    return value


def subscript(e: Emitter, container: Value, index: Value) -> Value:
    if isinstance(container, Runtime) and array_type(container):
        return read(e, container, locate(e, container, index, whole=False))
    if (vector := vector_type(container)) and isinstance(index, Static):
        if integer_of(index, "an index") and -vector.width <= index.value < vector.width:
            lane = int(index.value) % vector.width
            return e.op(mir.ExtractOp, vector.element, container, position=lane)
    if (parts := items(e, container)) is None:
        raise unsuited(container, "{} cannot be indexed")
    integer_of(index, "an index")
    count = len(parts)
    if isinstance(index, Static) or not parts:
        if not isinstance(index, Static) or not -count <= index.value < count:
            raise CompileError(f"this index is out of range for {count} items")
        return parts[int(index.value)]
    index = e.convert(index, INT) if integer_of(index, "an index") is BOOL else index
    position, inside = _position(e, index, Static(count), None)
    e.check(inside, IndexError, f"index {{}} is out of range for {count} items", index)
    # Each in the common type first, so that constants adapt to it and not to one another.
    common = e.rules.join([type_of(part) for part in parts])
    chosen, *others = (e.coerce(part, common) for part in parts)
    for at, part in enumerate(others, 1):
        chosen = e.select(operators.compare(e, "==", position, Static(at)), part, chosen)
    return e.runtime(chosen)
