"""The sized scalar types. They are NumPy's own, and calling one converts, as in `tn.f32(x)`."""

from typing import TypeAlias

import numpy as np

i8: TypeAlias = np.int8
i16: TypeAlias = np.int16
i32: TypeAlias = np.int32
i64: TypeAlias = np.int64
u8: TypeAlias = np.uint8
u16: TypeAlias = np.uint16
u32: TypeAlias = np.uint32
u64: TypeAlias = np.uint64
f16: TypeAlias = np.float16
f32: TypeAlias = np.float32
f64: TypeAlias = np.float64
c64: TypeAlias = np.complex64
c128: TypeAlias = np.complex128
