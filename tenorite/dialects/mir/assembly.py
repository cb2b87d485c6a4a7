"""Code that the compiler cannot see into: inline PTX, and functions that are linked in."""

import re
from collections.abc import Sequence

from xdsl.dialects.builtin import ArrayAttr, IntegerAttr, StringAttr
from xdsl.ir import SSAValue
from xdsl.irdl import (
    IRDLOperation,
    irdl_op_definition,
    opt_prop_def,
    prop_def,
    traits_def,
    var_operand_def,
    var_result_def,
)

from tenorite.dialects.mir.types import decode
from tenorite.ir.constraints import require
from tenorite.ir.symbols import is_safe
from tenorite.ir.traits import Synchronises
from tenorite.types.core import ArrayType, Leaf, Scalar

PLACEHOLDER = re.compile(r"%%|%([0-9]+)")
_COMMENT = re.compile(r"//.*|/\*[\s\S]*?\*/")


def assembly_objection(template: str, results: Sequence[Leaf], operands: Sequence[Leaf]) -> str:
    """Why this is not inline PTX, if it is not. LLVM would abort on much of it."""
    for each in (*results, *operands):
        is_address = isinstance(each, ArrayType) and each not in results
        if not (is_address or (isinstance(each, Scalar) and each.bits != 8)):
            return f"inline PTX works on bools and numbers of 16, 32 or 64 bits, not {each}"
    if strange := re.search(r"[^\t\n\r -~]", template):
        return f"PTX is printable ASCII, but this has {strange[0]!r}"
    if other := re.search(r"(?<![\w$])\$([0-9]+)", _COMMENT.sub("", template)):
        return f"an operand is written %{other[1]}, not {other[0]}"
    count = len(results) + len(operands)
    for number in filter(None, PLACEHOLDER.findall(template)):
        if len(number) > 9 or int(number) >= count:
            return f"the PTX names %{number}, but its results and operands number {count}"
    code, depth = _COMMENT.sub("", template).strip(), 0
    for brace in re.findall("[{}]", code):
        if (depth := depth + (1 if brace == "{" else -1)) < 0:
            break
    if depth or "/*" in code or code.count('"') % 2:
        return "the PTX has unbalanced braces, quotes or comment marks"
    if not code.endswith((";", "}", ":")):
        return "the PTX must end with a semicolon"
    named = set(map(int, filter(None, PLACEHOLDER.findall(code))))
    unset = [number for number in range(len(results)) if number not in named]
    return f"the PTX never writes its result %{unset[0]}" if unset else ""


@irdl_op_definition
class AsmOp(IRDLOperation):
    """`%0` and so on are the results, then the operands. It may write the arrays among those."""

    name = "mir.asm"

    template = prop_def(StringAttr)
    arguments = var_operand_def()
    outputs = var_result_def()

    traits = traits_def(Synchronises())
    assembly_format = (
        "$template `(` $arguments `)` attr-dict `:` functional-type($arguments, $outputs)"
    )

    def verify_(self) -> None:
        sides = (
            [decode(each) for each in side] for side in (self.result_types, self.operand_types)
        )
        objection = assembly_objection(self.template.data, *sides)
        require(not objection, objection)


@irdl_op_definition
class CallExternalOp(IRDLOperation):
    """Calls a function that is linked in later. An array is its first element's generic address.

    It may write the arrays, but for those whose positions are in `read_only`.
    """

    name = "mir.call_external"

    callee = prop_def(StringAttr)
    read_only = opt_prop_def(ArrayAttr[IntegerAttr])
    arguments = var_operand_def()
    outputs = var_result_def()

    traits = traits_def(Synchronises())
    assembly_format = """
        $callee `(` $arguments `)` (`read_only` $read_only^)? attr-dict
        `:` functional-type($arguments, $outputs)
    """

    @property
    def written(self) -> list[SSAValue]:
        spared = [each.value.data for each in self.read_only or ()]
        return [
            each
            for at, each in enumerate(self.operands)
            if isinstance(decode(each.type), ArrayType) and at not in spared
        ]

    def verify_(self) -> None:
        require(is_safe(self.callee.data), f"{self.callee} is not a PTX name")
        require(len(self.results) < 2, "has too many results")
        inputs = [
            each for each in map(decode, self.operand_types) if not isinstance(each, ArrayType)
        ]
        for each in (*inputs, *map(decode, self.result_types)):
            fits = isinstance(each, Scalar) and each.bits >= 32
            require(fits, f"passes numbers of 32 or 64 bits, not {each}")
