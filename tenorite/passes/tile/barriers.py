"""The `tile-barriers` pass, which makes a block's statements take effect in order.

It tracks the accesses since the last barrier, and adds one before any op that conflicts with them.
TMA and wgmma use shared memory through another proxy, so before those it adds a fence too.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from xdsl.context import Context
from xdsl.ir import Block, Operation, SSAValue

from tenorite.analysis.cfg import Cfg, terminator
from tenorite.dialects import mir, tile
from tenorite.passes import edit
from tenorite.passes.loops.editing import preheader_of
from tenorite.passes.tile.aliasing import Aliasing, leaf_effects, touches_anything
from tenorite.passes.tile.builder import users
from tenorite.passes.tile.memory import Extent, allocation_of, place_of


class _Access(NamedTuple):
    memory: Extent | SSAValue | None
    """A part of the arena, an array, or None for any array."""
    writes: bool
    is_async: bool = False


class _Behaviour(NamedTuple):
    starts: Sequence[_Access] = ()
    """The accesses that must not conflict with earlier ones."""
    leaves: Sequence[_Access] = ()
    """The accesses that later ones must not conflict with."""
    has_barrier: bool = False
    """Whether the op has a barrier of its own, between those."""


class _State(NamedTuple):
    unordered: frozenset[_Access] = frozenset()
    unfenced: frozenset[_Access] = frozenset()


def run(ctx: Context, kernel: mir.FuncOp) -> None:
    preheaders = {
        preheader_of(header, body): header for header, body in [*Cfg(kernel.body).loops()]
    }
    cfg, aliasing = Cfg(kernel.body), Aliasing(kernel)
    behaviours = {op: _behaviour(op, aliasing) for op in cfg.operations()}
    # A conflict with what comes before a loop is settled once, and not in each trip.
    for preheader, header in preheaders.items():
        ops = (op for block in cfg.loop_body(header) for op in block.ops)
        starts = {access for op in ops for access in behaviours[op].starts}
        behaviours[terminator(preheader)] = _Behaviour([*starts])
    placer = _Placer(cfg, aliasing, behaviours)
    while placer.sweep():
        pass
    for op, fence in placer.barriers.items():
        edit.insert_before(op, [tile.BarrierOp.make([], [], op.location, fence=fence)])


class _Placer:
    def __init__(
        self, cfg: Cfg, aliasing: Aliasing, behaviours: dict[Operation, _Behaviour]
    ) -> None:
        self._cfg, self._memory, self._behaviours = cfg, aliasing.memory, behaviours
        self._has_wgmma = any(
            isinstance(op, tile.DotOp) and op.unit == "wgmma" for op in behaviours
        )
        self._after: dict[Block, _State] = {}
        self.barriers: dict[Operation, bool] = {}
        """The ops that need a barrier before them, and whether it needs a fence."""

    def sweep(self) -> bool:
        """Visit each block once, and return whether anything has changed."""
        before = self._after.copy(), self.barriers.copy()
        for block in self._cfg.reverse_postorder:
            states = [self._after[p] for p in self._cfg.predecessors[block] if p in self._after]
            state = _State(*(frozenset().union(*parts) for parts in zip(*states, strict=True)))
            for op in block.ops:
                state = self._step(op, state)
            old = self._after.get(block, _State())
            self._after[block] = _State(
                old.unordered | state.unordered, old.unfenced | state.unfenced
            )
        return before != (self._after, self.barriers)

    def _step(self, op: Operation, state: _State) -> _State:
        starts, leaves, has_barrier = self._behaviours[op]
        if self._conflict((access for access in starts if access.is_async), state.unfenced):
            self.barriers[op] = True
        elif self._conflict(starts, state.unordered):
            # A fence here spares the wgmma that follows a pipelined copy a barrier of its own.
            self.barriers.setdefault(op, self._has_wgmma and isinstance(op, tile.CopyOp))
        if op in self.barriers or has_barrier:
            is_fenced = self.barriers.get(op) or (isinstance(op, tile.BarrierOp) and op.fence)
            state = _State(frozenset(), frozenset() if is_fenced else state.unfenced)
        if not leaves:
            return state
        made = (*starts, *leaves) if has_barrier else leaves
        plain = {
            access for access in made if isinstance(access.memory, Extent) and not access.is_async
        }
        return _State(state.unordered.union(leaves), state.unfenced | plain)

    def _conflict(self, accesses: Iterable[_Access], earlier: frozenset[_Access]) -> bool:
        pairs = ((a, b) for a in accesses for b in earlier if a.writes or b.writes)
        return any(self._overlap(a.memory, b.memory) for a, b in pairs)

    def _overlap(self, a: Extent | SSAValue | None, b: Extent | SSAValue | None) -> bool:
        if isinstance(a, Extent) or isinstance(b, Extent):
            return isinstance(a, Extent) and isinstance(b, Extent) and a.overlaps(b)
        return a is None or b is None or self._memory.may_alias(a, b)


def _in_buffers(values: Iterable[SSAValue], writes: bool, is_async: bool = False) -> list[_Access]:
    return [_Access(place_of(allocation_of(value)), writes, is_async) for value in values]


def _behaviour(op: Operation, aliasing: Aliasing) -> _Behaviour:
    match op:
        case mir.BarrierOp() | tile.BarrierOp() | tile.RingOp():
            return _Behaviour(has_barrier=True)
        case tile.ScratchUser() if place := place_of(op):
            return _Behaviour([_Access(place, True)], [_Access(place, False)], has_barrier=True)
        case tile.PutOp() | tile.GetOp():
            accesses = _in_buffers([op.buffer], isinstance(op, tile.PutOp))
        case tile.DotOp():
            accesses = _in_buffers(op.buffers, False, is_async=op.unit == "wgmma")
        case tile.SettleOp():
            return _Behaviour(leaves=_in_buffers(op.operands[1:], False, is_async=True))
        case tile.CopyOp():  # its writes count from the wait
            reads = _in_arrays(op, aliasing)
            return _Behaviour([*_in_buffers([op.buffer], True), *reads], reads)
        case tile.AwaitOp():  # a barrier before it did not wait for the copies' reads either
            copies = (user for v in op.operands for user in users(v) if type(user) is tile.CopyOp)
            reads = [access for copy in copies for access in _in_arrays(copy, aliasing)]
            return _Behaviour(leaves=[*_in_buffers(op.operands, True), *reads])
        case tile.SendOp():  # a warp orders its own pieces, and those that TMA writes
            writes = _in_arrays(op, aliasing)
            return _Behaviour(
                [*_in_buffers([op.buffer], True), *writes], writes * (not op.mappable)
            )
        case tile.LandOp():
            return _Behaviour(leaves=_in_arrays(op, aliasing))
        case tile.FlushOp():
            return _Behaviour(leaves=_in_buffers(op.operands, True))
        case tile.ClaimOp():  # from the first claim on, the ring's mbarriers order its accesses
            return _Behaviour(_in_buffers(op.operands[2:], True, is_async=True))
        case _:
            accesses = _in_arrays(op, aliasing)
    return _Behaviour(accesses, accesses)


def _in_arrays(op: Operation, aliasing: Aliasing) -> list[_Access]:
    accesses = []
    for effects in leaf_effects(op):
        accesses += [_Access(None, True)] * touches_anything(effects)
        for values, writes in (effects.reads, False), (effects.writes, True):
            arrays = (value for value in values if isinstance(value.type, mir.Array))
            shared = (array for array in arrays if mir.array_of(array).space != "local")
            accesses += (_Access(a, writes) for a in shared if not aliasing.is_invariant(a))
    return accesses
