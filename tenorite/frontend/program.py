"""Builds a mir module: kernels, and a copy of each helper for each way that it is called."""

import sys
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from types import FunctionType
from typing import NamedTuple

from xdsl.dialects.builtin import ModuleOp, SymbolRefAttr

from tenorite.dialects import mir
from tenorite.dialects.builder import UNIT, set_name
from tenorite.dialects.symbols import SymbolNames
from tenorite.errors import CompileError, Location
from tenorite.frontend import intrinsics
from tenorite.frontend.arguments import annotated, bind, yielding
from tenorite.frontend.definition import Definition
from tenorite.frontend.emitter import DeadEnd, Emitter, Setting
from tenorite.frontend.expressions import Expressions
from tenorite.frontend.extension import Extension
from tenorite.frontend.flow import Flow
from tenorite.frontend.observations import Observations
from tenorite.frontend.rules import Rules
from tenorite.frontend.statements import Return, Statements
from tenorite.frontend.values import NONE, Runtime, Value, assemble, flatten, type_of, unsuited
from tenorite.lang.annotations import Mismatch, conform_all
from tenorite.lang.options import Options
from tenorite.lang.types import INT, Scalar, Specialisation, Static, Type, leaves

MAX_CALL_DEPTH = 300
_FRAMES = 10_000
"""The walk recurses on the source's nesting, which soon passes Python's usual limit."""


class _Compiled(NamedTuple):
    op: mir.FuncOp
    result: Type | None
    """None if it never returns."""


_Use = tuple[FunctionType, tuple[Type, ...], bool]
"""A function, its argument types, and whether it is checked."""

_deep = threading.RLock()


@contextmanager
def _deep_recursion() -> Iterator[None]:
    with _deep:
        limit = sys.getrecursionlimit()
        sys.setrecursionlimit(limit + _FRAMES)
        try:
            yield
        finally:
            sys.setrecursionlimit(limit)


class Program:
    def __init__(
        self,
        rules: Rules | None = None,
        extension: Extension | None = None,
        always_check: bool = False,
    ) -> None:
        self.observed = Observations()
        self._setting = Setting(
            rules or Rules(), self._call, extension or Extension(), always_check
        )
        self._symbols = SymbolNames()
        self._definitions: dict[FunctionType, Definition] = {}
        self._helpers: dict[_Use, _Compiled] = {}
        self._roots: list[mir.FuncOp] = []
        self._active: list[_Use] = []

    def add_kernel(self, function: FunctionType, given: Specialisation, options: Options) -> None:
        code = function.__code__
        try:
            with _deep_recursion():
                compiled = self._compile(
                    self._definition(function), given.types, options.checks, True
                )
        except RecursionError:
            error = CompileError("this kernel is nested too deeply", "split its longest expression")
            raise error.at(Location(code.co_filename, code.co_firstlineno)) from None
        compiled.op.make_kernel(options, given.facts)
        self._roots.append(compiled.op)

    def add_routine(self, symbol: str, function: FunctionType, has_result: bool) -> None:
        """Add an unchecked function of `int`s that stays a function, for an extension to call."""
        definition = self._definition(function)
        e = Emitter(definition.location(definition.node), self._setting, checked=False)
        count = len(definition.signature.parameters)
        args = [Runtime(e.block.insert_arg(mir.INDEX, at), INT) for at in range(count)]
        with _deep_recursion():
            result = self._call_helper(e, function, args, {})
        results = [e.leaf(e.convert(result, INT)).ssa] if has_result else []
        e.emit(mir.ReturnOp, results)
        op = mir.FuncOp.define(symbol, [e.block], [each.type for each in results], e.location)
        op.attributes[mir.NO_INLINE] = UNIT
        self._roots.append(op)

    def module(self) -> ModuleOp:
        """The kernels, then the helpers that they reach."""
        # A loop that was compiled again may have left helpers that nothing calls.
        helpers = {each.op.symbol: each.op for each in self._helpers.values()}
        reached = list(self._roots)
        for function in reached:
            if helpers:
                calls = (op for op in function.operations() if isinstance(op, mir.CallOp))
                reached += filter(None, (helpers.pop(call.symbol, None) for call in calls))
        module = ModuleOp(reached)
        module.location = reached[0].location
        return module

    def _definition(self, function: FunctionType) -> Definition:
        if function not in self._definitions:
            for name in ("__code__", "__defaults__", "__kwdefaults__"):
                self.observed.attribute(function, name)
            self._definitions[function] = Definition(function)
        return self._definitions[function]

    def _call(
        self, emitter: Emitter, callee: Value, args: Sequence[Value], kwargs: Mapping[str, Value]
    ) -> Value:
        if not isinstance(callee, Static):
            raise unsuited(callee, "{} cannot be called")
        return (
            emitter.extension.call(emitter, callee.value, args)
            or intrinsics.call(emitter, callee, args, kwargs)
            or self._call_helper(emitter, callee.value, args, kwargs)
        )

    def _call_helper(
        self, e: Emitter, function: FunctionType, args: Sequence[Value], kwargs: Mapping[str, Value]
    ) -> Value:
        definition = self._definition(function)
        values = bind(function.__name__, definition.signature, args, kwargs)
        given = {name: type_of(value) for name, value in values.items()}
        try:
            fitted = conform_all(definition.patterns, given)
        except Mismatch as mismatch:
            raise CompileError(f"in this call of {function.__name__}(), {mismatch}") from None
        types = tuple(map(yielding, fitted.values(), given.values()))
        operands = [
            part for each in map(e.coerce, values.values(), types) for part in flatten(each)
        ]
        if (key := (function, types, e.checked)) not in self._helpers:
            self._helpers[key] = self._compile(definition, types, e.checked)
        op, result = self._helpers[key]
        outputs = op.function_type.outputs.data
        call = e.emit(mir.CallOp, operands, outputs, callee=SymbolRefAttr(op.sym_name))
        if result is None:
            e.emit(mir.UnreachableOp)
            raise DeadEnd
        return assemble(result, iter(call.results))

    def _compile(
        self, definition: Definition, types: tuple[Type, ...], checked: bool, kernel: bool = False
    ) -> _Compiled:
        function, location = definition.function, definition.location(definition.node)
        # Given another function as an argument, it is not calling itself.
        use = (
            function,
            tuple(each for each in types if isinstance(each, Static) and callable(each.value)),
            checked,
        )
        if use in self._active:
            raise CompileError(f"{function.__name__}() is recursive", "rewrite it as a loop")
        if len(self._active) > MAX_CALL_DEPTH:
            raise CompileError(f"calls are nested more than {MAX_CALL_DEPTH} deep")
        symbol = self._symbols.fresh(function.__name__)
        e = Emitter(location, self._setting, checked)
        flow = Flow(e, definition.names)
        expressions = Expressions(definition, e, flow, self.observed)
        statements = Statements(definition, e, flow, expressions)

        for name, of in zip(definition.signature.parameters, types, strict=True):
            parts = [e.block.insert_arg(mir.encode(leaf), len(e.block.args)) for leaf in leaves(of)]
            for part in parts:
                set_name(part, name)
            if isinstance(pattern := definition.patterns.get(name), Scalar) and not pattern.weak:
                expressions.pins[name] = pattern
            try:
                flow.assign(name, assemble(of, iter(parts)))
            except CompileError as error:
                raise definition.blame(error, definition.node) from None
        self._active.append(use)
        statements.block(definition.node.body)
        self._active.pop()
        if unread := next(filter(None, expressions.unassigned.values()), None):
            raise unread

        returns = statements.returns + [
            Return(path, NONE, definition.node) for path in flow.leave()
        ]
        result = _finish_returns(definition, e, flow, returns, kernel)
        outputs = [mir.encode(leaf) for leaf in leaves(result or NONE)]
        return _Compiled(mir.FuncOp.define(symbol, flow.finish(), outputs, location), result)


def _finish_returns(
    definition: Definition, e: Emitter, flow: Flow, returns: Sequence[Return], kernel: bool
) -> Type | None:
    """Find the result's type, and end each returning path with a value of that type."""
    values: list[Value] = []
    result = None
    try:
        for each in returns:
            flow.resume(each.path)
            e.location = definition.location(each.node)
            if kernel and each.value != NONE:
                raise CompileError(
                    "a kernel cannot return a value", "write it to an array argument"
                )
            pattern = None if kernel else definition.patterns.get("return")
            values.append(annotated(e, pattern, each.value, "the result", yields=True))
            if (values[0] == NONE) != (values[-1] == NONE):
                name = definition.function.__name__
                raise CompileError(f"{name}() returns a value on some paths, and None on others")
        result = e.rules.join([type_of(value) for value in values]) if values else None
        for each, value in zip(returns, values, strict=True):
            flow.resume(each.path)
            e.location = definition.location(each.node)
            e.emit(mir.ReturnOp, list(flatten(e.coerce(value, result or NONE))))
    except CompileError as error:
        raise definition.blame(error, each.node) from None
    return result
