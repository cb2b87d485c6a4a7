"""`numba.njit`. On the host it is numba's, if that is installed; a kernel compiles the source."""

import functools
import sys
import warnings
from collections.abc import Callable
from importlib import import_module
from typing import Any

from tenorite.compat.numba import signatures, types
from tenorite.compat.numba.errors import NumbaWarning

prange = range


@functools.cache
def installed() -> Any:
    """numba itself, or None."""
    try:
        found = sys.modules.get("numba") or import_module("numba")
    except ImportError:
        return None
    return found if hasattr(found, "typed") else None  # ours may stand in its place


class CpuFunction:
    __name__: str

    def __init__(self, function: Callable[..., Any], stated: Any, options: dict[str, Any]) -> None:
        functools.update_wrapper(self, function, updated=())
        self.py_func, self._stated, self._options = function, stated, options

    @functools.cached_property
    def _compiled(self) -> Any:
        if numba := installed():
            stated = self._stated if isinstance(self._stated, list) else [self._stated]
            theirs = [_for_numba(numba, signatures.read(each)) for each in stated if each]
            return numba.njit(theirs or None, **self._options)(self.py_func)
        warnings.warn(
            f"numba is not installed, so on the host {self.__name__} runs as plain Python: slowly, "
            "and with NumPy's typing",
            NumbaWarning,
            stacklevel=4,
        )
        return self.py_func

    @property
    def _numba_type_(self) -> object:
        """For numba, when one such function calls another."""
        return self._compiled._numba_type_

    def __call__(self, *args: object, **kwargs: object) -> Any:
        return self._compiled(*args, **kwargs)


def _for_numba(numba: Any, of: Any) -> Any:
    if isinstance(of, types.Signature):
        args = tuple(_for_numba(numba, each) for each in of.args)
        return args if of.return_type is None else _for_numba(numba, of.return_type)(*args)
    if isinstance(of, types.Array):
        return numba.types.Array(_for_numba(numba, of.dtype), of.ndim, of.layout)
    if isinstance(of, types.Tuple):
        return numba.types.Tuple([_for_numba(numba, each) for each in of.types])
    return numba.types.none if of == types.none else numba.from_dtype(of.dtype)


def njit(signature_or_function: Any = None, **options: Any) -> Any:
    options.pop("nopython", None)
    given = signature_or_function
    if given is None or isinstance(given, list) or signatures.is_signature(given):
        return functools.partial(CpuFunction, stated=given, options=options)
    return CpuFunction(given, None, options)


jit = njit
