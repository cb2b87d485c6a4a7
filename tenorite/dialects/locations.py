"""Between xDSL's locations and those of errors."""

from collections.abc import Iterator

from xdsl.dialects.builtin import CallSiteLoc, FileLineColLoc, IntAttr, NameLoc
from xdsl.ir import Attribute, Operation

from tenorite.dialects.builder import attribute
from tenorite.errors import CompileError, Location


def file_location(file: str, line: int, column: int) -> FileLineColLoc:
    return FileLineColLoc.new((attribute(file), IntAttr(line), IntAttr(column)))


def places(location: Attribute) -> Iterator[Location]:
    """Where an op stands in the user's code, then the calls that it was inlined through."""
    found = list(all_places(location))
    return iter([each for each in found if not each.is_in_library] or found)


def all_places(location: Attribute) -> Iterator[Location]:
    pending = [location]
    while pending:
        match pending.pop():
            case FileLineColLoc() as place:
                yield Location(place.filename.data, place.line.data, place.column.data)
            case CallSiteLoc() as call:
                pending += call.caller, call.callee
            case NameLoc() as named:
                pending.append(named.location)


def error_at(op: Operation, message: str, hint: str = "") -> CompileError:
    return CompileError(message, hint).at(*places(op.location))
