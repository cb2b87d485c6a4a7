"""Compiles whole functions: one instance of each for each combination of argument types."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from types import FunctionType
from typing import NamedTuple, cast

from xdsl.dialects.builtin import SymbolRefAttr
from xdsl.ir import BlockArgument

from tenorite.capture.guards import is_tenorite
from tenorite.dialects import mir
from tenorite.errors import CompileError
from tenorite.frontend import intrinsics
from tenorite.frontend.core import inference
from tenorite.frontend.core.arguments import (
    annotated_type,
    apply_annotation,
    bind,
    convert_to_declared,
    with_tiles,
)
from tenorite.frontend.core.constant_arrays import table_type
from tenorite.frontend.core.emitter import Emitter, FrontendContext, Unreachable
from tenorite.frontend.core.special_methods import find_method, plain_class, user_class
from tenorite.frontend.core.values import (
    NONE,
    Aggregate,
    Value,
    assemble,
    flatten,
    ir_types,
    type_error,
    type_of,
)
from tenorite.frontend.library import derivatives as derivative_bodies
from tenorite.frontend.syntax.definition import Definition
from tenorite.frontend.visit.function_state import FunctionState
from tenorite.frontend.visit.statements import Return, Statements
from tenorite.ir.builder import copy_name, set_name
from tenorite.ir.nodes import add_arguments
from tenorite.lang import derivatives
from tenorite.types.aggregates import Cell, Closure, Partial, enum_kind_of, struct_kind
from tenorite.types.annotations import ArrayPattern, ConstPattern
from tenorite.types.core import INT, AggregateType, ArrayType, Scalar, Static, Type, number_type
from tenorite.types.host_values import FunctionCode
from tenorite.types.matching import Mismatch, match_annotations, relax_annotation


class InstanceKey(NamedTuple):
    """Everything that a function is specialised on."""

    definition: Definition
    closure: Type
    """The type of its closure, or `NONE` for a plain function."""
    types: tuple[Type, ...]
    checked: bool
    has_tiles: bool = False
    """Whether it runs once for each block of a tile kernel, and not once for each thread."""
    is_differentiated: bool = False
    """Whether its derivative may be taken. See `Emitter.is_differentiated`."""
    rule_depth: int = 0


@dataclass
class FunctionInstance:
    symbol: str
    result: Type | None
    """None if it never returns. While it is being compiled, this is what recursive calls assume."""
    revision: int
    """The revision of the facts that it was compiled with."""
    op: mir.FuncOp | None = None
    """None while it is being compiled."""
    cycle: set[InstanceKey] = field(default_factory=set)
    """The instances through which it calls itself, with its own key. Empty if it does not."""
    forwarded: list[int] | None = None
    """If a call need not be emitted, as it only returns some of its operands, their positions."""


class FunctionCompiler:
    """Resolves calls, and compiles the instances of functions that they need."""

    def __init__(self, context: FrontendContext, max_depth: int, max_instances: int) -> None:
        self._context, self._max_depth, self._max_instances = context, max_depth, max_instances
        self._definitions: dict[Hashable, Definition] = {}
        self.restart({})

    def restart(self, instances: Mapping[InstanceKey, FunctionInstance]) -> None:
        """Begin a walk, with these instances already compiled."""
        self.instances = dict(instances)
        self._stack: list[InstanceKey] = []

    def ops(self) -> list[mir.FuncOp]:
        return [instance.op for instance in self.instances.values() if instance.op]

    def definition(self, code: Hashable) -> Definition:
        """Return the parsed form of a function, or of a closure's code."""
        if isinstance(code, Definition):
            return code
        if code not in self._definitions:
            if isinstance(code, FunctionCode):
                function, captures = code.function, code.captures
            else:
                assert isinstance(code, FunctionType)
                if hasattr(code, "_on_host_only"):
                    raise CompileError(f"{code.__name__}() runs on the host, not in a kernel")
                self._context.guards.declaration(code)
                function, captures = code, None
            is_annotated = self._context.hooks.for_function(function).reads_annotations
            is_shared = is_tenorite(function) and not function.__closure__
            parse = _parse_library_function if is_shared else Definition.parse
            self._definitions[code] = parse(function, captures, is_annotated)
        return self._definitions[code]

    def call(
        self, e: Emitter, callee: Value, args: Sequence[Value], kwargs: Mapping[str, Value]
    ) -> Value:
        """Emit a call of any callable value."""
        callee = e.unwrap_optional(callee)
        if isinstance(callee, Aggregate) and isinstance(kind := callee.kind, Partial):
            split = len(callee.items) - len(kind.keywords)
            function, *leading = callee.items[:split]
            keywords = dict(zip(kind.keywords, callee.items[split:], strict=True))
            return self.call(e, function, [*leading, *args], {**keywords, **kwargs})
        if isinstance(callee, Aggregate) and isinstance(callee.kind, Closure):
            return self.call_helper(e, self.definition(callee.kind.code), callee, args, kwargs)
        if isinstance(callee, Static) and (result := e.hooks.call(e, callee.value, args, kwargs)):
            return result
        if e.tiles and isinstance(callee, Static):
            if result := e.tiles.call(e, callee.value, args, kwargs):
                return result
        if method := find_method(user_class(callee) or plain_class(callee), "__call__", e.guards):
            return self.call(e, Static(method), [callee, *args], kwargs)
        if not isinstance(callee, Static):
            raise type_error(callee, "{} cannot be called")
        if (
            (struct := struct_kind(callee.value))
            and struct.is_tuple
            and not is_tenorite(struct.cls)
        ):
            # A named tuple keeps the defaults of its fields there.
            e.guards.attribute(e.guards.attribute(struct.cls, "__new__"), "__defaults__")
        return intrinsics.call(e, callee, args, kwargs) or self.call_helper(
            e, self.definition(callee.value), NONE, args, kwargs
        )

    def call_helper(
        self,
        e: Emitter,
        definition: Definition,
        closure: Value,
        args: Sequence[Value],
        kwargs: Mapping[str, Value],
    ) -> Value:
        """Emit a call of a function that is compiled from its Python source."""
        patterns, closure = definition.patterns, e.capture_binder.bind(closure)
        values = _bind_arguments(e, definition, closure, args, kwargs)
        actual = {name: type_of(value) for name, value in values.items()}
        try:
            seen = {name: annotated_type(e, ty) for name, ty in actual.items()}
            matched = match_annotations(patterns, seen, may_be_none=actual)
        except Mismatch as mismatch:
            raise CompileError(
                f"in this call of {definition.__name__}(), parameter {mismatch}",
                "convert the argument, or change the annotation",
            ) from None
        types = tuple(
            relax_annotation(with_tiles(e, matched[name], ty), ty) for name, ty in actual.items()
        )
        modes = e.checked, e.tiles is not None, e.is_differentiated, e.rule_depth
        key = self._generalise(InstanceKey(definition, type_of(closure), types, *modes))
        operands = flatten(closure)
        for (name, value), ty in zip(values.items(), key.types, strict=True):
            operands += flatten(
                e.coerce(convert_to_declared(e, value, ty) if name in patterns else value, ty)
            )
        instance = self._instance(key)
        if instance.result is not None and instance.forwarded is not None:
            results = (operands[index] for index in instance.forwarded)
            return e.capture_binder.unbind(assemble(instance.result, results))
        outputs = ir_types(instance.result or NONE)
        call = e.emit(mir.CallOp, operands, outputs, callee=_reference_to(instance.symbol))
        if instance.result is None:
            e.emit(mir.UnreachableOp)
            raise Unreachable
        return e.capture_binder.unbind(assemble(instance.result, iter(call.results)))

    def _instance(self, key: InstanceKey) -> FunctionInstance:
        """Return the instance for a call, and compile it if need be."""
        facts, instance = self._context.facts, self.instances.get(key)
        if instance is None:
            return self.compile(key)
        if instance.op is None:
            if _is_derivative_wrapper(key.definition):
                raise CompileError(
                    "a helper cannot call itself through tn.grad or tn.custom_gradient",
                    "move the recursion into a plain helper, or write it as a loop",
                )
            if "return" not in key.definition.patterns:
                name = key.definition.__name__
                raise CompileError(
                    f"{name}() is recursive, so its result needs an annotation",
                    f"write it as def {name}(...) -> int, or with whichever type it gives",
                )
            instance.cycle.update(self._stack[self._stack.index(key) :])
        elif facts.is_stale and instance.revision != facts.revision:
            return self.compile(key)  # it may read a field or a cell whose type has changed
        return instance

    def _generalise(self, key: InstanceKey) -> InstanceKey:
        """Forget the constants and sizes that recursion changes, so that it needs one instance."""
        definition, facts = key.definition, self._context.facts
        if "return" not in definition.patterns or _is_derivative_wrapper(definition):
            return key
        outers = [outer for outer in self._stack if outer.definition is definition]
        if not (outers or facts.general_parameters):
            return key
        general = _most_general(key)
        for outer in outers:
            if _most_general(outer) == general:
                for index, ty in enumerate(key.types):
                    parameter = definition, index
                    if ty != outer.types[index] and parameter not in facts.general_parameters:
                        facts.general_parameters.add(parameter)
                        facts.is_stale = True
        types = (
            general.types[index] if (definition, index) in facts.general_parameters else ty
            for index, ty in enumerate(key.types)
        )
        return key._replace(types=tuple(types))

    def compile(self, key: InstanceKey, is_kernel: bool = False) -> FunctionInstance:
        """Compile an instance. A recursive one is compiled until its result's type is stable."""
        is_too_deep = len(self._stack) > self._max_depth
        if is_too_deep or len(self.instances) > self._max_instances:
            raise CompileError(
                f"calls are nested more than {self._max_depth} deep"
                if is_too_deep
                else f"a kernel has at most {self._max_instances:,} specialisations of helpers",
                "for recursion at run time, annotate the function's result, and drop any tn.Const",
            )
        definition, context, facts = key.definition, self._context, self._context.facts
        symbol = context.tables.symbols.fresh(definition.__name__)
        location = definition.location(definition.node)
        for _ in range(inference.MAX_WALKS):
            instance = FunctionInstance(symbol, facts.result_types.get(key), facts.revision)
            if not is_kernel:
                self.instances[key] = instance
            e = Emitter(location, context, self.call, key.checked)
            e.hooks = e.hooks.for_function(definition.function)
            e.tiles = context.tiles if key.has_tiles else None
            e.is_differentiated, e.rule_depth = key.is_differentiated, key.rule_depth
            state = FunctionState(definition, e, len(self._stack))
            with state.located(definition.node):
                _emit_parameters(state, key)
            self._stack.append(key)
            returns = Statements(state).visit_function()
            self._stack.pop()
            result = _emit_returns(state, returns, instance.result, is_kernel)
            if not instance.cycle or result == instance.result:
                break
            facts.result_types[key], facts.is_stale = result, True
            for member in instance.cycle:
                self.instances.pop(member, None)
        else:
            raise inference.no_fixpoint()
        for error in filter(None, state.scope.unassigned_reads.values()):
            raise error
        instance.result = result
        e.drop_unused_regions()
        outputs = ir_types(result or NONE)
        instance.op = mir.FuncOp.define(symbol, state.cfg.finish(), outputs, location)
        # A debugger, a derivative and the rules for tiles can each tell a call from its result.
        if is_tenorite(definition.function) and not (e.debug or e.tiles or e.is_differentiated):
            instance.forwarded = _forwarded_parameters(instance.op)
        return instance


_reference_to = lru_cache(maxsize=1024)(SymbolRefAttr)
_parse_library_function = lru_cache(maxsize=1024)(Definition.parse)
"""Tenorite's own functions never change, so all compiles share one parse of each."""


def _forwarded_parameters(function: mir.FuncOp) -> list[int] | None:
    """Return the positions of the parameters that a function returns, if it does nothing else."""
    if not isinstance(first := function.entry.first_op, mir.ReturnOp):
        return None
    return [cast(BlockArgument, value).index for value in first.operands]


def _is_derivative_wrapper(definition: Definition) -> bool:
    """Return whether a function only passes a call on to the helper that is differentiated."""
    scope = definition.function.__globals__
    return scope is vars(derivatives) or scope is vars(derivative_bodies)


def _bind_arguments(
    e: Emitter,
    definition: Definition,
    closure: Value,
    args: Sequence[Value],
    kwargs: Mapping[str, Value],
) -> dict[str, Value]:
    """Return the value of each parameter, with the captures of any closures in it bound."""
    defaults = {}
    if isinstance(closure, Aggregate) and isinstance(closure.kind, Closure):
        defaults = dict(zip(closure.kind.defaults, closure.items, strict=False))
    for name, parameter in definition.signature.parameters.items():
        if name not in defaults and parameter.default is not parameter.empty:
            defaults[name] = e.lift(parameter.default)
    values = bind(definition.__name__, definition.signature, args, kwargs, defaults)
    return {
        name: e.decay(value)
        if isinstance(definition.patterns.get(name), ArrayPattern) and table_type(value)
        else e.capture_binder.bind(value)
        for name, value in values.items()
    }


def _most_general(key: InstanceKey) -> InstanceKey:
    """Return the key with no constants or array sizes, except in `tn.Const` parameters."""
    patterns = map(key.definition.patterns.get, key.definition.signature.parameters)
    types = (
        ty if isinstance(pattern, ConstPattern) else _without_constants(ty)
        for ty, pattern in zip(key.types, patterns, strict=True)
    )
    return key._replace(types=tuple(types))


def _without_constants(ty: Type) -> Type:
    if isinstance(ty, AggregateType) and not isinstance(ty.kind, Closure | Partial | Cell):
        return AggregateType(tuple(map(_without_constants, ty.items)), ty.kind)
    if isinstance(array := table_type(ty) or ty, ArrayType):
        return replace(array, shape=(None,) * array.rank)
    if not isinstance(ty, Static):
        return ty
    kind = enum_kind_of(ty.value)
    return AggregateType((INT,), kind) if kind else number_type(ty) or ty


def _emit_parameters(state: FunctionState, key: InstanceKey) -> None:
    """Add the entry block's arguments: the closure's values, then the function's parameters."""
    block, patterns = state.e.block, key.definition.patterns

    def add_parameter(name: str, ty: Type) -> Value:
        args = add_arguments(block, ir_types(ty))
        for arg in args[:1]:
            set_name(arg, name)
        for arg in args[1:]:
            copy_name(args[0], arg)
        return assemble(ty, iter(args))

    state.scope.enter(add_parameter("closure", key.closure), key)
    for name, ty in zip(key.definition.signature.parameters, key.types, strict=True):
        if isinstance(pattern := patterns.get(name), Scalar) and not pattern.weak and ty != NONE:
            state.scope.annotations[name] = pattern
        state.scope.assign(name, add_parameter(name, ty))


def _emit_returns(
    state: FunctionState, returns: Sequence[Return], assumed: Type | None, is_kernel: bool
) -> Type | None:
    """End each returning path with a value of the result's type, and return that type."""
    e, pattern = state.e, None if is_kernel else state.definition.patterns.get("return")
    values: list[Value] = []
    result = assumed
    for site in returns:
        state.cfg.resume(site.path)
        with state.located(site.node):
            if is_kernel and site.value != NONE:
                raise CompileError(
                    "a kernel cannot return a value", "write it to an array argument"
                )
            values.append(apply_annotation(e, pattern, site.value, "the result", yields=True))
            if site is returns[-1]:
                result = e.join([*filter(None, [assumed]), *map(type_of, values)])
    for site, value in zip(returns, values, strict=True):
        state.cfg.resume(site.path)
        with state.located(site.node):
            e.emit(mir.ReturnOp, flatten(e.coerce(value, result or NONE)))
    return result
