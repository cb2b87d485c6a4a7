"""Finds the conditions whose outcomes follow from a branch, through `and`, `or` and `not`."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TypeGuard

from xdsl.ir import Block, BlockArgument, SSAValue

from tenorite.analysis.cfg import Cfg
from tenorite.analysis.edges import incoming_edges
from tenorite.analysis.intervals import type_range
from tenorite.dialects import mir
from tenorite.ir.nodes import operands_of, successors_of

Outcome = tuple[SSAValue, bool]
"""A condition, and the truth value that it is known to have."""

# These keep the time for one branch bounded. A step that fans out counts as several.
_MAX_DEPTH, _FAN_OUT_COST, _MAX_PATH_OUTCOMES = 48, 6, 6


def is_integer_comparison(op: object) -> TypeGuard[mir.CmpOp]:
    return isinstance(op, mir.CmpOp) and all(map(type_range, operands_of(op)))


def edge_outcomes(source: Block, target: Block) -> list[Outcome]:
    """Return the outcome that sends control along an edge, or nothing if it is unconditional."""
    branch = source.last_op
    if not isinstance(branch, mir.CondBrOp):
        return []
    if_true, if_false = successors_of(branch)
    return [] if if_true is if_false else [(operands_of(branch)[0], target is if_true)]


@dataclass
class ImpliedConditions:
    cfg: Cfg
    truth: Callable[[SSAValue], bool | None]
    """Returns the value of a condition if it is already known, which resolves a `mir.select`."""

    def on_entry(self, block: Block) -> list[Outcome]:
        """Return the outcome on the edge into a block, if it has one edge besides back edges."""
        sources = self.cfg.predecessors[block]
        if len(sources) > 1:
            sources = [source for source in sources if not self.cfg.dominates(block, source)]
        return edge_outcomes(sources[0], block) if len(sources) == 1 else []

    def implied_by(self, condition: SSAValue, holds: bool, depth: int = 0) -> Iterator[Outcome]:
        """Yield the given outcome, and all that follow from it."""
        yield condition, holds
        op, implied = condition.owner, []
        if isinstance(op, mir.NotOp):
            implied = [(op.value, not holds)]
        elif isinstance(op, mir.AndOp if holds else mir.OrOp):
            implied = [(operand, holds) for operand in op.operands]
        elif isinstance(op, mir.SelectOp) and (chosen := self.truth(op.condition)) is not None:
            implied = [(op.if_true if chosen else op.if_false, holds)]
        elif isinstance(condition, BlockArgument) and condition.block in self.cfg:
            implied = self._on_only_path(condition, holds)
        if depth < _MAX_DEPTH:
            for outcome in implied:
                yield from self.implied_by(*outcome, depth + (_FAN_OUT_COST if implied[2:] else 1))

    def _on_only_path(self, arg: BlockArgument, holds: bool) -> list[Outcome]:
        """Return the outcomes along the path into a join, if only one can give `arg` this value.

        This sees through a short-circuiting `a and b` that was assigned to a variable.
        """
        join, cfg = arg.block, self.cfg
        candidates = [
            (source, operands[arg.index])
            for source, operands in incoming_edges(cfg, join)
            if self._may_pass(source, join, operands[arg.index], holds)
        ]
        if len(candidates) != 1 or cfg.latches(join):
            return []
        block, value = candidates[0]
        outcomes = [(value, holds)]
        while block is not cfg.idom[join] and len(outcomes) < _MAX_PATH_OUTCOMES:
            outcomes += self.on_entry(block)
            block = cfg.idom[block]
        return outcomes

    def _may_pass(self, source: Block, target: Block, operand: SSAValue, holds: bool) -> bool:
        """Whether an operand of an edge may have the truth value `holds` when it is taken."""
        if isinstance(operand.owner, mir.ConstantOp):
            return bool(operand.owner.number) == holds
        return (operand, not holds) not in edge_outcomes(source, target) + self.on_entry(source)
