"""Reads signatures: ours, those of an installed numba, and strings."""

import ast
from typing import Any

import numpy as np

from tenorite.compat.numba import types
from tenorite.errors import CompileError
from tenorite.types.annotations import ArrayPattern, Pattern, TuplePattern, pattern_of
from tenorite.types.core import element_with


def is_numbas(thing: object) -> bool:
    """Whether it is one of the types of numba itself, or of numba-cuda."""
    return any(
        each.__name__ == "Type" and each.__module__.startswith("numba.")
        for each in type(thing).__mro__
    )


def as_type(thing: Any) -> types.Type:
    if isinstance(thing, types.Array):
        return types.Array(as_type(thing.dtype), thing.ndim, thing.layout)
    if isinstance(thing, types.Tuple):
        return types.Tuple([*map(as_type, thing.types)])
    if isinstance(thing, types.Type):
        return thing
    if is_numbas(thing):
        match type(thing).__name__:
            case "Array":
                return types.Array(as_type(thing.dtype), thing.ndim, thing.layout)
            case "Tuple" | "UniTuple":
                return types.Tuple([*map(as_type, thing.types)])
            case "Record":
                return types.Record(thing.dtype)
            case "NoneType":
                return types.none
            case "Boolean" | "Integer" | "Float" | "Complex":
                return types.Number(thing.name)
    raise CompileError(
        f"a signature cannot hold {thing!r}", "use numbers, arrays and tuples; or give no signature"
    )


def is_signature(thing: object) -> bool:
    return isinstance(thing, str | tuple) or hasattr(thing, "return_type")


def read(given: Any) -> types.Signature:
    """Its result's type is None if it names none."""
    if isinstance(given, str):
        try:
            given = _evaluated(ast.parse(given.strip(), mode="eval").body)
        except (SyntaxError, ValueError, TypeError, RecursionError) as error:
            raise CompileError(f"cannot read the signature {given!r}: {error}") from None
        given = (given,) if isinstance(given, types.Type) else given
    if isinstance(given, tuple):
        return types.Signature(None, [*map(as_type, given)])
    if not hasattr(given, "return_type"):
        raise CompileError(f"{given!r} is not a signature", 'write one such as "void(f4[:], i8)"')
    result = given.return_type
    return types.Signature(None if result is None else as_type(result), [*map(as_type, given.args)])


def _evaluated(node: ast.expr | None) -> Any:
    """Without `eval`, so that the text can name only types."""
    match node:
        case None:
            return None
        case ast.Constant(value):
            return value
        case ast.Name(name) if name in (*types.__all__, "Array", "Tuple", "UniTuple"):
            return getattr(types, name)
        case ast.Name("bool"):
            return types.boolean
        case ast.Tuple(items) | ast.List(items):
            return tuple(map(_evaluated, items))
        case ast.Slice(start, stop, step):
            return slice(*map(_evaluated, (start, stop, step)))
        case ast.Subscript(base, index):
            return _evaluated(base)[_evaluated(index)]
        case ast.Call(function, args, keywords):
            named = {str(each.arg): _evaluated(each.value) for each in keywords}
            return _evaluated(function)(*map(_evaluated, args), **named)
    raise ValueError(f"{ast.unparse(node)} is no type")


def pattern_for(of: types.Type) -> Pattern:
    if isinstance(of, types.Array):
        return ArrayPattern(element_with(np.dtype(getattr(of.dtype, "dtype", "V"))), of.ndim)
    if isinstance(of, types.Tuple):
        return TuplePattern(tuple(map(pattern_for, of.types)))
    return pattern_of(of.dtype.type) if isinstance(of, types.Number) else None
