"""The 16- and 8-bit float types that ml_dtypes adds to NumPy.

They have their own module because ml_dtypes is slow to import. The 8-bit types are for storage and
conversion only.
"""

from typing import TypeAlias

import ml_dtypes

bf16: TypeAlias = ml_dtypes.bfloat16
f8e4m3fn: TypeAlias = ml_dtypes.float8_e4m3fn
f8e5m2: TypeAlias = ml_dtypes.float8_e5m2
