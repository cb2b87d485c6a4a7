"""Lowers one function: its parameters, its blocks, and then its attributes."""

from collections.abc import Iterator
from dataclasses import astuple

from xdsl.dialects.builtin import i8
from xdsl.ir import Attribute, SSAValue

from tenorite import abi
from tenorite.analysis.access_rules import check_accesses
from tenorite.analysis.effects import MemoryEffects, is_accessed, memory_effects
from tenorite.analysis.lifetimes import check_local_arrays
from tenorite.dialects import llvm, mir, nvvm
from tenorite.ir.builder import UNIT, attribute, named_block
from tenorite.ir.debug_types import DEBUG_BUILD
from tenorite.ir.locations import error_at
from tenorite.passes.conversion.core import flat_types
from tenorite.passes.edit import erase_unreachable_blocks
from tenorite.passes.lower import early_launch, kernel_metadata
from tenorite.passes.lower.context import Lowering, llvm_type, lowered_parts
from tenorite.passes.lower.hardware import describe_tensor_map
from tenorite.passes.lower.llvm_builder import LlvmBuilder
from tenorite.passes.lower.reductions import find_reductions
from tenorite.passes.lower.shared import SharedMemory
from tenorite.passes.lower.symbols import ModuleSymbols
from tenorite.passes.lower.views import narrowed_grain
from tenorite.types.core import ArrayHints, ArrayType, Scalar

Attributes = dict[str, Attribute]

_HIDDEN_PARAMETERS = {mir.PrintOp: "log", mir.GridCounterOp: "counter", mir.AssertOp: "record"}
"""The pointers that follow a kernel's own parameters, in order, by the op that needs each."""


def lower_function(function: mir.FuncOp, symbols: ModuleSymbols) -> llvm.FuncOp:
    results = [llvm_type(mir.decode(ty)) for ty in function.function_type.outputs]
    if not function.body.first_block:
        inputs = [llvm_type(mir.decode(ty)) for ty in function.function_type.inputs]
        return llvm.FuncOp.declare(function.symbol, inputs, results, function.location)
    if function.has_tiles:
        raise error_at(function, "this tile kernel has no thread code", "run the tile passes first")
    erase_unreachable_blocks(function.body)
    check_local_arrays(function)
    effects = memory_effects(function)
    check_accesses(function, effects)
    if function.is_visible:
        from tenorite.passes.lower.device_function import lower_device_function  # rarely needed

        return lower_device_function(function, symbols)

    # A kernel's bool parameter is a byte, as in C.
    types = flat_types(lowered_parts, function.entry.arg_types)
    entry = named_block(None, [i8 if function.is_kernel and ty == mir.BOOL else ty for ty in types])
    state = Lowering(LlvmBuilder(entry, function.location), function, symbols)
    state.reductions = find_reductions(function, effects)
    attributes = [
        *_parameter_attributes(function, effects),
        *_add_tensor_maps(state, function, effects),
        *_add_hidden_parameters(state, function),
    ]
    state.convert_region(function.body, entry)
    state.out.location = function.location
    if record := state.hidden_parameters.get(mir.AssertOp):
        state.reporter.emit_reports(record)
    if early_launch.launches_early(function):
        early_launch.add_wait(state.out, [*dict.fromkeys(state.tensor_maps.values())])
    result = llvm.FuncOp.define(function.symbol, state.out.finish(), results, function.location)
    result.set_parameter_attributes(attributes)
    if function.is_kernel:
        _check_parameter_bytes(result)
        result.attributes.update(_kernel_attributes(function, state.shared))
    return result


def _add_pointer_parameter(state: Lowering, name: str, address_space: int) -> SSAValue:
    entry = state.out.blocks[0]
    parameter = entry.insert_arg(llvm.pointer(address_space), len(entry.args))
    parameter.name_hint = name
    return parameter


def _add_tensor_maps(
    state: Lowering, kernel: mir.FuncOp, effects: MemoryEffects
) -> Iterator[Attributes]:
    """Add a parameter for each distinct tensor map, and yield its attributes."""
    parameters = {}
    for op in kernel.operations():
        if isinstance(op, mir.TensorMapOp):
            tensor_map = describe_tensor_map(op, kernel, op.result in effects.written)
            if tensor_map not in parameters:
                parameters[tensor_map] = _add_pointer_parameter(state, "tensor_map", llvm.GENERIC)
                fields = kernel_metadata.describe_map_parameter(tensor_map)
                yield {llvm.GRID_CONSTANT: UNIT, kernel_metadata.TENSOR_MAP: fields}
            state.tensor_maps[op] = parameters[tensor_map]


def _add_hidden_parameters(state: Lowering, function: mir.FuncOp) -> Iterator[Attributes]:
    """Add each hidden parameter that the function needs, and yield its attributes."""
    op_types = set(map(type, function.operations()))
    for op_type, name in _HIDDEN_PARAMETERS.items():
        if op_type in op_types:
            if not function.is_kernel:
                message = f"a function that is not inlined cannot have {op_type.name}"
                raise error_at(function, message)
            state.hidden_parameters[op_type] = _add_pointer_parameter(state, name, llvm.GLOBAL)
            yield {}


def _check_parameter_bytes(kernel: llvm.FuncOp) -> None:
    parameters = zip(kernel.entry.arg_types, kernel.parameter_attributes(), strict=True)
    sizes = (
        abi.TENSOR_MAP_BYTES if llvm.GRID_CONSTANT in attributes else llvm.size_of(ty)
        for ty, attributes in parameters
    )
    if (size := abi.parameter_offsets(sizes)[-1]) > abi.MAX_PARAMETER_BYTES:
        message = f"the parameters take {size} bytes, but the limit is {abi.MAX_PARAMETER_BYTES}"
        raise error_at(
            kernel, message, "pass an array in place of a long tuple, or a list of arrays"
        )


def _parameter_attributes(kernel: mir.FuncOp, effects: MemoryEffects) -> Iterator[Attributes]:
    """Yield the attributes of each lowered parameter, which tell LLVM the launch's hints."""
    parameters = list(zip(kernel.entry.args, kernel.hints, strict=True))
    attributes = kernel.parameter_attributes()
    writes_overlap = any(arg in effects.written for arg, hints in parameters if not hints.distinct)
    has_shadows = any(mir.SHADOW_OF in own for own in attributes)
    for arg, hints in parameters:
        array = mir.decode(arg.type)
        assert isinstance(array, Scalar | ArrayType)
        described = kernel_metadata.describe_argument(array, hints) if kernel.is_kernel else {}
        if not isinstance(array, ArrayType):
            yield {**described}
            continue
        written = arg in effects.written
        pointer: Attributes = {
            kernel_metadata.ARRAY: attribute("write" if written else "read"),
            llvm.ALIGN: attribute(16 if hints.aligned else array.element.alignment),
        }
        # `noalias` also tells LLVM that no other thread writes the array, so that accesses may
        # cross a barrier. Hence the conditions beyond overlap.
        if not effects.acquires and not (written and effects.shares_writes):
            if hints.distinct or not writes_overlap:
                pointer[llvm.NOALIAS] = UNIT
            if not written and llvm.NOALIAS in pointer:
                pointer[llvm.READONLY] = UNIT
        for name in (mir.BUFFER, mir.LIST, mir.COVERS):
            if name in attributes[arg.index]:
                pointer[name] = attributes[arg.index][name]
        if has_shadows and not is_accessed(arg):
            pointer[kernel_metadata.UNTOUCHED] = UNIT
        yield {**pointer, **described}
        yield from _size_and_stride_attributes(array, hints)


def _size_and_stride_attributes(array: ArrayType, hints: ArrayHints) -> Iterator[Attributes]:
    limit = 2**31 if hints.small else 2**62
    yield from [{llvm.RANGE: attribute((0, limit))}] * array.rank
    yield from [{llvm.RANGE: attribute((-limit, limit))} if hints.small else {}] * array.rank


def _kernel_attributes(kernel: mir.FuncOp, shared: SharedMemory) -> Attributes:
    options = kernel.options
    attributes: Attributes = {llvm.KERNEL: UNIT}
    if options.block:
        attributes[llvm.REQUIRED_BLOCK] = attribute(options.block)
    if kernel.is_tile_kernel:
        attributes[kernel_metadata.TILE] = UNIT
    if mir.HAS_PRODUCER in kernel.attributes and "cluster" in kernel.attributes:
        attributes[kernel_metadata.CLUSTER] = kernel.attributes["cluster"]
    if mir.ASSUMES in kernel.attributes:
        attributes[kernel_metadata.ASSUMES] = kernel.attributes[mir.ASSUMES]
    if options.max_registers:
        attributes[llvm.MAX_REGISTERS] = attribute(options.max_registers)
    ops = [*kernel.operations()]
    for op in ops:
        if not isinstance(op, mir.InstructionOp):
            continue
        if op.op_class.spec.arch_specific:
            attributes[kernel_metadata.WGMMA] = UNIT
        if op.op_class is nvvm.SetRegistersOp:
            if not options.block:
                message = "a kernel that reallocates registers must have a fixed block size"
                raise error_at(op, message, "declare it with @tn.kernel(block=...)")
            # Without a known register count at the start, ptxas ignores the instruction.
            attributes[llvm.MIN_BLOCKS] = attribute(1)
    if early_launch.launches_early(kernel):
        attributes[kernel_metadata.EARLY_LAUNCH] = UNIT
    if kernel.has_small_grid:
        attributes[kernel_metadata.SMALL_GRID] = UNIT
    if options.debug:
        attributes[DEBUG_BUILD] = UNIT
        if not (options.block or kernel_metadata.WGMMA in attributes):
            # Unoptimised code must still leave enough registers for the largest block.
            attributes.setdefault(llvm.MAX_REGISTERS, attribute(64))
    if options.has_line_table:
        attributes[llvm.LINE_TABLE] = UNIT
    prints = [op for op in ops if isinstance(op, mir.PrintOp)]
    if messages := dict.fromkeys(mir.message_for(op.message, op.values) for op in prints):
        attributes[kernel_metadata.PRINTS] = attribute(tuple(map(astuple, messages)))
    if any(isinstance(op, mir.GridCounterOp) for op in ops):
        attributes[kernel_metadata.COOPERATIVE] = UNIT
    if grain := narrowed_grain(kernel):
        attributes[kernel_metadata.GRAIN] = attribute(grain)
    if shared.size:
        name = (
            kernel_metadata.DYNAMIC_SHARED if shared.is_dynamic else kernel_metadata.STATIC_SHARED
        )
        attributes[name] = attribute(shared.size)
    return attributes
