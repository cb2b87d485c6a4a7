"""The public API for adding passes, dialects and intrinsics. See docs/extending.md."""

from collections.abc import Callable, Mapping
from typing import Any

from xdsl.ir import Dialect, Operation, SSAValue
from xdsl.passes import ModulePass

from tenorite import pipeline, registry
from tenorite.dialects import mir, text
from tenorite.errors import CompileError
from tenorite.frontend.core.user_builder import Builder, Intrinsic
from tenorite.ir.value_ops import constant_value
from tenorite.passes.user.rewrite import Rule, rewrite
from tenorite.registry import Registration

__all__ = ["Builder", "add_dialect", "add_pass", "constant_of", "intrinsic", "rewrite"]


def add_pass(
    pass_: ModulePass, /, *, before: str | None = None, after: str | None = None
) -> Registration:
    """Run a pass in every compile, before or after the built-in pass of that name.

    With neither `before` nor `after`, the pass runs only when `tenorite opt` names it.
    """
    if not isinstance(pass_, ModulePass) or not isinstance(getattr(pass_, "name", None), str):
        hint = "pass an instance of a subclass of xdsl.passes.ModulePass that has a `name`"
        raise CompileError(f"add_pass() cannot take {pass_!r}", hint)
    name, points = pass_.name, [builtin.name for builtin in pipeline.BUILTIN_PASSES]
    if not name.replace("-", "_").isidentifier():
        raise CompileError(f"a pass cannot be named {name!r}", "use letters, digits, - and _")
    if name in (*points, "all"):
        raise CompileError(f"the name '{name}' is taken", "give the pass another name")
    if before is not None and after is not None:
        raise CompileError("a pass goes before one of Tenorite's or after one, not both")
    if (point := after if before is None else before) is None:
        return registry.add(Registration("pass", pass_))
    if point not in points:
        raise CompileError(f"the pipeline has no point {point!r}", f"name {', '.join(points)}")
    return registry.add(Registration("pass", pass_, ("before" if before else "after", point)))


def add_dialect(dialect: Dialect, /, lowering: Mapping[type[Operation], Rule]) -> Registration:
    """Register a dialect. `lowering` maps each of its op classes to a rule that emits `mir`."""
    if not isinstance(dialect, Dialect):
        raise CompileError(f"add_dialect() takes an xdsl.ir.Dialect, not {dialect!r}")
    if dialect.name in (builtin.name for builtin in text.BUILTIN_DIALECTS):
        raise CompileError(f"the name '{dialect.name}' is taken", "give the dialect another name")
    if not isinstance(lowering, Mapping):
        raise CompileError(f"lowering must be a dict from op classes to rules, not {lowering!r}")
    for op in dialect.operations:
        if not op.name.startswith(f"{dialect.name}."):
            raise CompileError(f"the name of {op.name} must start with '{dialect.name}.'")
        if not callable(lowering.get(op)):
            raise CompileError(f"{op.name} has no lowering", "give it a rule(out, op)")
    for op in lowering.keys() - set(dialect.operations):
        raise CompileError(f"{op!r} has a lowering, but is not in the dialect {dialect.name}")
    return registry.add(Registration("dialect", dialect, lowering=dict(lowering)))


def intrinsic(function: Callable[..., object], /) -> Callable[..., Any]:
    """Turn `function(out, ...)`, which emits IR, into one that kernels call without `out`."""
    if not callable(function):
        raise CompileError(f"intrinsic() takes a function, not {function!r}")
    return Intrinsic(function)


def constant_of(value: SSAValue | float) -> bool | int | float | None:
    """Return the number that a value holds, or None if it is not a constant."""
    if not isinstance(value, SSAValue):
        return value
    number = constant_value(value)
    return bool(number) if number is not None and value.type == mir.BOOL else number
