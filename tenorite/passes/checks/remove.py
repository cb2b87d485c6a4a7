"""Removes the checks that cannot fail, and the wraps of indices that cannot be negative."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from tenorite.analysis.ranges import Ranges
from tenorite.dialects import mir
from tenorite.passes.edit import erase, erase_dead

_CHECKS = mir.AssertOp, mir.WrapIndexOp


@dataclass(frozen=True)
class RemoveChecks(ModulePass):
    """Drop each check and each wrap that the range analysis shows to do nothing."""

    name = "remove-checks"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for kernel in mir.kernels(op):
            if not any(isinstance(each, _CHECKS) for each in kernel.operations()):
                continue
            ranges = Ranges(kernel)
            for each in ranges.walk():
                if isinstance(each, mir.AssertOp) and ranges.truth(each.condition):
                    erase(each)
                elif isinstance(each, mir.AssertOp):
                    _drop_proven_half(each, ranges)
                elif isinstance(each, mir.WrapIndexOp) and ranges.is_natural(each.index):
                    each.result.replace_all_uses_with(each.index)
                    erase(each)
            erase_dead(kernel)


def _drop_proven_half(check: mir.AssertOp, ranges: Ranges) -> None:
    """Of a test that a value is between two bounds, often only one end can fail."""
    if isinstance(both := check.condition.owner, mir.AndOp):
        for proven, other in (both.operands, both.operands[::-1]):
            if ranges.truth(proven):
                check.operands[0] = other
