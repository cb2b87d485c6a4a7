"""Calls into the CUDA driver, with its failures as `DriverError`."""

import os
from functools import cache
from typing import Any

from tenorite.errors import DriverError

_WITHOUT_GPU = "tn.compile and `tenorite compile` need no GPU"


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
        self.pid = os.getpid()

    def __getattr__(self, name: str) -> Any:
        function = getattr(self.bindings, name)

        def checked(*args: object) -> Any:
            status, *results = function(*args)
            if status:
                _, meaning = self.bindings.cuGetErrorString(status)
                raise CudaError(name, status.name, (meaning or b"unknown error").decode())
            return results[0] if len(results) == 1 else results

        setattr(self, name, checked)
        return checked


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
        raise
    return driver
