"""Has the driver turn PTX into machine code."""

import ctypes
from typing import Any

from tenorite.errors import DriverError
from tenorite.runtime.gpu.driver import CudaError

_LOG_SIZE = 1 << 16


def assemble(cuda: Any, ptx: str, verbose: bool = False) -> tuple[bytes, str]:
    """The cubin and the assembler's log. A context must be current."""
    log, option = bytearray(_LOG_SIZE), cuda.bindings.CUjit_option
    kind = "INFO" if verbose else "ERROR"
    options = [getattr(option, f"CU_JIT_{kind}_LOG_BUFFER{end}") for end in ("", "_SIZE_BYTES")]
    link = cuda.cuLinkCreate(3, [*options, option.CU_JIT_LOG_VERBOSE], [log, _LOG_SIZE, verbose])
    try:
        text, as_ptx = ptx.encode() + b"\0", cuda.bindings.CUjitInputType.CU_JIT_INPUT_PTX
        cuda.cuLinkAddData(link, as_ptx, text, len(text), b"kernel", 0, [], [])
        address, size = cuda.cuLinkComplete(link)
        return ctypes.string_at(int(address), size), _text(log)
    except CudaError as error:
        details = _text(log)
        if error.code == "CUDA_ERROR_UNSUPPORTED_PTX_VERSION":
            details += "\nupgrade NVIDIA's driver"
        raise DriverError(f"{error}\n{details}".strip()) from None
    finally:
        cuda.bindings.cuLinkDestroy(link)


def _text(log: bytearray) -> str:
    return log.partition(b"\0")[0].decode(errors="replace")
