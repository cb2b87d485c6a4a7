"""What kernels and device functions have in common."""

import builtins
import functools
from collections.abc import Sequence
from contextlib import suppress
from types import CellType, FunctionType
from typing import Any, NoReturn

from tenorite.capture import source
from tenorite.compat.numba import types
from tenorite.errors import CompileError, LaunchError
from tenorite.types.bytecode import global_names


class Jitted:
    """A decorated function. As in numba, it keeps the globals that it had at its first use."""

    _is_inlined_untyped = False
    """Whether numba copies its body into each call before it types that, for `inline="always"`."""

    def __init__(self, function: Any, signatures: Sequence[types.Signature]) -> None:
        self.py_func = function = getattr(function, "py_func", function)
        if not isinstance(function, FunctionType):
            raise CompileError(f"cuda.jit takes a function, not {type(function).__name__}")
        self._stated = [each.args for each in signatures]
        self._signatures = signatures
        self.name = f"{function.__name__}{signatures}"
        """It tells two apart in the disk cache."""
        for each in signatures:
            if len(each.args) != (count := function.__code__.co_argcount):
                raise CompileError(f"{function.__name__} has {count} parameters, but not {each}")
        cells = tuple(CellType() for _ in function.__closure__ or ())
        scope = {"__name__": function.__globals__.get("__name__")}
        self._copy = FunctionType(function.__code__, scope, None, function.__defaults__, cells)
        self._copy.__kwdefaults__ = function.__kwdefaults__
        self._copy.__qualname__, self._copy.__doc__ = function.__qualname__, function.__doc__
        source.share(function, self._copy)
        if signatures:  # numba would compile it now
            self._take_values()

    def _take_values(self) -> None:
        own, scope = self.py_func, self._copy.__globals__
        # Not all of the module's, which would keep its arrays alive.
        for name in global_names(own.__code__) - scope.keys():
            if name in own.__globals__ or hasattr(builtins, name):
                scope[name] = own.__globals__.get(name, getattr(builtins, name, None))
        for theirs, ours in zip(own.__closure__ or (), self._copy.__closure__ or (), strict=True):
            with suppress(ValueError):  # it has no value yet
                if ours == CellType():
                    ours.cell_contents = theirs.cell_contents

    def _has_current_values(self) -> bool:
        """Whether no global or captured variable has been rebound since its value was taken."""
        own, scope = self.py_func, self._copy.__globals__
        names = global_names(own.__code__) & own.__globals__.keys() & scope.keys()
        cells = zip(own.__closure__ or (), self._copy.__closure__ or (), strict=True)
        return all(own.__globals__[name] is scope[name] for name in names) and all(
            _contents(theirs) is _contents(ours) for theirs, ours in cells
        )

    def _frozen(self) -> FunctionType:
        self._take_values()
        return self._copy


def _contents(cell: CellType) -> object:
    return None if cell == CellType() else cell.cell_contents


class DeviceFunction(Jitted):
    """What `cuda.jit(device=True)` makes."""

    __name__: str

    def __init__(
        self, function: Any, signatures: Sequence[types.Signature], inline: bool = False
    ) -> None:
        # numba inlines before it types, so the signature then converts nothing.
        super().__init__(function, [] if inline else signatures)
        self._is_inlined_untyped = inline
        self.name += " inline" * inline
        for name in functools.WRAPPER_ASSIGNMENTS:
            setattr(self, name, getattr(self.py_func, name))

    @property
    def __wrapped__(self) -> FunctionType:
        return self._frozen()

    def __repr__(self) -> str:
        return f"<device function {self.__name__}>"

    def __getstate__(self) -> dict[str, object]:
        return {**vars(self), "py_func": self._frozen()}

    def __call__(self, *args: object, **kwargs: object) -> NoReturn:
        raise LaunchError(
            f"{self.__name__} is a device function, which only a kernel can call; "
            f"on the host, call {self.__name__}.py_func"
        )

    __getitem__ = __call__
