"""Checks become branches to the kernel's one reporting block."""

from xdsl.dialects.builtin import i64

from tenorite.dialects import mir
from tenorite.dialects.builder import named_block
from tenorite.lang.types import F64, I64
from tenorite.passes.lower.arithmetic import convert
from tenorite.passes.lower.state import Lowering, Rules

lowers = Rules()


@lowers(mir.AssertOp)
def _assert(state: Lowering, op: mir.AssertOp) -> None:
    out, failed, passed = state.out, named_block("failed"), named_block("checked")
    out.fork(state[op.condition], passed, failed, likely=True)
    out.enter(failed)
    types = [mir.element_of(each) for each in op.values]
    words = [
        out.bitcast(convert(out, state[value], of, F64 if of.is_float else I64), i64)
        for value, of in zip(op.values, types, strict=True)
    ]
    state.reporter.fail(op.error.data, op.message.data, "".join(of.kind for of in types), words)
    out.enter(passed)


@lowers(mir.PollOp)
def _poll(state: Lowering, op: mir.PollOp) -> None:
    state.reporter.poll()
