"""`OpSpec`, which describes one nvvm op, and `define`, which generates the op's class from it."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar, Literal, NamedTuple, Self

from xdsl.dialects.builtin import StringAttr, f32, f64, i1, i16, i32, i64
from xdsl.ir import Attribute
from xdsl.irdl import traits_def
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import OpTrait, Pure
from xdsl.utils.exceptions import VerifyException

from tenorite.dialects.llvm import types as llvm
from tenorite.ir.builder import attribute
from tenorite.ir.constraints import require, require_one_of, require_types
from tenorite.ir.effects import Convergent, SideEffect
from tenorite.ir.operation import FastOp
from tenorite.memo import Memo

_TYPES: dict[str, Attribute] = {
    "pred": i1,
    "f32": f32,
    "f64": f64,
    "b8": i16,  # PTX has no 8-bit registers
    "b16": i16,
    "generic": llvm.pointer(llvm.GENERIC),
    "global": llvm.pointer(llvm.GLOBAL),
    "shared": llvm.pointer(llvm.SHARED),
    **{f"{kind}{bits}": ty for kind in "bus" for bits, ty in ((32, i32), (64, i64))},
}
SPACE_SUFFIXES = {llvm.GENERIC: "", llvm.GLOBAL: ".global", llvm.SHARED: ".shared"}


def numbers(values: Iterable[int]) -> list[str]:
    """Return integers as the strings that a modifier may take."""
    return [*map(str, values)]


class Variant(NamedTuple):
    """The intrinsic or PTX of an op, and its types, for one choice of modifiers."""

    text: str
    operands: tuple[str, ...] = ()
    results: tuple[str, ...] = ()
    tied: int = 0
    """The number of leading operands that must share their registers with the results."""


@dataclass(frozen=True)
class OpSpec:
    """Everything that the compiler knows about one GPU instruction.

    A type is a PTX type name, an address space, `ptr` for a pointer in any space, or `{modifier}`
    for the type that ends that modifier's value. In `intrinsic` and `ptx`, `{modifier}` is replaced
    by the modifier's value, and `{space}` by the pointer's state space.
    """

    name: str
    summary: str
    operands: tuple[str, ...] = ()
    result: str | None = None
    modifiers: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """The values that each modifier may take."""
    intrinsic: str | None = None
    """The name of the LLVM intrinsic. A spec has this, `ptx` or `build_variant`."""
    ptx: str | None = None
    """Inline PTX, where `$0` is the result if there is one, and the operands follow."""
    before_sm_90: str | None = None
    """The inline PTX to use instead of `ptx` on older targets."""
    build_variant: Callable[..., Variant] | None = None
    """Builds the variant from the modifiers, where they decide the operands or results."""
    varies_by_target: bool = False
    """Whether `build_variant` also takes `space`, the pointer's state space, and `sm`."""
    convergent: bool = False
    effects: Literal["none", "thread", "memory"] = "thread"
    """`none` is pure, `thread` must not be moved, and `memory` also accesses or orders memory."""
    writes: int | None = None
    """The index of the operand through which the op writes global memory, if `mir` must know."""
    trap_on_failure: bool = False
    """Whether a failed check must trap the launch, in a kernel that has this op.

    A thread that only exits could hang its block, or leave a copy with no destination.
    """
    min_sm: int = 75
    alternative: str = ""
    """The hint in the error for a target that lacks the op."""
    arch_specific: bool = False
    """Whether the op needs exactly `min_sm`, and the target whose name ends in `a`."""
    min_ptx: int = 63
    """The oldest PTX version that has the op, times ten."""
    min_ptx_from_sm_90: int = 0
    """The version that the op needs from sm_90 on, if that is not `min_ptx`."""

    @property
    def min_arch(self) -> str:
        return f"sm_{self.min_sm}{'a' * self.arch_specific}"

    def ptx_version(self, sm: int) -> int:
        """Return the oldest PTX version, times ten, that has the op's variant for a target."""
        return (sm >= 90 and self.min_ptx_from_sm_90) or self.min_ptx

    @cached_property
    def _variants(self) -> Memo[tuple[object, ...], Variant]:
        return Memo(256)

    def variant(self, modifiers: Mapping[str, str], space: str = "", sm: int = 90) -> Variant:
        key, known = (space, sm, *modifiers.items()), self._variants
        return known.get(key) or known.store(key, self._build(modifiers, space, sm))

    def _build(self, modifiers: Mapping[str, str], space: str, sm: int) -> Variant:
        if self.build_variant and self.varies_by_target:
            return self.build_variant(**modifiers, space=space, sm=sm)
        if self.build_variant:
            return self.build_variant(**modifiers)
        text = (sm < 90 and self.before_sm_90) or self.intrinsic or self.ptx or ""
        operands, results = (
            tuple(name.format(**modifiers).rpartition(".")[2] for name in names if name)
            for names in (self.operands, [self.result])
        )
        return Variant(text.format(space=space, **modifiers), operands, results)


def type_named(name: str) -> Attribute:
    return _TYPES[name]


class NvvmOp(FastOp):
    """The base of all nvvm ops. The syntax is `nvvm.name modifier... %a, %b : (A, B) -> R`."""

    spec: ClassVar[OpSpec]

    @property
    def modifiers(self) -> dict[str, str]:
        modifiers = {}
        for name, allowed in self.spec.modifiers.items():
            value = self.properties.get(name)
            if not isinstance(value, StringAttr):
                raise VerifyException(f"needs the modifier '{name}'")
            require_one_of(name, value, allowed)
            modifiers[name] = value.data
        return modifiers

    def variant(self, sm: int = 90) -> Variant:
        """Return the variant for this op's modifiers and address space, on a target."""
        pointers = (ty for ty in self.operand_types if type(ty) is llvm.PointerType)
        space = next((SPACE_SUFFIXES[ty.data] for ty in pointers), "")
        return self.spec.variant(self.modifiers, space, sm)

    def verify_(self) -> None:
        variant = self.spec.variant(modifiers := self.modifiers)
        require(len(self.properties) == len(modifiers), "has a property that its spec lacks")
        require(not self.regions and not self.successors, "has no regions or successors")
        require(
            len(self.operands) == len(variant.operands), f"takes {len(variant.operands)} operands"
        )
        for name, ty in zip(variant.operands, self.operand_types, strict=True):
            if name == "ptr":
                is_valid = isinstance(ty, llvm.PointerType) and ty.data in SPACE_SUFFIXES
                require(is_valid, f"takes a generic, global or shared pointer, not {ty}")
            else:
                require_types("operand", [ty], [type_named(name)])
        require_types("result", self.result_types, map(type_named, variant.results))

    def print(self, printer: Printer) -> None:
        printer.print_string("".join(f" {value}" for value in self.modifiers.values()))
        if self.operands:
            printer.print_string(" ")
            printer.print_list(self.operands, printer.print_operand)
        printer.print_op_attributes(self.attributes)
        if self.operands:
            printer.print_string(" : ")
            printer.print_function_type(self.operand_types, self.result_types)
        elif self.results:
            printer.print_string(f" : {self.results[0].type}")

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        modifiers = {
            name: _parse_modifier(parser, allowed) for name, allowed in cls.spec.modifiers.items()
        }
        variant, names = cls.spec.variant(modifiers), []
        if variant.operands:
            bare = parser.Delimiter.NONE
            names = parser.parse_comma_separated_list(bare, parser.parse_unresolved_operand)
        attributes = parser.parse_optional_attr_dict()
        inputs: Sequence[Attribute] = ()
        results: Sequence[Attribute] = ()
        if variant.operands or variant.results:
            parser.parse_punctuation(":")
        if variant.operands:
            signature = parser.parse_function_type()
            inputs, results = signature.inputs.data, signature.outputs.data
        elif variant.results:
            results = [parser.parse_type()]
        return cls.create(
            operands=parser.resolve_operands(names, inputs, parser.pos),
            result_types=results,
            properties={name: attribute(value) for name, value in modifiers.items()},
            attributes=attributes,
        )


def _parse_modifier(parser: Parser, allowed: Sequence[str]) -> str:
    if not allowed[0].isdigit():
        return parser.parse_keyword_in(allowed)
    if (value := str(parser.parse_integer(allow_boolean=False))) not in allowed:
        parser.raise_error(f"expected one of {', '.join(allowed)}")
    return value


def define(name: str, summary: str, **fields: Any) -> type[NvvmOp]:
    """Generate the class of an op. The arguments are the fields of its `OpSpec`."""
    spec = OpSpec(name, summary, **fields)
    # An op that touches memory gets no trait, and so is taken to do everything.
    effects: list[OpTrait] = [Pure()] if spec.effects == "none" else []
    if spec.effects == "thread":
        effects = [SideEffect(), Convergent()] if spec.convergent else [SideEffect()]
    traits = traits_def(*effects)
    members = {"name": f"nvvm.{name}", "spec": spec, "traits": traits, "__doc__": summary}
    return type(f"{name.title().replace('.', '')}Op", (NvvmOp,), members)
