"""Named barriers, and the primitives that `lang/tensor` is written in.

`call_on_matrix` also hands that package the calls of other intrinsics on its tiles and fragments.

`lang/tensor/primitives.py` declares the primitives and says what each means. Only Tenorite's own
code calls them, so a handler may take an argument to be the constant that its signature says.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import cast

import numpy as np
from xdsl.ir import Block

from tenorite.capture.guards import is_tenorite
from tenorite.dialects import mir
from tenorite.errors import CompileError
from tenorite.frontend.core import conversions
from tenorite.frontend.core.emitter import Emitter, Unreachable
from tenorite.frontend.core.operands import number_type_of, require_integer, require_number
from tenorite.frontend.core.special_methods import user_class
from tenorite.frontend.core.typing_rules import Number, scalar
from tenorite.frontend.core.values import (
    NONE,
    Aggregate,
    Dynamic,
    Value,
    array_type,
    is_constant,
    require_constant,
    type_error,
    type_of,
)
from tenorite.frontend.intrinsics.memory import number_named_by
from tenorite.frontend.intrinsics.registry import handles
from tenorite.frontend.library import collectives
from tenorite.frontend.semantics import arrays
from tenorite.ir.builder import UNIT
from tenorite.lang import block, fast, numbers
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
    scalar_named_by,
)

_OPERAND_NAMES = {"f32": "tf32", "i8": "s8", "f8e4m3fn": "e4m3", "f8e5m2": "e5m2"}
"""PTX's names for the types of matrix operands, where they differ from Tenorite's."""


_ELEMENTWISE = np.where, np.clip, np.isclose, np.nan_to_num, numbers.fma, numbers.rsqrt
"""The functions that take fragments, besides the ufuncs, `min`, `max`, `math` and `tn.fast`."""


def call_on_matrix(
    e: Emitter, function: object, args: Sequence[Value], kwargs: Mapping[str, Value]
) -> Value | None:
    """Compile a vector access to a tile, or an elementwise function of fragments.

    It returns None for any other call. The classes are known by their members, so that a kernel
    without them does not import them.
    """
    for cls in filter(None, map(user_class, (*args, *kwargs.values()))):
        if not is_tenorite(cls):
            continue
        if override := getattr(cls, "_overrides", {}).get(function):
            return e.caller(e, Static(override), args, kwargs)
        if hasattr(cls, "_apply") and _is_elementwise(function, len(args)):
            return e.caller(e, Static(cls._apply), [Static(function), *args], kwargs)
    return None


def _is_elementwise(function: object, argument_count: int) -> bool:
    if function is min or function is max:
        return argument_count > 1
    in_module = getattr(function, "__module__", None) in ("math", fast.__name__)
    return in_module or isinstance(function, np.ufunc) or function in _ELEMENTWISE


def _ptx_name(host: object) -> str:
    number = scalar_named_by(host)
    return _OPERAND_NAMES.get(number.name, number.name) if number else str(host)


def _modifier(name: str, value: Value, allowed: Sequence[str]) -> str:
    """Return the PTX spelling of one of an instruction's modifiers, which must be in `allowed`."""
    host = require_constant(value, f"'{name}'")
    parts = host if name == "type" and isinstance(host, tuple) else (host,)
    modifier = ".".join(dict.fromkeys(map(_ptx_name, parts)))
    if modifier not in allowed:
        choices = allowed if len(allowed) < 10 else [*allowed[:2], "...", allowed[-1]]
        raise CompileError(f"'{name}' is one of {', '.join(choices)}; not {host!r}")
    return modifier


def _operand(e: Emitter, expected: str, value: Value) -> Dynamic:
    """Convert an operand to the register type, or check it for the memory space, that is named."""
    if expected in mir.REGISTER_TYPES:
        if (to := mir.REGISTER_TYPES[expected]).is_integer:
            require_integer(value, "this")
        return e.materialise(e.cast(value, to))
    if (ty := array_type(value)) is None or ty.space != expected:
        actual = f"one in {ty.space} memory" if ty else str(type_of(value))
        raise CompileError(f"this needs an array in {expected} memory, not {actual}")
    return e.materialise(value)


@handles(primitives.instruction)
def _instruction(e: Emitter, name: Static, operands: Aggregate, modifiers: Aggregate) -> Value:
    spec = mir.INSTRUCTIONS[name.value].spec
    assert isinstance(modifiers.kind, Keywords)
    keywords = dict(zip(modifiers.kind.names, modifiers.items, strict=True))
    chosen = {
        key: _modifier(key, keywords[key], allowed) for key, allowed in spec.modifiers.items()
    }
    variant = spec.variant(chosen)
    inputs = [_operand(e, *pair) for pair in zip(variant.operands, operands.items, strict=True)]
    types = [
        mir.instruction_result_type(ty, inputs[0].mir_type if inputs else None)
        for ty in variant.results
    ]
    words = tuple(chosen.values())
    results = e.op_results(mir.InstructionOp, inputs, types, which=spec.name, words=words)
    return Aggregate(tuple(results)) if spec.build_variant else results[0] if results else NONE


@handles(primitives.aligned_shared)
def _aligned_shared(e: Emitter, count: Static, dtype: Value, alignment: Static) -> Value:
    ty = ArrayType(number_named_by(dtype).sized, (count.value,), "contiguous", "shared")
    if ty.nbytes > 2**30:
        raise CompileError(f"this tile takes {ty.nbytes} bytes, far more than a block has")
    return e.op(mir.AllocOp, ty, label="", alignment=alignment.value)


@handles(primitives.element)
def _element(e: Emitter, array: Dynamic, index: Value, width: Value) -> Value:
    arrays.scalar_element(array)
    if width == NONE:
        positions = [e.materialise(e.cast(item, INT)) for item in arrays.indices_of(index)]
    else:
        require_integer(width, "the width")
        if (count := int(require_constant(width, "the width"))) < 1:
            raise CompileError(f"the width must be at least 1, not {count}")
        positions = arrays.check_indices(e, array, index, count if count > 1 else None)
    return arrays.subarray(e, array, positions)


@handles(primitives.offset_view)
def _moved(e: Emitter, array: Value, index: Aggregate) -> Value:
    for axis, start in enumerate(index.items):
        count, step = arrays.size(e, array, axis), e.materialise(Static(1))
        ty = mir.sliced_type(arrays.type_of_array(array), axis, count.ssa, step.ssa)
        array = e.op(mir.SliceOp, ty, array, e.cast(start, INT), count, step, axis=axis)
    return array


@handles(primitives.address)
def _address(e: Emitter, array: Value, index: Value) -> Value:
    return e.op(mir.AddressOp, INT, array, *arrays.indices_of(index))


@handles(primitives.tensor_map)
def _tensor_map(
    e: Emitter, array: Value, rows: Static, columns: Static, transposed: Static
) -> Value:
    if (ty := array_type(array)) is None or ty.space != "global":
        raise type_error(array, "TMA needs an array that is an argument of the kernel, not this {}")
    if not 2 <= ty.rank <= 5:
        raise CompileError(f"TMA needs an array of rank 2 to 5, not {ty.rank}")
    arrays.scalar_element(array)
    flag = UNIT if transposed.value else None
    return e.op(
        mir.TensorMapOp,
        mir.TENSOR_MAP,
        array,
        rows=rows.value,
        columns=columns.value,
        transposed=flag,
    )


@handles(primitives.unpack_register)
def _unpacked(e: Emitter, word: Value, dtype: Value) -> Value:
    ty = number_named_by(dtype)
    return e.op(mir.BitcastOp, VectorType(ty, 32 // ty.bits), word)


@handles(primitives.interleaved)
def _interleaved(e: Emitter, sequences: Aggregate) -> Value:
    columns = (cast(Aggregate, sequence).items for sequence in sequences.items)
    return Aggregate(tuple(item for row in zip(*columns, strict=True) for item in row))


@handles(primitives.result_dtype)
def _result_dtype(e: Emitter, dtype: Value, run: Static, function: Value, args: Aggregate) -> Value:
    element, current_block = number_named_by(dtype), e.block
    e.block = Block()  # only the result's type is wanted, so the call's ops are thrown away
    try:
        result = require_number(e.call(function, *args.items), "a fragment")
    except Unreachable:
        result = element
    finally:
        e.block.drop_all_references()
        e.block = current_block
    return Static(_fragment_element_type(e, element, result, run.value).dtype)


def _fragment_element_type(e: Emitter, element: Scalar, result: Number, run: int) -> Scalar:
    """Return the element type that holds both a fragment's elements and a function's results.

    It is the promoted type, or a wider one if a thread's `run` adjacent elements would not fill a
    32-bit register.
    """
    if element is BOOL and scalar(result) is BOOL:
        return BOOL
    if element is not BOOL and element.is_integer and scalar(result).is_float:
        message = (
            f"a fragment of {element} cannot hold {scalar(result)}; call .astype(tn.f32) first"
        )
        raise CompileError(message)
    promoted = e.rules.promote(element, result).sized
    if isinstance(result, Static):
        e.implicit_cast(result, promoted)
    elif element.is_float and result not in (element, BOOL) and promoted.bits < 32:
        return F32
    if promoted.bits < 32 and promoted.bits * run != 32:
        return F32 if promoted.is_float else I32
    return promoted


@handles(primitives.as_row_vector)
def _for_rows(e: Emitter, vector: Dynamic, warps: Static) -> Value:
    assert isinstance(vector.type, VectorType)
    return Dynamic(vector.ssa, replace(vector.type, row_warps=warps.value))


@handles(primitives.as_column_vector)
def _for_columns(e: Emitter, vector: Dynamic, run: Static) -> Value:
    assert isinstance(vector.type, VectorType)
    return Dynamic(vector.ssa, replace(vector.type, column_run=run.value))


@handles(primitives.column_run)
def _column_run(e: Emitter, vector: Dynamic) -> Value:
    assert isinstance(vector.type, VectorType)
    return Static(vector.type.column_run)


@handles(primitives.as_stored)
def _as_stored(e: Emitter, value: Value, dtype: Value) -> Value:
    return conversions.cast_for_store(e, value, number_named_by(dtype).sized)


@handles(primitives.row_warps)
def _row_warps(e: Emitter, vector: Dynamic) -> Value:
    assert isinstance(vector.type, VectorType)
    return Static(vector.type.row_warps)


def _describe(value: Value) -> str:
    """Return the text for a value in an error message: a constant itself, or else its type."""
    if not is_constant(value):
        return str(type_of(value))
    host = require_constant(value, "")
    return str((scalar_named_by(host) if isinstance(host, np.dtype) else None) or host)


@handles(primitives.require)
def _require(e: Emitter, condition: Value, message: Static, values: Aggregate) -> Value:
    if not require_constant(e.truth(condition), "this"):
        raise CompileError(message.value.format(*map(_describe, values.items)))
    return NONE


@handles(primitives.is_integer)
def _is_integer(e: Emitter, value: Value) -> Value:
    return Static(bool((ty := number_type_of(value)) and ty.is_integer))


@handles(primitives.check)
def _check(
    e: Emitter, condition: Value, error: Static, message: Static, values: Aggregate
) -> Value:
    e.check(e.truth(condition), error.value, message.value, *values.items)
    return NONE


@handles(block.sync, "sync")
@handles(block.arrive, "arrive")
def _named_barrier(action: str, e: Emitter, number: Value, threads: Value) -> Value:
    require_integer(number, "a barrier's number")
    require_integer(threads, "a barrier's count of threads")
    return e.call(collectives.named_barrier, Static(action), number, threads)
