"""Gives each kind of value the truth that Python gives it, for `if`, `not` and `bool`."""

from typing import TYPE_CHECKING

from tenorite.dialects import mir
from tenorite.errors import CompileError
from tenorite.frontend.core.special_methods import find_method, user_class
from tenorite.frontend.core.values import (
    Aggregate,
    Value,
    as_tuple,
    is_immutable,
    type_error,
    type_of,
    vector_type,
)
from tenorite.frontend.library import sequences
from tenorite.types.aggregates import (
    ANY_RANK,
    COMPLEX,
    OPTIONAL,
    RANGE,
    ArrayList,
    EnumKind,
    Foreign,
    Tiled,
)
from tenorite.types.core import (
    BOOL,
    INT,
    Scalar,
    Static,
)
from tenorite.types.value_classes import IRValue

if TYPE_CHECKING:
    from tenorite.frontend.core.emitter import Emitter

_TRUTH_METHODS = "__bool__", "__len__"


def truth(e: "Emitter", value: Value) -> Value:
    """Return `bool(value)`."""
    if isinstance(value, Static) and type(value.value) is bool:
        return value
    for name in _TRUTH_METHODS:
        if result := e.call_special_method(name, value):
            return truth(e, result)
    if isinstance(value, Aggregate):
        return _truth_of_items(e, value)
    if isinstance(value, Static):
        has_method = any(hasattr(type(value.value), name) for name in _TRUTH_METHODS)
        if has_method and not is_immutable(value.value):
            raise type_error(value, "a {} cannot be tested in a kernel")
        return Static(bool(value.value))
    if not isinstance(value.type, Scalar):
        hint = "use any(...) or all(...)" if vector_type(value) else "test len(...) or an element"
        raise CompileError(f"the truth of {value.type} is ambiguous", hint)
    return e.cast(value, BOOL)


def _truth_of_items(e: "Emitter", value: Aggregate) -> Value:
    kind, items = value.kind, value.items
    if kind is OPTIONAL:
        if any(find_method(user_class(items[1]), name, e.guards) for name in _TRUTH_METHODS):
            return e.call(sequences.is_true, value)
        return e.select(items[0], truth(e, items[1]), Static(False))
    if kind == Foreign(IRValue):
        hint = "give its type a class with __bool__, through extend.value_class"
        raise CompileError(f"the truth of {type_of(value)} is ambiguous", hint)
    if isinstance(kind, Tiled):
        hint = "choose by element with np.where, and combine with & and |; or use .any(), .all()"
        raise CompileError(f"the truth of {type_of(value)} is ambiguous", hint)
    if kind is COMPLEX:
        return e.select(truth(e, items[0]), Static(True), truth(e, items[1]))
    if kind is ANY_RANK:
        return truth(e, items[0])
    if isinstance(kind, ArrayList):
        return truth(e, e.op(mir.DimOp, INT, items[0], axis=0))
    if kind is RANGE:
        return truth(e, e.call(sequences.range_length, *items))
    if isinstance(kind, EnumKind) and kind.is_flag:
        return truth(e, items[0])
    if isinstance(kind, EnumKind):
        return e.map_members(value, lambda member: Static(bool(member)))
    return Static(bool(items) or not as_tuple(value))
