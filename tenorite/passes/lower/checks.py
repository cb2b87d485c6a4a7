"""Lowers checks to branches that report a failure, and prints to entries in the launch's log."""

from collections.abc import Sequence

from xdsl.dialects.builtin import i64
from xdsl.ir import SSAValue

from tenorite import abi
from tenorite.dialects import llvm, mir, nvvm
from tenorite.ir.builder import named_block
from tenorite.passes.lower.arithmetic import convert
from tenorite.passes.lower.context import Lowering, lowers
from tenorite.types.core import F64, I64


def _as_words(state: Lowering, values: Sequence[SSAValue]) -> list[SSAValue]:
    """Widen the values of a message to 64-bit words."""
    out, types = state.out, map(mir.element_of, values)
    return [
        out.bitcast(convert(out, state[value], ty, F64 if ty.is_float else I64), i64)
        for value, ty in zip(values, types, strict=True)
    ]


@lowers(mir.AssertOp)
def _assert(state: Lowering, op: mir.AssertOp) -> None:
    out, failed, passed = state.out, named_block("failed"), named_block("checked")
    out.cond_branch(state[op.condition], passed, failed, likely=True)
    out.start_block(failed)
    kinds = mir.message_for(op.message, op.values).kinds
    state.reporter.fail(op.error.data, op.message.data, kinds, _as_words(state, op.values))
    out.start_block(passed)


@lowers(mir.PrintOp)
def _print(state: Lowering, op: mir.PrintOp) -> None:
    out, log, done = state.out, state.hidden_parameters[mir.PrintOp], named_block("printed")
    is_enabled = out.both(state[op.condition], out.icmp("ne", log, out.zero(log.type)))
    out.cond_branch(is_enabled, block := named_block("print"), done)
    out.start_block(block)
    tag = out.constant(abi.print_tag(mir.message_for(op.message, op.values)), i64)
    words = [tag, *_as_words(state, op.values)]
    size = out.constant(len(words), i64)
    start = out.gpu(nvvm.AtomOp, log, size, order="relaxed", scope="gpu", update="add.u64")
    out.proceed_if(out.icmp("ult", start, abi.LOG_WORDS - len(words)), done, "entry")
    for index, word in enumerate(words, 1):
        out.store(word, out.gep(log, out.binary(llvm.AddOp, start, index), i64))
    out.branch(done)
    out.start_block(done)


@lowers(mir.PollOp)
def _poll(state: Lowering, op: mir.PollOp) -> None:
    if record := state.hidden_parameters.get(mir.AssertOp):
        state.reporter.poll(record)
