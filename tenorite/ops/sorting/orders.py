"""Maps a key to its *code*: an unsigned integer of its size, which sorts in ascending order."""

import math
from enum import Enum
from typing import Any

import numpy as np

import tenorite as tn
from tenorite.ops.type_aliases import DType


class Order(Enum):
    """A direction and a place for NaN. In each, the two zeros are equal, and so are all NaNs."""

    ASCENDING = "NaN is last"
    DESCENDING = "NaN is last too"
    LARGEST_FIRST = "NaN is first"


def code_type(dtype: DType) -> Any:
    return (tn.u8, tn.u16, tn.u32, tn.u64)[dtype.itemsize.bit_length() - 1]


def _greatest_bits(dtype: DType) -> Any:
    """Return the bits of a float's greatest value. Any greater magnitude is NaN."""
    if dtype.itemsize == 1:
        return 0x7E if dtype.name == "float8_e4m3fn" else 0x7C
    if dtype.itemsize == 2:
        return 0x7C00 if dtype.name == "float16" else 0x7F80
    return 0xFF << 23 if dtype.itemsize == 4 else 0x7FF << 52


def encode(key: Any, order: tn.Const[Order]) -> Any:
    dtype, descends = key.dtype, order is not Order.ASCENDING
    unsigned, sign = code_type(dtype), 1 << 8 * dtype.itemsize - 1
    if dtype.kind == "b":
        return tn.u8(255 if key != descends else 0)
    if dtype.kind in "iu":
        biased = unsigned(key) ^ (sign if dtype.kind == "i" else 0)
        return ~biased if descends else biased
    code = _encode_narrow(key, descends) if dtype.itemsize < 4 else _encode_wide(key, descends)
    if order is Order.LARGEST_FIRST:  # the least value gets the last code, and NaN wraps round
        return code + (sign - 1 - _greatest_bits(dtype))
    return code


def _encode_wide(key: Any, descends: tn.Const[bool]) -> Any:
    width, unsigned = 8 * key.dtype.itemsize, code_type(key.dtype)
    signed: Any = tn.i32 if width == 32 else tn.i64
    bits = tn.bitcast(key + 0, unsigned)  # adding 0 turns -0.0 into 0.0
    flips = unsigned(signed(bits) >> width - 1) | 1 << width - 1
    return ~unsigned(0) if math.isnan(key) else bits ^ (~flips if descends else flips)


def _encode_narrow(key: Any, descends: tn.Const[bool]) -> Any:
    """This uses only the bits, as some targets have no arithmetic on these floats."""
    unsigned, sign = code_type(key.dtype), 1 << 8 * key.dtype.itemsize - 1
    bits = tn.u32(tn.bitcast(key, unsigned))
    magnitude = bits & sign - 1
    code = sign - magnitude if (bits >= sign) != descends else sign + magnitude
    return unsigned(2 * sign - 1 if magnitude > _greatest_bits(key.dtype) else code)


def encode_tile(keys: Any, order: tn.Const[Order]) -> Any:
    return np.vectorize(lambda key: encode(key, order))(keys)


def last_key(dtype: DType, order: tn.Const[Order]) -> Any:
    """Return the key whose code has every bit set."""
    descends, sign = order is not Order.ASCENDING, 1 << 8 * dtype.itemsize - 1
    if dtype.kind == "b":
        return dtype.type(not descends)
    if dtype.kind in "iu":
        return dtype.type(np.iinfo(dtype).min if descends else np.iinfo(dtype).max)
    bits = sign + _greatest_bits(dtype) if order is Order.LARGEST_FIRST else sign - 1
    return tn.bitcast(code_type(dtype)(bits), dtype.type)
