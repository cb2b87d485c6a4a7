"""Lowers `mir` to the `llvm` and `nvvm` dialects.

Each op has one rule, which `@lowers` registers, in the file for its family of ops. `function.py`
builds the new function, and `context.py` holds the conversion that applies the rules.
"""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from tenorite.dialects import mir
from tenorite.ir.locations import error_at
from tenorite.passes.edit import detach, erase
from tenorite.passes.lower import (  # noqa: F401 (importing a family registers its rules)
    arithmetic,
    arrays,
    assembly,
    atomics,
    checks,
    clocks,
    control,
    hardware,
    lists,
    maths,
    stacks,
    threads,
    variables,
    views,
)
from tenorite.passes.lower.fallbacks import has_fallbacks, isolate_fallbacks
from tenorite.passes.lower.function import lower_function
from tenorite.passes.lower.symbols import ModuleSymbols


@dataclass(frozen=True)
class Lower(ModulePass):
    """Rebuild each kernel in the llvm and nvvm dialects, with the parameters of the ABI."""

    name = "lower"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        symbols = ModuleSymbols(op)
        functions = [child for child in op.ops if isinstance(child, mir.FuncOp)]
        if visible := {function.symbol for function in functions if function.is_visible}:
            for call in op.walk():
                if isinstance(call, mir.CallOp) and call.symbol in visible:
                    message = f"@{call.symbol} is visible, so only CUDA C++ can call it"
                    raise error_at(call, message, "move its body to a helper, and call that")
        for function in functions:
            if function.is_inlined:
                raise error_at(function, "a helper cannot be lowered", "run inline first")
            lowered = lower_function(function, symbols)
            if has_fallbacks(function):
                isolate_fallbacks(lowered)
            op.body.block.insert_op_before(lowered, function)
            detach(function)  # it is isolated, so its ops need no unlinking
        for table in symbols.tables.values():
            symbols.added.append(arrays.lower_table(table))
            erase(table)
        if first := op.body.block.first_op:
            op.body.block.insert_ops_before(symbols.added, first)
