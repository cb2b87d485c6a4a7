"""`tn.asm`."""

from tenorite.dialects import mir
from tenorite.errors import CompileError
from tenorite.frontend.core.emitter import Emitter
from tenorite.frontend.core.values import (
    NONE,
    Aggregate,
    Dynamic,
    Value,
    as_tuple,
    constant,
    type_of,
)
from tenorite.frontend.intrinsics.memory import number_named_by
from tenorite.frontend.intrinsics.registry import Handlers
from tenorite.frontend.semantics import indexing
from tenorite.lang import control
from tenorite.types.core import Scalar

handles = Handlers()


@handles(control.asm)
def _asm(e: Emitter, template: Value, result: Value, operands: Aggregate, fallback: Value) -> Value:
    if not isinstance(text := constant(template, "the PTX"), str):
        raise CompileError(f"the PTX must be a string, not {type_of(template)}")
    several = as_tuple(result)
    types = [
        number_named_by(each)
        for each in (several.items if several else [result] * (result != NONE))
    ]
    inputs = [e.materialise(each) for each in operands.items]
    if objection := mir.assembly_objection(text, types, [each.type for each in inputs]):
        raise CompileError(
            objection, "write PTX statements, with %0 and so on for the results, then the operands"
        )
    if e.simulated:
        results = _fall_back(e, fallback, inputs, types, several is not None)
    else:
        op = e.emit(
            mir.AsmOp, [each.ssa for each in inputs], [*map(mir.encode, types)], template=text
        )
        results = [Dynamic(*pair) for pair in zip(op.results, types, strict=True)]
    return Aggregate(tuple(results)) if several else results[0] if results else NONE


def _fall_back(
    e: Emitter, fallback: Value, inputs: list[Dynamic], types: list[Scalar], several: bool
) -> list[Value]:
    if fallback == NONE:
        raise CompileError(
            "the simulator cannot run inline PTX, and this has no fallback",
            "pass fallback=, a Python function of the operands that does the same",
        )
    given = e.call(fallback, *inputs)
    values = indexing.items(e, given) if several else [given] * len(types)
    if values is None or len(values) != len(types):
        raise CompileError(
            f"the fallback must give {len(types)} values, but gives {type_of(given)}"
        )
    return [e.materialise(e.cast(*pair)) for pair in zip(values, types, strict=True)]
