"""Calls of CUDA `__device__` functions."""

from collections.abc import Mapping, Sequence

from tenorite.dialects import mir
from tenorite.errors import CompileError
from tenorite.frontend.core.arguments import annotated, bind
from tenorite.frontend.core.emitter import Emitter
from tenorite.frontend.core.values import NONE, Dynamic, Value, type_of
from tenorite.frontend.library import copies
from tenorite.types.core import ArrayType, Scalar
from tenorite.types.device_function import DeviceFunction, transport


def call(
    e: Emitter, function: DeviceFunction, args: Sequence[Value], kwargs: Mapping[str, Value]
) -> Value:
    name, result = function.__name__, function.result
    given = bind(name, function.signature, args, kwargs)
    values = {
        own: e.materialise(annotated(e, pattern, given[own], f"{name}'s parameter '{own}'"))
        for own, pattern in function.parameters.items()
    }
    for each in values.values():
        if isinstance(each.type, ArrayType) and each.type.layout != "contiguous" and e.checks:
            e.call(copies.check_contiguous, each)
    if e.simulated:
        return _fall_back(e, function, values)
    e.guards.is_extended = True
    e.guards.externals[function.symbol] = function
    operands = [
        e.materialise(e.cast(each, transport(each.type))) if isinstance(each.type, Scalar) else each
        for each in values.values()
    ]
    op = e.emit(
        mir.CallExternalOp,
        [each.ssa for each in operands],
        [mir.encode(transport(result))] if result else [],
        callee=function.symbol,
        read_only=tuple(at for at, own in enumerate(values) if own in function.const) or None,
    )
    return e.cast(Dynamic(op.results[0], transport(result)), result) if result else NONE


def _fall_back(e: Emitter, function: DeviceFunction, values: Mapping[str, Value]) -> Value:
    if not function.has_body:
        raise CompileError(
            f"the simulator cannot run CUDA code, and {function.__name__} has no Python body",
            "give it one that does the same, or run on a GPU",
        )
    bound = function.signature.bind_partial()
    bound.arguments.update(values)
    given = e.caller(e, e.lift(function.body), bound.args, bound.kwargs)
    if function.result is None and given != NONE:
        message = f"{function.__name__} returns {type_of(given)}, but has no result in C++"
        raise CompileError(message, "annotate its result")
    return e.make_dynamic(given)
