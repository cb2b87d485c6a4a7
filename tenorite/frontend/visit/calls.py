"""Walks calls. A few callees need their arguments' syntax, and not their values."""

import ast
import builtins
import functools
import math
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from types import CodeType, FunctionType
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from tenorite.capture.snapshots import Bindings
from tenorite.errors import CompileError, Location
from tenorite.frontend.core.arguments import call_checked
from tenorite.frontend.core.values import (
    NONE,
    Aggregate,
    Dynamic,
    Value,
    constant,
    rebound,
    type_of,
)
from tenorite.frontend.semantics import attributes, formatting
from tenorite.frontend.semantics.formatting import is_text
from tenorite.frontend.semantics.reductions import REDUCTIONS
from tenorite.frontend.syntax import host_effects
from tenorite.frontend.syntax.name_analysis import free_names
from tenorite.frontend.syntax.purity import Summary, observe_if_pure
from tenorite.lang import control
from tenorite.types.aggregates import Partial, Super
from tenorite.types.core import Static

if TYPE_CHECKING:
    from tenorite.frontend.visit.expressions import Expressions


class Calls:
    def __init__(self, expressions: "Expressions") -> None:
        self._expressions, self._state, self._e = (
            expressions,
            expressions.state,
            expressions.state.e,
        )

    def call(self, node: ast.Call) -> Value:
        e, expressions = self._e, self._expressions
        callee = expressions.evaluate(node.func)
        function = callee.value if isinstance(callee, Static) else None
        if form := self._FORMS.get(id(function)):
            return form(self, node)
        # Python's own functions use an iterator once. A helper might not.
        consumes = function is not None and not isinstance(function, FunctionType)
        if consumes and node.args and expressions.comprehensions.is_iterator(node.args[0]):
            build = next((each for key, each in REDUCTIONS.items() if key is function), None)
            if build and (function in (sum, next) or len(node.args) == 1):
                rest = expressions.spread(node.args[1:]), expressions.keywords(node)
                reduction = call_checked(ast.unparse(node.func), build, e, *rest)
                return expressions.comprehensions.reduce(node.args[0], reduction)
        takes_items = consumes and any(function is each for each in _TAKE_ITEMS)
        args, kwargs = expressions.spread(node.args, takes_items), expressions.keywords(node)
        return self.at(node, callee, args, kwargs)

    def at(
        self, node: ast.expr, callee: Value, args: Sequence[Value], kwargs: Mapping[str, Value]
    ) -> Value:
        try:
            return self._e.caller(self._e, callee, args, kwargs)
        except CompileError as inner:
            error, place = inner, self._state.definition.source.location(node)
            is_inside = inner.location is not None and _is_pythons(inner.location)
            name = ast.unparse(getattr(node, "func", node))
            if (is_inside or not inner.location) and (advice := _advice_on_effect(callee)):
                error = CompileError(f"{name}() cannot be called in a kernel", advice)
            elif is_inside and not _is_pythons(place):
                message = f"{name} is, or is wrapped by, library code that a kernel cannot hold"
                error = CompileError(message, f"write it out in plain Python ({inner.message})")
            # One from inside the callee has its place already, and gains this call.
            raise error.at(place) from error.__cause__

    def _print(self, node: ast.Call) -> Value:
        e, expressions = self._e, self._expressions
        # An instance is shown as it is once all the arguments have been evaluated.
        given: list[tuple[ast.expr, Value | formatting.Text]] = []
        for each in node.args:
            if is_text(each) or (isinstance(each, ast.Attribute) and each.attr == "name"):
                given.append((each, expressions.text(each)))
            else:
                given += ((each, value) for value in expressions.spread([each]))
        parts: list[formatting.Text] = []
        for each, part in given:
            with self._state.located(each):
                if isinstance(part, Value):
                    spec = e.hooks.print_format(part)
                    part = (
                        formatting.shown(e, part, "", spec) if spec else formatting.shown(e, part)
                    )
                parts.append(part)
        options = {"sep": " ", "end": "\n"}
        for name, value in expressions.keywords(node).items():
            if name in options and isinstance(own := constant(value, name), str | None):
                options[name] = options[name] if own is None else own
            elif name != "flush":
                raise CompileError(
                    f"print() cannot take this {name}=", "it takes strings for sep and end"
                )
        formatting.emit_print(
            e,
            formatting.joined(
                [formatting.joined(parts, options["sep"]), formatting.fixed(options["end"])]
            ),
        )
        return NONE

    def _comptime(self, node: ast.Call) -> Value:
        if len(node.args) != 1 or node.keywords or isinstance(node.args[0], ast.Starred):
            raise CompileError("comptime() takes one expression")
        scope, expression = self._state.scope, node.args[0]
        wrapped = ast.Expr(expression)  # so that a lambda's defaults count too
        inputs = {
            name: self._on_host(name, scope.read(ast.copy_location(ast.Name(name), node)), wrapped)
            if scope.is_local(name)
            else Static(scope.host(name))
            for name in free_names(wrapped)
        }
        results, guards = self._e.facts.comptime_results, self._e.guards
        if (key := (node, *map(type_of, inputs.values()))) not in results:
            file = self._state.definition.source.file
            code = compile(ast.Expression(expression), file, "eval", dont_inherit=True)
            evaluate = functools.partial(_evaluate, code, inputs)
            if observe_if_pure(code, _hosts(inputs, Bindings()), guards):
                results[key] = evaluate(Bindings())
                guards.private |= {id(array): array for array in _arrays_in(results[key])}
            else:
                results[key] = guards.computed(key, "this comptime() expression", evaluate)
        return self._e.lift(results[key])

    def _on_host(self, name: str, value: Value, expression: ast.AST) -> Value:
        """A run-time value will do if only its `dtype` and `ndim` are read."""
        nodes = list(ast.walk(expression))
        uses = [each for each in nodes if isinstance(each, ast.Name) and each.id == name]
        read = [
            each.attr for each in nodes if isinstance(each, ast.Attribute) and each.value in uses
        ]
        if isinstance(value, Dynamic) and len(read) == len(uses) and set(read) <= {"dtype", "ndim"}:
            found = {each: constant(attributes.get(self._e, value, each), each) for each in read}
            return Static(Summary(found.get("dtype"), found.get("ndim")))
        constant(value, f"in comptime(), '{name}'")  # it raises if this is no constant
        return value

    def _super(self, node: ast.Call) -> Value:
        scope, args = self._state.scope, self._expressions.spread(node.args)
        if not args and (first := next(iter(self._state.definition.signature.parameters), None)):
            args = [
                scope.read(ast.copy_location(ast.Name(name), node)) for name in ("__class__", first)
            ]
        if len(args) != 2 or not isinstance(cls := constant(args[0], "super()'s class"), type):
            raise CompileError("super() stands in a method, and takes no arguments")
        return Aggregate((args[1],), Super(cls))

    _FORMS: ClassVar[dict[int, Callable[["Calls", ast.Call], Value]]] = {
        id(print): _print,
        id(control.comptime): _comptime,
        id(super): _super,
    }


_TAKE_ITEMS = tuple, list, sorted, iter, math.dist, functools.reduce


def _advice_on_effect(callee: Value) -> str | None:
    match callee:
        case Static():
            return host_effects.advice_on(callee.value)
        case Aggregate((Static() as method, Static() as receiver), Partial()):
            return host_effects.advice_on(method.value) or host_effects.advice_on(
                method.value, receiver.value
            )
    return None


def _is_pythons(place: Location) -> bool:
    return place.file.startswith("<frozen ") or (
        os.path.dirname(os.__file__)
        in (folder := os.path.dirname(place.file), os.path.dirname(folder))
        and "-packages" not in folder
    )


def _hosts(inputs: Mapping[str, Value], bindings: Bindings) -> dict[str, object]:
    return {name: constant(rebound(value, bindings), name) for name, value in inputs.items()}


def _evaluate(code: CodeType, inputs: Mapping[str, Value], bindings: Bindings) -> object:
    try:
        return _frozen(eval(code, {"__builtins__": vars(builtins), **_hosts(inputs, bindings)}))
    except Exception as error:
        raise CompileError(f"comptime() raised {type(error).__name__}: {error}") from error


def _arrays_in(host: object) -> Iterator[NDArray[Any]]:
    if isinstance(host, np.ndarray):
        yield host
    elif isinstance(host, tuple):
        for item in host:
            yield from _arrays_in(item)


def _frozen(host: Any) -> object:
    """With tuples for lists, which could change."""
    return tuple(map(_frozen, host)) if type(host) in (list, tuple) else host
