"""Lowers rings to mbarriers, and their copies to TMA.

Every thread keeps the counters. With no producer, the block's first warp waits for a stage to be
empty, and its first thread starts the copies. If that thread waited alone, ptxas would take the
whole loop to diverge, and keep wgmma's descriptors out of the uniform registers.
"""

from contextlib import AbstractContextManager

from xdsl.ir import SSAValue

from tenorite.dialects import mir, tile
from tenorite.ir.builder import UNIT
from tenorite.passes.tile.builder import POSITION
from tenorite.passes.tile.lower import windows
from tenorite.passes.tile.lower.buffers import stage_of
from tenorite.passes.tile.lower.code import WORD, Code, Word
from tenorite.passes.tile.lower.context import Lowering, Ring, lowers
from tenorite.types.core import U16, U32, U64

_CLAIMED, _POPPED, _RELEASED = range(3)
_MAX_BOX_ROWS = 256


def _count(code: Code, ring: Ring, which: int) -> SSAValue:
    return code.read(ring.counters, [code.constant(which)])


def _advance(code: Code, ring: Ring, which: int, amount: Word = 1) -> None:
    code.write(
        ring.counters,
        [code.constant(which)],
        code.binary(mir.AddOp, _count(code, ring, which), amount),
    )


def _barrier(code: Code, ring: Ring, stage: Word, is_empty: bool = False) -> SSAValue:
    return code.offset_view(ring.barriers, 0, code.index(code.add(stage, ring.stages * is_empty)))


def _stage(code: Code, ring: Ring, which: int) -> SSAValue:
    return code.binary(mir.ModOp, _count(code, ring, which), ring.stages)


def _wait(code: Code, ring: Ring, which: int, is_empty: bool) -> None:
    """A new mbarrier counts the phase before its first as complete, so each stage starts empty."""
    lap = code.binary(mir.FloorDivOp, _count(code, ring, which), ring.stages)
    parity = code.binary(mir.AndOp, code.word(code.add(lap, int(is_empty))), 1)
    barrier = _barrier(code, ring, _stage(code, ring, which), is_empty)
    with code.until(lambda: code.instruction("mbarrier.try_wait", barrier, parity)[0]):
        pass


def _in_first_warp(state: Lowering, runs: SSAValue) -> AbstractContextManager[None]:
    code = state.code
    return code.when(runs, *([] if state.fork else [code.compare("eq", state.warp, 0)]))


def _in_first_thread(state: Lowering) -> AbstractContextManager[None]:
    return state.code.when(
        *([] if state.fork else [state.code.compare("eq", state.code.thread, 0)])
    )


def box_coordinates(
    code: Code, op: tile.Access, axes: tuple[int, int], shape: tile.Shape
) -> tuple[SSAValue, list[SSAValue]]:
    """Emit the tensor map for boxes of a shape, and an op's origin in the order that TMA takes.

    `axes` has the array's dense axis, and then the one along which the rows follow each other.
    """
    rank, (along, across) = len(op.origin), axes
    is_last = {along, across} == {rank - 2, rank - 1}
    tensor_map = code.value(
        mir.TensorMapOp,
        mir.encode(mir.TENSOR_MAP),
        op.array,
        rows=shape[0],
        columns=shape[1],
        transposed=UNIT if is_last and along < across else None,
        axes=None if is_last else axes,
    )
    rest = (axis for axis in reversed(range(rank)) if axis not in axes)
    return tensor_map, [code.convert(op.origin[axis], POSITION) for axis in (*axes, *rest)]


@lowers(tile.RingOp)
def _ring(state: Lowering, op: tile.RingOp) -> None:
    assert isinstance(op.result.type, tile.RingType)
    code, stages = state.code, op.result.type.data
    barriers, counters = (
        code.allocate(U64, 2 * stages, "ring", "shared"),
        code.allocate(U32, 3, "steps"),
    )
    ring = state.rings[op.result] = Ring(stages, barriers, counters, op.blocks)
    for which in (_CLAIMED, _POPPED, _RELEASED):
        code.write(counters, [code.constant(which)], code.word(0))
    with code.when(code.compare("eq", code.thread_index, 0)):
        for stage in code.repeat(stages):
            code.instruction("mbarrier.init.unfenced", _barrier(code, ring, stage), code.word(1))
            code.instruction(
                "mbarrier.init.unfenced",
                _barrier(code, ring, stage, True),
                code.word(state.warps * op.blocks),
            )
        if op not in state.inner_rings:
            code.instruction("fence.proxy.async")
    if op in state.inner_rings:
        return
    if any(ring.blocks > 1 for ring in state.rings.values()):
        code.instruction("barrier.cluster")
    else:
        code.emit(mir.BarrierOp)


@lowers(tile.ClaimOp)
def _claim(state: Lowering, op: tile.ClaimOp) -> SSAValue:
    code, ring, runs = state.code, state.rings[op.ring], op.operands[1]
    stage = _stage(code, ring, _CLAIMED)
    with _in_first_warp(state, runs):
        _wait(code, ring, _CLAIMED, is_empty=True)
        with _in_first_thread(state):
            barrier = _barrier(code, ring, stage)
            code.instruction("mbarrier.arrive.expect_tx", barrier, code.word(op.nbytes))
    _advance(code, ring, _CLAIMED, code.convert(runs, WORD))
    return stage


@lowers(tile.TmaOp)
def _tma(state: Lowering, op: tile.TmaOp) -> None:
    code, ring, (runs, stage) = state.code, state.rings[op.ring], op.operands[1:3]
    if op.windows:
        with _in_first_warp(state, runs), _in_first_thread(state):
            target = stage_of(state, op.buffer, stage)
            windows.start_tma(code, op, target, _barrier(code, ring, stage))
        return
    buffer, rank, along = tile.buffer_of(op.buffer), len(op.origin), op.axes[op.dense]
    tall = (axis for n, axis in enumerate(op.axes) if n != op.dense and buffer.shape[n] > 1)
    across = next(tall, rank - 1 if along != rank - 1 else rank - 2)
    swizzle = buffer.swizzle
    height, panels = swizzle.cover(op.sizes)
    height >>= op.multicasts
    rows = min(height, _MAX_BOX_ROWS)
    with _in_first_warp(state, runs), _in_first_thread(state):
        box_shape = rows, swizzle.panel_width
        tensor_map, (column, row, *outer) = box_coordinates(code, op, (along, across), box_shape)
        barrier, target = _barrier(code, ring, stage), stage_of(state, op.buffer, stage)
        mask: list[SSAValue] = []
        if op.multicasts:
            own = code.instruction("read.cluster", register="ctarank")[0]
            first = code.binary(mir.MulOp, own, height)
            row = code.binary(mir.AddOp, row, code.convert(first, POSITION))
            offset = code.binary(mir.MulOp, first, swizzle.panel_width)
            target = code.offset_view(target, 0, code.index(offset))
            mask.append(code.constant(0b11, mir.encode(U16)))
        for top in range(0, height, rows):
            for panel in range(panels):
                start = code.constant(panel * swizzle.panel_stride + top * swizzle.panel_width)
                box = code.add(column, panel * swizzle.panel_width), code.add(row, top)
                operands = (
                    code.offset_view(target, 0, start),
                    barrier,
                    tensor_map,
                    *map(code.word, box),
                    *outer,
                    *mask,
                )
                code.instruction(
                    "cp.async.bulk.tensor.load",
                    *operands,
                    rank=rank,
                    to="multicast" if mask else "own",
                )


@lowers(tile.CloseOp)
def _close(state: Lowering, op: tile.CloseOp) -> None:
    code, ring = state.code, state.rings[op.ring]
    for _ in code.repeat(ring.stages, is_unrolled=False):
        _wait(code, ring, _CLAIMED, is_empty=True)
        _advance(code, ring, _CLAIMED)


@lowers(tile.PopOp)
def _pop(state: Lowering, op: tile.PopOp) -> SSAValue:
    return _pop_stage(state.code, state.rings[op.ring])


def _pop_stage(code: Code, ring: Ring) -> SSAValue:
    stage = _stage(code, ring, _POPPED)
    _wait(code, ring, _POPPED, is_empty=False)
    _advance(code, ring, _POPPED)
    return stage


def _held(code: Code, ring: Ring) -> SSAValue:
    return code.binary(mir.SubOp, _count(code, ring, _POPPED), _count(code, ring, _RELEASED))


def _release_stage(code: Code, ring: Ring, *conditions: SSAValue) -> None:
    code.sync_warp()
    with code.when(*conditions, *code.thread_is(32 - ring.blocks)):
        barrier = _barrier(code, ring, _stage(code, ring, _RELEASED), True)
        if ring.blocks == 1:
            code.instruction("mbarrier.arrive", barrier)
        else:  # the reads are complete and no write is published, so block scope is enough
            rank = code.binary(mir.AndOp, code.thread, ring.blocks - 1)
            code.instruction("mbarrier.arrive.cluster", barrier, rank, scope="cta")
    _advance(
        code, ring, _RELEASED, code.convert(code.conjunction(conditions), WORD) if conditions else 1
    )


@lowers(tile.ReleaseOp)
def _release(state: Lowering, op: tile.ReleaseOp) -> None:
    code, ring = state.code, state.rings[op.ring]
    if op.fence:
        code.instruction("fence.proxy.async")
    conditions = [*op.operands[1:]]
    conditions += [code.compare("gt", _held(code, ring), op.keep)] if op.keep else []
    _release_stage(code, ring, *conditions)


@lowers(tile.DrainOp)
def _drain(state: Lowering, op: tile.DrainOp) -> None:
    code, ring = state.code, state.rings[op.ring]
    if not op.early:  # every stage has been read, and at most one is held
        return _release_stage(code, ring, code.compare("ne", _held(code, ring), 0))
    with code.until(
        lambda: code.compare("eq", *(_count(code, ring, n) for n in (_CLAIMED, _RELEASED)))
    ):
        with code.when(code.compare("eq", _held(code, ring), 0)):
            _pop_stage(code, ring)
        code.instruction("fence.proxy.async")
        _release_stage(code, ring)
