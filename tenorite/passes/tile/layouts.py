"""The `tile-layouts` pass: gives each tile its layout, and converts it where another is wanted."""

from collections.abc import Sequence

from xdsl.context import Context
from xdsl.ir import Block, Operation, SSAValue

from tenorite.analysis.cfg import Cfg, defining_block, parent_block
from tenorite.analysis.edges import branch_trait, outgoing_edges
from tenorite.dialects import mir, tile
from tenorite.dialects.tile import Layout
from tenorite.ir.locations import error_at, too_large_at
from tenorite.passes import edit
from tenorite.passes.tile.builder import TileBuilder, inserting_after, inserting_before, retype
from tenorite.passes.tile.exchanges import layout_for_sort
from tenorite.passes.tile.fission import split_maps
from tenorite.passes.tile.hardware import warps_of
from tenorite.passes.tile.inference import LayoutInference, pulled_back, stacked_with
from tenorite.passes.tile.operand_layouts import Product

MAX_ELEMENTS_PER_THREAD, _MAX_WARPS = 512, 32
_REGISTERS_PER_BLOCK, _REGISTERS_PER_THREAD, _SPARE_REGISTERS = 65536, 255, 26
"""ptxas refuses a wgmma that leaves fewer spare registers."""


def run(ctx: Context, kernel: mir.FuncOp) -> None:
    split_maps(kernel)
    _Assignment(kernel).run()


def _with_layout(value: SSAValue, layout: Layout) -> tile.TileType:
    return tile.tile_type(*tile.tile_of(value)[:2], layout)


class _Assignment:
    def __init__(self, kernel: mir.FuncOp) -> None:
        self._cfg, self._warps = Cfg(kernel.body), warps_of(kernel)
        self._ops = self._cfg.operations()
        self._max_registers = kernel.options.max_registers or _REGISTERS_PER_THREAD
        self._arguments = [
            arg for b in self._cfg.reverse_postorder for arg in b.args if tile.is_tile(arg)
        ]
        for op in self._ops:
            for value in filter(tile.is_tile, op.results):
                is_early = getattr(op, "unit", None) == ""
                if is_early or not tile.tile_of(value).is_bounded:
                    raise error_at(
                        op, f"{op.name} cannot have a layout", "run the earlier tile passes"
                    )
        self._inference = LayoutInference(self._ops, self._arguments, self._warps)
        self._layouts, self._formulas = self._inference.layouts, self._inference.formulas
        self._loops: dict[Block, set[Block]] = {}
        """The innermost loop around each block that is in one."""
        for _, body in self._cfg.loops():
            self._loops |= dict.fromkeys(body, body)
        self._stacks: dict[SSAValue, Layout] = {}
        self._copies: dict[tuple[SSAValue, Layout, Block | None], SSAValue] = {}

    def run(self) -> None:
        for op in self._ops:
            if not (op.results and op.results[0] in self._formulas):
                self._visit(op)
        for op in reversed(self._ops):
            if op.results and op.results[0] in self._formulas:
                edit.erase(op)
        for value, layout in self._layouts.items():
            retype(value, _with_layout(value, layout))

    def _visit(self, op: Operation) -> None:
        """Settle the layouts of an op's results, and give it its operands in those it needs."""
        layouts, inference, operands = self._layouts, self._inference, op.operands
        wanted = dict.fromkeys((n for n, value in enumerate(operands) if tile.is_tile(value)), None)
        if op.successors:
            return self._pass_arguments(op)
        if isinstance(op, tile.LoadOp):
            layouts[op.result] = inference.for_access(
                op, tile.tile_of(op.result), layouts[op.result]
            )
        if isinstance(op, tile.StoreOp):
            wanted = {
                0: inference.for_access(op, tile.tile_of(operands[0]), layouts.get(operands[0]))
            }
        elif isinstance(op, tile.DotOp):
            layout = layouts[op.result] = inference.accumulator(op)
            wanted = {n: layout if n else Product.of(op).left(layout) for n in wanted}
        elif isinstance(op, tile.StackAccess):
            if op.stack not in self._stacks:
                self._stacks[op.stack] = self._any_layout(stacked_with(op))
            wanted = dict.fromkeys(wanted, self._stacks[op.stack])
            layouts |= dict.fromkeys(op.results, self._stacks[op.stack])
        elif isinstance(op, tile.ReduceOp):
            layout = self._any_layout(op.tiles)
            wanted = dict.fromkeys(wanted, layout)
            layouts |= dict.fromkeys(op.results, layout.mapped(op.image))
        elif isinstance(op, tile.SortOp):
            layout = layout_for_sort(op, self._any_layout(op.tiles))
            wanted = dict.fromkeys(wanted, layout)
            layouts |= dict.fromkeys(op.results, op.sorted_layout(layout))
        elif isinstance(op, tile.MapOp | tile.PadOp | tile.TakeOp | tile.ScanOp):
            layout = self._any_layout([*op.results, *(operands[n] for n in wanted)])
            wanted = {n: None if isinstance(op, tile.TakeOp) and not n else layout for n in wanted}
            layouts |= dict.fromkeys(op.results, layout)
        elif (
            isinstance(op, tile.Remap)
            and tile.tile_of(op.source).size < tile.tile_of(op.result).size
        ):
            wanted = {0: pulled_back(op, layouts[op.result])}  # the smaller tile is the one to move
        for index, chosen in wanted.items():
            value = operands[index]
            operands[index] = self._in_layout(value, chosen or self._any_layout([value]), op)
        for result in filter(tile.is_tile, op.results):
            self._check_fits(op, result)
            if (
                isinstance(op, tile.MapOp)
                and op.once
                and 0 in layouts[result].threads
                and result.uses
            ):
                self._share_with_replicas(op, result)

    def _any_layout(self, values: Sequence[SSAValue]) -> Layout:
        known = (self._layouts[value] for value in values if value in self._layouts)
        return next(known, None) or self._inference.preferred(values[0])

    def _pass_arguments(self, branch: Operation) -> None:
        edges = [
            [
                self._in_layout(value, self._layouts[arg], branch) if tile.is_tile(arg) else value
                for arg, value in zip(target.args, values, strict=True)
            ]
            for target, values in outgoing_edges(branch)
        ]
        branch_trait(branch).set_arguments(branch, edges)

    def _share_with_replicas(self, op: tile.MapOp, result: SSAValue) -> None:
        with inserting_after(result, op) as out:
            shared = out.tile_op(tile.ConvertOp, [result], [result.type], from_owners=True)
        result.replace_uses_with_if(shared.result, lambda use: use.operation is not shared)
        self._layouts[shared.result] = self._layouts[result]

    def _in_layout(self, value: SSAValue, layout: Layout, user: Operation) -> SSAValue:
        if self._layouts.get(value) == layout:
            return value
        if value in self._formulas:
            with inserting_before(user) as out:
                return self._recompute(out, value, layout)
        # A tile from outside a loop is converted before it, unless it is itself in another loop.
        home, block = defining_block(value), parent_block(user)
        is_early = home not in self._loops.get(block, {home}) and block in self._loops.get(
            home, {block}
        )
        if (key := (value, layout, None if is_early else block)) not in self._copies:
            with inserting_after(value, user) if is_early else inserting_before(user) as out:
                copy = self._copies[key] = out.tile_op(tile.ConvertOp, [value], [value.type]).result
            self._layouts[copy] = layout
        return self._copies[key]

    def _recompute(self, out: TileBuilder, value: SSAValue, layout: Layout) -> SSAValue:
        op = value.owner
        assert isinstance(op, Operation)
        source = pulled_back(op, layout) if isinstance(op, tile.Remap) else layout
        operands = {v: self._recompute(out, v, source) for v in op.operands if tile.is_tile(v)}
        out.block.add_op(copy := op.clone(operands))
        self._layouts[copy.results[0]] = layout
        return copy.results[0]

    def _check_fits(self, op: Operation, value: SSAValue) -> None:
        contents, count = tile.tile_of(value), self._layouts[value].register_count
        if count > (limit := self._most_elements(op, self._warps)):
            more = (self._warps << n for n in range(1, tile.log2(_MAX_WARPS // self._warps) + 1))
            enough = [n for n in more if count * self._warps // n <= self._most_elements(op, n)]
            hint = f"shrink the span of axis {contents.shape.index(max(contents.shape))}"
            if self._max_registers < _REGISTERS_PER_THREAD and limit < MAX_ELEMENTS_PER_THREAD:
                hint = f"raise max_registers=, or {hint}"
            raise too_large_at(
                op,
                f"this tile of {contents} gives each thread of {self._warps} "
                f"warp{'s' * (self._warps > 1)} {count:,} elements, but its registers hold {limit}",
                f"{hint}, or give warps={enough[0]}" if enough else hint,
            )

    def _most_elements(self, op: Operation, warps: int) -> int:
        """Return how many elements of an op's result a thread may have."""
        if isinstance(op, tile.DotOp) and op.unit == "wgmma":  # its registers cannot be spilled
            registers = min(_REGISTERS_PER_BLOCK // (32 * warps), self._max_registers)
            free = registers - _SPARE_REGISTERS
            return 1 << tile.log2(free) if free > 0 else 0
        return MAX_ELEMENTS_PER_THREAD
