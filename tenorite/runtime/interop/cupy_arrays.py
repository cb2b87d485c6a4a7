"""Reads CuPy's arrays directly, as the exchange protocols would cost more than a launch."""

import sys
from functools import lru_cache
from typing import Any

from tenorite.abi.strides import StridedLayout, element_for, from_byte_strides
from tenorite.runtime.interface import ArrayArg
from tenorite.runtime.interop import checks


@lru_cache(maxsize=4096)
def layout_of(dtype: Any, shape: Any, strides: Any, subject: str = "it") -> StridedLayout:
    return from_byte_strides(subject, element_for(dtype, subject), shape, strides)


def current_stream(ordinal: int) -> int:
    return checks.stream_handle(sys.modules["cupy"].cuda.get_current_stream(ordinal).ptr)


def read(parameter: str, array: Any) -> ArrayArg:
    layout = layout_of(array.dtype, array.shape, array.strides, f"parameter '{parameter}'")
    pointer, ordinal = array.data.ptr, array.data.device_id
    return checks.stream_ordered_array(parameter, array, layout, pointer, ordinal, current_stream)
