"""Lowers one function: its parameters, its attributes, then its blocks."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import astuple
from itertools import islice

from xdsl.dialects.builtin import i8
from xdsl.ir import Attribute, Block, BlockArgument, Operation, SSAValue

from tenorite import abi
from tenorite.analysis.access_rules import check_accesses
from tenorite.analysis.cfg import blocks_in_reverse_postorder
from tenorite.analysis.effects import Effects, effects_of, must_trap
from tenorite.analysis.lifetimes import check_local_arrays
from tenorite.dialects import llvm, mir, nvvm
from tenorite.ir.builder import UNIT, attribute, named_block
from tenorite.ir.locations import error_at
from tenorite.passes.edit import erase_unreachable
from tenorite.passes.lower import kernel_metadata
from tenorite.passes.lower.check_failure import Reporter
from tenorite.passes.lower.context import Lowering, Rule, flat_types, lowered
from tenorite.passes.lower.hardware import tensor_map_of
from tenorite.passes.lower.instructions import Instructions
from tenorite.passes.lower.reductions import find_reductions
from tenorite.passes.lower.shared import SharedMemory
from tenorite.passes.lower.symbols import Symbols
from tenorite.types.core import BOOL, ArrayHints, ArrayType

Attributes = dict[str, Attribute]

_SERVICES = {mir.PrintOp: "log", mir.GridCounterOp: "counter", mir.AssertOp: "record"}
"""The pointers that follow a kernel's own parameters, in order, and the op that needs each."""


def lower_function(
    function: mir.FuncOp, symbols: Symbols, rules: Mapping[type[Operation], Rule]
) -> llvm.FuncOp:
    inputs, results = (
        [lowered(mir.decode(each)) for each in side]
        for side in (function.function_type.inputs, function.function_type.outputs)
    )
    if not function.body.first_block:
        return llvm.FuncOp.declare(function.symbol, inputs, results, function.location)
    erase_unreachable(function.body)
    check_local_arrays(function)
    effects = effects_of(function)
    check_accesses(function, effects)
    # A kernel's bool parameter is a byte, as in C.
    types = [
        i8 if each == mir.BOOL and function.is_kernel else each
        for each in _flat(function.entry.args)
    ]
    entry = Block(arg_types=types)
    out = Instructions(entry, function.location)
    widths = [len(op.values) for op in function.operations() if isinstance(op, mir.AssertOp)]
    maps = {
        op: tensor_map_of(op, function, op.result in effects.written)
        for op in function.operations()
        if isinstance(op, mir.TensorMapOp)
    }
    described = {each: _add_tensor_map(entry) for each in dict.fromkeys(maps.values())}
    services = _add_services(function, entry)
    attributes = [
        *_parameter_attributes(function, effects),
        *(
            {llvm.GRID_CONSTANT: UNIT, kernel_metadata.TENSOR_MAP: attribute(astuple(each))}
            for each in described
        ),
        *({} for _ in services),
    ]
    shared = SharedMemory(function, symbols)
    reporter = Reporter(
        out, services.get(mir.AssertOp), max(widths, default=0), must_trap(function)
    )
    state = Lowering(out, function, symbols, shared, reporter, services)
    state.tensor_maps = {op: described[each] for op, each in maps.items()}
    state.reductions = find_reductions(function, effects)

    order = blocks_in_reverse_postorder(function.entry)
    state.blocks = {block: named_block(block.name_hint, _flat(block.args)) for block in order[1:]}
    for block in order:
        if block is not function.entry:
            out.enter(state.blocks[block])
        _bind_arguments(state, block.args, out.block.args)
        for op in block.ops:
            if (rule := rules.get(type(op))) is None:
                first = "mem2reg and inline" if op.dialect_name() == "mir" else "lower-dialects"
                raise error_at(op, f"cannot lower {op.name}", f"run {first} first")
            out.location = op.location
            if (value := rule(state, op)) is not None:
                state.values[op.results[0]] = value
                if op.results[0].name_hint and not isinstance(value.owner, llvm.ConstantOp):
                    value.name_hint = value.name_hint or op.results[0].name_hint
    out.location = function.location
    reporter.finish()

    sizes = (
        abi.TENSOR_MAP_BYTES if llvm.GRID_CONSTANT in noted else llvm.size_of(of)
        for of, noted in zip(entry.arg_types, attributes, strict=True)
    )
    if function.is_kernel and (size := abi.parameter_offsets(sizes)[-1]) > abi.MAX_PARAMETER_BYTES:
        message = f"the parameters take {size} bytes, but the limit is {abi.MAX_PARAMETER_BYTES}"
        raise error_at(function, message, "pass an array in place of a long tuple")
    result = llvm.FuncOp.define(function.symbol, out.finish(), results, function.location)
    result.set_parameter_attributes(attributes)
    if function.is_kernel:
        result.attributes.update(_kernel_attributes(function, shared))
    return result


def _add_tensor_map(entry: Block) -> SSAValue:
    parameter = entry.insert_arg(llvm.pointer(llvm.GENERIC), len(entry.args))
    parameter.name_hint = "tensor_map"
    return parameter


def _add_services(function: mir.FuncOp, entry: Block) -> dict[type[Operation], SSAValue]:
    present = set(map(type, function.operations()))
    services: dict[type[Operation], SSAValue] = {}
    for kind in (each for each in _SERVICES if each in present):
        if not function.is_kernel:
            raise error_at(function, f"a function that is not inlined cannot have {kind.name}")
        services[kind] = entry.insert_arg(llvm.pointer(llvm.GLOBAL), len(entry.args))
        services[kind].name_hint = _SERVICES[kind]
    return services


def _flat(values: Sequence[SSAValue]) -> list[Attribute]:
    return [each for value in values for each in flat_types(value)]


def _bind_arguments(
    state: Lowering, arguments: Sequence[BlockArgument], flat: Sequence[BlockArgument]
) -> None:
    remaining = iter(flat)
    for argument in arguments:
        parts: list[SSAValue] = list(islice(remaining, len(flat_types(argument))))
        if name := argument.name_hint:
            axes = range(len(parts) // 2)
            names = [
                name,
                *(f"{name}.{what}{axis}" for what in ("size", "stride") for axis in axes),
            ]
            for part, part_name in zip(parts, names, strict=True):
                part.name_hint = part_name
        if mir.decode(argument.type) is BOOL and parts[0].type == i8:
            parts = [state.out.icmp("ne", parts[0], 0)]
        state.bind(argument, parts)


def _parameter_attributes(kernel: mir.FuncOp, effects: Effects) -> Iterator[Attributes]:
    pairs = list(zip(kernel.entry.args, kernel.facts, strict=True))
    overlap_is_written = any(arg in effects.written for arg, facts in pairs if not facts.distinct)
    for arg, facts in pairs:
        array = mir.decode(arg.type)
        if not isinstance(array, ArrayType):
            yield {}
            continue
        written = arg in effects.written
        pointer: Attributes = {
            kernel_metadata.ARRAY: attribute("write" if written else "read"),
            llvm.ALIGN: attribute(16 if facts.aligned else array.element.alignment),
        }
        # `noalias` also tells LLVM that no other thread writes the array, so that accesses may
        # cross a barrier. Hence the conditions beyond overlap.
        if not effects.acquires and not (written and effects.shares_writes):
            if facts.distinct or not overlap_is_written:
                pointer[llvm.NOALIAS] = UNIT
            if not written and llvm.NOALIAS in pointer:
                pointer[llvm.READONLY] = UNIT
        yield pointer
        yield from _extent_attributes(array, facts)


def _extent_attributes(array: ArrayType, facts: ArrayHints) -> Iterator[Attributes]:
    limit = 2**31 if facts.small else 2**62
    yield from [{llvm.RANGE: attribute((0, limit))}] * array.rank
    yield from [{llvm.RANGE: attribute((-limit, limit))} if facts.small else {}] * array.rank


def _kernel_attributes(kernel: mir.FuncOp, shared: SharedMemory) -> Attributes:
    options = kernel.options
    attributes: Attributes = {llvm.KERNEL: UNIT}
    if options.block:
        attributes[llvm.REQUIRED_BLOCK] = attribute(options.block)
    if options.max_registers:
        attributes[llvm.MAX_REGISTERS] = attribute(options.max_registers)
    for op in (each for each in kernel.operations() if isinstance(each, mir.InstructionOp)):
        if op.kind.spec.arch_specific:
            attributes[kernel_metadata.WGMMA] = UNIT
        if op.kind is nvvm.SetRegistersOp:
            if not options.block:
                message = "a kernel that moves registers must have a fixed block"
                raise error_at(op, message, "declare it with @tn.kernel(block=...)")
            # Without a known count of registers at the start, ptxas ignores the instruction.
            attributes[llvm.LEAST_BLOCKS] = attribute(1)
    if options.lineinfo:
        attributes[llvm.LINE_TABLE] = UNIT
    prints = [op for op in kernel.operations() if isinstance(op, mir.PrintOp)]
    if messages := dict.fromkeys(mir.message_for(op.message, op.values) for op in prints):
        attributes[kernel_metadata.PRINTS] = attribute(tuple(map(astuple, messages)))
    if any(isinstance(op, mir.GridCounterOp) for op in kernel.operations()):
        attributes[kernel_metadata.COOPERATIVE] = UNIT
    if shared.size:
        name = (
            kernel_metadata.DYNAMIC_SHARED if shared.is_dynamic else kernel_metadata.STATIC_SHARED
        )
        attributes[name] = attribute(shared.size)
    return attributes
