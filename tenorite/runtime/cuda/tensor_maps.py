"""Encodes the tensor maps of a launch, from the parameters of its arrays."""

import ctypes
import struct
from collections.abc import Sequence
from functools import lru_cache, partial

from tenorite import abi
from tenorite.abi.packing import ParamPacker
from tenorite.errors import LaunchError
from tenorite.lang.slides import slides_of
from tenorite.runtime import tensor_maps
from tenorite.runtime.cuda.context import Context

# The driver's codes. A copy only moves bits, so any type of each size will do. Only `f32` is added.
_TYPES = {1: 0, 2: 1, 4: 7, 8: 4}
_SWIZZLES = {32: 1, 64: 2, 128: 3}
_NO_INTERLEAVE, _FETCH_128_BYTES, _FILL_WITH_ZEROS = 0, 2, 0

_MAX_CACHED = 256


class TensorMapEncoder:
    """The tensor maps of one kernel, which follow its own parameters in a launch's buffer."""

    def __init__(
        self, context: Context, maps: Sequence[abi.TensorMap], packer: ParamPacker
    ) -> None:
        first = packer.size + -packer.size % 8
        self.offsets = range(first, first + len(maps) * abi.TENSOR_MAP_BYTES, abi.TENSOR_MAP_BYTES)
        self._slots = []
        for offset, box in zip(self.offsets, maps, strict=True):
            start, array = packer.arrays[box.array]
            encode = lru_cache(_MAX_CACHED)(partial(_encode, context, box, array.element.size))
            self._slots.append((start, start + 8 + 16 * array.rank, offset, encode))

    def fill(self, buffer: bytearray, base: int) -> None:
        """Write the maps into a buffer whose parameters start at `base`."""
        for start, end, offset, encode in self._slots:
            encoded = encode(bytes(buffer[base + start : base + end]))
            buffer[base + offset : base + offset + len(encoded)] = encoded


def _encode(context: Context, box: abi.TensorMap, size: int, parameters: bytes) -> bytes:
    pointer, *extents = struct.unpack(f"=Q{len(parameters) // 8 - 1}q", parameters)
    rank = len(extents) // 2
    axes = tensor_maps.axes_of(extents[:rank], extents[rank:], size, box.inner_axes)
    if why := tensor_maps.why_axes_unsupported(axes, size, box.inner_axes[0], box.stores):
        raise LaunchError(f"an array {why}")
    room = ctypes.create_string_buffer(2 * abi.TENSOR_MAP_BYTES)
    address = ctypes.addressof(room) + abi.TENSOR_MAP_BYTES - 1 & -abi.TENSOR_MAP_BYTES
    wide, narrow = ctypes.c_uint64 * rank, ctypes.c_uint32 * rank
    shape: tuple[object, ...] = (
        narrow(box.columns, box.rows, *[1] * (rank - 2)),
        narrow(*[1] * rank),
    )
    if box.windows:
        strides, *corners = zip(*reversed(slides_of(box.windows)), strict=True)
        pairs = ((ctypes.c_int32 * 2)(*corner) for corner in corners)
        shape = *pairs, box.columns, box.rows, narrow(1, *strides, 1)
    with context.current() as cuda:
        cuda.call_direct(
            "cuTensorMapEncodeIm2col" if box.windows else "cuTensorMapEncodeTiled",
            *(ctypes.c_void_p(address), _TYPES[size], rank, ctypes.c_void_p(pointer)),
            *(wide(*axes.sizes), wide(*axes.strides[1:]), *shape),
            *(_NO_INTERLEAVE, _SWIZZLES[box.columns * size], _FETCH_128_BYTES, _FILL_WITH_ZEROS),
        )
    return ctypes.string_at(address, abi.TENSOR_MAP_BYTES)
