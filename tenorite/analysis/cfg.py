"""The control-flow graph: block order, the dominator tree, dominance frontiers and natural loops.

xDSL's dominance is not used, because it is quadratic, and wrong beside unreachable blocks.
"""

from collections.abc import Iterator, Sequence
from functools import cached_property, reduce

from xdsl.ir import Block, Operation, Region, SSAValue

from tenorite.analysis.worklist import reachable
from tenorite.ir.nodes import successors_of


def parent_block(op: Operation) -> Block:
    assert op.parent is not None
    return op.parent


def defining_block(value: SSAValue) -> Block:
    return owner if isinstance(owner := value.owner, Block) else parent_block(owner)


def terminator(block: Block) -> Operation:
    assert block.last_op is not None
    return block.last_op


def successors(block: Block) -> Sequence[Block]:
    return () if (last := block.last_op) is None else successors_of(last)


def blocks_in_reverse_postorder(entry: Block) -> list[Block]:
    """Return the reachable blocks, each after its dominators, a first successor before a second."""
    postorder, visited = [], {entry}
    stack = [(entry, reversed(successors(entry)))]
    while stack:
        block, remaining = stack[-1]
        for successor in remaining:
            if successor not in visited:
                visited.add(successor)
                stack.append((successor, reversed(successors(successor))))
                break
        else:
            postorder.append(block)
            stack.pop()
    return postorder[::-1]


class Cfg:
    """The reachable blocks of a region, as they were when this was made.

    No result depends on the order of use lists, so passes that use it are deterministic.
    """

    def __init__(self, region: Region) -> None:
        assert region.first_block is not None
        self.entry = region.first_block
        self.reverse_postorder = blocks_in_reverse_postorder(self.entry)
        self.predecessors = self._list_per_block()
        """For each block, the source of each edge into it. A source with two edges is repeated."""
        for block in self.reverse_postorder:
            for successor in successors(block):
                self.predecessors[successor].append(block)

    def _list_per_block(self) -> dict[Block, list[Block]]:
        return {block: [] for block in self.reverse_postorder}

    def __contains__(self, block: Block) -> bool:
        return block in self.predecessors

    def operations(self) -> list[Operation]:
        """Return the reachable ops, each after the definitions of its operands."""
        return [op for block in self.reverse_postorder for op in block.ops]

    @cached_property
    def idom(self) -> dict[Block, Block]:
        """Each block's immediate dominator, by the algorithm of Cooper, Harvey and Kennedy.

        The entry maps to itself.
        """
        rank = {block: index for index, block in enumerate(self.reverse_postorder)}
        idom = {self.entry: self.entry}

        def common_dominator(a: Block, b: Block) -> Block:
            while a is not b:
                a, b = (idom[a], b) if rank[a] > rank[b] else (a, idom[b])
            return a

        changed = True
        while changed:
            changed = False
            for block in self.reverse_postorder[1:]:
                # In reverse, so that the many edges out of a chain of checks climb it only once.
                sources = (pred for pred in reversed(self.predecessors[block]) if pred in idom)
                dominator = reduce(common_dominator, sources)
                if idom.get(block) is not dominator:
                    idom[block], changed = dominator, True
        return idom

    @cached_property
    def dominator_tree(self) -> dict[Block, list[Block]]:
        """For each block, the blocks that it immediately dominates."""
        children = self._list_per_block()
        for block in self.reverse_postorder[1:]:
            children[self.idom[block]].append(block)
        return children

    def walk_dominator_tree(self) -> Iterator[tuple[Block, bool]]:
        """Yield each block twice: with True before its subtree, and with False after it."""
        stack = [(self.entry, True)]
        while stack:
            block, entering = stack.pop()
            yield block, entering
            if entering:
                stack.append((block, False))
                stack += ((child, True) for child in reversed(self.dominator_tree[block]))

    @cached_property
    def _subtrees(self) -> dict[Block, range]:
        """For each block, the preorder numbers of its subtree of the dominator tree."""
        sizes, idom = dict.fromkeys(self.reverse_postorder, 1), self.idom
        for block in reversed(self.reverse_postorder[1:]):
            sizes[idom[block]] += sizes[block]
        subtrees, unused = {self.entry: range(sizes[self.entry])}, {self.entry: 1}
        for block in self.reverse_postorder[1:]:
            start = unused[parent := idom[block]]
            unused[parent], unused[block] = start + sizes[block], start + 1
            subtrees[block] = range(start, start + sizes[block])
        return subtrees

    def dominates(self, a: Block, b: Block) -> bool:
        """Whether every path from the entry to `b` includes `a`. A block dominates itself."""
        subtrees = self._subtrees
        return subtrees[b].start in subtrees[a]

    @cached_property
    def dominance_frontiers(self) -> dict[Block, list[Block]]:
        frontiers = self._list_per_block()
        for block in self.reverse_postorder:
            for runner in self.predecessors[block]:
                while runner is not self.idom[block] and frontiers[runner][-1:] != [block]:
                    frontiers[runner].append(block)
                    runner = self.idom[runner]
        return frontiers

    @cached_property
    def irreducible_entries(self) -> list[Block]:
        """The blocks that an edge goes back to from a block that they do not dominate."""
        earlier, entries = set[Block](), []
        for block in self.reverse_postorder:
            sources = (pred for pred in self.predecessors[block] if pred not in earlier)
            if not all(self.dominates(block, source) for source in sources):
                entries.append(block)
            earlier.add(block)
        return entries

    @property
    def is_reducible(self) -> bool:
        """Whether every cycle has one entry, and so belongs to a natural loop."""
        return not self.irreducible_entries

    def latches(self, header: Block) -> list[Block]:
        """Return the sources of the back edges into a block. Only a loop header has any."""
        return [pred for pred in self.predecessors[header] if self.dominates(header, pred)]

    def is_in_every_iteration(self, block: Block, header: Block) -> bool:
        """Whether every iteration that returns to a loop's header has run `block`."""
        return all(self.dominates(block, latch) for latch in self.latches(header))

    def loops(self) -> Iterator[tuple[Block, set[Block]]]:
        """Yield the header and all the blocks of each natural loop, outer loops first."""
        for header in self.reverse_postorder:
            if self.latches(header):
                yield header, self.loop_body(header)

    def loop_body(self, header: Block) -> set[Block]:
        """Return the blocks of the natural loop with this header."""
        latches = self.latches(header)
        return set(reachable(latches, lambda b: () if b is header else self.predecessors[b]))
