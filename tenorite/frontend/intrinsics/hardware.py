"""Named barriers, and the primitives under `lang/tensor`."""

from dataclasses import replace
from functools import partial

import numpy as np
from xdsl.ir import Block

from tenorite.dialects import mir
from tenorite.errors import CompileError
from tenorite.frontend.core.emitter import Emitter, Unreachable, integer_of, number_of
from tenorite.frontend.core.typing_rules import Number, scalar
from tenorite.frontend.core.values import (
    NONE,
    Aggregate,
    Dynamic,
    Value,
    array_type,
    constant,
    is_constant,
    type_error,
    type_of,
)
from tenorite.frontend.intrinsics.memory import number_named_by
from tenorite.frontend.intrinsics.registry import Handlers
from tenorite.frontend.library import collectives
from tenorite.frontend.semantics import arrays
from tenorite.ir.builder import UNIT
from tenorite.lang import block
from tenorite.lang.tensor import primitives
from tenorite.types.aggregates import Keywords
from tenorite.types.core import (
    BOOL,
    F32,
    I32,
    INT,
    ArrayType,
    Scalar,
    Static,
    VectorType,
    number_type,
    scalar_named_by,
)

handles = Handlers()

_OPERAND_NAMES = {"f32": "tf32", "i8": "s8", "f8e4m3fn": "e4m3", "f8e5m2": "e5m2"}


def _word(name: str, value: Value, allowed: list[str]) -> str:
    given = constant(value, f"'{name}'")
    number = scalar_named_by(given)
    word = _OPERAND_NAMES.get(number.name, number.name) if number else str(given)
    if word not in allowed:
        choices = allowed if len(allowed) < 10 else [*allowed[:2], "...", allowed[-1]]
        raise CompileError(f"'{name}' is one of {', '.join(choices)}; not {given!r}")
    return word


def _operand(e: Emitter, name: str, value: Value) -> Dynamic:
    if name in mir.REGISTER_TYPES:
        if (to := mir.REGISTER_TYPES[name]).is_integer:
            integer_of(value, "this")
        return e.materialise(e.cast(value, to))
    if (of := array_type(value)) is None or of.space != name:
        found = f"one in {of.space} memory" if of else str(type_of(value))
        raise CompileError(f"this needs an array in {name} memory, not {found}")
    return e.materialise(value)


@handles(primitives.instruction)
def _instruction(e: Emitter, name: Static, operands: Aggregate, modifiers: Aggregate) -> Value:
    row = mir.INSTRUCTIONS[name.value].spec
    assert isinstance(modifiers.kind, Keywords)
    given = dict(zip(modifiers.kind.names, modifiers.items, strict=True))
    words = {each: _word(each, given[each], [*allowed]) for each, allowed in row.modifiers.items()}
    form = row.variant(words)
    inputs = [_operand(e, *pair) for pair in zip(form.operands, operands.items, strict=True)]
    types = [mir.result_of(each, inputs[0].type if inputs else None) for each in form.results]
    op = e.emit(
        mir.InstructionOp,
        [each.ssa for each in inputs],
        [*map(mir.encode, types)],
        which=row.name,
        words=tuple(words.values()),
    )
    results = tuple(Dynamic(*pair) for pair in zip(op.results, types, strict=True))
    return Aggregate(results) if row.build_variant else results[0] if results else NONE


@handles(primitives.aligned_shared)
def _aligned_shared(e: Emitter, count: Static, dtype: Value, alignment: Static) -> Value:
    of = ArrayType(number_named_by(dtype).sized, (count.value,), "contiguous", "shared")
    if of.nbytes > 2**30:
        raise CompileError(f"this tile takes {of.nbytes} bytes, far more than a block has")
    return e.op(mir.AllocOp, of, label="", alignment=alignment.value)


@handles(primitives.element)
def _element(e: Emitter, array: Value, index: Value, width: Value) -> Value:
    arrays.numbers_of(array)
    if width == NONE:
        positions = [e.materialise(e.cast(each, INT)).ssa for each in arrays.indices_of(index)]
    else:
        integer_of(width, "the width")
        if (count := int(constant(width, "the width"))) < 1:
            raise CompileError(f"the width must be at least 1, not {count}")
        positions = arrays.locate(e, e.materialise(array), index, count if count > 1 else None)
    return arrays.subarray(e, e.materialise(array), positions)


@handles(primitives.moved)
def _moved(e: Emitter, array: Value, index: Aggregate) -> Value:
    for axis, start in enumerate(index.items):
        count, step = arrays.size(e, array, axis), e.materialise(Static(1))
        of = mir.sliced(arrays.type_of_array(array), axis, count.ssa, step.ssa)
        array = e.op(mir.SliceOp, of, array, e.cast(start, INT), count, step, axis=axis)
    return array


@handles(primitives.address)
def _address(e: Emitter, array: Value, index: Value) -> Value:
    return e.op(mir.AddressOp, INT, array, *arrays.indices_of(index))


@handles(primitives.tensor_map)
def _tensor_map(e: Emitter, array: Value, rows: Static, columns: Static, turned: Static) -> Value:
    if (of := array_type(array)) is None or of.space != "global":
        raise type_error(array, "TMA needs an array that is an argument of the kernel, not this {}")
    if not 2 <= of.rank <= 5:
        raise CompileError(f"TMA needs an array of rank 2 to 5, not {of.rank}")
    arrays.numbers_of(array)
    box = {
        "rows": rows.value,
        "columns": columns.value,
        "transposed": UNIT if turned.value else None,
    }
    return e.op(mir.TensorMapOp, mir.TENSOR_MAP, array, **box)


@handles(primitives.unpacked)
def _unpacked(e: Emitter, word: Value, dtype: Value) -> Value:
    of = number_named_by(dtype)
    return e.op(mir.BitcastOp, VectorType(of, 32 // of.bits), word)


@handles(primitives.result_dtype)
def _result_dtype(
    e: Emitter, dtype: Value, run: Static, function: Value, given: Aggregate
) -> Value:
    own, home = number_named_by(dtype), e.block
    e.block = Block()
    try:
        result = number_of(e.call(function, *given.items), "a fragment")
    except Unreachable:
        result = own
    finally:
        e.block.drop_all_references()
        e.block = home
    return Static(_holding_both(e, own, result, run.value).dtype)


def _holding_both(e: Emitter, own: Scalar, result: Number, run: int) -> Scalar:
    """The promoted type, or a wider one if a thread's `run` neighbours would not fill registers."""
    if own.is_integer and scalar(result).is_float:
        message = f"a fragment of {own} cannot hold {scalar(result)}; call .astype(tn.f32) first"
        raise CompileError(message)
    promoted = e.rules.promote(own, result).sized
    if isinstance(result, Static):
        e.implicit_cast(result, promoted)
    elif own.is_float and result not in (own, BOOL) and promoted.bits < 32:
        return F32
    if promoted.bits < 32 and promoted.bits * run != 32:
        return F32 if promoted.is_float else I32
    return promoted


@handles(primitives.for_rows)
def _for_rows(e: Emitter, vector: Dynamic, warps: Static) -> Value:
    assert isinstance(vector.type, VectorType)
    return Dynamic(vector.ssa, replace(vector.type, row_warps=warps.value))


@handles(primitives.row_warps)
def _row_warps(e: Emitter, vector: Dynamic) -> Value:
    assert isinstance(vector.type, VectorType)
    return Static(vector.type.row_warps)


def _shown(value: Value) -> str:
    if not is_constant(value):
        return str(type_of(value))
    host = constant(value, "")
    return str((scalar_named_by(host) if isinstance(host, np.dtype) else None) or host)


@handles(primitives.require)
def _require(e: Emitter, condition: Value, message: Static, shown: Aggregate) -> Value:
    if not constant(e.truth(condition), "this"):
        raise CompileError(message.value.format(*map(_shown, shown.items)))
    return NONE


@handles(primitives.is_integer)
def _is_integer(e: Emitter, value: Value) -> Value:
    return Static(bool((of := number_type(type_of(value))) and of.is_integer))


@handles(primitives.check)
def _check(
    e: Emitter, condition: Value, error: Static, message: Static, values: Aggregate
) -> Value:
    e.check(e.truth(condition), error.value, message.value, *values.items)
    return NONE


def _named_barrier(action: str, e: Emitter, number: Value, threads: Value) -> Value:
    integer_of(number, "a barrier's number")
    integer_of(threads, "a barrier's count of threads")
    return e.call(collectives.named_barrier, Static(action), number, threads)


handles(block.sync)(partial(_named_barrier, "sync"))
handles(block.arrive)(partial(_named_barrier, "arrive"))
