"""Shorter ways round the parts of xDSL that every pass leans on. They change no behaviour."""

from abc import ABCMeta
from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar, cast

from xdsl.ir import Attribute, Dialect, Operation
from xdsl.irdl import IRDLOperation, VarIRConstruct
from xdsl.irdl.operations import BeforeVariadicSingleAccessor

T = TypeVar("T")

_item: Any = tuple.__getitem__


def by_identity(function: Callable[[Attribute], T]) -> Callable[[Attribute], T]:
    """A cache for a function of a type. Hashing one takes longer than most such functions."""
    known: dict[int, tuple[Attribute, T]] = {}

    @wraps(function)
    def cached(of: Attribute) -> T:
        if (found := known.get(id(of))) is None:
            if len(known) > 4096:
                known.clear()
            found = known[id(of)] = of, function(of)  # which keeps its `id` taken
        return found[1]

    return cached


class _Concrete(ABCMeta):
    """No op is a virtual subclass, so `isinstance` need not look for one."""

    __instancecheck__ = type.__instancecheck__


def _operand(at: int) -> property:
    return property(lambda op: _item(op._operands, at))


def _result(at: int) -> property:
    return property(lambda op: _item(op.results, at))


_READERS = {VarIRConstruct.OPERAND: _operand, VarIRConstruct.RESULT: _result}


def patch_xdsl(dialect: Dialect) -> None:
    kinds: set[Any] = {each for kind in dialect.operations for each in kind.__mro__}
    for kind in (each for each in kinds if each.__module__.startswith("tenorite.")):
        if type(kind) is ABCMeta and issubclass(kind, Operation):
            cast(Any, kind).__class__ = _Concrete
        for name, accessor in list(vars(kind).items()):
            if type(accessor) is BeforeVariadicSingleAccessor and accessor.construct in _READERS:
                setattr(kind, name, _READERS[accessor.construct](accessor.idx))
    for kind in (each for each in dialect.operations if issubclass(each, IRDLOperation)):
        definition = kind.get_irdl_definition()
        fields = *definition.properties.values(), *definition.attributes.values()
        if all(each.default_value is None for each in fields):  # which is all that it fills in
            kind.__post_init__ = lambda op: None  # type: ignore[method-assign]
