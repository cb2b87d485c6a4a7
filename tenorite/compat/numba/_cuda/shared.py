"""`cuda.shared`."""

from typing import Any

import tenorite as tn
from tenorite.compat.numba.missing import refusing


def array(shape: Any, dtype: Any, alignment: int | None = None) -> Any:
    """With a size of 0 it views the launch's dynamic shared memory."""
    return tn.shared(shape, dtype)


__getattr__ = refusing("cuda.shared", ["array"])
