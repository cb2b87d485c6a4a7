"""Caches the results of analyses until the IR changes.

xDSL has no hook that reports an edit, so each request compares the IR with a fingerprint: a flat
list of every object in it. The cache is an attribute of the op that it describes, so the two are
collected together. A weak dictionary would not do, as each result refers to its key.
"""

from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, field
from functools import wraps
from operator import is_
from typing import Any, Concatenate, ParamSpec, TypeVar

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation

from tenorite.errors import CompileError
from tenorite.ir.function_ops import Call, Function
from tenorite.ir.nodes import operands_of, successors_of

Subject = TypeVar("Subject", bound=Operation)
Options = ParamSpec("Options")
Result = TypeVar("Result")

_ATTRIBUTE = "_tenorite_analyses"


@dataclass
class _Cache:
    fingerprint: list[object]
    results: dict[Hashable, Any] = field(default_factory=dict)


def cached(
    analysis: Callable[Concatenate[Subject, Options], Result],
) -> Callable[Concatenate[Subject, Options], Result]:
    """Make `analysis(function, ...)` run once for each state of a function and those it calls.

    Its first argument may also be a module. Any other arguments must be hashable.
    """

    @wraps(analysis)
    def lookup(subject: Subject, /, *args: Options.args, **kwargs: Options.kwargs) -> Result:
        if not isinstance(subject, Function | ModuleOp):
            raise CompileError(
                f"an analysis takes a function, not {describe(subject)}",
                "get one from kernels(module), functions(module) or function_of(op)",
            )
        cache: _Cache | None = getattr(subject, _ATTRIBUTE, None)
        now = _fingerprint(subject)
        if not (cache and _is_same(cache.fingerprint, now)):
            setattr(subject, _ATTRIBUTE, cache := _Cache(now))
        if (key := (analysis, args, frozenset(kwargs.items()))) not in cache.results:
            cache.results[key] = analysis(subject, *args, **kwargs)
        result: Result = cache.results[key]
        return result

    return lookup


def describe(thing: object) -> str:
    return thing.name if isinstance(thing, Operation) else f"a {type(thing).__name__}"


def _is_same(old: list[object], new: list[object]) -> bool:
    # Attributes are compared by identity too, which is fast and tells 0.0 from -0.0.
    return len(old) == len(new) and all(map(is_, old, new))


def _fingerprint(subject: Operation) -> list[object]:
    items: list[object] = []
    pending = callees_first(subject) if isinstance(subject, Function) else [subject]
    worklist: list[Operation] = [*pending]
    while worklist:
        op = worklist.pop()
        items += (op, *operands_of(op), None, *successors_of(op), None)
        for result in op.results:
            items += result, result.type
        properties, attributes = op.properties, op.attributes
        items += (*properties, *properties.values(), None, *attributes, *attributes.values(), None)
        for region in op.regions:
            items.append(region)
            for block in region.blocks:
                items += (block, *block.args, *block.arg_types, block.first_op, block.last_op)
                worklist += block.ops
    return items


def definitions_beside(function: Function) -> dict[str, Function]:
    """Return the functions of a function's module that have a body, by name."""
    siblings = function.parent.ops if function.parent else [function]
    return {op.symbol: op for op in siblings if isinstance(op, Function) and op.body.first_block}


def callees_first(function: Function) -> list[Function]:
    """Return a function and all that it calls, each after its callees unless it is recursive."""
    definitions: dict[str, Function] = {}

    def callees(caller: Function) -> Iterator[Function]:
        for op in caller.operations():
            if isinstance(op, Call):
                definitions.update(() if definitions else definitions_beside(function))
                if op.symbol in definitions:
                    yield definitions[op.symbol]

    order, visited, stack = [], {function}, [(function, callees(function))]
    while stack:
        caller, remaining = stack[-1]
        if callee := next((f for f in remaining if f not in visited), None):
            visited.add(callee)
            stack.append((callee, callees(callee)))
        else:
            order.append(caller)
            stack.pop()
    return order
