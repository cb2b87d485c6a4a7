"""`numba.njit`. On the host it is numba's, if that is installed; a kernel compiles the source."""

import functools
import sys
import warnings
from collections.abc import Callable
from importlib import import_module
from typing import Any

from tenorite.compat.numba import signatures, types
from tenorite.compat.numba.errors import NumbaWarning
from tenorite.compat.numba.missing import lacking


@functools.cache
def installed() -> Any:
    """numba itself, or None."""
    try:
        found = sys.modules.get("numba") or import_module("numba")
    except ImportError:
        return None
    return found if hasattr(found, "typed") else None  # ours may stand in its place


def prange() -> object:
    return getattr(installed(), "prange", range)


def is_overloaded(function: object) -> bool:
    """Whether the program has given numba something else to compile in its place."""
    for name in ("numba.core.typing.templates", "numba.cuda.typing.templates"):
        if module := sys.modules.get(name):
            for value, of in module.builtin_registry.globals:
                for each in getattr(of, "templates", ()) if value is function else ():
                    # numba's own are those of NumPy's functions, and of `register_jitable`.
                    chooser = getattr(each, "_overload_func", each)
                    if not chooser.__module__.startswith("numba."):
                        return True
    return False


class CpuFunction:
    __name__: str

    def __init__(self, function: Callable[..., Any], stated: Any, options: dict[str, Any]) -> None:
        functools.update_wrapper(self, function, updated=())
        self.py_func, self._stated, self.locals = function, stated, options.get("locals", {})
        self._options = options

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not installed():
            raise lacking("njit, without numba,", name, ["py_func"], AttributeError)
        return getattr(self._compiled, name)

    @functools.cached_property
    def _compiled(self) -> Any:
        if numba := installed():
            stated = self._stated if isinstance(self._stated, list) else [self._stated]
            theirs = [_for_numba(numba, signatures.read(each)) for each in stated if each]
            pins = {
                name: _for_numba(numba, signatures.as_type(x)) for name, x in self.locals.items()
            }
            return numba.jit(theirs or None, **{**self._options, "locals": pins})(self.py_func)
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


def jit(signature_or_function: Any = None, **options: Any) -> Any:
    given = signature_or_function
    if given is None or isinstance(given, list) or signatures.is_signature(given):
        return functools.partial(CpuFunction, stated=given, options=options)
    return CpuFunction(given, None, options)


njit = functools.partial(jit, nopython=True)
