"""`cuda.cg`."""

from dataclasses import dataclass

import tenorite as tn
from tenorite.compat.numba.missing import refusing


@dataclass(frozen=True)
class GridGroup:
    def sync(self) -> None:
        tn.grid_barrier()


def this_grid() -> GridGroup:
    return GridGroup()


__getattr__ = refusing("cuda.cg", ["this_grid"])
