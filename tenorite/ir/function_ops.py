"""Base classes for functions, globals, calls and branches, which `mir` and `llvm` share."""

from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any, Self, TypeVar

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
from xdsl.traits import IsolatedFromAbove, IsTerminator, NoMemoryEffect, SymbolOpInterface
from xdsl.utils.exceptions import VerifyException

from tenorite.ir.builder import attribute, unverified
from tenorite.ir.constraints import require, require_types
from tenorite.ir.nodes import operands_of
from tenorite.ir.operation import BaseOp
from tenorite.ir.traits import Branch


def ops_in(region: Region) -> Iterator[Operation]:
    following = region.first_block
    while (block := following) is not None:
        following, op = block.next_block, block.first_op
        while op is not None:  # this takes half the time of iterating over `block.ops`
            next_op = op.next_op
            yield op
            if op.regions and op.parent:
                for inner in op.regions:
                    yield from ops_in(inner)
            op = next_op


class Function(BaseOp):
    """A function, or a declaration if it has no blocks.

    The syntax is `@name(%x: T {attributes}) -> results attributes {...} { blocks }`.
    """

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
        function = cls.declare(name, blocks[0].arg_types, results, location)
        function.body.add_block(blocks)
        return function

    @classmethod
    def declare(
        cls,
        name: str,
        inputs: Sequence[Attribute],
        results: Sequence[Attribute],
        location: LocationAttr | None,
    ) -> Self:
        signature = unverified(FunctionType, inputs=ArrayAttr(inputs), outputs=ArrayAttr(results))
        properties = {"sym_name": attribute(name), "function_type": signature}
        return cls.create(properties=properties, regions=[Region()], location=location)

    @property
    def symbol(self) -> str:
        return self.sym_name.data

    @property
    def entry(self) -> Block:
        block = self.regions[0].first_block  # this is hot, and `self.body` is slower
        assert block is not None
        return block

    def operations(self) -> Iterator[Operation]:
        """Yield every op, each before those in its regions. The caller may erase the latest."""
        return ops_in(self.regions[0])

    def update_function_type(self, results: Sequence[Attribute] | None = None) -> None:
        """Give the function's type the entry block's arguments, and these results if any."""
        outputs = self.function_type.outputs.data if results is None else results
        self.function_type = FunctionType.from_lists(self.entry.arg_types, outputs)

    def parameter_attributes(self) -> list[dict[str, Attribute]]:
        if self.arg_attrs is None:
            return [{} for _ in self.function_type.inputs]
        return [dict(attrs.data) for attrs in self.arg_attrs]

    def set_parameter_attributes(self, attributes: Sequence[dict[str, Attribute]]) -> None:
        if any(attributes):
            self.arg_attrs = ArrayAttr(DictionaryAttr(attrs) for attrs in attributes)
        else:
            self.properties.pop("arg_attrs", None)

    def verify_(self) -> None:
        inputs = self.function_type.inputs
        require(
            len(self.parameter_attributes()) == len(inputs), "needs one arg_attrs per parameter"
        )
        if entry := self.body.first_block:
            require_types("parameters", entry.arg_types, inputs)
            require(not entry.uses, "nothing may branch to the entry block")

    def print(self, printer: Printer) -> None:
        # Parameters share the function's location; xDSL would print one for each.
        with_locations, printer.print_debuginfo = printer.print_debuginfo, False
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
            printer.print_debuginfo = with_locations
            printer.print_region(self.body, print_entry_block_args=False, print_empty_block=False)
        else:
            name, signature = self.sym_name, self.function_type
            print_func_op_like(
                printer, name, signature, self.body, self.attributes, reserved_attr_names=()
            )
        printer.print_debuginfo = with_locations

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        name, inputs, results, body, attributes, arg_attrs, _ = parse_func_op_like(
            parser, reserved_attr_names=()
        )
        function = cls.declare(name, inputs, results, None)
        body.move_blocks(function.body)
        function.attributes.update(attributes.data if attributes else {})
        if arg_attrs:
            function.arg_attrs = arg_attrs
        return function


F = TypeVar("F", bound=Function)


def functions(module: ModuleOp, op_class: type[F]) -> list[F]:
    """Return the module's function definitions of one dialect, without the declarations."""
    return [op for op in module.ops if isinstance(op, op_class) and op.body.first_block]


class Global(BaseOp):
    """A module-level op that defines a symbol for some memory."""

    sym_name = prop_def(SymbolNameConstraint())

    traits = traits_def(SymbolOpInterface())


class SymbolUser(BaseOp):
    """An op that refers to a symbol.

    The module's verifier has the symbol table, so it finds the definition and passes it to
    `verify_symbol`.
    """

    @property
    def symbol(self) -> str:
        """The name in the op's one symbol reference."""
        references = (attr for attr in self.properties.values() if isinstance(attr, SymbolRefAttr))
        return next(references).root_reference.data

    @property
    def symbols(self) -> Sequence[str]:
        """The names of all the symbols that the op refers to."""
        return (self.symbol,)

    def verify_symbol(self, target: Operation) -> None:
        raise NotImplementedError


class Call(SymbolUser):
    """A call of a function of the same dialect."""

    callee = prop_def(SymbolRefAttr)
    arguments = var_operand_def()
    outputs = var_result_def()

    assembly_format = (
        "$callee `(` $arguments `)` attr-dict `:` functional-type($arguments, $outputs)"
    )

    def verify_symbol(self, target: Operation) -> None:
        if not isinstance(target, Function) or target.dialect_name() != self.dialect_name():
            raise VerifyException(f"{self.callee} is not a {self.dialect_name()}.func")
        require_types("arguments", self.operand_types, target.function_type.inputs)
        require_types("results", self.result_types, target.function_type.outputs)


class Return(BaseOp):
    """The terminator that leaves a function."""

    values = var_operand_def()

    traits = traits_def(IsTerminator(), NoMemoryEffect())
    assembly_format = "attr-dict ($values^ `:` type($values))?"

    def verify_(self) -> None:
        function = self.parent_op()
        if not isinstance(function, Function):
            raise VerifyException("cannot leave the region of another op")
        require_types("results", self.operand_types, function.function_type.outputs)


class Unreachable(BaseOp):
    """The terminator of a block that no thread completes."""

    traits = traits_def(IsTerminator(), NoMemoryEffect())
    assembly_format = "attr-dict"


class _JumpEdges(Branch):
    def arguments(self, op: Operation) -> list[Sequence[SSAValue]]:
        return [(*operands_of(op),)]

    def set_arguments(self, op: Operation, arguments: Sequence[Sequence[SSAValue]]) -> None:
        (op.operands,) = arguments


class Jump(BaseOp):
    """A branch with one edge."""

    arguments = var_operand_def()
    target = successor_def()

    traits = traits_def(IsTerminator(), NoMemoryEffect(), _JumpEdges())
    assembly_format = "$target (`(` $arguments^ `:` type($arguments) `)`)? attr-dict"


SEGMENTS = "operandSegmentSizes"


@cache
def segment_sizes(*sizes: int) -> Attribute:
    """Return the `operandSegmentSizes` property for operand groups of these sizes."""
    return DenseArrayBase.from_list(i32, sizes)


class _ConditionalJumpEdges(Branch):
    def arguments(self, op: Operation) -> list[Sequence[SSAValue]]:
        _, *passed = operands_of(op)
        split = len(passed) and op.properties[SEGMENTS].get_values()[1]  # type: ignore[attr-defined]
        return [tuple(passed[:split]), tuple(passed[split:])]

    def set_arguments(self, op: Operation, arguments: Sequence[Sequence[SSAValue]]) -> None:
        if_true, if_false = arguments
        op.operands = [op.operands[0], *if_true, *if_false]
        op.properties[SEGMENTS] = segment_sizes(1, len(if_true), len(if_false))


class ConditionalJump(BaseOp):
    """A branch that takes its first edge if the condition holds, and else its second."""

    condition = operand_def(i1)
    true_arguments = var_operand_def()
    false_arguments = var_operand_def()
    if_true = successor_def()
    if_false = successor_def()

    irdl_options = (AttrSizedOperandSegments(as_property=True),)
    traits = traits_def(IsTerminator(), NoMemoryEffect(), _ConditionalJumpEdges())
    assembly_format = """
        $condition `,`
        $if_true (`(` $true_arguments^ `:` type($true_arguments) `)`)? `,`
        $if_false (`(` $false_arguments^ `:` type($false_arguments) `)`)? attr-dict
    """

    @classmethod
    def branch_on(
        cls,
        condition: SSAValue,
        targets: Sequence[Block],
        location: LocationAttr,
        if_true: Sequence[SSAValue] = (),
        if_false: Sequence[SSAValue] = (),
    ) -> Self:
        """Create a branch to `targets[0]` if the condition holds, and else to `targets[1]`."""
        return cls.create(
            operands=[condition, *if_true, *if_false],
            successors=targets,
            properties={SEGMENTS: segment_sizes(1, len(if_true), len(if_false))},
            location=location,
        )


def op_classes(*modules: object) -> list[type[Operation]]:
    """Collect the op classes of some Python modules, leaving out unnamed base classes."""
    ops: dict[str, Any] = {
        vars(cls)["name"]: cls
        for module in modules
        for cls in vars(module).values()
        # `issubclass` would ask every op class in turn, as they are abstract base classes.
        if isinstance(cls, type) and Operation in cls.__mro__ and "name" in vars(cls)
    }
    return [cls for name, cls in ops.items() if not name.startswith("builtin.")]
