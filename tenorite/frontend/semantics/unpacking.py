"""Shares a value out among the targets of an assignment."""

import ast
from collections.abc import Sequence

from tenorite.errors import CompileError
from tenorite.frontend.core.emitter import Emitter
from tenorite.frontend.core.values import Aggregate, Value, array_type, type_error
from tenorite.frontend.semantics import indexing
from tenorite.frontend.semantics.comparisons import compare
from tenorite.types.aggregates import LIST
from tenorite.types.core import Static


def gather(parts: Sequence[Value], targets: int, star: int | None) -> list[Value] | None:
    """A value for each target, and a list of the spare ones for the starred; or else None."""
    shared, spare = list(parts), len(parts) - targets + 1
    if star is not None and spare >= 0:
        shared[star : star + spare] = [Aggregate(tuple(parts[star : star + spare]), LIST)]
    return shared if len(shared) == targets else None


def unpack(e: Emitter, targets: Sequence[ast.expr], value: Value) -> list[tuple[ast.expr, Value]]:
    star = next((at for at, each in enumerate(targets) if isinstance(each, ast.Starred)), None)
    parts = indexing.items(e, value := e.decay(value))
    if array_type(value) and star is None:
        size, message = (
            indexing.length(e, value),
            f"cannot unpack {{}} values into {len(targets)} targets",
        )
        e.check(compare(e, "==", size, Static(len(targets))), ValueError, message, size)
        parts = [indexing.element(e, value, Static(at)) for at in range(len(targets))]
    if parts is None:
        raise type_error(value, "{} cannot be unpacked here")
    if (shared := gather(parts, len(targets), star)) is None:
        raise CompileError(
            f"cannot unpack {len(parts)} values into {len(targets)} targets",
            "give each value a target, or collect the rest with *_",
        )
    names = (each.value if isinstance(each, ast.Starred) else each for each in targets)
    return list(zip(names, shared, strict=True))
