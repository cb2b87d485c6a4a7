"""What the lowering rules share: the type conversion, the state of a function, and their table."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, NamedTuple

from xdsl.dialects.builtin import i8, i64
from xdsl.ir import Attribute, Block, Operation, SSAValue

from tenorite.dialects import llvm, mir
from tenorite.passes.lower.check_failure import FailureReporter
from tenorite.passes.lower.llvm_builder import NO_WRAP, LlvmBuilder
from tenorite.passes.lower.shared import SharedMemory
from tenorite.passes.lower.symbols import ModuleSymbols
from tenorite.types.core import BOOL, ArrayType, Element, Leaf, Record, VectorType

_SPACES = {"global": llvm.GLOBAL, "shared": llvm.SHARED}
_fast_math = cache(llvm.FastMath)


@cache
def llvm_type(leaf: Leaf) -> Attribute:
    """Return the LLVM type of a number or vector, or of an array's pointer."""
    if isinstance(leaf, ArrayType):
        return llvm.pointer(_SPACES.get(leaf.space, llvm.GENERIC))
    if isinstance(leaf, VectorType):
        return llvm.vector(llvm_type(leaf.element), leaf.width)
    return (
        mir.encode(leaf) if leaf.is_float and not leaf.is_storage_only else llvm.integer(leaf.bits)
    )


def storage_type(element: Element) -> Attribute:
    """Return the LLVM type of an array's element in memory, where a bool is a byte."""
    if isinstance(element, Record):
        return llvm.ArrayType((element.size, i8))
    return i8 if element is BOOL else llvm_type(element)


def lowered_type(value: SSAValue) -> Attribute:
    return llvm_type(mir.decode(value.type))


def flat_types(value: SSAValue) -> list[Attribute]:
    """Return the types of the LLVM values that one mir value becomes."""
    leaf = mir.decode(value.type)
    return [llvm_type(leaf), *[i64] * (2 * leaf.rank if isinstance(leaf, ArrayType) else 0)]


class Descriptor(NamedTuple):
    """A lowered array, like MLIR's memref descriptor. Its strides count elements."""

    pointer: SSAValue
    sizes: Sequence[SSAValue]
    strides: Sequence[SSAValue]


class Lowering:
    """The state of lowering one function: its builder, and what each value and block has become."""

    def __init__(self, out: LlvmBuilder, function: mir.FuncOp, symbols: ModuleSymbols) -> None:
        self.out, self.symbols = out, symbols
        self.has_small_grid, options = function.has_small_grid, function.options
        self.fastmath = options.fastmath
        # Never nnan or ninf: they make poison of the -inf that a softmax starts from.
        flags = ("nsz", "arcp", "afn", "reassoc") * options.fastmath + ("contract",) * options.fma
        self.float_flags = _fast_math(flags) if flags else None
        self.shared = SharedMemory(function, symbols)
        self.reporter = FailureReporter(out, function)
        self.hidden_parameters: dict[type[Operation], SSAValue] = {}
        """The pointer parameter that the ops of each type need."""
        self.tensor_maps: dict[Operation, SSAValue] = {}
        """The parameter that each `mir.tensor_map` becomes."""
        self.reductions: set[Operation] = set()
        """The atomics that become PTX's `red`."""
        self.stacks: dict[SSAValue, list[SSAValue]] = {}
        self.blocks: dict[Block, Block] = {}
        self.values: dict[SSAValue, SSAValue] = {}
        self.arrays: dict[SSAValue, Descriptor] = {}

    def __getitem__(self, value: SSAValue) -> SSAValue:
        return self.values[value]

    def flatten(self, values: Sequence[SSAValue]) -> list[SSAValue]:
        """Return the lowered values, with each array as its pointer, sizes and strides."""
        flat: list[SSAValue] = []
        for value in values:
            view = self.arrays.get(value)
            flat += (view.pointer, *view.sizes, *view.strides) if view else (self[value],)
        return flat

    def bind(self, value: SSAValue, parts: Sequence[SSAValue]) -> None:
        """Record what one value has become, given as `flatten` would return it.

        The sizes and strides that an array's type determines replace those in `parts`.
        """
        array = mir.decode(value.type)
        if not isinstance(array, ArrayType):
            self.values[value] = parts[0]
            return
        sizes = [
            dynamic if static is None else self.out.constant(static, i64)
            for static, dynamic in zip(array.shape, parts[1:], strict=False)
        ]
        strides = list(parts[1 + array.rank :])
        if array.rank and array.layout != "strided":
            strides[-1] = self.out.constant(1, i64)
        if array.layout == "contiguous":
            for axis in reversed(range(1, array.rank)):
                stride = sizes[axis]
                if axis < array.rank - 1:
                    stride = self.out.binary(llvm.MulOp, strides[axis], stride, NO_WRAP)
                strides[axis - 1] = stride
        self.arrays[value] = Descriptor(parts[0], sizes, strides)


Rule = Callable[[Lowering, Any], SSAValue | None]
"""A rule emits what one op becomes. It returns the result, unless there is none or it binds it."""

RuleTable = dict[type[Operation], Rule]

RULES: RuleTable = {}


def lowers(*op_types: type[Operation]) -> Callable[[Rule], None]:
    """Return a decorator that registers a function as the rule for these ops."""
    return lambda rule: RULES.update(dict.fromkeys(op_types, rule))
