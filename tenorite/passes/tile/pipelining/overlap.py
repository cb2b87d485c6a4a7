"""Lets wgmma run on while the threads do other work.

A product that only accumulates runs on into the next trip. Any other is waited for where its result
is first used. In a loop like attention's, the last product of a trip is also put off until the next
trip's first has started, so that it overlaps that trip's arithmetic. Two warpgroups then take turns
to start their products, as in FlashAttention-3 (Shah et al., 2024).
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from xdsl.ir import Block, BlockArgument, Operation, SSAValue

from tenorite.analysis.cfg import Cfg, defining_block, parent_block, terminator
from tenorite.analysis.edges import branch_trait, outgoing_edges
from tenorite.analysis.queries.loops import Loop
from tenorite.dialects import mir, tile
from tenorite.ir.effects import effects_of
from tenorite.ir.value_ops import constant_value
from tenorite.passes import edit
from tenorite.passes.loops.editing import preheader_of
from tenorite.passes.tile.builder import TileBuilder, inserting_before, is_speculatable, users
from tenorite.passes.tile.exchanges import plan_for
from tenorite.passes.tile.hardware import OFF, warps_of
from tenorite.passes.tile.occupancy import words_of
from tenorite.passes.tile.pipelining.feeds import end_of_code
from tenorite.passes.tile.products import is_promoted

_SPARE_REGISTERS, _MOST_REGISTERS = 40, 240
"""A thread needs some registers beyond the tiles of the products that run together."""


def _is_wgmma(op: Operation) -> bool:
    return isinstance(op, tile.DotOp) and op.unit == "wgmma"


def _carrier(op: tile.DotOp, loop: Loop) -> BlockArgument | None:
    """Return the loop's argument, if a product's result goes nowhere but to that."""
    use, back = op.result.get_unique_use(), terminator(loop.latches[0])
    is_carried = use and use.operation is back and isinstance(back, mir.BrOp)
    return loop.header.args[use.index] if use and is_carried else None


def _runs_once_a_trip(op: Operation, loop: Loop, cfg: Cfg) -> bool:
    return op.parent is not loop.header and cfg.dominates(parent_block(op), loop.latches[0])


def _ops(loop: Loop) -> list[Operation]:
    return [op for block in loop.blocks for op in block.ops]


def _replace_outside(loop: Loop, old: SSAValue, new: SSAValue, maker: Operation) -> None:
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
    for op in _ops(loop) if len(loop.exits) == len(exits) == len(loop.latches) == 1 else ():
        if not (isinstance(op, tile.DotOp) and _is_wgmma(op) and len(op.buffers) == 2):
            continue
        total = _carrier(op, loop)
        if total is None or total is not op.total or not _runs_once_a_trip(op, loop, cfg):
            continue
        is_alone = [user for user in users(total) if user.parent in loop.blocks] == [op]
        are_kept = all(b in ready or defining_block(b) not in loop.blocks for b in op.buffers)
        if is_alone and are_kept and not is_promoted(kernel, op):
            op.in_flight = True
            buffers = [ready.get(buffer, buffer) for buffer in op.buffers]
            settle = tile.SettleOp.make([total, *buffers], [total.type], op.location)
            _replace_outside(loop, total, settle.result, settle)
            edit.insert_before(exits[0].first_op, [settle])
            dots.add(op)
            _pin_start(loop, total)
    return dots


def _pin_start(loop: Loop, total: BlockArgument) -> None:
    """Keep the first value of an accumulator before its loop.

    LLVM might set its registers after the loop instead, on a path that has no trips, and ptxas
    would then run one wgmma at a time.
    """
    preheader = preheader_of(loop.header, loop.blocks)
    entering = terminator(preheader)
    with inserting_before(end_of_code(preheader)) as out:
        first = out.tile_op(tile.SettleOp, [entering.operands[total.index]], [total.type])
    entering.operands[total.index] = first.result


def _ring_of(buffer: SSAValue) -> SSAValue | None:
    stage = buffer.owner
    pop = stage.operands[1].owner if isinstance(stage, tile.StageOp) else None
    return pop.ring if isinstance(pop, tile.PopOp) else None


def _may_call(op: Operation) -> bool:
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


def _settle(running: _Running, pending: int, anchor: Operation) -> None:
    dot = running.dot
    if pending or dot.next_op is not anchor:
        dot.runs_on, result = True, dot.result
        operands = [result, *running.buffers]
        settle = tile.SettleOp.make(operands, [result.type], dot.location, pending=pending)
        result.replace_uses_with_if(settle.result, lambda use: use.operation is not settle)
        edit.insert_before(anchor, [settle])
    edit.insert_before(anchor, running.releases)


def wait_late(kernel: mir.FuncOp, block: Block) -> None:
    """Wait for each wgmma of a block only where its result is needed."""
    ops, flight, started = [*block.ops], list[_Running](), 0
    dots = [op for op in ops if isinstance(op, tile.DotOp) and _is_wgmma(op)]
    is_scheduled = any(op.in_flight or op.runs_on or op.operands[3:] for op in dots)
    if not dots or is_scheduled or any(is_promoted(kernel, op) for op in dots):
        return
    for op in ops:
        if isinstance(op, tile.ReleaseOp):
            for running in reversed(flight):
                if op.ring in map(_ring_of, running.buffers):
                    running.releases.append(edit.detach(op))
                    break
            continue
        new = _Running(op, op.buffers, started) if op in dots else None  # type: ignore[arg-type, attr-defined]
        for running in [*flight] if new else ():
            if new and new.dot.total is running.dot.result and running.dot.result.has_one_use():
                running.dot.runs_on = True  # the tensor cores keep the order of one accumulator
                new.buffers += running.buffers
                new.releases += running.releases
                flight.remove(running)
        ends_all = op is block.last_op or (flight and _may_call(op))
        used = (n for n, r in enumerate(flight) if ends_all or r.dot.result in op.operands)
        if count := max(used, default=-1) + 1:
            for running in flight[:count]:
                _settle(running, started - 1 - flight[count - 1].number, op)
            del flight[:count]
        if new:
            flight.append(new)
            started += 1


class Deferral:
    """Puts off the last products of a trip, whose left operands the trip has computed."""

    def __init__(self, kernel: mir.FuncOp, loop: Loop) -> None:
        self._kernel, self._loop, self._cfg = kernel, loop, Cfg(kernel.body)
        dots = [op for op in _ops(loop) if isinstance(op, tile.DotOp)]
        self._early = [op for op in dots if len(op.buffers) == 2]
        self._late = [op for op in dots if op not in self._early]

    def registers(self) -> int:
        """Return about how many registers a thread would need, or 0 if this is no such loop."""
        loop, early, late = self._loop, self._early, self._late
        if not (early and late and len(loop.latches) == 1) or "defer" in OFF:
            return 0
        for op in (*early, *late):
            is_plain = _is_wgmma(op) and not is_promoted(self._kernel, op)
            if not (is_plain and _runs_once_a_trip(op, loop, self._cfg)):
                return 0
        if len({op.parent for op in early}) > 1 or len({op.parent for op in late}) > 1:
            return 0
        ops = _ops(loop)
        if not all(map(self._can_wait, late)) or ops.index(late[0]) < ops.index(early[-1]):
            return 0
        if any(op.operands[1] in other.operands for op in late for other in early):
            return 0
        chained = {op.total for op in early}
        tiles = {op.result for op in (*early, *late)} - chained | {op.operands[0] for op in late}
        needed = sum(map(words_of, tiles)) + _SPARE_REGISTERS
        return needed if needed <= _MOST_REGISTERS else 0

    def _can_wait(self, op: tile.DotOp) -> bool:
        """Return whether nothing needs a product until the same place in the next trip."""
        if (total := _carrier(op, self._loop)) is None or op.total is None:
            return False
        needing = [user for user in users(total) if user.parent in self._loop.blocks]
        scaling = op.total.owner
        if op.total is not total:
            is_plain = isinstance(scaling, tile.MapOp) and is_speculatable(scaling.body)
            is_own = is_plain and len(scaling.results) == 1 and op.total.has_one_use()  # type: ignore[union-attr]
            return is_own and needing == [scaling] and scaling.parent is op.parent
        return needing == [op]

    def apply(self, exits: Sequence[Block]) -> bool:
        """Rewrite a loop whose rings are connected, if each late product has a stage to itself."""
        loop, early, late = self._loop, self._early, self._late
        rings = {_ring_of(op.operands[1]) for op in late}
        ops = _ops(loop)
        readers = [op for op in ops if any(_ring_of(v) in rings - {None} for v in op.operands)]
        releases = [op for op in ops if isinstance(op, tile.ReleaseOp) and op.ring in rings]
        readers = [op for op in readers if not isinstance(op, tile.ClearOp)]
        has_own = readers == late and len(releases) == len(rings)
        if not (has_own and len(exits) == 1 and exits[0] in terminator(loop.header).successors):
            return False
        between = ops[ops.index(early[0]) : ops.index(terminator(parent_block(late[0])))]
        if any(map(_may_call, between)):
            return False
        totals = [_carrier(op, loop) for op in late]
        if any(user.parent in loop.failing for t in totals if t for user in users(t)):
            return False
        stages = [op.operands[1].owner for op in late]
        carried = [op.operands[0] for op in late] + [stage.operands[1] for stage in stages]  # type: ignore[union-attr]
        is_pending, *args = self._carry([*dict.fromkeys(carried)])
        held = dict(zip(dict.fromkeys(carried), args, strict=True))

        def start(out: TileBuilder, op: tile.DotOp, total: SSAValue) -> tile.DotOp:
            stage = op.operands[1].owner
            assert isinstance(stage, tile.StageOp)
            out.block.add_op(view := stage.clone(dict(held)))
            operands = held[op.operands[0]], view.results[0], total, is_pending
            out.block.add_op(dot := edit.recreate(op, operands, op.result_types))
            assert isinstance(dot, tile.DotOp)
            return dot

        def free(out: TileBuilder) -> None:
            for op in releases:
                out.block.add_op(edit.recreate(op, [op.ring, is_pending], []))

        last_early, first_late = self._start_early(), terminator(parent_block(late[0]))
        with inserting_before(last_early.next_op) as out:
            started = [start(out, op, t) for op, t in zip(late, totals, strict=True) if t]
            if self._can_take_turns():
                out.tile_op(tile.TurnOp, ends=True)
                edit.insert_before(early[0], [tile.TurnOp.make([], [], out.location)])
            self._settle_early(out)
        with inserting_before(first_late) as out:
            for op, dot in zip(late, started, strict=True):
                dot.runs_on, total = True, dot.operands[2]
                settle = out.tile_op(tile.SettleOp, [dot.result, *dot.buffers], [total.type])
                user = op if op.total is total else op.operands[2].owner
                total.replace_uses_with_if(settle.result, lambda use, u=user: use.operation is u)  # type: ignore[misc]
            free(out)
            for op in late:
                if isinstance(scaling := op.operands[2].owner, tile.MapOp):
                    out.block.add_op(edit.detach(scaling))
        tail = next(op for op in exits[0].ops if not isinstance(op, tile.ReleaseOp))
        with inserting_before(tail) as out:
            for op, old in zip(late, started, strict=True):
                dot = start(out, op, old.operands[2])
                _replace_outside(loop, old.operands[2], dot.result, dot)
            free(out)
        for op, total in zip(late, totals, strict=True):
            edit.replace(op, op.operands[2])
            _pin_start(loop, total)  # type: ignore[arg-type]
        for release in releases:
            edit.erase(release)
        return True

    def _carry(self, values: Sequence[SSAValue]) -> list[SSAValue]:
        """Pass values on to the next trip. Return whether one came before, and its values."""
        header, back = self._loop.header, terminator(self._loop.latches[0])
        entering = terminator(preheader_of(header, self._loop.blocks))
        with inserting_before(entering) as out:
            first = [out.constant(0, mir.BOOL)]
            for value in values:
                if tile.is_tile(value):
                    first.append(out.tile_op(tile.SplatOp, [out.zero(value)], [value.type]).result)
                else:
                    first.append(out.constant(0, value.type))
        with inserting_before(back) as out:
            following = [out.constant(1, mir.BOOL), *values]
        args = [header.insert_arg(value.type, len(header.args)) for value in following]
        args[0].name_hint = "is_pending"
        for branch, added in (entering, first), (back, following):
            edges = [[*old, *added * (target is header)] for target, old in outgoing_edges(branch)]
            branch_trait(branch).set_arguments(branch, edges)
        return [*args]

    def _start_early(self) -> Operation:
        """Have the early products run on where nothing uses them before the last has started."""
        early, block = self._early, parent_block(self._early[0])
        ops = [*block.ops]
        span = ops[ops.index(early[0]) : ops.index(early[-1]) + 1]
        for op in early:
            op.runs_on = all(
                use.operation not in span or (use.operation in early and op.result.has_one_use())
                for use in op.result.uses
            )
        rings = {_ring_of(buffer) for op in early for buffer in op.buffers}
        self._releases = [op for op in ops if isinstance(op, tile.ReleaseOp) and op.ring in rings]
        for op in self._releases:
            edit.detach(op)
        return early[-1]

    def _settle_early(self, out: TileBuilder) -> None:
        buffers = [*dict.fromkeys(buffer for op in self._early for buffer in op.buffers)]
        for op in self._early:
            if op.runs_on and not any(other.total is op.result for other in self._early):
                operands, result = [op.result, *buffers], op.result
                settle = out.tile_op(
                    tile.SettleOp, operands, [result.type], pending=len(self._late)
                )
                result.replace_uses_with_if(
                    settle.result, lambda use, s=settle: use.operation is not s
                )  # type: ignore[misc]
        out.block.add_ops(self._releases)

    def _can_take_turns(self) -> bool:
        """Return whether there are two warpgroups, and neither waits for the other in its turn."""
        ops = _ops(self._loop)
        turn = ops[ops.index(self._early[0]) : ops.index(self._early[-1])]
        if any(isinstance(op, tile.ClearOp) or effects_of(op).may_fail for op in turn):
            return False
        return _can_drift(self._kernel, self._loop, self._cfg) and "turns" not in OFF


def _can_drift(kernel: mir.FuncOp, loop: Loop, cfg: Cfg) -> bool:
    """Return whether a block has two warpgroups, which do not meet in each trip of a loop."""
    return warps_of(kernel) == 8 and not any(
        isinstance(op, tile.PutOp | tile.CopyOp)
        or (plan_for(op).nbytes and _runs_once_a_trip(op, loop, cfg))
        for op in _ops(loop)
    )


def take_turns(kernel: mir.FuncOp, loop: Loop) -> None:
    """Have two warpgroups start a product with a computed operand one after the other.

    They would otherwise stay in step, and leave the tensor cores idle while both compute.
    """
    cfg, dots = Cfg(kernel.body), [op for op in _ops(loop) if isinstance(op, tile.DotOp)]
    are_plain = all(_is_wgmma(op) and not (op.in_flight or is_promoted(kernel, op)) for op in dots)
    if (
        are_plain
        and len(loop.latches) == 1
        and _can_drift(kernel, loop, cfg)
        and "turns" not in OFF
    ):
        for op in reversed(dots):
            if len(op.buffers) == 1 and _runs_once_a_trip(op, loop, cfg):
                edit.insert_before(op, [tile.TurnOp.make([], [], op.location)])
                edit.insert_before(op.next_op, [tile.TurnOp.make([], [], op.location, ends=True)])
                return
