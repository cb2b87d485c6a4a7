"""Makes a lowered kernel safe to run in this process, when it may not be the frontend's own.

The frontend checks every divisor and describes every array. IR that a person or a pass wrote need
not, and on the host a division by zero or a stray access would end the process. So such a kernel is
given checks of its own, and what the simulator cannot run is refused at its line.
"""

import math
from collections.abc import Iterator
from typing import Any

from xdsl.dialects.builtin import ModuleOp, i32, i64
from xdsl.ir import Block, BlockArgument, Operation, SSAValue

from tenorite import abi
from tenorite.analysis.edges import incoming_values
from tenorite.dialects import llvm, nvvm
from tenorite.ir.builder import Builder, attribute, named_block, python_value
from tenorite.ir.function_ops import functions
from tenorite.ir.locations import error_at
from tenorite.ir.value_ops import constant_value, number_attr
from tenorite.passes.edit import detach, erase, insert_before, move_tail, replace, splice_before
from tenorite.passes.lower.kernel_metadata import ALLOCATION, CHECK, TENSOR_MAP
from tenorite.passes.lower.llvm_builder import LlvmBuilder
from tenorite.simulator.coroutine import scalarise

_MAX_INLINED_OPS = 200_000
_SHARED_POINTER = llvm.pointer(llvm.SHARED)
_SIGNED_DIVISIONS = llvm.SDivOp, llvm.SRemOp
_DIVISIONS = *_SIGNED_DIVISIONS, llvm.UDivOp, llvm.URemOp
_TENSOR_WRITES = nvvm.TensorStoreOp | nvvm.TensorAddOp


def safeguard(kernel: llvm.FuncOp, module: ModuleOp) -> None:
    _inline_calls(
        kernel, {function.symbol: function for function in functions(module, llvm.FuncOp)}
    )
    variables = {op.sym_name.data: op for op in module.ops if isinstance(op, llvm.GlobalOp)}
    checks, stack_bytes = _Checks(kernel), 0
    for op in [*kernel.operations()]:
        if isinstance(op, llvm.AddressOfOp):
            _describe_global(op, variables[op.symbol])
        elif isinstance(op, nvvm.TensorLoadOp | nvvm.WindowLoadOp | _TENSOR_WRITES):
            _check_tensor_map(op, kernel)
        elif isinstance(op, nvvm.SetRegistersOp) and llvm.REQUIRED_BLOCK not in kernel.attributes:
            raise error_at(op, f"a kernel with {op.name} needs {llvm.REQUIRED_BLOCK}")
        elif isinstance(op, llvm.AllocaOp):
            if (stack_bytes := stack_bytes + llvm.size_of(op.content)) > abi.MAX_LOCAL_BYTES:
                if not all(ALLOCATION in use.operation.attributes for use in op.result.uses):
                    raise error_at(op, f"a thread's stack is at most {abi.MAX_LOCAL_BYTES} bytes")
            _protect_slot(op, kernel, checks)
    # Going backwards, each split of a block moves only the ops up to the next one.
    for op in reversed([*kernel.operations()]):
        if isinstance(op, _DIVISIONS):
            checks.check_division(op)
        elif isinstance(op, nvvm.TrapOp):
            checks.fail_at(op, None, "RuntimeError", "the kernel has trapped")
        elif isinstance(op, nvvm.ExitOp) and not isinstance(op.next_op, llvm.UnreachableOp):
            Builder(_split_before(op)[0], op.location).emit(llvm.UnreachableOp)
        elif isinstance(op, llvm.GetElementPtrOp) and ALLOCATION in op.attributes:
            if not isinstance(op.base.owner, llvm.AllocaOp) and op.result.type != _SHARED_POINTER:
                raise error_at(op, f"{ALLOCATION} is only for local, shared and constant arrays")


def _split_before(op: Operation) -> tuple[Block, Block]:
    """Move an op and all after it to a new block. Return the old one, unterminated, and the new."""
    head, tail = op.parent, named_block("rest")
    assert head and head.parent
    head.parent.insert_block_after(tail, head)
    move_tail(op, tail)
    return head, tail


def _inline_calls(kernel: llvm.FuncOp, defined: dict[str, llvm.FuncOp]) -> None:
    """Copy each callee into the kernel, as only the coroutine itself can suspend."""
    pending = [(op, frozenset[str]()) for op in kernel.operations() if isinstance(op, llvm.CallOp)]
    budget = _MAX_INLINED_OPS
    while pending:
        call, callers = pending.pop()
        if call.symbol not in defined:
            continue
        body = defined[call.symbol].body.clone()
        ops, budget = [*body.walk()], budget - sum(1 for _ in body.walk())
        if call.symbol in callers or budget < 0:
            problem = "is recursive" if budget >= 0 else "makes the kernel too large"
            raise error_at(call, f"the simulator cannot run this call, which {problem}")
        head, tail = _split_before(call)
        Builder(head, call.location).emit(llvm.BrOp, call.operands, successors=[body.blocks[0]])
        replace(call, *(tail.insert_arg(ty, 0) for ty in call.result_types))
        for op in ops:
            if isinstance(op, llvm.CallOp):
                pending.append((op, callers | {call.symbol}))
            elif isinstance(op, llvm.ReturnOp) and op.parent:
                Builder(op.parent, op.location).emit(llvm.BrOp, op.operands, successors=[tail])
                erase(op)
        body.move_blocks_before(tail)


def _check_tensor_map(op: Operation, kernel: llvm.FuncOp) -> None:
    """The engine reads a tensor map directly, so the pointer must be one that the launch made."""
    attributes, seen = kernel.parameter_attributes(), set()
    pending = [op.operands[1 if isinstance(op, _TENSOR_WRITES) else 2]]
    while pending:
        if (value := pending.pop()) in seen:
            continue
        seen.add(value)
        if isinstance(value.owner, llvm.SelectOp):
            pending += value.owner.operands[1:]
        elif isinstance(value, BlockArgument) and value.block is not kernel.entry:
            pending += (source for _, source in incoming_values(value))
        elif not (isinstance(value, BlockArgument) and TENSOR_MAP in attributes[value.index]):
            raise error_at(op, f"the tensor map of {op.name} must be a parameter of the kernel")


def _describe(op: Operation, name: str, size: int) -> None:
    """Make an op the start of a region of this size. A description that agrees with it is kept."""
    fields: Any = python_value(op.attributes[ALLOCATION]) if ALLOCATION in op.attributes else None
    if not fields or max(math.prod(fields[1]) * fields[2], 1) != max(size, 1):
        op.attributes[ALLOCATION] = attribute((name, (size,), 1, 1))


def _describe_global(op: llvm.AddressOfOp, variable: llvm.GlobalOp) -> None:
    size, is_shared = llvm.size_of(variable.content), op.result.type == _SHARED_POINTER
    if variable.value is not None:
        _describe(op, op.symbol, size)
        fields: Any = python_value(op.attributes[ALLOCATION])
        op.attributes[ALLOCATION] = attribute((op.symbol, *fields[1:]))
    elif not is_shared:
        raise error_at(op, f"the simulator has no variables in global memory, such as @{op.symbol}")
    elif variable.linkage.data == "internal":
        _describe(op, op.symbol, size)
    elif not any(ALLOCATION in use.operation.attributes for use in op.result.uses):
        op.attributes[ALLOCATION] = attribute((op.symbol, (-1,), 1, 1))


def _protect_slot(op: llvm.AllocaOp, kernel: llvm.FuncOp, checks: "_Checks") -> None:
    """Check the indices into a slot that stays on the host's stack, or else make it a region."""
    users, name = [use.operation for use in op.result.uses], op.result.name_hint or "alloca"
    if ALLOCATION not in op.attributes:
        if op.parent is not kernel.entry:  # in a loop, it would grow the host's stack
            insert_before(kernel.entry.first_op, [detach(op)])
        if len(users) == 1 and ALLOCATION in users[0].attributes:
            return _describe(users[0], name, llvm.size_of(op.content))
        if all(_is_plain_access(user, op) for user in users):
            for user in users:
                if isinstance(user, llvm.GetElementPtrOp):
                    assert isinstance(op.content, llvm.ArrayType)
                    checks.check_index(user, op.content.data[0])
            return None
    for user in users:
        user.attributes.pop(ALLOCATION, None)
    if op.result.type != llvm.pointer(llvm.GENERIC):
        raise error_at(op, "an alloca gives an !llvm.ptr")
    return _describe(op, name, llvm.size_of(op.content))


def _is_plain_access(user: Operation, slot: llvm.AllocaOp) -> bool:
    """Return whether an op accesses a whole slot, or computes an element's address for that."""
    address: SSAValue = slot.result
    content, accesses = slot.content, [user]
    if isinstance(user, llvm.GetElementPtrOp) and isinstance(content, llvm.ArrayType):
        if user.element != content.data[1] or ALLOCATION in user.attributes:
            return False
        address, content = user.result, user.element
        accesses = [use.operation for use in address.uses]
    limit = min(slot.alignment.value.data, llvm.size_of(content) & -llvm.size_of(content))
    for op in accesses:
        if not isinstance(op, llvm.LoadOp | llvm.StoreOp) or op.address is not address:
            return False
        value = op.result if isinstance(op, llvm.LoadOp) else op.value
        if value is address or value.type != content:
            return False
        op.alignment = number_attr(min(op.alignment.value.data, limit), i64)  # type: ignore[assignment]
    return True


class _Checks:
    """Adds checks to a kernel, which the simulator reports as it does the kernel's own."""

    def __init__(self, kernel: llvm.FuncOp) -> None:
        self._kernel = kernel
        self._count = sum(CHECK in op.attributes for op in kernel.operations())

    def check_index(self, op: llvm.GetElementPtrOp, count: int) -> None:
        out = LlvmBuilder(Block(), op.location)
        is_outside = out.icmp("uge", out.resize(op.offset, i64, signed=True), count)
        splice_before(op, out.finish()[0])
        self.fail_at(op, is_outside, "IndexError", "this address is outside its alloca")

    def check_division(self, op: Operation) -> None:
        if llvm.bits_of(op.results[0].type) > 64:
            raise error_at(op, "the simulator cannot divide integers of over 64 bits")
        if constant_value(op.operands[1]) not in (None, 0, -1):
            return
        out = LlvmBuilder(Block(), op.location)
        faults = [*self._division_faults(out, op)]
        splice_before(op, out.finish()[0])
        for condition, error, message in faults:
            self.fail_at(op, condition, error, f"{message}, which the IR does not check for")

    @staticmethod
    def _division_faults(out: LlvmBuilder, op: Operation) -> Iterator[tuple[SSAValue, str, str]]:
        for a, b in zip(*(scalarise(out, value) for value in op.operands), strict=True):
            yield out.icmp("eq", b, 0), "ZeroDivisionError", "integer division by zero"
            if isinstance(op, _SIGNED_DIVISIONS):
                is_lowest = out.icmp("eq", a, -(1 << llvm.bits_of(a.type) - 1))
                overflows = out.both(is_lowest, out.icmp("eq", b, -1))
                yield overflows, "OverflowError", "division of the lowest integer by -1"

    def fail_at(self, op: Operation, condition: SSAValue | None, error: str, message: str) -> None:
        """Report an error just before an op if the condition holds, or with none, always."""
        head, tail = _split_before(op)
        failed, report = named_block("failed"), named_block("report", [i32])
        self._kernel.body.add_block([failed, report])
        if condition is None:
            Builder(head, op.location).emit(llvm.BrOp, successors=[failed])
        else:
            head.add_op(llvm.CondBrOp.branch_on(condition, [failed, tail], op.location))
        out = Builder(failed, op.location)
        number = out.value(llvm.ConstantOp, i32, value=number_attr(self._count, i32))
        branch = out.emit(llvm.BrOp, [number], successors=[report])
        branch.attributes[CHECK] = attribute((self._count, error, message, ""))
        Builder(report, op.location).emit(llvm.UnreachableOp)
        self._count += 1
