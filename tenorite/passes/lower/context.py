"""What the lowering rules work with."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, NamedTuple, TypeVar

from xdsl.dialects.builtin import i8, i64
from xdsl.ir import Attribute, Block, Operation, SSAValue

from tenorite.dialects import llvm, mir
from tenorite.passes.lower.check_failure import Reporter
from tenorite.passes.lower.instructions import NO_WRAP, Instructions, fast_math
from tenorite.passes.lower.shared import SharedMemory
from tenorite.passes.lower.symbols import Symbols
from tenorite.types.core import BOOL, ArrayType, Element, Leaf, Record, VectorType

_SPACES = {"global": llvm.GLOBAL, "shared": llvm.SHARED}


@cache
def lowered(leaf: Leaf) -> Attribute:
    """The LLVM type of a number or vector, or of an array's pointer."""
    if isinstance(leaf, ArrayType):
        return llvm.pointer(_SPACES.get(leaf.space, llvm.GENERIC))
    if isinstance(leaf, VectorType):
        return llvm.vector(lowered(leaf.element), leaf.width)
    return mir.encode(leaf) if leaf.is_float and not leaf.is_storage else llvm.integer(leaf.bits)


def stored(element: Element) -> Attribute:
    """The LLVM type of an array's element."""
    if isinstance(element, Record):
        return llvm.ArrayType((element.size, i8))
    return i8 if element is BOOL else lowered(element)


def type_of(value: SSAValue) -> Attribute:
    return lowered(mir.decode(value.type))


def flat_types(value: SSAValue) -> list[Attribute]:
    """The types of the LLVM values that one mir value becomes."""
    leaf = mir.decode(value.type)
    return [lowered(leaf), *[i64] * (2 * leaf.rank if isinstance(leaf, ArrayType) else 0)]


class View(NamedTuple):
    """A lowered array. Strides count elements."""

    pointer: SSAValue
    sizes: Sequence[SSAValue]
    strides: Sequence[SSAValue]


class Lowering:
    """One kernel on its way down: where each value and block went."""

    def __init__(
        self,
        out: Instructions,
        function: mir.FuncOp,
        symbols: Symbols,
        shared: SharedMemory,
        reporter: Reporter,
        services: dict[type[Operation], SSAValue],
    ) -> None:
        self.out, self.has_small_grid, options = out, function.has_small_grid, function.options
        self.symbols = symbols
        self.shared = shared
        self.reporter = reporter
        self.services = services
        """The pointer parameter that an op of each kind needs."""
        self.tensor_maps: dict[Operation, SSAValue] = {}
        self.reductions: set[Operation] = set()
        """The atomics that become `red`."""
        self.stacks: dict[SSAValue, list[SSAValue]] = {}
        self.fastmath = options.fastmath
        # Never nnan or ninf: they make poison of the -inf that a softmax starts from.
        flags = ("nsz", "arcp", "afn", "reassoc") * options.fastmath + ("contract",) * options.fma
        self.float_flags = fast_math(flags) if flags else None
        self.blocks: dict[Block, Block] = {}
        self.values: dict[SSAValue, SSAValue] = {}
        self.views: dict[SSAValue, View] = {}

    def __getitem__(self, value: SSAValue) -> SSAValue:
        return self.values[value]

    def flatten(self, values: Sequence[SSAValue]) -> list[SSAValue]:
        flat: list[SSAValue] = []
        for value in values:
            view = self.views.get(value)
            flat += (view.pointer, *view.sizes, *view.strides) if view else (self[value],)
        return flat

    def bind(self, value: SSAValue, parts: Sequence[SSAValue]) -> None:
        """The inverse of `flatten` for one value. What an array's type knows replaces its parts."""
        array = mir.decode(value.type)
        if not isinstance(array, ArrayType):
            self.values[value] = parts[0]
            return
        sizes = [
            given if known is None else self.out.constant(known, i64)
            for known, given in zip(array.shape, parts[1:], strict=False)
        ]
        strides = list(parts[1 + array.rank :])
        if array.rank and array.layout != "strided":
            strides[-1] = self.out.constant(1, i64)
        if array.layout == "contiguous":
            for axis in reversed(range(1, array.rank)):
                inner = strides[axis], sizes[axis]
                last = axis == array.rank - 1
                strides[axis - 1] = (
                    sizes[axis] if last else self.out.binary(llvm.MulOp, *inner, NO_WRAP)
                )
        self.views[value] = View(parts[0], sizes, strides)

    def call(self, name: str, result: Attribute, *operands: SSAValue) -> SSAValue:
        """Call a function that is linked in later."""
        callee = self.symbols.function(
            name, [each.type for each in operands], [result], self.out.location
        )
        return self.out.value(llvm.CallOp, result, *operands, callee=callee)


Rule = Callable[[Lowering, Any], SSAValue | None]
"""Emits what one op becomes. It returns the op's result, unless it has none or has bound it."""

R = TypeVar("R", bound=Rule)


class Rules:
    def __init__(self) -> None:
        self.table: dict[type[Operation], Rule] = {}

    def __call__(self, *kinds: type[Operation]) -> Callable[[R], R]:
        def register(rule: R) -> R:
            self.table.update(dict.fromkeys(kinds, rule))
            return rule

        return register
