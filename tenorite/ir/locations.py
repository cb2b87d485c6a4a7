"""Between xDSL's locations and those of errors."""

from collections.abc import Iterator

from xdsl.dialects.builtin import CallSiteLoc, FileLineColLoc, IntAttr, NameLoc
from xdsl.ir import Attribute, Operation

from tenorite.errors import CompileError, Location
from tenorite.ir.builder import attribute


def file_location(file: str, line: int, column: int) -> FileLineColLoc:
    return FileLineColLoc.new((attribute(file), IntAttr(line), IntAttr(column)))


def places(location: Attribute) -> Iterator[Location]:
    """Where an op stands in the user's code, then the calls that it was inlined through."""
    return (place for place, _ in frames(location))


def frames(location: Attribute) -> list[tuple[Location, str]]:
    """Its `places`, each with the name of its function if that has been kept."""
    found = list(_all_frames(location))
    return [each for each in found if not each[0].is_in_library] or found


def all_places(location: Attribute) -> Iterator[Location]:
    return (place for place, _ in _all_frames(location))


def _all_frames(location: Attribute) -> Iterator[tuple[Location, str]]:
    pending = [(location, "")]
    while pending:
        match pending.pop():
            case FileLineColLoc() as place, name:
                yield Location(place.filename.data, place.line.data, place.column.data), name
            case CallSiteLoc() as call, name:
                pending += (call.caller, name), (call.callee, "")
            case NameLoc() as named, _:
                pending.append((named.location, named.desc.data))


def error_at(op: Operation, message: str, hint: str = "") -> CompileError:
    return CompileError(message, hint).at(*places(op.location))
