"""Emits the code that runs when a check fails. Neighbouring checks share one copy of it.

The first thread to fail claims the launch's error record, and writes the check's number and values
there. Each thread that fails then exits, or traps. docs/abi.md describes the record.
"""

from collections.abc import Sequence

from xdsl.dialects.builtin import i8, i32, i64
from xdsl.ir import Block, SSAValue

from tenorite import abi
from tenorite.analysis.effects import must_trap
from tenorite.dialects import llvm, mir, nvvm
from tenorite.ir.builder import attribute, named_block
from tenorite.passes.lower.block_order import banded_index
from tenorite.passes.lower.kernel_metadata import CHECK
from tenorite.passes.lower.llvm_builder import LlvmBuilder

_POLL_INTERVAL = 4096
"""Only one poll in this many reads the claim word, which is in host memory and slow to read."""
_CHECKS_PER_REPORT = 32
"""LLVM takes quadratic time over the edges into one block, so only this many checks share one."""


class FailureReporter:
    def __init__(self, out: LlvmBuilder, kernel: mir.FuncOp) -> None:
        self._out, self._traps, self._bands = out, must_trap(kernel), kernel.bands
        checks = (op for op in kernel.operations() if isinstance(op, mir.AssertOp))
        self._max_values = max((len(check.values) for check in checks), default=0)
        self._has_producer = mir.HAS_PRODUCER in kernel.attributes
        self._reports: dict[Block, bool] = {}
        """The blocks that checks branch to, and whether each traps."""
        self._stop = named_block("stop")
        self._checks = 0

    def fail(self, error: str, message: str, kinds: str, words: Sequence[SSAValue]) -> None:
        """End the current block by reporting the next check, with the values for its message."""
        out = self._out
        # A producer checks for overflow only in what it uses, so it would wait for ever.
        traps = self._traps or (self._has_producer and error == "OverflowError")
        alike = [block for block, ending in self._reports.items() if ending == traps]
        if not alike or alike[-1].uses.get_length() == _CHECKS_PER_REPORT:
            alike.append(named_block("report", [i32, *[i64] * self._max_values]))
            self._reports[alike[-1]] = traps
        padding = [out.undefined(i64)] * (self._max_values - len(words))
        branch = out.branch(alike[-1], out.constant(self._checks, i32), *words, *padding)
        branch.attributes[CHECK] = attribute((self._checks, error, message, kinds))
        self._checks += 1

    def poll(self, record: SSAValue) -> None:
        """Emit code that, every so often, ends the thread if a failure has been reported."""
        out, read, done = self._out, named_block("poll"), named_block("polled")
        counter = out.alloca(i32, 4)
        out.at_entry(out.make(llvm.StoreOp, (out.constant(0, i32), counter), alignment=4))
        count = out.binary(llvm.AddOp, out.load(counter, i32), 1)
        out.store(count, counter)
        skips = out.icmp("ne", out.binary(llvm.AndOp, count, _POLL_INTERVAL - 1), 0)
        out.cond_branch(skips, done, read, likely=True)
        out.start_block(read)
        out.proceed_if(out.icmp("ne", record, out.zero(record.type)), done, "recorded")
        claim_word = out.load(record, record.type, 8)
        claim = out.gpu(nvvm.LoadOp, claim_word, order="relaxed", scope="gpu", type="b64")
        out.cond_branch(out.icmp("eq", claim, 0), done, self._stop)
        out.start_block(done)

    def emit_reports(self, record: SSAValue) -> None:
        """Fill the blocks that the checks branch to. `record` points to the error record."""
        for index, report in enumerate(self._reports):
            self._emit_report(record, report, named_block("stop") if index else self._stop)

    def _emit_report(self, record: SSAValue, report: Block, stop: Block) -> None:
        out, (check, *words) = self._out, report.args
        out.start_block(report)
        out.emit(nvvm.ClaimOp, (record, check), ending="trap" if self._reports[report] else "exit")
        for index, value in enumerate(
            banded_index(out, self._bands).values() if self._bands else ()
        ):
            offset = out.constant(abi.BLOCK_OFFSET + 4 * index, i64)
            out.store(value, out.gep(record, offset, i8))
        for index, word in enumerate(words):
            offset = out.constant(abi.VALUES_OFFSET + 8 * index, i64)
            out.store(word, out.gep(record, offset, i8))
        if self._reports[report]:
            out.emit(nvvm.FenceOp, scope="sys")
            out.emit(nvvm.TrapOp)
        out.branch(stop)
        # Without an effect before `unreachable`, LLVM would delete the checks.
        out.start_block(stop)
        out.emit(nvvm.ExitOp)
        out.emit(llvm.UnreachableOp)
