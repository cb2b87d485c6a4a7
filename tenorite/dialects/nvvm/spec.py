"""The row that defines an nvvm op, and the op class that is made from it."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import ClassVar, Literal, NamedTuple, Self

from xdsl.dialects.builtin import StringAttr, f32, f64, i1, i16, i32, i64
from xdsl.ir import Attribute, Operation
from xdsl.irdl import traits_def
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import Pure
from xdsl.utils.exceptions import VerifyException

from tenorite.dialects.llvm import types as llvm
from tenorite.ir.builder import attribute
from tenorite.ir.constraints import one_of, require, same_types

_TYPES: dict[str, Attribute] = {
    "pred": i1,
    "f32": f32,
    "f64": f64,
    "b16": i16,
    "generic": llvm.pointer(llvm.GENERIC),
    "global": llvm.pointer(llvm.GLOBAL),
    "shared": llvm.pointer(llvm.SHARED),
    **{f"{kind}{bits}": of for kind in "bus" for bits, of in ((32, i32), (64, i64))},
}
SPACE_SUFFIXES = {llvm.GENERIC: "", llvm.GLOBAL: ".global", llvm.SHARED: ".shared"}


def numbers(values: Iterable[int]) -> list[str]:
    """A modifier's choices."""
    return [*map(str, values)]


class Variant(NamedTuple):
    """A row under one choice of modifiers."""

    text: str
    operands: tuple[str, ...] = ()
    results: tuple[str, ...] = ()
    tied: int = 0
    """So many leading operands must be in the same registers as the results."""


@dataclass(frozen=True)
class OpSpec:
    """All that the compiler knows about one GPU operation.

    Types are PTX's names, `ptr` for a pointer, or `{modifier}` for the type that ends a modifier.
    `{modifier}` in a form is filled in too, and `{space}` with the pointer's state space.
    """

    name: str
    summary: str
    operands: tuple[str, ...] = ()
    result: str | None = None
    modifiers: Mapping[str, Sequence[str]] = field(default_factory=dict)
    intrinsic: str | None = None
    """The LLVM intrinsic. A row has this, `ptx` or `spell`."""
    ptx: str | None = None
    """Inline PTX, where `$0` is the result if there is one, and the operands follow."""
    before_sm_90: str | None = None
    """What stands for `ptx` on older targets."""
    build_variant: Callable[..., Variant] | None = None
    """Takes the modifiers, if the number of operands or results depends on them."""
    convergent: bool = False
    effects: Literal["none", "thread", "memory"] = "thread"
    """Pure; must run where it stands; or also reads, writes or orders memory."""
    writes: int | None = None
    """The operand through which it writes global memory, if `mir` needs to know."""
    trap_on_failure: bool = False
    """With it, a thread that exits early can hang its block, or leave a copy with no target."""
    min_sm: int = 75
    arch_specific: bool = False
    """It needs exactly that generation, and the target whose name ends in `a`."""
    min_ptx: int = 63
    min_ptx_from_sm_90: int = 0
    """The version that `ptx` needs, if that is later than the one `before_sm_90` needs."""

    @property
    def min_arch(self) -> str:
        return f"sm_{self.min_sm}{'a' * self.arch_specific}"

    def ptx_version(self, sm: int) -> int:
        """Return the oldest PTX, times ten, that has the op's form for a target."""
        return max(self.min_ptx, self.min_ptx_from_sm_90 if sm >= 90 else 0)

    def variant(self, modifiers: Mapping[str, str], space: str = "", sm: int = 90) -> Variant:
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


class NvvmOp(Operation):
    """`nvvm.name modifier modifier %a, %b : (A, B) -> R`"""

    spec: ClassVar[OpSpec]

    @property
    def modifiers(self) -> dict[str, str]:
        found = {}
        for name, allowed in self.spec.modifiers.items():
            value = self.properties.get(name)
            if not isinstance(value, StringAttr):
                raise VerifyException(f"needs the modifier '{name}'")
            one_of(name, value, allowed)
            found[name] = value.data
        return found

    def form(self, sm: int = 90) -> Variant:
        pointers = (each for each in self.operand_types if isinstance(each, llvm.PointerType))
        space = next((SPACE_SUFFIXES[each.data] for each in pointers), "")
        return self.spec.variant(self.modifiers, space, sm)

    def verify_(self) -> None:
        form = self.spec.variant(modifiers := self.modifiers)
        require(len(self.properties) == len(modifiers), "has a property that its row lacks")
        require(not self.regions and not self.successors, "has no regions or successors")
        require(len(self.operands) == len(form.operands), f"takes {len(form.operands)} operands")
        for name, given in zip(form.operands, self.operand_types, strict=True):
            if name == "ptr":
                fits = isinstance(given, llvm.PointerType) and given.data in SPACE_SUFFIXES
                require(fits, f"takes a generic, global or shared pointer, not {given}")
            else:
                same_types("operand", [given], [type_named(name)])
        same_types("result", self.result_types, map(type_named, form.results))

    def print(self, printer: Printer) -> None:
        printer.print_string("".join(f" {word}" for word in self.modifiers.values()))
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
        words = {name: _parse_word(parser, each) for name, each in cls.spec.modifiers.items()}
        form, names = cls.spec.variant(words), []
        if form.operands:
            bare = parser.Delimiter.NONE
            names = parser.parse_comma_separated_list(bare, parser.parse_unresolved_operand)
        attributes = parser.parse_optional_attr_dict()
        inputs: Sequence[Attribute] = ()
        results: Sequence[Attribute] = ()
        if form.operands or form.results:
            parser.parse_punctuation(":")
        if form.operands:
            signature = parser.parse_function_type()
            inputs, results = signature.inputs.data, signature.outputs.data
        elif form.results:
            results = [parser.parse_type()]
        return cls.create(
            operands=parser.resolve_operands(names, inputs, parser.pos),
            result_types=results,
            properties={name: attribute(word) for name, word in words.items()},
            attributes=attributes,
        )


def _parse_word(parser: Parser, allowed: Sequence[str]) -> str:
    if not allowed[0].isdigit():
        return parser.parse_keyword_in(allowed)
    if (word := str(parser.parse_integer(allow_boolean=False))) not in allowed:
        parser.raise_error(f"expected one of {', '.join(allowed)}")
    return word


def define(row: OpSpec) -> type[NvvmOp]:
    traits = traits_def(Pure()) if row.effects == "none" else traits_def()
    members = {"name": f"nvvm.{row.name}", "spec": row, "traits": traits, "__doc__": row.summary}
    return type(f"{row.name.title().replace('.', '')}Op", (NvvmOp,), members)
