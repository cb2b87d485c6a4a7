"""Builds a mir module: kernels, and a copy of each helper for each way that it is called."""

import copy
import sys
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from types import FunctionType
from typing import Any, NamedTuple, TypeVar

from xdsl.dialects.builtin import LocationAttr, ModuleOp, SymbolRefAttr
from xdsl.ir import Block, Operation

from tenorite import forks
from tenorite.capture import unpatched
from tenorite.capture.guards import Guards, is_ours
from tenorite.capture.source import place_of
from tenorite.dialects import mir
from tenorite.errors import CompileError
from tenorite.frontend import intrinsics
from tenorite.frontend.core import hidden_arguments
from tenorite.frontend.core.arguments import annotated, bind, converted
from tenorite.frontend.core.constant_arrays import Tables, table_type
from tenorite.frontend.core.emitter import Emitter, FrontendContext, Unreachable
from tenorite.frontend.core.hooks import LanguageHooks
from tenorite.frontend.core.inference import Retry
from tenorite.frontend.core.special_methods import find_method, user_class
from tenorite.frontend.core.typing_rules import TypingRules
from tenorite.frontend.core.values import (
    NONE,
    Aggregate,
    Dynamic,
    Value,
    assemble,
    flatten,
    observe_constants,
    type_error,
    type_of,
)
from tenorite.frontend.syntax.definition import Definition
from tenorite.frontend.visit.function_state import FunctionState
from tenorite.frontend.visit.statements import Return, Statements
from tenorite.ir.builder import UNIT, set_name
from tenorite.ir.symbols import SymbolNames
from tenorite.types.aggregates import Cell, Closure, Partial, enum_kind_of, struct_kind
from tenorite.types.annotations import ArrayPattern, ConstPattern
from tenorite.types.core import (
    INT,
    AggregateType,
    ArrayHints,
    ArrayType,
    Scalar,
    Specialisation,
    Static,
    Type,
    leaves,
    number_type,
)
from tenorite.types.host_values import FunctionCode
from tenorite.types.matching import Mismatch, match_annotations, yielding
from tenorite.types.options import Options, TablePolicy

T = TypeVar("T")

MAX_CALL_DEPTH = 300
MAX_HELPERS = 5_000
"""Specialisations in one kernel. Recursion at compile time can ask for exponentially many."""
MAX_RESTARTS = 500
_FRAMES = 20_000
"""The walk recurses on the source's nesting, which soon passes Python's usual limit."""


class InstanceKey(NamedTuple):
    definition: Definition
    closure: Type
    """None for a plain function."""
    types: tuple[Type, ...]
    checked: bool


@dataclass
class FunctionInstance:
    symbol: str
    result: Type | None
    """None if it never returns. While it is being compiled, what its recursive calls assume."""
    op: mir.FuncOp | None = None
    is_recursive: bool = False


_deep = forks.lock()


@contextmanager
def _compiling() -> Iterator[None]:
    """Let one thread at a time walk source, with a deep stack and no patched functions."""
    with _deep, unpatched.shielded():
        limit = sys.getrecursionlimit()
        sys.setrecursionlimit(limit + _FRAMES)
        try:
            yield
        finally:
            sys.setrecursionlimit(limit)


class ModuleBuilder:
    def __init__(
        self,
        rules: TypingRules | None = None,
        extension: LanguageHooks | None = None,
        simulated: bool = False,
        guards: Guards | None = None,
        taken: Iterable[str] = (),
        policy: TablePolicy | None = None,
    ) -> None:
        """`observed` and `taken` are those of a module that it is to add to.

        A `policy` lets tables be hidden arguments, and is for a module with one kernel.
        """
        self.guards, self._policy = guards or Guards(), policy
        self._symbols = SymbolNames(taken)
        self._learned: dict[Hashable, Any] = {}
        self._setting = FrontendContext(
            rules or TypingRules(),
            self._call,
            extension or LanguageHooks(),
            self.guards,
            self._new_tables(),
            self._learned,
            simulated,
        )
        self._definitions: dict[Hashable, Definition] = {}
        self._helpers: dict[InstanceKey, FunctionInstance] = {}
        self._roots: list[mir.FuncOp] = []
        self._made: list[mir.FuncOp | mir.TableOp] = []
        self._active: list[InstanceKey] = []

    def add_kernel(self, function: FunctionType, given: Specialisation, options: Options) -> None:
        self._setting = self._setting._replace(hooks=options.language_hooks() or LanguageHooks())
        self._definitions.clear()
        op, _ = self._settled(function, given.types, options.checks, kernel=True)
        count = self._pass_tables(op)
        # A table that shares memory with an argument stays where that puts it.
        is_apart = all(facts.distinct for facts in given.hints)
        hidden = (ArrayHints(aligned=is_apart, small=True, distinct=is_apart),) * count
        op.make_kernel(options, given._replace(hints=given.hints + hidden))
        self._add_root(op)

    def _new_tables(self) -> Tables:
        return Tables(self._symbols, self.guards, self._policy)

    def _pass_tables(self, kernel: mir.FuncOp) -> int:
        """Give the kernel a parameter for each table that is passed, and return their number."""
        types = {}
        for table in self.guards.tables:
            if table.is_passed:
                # Only a try that was abandoned may have used it.
                op = self._setting.tables.placeholders.get(id(table.value))
                ty = table_type(Static(table.value))
                assert ty is not None
                types[op.sym_name.data if op else self._symbols.fresh(table.name)] = mir.encode(ty)
        if types:
            helpers = [helper.op for helper in self._helpers.values() if helper.op]
            hidden_arguments.add_parameters(kernel, helpers, types)
        return len(types)

    def result_of(self, function: FunctionType, types: tuple[Type, ...]) -> Type | None:
        """The type that it gives as a helper. None if it never returns."""
        _, use = self._settled(function, types, checked=True, kernel=False)
        return self._helpers[use].result

    def _settled(
        self, function: FunctionType, types: tuple[Type, ...], checked: bool, kernel: bool
    ) -> tuple[mir.FuncOp, InstanceKey]:
        """Compile it again until a try has nothing more to teach."""
        place, symbols = place_of(function), self._symbols
        self._learned.clear()
        for ty in types:
            observe_constants(ty, self.guards)
        for _ in range(MAX_RESTARTS):
            self._symbols, self._helpers, self._active = copy.deepcopy(symbols), {}, []
            self._setting = self._setting._replace(tables=self._new_tables())
            use = InstanceKey(self._definition(function), NONE, types, checked)
            try:
                with _compiling():
                    return self._compile(use, kernel), use
            except Retry as restart:
                self._learn(restart)
            except RecursionError:
                error = CompileError(
                    "this kernel is nested too deeply", "split its longest expression"
                )
                raise error.at(place) from None
        raise _unsettled().at(place)

    def _learn(self, restart: Retry) -> None:
        if any(each is True for each in restart.facts.values()):
            # A result's type may have been learned before its fields were cells.
            for key in [key for key in self._learned if isinstance(key, InstanceKey)]:
                del self._learned[key]
        self._learned.update(restart.facts)

    def add_code(
        self, location: LocationAttr, checked: bool, write: Callable[[Emitter], T]
    ) -> tuple[Block, T]:
        """Have ops written into a block of their own. What they call joins `definitions`."""
        for _ in range(MAX_RESTARTS):
            e, known = Emitter(location, self._setting, checked), dict(self._helpers)
            try:
                with _compiling():
                    return e.block, write(e)
            except Retry as restart:
                e.block.drop_all_references()
                self._helpers, self._active = known, []
                self._learn(restart)
        raise _unsettled()

    def definitions(self) -> list[mir.FuncOp | mir.TableOp]:
        helpers = (each.op for each in self._helpers.values() if each.op)
        return [*helpers, *self._setting.tables.ops.values()]

    def add_routine(self, symbol: str, function: FunctionType, has_result: bool) -> None:
        """Add an unchecked function of `int`s that stays a function, for an extension to call."""
        definition = self._definition(function)
        e = Emitter(definition.location(definition.node), self._setting, checked=False)
        count = len(definition.signature.parameters)
        args = [Dynamic(e.block.insert_arg(mir.INDEX, at), INT) for at in range(count)]
        with _compiling():
            result = self._call_helper(e, definition, NONE, args, {})
        results = [e.materialise(e.cast(result, INT)).ssa] if has_result else []
        e.emit(mir.ReturnOp, results)
        op = mir.FuncOp.define(symbol, [e.block], [each.type for each in results], e.location)
        op.attributes[mir.NO_INLINE] = UNIT
        self._add_root(op)

    def _add_root(self, op: mir.FuncOp) -> None:
        self._roots.append(op)
        self._made += self.definitions()

    def module(self) -> ModuleOp:
        """The kernels, then the helpers and tables that they reach."""
        # A loop that was compiled again may have left some that nothing uses.
        unused = {each.sym_name.data: each for each in self._made}
        reached: list[Operation] = [*self._roots]
        for each in reached:
            if unused and isinstance(each, mir.FuncOp):
                users = (
                    op for op in each.operations() if isinstance(op, mir.CallOp | mir.GetTableOp)
                )
                reached += filter(None, (unused.pop(op.symbol, None) for op in users))
        module = ModuleOp(reached)
        module.location = reached[0].location
        return module

    def _definition(self, code: Hashable) -> Definition:
        if isinstance(code, Definition):
            return code
        if code not in self._definitions:
            if isinstance(code, FunctionCode):
                self._definitions[code] = self._read(code.function, code.captures)
            else:
                assert isinstance(code, FunctionType)
                if hasattr(code, "_on_host_only"):
                    raise CompileError(f"{code.__name__}() runs on the host, not in a kernel")
                self.guards.declaration(code)
                self._definitions[code] = self._read(code)
        return self._definitions[code]

    def _read(self, function: FunctionType, captures: tuple[str, ...] | None = None) -> Definition:
        annotated = self._setting.hooks.within(function).reads_annotations
        return Definition.of(function, captures, annotated)

    def _call(
        self, emitter: Emitter, callee: Value, args: Sequence[Value], kwargs: Mapping[str, Value]
    ) -> Value:
        e, callee = emitter, emitter.unwrap_optional(callee)
        if isinstance(callee, Aggregate) and isinstance(kind := callee.kind, Partial):
            split = len(callee.items) - len(kind.keywords)
            function, *leading = callee.items[:split]
            named = dict(zip(kind.keywords, callee.items[split:], strict=True))
            return self._call(e, function, [*leading, *args], {**named, **kwargs})
        if isinstance(callee, Aggregate) and isinstance(callee.kind, Closure):
            return self._call_helper(e, self._definition(callee.kind.code), callee, args, kwargs)
        if method := find_method(user_class(callee), "__call__", self.guards):
            return self._call(e, Static(method), [callee, *args], kwargs)
        if not isinstance(callee, Static):
            raise type_error(callee, "{} cannot be called")
        if (struct := struct_kind(callee.value)) and struct.is_tuple and not is_ours(struct.cls):
            # A named tuple keeps its fields' defaults there.
            self.guards.attribute(self.guards.attribute(struct.cls, "__new__"), "__defaults__")
        return (
            e.hooks.call(e, callee.value, args, kwargs)
            or intrinsics.call(e, callee, args, kwargs)
            or self._call_helper(e, self._definition(callee.value), NONE, args, kwargs)
        )

    def _call_helper(
        self,
        e: Emitter,
        definition: Definition,
        closure: Value,
        args: Sequence[Value],
        kwargs: Mapping[str, Value],
    ) -> Value:
        name, patterns, closure, defaults = (
            definition.__name__,
            definition.patterns,
            e.captures_binder.bind(closure),
            {},
        )
        if isinstance(closure, Aggregate) and isinstance(closure.kind, Closure):
            defaults = dict(zip(closure.kind.defaults, closure.items, strict=False))
        for own, each in definition.signature.parameters.items():
            if own not in defaults and each.default is not each.empty:
                defaults[own] = e.lift(each.default)
        values = {
            name: e.decay(value)
            if isinstance(patterns.get(name), ArrayPattern) and table_type(value)
            else e.captures_binder.bind(value)
            for name, value in bind(name, definition.signature, args, kwargs, defaults).items()
        }
        given = {name: type_of(value) for name, value in values.items()}
        try:
            fitted = match_annotations(patterns, given, may_be_none=given)
        except Mismatch as mismatch:
            raise CompileError(
                f"in this call of {name}(), parameter {mismatch}",
                "convert the argument, or change the annotation",
            ) from None
        types = tuple(map(yielding, fitted.values(), given.values()))
        use = self._settle(InstanceKey(definition, type_of(closure), types, e.checked))
        passed = (
            e.coerce(converted(e, value, ty) if name in patterns else value, ty)
            for (name, value), ty in zip(values.items(), use.types, strict=True)
        )
        operands = [part for value in (closure, *passed) for part in flatten(value)]
        if use not in self._helpers:
            self._compile(use)
        helper = self._helpers[use]
        if helper.op is None:
            if "return" not in patterns:
                raise CompileError(
                    f"{name}() is recursive, so its result needs an annotation",
                    f"write it as def {name}(...) -> int, or with whichever type it gives",
                )
            helper.is_recursive = True
        outputs = [mir.encode(leaf) for leaf in leaves(helper.result or NONE)]
        call = e.emit(mir.CallOp, operands, outputs, callee=SymbolRefAttr(helper.symbol))
        if helper.result is None:
            e.emit(mir.UnreachableOp)
            raise Unreachable
        return e.captures_binder.unbind(assemble(helper.result, iter(call.results)))

    def _settle(self, use: InstanceKey) -> InstanceKey:
        """Recursion that changes a constant or a size is compiled once, not once for each."""
        definition = use.definition
        if "return" not in definition.patterns:
            return use
        general = _general(use)
        chosen = enumerate(zip(use.types, general.types, strict=True))
        use = use._replace(
            types=tuple(pair[(definition, at) in self._learned] for at, pair in chosen)
        )
        for outer in self._active:
            if outer.definition is definition and outer != use and _general(outer) == general:
                pairs = enumerate(zip(outer.types, use.types, strict=True))
                raise Retry({(definition, at): True for at, (old, new) in pairs if old != new})
        return use

    def _compile(self, use: InstanceKey, kernel: bool = False) -> mir.FuncOp:
        definition = use.definition
        if len(self._active) > MAX_CALL_DEPTH or len(self._helpers) > MAX_HELPERS:
            deep = len(self._active) > MAX_CALL_DEPTH
            raise CompileError(
                f"calls are nested more than {MAX_CALL_DEPTH} deep"
                if deep
                else f"a kernel has at most {MAX_HELPERS:,} specialisations of helpers",
                "for recursion at run time, annotate the function's result, and drop any tn.Const",
            )
        helper = FunctionInstance(self._symbols.fresh(definition.__name__), self._learned.get(use))
        if not kernel:
            self._helpers[use] = helper
        location = definition.location(definition.node)
        setting = self._setting
        if (extension := setting.hooks.within(definition.function)) is not setting.hooks:
            setting = setting._replace(hooks=extension)
        frame = FunctionState(
            definition, Emitter(location, setting, use.checked), len(self._active)
        )
        with frame.at(definition.node):
            _enter(frame, use)
        self._active.append(use)
        returns = Statements(frame).body()
        self._active.pop()
        result = _finish_returns(frame, returns, helper, kernel)
        if helper.is_recursive and result != helper.result:
            raise Retry({use: result})
        if unread := next(filter(None, frame.scope.unassigned.values()), None):
            raise unread
        outputs = [mir.encode(leaf) for leaf in leaves(result or NONE)]
        helper.result = result
        helper.op = mir.FuncOp.define(helper.symbol, frame.flow.finish(), outputs, location)
        return helper.op


def _unsettled() -> CompileError:
    return CompileError(
        f"this kernel's types have not settled after {MAX_RESTARTS} tries",
        "annotate its recursive functions, and the fields and nonlocals that it assigns",
    )


def _general(use: InstanceKey) -> InstanceKey:
    patterns = map(use.definition.patterns.get, use.definition.signature.parameters)
    pairs = zip(use.types, patterns, strict=True)
    return use._replace(
        types=tuple(of if isinstance(each, ConstPattern) else _any_like(of) for of, each in pairs)
    )


def _any_like(of: Type) -> Type:
    if isinstance(of, AggregateType) and not isinstance(of.kind, Closure | Partial | Cell):
        return AggregateType(tuple(map(_any_like, of.items)), of.kind)
    if isinstance(array := table_type(of) or of, ArrayType):
        return replace(array, shape=(None,) * array.rank)
    if isinstance(of, Static) and (choice := enum_kind_of(of.value)):
        return AggregateType((INT,), choice)
    return number_type(of) or of if isinstance(of, Static) else of


def _enter(frame: FunctionState, use: InstanceKey) -> None:
    """Give the function its parameters: a closure's values, then the arguments."""
    block, patterns = frame.e.block, use.definition.patterns

    def parameter(name: str, of: Type) -> Value:
        parts = [block.insert_arg(mir.encode(leaf), len(block.args)) for leaf in leaves(of)]
        for part in parts:
            set_name(part, name)
        return assemble(of, iter(parts))

    frame.scope.enter(parameter("closure", use.closure), use)
    for name, of in zip(use.definition.signature.parameters, use.types, strict=True):
        if isinstance(pattern := patterns.get(name), Scalar) and not pattern.weak and of != NONE:
            frame.scope.pins[name] = pattern
        frame.scope.assign(name, parameter(name, of))


def _finish_returns(
    frame: FunctionState, returns: Sequence[Return], helper: FunctionInstance, kernel: bool
) -> Type | None:
    """Find the result's type, and end each returning path with a value of that type."""
    e, pattern = frame.e, None if kernel else frame.definition.patterns.get("return")
    values: list[Value] = []
    assumed = [helper.result] if helper.result is not None else []
    result = helper.result
    for each in returns:
        frame.flow.resume(each.path)
        with frame.at(each.node):
            if kernel and each.value != NONE:
                raise CompileError(
                    "a kernel cannot return a value", "write it to an array argument"
                )
            values.append(annotated(e, pattern, each.value, "the result", yields=True))
            if each is returns[-1]:
                result = e.join([*assumed, *map(type_of, values)])
    for each, value in zip(returns, values, strict=True):
        frame.flow.resume(each.path)
        with frame.at(each.node):
            e.emit(mir.ReturnOp, flatten(e.coerce(value, result or NONE)))
    return result
