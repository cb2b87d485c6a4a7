"""Replaces ops by users' rules, which may call functions written in the kernel language."""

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
from tenorite.frontend.core.user_builder import Builder, blamed, observe_reads
from tenorite.frontend.module_builder import ModuleBuilder
from tenorite.ir.function_ops import Function, Global
from tenorite.ir.locations import error_at, places
from tenorite.passes.edit import erase, erase_dead
from tenorite.passes.inline import Inline
from tenorite.passes.mem2reg import Mem2Reg
from tenorite.passes.user.blame import verify_after
from tenorite.types.core import scalar_of

Rule = Callable[[Builder, Any], object]
"""Emits what goes before an op, and gives what stands for its results; or None, to keep it."""

_MOST_ROUNDS = 32


class Compilation(Context):
    """What a pass is given beside its module."""

    def __init__(self, guards: Guards | None = None, simulated: bool = False) -> None:
        super().__init__()
        self.guards, self.simulated = guards or Guards(), simulated
        self.has_lowered_dialects = False


def rewrite(ctx: Context, module: ModuleOp, rules: Mapping[str | type[Operation], Rule]) -> None:
    """Apply a rule, once and in order, to each op of its name or class."""
    named = {key if isinstance(key, str) else key.name: rule for key, rule in rules.items()}
    for name in named:
        if text.op_named(name) is None:
            raise CompileError(f"there is a rule for {name}, which is no known op")
    _apply(ctx, module, named, is_lowering=False)


@dataclass(frozen=True)
class LowerDialects(ModulePass):
    """Turn the ops of users' dialects into mir, so that no later pass need know them."""

    name = "lower-dialects"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        if isinstance(ctx, Compilation):
            ctx.has_lowered_dialects = True
        lowerings = (each._lowering for each in registry.dialects())
        if not (rules := {kind.name: rule for each in lowerings for kind, rule in each.items()}):
            return
        # A rule may emit the ops of another dialect.
        for _ in range(_MOST_ROUNDS):
            if not _apply(ctx, op, rules, is_lowering=True):
                return
        for left in (each for each in op.walk() if each.name in rules):
            raise error_at(left, f"the lowering of {left.name} never ends", "it must lead to mir")


def _apply(ctx: Context, module: ModuleOp, rules: Mapping[str, Rule], is_lowering: bool) -> bool:
    """The result says whether any op had a rule."""
    functions = [each for each in module.ops if isinstance(each, Function)]
    found = [(each, op) for each in functions for op in each.operations() if op.name in rules]
    if not found:
        return False
    changed = dict.fromkeys(function for function, _ in found)
    # What an op is lowered to may have effects, and then could not be removed.
    for function in changed if is_lowering else ():
        erase_dead(function)
    about = ctx if isinstance(ctx, Compilation) else Compilation()
    taken = [each.sym_name.data for each in module.ops if isinstance(each, Function | Global)]
    program = ModuleBuilder(simulated=about.simulated, guards=about.guards, taken=taken)
    for function, op in found:
        checked = not isinstance(function, mir.FuncOp) or function.options.checks
        try:
            if op.parent:  # or it has been erased
                _replace(program, op, rules[op.name], checked, is_lowering)
        except CompileError as error:
            raise error.at(*places(op.location)) from error.__cause__
    names = [*dict.fromkeys(op.name for _, op in found)]
    for name in names:
        observe_reads(rules[name], about.guards)
    module.body.block.add_ops(added := program.definitions())
    verify_after(f"the {'lowering of' if is_lowering else 'rule for'} {' or '.join(names)}", module)
    for function in changed:
        erase_dead(function)
    if added:
        Mem2Reg().apply(ctx, module)
        Inline().apply(ctx, module)
    return True


def _replace(
    program: ModuleBuilder, op: Operation, rule: Rule, checked: bool, is_lowering: bool
) -> None:
    culprit = f"the {'lowering of' if is_lowering else 'rule for'} {op.name}"

    def write(e: Emitter) -> Sequence[SSAValue] | None:
        with blamed(culprit):
            given: Any = rule(out := Builder(e, culprit), op)
        if given is None and not is_lowering:
            return None
        several = isinstance(given, tuple | list)
        values: list[Any] = [*given] if several else [given] * (given is not None)
        if len(values) != len(op.results):
            message = f"{culprit} gives {len(values)} values, but the op has {len(op.results)}"
            raise CompileError(message, "return one for each result")
        for at, (new, old) in enumerate(zip(values, op.results, strict=True)):
            if scalar_of(new):
                values[at] = out.convert(new, old.type)
            elif not isinstance(new, SSAValue) or new.type != old.type:
                what = new.type if isinstance(new, SSAValue) else repr(new)
                raise CompileError(f"{culprit} gives {what} for a result of type {old.type}")
        return values

    try:
        block, values = program.add_code(op.location, checked, write)
    except Unreachable:
        raise CompileError(f"{culprit} calls a function that never returns") from None
    if op.parent is None:
        raise CompileError(f"{culprit} erased its op", "return () to have it erased")
    op.parent.insert_ops_before([block.detach_op(each) for each in list(block.ops)], op)
    if values is None:
        return
    for old, new in zip(op.results, values, strict=True):
        if new is not old:
            new.name_hint = new.name_hint or old.name_hint
            old.replace_all_uses_with(new)
    if not any(each.owner is op for each in values):
        erase(op)
