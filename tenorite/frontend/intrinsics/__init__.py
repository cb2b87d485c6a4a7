"""The functions that the compiler knows. To add one, copy a neighbour in its family's file."""

from collections.abc import Mapping, Sequence
from types import FunctionType

from tenorite.errors import CompileError
from tenorite.frontend.arguments import bind, call_checked, signature_of
from tenorite.frontend.emitter import Emitter
from tenorite.frontend.intrinsics import builtins, maths, memory, threads, ufuncs
from tenorite.frontend.intrinsics.registry import Handler
from tenorite.frontend.iteration import SOURCES
from tenorite.frontend.values import Value, unsuited
from tenorite.lang.control import unchecked
from tenorite.lang.types import SUPPORTED, Static, scalar_named_by

_HANDLERS: dict[int, Handler] = {
    id(function): handler
    for family in (builtins, maths, memory, threads, ufuncs)
    for function, handler in family.handles.table.items()
}


def call(
    e: Emitter, callee: Static, args: Sequence[Value], kwargs: Mapping[str, Value]
) -> Value | None:
    """Compile a call of a known function. None means that the callee is a helper to compile."""
    function = callee.value
    name = str(getattr(function, "__name__", callee))
    if handler := _HANDLERS.get(id(function)):
        if isinstance(function, FunctionType):  # declared in `lang`, with its defaults
            return handler(e, *bind(name, signature_of(function), args, kwargs).values())
        return call_checked(name, handler, e, args, kwargs)
    if to := scalar_named_by(function):
        if kwargs or len(args) > 1:
            raise CompileError(f"{to}() takes one value")
        return builtins.conversion(e, args[0] if args else Static(0), to)
    if any(function is each for each in SOURCES):
        raise CompileError(f"{name}() can stand only in the header of a for loop")
    if function is unchecked:
        raise CompileError("unchecked() can stand only in a with statement")
    if isinstance(function, FunctionType):
        return None
    if not callable(function) and not hasattr(function, "over"):
        raise unsuited(callee, "{} cannot be called")
    raise CompileError(f"{name}() cannot be called in a kernel", _advice(function))


def _advice(function: object) -> str:
    if hasattr(function, "over"):
        return "it is a kernel; a helper is a plain function, with no decorator"
    if isinstance(function, type) and hasattr(function, "itemsize"):
        return f"the number types are {SUPPORTED}"
    if getattr(function, "__name__", "") in ("zeros", "ones", "empty", "array", "full", "list"):
        return "a kernel allocates with tn.local or tn.shared"
    return "a kernel calls functions written in Python, math's functions, and Tenorite's"
