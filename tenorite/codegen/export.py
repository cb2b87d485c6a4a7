"""Writes a module of `llvm` and `nvvm` ops as LLVM IR text."""

import re
import struct
from collections.abc import Callable
from typing import Any

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Attribute, Block, Operation, SSAValue

from tenorite import abi
from tenorite.analysis.cfg import blocks_in_reverse_postorder
from tenorite.analysis.edges import edges
from tenorite.codegen.line_table import LineTable
from tenorite.codegen.quoting import identifier, quoted
from tenorite.dialects import llvm, nvvm
from tenorite.dialects.llvm import spelling
from tenorite.ir.builder import plain
from tenorite.ir.locations import error_at

_LIKELY = '!{!"branch_weights", i32 2000, i32 1}'


def export(module: ModuleOp, triple: str | None = None, sm: int = 90) -> str:
    declarations: dict[str, str] = {}
    lines = LineTable()
    parts = [f"target triple = {quoted(triple)}"] if triple else []
    for op in module.ops:
        if isinstance(op, llvm.GlobalOp):
            parts.append(_global(op))
        elif not isinstance(op, llvm.FuncOp):
            raise error_at(op, f"cannot export {op.name}", "run lower first")
        elif op.body.first_block:
            parts.append(_Function(op, declarations, lines, sm).text())
        else:
            inputs = ", ".join(map(spelling, op.function_type.inputs))
            result = _result(op.function_type.outputs.data)
            # LLVM would turn the host's `fmod(x, NaN)` into poison.
            words = "nobuiltin" + " convergent nounwind" * (llvm.CONVERGENT in op.attributes)
            parts.append(f"declare {result} @{identifier(op.symbol)}({inputs}) {words}")
    parts += filter(None, ("\n".join(declarations.values()), lines.text()))
    return "\n\n".join(parts) + "\n"


def _global(op: llvm.GlobalOp) -> str:
    # An initialised shared global aborts the back end.
    value = " undef" if op.linkage.data == "internal" else ""
    if op.value is not None:
        value = ' c"' + re.sub("..", r"\\\g<0>", op.value.data) + '"'
    space, kind = op.addr_space.value.data, "global" if op.value is None else "constant"
    return (
        f"@{identifier(op.sym_name.data)} = {op.linkage.data} addrspace({space}) "
        f"{kind} {spelling(op.content)}{value}, align {op.alignment.value.data}"
    )


def _result(types: Any) -> str:
    if len(types) > 1:
        return f"{{{', '.join(map(spelling, types))}}}"
    return spelling(types[0]) if types else "void"


def _literal(op: llvm.ConstantOp) -> str:
    if llvm.is_float(op.result.type):
        # In hex, because LLVM refuses a decimal that the type cannot hold exactly.
        return f"0x{struct.pack('>d', op.number).hex().upper()}"
    return str(bool(op.number)).lower() if llvm.bits_of(op.result.type) == 1 else str(op.number)


_INLINE: dict[type[Operation], Callable[[Any], str]] = {
    llvm.ConstantOp: _literal,
    llvm.UndefOp: lambda op: "undef",
    llvm.ZeroOp: lambda op: "zeroinitializer",
    llvm.AddressOfOp: lambda op: f"@{identifier(op.symbol)}",
}
"""Ops that are operands in LLVM IR, not instructions."""


def _parameter(of: Attribute, attributes: dict[str, Attribute]) -> str:
    words = [spelling(of)]
    words += (name[5:] for name in (llvm.NOALIAS, llvm.READONLY) if name in attributes)
    if llvm.ALIGN in attributes:
        words.append(f"align {plain(attributes[llvm.ALIGN])}")
    if llvm.GRID_CONSTANT in attributes:
        size, alignment = abi.TENSOR_MAP_BYTES, abi.TENSOR_MAP_ALIGNMENT
        words.append(f'byval([{size} x i8]) align {alignment} "{llvm.GRID_CONSTANT}"')
    if llvm.RANGE in attributes:
        words.append(f"range({spelling(of)} {_joined(attributes[llvm.RANGE])})")
    return " ".join(words)


def _joined(numbers: Attribute) -> str:
    values = plain(numbers)
    return ",".join(map(str, values)) if isinstance(values, tuple) else str(values)


class _Function:
    def __init__(
        self, function: llvm.FuncOp, declarations: dict[str, str], lines: LineTable, sm: int
    ) -> None:
        self._function, self._declarations, self._sm = function, declarations, sm
        self._lines = lines if llvm.LINE_TABLE in function.attributes else None
        self._order = blocks_in_reverse_postorder(function.entry)
        self._names: dict[SSAValue | Block, str] = {}
        self._incoming: dict[Block, list[tuple[str, Any]]] = {block: [] for block in self._order}
        self._detours: dict[Operation, str] = {}
        for block in self._order:
            self._name(block, "b")
            for arg in block.args:
                self._name(arg, "v")
            for op in block.ops:
                if inline := _INLINE.get(type(op)):
                    self._names[op.results[0]] = inline(op)
                else:
                    for result in op.results:
                        self._name(result, "v")
            assert block.last_op is not None
            self._record_edges(self._names[block], block.last_op)

    def _name(self, item: SSAValue | Block, default: str) -> None:
        self._names[item] = "%" + identifier(f"{item.name_hint or default}.{len(self._names)}")

    def _record_edges(self, label: str, terminator: Operation) -> None:
        for index, (target, arguments) in enumerate(edges(terminator)):
            if index and target is terminator.successors[0]:
                # A phi cannot tell two edges from one block apart.
                label = self._detours[terminator] = f"%detour{len(self._detours)}"
            self._incoming[target].append((label, arguments))

    def text(self) -> str:
        function, names = self._function, self._names
        parameters = ", ".join(
            f"{_parameter(arg.type, attributes)} {names[arg]}"
            for arg, attributes in zip(
                function.entry.args, function.parameter_attributes(), strict=True
            )
        )
        # Any function may reach a barrier, and LLVM must not copy one into the arms of a branch.
        words = [
            "convergent",
            "nounwind",
            *["presplitcoroutine"] * (llvm.COROUTINE in function.attributes),
        ]
        for name in (llvm.REQUIRED_BLOCK, llvm.MAX_REGISTERS, llvm.LEAST_BLOCKS):
            if name in function.attributes:
                words.append(f'"{name}"="{_joined(function.attributes[name])}"')
        if self._lines:
            words.append(f"!dbg {self._lines.enter(function)}")
        head = f"{'ptx_kernel ' * function.is_kernel}{_result(function.function_type.outputs.data)}"
        text = [f"define {head} @{identifier(function.symbol)}({parameters}) {' '.join(words)} {{"]
        for block in self._order:
            text.append(f"{names[block][1:]}:")
            if block is not function.entry:
                text += (self._phi(block, index) for index in range(len(block.args)))
            text += (self._line(op) for op in block.ops if type(op) not in _INLINE)
        for terminator, label in self._detours.items():
            text += f"{label[1:]}:", f"  br label {names[terminator.successors[0]]}"
        return "\n".join([*text, "}"])

    def _phi(self, block: Block, index: int) -> str:
        arg, names = block.args[index], self._names
        sources = (f"[{names[passed[index]]}, {label}]" for label, passed in self._incoming[block])
        return f"  {names[arg]} = phi {spelling(arg.type)} {', '.join(sources)}"

    def _line(self, op: Operation) -> str:
        target = f"{self._names[op.results[0]]} = " if op.results else ""
        place = self._lines and self._lines.location(op)
        line = f"{self._instruction(op)}{f', !dbg {place}' if place else ''}"
        if len(op.results) < 2:
            return f"  {target}{line}"
        whole, of = (
            f"%results.{self._names[op.results[0]].rpartition('.')[2]}",
            _result(op.result_types),
        )
        parts = (
            f"  {self._names[each]} = extractvalue {of} {whole}, {each.index}"
            for each in op.results
        )
        return "\n".join([f"  {whole} = {line}", *parts])

    def _typed(self, *values: SSAValue) -> str:
        return ", ".join(f"{spelling(each.type)} {self._names[each]}" for each in values)

    def _instruction(self, op: Operation) -> str:
        names, typed, opcode = self._names, self._typed, op.name.removeprefix("llvm.")
        match op:
            case llvm.IntegerOp() | llvm.FloatOp():
                flags = op.flags.data if op.flags else ()
                return f"{' '.join((opcode, *flags))} {typed(op.lhs)}, {names[op.rhs]}"
            case llvm.CompareOp():
                return f"{opcode} {op.predicate.data} {typed(op.lhs)}, {names[op.rhs]}"
            case llvm.CastOp():
                return f"{opcode} {typed(op.value)} to {spelling(op.result.type)}"
            case llvm.SelectOp() | llvm.FNegOp() | llvm.ExtractElementOp() | llvm.InsertElementOp():
                return f"{opcode} {typed(*op.operands)}"
            case llvm.GetElementPtrOp():
                inbounds = " inbounds" if op.inbounds else ""
                return f"{opcode}{inbounds} {spelling(op.element)}, {typed(*op.operands)}"
            case llvm.LoadOp():
                of = spelling(op.result.type)
                return f"load {of}, {typed(op.address)}, align {op.alignment.value.data}"
            case llvm.StoreOp():
                return f"store {typed(*op.operands)}, align {op.alignment.value.data}"
            case llvm.AllocaOp():
                return f"alloca {spelling(op.content)}, align {op.alignment.value.data}"
            case llvm.BrOp():
                return f"br label {names[op.target]}"
            case llvm.CondBrOp():
                other = self._detours.get(op) or names[op.if_false]
                weights = f", !prof {_LIKELY}" if llvm.LIKELY in op.attributes else ""
                return (
                    f"br {typed(op.condition)}, label {names[op.if_true]}, label {other}{weights}"
                )
            case llvm.ReturnOp():
                return f"ret {typed(*op.operands) or 'void'}"
            case llvm.UnreachableOp():
                return opcode
            case llvm.CallOp():
                return self._call(op, f"@{identifier(op.symbol)}")
            case llvm.CallIntrinsicOp():
                flags = op.flags.data if op.flags else ()
                return self._call(op, self._declare(op, op.intrinsic.data), *flags)
            case llvm.InlineAsmOp():
                return self._call(op, _assembly(op, op.template.data)) + " convergent"
            case nvvm.NvvmOp():
                form, effects = op.form(self._sm), op.spec.effects
                if op.spec.intrinsic:
                    callee = self._declare(op, form.text)
                else:
                    callee = _assembly(
                        op, form.text, effects != "none", effects == "memory", form.tied
                    )
                return self._call(op, callee) + " convergent" * op.spec.convergent
        raise error_at(op, f"cannot export {op.name}")

    def _call(self, op: Operation, callee: str, *flags: str) -> str:
        head = " ".join(("call", *flags, _result(op.result_types)))
        return f"{head} {callee}({self._typed(*op.operands)})"

    def _declare(self, op: Operation, name: str) -> str:
        callee, inputs = f"@{identifier(name)}", ", ".join(map(spelling, op.operand_types))
        self._declarations[name] = f"declare {_result(op.result_types)} {callee}({inputs})"
        return callee


def _assembly(
    op: Operation, text: str, volatile: bool = True, memory: bool = True, tied: int = 0
) -> str:
    constraints = [f"={llvm.constraint_for(each)}" for each in op.result_types]
    constraints += map(str, range(tied))
    constraints += map(llvm.constraint_for, op.operand_types[tied:])
    constraints += ["~{memory}"] * memory
    return f"asm{' sideeffect' * volatile} {quoted(text)}, {quoted(','.join(constraints))}"
