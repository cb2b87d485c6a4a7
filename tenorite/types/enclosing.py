"""Keeps the enclosing variables that a function names only in its annotations.

Python captures no variable for an annotation that it does not evaluate: one in a string, and from
3.14 on, that of a local variable. Such variables are copied from the enclosing frame while it still
exists.
"""

import re
import sys
from collections.abc import Collection
from types import CodeType, FrameType, FunctionType
from weakref import WeakKeyDictionary

from tenorite.types.bytecode import nested_code
from tenorite.types.reflection import annotations_of, variables_in_signature

_variables: WeakKeyDictionary[FunctionType, dict[str, object]] = WeakKeyDictionary()


def variables_of(function: FunctionType) -> dict[str, object]:
    """Return the enclosing variables that a function's annotations can use."""
    return variables_in_signature(function) | _variables.get(function, {})


def remember_names(function: FunctionType, names: dict[str, object]) -> None:
    """Record variables for a function. A name keeps its first value, because it has no guard."""
    if names:
        _variables[function] = names | _variables.get(function, {})


def names_in_strings(function: FunctionType) -> dict[str, object]:
    """Return the variables that a function's string annotations name."""
    scope = function.__globals__ | variables_of(function)
    return {name: scope[name] for name in sorted(_quoted_names(function)) if name in scope}


def remember_scope(function: FunctionType, in_bodies: Collection[str] = ()) -> None:
    """Copy the variables that a function's annotations name from the frames that are defining it.

    `in_bodies` has the names in annotations of local variables. The functions that are defined
    beside this one may be its helpers, so they get the variables too.
    """
    if not (wanted := _quoted_names(function).union(in_bodies)):
        return
    code, frame = function.__code__, sys._getframe().f_back
    while frame:
        if _defines(frame, code) and (scope := frame.f_locals) is not frame.f_globals:
            variables = {name: scope[name] for name in wanted if name in scope}
            remember_names(function, variables)
            for value in scope.values() if in_bodies else ():
                if type(value) is FunctionType and _defines(frame, value.__code__):
                    remember_names(value, variables)
            code = frame.f_code
        frame = frame.f_back


def _defines(frame: FrameType, code: CodeType) -> bool:
    """Return whether some code is a function that the frame's own code defines."""
    # A function with type parameters is nested in an extra scope that holds those.
    scopes = [inner for inner in nested_code(frame.f_code) if inner.co_name.startswith("<generic")]
    return any(inner is code for scope in (frame.f_code, *scopes) for inner in nested_code(scope))


def _quoted_names(function: FunctionType) -> set[str]:
    texts = [text for text in annotations_of(function).values() if isinstance(text, str)]
    return set(re.findall(r"\w+", " ".join(texts)))
