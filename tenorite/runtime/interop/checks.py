"""The checks and look-ups that every reader of another library's arrays needs."""

from collections.abc import Callable
from functools import cache, partial

from tenorite.abi.strides import StridedLayout
from tenorite.errors import DriverError, LaunchError, NoGpuError
from tenorite.runtime import devices
from tenorite.runtime.cuda import driver
from tenorite.runtime.cuda.context import LEGACY_STREAM
from tenorite.runtime.interface import ArrayArg, Device


def check_pointer(parameter: str, pointer: int, layout: StridedLayout) -> None:
    # A null or misaligned pointer would fault the GPU, and end all work in its context.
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
        attribute = cuda.bindings.CUpointer_attribute.CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL
        return devices.gpu(int(cuda.cuPointerGetAttribute(attribute, pointer)))
    except DriverError as error:
        raise LaunchError(
            f"parameter '{parameter}' is at {pointer:#x}, which is in no GPU's memory: {error}"
        ) from None


def stream_handle(handle: int) -> int:
    return 0 if handle == LEGACY_STREAM else handle


def stream_ordered_array(
    parameter: str,
    owner: object,
    layout: StridedLayout,
    pointer: int,
    ordinal: int,
    current_stream: Callable[[int], int],
) -> ArrayArg:
    """Describe an array of torch or CuPy. They reuse memory in stream order, so it is not held."""
    check_pointer(parameter, pointer, layout)
    device, getter = gpu_for(parameter, ordinal), _stream_getter(current_stream, ordinal)
    return ArrayArg(
        parameter, layout, pointer, device, owner=owner, stream=getter(), get_stream=getter
    )


_stream_getter = cache(partial)
"""It returns one object for a library and a GPU, so that a graph asks once for all their arrays."""
