"""Finds a symbolic value for each extent of a kernel's tiles and views.

The analysis is optimistic: it first takes each value that a loop carries to stay as it entered,
and walks the kernel again whenever that turns out to be false, or a new fact is learnt.
"""

import math
from collections.abc import Hashable, Iterable, Sequence
from functools import reduce
from typing import NamedTuple

from xdsl.ir import Block, BlockArgument, Operation, SSAValue

from tenorite.analysis.cfg import Cfg, defining_block
from tenorite.analysis.edges import incoming_edges
from tenorite.dialects import mir, tile
from tenorite.ir.value_ops import constant_value
from tenorite.passes.tile.aliasing import Aliasing
from tenorite.passes.tile.shapes.algebra import Algebra
from tenorite.passes.tile.shapes.expressions import ONE, ZERO, Expr
from tenorite.passes.tile.shapes.facts import Facts
from tenorite.passes.tile.shapes.integers import Integers, is_integer

Extents = tuple[Expr, ...]
_VARIES = Expr(-1)
"""The state of a value that differs between the paths that meet."""


class Meeting(NamedTuple):
    """Two extents that an op needs to be equal, or to broadcast."""

    op: Operation
    first: Expr
    second: Expr
    may_broadcast: bool


class Reshaping(NamedTuple):
    """The axes of a reshape that are left once equal extents have cancelled out."""

    old: list[int]
    new: list[int]
    inferred: int | None
    """The new axis whose extent is given as -1."""


def saved_in(stack: SSAValue) -> list[SSAValue]:
    users = (use.operation for use in stack.uses)
    return [user.value for user in users if isinstance(user, mir.SaveOp)]


class ExtentAnalysis:
    def __init__(self, kernel: mir.FuncOp, facts: Facts, aliasing: Aliasing) -> None:
        self.aliasing = aliasing
        self._facts, self.cfg, self.algebra = facts, Cfg(kernel.body), Algebra(facts)
        self._states: dict[Hashable, Expr] = {}
        """For each block argument and axis that is not simply what enters: the other extent of a
        `one_or`, or `_VARIES`."""
        self.integers = Integers(self.algebra, self.cfg, aliasing)
        self.shapes: dict[SSAValue, Extents] = {}
        self.meetings: list[Meeting] = []
        self._restored: dict[SSAValue, Extents] = {}
        """The extents of the tiles or views that each stack gives."""

    def solve(self) -> None:
        """Walk the kernel until neither the facts nor the states change."""
        revision = None
        while revision != self._facts.revision:
            revision, self._states = self._facts.revision, {}
            while self._walk() and revision == self._facts.revision:
                pass

    def integer(self, value: SSAValue) -> Expr:
        return self.integers[value]

    def _walk(self) -> bool:
        """Visit every op once, and return whether a state has changed."""
        self.algebra.forget()
        self.integers = Integers(self.algebra, self.cfg, self.aliasing)
        self.shapes, self.meetings, self._restored = {}, [], {}
        for block in self.cfg.reverse_postorder:
            for arg in block.args:
                self._visit_argument(arg)
            for op in block.ops:
                self._visit(op)
        states, incoming = self._states.copy(), dict[Hashable, Sequence[Expr]]()
        for block in self.cfg.reverse_postorder[1:]:
            for arg in block.args:
                for axis, expr in enumerate(self._parts(arg) or ()):
                    incoming[arg, axis] = sources = self._incoming(arg, axis)
                    if expr.args_of("counter")[:1] != (arg,) and {*sources} != {expr}:
                        self._merge(arg, axis, [other for other in sources if other != expr])
        for stack, restored in self._restored.items():
            for axis, expr in enumerate(restored):
                incoming[stack, axis] = [shape[axis] for shape in self._saved_shapes(stack)]
                if {*incoming[stack, axis]} != {expr}:
                    self._states[stack, axis] = _VARIES
        self.algebra.forget(incoming)
        return states != self._states

    def _saved_shapes(self, stack: SSAValue) -> list[Extents]:
        return [self.shapes[value] for value in saved_in(stack) if value in self.shapes]

    def _restored_shape(self, op: mir.RestoreOp) -> Extents:
        """A stack keeps an extent that all its tiles have, if no loop can change its value."""
        if op.stack not in self._restored:
            looping = {block for _, body in self.cfg.loops() for block in body}
            saved, extents = self._saved_shapes(op.stack), []
            for axis in range(len(op.result.type.data.shape)):  # type: ignore[attr-defined]
                exprs = {shape[axis] for shape in saved}
                keys = (k[0] if isinstance(k, tuple) else k for expr in exprs for k in expr.keys)
                is_fixed = all(
                    isinstance(key, str)
                    or (isinstance(key, SSAValue) and defining_block(key) not in looping)
                    for key in keys
                )
                is_kept = is_fixed and len(exprs) == 1 and (op.stack, axis) not in self._states
                phi = self.algebra.atom("phi", (op.stack, axis))
                extents.append(exprs.pop() if is_kept else phi)
            self._restored[op.stack] = tuple(extents)
        return self._restored[op.stack]

    def _parts(self, value: SSAValue) -> Extents | None:
        """Return a tile's or a view's extents, or an integer. None if it has not been reached."""
        if is_integer(value):
            return (self.integers.exprs[value],) if value in self.integers.exprs else None
        return self.shapes.get(value)

    def _incoming(self, arg: BlockArgument, axis: int) -> list[Expr]:
        passed = (
            self._parts(values[arg.index]) for _, values in incoming_edges(self.cfg, arg.block)
        )
        return [parts[axis] for parts in passed if parts]

    def _merge(self, arg: BlockArgument, axis: int, sources: Iterable[Expr]) -> None:
        """Note that an argument may be any of several values."""
        key = arg, axis
        others = {args[1] if (args := expr.args_of("one_or")) else expr for expr in sources} - {ONE}
        others |= {self._states[key]} if key in self._states else set()
        other = others.pop() if len(others) == 1 and tile.is_tile(arg) else _VARIES
        is_fixed = all(self._is_defined_before(source, arg.block) for source in other.keys)
        self._states[key] = other if is_fixed else _VARIES

    def _is_defined_before(self, key: Hashable, block: Block) -> bool:
        value = key[0] if isinstance(key, tuple) else key
        if not isinstance(value, SSAValue) or (home := defining_block(value)) is block:
            return False
        return self.cfg.dominates(home, block)

    def _visit_argument(self, arg: BlockArgument) -> None:
        if arg.block is self.cfg.entry:
            if arg in self._facts.indices:
                axes = range(mir.array_of(arg).rank)
                self._set_view(
                    arg, (self.algebra.size((self._facts.indices[arg], n)) for n in axes)
                )
            elif is_integer(arg):
                self.integers.exprs[arg] = self.integer(arg)
            elif tile.is_tile(arg):
                self.shapes[arg] = self._unknown(arg)
        elif is_integer(arg):
            self.integers.exprs[arg] = self.integers.counter(arg) or self._join(arg, 0)
        elif isinstance(arg.type, mir.Array | tile.TileType):
            self.shapes[arg] = tuple(self._join(arg, n) for n in range(len(arg.type.data.shape)))

    def _join(self, arg: BlockArgument, axis: int) -> Expr:
        key, sources = (arg, axis), self._incoming(arg, axis)
        if len(set(sources)) > 1:
            self._merge(arg, axis, sources)
        if (state := self._states.get(key)) is None:
            return sources[0]
        if state != _VARIES:
            return self.algebra.atom("one_or", key, state)
        if not is_integer(arg):
            return self.algebra.atom("phi", key)
        if self.cfg.latches(arg.block):
            return self.integer(arg)
        return self.algebra.atom("select", key, *sources)

    def _visit(self, op: Operation) -> None:
        if isinstance(op, tile.ClipOp):
            return self.integers.visit_clip(op)
        for result in op.results:
            if is_integer(result):
                expr = self._integer_result(op) or self.integers.unknown(op, result)
                self.integers.exprs[result] = expr
            elif isinstance(result.type, mir.Array):
                self._set_view(result, self._view_result(op, result))
        if isinstance(op, mir.CustomGradientOp):
            self.shapes |= {
                value: self._unknown(value) for value in op.results if tile.is_tile(value)
            }
        elif op.results and tile.is_tile(op.results[0]):
            self.shapes |= dict.fromkeys(op.results, self._tile_result(op))
        elif isinstance(op, tile.MapOp):
            self.broadcast(op, op.tiles)
        elif isinstance(op, tile.WriteOp):
            self._spread(op, op.operands[0], self.shapes[op.array])

    def _integer_result(self, op: Operation) -> Expr | None:
        if isinstance(op, tile.SizeOp | mir.DimOp):
            axis = op.axis if isinstance(op, tile.SizeOp) else op.axis.value.data
            return self.shapes[op.operands[0]][axis]
        return self.integers.result(op)

    def _sliced(self, source: Extents, axis: int, count: SSAValue) -> Extents:
        """Return a slice's extents. Unless its step is a constant, only the axis bounds it."""
        extent, op = self.integer(count), count.owner
        is_stepped = isinstance(op, mir.FloorDivOp) and constant_value(op.rhs) is not None
        if extent.terms and not (is_stepped or isinstance(op, tile.ClipOp)):
            extent = self.algebra.atom("within", extent, source[axis])
        return *source[:axis], extent, *source[axis + 1 :]

    def _set_view(self, view: SSAValue, extents: Iterable[Expr]) -> None:
        pairs = zip(mir.array_of(view).shape, extents, strict=True)
        self.shapes[view] = tuple(expr if size is None else Expr(size) for size, expr in pairs)

    def _view_result(self, op: Operation, view: SSAValue) -> Sequence[Expr]:
        rank = mir.array_of(view).rank
        source = self.shapes.get(op.operands[0], ()) if op.operands else ()
        match op:
            case mir.SliceOp():
                return self._sliced(source, op.axis.value.data, op.count)
            case mir.SubarrayOp():
                return source[len(op.indices) :]
            case mir.PermuteOp():
                return [source[axis] for axis in op.order]
            case mir.ReshapeOp() | mir.ReinterpretOp():
                return [*map(self.integer, op.sizes)]
            case mir.FieldOp() | mir.ForgetOp() | mir.StopGradientOp() | mir.UndefOp():
                return [*source, *[ZERO] * rank][:rank]  # the type has a field's own sizes
            case mir.SelectOp():
                return self._select_shape(op)
            case mir.RestoreOp():
                return self._restored_shape(op)
        return self._unknown(view)

    def _unknown(self, value: SSAValue) -> Extents:
        axes = range(len(value.type.data.shape))  # type: ignore[attr-defined]
        return tuple(self.algebra.atom("value", (value, n), 0, math.inf) for n in axes)

    def _select_shape(self, op: mir.SelectOp) -> Extents:
        pairs = zip(self.shapes[op.if_true], self.shapes[op.if_false], strict=True)
        return tuple(self.integers.select(op.condition, *pair) for pair in pairs)

    def _tile_result(self, op: Operation) -> Extents:
        operands = op.operands
        source = self.shapes.get(operands[0], ()) if operands else ()
        match op:
            case tile.FullOp():
                return tuple(map(self.integer, operands[1:]))
            case tile.ArangeOp():
                return (self.integers.arange_length(op),)
            case tile.Im2colOp():
                return self.integer(op.count), source[3]
            case tile.MapOp():
                return self.broadcast(op, op.tiles)
            case tile.BroadcastToOp():
                return self._spread(op, operands[0], tuple(map(self.integer, operands[1:])))
            case tile.TransposeOp():
                return tuple(source[axis] for axis in op.axes)
            case tile.ReshapeOp():
                return self._reshaped(op)
            case tile.SliceOp():
                return self._sliced(source, op.axis, operands[2])
            case tile.ConcatenateOp():
                total = reduce(Expr.plus, (self.shapes[part][op.axis] for part in operands))
                for part in operands[1:]:
                    for axis in {*range(len(source))} - {op.axis}:
                        self._meet(op, source[axis], self.shapes[part][axis], may_broadcast=False)
                return *source[: op.axis], total, *source[op.axis + 1 :]
            case tile.ReduceOp():
                return tuple(ONE if n in op.axes else expr for n, expr in enumerate(source))
            case tile.MatmulOp():
                other = self.shapes[operands[1]]
                self._meet(op, source[-1], other[-2], may_broadcast=False)
                batch = (self._common(op, a, b) for a, b in zip(source[:-2], other, strict=False))
                return *batch, source[-2], other[-1]
            case tile.TakeOp() | tile.UpdateOp():
                return self.shapes[operands[1]]
            case mir.SelectOp():
                return self._select_shape(op)
            case tile.Stretching():
                ends = op.wide if isinstance(op, tile.StretchOp) else op.narrow
                for axis, wide in zip(op.axes, op.wide, strict=True):
                    self.algebra.unify(source[axis], self.integer(wide))
                given = dict(zip(op.axes, map(self.integer, ends), strict=True))
                return tuple(given.get(axis, expr) for axis, expr in enumerate(source))
            case tile.EmbedOp():
                return *source[: op.axis], self.integer(operands[4]), *source[op.axis + 1 :]
            case tile.ScatterAddOp():
                return tuple(map(self.integer, op.extents))
            case mir.RestoreOp():
                return self._restored_shape(op)
            case mir.UndefOp():
                return (ONE,) * tile.tile_of(op.result).rank
        return source  # of a read, a scan or a sort

    def _meet(self, op: Operation, first: Expr, second: Expr, may_broadcast: bool) -> None:
        if first != second:
            self.algebra.unify(first, second)
            self.meetings.append(Meeting(op, first, second, may_broadcast))

    def _common(self, op: Operation, first: Expr, second: Expr) -> Expr:
        self._meet(op, first, second, may_broadcast=True)
        return self.algebra.common(first, second)

    def broadcast(self, op: Operation, tiles: Sequence[SSAValue]) -> Extents:
        """Return the extents that some tiles broadcast to."""
        axes = zip(*(self.shapes[value] for value in tiles), strict=True)
        return tuple(reduce(lambda a, b: self._common(op, a, b), extents) for extents in axes)

    def _spread(self, op: Operation, value: SSAValue, target: Extents) -> Extents:
        for extent, wanted in zip(self.shapes[value], target, strict=True):
            if extent != ONE:
                self._meet(op, extent, wanted, self.algebra.is_single(extent))
        return target

    def reshaping(self, op: tile.ReshapeOp) -> Reshaping:
        old, new = self.shapes[op.source], [*map(self.integer, op.operands[1:])]
        inferred = new.index(Expr(-1)) if Expr(-1) in new else None
        old_axes, new_axes = [n for n, expr in enumerate(old) if expr != ONE], []
        for axis, expr in enumerate(new):
            if (twin := next((n for n in old_axes if old[n] == expr), None)) is not None:
                old_axes.remove(twin)
            elif axis != inferred and expr != ONE:
                new_axes.append(axis)
        return Reshaping(old_axes, new_axes, inferred)

    def product(self, extents: Iterable[Expr]) -> Expr:
        return reduce(self.algebra.product, extents, ONE)

    def _reshaped(self, op: tile.ReshapeOp) -> Extents:
        new = [*map(self.integer, op.operands[1:])]
        old_axes, new_axes, inferred = self.reshaping(op)
        total = self.product(self.shapes[op.source][axis] for axis in old_axes)
        given = self.product(new[axis] for axis in new_axes)
        if inferred is None:
            self._meet(op, total, given, may_broadcast=False)
        elif (given.number or 0) > 0:
            new[inferred] = self.algebra.quotient(total, given.constant)
        else:
            self.algebra.unify(total, given)
            unknown = self.algebra.atom("value", (op.result, inferred), 0, math.inf)
            new[inferred] = self.algebra.atom("within", unknown, total)
        return tuple(new)
