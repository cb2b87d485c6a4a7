"""`cuda.cg`: cooperative groups, of which numba has only the grid group."""

from dataclasses import dataclass

import tenorite as tn
from tenorite.compat.numba.missing import module_getattr


@dataclass(frozen=True)
class GridGroup:
    def sync(self) -> None:
        tn.grid_barrier()


def this_grid() -> GridGroup:
    return GridGroup()


__getattr__ = module_getattr("cuda.cg", ["this_grid"])
