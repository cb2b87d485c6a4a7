"""`cuda.local`."""

from typing import Any

import tenorite as tn
from tenorite.compat.numba.missing import refusing


def array(shape: Any, dtype: Any, alignment: int | None = None) -> Any:
    return tn.local(shape, dtype)


__getattr__ = refusing("cuda.local", ["array"])
