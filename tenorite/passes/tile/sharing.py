"""Lets the products that read one box of an array, or its transpose, share a buffer and a copy."""

from collections.abc import Hashable

from xdsl.ir import Block, Operation, SSAValue

from tenorite.analysis.cfg import Cfg, parent_block
from tenorite.dialects import mir, tile
from tenorite.ir.effects import has_no_effects
from tenorite.passes import edit
from tenorite.passes.gate import should_rewrite
from tenorite.passes.tile.builder import users

_MAX_DEPTH = 5


def share_copies(kernel: mir.FuncOp) -> None:
    """Drop each copy that repeats an earlier one in its block, or in the same trip of its loop."""
    earliest: dict[Hashable, tile.CopyOp] = {}
    cfg, innermost = Cfg(kernel.body), dict[Block, Block]()
    for header, body in cfg.loops():
        innermost |= dict.fromkeys(body, header)
    for op in cfg.operations():
        if isinstance(op, tile.CopyOp) and op.invariant and len(op.axes) == 2:
            block = parent_block(op)
            first = earliest.setdefault((innermost.get(block, block), _box_of(op)), op)
            is_later = first is not op and cfg.dominates(parent_block(first), block)
            if is_later and _is_plain(op) and should_rewrite(op, "shared the buffer of"):
                _merge(first, op)


def _box_of(copy: tile.CopyOp) -> Hashable:
    """Return what a copy reads and how its buffer is arranged, in the order of the array's axes."""
    origin, extents = tuple(map(_formula, copy.origin)), map(_formula, copy.extents)
    axes = frozenset(zip(copy.axes, tile.buffer_of(copy.buffer).shape, extents, strict=True))
    return copy.array, origin, axes, copy.axes[copy.dense], copy.mappable, copy.windows


def _formula(value: SSAValue, depth: int = _MAX_DEPTH) -> Hashable:
    """Return something that is equal for two numbers that are computed in the same way."""
    op = value.owner
    if not (depth and isinstance(op, Operation) and has_no_effects(op)) or op.regions:
        return value
    operands = (_formula(operand, depth - 1) for operand in op.operands)
    settings = *op.properties.items(), *op.attributes.items()
    return op.name, op.results.index(value), value.type, settings, *operands


def _is_plain(copy: tile.CopyOp) -> bool:
    """Return whether a copy is followed by its commit and its wait, and only feeds products."""
    commit = copy.next_op
    if not (isinstance(commit, tile.CommitOp) and isinstance(commit.next_op, tile.AwaitOp)):
        return False
    readers = {*users(copy.buffer)} - {copy, commit.next_op}
    return all(isinstance(op, tile.DotOp) for op in readers)


def _merge(first: tile.CopyOp, second: tile.CopyOp) -> None:
    is_flipped, buffer, commit = first.axes != second.axes, second.buffer, second.next_op
    first.zeroed = tuple(sorted({*first.zeroed, *(axis ^ is_flipped for axis in second.zeroed)}))
    assert commit and commit.next_op
    for op in (commit.next_op, commit, second):
        edit.erase(op)
    for use in [*buffer.uses]:
        dot = use.operation
        assert isinstance(dot, tile.DotOp)
        dot.operands[use.index] = first.buffer
        if is_flipped:
            dot.transposed = tuple(sorted({*dot.transposed} ^ {use.index}))
