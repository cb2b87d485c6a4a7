"""What a compile read from the host, so that a launch can tell when it is out of date."""

import builtins
from collections.abc import Callable, Hashable
from functools import partial
from types import FunctionType, ModuleType

from tenorite.errors import CompileError
from tenorite.lang.types import Static

MISSING = object()
_FIXED = ("tenorite", "math", "numpy", "builtins")
"""Packages whose attributes are taken never to change."""


class Observations:
    def __init__(self) -> None:
        self._seen: dict[Hashable, tuple[Callable[[], object], object]] = {}
        self.exceptions: dict[str, type[Exception]] = {}
        """The user's own classes that the kernel raises, by the names that its checks have."""

    def still_hold(self) -> bool:
        try:
            for read, value in self._seen.values():
                if (now := read()) is not value and Static(now) != Static(value):
                    return False
        except Exception:  # the next compile reports it, with its line
            return False
        return True

    def _observe(self, holder: object, name: str, read: Callable[[], object]) -> object:
        value = read()
        self._seen[id(holder), name] = read, value
        return value

    def variable(self, function: FunctionType, name: str) -> object:
        """A name that is not local to a function: an enclosing variable, a global or a builtin."""
        if name in (enclosing := function.__code__.co_freevars):
            assert function.__closure__ is not None
            cell = function.__closure__[enclosing.index(name)]
            try:
                return self._observe(cell, "", partial(getattr, cell, "cell_contents"))
            except ValueError:
                raise CompileError(f"the enclosing variable '{name}' has no value yet") from None
        scope = function.__globals__
        value = self._observe(scope, name, partial(scope.get, name, MISSING))
        return getattr(builtins, name, MISSING) if value is MISSING else value

    def attribute(self, holder: object, name: str) -> object:
        read = partial(getattr, holder, name, MISSING)
        fixed = isinstance(holder, ModuleType) and holder.__name__.partition(".")[0] in _FIXED
        try:
            return read() if fixed else self._observe(holder, name, read)
        except Exception as error:
            raise CompileError(
                f"reading '{name}' raised {type(error).__name__}: {error}"
            ) from error
