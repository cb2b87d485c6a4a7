"""Applies users' rewrite rules, which may call functions written in the kernel language."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass

from tenorite import registry
from tenorite.capture.guards import Guards
from tenorite.dialects import mir, text
from tenorite.errors import CompileError
from tenorite.frontend.core.emitter import Emitter, Unreachable
from tenorite.frontend.core.user_builder import Builder, blame_user_code, guard_reads
from tenorite.frontend.module_builder import ModuleBuilder
from tenorite.ir.function_ops import Function, Global, functions
from tenorite.ir.locations import error_at, user_locations
from tenorite.passes import edit
from tenorite.passes.inline import Inline
from tenorite.passes.mem2reg import Mem2Reg
from tenorite.passes.user.verification import verify_after
from tenorite.types.core import scalar_of

Rule = Callable[[Builder, Any], object]
"""A rule emits code before an op. It returns the new results, or None to keep the op."""

_MAX_ROUNDS = 32


class PassContext(Context):
    """The context of a pass: the state of one compile, to which users' rules add guards."""

    def __init__(self, guards: Guards | None = None, simulated: bool = False) -> None:
        super().__init__()
        self.guards, self.simulated = guards or Guards(), simulated
        self.has_lowered_dialects = False


def rewrite(ctx: Context, module: ModuleOp, rules: Mapping[str | type[Operation], Rule]) -> None:
    """Apply a rule, once and in order, to each op of its name or class."""
    rules_by_name = {key if isinstance(key, str) else key.name: rule for key, rule in rules.items()}
    for name in rules_by_name:
        if text.op_named(name) is None:
            raise CompileError(f"there is a rule for {name}, which is no known op")
    _apply_rules(ctx, module, rules_by_name, is_lowering=False)


@dataclass(frozen=True)
class LowerDialects(ModulePass):
    """Turn the ops of users' dialects into mir, so that no later pass need know them."""

    name = "lower-dialects"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        if isinstance(ctx, PassContext):
            ctx.has_lowered_dialects = True
        lowerings = (dialect.lowering.items() for dialect in registry.dialects())
        if not (rules := {op_type.name: rule for items in lowerings for op_type, rule in items}):
            return
        # A rule may emit the ops of another dialect.
        for _ in range(_MAX_ROUNDS):
            if not _apply_rules(ctx, op, rules, is_lowering=True):
                return
        for remaining in op.walk():
            if remaining.name in rules:
                message = f"the lowering of {remaining.name} never ends"
                raise error_at(remaining, message, "its rules must end in mir ops")


def _apply_rules(
    ctx: Context, module: ModuleOp, rules: Mapping[str, Rule], is_lowering: bool
) -> bool:
    """Apply one round of rules, and return whether any op had a rule."""
    matches = {
        op: function
        for function in functions(module, Function)
        for op in function.operations()
        if op.name in rules
    }
    if not matches:
        return False
    changed = dict.fromkeys(matches.values())
    if is_lowering:
        # What a dead op is lowered to may have effects, and then could not be removed.
        for function in changed:
            edit.erase_dead_ops(function)
    if not isinstance(ctx, PassContext):
        ctx = PassContext()
    taken = [op.sym_name.data for op in module.ops if isinstance(op, Function | Global)]
    module_builder = ModuleBuilder(simulated=ctx.simulated, guards=ctx.guards, taken=taken)
    for op, function in matches.items():
        checked = not isinstance(function, mir.FuncOp) or function.options.checks
        try:
            if op.parent:  # otherwise it has been erased
                _apply_rule(module_builder, op, rules[op.name], checked, is_lowering)
        except CompileError as error:
            raise error.add_locations(*user_locations(op.location)) from error.__cause__
    names = [*dict.fromkeys(op.name for op in matches)]
    for name in names:
        guard_reads(rules[name], ctx.guards)
    module.body.block.add_ops(added := module_builder.definitions())
    verify_after(_culprit(" or ".join(names), is_lowering), module)
    for function in changed:
        edit.erase_dead_ops(function)
    if added:
        Mem2Reg().apply(ctx, module)
        Inline().apply(ctx, module)
    return True


def _culprit(op_name: str, is_lowering: bool) -> str:
    return f"the {'lowering of' if is_lowering else 'rule for'} {op_name}"


def _apply_rule(
    module_builder: ModuleBuilder, op: Operation, rule: Rule, checked: bool, is_lowering: bool
) -> None:
    culprit = _culprit(op.name, is_lowering)

    def emit_rule(emitter: Emitter) -> Sequence[SSAValue] | None:
        with blame_user_code(culprit):
            returned: Any = rule(out := Builder(emitter, culprit), op)
        if returned is None and not is_lowering:
            return None
        if not isinstance(returned, tuple | list):
            returned = [] if returned is None else [returned]
        values = list(returned)
        if len(values) != len(op.results):
            message = f"{culprit} gives {len(values)} values, but the op has {len(op.results)}"
            raise CompileError(message, "return one for each result")
        for index, (new, old) in enumerate(zip(values, op.results, strict=True)):
            if scalar_of(new):
                values[index] = out.convert(new, old.type)
            elif not isinstance(new, SSAValue) or new.type != old.type:
                actual = new.type if isinstance(new, SSAValue) else repr(new)
                raise CompileError(f"{culprit} gives {actual} for a result of type {old.type}")
        return values

    try:
        block, values = module_builder.add_code(op.location, checked, emit_rule)
    except Unreachable:
        raise CompileError(f"{culprit} calls a function that never returns") from None
    if op.parent is None:
        raise CompileError(f"{culprit} erased its op", "return () to have it erased")
    edit.splice_before(op, block)
    if values is None:
        return
    for old, new in zip(op.results, values, strict=True):
        if new is not old:
            new.name_hint = new.name_hint or old.name_hint
            old.replace_all_uses_with(new)
    if not any(value.owner is op for value in values):
        edit.erase(op)
