"""Turns a launch or a call of an operator into a node of the graph that is being traced.

Dynamo traces this file, and so guards what it reads of the arguments. The other tracers run it.
Whatever Dynamo cannot or need not trace goes through `on_host`.
"""

from collections.abc import Mapping, Sequence
from functools import partial
from types import FunctionType, MethodType
from typing import Any, NamedTuple

import numpy as np
import torch

from tenorite.jit.tracing import library, planning, sites, torch_private, trees
from tenorite.jit.tracing.callees import Setup
from tenorite.jit.tracing.planning import Plan
from tenorite.jit.tracing.probe import is_array_class
from tenorite.jit.tracing.torch_private import is_compiling, on_host

_NUMBERS = int, float, bool, torch.SymInt, torch.SymFloat, torch.SymBool


def record(
    kernel: Any, method: str, setup: Setup, args: Sequence[Any], kwargs: Mapping[str, Any]
) -> None:
    """Record the launch `getattr(kernel, method)(*setup[0], **setup[1])(*args, **kwargs)`."""
    _record(on_host(planning.kernel_callee, kernel, method), setup, args, kwargs)


def record_operator(name: str, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    if on_host(planning.autocasts, name):
        args, kwargs = _autocast(*args, **kwargs)
    results = _record(on_host(planning.operator_callee, name), ((), {}), args, kwargs)
    if on_host(planning.has_saved_results, name):
        return results[0]
    return results if kwargs.get("out") is None else kwargs["out"]


def _autocast(a: Any, b: Any, *rest: Any, **kwargs: Any) -> tuple[Sequence[Any], Mapping[str, Any]]:
    """Convert two tensors as the operator would, as autocast is off when a compiled graph runs."""
    if isinstance(a, torch.Tensor) and isinstance(b, torch.Tensor) and a.dtype != b.dtype:
        if a.device.type != "meta" and torch.is_autocast_enabled(a.device.type):
            dtype = torch.get_autocast_dtype(a.device.type)
            a, b = [x if x.element_size() in (1, 8) else x.to(dtype) for x in (a, b)]
    return (a, b, *rest), kwargs


def _record(callee: Any, setup: Setup, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    if not is_compiling():
        with torch_private.with_original_builtins(), torch_private.allowing_real_tensors():
            return _add_call(callee, setup, args, kwargs)
    results = _add_call(callee, setup, args, kwargs)
    if torch.is_grad_enabled():
        on_host(torch_private.refresh_requires_grad)
    return results


def _add_call(callee: Any, setup: Setup, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    plan, name = on_host(Plan, callee, is_compiling()), None
    constants = on_host(planning.constant_parameters, callee)
    while name is None:
        walk = _Walk(plan)
        name = on_host(Plan.find_site, plan, walk.call(setup, args, kwargs, constants))
    state = getattr(sites, name)[: on_host(Plan.state_length, plan)]
    return _add_node(plan, [*walk.tensors, *state], walk.symbols)


def _add_node(plan: Plan, tensors: list[Any], symbols: list[Any]) -> Any:
    key, read, written, placed, result_count, is_tuple = on_host(Plan.wire, plan, tensors)
    sources, targets = [tensors[n] for n in read], [tensors[n] for n in written]
    for n in placed:
        offset = on_host(planning.fixed_offset, tensors[n])  # Dynamo traces only a symbolic one
        offset = tensors[n].storage_offset() if offset is None else offset
        symbols = [*symbols, offset, *tensors[n].stride()]
    if result_count or placed:
        outputs = library.call(key, sources + targets, symbols)
        for n, target in enumerate(targets):
            target.copy_(outputs[result_count + n])
        return tuple(outputs[:result_count]) if is_tuple or not result_count else outputs[0]
    if targets:
        return library.launch(key, sources, targets, symbols)
    return library.observe(key, sources, symbols)


class _Scope(NamedTuple):
    """Where a value is among the arguments, which decides how a launch passes it."""

    takes_objects: bool
    """Whether a plain object here is passed by its attributes, and is not a constant."""
    is_in_object: bool
    functions: tuple[int, ...]
    """The identities of the closures that hold it."""
    depth: int


class _Walk:
    """Makes the tree of a call's arguments, and collects the tensors and symbols for its holes."""

    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self.tensors: list[Any] = []
        self.symbols: list[Any] = []

    def call(
        self,
        setup: Setup,
        args: Sequence[Any],
        kwargs: Mapping[str, Any],
        constants: Sequence[int | str],
    ) -> Any:
        fixed = _Scope(False, False, (), 0)
        scopes = {
            key: _Scope(key not in constants, False, (), 0) for key in (*range(len(args)), *kwargs)
        }
        sizes = self.node(tuple(setup[0]), fixed)
        settings = [self.node(value, fixed) for value in setup[1].values()]
        positional = [self.node(value, scopes[n]) for n, value in enumerate(args)]
        named = [self.node(value, scopes[name]) for name, value in kwargs.items()]
        parts = [
            _container(tuple, (), [sizes, _container(dict, setup[1], settings)]),
            _container(tuple, (), positional),
            _container(dict, kwargs, named),
        ]
        return _container(tuple, (), parts)

    def node(self, value: Any, scope: _Scope) -> Any:
        if isinstance(value, torch.Tensor):
            return self._tensor(value, "tensor")
        if is_compiling() and isinstance(value, np.ndarray):
            return self._tensor(torch.as_tensor(value), "ndarray" if value.ndim else "scalar")
        if not is_compiling():
            value = torch_private.original_of(value)
        cls = type(value)
        if cls in _NUMBERS:
            return self._number(value)
        if value is None or isinstance(value, (str, type, torch.dtype)):
            return on_host(trees.Constant, value)
        on_host(planning.check_depth, scope.depth)
        if cls is tuple or cls is list or cls is torch.Size:
            inner = _Scope(
                scope.takes_objects, scope.is_in_object, scope.functions, scope.depth + 1
            )
            return _container(
                list if cls is list else tuple, (), [self.node(x, inner) for x in value]
            )
        captured = _Scope(scope.is_in_object, scope.is_in_object, scope.functions, scope.depth + 1)
        if cls is FunctionType:
            return self._function(value, captured)
        if cls is MethodType:
            return self._items(cls, (), [value.__func__, value.__self__], captured)
        if cls is partial:
            items = [value.func, *value.args, *value.keywords.values()]
            return self._items(cls, value.keywords, items, captured)
        return self._object(value, scope, captured)

    def _items(self, cls: type, names: Any, values: Sequence[Any], scope: _Scope) -> Any:
        return _container(cls, names, [self.node(value, scope) for value in values])

    def _tensor(self, tensor: Any, form: str, number: Any = None) -> Any:
        self.tensors.append(tensor)
        return on_host(Plan.tensor, self.plan, tensor, form, number)

    def _number(self, number: Any) -> Any:
        kind = on_host(Plan.number_kind, self.plan, number)
        if kind == "int":
            self.symbols.append(number)
            return on_host(Plan.symbol, self.plan, number)
        if kind == "float":  # as a float, torch would compile the graph again for each value
            carrier = torch.ones((), dtype=torch.float64, device="cpu") * number
            return self._tensor(carrier, "float", number)
        return on_host(Plan.number, self.plan, number)

    def _function(self, function: Any, scope: _Scope) -> Any:
        if is_compiling():
            opened = torch_private.open_traced_function(function)
        else:
            opened = planning.open_function(function)
        if opened is None or opened[2] in scope.functions:  # a recursive closure captures itself
            return on_host(trees.Constant, function)
        functions = (*scope.functions, opened[2])
        inner = _Scope(scope.takes_objects, scope.is_in_object, functions, scope.depth)
        return on_host(trees.closure, opened[0], [self.node(item, inner) for item in opened[1]])

    def _object(self, value: Any, scope: _Scope, captured: _Scope) -> Any:
        cls = type(value)
        names = on_host(Plan.attributes, self.plan, cls, scope.takes_objects)
        if names is None:
            if is_compiling() and on_host(is_array_class, cls):
                on_host(planning.refuse, f"a {cls.__name__} is not a torch tensor")
            return on_host(trees.Constant, value)
        if isinstance(value, tuple):
            return self._items(cls, (), [*value], captured)
        found = [name for name in names[0] if hasattr(value, name)]
        found += [name for name in names[1] if name in value.__dict__]
        if not hasattr(cls, "__dataclass_fields__"):
            captured = _Scope(True, True, scope.functions, captured.depth)
        return self._items(cls, found, [getattr(value, name) for name in found], captured)


def _container(cls: type, names: Any, items: Sequence[Any]) -> Any:
    return on_host(trees.Container, cls, tuple(names), tuple(items))
