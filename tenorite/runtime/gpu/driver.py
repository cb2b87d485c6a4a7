"""Calls into the CUDA driver, with its failures as `DriverError`."""

import ctypes
from functools import cache, cached_property
from typing import Any

from tenorite.errors import DriverError, OutOfMemoryError

_WITHOUT_GPU = "tn.compile and `tenorite compile` need no GPU"
AFTER_FORK = "CUDA cannot be used after a fork of a process that used it; start with 'spawn'"
LEAST_VERSION = 12000
_LEGACY_STREAM = 1


class NoGpu(DriverError):
    """There is no driver or no device, as opposed to a broken one."""


class CudaError(DriverError):
    def __init__(self, call: str, code: str, meaning: str) -> None:
        super().__init__(call, code, meaning)
        self.code = code

    def __str__(self) -> str:
        return "{} failed with {}: {}".format(*self.args)


class Driver:
    """`driver.cuMemAlloc(size)` returns the call's results, or raises."""

    def __init__(self, bindings: Any) -> None:
        self.bindings = bindings
        self._direct: dict[str, Any] = {}

    def __getattr__(self, name: str) -> Any:
        function = getattr(self.bindings, name)

        def checked(*args: object) -> Any:
            results = function(*args)
            if results[0]:
                raise self.error(name, results[0])
            return results[1] if len(results) == 2 else results[1:]

        setattr(self, name, checked)
        return checked

    def error(self, call: str, status: int) -> DriverError:
        code = self.bindings.CUresult(status)
        if code.name == "CUDA_ERROR_OUT_OF_MEMORY":
            return OutOfMemoryError(f"{call} failed with {code.name}: the GPU is out of memory")
        _, meaning = self.bindings.cuGetErrorString(code)
        return CudaError(call, code.name, (meaning or b"unknown error").decode())

    @cached_property
    def version(self) -> int:
        return int(self.cuDriverGetVersion())

    def direct(self, name: str) -> Any:
        """The C function itself, in which stream 0 is the legacy default. It returns a status."""
        if name not in self._direct:
            address, _ = self.cuGetProcAddress(name.encode(), LEAST_VERSION, _LEGACY_STREAM)
            if not address:
                raise DriverError(f"NVIDIA's driver is too old: it has no {name}; upgrade it")
            self._direct[name] = ctypes.CFUNCTYPE(ctypes.c_int)(int(address))
            self._direct[name].argtypes = None
        return self._direct[name]


@cache
def load() -> Driver:
    try:
        from cuda.bindings import driver as bindings
    except ImportError as error:
        raise NoGpu(
            f"cuda-bindings is missing: `pip install cuda-bindings`; {_WITHOUT_GPU}"
        ) from error
    driver = Driver(bindings)
    try:
        driver.cuInit(0)
    except RuntimeError as error:
        raise NoGpu(
            "NVIDIA's driver (libcuda) was not found; install it from your distribution or "
            f"nvidia.com/drivers, or in a container pass the GPU through; {_WITHOUT_GPU}"
        ) from error
    except CudaError as error:
        if error.code in ("CUDA_ERROR_NO_DEVICE", "CUDA_ERROR_STUB_LIBRARY"):
            raise NoGpu(
                f"{error}; check nvidia-smi and CUDA_VISIBLE_DEVICES; {_WITHOUT_GPU}"
            ) from None
        if error.code == "CUDA_ERROR_NOT_INITIALIZED":
            raise DriverError(f"{error}; {AFTER_FORK}") from None
        raise
    return driver
