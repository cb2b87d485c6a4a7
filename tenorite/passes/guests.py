"""Runs a user's pass, and names it as the cause of whatever it breaks."""

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp, UnknownLoc
from xdsl.ir import Attribute
from xdsl.passes import ModulePass

from tenorite.dialects import llvm, mir, syntax
from tenorite.dialects.locations import error_at
from tenorite.errors import CompileError
from tenorite.frontend.custom import blamed
from tenorite.passes.verify import verify


def apply(pass_: ModulePass, ctx: Context, module: ModuleOp) -> None:
    culprit, before = f"the pass '{pass_.name}'", _signatures(module)
    with blamed(culprit):
        pass_.apply(ctx, module)
    try:
        _fill_locations(module)
        for op in module.walk():
            if syntax.op_named(op.name) is not type(op):
                hint = "add its dialect with tenorite.extend.add_dialect"
                raise error_at(op, f"{op.name} is no known op", hint)
        verify(module)
    except CompileError as error:
        error.message = f"{culprit} left invalid IR: {error.message}"
        raise
    except Exception as error:  # it is too malformed for the verifier to walk
        raise CompileError(f"{culprit} left invalid IR: {error!r}") from error
    after = _signatures(module)
    for name in (name for name in before | after if before.get(name) != after.get(name)):
        raise CompileError(
            f"{culprit} added or removed the kernel @{name}, or changed its parameters",
            "a launch depends on those, so leave them as they are",
        )


def _signatures(module: ModuleOp) -> dict[str, Attribute]:
    functions = (op for op in module.ops if isinstance(op, mir.FuncOp | llvm.FuncOp))
    return {op.symbol: op.function_type for op in functions if op.is_kernel}


def _fill_locations(module: ModuleOp) -> None:
    """An op that xDSL's own tools made has none. It most likely serves the next."""
    for op in module.walk(reverse=True):
        if isinstance(op.location, UnknownLoc) and (model := op.next_op or op.parent_op()):
            op.location = model.location
