"""The Python declaration of a CUDA `__device__` function that kernels can call."""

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


def abi_type(number: Scalar) -> Scalar:
    """Return the type that a call passes a number as. PTX has no parameters of under 32 bits."""
    if number.bits >= 32:
        return number.sized
    return F32 if number.is_float else I32 if number.kind == "i" else U32


class DeviceFunction:
    """An external function. The GPU runs its CUDA code, and the simulator runs its Python body."""

    __name__: str

    def __init__(self, body: FunctionType, library: Any, name: str, const: Collection[str]) -> None:
        """Declare the function `name` of `library`. `const` names the arrays that it only reads."""
        functools.update_wrapper(self, body, updated=())
        self.body, self.library, self.name = body, library, name
        self.signature, patterns = signature_of(body), patterns_of(body)
        self.parameters: dict[str, Scalar | ArrayPattern] = {}
        for param_name, parameter in self.signature.parameters.items():
            pattern = patterns.get(param_name)
            number = pattern.element if isinstance(pattern, ArrayPattern) else pattern
            if parameter.kind == parameter.VAR_POSITIONAL or not _is_passable(number):
                hint = "annotate it with a real number type, or as an array of one"
                raise self._error(f"C++ cannot be given the parameter '{param_name}'", hint)
            assert isinstance(pattern, Scalar | ArrayPattern)
            self.parameters[param_name] = pattern
        for param_name in const:
            if not isinstance(self.parameters.get(param_name), ArrayPattern):
                raise self._error(f"const names {param_name!r}, which is no array parameter")
        self.const, result = frozenset(const), patterns.get("return")
        result_annotation = annotations_of(body).get("return")
        if not (_is_passable(result) or result_annotation in (None, "None")):
            raise self._error("the result must be one real number, or None")
        self.result = result if isinstance(result, Scalar) else None
        # Each declaration of a C++ function gets its own wrapper, so the symbol covers the types.
        call = (self.parameters, sorted(self.const), self.result) if library.kind == "c++" else ()
        digest = hashlib.sha256(repr((library.digest, name, call)).encode()).hexdigest()
        self.symbol = f"tenorite_{digest[:16]}"

    def _error(self, message: str, hint: str = "") -> CompileError:
        code = self.body.__code__
        location = Location(code.co_filename, code.co_firstlineno)
        return CompileError(f"in the device function {self.__name__}, {message}", hint, location)

    def __repr__(self) -> str:
        return f"<device function {self.name}>"

    def __call__(self, *args: object, **kwargs: object) -> NoReturn:
        outside_kernel(f"{self.__name__}()")

    @property
    def has_body(self) -> bool:
        return not does_nothing(self.body)


def _is_passable(number: object) -> bool:
    return isinstance(number, Scalar) and not number.is_storage_only
