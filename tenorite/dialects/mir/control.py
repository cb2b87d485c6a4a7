"""Functions, branches and checks."""

from collections.abc import Sequence
from dataclasses import fields
from typing import Any

from xdsl.dialects.builtin import ModuleOp, StringAttr
from xdsl.ir import SSAValue
from xdsl.irdl import (
    IRDLOperation,
    irdl_op_definition,
    operand_def,
    prop_def,
    var_operand_def,
)
from xdsl.utils.exceptions import VerifyException

from tenorite import abi
from tenorite.abi.messages import Message, letter_of
from tenorite.dialects.mir.types import BOOL, decode, element_of, require_number
from tenorite.errors import LaunchError
from tenorite.ir import function_ops
from tenorite.ir.builder import UNIT, attribute, plain
from tenorite.ir.constraints import require
from tenorite.types.core import ArrayHints, ArrayType, Scalar, Specialisation
from tenorite.types.options import Options, block_shape

NO_INLINE = "no_inline"
"""On a function of numbers, with at most one result and no checks: calls of it stay calls."""
SMALL_GRID = "small_grid"
"""On a kernel: the launch has fewer than 2^31 threads along each axis."""
LIKELY = "likely"
"""On a `cond_br`: the condition nearly always holds."""
FALLBACK = "fallback"
"""On a check or a wrap: it is in code that runs only when a guard has failed."""
NARROW = "narrow"
"""On an access or an `in_bounds`: its indices, and the offset that they make, fit 32 bits."""
CHECKED = "checked"
"""On integer arithmetic or a conversion, of 64 bits: it stands for Python's, which cannot wrap."""

NO_WRAP = "no_wrap"
"""On an `add`, `sub`, `mul` or `advance`: the exact result fits its type."""


@irdl_op_definition
class FuncOp(function_ops.Function):
    """A helper or, with the `kernel` attribute, an entry point that also holds its options.

    A kernel's array parameters may carry the facts `aligned`, `small`, `distinct` and `disjoint`.
    """

    name = "mir.func"

    @property
    def is_kernel(self) -> bool:
        return "kernel" in self.attributes

    @property
    def is_inlined(self) -> bool:
        return (
            bool(self.body.first_block) and not self.is_kernel and NO_INLINE not in self.attributes
        )

    @property
    def has_small_grid(self) -> bool:
        return SMALL_GRID in self.attributes

    def forget_fact(self, name: str) -> None:
        stated = self.parameter_attributes()
        if any(name in each for each in stated):
            self.set_parameter_attributes(
                [{key: value for key, value in each.items() if key != name} for each in stated]
            )

    def make_kernel(self, options: Options, given: Specialisation) -> None:
        self.attributes["kernel"] = UNIT
        if given.small_grid:
            self.attributes[SMALL_GRID] = UNIT
        for field in fields(options):
            if (value := getattr(options, field.name)) != field.default:
                self.attributes[field.name] = attribute(value)
        remaining = iter(given.hints)
        self.set_parameter_attributes(
            [
                {name: UNIT for name, holds in next(remaining)._asdict().items() if holds}
                if isinstance(decode(arg.type), ArrayType)
                else {}
                for arg in self.entry.args
            ]
        )

    @property
    def options(self) -> Options:
        names = [name for name in self.attributes if name not in ("kernel", NO_INLINE, SMALL_GRID)]
        for name in set(names) - {field.name for field in fields(Options)}:
            raise VerifyException(f"unknown kernel option '{name}'")
        stated: dict[str, Any] = {name: plain(self.attributes[name]) for name in names}
        try:
            if "block" in stated:
                stated["block"] = block_shape(stated["block"])
            return Options(**stated)
        except LaunchError as error:
            raise VerifyException(str(error)) from None

    @property
    def facts(self) -> list[ArrayHints]:
        """One for each parameter."""
        for attributes in (stated := self.parameter_attributes()):
            for name in attributes:
                require(name in ArrayHints._fields, f"unknown fact '{name}'")
        return [ArrayHints(**dict.fromkeys(attributes, True)) for attributes in stated]

    def verify_(self) -> None:
        super().verify_()
        require(self.body.first_block or not self.is_kernel, "a kernel needs a body")
        for each in (*self.function_type.inputs, *self.function_type.outputs):
            scalar = isinstance(decode(each), Scalar)
            require(scalar or self.is_inlined or self.is_kernel, f"a call cannot pass {each}")
        for block in self.body.blocks:
            for arg in block.args:
                decode(arg.type)
        if not self.is_kernel:
            require(self.is_inlined or len(self.function_type.outputs) < 2, "has too many results")
            return
        require(self.options and not self.function_type.outputs.data, "a kernel returns nothing")
        for arg, _ in zip(self.entry.args, self.facts, strict=True):
            leaf = decode(arg.type)
            passable = isinstance(leaf, ArrayType) and leaf.space == "global"
            require(passable or isinstance(leaf, Scalar), f"a kernel cannot take {arg.type}")


def kernels(module: ModuleOp) -> list[FuncOp]:
    return [each for each in function_ops.functions(module, FuncOp) if each.is_kernel]


@irdl_op_definition
class CallOp(function_ops.Call):
    """Calls a helper. A tuple travels as its items."""

    name = "mir.call"


@irdl_op_definition
class ReturnOp(function_ops.Return):
    name = "mir.return"


@irdl_op_definition
class BrOp(function_ops.Jump):
    name = "mir.br"


@irdl_op_definition
class CondBrOp(function_ops.ConditionalJump):
    name = "mir.cond_br"


@irdl_op_definition
class UnreachableOp(function_ops.Unreachable):
    """Follows a check that always fails."""

    name = "mir.unreachable"


@irdl_op_definition
class AssertOp(IRDLOperation):
    """Unless the condition holds, the thread reports the error and stops.

    The error is a built-in exception, or `module.Class(BuiltinBase)`. The message has a `{}` for
    each value.
    """

    name = "mir.assert"

    condition = operand_def(BOOL)
    values = var_operand_def()
    error = prop_def(StringAttr)
    message = prop_def(StringAttr)

    assembly_format = """
        $condition `,` $error `,` $message (` ` `(` $values^ `:` type($values) `)`)? attr-dict
    """

    def verify_(self) -> None:
        require(abi.exception_named(self.error.data), f"{self.error} is not a built-in exception")
        require(len(self.values) <= abi.MAX_VALUES, f"reports at most {abi.MAX_VALUES} values")
        _check_message(self.message, self.values)


@irdl_op_definition
class PrintOp(IRDLOperation):
    """If the condition holds, the host prints the message, which has a `{}` for each value."""

    name = "mir.print"

    condition = operand_def(BOOL)
    values = var_operand_def()
    message = prop_def(StringAttr)

    assembly_format = "$condition `,` $message (` ` `(` $values^ `:` type($values) `)`)? attr-dict"

    def verify_(self) -> None:
        _check_message(self.message, self.values)


def message_for(template: StringAttr, values: Sequence[SSAValue]) -> Message:
    return Message(template.data, "".join(letter_of(element_of(each)) for each in values))


def _check_message(template: StringAttr, values: Sequence[SSAValue]) -> None:
    for value in values:
        require_number(value)
    try:
        message_for(template, values).check()
    except ValueError as error:
        raise VerifyException(f"bad message: {error}") from None


@irdl_op_definition
class PollOp(IRDLOperation):
    """Now and then, stops the thread if another, that it may be waiting for, has failed."""

    name = "mir.poll"

    assembly_format = "attr-dict"
