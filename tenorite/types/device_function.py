"""A CUDA `__device__` function, as Python declares it."""

import functools
import hashlib
from collections.abc import Collection
from types import FunctionType
from typing import Any, NoReturn

from tenorite.errors import CompileError, Location
from tenorite.lang.intrinsic import outside_kernel
from tenorite.types.annotations import ArrayPattern, patterns_of
from tenorite.types.bytecode import does_nothing
from tenorite.types.core import F32, I32, U32, Scalar
from tenorite.types.reflection import annotations_of, signature_of


def transport(number: Scalar) -> Scalar:
    """The type that a call passes it as. PTX has no narrower parameters."""
    if number.bits >= 32:
        return number.sized
    return F32 if number.is_float else I32 if number.kind == "i" else U32


class DeviceFunction:
    """Kernels call it as they would the Python function, whose body the simulator runs."""

    __name__: str

    def __init__(self, body: FunctionType, library: Any, name: str, const: Collection[str]) -> None:
        """`name` is what the library calls it."""
        functools.update_wrapper(self, body, updated=())
        self.body, self.library, self.name = body, library, name
        self.signature, patterns = signature_of(body), patterns_of(body)
        self.parameters: dict[str, Scalar | ArrayPattern] = {}
        for own, parameter in self.signature.parameters.items():
            pattern = patterns.get(own)
            number = pattern.element if isinstance(pattern, ArrayPattern) else pattern
            if parameter.kind == parameter.VAR_POSITIONAL or not _is_passable(number):
                hint = "annotate it with a real number type, or as an array of one"
                raise self._error(f"C++ cannot be given the parameter '{own}'", hint)
            assert isinstance(pattern, Scalar | ArrayPattern)
            self.parameters[own] = pattern
        for own in const:
            if not isinstance(self.parameters.get(own), ArrayPattern):
                raise self._error(f"const names {own!r}, which is no array parameter")
        self.const, result = frozenset(const), patterns.get("return")
        stated = annotations_of(body).get("return")
        if not (_is_passable(result) or stated in (None, "None")):
            raise self._error("the result must be one real number, or None")
        self.result = result if isinstance(result, Scalar) else None
        # C++ gets a wrapper for each declaration.
        call = (self.parameters, sorted(self.const), self.result) if library.kind == "c++" else ()
        digest = hashlib.sha256(repr((library.digest, name, call)).encode()).hexdigest()
        self.symbol = f"tenorite_{digest[:16]}"

    def _error(self, message: str, hint: str = "") -> CompileError:
        code = self.body.__code__
        place = Location(code.co_filename, code.co_firstlineno)
        return CompileError(f"in the device function {self.__name__}, {message}", hint, place)

    def __repr__(self) -> str:
        return f"<device function {self.name}>"

    def __call__(self, *args: object, **kwargs: object) -> NoReturn:
        outside_kernel(f"{self.__name__}()")

    @property
    def has_body(self) -> bool:
        return not does_nothing(self.body)


def _is_passable(number: object) -> bool:
    return isinstance(number, Scalar) and not number.is_storage
