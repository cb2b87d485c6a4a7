"""Makes tables the last parameters of a kernel, and of the helpers that need them."""

from collections.abc import Mapping, Sequence

from xdsl.dialects.builtin import FunctionType
from xdsl.ir import Attribute, SSAValue
from xdsl.rewriter import Rewriter

from tenorite.dialects import mir
from tenorite.ir.builder import set_name


def symbol_users(function: mir.FuncOp) -> list[mir.CallOp | mir.GetTableOp]:
    return [op for op in function.operations() if isinstance(op, mir.CallOp | mir.GetTableOp)]


def add_parameters(
    kernel: mir.FuncOp, helpers: Sequence[mir.FuncOp], tables: Mapping[str, Attribute]
) -> None:
    """Replace each `mir.get_table` of these symbols. The kernel takes all of them, in order."""
    functions = {function.symbol: function for function in (kernel, *helpers)}
    users = {symbol: symbol_users(function) for symbol, function in functions.items()}
    needed = _needed(users, tables) | {kernel.symbol: [*tables]}
    for symbol, function in functions.items():
        own = {table: _add_parameter(function, table, tables[table]) for table in needed[symbol]}
        for op in users[symbol]:
            if isinstance(op, mir.CallOp):
                op.operands = [*op.operands, *(own[table] for table in needed[op.symbol])]
            elif op.symbol in own:
                op.result.replace_all_uses_with(own[op.symbol])
                Rewriter.erase_op(op)


def _needed(
    users: Mapping[str, Sequence[mir.CallOp | mir.GetTableOp]], tables: Mapping[str, Attribute]
) -> dict[str, list[str]]:
    """Find the tables that each function reads, itself or through the functions that it calls."""
    needed: dict[str, list[str]] = {symbol: [] for symbol in users}
    is_growing = True
    while is_growing:
        is_growing = False
        for symbol, ops in users.items():
            reached = {table for op in ops for table in needed.get(op.symbol, [op.symbol])}
            if (found := [table for table in tables if table in reached]) != needed[symbol]:
                needed[symbol], is_growing = found, True
    return needed


def _add_parameter(function: mir.FuncOp, name: str, ty: Attribute) -> SSAValue:
    parameter = function.entry.insert_arg(ty, len(function.entry.args))
    set_name(parameter, name)
    outputs = function.function_type.outputs.data
    function.function_type = FunctionType.from_lists(function.entry.arg_types, outputs)
    return parameter
