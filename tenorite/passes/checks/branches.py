"""Merges the checks of neighbouring conditional reads, as in `a[i] if i < n else 0`.

The guard asks of each check that it passes, or that its branch is not taken. With no checks left
among them, the loads issue together.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from xdsl.ir import Block, Operation, SSAValue

from tenorite.analysis.cfg import Cfg, successors
from tenorite.analysis.ranges import Ranges
from tenorite.analysis.small_arrays import accessed
from tenorite.dialects import mir
from tenorite.ir.builder import Builder, named_block
from tenorite.passes.checks import versioning
from tenorite.passes.checks.bounds import Invariants, Writer
from tenorite.passes.checks.versioning import Bound
from tenorite.passes.edit import erase

_MOST_BLOCKS, _MOST_OPS, _MOST_FORKS = 6, 48, 9

Path = tuple[tuple[SSAValue, bool], ...]
"""The outcomes of the branches that lead to a block."""


@dataclass
class _Chain:
    """Forks in a row, each of which joins again where the next starts."""

    head: Block
    join: Block
    blocks: list[Block] = field(default_factory=list)
    """Those after the head, up to the last join."""
    paths: dict[Block, Path] = field(default_factory=dict)
    covered: dict[Block, list[tuple[mir.AssertOp, Bound]]] = field(default_factory=dict)
    forks: int = 0


def merge_across_branches(kernel: mir.FuncOp) -> bool:
    """The result says whether mem2reg must run."""
    if not (chains := [each for each in _chains(Cfg(kernel.body)) if each.forks > 1]):
        return False
    ranges = Ranges(kernel, trusts_checks=False)
    early = {id(c): Invariants(ranges, c.head, set(c.blocks)) for c in chains}
    chain_of = {block: each for each in chains for block in each.paths}
    for op in ranges.walk():
        if isinstance(op, mir.AssertOp) and op.parent and (chain := chain_of.get(op.parent)):
            if not versioning.is_fallback(op) and (bound := versioning.bound_of(op, ranges)):
                needed = bound.index, bound.size, *(each for each, _ in chain.paths[op.parent])
                if all(map(early[id(chain)].has, needed)):
                    chain.covered.setdefault(op.parent, []).append((op, bound))
    worthy = (c for c in reversed(chains) if sum(bool(c.paths[b]) for b in c.covered) > 1)
    return any([_version(kernel, each) for each in worthy])  # noqa: C419


def _chains(cfg: Cfg) -> Iterator[_Chain]:
    taken: set[Block] = set()
    for head in cfg.reverse_postorder:
        chain, at = _Chain(head, head), head
        while head not in taken and chain.forks < _MOST_FORKS and (fork := _fork(cfg, at)):
            if at is not head:
                if not _is_small([at]):
                    break
                chain.blocks.append(at)
                chain.paths[at] = ()
            inner, at = fork
            chain.blocks, chain.join = chain.blocks + inner, at
            chain.forks += 1
            for block in inner:
                (source, *others), above = cfg.predecessors[block], cfg.idom[block]
                branch = source.last_op
                if not others and (above in chain.paths or above is head):
                    step: Path = ()
                    if isinstance(branch, mir.CondBrOp):
                        step = ((branch.condition, block is branch.if_true),)
                    chain.paths[block] = chain.paths.get(above, ()) + step
        taken.update(chain.blocks)
        yield chain


def _fork(cfg: Cfg, head: Block) -> tuple[list[Block], Block] | None:
    """The blocks between a branch and its join, if they are few and only read; and the join."""
    if not isinstance(head.last_op, mir.CondBrOp):
        return None
    inner, reached = list[Block](), dict.fromkeys(successors(head))
    while len(reached) > 1 and len(inner) < _MOST_BLOCKS:
        known = {head, *inner}
        block = next((b for b in reached if known.issuperset(cfg.predecessors[b])), None)
        if block is None or not successors(block):
            return None
        del reached[block]
        inner.append(block)
        reached.update(dict.fromkeys(successors(block)))
    join, *others = reached
    if others or not {head, *inner}.issuperset(cfg.predecessors[join]) or join in (head, *inner):
        return None
    writes = (isinstance(op, mir.WriteOp | mir.AtomicOp) for each in inner for op in each.ops)
    return (inner, join) if _is_small(inner) and not any(writes) else None


def _is_small(blocks: Sequence[Block]) -> bool:
    ops = [op for each in blocks for op in each.ops]
    return len(ops) <= _MOST_OPS and all(map(versioning.can_copy, ops))


def _version(kernel: mir.FuncOp, chain: _Chain) -> bool:
    fork, fast = chain.head.last_op, named_block("unchecked")
    assert fork is not None
    fast.add_op(chain.head.detach_op(fork))
    kernel.body.insert_block_after(fast, chain.head)
    out, tests = Builder(chain.head, fork.location), []
    writer = Writer(out, set(chain.blocks))
    for block, checks in chain.covered.items():
        test = versioning.all_of(out, (bound.test(out, writer.value) for _, bound in checks))
        assert test is not None
        for condition, outcome in chain.paths[block]:
            skipped = writer.value(condition)
            skipped = out.value(mir.NotOp, mir.BOOL, skipped) if outcome else skipped
            test = out.value(mir.OrOp, mir.BOOL, test, skipped)
        tests.append(test)
    passes, copies = versioning.all_of(out, tests), versioning.Copies(kernel)
    assert passes is not None
    versioning.guard(out, passes, fast, copies.make([fast, *chain.blocks]))
    joined = copies.join()
    for block, checks in chain.covered.items():
        for check, bound in checks:
            erase(check)
            if bound.wrap:
                versioning.unwrap(bound.wrap, block)
    _delay_writes(kernel, chain, fast)
    return joined


def _delay_writes(kernel: mir.FuncOp, chain: _Chain, first: Block) -> None:
    """A write waits for the load of its value, and so would hold up the loads after it."""
    writes: list[Operation] = []
    for block in reversed(chain.blocks):
        for op in reversed(list(block.ops)):
            space = mir.array_of(array).space if (array := accessed(op)) else None
            if isinstance(op, mir.WriteOp) and space == "shared" and chain.paths.get(block) == ():
                writes.append(op)
            elif isinstance(op, mir.ReadOp) and space == "global":
                continue
            elif space or isinstance(op, mir.FenceOp | mir.PrintOp):
                return _land(kernel, chain, first, writes)
    return _land(kernel, chain, first, writes)


def _land(kernel: mir.FuncOp, chain: _Chain, first: Block, writes: Sequence[Operation]) -> None:
    if not writes:
        return
    landing = named_block("loaded", chain.join.arg_types)
    kernel.body.insert_block_after(landing, chain.blocks[-1])
    for block in (first, *chain.blocks):
        assert block.last_op is not None
        block.last_op.successors = [landing if b is chain.join else b for b in successors(block)]
    for op in reversed(writes):
        assert op.parent is not None
        landing.add_op(op.parent.detach_op(op))
    Builder(landing, writes[0].location).emit(mir.BrOp, landing.args, successors=[chain.join])
