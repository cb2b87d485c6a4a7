"""The row that defines an nvvm op, and the op class that is made from it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import ClassVar, Literal, Self

from xdsl.dialects.builtin import StringAttr, f32, f64, i1, i32, i64
from xdsl.ir import Attribute, Operation
from xdsl.irdl import traits_def
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import Pure
from xdsl.utils.exceptions import VerifyException

from tenorite.dialects.builder import attribute
from tenorite.dialects.llvm import types as llvm
from tenorite.dialects.rules import one_of, require, same_types

_TYPES: dict[str, Attribute] = {
    "pred": i1,
    "f32": f32,
    "f64": f64,
    "global": llvm.pointer(llvm.GLOBAL),
    **{f"{kind}{bits}": of for kind in "bus" for bits, of in ((32, i32), (64, i64))},
}
SPACE_SUFFIXES = {llvm.GENERIC: "", llvm.GLOBAL: ".global", llvm.SHARED: ".shared"}


@dataclass(frozen=True)
class Row:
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
    """The LLVM intrinsic. A row has this or `ptx`."""
    ptx: str | None = None
    """Inline PTX, where `$0` is the result if there is one, and the operands follow."""
    convergent: bool = False
    effects: Literal["none", "thread", "memory"] = "thread"
    """Pure; must run where it stands; or also reads, writes or orders memory."""
    least_sm: int = 75
    least_ptx: int = 63

    def type_named(self, name: str, modifiers: Mapping[str, str]) -> Attribute:
        return _TYPES[name.format(**modifiers).rpartition(".")[2]]


class NvvmOp(Operation):
    """`nvvm.name modifier modifier %a, %b : (A, B) -> R`"""

    row: ClassVar[Row]

    @property
    def modifiers(self) -> dict[str, str]:
        found = {}
        for name, allowed in self.row.modifiers.items():
            value = self.properties.get(name)
            if not isinstance(value, StringAttr):
                raise VerifyException(f"needs the modifier '{name}'")
            one_of(name, value, allowed)
            found[name] = value.data
        return found

    def form(self) -> str:
        """The intrinsic's name, or the PTX, with everything filled in."""
        pointers = (each for each in self.operand_types if isinstance(each, llvm.PointerType))
        space = next((SPACE_SUFFIXES[each.data] for each in pointers), "")
        return (self.row.intrinsic or self.row.ptx or "").format(space=space, **self.modifiers)

    def verify_(self) -> None:
        row, modifiers = self.row, self.modifiers
        require(len(self.properties) == len(modifiers), "has a property that its row lacks")
        require(not self.regions and not self.successors, "has no regions or successors")
        require(len(self.operands) == len(row.operands), f"takes {len(row.operands)} operands")
        for name, given in zip(row.operands, self.operand_types, strict=True):
            if name == "ptr":
                fits = isinstance(given, llvm.PointerType) and given.data in SPACE_SUFFIXES
                require(fits, f"takes a generic, global or shared pointer, not {given}")
            else:
                same_types("operand", [given], [row.type_named(name, modifiers)])
        results = [row.type_named(row.result, modifiers)] if row.result else []
        same_types("result", self.result_types, results)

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
        row = cls.row
        properties = {
            name: attribute(parser.parse_keyword_in(allowed))
            for name, allowed in row.modifiers.items()
        }
        names = []
        if row.operands:
            bare = parser.Delimiter.NONE
            names = parser.parse_comma_separated_list(bare, parser.parse_unresolved_operand)
        attributes = parser.parse_optional_attr_dict()
        inputs: Sequence[Attribute] = ()
        results: Sequence[Attribute] = ()
        if row.operands or row.result:
            parser.parse_punctuation(":")
        if row.operands:
            signature = parser.parse_function_type()
            inputs, results = signature.inputs.data, signature.outputs.data
        elif row.result:
            results = [parser.parse_type()]
        return cls.create(
            operands=parser.resolve_operands(names, inputs, parser.pos),
            result_types=results,
            properties=properties,
            attributes=attributes,
        )


def define(row: Row) -> type[NvvmOp]:
    traits = traits_def(Pure()) if row.effects == "none" else traits_def()
    members = {"name": f"nvvm.{row.name}", "row": row, "traits": traits, "__doc__": row.summary}
    return type(f"{row.name.title().replace('.', '')}Op", (NvvmOp,), members)
