"""What every description of another library's array must satisfy."""

from tenorite.abi.strides import StridedLayout
from tenorite.errors import DriverError, LaunchError, NoGpuError
from tenorite.runtime import devices
from tenorite.runtime.cuda import driver
from tenorite.runtime.cuda.context import LEGACY_STREAM
from tenorite.runtime.interface import Device


def check_pointer(parameter: str, pointer: int, layout: StridedLayout) -> None:
    # Either would fault the GPU, and end all work in the process's context.
    if layout.size and not pointer:
        raise LaunchError(f"parameter '{parameter}' has no memory behind it")
    if layout.size and pointer % layout.element.alignment:
        raise LaunchError(
            f"parameter '{parameter}' is misaligned: its address is no multiple of "
            f"{layout.element.alignment}; pass a copy"
        )


def gpu_for(parameter: str, ordinal: int) -> Device:
    try:
        return devices.gpu(ordinal)
    except NoGpuError as error:
        raise LaunchError(f"parameter '{parameter}' is on a GPU, but {error}") from None


def gpu_holding(parameter: str, pointer: int) -> Device:
    try:
        cuda = driver.load()
        which = cuda.bindings.CUpointer_attribute.CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL
        return devices.gpu(int(cuda.cuPointerGetAttribute(which, pointer)))
    except DriverError as error:
        raise LaunchError(
            f"parameter '{parameter}' is at {pointer:#x}, which is in no GPU's memory: {error}"
        ) from None


def stream_handle(handle: int) -> int:
    return 0 if handle == LEGACY_STREAM else handle
