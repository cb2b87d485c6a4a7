"""Rewrites a lowered kernel as a coroutine for the host.

Arithmetic and control flow stay as they are. The ops in `forms.py` become calls of the engine, and
the thread pauses wherever another should get a turn.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from xdsl.dialects.builtin import ModuleOp, i1, i8, i32, i64
from xdsl.ir import Attribute, Block, Operation, SSAValue

from tenorite import abi
from tenorite.analysis.cfg import Cfg
from tenorite.analysis.edges import edges
from tenorite.dialects import llvm, nvvm
from tenorite.ir.builder import UNIT, named_block, plain
from tenorite.ir.locations import error_at
from tenorite.passes.lower import kernel_metadata
from tenorite.passes.lower.instructions import Instructions
from tenorite.passes.lower.symbols import Symbols
from tenorite.simulator.engine import blocks, faults, loops, memory
from tenorite.simulator.engine.native import symbol_of
from tenorite.simulator.engine.state import GLOBAL, LOCAL, OFFSET_BITS, SHARED
from tenorite.simulator.jit import returns_a_word
from tenorite.simulator.spin_state import steering_arguments

ENTRY = "kernel"

_POINTER = llvm.pointer(llvm.GENERIC)
_SPACES = {llvm.GENERIC: LOCAL, llvm.SHARED: SHARED, llvm.GLOBAL: GLOBAL}
_MIX = 0x9E3779B97F4A7C15 - 2**64


class Allocation(NamedTuple):
    """A shared or local array, or a table."""

    space: int
    name: str
    shape: tuple[int, ...]
    """(-1,) for the dynamic shared memory."""
    item_size: int
    grain: int


@dataclass(frozen=True)
class HostKernel:
    module: ModuleOp
    sites: list[Operation]
    """The ops of the lowered kernel that a report may name."""
    allocations: list[Allocation]
    """These are the first regions, numbered from 1."""
    loops: int


Form = Callable[["Rewriter", Any], SSAValue | list[SSAValue] | None]
"""Emits what an op becomes on the host, and returns its results."""


class Rewriter:
    def __init__(self, kernel: llvm.FuncOp, forms: dict[type[Operation], Form]) -> None:
        self._kernel, self._forms = kernel, forms
        self.out = Instructions(Block(arg_types=[_POINTER]), kernel.location)
        self._symbols = Symbols(ModuleOp([]))
        self._values: dict[SSAValue, SSAValue] = {}
        self._sites: list[Operation] = []
        self._allocations: dict[object, Allocation] = {}
        self._regions: dict[object, int] = {}
        self._cfg = Cfg(kernel.body)
        self._blocks = {
            each: named_block(each.name_hint, each.arg_types)
            for each in self._cfg.reverse_postorder
        }
        self._loops = dict(self._cfg.loops())
        self._numbers = {header: number for number, header in enumerate(self._loops)}
        self._around: dict[Block, list[Block]] = {each: [] for each in self._cfg.reverse_postorder}
        for header, body in self._loops.items():
            for block in body:
                self._around[block].append(header)
        self._paused = named_block("paused")

    def rewrite(self) -> HostKernel:
        out = self.out
        handle = self._begin()
        out.jump(self._blocks[self._kernel.entry], *self._parameters())
        for old, new in self._blocks.items():
            self._values.update(zip(old.args, new.args, strict=True))
        for old, new in self._blocks.items():
            out.enter(new)
            for op in old.ops:
                out.location = op.location
                self._op(op)
        out.enter(self._paused)
        self._coroutine("end", None, handle, out.constant(0, i1), out.zero(llvm.TOKEN))
        out.emit(llvm.ReturnOp, [handle])
        function = llvm.FuncOp.define(ENTRY, out.finish(), [_POINTER], self._kernel.location)
        function.attributes[llvm.COROUTINE] = UNIT
        module = ModuleOp([*self._symbols.added, function])
        return HostKernel(module, self._sites, [*self._allocations.values()], len(self._loops))

    def __getitem__(self, value: SSAValue) -> SSAValue:
        return self._values[value]

    @property
    def limits(self) -> dict[str, Attribute]:
        """The kernel's block and its cap on registers, where it states them."""
        names, stated = (llvm.REQUIRED_BLOCK, llvm.MAX_REGISTERS), self._kernel.attributes
        return {name: stated[name] for name in names if name in stated}

    def site(self, op: Operation) -> int:
        self._sites.append(op)
        return len(self._sites) - 1

    def position(self, op: Operation) -> list[SSAValue | int]:
        """Words that order the threads which are at such ops by how far they have come."""
        assert op.parent is not None
        words: list[SSAValue | int] = []
        for header in self._around[op.parent]:
            trips = self.engine(loops.trips_made, self._numbers[header])
            words += self._cfg.reverse_postorder.index(header), trips
        return [*words, self._cfg.reverse_postorder.index(op.parent), self.site(op)]

    def word(self, value: SSAValue | int) -> SSAValue:
        """A number's bits, or a pointer, in 64 bits."""
        if isinstance(value, int):
            return self.out.constant(value, i64)
        if isinstance(value.type, llvm.PointerType):
            return self.out.value(llvm.PtrToIntOp, i64, value)
        return self.out.resize(self.out.bits(value), i64)

    def unword(self, word: SSAValue, to: Attribute) -> SSAValue:
        if isinstance(to, llvm.PointerType):
            return self.out.value(llvm.IntToPtrOp, to, word)
        return self.out.bitcast(self.out.resize(word, llvm.integer(llvm.bits_of(to))), to)

    def call(self, symbol: str, result: Attribute | None, *operands: SSAValue) -> Any:
        results = [result] if result else []
        callee = self._symbols.function(
            symbol, [each.type for each in operands], results, self.out.location
        )
        return next(
            iter(self.out.emit(llvm.CallOp, operands, results, callee=callee).results), None
        )

    def engine(self, routine: Callable[..., object], *operands: SSAValue | int) -> Any:
        result = i64 if returns_a_word(routine) else None
        return self.call(symbol_of(routine), result, *map(self.word, operands))

    def pause(self) -> None:
        out, resumed = self.out, named_block("resumed")
        outcome = self._coroutine("suspend", i8, out.zero(llvm.TOKEN), out.constant(0, i1))
        out.fork(out.icmp("eq", outcome, 0), resumed, self._paused)
        out.enter(resumed)

    def _coroutine(self, name: str, result: Attribute | None, *operands: SSAValue) -> Any:
        results = [result] if result else []
        op = self.out.emit(llvm.CallIntrinsicOp, operands, results, intrinsic=f"llvm.coro.{name}")
        return next(iter(op.results), None)

    def _begin(self) -> SSAValue:
        null = self.out.zero(_POINTER)
        identity = self._coroutine("id", llvm.TOKEN, self.out.constant(0, i32), null, null, null)
        size, alignment = (self._coroutine(f"{each}.i64", i64) for each in ("size", "align"))
        frame = self.unword(self.engine(blocks.new_frame, size, alignment), _POINTER)
        handle: SSAValue = self._coroutine("begin", _POINTER, identity, frame)
        return handle

    def _parameters(self) -> list[SSAValue]:
        """Read from a buffer that is laid out as a GPU's is."""
        out, types = self.out, self._kernel.entry.arg_types
        buffer, offsets = out.blocks[0].args[0], abi.parameter_offsets(map(llvm.size_of, types))
        places = (out.offset(buffer, out.constant(each, i64), i8) for each in offsets)
        return [out.load(place, of) for of, place in zip(types, places, strict=False)]

    def _op(self, op: Operation) -> None:
        if kernel_metadata.ALLOCATION in op.attributes:
            result: SSAValue | list[SSAValue] | None = self._allocate(op)
        elif kernel_metadata.CHECK in op.attributes:
            return self._fail(op)
        elif op.successors:
            return self._branch(op)
        elif form := self._forms.get(type(op)):
            result = form(self, op)
        elif isinstance(op, nvvm.NvvmOp | llvm.InlineAsmOp):
            raise error_at(op, f"the simulator cannot run {op.name}")
        else:
            return self.keep(op)
        if result is not None:
            values = result if isinstance(result, list) else [result]
            self._values.update(zip(op.results, values, strict=True))

    def keep(self, op: Operation) -> None:
        copy = op.clone_without_regions(self._values, clone_name_hints=False)
        self.out.block.add_op(copy)

    def _allocate(self, op: Operation) -> SSAValue:
        note: Any = plain(op.attributes[kernel_metadata.ALLOCATION])
        of = op.results[0].type
        assert isinstance(of, llvm.PointerType)
        made = Allocation(space := _SPACES[of.data], *note)
        # All that name one table, or the dynamic shared memory, are one region.
        key = made.name if space == GLOBAL else None if made.shape == (-1,) else op
        first = self._allocations.setdefault(key, made)
        self._allocations[key] = first._replace(grain=min(first.grain, made.grain))
        pointer = self._regions.setdefault(key, len(self._allocations)) << OFFSET_BITS
        if space == LOCAL:
            self.engine(memory.renew, pointer)
        return self.unword(self.word(pointer), op.results[0].type)

    def _fail(self, op: Operation) -> None:
        check, *words = (self[each] for each in op.operands)
        note: Any = plain(op.attributes[kernel_metadata.CHECK])
        for index, word in enumerate(words[: len(note[-1])]):
            self.engine(faults.report_value, index, word)
        self.engine(faults.fail_check, check)
        self.stop()

    def stop(self) -> None:
        self.engine(blocks.finish)
        self.out.jump(self._paused)

    def _branch(self, op: Operation) -> None:
        assert op.parent is not None
        out, source, here = self.out, op.parent, self.out.block
        targets, passed = [], []
        for target, arguments in edges(op):
            values = [self[each] for each in arguments]
            left = [header for header in self._around[source] if target not in self._loops[header]]
            goes_round = target in self._around[source]
            destination = self._blocks[target]
            if left or goes_round:
                out.enter(detour := named_block("edge"))
                for header in left:
                    self.engine(loops.leave_loop, self._numbers[header])
                if goes_round:
                    self._go_round(target, values)
                out.jump(destination, *values)
                destination, values = detour, []
            targets.append(destination)
            passed.append(values)
        out.block = here
        if isinstance(op, llvm.CondBrOp):
            here.add_op(llvm.CondBrOp.on(self[op.condition], targets, op.location, *passed))
        else:
            out.jump(targets[0], *passed[0])

    def _go_round(self, header: Block, values: Sequence[SSAValue]) -> None:
        out, state = self.out, self.word(0)
        for index in steering_arguments(header, self._loops[header]):
            for part in elements(out, values[index]):
                state = out.binary(llvm.MulOp, out.binary(llvm.XorOp, state, self.word(part)), _MIX)
                state = out.binary(llvm.XorOp, state, out.binary(llvm.LShrOp, state, 32))
        assert header.last_op is not None
        tired = self.engine(loops.go_round, self._numbers[header], state, self.site(header.last_op))
        rest, onward = named_block("rest"), named_block("onward")
        out.fork(out.icmp("eq", tired, 0), onward, rest, likely=True)
        out.enter(rest)
        self.pause()
        out.jump(onward)
        out.enter(onward)


def elements(out: Instructions, value: SSAValue) -> list[SSAValue]:
    width = llvm.width_of(value.type)
    return [out.extract(value, lane) for lane in range(width)] if width else [value]
