"""Checked accesses of arrays, and views of them."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial, reduce

from xdsl.ir import SSAValue

from tenorite import abi
from tenorite.dialects import mir
from tenorite.errors import CompileError
from tenorite.frontend.core import conversions
from tenorite.frontend.core.emitter import Emitter, integer_of, literal
from tenorite.frontend.core.values import (
    NONE,
    Aggregate,
    Dynamic,
    Value,
    array_type,
    as_tuple,
    items_as,
    type_error,
    type_of,
)
from tenorite.frontend.library import sequences
from tenorite.frontend.semantics.comparisons import compare, extreme
from tenorite.frontend.semantics.operators import all_of, binary
from tenorite.types.aggregates import LIST, SLICE
from tenorite.types.core import BOOL, INT, U64, UINT, ArrayType, Scalar, Static, VectorType

WHOLE = Aggregate((NONE, NONE, NONE), SLICE)


def type_of_array(array: Value) -> ArrayType:
    if (of := array_type(array)) is None:
        raise type_error(array, "expected an array, not {}")
    return of


def size(e: Emitter, array: Value, axis: int) -> Dynamic:
    return e.op(mir.DimOp, INT, array, axis=axis)


def known_size(e: Emitter, array: Value, axis: int) -> Value:
    """A constant if the type has it. Users never see this one: their shapes are not constants."""
    known = type_of_array(array).shape[axis]
    return size(e, array, axis) if known is None else Static(known)


def product(e: Emitter, sizes: Sequence[Value]) -> Value:
    """The number of elements of an array that exists, which cannot overflow."""
    with e.unchecked():
        return reduce(partial(binary, e, "*"), sizes or (Static(1),))


def position(e: Emitter, index: Value, extent: Value, width: int | None) -> tuple[Value, Value]:
    """An index with its sign wrapped, and whether that is in range."""
    of = integer_of(index, "an index")
    if of is BOOL:
        raise CompileError("a bool is not an index", "convert it with int(...)")
    # An unsigned index from 2^63 up turns negative, and fails the check.
    wrapped = e.implicit_cast(index, INT) if isinstance(index, Static) else e.cast(index, INT)
    if of.kind == "i" and not (isinstance(index, Static) and index.value >= 0):
        wrapped = e.op(mir.WrapIndexOp, INT, wrapped, extent)
    wrapped = e.materialise(wrapped)
    if not e.checks:
        return wrapped, Static(True)
    return wrapped, e.op(mir.InBoundsOp, BOOL, wrapped, extent, width=width)


def _checked(
    e: Emitter,
    array: Dynamic,
    axis: int,
    index: Value,
    sizes: Sequence[Value],
    span: int | None = None,
) -> SSAValue:
    wrapped, inside = position(e, index := e.decay(index), sizes[axis], span)
    name = f"'{literal(array.name)}'" if array.name else "the array"
    subject = f"{span} elements from index {{}} are" if span else "index {} is"
    message = f"{subject} out of bounds for axis {axis} of {name}, whose "
    if len(sizes) < abi.MAX_VALUES:
        shape = "({},)" if len(sizes) == 1 else f"({', '.join(['{}'] * len(sizes))})"
        e.check(inside, IndexError, f"{message}shape is {shape}", index, *sizes)
    else:
        e.check(inside, IndexError, f"{message}size there is {{}}", index, sizes[axis])
    return e.materialise(wrapped).ssa


def indices_of(index: Value) -> Sequence[Value]:
    given = as_tuple(index)
    return given.items if given and given.kind is not LIST else (index,)


def _miscount(rank: int, count: int) -> CompileError:
    return CompileError(
        f"an array of rank {rank} cannot take {count} {'index' if count == 1 else 'indices'} here",
        "give one index for each axis",
    )


def locate(e: Emitter, array: Dynamic, index: Value, width: int | None = None) -> list[SSAValue]:
    """Wrap and check the indices of an access, which covers `width` elements of the last axis."""
    rank, indices = type_of_array(array).rank, indices_of(index)
    if len(indices) != rank:
        raise _miscount(rank, len(indices))
    sizes = [size(e, array, axis) for axis in range(rank)]
    return [
        _checked(e, array, axis, each, sizes, width if axis == rank - 1 else None)
        for axis, each in enumerate(indices)
    ]


def names_an_element(array: Value, index: Value) -> bool:
    indices = indices_of(index)
    spans = any(items_as(each, SLICE) or each in (NONE, Static(...)) for each in indices)
    return not spans and len(indices) >= type_of_array(array).rank


def read(
    e: Emitter, array: Dynamic, positions: Sequence[SSAValue], width: int | None = None
) -> Dynamic:
    element = numbers_of(array)
    result = VectorType(element, width) if width else element
    return Dynamic(e.value(mir.ReadOp, mir.encode(result), array.ssa, *positions), result)


def write(e: Emitter, array: Dynamic, positions: Sequence[SSAValue], value: Value) -> None:
    element = numbers_of(array)
    stored = conversions.for_store(e, value, element)
    e.emit(mir.WriteOp, (e.materialise(stored).ssa, array.ssa, *positions))


def numbers_of(array: Value) -> Scalar:
    if not isinstance(element := type_of_array(array).element, Scalar):
        raise CompileError(
            f"this needs an array of real numbers, not of {element}",
            "use a view of one field, or of .real or .imag",
        )
    return element


def _derived(view: Dynamic, array: Dynamic) -> Dynamic:
    view.name = array.name and f"{array.name.removesuffix('[...]')}[...]"
    return view


def subarray(e: Emitter, array: Dynamic, positions: Sequence[SSAValue]) -> Dynamic:
    of = type_of_array(array)
    left = replace(of, shape=of.shape[len(positions) :])
    ssa = e.value(mir.SubarrayOp, mir.encode(left), array.ssa, *positions)
    return _derived(Dynamic(ssa, left), array)


def spelled_out(index: Value, rank: int) -> list[Value]:
    """The indices, with whole slices in the place of `...`."""
    indices = list(indices_of(index))
    if NONE in indices:
        raise CompileError("None cannot add an axis in a kernel", "use .reshape(...)")
    if indices.count(Static(...)) > 1:
        raise CompileError("an index can have only one ...", "write : for each other axis")
    if Static(...) in indices:
        at = indices.index(Static(...))
        indices[at : at + 1] = [WHOLE] * (rank + 1 - len(indices))
    if len(indices) > rank:
        raise _miscount(rank, len(indices))
    return indices


def view(e: Emitter, array: Dynamic, index: Value) -> Dynamic:
    """What integers, slices and `...` leave of an array."""
    indices = spelled_out(index, rank := type_of_array(array).rank)
    sizes = [size(e, array, axis) for axis in range(rank)]
    fixed, result = {}, array
    for axis, each in enumerate(indices):
        if not (bounds := items_as(each, SLICE)):
            fixed[axis] = _checked(e, array, axis, each, sizes)
        elif each != WHOLE:
            result = _slice(e, result, axis, *bounds)
    result = permute(e, result, (*fixed, *(axis for axis in range(rank) if axis not in fixed)))
    return subarray(e, result, list(fixed.values())) if fixed else _derived(replace(result), array)


def _slice(
    e: Emitter, array: Dynamic, axis: int, start: Value, stop: Value, step: Value
) -> Dynamic:
    for each in (start, stop, step):
        if each != NONE:
            integer_of(each, "a slice")
    if type_of(step) in (U64, UINT):
        step = extreme(e, "<", step, Static(2**62))
    step = Static(1) if step == NONE else e.implicit_cast(step, INT)
    e.check(e.truth(step), ValueError, "the step of a slice must not be zero")
    # Any bound past these is past every array.
    start, stop = (
        Static(max(-(2**62), min(int(each.value), 2**62)))
        if isinstance(each, Static) and each != NONE
        else each
        for each in (start, stop)
    )
    with e.unchecked():  # its sums stay within the array's size
        span = e.call(sequences.slice_span, start, stop, step, known_size(e, array, axis))
    assert isinstance(span, Aggregate)
    first, count, stride = (e.coerce(each, INT) for each in (*span.items, step))
    of = mir.sliced(type_of_array(array), axis, e.materialise(count).ssa, e.materialise(stride).ssa)
    return e.op(mir.SliceOp, of, array, first, count, stride, axis=axis)


def permute(e: Emitter, array: Dynamic, axes: tuple[int, ...]) -> Dynamic:
    if axes == tuple(sorted(axes)):
        return array
    of = mir.permuted(type_of_array(array), axes)
    return _derived(e.op(mir.PermuteOp, of, array, axes=axes), array)


def reshape(e: Emitter, array: Value, /, *shape: Value) -> Value:
    source, of = e.materialise(array), type_of_array(array)
    if of.rank > 1 and of.layout != "contiguous":
        raise CompileError(
            "only a contiguous or a 1-D array can be reshaped",
            "pass a contiguous copy, or reshape it on the host",
        )
    sizes = list(given.items if len(shape) == 1 and (given := as_tuple(shape[0])) else shape)
    for each in sizes:
        integer_of(each, "reshape()")
    sizes = [e.implicit_cast(each, INT) for each in sizes]
    total = product(e, [known_size(e, array, axis) for axis in range(of.rank)])
    free = sizes.index(Static(-1)) if Static(-1) in sizes else None
    # By division, since the product of run-time sizes could wrap round to the right total.
    tests, left = [], total
    for each in (each for at, each in enumerate(sizes) if at != free):
        tests.append(compare(e, ">" if free is not None else ">=", each, Static(0)))
        divisor = e.select(compare(e, ">", each, Static(0)), each, Static(1))
        tests.append(compare(e, "==", binary(e, "%", left, divisor), Static(0)))
        left = binary(e, "//", left, divisor)
    if free is not None:
        sizes[free] = left
    else:
        empty = e.select(all_of(e, sizes), Static(1), Static(0))
        tests.append(compare(e, "==", left, empty))
    message = "an array of {} elements cannot take this shape"
    e.check(all_of(e, tests), ValueError, message, total)
    operands = [e.materialise(each) for each in sizes]
    reshaped = mir.reshaped(of, [each.ssa for each in operands])
    return _derived(e.op(mir.ReshapeOp, reshaped, source, *operands), source)
