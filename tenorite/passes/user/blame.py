"""Verifies what a user's code has made, and names that code if it is invalid."""

from xdsl.dialects.builtin import ModuleOp, UnknownLoc

from tenorite.analysis.verify import verify
from tenorite.dialects import text
from tenorite.errors import CompileError
from tenorite.ir.locations import error_at


def verify_after(culprit: str, module: ModuleOp) -> None:
    try:
        for op in module.walk(reverse=True):
            # An op that xDSL's own tools made has no location. It most likely serves the next.
            if isinstance(op.location, UnknownLoc) and (model := op.next_op or op.parent_op()):
                op.location = model.location
            if text.op_named(op.name) is not type(op):
                hint = "add its dialect with tenorite.extend.add_dialect"
                raise error_at(op, f"{op.name} is no known op", hint)
        verify(module)
    except CompileError as error:
        error.message = f"{culprit} left invalid IR: {error.message}"
        raise
    except Exception as error:  # it is too malformed for the verifier to walk
        raise CompileError(f"{culprit} left invalid IR: {error!r}") from error
