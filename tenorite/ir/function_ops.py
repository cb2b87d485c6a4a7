"""Functions and branches, which have the same shape in `mir` and `llvm`."""

from collections.abc import Iterator, Sequence
from functools import cache
from typing import Self, TypeVar

from xdsl.dialects.builtin import (
    ArrayAttr,
    DenseArrayBase,
    DictionaryAttr,
    FunctionType,
    LocationAttr,
    ModuleOp,
    StringAttr,
    SymbolNameConstraint,
    SymbolRefAttr,
    i1,
    i32,
)
from xdsl.dialects.utils import parse_func_op_like, print_func_op_like
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue
from xdsl.irdl import (
    AttrSizedOperandSegments,
    IRDLOperation,
    operand_def,
    opt_prop_def,
    prop_def,
    region_def,
    successor_def,
    traits_def,
    var_operand_def,
    var_result_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import IsolatedFromAbove, IsTerminator, SymbolOpInterface
from xdsl.utils.exceptions import VerifyException

from tenorite.ir.builder import attribute
from tenorite.ir.constraints import require, same_types
from tenorite.ir.traits import Branch


class Function(IRDLOperation):
    """`@name(%x: T {attributes}) -> results attributes {...} { blocks }`; no blocks declares."""

    sym_name = prop_def(StringAttr)
    function_type = prop_def(FunctionType)
    arg_attrs = opt_prop_def(ArrayAttr[DictionaryAttr])
    body = region_def()

    traits = traits_def(IsolatedFromAbove(), SymbolOpInterface())

    @classmethod
    def define(
        cls,
        name: str,
        blocks: Sequence[Block],
        results: Sequence[Attribute],
        location: LocationAttr,
    ) -> Self:
        return cls._of(name, blocks[0].arg_types, results, Region(blocks), location)

    @classmethod
    def declare(
        cls,
        name: str,
        inputs: Sequence[Attribute],
        results: Sequence[Attribute],
        location: LocationAttr,
    ) -> Self:
        return cls._of(name, inputs, results, Region(), location)

    @classmethod
    def _of(
        cls,
        name: str,
        inputs: Sequence[Attribute],
        results: Sequence[Attribute],
        body: Region,
        location: LocationAttr | None = None,
    ) -> Self:
        signature = FunctionType.from_lists(inputs, results)
        properties = {"sym_name": attribute(name), "function_type": signature}
        return cls.create(properties=properties, regions=[body], location=location)

    @property
    def symbol(self) -> str:
        return self.sym_name.data

    @property
    def entry(self) -> Block:
        assert self.body.first_block is not None
        return self.body.first_block

    def operations(self) -> Iterator[Operation]:
        for block in self.body.blocks:
            op = block.first_op
            while op is not None:  # as `block.ops` does, in half the time
                following = op.next_op
                yield op
                op = following

    def parameter_attributes(self) -> list[dict[str, Attribute]]:
        if self.arg_attrs is None:
            return [{} for _ in self.function_type.inputs]
        return [dict(each.data) for each in self.arg_attrs]

    def set_parameter_attributes(self, attributes: Sequence[dict[str, Attribute]]) -> None:
        if any(attributes):
            self.arg_attrs = ArrayAttr(DictionaryAttr(each) for each in attributes)

    def verify_(self) -> None:
        inputs = self.function_type.inputs
        require(len(self.parameter_attributes()) == len(inputs), "one dictionary per parameter")
        if entry := self.body.first_block:
            same_types("parameters", entry.arg_types, inputs)
            require(not entry.uses, "nothing may branch to the entry block")

    def print(self, printer: Printer) -> None:
        # Parameters share the function's location; xDSL would print one for each.
        located, printer.print_debuginfo = printer.print_debuginfo, False
        if self.body.first_block:
            printer.print_string(" ")
            printer.print_symbol_name(self.sym_name)
            with printer.in_parens():
                for arg, attrs in zip(self.entry.args, self.parameter_attributes(), strict=True):
                    printer.print_string(", " if arg.index else "")
                    printer.print_block_argument(arg)
                    printer.print_op_attributes(attrs)
            if results := self.function_type.outputs.data:
                printer.print_string(" -> ")
                with printer.in_parens():
                    printer.print_list(results, printer.print_attribute)
            printer.print_op_attributes(self.attributes, print_keyword=True)
            printer.print_string(" ")
            printer.print_debuginfo = located
            printer.print_region(self.body, print_entry_block_args=False, print_empty_block=False)
        else:
            name, signature = self.sym_name, self.function_type
            print_func_op_like(
                printer, name, signature, self.body, self.attributes, reserved_attr_names=()
            )
        printer.print_debuginfo = located

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        name, inputs, results, body, attributes, arg_attrs, _ = parse_func_op_like(
            parser, reserved_attr_names=()
        )
        function = cls._of(name, inputs, results, body)
        function.attributes.update(attributes.data if attributes else {})
        if arg_attrs:
            function.arg_attrs = arg_attrs
        return function


F = TypeVar("F", bound=Function)


def functions(module: ModuleOp, kind: type[F]) -> list[F]:
    """The module's functions of one dialect that have a body."""
    return [op for op in module.ops if isinstance(op, kind) and op.body.first_block]


class Global(IRDLOperation):
    """An op that stands in a module, and gives a name to memory."""

    sym_name = prop_def(SymbolNameConstraint())

    traits = traits_def(SymbolOpInterface())


class SymbolUser:
    """An op that names a symbol. The module's verifier looks it up, since it has the table."""

    @property
    def symbol(self) -> str:
        raise NotImplementedError

    def verify_symbol(self, target: Operation) -> None:
        raise NotImplementedError


class Call(IRDLOperation, SymbolUser):
    callee = prop_def(SymbolRefAttr)
    arguments = var_operand_def()
    outputs = var_result_def()

    assembly_format = (
        "$callee `(` $arguments `)` attr-dict `:` functional-type($arguments, $outputs)"
    )

    @property
    def symbol(self) -> str:
        return self.callee.root_reference.data

    def verify_symbol(self, target: Operation) -> None:
        if not isinstance(target, Function) or target.dialect_name() != self.dialect_name():
            raise VerifyException(f"{self.callee} is not a {self.dialect_name()}.func")
        same_types("arguments", self.operand_types, target.function_type.inputs)
        same_types("results", self.result_types, target.function_type.outputs)


class Return(IRDLOperation):
    values = var_operand_def()

    traits = traits_def(IsTerminator())
    assembly_format = "attr-dict ($values^ `:` type($values))?"

    def verify_(self) -> None:
        function = self.parent_op()
        assert isinstance(function, Function)
        same_types("results", self.operand_types, function.function_type.outputs)


class Unreachable(IRDLOperation):
    traits = traits_def(IsTerminator())
    assembly_format = "attr-dict"


class _OneWay(Branch):
    def arguments(self, op: Operation) -> list[Sequence[SSAValue]]:
        return [op.operands[:]]

    def set_arguments(self, op: Operation, arguments: Sequence[Sequence[SSAValue]]) -> None:
        (op.operands,) = arguments


class Jump(IRDLOperation):
    arguments = var_operand_def()
    target = successor_def()

    traits = traits_def(IsTerminator(), _OneWay())
    assembly_format = "$target (`(` $arguments^ `:` type($arguments) `)`)? attr-dict"


_SEGMENTS = "operandSegmentSizes"


@cache
def segments(*sizes: int) -> Attribute:
    """How an op's operands split into its groups."""
    return DenseArrayBase.from_list(i32, sizes)


class _TwoWay(Branch):
    def arguments(self, op: Operation) -> list[Sequence[SSAValue]]:
        split = 1 + (len(op.operands) > 1 and op.properties[_SEGMENTS].get_values()[1])  # type: ignore[attr-defined]
        return [op.operands[1:split], op.operands[split:]]

    def set_arguments(self, op: Operation, arguments: Sequence[Sequence[SSAValue]]) -> None:
        if_true, if_false = arguments
        op.operands = [op.operands[0], *if_true, *if_false]
        op.properties[_SEGMENTS] = segments(1, len(if_true), len(if_false))


class ConditionalJump(IRDLOperation):
    condition = operand_def(i1)
    true_arguments = var_operand_def()
    false_arguments = var_operand_def()
    if_true = successor_def()
    if_false = successor_def()

    irdl_options = (AttrSizedOperandSegments(as_property=True),)
    traits = traits_def(IsTerminator(), _TwoWay())
    assembly_format = """
        $condition `,`
        $if_true (`(` $true_arguments^ `:` type($true_arguments) `)`)? `,`
        $if_false (`(` $false_arguments^ `:` type($false_arguments) `)`)? attr-dict
    """

    @classmethod
    def on(
        cls,
        condition: SSAValue,
        targets: Sequence[Block],
        location: LocationAttr,
        if_true: Sequence[SSAValue] = (),
        if_false: Sequence[SSAValue] = (),
    ) -> Self:
        return cls.create(
            operands=[condition, *if_true, *if_false],
            successors=targets,
            properties={_SEGMENTS: segments(1, len(if_true), len(if_false))},
            location=location,
        )


def ops_of(*modules: object) -> list[type[Operation]]:
    """The op classes that some Python modules define, for a dialect's list."""
    found = (each for module in modules for each in vars(module).values())
    classes = (each for each in found if isinstance(each, type) and issubclass(each, Operation))
    named = {each.name: each for each in classes if isinstance(vars(each).get("name"), str)}
    return [each for name, each in named.items() if not name.startswith("builtin.")]
