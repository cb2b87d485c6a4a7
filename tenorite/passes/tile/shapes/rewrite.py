"""Replaces the ops that have NumPy's meaning with those on tiles of known sizes."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import islice

from xdsl.context import Context
from xdsl.ir import BlockArgument, Operation, SSAValue

from tenorite.analysis.cfg import terminator
from tenorite.analysis.edges import branch_trait, incoming_edges, incoming_values, outgoing_edges
from tenorite.analysis.worklist import reachable
from tenorite.dialects import mir, tile
from tenorite.ir.effects import effects_of
from tenorite.ir.locations import error_at
from tenorite.ir.traits import Branch, trait_of
from tenorite.passes import edit
from tenorite.passes.context import PassContext, remark
from tenorite.passes.standard.blocks import erase_arguments
from tenorite.passes.tile.aliasing import Aliasing, leaf_effects
from tenorite.passes.tile.builder import POSITION, TileBuilder, erase_unused, inserting_before
from tenorite.passes.tile.hardware import Hardware
from tenorite.passes.tile.shapes import adjoints, clips, moves, refusals, values  # noqa: F401
from tenorite.passes.tile.shapes.accesses import Accesses
from tenorite.passes.tile.shapes.boxes import BoxAnalysis
from tenorite.passes.tile.shapes.expressions import ONE
from tenorite.passes.tile.shapes.extents import ExtentAnalysis, saved_in
from tenorite.passes.tile.shapes.facts import DEFAULT_BOUND, Facts
from tenorite.passes.tile.shapes.sized import RULES, Sized, Sizer
from tenorite.types.core import Scalar, VectorType


def run(ctx: Context, kernel: mir.FuncOp) -> None:
    refusals.check_meetings(kernel, aliasing := Aliasing(kernel))
    facts, needed = Facts(kernel), _needed_tiles(kernel)
    targets = {op.array: op for op in kernel.operations() if isinstance(op, tile.WriteOp)}
    analysis = ExtentAnalysis(kernel, facts, aliasing)
    has_checks = kernel.options.checks or (isinstance(ctx, PassContext) and ctx.simulated)
    sizer = Sizer(analysis, needed, has_checks)
    revision = None
    while revision != facts.revision:
        analysis.solve()
        revision = facts.revision
        bounds = {
            value: [*map(sizer.bound, analysis.shapes[value])]
            for value in analysis.shapes
            if value in needed or value in targets
        }
    for value, sizes in bounds.items():
        owner = targets.get(value, value.owner)
        op = owner if isinstance(owner, Operation) else terminator(owner)
        refusals.check_size(op, value, analysis.shapes[value], sizes)
    _Rewriter(sizer, Accesses(sizer, BoxAnalysis(analysis, facts), Hardware.of(kernel))).run()
    if facts.has_guessed_bound:
        message = (
            f"with no example, an axis that is taken whole has at most {DEFAULT_BOUND} elements"
        )
        remark(ctx, kernel, message)
    facts.record()
    erase_unused(kernel)


def _needed_tiles(kernel: mir.FuncOp) -> set[SSAValue]:
    """Return the tiles whose elements are used. Of the others, only the extents may be."""

    def sources(value: SSAValue) -> Sequence[SSAValue]:
        if isinstance(value, BlockArgument):
            return [source for _, source in incoming_values(value)]
        op = value.owner
        assert isinstance(op, Operation)
        if isinstance(op, mir.RestoreOp):
            return saved_in(op.stack)
        return [*filter(tile.is_tile, (*op.operands, *op.results))]

    roots = (op for op in kernel.operations() if values.must_run(op))
    used = (value for op in roots for value in (*op.operands, *op.results))
    return set(reachable([*filter(tile.is_tile, used)], sources))


class _Rewriter:
    def __init__(self, sizer: Sizer, accesses: Accesses) -> None:
        self._sizer, self._accesses = sizer, accesses
        self._analysis, self._cfg = sizer.analysis, sizer.analysis.cfg
        self._rules: dict[type[Operation], Callable[..., None]] = {
            **{op_class: partial(rule, sizer) for op_class, rule in RULES.items()},
            tile.ReadOp: accesses.read,
            tile.Im2colOp: accesses.read_windows,
            tile.WriteOp: accesses.write,
        }
        self._passed: dict[BlockArgument, list[int]] = {}
        """For each tile argument, the axes whose extents have become arguments too."""

    def run(self) -> None:
        blocks, old = self._cfg.reverse_postorder, list[Operation]()
        once = [op for block in blocks for op in block.ops if self._acts_once(op)]
        for block in blocks:
            self._sizer.block, ops = block, [*block.ops]
            for arg in [*filter(tile.is_tile, block.args)]:
                self._add_argument(arg)
            old += filter(self._rewrite, ops)
        for block in blocks:
            if trait_of(branch := terminator(block), Branch):
                self._pass_arguments(branch)
        for value, replacement in (scalars := self._sizer.scalars).items():
            while replacement in scalars:
                replacement = scalars[replacement]
            value.replace_all_uses_with(replacement)
        for op in old:
            edit.erase(op)
        erase_arguments(blocks, self._passed)
        for op in once:
            _run_once(op)

    def _rewrite(self, op: Operation) -> bool:
        """Emit what replaces an op, and return whether it is to be erased."""
        if isinstance(op, mir.AssertOp):
            return self._analysis.integers.is_certain(op.condition)
        # This is asked first, as a rule takes the op's region away.
        writes = any(e.writes or e.writes_any or e.acquires for e in leaf_effects(op))
        is_scalar = isinstance(op, mir.SelectOp | mir.UndefOp) and not tile.is_tile(op.result)
        if isinstance(op, mir.StackOp | mir.SaveOp | mir.RestoreOp):
            is_scalar = not isinstance(op.stack.type.content, tile.TileType)  # type: ignore[attr-defined]
        if rule := None if is_scalar else self._rules.get(type(op)):
            with inserting_before(op) as out:
                rule(out, op)
        if writes:
            self._accesses.forget_changing_loads()
        return rule is not None

    def _acts_once(self, op: Operation) -> bool:
        """Return whether a scalar op must not be run by every thread."""
        if isinstance(op, tile.TileOp) or not any(effects := effects_of(op)):
            return False
        spaces = {mir.array_of(v).space for v in effects.writes if isinstance(v.type, mir.Array)}
        if "generic" in spaces:
            message = "this array may be local to a thread, or may be the block's"
            raise error_at(op, message, "write each array in a branch of its own")
        return isinstance(op, mir.AtomicOp) or effects.has_side_effects or bool(spaces - {"local"})

    def _add_argument(self, arg: BlockArgument) -> None:
        block, exprs, extents = arg.block, self._analysis.shapes[arg], []
        sources = [passed[arg.index] for _, passed in incoming_edges(self._cfg, block)]
        entering = [self._sizer.tiles[source] for source in sources if source in self._sizer.tiles]
        value = None
        if arg in self._sizer.needed:
            ty = tile.tile_type(self._sizer.shape(exprs), tile.tile_of(arg).element)
            value = block.insert_arg(ty, len(block.args))
            value.name_hint = arg.name_hint
        self._passed[arg] = []
        with inserting_before(block.first_op) as out:
            for axis, expr in enumerate(exprs):
                if expr.number is not None:
                    extent = out.constant(expr.constant)
                elif len(entering) == 1 and entering[0].extents[axis].expr == expr:
                    extent = entering[0].extents[axis].value
                else:
                    extent = block.insert_arg(mir.INDEX, len(block.args))
                    self._passed[arg].append(axis)
                extents.append(self._sizer.extent(out, expr, extent))
                if value and (args := expr.args_of("one_or")):
                    others = {self._analysis.shapes[s][axis] for s in sources if s is not arg}
                    if others <= {ONE, args[1]}:
                        self._sizer.repeated[value, axis] = expr, args[1]
        self._sizer.tiles[arg] = Sized(value, tuple(extents))

    def _pass_arguments(self, branch: Operation) -> None:
        edges = []
        with inserting_before(branch) as out:
            for target, operands in outgoing_edges(branch):
                edges.append(passed := [*operands])
                for arg in filter(self._passed.__contains__, target.args):
                    source, receiver = (
                        self._sizer.tiles[operands[arg.index]],
                        self._sizer.tiles[arg],
                    )
                    passed += [out.resize(source.value, receiver.shape)] if receiver.tile else []
                    passed += (source.extents[axis].value for axis in self._passed[arg])
        branch_trait(branch).set_arguments(branch, edges)


def _run_once(op: Operation) -> None:
    """Have one thread run a scalar op for the block, and pass its results to the others."""
    if not all(isinstance(mir.decode(ty), Scalar | VectorType) for ty in op.result_types):
        raise error_at(op, "a block cannot share this result", "put it in the body of tn.threads()")

    def run(inner: TileBuilder, position: SSAValue) -> list[SSAValue]:
        inner.block.add_op(copy := op.clone())
        return [number for value in copy.results for number in _numbers(inner, value)]

    with inserting_before(op) as out:
        region, numbers = out.region([POSITION], run)
        types = [tile.tile_type((1,), mir.element_of(number)) for number in numbers]
        shared = out.tile_op(tile.MapOp, [out.iota((1,), 0)], types, region, once=True).results
        items = (out.tile_op(tile.ItemOp, [v], tile.element_types([v])).result for v in shared)
        results = [
            out.value(mir.VectorOp, value.type, *islice(items, width))
            if (width := mir.width_of(value))
            else next(items)
            for value in op.results
        ]
    edit.replace(op, *results)


def _numbers(out: TileBuilder, value: SSAValue) -> list[SSAValue]:
    ty, positions = mir.encode(mir.element_of(value)), range(mir.width_of(value) or 0)
    return [out.value(mir.ExtractOp, ty, value, position=n) for n in positions] or [value]
