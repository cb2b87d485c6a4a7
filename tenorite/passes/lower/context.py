"""What the lowering rules share: the type conversion, the state of a function, and their table."""

from collections.abc import Callable, Sequence
from functools import cache, cached_property
from typing import Any, NamedTuple

from xdsl.dialects.builtin import i8, i64
from xdsl.ir import Attribute, Block, Operation, SSAValue

from tenorite.dialects import llvm, mir, nvvm
from tenorite.errors import CompileError
from tenorite.ir.builder import set_hint
from tenorite.ir.locations import error_at
from tenorite.ir.type_cache import by_identity
from tenorite.passes.conversion.core import RegionConversion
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


def is_held_in_registers(array: SSAValue) -> bool:
    """Return whether a vector access to an array is just a plain access for each element."""
    ty = mir.array_of(array)
    return ty.space == "local" and ty.element is not BOOL


def lowered_type(value: SSAValue) -> Attribute:
    return lowered_parts(value.type)[0]


@by_identity
def lowered_parts(ty: Attribute) -> Sequence[Attribute]:
    """Return the types of the LLVM values that a value of one mir type becomes."""
    leaf = mir.decode(ty)
    return llvm_type(leaf), *[i64] * (2 * leaf.rank if isinstance(leaf, ArrayType) else 0)


class Descriptor(NamedTuple):
    """A lowered array, like MLIR's memref descriptor. Its strides count elements."""

    pointer: SSAValue
    sizes: Sequence[SSAValue]
    strides: Sequence[SSAValue]


class Lowering(RegionConversion["Rule"]):
    """The state of lowering one function: its builder, and what each value and block has become."""

    def __init__(self, out: LlvmBuilder, function: mir.FuncOp, symbols: ModuleSymbols) -> None:
        super().__init__(lowered_parts, RULES)
        self.out, self.symbols = out, symbols
        self.has_small_grid, options = function.has_small_grid, function.options
        self.fastmath, self.bands = options.fastmath, function.bands
        # Never nnan or ninf: they make poison of the -inf that a softmax starts from.
        flags = ("nsz", "arcp", "afn", "reassoc") * options.fastmath + ("contract",) * options.fma
        self.float_flags = _fast_math(flags) if flags else None
        self._function = function
        self.shared = SharedMemory(function, symbols)
        self.reporter = FailureReporter(out, function)
        self.hidden_parameters: dict[type[Operation], SSAValue] = {}
        """The pointer parameter that the ops of each type need."""
        self.tensor_maps: dict[Operation, SSAValue] = {}
        """The parameter that each `mir.tensor_map` becomes."""
        self.reductions: set[Operation] = set()
        """The atomics that become PTX's `red`."""
        self.homes: dict[object, SSAValue] = {}
        """In a debug build, the memory of each variable, by its frame, name and type."""
        self.stacks: dict[SSAValue, list[SSAValue]] = {}
        self.values: dict[SSAValue, SSAValue] = {}
        self.arrays: dict[SSAValue, Descriptor] = {}
        self.scattered: dict[SSAValue, list[SSAValue]] = {}
        """The elements of the vectors that are never built, as only their elements are needed."""

    @cached_property
    def has_peer_arrays(self) -> bool:
        """Whether a generic array may be in the shared memory of another block of the cluster."""
        ops = (op for op in self._function.operations() if isinstance(op, mir.InstructionOp))
        return any(op.op_class is nvvm.PeerOp for op in ops)

    def enter(self, block: Block) -> None:
        if block is not self.out.block:  # the builder starts in the entry
            self.out.start_block(block)

    def bind_argument(self, arg: SSAValue, parts: list[SSAValue]) -> None:
        if name := arg.name_hint:
            axes = range(len(parts) // 2)
            suffixes = (f".{field}{axis}" for field in ("size", "stride") for axis in axes)
            for part, suffix in zip(parts, ("", *suffixes), strict=True):
                set_hint(part, name + suffix)
        if mir.decode(arg.type) is BOOL and parts[0].type == i8:
            parts = [self.out.icmp("ne", parts[0], 0)]
        self.bind(arg, parts)

    def apply(self, pattern: "Rule", op: Operation) -> None:
        self.out.location = op.location
        if (value := pattern(self, op)) is not None:
            self.values[result := op.results[0]] = value
            if result.name_hint and not (
                value.name_hint or isinstance(value.owner, llvm.ConstantOp)
            ):
                set_hint(value, result.name_hint)

    def convert_unmatched(self, op: Operation) -> None:
        raise unlowered_error(op)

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

RULES: dict[type[Operation], Rule] = {}


def unlowered_error(op: Operation) -> CompileError:
    passes = "mem2reg and inline" if op.dialect_name() == "mir" else "lower-dialects"
    return error_at(op, f"cannot lower {op.name}", f"run {passes} first")


def lowers(*op_types: type[Operation]) -> Callable[[Rule], None]:
    """Return a decorator that registers a function as the rule for these ops."""
    return lambda rule: RULES.update(dict.fromkeys(op_types, rule))
