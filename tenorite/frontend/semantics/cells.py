"""Values that change behind a reference: assigned fields, and `nonlocal` variables.

A cell is a small local array for each leaf. Once its users are inlined, LLVM keeps it in registers.
"""

from collections.abc import Hashable

from tenorite.errors import CompileError
from tenorite.frontend.core.emitter import Emitter
from tenorite.frontend.core.inference import Retry
from tenorite.frontend.core.values import UNSET, Aggregate, Value, kinds_in, type_of
from tenorite.frontend.semantics import storage
from tenorite.types.aggregates import Captured, Cell
from tenorite.types.core import ArrayType, Static, Type, leaves


def can_hold(value: Value) -> bool:
    borrows = any(
        isinstance(each, Captured) and each.owner is not None and each.owner >= 0
        for each in kinds_in(value)
    )
    return not borrows and not any(isinstance(each, ArrayType) for each in leaves(type_of(value)))


def cannot_hold(name: str) -> CompileError:
    return CompileError(
        f"{name} cannot be reassigned, since it would hold an array or something that changes",
        "keep the value in a plain variable, or change its elements or fields in place",
    )


def make(e: Emitter, place: Hashable, label: str, value: Value) -> Aggregate:
    starts_empty = value is UNSET
    value = e.make_dynamic(Aggregate((Static(False), UNSET)) if starts_empty else value)
    origin = place, label, type_of(value)
    content: Type = e.learned.get(origin, type_of(value))
    items = storage.allocate(e, content, "local", label)
    _write(
        e, cell := Aggregate(items, Cell(content, frozenset([origin]), starts_empty)), value, label
    )
    return cell


def read(
    e: Emitter,
    cell: Aggregate,
    error: type[Exception] = AttributeError,
    message: str = "a field is read before it is assigned",
) -> Value:
    assert isinstance(cell.kind, Cell)
    content = storage.load(e, cell.items, cell.kind.content)
    if not (cell.kind.starts_empty and isinstance(content, Aggregate)):
        return content
    assigned, value = content.items
    if value is not UNSET:
        e.check(assigned, error, message)
    return value


def write(e: Emitter, cell: Aggregate, value: Value, name: str) -> None:
    assert isinstance(cell.kind, Cell)
    _write(e, cell, Aggregate((Static(True), value)) if cell.kind.starts_empty else value, name)


def _write(e: Emitter, cell: Aggregate, value: Value, name: str) -> None:
    assert isinstance(cell.kind, Cell)
    if not can_hold(value):
        raise cannot_hold(name)
    content = cell.kind.content
    try:
        # As with a variable, the constants that it takes in are constants no more.
        wider = e.join([content, type_of(value := e.make_dynamic(value))])
    except CompileError as error:
        raise CompileError(f"{name} needs one type, but {error.message}", error.hint) from None
    if wider != content:
        raise Retry(dict.fromkeys(cell.kind.origins, wider))
    storage.store(e, cell.items, content, value)
