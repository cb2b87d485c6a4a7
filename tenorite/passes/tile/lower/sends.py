"""Lowers `tile.send`, in which each warp stores its own pieces of a tile. See ../staging.py."""

from xdsl.ir import SSAValue

from tenorite.dialects import mir, tile
from tenorite.ir.value_ops import constant_value
from tenorite.passes.tile.builder import POSITION
from tenorite.passes.tile.lower import registers
from tenorite.passes.tile.lower.accesses import box_indexer, box_view
from tenorite.passes.tile.lower.buffers import deposit
from tenorite.passes.tile.lower.code import Word
from tenorite.passes.tile.lower.context import Lowering, lowers
from tenorite.passes.tile.lower.registers import Registers
from tenorite.passes.tile.lower.rings import box_coordinates
from tenorite.passes.tile.memory import allocation_of
from tenorite.passes.tile.staging import SLOT_BYTES, piece_of, slot_count
from tenorite.types.core import BOOL

_FIRST_BARRIER = 2
"""Warpgroup `n` meets at the named barrier `_FIRST_BARRIER + n`."""


class _Send:
    def __init__(self, state: Lowering, op: tile.SendOp) -> None:
        self._state, self._code, self._op = state, state.code, op
        self._shape, self._element, _ = tile.tile_of(op.operands[1])
        self._layout, piece = (
            tile.layout_of(op.operands[1]),
            piece_of(op.operands[1], op.dense, op.team),
        )
        assert piece is not None
        self._piece, self._buffer = piece, tile.Buffer(piece.shape, self._element, 1)
        self._steps = tuple(bit for bit in self._layout.registers if bit not in piece.bits)
        """The bits of an element's index that the bits of a piece's number stand for."""
        self._teams = tuple(bit * (bit not in piece.bits) for bit in self._layout.warps)
        """The same for a warp's number, with 0 for its place in a team."""

    def emit(self) -> None:
        state, code, op, piece = self._state, self._code, self._op, self._piece
        slots, size = (slot_count(op.buffer, state.warps), SLOT_BYTES // self._element.size)
        memory = state.shared(
            allocation_of(op.buffer).offset, self._element, state.warps * slots * size
        )
        local = self._layout.mapped(lambda b: 1 << piece.bits.index(b) if b in piece.bits else 0)
        own = tuple(bit for bit in self._layout.registers if bit in piece.bits)
        source = registers.reordered(code, state[op.operands[1]], own + self._steps)
        starts = [slots * size << n if bit else 0 for n, bit in enumerate(self._teams)]
        self._wait_for_earlier()
        if state.has_teams and op.team == 1:  # the slots may have been a warpgroup's
            self._sync(4)
        tests = self._tests_for_tma() if op.mappable else []
        for number in code.repeat(1 << len(self._steps)):
            kept = [op.team * size << n if 1 << n < slots else 0 for n in range(len(self._steps))]
            start = code.add(code.linear(state.warp, starts), code.linear(number, kept))
            slot = code.offset_view(memory, 0, code.index(start))
            first = code.linear(number, [1 << len(own) + n for n in range(len(self._steps))])
            part = Registers(
                local.registers,
                self._element,
                lambda n, f=first: source.get(code.add(f, n)),  # type: ignore[misc]
            )
            part = registers.stored(code, part)
            if op.mappable:
                code.instruction("cp.async.bulk.wait_group.read", pending=slots - 1)
            self._sync(op.team)
            deposit(state, slot, self._buffer, local, part)
            if op.mappable:
                code.instruction("fence.proxy.async")
            self._sync(op.team)
            if not op.mappable:
                self._by_threads(slot, number)
                continue
            for is_mapped in code.either(*tests) if tests else [True]:
                (self._by_tma if is_mapped else self._by_threads)(slot, number)
            code.instruction("cp.async.bulk.commit_group")

    def _sync(self, warps: int) -> None:
        code = self._code
        if warps == 1:
            return code.sync_warp()
        number = code.add(code.binary(mir.FloorDivOp, self._state.warp, warps), _FIRST_BARRIER)
        code.instruction("bar", code.word(number), code.word(32 * warps), action="sync")

    def _wait_for_earlier(self) -> None:
        """Wait until the slots are free, and for earlier runs that may have written the same box.

        While every box starts on a multiple of the tile, only one team ever writes an element.
        """
        code, op = self._code, self._op
        if not (op.mappable and op.repeats and not op.adds):
            code.instruction("cp.async.bulk.wait_group.read", pending=0)
            return
        code.instruction("cp.async.bulk.wait_group", pending=0)
        flag, index = code.allocate(BOOL, 1, "has_strayed"), [code.constant(0)]
        code.prologue.emit(mir.WriteOp, (code.constant(0, mir.BOOL), flag, *index))
        has_strayed = code.read(flag, index)
        for axis, size in enumerate(self._shape):
            if any(tile.coordinate(self._shape, axis, bit) for bit in self._teams):
                rest = code.binary(mir.AndOp, op.origin[op.axes[axis]], size - 1)
                has_strayed = code.binary(mir.OrOp, has_strayed, code.compare("ne", rest, 0))
        code.write(flag, index, has_strayed)
        with code.when(has_strayed):
            code.barrier()

    def _tests_for_tma(self) -> list[SSAValue]:
        """Emit whether each piece is all inside the extents or all outside, but past the array."""
        code, op, tests = self._code, self._op, []
        for axis, size in zip((self._piece.across, op.dense), self._piece.shape, strict=True):
            extent, own = op.extents[axis], op.axes[axis]
            if axis in op.edges or (constant_value(extent) or 1) % size == 0:
                continue
            end = code.binary(mir.AddOp, op.origin[own], extent)
            is_at_edge = code.compare(
                "eq", end, code.value(mir.DimOp, mir.INDEX, op.array, axis=own)
            )
            is_whole = code.compare("eq", code.binary(mir.AndOp, extent, size - 1), 0)
            tests.append(code.binary(mir.OrOp, is_whole, is_at_edge))
        return tests

    def _by_tma(self, slot: SSAValue, number: Word) -> None:
        state, code, op = self._state, self._code, self._op
        corner, tests = dict[int, SSAValue](), code.thread_is(32 * op.team - 1)
        for axis in op.dense, self._piece.across:
            warps, steps = (
                [tile.coordinate(self._shape, axis, bit) for bit in bits]
                for bits in (self._teams, self._steps)
            )
            offset = code.add(code.linear(state.warp, warps), code.linear(number, steps))
            corner[axis] = code.convert(code.word(offset), POSITION)
        for axis, extent in enumerate(op.extents):
            start = corner.get(axis, code.constant(0, POSITION))
            tests.append(code.compare("lt", start, code.convert(extent, POSITION)))
        with code.when(*tests):
            axes = op.axes[op.dense], op.axes[self._piece.across]
            tensor_map, origin = box_coordinates(code, op, axes, self._piece.shape)
            origin[:2] = (
                code.binary(mir.AddOp, *pair) for pair in zip(origin, corner.values(), strict=False)
            )
            name = "cp.async.bulk.tensor." + ("add" if op.adds else "store")
            code.instruction(name, slot, tensor_map, *origin, rank=len(origin))

    def _by_threads(self, slot: SSAValue, number: Word) -> None:
        """Where TMA usually does the work, this stays a loop."""
        state, code, op, piece = self._state, self._code, self._op, self._piece
        width = min(op.width, piece.shape[1])
        inner = tile.coalesced(piece.shape, 1, width, op.team)
        width = min(width, inner.run(tile.axis_bits(piece.shape, 1)))
        runs = inner.registers[tile.log2(width) :]
        offset, teams = self._buffer.swizzle.offset, self._teams[len(inner.warps) :]
        address = code.addresses(
            [*map(offset, inner.threads), *[0] * len(teams)], [*map(offset, runs)]
        )
        lanes, steps = (
            tuple(bit and piece.bits[tile.log2(bit)] for bit in bits)
            for bits in (inner.threads, runs)
        )
        threads, steps = lanes + teams, steps + self._steps
        view, order = box_view(code, op)
        indices = box_indexer(state, self._shape, order, threads, steps)
        mask = state.masks(self._shape, dict(enumerate(op.extents)), threads, steps)
        first = code.linear(number, [1 << len(runs) + n for n in range(len(self._steps))])
        for run in code.repeat(1 << len(runs), is_unrolled=not op.mappable):
            value, step = code.read(slot, [address(run)], width), code.add(first, run)
            with code.when(*state.owners(inner), *mask(step)):
                (code.atomic_add if op.adds else code.write)(view, indices(step), value)
        if op.mappable and op.repeats and not op.adds:
            code.instruction("fence.proxy.async.global")


@lowers(tile.SendOp)
def _send(state: Lowering, op: tile.SendOp) -> None:
    code, thread = state.code, state.code.thread
    if op.repeats:  # else LLVM would compute every address before the loop, and they would spill
        code.thread = code.binary(mir.AndOp, code.shuffle("xor", thread, 0), 32 * state.warps - 1)
    _Send(state, op).emit()
    code.thread = thread


@lowers(tile.FlushOp)
def _flush(state: Lowering, op: tile.FlushOp) -> None:
    state.code.instruction("cp.async.bulk.wait_group.read", pending=0)


@lowers(tile.LandOp)
def _land(state: Lowering, op: tile.LandOp) -> None:
    state.code.instruction("cp.async.bulk.wait_group", pending=0)
    state.code.instruction("fence.proxy.async.global")
