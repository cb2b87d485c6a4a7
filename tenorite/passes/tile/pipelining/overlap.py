"""Lets wgmma run on while the threads do other work.

A product that only accumulates runs on into the next trip. Any other is waited for where its result
is first used.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from xdsl.ir import Block, BlockArgument, Operation, SSAValue

from tenorite.analysis.cfg import Cfg, defining_block, parent_block, terminator
from tenorite.analysis.queries.loops import Loop
from tenorite.dialects import mir, tile
from tenorite.ir.value_ops import constant_value
from tenorite.passes import edit
from tenorite.passes.loops.editing import preheader_of
from tenorite.passes.tile.builder import inserting_before, users
from tenorite.passes.tile.pipelining.feeds import end_of_code
from tenorite.passes.tile.products import is_promoted


def is_wgmma(op: Operation) -> bool:
    return isinstance(op, tile.DotOp) and op.unit == "wgmma"


def carrier(op: tile.DotOp, loop: Loop) -> BlockArgument | None:
    """Return the loop's argument, if a product's result goes nowhere but to that."""
    use, back = op.result.get_unique_use(), terminator(loop.latches[0])
    is_carried = use and use.operation is back and isinstance(back, mir.BrOp)
    return loop.header.args[use.index] if use and is_carried else None


def runs_once_a_trip(op: Operation, loop: Loop, cfg: Cfg) -> bool:
    """The header does not: it runs once more, to find that the loop has ended."""
    return op.parent is not loop.header and cfg.dominates(parent_block(op), loop.latches[0])


def ops_of(loop: Loop) -> list[Operation]:
    return [op for block in loop.blocks for op in block.ops]


def replace_outside(loop: Loop, old: SSAValue, new: SSAValue, maker: Operation) -> None:
    for use in [*old.uses]:
        if use.operation is not maker and use.operation.parent not in loop.blocks:
            use.operation.operands[use.index] = new


def leave_in_flight(
    kernel: mir.FuncOp, loop: Loop, exits: Sequence[Block], ready: Mapping[SSAValue, SSAValue]
) -> set[Operation]:
    """Let each wgmma that only accumulates run on into the next trip, and return those.

    `ready` has the buffers that stay as they are for another trip, and the stages that each is of.
    """
    dots, cfg = set[Operation](), Cfg(kernel.body)
    for op in ops_of(loop) if len(loop.exits) == len(exits) == len(loop.latches) == 1 else ():
        if not (isinstance(op, tile.DotOp) and is_wgmma(op) and len(op.buffers) == 2):
            continue
        total = carrier(op, loop)
        if total is None or total is not op.total or not runs_once_a_trip(op, loop, cfg):
            continue
        is_alone = [user for user in users(total) if user.parent in loop.blocks] == [op]
        are_kept = all(b in ready or defining_block(b) not in loop.blocks for b in op.buffers)
        if is_alone and are_kept and not is_promoted(kernel, op):
            op.in_flight = True
            buffers = [ready.get(buffer, buffer) for buffer in op.buffers]
            settle = tile.SettleOp.make([total, *buffers], [total.type], op.location)
            replace_outside(loop, total, settle.result, settle)
            edit.insert_before(exits[0].first_op, [settle])
            dots.add(op)
            pin_start(loop, total)
    return dots


def pin_start(loop: Loop, total: BlockArgument) -> None:
    """Keep the first value of an accumulator before its loop.

    LLVM might set its registers after the loop instead, on a path that has no trips, and ptxas
    would then run one wgmma at a time.
    """
    preheader = preheader_of(loop.header, loop.blocks)
    entering = terminator(preheader)
    with inserting_before(end_of_code(preheader)) as out:
        first = out.tile_op(tile.SettleOp, [entering.operands[total.index]], [total.type])
    entering.operands[total.index] = first.result


def ring_of(buffer: SSAValue) -> SSAValue | None:
    """Return the ring from which a buffer has been popped, if any."""
    stage = buffer.owner
    pop = stage.operands[1].owner if isinstance(stage, tile.StageOp) else None
    return pop.ring if isinstance(pop, tile.PopOp) else None


def may_call(op: Operation) -> bool:
    """Return whether ptxas may make a call of an op, at which it would serialise every wgmma."""
    for inner in op.walk():
        if isinstance(inner, mir.FloorDivOp | mir.ModOp | mir.DivOp):
            if mir.element_of(inner.rhs).size == 8 and constant_value(inner.rhs) is None:
                return True
        elif isinstance(inner, mir.CallOp | mir.PrintOp):
            return True
    return False


@dataclass
class _Running:
    """A product that has started, the buffers that it reads, and the releases that wait for it."""

    dot: tile.DotOp
    buffers: list[SSAValue]
    number: int
    releases: list[Operation] = field(default_factory=list)

    def holds_up(self, op: Operation) -> bool:
        """Return whether an op uses the result, or waits for a stage of a ring that this holds."""
        rings = [release.operands[0] for release in self.releases]
        return self.dot.result in op.operands or (isinstance(op, tile.PopOp) and op.ring in rings)


def _settle(running: _Running, pending: int, anchor: Operation) -> None:
    dot = running.dot
    # The bytes of an earlier product's buffer would be reused, unless a later op names it.
    has_chained_buffer = any(b not in dot.buffers and not ring_of(b) for b in running.buffers)
    if pending or dot.next_op is not anchor or has_chained_buffer:
        dot.runs_on, result = True, dot.result
        operands = [result, *running.buffers]
        settle = tile.SettleOp.make(operands, [result.type], dot.location, pending=pending)
        result.replace_uses_with_if(settle.result, lambda use: use.operation is not settle)
        edit.insert_before(anchor, [settle])
    edit.insert_before(anchor, running.releases)


def wait_late(kernel: mir.FuncOp, block: Block) -> None:
    """Wait for each wgmma of a block only where its result is needed."""
    ops, flight, started = [*block.ops], list[_Running](), 0
    dots = [op for op in ops if isinstance(op, tile.DotOp) and is_wgmma(op)]
    is_scheduled = any(op.in_flight or op.runs_on or op.operands[3:] for op in dots)
    if not dots or is_scheduled or any(is_promoted(kernel, op) for op in dots):
        return
    for op in ops:
        if isinstance(op, tile.ReleaseOp):
            for running in reversed(flight):
                if op.ring in map(ring_of, running.buffers):
                    running.releases.append(edit.detach(op))
                    break
            continue
        new = (
            _Running(op, op.buffers, started) if isinstance(op, tile.DotOp) and op in dots else None
        )
        for running in [*flight] if new else ():
            if new and new.dot.total is running.dot.result and running.dot.result.has_one_use():
                running.dot.runs_on = True  # the tensor cores keep the order of one accumulator
                new.buffers += running.buffers
                new.releases += running.releases
                flight.remove(running)
        ends_all = op is block.last_op or (flight and may_call(op))
        used = (n for n, running in enumerate(flight) if ends_all or running.holds_up(op))
        if count := max(used, default=-1) + 1:
            for running in flight[:count]:
                _settle(running, started - 1 - flight[count - 1].number, op)
            del flight[:count]
        if new:
            flight.append(new)
            started += 1
