"""Splits off the reads and checks of a map that depend only on operands that it broadcasts.

A region that may fail needs a mask and a branch for each element. In `value + bias[column]`, only
the read may fail, and it is the same down a whole column. So it becomes a map on one row, and what
is left is straight code. In `residual[row, column]`, each check is about one axis, and moves too.
That read stays, and only it is skipped for padding.
"""

from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple

from xdsl.ir import Block, Operation, SSAValue

from tenorite.analysis.cfg import Cfg
from tenorite.analysis.queries.loops import Loop, loops
from tenorite.analysis.worklist import reachable
from tenorite.dialects import mir, tile
from tenorite.ir.effects import can_speculate, effects_of
from tenorite.passes import edit
from tenorite.passes.gate import should_rewrite
from tenorite.passes.tile.aliasing import Aliasing, leaf_effects
from tenorite.passes.tile.builder import (
    TileBuilder,
    erase_unused,
    inserting_before,
    is_speculatable,
)
from tenorite.types.core import Scalar

Axes = frozenset[int]
"""The axes of a map along which a value may vary."""

_MIN_SHARED_SIZE = 16
"""A row this long costs less to read once and pass through shared memory than in each thread."""


class _Reuse(NamedTuple):
    """What says how the results of a small map may be shared."""

    maps: dict[Hashable, Sequence[SSAValue]]
    """The results of the earlier ones."""
    is_constant: bool
    """Whether the arrays that this one reads stay the same, so that earlier results will do."""
    inner_blocks: set[Block]
    """The loops of products, in which a barrier would keep the warpgroups in step."""


def split_maps(kernel: mir.FuncOp) -> None:
    maps = [op for op in Cfg(kernel.body).operations() if isinstance(op, tile.MapOp)]
    splits = [split for split in map(_Split, filter(_only_reads, maps)) if split.is_useful]
    if not splits:
        return
    inner_blocks = {
        block for loop in loops(kernel).innermost if _has_product(loop) for block in loop.blocks
    }
    aliasing, small_maps = Aliasing(kernel), dict[Hashable, Sequence[SSAValue]]()
    for split in splits:
        if should_rewrite(split.op, "split the broadcast reads from"):
            arrays = (array for effects in leaf_effects(split.op) for array in effects.reads)
            split.apply(_Reuse(small_maps, all(map(aliasing.is_invariant, arrays)), inner_blocks))
    erase_unused(kernel)


def _has_product(loop: Loop) -> bool:
    return any(isinstance(op, tile.DotOp) for op in loop.operations())


def _only_reads(op: tile.MapOp) -> bool:
    if op.once or not op.results or is_speculatable(op.body):
        return False
    return not any(any(e._replace(reads=(), may_fail=False)) for e in leaf_effects(op))


def _unbroadcast(value: SSAValue) -> SSAValue:
    """Return the smallest tile that only a broadcast separates from this one."""
    while isinstance(op := value.owner, tile.ResizeOp):
        sizes = zip(tile.tile_of(op.source).shape, tile.tile_of(value).shape, strict=True)
        if not all(old in (1, new) for old, new in sizes):
            break
        value = op.source
    return value


def _can_guard(op: tile.MapOp, inner: Operation) -> bool:
    """Return whether an op reads one number, from an array that is the same for every element."""
    if not isinstance(inner, mir.ReadOp) or inner.cache or len(op.body.blocks) > 1:
        return False
    is_fixed = mir.array_of(inner.array).space == "global" and not op.is_ancestor(inner.array.owner)
    return is_fixed and bool(inner.indices) and isinstance(mir.decode(inner.result.type), Scalar)


def _axes_of(value: SSAValue) -> Axes:
    return frozenset(axis for axis, size in enumerate(tile.tile_of(value).shape) if size > 1)


class _Split:
    """The ops of a map's first block that can run on smaller tiles."""

    def __init__(self, op: tile.MapOp) -> None:
        self.op, whole = op, _axes_of(op.tiles[0])
        sources = zip(op.entry.args, map(_unbroadcast, op.tiles), strict=True)
        self._sources = dict[SSAValue, SSAValue](sources)
        varying: dict[SSAValue, Axes] = {arg: _axes_of(v) for arg, v in self._sources.items()}
        self._moved: dict[Operation, Axes] = {}
        is_blocked = False
        for inner in [*op.entry.ops][:-1]:
            axes = Axes().union(*(varying.get(value, ()) for value in inner.operands))
            if not can_speculate(inner):
                gives_numbers = all(isinstance(mir.decode(t), Scalar) for t in inner.result_types)
                if axes != whole and gives_numbers and not (is_blocked or inner.regions):
                    self._moved[inner] = axes
                else:  # what follows a check may rely on it
                    axes, is_blocked = whole, is_blocked or effects_of(inner).may_fail
            varying |= dict.fromkeys(inner.results, whole if inner.regions else axes)
        rest = (inner for block in op.body.blocks for inner in [*block.ops][:-1])
        risky = [inner for inner in rest if not (inner in self._moved or can_speculate(inner))]
        self._is_guarded = bool(risky) and all(_can_guard(op, inner) for inner in risky)
        self._keeps_checks = not (
            self._is_guarded or all(isinstance(inner, mir.AssertOp) for inner in risky)
        )
        """Whether something is left that relies on checks, which its own thread must then make."""
        self.is_useful = any(inner.results or not self._keeps_checks for inner in self._moved)

    def apply(self, reuse: _Reuse) -> None:
        op, passed = self.op, dict[SSAValue, SSAValue]()
        kinds = [*dict.fromkeys(self._moved.values())]
        with inserting_before(op) as out:
            for axes in (axes for axes in kinds if not any(axes < other for other in kinds)):
                ops = [inner for inner, own in self._moved.items() if own <= axes]
                if not self._keeps_checks or any(inner.results for inner in ops):
                    passed |= self._small_results(out, axes, ops, reuse)
        tiles = dict[SSAValue, SSAValue](zip(op.entry.args, op.tiles, strict=True))
        for value, broadcast in passed.items():
            value.replace_all_uses_with(arg := op.entry.insert_arg(value.type, len(op.entry.args)))
            tiles[arg] = broadcast
        extents = op.operands[len(self._sources) :]
        for inner in reversed([*op.entry.ops][:-1]):
            is_moved = inner in self._moved and (inner.results or not self._keeps_checks)
            if is_moved or (can_speculate(inner) and not any(v.uses for v in inner.results)):
                edit.erase(inner)
        for unused in [arg for arg in op.entry.args if not arg.uses][: len(tiles) - 1]:
            del tiles[unused]
            op.entry.erase_arg(unused)
        op.guarded = self._is_guarded
        op.operands = [*tiles.values(), *(() if is_speculatable(op.body) else extents)]

    def _small_results(
        self, out: TileBuilder, axes: Axes, ops: Sequence[Operation], reuse: _Reuse
    ) -> dict[SSAValue, SSAValue]:
        """Run some ops on a tile that has only some axes. Return a broadcast of each result."""
        op, whole = self.op, tile.tile_of(self.op.tiles[0]).shape
        shape = tuple(size if axis in axes else 1 for axis, size in enumerate(whole))

        def inputs(value: SSAValue) -> Sequence[SSAValue]:
            is_inner = isinstance(value.owner, Operation) and value.owner.parent is op.entry
            return value.owner.operands if is_inner else ()  # type: ignore[union-attr]

        used = {*reachable([value for inner in ops for value in inner.operands], inputs)}
        sources = {arg: source for arg, source in self._sources.items() if arg in used}
        code = [inner for inner in op.entry.ops if inner in ops or used & {*inner.results}]
        results = [value for inner in ops for value in inner.results]
        arrays = [array for inner in ops for array in effects_of(inner).reads]
        key = op.parent, shape, *op.extents, *_signature(sources, code, results)
        if key not in reuse.maps or not reuse.is_constant:
            small = _emit_map(out, shape, sources, code, results, op.extents)
            is_long = len(axes) == 1 and max(shape) >= _MIN_SHARED_SIZE
            if arrays and is_long and op.parent not in reuse.inner_blocks:
                small = [out.tile_op(tile.ConvertOp, [v], [v.type]).result for v in small]
            reuse.maps[key] = small
        pairs = zip(results, reuse.maps[key], strict=True)
        return {old: out.resize(new, whole) for old, new in pairs}


def _signature(
    sources: dict[SSAValue, SSAValue], code: Sequence[Operation], results: Sequence[SSAValue]
) -> Iterator[Hashable]:
    """Yield what two pieces of code have in common if they compute the same from the same tiles."""
    names: dict[SSAValue, Hashable] = {}
    for arg, source in sources.items():
        is_reshaped = isinstance(source.owner, tile.ReshapeOp)
        names[arg] = source.owner.operands[0] if is_reshaped else source, source.type  # type: ignore[union-attr]
    for number, op in enumerate(code):
        names |= {value: (number, value.index) for value in op.results}
        operands = (names.get(value, value) for value in op.operands)
        yield op.name, *operands, *op.result_types, *op.properties.items(), *op.attributes.items()
    yield from (names[value] for value in results)


def _emit_map(
    out: TileBuilder,
    shape: tile.Shape,
    sources: dict[SSAValue, SSAValue],
    code: Sequence[Operation],
    results: Sequence[SSAValue],
    extents: Sequence[SSAValue],
) -> Sequence[SSAValue]:
    """Emit a map of a copy of some code, given the tile for each argument that it uses."""

    def body(inner: TileBuilder, *elements: SSAValue) -> list[SSAValue]:
        values = dict(zip(sources, elements, strict=False))
        inner.block.add_ops(op.clone(values) for op in code)
        return [values[value] for value in results]

    tiles = [out.resize(source, shape) for source in sources.values()] or [out.iota(shape, 0)]
    region, _ = out.region(tile.element_types(tiles), body)
    # Nothing is read if the whole map is empty.
    limits = [out.extreme("lt", n, size) for n, size in zip(extents, shape, strict=False)]
    types = [tile.tile_type(shape, mir.element_of(value)) for value in results]
    return out.tile_op(tile.MapOp, [*tiles, *limits], types, region).results
