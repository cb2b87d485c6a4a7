"""Block order and dominance. xDSL's own are quadratic, and wrong beside unreachable blocks."""

from collections.abc import Iterator, Sequence
from functools import cached_property

from xdsl.ir import Block, Region


def successors(block: Block) -> Sequence[Block]:
    return block.last_op.successors[:] if block.last_op else ()


def blocks_in_reverse_postorder(entry: Block) -> list[Block]:
    """The reachable blocks, each after its dominators, and a first successor before a second."""
    order, seen = [], {entry}
    stack = [(entry, reversed(successors(entry)))]
    while stack:
        block, remaining = stack[-1]
        if (child := next((each for each in remaining if each not in seen), None)) is None:
            order.append(block)
            stack.pop()
        else:
            seen.add(child)
            stack.append((child, reversed(successors(child))))
    return order[::-1]


class Cfg:
    """The reachable part of a region. Nothing here depends on the order of use lists."""

    def __init__(self, region: Region) -> None:
        assert region.first_block is not None
        self.entry = region.first_block
        self.reverse_postorder = blocks_in_reverse_postorder(self.entry)
        self.predecessors: dict[Block, list[Block]] = {
            block: [] for block in self.reverse_postorder
        }
        for block in self.reverse_postorder:
            for successor in successors(block):
                self.predecessors[successor].append(block)

    def __contains__(self, block: Block) -> bool:
        return block in self.predecessors

    @cached_property
    def idom(self) -> dict[Block, Block]:
        """Immediate dominators, by Cooper, Harvey and Kennedy's iteration. The entry has itself."""
        rank = {block: index for index, block in enumerate(self.reverse_postorder)}
        parent = {self.entry: self.entry}

        def common(a: Block, b: Block) -> Block:
            while a is not b:
                a, b = (parent[a], b) if rank[a] > rank[b] else (a, parent[b])
            return a

        changed = True
        while changed:
            changed = False
            for block in self.reverse_postorder[1:]:
                # Last first, so that the many edges out of a chain of checks climb it only once.
                best, *others = (
                    each for each in reversed(self.predecessors[block]) if each in parent
                )
                for other in others:
                    best = common(best, other)
                if parent.get(block) is not best:
                    parent[block], changed = best, True
        return parent

    @cached_property
    def children(self) -> dict[Block, list[Block]]:
        children: dict[Block, list[Block]] = {block: [] for block in self.reverse_postorder}
        for block in self.reverse_postorder[1:]:
            children[self.idom[block]].append(block)
        return children

    def walk_tree(self) -> Iterator[tuple[Block, bool]]:
        """Each block of the dominator tree twice: entering (True), then leaving (False)."""
        stack = [(self.entry, True)]
        while stack:
            block, entering = stack.pop()
            yield block, entering
            if entering:
                stack.append((block, False))
                stack += ((child, True) for child in reversed(self.children[block]))

    @cached_property
    def _times(self) -> dict[tuple[Block, bool], int]:
        return {visit: time for time, visit in enumerate(self.walk_tree())}

    def dominates(self, a: Block, b: Block) -> bool:
        times = self._times
        return times[a, True] <= times[b, True] <= times[a, False]

    @cached_property
    def frontiers(self) -> dict[Block, list[Block]]:
        frontiers: dict[Block, list[Block]] = {block: [] for block in self.reverse_postorder}
        for block in self.reverse_postorder:
            for runner in self.predecessors[block]:
                while runner is not self.idom[block] and frontiers[runner][-1:] != [block]:
                    frontiers[runner].append(block)
                    runner = self.idom[runner]
        return frontiers

    def loops(self) -> Iterator[tuple[Block, set[Block]]]:
        """Each natural loop: its header, and all of its blocks."""
        for header in self.reverse_postorder:
            pending = [each for each in self.predecessors[header] if self.dominates(header, each)]
            if not pending:
                continue
            body = {header}
            while pending:
                if (block := pending.pop()) not in body:
                    body.add(block)
                    pending += self.predecessors[block]
            yield header, body
