"""Walks statements."""

import ast
import contextlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, ClassVar

from tenorite import abi
from tenorite.dialects import mir
from tenorite.errors import CompileError
from tenorite.frontend.core.emitter import Unreachable
from tenorite.frontend.core.special_methods import find_method, user_class
from tenorite.frontend.core.values import NONE, Dynamic, Value, constant
from tenorite.frontend.semantics import attributes, formatting, indexing, operators
from tenorite.frontend.semantics.indexing import Place
from tenorite.frontend.semantics.unpacking import unpack
from tenorite.frontend.syntax.definition import Definition
from tenorite.frontend.syntax.unsupported import unsupported
from tenorite.frontend.visit.cfg_builder import Binding, OpenBlock
from tenorite.frontend.visit.expressions import Expressions, is_python_number, symbol_of
from tenorite.frontend.visit.function_state import FunctionState
from tenorite.frontend.visit.loops import BODY
from tenorite.frontend.visit.patterns import Patterns
from tenorite.ir.builder import attribute
from tenorite.lang.control import unchecked
from tenorite.types.aggregates import LIST
from tenorite.types.core import Scalar, Static, kind_of


@dataclass(frozen=True)
class Return:
    path: OpenBlock
    value: Value
    node: ast.stmt


@dataclass
class _Exits:
    breaks: list[OpenBlock] = field(default_factory=list)
    continues: list[OpenBlock] = field(default_factory=list)


class Statements:
    def __init__(self, state: FunctionState) -> None:
        self._state, self._e, self._cfg = state, state.e, state.cfg
        self._names = state.definition.names
        self._expressions = Expressions(state)
        self._evaluate = self._expressions.evaluate
        self._loops: list[_Exits] = []
        self._returns: list[Return] = []

    def visit_function(self) -> list[Return]:
        """Compile the function, up to the ends of its returning paths."""
        node = self._state.definition.node
        self._block(node.body)
        self._returns += (Return(path, NONE, node) for path in self._cfg.leave())
        return [each for each in self._returns if self._cfg.keeps(each.path)]

    def _block(self, body: Sequence[ast.stmt]) -> None:
        for node in body:
            if not self._cfg.reachable:
                break
            with self._state.located(node):
                if (rule := self._RULES.get(type(node))) is None:
                    raise unsupported(node)
                try:
                    rule(self, node)
                except Unreachable:
                    self._cfg.reachable = False

    def _expression(self, node: ast.Expr) -> None:
        self._evaluate(node.value)

    def _pass(self, node: ast.Pass | ast.Nonlocal) -> None:
        """Nothing to emit."""

    def _global(self, node: ast.Global) -> None:
        """It changes nothing for a name that is only read."""
        if any(map(self._state.definition.names.is_local, node.names)):
            raise unsupported(node)

    def _define(self, node: ast.FunctionDef) -> None:
        if parameters := getattr(node, "type_params", None):
            raise unsupported(parameters[0])
        decorators = [self._evaluate(each) for each in node.decorator_list]
        function = self._expressions.closure(node)
        for decorator, place in zip(decorators[::-1], node.decorator_list[::-1], strict=True):
            function = self._expressions.calls.at(place, decorator, [function], {})
        self._state.scope.assign(node.name, function)

    def _assign(self, node: ast.Assign) -> None:
        first, *others = node.targets
        unpacks = isinstance(first, ast.Tuple | ast.List) and not others
        with self._expressions.updating(self._updates_number(first, node.value)):
            value = self._expressions.whole(node.value) if unpacks else self._evaluate(node.value)
        for target in node.targets:
            self._bind(target, value)

    def _updates_number(self, target: ast.expr, value: ast.expr) -> bool:
        """Whether it is like `s = s + v`, where `s` holds a Python number."""
        if not isinstance(target, ast.Name) or isinstance(value, ast.Constant | ast.Name):
            return False
        held = self._cfg.variables.get(target.id)
        if not (isinstance(held, Binding) and isinstance(held.type, Scalar) and held.type.weak):
            return False
        return any(isinstance(node, ast.Name) and node.id == target.id for node in ast.walk(value))

    def _annotated(self, node: ast.AnnAssign) -> None:
        if isinstance(node.target, ast.Name):
            self._state.scope.annotations[node.target.id] = self._expressions.pattern(
                node.annotation
            )
        if node.value:
            self._bind(node.target, self._evaluate(node.value))

    def _place(self, target: ast.expr) -> Place:
        if isinstance(target, ast.Subscript):
            return indexing.place(
                self._e, self._evaluate(target.value), self._evaluate(target.slice)
            )
        if isinstance(target, ast.Attribute):
            return attributes.place(
                self._e, self._evaluate(target.value), self._state.definition.mangled(target.attr)
            )
        return Place(partial(self._evaluate, target), partial(self._bind, target), True)

    def _bind(self, target: ast.expr, value: Value) -> None:
        with self._state.located(target):
            if isinstance(target, ast.Name):
                _label(value, target.id)
                self._state.scope.assign(target.id, value)
            elif isinstance(target, ast.Tuple | ast.List):
                for each, part in unpack(self._e, target.elts, value):
                    self._bind(each, part)
            else:
                self._place(target).set(value)

    def _augmented(self, node: ast.AugAssign) -> None:
        e, symbol, place = self._e, symbol_of(node.op), self._place(node.target)
        old, operand = e.unwrap_optional(place.get()), self._evaluate(node.value)
        if kind_of(old) is LIST:
            raise CompileError(
                "a list cannot grow in a kernel", "use a tuple, or an array from tn.local"
            )
        name = f"__i{operators.METHODS[symbol]}__"
        if (new := e.call_special_method(name, old, operand)) is None:
            with self._expressions.updating(place.is_plain and is_python_number(old)):
                new = self._expressions.operate(node.op, old, operand)
            place.set(new)
        elif not (place.is_plain and _keeps_instance(find_method(user_class(old), name, e.guards))):
            place.set(new)

    def _if(self, node: ast.If) -> None:
        ends: list[OpenBlock] = []
        branches = self._expressions.test(node.test)
        for paths, body, name in zip(
            branches, (node.body, node.orelse), ("then", "else"), strict=True
        ):
            if not body:
                ends += paths
            elif self._cfg.join(paths, name):
                self._block(body)
                ends += self._cfg.leave()
        self._cfg.join(ends, "endif", self._names.live_after[node])

    def _match(self, node: ast.Match) -> None:
        cfg, patterns, subject = (
            self._cfg,
            Patterns(self._expressions),
            self._evaluate(node.subject),
        )
        ends: list[OpenBlock] = []
        for case in node.cases:
            matched, unmatched = patterns.case(case, subject)
            if cfg.join(matched, "case"):
                self._block(case.body)
                ends += cfg.leave()
            if not cfg.join(unmatched, "unmatched"):
                break
        cfg.join([*ends, *cfg.leave()], "endmatch", self._names.live_after[node])

    def _while(self, node: ast.While) -> None:
        breaks: list[OpenBlock] = []
        test = partial(self._expressions.test, node.test, BODY)
        done = self._state.loops.repeat(node, "while", test, partial(self._trip, node, breaks))
        self._leave_loop(node, done, breaks)

    def _for(self, node: ast.For) -> None:
        breaks: list[OpenBlock] = []
        iteration = self._expressions.comprehensions.iterate(node.iter)
        done = self._state.loops.over(node, iteration, partial(self._trip, node, breaks))
        self._leave_loop(node, done, breaks)

    def _trip(
        self,
        node: ast.While | ast.For,
        breaks: list[OpenBlock],
        item: Callable[[], Value] | None = None,
    ) -> bool:
        """Compile the body once. False if no path goes round again."""
        self._loops.append(exits := _Exits(breaks))
        try:
            if item and isinstance(node, ast.For):
                self._bind(node.target, item())
        except Unreachable:
            self._cfg.reachable = False
        self._block(node.body)
        self._loops.pop()
        live = self._names.live_at_head[node]
        return self._cfg.join([*exits.continues, *self._cfg.leave()], "next", live)

    def _leave_loop(
        self, node: ast.While | ast.For, done: list[OpenBlock], breaks: list[OpenBlock]
    ) -> None:
        if node.orelse and self._cfg.join(done, "else", self._names.live_at_head[node]):
            self._block(node.orelse)
            done = self._cfg.leave()
        ends = [*done, *filter(self._cfg.keeps, breaks)]
        self._cfg.join(ends, "endloop", self._names.live_after[node])

    def _break(self, node: ast.Break) -> None:
        self._loops[-1].breaks += self._cfg.leave()

    def _continue(self, node: ast.Continue) -> None:
        self._loops[-1].continues += self._cfg.leave()

    def _return(self, node: ast.Return) -> None:
        value = self._evaluate(node.value) if node.value else NONE
        if self._names.makes_closures:
            value = self._state.scope.bind(value, for_good=True)
        self._returns += (Return(path, value, node) for path in self._cfg.leave())

    def _with(self, node: ast.With) -> None:
        for item in node.items:
            call = item.context_expr
            plain = isinstance(call, ast.Call) and not (
                call.args or call.keywords or item.optional_vars
            )
            if not (
                isinstance(call, ast.Call)
                and plain
                and self._evaluate(call.func) == Static(unchecked)
            ):
                raise CompileError("the only `with` in a kernel is `with tn.unchecked():`")
        with self._e.unchecked():
            self._block(node.body)

    def _assert(self, node: ast.Assert) -> None:
        if not (self._e.checked or self._e.hooks.keeps_asserts):
            return
        holds, fails = self._expressions.test(node.test, ("holds", "fails"))
        if self._cfg.join(fails, "fails"):
            with contextlib.suppress(Unreachable):  # the message itself may raise
                message = (
                    self._expressions.text(node.msg)
                    if node.msg
                    else formatting.fixed(ast.unparse(node.test))
                )
                formatting.emit_failure(self._e, "AssertionError", message)
            self._cfg.reachable = False
        self._cfg.join(holds, "holds")

    def _raise(self, node: ast.Raise) -> None:
        call = node.exc if isinstance(node.exc, ast.Call) else None
        raised, args = (call.func, call.args) if call else (node.exc, [])
        name = self._exception_name(
            constant(self._evaluate(raised), "the exception") if raised else None
        )
        if len(args) > 1 or (call and call.keywords):
            raise CompileError(
                "an exception takes at most a message here", "put the values in an f-string"
            )
        formatting.emit_failure(
            self._e, name, self._expressions.text(args[0]) if args else formatting.fixed("")
        )
        raise Unreachable

    def _exception_name(self, cls: Any) -> str:
        """As a check spells it."""
        classes = cls.__mro__ if isinstance(cls, type) else ()
        own = [each for each in classes if each.__module__ != "builtins"]
        base = next((each for each in classes if each not in own), object)
        builds = any({"__init__", "__new__"} & vars(each).keys() for each in own)
        if abi.exception_named(base.__name__) is not base or builds:
            raise CompileError(
                "a kernel raises only built-in exceptions, and subclasses with no __init__",
                "raise ValueError(...), for one",
            )
        if not own:
            return base.__name__
        name = f"{cls.__module__}.{cls.__qualname__}({base.__name__})"
        self._e.guards.exceptions[name] = cls
        return name

    _RULES: ClassVar[dict[type[ast.stmt], Callable[["Statements", Any], None]]] = {
        ast.Expr: _expression,
        ast.Pass: _pass,
        ast.Nonlocal: _pass,
        ast.Global: _global,
        ast.FunctionDef: _define,
        ast.Assign: _assign,
        ast.AnnAssign: _annotated,
        ast.AugAssign: _augmented,
        ast.If: _if,
        ast.Match: _match,
        ast.While: _while,
        ast.For: _for,
        ast.Break: _break,
        ast.Continue: _continue,
        ast.Return: _return,
        ast.With: _with,
        ast.Assert: _assert,
        ast.Raise: _raise,
    }


def _keeps_instance(method: Any) -> bool:
    """Then there is nothing to store, which matters where the target is a field."""
    return Definition.parse(method).returns_its_first


def _label(value: Value, name: str) -> None:
    """A new shared or local array takes the name of the first variable that holds it."""
    if isinstance(value, Dynamic) and isinstance(
        op := value.ssa.owner, mir.AllocOp | mir.DynamicSharedOp
    ):
        if not op.label.data:
            op.properties["label"] = attribute(name)
