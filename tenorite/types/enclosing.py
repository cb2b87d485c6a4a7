"""Keeps the enclosing variables that only a function's annotations name.

Python captures no variable for an annotation that it does not evaluate: one in a string, and from
3.14 on, one of a local variable. These are read from the enclosing frame while it still exists.
"""

import re
import sys
from collections.abc import Collection
from types import CodeType, FrameType, FunctionType
from weakref import WeakKeyDictionary

from tenorite.types.reflection import annotations_of, variables_in_signature

_variables: WeakKeyDictionary[FunctionType, dict[str, object]] = WeakKeyDictionary()


def variables_of(function: FunctionType) -> dict[str, object]:
    """Return the enclosing variables that a function's annotations can use."""
    return variables_in_signature(function) | _variables.get(function, {})


def remember_names(function: FunctionType, names: dict[str, object]) -> None:
    """Add variables for a function. A name keeps its first value, as no guard watches it."""
    if names:
        _variables[function] = names | _variables.get(function, {})


def names_in_strings(function: FunctionType) -> dict[str, object]:
    """Return the variables that a function's annotations in strings name."""
    scope = function.__globals__ | variables_of(function)
    return {name: scope[name] for name in sorted(_words(function)) if name in scope}


def remember_scope(function: FunctionType, in_bodies: Collection[str] = ()) -> None:
    """Keep the variables that the annotations of a function name, as it is being defined.

    `in_bodies` has the names in annotations of local variables. The functions that are defined
    beside this one may be its helpers, so they get those too.
    """
    if not (words := _words(function).union(in_bodies)):
        return
    code, frame = function.__code__, sys._getframe().f_back
    while frame:
        if _defines(frame, code) and (scope := frame.f_locals) is not frame.f_globals:
            names = {name: scope[name] for name in words if name in scope}
            remember_names(function, names)
            for value in scope.values() if in_bodies else ():
                if type(value) is FunctionType and _defines(frame, value.__code__):
                    remember_names(value, names)
            code = frame.f_code
        frame = frame.f_back


def _defines(frame: FrameType, code: CodeType) -> bool:
    """Return whether some code is a function that the frame's own code defines."""
    inner = [constant for constant in frame.f_code.co_consts if isinstance(constant, CodeType)]
    # A function with type parameters is inside a scope that holds those.
    scopes = [scope for scope in inner if scope.co_name.startswith("<generic")]
    inner += (constant for scope in scopes for constant in scope.co_consts)
    return any(constant is code for constant in inner)


def _words(function: FunctionType) -> set[str]:
    texts = [text for text in annotations_of(function).values() if isinstance(text, str)]
    return set(re.findall(r"\w+", " ".join(texts)))
