"""Copies the part of a kernel that the producer needs: the numbers and branches behind its copies.

This is aggressive dead code elimination, into a second copy of the blocks. An op is needed if a
needed one uses its result, and a branch if it decides whether a needed op runs. The producer also
makes the consumers' checks, so that both sides stop at the same place if one fails.
"""

from collections.abc import Iterable, Iterator, Sequence

from xdsl.ir import Block, BlockArgument, Operation, SSAValue

from tenorite.analysis.cfg import Cfg, parent_block, successors, terminator
from tenorite.analysis.edges import incoming_values, outgoing_edges
from tenorite.analysis.queries.loops import failing_blocks
from tenorite.analysis.worklist import reachable
from tenorite.dialects import mir, tile
from tenorite.ir.builder import named_block
from tenorite.ir.effects import effects_of, has_no_effects
from tenorite.ir.operation import clone_flat
from tenorite.passes.tile.aliasing import Aliasing
from tenorite.passes.tile.builder import TileBuilder

_Node = Operation | BlockArgument


class _Backwards(Cfg):
    """The blocks with their edges reversed, and without the ways to a failed check."""

    def __init__(self, forward: Cfg, failing: set[Block]) -> None:
        self.entry = Block()
        blocks = [block for block in forward.reverse_postorder if block not in failing]
        self.predecessors = {
            block: [s for s in successors(block) if s not in failing] or [self.entry]
            for block in blocks
        }
        self.predecessors[self.entry] = []
        ends = [block for block in blocks if self.predecessors[block] == [self.entry]]
        postorder, visited, stack = [], set[Block](), [(self.entry, iter(ends))]
        while stack:
            if source := next((b for b in stack[-1][1] if b not in visited), None):
                visited.add(source)
                stack.append((source, iter(forward.predecessors[source])))
            else:
                postorder.append(stack.pop()[0])
        self.reverse_postorder = postorder[::-1]
        self.is_complete = len(visited) == len(blocks)
        """Whether every block leads to a return."""


class ProducerSlice:
    def __init__(self, kernel: mir.FuncOp, aliasing: Aliasing) -> None:
        self._kernel, self._aliasing, self._cfg = kernel, aliasing, Cfg(kernel.body)
        self._failing = failing_blocks(self._cfg)
        self._backwards = _Backwards(self._cfg, self._failing)
        self._needed = set[_Node]()

    def add(self, ops: Sequence[Operation]) -> bool:
        """Add some ops and all that they need, if the producer can compute all of that."""
        if not self._backwards.is_complete:
            return False

        def inputs(node: _Node) -> Iterable[_Node]:
            is_open = node in ops or self._can_copy(node)
            return self._inputs(node) if is_open and node not in self._needed else ()

        found = [node for node in reachable(list[_Node](ops), inputs) if node not in self._needed]
        if can_compute := all(node in ops or self._can_copy(node) for node in found):
            self._needed.update(found)
        return can_compute

    def add_checks(self, copies: Sequence[Operation]) -> bool:
        """Add the checks that may come before a copy, and return whether none was left out."""
        predecessors = self._cfg.predecessors
        last = {parent_block(op): op for op in copies}
        earlier = {*reachable((p for b in last for p in predecessors[b]), predecessors.__getitem__)}
        has_all = True
        for block in (b for b in self._cfg.reverse_postorder if b in earlier or b in last):
            for op in block.ops:
                if op is last.get(block) and block not in earlier:
                    break
                if effects_of(op).may_fail or not self._failing.isdisjoint(op.successors):
                    has_all &= self._can_copy(op) and self.add([op])
        return has_all

    def _can_copy(self, node: _Node) -> bool:
        if isinstance(node, BlockArgument):
            return not isinstance(node.type, mir.LevelType)
        if isinstance(node, mir.ReadOp):
            return self._aliasing.is_invariant(node.array)
        is_plain = has_no_effects(node) and node.dialect_name() == "mir" and not node.regions
        return is_plain or isinstance(node, mir.AssertOp | mir.BrOp | mir.CondBrOp | tile.RecastOp)

    def _inputs(self, node: _Node) -> Iterator[_Node]:
        values: Iterable[SSAValue]
        if isinstance(node, BlockArgument):
            edges = [(b, value) for b, value in incoming_values(node) if b in self._cfg]
            values = [value for _, value in edges]
            yield from (terminator(block) for block, _ in edges)
        else:
            values = node.operands[: len(node.successors) - 1] if node.successors else node.operands
            yield from map(terminator, self._backwards.dominance_frontiers[parent_block(node)])
        for value in values:
            if isinstance(value.owner, tile.BufferOp | tile.RingOp):
                continue  # both sides have these
            if isinstance(value.owner, Operation):
                yield value.owner
            elif value.owner is not self._kernel.entry:
                yield value  # type: ignore[misc]

    def emit(self, done: Block) -> Block:
        """Copy the slice to blocks that lead to `done`, and return the first."""
        blocks = [block for block in self._cfg.reverse_postorder if block not in self._failing]
        values: dict[SSAValue, SSAValue] = {}
        copies = dict.fromkeys((*self._failing, self._backwards.entry), done)
        for block in blocks:
            args = [arg for arg in block.args if arg in self._needed]
            copies[block] = named_block(block.name_hint or "produce", [arg.type for arg in args])
            values |= zip(args, copies[block].args, strict=True)
        for block in blocks:
            *ops, branch = block.ops
            out = TileBuilder(copies[block], branch.location)
            out.block.add_ops(clone_flat(op, values, {}) for op in ops if op in self._needed)
            self._kernel.body.insert_block_before(out.block, done)
            if branch not in self._needed:
                out.branch(copies[self._backwards.idom[block]])
                continue
            targets = [copies[target] for target in branch.successors]
            passed = [
                [
                    values.get(v, v)
                    for v, arg in zip(old, target.args, strict=True)
                    if arg in self._needed
                ]
                for target, old in outgoing_edges(branch)
            ]
            if len(targets) == 1:
                out.branch(targets[0], *passed[0])
            else:
                test = values.get(branch.operands[0], branch.operands[0])
                out.block.add_op(mir.CondBrOp.branch_on(test, targets, out.location, *passed))
        return copies[self._cfg.entry]
