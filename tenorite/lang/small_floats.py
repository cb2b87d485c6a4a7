"""The sized scalar types that ml_dtypes adds to NumPy. They are apart as it is slow to import."""

from typing import TypeAlias

import ml_dtypes

bf16: TypeAlias = ml_dtypes.bfloat16
f8e4m3fn: TypeAlias = ml_dtypes.float8_e4m3fn
f8e5m2: TypeAlias = ml_dtypes.float8_e5m2
