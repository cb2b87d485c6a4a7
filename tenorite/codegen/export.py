"""Exports a module of `llvm` and `nvvm` ops as LLVM IR text.

xDSL's exporter is not used, because it drops alignment, atomic orderings and function attributes.
"""

import re
import struct
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Attribute, Block, Operation, SSAValue

from tenorite.analysis.cfg import blocks_in_reverse_postorder
from tenorite.analysis.edges import outgoing_edges
from tenorite.codegen.line_table import LineTable
from tenorite.codegen.quoting import identifier, quoted
from tenorite.dialects import llvm, nvvm
from tenorite.dialects.llvm import type_text
from tenorite.ir.builder import python_value
from tenorite.ir.debug_types import DEBUG_BUILD
from tenorite.ir.locations import error_at
from tenorite.ir.nodes import operands_of

_MAX_SPELLED_RESULTS = 4
"""More results than this get a named struct type, since each `extractvalue` repeats the type."""
_LIKELY = '!{!"branch_weights", i32 2000, i32 1}'


class Callee(NamedTuple):
    """What an op of the GPU calls: the name of a function, or an `asm` expression."""

    text: str
    is_asm: bool = False


class Chain(NamedTuple):
    """Ops of one block that are written as one `asm` call, with the last's place and results."""

    ops: Sequence[Operation]
    callee: str
    operands: Sequence[SSAValue]


class Conventions:
    """The parts of LLVM IR that depend on the machine. These defaults assume nothing of it."""

    def __init__(self, triple: str | None = None, kernel_convention: str = "") -> None:
        self.triple, self.kernel_convention = triple, kernel_convention

    def function_attributes(self, function: llvm.FuncOp) -> list[str]:
        return []

    def parameter_attributes(self, attributes: Mapping[str, Attribute]) -> list[str]:
        return []

    def chains(self, ops: Sequence[Operation]) -> Iterable[Chain]:
        """Find the chains among the instructions of a block."""
        return ()

    def callee(self, op: nvvm.NvvmOp | llvm.InlineAsmOp) -> Callee:
        """Name a function for the back end to define: the op, its modifiers and address spaces."""
        if isinstance(op, llvm.InlineAsmOp):
            raise error_at(op, "only the nvptx back end can compile inline PTX")
        spaces = (f"p{ty.data}" for ty in op.operand_types if isinstance(ty, llvm.PointerType))
        return Callee(".".join([op.name, *op.modifiers.values(), *spaces]))


def export_llvm_ir(
    module: ModuleOp, *, triple: str | None = None, kernel_convention: str = ""
) -> str:
    """Return the LLVM IR of a module at the `llvm` stage, for any machine.

    Each `nvvm` op becomes a call of an external function, such as `@nvvm.read.ptx.sreg.tid.x`.
    `kernel_convention` is the kernels' calling convention, such as "amdgpu_kernel".
    """
    return export(module, Conventions(triple, kernel_convention))


def export(module: ModuleOp, conventions: Conventions) -> str:
    """Return the module's LLVM IR, for the machine that has these conventions."""
    triple = conventions.triple
    declarations: dict[str, str] = {}
    structs: dict[str, str] = {}
    line_table, parts = _metadata_for(module), list[str]()
    for op in module.ops:
        if isinstance(op, llvm.GlobalOp):
            parts.append(_global(op))
        elif not isinstance(op, llvm.FuncOp):
            raise error_at(op, f"cannot export {op.name}", "run lower first")
        elif op.body.first_block:
            parts.append(_FunctionWriter(op, declarations, structs, line_table, conventions).text())
        else:
            inputs = ", ".join(map(type_text, op.function_type.inputs))
            result = _return_type(op.function_type.outputs)
            # LLVM would turn the host's `fmod(x, NaN)` into poison.
            attrs = "nobuiltin" + " convergent nounwind" * (llvm.CONVERGENT in op.attributes)
            parts.append(f"declare {result} @{identifier(op.symbol)}({inputs}) {attrs}")
    head = triple and f"target triple = {quoted(triple)}"
    types = "\n".join(f"{name} = type {body}" for body, name in structs.items())
    tail = "\n".join(declarations.values()), line_table.text()
    return "\n\n".join(filter(None, (head, types, *parts, *tail))) + "\n"


def _metadata_for(module: ModuleOp) -> LineTable:
    """Return the builder of debug metadata. One debug build makes the whole module one."""
    if not any(DEBUG_BUILD in op.attributes for op in module.ops):
        return LineTable()
    from tenorite.codegen.debug_info import DebugInfo  # few compiles need it

    return DebugInfo(module)


def _global(op: llvm.GlobalOp) -> str:
    # An initialised shared global aborts the back end.
    value = " undef" if op.linkage.data == "internal" else ""
    if op.value is not None:
        value = ' c"' + re.sub("..", r"\\\g<0>", op.value.data) + '"'
    space, kind = op.addr_space.value.data, "global" if op.value is None else "constant"
    return (
        f"@{identifier(op.sym_name.data)} = {op.linkage.data} addrspace({space}) "
        f"{kind} {type_text(op.content)}{value}, align {op.alignment.value.data}"
    )


def _return_type(types: Iterable[Attribute]) -> str:
    texts = [*map(type_text, types)]
    return f"{{{', '.join(texts)}}}" if len(texts) > 1 else "".join(texts) or "void"


def _literal(op: llvm.ConstantOp) -> str:
    if llvm.is_float(op.result.type):
        # In hex, because LLVM refuses a decimal that the type cannot hold exactly.
        return f"0x{struct.pack('>d', op.number).hex().upper()}"
    return str(bool(op.number)).lower() if llvm.bits_of(op.result.type) == 1 else str(op.number)


_INLINE_OPERANDS: dict[type[Operation], Callable[[Any], str]] = {
    llvm.ConstantOp: _literal,
    llvm.UndefOp: lambda op: "undef",
    llvm.ZeroOp: lambda op: "zeroinitializer",
    llvm.AddressOfOp: lambda op: f"@{identifier(op.symbol)}",
}
"""The ops that become operands in LLVM IR instead of instructions, and the text of each."""


def _parameter(ty: Attribute, attributes: dict[str, Attribute], conventions: Conventions) -> str:
    parts = [type_text(ty)]
    parts += (name[5:] for name in (llvm.NOALIAS, llvm.READONLY) if name in attributes)
    if llvm.ALIGN in attributes:
        parts.append(f"align {python_value(attributes[llvm.ALIGN])}")
    parts += conventions.parameter_attributes(attributes)
    if llvm.RANGE in attributes:
        parts.append(f"range({type_text(ty)} {comma_separated(attributes[llvm.RANGE])})")
    return " ".join(parts)


def comma_separated(numbers: Attribute) -> str:
    values = python_value(numbers)
    return ",".join(map(str, values)) if isinstance(values, tuple) else str(values)


class _FunctionWriter:
    """Writes one function definition. Block arguments become phi nodes."""

    def __init__(
        self,
        function: llvm.FuncOp,
        declarations: dict[str, str],
        structs: dict[str, str],
        line_table: LineTable,
        conventions: Conventions,
    ) -> None:
        self._function, self._declarations, self._conventions = function, declarations, conventions
        self._metadata, self._structs = line_table, structs
        self._returned = ""
        """The type that the latest call returns."""
        self._line_table = line_table if llvm.LINE_TABLE in function.attributes else None
        self._blocks = blocks_in_reverse_postorder(function.entry)
        self._names: dict[SSAValue | Block, str] = {}
        self._incoming: dict[Block, list[tuple[str, Any]]] = {block: [] for block in self._blocks}
        self._split_edges: dict[Operation, str] = {}
        self._instructions: dict[Block, list[Operation]] = {}
        self._chains: dict[Operation, Chain] = {}
        for block in self._blocks:
            self._name(block, "b")
            for arg in block.args:
                self._name(arg, "param" if block is self._blocks[0] else "v")
            instructions = self._instructions[block] = []
            for op in block.ops:
                if inline := _INLINE_OPERANDS.get(type(op)):
                    self._names[op.results[0]] = inline(op)
                else:
                    instructions.append(op)
            if not self._line_table:  # which needs a location for each op
                self._join_chains(instructions)
            for op in instructions:
                for result in op.results:
                    self._name(result, "v")
            self._record_edges(self._names[block], instructions[-1])

    def _join_chains(self, instructions: list[Operation]) -> None:
        """Leave only the last op of each chain among the instructions."""
        if chains := [*self._conventions.chains(instructions)]:
            self._chains.update((chain.ops[-1], chain) for chain in chains)
            joined = {op for chain in chains for op in chain.ops[:-1]}
            instructions[:] = [op for op in instructions if op not in joined]

    def _name(self, item: SSAValue | Block, default: str) -> None:
        hint, number = item.name_hint, len(self._names)
        self._names[item] = "%" + identifier(f"{hint}.{number}") if hint else f"%{default}.{number}"

    def _record_edges(self, label: str, terminator: Operation) -> None:
        for index, (target, arguments) in enumerate(outgoing_edges(terminator)):
            if index and target is terminator.successors[0]:
                # A phi cannot tell two edges from one block apart, so the second gets a block.
                label = self._split_edges[terminator] = f"%detour{len(self._split_edges)}"
            self._incoming[target].append((label, arguments))

    def text(self) -> str:
        function, names = self._function, self._names
        parameters = ", ".join(
            f"{_parameter(arg.type, attributes, self._conventions)} {names[arg]}"
            for arg, attributes in zip(
                function.entry.args, function.parameter_attributes(), strict=True
            )
        )
        # Any function may reach a barrier, and LLVM must not copy one into the arms of a branch.
        attrs = ["convergent", "nounwind"]
        if llvm.COROUTINE in function.attributes:
            attrs.append("presplitcoroutine")
        attrs += self._conventions.function_attributes(function)
        if self._line_table:
            attrs.append(f"!dbg {self._line_table.enter(function)}")
        convention = self._conventions.kernel_convention * function.is_kernel
        head = f"{convention} {_return_type(function.function_type.outputs)}".lstrip()
        text = [f"define {head} @{identifier(function.symbol)}({parameters}) {' '.join(attrs)} {{"]
        for block in self._blocks:
            text.append(f"{names[block][1:]}:")
            if block is not function.entry:
                text += (self._phi(block, index) for index in range(len(block.args)))
            if table := self._line_table:
                ops = self._instructions[block]
                text += (table.records(op, names.__getitem__) + self._line(op) for op in ops)
            else:
                text += map(self._line, self._instructions[block])
        for terminator, label in self._split_edges.items():
            text += f"{label[1:]}:", f"  br label {names[terminator.successors[0]]}"
        return "\n".join([*text, "}"])

    def _phi(self, block: Block, index: int) -> str:
        arg, names = block.args[index], self._names
        sources = (f"[{names[passed[index]]}, {label}]" for label, passed in self._incoming[block])
        return f"  {names[arg]} = phi {type_text(arg.type)} {', '.join(sources)}"

    def _line(self, op: Operation) -> str:
        line, results = self._instruction(op), [*map(self._names.__getitem__, op.results)]
        if self._line_table and (location := self._line_table.location(op)):
            line += f", !dbg {location}"
        if len(results) < 2:
            return f"  {results[0]} = {line}" if results else f"  {line}"
        # Several results come as one struct, from which each is then extracted.
        packed, ty = f"%results.{results[0].rpartition('.')[2]}", self._returned
        extracts = (f"  {name} = extractvalue {ty} {packed}, {n}" for n, name in enumerate(results))
        return "\n".join([f"  {packed} = {line}", *extracts])

    def _typed(self, *values: SSAValue) -> str:
        return ", ".join([f"{type_text(value.type)} {self._names[value]}" for value in values])

    def _instruction(self, op: Operation) -> str:
        names, typed, opcode = self._names, self._typed, op.name.removeprefix("llvm.")
        match op:
            case llvm.GetElementPtrOp():
                inbounds = " inbounds" if op.inbounds else ""
                return f"{opcode}{inbounds} {type_text(op.element)}, {typed(*operands_of(op))}"
            case llvm.IntegerOp() | llvm.FloatOp():
                (lhs, rhs), flags = operands_of(op), op.flags
                head = " ".join((opcode, *flags.data)) if flags else opcode
                return f"{head} {typed(lhs)}, {names[rhs]}"
            case llvm.CompareOp():
                return f"{opcode} {op.predicate.data} {typed(op.lhs)}, {names[op.rhs]}"
            case llvm.CastOp():
                return f"{opcode} {typed(op.value)} to {type_text(op.result.type)}"
            case llvm.SelectOp() | llvm.FNegOp() | llvm.ExtractElementOp() | llvm.InsertElementOp():
                return f"{opcode} {typed(*operands_of(op))}"
            case llvm.LoadOp():
                ty = type_text(op.result.type)
                return f"load {ty}, {typed(op.address)}, align {op.alignment.value.data}"
            case llvm.StoreOp():
                return f"store {typed(*operands_of(op))}, align {op.alignment.value.data}"
            case llvm.AllocaOp():
                return f"alloca {type_text(op.content)}, align {op.alignment.value.data}"
            case llvm.BrOp():
                return f"br label {names[op.target]}"
            case llvm.CondBrOp():
                if_true, if_false = (
                    names[op.if_true],
                    self._split_edges.get(op) or names[op.if_false],
                )
                hints = f", !prof {_LIKELY}" if llvm.LIKELY in op.attributes else ""
                if llvm.UNROLL in op.attributes:
                    hints += f", !llvm.loop {self._metadata.unrolled_loop()}"
                return f"br {typed(op.condition)}, label {if_true}, label {if_false}{hints}"
            case llvm.ReturnOp():
                return f"ret {typed(*operands_of(op)) or 'void'}"
            case llvm.UnreachableOp():
                return opcode
            case llvm.CallOp():
                return self._call(op, f"@{identifier(op.symbol)}")
            case llvm.CallIntrinsicOp():
                callee = self._declare(op, op.intrinsic.data)
                return self._call(op, callee, *op.flags.data if op.flags else ())
            case llvm.InlineAsmOp() | nvvm.NvvmOp():
                chain = self._chains.get(op)
                text, is_asm = (chain.callee, True) if chain else self._conventions.callee(op)
                is_convergent = isinstance(op, llvm.InlineAsmOp) or op.spec.convergent
                call = self._call(op, text if is_asm else self._declare(op, text), is_asm=is_asm)
                return call + " convergent" * is_convergent
        raise error_at(op, f"cannot export {op.name}")

    def _call(self, op: Operation, callee: str, *flags: str, is_asm: bool = False) -> str:
        ty = _return_type(op.result_types)
        if is_asm and len(op.results) > _MAX_SPELLED_RESULTS:  # an intrinsic's must be a literal
            ty = self._structs.setdefault(ty, f"%registers{len(self._structs)}")
        head, self._returned = " ".join(("call", *flags, ty)), ty
        operands = self._chains[op].operands if op in self._chains else operands_of(op)
        return f"{head} {callee}({self._typed(*operands)})"

    def _declare(self, op: Operation, name: str) -> str:
        callee, inputs = f"@{identifier(name)}", ", ".join(map(type_text, op.operand_types))
        self._declarations[name] = f"declare {_return_type(op.result_types)} {callee}({inputs})"
        return callee
