"""Finds what a function takes to a kernel and what it gives there, without compiling one."""

import sys
from typing import Any

from tenorite.capture.guards import Guards
from tenorite.compiler import driver
from tenorite.errors import CompileError
from tenorite.jit.binding import Declared, Parameters
from tenorite.runtime.interface import ArrayArg
from tenorite.types.core import Type
from tenorite.types.options import TablePolicy

_MOST_KEPT = 1024
_PASS_ALL = TablePolicy(range(sys.maxsize), sys.maxsize)
"""No type depends on a table's elements, so they need no guard."""


def _call(function: Any, arguments: Any) -> Any:
    return function(*arguments)


_PARAMETERS = Parameters(_call)  # type: ignore[arg-type]
_FUNCTION = Parameters(lambda function: None)  # type: ignore[arg-type]
_known: dict[object, tuple[Type | None, Guards]] = {}


def arrays_in(function: object) -> list[ArrayArg]:
    return _FUNCTION.bind((function,), {}).arrays


def result_type(function: object, arguments: tuple[Type, ...]) -> Type | None:
    """None if it never returns."""
    key = _FUNCTION.bind((function,), {}).given.types, arguments
    if (found := _known.get(key)) is None or not found[1].all_hold():
        driver.load()
        from tenorite.frontend.module_builder import ModuleBuilder

        program = ModuleBuilder(policy=_PASS_ALL)
        given = _PARAMETERS.bind((function, tuple(map(Declared, arguments))), {}).given
        try:
            result = program.result_of(_call, _PARAMETERS.fit(given).types)  # type: ignore[arg-type]
        except CompileError as error:
            raise error.with_traceback(None) from error.__cause__
        if len(_known) >= _MOST_KEPT:
            _known.clear()
        found = _known[key] = result, program.guards
    return found[0]
