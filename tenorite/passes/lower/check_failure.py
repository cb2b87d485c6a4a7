"""The code that runs when a check fails. Neighbouring checks share one copy."""

from collections.abc import Sequence

from xdsl.dialects.builtin import i8, i32, i64
from xdsl.ir import Block, SSAValue

from tenorite import abi
from tenorite.dialects import llvm, nvvm
from tenorite.ir.builder import attribute, named_block
from tenorite.passes.lower.instructions import Instructions
from tenorite.passes.lower.kernel_metadata import CHECK

POLL_INTERVAL = 4096
"""The claim word is in host memory, where a read costs microseconds."""
_SHARING = 32
"""Checks to a copy. LLVM takes quadratic time over the edges into one block."""


class Reporter:
    def __init__(self, out: Instructions, record: SSAValue | None, width: int, traps: bool) -> None:
        """`record` is the kernel's last parameter; `width`, the most values that a check has."""
        self._out, self._record, self._traps = out, record, traps
        self._width, self._reports = width, list[Block]()
        self._stop = named_block("stop")
        self._checks = 0

    def fail(self, error: str, message: str, kinds: str, words: Sequence[SSAValue]) -> None:
        """End the current block by reporting the next check."""
        out = self._out
        if self._checks % _SHARING == 0:
            self._reports.append(named_block("report", [i32, *[i64] * self._width]))
        padding = [out.undefined(i64)] * (self._width - len(words))
        jump = out.jump(self._reports[-1], out.constant(self._checks, i32), *words, *padding)
        jump.attributes[CHECK] = attribute((self._checks, error, message, kinds))
        self._checks += 1

    def poll(self) -> None:
        """Every so many calls, stop if a failure has been reported."""
        if self._record is None:
            return
        out, look, done = self._out, named_block("poll"), named_block("polled")
        counter = out.alloca(i32, 4)
        out.at_entry(out.make(llvm.StoreOp, (out.constant(0, i32), counter), alignment=4))
        count = out.binary(llvm.AddOp, out.load(counter, i32), 1)
        out.store(count, counter)
        early = out.icmp("ne", out.binary(llvm.AndOp, count, POLL_INTERVAL - 1), 0)
        out.fork(early, done, look, likely=True)
        out.enter(look)
        out.proceed_if(self._has_record(), done, "recorded")
        out.fork(self._is_unclaimed(self._claim_word()), done, self._stop)
        out.enter(done)

    def finish(self) -> None:
        for report in self._reports:
            self._finish(report, self._stop if report is self._reports[0] else named_block("stop"))

    def _finish(self, report: Block, stop: Block) -> None:
        assert self._record is not None
        out, (check, *words) = self._out, report.args
        out.enter(report)
        out.emit(nvvm.ClaimOp, (self._record, check), ending="trap" if self._traps else "exit")
        for at, word in enumerate(words):
            place = out.constant(abi.VALUES_OFFSET + 8 * at, i64)
            out.store(word, out.offset(self._record, place, i8))
        if self._traps:
            out.emit(nvvm.FenceOp, scope="sys")
            out.emit(nvvm.TrapOp)
        out.jump(stop)
        # Without an effect before `unreachable`, LLVM would delete the checks.
        out.enter(stop)
        out.emit(nvvm.ExitOp)
        out.emit(llvm.UnreachableOp)

    def _has_record(self) -> SSAValue:
        assert self._record is not None
        return self._out.icmp("ne", self._record, self._out.zero(self._record.type))

    def _claim_word(self) -> SSAValue:
        assert self._record is not None
        return self._out.load(self._record, self._record.type, 8)

    def _is_unclaimed(self, claim: SSAValue) -> SSAValue:
        held = self._out.gpu(nvvm.LoadOp, claim, order="relaxed", scope="gpu", type="b64")
        return self._out.icmp("eq", held, 0)
