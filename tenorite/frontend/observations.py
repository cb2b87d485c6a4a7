"""What a compile read from the host, so that a launch can tell when it is out of date."""

import builtins
import sys
from collections.abc import Callable, Hashable
from types import BuiltinFunctionType, CellType, FunctionType, ModuleType
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from tenorite.errors import CompileError
from tenorite.lang.types import Static

if TYPE_CHECKING:
    from tenorite.lang.external import DeviceFunction

MISSING = object()
_FIXED = ("tenorite", "math", "numpy", "ml_dtypes", "builtins")
"""Packages whose attributes are taken never to change."""
_NUMPYS = np.dtype, np.number, np.finfo, np.iinfo
_HEAP_TYPE = 1 << 9
_SLOTS = ("__code__", "__defaults__", "__kwdefaults__", "cell_contents")


def _package(thing: Any) -> str:
    name = thing.__name__ if isinstance(thing, ModuleType) else thing.__module__
    return str(name).partition(".")[0]


def is_ours(thing: ModuleType | FunctionType | type) -> bool:
    """A function that wraps one of ours takes its `__module__`, but not its globals."""
    if isinstance(thing, FunctionType):
        return _is_fixed(thing.__globals__, is_item=True)
    return _package(thing) == "tenorite"


def _is_fixed(holder: Any, is_item: bool) -> bool:
    if is_item:
        return str(holder.get("__name__")).partition(".")[0] == "tenorite"
    if isinstance(holder, FunctionType):
        return is_ours(holder) and not holder.__closure__
    if isinstance(holder, type):  # one that `exec` makes says that it is a builtin
        home = sys.modules.get(holder.__module__)
        return _package(holder) in _FIXED and getattr(home, holder.__name__, None) is holder
    if isinstance(holder, ModuleType):
        return _package(holder) in _FIXED
    return type(holder) in (int, float, str, range) or isinstance(holder, _NUMPYS)


def _is_pythons(name: str, value: object) -> bool:
    if isinstance(value, BuiltinFunctionType | type):
        is_native = not isinstance(value, type) or not value.__flags__ & _HEAP_TYPE
        return is_native and value.__name__ == name
    return name in ("Ellipsis", "NotImplemented", "__debug__")


class Seen(NamedTuple):
    holder: Any
    name: str
    is_item: bool
    """Of a module's globals, and no attribute."""
    value: object

    def read(self) -> object:
        if self.is_item:
            return self.holder.get(self.name, MISSING)
        return getattr(self.holder, self.name, MISSING)


class Observations:
    def __init__(self) -> None:
        self.seen: dict[Hashable, Seen] = {}
        self.is_complete = True
        """False if the compile ran host code that may have read more than this."""
        self.is_extended = False
        """It ran an extension, or calls CUDA code: so only its IR says what it depends on."""
        self.externals: dict[str, DeviceFunction] = {}
        """What it must be linked with, by symbol."""
        self.exceptions: dict[str, type[Exception]] = {}
        """The user's own classes that the kernel raises, by the names that its checks have."""

    def still_hold(self) -> bool:
        try:
            for each in self.seen.values():
                if (now := each.read()) is not each.value and Static(now) != Static(each.value):
                    return False
        except Exception:  # the next compile reports it, with its line
            return False
        return True

    def as_test(self, constant: Callable[[object], str]) -> str:
        """An expression that is true if nothing has been rebound, and otherwise false or raises."""
        tests = []
        for holder, name, is_item, value in self.seen.values():
            at, named, known = constant(holder), constant(name), constant(value)
            if is_item:
                missing = value is MISSING
                tests.append(f"{named} not in {at}" if missing else f"{at}[{named}] is {known}")
            elif isinstance(holder, FunctionType | CellType) and name in _SLOTS:
                tests.append(f"{at}.{name} is {known}")
            else:
                tests.append(f"getattr({at}, {named}, {constant(MISSING)}) is {known}")
        return " and ".join(tests) or "True"

    def observe(self, holder: object, name: str, is_item: bool = False) -> object:
        value = Seen(holder, name, is_item, None).read()
        if not _is_fixed(holder, is_item):
            self.seen[id(holder), name] = Seen(holder, name, is_item, value)
        return value

    def expect(self, holder: dict[str, Any], name: str, value: object) -> None:
        """For an item that was read before the compile began."""
        self.seen[id(holder), name] = Seen(holder, name, True, value)

    def variable(self, function: FunctionType, name: str) -> object:
        """A name that is not local to a function: an enclosing variable, a global or a builtin."""
        if name in (enclosing := function.__code__.co_freevars):
            assert function.__closure__ is not None
            cell = function.__closure__[enclosing.index(name)]
            try:
                return self.observe(cell, "cell_contents")
            except ValueError:
                raise CompileError(f"the enclosing variable '{name}' has no value yet") from None
        value = self.observe(function.__globals__, name, is_item=True)
        if value is MISSING:
            value = getattr(builtins, name, MISSING)
            # Python's own are taken never to change; one that has been put there may.
            self.is_complete &= value is MISSING or _is_pythons(name, value)
        return value

    def attribute(self, holder: object, name: str) -> object:
        try:
            return self.observe(holder, name)
        except Exception as error:
            raise CompileError(
                f"reading '{name}' raised {type(error).__name__}: {error}"
            ) from error
